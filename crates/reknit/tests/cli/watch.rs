//! Each finished save gets one `built`. The tests take every message in order, and end with one
//! more save, so a message too many shows without any waiting for silence.

mod checkpoints;
mod scripts;

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    iter,
    os::unix::fs::symlink,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::project::{Project, compiled, model};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Long enough that a watcher which goes by silence would take the save to be over.
fn pause() {
    thread::sleep(Duration::from_millis(700));
}

struct Watch {
    child: Child,
    lines: Receiver<String>,
    project: Project,
    input: &'static str,
}

impl Watch {
    fn spawn(project: Project, input: &'static str) -> Watch {
        let command = project.command(&format!("watch {input} -o out.tflite"));
        Watch::of(command, project, input)
    }

    fn of(mut command: Command, project: Project, input: &'static str) -> Watch {
        let child = command.arg("--message-format=json").stdout(Stdio::piped()).spawn().unwrap();
        Watch::reading(child, project, input)
    }

    fn reading(mut child: Child, project: Project, input: &'static str) -> Watch {
        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Watch { child, lines, project, input }
    }

    /// Watches `model.mlir`, which has one op and is built.
    fn start() -> Watch {
        let watch = Watch::spawn(Project::with_model(&model(1)), "model.mlir");
        watch.expect_built(1);
        watch
    }

    fn save_by_rename(&self, name: &str, text: &str) {
        let draft = format!("{name}.draft");
        self.project.write(&draft, text);
        fs::rename(self.project.path(&draft), self.project.path(name)).unwrap();
    }

    #[track_caller]
    fn next(&self) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(TIMEOUT).expect("a message is due")).unwrap()
    }

    #[track_caller]
    fn expect_built(&self, ops: usize) -> Value {
        let event = self.next();
        assert!(event["ok"] == true && event["ops"] == ops, "{event}");
        assert_eq!(self.project.read("out.tflite"), compiled(&model(ops)));
        event
    }

    #[track_caller]
    fn expect_failed(&self) {
        let mut event = self.next();
        assert_eq!(event["severity"], "error", "{event}");
        while event["event"] == "diagnostic" {
            event = self.next();
        }
        assert_eq!(event["ok"], false, "{event}");
    }

    #[track_caller]
    fn expect_gone(&self) {
        self.expect_warning("is gone");
    }

    #[track_caller]
    fn expect_warning(&self, part: &str) {
        let event = self.next();
        assert_eq!(event["severity"], "warning", "{event}");
        assert!(event["message"].as_str().unwrap().contains(part), "{event}");
    }

    #[track_caller]
    fn finish(self) {
        self.project.write(self.input, &model(99));
        self.expect_built(99);
        assert!(!self.project.files().iter().any(|name| name.starts_with('.')));
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn saves_by_rename() {
    let watch = Watch::start();
    for ops in 2..5 {
        watch.save_by_rename("model.mlir", &model(ops));
        watch.expect_built(ops);
    }
    watch.finish();
}

/// The memory that a process holds.
#[cfg(target_os = "linux")]
fn kilobytes_of(process: u32) -> usize {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn memory_stays_flat_over_edits_to_a_function_that_is_cut_into_segments() {
    const OPS: usize = 300;
    let line = |at: usize| {
        let op = ["add", "multiply", "maximum"][at % 3];
        format!("%{} = stablehlo.{op} %{at}, %0 : !t\n", at + 1)
    };
    let chain: String = (1..OPS).map(line).collect();
    let text = |edit: usize| {
        format!(
            "!t = tensor<1x8xf32>\nfunc.func @main(%0: !t) -> !t {{
            %c = stablehlo.constant dense<{edit}.5> : !t
            %1 = stablehlo.add %0, %c : !t\n{chain} return %{OPS} : !t }}"
        )
    };
    // Salsa keeps some old values for each core. The child inherits this one core.
    let mut cores = rustix::thread::CpuSet::new();
    cores.set(rustix::thread::sched_getcpu());
    rustix::thread::sched_setaffinity(None, &cores).unwrap();
    let watch = Watch::spawn(Project::with_model(&text(0)), "model.mlir");
    let kilobytes_after = |edits: std::ops::Range<usize>| {
        for edit in edits {
            assert_eq!(watch.next()["ok"], true);
            watch.save_by_rename("model.mlir", &text(edit));
        }
        kilobytes_of(watch.child.id())
    };
    let (early, late) = (kilobytes_after(1..100), kilobytes_after(100..400));
    assert!(late < early + 5000, "{early} kB grew to {late} kB");
}

