//! Ops of our own. They are steps of recipes or of a conversion, and never reach a file.

use crate::{Attrs, Op, SmolStr, infer, table::ops, tfl};

ops! {
    /// The greatest magnitude at each index along an axis.
    Peaks = "reknit.peaks"(input) { axis: usize };
    /// A filter's stored values in 8 bits, rounded so that the errors within each window cancel.
    RoundFilter = "reknit.round_filter"(filter, scales) { axis: usize };
    /// The stored values of a matrix, rounded so that later columns make up for the errors of earlier ones.
    RoundMatrix = "reknit.round_matrix"(weights, scales, order, shares, stretch) { low: i64, high: i64 };
    /// The stored values of a matrix, each rounded to the nearest. Equal parts of a row have a scale each.
    RoundRows = "reknit.round_rows"(weights, scales) { low: i64, high: i64 };
    /// A matrix of 4 bits, with two to a byte, as a file holds it.
    PackNibbles = "reknit.pack_nibbles"(input);
    /// The scale at which 4 bits hold each 32 weights of a matrix best.
    FitScales = "reknit.fit_scales"(weights, importance);

    /// The value that goes with each of `queries` among the integer `keys`, or else a default.
    FindInTable = "reknit.find_in_table"(queries, keys, values, default) .shapes(infer::like::<0>);
    /// The new values that an op of TensorFlow gives its variables. It has their old values for their handles.
    Updated = "reknit.updated"(*inputs) { op: SmolStr, attributes: Attrs } .any_results().shapes(infer::like_operands);
}

/// Whether some rows of the result of `op` follow from just those rows of the operands that are matrices as
/// high as it, and from the whole of the others. It covers the ops that lie between a weight and its storage.
pub fn works_by_rows(op: &Op) -> bool {
    let arithmetic = [tfl::Cast::KIND, tfl::Add::KIND, tfl::Mul::KIND, tfl::Div::KIND];
    arithmetic.contains(&op.kind)
        || [RoundRows::KIND, PackNibbles::KIND, FitScales::KIND].contains(&op.kind)
        || op.view::<Peaks>().is_some_and(|it| it.axis == 0)
}
