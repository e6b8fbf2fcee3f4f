//! Tensor lists. A list is a value: an op that changes one gives a new one.
//!
//! An `element_shape` is a vector with −1 for each size that is not known, or a scalar if the rank is not.

use crate::{OpKind, table::ops};

ops! {
    /// A list without items.
    EmptyTensorList = "tf.EmptyTensorList"(element_shape, max_num_elements);
    /// A list of items that have not been written, and read as zeros.
    TensorListReserve = "tf.TensorListReserve"(element_shape, num_elements);
    /// The list of a tensor's rows.
    TensorListFromTensor = "tf.TensorListFromTensor"(tensor, element_shape);
    /// One item.
    TensorListGetItem = "tf.TensorListGetItem"(input_handle, index, element_shape);
    /// The list with one other item.
    TensorListSetItem = "tf.TensorListSetItem"(input_handle, index, item) { resize_if_index_out_of_bounds: bool = false };
    /// The list with one more item.
    TensorListPushBack = "tf.TensorListPushBack"(input_handle, tensor);
    /// The list without its last item, and that item.
    TensorListPopBack = "tf.TensorListPopBack"(input_handle, element_shape) .gives(&["output_handle", "tensor"]);
    /// The list cut to a length, or filled up with unwritten items.
    TensorListResize = "tf.TensorListResize"(input_handle, size);
    /// The number of items.
    TensorListLength = "tf.TensorListLength"(input_handle);
    /// The `element_shape` that the list was made with.
    TensorListElementShape = "tf.TensorListElementShape"(input_handle);
    /// All items, as the rows of a tensor.
    TensorListStack = "tf.TensorListStack"(input_handle, element_shape) { num_elements: i64 = -1 };
    /// Some items, as the rows of a tensor.
    TensorListGather = "tf.TensorListGather"(input_handle, indices, element_shape);
    /// The list with the rows of a tensor in the place of some items.
    TensorListScatterIntoExistingList = "tf.TensorListScatterIntoExistingList"(input_handle, tensor, indices);
    /// All items joined along their first axis, and their sizes along it.
    TensorListConcatV2 = "tf.TensorListConcatV2"(input_handle, element_shape, leading_dims) .gives(&["tensor", "lengths"]);
}

/// Whether the op makes, reads or changes a list.
pub fn is_list_op(kind: OpKind) -> bool {
    TABLE.contains(&kind)
}
