//! Ops of our own. They are steps of recipes or of a conversion, and never reach a file.

use crate::{Attrs, SmolStr, Traits, infer, table::ops};

ops! {
    /// The greatest magnitude at each index along the first axis.
    Peaks = "reknit.peaks"(input) .is(Traits::BY_ROWS);
    /// A filter's stored values in 8 bits, rounded so that the errors within each window cancel.
    RoundFilter = "reknit.round_filter"(filter, scales) { axis: usize };
    /// The stored values of a matrix, rounded so that later columns make up for the errors of earlier ones.
    RoundMatrix = "reknit.round_matrix"(weights, scales, order, shares, stretch) { low: i64, high: i64 }
        .is(Traits::BY_ROWS);
    /// The stored values of a matrix, each rounded to the nearest. Equal parts of a row have a scale each.
    RoundRows = "reknit.round_rows"(weights, scales) { low: i64, high: i64 } .is(Traits::BY_ROWS);
    /// A matrix of 4 bits, with two to a byte, as a file holds it.
    PackNibbles = "reknit.pack_nibbles"(input) .is(Traits::BY_ROWS);
    /// The scale at which 4 bits hold each 32 weights of a matrix best.
    FitScales = "reknit.fit_scales"(weights, importance) .is(Traits::BY_ROWS);

    /// The value that goes with each of `queries` among the integer `keys`, or else a default.
    FindInTable = "reknit.find_in_table"(queries, keys, values, default) .shapes(infer::like::<0>);
    /// The new values that an op of TensorFlow gives its variables. It has their old values for their handles.
    Updated = "reknit.updated"(*inputs) { op: SmolStr, attributes: Attrs } .any_results().shapes(infer::like_operands);
}
