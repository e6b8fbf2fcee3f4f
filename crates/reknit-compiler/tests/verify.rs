//! `verify` must find a rule that is wrong, and no fault in those that are right.

use reknit_compiler::{Call, Compiler, Settings, Verification};
use reknit_ir::{interfaces::Binary, tfl};
use reknit_rewrite::{Action, Builder, Cx, Match, Pass, Rewrite, guard, replace, rules};
use reknit_tensor::{BinaryFn, UnaryFn};

/// `x + x` → `x · 2`, which is right.
fn double(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(op.function == BinaryFn::Add && op.lhs == op.rhs);
    replace(cx.binary(BinaryFn::Mul, op.lhs, cx.scalar(op.lhs, 2.0)?)?)
}

/// `√(x²)` → `x`, which is wrong for a negative `x`.
fn cancel_square(cx: &Cx<'_>, root: Match<tfl::Sqrt>) -> Rewrite {
    replace(cx.unary_of(root.x, UnaryFn::Square)?)
}

static CARELESS: Pass = Pass {
    name: "careless",
    action: Action::Rules(&[rules![double, cancel_square]]),
    ..Pass::PLAIN
};

/// The wrong rule fires twice, but the first time on values that are not negative.
const MODEL: &str = r#"!v = tensor<16xf32>
func.func @main(%x: !v) -> !v {
  %0 = "tfl.exp"(%x) : (!v) -> !v
  %1 = "tfl.square"(%0) : (!v) -> !v
  %2 = "tfl.sqrt"(%1) : (!v) -> !v loc("net.py":5:0)
  %3 = stablehlo.add %2, %2 : !v
  %4 = call @norm(%3, %x) : (!v, !v) -> !v
  return %4 : !v
}
func.func private @norm(%a: !v, %x: !v) -> !v {
  %0 = "tfl.square"(%x) : (!v) -> !v
  %1 = "tfl.sqrt"(%0) : (!v) -> !v loc("net.py":12:0)
  %2 = stablehlo.add %1, %1 : !v
  %3 = stablehlo.add %2, %a : !v
  return %3 : !v
}"#;

const LAST: usize = usize::MAX;

/// A plain build with one more pass, after so many of its own.
fn with_pass(place: usize, pass: &'static Pass) -> Settings {
    let mut passes = reknit_compiler::schedule(&Settings::default(), Default::default()).converting;
    passes.insert(place.min(passes.len()), pass);
    let passes = passes.into_iter().map(|pass| (pass, Default::default()));
    Settings { custom_passes: Some(passes.collect()), ..Settings::default() }
}

fn verify(text: &str, settings: Settings, tolerance: Option<f64>) -> Verification {
    let mut compiler = Compiler::new(settings);
    compiler.load(text.as_bytes()).unwrap();
    compiler.verify(Call::default(), tolerance)
}

#[test]
fn a_wrong_rule_is_named_with_its_line() {
    // Before inlining, the fault is in the callee; after it, in the caller.
    for place in [1, LAST] {
        let mut settings = with_pass(place, &CARELESS);
        let [fault] = &verify(MODEL, settings.clone(), None).diagnostics[..] else {
            panic!("one fault is due")
        };
        assert!(
            fault.message.starts_with("the rule `cancel-square` of `careless` changes `output_0`")
        );
        assert_eq!(fault.place.as_ref().unwrap().position.line, 12);
        assert_eq!((fault.origin[0].file.as_str(), fault.origin[0].line), ("net.py", 12));

        settings.disable_rule("cancel-square").unwrap();
        assert_eq!(verify(MODEL, settings, None).diagnostics, []);
    }
}

/// A constant → the same constant.
fn rebuild_constant(cx: &Cx<'_>, op: Match<reknit_ir::func::Constant>) -> Rewrite {
    replace(cx.build_constant(cx.constant(op.result)?))
}

#[test]
fn replacing_a_constant_by_itself_changes_nothing() {
    static IDLE: Pass =
        Pass { name: "idle", action: Action::Rules(&[rules![rebuild_constant]]), ..Pass::PLAIN };
    let settings = with_pass(LAST, &IDLE);
    let report = verify(&fixture("jax_squeeze_excite"), settings, None);
    assert!(report.diagnostics.is_empty() && report.checks.iter().all(|it| it.pass != "idle"));
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("../../fixtures/models/{name}/model.mlir")).unwrap()
}

#[test]
fn real_models_pass() {
    for name in ["torch_minilm", "torch_cnn_resource", "jax_squeeze_excite"] {
        let report = verify(&fixture(name), Settings::default(), None);
        assert_eq!(report.diagnostics, []);
        assert!(report.checks.iter().any(|check| check.pass == "tfl-optimize"));
    }
}

#[test]
fn a_pass_that_quantizes_fails_only_past_the_tolerance() {
    let model = fixture("torch_cnn_qdq");
    let report = verify(&model, Settings::default(), None);
    assert_eq!(report.diagnostics, []);
    let error = report.checks.iter().find(|check| check.quantizes).unwrap().error;
    assert!(error > 0.0);
    let strict = verify(&model, Settings::default(), Some(error / 2.0));
    assert_eq!(strict.diagnostics[0].rule.as_deref(), Some("fuse-quantized-layer"));
}

