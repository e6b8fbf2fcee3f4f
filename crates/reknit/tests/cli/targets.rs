//! `--target`: its rewrites and its warnings, in every command.

use crate::project::Project;

/// The older GPU delegate lacks the broadcast, which can be rewritten, and `round`, which cannot.
const MODEL: &str = r#"func.func @main(%x: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.round_nearest_even %x : tensor<3xf32> loc("net.py":7:1)
  %1 = stablehlo.sine %0 : tensor<3xf32>
  %2 = stablehlo.round_nearest_even %1 : tensor<3xf32> loc("net.py":7:1)
  %3 = stablehlo.multiply %2, %x : tensor<3xf32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [1] : (tensor<3xf32>) -> tensor<2x3xf32>
  return %4 : tensor<2x3xf32>
}
"#;

fn warnings(project: &Project, command: &str) -> Vec<serde_json::Value> {
    let run = project.run(&format!("{command} --message-format json"));
    assert_eq!(run.status, 0, "{}", run.stdout);
    run.events().into_iter().filter(|it| it["severity"] == "warning").collect()
}

#[test]
fn every_command_warns_once_for_a_line_and_succeeds() {
    let project = Project::with_model(MODEL);
    for command in ["build", "check", "explain", "verify"] {
        let found = warnings(&project, &format!("{command} model.mlir --target gpu"));
        let [warning] = &found[..] else { panic!("{command}: {found:?}") };
        assert_eq!(
            warning["message"],
            "the older GPU delegate cannot run `tfl.round`: it has no such op (and 1 more like it)"
        );
        assert_eq!([&warning["line"], &warning["origin"][0]["line"]], [2, 7]);
    }
}

#[test]
fn a_flag_takes_the_place_of_the_file_s_target() {
    let project = Project::with_model(MODEL);
    project.write("reknit.toml", "disable-rule = \"expand-one-hot\"\ntarget = \"gpu\"\n");
    for (flag, op, count) in [
        ("", "tile", 1),
        (" --target micro", "broadcast_to", 0),
        (" --target cpu", "broadcast_to", 0),
    ] {
        assert_eq!(warnings(&project, &format!("build model.mlir -o out.mlir{flag}")).len(), count);
        assert!(String::from_utf8(project.read("out.mlir")).unwrap().contains(op));
    }
    assert_eq!(project.run("build model.mlir --target tpu").status, 2);
}

#[test]
fn dynamic_sizes_are_told_once() {
    let project = Project::with_model(
        "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
           %0 = stablehlo.sine %x : tensor<?xf32>
           %1 = stablehlo.cosine %0 : tensor<?xf32>
           return %1 : tensor<?xf32>
         }",
    );
    let found = warnings(&project, "check model.mlir --target micro");
    assert!(found.len() == 1 && found[0]["message"].to_string().contains("dynamic sizes"));
}

#[test]
fn a_misreading_by_micro_is_told_only_if_micro_would_load_the_model() {
    for (op, count) in [("relu", 1), ("gelu", 0)] {
        let project = Project::with_model(&format!(
            "!t = tensor<1x512x!quant.uniform<i8:f32, 0.05>>\n\
             !p = tensor<1x512x!quant.uniform<i8:f32, 0.00390625:-128>>\n\
             func.func @main(%x: !t) -> !p {{\n\
             %0 = \"tfl.{op}\"(%x) : (!t) -> !t\n\
             %1 = \"tfl.softmax\"(%0) {{beta = 1.0 : f32}} : (!t) -> !p\n\
             return %1 : !p\n}}"
        ));
        assert_eq!(warnings(&project, "check model.mlir").len(), count, "{op}");
    }
}
