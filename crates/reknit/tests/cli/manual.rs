//! The examples in the README and in `docs` work as they are written. Those in Python need a
//! framework, and so are in `python/tests`; the one for Neovim is in `lsp/neovim.rs`.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use lsp_server::{Message, Notification, Request};
use safetensors::Dtype;
use serde_json::{Value, json};
use toml_edit::DocumentMut;

use crate::{
    project::{APART, LAYER, Project, Run, WEIGHTS, compiled, net_with_lines, safetensors},
    workspace::root,
};

/// It has all that the examples name: an input, layers, and lines of MLIR and of Python.
fn model() -> String {
    let start = r#"!t = tensor<1x3xf32>
func.func @main(%x: tensor<1x224x224x3xf32> {tf_saved_model.index_path = ["image"]}) -> !t {
  %w = stablehlo.constant dense<[[1.0, 0.5, 0.0], [0.0, 1.0, 0.5], [0.5, 0.0, 1.0]]> : tensor<3x3xf32>
  %0 = stablehlo.slice %x [0:1, 0:1, 0:1, 0:3] : (tensor<1x224x224x3xf32>) -> tensor<1x1x1x3xf32>
  %1 = stablehlo.reshape %0 : (tensor<1x1x1x3xf32>) -> !t"#;
    let end = r#"  %2 = stablehlo.dot_general %1, %w, contracting_dims = [1] x [0] : (!t, tensor<3x3xf32>) -> !t loc("net/attention/query"("net.py":85:1))
  %3 = "tfl.softmax"(%2) {beta = 1.0 : f32} : (!t) -> !t
  return %3 : !t
}"#;
    format!("{start}{}{end}\n", "\n".repeat(120 - start.lines().count()))
}

fn project() -> Project {
    let project = Project::with_script();
    project.write("net.py", &net_with_lines());
    project.write("model.mlir", &model());
    project.write("calibrated.mlir", &String::from_utf8(project.read("model.mlir")).unwrap());
    project.write("graph.mlir", APART);
    project
        .write_bytes("model.pt2", include_bytes!("../../../../fixtures/torch/effects/names.pt2"));
    project.write_bytes("model.onnx", crate::onnx::NAMES);
    project.write_bytes("checkpoint.safetensors", &safetensors(Dtype::F32, WEIGHTS, &[]));
    let image: Vec<_> = (0..224 * 224 * 3).map(|it| f64::from(it % 5) - 1.5).collect();
    project.write_samples("samples.npz", "input_0", &[1, 1, 224, 224, 3], &image);
    project.write_samples("inputs.npz", "input_0", &[1, 224, 224, 3], &image);
    let built = compiled(&model());
    for name in ["model.tflite", "old.tflite", "new.tflite"] {
        project.write_bytes(name, &built);
    }
    project
}

