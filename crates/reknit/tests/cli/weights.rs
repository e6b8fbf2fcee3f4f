use std::{
    fs::File,
    io::{Cursor, Write},
    time::{Duration, SystemTime},
};

use expect_test::expect;
use safetensors::Dtype;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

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
}

/// [`APART`] with the bias of [`WEIGHTS`] in its text, as a resource of this name.
fn with_bias_in_text(name: &str) -> String {
    let data = format!("{name}: \"0x040000000000003F000080BF\"");
    let graph = APART.replace("net.fc.bias", name);
    format!("{graph}{{-# dialect_resources: {{ builtin: {{ {data} }} }} #-}}")
}

#[test]
fn a_weight_comes_from_the_text_only_if_that_is_asked_for() {
    let (project, expected) =
        (project(&with_bias_in_text("net.fc.bias")), compiled(&baked(WEIGHTS)));
    project.write_samples("w.npz", "net/fc/weight", &[2, 2], &[1.0, 2.0, -3.0, 0.25]);
    expect![[r#"
        4 error: w.npz has no `net.fc.bias`; the nearest names are `net/fc/weight`; `--partial-weights` keeps the data in the text
    "#]]
    .assert_eq(&messages(&project, "--weights w.npz"));
    assert_eq!(built(&project, "w.npz --partial-weights"), expected);
    assert_eq!(project.run("diff model.mlir model.tflite --weights w.npz").status, 2);
    assert_eq!(
        project.run("diff model.mlir model.tflite --weights w.npz --partial-weights").status,
        0
    );
    project.write("reknit.toml", "partial-weights = true");
    assert_eq!(built(&project, "w.npz"), expected);
}

#[test]
fn no_checkpoint_has_to_hold_a_constant() {
    let names = [
        "\"TENSOR__ConstantFingerprint(device='cpu', shape=torch.Size([1, 2]))\"",
        "torch_tensor_1_2_torch.float32",
        "add_0123456789abcdef_f32",
    ];
    for name in names {
        let project = project(&with_bias_in_text(name));
        project.write_bytes("w.safetensors", &safetensors(Dtype::F32, &WEIGHTS[..1], &[]));
        assert_eq!(built(&project, "w.safetensors"), compiled(&baked(WEIGHTS)), "{name}");
    }
}

/// The messages on a checkpoint that has a tensor beyond [`WEIGHTS`], for each of `names` in turn.
fn messages_on_surplus(model: &str, names: &[&'static str]) -> String {
    let project = project(model);
    let said = |name: &&'static str| {
        let weights = [WEIGHTS, &[(*name, &[1], &[0.0])]].concat();
        project.write_bytes("w", &safetensors(Dtype::F32, &weights, &[]));
        assert_eq!(messages(&project, "--weights w --partial-weights"), "");
        let message = messages(&project, "--weights w");
        format!("{name}: {}\n", message.split(';').next().unwrap())
    };
    names.iter().map(said).collect::<String>().replace(": \n", "\n")
}

#[test]
fn a_graph_that_lists_its_unused_weights_takes_no_others() {
    let (alias, function) = APART.split_once('\n').unwrap();
    let model = format!(
        "{alias}\nmodule attributes {{reknit.unused_weights = [\"net.fc2.weight\"]}} {{\n{function}}}"
    );
    expect![[r#"
        net/fc2/weight
        net.fc3.weight: 1 error: w holds tensors that the model does not have: `net.fc3.weight`
        pooler.weight: 1 error: w holds tensors that the model does not have: `pooler.weight`
    "#]]
    .assert_eq(&messages_on_surplus(
        &model,
        &["net/fc2/weight", "net.fc3.weight", "pooler.weight"],
    ));
}

#[test]
fn any_other_graph_takes_no_further_layers() {
    let names = [
        "net.fc_2.weight",
        "net.fc.scale",
        "net.fc.lora_A.weight",
        "net.fc.num_batches_tracked",
        "pooler.weight",
    ];
    expect![[r#"
        net.fc_2.weight: 1 error: w holds tensors that the model does not have: `net.fc_2.weight`
        net.fc.scale: 1 error: w holds tensors that the model does not have: `net.fc.scale`
        net.fc.lora_A.weight: 1 error: w holds tensors that the model does not have: `net.fc.lora_A.weight`
        net.fc.num_batches_tracked
        pooler.weight: 1 warning: w holds tensors that the graph does not use: `pooler.weight`
    "#]]
    .assert_eq(&messages_on_surplus(APART, &names));

    let project = project(APART);
    let tied = [("net.fc2.weight", "net.fc.weight")];
    project.write_bytes("w", &safetensors(Dtype::F32, WEIGHTS, &tied));
    assert_eq!(messages(&project, "--weights w"), "");
}

#[test]
fn a_checkpoint_of_which_nothing_is_used_is_an_error() {
    let project = project(&baked(WEIGHTS));
    assert_eq!(project.run("build model.mlir").status, 0);
    let run = project.run("diff model.mlir model.tflite --weights w.safetensors");
    assert!(run.status == 2 && run.stderr.contains("neither model"), "{}", run.stderr);
    project.write("reknit.toml", "weights = 'w.safetensors'");
    expect![[r#"
        1 error: no `dense_resource` and no argument of the model has a name that w.safetensors holds, such as `net.fc.bias`; the key `weights` in reknit.toml names that file
    "#]]
    .assert_eq(&messages(&project, ""));
    assert_eq!(project.run("check model.tflite").status, 0);
}

/// Dates a file of the project so many seconds from now.
fn postdate(project: &Project, name: &str, seconds: u64) {
    let time = SystemTime::now() + Duration::from_secs(seconds);
    File::options().write(true).open(project.path(name)).unwrap().set_modified(time).unwrap();
}

/// The messages on a checkpoint whose two shards and whose index have these times, in seconds.
fn messages_on_times(times: [u64; 3]) -> String {
    let project = Project::with_model(APART);
    project.write_shards("saved", WEIGHTS);
    let [first, second, index] = times;
    // Of two files with the same number of seconds, the one that is dated later is newer.
    let files = [
        ("0.safetensors", first),
        ("model.safetensors.index.json", index),
        ("1.safetensors", second),
    ];
    for (name, seconds) in files {
        postdate(&project, &format!("saved/{name}"), 1000 + seconds);
    }
    messages(&project, "--weights saved")
}

#[test]
fn a_half_saved_checkpoint_is_refused() {
    expect![[r#"
        1 error: cannot read saved/model.safetensors.index.json: it is half saved: some shards are newer than the index, and saved/0.safetensors is not; if they do belong together, `touch` them all
    "#]]
    .assert_eq(&messages_on_times([0, 60, 0]));
    let (index_last, index_first) = ([60, 0, 1], [0, 60, 60]);
    assert!(messages_on_times(index_last).contains("saved/1.safetensors is not"));
    assert!(messages_on_times(index_first).contains("saved/0.safetensors is not"));
}

#[test]
fn a_checkpoint_may_be_saved_slowly_or_copied() {
    let (index_last, index_first, copied) = ([0, 60, 120], [60, 120, 0], [0, 0, 0]);
    for times in [index_last, index_first, copied] {
        assert_eq!(messages_on_times(times), "", "{times:?}");
    }
}

#[test]
fn a_folder_stands_for_what_was_saved_in_it_last() {
    let project = Project::with_model(APART);
    let other = [WEIGHTS[0], ("net.fc.bias", &[1, 2], &[7.0, 8.0])];
    project.write_bytes("saved/model.safetensors", &safetensors(Dtype::F32, &other, &[]));
    project.write_shards("saved", WEIGHTS);
    postdate(&project, "saved/model.safetensors.index.json", 10);
    assert_eq!(built(&project, "saved"), compiled(&baked(WEIGHTS)));
    postdate(&project, "saved/model.safetensors", 20);
    assert_eq!(built(&project, "saved"), compiled(&baked(&other)));

    project.write_bytes("saved/0.safetensors", &safetensors(Dtype::F32, &other, &[]));
    let said = messages(&project, "--weights saved/model.safetensors.index.json");
    assert!(said.contains("its shards hold two different `net.fc.bias`"), "{said}");
}

#[test]
fn a_damaged_npz_file_is_refused() {
    let project = Project::with_model(&with_bias_in_text("torch_tensor_1_2"));
    let value = 0.25f64.to_le_bytes();
    let header = "{'descr': '<f8', 'fortran_order': False, 'shape': (2, 2)}\n";
    let array =
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &value.repeat(4)];
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    archive.start_file("net.fc.weight.npy", stored).unwrap();
    archive.write_all(&array.concat()).unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    project.write_bytes("w.npz", &bytes);
    assert_eq!(messages(&project, "--weights w.npz"), "");

    let data = bytes.windows(value.len()).position(|it| it == value).unwrap();
    bytes[data] ^= 1;
    project.write_bytes("w.npz", &bytes);
    expect![[r#"
        1 error: cannot read w.npz: in `net.fc.weight`: the data is damaged: Invalid checksum
    "#]]
    .assert_eq(&messages(&project, "--weights w.npz"));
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
    all += &messages(&project, "--weights w.safetensors --partial-weights");
    project.write("model.mlir", &baked(WEIGHTS));
    all += &messages(&project, "--weights w.safetensors");
    expect![[r#"
        3 error: the file has no data for this resource: give a checkpoint with `--weights`, unless the file is cut short
        3 error: other has no `net.fc.weight`; the nearest names are `net.fc.weights`, `net.fc.bias`
        4 error: `net.fc.bias` is a `tensor<2xf32>` in other, but the model needs a `tensor<1x2xf32>`
        1 error: cannot read half: it is cut short, or still being written
        1 error: cannot read model.mlir: it is neither a .safetensors nor an .npz file
        2 error: w.safetensors has no `net['fc']['offset']`; the nearest names are `net.fc.bias`, `net.fc.weight`; `--partial-weights` leaves it an input
        2 warning: w.safetensors has no `net['fc']['offset']`, so that stays an input; the nearest names are `net.fc.bias`, `net.fc.weight`
        1 error: no `dense_resource` and no argument of the model has a name that w.safetensors holds, such as `net.fc.bias`
    "#]].assert_eq(&all);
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

#[test]
fn a_whole_tree_that_the_checkpoint_lacks_is_no_silent_input() {
    let with_argument = |name: &str| {
        let model = format!(
            "func.func @main(%w: tensor<2x2xf32> loc(\"net['fc']['weight']\"), \
             %b: tensor<1x2xf32> loc(\"net['fc']['bias']\"), %m: tensor<1x2xf32> loc(\"{name}\"), \
             %x: tensor<1x2xf32> loc(\"x\")) -> tensor<1x2xf32> {{\n\
             %0 = stablehlo.add %m, %b : tensor<1x2xf32>\n return %0 : tensor<1x2xf32>\n}}"
        );
        let project = Project::with_model(&model);
        project.write_bytes("w", &safetensors(Dtype::F32, WEIGHTS, &[]));
        assert_eq!(project.run("build model.mlir --weights w --partial-weights").status, 0);
        project.run("build model.mlir --weights w")
    };
    for name in ["state['fc']['mean']", "batch_stats['norm']['mean']"] {
        let run = with_argument(name);
        assert!(run.status == 1 && run.stderr.contains("has no `"), "{}", run.stderr);
    }
    let run = with_argument("state['mean']");
    assert!(run.status == 0 && run.stderr.contains("has nothing of `state`"), "{}", run.stderr);
    let run = with_argument("mask");
    assert!(run.status == 0 && !run.stderr.contains("warning"), "{}", run.stderr);
}
