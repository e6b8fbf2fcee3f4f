use expect_test::expect;
use serde_json::Value;

use crate::project::{NETWORK, Project, npy};

fn project() -> Project {
    let project = Project::with_model(NETWORK);
    project.write_samples("samples.npz", "input_0", &[8, 1, 2], &ramp(16));
    project
}

fn ramp(count: usize) -> Vec<f64> {
    (0..count).map(|at| (at * 7 % 16) as f64 / 8.0 - 1.0).collect()
}

/// The messages of a build, and what it says of quantization.
fn build(project: &Project, options: &str) -> (Vec<String>, Value) {
    let mut events =
        project.run(&format!("build model.mlir --message-format json {options}")).events();
    let built = events.pop().unwrap();
    (
        events.iter().map(|it| it["message"].as_str().unwrap().to_owned()).collect(),
        built["quantization"].clone(),
    )
}

#[test]
fn tells_the_error_and_warns_of_a_large_one() {
    let project = project();
    let run = project.run("build model.mlir --quantize int8 --calibration samples.npz");
    assert_eq!(run.status, 0);
    let lines: Vec<_> = run.stderr.lines().filter(|it| !it.starts_with("built")).collect();
    expect![[r#"
        warning: quantization changes the outputs by 62% of their range; `reknit explain` tells which layers are the cause, and `--max-error 0.05` finds a mix that does better

          quantized 3 ops as int8; the error on 8 samples is 62% of the output's range"#]].assert_eq(&lines.join("\n"));
    let summary =
        project.run("explain model.mlir --quantize int8 --calibration samples.npz").stdout;
    expect![[r#"
         of their own, through quantization
             31%  tfl.fully_connected in net/head (line 7, net.py:3)
           0.46%  tfl.fully_connected in net/stem (line 6, net.py:2)
           0.29%  tfl.logistic in net/gate (line 8)

        For one line: reknit explain model.mlir:LINE
    "#]]
    .assert_eq(summary.split("most error").nth(1).unwrap());
    let line = project
        .run("explain model.mlir --source net.py:2 --quantize int8 --calibration samples.npz")
        .stdout;
    assert!(line.contains("through quantization"), "{line}");
}

#[test]
fn keeps_a_budget_and_writes_the_recipe_that_does() {
    let project = project();
    let (messages, found) =
        build(&project, "--max-error 0.02 --calibration samples.npz --write-recipe r.toml");
    assert!(
        messages.is_empty() && found["error"].as_f64().unwrap() <= 0.02,
        "{messages:?} {found}"
    );
    expect![[r#"
        version = 1
        default = "int8"

        [[layers]]
        name = "net/gate"
        precision = "dynamic"

        [[layers]]
        name = "net/head"
        precision = "weights"

        [[layers]]
        name = "net/stem"
        precision = "dynamic"
    "#]]
    .assert_eq(&String::from_utf8(project.read("r.toml")).unwrap());
    build(&project, "--recipe r.toml --calibration samples.npz -o again.tflite");
    assert_eq!(project.read("again.tflite"), project.read("model.tflite"));

    let (messages, _) = build(&project, "--max-error 0 --calibration samples.npz");
    assert_eq!(messages, ["no quantization keeps the error under 0, so the model stays in floats"]);
    let (messages, _) =
        build(&project, "--max-error 1e-9 --io-type int8 --calibration samples.npz");
    assert!(
        messages[0].starts_with("no mix keeps the error under 0.000000001: in integers alone"),
        "{messages:?}"
    );
}

#[test]
fn samples_count_as_people_save_them() {
    let (project, values) = (project(), ramp(16));
    let model = |samples: &str| {
        let (_, found) = build(&project, &format!("--quantize int8 --calibration {samples}"));
        assert_eq!(found["samples"], 8, "{samples}");
        project.read("model.tflite")
    };
    std::fs::write(project.path("alone.npy"), npy(&[8, 1, 2], &values)).unwrap();
    project.write_samples("numbered.npz", "arr_0", &[8, 1, 2], &values);
    project.write_samples("unbatched.npz", "input_0", &[8, 2], &values);
    project.write_arrays(
        "labelled.npz",
        &[("labels", &[8], &values[..8]), ("images", &[8, 2], &values)],
    );
    let clean = model("samples.npz");
    for samples in ["alone.npy", "numbered.npz", "unbatched.npz", "labelled.npz"] {
        assert_eq!(model(samples), clean, "{samples}");
    }
}

#[test]
fn faulty_samples_are_refused_with_the_cause() {
    let project = project();
    let with_nan = [vec![0.0; 5], vec![f64::NAN]].concat();
    let faults = [
        ("x", &[4, 4][..], ramp(16)),
        ("input_0", &[8, 2, 1], ramp(16)),
        ("input_0", &[0, 1, 2], Vec::new()),
        ("input_0", &[3, 1, 2], with_nan),
    ];
    let mut messages = build(&project, "--quantize int8").0;
    for (name, shape, values) in faults {
        project.write_samples("samples.npz", name, shape, &values);
        messages.extend(build(&project, "--quantize int8 --calibration samples.npz").0);
    }
    project.write_arrays("samples.npz", &["a", "b"].map(|name| (name, &[1, 2][..], &[0.0; 2][..])));
    messages.extend(build(&project, "--quantize int8 --calibration samples.npz").0);
    expect![[r#"
        integer activations need samples of the inputs: give them with `--calibration F.npz`
        cannot calibrate on samples.npz: `x` is a `tensor<4x4xf64>`, but must hold values of `tensor<1x2xf32>`, as `numpy.stack` or `numpy.concatenate` joins them
        cannot calibrate on samples.npz: `input_0` is a `tensor<8x2x1xf64>`, but must hold values of `tensor<1x2xf32>`, as `numpy.stack` or `numpy.concatenate` joins them
        cannot calibrate on samples.npz: `input_0` has no samples
        cannot calibrate on samples.npz: `input_0` has a NaN in sample 2
        cannot calibrate on samples.npz: the inputs lack `input_0`; they have `a`, `b`"#]].assert_eq(&messages.join("\n"));
    assert!(!project.path("model.tflite").exists());
}

#[test]
fn a_choice_that_matches_nothing_is_an_error() {
    let project = project();
    let choice = |line: &&str| format!("[[layers]]\n{line}\nprecision = 'float'\n");
    let lines = ["name = 'net/*'", "name = 'head'", "name = 'net/haed'", "op = 'CONV_2D'"];
    project.write("r.toml", &lines.iter().map(choice).collect::<String>());
    let events = project.run("build model.mlir --recipe r.toml --message-format json").events();
    let shown = events[..events.len() - 1]
        .iter()
        .map(|it| format!("{}:{}: {}\n", it["file"], it["line"], it["message"]));
    expect![[r#"
        "r.toml":5: "no layer is named `head`, but one is `net/head`: a pattern covers the whole name, and `*` stands for any part"
        "r.toml":8: "no layer is named `net/haed`; did you mean `net/head`?"
        "r.toml":11: "the model has no `tfl.conv_2d`"
    "#]].assert_eq(&shown.collect::<String>());
}

#[test]
fn paths_in_the_file_of_options_start_there_and_flags_win() {
    let project = project();
    project.write("sub/model.mlir", NETWORK);
    project.write("sub/reknit.toml", "quantize = 'int8'\ncalibration = '../samples.npz'");
    for (flags, mode) in [("", "int8"), ("--quantize float16", "float16")] {
        let events =
            project.run(&format!("check sub/model.mlir --message-format json {flags}")).events();
        assert!(
            events.last().unwrap()["quantization"]["ops"][mode].as_u64() > Some(0),
            "{events:?}"
        );
    }
}

#[test]
fn a_flatbuffer_is_quantized_as_its_text_is() {
    let project = project();
    project.run("build model.mlir -o float.tflite");
    let options = "--quantize int16x8 --io-type int16 --calibration samples.npz";
    assert_eq!(project.run(&format!("build float.tflite -o a.tflite {options}")).status, 0);
    build(&project, options);
    assert_eq!(project.run("diff a.tflite model.tflite").status, 0);
    assert_eq!(project.run(&format!("verify model.mlir {options}")).status, 0);
    assert_eq!(project.run(&format!("verify model.mlir {options} --tolerance 1e-9")).status, 1);
}

#[test]
fn a_pruned_model_is_smaller_without_its_zeros_and_computes_the_same() {
    let row = |row: usize| {
        (0..64).map(|at| f32::from((at + row).is_multiple_of(16)) * at as f32).collect()
    };
    let weights: Vec<Vec<f32>> = (0..64).map(row).collect();
    let project = Project::with_model(&format!(
        "!t = tensor<1x64xf32>\n!w = tensor<64x64xf32>\nfunc.func @main(%x: !t) -> !t {{\n\
         %w = stablehlo.constant dense<{weights:?}> : !w\n\
         %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, !w) -> !t\n\
         return %0 : !t\n}}"
    ));
    project.write_samples("x.npz", "input_0", &[1, 64], &ramp(64));
    for mode in ["", "--quantize float16", "--quantize weights"] {
        let [dense, sparse] = ["--sparsify=false", "--sparsify"].map(|option| {
            assert_eq!(project.run(&format!("build model.mlir {mode} {option}")).status, 0);
            assert_eq!(project.run("run model.tflite --inputs x.npz -o y.npz").status, 0);
            (project.read("model.tflite").len(), project.read("y.npz"))
        });
        assert!(sparse.0 < dense.0 * 2 / 3 && sparse.1 == dense.1, "{mode}");
    }
}

/// Boxes of hundreds of pixels, and then scores, in one output.
const DETECTOR: &str = r#"func.func @main(%x: tensor<1x2xf32>) -> tensor<1x4xf32> {
  %pixels = stablehlo.constant dense<600.0> : tensor<1x2xf32>
  %0 = stablehlo.multiply %x, %pixels : tensor<1x2xf32>
  %1 = stablehlo.logistic %x : tensor<1x2xf32>
  %2 = stablehlo.concatenate %0, %1, dim = 1 : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x4xf32>
  return %2 : tensor<1x4xf32>
}
"#;

fn error_of(project: &Project, options: &str) -> f64 {
    build(project, &format!("--calibration samples.npz {options}")).1["error"].as_f64().unwrap()
}

#[test]
fn each_part_of_an_output_counts_by_its_own_range() {
    let project = Project::with_model(DETECTOR);
    project.write_samples("samples.npz", "input_0", &[8, 1, 2], &ramp(16));
    assert!(error_of(&project, "--quantize int8") < 0.02);
    // One scale for the whole output leaves the scores no step.
    assert!(error_of(&project, "--quantize int8 --io-type int8") > 0.5);
    let (messages, _) =
        build(&project, "--max-error 0.05 --io-type int8 --calibration samples.npz");
    assert!(messages[0].starts_with("no mix keeps the error under 0.05"), "{messages:?}");
}

#[test]
fn weights_and_sums_of_unlike_sizes_make_parts_too() {
    let scaled = "%c = stablehlo.constant dense<[[600.0, 0.7]]> : !t
        %0 = stablehlo.logistic %x : !t
        %y = stablehlo.multiply %0, %c : !t";
    let layer = "%w = stablehlo.constant dense<[[600.0, 0.7], [-250.0, 0.4]]> : tensor<2x2xf32>
        %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, tensor<2x2xf32>) -> !t";
    let offset = "%c = stablehlo.constant dense<[[299.0, 0.0]]> : !t
        %0 = stablehlo.logistic %x : !t
        %y = stablehlo.add %0, %c : !t";
    let masked = "%c = stablehlo.constant dense<[[600.0, 0.0]]> : !t
        %d = stablehlo.constant dense<[[0.0, 0.7]]> : !t
        %0 = stablehlo.logistic %x : !t
        %1 = stablehlo.multiply %x, %c : !t
        %2 = stablehlo.multiply %0, %d : !t
        %y = stablehlo.add %1, %2 : !t";
    for ops in [scaled, layer, offset, masked] {
        let project = Project::with_model(&format!(
            "!t = tensor<1x2xf32>\nfunc.func @main(%x: !t) -> !t {{\n{ops}\nreturn %y : !t\n}}"
        ));
        project.write_samples("samples.npz", "input_0", &[8, 1, 2], &ramp(16));
        assert!(error_of(&project, "--quantize int8") < 0.02, "{ops}");
        assert!(error_of(&project, "--quantize int8 --io-type int8") > 0.3, "{ops}");
    }
}

#[test]
fn a_state_is_calibrated_over_the_samples_in_turn() {
    let project = Project::with_model(
        r#"!t = tensor<2xf32>
        !v = tensor<!tf_type.resource<tensor<2xf32>>>
        func.func @main(%x: !t) -> !t {
          "tfl.call_once"() {session_init_function = "start"} : () -> ()
          %v = "tfl.var_handle"() {container = "", shared_name = "total"} : () -> !v
          %0 = "tfl.read_variable"(%v) : (!v) -> !t
          %1 = tfl.add %0, %x {fused_activation_function = "NONE"} : !t
          "tfl.assign_variable"(%v, %1) : (!v, !t) -> ()
          return %1 : !t
        }
        func.func private @start() {
          %zero = arith.constant dense<0.0> : !t
          %v = "tfl.var_handle"() {container = "", shared_name = "total"} : () -> !v
          "tfl.assign_variable"(%v, %zero) : (!v, !t) -> ()
          return
        }"#,
    );
    project.write_samples("samples.npz", "input_0", &[10, 2], &[0.0, 2.55].repeat(10));
    assert!(error_of(&project, "--quantize int8 -o out.mlir") < 0.1);
    // The total reaches 25.5, in 255 steps.
    let text = String::from_utf8(project.read("out.mlir")).unwrap();
    let scales = text.split("!quant.uniform<i8:f32, ").skip(1);
    let scale = |rest: &str| rest.split([':', '>']).next().unwrap().parse::<f64>().unwrap();
    assert!((scales.map(scale).fold(0.0, f64::max) - 0.1).abs() < 1e-4, "{text}");
}