#[test]
fn the_file_of_options_is_watched_too() {
    let watch = Watch::start();
    watch.project.write("reknit.toml", "no-such-key = 1");
    watch.expect_failed();
    fs::remove_file(watch.project.path("reknit.toml")).unwrap();
    watch.expect_built(1);
    watch.finish();
}

#[test]
fn the_recipe_and_the_samples_are_watched_too() {
    let project = Project::with_model(crate::project::NETWORK);
    project.write("reknit.toml", "recipe = 'in/r.toml'\ncalibration = 'in/s.npz'");
    project.write("in/r.toml", "default = 'float16'");
    project.write_samples("in/s.npz", "input_0", &[1, 1, 2], &[0.5, 1.0]);
    let watch = Watch::spawn(project, "model.mlir");
    let built = || {
        let built = watch.next()["quantization"].take();
        let measured =
            std::iter::repeat_with(|| watch.next()).find(|it| it["event"] != "diagnostic");
        assert!(built["error"].is_null() && measured.unwrap()["error"].as_f64() > Some(0.0));
        built
    };
    assert_eq!(built()["ops"]["float16"], 2);
    watch.save_by_rename("in/r.toml", "default = 'dynamic'");
    assert_eq!(built()["ops"]["dynamic"], 2);
    watch.project.write_samples("in/s.npz", "input_0", &[2, 1, 2], &[0.5, 1.0, 0.0, -1.0]);
    assert_eq!(built()["samples"], 2);
}

#[test]
fn the_definitions_are_watched_too() {
    use crate::definitions::{MODEL, definition};
    let project = Project::with_model(MODEL);
    project.write("reknit.toml", "definitions = 'ops.mlir'");
    project.write("ops.mlir", &definition(&["tanh"]));
    let watch = Watch::spawn(project, "model.mlir");
    assert_eq!(watch.next()["ops"], 1);
    watch.save_by_rename("ops.mlir", &definition(&["tan_h"]));
    watch.expect_failed();
    watch.save_by_rename("ops.mlir", &definition(&["tanh", "sin"]));
    assert_eq!(watch.next()["ops"], 2);
}

#[test]
fn a_slow_write_is_built_once_it_is_closed() {
    let watch = Watch::start();
    let text = model(2);
    let mut file = File::create(watch.project.path("model.mlir")).unwrap();
    pause();
    for half in text.as_bytes().chunks(text.len().div_ceil(2)) {
        file.write_all(half).unwrap();
        pause();
    }
    drop(file);
    watch.expect_built(2);
    watch.finish();
}

#[test]
fn a_deleted_file_comes_back_slowly() {
    let watch = Watch::start();
    fs::remove_file(watch.project.path("model.mlir")).unwrap();
    watch.expect_gone();
    assert_eq!(watch.project.read("out.tflite"), compiled(&model(1)));
    let mut file = File::create(watch.project.path("model.mlir")).unwrap();
    pause();
    file.write_all(model(1).as_bytes()).unwrap();
    drop(file);
    assert_eq!(watch.expect_built(1)["passes_run"], 0);
    watch.finish();
}

/// Watches `export/model.mlir`, which has one op and is built.
fn watch_folder() -> Watch {
    let project = Project::empty();
    project.write("export/model.mlir", &model(1));
    let watch = Watch::spawn(project, "export/model.mlir");
    watch.expect_built(1);
    watch
}

#[test]
fn a_deleted_folder_comes_back() {
    let watch = watch_folder();
    fs::remove_dir_all(watch.project.path("export")).unwrap();
    watch.expect_gone();
    pause();
    watch.project.write("export/model.mlir", &model(2));
    watch.expect_built(2);
    watch.finish();
}

#[test]
fn a_folder_is_made_anew_at_once() {
    let watch = watch_folder();
    fs::remove_dir_all(watch.project.path("export")).unwrap();
    watch.project.write("export/model.mlir", &model(2));
    // Whether the watcher ever sees that the file is gone depends on timing.
    let built = iter::repeat_with(|| watch.next()).find(|event| event["severity"] != "warning");
    assert_eq!(built.unwrap()["ops"], 2);
    watch.finish();
}

#[test]
fn a_folder_is_swapped_for_another() {
    let watch = watch_folder();
    watch.project.write("draft/model.mlir", &model(2));
    fs::rename(watch.project.path("export"), watch.project.path("old")).unwrap();
    watch.expect_gone();
    fs::rename(watch.project.path("draft"), watch.project.path("export")).unwrap();
    watch.expect_built(2);
    watch.project.write("old/model.mlir", &model(3));
    pause();
    watch.finish();
}

