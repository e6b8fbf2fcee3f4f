//! Ops of our own. They are steps of recipes, and never reach a file.

use crate::table::ops;

ops! {
    /// The greatest magnitude at each index along an axis.
    Peaks = "reknit.peaks"(input) { axis: usize };
    /// A filter's stored values in 8 bits, rounded so that the errors within each window cancel.
    RoundFilter = "reknit.round_filter"(filter, scales) { axis: usize };
    /// The stored values of a matrix, rounded so that later columns make up for the errors of earlier ones.
    RoundMatrix = "reknit.round_matrix"(weights, scales, order, shares, stretch) { low: i64, high: i64 };
    /// The scale at which 4 bits hold each 32 weights of a matrix best.
    FitScales = "reknit.fit_scales"(weights, importance);
}
