//! Files as users have them, and those that they hand over by mistake.

use std::{fs, process::Stdio};

use expect_test::expect;

use crate::{
    definitions::{MODEL, definition},
    project::{NETWORK, Project, Run, compiled},
};

fn model() -> String {
    let hex: String =
        (0..64).flat_map(|at| (at as f32).to_le_bytes()).map(|it| format!("{it:02X}")).collect();
    format!(
        "!t = tensor<64xf32>\nfunc.func @main(%x: !t) -> !t {{\n  %c = stablehlo.constant dense<\"0x{hex}\"> : !t\n  \
         %0 = stablehlo.add %x, %c : !t loc(\"größe\")\n  return %0 : !t\n}}\n"
    )
}

/// The ways in which editors and shells save `text`, whose comments start with `comment`.
fn saved(text: &str, comment: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    vec![
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        windows.clone().into(),
        text.replace("  ", "\t").into(),
        [comment.as_bytes(), b" caf\xe9\n", text.as_bytes()].concat(),
    ]
}

#[test]
fn each_way_to_save_a_text_gives_the_same_bytes() {
    let (text, expected) = (model(), compiled(&model()));
    let dump = format!("// -----// IR Dump After Inliner (inline) //----- //\n{text}");
    let mut forms = saved(&text, "//");
    forms.extend([text.to_lowercase(), dump.replace('\n', "\r"), dump].map(Vec::from));
    let project = Project::with_model(&text);
    let printed = project.run("opt model.mlir").stdout;
    assert!(printed.contains("stablehlo.add"));
    for (index, form) in forms.iter().enumerate() {
        project.write_bytes("mödel.v2.TXT", form);
        assert_eq!(project.run("build mödel.v2.TXT -o out").status, 0, "{index}");
        assert_eq!(project.read("out"), expected, "{index}");
        let mut piped = project.command("build - -o piped");
        piped.stdin(fs::File::open(project.path("mödel.v2.TXT")).unwrap());
        assert!(piped.output().unwrap().status.success());
        assert_eq!(project.read("piped"), expected, "{index}");
        assert_eq!(project.run("opt mödel.v2.TXT").stdout, printed, "{index}");
    }
}

#[test]
fn so_does_each_way_to_save_the_other_files() {
    for (model, option, name, text, comment) in [
        (NETWORK, "", "reknit.toml", "quantize = 'float16'\n", "#"),
        (
            NETWORK,
            "--recipe r",
            "r",
            "[[layers]]\n  name = '*stem'\n  precision = 'float16'\n",
            "#",
        ),
        (MODEL, "--definitions d", "d", &definition(&["tanh"]), "//"),
    ] {
        let project = Project::with_model(model);
        let built = |form: &[u8]| {
            project.write_bytes(name, form);
            let run = project.run(&format!("build model.mlir {option}"));
            (run.status == 0).then(|| project.read("model.tflite"))
        };
        let expected = built(text.as_bytes());
        assert!(expected.is_some() && built(b"") != expected, "{name}");
        for (index, form) in saved(text, comment).iter().enumerate() {
            assert!(built(form) == expected, "{name}: {index}");
        }
    }
}

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";
const WEB_PAGE: &str = "\n<!DOCTYPE html>\n<html lang=\"en\">";

#[test]
fn a_download_that_failed_is_known_in_the_place_of_any_input() {
    let project = Project::with_model(NETWORK);
    for (text, way_out) in [(LFS_POINTER, "`git lfs pull`"), (WEB_PAGE, "download the raw file")] {
        project.write("file", text);
        project.write("index.json", text);
        for arguments in [
            "check file",
            "opt file",
            "check model.mlir --weights file",
            "check model.mlir --weights index.json",
            "check model.mlir --calibration file",
            "check model.mlir --recipe file",
            "check model.mlir --definitions file",
            "verify model.mlir --inputs file",
        ] {
            let run = project.run(arguments);
            assert!(run.status == 1 && run.stderr.contains(way_out), "{arguments}: {}", run.stderr);
        }
    }
}

#[test]
fn a_file_of_the_wrong_kind_for_an_option() {
    let project = Project::with_model(NETWORK);
    project.write_bytes("model.tflite", &compiled(NETWORK));
    for (option, cause) in [
        ("--recipe model.tflite", "it is binary, and not text"),
        ("--definitions model.tflite", "it is binary, and not text"),
        ("--weights /dev/stdin", "not from a pipe"),
        ("--calibration /dev/stdin", "not from a pipe"),
    ] {
        let run =
            Run::of(project.command(&format!("check model.mlir {option}")).stdin(Stdio::piped()));
        assert!(run.status == 1 && run.stderr.contains(cause), "{option}: {}", run.stderr);
    }
}

