use expect_test::expect;
use safetensors::Dtype;

use crate::project::{APART, Project, WEIGHTS, baked, compiled, safetensors};

/// The same layer, as JAX writes a function of its parameters.
const ARGUMENTS: &str = r#"!t = tensor<1x2xf32>
func.func @main(%w: tensor<2x2xf32> loc("net['fc']['weight']"), %x: !t loc("x"), %b: !t loc(#b)) -> !t {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, tensor<2x2xf32>) -> !t
  %1 = stablehlo.add %0, %b : !t
  return %1 : !t
}
#b = loc("net['fc']['bias']")
"#;

fn project(model: &str) -> Project {
    let project = Project::with_model(model);
    project.write_bytes("w.safetensors", &safetensors(Dtype::F32, WEIGHTS, &[]));
    project
}

#[track_caller]
fn built(project: &Project, weights: &str) -> Vec<u8> {
    let run = project.run(&format!("build model.mlir --weights {weights}"));
    assert_eq!(run.status, 0, "{}", run.stderr);
    project.read("model.tflite")
}

fn messages(project: &Project, options: &str) -> String {
    let events = project.run(&format!("check model.mlir --message-format json {options}")).events();
    let line = |it: &serde_json::Value| {
        Some(format!("{} {}: {}\n", it["line"], it["severity"].as_str()?, it["message"].as_str()?))
    };
    events.iter().filter_map(line).collect()
}

#[test]
fn resources_and_arguments_give_what_the_text_would_with_the_weights_in_it() {
    for model in [APART, ARGUMENTS] {
        let project = project(model);
        for dtype in [Dtype::F32, Dtype::F16, Dtype::BF16] {
            project.write_bytes("w.safetensors", &safetensors(dtype, WEIGHTS, &[]));
            assert_eq!(built(&project, "w.safetensors"), compiled(&baked(WEIGHTS)), "{dtype:?}");
        }
    }
}

#[test]
fn reads_shards_folders_tied_weights_and_npz() {
    let (project, expected) = (Project::with_model(APART), compiled(&baked(WEIGHTS)));
    project.write_shards("saved", WEIGHTS);
    assert_eq!(built(&project, "saved/model.safetensors.index.json"), expected);
    assert_eq!(built(&project, "saved"), expected);

    let tied = [("head", WEIGHTS[0].1, WEIGHTS[0].2), WEIGHTS[1]];
    project.write_bytes("tied", &safetensors(Dtype::F32, &tied, &[("net.fc.weight", "head")]));
    assert_eq!(built(&project, "tied"), expected);

    // What the checkpoint lacks comes from the text.
    let bias =
        "{-# dialect_resources: { builtin: { net.fc.bias: \"0x040000000000003F000080BF\" } } #-}";
    project.write("model.mlir", &format!("{APART}{bias}"));
    project.write_samples("w.npz", "net/fc/weight", &[2, 2], &[1.0, 2.0, -3.0, 0.25]);
    assert_eq!(built(&project, "w.npz"), expected);
}

#[test]
fn the_other_inputs_keep_their_names() {
    let names = r#"-> !t attributes {tf.entry_function = {inputs = "w,image,b", outputs = "y"}} {"#;
    let project = project(&ARGUMENTS.replace("-> !t {", names));
    assert_eq!(project.run("build model.mlir --weights w.safetensors -o out.mlir").status, 0);
    assert!(String::from_utf8(project.read("out.mlir")).unwrap().contains(r#"inputs = "image""#));
}

#[test]
fn says_what_does_not_fit() {
    let project = project(APART);
    let misnamed =
        [("net.fc.weights", WEIGHTS[0].1, WEIGHTS[0].2), ("net.fc.bias", &[2], &[0.0; 2])];
    project.write_bytes("other", &safetensors(Dtype::F32, &misnamed, &[]));
    let whole = project.read("w.safetensors");
    project.write_bytes("half", &whole[..whole.len() - 1]);
    let mut all = ["", "--weights other", "--weights half", "--weights model.mlir"]
        .map(|options| messages(&project, options))
        .concat();
    project.write("model.mlir", &ARGUMENTS.replace("'bias'", "'offset'"));
    all += &messages(&project, "--weights w.safetensors");
    project.write("model.mlir", &baked(WEIGHTS));
    all += &messages(&project, "--weights w.safetensors");
    expect![[r#"
        3 error: the file has no data for this resource: give a checkpoint with `--weights`, unless the file is cut short
        3 error: other has no `net.fc.weight`; the nearest names are `net.fc.weights`, `net.fc.bias`
        4 error: `net.fc.bias` is a `tensor<2xf32>` in other, but the model needs a `tensor<1x2xf32>`
        1 error: cannot read half: it is cut short, or still being written
        1 error: cannot read model.mlir: it is neither a .safetensors nor an .npz file
        2 warning: w.safetensors has no `net['fc']['offset']`, so that stays an input; the nearest names are `net.fc.bias`, `net.fc.weight`
        1 error: no `dense_resource` and no argument of the model has a name that w.safetensors holds, such as `net.fc.bias`
    "#]].assert_eq(&all);
}

#[test]
fn the_checkpoint_is_no_place_for_the_output() {
    let project = project(APART);
    assert_eq!(project.run("build model.mlir --weights w.safetensors -o w.safetensors").status, 2);
}

#[test]
fn a_graph_can_be_compared_with_its_output() {
    let project = project(APART);
    built(&project, "w.safetensors");
    assert_eq!(project.run("diff model.mlir model.tflite --weights w.safetensors").status, 0);
    project.write("reknit.toml", "weights = 'w.safetensors'");
    assert_eq!(project.run("diff model.mlir model.tflite").status, 0);
}

#[test]
fn a_diverged_weight_is_not_quantized() {
    let project = project(APART);
    let diverged = [("net.fc.weight", WEIGHTS[0].1, &[1.0, f64::NAN, 2.0, 3.0][..]), WEIGHTS[1]];
    project.write_bytes("w.safetensors", &safetensors(Dtype::F32, &diverged, &[]));
    expect![[r#"
        3 error: cannot quantize `stablehlo.constant`: a weight is NaN or infinite
    "#]]
    .assert_eq(&messages(&project, "--weights w.safetensors --quantize dynamic"));
}
