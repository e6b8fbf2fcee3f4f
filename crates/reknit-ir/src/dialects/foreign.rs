//! The ops of other dialects that LiteRT's converter leaves among builtin and StableHLO ops.

use crate::{Attr, Traits, forms, table::ops};

ops! {
    /// A constant of TensorFlow.
    TfConstant = "tf.Const"() { value: Attr } .is(Traits::CONSTANT);
    /// TensorFlow's mean along some axes.
    TfMean = "tf.Mean"(input, axes) { keep_dims: bool = false };
    /// TensorFlow's `(x − y)²`.
    TfSquaredDifference = "tf.SquaredDifference"(x, y);
    /// The sizes of a tensor, as a vector.
    ShapeOf = "shape.shape_of"(operand) .form(forms::ARROW);
}