#[test]
fn a_cut_at_any_byte_is_named() {
    let text = "module {\n  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n    \
        %0 = \"tfl.tanh\"(%x) : (tensor<2xf32>) -> tensor<2xf32> loc(#a)\n    \
        return %0 : tensor<2xf32>\n  }\n}\n#a = loc(\"a\")";
    for end in "module {".len()..text.len() {
        let mut compiler = reknit_compiler::Compiler::default();
        compiler.load_text(&text[..end]).unwrap();
        let said = compiler.build(reknit_compiler::Format::Tflite, &()).unwrap().diagnostics;
        assert!(
            said.iter().any(|it| it.message.contains("cut short")),
            "{}\n{said:?}",
            &text[..end]
        );
    }
}

#[test]
fn near_misses_name_their_cause_and_the_way_out() {
    let zip = |member: &str| [&b"PK\x03\x04"[..], &[0; 26], member.as_bytes()].concat();
    let text = model();
    let files: [(&str, Vec<u8>); 15] = [
        ("empty", Vec::new()),
        ("cut", text.as_bytes()[..400].to_vec()),
        ("elided", b"func.func @main() -> tensor<2xf32> {\n  %0 = arith.constant dense_resource<__elided__> : tensor<2xf32>\n  return %0 : tensor<2xf32>\n}".to_vec()),
        ("bytecode", b"ML\xefR\x0dStableHLO_v1.9.0\0".to_vec()),
        ("onnx", b"\x08\x0a\x12\x07pytorch\x1a\x052.9.0".to_vec()),
        ("pt", zip("archive/data.pkl")),
        ("keras", zip("metadata.json")),
        ("npz", zip("weight.npy")),
        ("safetensors", b"\x02\0\0\0\0\0\0\0{}".to_vec()),
        ("lfs", LFS_POINTER.into()),
        ("hlo", b"HloModule jit_f, entry_computation_layout={()->f32[]}\n".to_vec()),
        ("frozen", b"\n\x1d\n\x01x\x12\x0bPlaceholder*\x0b\n\x05dtype\x12\x020\x01".to_vec()),
        ("pbtxt", b"node {\n  name: \"x\"\n}\n".to_vec()),
        ("py", b"# A model.\nimport torch\n".to_vec()),
        ("saved/saved_model.pb", b"\x08\x01\x12\x90".to_vec()),
    ];
    let project = Project::empty();
    files.iter().for_each(|(name, bytes)| project.write_bytes(name, bytes));
    let first_line = |name: &str| {
        let run = project.run(&format!("check {name}"));
        assert_eq!(run.status, 1, "{name}");
        if run.stderr.contains("cannot read") && name != "saved" {
            let by_opt = project.run(&format!("opt {name}")).stderr;
            assert_eq!(by_opt.lines().next(), run.stderr.lines().next());
        }
        format!("{}\n", run.stderr.lines().next().unwrap())
    };
    let names = files.iter().map(|it| it.0).chain(["saved"]);
    expect![[r#"
        error: the input is empty
        error: this `dense<` is never closed: is the file cut short?
        error: this weight was left out when the model was printed: export it again with its large constants
        error: cannot read bytecode: it is MLIR bytecode; write it as text, with `as_text()` or `mlir_module()` in JAX, or with `stablehlo-translate --deserialize`
        error: cannot read onnx: it is an ONNX model without a graph
        error: cannot read pt: it is a file that PyTorch saved, but holds no graph that reknit reads; save the model with `torch.export.save`, or give it to `reknit.convert` in Python
        error: cannot read keras: it is a saved Keras model; write the model as MLIR with `reknit.export` in Python
        error: cannot read npz: it is a file of arrays, which holds no graph; give it to `--weights`, with the model's graph
        error: cannot read safetensors: it is a file of arrays, which holds no graph; give it to `--weights`, with the model's graph
        error: cannot read lfs: it is a Git LFS pointer; fetch the real file with `git lfs pull`
        error: cannot read hlo: it is XLA's HLO text; write StableHLO, with the `as_text()` of what JAX has lowered and not yet compiled
        error: cannot read frozen: it is a frozen graph of TensorFlow; load the model that it was made from, and write that as MLIR with `reknit.export` in Python
        error: cannot read pbtxt: it is a frozen graph of TensorFlow; load the model that it was made from, and write that as MLIR with `reknit.export` in Python
        error: cannot read py: it is a Python program; write the model as MLIR with `reknit.export` in Python
        error: cannot read saved/saved_model.pb: it is the graph of a SavedModel; load it, and write it as MLIR with `reknit.export` in Python
        error: cannot read saved: it is a SavedModel; load it, and write it as MLIR with `reknit.export` in Python
    "#]].assert_eq(&names.map(first_line).collect::<String>());
}
