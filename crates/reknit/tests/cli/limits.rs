//! Past a stated limit comes a refusal, long before memory or time run out.

use std::io::Write;

use crate::project::{Project, Run, model};

/// Four gigabytes, of which the allocator and the threads' stacks reserve most, and a minute.
const CAPS: &str = "ulimit -v 4000000; ulimit -t 60; export RAYON_NUM_THREADS=2";

#[track_caller]
fn refuses(project: &Project, options: &str, cause: &str) {
    let run = Run::of(&mut project.limited(CAPS, &format!("build model.mlir {options}")));
    assert!(run.status == 1 && run.stderr.contains(cause), "{}", run.stderr);
}

fn identity(ty: &str) -> Project {
    Project::with_model(&format!("func.func @main(%x: {ty}) -> {ty} {{ return %x : {ty} }}"))
}

/// Each function calls the next so many times.
fn calls(depth: usize, times: usize) -> Project {
    let function = |at: usize| {
        let call = |it: usize| match at < depth {
            true => format!("%{} = call @f{}(%{it}) : (!t) -> !t\n", it + 1, at + 1),
            false => format!("%{} = stablehlo.tanh %{it} : !t\n", it + 1),
        };
        let (visibility, body) =
            (if at == 0 { "" } else { "private" }, (0..times).map(call).collect::<String>());
        format!("func.func {visibility} @f{at}(%0: !t) -> !t {{\n{body}return %{times} : !t\n}}\n")
    };
    let functions: String = (0..=depth).map(function).collect();
    Project::with_model(&format!("!t = tensor<2xf32>\n{functions}"))
}

#[test]
fn nesting() {
    refuses(&Project::with_model(&"module {".repeat(100_000)), "", "nest more than 128");
    refuses(&calls(2000, 1), "", "calls nest more than 100");
}

#[test]
fn aliases_that_double() {
    for (first, level, user) in [
        ("#a0 = 1", "#aN = [#aM, #aM]", "func.func private @f() attributes {a = #a40}"),
        (
            "!a0 = tensor<f32>",
            "!aN = tensor<!tf_type.variant<!aM, !aM>>",
            "func.func private @f(!a40)",
        ),
    ] {
        let level = |at: usize| {
            level.replace('N', &(at + 1).to_string()).replace('M', &at.to_string()) + "\n"
        };
        let levels: String = (0..40).map(level).collect();
        let project = Project::with_model(&format!("{first}\n{levels}{user}\n{}", model(1)));
        refuses(&project, "", "uses aliases more than 10000 times");
    }
}

#[test]
fn names_of_results() {
    let project = |count: usize| {
        let names: Vec<_> = (0..count).map(|it| format!("%r{it}")).collect();
        let types = vec!["i1"; count].join(", ");
        let op = format!("{} = \"a.b\"() : () -> ({types})\n  return", names.join(", "));
        Project::with_model(&model(1).replace("return", &op))
    };
    assert_eq!(project(8000).run("opt model.mlir").status, 0);
    for count in [8001, 50_000] {
        refuses(&project(count), "", "more than 8000 results have names");
    }
    refuses(&Project::with_model(&"%a, ".repeat(9000)), "", "more than 8000 results have names");
}

#[test]
fn recursion() {
    let call = "call @main(%0) : (tensor<4xf32>) ->";
    refuses(
        &Project::with_model(&model(1).replace("stablehlo.tanh %0 :", call)),
        "",
        "calls itself",
    );
}

#[test]
fn a_tensor_too_large_to_evaluate() {
    for op in ["constant dense<1.0>", "iota dim = 0"] {
        let project = Project::with_model(&format!(
            "!t = tensor<40000x40000xf32>\nfunc.func @main() -> !t {{\n%0 = stablehlo.{op} : !t\nreturn %0 : !t\n}}"
        ));
        let run = Run::of(&mut project.limited(CAPS, "verify model.mlir"));
        assert!(run.status == 1 && run.stderr.contains("more than 2^30"), "{}", run.stderr);
    }
}

#[test]
fn rank_and_count() {
    refuses(&identity(&format!("tensor<{}f32>", "1x".repeat(65))), "", "at most 64 dimensions");
    refuses(&identity("tensor<65536x65536xf32>"), "", "elements");
    refuses(&identity("tensor<2000000000x2000000000x2000000000xf32>"), "", "at most 2^48");
}

#[test]
fn inlining() {
    refuses(&calls(40, 2), "", "with its calls inlined");
}

#[test]
fn a_fold_that_would_be_vast_is_left_to_the_runtime() {
    let project = Project::with_model(
        "!t = tensor<40000x40000xf32>\nfunc.func @main() -> !t {\n  \
         %0 = stablehlo.iota dim = 0 : !t\n  %1 = stablehlo.iota dim = 1 : !t\n  \
         %2 = stablehlo.add %0, %1 : !t\n  return %2 : !t\n}",
    );
    assert_eq!(Run::of(&mut project.limited(CAPS, "build model.mlir")).status, 0);
    assert!(project.read("model.tflite").len() < 1 << 20);
}

#[test]
fn an_archive_that_unpacks_without_end() {
    let project = Project::with_model(&model(1));
    let mut archive = zip::ZipWriter::new(std::fs::File::create(project.path("a.npz")).unwrap());
    archive.start_file("input_0.npy", zip::write::SimpleFileOptions::default()).unwrap();
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2000000000, 4)}\n";
    archive.write_all(&[b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..]].concat()).unwrap();
    archive.write_all(header.as_bytes()).unwrap();
    archive.finish().unwrap();
    refuses(&project, "--quantize int8 --calibration a.npz", "100 times as large as the file");
    refuses(&project, "--weights a.npz", "100 times as large as the file");
}
