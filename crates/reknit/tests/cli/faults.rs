//! The system fails a build. The last good output stays, and nothing else is left.

use std::process::Stdio;

use crate::project::{Project, Run, model};

/// Its output takes 400 kB.
fn project() -> Project {
    let project = Project::with_model(
        "!t = tensor<100000xi32>\nfunc.func @main(%x: !t) -> (!t, !t) {\n  \
         %0 = stablehlo.constant dense<7> : !t\n  return %0, %x : !t, !t\n}",
    );
    project.write("model.tflite", "the last good one");
    project
}

#[track_caller]
fn assert_untouched(project: &Project) {
    assert_eq!(project.read("model.tflite"), b"the last good one");
    assert_eq!(project.files(), ["model.mlir", "model.tflite"]);
}

#[test]
fn a_kill_while_writing() {
    // The system kills a process whose file outgrows the limit.
    let project = project();
    let output = project.limited("ulimit -c 0; ulimit -f 100", "build model.mlir").output();
    assert_eq!(output.unwrap().status.code(), None);
    assert_untouched(&project);
}

#[test]
fn a_full_disk() {
    let project = project();
    let run = Run::of(&mut project.limited("trap '' XFSZ; ulimit -f 100", "build model.mlir"));
    assert_eq!(run.status, 1);
    assert!(run.stderr.contains("cannot write model.tflite: file too large"), "{}", run.stderr);
    assert_untouched(&project);
    let run = project.run("build model.mlir -o /dev/full");
    assert!(run.status == 1 && run.stderr.contains("no space left"), "{}", run.stderr);
}

#[test]
fn a_full_disk_under_opt() {
    let project = Project::with_model(&model(2000));
    project.write("out.mlir", "the last good one");
    let limits = "trap '' XFSZ; ulimit -f 10";
    assert_eq!(Run::of(&mut project.limited(limits, "opt model.mlir -o out.mlir")).status, 1);
    assert_eq!(project.read("out.mlir"), b"the last good one");
    assert_eq!(project.files(), ["model.mlir", "out.mlir"]);
}

#[test]
fn a_full_disk_under_standard_output() {
    let project = project();
    for arguments in
        ["explain model.mlir", "diff model.mlir model.mlir", "opt model.mlir", "completions zsh"]
    {
        let run = Run::of(&mut project.limited("exec > /dev/full", arguments));
        let status = if arguments.starts_with("diff") { 2 } else { 1 };
        assert!(run.status == status && run.stderr.contains("no space left"), "{arguments}");
    }
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let project = Project::with_model(&model(1));
    let options = "weights = 'w'\ncalibration = 'c'\nrecipe = 'r'\ndefinitions = 'd'";
    project.write("reknit.toml", options);
    for command in [
        "build model.mlir -o",
        "build model.mlir --write-recipe",
        "explain model.mlir --html",
        "run model.mlir --inputs i -o",
    ] {
        for input in ["model.mlir", "reknit.toml", "w", "c", "r", "d"] {
            let run = project.run(&format!("{command} ./{input}"));
            assert!(run.status == 2 && run.stderr.contains("would overwrite"), "{command} {input}");
        }
    }
    for arguments in ["run model.mlir --inputs i -o i", "build model.mlir -o o --write-recipe ./o"]
    {
        assert!(project.run(arguments).stderr.contains("would overwrite"), "{arguments}");
    }
}

#[test]
fn an_output_is_written_through_a_link_that_leads_to_no_file_yet() {
    let project = Project::with_model(&model(1));
    std::os::unix::fs::symlink("asset", project.path("model.tflite")).unwrap();
    assert_eq!(project.run("build model.mlir").status, 0);
    assert!(project.path("model.tflite").is_symlink());
    assert_eq!(project.read("asset"), crate::project::compiled(&model(1)));
}

#[test]
fn a_folder_that_is_read_only() {
    use std::{
        fs,
        os::unix::{
            fs::{MetadataExt, PermissionsExt},
            process::CommandExt,
        },
    };
    const NOBODY: u32 = 65534;

    let (project, elsewhere) = (project(), Project::empty());
    let mut command = project.command("build model.mlir");
    // Root may write anywhere, and another user may not reach the binary where it was built.
    if fs::metadata(project.path("")).unwrap().uid() == 0 {
        fs::set_permissions(elsewhere.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        fs::copy(command.get_program(), elsewhere.path("reknit")).unwrap();
        command = std::process::Command::new("sh");
        // A child that was forked during the copy holds it open for a moment, and it cannot run.
        command.args(["-c", "\"$0\" --version || sleep 2; exec \"$0\" build model.mlir"]);
        command.arg(elsewhere.path("reknit")).current_dir(project.path("")).uid(NOBODY);
    }
    let allow =
        |mode| fs::set_permissions(project.path(""), fs::Permissions::from_mode(mode)).unwrap();
    allow(0o555);
    let run = Run::of(&mut command);
    allow(0o755);
    assert!(run.stderr.contains("cannot write model.tflite: permission denied"), "{}", run.stderr);
    assert_untouched(&project);
}

#[test]
fn a_closed_pipe() {
    let project = project();
    for (arguments, status) in [
        ("build model.mlir --message-format json", 0),
        ("explain model.mlir", 0),
        ("opt model.mlir", 0),
        ("completions zsh", 0),
        // With its reader gone, it would run on for nobody.
        ("watch model.mlir --message-format json", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = Run::of(project.command(arguments).stdout(Stdio::from(writer)));
        assert_eq!((run.status, &*run.stderr), (status, ""), "{arguments}");
    }
}

#[test]
fn an_input_that_is_a_pipe() {
    let project = Project::with_model(&model(2));
    let feed = "mkfifo pipe; (cat model.mlir > pipe &)";
    assert_eq!(Run::of(&mut project.limited(feed, "build pipe")).status, 0);
    assert_eq!(project.read("pipe.tflite"), crate::project::compiled(&model(2)));
}

#[test]
#[cfg(target_os = "linux")]
fn lost_json_messages_fail_the_command() {
    let project = Project::with_model(&model(1));
    for command in ["build", "check", "explain", "verify"] {
        let mut command = project.command(&format!("{command} model.mlir --message-format json"));
        let run = Run::of(command.stdout(std::fs::File::create("/dev/full").unwrap()));
        assert_eq!(run.status, 1);
        assert!(run.stderr.contains("cannot write the output: no space left"), "{}", run.stderr);
    }
}
