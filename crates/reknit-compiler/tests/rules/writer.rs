//! What the flatbuffer says, read back by LiteRT's schema.

use reknit_compiler::{Format, Precision};
use reknit_ir::Type;
use reknit_tensor::DType;
use serde_json::{Value as Json, json};

use crate::{
    case::Case,
    check::check,
    litert::Model,
    numbers::Random,
    program::{build, compiler},
    quantized::calibrated,
};

/// Checks the numbers of a model, as for any case, and describes its file.
fn written(text: &str) -> Json {
    let case = Case::new("the model".to_owned(), "", text);
    check(&case).unwrap();
    Model::new(&build(&compiler(&case.text), Format::Tflite).unwrap()).describe()
}

pub(crate) fn a_lone_entry_has_the_default_names() {
    let file = written(
        "func.func @f(%a: !2, %b: !2) -> !2 {
          %0 = stablehlo.subtract %b, %a : !2
          return %0 : !2
        }",
    );
    assert_eq!(
        file["signatures"],
        json!([{"key": "serving_default", "inputs": ["input_0", "input_1"], "outputs": ["output_0"]}])
    );
}

pub(crate) fn entries_are_named_by_their_attributes_and_main_is_first() {
    let file = written(
        r#"func.func @paths(
          %z: !2 {tf_saved_model.index_path = ["z", 0]}, %a: !2 {tf_saved_model.index_path = ["a"]}
        ) -> (!2 {tf_saved_model.index_path = ["gap"]}) attributes {
          tf_saved_model.exported_names = ["encode"], tf.entry_function = {inputs = "p,q", outputs = "r"}
        } {
          %0 = stablehlo.subtract %z, %a : !2
          return %0 : !2
        }
        func.func @main(%x: !2, %y: !2) -> !2
            attributes {tf.entry_function = {inputs = "top,bottom", outputs = "ratio"}} {
          %0 = stablehlo.divide %x, %y : !2
          return %0 : !2
        }
        func.func @clash(%x: !2, %y: !2) -> !2 attributes {tf.entry_function = {inputs = "x,x"}} {
          %0 = func.call @hidden(%y) : (!2) -> !2
          return %0 : !2
        }
        func.func private @hidden(%x: !2) -> !2 {
          %0 = stablehlo.abs %x : !2
          return %0 : !2
        }"#,
    );
    assert_eq!(
        file["signatures"],
        json!([
            {"key": "main", "inputs": ["top", "bottom"], "outputs": ["ratio"]},
            {"key": "encode", "inputs": ["z.0", "a"], "outputs": ["gap"]},
            {"key": "clash", "inputs": ["input_0", "input_1"], "outputs": ["output_0"]},
        ])
    );
}

pub(crate) fn an_output_may_be_an_input_a_constant_or_another_output() {
    let file = written(
        "func.func @main(%x: !2) -> (!2, !3, !2, !2, !2) {
          %c = stablehlo.constant dense<random> : !3
          %0 = stablehlo.abs %x : !2
          return %x, %c, %0, %0, %x : !2, !3, !2, !2, !2
        }",
    );
    assert_eq!(
        file["signatures"][0]["outputs"],
        json!(["output_0", "output_1", "output_2", "output_3", "output_4"])
    );
}

pub(crate) fn tensors_are_named_by_their_locations() {
    let file = written(
        r#"func.func @main(%x: !2) -> !2 {
          %0 = stablehlo.abs %x : !2 loc("block")
          %1 = stablehlo.sine %0 : !2 loc("block")
          %2 = stablehlo.cosine %1 : !2
          %3 = stablehlo.negate %2 : !2 loc("head")
          return %3 : !2
        }"#,
    );
    let names: Vec<_> = file["tensors"][0].as_object().unwrap().keys().collect();
    assert_eq!(names, ["input_0", "output_0", "block", "block_1", "cos"]);
}