#[test]
fn a_pass_that_carries_out_the_rounding_of_a_model_may_not_ruin_it() {
    static CARELESS_FUSION: Pass = Pass {
        name: "careless-fusion",
        action: Action::Rules(&[rules![cancel_square]]),
        is_lossy: true,
        ..Pass::PLAIN
    };
    let settings = with_pass(LAST, &CARELESS_FUSION);
    let report = verify(MODEL, settings.clone(), None);
    assert_eq!(report.diagnostics[0].rule.as_deref(), Some("cancel-square"));
    assert_eq!(verify(MODEL, settings, Some(10.0)).diagnostics, []);
}

fn unary_model(ty: &str, ops: &str) -> String {
    format!("!v = tensor<{ty}>\nfunc.func @main(%x: !v) -> !v {{\n{ops}\nreturn %r : !v\n}}")
}

fn faults(ty: &str, ops: &str) -> Vec<String> {
    let report = verify(&unary_model(ty, ops), Settings::default(), None);
    report.diagnostics.into_iter().map(|it| it.message).collect()
}

#[test]
fn nothing_to_compare_is_no_pass() {
    assert!(
        faults("4xf32", "%r = stablehlo.custom_call @unknown(%x) : (!v) -> !v")[0]
            .starts_with("cannot evaluate")
    );
    let nan = "%c = stablehlo.constant dense<2.0> : !v
        %0 = stablehlo.subtract %x, %c : !v
        %r = stablehlo.sqrt %0 : !v";
    assert!(faults("4xf32", nan)[0].contains("every output is a NaN"));
}

#[test]
fn the_last_bit_of_a_narrow_range_is_no_fault() {
    let kelvin = "%a = stablehlo.constant dense<0.01> : !v
        %b = stablehlo.constant dense<20.3> : !v
        %c = stablehlo.constant dense<273.15> : !v
        %0 = stablehlo.multiply %x, %a : !v
        %1 = stablehlo.add %0, %b : !v
        %r = stablehlo.add %1, %c : !v";
    assert_eq!(faults("64xf32", kelvin), [""; 0]);
}

#[test]
fn a_dynamic_batch_is_evaluated() {
    let dense = r#"%w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
        %b = "tfl.no_value"() {value} : () -> none
        %0 = "tfl.fully_connected"(%x, %w, %b) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (!v, tensor<2x2xf32>, none) -> !v
        %r = "tfl.relu"(%0) : (!v) -> !v"#;
    let mut compiler = Compiler::default();
    compiler.load(unary_model("?x2xf32", dense).as_bytes()).unwrap();
    let x = reknit_tensor::Tensor::from_floats(
        reknit_tensor::DType::F32,
        &[3, 2],
        vec![1., 0., 0., 1., -1., 0.],
    );
    let inputs = vec![("input_0".to_owned(), x)];
    let outputs = compiler.run(Call { entry: None, inputs: Some(&inputs) }).unwrap();
    assert_eq!(outputs[0].1.to_floats(), [1., 3., 2., 4., 0., 0.]);
}

/// `(x + 0.3) + 0.4 − x − 0.7`, and what `rest` makes of that `%zero`.
fn cancelling(rest: &str) -> String {
    let ops = "%a = stablehlo.constant dense<0.3> : !v
        %b = stablehlo.constant dense<0.4> : !v
        %c = stablehlo.constant dense<0.7> : !v
        %0 = stablehlo.add %x, %a : !v
        %1 = stablehlo.add %0, %b : !v
        %2 = stablehlo.subtract %1, %x : !v
        %zero = stablehlo.subtract %2, %c : !v";
    unary_model("64xf32", &format!("{ops}\n{rest}"))
}

#[test]
fn an_output_that_cancels_is_no_fault() {
    let report = verify(&cancelling("%r = stablehlo.abs %zero : !v"), Settings::default(), None);
    assert_eq!(report.diagnostics, []);
}

#[test]
fn noise_hides_no_fault() {
    let wrong = r#"%3 = "tfl.square"(%x) : (!v) -> !v
        %wrong = "tfl.sqrt"(%3) : (!v) -> !v"#;
    let small = "%k = stablehlo.constant dense<1.0e-4> : !v
        %4 = stablehlo.multiply %wrong, %k : !v
        %r = stablehlo.add %4, %zero : !v";
    // The least noise flips a sign, which changes the output by more than the fault does.
    let beside_a_jump = "%4 = stablehlo.sign %zero : !v
        %r = stablehlo.add %4, %wrong : !v";
    for rest in [small, beside_a_jump] {
        let settings = with_pass(1, &CARELESS);
        let report = verify(&cancelling(&format!("{wrong}\n{rest}")), settings, None);
        assert_eq!(report.diagnostics[0].rule.as_deref(), Some("cancel-square"));
    }
}

#[test]
fn numbered_inputs_are_not_taken_for_names() {
    let model = r#"func.func @main(
        %a: tensor<f32> {tf_saved_model.index_path = ["input_1"]},
        %b: tensor<f32> {tf_saved_model.index_path = ["input_2"]}) -> tensor<f32> {
      %r = stablehlo.subtract %a, %b : tensor<f32>
      return %r : tensor<f32>
    }"#;
    let mut compiler = Compiler::default();
    compiler.load(model.as_bytes()).unwrap();
    for first in [0, 1] {
        let scalar = |value| reknit_tensor::Tensor::splat(reknit_tensor::DType::F32, &[], value);
        let inputs = (first..).zip([5.0, 3.0]).map(|(at, it)| (format!("input_{at}"), scalar(it)));
        let outputs = compiler.run(Call { entry: None, inputs: Some(&inputs.collect()) }).unwrap();
        assert_eq!(outputs[0].1.to_floats(), [2.0]);
    }
}
