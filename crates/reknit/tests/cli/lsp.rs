mod client;
mod neovim;
mod pipelines;

use std::fs;

use serde_json::{Value, json};

use self::client::{Client, position, range};
use crate::project::{LAYER, Project};

const PROGRAM: &str = "def net(x):\n    x = dense(x)\n    return relu(x)\n";

fn workspace() -> Project {
    let project = Project::empty();
    project.write("net.py", PROGRAM);
    project.write("venv/site-packages/lib.py", "a\nb\n");
    project
}

/// The line, severity and code of each.
fn outline(diagnostics: &[Value]) -> Vec<String> {
    let outline = |it: &Value| {
        format!(
            "{} {} {}",
            it["range"]["start"]["line"],
            it["severity"],
            it["code"].as_str().unwrap_or("-")
        )
    };
    diagnostics.iter().map(outline).collect()
}

#[test]
fn publishes_remarks_on_unsaved_text_and_follows_edits() {
    let project = workspace();
    let mut client = Client::start(&project, json!({}));
    client.open("model.mlir", LAYER);
    let remarks = client.diagnostics("model.mlir");
    assert_eq!(outline(&remarks), ["5 4 fuse-activation"]);
    assert_eq!(remarks[0]["message"], "fused into tfl.fully_connected with RELU");

    client.edit("model.mlir", range(6, 2, 16), "%2 = stablehlo.add %0, %1 : !t\nreturn %2 : !t");
    let remarks = client.diagnostics("model.mlir");
    assert_eq!(outline(&remarks), ["5 3 fuse-activation"]);
    assert!(remarks[0]["message"].as_str().unwrap().contains("also used elsewhere"));

    client.edit("model.mlir", range(5, 25, 27), "%y");
    client.edit("model.mlir", range(2, 7, 25), "stablehlo.constant [");
    assert_eq!(outline(&client.diagnostics("model.mlir")), ["2 1 -", "5 1 -"]);
    client.notify(
        "textDocument/didClose",
        json!({"textDocument": {"uri": client.uri("model.mlir")}}),
    );
    client.wait_for("model.mlir", <[Value]>::is_empty);
    assert_eq!(client.finish(), Some(0));
}

#[test]
fn errors_in_a_large_file_come_before_the_remarks() {
    let project = workspace();
    let mut client = Client::start(&project, json!({}));
    let weight = format!(
        "%0 = arith.constant dense<\"0x{}\"> : tensor<10000xf32>",
        "0000803F00000040".repeat(5000)
    );
    client.open("model.mlir", &format!("{LAYER}func.func @other() {{\n{weight}\nreturn\n}}"));
    assert_eq!(outline(&client.diagnostics("model.mlir")), ["5 4 fuse-activation"]);
    // A digit far within the weight goes, which leaves half a byte.
    client.edit("model.mlir", range(11, 40_000, 40_001), "");
    assert_eq!(outline(&client.diagnostics("model.mlir")), ["11 1 -"]);
    assert_eq!(outline(&client.diagnostics("model.mlir")), ["11 1 -", "5 4 fuse-activation"]);
}

#[test]
fn counts_columns_as_the_client_does() {
    let text = "func.func @main() { \"a.b\"() {s = \"é😀\"} : () -> () return %x : i32 }";
    let before = text.split("%x").next().unwrap();
    for (offered, column) in [
        (json!(["utf-16"]), before.encode_utf16().count()),
        (json!(["utf-16", "utf-8"]), before.len()),
    ] {
        let project = workspace();
        let mut client = Client::start(
            &project,
            json!({"capabilities": {"general": {"positionEncodings": offered}}}),
        );
        client.open("a b é.mlir", text);
        assert_eq!(client.diagnostics("a b é.mlir")[0]["range"], range(0, column, column + 2));
        client.edit("a b é.mlir", range(0, column, column + 8), "");
        assert!(
            client.diagnostics("a b é.mlir")[0]["message"]
                .as_str()
                .unwrap()
                .contains("does not know this op")
        );
    }
}

#[test]
fn remarks_on_python_follow_exports_that_are_not_open() {
    let project = workspace();
    project.write("out/model.mlir", LAYER);
    let mut client = Client::start(&project, json!({}));
    let remarks = client.diagnostics("net.py");
    assert_eq!(outline(&remarks), ["2 4 fuse-activation"]);
    assert_eq!(remarks[0]["range"], range(2, 4, 18));
    let hover = client.at("textDocument/hover", "net.py", position(1, 8), json!({}));
    assert!(hover["contents"]["value"].as_str().unwrap().contains("tfl.fully_connected with RELU"));

    project.write("out/model.mlir", &LAYER.replace("\"net.py\":3", "\"net.py\":1"));
    client.wait_for("net.py", |it| outline(it) == ["0 4 fuse-activation"]);
    fs::remove_dir_all(project.path("out")).unwrap();
    client.wait_for("net.py", <[Value]>::is_empty);
    project.write("new/deeper/model.mlir", LAYER);
    client.wait_for("net.py", |it| outline(it) == ["2 4 fuse-activation"]);
    assert!(client.was_never_told_of("venv/site-packages/lib.py"));
}

