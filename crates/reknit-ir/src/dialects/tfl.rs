//! The builtin ops of LiteRT.
//!
//! `.builtin(code, options)` and the numbers after `=>` are those of the flatbuffer schema.
//! `.takes(…)` lists the element types that the kernel runs, each with the op version that
//! introduced it.

mod shapes;

use reknit_tensor::{BinaryFn, Comparison, UnaryFn};

pub use self::shapes::Window2d;
use crate::{
    Attr, Computes, OpInfo, OpKind, Traits, Type, Types, codec::string_enum, forms, table::ops,
    verify,
};

string_enum! {
    /// A function that an op applies to its own result.
    Activation {
        None = 0 "NONE",
        Relu = 1 "RELU",
        ReluN1To1 = 2 "RELU_N1_TO_1",
        Relu6 = 3 "RELU6",
        Tanh = 4 "TANH",
    }
}

string_enum! {
    /// How a window treats the edges.
    Padding {
        Same = 0 "SAME",
        Valid = 1 "VALID",
    }
}

string_enum! {
    /// The order of a dense layer's weights in memory.
    WeightsFormat {
        Default = 0 "DEFAULT",
        Shuffled4x16Int8 = 1 "SHUFFLED4x16INT8",
    }
}

impl Activation {
    pub const ATTR: &str = "fused_activation_function";

    pub fn function(self) -> Option<UnaryFn> {
        match self {
            Activation::None => None,
            Activation::Relu => Some(UnaryFn::Relu),
            Activation::ReluN1To1 => Some(UnaryFn::ReluN1To1),
            Activation::Relu6 => Some(UnaryFn::Relu6),
            Activation::Tanh => Some(UnaryFn::Tanh),
        }
    }
}

/// The builtin op that computes this function.
pub fn computing(computes: Computes) -> Option<OpKind> {
    TABLE.iter().copied().find(|kind| kind.computes == Some(computes))
}

const F32: Types = Types::F32;
const BOOL: Types = Types::BOOL;
const I16: Types = Types::I16;
const I32: Types = Types::I32;
const I64: Types = Types::I64;
const U32: Types = Types::U32;
const QI8: Types = Types::QI8;
const QU8: Types = Types::QU8;
const QI16: Types = Types::QI16;
const WIDE: Types = F32.and(I32).and(I64);
/// Kernels that only move elements do not mind whether they are quantized.
const ANY_U8: Types = QU8.and(Types::U8);
const ANY_I8: Types = QI8.and(Types::I8);
const ANY_I16: Types = QI16.and(I16);
const ANY: Types = WIDE.and(BOOL).and(U32).and(ANY_U8).and(ANY_I8).and(ANY_I16).and(Types::F16);

const FLOAT: &[(Types, u8)] = &[(F32, 1)];
const FLOAT_OR_QUANTIZED: &[(Types, u8)] = &[(F32.and(QU8), 1), (QI8, 2), (QI16, 3)];
const NUMBERS: &[(Types, u8)] = &[(WIDE.and(QU8), 1), (QI8, 2), (QI16, 3)];
const MOVED_NUMBERS: &[(Types, u8)] = &[(WIDE.and(ANY_U8), 1), (ANY_I8, 2), (ANY_I16, 3)];
const PICKED: &[(Types, u8)] = &[(WIDE.and(ANY_U8), 1), (ANY_I8, 2)];
/// Comparisons take any 8-bit tensor for a quantized one, and abort if it has no scale.
const ORDERED: &[(Types, u8)] = &[(WIDE.and(QU8), 1), (QI8, 2)];
const EQUATABLE: &[(Types, u8)] = &[(WIDE.and(QU8).and(BOOL), 1), (QI8, 2)];

impl OpInfo {
    const fn unary(self, function: UnaryFn) -> OpInfo {
        self.is(Traits::ELEMENTWISE).computes(Computes::Unary(function)).verify(verify::same_types)
    }

