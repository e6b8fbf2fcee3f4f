//! What people and programs are told.

use expect_test::{Expect, expect};
use serde_json::{Value, json};

use crate::project::{Project, model};

const UNCONVERTIBLE: &str = r#"func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.custom_call @first(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("net.py":10:4)
  %1 = stablehlo.tanh %0 : tensor<4xf32> loc("net.py":11:4)
  %2 = call @helper(%1) : (tensor<4xf32>) -> tensor<4xf32> loc("net.py":12:4)
  %3 = "mystery.op"(%2) : (tensor<4xf32>) -> tensor<4xf32> loc(#nested)
  return %3 : tensor<4xf32>
}
func.func private @helper(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.custom_call @second(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("layers.py":7:8)
  return %0 : tensor<4xf32>
}
#nested = loc("block"(callsite("layers.py":30:8 at "net.py":13:4)))
"#;

fn events(project: &Project) -> Vec<Value> {
    project.run("build model.mlir --message-format json").events()
}

fn fields(event: &Value) -> String {
    event.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

fn check_human(text: &str, expected: Expect) {
    let run = Project::with_model(text).run("build model.mlir");
    assert_eq!((run.status, &*run.stdout), (1, ""));
    expected.assert_eq(&run.stderr);
}

#[test]
fn json_tells_what_was_built() {
    let project = Project::with_model(&model(3));
    let [built] = &events(&project)[..] else { panic!("one message is due") };
    assert_eq!(
        fields(built),
        "event ok seconds passes_run passes_reused ops_visited ops_to_visit constants_evaluated ops bytes output"
    );
    assert_eq!(built["event"], "built");
    assert_eq!(built["ok"], true);
    assert!(built["seconds"].is_f64());
    assert!(built["passes_run"].as_u64() > Some(0));
    assert_eq!(built["passes_reused"], 0);
    assert_eq!(built["constants_evaluated"], 0);
    assert_eq!(built["ops"], 3);
    assert_eq!(built["bytes"], project.read("model.tflite").len());
}

#[test]
fn json_names_every_unconvertible_op_with_its_lines() {
    let mut events = events(&Project::with_model(UNCONVERTIBLE));
    let built = events.pop().unwrap();
    assert_eq!((&built["event"], &built["ok"]), (&json!("built"), &json!(false)));
    let frame = |file, line| json!({"file": file, "line": line});
    let expected = [
        ("`first`", 2, vec![frame("net.py", 10)]),
        ("`mystery.op`", 5, vec![frame("layers.py", 30), frame("net.py", 13)]),
        ("`second`", 9, vec![frame("layers.py", 7), frame("net.py", 12)]),
    ];
    assert_eq!(events.len(), expected.len());
    for (event, (name, line, origin)) in events.iter().zip(expected) {
        let message = event["message"].as_str().unwrap();
        assert!(message.contains(name), "{message}");
        let expected = json!({
            "event": "diagnostic", "severity": "error", "message": message, "rule": null,
            "file": "model.mlir", "line": line, "column": 8, "origin": origin,
        });
        assert_eq!(*event, expected);
    }
}

#[test]
fn a_line_of_a_megabyte_gets_a_short_snippet_and_its_true_column() {
    let hex = format!("\"0x{}\"", "0000803F".repeat(200_000));
    let decimal = format!("[{}1.0]", "1.25, ".repeat(199_999));
    for literal in [hex, decimal] {
        let before =
            format!("  %w = stablehlo.constant dense<{literal}> : tensor<200000xf32> loc(");
        let text = model(1).replacen('\n', &format!("\n{before}]\n"), 1);
        let project = Project::with_model(&text);
        let run = project.run("build model.mlir");
        assert_eq!(run.status, 1);
        assert!(run.stderr.len() < 1000, "{} bytes", run.stderr.len());
        assert!(run.stderr.contains("xf32> loc(]"), "{}", run.stderr);
        let error = &events(&project)[0];
        assert_eq!(error["line"], 2);
        assert_eq!(error["column"], before.rfind("loc(").unwrap() + 1);
    }
}

#[test]
fn a_faulty_literal_of_a_megabyte_is_not_repeated() {
    let constant = format!("dense<[{}1.0]> : tensor<3xf32>", "1.25, ".repeat(200_000));
    let text = model(1).replacen('\n', &format!("\n  %w = stablehlo.constant {constant}\n"), 1);
    let project = Project::with_model(&text);
    for format in ["human", "json"] {
        let run = project.run(&format!("build model.mlir --message-format {format}"));
        assert_eq!(run.status, 1);
        assert!(run.stdout.len() + run.stderr.len() < 1000);
    }
}

#[test]
fn success_is_one_line() {
    let stderr = Project::with_model(&model(3)).run("build model.mlir").stderr;
    let (start, rest) = stderr.split_once(" in ").unwrap();
    let (_time, end) = rest.split_once(": ").unwrap();
    expect![[r#"
        built model.tflite in …: N ops, NNN bytes
    "#]]
    .assert_eq(&format!("{start} in …: {}", end.replace(char::is_numeric, "N")));
}

#[test]
fn unconvertible_ops() {
    check_human(
        UNCONVERTIBLE,
        expect![[r#"
        error: cannot convert `stablehlo.custom_call`: reknit does not know the target `first`
         --> model.mlir:2:8
          |
        2 |   %0 = stablehlo.custom_call @first(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("net.py":…
          |        ^^^^^^^^^^^^^^^^^^^^^
          |
          = note: from net.py:10

        error: cannot convert `mystery.op`: reknit does not know this op
         --> model.mlir:5:8
          |
        5 |   %3 = "mystery.op"(%2) : (tensor<4xf32>) -> tensor<4xf32> loc(#nested)
          |        ^^^^^^^^^^^^
          |
          = note: from layers.py:30
          = note: from net.py:13

        error: cannot convert `stablehlo.custom_call`: reknit does not know the target `second`
         --> model.mlir:9:8
          |
        9 |   %0 = stablehlo.custom_call @second(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("layers.…
          |        ^^^^^^^^^^^^^^^^^^^^^
          |
          = note: from layers.py:7
          = note: from net.py:12
          = note: called at model.mlir:4:8

        failed with 3 errors
    "#]],
    );
}

#[test]
fn an_undefined_value() {
    check_human(
        &model(2).replace("tanh %1", "tanh %typo"),
        expect![[r#"
        error: `%typo` is not defined
         --> model.mlir:3:23
          |
        3 |   %2 = stablehlo.tanh %typo : tensor<4xf32>
          |                       ^^^^^

        failed with 1 error
    "#]],
    );
}

#[test]
fn a_file_that_is_cut_off() {
    check_human(
        model(2).split("  return").next().unwrap(),
        expect![[r#"
        error: this `{` is never closed: is the file cut short?
         --> model.mlir:1:53
          |
        1 | func.func @main(%0: tensor<4xf32>) -> tensor<4xf32> {
          |                                                     ^

        failed with 1 error
    "#]],
    );
}

#[test]
fn an_empty_file() {
    check_human(
        "",
        expect![[r#"
        error: the input is empty

        failed with 1 error
    "#]],
    );
}
