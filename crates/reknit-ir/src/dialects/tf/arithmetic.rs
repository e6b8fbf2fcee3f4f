//! Functions of the elements at one index.

// The fields have the names of TensorFlow's attributes.
#![allow(non_snake_case)]

use super::*;

ops! {
    /// `|x|`.
    Abs = "tf.Abs"(x) .like(tfl::Abs::KIND);
    /// Rounds up.
    Ceil = "tf.Ceil"(x) .like(tfl::Ceil::KIND);
    /// The cosine.
    Cos = "tf.Cos"(x) .like(tfl::Cos::KIND);
    /// `x` above zero, and `eˣ − 1` below.
    Elu = "tf.Elu"(x) .like(tfl::Elu::KIND);
    /// `eˣ`.
    Exp = "tf.Exp"(x) .like(tfl::Exp::KIND);
    /// Rounds down.
    Floor = "tf.Floor"(x) .like(tfl::Floor::KIND);
    /// The natural logarithm.
    Log = "tf.Log"(x) .like(tfl::Log::KIND);
    /// Inverts truth values.
    LogicalNot = "tf.LogicalNot"(x) .like(tfl::LogicalNot::KIND);
    /// `−x`.
    Neg = "tf.Neg"(x) .like(tfl::Neg::KIND);
    /// `max(x, 0)`.
    Relu = "tf.Relu"(x) .like(tfl::Relu::KIND);
    /// Clamps to `[0, 6]`.
    Relu6 = "tf.Relu6"(x) .like(tfl::Relu6::KIND);
    /// Rounds to the nearest integer, and halves to the even one.
    Rint = "tf.Rint"(x) .like(tfl::Round::KIND);
    /// The same as `Rint`.
    Round = "tf.Round"(x) .like(tfl::Round::KIND);
    /// `1 / √x`.
    Rsqrt = "tf.Rsqrt"(x) .like(tfl::Rsqrt::KIND);
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid = "tf.Sigmoid"(x) .like(tfl::Logistic::KIND);
    /// −1, 0 or 1.
    Sign = "tf.Sign"(x) .like(tfl::Sign::KIND);
    /// The sine.
    Sin = "tf.Sin"(x) .like(tfl::Sin::KIND);
    /// `√x`.
    Sqrt = "tf.Sqrt"(x) .like(tfl::Sqrt::KIND);
    /// `x · x`.
    Square = "tf.Square"(x) .like(tfl::Square::KIND);
    /// The hyperbolic tangent.
    Tanh = "tf.Tanh"(x) .like(tfl::Tanh::KIND);
    /// `x` above zero, and `alpha · x` below.
    LeakyRelu = "tf.LeakyRelu"(x) { alpha: f32 = 0.2 } .like(tfl::LeakyRelu::KIND);
    /// Converts to another element type.
    Cast = "tf.Cast"(x) { Truncate: bool = false } .like(tfl::Cast::KIND);
    /// The same bytes, read as another type.
    Bitcast = "tf.Bitcast"(x) .like(tfl::Bitcast::KIND);
    /// The index of the interval between `boundaries` in which each element lies.
    Bucketize = "tf.Bucketize"(x) { boundaries: Attr } .like(tfl::Bucketize::KIND);
    /// The real parts of complex numbers.
    Real = "tf.Real"(x) .like(tfl::Real::KIND);
    /// The imaginary parts of complex numbers.
    Imag = "tf.Imag"(x) .like(tfl::Imag::KIND);
    /// The magnitudes of complex numbers.
    ComplexAbs = "tf.ComplexAbs"(x) .like(tfl::ComplexAbs::KIND);

    /// The inverse cosine.
    Acos = "tf.Acos"(x) .tf_unary(UnaryFn::Acos);
    /// The inverse hyperbolic cosine.
    Acosh = "tf.Acosh"(x) .tf_unary(UnaryFn::Acosh);
    /// The inverse sine.
    Asin = "tf.Asin"(x) .tf_unary(UnaryFn::Asin);
    /// The inverse hyperbolic sine.
    Asinh = "tf.Asinh"(x) .tf_unary(UnaryFn::Asinh);
    /// The inverse tangent.
    Atan = "tf.Atan"(x) .tf_unary(UnaryFn::Atan);
    /// The inverse hyperbolic tangent.
    Atanh = "tf.Atanh"(x) .tf_unary(UnaryFn::Atanh);
    /// The modified Bessel function of order 1, times `exp(−|x|)`.
    BesselI1e = "tf.BesselI1e"(x) .tf_unary(UnaryFn::BesselI1e);
    /// The hyperbolic cosine.
    Cosh = "tf.Cosh"(x) .tf_unary(UnaryFn::Cosh);
    /// The derivative of `Lgamma`.
    Digamma = "tf.Digamma"(x) .tf_unary(UnaryFn::Digamma);
    /// The error function.
    Erf = "tf.Erf"(x) .tf_unary(UnaryFn::Erf);
    /// `1 − erf(x)`.
    Erfc = "tf.Erfc"(x) .tf_unary(UnaryFn::Erfc);
    /// The inverse of the error function.
    Erfinv = "tf.Erfinv"(x) .tf_unary(UnaryFn::ErfInv);
    /// `eˣ − 1`.
    Expm1 = "tf.Expm1"(x) .tf_unary(UnaryFn::Expm1);
    /// Flips every bit.
    Invert = "tf.Invert"(x) .tf_unary(UnaryFn::Not);
    /// `log |Γ(x)|`.
    Lgamma = "tf.Lgamma"(x) .tf_unary(UnaryFn::Lgamma);
    /// `log(1 + x)`.
    Log1p = "tf.Log1p"(x) .tf_unary(UnaryFn::Log1p);
    /// The hyperbolic sine.
    Sinh = "tf.Sinh"(x) .tf_unary(UnaryFn::Sinh);
    /// The tangent.
    Tan = "tf.Tan"(x) .tf_unary(UnaryFn::Tan);

    /// The same as `Reciprocal`.
    Inv = "tf.Inv"(x) .tf_elementwise();
    /// `1 / x`.
    Reciprocal = "tf.Reciprocal"(x) .tf_elementwise();
    /// Whether a float is neither infinite nor a NaN.
    IsFinite = "tf.IsFinite"(x) .tf_elementwise();
    /// Whether a float is infinite.
    IsInf = "tf.IsInf"(x) .tf_elementwise();
    /// Whether a float is a NaN.
    IsNan = "tf.IsNan"(x) .tf_elementwise();
    /// Ones in the shape of a tensor.
    OnesLike = "tf.OnesLike"(x) .tf_elementwise();
    /// `Elu`, scaled to keep a mean of 0 and a variance of 1.
    Selu = "tf.Selu"(x) .tf_elementwise();
    /// `log(1 + eˣ)`.
    Softplus = "tf.Softplus"(x) .tf_elementwise();
    /// `x / (1 + |x|)`.
    Softsign = "tf.Softsign"(x) .tf_elementwise();

    /// `x + y`.
    Add = "tf.Add"(x, y) .like(tfl::Add::KIND);
    /// The same as `Add`.
    AddV2 = "tf.AddV2"(x, y) .like(tfl::Add::KIND);
    /// `x − y`.
    Sub = "tf.Sub"(x, y) .like(tfl::Sub::KIND);
    /// `x · y`.
    Mul = "tf.Mul"(x, y) .like(tfl::Mul::KIND);
    /// `x / y`, rounded toward zero for integers.
    Div = "tf.Div"(x, y) .like(tfl::Div::KIND);
    /// `x / y`.
    RealDiv = "tf.RealDiv"(x, y) .like(tfl::Div::KIND);
    /// `⌊x / y⌋`.
    FloorDiv = "tf.FloorDiv"(x, y) .like(tfl::FloorDiv::KIND);
    /// `x − y · ⌊x / y⌋`.
    FloorMod = "tf.FloorMod"(x, y) .like(tfl::FloorMod::KIND);
    /// `xʸ`.
    Pow = "tf.Pow"(x, y) .like(tfl::Pow::KIND);
    /// The greater of two.
    Maximum = "tf.Maximum"(x, y) .like(tfl::Maximum::KIND);
    /// The lesser of two.
    Minimum = "tf.Minimum"(x, y) .like(tfl::Minimum::KIND);
    /// `(x − y)²`.
    SquaredDifference = "tf.SquaredDifference"(x, y) .like(tfl::SquaredDifference::KIND);
    /// The angle of the point `(x, y)`.
    Atan2 = "tf.Atan2"(y, x) .like(tfl::Atan2::KIND).tf_broadcasts();
    /// Whether both are true.
    LogicalAnd = "tf.LogicalAnd"(x, y) .like(tfl::LogicalAnd::KIND);
    /// Whether either is true.
    LogicalOr = "tf.LogicalOr"(x, y) .like(tfl::LogicalOr::KIND);
    /// The bits that are set in just one of two.
    BitwiseXor = "tf.BitwiseXor"(x, y) .like(tfl::BitwiseXor::KIND);
    /// Shifts bits to the right, keeping the sign.
    RightShift = "tf.RightShift"(x, y) .like(tfl::RightShift::KIND);
    /// `x = y`.
    Equal = "tf.Equal"(x, y) { incompatible_shape_error: bool = true } .like(tfl::Equal::KIND);
    /// `x ≠ y`.
    NotEqual = "tf.NotEqual"(x, y) { incompatible_shape_error: bool = true } .like(tfl::NotEqual::KIND);
    /// `x < y`.
    Less = "tf.Less"(x, y) .like(tfl::Less::KIND);
    /// `x ≤ y`.
    LessEqual = "tf.LessEqual"(x, y) .like(tfl::LessEqual::KIND);
    /// `x > y`.
    Greater = "tf.Greater"(x, y) .like(tfl::Greater::KIND);
    /// `x ≥ y`.
    GreaterEqual = "tf.GreaterEqual"(x, y) .like(tfl::GreaterEqual::KIND);
    /// The sum of tensors of one shape.
    AddN = "tf.AddN"(*inputs) .like(tfl::AddN::KIND);
    /// Takes each element, or each row, from one of two tensors of the same shape.
    Select = "tf.Select"(condition, x, y) .like(tfl::Select::KIND);
    /// Takes each element from one of two tensors, broadcasting all three.
    SelectV2 = "tf.SelectV2"(condition, x, y) .like(tfl::SelectV2::KIND);

    /// The bits that are set in both.
    BitwiseAnd = "tf.BitwiseAnd"(x, y) .tf_binary(BinaryFn::And);
    /// The bits that are set in either.
    BitwiseOr = "tf.BitwiseOr"(x, y) .tf_binary(BinaryFn::Or);
    /// The remainder that has the sign of `x`.
    Mod = "tf.Mod"(x, y) .tf_binary(BinaryFn::Rem);
    /// The same as `Mod`.
    TruncateMod = "tf.TruncateMod"(x, y) .tf_binary(BinaryFn::Rem);
    /// `x / y`, rounded toward zero.
    TruncateDiv = "tf.TruncateDiv"(x, y) .tf_broadcasts();
    /// `x / y`, or 0 where `y` is.
    DivNoNan = "tf.DivNoNan"(x, y) .tf_broadcasts();
    /// `x · y`, or 0 where `y` is.
    MulNoNan = "tf.MulNoNan"(x, y) .tf_broadcasts();
    /// `x / y`, or 0 where `x` is.
    Xdivy = "tf.Xdivy"(x, y) .tf_broadcasts();
    /// `x · log(y)`, or 0 where `x` is.
    Xlogy = "tf.Xlogy"(x, y) .tf_broadcasts();
    /// `x · log(1 + y)`, or 0 where `x` is.
    Xlog1py = "tf.Xlog1py"(x, y) .tf_broadcasts();
    /// Clamps between two tensors.
    ClipByValue = "tf.ClipByValue"(x, low, high) .tf_broadcasts();
    /// `dy` where `x` is positive, and 0 elsewhere.
    ReluGrad = "tf.ReluGrad"(dy, x) .tf_broadcasts();
    /// `−dy · y³ / 2`.
    RsqrtGrad = "tf.RsqrtGrad"(y, dy) .tf_broadcasts();
    /// `dy · y · (1 − y)`.
    SigmoidGrad = "tf.SigmoidGrad"(y, dy) .tf_broadcasts();
    /// `dy / 2y`.
    SqrtGrad = "tf.SqrtGrad"(y, dy) .tf_broadcasts();
    /// `dy · (1 − y²)`.
    TanhGrad = "tf.TanhGrad"(y, dy) .tf_broadcasts();
}