pub(crate) fn quantization_and_op_versions_are_written() {
    let file = written(
        r#"!q = !quant.uniform<i8:f32, 0.5:-3>
        !w = !quant.uniform<i8<-127:127>:f32:3, {0.015625, 0.03125}>
        !b = !quant.uniform<i32:f32:0, {0.0078125, 0.015625}>
        func.func @main(%x: !1x2x2x2xq) -> !1x2x2x2 {
          %w = "tfl.pseudo_qconst"() {qtype = !1x1x1x2xw, value = dense<[[[[64, -32]]]]> : !1x1x1x2xi8} : () -> !1x1x1x2xw
          %b = "tfl.pseudo_qconst"() {qtype = !2xb, value = dense<[64, -32]> : !2xi32} : () -> !2xb
          %0 = "tfl.depthwise_conv_2d"(%x, %w, %b) {depth_multiplier = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32} : (!1x2x2x2xq, !1x1x1x2xw, !2xb) -> !1x2x2x2xq loc("layer")
          %1 = "tfl.dequantize"(%0) : (!1x2x2x2xq) -> !1x2x2x2
          %2 = stablehlo.abs %1 : !1x2x2x2
          return %2 : !1x2x2x2
        }"#,
    );
    let parameters = |name: &str| {
        let tensor = &file["tensors"][0][name];
        json!([tensor["scales"], tensor["zero_points"], tensor["axis"]])
    };
    assert_eq!(parameters("input_0"), json!([[0.5], [-3], 0]));
    assert_eq!(parameters("layer/filter"), json!([[0.015625, 0.03125], [0, 0], 3]));
    assert_eq!(file["versions"], json!({"DEPTHWISE_CONV_2D": 3, "DEQUANTIZE": 2, "ABS": 1}));
}

pub(crate) fn equal_weights_share_one_aligned_buffer() {
    let entry = |name: &str, weights: &str| {
        format!(
            "func.func @{name}(%x: !1x3) -> !1x3 {{
              %w = stablehlo.constant dense<{weights}> : !1x3
              %0 = stablehlo.add %x, %w : !1x3
              return %0 : !1x3
            }}\n"
        )
    };
    let (same, other) = ("[[1.5, 2.5, 3.5]]", "[[1.5, 2.5, 4.5]]");
    let file = written(&[entry("a", same), entry("b", other), entry("c", same)].concat());
    let buffers = [0, 1, 2].map(|graph| file["tensors"][graph]["add/rhs"]["buffer"].clone());
    assert_eq!(json!(buffers), json!([1, 2, 1]));
    let offsets: Vec<u64> = serde_json::from_value(file["offsets"].clone()).unwrap();
    assert_eq!(offsets.iter().map(|offset| offset % 16).collect::<Vec<_>>(), [0, 0, 0]);
}

pub(crate) fn each_precision_needs_the_oldest_runtime_that_computes_it_rightly() {
    let text = crate::shorthand::expand(
        r#"func.func @main(%x: !2x32) -> !2x4 {
          %w = stablehlo.constant dense<random> : !32x4
          %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!2x32, !32x4) -> !2x4
          return %0 : !2x4
        }"#,
    );
    let samples = [vec![Random::new(0).tensor(&Type::tensor(&[2, 32], DType::F32), (-1.0, 1.0))]];
    for (precision, version, release) in [
        (Precision::Int8, 5, "2.0.0"),
        (Precision::Int16x8, 7, "2.3.0"),
        (Precision::Dynamic, 12, "2.17.0"),
        (Precision::Int4, 14, "2.21.0"),
    ] {
        let mut compiler = compiler(&text);
        compiler.settings.quantization = calibrated(precision, None, &samples);
        let file = Model::new(&build(&compiler, Format::Tflite).unwrap()).describe();
        assert_eq!(file["versions"]["FULLY_CONNECTED"], version, "{precision:?}");
        assert_eq!(file["metadata"]["min_runtime_version"], format!("{release:\0<16}"));
    }
}
