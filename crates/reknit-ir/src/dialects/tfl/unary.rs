//! Functions of each element of one tensor.

use super::*;

ops! {
    /// `|x|`.
    Abs = "tfl.abs"(x) .unary(UnaryFn::Abs).builtin(101, 78).takes(&[(F32, 1), (QI8, 2), (QI16, 3), (I32, 5)])
        .typed("T -> T; i16 i32 f32 qi8 qi16");
    /// Rounds up.
    Ceil = "tfl.ceil"(x) .unary(UnaryFn::Ceil).builtin(104, 0).takes(FLOAT)
        .typed("f32 -> f32").verify(checks::same_type);
    /// The cosine.
    Cos = "tfl.cos"(x) .unary(UnaryFn::Cos).builtin(108, 84).takes(FLOAT)
        .typed("T -> T; f32 f16").verify(checks::same_type);
    /// `eˣ`.
    Exp = "tfl.exp"(x) .unary(UnaryFn::Exp).builtin(47, 33).takes(&[(F32, 1), (QI8.and(QI16), 2)])
        .typed("T -> T; f32 f16 qi8 qi16").demands(&[Like(0, "values and output")]);
    /// Rounds down.
    Floor = "tfl.floor"(x) .unary(UnaryFn::Floor).builtin(8, 0).takes(FLOAT)
        .typed("f32 -> f32").verify(checks::same_type);
    /// `x · Φ(x)`, exactly or by its approximation with `tanh`.
    Gelu = "tfl.gelu"(x) { approximate: bool = false => 0 }
        .unary(UnaryFn::Gelu).builtin(150, 116).takes(&[(F32, 1), (QI8.and(QU8).and(QI16), 2)])
        .typed("T -> T; f32 f16 qi8 qui8").demands(&[Keeps(0)]);
    /// `x · relu6(x + 3) / 6`.
    HardSwish = "tfl.hard_swish"(x)
        .unary(UnaryFn::HardSwish).builtin(117, 91).takes(&[(F32.and(QI8).and(QU8), 1)])
        .typed("T -> T; f32 qui8 qi8").demands(&[Keeps(0)]);
    /// The natural logarithm.
    Log = "tfl.log"(x) .unary(UnaryFn::Log).builtin(73, 0).takes(FLOAT)
        .typed("T -> T; f32 qi8").demands(&[Like(0, "values and output")]);
    /// Inverts truth values.
    LogicalNot = "tfl.logical_not"(x) .unary(UnaryFn::Not).builtin(87, 63).takes(&[(BOOL, 1)])
        .typed("i1 -> i1").verify(checks::same_type);
    /// `1 / (1 + e⁻ˣ)`.
    Logistic = "tfl.logistic"(x) .unary(UnaryFn::Logistic).builtin(14, 0).takes(FLOAT_OR_QUANTIZED)
        .typed("T -> T; f32 qi8 qui8 qi16 quint8").demands(&[Like(0, "x and y")]);
    /// `−x`.
    Neg = "tfl.neg"(x) .unary(UnaryFn::Neg).builtin(59, 42).takes(&[(WIDE, 1)])
        .typed("T -> T; f32 f16 i32 i64").verify(checks::same_type);
    /// `max(x, 0)`.
    Relu = "tfl.relu"(x) .unary(UnaryFn::Relu).builtin(19, 0).takes(FLOAT_OR_QUANTIZED)
        .typed("T -> T; f32 qui8 qi8 qi16").demands(&[Like(0, "x and y")]);
    /// Clamps to `[0, 1]`.
    Relu0To1 = "tfl.relu_0_to_1"(x) .unary(UnaryFn::Relu0To1).builtin(152, 0).takes(FLOAT)
        .typed("T -> T; f32 qui8 qi8").demands(&[Like(0, "x and y")]);
    /// Clamps to `[0, 6]`.
    Relu6 = "tfl.relu6"(x) .unary(UnaryFn::Relu6).builtin(21, 0).takes(FLOAT_OR_QUANTIZED)
        .typed("T -> T; f32 qui8 qi8").demands(&[Like(0, "x and y")]);
    /// Clamps to `[−1, 1]`.
    ReluN1To1 = "tfl.relu_n1_to_1"(x) .unary(UnaryFn::ReluN1To1).builtin(20, 0).takes(FLOAT)
        .typed("T -> T; f32 qui8 qi8").demands(&[Like(0, "x and y")]);
    /// Rounds to the nearest integer, and halves to the even one.
    Round = "tfl.round"(x) .unary(UnaryFn::RoundEven).builtin(116, 0).takes(FLOAT)
        .typed("f32 -> f32").verify(checks::same_type);
    /// `1 / √x`.
    Rsqrt = "tfl.rsqrt"(x) .unary(UnaryFn::Rsqrt).builtin(76, 0).takes(&[(F32, 1), (QI8, 2), (QI16, 3)])
        .typed("T -> T; f32 qi8 qi16").demands(&[Like(0, "values and output")]);
    /// −1, 0 or 1.
    Sign = "tfl.sign"(x) .unary(UnaryFn::Sign).builtin(158, 123).takes(&[(F32, 1), (I32, 2)])
        .typed("T -> T; f32 f64 i32").verify(checks::same_type);
    /// The sine.
    Sin = "tfl.sin"(x) .unary(UnaryFn::Sin).builtin(66, 0).takes(FLOAT)
        .typed("T -> T; f32 f16").verify(checks::same_type);
    /// `√x`.
    Sqrt = "tfl.sqrt"(x) .unary(UnaryFn::Sqrt).builtin(75, 0).takes(&[(F32, 1), (QI8.and(QI16), 2)])
        .typed("T -> T; f32 qi8 qi16").demands(&[Like(0, "values and output")]);
    /// `x · x`.
    Square = "tfl.square"(x) .unary(UnaryFn::Square).builtin(92, 66).takes(FLOAT)
        .typed("f32 -> f32").verify(checks::same_type);
    /// The hyperbolic tangent.
    Tanh = "tfl.tanh"(x) .unary(UnaryFn::Tanh).builtin(28, 0).takes(FLOAT_OR_QUANTIZED)
        .typed("T -> T; f32 f16 qi8 qui8 qi16 quint8").demands(&[Keeps(0)]);
    /// Converts to another element type.
    Cast = "tfl.cast"(input) .is(Traits::RETYPES).is(Traits::ELEMENTWISE).is(Traits::BY_ROWS)
        .fits(verify::same_shapes).builtin(53, 0).takes(&[
        (WIDE.and(BOOL).and(Types::U8).and(I16), 1), (U32, 2), (Types::I8, 3), (Types::U16, 4),
        (Types::F16.and(F64), 5), (Types::BF16, 7)
    ])
        .typed("T -> T; f16 bf16 f8E4M3FN f8E5M2 f32 f64 i1 i2 i4 ui4 i16 ui16 i32 ui32 i64 quint8 ui8 i8 complex32");
    /// Quantizes floats, or quantizes again with other parameters.
    Quantize = "tfl.quantize"(input) { qtype: Type } .is(Traits::ELEMENTWISE).fits(verify::same_shapes)
        .builtin(114, 89).takes(&[(F32.and(QI8).and(QU8), 1), (QI16, 2)])
        .typed("f32 qi4 qui4 qi8 qui8 qi16 quint8 -> qi4 qui4 qi8 qui8 qi16 quint8");
    /// Gives the floats that quantized values stand for.
    Dequantize = "tfl.dequantize"(input) .is(Traits::ELEMENTWISE).fits(verify::same_shapes)
        .builtin(6, 38).takes(&[(QU8, 1), (QI8, 2), (QI16.and(Types::F16), 3)])
        .typed("qi2 qi4 qui4 qi8 qui8 qi16 f16 f8E4M3FN f8E5M2 -> f32").is(Traits::QUANTIZES);
    /// Rounds floats to the values that a quantized type could hold.
    FakeQuant = "tfl.fake_quant"(input) { min: f32 => 0, max: f32 => 1, num_bits: i32 => 2, narrow_range: bool => 3 }
        .is(Traits::ELEMENTWISE).fits(verify::same_shapes).builtin(80, 58).takes(FLOAT)
        .typed("f32 -> f32").verify(checks::fake_quant).shapes(infer::like::<0>);
    /// Quantizes each block by its own range; also gives the scales and the zero points.
    BlockwiseQuantize = "tfl.blockwise_quantize"(input) {
        block_shape: Attr,
        scale_type: Type,
        symmetric: bool,
        range_dilation: Option<f32>,
    } .gives(&["output", "scale", "zero_point"]);
    /// Gives the floats that integers stand for, by a scale and a zero point for each block.
    BlockwiseDequantize = "tfl.blockwise_dequantize"(input, scales, zero_points) { block_shape: Attr, symmetric: bool };
    /// `x` above zero, and `eˣ − 1` below.
    Elu = "tfl.elu"(x) .is(Traits::ELEMENTWISE).fits(verify::same_shapes).builtin(111, 0).takes(&[(F32.and(QI8), 1)])
        .typed("T -> T; f32 i8").demands(&[Like(0, "values and output")]).verify(checks::same_shape);
    /// `x` above zero, and `alpha · x` below.
    LeakyRelu = "tfl.leaky_relu"(input) { alpha: f32 => 0 }
        .is(Traits::ELEMENTWISE).fits(verify::same_shapes).builtin(98, 75)
        .takes(&[(F32.and(QU8).and(QI8), 1), (QI16, 2)])
        .typed("T -> T; f32 qui8 qi8 quint8 qi16").demands(&[Keeps(0)]).verify(checks::same_shape);
    /// The index of the interval between `boundaries` in which each element lies.
    Bucketize = "tfl.bucketize"(input) { boundaries: Attr => 0 as Floats }
        .is(Traits::ELEMENTWISE).fits(verify::same_shapes).builtin(147, 115).takes(&[(WIDE.and(F64), 1)])
        .typed("f32 f64 i32 i64 -> i32").verify(checks::same_shape).shapes(infer::like::<0>);
    /// The same bytes, read as another type.
    Bitcast = "tfl.bitcast"(input) .builtin(159, 124).takes(&[(ANY.and(Types::U16).and(F64).and(COMPLEX), 1)]).shapes(shapes::bitcast_or_vector);
    /// The real parts of complex numbers.
    Real = "tfl.real"(input) .is(Traits::ELEMENTWISE).fits(verify::same_shapes).builtin(134, 0).takes(&[(COMPLEX, 1)])
        .typed("complex32 complex64 -> f32 f64").verify(checks::same_shape);
    /// The imaginary parts of complex numbers.
    Imag = "tfl.imag"(input) .is(Traits::ELEMENTWISE).fits(verify::same_shapes).builtin(133, 0).takes(&[(COMPLEX, 1)])
        .typed("complex32 complex64 -> f32 f64").verify(checks::same_shape);
    /// The magnitudes of complex numbers.
    ComplexAbs = "tfl.complex_abs"(input) .is(Traits::ELEMENTWISE).fits(verify::same_shapes).builtin(135, 0)
        .takes(&[(COMPLEX, 1)])
        .typed("complex32 complex64 -> f32 f64").verify(checks::same_shape);
}
