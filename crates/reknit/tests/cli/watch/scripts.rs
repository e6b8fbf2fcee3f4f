//! `watch` on a Python script.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{TIMEOUT, Watch};
use crate::project::{Project, Run, SCRIPT, compiled, model, net, net_with_lines};

impl Watch {
    fn script(project: Project) -> Watch {
        let watch = Watch::of(project.command("watch convert.py"), project, "net.py");
        watch.expect_built(1);
        watch
    }

    /// With `lines` at the top of the script.
    fn script_after(lines: &str, files: &[(&str, &str)]) -> Watch {
        let project = Project::with_script();
        project.write("convert.py", &format!("{lines}\n{SCRIPT}"));
        files.iter().for_each(|(name, text)| project.write(name, text));
        Watch::script(project)
    }

    #[track_caller]
    fn edit(&self, ops: usize) -> Value {
        self.save_by_rename("net.py", &net(ops));
        self.expect_built(ops)
    }

    #[track_caller]
    fn expect_error(&self, file: &str, line: u32, part: &str) {
        let (error, built) = (self.next(), self.next());
        assert!(error["file"] == file && error["line"] == line, "{error}");
        assert!(error["message"].as_str().unwrap().contains(part), "{error}");
        assert!(built["event"] == "built" && built["ok"] == false, "{built}");
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.project.path(name)).unwrap_or_default()
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIMEOUT, "it did not come to hold");
        thread::sleep(Duration::from_millis(10));
    }
}

fn is_alive(process: &str) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn each_edit_gives_what_python_itself_would_write() {
    let watch = Watch::script(Project::with_script());
    for ops in 2..5 {
        assert_eq!(watch.edit(ops)["output"], "out.tflite");
    }
    watch.save_by_rename("convert.py", &format!("{SCRIPT}# A comment.\n"));
    assert_eq!(watch.expect_built(4)["passes_run"], 0);

    let plain = Project::with_script();
    plain.write("net.py", &net(4));
    let mut python = Command::new("python3");
    python.arg("convert.py").current_dir(plain.path("")).env("PYTHONPATH", plain.python_path());
    assert_eq!(Run::of(python.env("REKNIT_BINARY", env!("CARGO_BIN_EXE_reknit"))).status, 0);
    assert_eq!(plain.read("out.tflite"), watch.project.read("out.tflite"));
}

#[test]
fn a_script_that_fails_leaves_the_last_output() {
    let watch = Watch::script(Project::with_script());
    let unconvertible = net(1).replace("tanh", "unheard_of");
    for (text, file, line, part) in [
        ("\nTEXT = (", "net.py", 2, "SyntaxError"),
        ("def f():\n    return {}['key']\nf()", "net.py", 2, "KeyError: 'key'"),
        ("import sys\nsys.exit('no data')", "net.py", 2, "no data"),
        ("import os\nos.kill(os.getpid(), 11)", "convert.py", 1, "killed by signal 11"),
        ("import os\nos._exit(3)", "convert.py", 1, "status 3"),
        ("raise SystemExit", "convert.py", 1, "without a call of `reknit.convert`"),
        (&unconvertible, ".out/model.mlir", 2, "unheard_of"),
        ("import unwritten", "net.py", 1, "No module named 'unwritten'"),
    ] {
        watch.save_by_rename("net.py", text);
        watch.expect_error(file, line, part);
        assert_eq!(watch.project.read("out.tflite"), compiled(&model(1)));
    }
    watch.save_by_rename("unwritten.py", &format!("import net\nnet.{}", net(2)));
    watch.expect_built(2);
    watch.edit(3);
}

