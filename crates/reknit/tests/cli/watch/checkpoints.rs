//! `watch` with `--weights`.

use std::fs;

use safetensors::Dtype;
use serde_json::Value;

use super::{Watch, pause};
use crate::project::{APART, Project, WEIGHTS, Weight, baked, compiled, safetensors};

const TRAINED: &[Weight] =
    &[("net.fc.weight", &[2, 2], &[4.0, 0.0, 1.0, 1.0]), ("net.fc.bias", &[1, 2], &[2.0, 3.0])];

impl Watch {
    fn with_weights(project: Project, weights: &str) -> Watch {
        project.write("model.mlir", APART);
        project.write("reknit.toml", &format!("weights = '{weights}'"));
        let watch = Watch::spawn(project, "model.mlir");
        watch.expect_weights(WEIGHTS);
        watch
    }

    #[track_caller]
    fn expect_weights(&self, weights: &[Weight]) -> Value {
        let event = self.next();
        assert_eq!(event["ok"], true, "{event}");
        assert_eq!(self.project.read("out.tflite"), compiled(&baked(weights)));
        event
    }
}

#[test]
fn a_new_checkpoint_runs_no_pass_and_half_of_one_changes_nothing() {
    let project = Project::empty();
    project.write_bytes("w.safetensors", &safetensors(Dtype::F32, WEIGHTS, &[]));
    let watch = Watch::with_weights(project, "w.safetensors");
    let trained = safetensors(Dtype::F32, TRAINED, &[]);
    watch.project.write_bytes("w.safetensors", &trained[..trained.len() - 8]);
    watch.expect_failed();
    assert_eq!(watch.project.read("out.tflite"), compiled(&baked(WEIGHTS)));
    watch.project.write_bytes("w.safetensors", &trained);
    assert_eq!(watch.expect_weights(TRAINED)["passes_run"], 0);
}

#[test]
fn the_first_checkpoint_in_a_folder_is_in_shards() {
    let project = Project::with_model(APART);
    project.write("reknit.toml", "weights = 'saved'");
    fs::create_dir(project.path("saved")).unwrap();
    let watch = Watch::spawn(project, "model.mlir");
    watch.expect_failed();
    watch.project.write_shards("saved", WEIGHTS);
    watch.expect_weights(WEIGHTS);
}

impl Watch {
    fn with_shards() -> Watch {
        let project = Project::empty();
        project.write_shards(".", WEIGHTS);
        Watch::with_weights(project, "model.safetensors.index.json")
    }

    fn save_shard(&self, shard: usize, weights: &[Weight]) {
        let bytes = safetensors(Dtype::F32, &[weights[shard]], &[]);
        self.project.write_bytes(&format!("{shard}.safetensors"), &bytes);
        pause();
    }
}

#[test]
fn waits_for_the_other_shards_however_long_they_take() {
    let watch = Watch::with_shards();
    watch.save_shard(0, TRAINED);
    watch.project.write("model.mlir", APART);
    watch.expect_warning("waiting for the rest of the checkpoint: 1.safetensors");
    assert_eq!(watch.project.read("out.tflite"), compiled(&baked(WEIGHTS)));
    watch.save_shard(1, TRAINED);
    watch.expect_weights(TRAINED);
}

#[test]
fn shards_are_saved_in_any_order_and_after_a_save_that_broke_off() {
    let watch = Watch::with_shards();
    watch.save_shard(1, TRAINED);
    watch.save_shard(0, TRAINED);
    watch.expect_weights(TRAINED);
    watch.save_shard(0, TRAINED);
    watch.save_shard(0, WEIGHTS);
    watch.save_shard(1, WEIGHTS);
    watch.expect_weights(WEIGHTS);
}

#[test]
fn the_next_save_starts_at_once() {
    let watch = Watch::with_shards();
    for (shard, weights) in [(0, WEIGHTS), (1, WEIGHTS), (0, TRAINED)] {
        let bytes = safetensors(Dtype::F32, &[weights[shard]], &[]);
        watch.project.write_bytes("draft", &bytes);
        let path = watch.project.path(&format!("{shard}.safetensors"));
        fs::rename(watch.project.path("draft"), path).unwrap();
    }
    pause();
    assert_eq!(watch.project.read("out.tflite"), compiled(&baked(WEIGHTS)));
    // Whether there was time to build the first save depends on timing.
    watch.lines.try_iter().for_each(drop);
    watch.save_shard(1, TRAINED);
    watch.expect_weights(TRAINED);
}

#[test]
fn starts_in_the_middle_of_a_save() {
    let project = Project::with_model(APART);
    project.write("reknit.toml", "weights = '.'");
    project.write_shards(".", WEIGHTS);
    (0..2).for_each(|_| pause());
    project.write_bytes("0.safetensors", &safetensors(Dtype::F32, &TRAINED[..1], &[]));
    let watch = Watch::spawn(project, "model.mlir");
    watch.expect_failed();
    watch.save_shard(1, TRAINED);
    watch.expect_weights(TRAINED);
}

#[test]
#[cfg(target_os = "linux")]
fn memory_stays_flat_under_quantization() {
    const LAYERS: usize = 30;
    let chain: String = (1..=LAYERS)
        .map(|layer| {
            format!(
                "%{layer} = stablehlo.dot_general %{}, %w, contracting_dims = [1] x [0] : (!t, tensor<2x2xf32>) -> !t\n",
                layer - 1
            )
        })
        .collect();
    let project = Project::with_model(&format!(
        "!t = tensor<1x2xf32>\nfunc.func @main(%0: !t) -> !t {{
        %w = stablehlo.constant dense_resource<w> : tensor<2x2xf32>\n{chain} return %{LAYERS} : !t }}"
    ));
    project.write("reknit.toml", "weights = 'w.npz'\nquantize = 'int8'\ncalibration = 's.npz'");
    project.write_samples("s.npz", "input_0", &[1, 1, 2], &[0.5, 1.0]);
    let save = |project: &Project, step: u32| {
        project.write_samples("w.npz", "w", &[2, 2], &[1.0 + f64::from(step) / 1e4, 0.0, 0.0, 1.0]);
    };
    save(&project, 0);
    let watch = Watch::spawn(project, "model.mlir");
    let kilobytes_after = |steps: std::ops::Range<u32>| -> usize {
        for step in steps {
            let built = std::iter::repeat_with(|| watch.next()).find(|it| it["event"] == "built");
            assert_eq!(built.unwrap()["ok"], true);
            save(&watch.project, step);
        }
        super::kilobytes_of(watch.child.id())
    };
    let (early, late) = (kilobytes_after(1..50), kilobytes_after(50..250));
    assert!(late < early + 4096, "{early} kB grew to {late} kB");
}

#[test]
fn the_external_data_of_an_onnx_model_is_followed() {
    let project = Project::empty();
    project.write_bytes("model.onnx", crate::onnx::EXTERNAL);
    let watch = Watch::spawn(project, "model.onnx");
    watch.expect_failed();
    pause();
    watch.project.write_bytes("weights.bin", crate::onnx::WEIGHTS);
    assert_eq!(watch.next()["ok"], true);
    let trained: Vec<u8> = (1..=6_u8).flat_map(|it| f32::from(it).to_le_bytes()).collect();
    watch.project.write_bytes("weights.bin", &trained);
    assert_eq!(watch.next()["passes_run"], 0);
    assert!(watch.project.read("out.tflite").windows(4).any(|it| it == 6_f32.to_le_bytes()));
}
