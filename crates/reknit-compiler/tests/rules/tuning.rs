//! What samples gain in quantization, on inputs that were not among them.

use reknit_compiler::{Compiler, Format, Precision, Target};
use reknit_tensor::{BinaryFn, DType, Digest, DotDims, Tensor, dims, shape};

use crate::{
    litert::Model,
    numbers::to_hex,
    program::{Program, build, compiler},
    quantized::calibrated,
};

const DEPTH: usize = 64;

fn random(seed: usize, sizes: &[usize]) -> Tensor {
    let values = (0..shape::count(sizes)).map(|at| Digest::of(&(seed, at)).fraction() - 0.5);
    Tensor::from_floats(DType::F32, sizes, values.collect())
}

fn constant(seed: usize, sizes: &[usize]) -> String {
    let ty: String = sizes.iter().map(|size| format!("{size}x")).collect();
    format!("arith.constant dense<\"0x{}\"> : tensor<{ty}f32>", to_hex(&random(seed, sizes)))
}

/// 128 rows whose columns are correlated, and of which the first is about `outlier`.
fn rows(seed: usize, outlier: f64) -> Tensor {
    let axes =
        DotDims { lhs_contracting: dims![1], rhs_contracting: dims![0], ..DotDims::default() };
    let shared = random(seed, &[128, 6]).dot(&random(99, &[6, DEPTH]), &axes).unwrap();
    let first = (0..DEPTH).map(|at| if at == 0 { outlier } else { 0.0 });
    shared
        .binary(BinaryFn::Add, &Tensor::from_floats(DType::F32, &[DEPTH], first.collect()))
        .unwrap()
}

fn layer(units: usize) -> String {
    format!(
        r#"%w = {}
           %none = "tfl.no_value"() {{value}} : () -> none
           %y = "tfl.fully_connected"(%x, %w, %none) {{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}} : (tensor<128x64xf32>, tensor<{units}x64xf32>, none) -> tensor<128x{units}xf32> loc("head")"#,
        constant(0, &[units, DEPTH])
    )
}

fn dense(units: usize) -> String {
    format!(
        "func.func @main(%x: tensor<128x64xf32>) -> tensor<128x{units}xf32> {{
           {}
           return %y : tensor<128x{units}xf32>
         }}",
        layer(units)
    )
}

fn convolution() -> String {
    format!(
        r#"func.func @main(%x: tensor<1x16x32x16xf32>) -> tensor<1x8x32x8xf32> {{
           %w = {}
           %b = {}
           %y = "tfl.conv_2d"(%x, %w, %b) {{padding = "SAME", stride_h = 2 : i32, stride_w = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 2 : i32, fused_activation_function = "NONE"}} : (tensor<1x16x32x16xf32>, tensor<8x3x2x16xf32>, tensor<8xf32>) -> tensor<1x8x32x8xf32>
           return %y : tensor<1x8x32x8xf32>
         }}"#,
        constant(0, &[8, 3, 2, 16]),
        constant(1, &[8])
    )
}

type Input<'a> = &'a dyn Fn(usize) -> Vec<Tensor>;

fn quantized(text: &str, precision: Precision, input: Option<Input<'_>>) -> Compiler {
    let mut compiler = compiler(text);
    compiler.settings.quantization.precision = Some(precision);
    if let Some(input) = input {
        compiler.settings.quantization =
            calibrated(precision, None, &Vec::from_iter((1..5).map(input)));
    }
    compiler
}

/// The root mean square error of each output in XNNPACK, on a new input.
fn noises(text: &str, compiler: &Compiler, input: Input<'_>) -> Vec<f64> {
    let exact = Program::parse(text.as_bytes()).unwrap().run(0, &input(7)).unwrap();
    let model = Model::new(&build(compiler, Format::Tflite).unwrap());
    let noise = |(output, exact): (Tensor, Tensor)| {
        let errors = output.binary(BinaryFn::Sub, &exact).unwrap().to_floats();
        (errors.iter().map(|it| it * it).sum::<f64>() / errors.len() as f64).sqrt()
    };
    model.run_delegated(0, &input(7)).unwrap().into_iter().zip(exact).map(noise).collect()
}

fn gain(text: &str, precision: Precision, input: Input<'_>) -> f64 {
    let [without, with] =
        [None, Some(input)].map(|it| noises(text, &quantized(text, precision, it), input)[0]);
    without / with
}

pub(crate) fn errors_of_weights_make_up_for_each_other() {
    let of_dense = gain(&dense(256), Precision::Int4, &|seed| vec![rows(seed, 0.0)]);
    let image = |seed| vec![rows(seed, 0.0).reshape(&[1, 16, 32, 16]).unwrap()];
    let of_convolution = gain(&convolution(), Precision::Weights, &image);
    assert!(of_dense > 2.0 && of_convolution > 1.1, "{of_dense} {of_convolution}");
}

pub(crate) fn an_outlier_moves_out_of_the_input() {
    let gain = gain(&dense(256), Precision::Dynamic, &|seed| vec![rows(seed, 60.0)]);
    assert!(gain > 10.0, "{gain}");
}