#[test]
fn an_endless_run_is_ended_by_a_save_or_with_watch_and_leaves_no_process() {
    const ENDLESS: &str = "\
import os, pathlib, re, subprocess
child = subprocess.Popen(['sleep', '1000'])
pathlib.Path('processes').write_text(f'{child.pid} {os.getpid()} {os.getppid()}')
re.match('(a*)*b', 'a' * 100)
";
    let watch = Watch::script(Project::with_script());
    let hang = || {
        watch.project.write("processes", "");
        watch.save_by_rename("net.py", ENDLESS);
        eventually(|| !watch.text("processes").is_empty());
        watch.text("processes").split(' ').map(str::to_owned).collect::<Vec<_>>()
    };
    let processes = hang();
    assert!(processes.iter().all(|it| is_alive(it)));
    watch.edit(2);
    eventually(|| !is_alive(&processes[0]) && !is_alive(&processes[1]));

    let processes = hang();
    let host = fs::read_to_string(format!("/proc/{}/cmdline", processes[2])).unwrap();
    let scratch = Path::new(host.split('\0').find(|it| it.contains("reknit-watch-")).unwrap());
    drop(watch);
    eventually(|| !processes.iter().any(|it| is_alive(it)) && !scratch.exists());
}

#[test]
fn a_burst_of_saves_ends_with_the_last() {
    let watch = Watch::script(Project::with_script());
    for ops in 2..=40 {
        watch.save_by_rename("net.py", &net(ops));
        thread::sleep(Duration::from_millis(ops as u64));
    }
    let mut built = vec![1];
    while built.last() != Some(&40) {
        built.push(watch.next()["ops"].as_u64().unwrap());
    }
    assert!(built.is_sorted(), "{built:?}");
    assert_eq!(watch.project.read("out.tflite"), compiled(&model(40)));
}

/// It notes each import of itself, and takes its backend from the environment.
const LIBRARY: &str = "\
import os
BACKEND, runs = os.environ.get('BACKEND'), []
with open('imports', 'a') as file: file.write('x')
";
const USES_LIBRARY: &str = "\
import library
library.runs.append(1)
with open('seen', 'w') as file: file.write(f'{library.BACKEND} {library.runs}')";

#[test]
fn a_library_is_imported_once_and_each_run_gets_it_clean() {
    let with_backend =
        |name| format!("import os\nos.environ['BACKEND'] = '{name}'\n{USES_LIBRARY}");
    let watch = Watch::script_after(&with_backend("a"), &[("site-packages/library.py", LIBRARY)]);
    watch.edit(2);
    let imports = watch.text("imports");
    watch.edit(3);
    watch.edit(4);
    assert_eq!((watch.text("imports"), watch.text("seen")), (imports, "a [1]".to_owned()));

    for (lines, seen) in [(with_backend("b"), "b [1]"), (USES_LIBRARY.to_owned(), "None [1]")] {
        watch.save_by_rename("convert.py", &format!("{lines}\n{SCRIPT}"));
        watch.expect_built(4);
        assert_eq!(watch.text("seen"), seen);
    }
    watch.save_by_rename("site-packages/library.py", "BACKEND, runs = 'upgraded', []");
    watch.edit(5);
    assert_eq!(watch.text("seen"), "upgraded [1]");
    watch.project.write("library.py", "BACKEND, runs = 'own', []");
    watch.edit(6);
    assert_eq!(watch.text("seen"), "own [1]");
}

#[test]
fn a_library_with_a_thread_is_not_forked() {
    const POOL: &str = "\
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
";
    let lines = "import library\nlibrary.pool.submit(int).result()";
    let watch = Watch::script_after(lines, &[("site-packages/library.py", POOL)]);
    watch.edit(2);
    watch.edit(3);
    watch.save_by_rename("net.py", "open('hangs', 'w').write('x')\nwhile True: pass");
    eventually(|| watch.project.path("hangs").exists());
    watch.edit(4);
    watch.edit(5);
}

#[test]
fn data_is_followed_unless_the_script_writes_it() {
    const LINES: &str = "\
import safetensors
safetensors.safe_open(open('settings.txt').read()[2:] + 'safetensors')
open('log.npy').read()
with open('log.npy', 'a') as file: file.write('x')
with open('made.txt', 'w') as file: file.write('x')
open('made.txt').read()";
    let files = [
        ("settings.txt", "# New."),
        ("log.npy", ""),
        ("site-packages/safetensors.py", "def safe_open(filename): pass"),
    ];
    let watch = Watch::script_after(LINES, &files);
    for name in ["settings.txt", "New.safetensors", ".out/reknit.toml"] {
        watch.save_by_rename(name, "# New.");
        watch.expect_built(1);
    }
    watch.edit(2);
    assert_eq!(watch.text("log.npy"), "xxxxx");
}

