//! `explain`, `run`, `verify`, `diff` and `--disable-rule`.

use std::{fs, path::Path};

use expect_test::{Expect, expect};

use crate::{project::Project, workspace::root};

const MODEL: &str = r#"!row = tensor<1x3xf32>
func.func @main(%x: tensor<1x2xf32>) -> !row {
  %w = stablehlo.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %b = stablehlo.constant dense<[[0.5, 0.25, 0.125]]> : !row
  %zero = stablehlo.constant dense<0.0> : !row
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<1x2xf32>, tensor<2x3xf32>) -> !row loc("src/net.py":4:0)
  %1 = stablehlo.add %0, %b : !row loc("src/net.py":4:0)
  %2 = stablehlo.maximum %1, %zero : !row loc("src/net.py":5:0)
  %3 = stablehlo.multiply %2, %b : !row loc("src/net.py":6:0)
  %4 = stablehlo.add %3, %zero : !row
  return %4 : !row
}
"#;

fn check(project: &Project, arguments: &str, status: i32, expected: Expect) {
    let run = project.run(arguments);
    expected.assert_eq(&(run.stdout + &run.stderr));
    assert_eq!(run.status, status);
}

/// The part of an explanation under one heading. Which passes do the work may change.
fn section(project: &Project, arguments: &str, heading: &str) -> String {
    let text = project.run(arguments).stdout;
    let found = text.split("\n\n").find_map(|it| it.strip_prefix(heading));
    found.unwrap_or_default().trim().to_owned()
}

#[test]
fn explain_reaches_every_op_that_build_counts() {
    let within = |folder| fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path());
    let folders = ["fixtures/models", "fixtures/torch"].map(|it| root().join(it));
    let files = folders.into_iter().flat_map(within).flat_map(within);
    let is_model = |it: &Path| it.ends_with("model.mlir") || it.extension() == Some("pt2".as_ref());
    let (project, mut compared) = (Project::empty(), 0);
    for file in files.filter(|it| is_model(it)) {
        project.write_bytes("model", &fs::read(&file).unwrap());
        let last = |command| {
            project.run(&format!("{command} model --message-format json")).events().pop().unwrap()
        };
        let built = last("build");
        if built["ok"] == true {
            assert_eq!(
                built["ops"],
                last("explain")["became"].as_array().unwrap().len(),
                "{file:?}"
            );
            compared += 1;
        }
    }
    assert!(compared > 50, "the models were not found");
}

#[test]
fn explain_sums_up_a_model() {
    let project = Project::with_model(MODEL);
    assert!(project.run("explain model.mlir").stdout.starts_with("model.mlir: 5 → 2 ops, "));
    let section = |heading| section(&project, "explain model.mlir", heading);
    assert_eq!(section("before"), "2 add, 1 dot_general, 1 maximum, 1 multiply");
    assert_eq!(section("after"), "1 fully_connected, 1 mul");
    assert_eq!(
        section("most often blocked"),
        "fuse-scale: `tfl.fully_connected` already applies RELU (at line 9)"
    );
    let events = project.run("explain model.mlir --message-format json").events();
    assert_eq!(events.last().unwrap()["multiply_adds"], 6);
    let blocked = events.iter().find(|event| event["fired"] == false).unwrap();
    assert_eq!(
        (&blocked["rule"], &blocked["origin"][0]["line"]),
        (&"fuse-scale".into(), &6.into())
    );
}