#[test]
fn the_working_folder_is_swapped_for_another() {
    let project = Project::empty();
    project.write("export/model.mlir", &model(1));
    let mut command = project.command("watch model.mlir -o ../out.tflite");
    command.current_dir(project.path("export"));
    let watch = Watch::of(command, project, "export/model.mlir");
    watch.expect_built(1);
    fs::rename(watch.project.path("export"), watch.project.path("old")).unwrap();
    watch.expect_gone();
    watch.project.write("draft/model.mlir", &model(2));
    fs::rename(watch.project.path("draft"), watch.project.path("export")).unwrap();
    watch.expect_built(2);
    watch.finish();
}

#[test]
fn an_output_that_becomes_an_input_is_left_alone() {
    let project = Project::with_model(&model(1));
    let command = project.command("watch model.mlir -o out.tflite --write-recipe r.toml");
    let watch = Watch::of(command, project, "model.mlir");
    watch.expect_built(1);
    watch.project.write("r.toml", "# By hand");
    watch.save_by_rename("reknit.toml", "recipe = 'r.toml'");
    watch.expect_failed();
    assert_eq!(watch.project.read("r.toml"), b"# By hand");
}

#[test]
fn a_broken_save_keeps_the_last_good_output() {
    let watch = Watch::start();
    for broken in [&model(2)[..70], ""] {
        watch.project.write("model.mlir", broken);
        watch.expect_failed();
        assert_eq!(watch.project.read("out.tflite"), compiled(&model(1)));
    }
    watch.project.write("model.mlir", &model(1));
    assert_eq!(watch.expect_built(1)["passes_run"], 0);
    watch.finish();
}

#[test]
fn an_unchanged_save_is_answered() {
    let watch = Watch::start();
    watch.project.write("model.mlir", &model(1));
    assert_eq!(watch.expect_built(1)["passes_run"], 0);
    watch.save_by_rename("model.mlir", &model(1));
    assert_eq!(watch.expect_built(1)["passes_run"], 0);
    watch.finish();
}

#[test]
fn reads_and_other_files_are_no_saves() {
    let watch = Watch::start();
    watch.project.read("model.mlir");
    watch.project.write("other.mlir", &model(2));
    pause();
    watch.finish();
}

#[test]
fn a_burst_of_saves_ends_at_the_last() {
    let watch = Watch::start();
    (1..1000).for_each(|at| watch.save_by_rename("model.mlir", &model(1 + at / 20)));
    watch.project.write("model.mlir", &model(51));
    let mut last = 1;
    while last < 51 {
        let event = watch.next();
        // A build can end in the instant between a write and the event that tells of it.
        let Some(ops) = event["ops"].as_u64().filter(|_| event["ok"] == true) else { continue };
        assert!(ops >= last, "{event}");
        last = ops;
    }
    assert_eq!(watch.project.read("out.tflite"), compiled(&model(51)));
}

#[test]
fn an_outdated_build_is_dropped() {
    // The first build reads from a pipe that never ends, so it can only be dropped. The pipe is fed
    // under a name in another folder, where the feeding is not seen as a save.
    let (project, elsewhere) = (Project::empty(), Project::empty());
    assert!(Command::new("mkfifo").arg(elsewhere.path("pipe")).status().unwrap().success());
    fs::hard_link(elsewhere.path("pipe"), project.path("model.mlir")).unwrap();
    let watch = Watch::spawn(project, "model.mlir");
    let mut pipe = File::options().write(true).open(elsewhere.path("pipe")).unwrap();
    pipe.write_all(model(1).as_bytes()).unwrap();

    watch.save_by_rename("model.mlir", &model(2));
    let start = Instant::now();
    while pipe.write_all(b"// More.\n").is_ok() {
        assert!(start.elapsed() < TIMEOUT, "the outdated build reads on");
        thread::sleep(Duration::from_millis(10));
    }
    watch.expect_built(2);
    watch.finish();
}

#[test]
fn the_file_is_missing_at_the_start() {
    let watch = Watch::spawn(Project::empty(), "model.mlir");
    watch.expect_failed();
    watch.finish();
}

/// Watches `model.mlir`, a link to `runs/a.mlir`, which has one op and is built.
fn watch_link() -> Watch {
    let project = Project::empty();
    project.write("runs/a.mlir", &model(1));
    symlink("runs/a.mlir", project.path("model.mlir")).unwrap();
    let watch = Watch::spawn(project, "model.mlir");
    watch.expect_built(1);
    watch
}

