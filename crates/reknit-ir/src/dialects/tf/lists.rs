//! Tensor lists. A list is a value: an op that changes one gives a new one.
//!
//! An `element_shape` is a vector with −1 for each size that is not known, or a scalar if the rank is not.
//!
//! A list has a shape only once it has been given the type of the tensor whose rows are its items.

use reknit_tensor::{Dims, dims, shape::concat};
use smallvec::smallvec;

use crate::{DYNAMIC, OpKind, Value, infer::*, table::ops};

ops! {
    /// A list without items.
    EmptyTensorList = "tf.EmptyTensorList"(element_shape, max_num_elements) .shapes(empty);
    /// A list of items that have not been written, and read as zeros.
    TensorListReserve = "tf.TensorListReserve"(element_shape, num_elements) .shapes(resized);
    /// The list of a tensor's rows.
    TensorListFromTensor = "tf.TensorListFromTensor"(tensor, element_shape) .shapes(from_tensor);
    /// One item.
    TensorListGetItem = "tf.TensorListGetItem"(input_handle, index, element_shape) .shapes(get_item);
    /// The list with one other item.
    TensorListSetItem = "tf.TensorListSetItem"(input_handle, index, item) { resize_if_index_out_of_bounds: bool = false }
        .shapes(set_item);
    /// The list with one more item.
    TensorListPushBack = "tf.TensorListPushBack"(input_handle, tensor) .shapes(push_back);
    /// The list without its last item, and that item.
    TensorListPopBack = "tf.TensorListPopBack"(input_handle, element_shape) .gives(&["output_handle", "tensor"])
        .shapes(pop_back);
    /// The list cut to a length, or filled up with unwritten items.
    TensorListResize = "tf.TensorListResize"(input_handle, size) .shapes(resized);
    /// The number of items.
    TensorListLength = "tf.TensorListLength"(input_handle) .shapes(scalar);
    /// The `element_shape` that the list was made with.
    TensorListElementShape = "tf.TensorListElementShape"(input_handle);
    /// All items, as the rows of a tensor.
    TensorListStack = "tf.TensorListStack"(input_handle, element_shape) { num_elements: i64 = -1 } .shapes(stack);
    /// Some items, as the rows of a tensor.
    TensorListGather = "tf.TensorListGather"(input_handle, indices, element_shape) .shapes(gather);
    /// The list with the rows of a tensor in the place of some items.
    TensorListScatterIntoExistingList = "tf.TensorListScatterIntoExistingList"(input_handle, tensor, indices);
    /// All items joined along their first axis, and their sizes along it.
    TensorListConcatV2 = "tf.TensorListConcatV2"(input_handle, element_shape, leading_dims) .gives(&["tensor", "lengths"])
        .shapes(concatenation);
}

/// Whether the op makes, reads or changes a list.
pub fn is_list_op(kind: OpKind) -> bool {
    TABLE.contains(&kind)
}

/// The length of a list, and the shape of its items.
fn length_and_item(op: &Inference<'_>, list: Value) -> Inferred<(usize, Dims)> {
    let ty = (op.type_of)(list);
    match ty.shape() {
        Some([length, item @ ..]) if ty.handle().is_none() => Ok((*length, item.into())),
        _ => Err(Unknown),
    }
}

fn given_list(op: &Inference<'_>) -> Inferred<(usize, Dims)> {
    length_and_item(op, op.operand(0)?)
}

/// The shape of the list in the first result, if it has this length.
fn with_length(op: &Inference<'_>, length: usize) -> Inferred {
    let (_, item) = length_and_item(op, *op.op.results.first().ok_or(Unknown)?)?;
    one(concat(&[&[length], &item]))
}

fn empty(op: &Inference<'_>) -> Inferred {
    with_length(op, 0)
}

fn resized(op: &Inference<'_>) -> Inferred {
    with_length(op, op.size(op.operand(1)?))
}

fn from_tensor(op: &Inference<'_>) -> Inferred {
    length_and_item(op, *op.op.results.first().ok_or(Unknown)?)?;
    like::<0>(op)
}

fn stack(op: &Inference<'_>) -> Inferred {
    given_list(op)?;
    like::<0>(op)
}

fn get_item(op: &Inference<'_>) -> Inferred {
    let (_, item) = given_list(op)?;
    one(item)
}

fn set_item(op: &Inference<'_>) -> Inferred {
    let TensorListSetItem { index, resize_if_index_out_of_bounds: grows, .. } = op.view()?;
    let (length, _) = given_list(op)?;
    with_length(op, if grows { length.max(op.size(index).saturating_add(1)) } else { length })
}

fn gather(op: &Inference<'_>) -> Inferred {
    let (_, item) = given_list(op)?;
    one(concat(&[&op.operand_shape(1)?, &item]))
}

fn push_back(op: &Inference<'_>) -> Inferred {
    let (length, _) = given_list(op)?;
    with_length(op, length.saturating_add(1))
}

fn pop_back(op: &Inference<'_>) -> Inferred {
    let (length, item) = given_list(op)?;
    let mut shapes = with_length(op, grown(length, -1).unwrap_or(DYNAMIC))?;
    shapes.push(item);
    Ok(shapes)
}

fn concatenation(op: &Inference<'_>) -> Inferred {
    let (length, mut item) = given_list(op)?;
    let rows = item.first_mut().ok_or(Unknown)?;
    *rows = rows.saturating_mul(length);
    Ok(smallvec![item, dims![length]])
}
