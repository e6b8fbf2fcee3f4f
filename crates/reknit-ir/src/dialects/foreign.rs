//! The constants of other dialects, which LiteRT's converter leaves among builtin ops.

use crate::{Attr, Traits, forms, table::ops, verify};

ops! {
    /// A constant of StableHLO's forerunner.
    MhloConstant = "mhlo.constant"() { value: Attr }
        .is(Traits::CONSTANT).form(forms::CONSTANT).verify(verify::constant);
    /// A constant of TensorFlow.
    TfConstant = "tf.Const"() { value: Attr } .is(Traits::CONSTANT);
}
