//! Tensor arrays. An array is a resource, and a `flow` is a scalar that only orders the ops on it.

use smol_str::SmolStr;

use super::{Carried, PartialShape};
use crate::{OpKind, Type, table::ops};

ops! {
    /// A new array, whose items have not been written.
    TensorArrayV3 = "tf.TensorArrayV3"(size) {
        dtype: Type,
        element_shape: PartialShape = PartialShape(None),
        dynamic_size: bool = false,
        clear_after_read: Carried,
        identical_element_shapes: Carried,
        tensor_array_name: Carried,
    } .has_effects().results(2);
    /// The array that gathers the gradients of another, one for each `source`. Writes add to it.
    TensorArrayGradV3 = "tf.TensorArrayGradV3"(handle, flow_in) { source: SmolStr } .has_effects().results(2);
    /// One item.
    TensorArrayReadV3 = "tf.TensorArrayReadV3"(handle, index, flow_in) .has_effects();
    /// Writes one item.
    TensorArrayWriteV3 = "tf.TensorArrayWriteV3"(handle, index, value, flow_in) .has_effects();
    /// Some items, as the rows of a tensor.
    TensorArrayGatherV3 = "tf.TensorArrayGatherV3"(handle, indices, flow_in) { element_shape: PartialShape = PartialShape(None) }
        .has_effects();
    /// Writes the rows of a tensor to some items.
    TensorArrayScatterV3 = "tf.TensorArrayScatterV3"(handle, indices, value, flow_in) .has_effects();
    /// All items joined along their first axis, and their sizes along it.
    TensorArrayConcatV3 = "tf.TensorArrayConcatV3"(handle, flow_in) { element_shape_except0: Carried } .has_effects().results(2);
    /// Cuts a tensor along its first axis, and writes a piece to each item.
    TensorArraySplitV3 = "tf.TensorArraySplitV3"(handle, value, lengths, flow_in) .has_effects();
    /// The number of items.
    TensorArraySizeV3 = "tf.TensorArraySizeV3"(handle, flow_in) .has_effects();
    /// Frees an array.
    TensorArrayCloseV3 = "tf.TensorArrayCloseV3"(handle) .has_effects().results(0);
}

/// Whether the op makes, reads or changes an array.
pub fn is_array_op(kind: OpKind) -> bool {
    TABLE.contains(&kind)
}
