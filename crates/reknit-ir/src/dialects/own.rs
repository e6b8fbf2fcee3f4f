//! Ops of our own. They are steps of recipes, and never reach a file.

use crate::table::ops;

ops! {
    /// The greatest magnitude at each index along an axis.
    Peaks = "reknit.peaks"(input) { axis: usize };
    /// A filter's stored values in 8 bits, rounded so that the errors within each window cancel.
    RoundFilter = "reknit.round_filter"(filter, scales) { axis: usize };
}