#[test]
fn data_that_is_opened_for_update_is_followed() {
    let lines = "open('seen', 'w').write(open('table.bin', 'r+').read())";
    let watch = Watch::script_after(lines, &[("table.bin", "a")]);
    watch.save_by_rename("table.bin", "b");
    watch.expect_built(1);
    assert_eq!(watch.text("seen"), "b");
}

#[test]
fn a_module_that_a_package_lacks_is_awaited() {
    let watch = Watch::script_after("", &[("layers/__init__.py", "")]);
    watch.save_by_rename("net.py", &format!("from layers import head\n{}", net(2)));
    watch.expect_error("net.py", 1, "cannot import name 'head'");
    watch.save_by_rename("layers/head.py", "");
    watch.expect_built(2);
}

#[test]
fn each_run_draws_its_own_seed() {
    const RANDOM: &str = "\
import os
def seed():
    global state
    state = os.urandom(16).hex()
seed()
";
    let lines = "import numpy.random\nopen('seen', 'w').write(numpy.random.state)";
    let files =
        [("site-packages/numpy/__init__.py", ""), ("site-packages/numpy/random.py", RANDOM)];
    let watch = Watch::script_after(lines, &files);
    let [first, second] = [2, 3].map(|ops| {
        watch.edit(ops);
        watch.text("seen")
    });
    assert_ne!(first, second);
}

#[test]
fn data_that_is_saved_during_a_run_ends_it() {
    const LINES: &str = "\
import time
seconds = open('seconds').read()
open('seen', 'w').write(seconds)
time.sleep(int(seconds))";
    let watch = Watch::script_after(LINES, &[("seconds", "0")]);
    for seconds in ["1000", "2000", "0"] {
        watch.save_by_rename("seconds", seconds);
        eventually(|| watch.text("seen") == seconds);
    }
    watch.expect_built(1);
}

#[test]
fn data_that_changes_in_every_run_gets_a_warning_and_no_endless_loop() {
    let project = Project::with_script();
    let lines = "import os\nopen('log').read()\nos.system('echo >> log')";
    project.write("convert.py", &format!("{lines}\n{SCRIPT}"));
    project.write("log", "");
    let watch = Watch::of(project.command("watch convert.py"), project, "net.py");
    let warning = std::iter::repeat_with(|| watch.next()).find(|it| it["event"] != "built");
    assert!(warning.unwrap()["message"].as_str().unwrap().contains("log changes during every run"));
    watch.edit(2);
    assert_eq!(watch.text("log").len(), 4);
}

#[test]
fn each_call_gets_a_message_and_a_compiler_of_its_own() {
    let project = Project::with_script();
    let second = "import sys\nreknit.convert('other.mlir', sys.argv[2], quantize='float16')\n";
    project.write("convert.py", &format!("{SCRIPT}{second}"));
    project.write("other.mlir", &model(7));
    let mut command = project.command("watch convert.py --message-format=json -- --to b.tflite");
    let watch = Watch::reading(command.stdout(Stdio::piped()).spawn().unwrap(), project, "net.py");
    watch.expect_built(1);
    assert_eq!(watch.next()["output"], "b.tflite");
    watch.edit(2);
    let built = watch.next();
    assert!(built["ops"] == 7 && built["passes_run"] == 0, "{built}");
}

