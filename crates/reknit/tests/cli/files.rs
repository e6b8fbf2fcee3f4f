//! Files as users have them, and those that they hand over by mistake.

use std::fs;

use expect_test::expect;

use crate::project::{Project, compiled};

fn model() -> String {
    let hex: String =
        (0..64).flat_map(|at| (at as f32).to_le_bytes()).map(|it| format!("{it:02X}")).collect();
    format!(
        "!t = tensor<64xf32>\nfunc.func @main(%x: !t) -> !t {{\n  %c = stablehlo.constant dense<\"0x{hex}\"> : !t\n  \
         %0 = stablehlo.add %x, %c : !t loc(\"größe\")\n  return %0 : !t\n}}\n"
    )
}

#[test]
fn each_way_to_save_a_text_gives_the_same_bytes() {
    let (text, expected) = (model(), compiled(&model()));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    let forms: [Vec<u8>; 7] = [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        windows.clone().into(),
        text.replace("  ", "\t").into(),
        text.to_lowercase().into(),
        format!("// -----// IR Dump After Inliner (inline) //----- //\n{text}").into(),
        [&b"// caf\xe9\n"[..], text.as_bytes()].concat(),
    ];
    let project = Project::empty();
    for (index, form) in forms.iter().enumerate() {
        project.write_bytes("mödel.v2.TXT", form);
        assert_eq!(project.run("build mödel.v2.TXT -o out").status, 0, "{index}");
        assert_eq!(project.read("out"), expected, "{index}");
        let mut piped = project.command("build - -o piped");
        piped.stdin(fs::File::open(project.path("mödel.v2.TXT")).unwrap());
        assert!(piped.output().unwrap().status.success());
        assert_eq!(project.read("piped"), expected, "{index}");
    }
}

#[test]
fn near_misses_name_their_cause_and_the_way_out() {
    let zip = |member: &str| [&b"PK\x03\x04"[..], &[0; 26], member.as_bytes()].concat();
    let text = model();
    let files: [(&str, Vec<u8>); 11] = [
        ("empty", Vec::new()),
        ("cut", text.as_bytes()[..400].to_vec()),
        ("elided", b"func.func @main() -> tensor<2xf32> {\n  %0 = arith.constant dense_resource<__elided__> : tensor<2xf32>\n  return %0 : tensor<2xf32>\n}".to_vec()),
        ("bytecode", b"ML\xefR\x0dStableHLO_v1.9.0\0".to_vec()),
        ("onnx", b"\x08\x0a\x12\x07pytorch\x1a\x052.9.0".to_vec()),
        ("pt", zip("archive/data.pkl")),
        ("keras", zip("metadata.json")),
        ("npz", zip("weight.npy")),
        ("safetensors", b"\x02\0\0\0\0\0\0\0{}".to_vec()),
        ("lfs", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n".to_vec()),
        ("saved/saved_model.pb", b"\x08\x01\x12\x90".to_vec()),
    ];
    let project = Project::empty();
    files.iter().for_each(|(name, bytes)| project.write_bytes(name, bytes));
    let first_line = |name: &str| {
        let run = project.run(&format!("check {name}"));
        assert_eq!(run.status, 1, "{name}");
        format!("{}\n", run.stderr.lines().next().unwrap())
    };
    let names = files.iter().map(|it| it.0).chain(["saved"]);
    expect![[r#"
        error: the input is empty
        error: this `dense<` is never closed: is the file cut short?
        error: this weight was left out when the model was printed: export it again with its large constants
        error: cannot read bytecode: it is MLIR bytecode; write it as text, with `as_text()` or `mlir_module()` in JAX, or with `stablehlo-translate --deserialize`
        error: cannot read onnx: it is an ONNX model; go back to the framework that made it, and write the model as MLIR with `reknit.export` in Python
        error: cannot read pt: it is a file that PyTorch saved; write the model as MLIR with `reknit.export` in Python
        error: cannot read keras: it is a saved Keras model; write the model as MLIR with `reknit.export` in Python
        error: cannot read npz: it is a file of arrays, which holds no graph; give it to `--weights`, with the model's MLIR
        error: cannot read safetensors: it is a file of arrays, which holds no graph; give it to `--weights`, with the model's MLIR
        error: cannot read lfs: it is a Git LFS pointer; fetch the real file with `git lfs pull`
        error: cannot read saved/saved_model.pb: it is the graph of a SavedModel; load it, and write it as MLIR with `reknit.export` in Python
        error: cannot read saved: it is a SavedModel; load it, and write it as MLIR with `reknit.export` in Python
    "#]].assert_eq(&names.map(first_line).collect::<String>());
}
