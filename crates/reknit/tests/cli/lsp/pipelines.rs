//! The passes of `opt` in the editor.

use std::fs;

use serde_json::{Value, json};

use super::{
    client::{Client, position, range},
    outline,
};
use crate::project::{LAYER, Project};

const COSTED: &str = r#"// RUN: tf-tfrt-opt -tfrt-test-cost-analysis %s \
// RUN:   -verify-diagnostics | FileCheck %s
func.func @main(%x: tensor<8xf32>) {
  %0 = "tf.Unheard"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return
}
"#;

fn show(client: &mut Client, arguments: Value) -> Value {
    let arguments = json!([client.uri("model.mlir"), arguments]);
    let command = json!({"command": "reknit.showPipeline", "arguments": arguments});
    client.request("workspace/executeCommand", command)
}

#[test]
fn a_run_line_names_the_passes() {
    let project = Project::empty();
    let mut client = Client::start(&project, json!({}));
    client.open("model.mlir", COSTED);
    let found = client.diagnostics("model.mlir");
    assert_eq!(outline(&found), ["3 3 -", "4 3 -"]);
    assert_eq!(found[0]["message"], "Cost: 9");

    client.edit("model.mlir", range(0, 21, 25), "tfrr");
    let found = client.diagnostics("model.mlir");
    assert_eq!(outline(&found), ["1 2 -"]);
    assert!(found[0]["message"].as_str().unwrap().contains("tfrr-test"), "{found:?}");
}

#[test]
fn a_chosen_pipeline_gives_remarks_and_a_result_that_follows_edits() {
    let project = Project::empty();
    let able = json!({"capabilities": {"window": {"showDocument": {"support": true}}}});
    let mut client = Client::start(&project, able);
    client.open("model.mlir", LAYER);
    let of_build = client.diagnostics("model.mlir");

    let text = show(&mut client, json!("-convert-hlo"))["result"].take();
    assert!(text.as_str().unwrap().contains("tfl.maximum"), "{text}");
    client.wait_for("model.mlir", |it| outline(it).contains(&"5 4 legalize-binary".to_owned()));
    let shown = client.take(|it| it["method"] == "window/showDocument");
    let path = shown["params"]["uri"].as_str().unwrap().strip_prefix("file://").unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), text);

    client.edit("model.mlir", range(5, 17, 24), "minimum");
    client.diagnostics("model.mlir");
    assert!(fs::read_to_string(path).unwrap().contains("tfl.minimum"));

    client.edit("model.mlir", range(5, 17, 24), "maximum");
    assert_eq!(show(&mut client, json!(""))["result"], Value::Null);
    client.wait_for("model.mlir", |it| outline(it) == outline(&of_build));
}

#[test]
fn a_wrong_pipeline_is_refused_with_its_cause() {
    let project = Project::empty();
    let mut client = Client::start(&project, json!({}));
    client.open("model.mlir", LAYER);
    for (arguments, cause) in [
        (json!("-no-such-pass"), "no-such-pass"),
        (json!("cse"), "starts with a dash"),
        (json!("-inline='"), "quote"),
        (Value::Null, "RUN"),
    ] {
        let error = show(&mut client, arguments)["error"]["message"].take();
        assert!(error.as_str().unwrap().contains(cause), "{error}");
    }
}

const SPLIT: &str = r#"// RUN: tf-opt %s -tfrt-test-cost-analysis -split-input-file| FileCheck %s
!t = tensor<2xf32>
func.func @main(%x: !t) {
  %0 = "tf.Const"() {value = dense<"0x0000803F00000040"> : !t} : () -> !t
  return
}
// -----
!t = tensor<5xf32>
func.func @main(%x: !t) {
  %0 = "tf.Unheard"(%x) : (!t) -> !t
  return
}
// -----
func.func @main(%x: !t) {
  return
}
"#;

#[test]
fn each_part_of_a_split_file_is_a_module() {
    let project = Project::empty();
    let mut client = Client::start(&project, json!({}));
    client.open("model.mlir", SPLIT);
    let found = client.diagnostics("model.mlir");
    assert_eq!(outline(&found), ["13 1 -", "3 3 -", "4 3 -", "9 3 -", "10 3 -"]);
    assert_eq!([&found[2]["message"], &found[4]["message"]], ["Cost: 2", "Cost: 5"]);

    for (line, definition) in [(2, 1), (8, 7)] {
        let at = client.at("textDocument/definition", "model.mlir", position(line, 21), json!({}));
        assert_eq!(at[0]["range"]["start"]["line"], definition);
    }

    let text = show(&mut client, json!("-cse"))["result"].take();
    let parts: Vec<_> = text.as_str().unwrap().split("// -----").collect();
    assert!(parts[0].contains("tensor<2xf32>") && parts[1].contains("tensor<5xf32>"), "{text}");
    assert_eq!(parts[2].trim(), "// error: the alias `!t` is not defined");
}