fn relink(project: &Project, link: &str, target: &str) {
    symlink(target, project.path("new-link")).unwrap();
    fs::rename(project.path("new-link"), project.path(link)).unwrap();
}

#[test]
fn a_link_is_followed_to_where_it_now_leads() {
    let watch = watch_link();
    watch.save_by_rename("runs/a.mlir", &model(2));
    watch.expect_built(2);

    watch.project.write("later/b.mlir", &model(3));
    relink(&watch.project, "model.mlir", "later/b.mlir");
    watch.expect_built(3);
    watch.project.write("runs/a.mlir", &model(4));
    pause();
    watch.finish();
}

#[test]
fn the_deleted_target_of_a_link_comes_back() {
    let watch = watch_link();
    fs::remove_file(watch.project.path("runs/a.mlir")).unwrap();
    watch.expect_gone();
    watch.project.write("runs/a.mlir", &model(2));
    watch.expect_built(2);
    watch.finish();
}

#[test]
fn a_link_to_the_folder_is_followed_to_where_it_now_leads() {
    let project = Project::empty();
    project.write("first/model.mlir", &model(1));
    project.write("second/model.mlir", &model(2));
    symlink("first", project.path("latest")).unwrap();
    let watch = Watch::spawn(project, "latest/model.mlir");
    watch.expect_built(1);
    relink(&watch.project, "latest", "second");
    watch.expect_built(2);
    watch.finish();
}

#[test]
fn a_file_that_is_closed_after_its_rename_is_one_save() {
    let watch = Watch::start();
    let mut file = File::create(watch.project.path("draft")).unwrap();
    file.write_all(model(2).as_bytes()).unwrap();
    fs::rename(watch.project.path("draft"), watch.project.path("model.mlir")).unwrap();
    watch.expect_built(2);
    drop(file);
    pause();
    watch.finish();
}

#[test]
fn an_interrupt_leaves_only_the_output() {
    let mut watch = Watch::start();
    pause();
    let id = watch.child.id().to_string();
    assert!(Command::new("sh").args(["-c", "kill -TERM $0", &id]).status().unwrap().success());
    watch.child.wait().unwrap();
    assert_eq!(watch.project.files(), ["model.mlir", "out.tflite"]);
}

#[test]
fn never_writes_into_the_output_and_mends_one_that_was_touched() {
    let watch = Watch::start();
    let mut opened = File::open(watch.project.path("out.tflite")).unwrap();
    for ops in [7, 2, 2] {
        watch.save_by_rename("model.mlir", &model(ops));
        watch.expect_built(ops);
    }
    let mut seen = Vec::new();
    std::io::Read::read_to_end(&mut opened, &mut seen).unwrap();
    assert_eq!(seen, compiled(&model(1)));
    for damage in [|it| fs::write(it, "other"), fs::remove_file] {
        damage(watch.project.path("out.tflite")).unwrap();
        watch.save_by_rename("model.mlir", &model(2));
        watch.expect_built(2);
    }
    watch.finish();
}

/// Watches a model whose recipe is `in/r.toml`, and gives a writer that is halfway through that.
fn watch_with_an_open_recipe() -> (Watch, File) {
    let project = Project::with_model(&model(1));
    project.write("reknit.toml", "recipe = 'in/r.toml'");
    project.write("in/r.toml", "");
    let watch = Watch::spawn(project, "model.mlir");
    assert_eq!(watch.next()["ok"], true);
    let mut writer = File::create(watch.project.path("in/r.toml")).unwrap();
    writer.write_all(b"default = ").unwrap();
    pause();
    (watch, writer)
}

#[test]
fn a_folder_is_swapped_while_a_file_in_it_is_being_written() {
    let (watch, _writer) = watch_with_an_open_recipe();
    watch.project.write("new/r.toml", "");
    fs::rename(watch.project.path("in"), watch.project.path("old")).unwrap();
    fs::rename(watch.project.path("new"), watch.project.path("in")).unwrap();
    assert_eq!(watch.next()["ok"], true);
    watch.save_by_rename("model.mlir", &model(2));
    assert_eq!(watch.next()["ops"], 2);
}

#[test]
fn a_file_that_is_being_written_stops_being_an_input() {
    let (watch, _writer) = watch_with_an_open_recipe();
    watch.expect_warning("r.toml to close it");
    watch.save_by_rename("reknit.toml", "");
    watch.expect_built(1);
    watch.finish();
}
