//! Ops that read or write elements at indices that are themselves tensors.

use super::*;

ops! {
    /// Takes the rows at the given indices.
    Gather = "tf.Gather"(params, indices) { validate_indices: Carried } .like(tfl::Gather::KIND);
    /// Takes the slices along one axis at the given indices.
    GatherV2 = "tf.GatherV2"(params, indices, axis) { batch_dims: i64 = 0 } .is(Traits::MOVES).shapes(shapes::gather);
    /// Takes slices of the leading axes at the index vectors in the last axis of `indices`.
    GatherNd = "tf.GatherNd"(params, indices) { bad_indices_policy: SmolStr = SmolStr::default() }
        .like(tfl::GatherNd::KIND);
    /// Adds slices into zeros, at such index vectors.
    ScatterNd = "tf.ScatterNd"(indices, updates, shape) { bad_indices_policy: SmolStr = SmolStr::default() }
        .like(tfl::ScatterNd::KIND);
    /// Adds slices to a tensor, at such index vectors.
    TensorScatterAdd = "tf.TensorScatterAdd"(input, indices, updates) { bad_indices_policy: SmolStr = SmolStr::default() }
        .fits(checks::scatter).shapes(infer::like::<0>);
    /// Subtracts slices from a tensor, at such index vectors.
    TensorScatterSub = "tf.TensorScatterSub"(input, indices, updates) { bad_indices_policy: SmolStr = SmolStr::default() }
        .fits(checks::scatter).shapes(infer::like::<0>);
    /// Raises slices of a tensor to the given ones.
    TensorScatterMax = "tf.TensorScatterMax"(input, indices, updates) { bad_indices_policy: SmolStr = SmolStr::default() }
        .fits(checks::scatter).shapes(infer::like::<0>);
    /// Lowers slices of a tensor to the given ones.
    TensorScatterMin = "tf.TensorScatterMin"(input, indices, updates) { bad_indices_policy: SmolStr = SmolStr::default() }
        .fits(checks::scatter).shapes(infer::like::<0>);
    /// Overwrites slices of a tensor.
    TensorScatterUpdate = "tf.TensorScatterUpdate"(input, indices, updates) { bad_indices_policy: SmolStr = SmolStr::default() }
        .fits(checks::scatter).shapes(infer::like::<0>);
    /// Puts values at indices, and a default everywhere else.
    SparseToDense = "tf.SparseToDense"(sparse_indices, output_shape, sparse_values, default_value) { validate_indices: Carried }
        .like(tfl::SparseToDense::KIND);
    /// Overwrites a box of a tensor, which is first moved to lie within it.
    XlaDynamicUpdateSlice = "tf.XlaDynamicUpdateSlice"(input, update, indices) .like(tfl::DynamicUpdateSlice::KIND);
    /// StableHLO's `gather`, with its dimension numbers as a protocol buffer.
    XlaGather = "tf.XlaGather"(operand, start_indices, slice_sizes) { dimension_numbers: SmolStr, indices_are_sorted: Carried }
        .shapes(shapes::xla_gather);
    /// One value at each index along a new axis, and another everywhere else.
    OneHot = "tf.OneHot"(indices, depth, on_value, off_value) { axis: i64 = -1 } .like(tfl::OneHot::KIND);
    /// The indices of the elements that are not zero.
    Where = "tf.Where"(condition) .like(tfl::Where::KIND);
    /// Matrices with the given diagonals, and zeros elsewhere.
    MatrixDiag = "tf.MatrixDiag"(input) .like(tfl::MatrixDiag::KIND);
    /// The same for any band of diagonals, size and filling.
    MatrixDiagV2 = "tf.MatrixDiagV2"(input, k, rows, columns, padding_value) .shapes(shapes::matrix_diag);
    /// The same, with a choice of how short diagonals are aligned.
    MatrixDiagV3 = "tf.MatrixDiagV3"(input, k, rows, columns, padding_value) { align: Carried } .shapes(shapes::matrix_diag);
    /// Replaces the diagonals of matrices.
    MatrixSetDiag = "tf.MatrixSetDiag"(input, diagonal) .like(tfl::MatrixSetDiag::KIND);
    /// The same for any band of diagonals.
    MatrixSetDiagV2 = "tf.MatrixSetDiagV2"(input, diagonal, k) .shapes(infer::like::<0>);
    /// The same, with a choice of how short diagonals are aligned.
    MatrixSetDiagV3 = "tf.MatrixSetDiagV3"(input, diagonal, k) { align: Carried } .shapes(infer::like::<0>);
    /// Keeps so many diagonals below and above the main one, or all for a negative number.
    MatrixBandPart = "tf.MatrixBandPart"(input, lower, upper) .shapes(infer::like::<0>);
}
