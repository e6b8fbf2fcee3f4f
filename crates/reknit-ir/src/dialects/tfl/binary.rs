//! Functions of the elements at one index of several tensors.

use super::*;

ops! {
    /// `a + b`.
    Add = "tfl.add"(lhs, rhs) { fused_activation_function: Activation => 0 }
        .binary(BinaryFn::Add, 6).short_form().is(Traits::BY_ROWS)
        .activates().builtin(0, 11).hints(POWER_OF_TWO)
        .takes(&[(F32.and(I32).and(QU8), 1), (QI8, 2), (QI16, 3), (I64, 4)])
        .typed("T -> T; f32 f16 i16 i32 i64 qi8 qui8 qi16")
        .demands(&[Runs("Operands should have valid shapes and element type needs to match", checks::addable)]);
    /// `a − b`.
    Sub = "tfl.sub"(lhs, rhs) { fused_activation_function: Activation => 0 }
        .binary(BinaryFn::Sub, 5).short_form()
        .activates().builtin(41, 28).hints(POWER_OF_TWO)
        .takes(&[(F32.and(I32).and(QU8), 1), (QI8, 2), (I64, 4), (QI16, 5)])
        .typed("T -> T; f32 f16 i32 i64 qi8 qui8 qi16")
        .demands(&[BINARY, Runs("Operands do not have valid shapes", |op| op.broadcasts_within(6))]);
    /// `a · b`.
    Mul = "tfl.mul"(lhs, rhs) { fused_activation_function: Activation => 0 }
        .binary(BinaryFn::Mul, 6).short_form().is(Traits::BY_ROWS)
        .activates().builtin(18, 21).takes(&[(F32.and(I32).and(QU8), 1), (QI8, 2), (QI16, 4), (I64, 5), (U32, 7)])
        .typed("T -> T; f32 f16 i32 ui32 i64 qi8 qui8 qi16 i16 complex32")
        .demands(&[BINARY, Runs("Operands do not have valid shapes", checks::multipliable)]);
    /// `a / b`.
    Div = "tfl.div"(lhs, rhs) { fused_activation_function: Activation => 0 }
        .binary(BinaryFn::Div, 5).short_form().is(Traits::BY_ROWS).activates().builtin(42, 29).takes(&[(F32.and(I32).and(QU8), 1)])
        .typed("T -> T; f32 f16 i32 qui8 qi8 qi16").demands(&[BINARY, BroadcastsWithin(6)]);
    /// `⌊a / b⌋`.
    FloorDiv = "tfl.floor_div"(lhs, rhs) .broadcasts(4).fits(verify::one_element_type).short_form().builtin(90, 65)
        .takes(&[(I32, 1), (F32, 2), (Types::I8.and(I16), 3)])
        .typed("T -> T; f32 i8 i16 i32").demands(&[BINARY, Like(0, "lhs and output"), BroadcastsWithin(4)]);
    /// `a − b · ⌊a / b⌋`.
    FloorMod = "tfl.floor_mod"(lhs, rhs) .broadcasts(4).fits(verify::one_element_type).builtin(95, 72)
        .takes(&[(WIDE, 1), (Types::I8.and(I16), 2)])
        .typed("T -> T; i8 i16 i32 i64 f32").demands(&[BINARY, Like(0, "lhs and output"), BroadcastsWithin(4)]);
    /// The bits that are set in just one of two.
    BitwiseXor = "tfl.bitwise_xor"(lhs, rhs) .broadcasts(4).fits(verify::one_element_type).builtin(160, 125).takes(BITS)
        .typed("T -> T; i8 ui8 i16 ui16 i32 ui32").demands(&[BINARY, Keeps(0)]);
    /// Shifts bits to the right, keeping the sign.
    RightShift = "tfl.right_shift"(lhs, rhs) .broadcasts(4).fits(verify::one_element_type).builtin(161, 126).takes(BITS)
        .typed("T -> T; i8 ui8 i16 ui16 i32 ui32").demands(&[BINARY, Keeps(0)]);
    /// The sum of tensors of one shape.
    AddN = "tfl.add_n"(*inputs) .builtin(106, 82).takes(&[(F32.and(I32), 1)]).typed("T -> T; f32 i32")
        .shapes(infer::like::<0>);
    /// `x` above zero, and `alpha · x` below, for a tensor `alpha`.
    PRelu = "tfl.prelu"(input, alpha) .builtin(54, 0).max_rank(4).takes(&[(F32.and(QU8).and(QI8), 1)])
        .typed("T -> T; f32 qi8 qui8 quint8").demands(&[BroadcastsWithin(4), Keeps(0)]).verify(checks::prelu)
        .shapes(infer::broadcast);
    /// The angle of the point `(b, a)`.
    Atan2 = "tfl.atan2"(lhs, rhs) .is(Traits::ELEMENTWISE).computes(Computes::Binary(BinaryFn::Atan2))
        .fits(verify::same_types).builtin(156, 122).takes(FLOAT)
        .typed("T -> T; f32 f64").verify(checks::same_type);
    /// Whether both are true.
    LogicalAnd = "tfl.logical_and"(lhs, rhs) .binary(BinaryFn::And, 4).short_form().builtin(86, 62).takes(&[(BOOL, 1)])
        .typed("i1 -> i1");
    /// Whether either is true.
    LogicalOr = "tfl.logical_or"(lhs, rhs) .binary(BinaryFn::Or, 4).short_form().builtin(84, 60).takes(&[(BOOL, 1)])
        .typed("i1 -> i1");
    /// The greater of two.
    Maximum = "tfl.maximum"(lhs, rhs) .binary(BinaryFn::Max, 5).builtin(55, 39).takes(EXTREMES)
        .typed("T -> T; f32 f16 i32/64 qi8 qui8 qi16").demands(&[BroadcastsWithin(5)]);
    /// The lesser of two.
    Minimum = "tfl.minimum"(lhs, rhs) .binary(BinaryFn::Min, 5).builtin(57, 39).takes(EXTREMES)
        .typed("T -> T; f32 i32/64 qi8 qui8 qi16").demands(&[BroadcastsWithin(5)]);
    /// `aᵇ`.
    Pow = "tfl.pow"(lhs, rhs) .binary(BinaryFn::Pow, 4).short_form().builtin(78, 56).takes(&[(F32.and(I32), 1)])
        .typed("T -> T; f32 i32").demands(&[BroadcastsWithin(4)]);
    /// `(a − b)²`.
    SquaredDifference = "tfl.squared_difference"(lhs, rhs) .binary(BinaryFn::SquaredDifference, 4)
        .short_form().builtin(99, 76).takes(&[(F32.and(I32), 1), (QI8, 2)])
        .typed("T -> T; f32 i32 qi8").demands(&[BINARY, Like(0, "values and output"), BroadcastsWithin(4)]);
    /// `a = b`.
    Equal = "tfl.equal"(lhs, rhs) .compares(Comparison::Eq).builtin(71, 53).takes(EQUATABLE_OR_STRING)
        .typed("i1 f32 i16 i32 i64 qi8 qui8 qi16 ui8 string -> i1").demands(&[COMPARABLE, BroadcastsWithin(4)]);
    /// `a ≠ b`.
    NotEqual = "tfl.not_equal"(lhs, rhs) .compares(Comparison::Ne).short_form().builtin(72, 54).takes(EQUATABLE_OR_STRING)
        .typed("i1 f32 i32 i64 qui8 qi8 qi16 quint8 string -> i1").demands(&[COMPARABLE, BroadcastsWithin(4)]);
    /// `a < b`.
    Less = "tfl.less"(lhs, rhs) .compares(Comparison::Lt).short_form().builtin(58, 41).takes(ORDERED)
        .typed("f32 i16 i32 i64 qui8 qi8 quint8 -> i1").demands(&[COMPARABLE, BroadcastsWithin(4)]);
    /// `a ≤ b`.
    LessEqual = "tfl.less_equal"(lhs, rhs) .compares(Comparison::Le).short_form().builtin(63, 46).takes(ORDERED)
        .typed("f32 i32 i64 qi8 qui8 -> i1").demands(&[COMPARABLE, BroadcastsWithin(4)]);
    /// `a > b`.
    Greater = "tfl.greater"(lhs, rhs) .compares(Comparison::Gt).short_form().builtin(61, 44).takes(ORDERED)
        .typed("f32 i32 i64 qui8 qi8 quint8 -> i1").demands(&[COMPARABLE, BroadcastsWithin(4)]);
    /// `a ≥ b`.
    GreaterEqual = "tfl.greater_equal"(lhs, rhs) .compares(Comparison::Ge).short_form().builtin(62, 45).takes(ORDERED)
        .typed("f32 i16 i32 i64 qui8 qi8 -> i1").demands(&[COMPARABLE, BroadcastsWithin(4)]);
    /// Takes each element from one of two tensors of the same shape.
    Select = "tfl.select"(condition, x, y) .builtin(64, 47).typed_by(1).takes(EQUATABLE)
        .typed("i1, T -> T; f32 i1 i8 i16 i32 i64 ui32 qi8 qui8 qi16 quint8").demands(&[BRANCHES, SELECTED])
        .shapes(infer::like::<2>);
    /// Takes each element from one of two tensors, broadcasting all three.
    SelectV2 = "tfl.select_v2"(condition, x, y) .broadcasts(5)
        .builtin(123, 98).typed_by(1).takes(&[(WIDE.and(BOOL).and(ANY_U8).and(ANY_I8).and(ANY_I16), 1), (U32, 2)])
        .typed("i1, T -> T; f32 f16 i1 i8 i16 i32 i64 ui32 qi8 qui8 qi16 quint8")
        .demands(&[BRANCHES, SELECTED, BroadcastsWithin(5)]);
}