pub(crate) fn odd_samples_do_no_harm() {
    let (text, input) = (dense(256), |seed| vec![random(seed, &[128, DEPTH])]);
    let flat = |_| vec![Tensor::splat(DType::F32, &[128, DEPTH], 100.0)];
    let stray = |seed| {
        vec![
            input(seed)[0]
                .overwritten(&Tensor::splat(DType::F32, &[1, DEPTH], 1e6), &[0, 0])
                .unwrap(),
        ]
    };
    let noise = |samples| noises(&text, &quantized(&text, Precision::Dynamic, samples), &input)[0];
    let [without, flat, stray] = [None, Some(&flat as Input<'_>), Some(&stray)].map(noise);
    assert!(flat.max(stray) < 1.1 * without, "{without} {flat} {stray}");
}

pub(crate) fn the_reported_error_holds_for_new_inputs() {
    // So few rows leave most errors of the weights free to hide from them.
    let text = dense(256).replace("128x", "4x");
    let input = |seed| vec![random(seed, &[4, DEPTH])];
    let compiler = quantized(&text, Precision::Int4, Some(&input));
    let reported = compiler.build(Format::Tflite, &()).unwrap().quantized.unwrap().error.unwrap();
    let exact = Program::parse(text.as_bytes()).unwrap().run(0, &input(7)).unwrap();
    let model = Model::new(&build(&compiler, Format::Tflite).unwrap());
    let real = model.run_delegated(0, &input(7)).unwrap()[0].error_from(&exact[0]);
    assert!(real < 1.5 * reported, "{real} {reported}");
}

pub(crate) fn the_error_of_a_softened_mask_is_reported() {
    let text = r#"func.func @main(%x: tensor<1x4xf32>) -> tensor<1x4xf32> {
      %mask = arith.constant dense<[0.0, 0.0, -1.0e9, 0.0]> : tensor<4xf32>
      %s = "tfl.add"(%x, %mask) {fused_activation_function = "NONE"} : (tensor<1x4xf32>, tensor<4xf32>) -> tensor<1x4xf32>
      %y = "tfl.softmax"(%s) {beta = 1.0 : f32} : (tensor<1x4xf32>) -> tensor<1x4xf32>
      return %y : tensor<1x4xf32>
    }"#;
    let (mut compiler, scores) = (compiler(text), vec![0.0, 1.0, 900.0, 2.0]);
    let sample = vec![Tensor::from_floats(DType::F32, &[1, 4], scores)];
    compiler.settings.quantization = calibrated(Precision::Int16x8, Some(DType::I16), &[sample]);
    let report = compiler.build(Format::Tflite, &()).unwrap().quantized.unwrap();
    assert!(report.error > Some(0.5) && !report.warnings.is_empty(), "{report:?}");
}

pub(crate) fn the_ops_that_balance_an_input_are_not_taken_for_the_layer() {
    let compiler =
        quantized(&dense(DEPTH), Precision::Dynamic, Some(&|seed| vec![rows(seed, 60.0)]));
    let printed = Program::parse(&build(&compiler, Format::Mlir).unwrap()).unwrap();
    assert!(printed.ops().contains("sub"), "{}", printed.ops());
    let error = compiler.survey_whole(&()).unwrap().layer_errors()[0].error;
    assert!(error < 0.01, "{error}");
}

pub(crate) fn a_tensor_that_8_bits_cannot_hold_stays_wider() {
    // The first input counts for nothing, so the output stays tame.
    let weights = random(0, &[256, DEPTH]);
    let deaf = weights.overwritten(&Tensor::splat(DType::F32, &[256, 1], 0.0), &[0, 0]).unwrap();
    let text = dense(256).replace(&to_hex(&weights), &to_hex(&deaf));
    let plain = |seed| vec![rows(seed, 0.0)];
    let spike = Tensor::splat(DType::F32, &[1, 1], 300.0);
    let spiked = |seed| vec![rows(seed, 0.0).overwritten(&spike, &[0, 0]).unwrap()];
    let report =
        |compiler: &Compiler| compiler.build(Format::Tflite, &()).unwrap().quantized.unwrap();
    let narrow = report(&quantized(&text, Precision::Int8, Some(&plain)));
    assert!(narrow.widened.is_empty() && narrow.ops.contains_key(&Precision::Int8));

    let mut compiler = quantized(&text, Precision::Int8, Some(&spiked));
    assert!(noises(&text, &compiler, &spiked)[0] < 0.1);
    for (target, wider) in [(Target::Cpu, Precision::Dynamic), (Target::Micro, Precision::Int16x8)]
    {
        compiler.settings.target = target;
        let report = report(&compiler);
        assert_eq!(Vec::from_iter(report.widened.iter().map(|it| &it.layer)), ["head"]);
        assert_eq!(Vec::from_iter(report.ops.keys()), [&wider]);
    }
}

pub(crate) fn a_table_that_is_also_a_filter_is_stored_once() {
    let text = format!(
        r#"func.func @main(%x: tensor<128x64xf32>, %ids: tensor<3xi32>) -> (tensor<128x256xf32>, tensor<3x64xf32>) {{
           {}
           %rows = "tfl.embedding_lookup"(%ids, %w) : (tensor<3xi32>, tensor<256x64xf32>) -> tensor<3x64xf32>
           return %y, %rows : tensor<128x256xf32>, tensor<3x64xf32>
         }}"#,
        layer(256)
    );
    let spread = Tensor::from_floats(
        DType::F32,
        &[DEPTH],
        (0..DEPTH).map(|at| if at == 0 { 90.0 } else { 1.0 }).collect(),
    );
    let input = |seed| {
        vec![
            rows(seed, 0.0).binary(BinaryFn::Mul, &spread).unwrap(),
            Tensor::from_ints(DType::I32, &[3], vec![0, 9, 255]),
        ]
    };
    let compiler = quantized(&text, Precision::Dynamic, Some(&input));
    let printed = Program::parse(&build(&compiler, Format::Mlir).unwrap()).unwrap();
    assert!(
        printed.ops().ends_with("mul fully_connected embedding_lookup mul"),
        "{}",
        printed.ops()
    );
    assert!(build(&compiler, Format::Tflite).unwrap().len() < 2 * 256 * DEPTH);
    assert!(noises(&text, &compiler, &input)[1] < 0.02);
}
