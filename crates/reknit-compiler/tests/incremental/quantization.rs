//! What an edit costs a quantized build.

use std::sync::Arc;

use reknit_compiler::{Compiler, Format, Precision, Quantization, RecipeFile, Samples};
use reknit_tensor::{DType, Tensor};

/// Three layers, whose weights differ by the number that each is given.
fn model(weights: [f64; 3]) -> String {
    let layer = |(at, weight): (usize, f64)| {
        format!(
            "%w{at} = stablehlo.constant dense<[[{weight:?}, 0.5], [-0.25, 0.75]]> : tensor<2x2xf32>
            %{} = stablehlo.dot_general %{at}, %w{at}, contracting_dims = [1] x [0]
                : (!t, tensor<2x2xf32>) -> !t loc(\"layer{at}\")\n",
            at + 1
        )
    };
    let layers: String = weights.into_iter().enumerate().map(layer).collect();
    format!("!t = tensor<1x2xf32>\nfunc.func @main(%0: !t) -> !t {{\n{layers} return %3 : !t }}")
}

fn settings(recipe: &str) -> Quantization {
    let samples = Tensor::from_floats(DType::F64, &[2, 1, 2], vec![1.0, -0.5, 0.25, 2.0]);
    Quantization {
        precision: Some(Precision::Int8),
        recipe: Some(Arc::new(RecipeFile::parse(String::new(), recipe.to_owned()).unwrap())),
        samples: Some(Arc::new(Samples::new(String::new(), vec![("input_0".to_owned(), samples)]))),
        ..Quantization::default()
    }
}

fn quantizing_passes() -> Vec<&'static str> {
    let mut settings = reknit_compiler::Settings::default();
    settings.quantization.precision = Some(reknit_compiler::Precision::Int8);
    reknit_compiler::schedule(&settings, Default::default())
        .shrinking
        .iter()
        .map(|pass| pass.name)
        .collect()
}

/// The ranges and the constants that were computed, and the passes that ran.
fn rebuild(
    compiler: &mut Compiler,
    weights: [f64; 3],
    recipe: &str,
) -> (usize, usize, Vec<&'static str>) {
    let [warm, cold] = [compiler, &mut Compiler::default()].map(|compiler| {
        compiler.settings.quantization = settings(recipe);
        compiler.load(model(weights).as_bytes()).unwrap();
        let build = compiler.build(Format::Tflite, &()).unwrap();
        let mut bytes = Vec::new();
        build.output.unwrap().write_to(&mut bytes).unwrap();
        (bytes, build.quantized.unwrap(), build.work)
    });
    assert!(warm.0 == cold.0 && warm.1.error == cold.1.error);
    (
        warm.1.ranges_computed,
        warm.2.constants_evaluated,
        warm.2.passes_run.iter().map(|it| it.pass).collect(),
    )
}

#[test]
fn a_recipe_calibrates_nothing_and_quantizes_only_its_layer() {
    let mut compiler = Compiler::default();
    assert_eq!(rebuild(&mut compiler, [1.0, 2.0, 3.0], "").0, 4);
    assert_eq!(rebuild(&mut compiler, [1.0, 2.0, 3.0], ""), (0, 0, Vec::new()));
    // Its new filter is computed, and the float one that it is made from.
    let halved = "[[layers]]\nname = 'layer1'\nprecision = 'float16'";
    assert_eq!(rebuild(&mut compiler, [1.0, 2.0, 3.0], halved), (0, 2, quantizing_passes()));
}

#[test]
fn a_weight_changes_only_the_ranges_downstream() {
    let mut compiler = Compiler::default();
    rebuild(&mut compiler, [1.0, 2.0, 3.0], "");
    assert_eq!(rebuild(&mut compiler, [1.0, 2.0, 4.0], "").0, 1);
    let (ranges, _, passes) = rebuild(&mut compiler, [1.0, 5.0, 4.0], "");
    assert_eq!((ranges, passes), (2, quantizing_passes()));
}

#[test]
fn gains_stay_before_a_layer_that_rounds_its_input_without_samples() {
    let text = "!t = tensor<1x2xf32>\nfunc.func @main(%x: !t) -> !t {
        %gains = stablehlo.constant dense<[[0.01, 1.0]]> : !t
        %w = stablehlo.constant dense<[[1.0, 0.5], [-0.25, 0.75]]> : tensor<2x2xf32>
        %tamed = stablehlo.multiply %x, %gains : !t
        %y = stablehlo.dot_general %tamed, %w, contracting_dims = [1] x [0] : (!t, tensor<2x2xf32>) -> !t
        return %y : !t }";
    let mut compiler = Compiler::default();
    let mut has_product = |precision, samples| {
        let precision = Some(precision);
        compiler.settings.quantization = Quantization { precision, samples, ..Default::default() };
        compiler.load(text.as_bytes()).unwrap();
        let mut bytes = Vec::new();
        compiler.build(Format::Mlir, &()).unwrap().output.unwrap().write_to(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap().contains("tfl.mul %arg0")
    };
    assert!(has_product(Precision::Dynamic, None) && has_product(Precision::Int4, None));
    assert!(!has_product(Precision::Dynamic, settings("").samples));
    assert!(!has_product(Precision::Weights, None));
}