#[test]
fn explain_follows_a_line() {
    let project = Project::with_model(MODEL);
    let layer = "tfl.fully_connected with RELU -> tensor<1x3xf32>";
    for subject in [":6", ":7", ":8", " --source net.py:4"] {
        assert_eq!(section(&project, &format!("explain model.mlir{subject}"), "became"), layer);
    }
    let rules = section(&project, "explain model.mlir:7", "by the rules");
    assert!(
        rules.contains("fuse-bias") && rules.contains("fuse-activation") && !rules.contains("dot")
    );
    assert_eq!(
        section(&project, "explain model.mlir:3", "became"),
        "a constant -> tensor<3x2xf32>"
    );
    assert!(section(&project, "explain model.mlir:10", "became").starts_with("nothing"));
    assert!(section(&project, "explain model.mlir:9", "nearly fired").starts_with("fuse-scale"));
    assert_eq!(section(&project, "explain model.mlir:6", "nearly fired"), "");
    check(
        &project,
        "explain model.mlir:1",
        1,
        expect![[r#"
        error: no op of the model is at model.mlir:1

    "#]],
    );
}

#[test]
fn a_disabled_rule_does_not_fire() {
    let project = Project::with_model(MODEL);
    let built = project.run("build model.mlir --disable-rule fuse-bias --message-format json");
    assert_eq!(built.events()[0]["ops"], 3);
    let blocked =
        section(&project, "explain model.mlir:7 --disable-rule fuse-bias", "nearly fired");
    assert_eq!(blocked, "fuse-bias: it is disabled (at line 7)");
    let misspelt = project.run("build model.mlir --disable-rule fuse-bais");
    assert!(misspelt.status == 2 && misspelt.stderr.contains("did you mean `fuse-bias`?"));
}

#[test]
fn diff_tells_ops_and_weights_apart() {
    let project = Project::with_model(MODEL);
    project.write("renamed.mlir", &MODEL.replace("%zero", "%nought"));
    check(
        &project,
        "diff model.mlir renamed.mlir",
        0,
        expect![[r#"
        the models have the same ops, weights and quantization
    "#]],
    );
    project.write("new.mlir", &MODEL.replace("6.0]", "7.0]").replace("multiply", "minimum"));
    check(
        &project,
        "diff model.mlir new.mlir",
        1,
        expect![[r#"
        serving_default
        ~ #0 tfl.fully_connected -> tensor<1x3xf32>
              filter: [1.0, 4.0, 2.0, 5.0, 3.0, 6.0] → [1.0, 4.0, 2.0, 5.0, 3.0, 7.0]
        - #1 tfl.mul -> tensor<1x3xf32>
        + #1 tfl.minimum -> tensor<1x3xf32>
        1 removed, 1 added, 1 changed
    "#]],
    );
}

#[test]
fn diff_takes_a_built_file_as_it_is() {
    let project = Project::with_model(MODEL);
    project.run("build model.mlir");
    project.run("build model.mlir --disable-rule fuse-bias -o unfused.tflite");
    assert_eq!(project.run("diff model.mlir model.tflite").status, 0);
    assert!(project.run("diff model.tflite unfused.tflite").stdout.contains("+ #1 tfl.add"));
}

#[test]
fn diff_sees_wiring_and_scales() {
    let model = |scale: &str, operands: &str| {
        format!(
            "!v = tensor<2xf32>\n!q = tensor<2x!quant.uniform<i8:f32, {scale}>>
            func.func @main(%a: !v, %b: !v) -> !q {{
              %0 = stablehlo.subtract {operands} : !v
              %1 = stablehlo.uniform_quantize %0 : (!v) -> !q
              return %1 : !q
            }}"
        )
    };
    let project = Project::with_model(&model("0.5", "%a, %b"));
    project.write("new.mlir", &model("0.25:3", "%b, %a"));
    check(
        &project,
        "diff model.mlir new.mlir",
        1,
        expect![[r#"
        serving_default
        ~ #0 tfl.sub -> tensor<2xf32>
              lhs: comes from elsewhere
              rhs: comes from elsewhere
        ~ #1 tfl.quantize -> tensor<2xi8>
              result's scale: 0.5 → 0.25
              result's zero point: 0 → 3
        0 removed, 0 added, 2 changed
    "#]],
    );
}

#[test]
fn diff_sees_a_scale_in_an_attribute() {
    let model = |scale: &str| {
        let op = format!(
            r#""my.op"(%x) {{inner = tensor<!quant.uniform<i16:f32, {scale}>>}} : (!v) -> !v"#
        );
        format!(
            "!v = tensor<2xf32>\nfunc.func @main(%x: !v) -> !v {{\n%0 = {op}\nreturn %0 : !v\n}}"
        )
    };
    let project = Project::with_model(&model("0.5"));
    project.write("new.mlir", &model("0.25"));
    let run = project.run("diff model.mlir new.mlir");
    assert!(run.status == 1 && run.stdout.contains("inner: "), "{}", run.stderr);
}

fn with_fixture(name: &str) -> Project {
    let project = Project::empty();
    for file in ["model.mlir", "inputs.npz", "expected.npz"] {
        fs::copy(Path::new("../../fixtures/models").join(name).join(file), project.path(file))
            .unwrap();
    }
    project
}

fn floats(project: &Project, file: &str, name: &str) -> Vec<f32> {
    let mut archive = zip::ZipArchive::new(fs::File::open(project.path(file)).unwrap()).unwrap();
    npyz::NpyFile::new(archive.by_name(&format!("{name}.npy")).unwrap())
        .unwrap()
        .into_vec()
        .unwrap()
}

#[test]
fn run_gives_the_frameworks_results() {
    let project = with_fixture("torch_minilm");
    assert_eq!(project.run("run model.mlir --inputs inputs.npz -o outputs.npz").status, 0);
    for name in ["output_0", "output_1"] {
        let [actual, expected] =
            ["outputs.npz", "expected.npz"].map(|file| floats(&project, file, name));
        assert_eq!(actual.len(), expected.len());
        assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4));
    }
}

#[test]
fn wrong_inputs_are_named() {
    let project = with_fixture("jax_squeeze_excite");
    project.write("small.mlir", MODEL);
    check(
        &project,
        "run small.mlir --inputs inputs.npz -o out.npz",
        1,
        expect![[r#"
        error: the input `input_0` is a `tensor<1x4x4x8xf32>`, but the model takes a `tensor<1x2xf32>`

    "#]],
    );
    check(
        &project,
        "run model.mlir --inputs expected.npz -o out.npz",
        1,
        expect![[r#"
        error: the inputs lack `input_0`; they have `output_0`

    "#]],
    );
    check(
        &project,
        "run model.mlir --inputs small.mlir -o out.npz",
        1,
        expect![[r#"
        error: cannot read small.mlir: it is not an .npz file, as `numpy.savez` writes

    "#]],
    );
    check(
        &project,
        "verify model.mlir --entry other",
        1,
        expect![[r#"
        error: the model has no entry `other`, but `serving_default`

        failed with 1 error
    "#]],
    );
}

#[test]
fn verify_reports_each_pass() {
    let run = with_fixture("jax_squeeze_excite")
        .run("verify model.mlir --inputs inputs.npz --message-format json");
    let [event] = &run.events()[..] else { panic!("one message is due") };
    assert_eq!((run.status, &event["ok"]), (0, &true.into()));
    assert!(event["passes"].as_array().unwrap().iter().any(|it| it["pass"] == "convert-hlo"));
}

#[test]
fn diff_tells_an_error_from_a_difference() {
    let project = Project::with_model(&crate::project::model(1));
    project.write("longer.mlir", &crate::project::model(2));
    let status = |other: &str| project.run(&format!("diff model.mlir {other}")).status;
    assert_eq!(["model.mlir", "longer.mlir", "missing.mlir"].map(status), [0, 1, 2]);
}