fn pages() -> Vec<(PathBuf, String)> {
    let folders =
        ["docs", "docs/upstream"].map(|folder| fs::read_dir(root().join(folder)).unwrap());
    let docs = folders.into_iter().flatten().map(|it| it.unwrap().path());
    let paths = docs.chain(["README.md", "fixtures/README.md"].map(|it| root().join(it)));
    let paths = paths.filter(|it| it.extension().is_some_and(|it| it == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The blocks of code in one language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|it| Some(it.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

fn blocks_of(name: &str, language: &str) -> Vec<String> {
    blocks(&fs::read_to_string(root().join(name)).unwrap(), language)
}

/// In a shell whose `reknit` is ours.
fn shell(project: &Project, line: &str) -> Command {
    let folder = Path::new(env!("CARGO_BIN_EXE_reknit")).parent().unwrap();
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("PATH=\"$0:$PATH\"; exec {line}"));
    command.arg(folder).current_dir(project.path("")).env("PYTHONPATH", project.python_path());
    command
}

#[test]
fn commands_succeed() {
    let mut count = 0;
    for (path, page) in pages() {
        let project = project();
        std::os::unix::fs::symlink(root().join("fixtures"), project.path("fixtures")).unwrap();
        // A block of MLIR that starts with the name of a file is that file.
        for block in blocks(&page, "mlir") {
            let name = block.lines().next().and_then(|it| it.strip_prefix("// "));
            if let Some(name) = name.filter(|it| it.ends_with(".mlir") && !it.contains(' ')) {
                project.write(name, &block);
            }
        }
        for line in blocks(&page, "sh").concat().lines() {
            let line = line.replace("cargo run --release --", "reknit");
            if line.starts_with("reknit watch") {
                let mut watch = shell(&project, &line).stderr(Stdio::piped()).spawn().unwrap();
                let said = BufReader::new(watch.stderr.take().unwrap()).lines();
                let ends = |it: &String| it.starts_with("built") || it.starts_with("error");
                let first = said.map(Result::unwrap).find(ends);
                watch.kill().and_then(|()| watch.wait()).unwrap();
                assert!(
                    first.as_ref().is_some_and(|it| it.starts_with("built")),
                    "{line}: {first:?}"
                );
            } else if line.starts_with("reknit ") {
                let run = Run::of(&mut shell(&project, &line));
                assert_eq!(run.status, 0, "{}: {line}\n{}", path.display(), run.stderr);
                count += 1;
            }
        }
    }
    assert!(count > 20, "the commands were not found");
}

#[test]
fn settings_and_recipes_are_taken() {
    let project = project();
    project.write("recipe.toml", &blocks_of("docs/quantization.md", "toml")[0]);
    let run = project.run("check model.mlir --recipe recipe.toml --calibration samples.npz");
    assert!(run.status == 0 && run.stderr.contains("int16x8"), "{}", run.stderr);
    project.write("reknit.toml", &blocks_of("docs/commands.md", "toml")[0]);
    let run = project.run("check model.mlir");
    assert!(run.status == 0 && run.stderr.contains("int8"), "{}", run.stderr);
}

#[test]
fn a_declared_signature_can_be_called() {
    let [model, definitions, signature] =
        <[String; 3]>::try_from(blocks_of("docs/tfr.md", "mlir")).unwrap();
    let calling =
        definitions.replace("@tf__sigmoid(%scaled)", "@tf__my_kernel(%scaled) {size = 2 : i64}");
    let project = Project::empty();
    project.write("model.mlir", &model);
    project.write("ops.mlir", &(calling + &signature));
    let run = project.run("build model.mlir --definitions ops.mlir --tf-ops custom -o final.mlir");
    assert_eq!(run.status, 0, "{}", run.stderr);
    assert!(String::from_utf8(project.read("final.mlir")).unwrap().contains("MyKernel"));
}

/// The first diagnostics of the language server that `line` starts, for a model with this text.
fn first_diagnostics(line: &str, settings: Value, text: &str) -> Value {
    let project = Project::empty();
    let mut server =
        shell(&project, line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let uri = format!("file://{}", project.path("model.mlir").display());
    let start = json!({"capabilities": {}, "initializationOptions": settings});
    let document = json!({"uri": uri, "languageId": "mlir", "version": 1, "text": text});
    let messages: [Message; 3] = [
        Request::new(1.into(), "initialize".into(), start).into(),
        Notification::new("initialized".into(), json!({})).into(),
        Notification::new("textDocument/didOpen".into(), json!({"textDocument": document})).into(),
    ];
    for message in messages {
        message.write(server.stdin.as_mut().unwrap()).unwrap();
    }
    let mut output = BufReader::new(server.stdout.take().unwrap());
    let first = loop {
        if let Message::Notification(it) = Message::read(&mut output).unwrap().unwrap() {
            break it;
        }
    };
    server.kill().and_then(|()| server.wait()).unwrap();
    // The warning for a wrong setting would have come first.
    assert_eq!(first.method, "textDocument/publishDiagnostics", "{}", first.params);
    first.params["diagnostics"].clone()
}

#[test]
fn the_lines_for_helix_start_the_server() {
    let helix: DocumentMut = blocks_of("docs/editor.md", "toml")[0].parse().unwrap();
    let server = &helix["language-server"]["reknit"];
    let arguments = server["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let words: Vec<_> = server["command"].as_str().into_iter().chain(arguments).collect();
    let settings = server["config"].as_inline_table().unwrap().iter();
    let settings = settings.map(|(key, value)| (key, value.as_str())).collect();
    assert_eq!(first_diagnostics(&words.join(" "), settings, LAYER)[0]["code"], "fuse-activation");
}

#[test]
fn the_run_line_chooses_the_passes_of_the_editor() {
    let function = r#"func.func @main() {
  %0 = "tf.VarHandleOp"() {container = "", shared_name = "v"} : () -> tensor<!tf_type.resource<tensor<f32>>>
  return
}"#;
    let text = blocks_of("docs/editor.md", "mlir").remove(0) + function;
    let found = first_diagnostics("reknit lsp", json!({}), &text);
    assert_eq!(found[0]["message"], "Result #0, ID 0 : 0");
}

#[test]
fn messages_have_the_fields_that_are_shown() {
    let fields = |it: &Value| it.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    let shown = |page| -> Vec<_> {
        let lines = blocks_of(page, "json").remove(0);
        lines.lines().map(|it| fields(&serde_json::from_str(it).unwrap())).collect()
    };
    let project = project();
    let quantized = "--quantize int8 --calibration samples.npz --message-format json";
    let built = project.run(&format!("build model.mlir {quantized}")).events().pop().unwrap();
    assert_eq!([fields(&built["quantization"])], *shown("docs/quantization.md"));
    project.write("model.mlir", "?");
    let failed = project.run("build model.mlir --message-format json").events();
    assert_eq!(failed.iter().map(fields).collect::<Vec<_>>(), shown("docs/commands.md"));
}

#[test]
fn the_map_quotes_the_code_as_it_is() {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let sources = [
        "reknit-ir/src/dialects/tfl/unary.rs",
        "reknit-passes/src/optimize/arithmetic.rs",
        "upstream/reknit-litert/src/optimize/order.rs",
    ];
    let quotes = blocks_of("docs/architecture.md", "rust");
    assert_eq!(quotes.len(), sources.len());
    for (quote, source) in quotes.iter().zip(sources) {
        let code = fs::read_to_string(root().join("crates").join(source)).unwrap();
        assert!(words(&code).contains(&words(quote)), "{source} has changed:\n{quote}");
    }
}

#[test]
fn links_lead_somewhere() {
    let anchor = |heading: &str| -> String {
        let kept = heading.trim_start_matches('#').trim().chars();
        let kept = kept.filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let prose: String = page.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|it| it.split(')').next());
        for link in links.filter(|it| !it.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_section = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|it| it.starts_with('#') && anchor(it) == section)
            };
            assert!(target.exists() && (section.is_empty() || has_section()), "{path:?}: {link}");
        }
    }
}