#[test]
fn a_code_action_disables_a_rule_for_builds_too() {
    let project = workspace();
    project.write("model.mlir", LAYER);
    project.write("reknit.toml", "# Mine.\ndisable-rule = ['fuse-bias']\n");
    let mut client = Client::start(&project, json!({}));
    let remarks = client.diagnostics("net.py");
    let params = json!({"textDocument": {"uri": client.uri("net.py")}, "range": remarks[0]["range"], "context": {"diagnostics": remarks}});
    let action = client.request("textDocument/codeAction", params)["result"][0].take();
    assert_eq!(action["title"], "Disable the rule fuse-activation in reknit.toml");
    client.request("workspace/executeCommand", action["command"].clone());
    client.wait_for("net.py", <[Value]>::is_empty);
    assert_eq!(
        project.read("reknit.toml"),
        b"# Mine.\ndisable-rule = ['fuse-bias', \"fuse-activation\"]\n"
    );
    assert_eq!(project.run("check model.mlir --message-format json").events()[0]["ops"], 2);

    project.write("reknit.toml", "\ndisable-rul = []");
    client.wait_for("reknit.toml", |it| outline(it) == ["1 1 -"]);
    project.write("reknit.toml", "");
    client.wait_for("net.py", |it| it.len() == 1);
}

#[test]
fn shows_the_error_of_quantization() {
    let project = workspace();
    project.write("reknit.toml", "quantize = 'int8'\ncalibration = 's.npz'");
    project.write_samples("s.npz", "input_0", &[2, 1, 2], &[0.5, 1.0, -1.0, 0.3]);
    let mut client = Client::start(&project, json!({}));
    client.open("model.mlir", crate::project::NETWORK);
    let hover = client.at("textDocument/hover", "model.mlir", position(6, 10), json!({}));
    assert!(
        hover["contents"]["value"].as_str().unwrap().contains("through quantization"),
        "{hover}"
    );
    assert_eq!(outline(&client.diagnostics("net.py")), ["2 2 -"]);
}

#[test]
fn settings_choose_the_remarks() {
    let project = workspace();
    let mut client =
        Client::start(&project, json!({"initializationOptions": {"remarks": "blocked"}}));
    client.open("model.mlir", LAYER);
    assert_eq!(outline(&client.diagnostics("model.mlir")), [""; 0]);
    client.notify(
        "workspace/didChangeConfiguration",
        json!({"settings": {"reknit": {"remarks": "all"}}}),
    );
    assert!(outline(&client.diagnostics("model.mlir")).contains(&"5 4 legalize-binary".to_owned()));
}

#[test]
fn shows_a_function_after_a_pass() {
    let project = workspace();
    let mut client = Client::start(
        &project,
        json!({"capabilities": {"window": {"showDocument": {"support": true}}}}),
    );
    client.open("model.mlir", LAYER);
    let stages = client.at("reknit/stages", "model.mlir", position(4, 0), json!({}));
    let stage = stages
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["title"].as_str().unwrap().contains("convert-hlo"));
    let text = client.request("workspace/executeCommand", stage.unwrap().clone())["result"].take();
    let text = text.as_str().unwrap();
    assert!(text.contains("tfl.maximum") && !text.contains("stablehlo"), "{text}");
    let shown = client.take(|it| it["method"] == "window/showDocument");
    let path = shown["params"]["uri"].as_str().unwrap().strip_prefix("file://").unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), text);
    assert_eq!(client.finish(), Some(0));
    assert!(!fs::exists(path).unwrap());
}

#[test]
fn answers_each_kind_of_request() {
    let project = workspace();
    let mut client = Client::start(&project, json!({}));
    client.open("model.mlir", LAYER);
    let (uri, program) = (client.uri("model.mlir"), client.uri("net.py"));
    let mut at = |method: &str, line, column, more| {
        client.at(&format!("textDocument/{method}"), "model.mlir", position(line, column), more)
    };
    assert_eq!(at("definition", 5, 26, json!({}))[0]["range"], range(4, 2, 4));
    assert_eq!(
        at("definition", 5, 10, json!({}))[0],
        json!({"uri": program, "range": range(2, 4, 18)})
    );
    assert_eq!(
        at("references", 4, 3, json!({"context": {"includeDeclaration": false}})),
        json!([{"uri": uri, "range": range(5, 25, 27)}])
    );
    assert_eq!(at("documentHighlight", 4, 3, json!({}))[1]["range"], range(5, 25, 27));
    assert_eq!(at("prepareRename", 3, 4, json!({})), range(3, 3, 7));
    assert_eq!(
        at("rename", 3, 4, json!({"newName": "nil"}))["changes"][&uri][1],
        json!({"range": range(5, 30, 34), "newText": "nil"})
    );
    assert_eq!(
        at("completion", 5, 31, json!({}))["items"][0]["textEdit"],
        json!({"range": range(5, 29, 31), "newText": "%zero"})
    );
    assert_eq!(at("documentSymbol", 0, 0, json!({}))[0]["selectionRange"], range(1, 10, 15));
    assert_eq!(at("foldingRange", 0, 0, json!({}))[0], json!({"startLine": 1, "endLine": 7}));
    assert_eq!(
        at("inlayHint", 0, 0, json!({"range": range(5, 0, 99)}))[0]["label"],
        "→ fully_connected with RELU"
    );
    let tokens = at("semanticTokens/full", 0, 0, json!({}));
    assert_eq!(
        json!(tokens["data"].as_array().unwrap()[..15]),
        json!([0, 0, 2, 5, 0, 0, 5, 15, 5, 0, 1, 0, 9, 0, 0])
    );
    assert_eq!(at("hover", 999, 999, json!({})), Value::Null);
    assert_eq!(
        client.request("workspace/symbol", json!({"query": "MAI"}))["result"][0]["name"],
        "main"
    );
    assert_eq!(client.request("no/such", json!({}))["error"]["code"], -32601);
    assert_eq!(client.request("textDocument/hover", json!({}))["error"]["code"], -32602);
}