#[test]
#[cfg(target_os = "linux")]
fn memory_stays_flat_over_many_edits() {
    let watch = Watch::script_after("import os\nopen('host', 'w').write(str(os.getppid()))", &[]);
    let kilobytes_after = |edits: std::ops::Range<usize>| {
        for edit in edits {
            let text = model(2 + edit % 40).replace("<4x", &format!("<{}x", edit + 1));
            watch.save_by_rename("net.py", &format!("TEXT = {text:?}"));
            assert_eq!(watch.next()["ops"], 2 + edit % 40);
        }
        [watch.child.id(), watch.text("host").parse().unwrap()].map(super::kilobytes_of)
    };
    let (early, late) = (kilobytes_after(0..50), kilobytes_after(50..200));
    assert!(late[0] < early[0] + 2000 && late[1] < early[1] + 500, "{early:?} became {late:?}");
}

#[test]
fn the_screen_tells_what_is_fresh_and_what_an_edit_did() {
    let project = Project::with_script();
    let screen = fs::File::create(project.path("screen")).unwrap();
    let mut command = project.command("watch convert.py");
    let watch =
        Watch::reading(command.stdout(Stdio::piped()).stderr(screen).spawn().unwrap(), project, "");
    for (shown, next) in [("evaluated", net(3)), ("larger", "1 / 0".to_owned()), ("stale", net(1))]
    {
        eventually(|| watch.text("screen").contains(shown));
        watch.save_by_rename("net.py", &next);
    }
    let screen = watch.text("screen");
    let noise =
        regex_lite::Regex::new(r"\d\d:\d\d:\d\d|[\d.]+ m?s\b|\d+ (bytes|passes|of \d+ ops)|/\S*/")
            .unwrap();
    let lines = screen.lines().filter(|line| !line.trim().starts_with(['~', '^']));
    let lines: Vec<_> = lines.map(|line| noise.replace_all(line, "…")).collect();
    let end = lines.iter().position(|line| line.contains("stale")).unwrap();
    expect_test::expect![[r#"
        running convert.py at …
        this is no JSON
        built out.tflite in …: 1 op, …
          fresh at …
          the script …, compiling …
          ran … and reused 0; visited …; evaluated 0 constants
        running convert.py at …, as net.py has changed
        this is no JSON
        built out.tflite in …: 3 ops, …
          fresh at …: 2 ops more, … larger
          the script …, compiling …
          ran … and reused 0; visited …; evaluated 0 constants
        running convert.py at …, as net.py has changed
        Traceback (most recent call last):
          File "…convert.py", line 1, in <module>
            import pathlib, net, reknit
          File "…net.py", line 1, in <module>
            1 / 0
        ZeroDivisionError: division by zero

        error: ZeroDivisionError: division by zero
         --> net.py:1:1
          |
        1 | 1 / 0
          | ^^^^^
          |
          = note: from …convert.py:1

        failed with 1 error at …
          out.tflite is stale: it was built at …"#]]
    .assert_eq(&lines[..=end].join("\n"));
}

#[test]
fn explain_takes_the_model_from_a_script_and_writes_no_model() {
    let project = Project::with_script();
    project.write("net.py", &net_with_lines());
    let run = project.run("explain convert.py --source net.py:3");
    assert!(run.stdout.contains("tfl.fully_connected with RELU"), "{}{}", run.stdout, run.stderr);
    assert_eq!(project.run("explain convert.py --html").status, 0);
    assert!(project.path("convert.html").exists());
    let run = project.run("explain convert.py --call 2");
    assert!(run.status == 1 && run.stderr.contains("ended after 1 call"), "{}", run.stderr);
    assert!(!project.path("out.tflite").exists());
}

#[test]
fn what_cannot_start_says_why() {
    let project = Project::with_script();
    for (arguments, status, part) in [
        ("watch missing.py", 1, "cannot read missing.py"),
        ("watch convert.py --python nowhere", 1, "cannot run convert.py with `nowhere`"),
        ("watch convert.py --python true", 1, "it has no `reknit`"),
        ("watch convert.py --quantize float16", 2, "in its call of `reknit.convert`"),
        ("watch convert.py -o out.tflite", 2, "in its call of `reknit.convert`"),
        ("watch model.mlir --python python3", 2, "only for a Python script"),
    ] {
        let run = project.run(arguments);
        assert!(run.status == status && run.stderr.contains(part), "{arguments}: {}", run.stderr);
    }
}