    const fn broadcasts(self, max_rank: usize) -> OpInfo {
        self.is(Traits::ELEMENTWISE.and(Traits::BROADCASTS)).max_rank(max_rank)
    }

    const fn binary(self, function: BinaryFn, max_rank: usize) -> OpInfo {
        self.broadcasts(max_rank)
            .computes(Computes::Binary(function))
            .verify(verify::broadcast_types)
    }

    const fn compares(self, comparison: Comparison) -> OpInfo {
        self.broadcasts(4).computes(Computes::Compare(comparison)).verify(verify::broadcast_shapes)
    }

    const fn reduces(self, function: BinaryFn) -> OpInfo {
        self.computes(Computes::Reduce(function))
    }

    const fn rescales(self) -> OpInfo {
        self.is(Traits::RESCALES)
    }

    const fn short_form(self) -> OpInfo {
        self.form(forms::TFL)
    }
}

ops! {
    /// A constant.
    Const = "tfl.pseudo_const"() { value: Attr } .is(Traits::CONSTANT).verify(verify::constant);
    /// A quantized constant, by its stored values.
    QConst = "tfl.pseudo_qconst"() { qtype: Type, value: Attr } .is(Traits::CONSTANT);
    /// Stands for an operand that is left out.
    NoValue = "tfl.no_value"() { value: Attr = Attr::Unit } .is(Traits::CONSTANT);

    /// `|x|`.
    Abs = "tfl.abs"(x) .unary(UnaryFn::Abs).builtin(101, 78).takes(&[(F32, 1), (QI8, 2), (I32, 5)]);
    /// Rounds up.
    Ceil = "tfl.ceil"(x) .unary(UnaryFn::Ceil).builtin(104, 0).takes(FLOAT);
    /// The cosine.
    Cos = "tfl.cos"(x) .unary(UnaryFn::Cos).builtin(108, 84).takes(FLOAT);
    /// `eˣ`.
    Exp = "tfl.exp"(x) .unary(UnaryFn::Exp).rescales().builtin(47, 33).takes(&[(F32, 1), (QI8.and(QI16), 2)]);
    /// Rounds down.
    Floor = "tfl.floor"(x) .unary(UnaryFn::Floor).builtin(8, 0).takes(FLOAT);
    /// `x · Φ(x)`, exactly or by its approximation with `tanh`.
    Gelu = "tfl.gelu"(x) { approximate: bool = false => 0 }
        .unary(UnaryFn::Gelu).rescales().builtin(150, 116).takes(&[(F32, 1), (QI8.and(QU8), 2)]);
    /// `x · relu6(x + 3) / 6`.
    HardSwish = "tfl.hard_swish"(x)
        .unary(UnaryFn::HardSwish).rescales().builtin(117, 91).takes(&[(F32.and(QI8).and(QU8), 1)]);
    /// The natural logarithm.
    Log = "tfl.log"(x) .unary(UnaryFn::Log).builtin(73, 0).takes(FLOAT);
    /// Inverts truth values.
    LogicalNot = "tfl.logical_not"(x) .unary(UnaryFn::Not).builtin(87, 63).takes(&[(BOOL, 1)]);
    /// `1 / (1 + e⁻ˣ)`.
    Logistic = "tfl.logistic"(x) .unary(UnaryFn::Logistic).builtin(14, 0).takes(FLOAT_OR_QUANTIZED);
    /// `−x`.
    Neg = "tfl.neg"(x) .unary(UnaryFn::Neg).builtin(59, 42).takes(&[(WIDE, 1)]);
    /// `max(x, 0)`.
    Relu = "tfl.relu"(x) .unary(UnaryFn::Relu).rescales().builtin(19, 0).takes(FLOAT_OR_QUANTIZED);
    /// Clamps to `[0, 1]`.
    Relu0To1 = "tfl.relu_0_to_1"(x) .unary(UnaryFn::Relu0To1).builtin(152, 0).takes(FLOAT);
    /// Clamps to `[0, 6]`.
    Relu6 = "tfl.relu6"(x) .unary(UnaryFn::Relu6).builtin(21, 0).takes(FLOAT_OR_QUANTIZED);
    /// Clamps to `[−1, 1]`.
    ReluN1To1 = "tfl.relu_n1_to_1"(x) .unary(UnaryFn::ReluN1To1).builtin(20, 0).takes(FLOAT);
    /// Rounds to the nearest integer, and halves to the even one.
    Round = "tfl.round"(x) .unary(UnaryFn::RoundEven).builtin(116, 0).takes(FLOAT);
    /// `1 / √x`.
    Rsqrt = "tfl.rsqrt"(x) .unary(UnaryFn::Rsqrt).builtin(76, 0).takes(&[(F32, 1), (QI8, 2), (QI16, 3)]);
    /// −1, 0 or 1.
    Sign = "tfl.sign"(x) .unary(UnaryFn::Sign).builtin(158, 123).takes(&[(F32, 1), (I32, 2)]);
    /// The sine.
    Sin = "tfl.sin"(x) .unary(UnaryFn::Sin).builtin(66, 0).takes(FLOAT);
    /// `√x`.
    Sqrt = "tfl.sqrt"(x) .unary(UnaryFn::Sqrt).builtin(75, 0).takes(FLOAT);
    /// `x · x`.
    Square = "tfl.square"(x) .unary(UnaryFn::Square).builtin(92, 66).takes(FLOAT);
    /// The hyperbolic tangent.
    Tanh = "tfl.tanh"(x) .unary(UnaryFn::Tanh).builtin(28, 0).takes(FLOAT_OR_QUANTIZED);
    /// Converts to another element type.
    Cast = "tfl.cast"(input) .is(Traits::RETYPES).is(Traits::ELEMENTWISE).verify(verify::same_shapes).builtin(53, 0).takes(&[
        (WIDE.and(BOOL).and(Types::U8).and(I16), 1), (U32, 2), (Types::I8, 3), (Types::F16, 5)
    ]);
    /// Quantizes floats, or quantizes again with other parameters.
    Quantize = "tfl.quantize"(input) { qtype: Type } .is(Traits::ELEMENTWISE).verify(verify::same_shapes)
        .builtin(114, 89).takes(&[(F32.and(QI8).and(QU8), 1), (QI16, 2)]);
    /// Gives the floats that quantized values stand for.
    Dequantize = "tfl.dequantize"(input) .is(Traits::ELEMENTWISE).verify(verify::same_shapes)
        .builtin(6, 38).takes(&[(QU8, 1), (QI8, 2), (QI16.and(Types::F16), 3)]);

    /// `a + b`.
    Add = "tfl.add"(lhs, rhs) { fused_activation_function: Activation => 0 }
        .binary(BinaryFn::Add, 6).rescales().short_form()
        .builtin(0, 11).takes(&[(F32.and(I32).and(QU8), 1), (QI8, 2), (I64, 4)]);
    /// `a − b`.
    Sub = "tfl.sub"(lhs, rhs) { fused_activation_function: Activation => 0 }
        .binary(BinaryFn::Sub, 5).rescales().short_form()
        .builtin(41, 28).takes(&[(F32.and(I32).and(QU8), 1), (QI8, 2), (I64, 4)]);
    /// `a · b`.
    Mul = "tfl.mul"(lhs, rhs) { fused_activation_function: Activation => 0 }
        .binary(BinaryFn::Mul, 6).rescales().short_form()
        .builtin(18, 21).takes(&[(F32.and(I32).and(QU8), 1), (QI8, 2), (QI16, 4), (I64, 5), (U32, 7)]);
    /// `a / b`.
    Div = "tfl.div"(lhs, rhs) { fused_activation_function: Activation => 0 }
        .binary(BinaryFn::Div, 5).short_form().builtin(42, 29).takes(&[(F32.and(I32).and(QU8), 1)]);
    /// The angle of the point `(b, a)`.
    Atan2 = "tfl.atan2"(lhs, rhs) .is(Traits::ELEMENTWISE).computes(Computes::Binary(BinaryFn::Atan2))
        .verify(verify::same_types).builtin(156, 122).takes(FLOAT);
    /// Whether both are true.
    LogicalAnd = "tfl.logical_and"(lhs, rhs) .binary(BinaryFn::And, 4).short_form().builtin(86, 62).takes(&[(BOOL, 1)]);
    /// Whether either is true.
    LogicalOr = "tfl.logical_or"(lhs, rhs) .binary(BinaryFn::Or, 4).short_form().builtin(84, 60).takes(&[(BOOL, 1)]);
    /// The greater of two.
    Maximum = "tfl.maximum"(lhs, rhs) .binary(BinaryFn::Max, 5).builtin(55, 39).takes(PICKED);
    /// The lesser of two.
    Minimum = "tfl.minimum"(lhs, rhs) .binary(BinaryFn::Min, 5).builtin(57, 39).takes(PICKED);
    /// `aᵇ`.
    Pow = "tfl.pow"(lhs, rhs) .binary(BinaryFn::Pow, 4).short_form().builtin(78, 56).takes(&[(F32.and(I32), 1)]);
    /// `(a − b)²`.
    SquaredDifference = "tfl.squared_difference"(lhs, rhs) .binary(BinaryFn::SquaredDifference, 4)
        .rescales().short_form().builtin(99, 76).takes(&[(F32.and(I32), 1), (QI8, 2)]);
    /// `a = b`.
    Equal = "tfl.equal"(lhs, rhs) .compares(Comparison::Eq).builtin(71, 53).takes(EQUATABLE);
    /// `a ≠ b`.
    NotEqual = "tfl.not_equal"(lhs, rhs) .compares(Comparison::Ne).short_form().builtin(72, 54).takes(EQUATABLE);
    /// `a < b`.
    Less = "tfl.less"(lhs, rhs) .compares(Comparison::Lt).short_form().builtin(58, 41).takes(ORDERED);
    /// `a ≤ b`.
    LessEqual = "tfl.less_equal"(lhs, rhs) .compares(Comparison::Le).short_form().builtin(63, 46).takes(ORDERED);
    /// `a > b`.
    Greater = "tfl.greater"(lhs, rhs) .compares(Comparison::Gt).short_form().builtin(61, 44).takes(ORDERED);
    /// `a ≥ b`.
    GreaterEqual = "tfl.greater_equal"(lhs, rhs) .compares(Comparison::Ge).short_form().builtin(62, 45).takes(ORDERED);
    /// Takes each element from one of two tensors of the same shape.
    Select = "tfl.select"(condition, x, y) .builtin(64, 47).typed_by(1).takes(EQUATABLE);
    /// Takes each element from one of two tensors, broadcasting all three.
    SelectV2 = "tfl.select_v2"(condition, x, y) .broadcasts(5).verify(verify::broadcast_shapes)
        .builtin(123, 98).typed_by(1).takes(&[(WIDE.and(BOOL).and(ANY_U8).and(ANY_I8).and(ANY_I16), 1), (U32, 2)]);

    /// The sum over some axes.
    Sum = "tfl.sum"(input, axes) { keep_dims: bool => 0 } .reduces(BinaryFn::Add).builtin(74, 27).takes(NUMBERS);
    /// The product over some axes.
    ReduceProd = "tfl.reduce_prod"(input, axes) { keep_dims: bool => 0 }
        .reduces(BinaryFn::Mul).builtin(81, 27).takes(&[(WIDE, 1)]);
    /// The maximum over some axes.
    ReduceMax = "tfl.reduce_max"(input, axes) { keep_dims: bool => 0 }
        .reduces(BinaryFn::Max).builtin(82, 27).takes(MOVED_NUMBERS);
    /// The minimum over some axes.
    ReduceMin = "tfl.reduce_min"(input, axes) { keep_dims: bool => 0 }
        .reduces(BinaryFn::Min).builtin(89, 27).takes(MOVED_NUMBERS);
    /// Whether all along some axes are true.
    ReduceAll = "tfl.reduce_all"(input, axes) { keep_dims: bool = false => 0 }
        .reduces(BinaryFn::And).builtin(140, 27).takes(&[(BOOL, 1)]);
    /// Whether any along some axes is true.
    ReduceAny = "tfl.reduce_any"(input, axes) { keep_dims: bool = false => 0 }
        .reduces(BinaryFn::Or).builtin(91, 27).takes(&[(BOOL, 1)]);
    /// The mean over some axes.
    Mean = "tfl.mean"(input, axes) { keep_dims: bool => 0 } .rescales().builtin(40, 27).takes(NUMBERS);
    /// `exp(beta · x)`, normalized along the last axis.
    Softmax = "tfl.softmax"(input) { beta: f32 => 0 } .verify(verify::same_shapes).builtin(25, 9).takes(FLOAT_OR_QUANTIZED);

    /// A 2-D convolution of `[batch, height, width, in]` with `[out, height, width, in / groups]`.
    Conv2d = "tfl.conv_2d"(input, filter, bias) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        fused_activation_function: Activation => 3,
        dilation_w_factor: i32 => 4,
        dilation_h_factor: i32 => 5,
    } .rescales().verify(shapes::convolution).builtin(3, 1).takes(&[(F32.and(QU8), 1), (QI8, 3), (QI16, 4)]);
    /// A 2-D convolution of each channel by itself, with a filter `[1, height, width, out]`.
    DepthwiseConv2d = "tfl.depthwise_conv_2d"(input, filter, bias) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        depth_multiplier: i32 => 3,
        fused_activation_function: Activation => 4,
        dilation_w_factor: i32 => 5,
        dilation_h_factor: i32 => 6,
    } .rescales().verify(shapes::convolution).builtin(4, 2).takes(&[(F32.and(QU8), 1), (QI8, 3), (QI16, 5)]);
    /// A dense layer with a filter `[out, in]`. It reads its input as rows of `in` elements.
    FullyConnected = "tfl.fully_connected"(input, filter, bias) {
        fused_activation_function: Activation => 0,
        weights_format: WeightsFormat => 1,
        keep_num_dims: bool => 2,
        asymmetric_quantize_inputs: Option<bool> => 3,
    } .rescales().verify(shapes::fully_connected).builtin(9, 8).takes(&[(F32.and(QU8), 1), (QI8, 4), (QI16, 7)]);
    /// A product of matrices in the last two axes, broadcasting the others.
    BatchMatmul = "tfl.batch_matmul"(x, y) {
        adj_x: bool = false => 0,
        adj_y: bool = false => 1,
        asymmetric_quantize_inputs: Option<bool> => 2,
    } .rescales().verify(shapes::batch_matmul).builtin(126, 101).max_rank(5).takes(&[(F32, 1), (QI8, 2), (QI16, 3)]);
    /// The mean of each window, not counting the padding.
    AveragePool2d = "tfl.average_pool_2d"(input) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        filter_width: i32 => 3,
        filter_height: i32 => 4,
        fused_activation_function: Activation => 5,
    } .builtin(1, 5).takes(FLOAT_OR_QUANTIZED);
    /// The maximum of each window.
    MaxPool2d = "tfl.max_pool_2d"(input) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        filter_width: i32 => 3,
        filter_height: i32 => 4,
        fused_activation_function: Activation => 5,
    } .builtin(17, 5).takes(FLOAT_OR_QUANTIZED);

    /// The same elements in another shape.
    Reshape = "tfl.reshape"(input, shape) .is(Traits::RETYPES).is(Traits::MOVES).verify(verify::reshape).builtin(22, 0).takes(&[(ANY, 1)]);
    /// Permutes the axes.
    Transpose = "tfl.transpose"(input, perm) .is(Traits::MOVES).verify(verify::reshape)
        .builtin(39, 26).max_rank(6).takes(&[(WIDE.and(ANY_U8), 1), (ANY_I8, 2), (BOOL, 3), (ANY_I16, 5)]);
    /// Repeats a tensor as NumPy does.
    BroadcastTo = "tfl.broadcast_to"(input, shape) .is(Traits::RETYPES).is(Traits::MOVES.and(Traits::REPEATS)).verify(shapes::broadcast_to)
        .builtin(130, 104).max_rank(8).takes(&[(QI8.and(QI16), 3), (ANY, 2)]);
    /// Reverses some axes, which must be neighbours.
    ReverseV2 = "tfl.reverse_v2"(input, axis) .is(Traits::MOVES).verify(shapes::keeps_shape)
        .builtin(105, 81).takes(&[(WIDE.and(ANY_U8).and(ANY_I16), 1), (BOOL, 2), (ANY_I8, 3)]);
    /// A box of a tensor.
    Slice = "tfl.slice"(input, begin, size) .is(Traits::RETYPES).is(Traits::MOVES)
        .builtin(65, 48).max_rank(5).takes(&[(WIDE.and(BOOL).and(ANY_U8), 1), (ANY_I8, 2), (ANY_I16, 4), (U32, 6)]);
    /// A strided box of a tensor, as Python's slices give.
    StridedSlice = "tfl.strided_slice"(input, begin, end, strides) {
        begin_mask: i32 => 0,
        end_mask: i32 => 1,
        ellipsis_mask: i32 => 2,
        new_axis_mask: i32 => 3,
        shrink_axis_mask: i32 => 4,
        offset: bool = false => 5,
    } .is(Traits::MOVES).builtin(45, 32).max_rank(5).takes(&[(WIDE.and(ANY_U8).and(ANY_I16), 1), (ANY_I8, 2), (BOOL, 3), (U32, 7)]);
    /// Joins tensors along one axis.
    Concatenation = "tfl.concatenation"(*values) { axis: i32 => 0, fused_activation_function: Activation => 1 }
        .verify(shapes::concatenation).builtin(2, 10).takes(&[(WIDE.and(BOOL).and(ANY_U8), 1), (ANY_I8, 2), (ANY_I16, 3), (U32, 4)]);
    /// Pads the edges with zeros.
    Pad = "tfl.pad"(input, padding) .is(Traits::RETYPES).builtin(34, 22).max_rank(5).takes(MOVED_NUMBERS);
    /// Pads the edges with a given value.
    PadV2 = "tfl.padv2"(input, padding, constant_values) .is(Traits::RETYPES).builtin(60, 43).max_rank(5).takes(MOVED_NUMBERS);
    /// Takes the slices along one axis at the given indices.
    Gather = "tfl.gather"(params, indices) { axis: i32 => 0, batch_dims: i32 = 0 => 1 }
        .is(Traits::MOVES).builtin(36, 23).takes(&[(WIDE.and(ANY_U8), 1), (ANY_I8, 2), (BOOL, 3), (ANY_I16, 4)]);
    /// Takes slices of the leading axes at the index vectors in the last axis of `indices`.
    GatherNd = "tfl.gather_nd"(params, indices) .is(Traits::MOVES)
        .builtin(107, 83).takes(&[(WIDE.and(ANY_U8).and(ANY_I8), 1), (ANY_I16, 3), (BOOL, 5)]);
    /// Takes the rows of a table at the given indices.
    EmbeddingLookup = "tfl.embedding_lookup"(lookup, value) .builtin(7, 0).typed_by(1).takes(FLOAT);
}
