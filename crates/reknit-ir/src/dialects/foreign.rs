//! The ops of other dialects that LiteRT's converter leaves among builtin and StableHLO ops.

use crate::{forms, table::ops};

ops! {
    /// The sizes of a tensor, as a vector.
    ShapeOf = "shape.shape_of"(operand) .form(forms::ARROW);
    /// The same tensor, with a type that says more or less of its shape.
    TensorCast = "tensor.cast"(source) .form(forms::TO);
}
