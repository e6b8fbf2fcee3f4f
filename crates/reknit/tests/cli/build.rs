//! What `build` reads, writes and exits with.

use std::fs::{self, File};

use crate::project::{Project, Run, compiled, model};

#[test]
fn the_output_is_named_after_the_input() {
    let project = Project::empty();
    project.write("net.v2.mlir", &model(2));
    let run = project.run("build net.v2.mlir");
    assert_eq!((run.status, &*run.stdout), (0, ""));
    assert_eq!(project.files(), ["net.v2.mlir", "net.v2.tflite"]);
    assert_eq!(&project.read("net.v2.tflite")[4..8], b"TFL3");
}

#[test]
fn a_dash_reads_standard_input() {
    let project = Project::with_model(&model(2));
    let input = File::open(project.path("model.mlir")).unwrap();
    assert_eq!(Run::of(project.command("build - -o out.tflite").stdin(input)).status, 0);
    assert_eq!(project.read("out.tflite"), compiled(&model(2)));
}

#[test]
fn an_mlir_output_is_the_final_ir_and_compiles_to_the_same() {
    let project = Project::with_model(&model(2));
    assert_eq!(project.run("build model.mlir -o final.mlir").status, 0);
    let text = String::from_utf8(project.read("final.mlir")).unwrap();
    assert_eq!(text.matches("tfl.tanh").count(), 2, "{text}");
    assert_eq!(compiled(&text), compiled(&model(2)));
}

#[test]
fn a_faulty_input_exits_with_1_and_keeps_the_output() {
    let unknown = model(2).replace("stablehlo.tanh", "stablehlo.mystery");
    for text in ["", "\0\u{1}", "module {}", &model(2)[..70], &unknown] {
        let project = Project::with_model(text);
        project.write("model.tflite", "the last good one");
        let run = project.run("build model.mlir");
        assert_eq!(run.status, 1, "{text}");
        assert!(run.stderr.starts_with("error: "), "{}", run.stderr);
        assert_eq!(project.read("model.tflite"), b"the last good one");
        assert_eq!(project.files(), ["model.mlir", "model.tflite"]);
    }
}

#[test]
fn an_unusable_path_exits_with_1_and_leaves_nothing() {
    let project = Project::with_model(&model(1));
    fs::create_dir(project.path("folder")).unwrap();
    for (arguments, message) in [
        ("build absent.mlir", "cannot read absent.mlir"),
        ("build folder", "cannot read folder"),
        ("build model.mlir -o absent/out.tflite", "cannot write absent/out.tflite"),
        ("build model.mlir -o folder", "cannot write folder"),
        ("watch absent/model.mlir", "cannot watch absent/model.mlir"),
    ] {
        let run = project.run(arguments);
        assert_eq!(run.status, 1, "{arguments}");
        assert!(run.stderr.contains(message), "{}", run.stderr);
        assert!(!run.stderr.contains(".reknit-"), "{}", run.stderr);
        assert_eq!(project.files(), ["folder", "model.mlir"]);
    }
}

#[test]
fn a_wrong_command_line_exits_with_2() {
    let project = Project::with_model(&model(1));
    for arguments in [
        "",
        "mend model.mlir",
        "build",
        "build model.mlir --mystery",
        "build model.mlir --message-format xml",
        "build model.mlir -o -",
        "build -",
        "watch - -o out.tflite",
    ] {
        let run = project.run(arguments);
        assert_eq!((run.status, &*run.stdout), (2, ""), "{arguments}");
        assert!(run.stderr.contains("--help"), "{}", run.stderr);
        assert_eq!(project.files(), ["model.mlir"]);
    }
}

#[test]
fn the_input_is_never_overwritten() {
    let project = Project::with_model(&model(1));
    project.write("text.tflite", &model(1));
    let mut attempts =
        vec!["model.mlir -o model.mlir", "model.mlir -o ./model.mlir", "text.tflite"];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("model.mlir", project.path("model.tflite")).unwrap();
        attempts.extend(["model.mlir", "model.tflite -o model.mlir"]);
    }
    for arguments in attempts {
        let run = project.run(&format!("build {arguments}"));
        assert_eq!(run.status, 2, "{arguments}");
        assert!(run.stderr.contains("would overwrite the input"), "{}", run.stderr);
    }
    for name in ["model.mlir", "text.tflite"] {
        assert_eq!(project.read(name), model(1).as_bytes());
    }
}

#[cfg(unix)]
#[test]
fn a_reader_of_the_old_output_sees_it_whole() {
    let project = Project::with_model(&model(1));
    project.write("model.tflite", "the old one");
    let reader = File::open(project.path("model.tflite")).unwrap();
    assert_eq!(project.run("build model.mlir").status, 0);
    assert_eq!(std::io::read_to_string(reader).unwrap(), "the old one");
    assert_eq!(project.read("model.tflite"), compiled(&model(1)));
    assert_eq!(project.files(), ["model.mlir", "model.tflite"]);
}

#[test]
fn the_number_of_threads_changes_no_byte() {
    for text in [
        include_str!("../../../../fixtures/models/torch_minilm/model.mlir"),
        include_str!("../../../../fixtures/models/torch_cnn_resource/model.mlir"),
    ] {
        let project = Project::with_model(text);
        let [one, two, seven] = ["1", "2", "7"].map(|threads| {
            let mut command = project.command("build model.mlir");
            assert_eq!(Run::of(command.env("RAYON_NUM_THREADS", threads)).status, 0);
            project.read("model.tflite")
        });
        assert!(one == two && one == seven);
    }
}

#[test]
#[cfg(unix)]
fn a_path_that_is_not_utf8_is_refused() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let project = Project::with_model(&model(1));
    let latin1 = OsStr::from_bytes(b"mod\xe8le.tflite");
    let run = Run::of(project.command("build model.mlir -o").arg(latin1));
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("the path is not UTF-8"), "{}", run.stderr);
    assert_eq!(project.files(), ["model.mlir"]);
}
