//! Tensor lists as tensors whose rows are the items.
//!
//! First the values that hold a list are given the type of such a tensor, which shape inference can
//! carry on. Then the rules replace the ops on them.

mod families;

use reknit_ir::{DYNAMIC, Type, tf};
use reknit_rewrite::{Editor, Env, Replacement};

use crate::{prelude::*, shapes};

pub(super) const RULES: &[Rule] = rules![stack_new_list, stack_list_read, stack_list_write];

reknit_ir::families! {
    NewList = |kind| [tf::EmptyTensorList::KIND, tf::TensorListReserve::KIND, tf::TensorListFromTensor::KIND].contains(&kind);
    ListRead = |kind| [
        tf::TensorListGetItem::KIND, tf::TensorListGather::KIND, tf::TensorListStack::KIND,
        tf::TensorListLength::KIND, tf::TensorListConcatV2::KIND,
    ].contains(&kind);
    ListWrite = |kind| [
        tf::TensorListSetItem::KIND, tf::TensorListPushBack::KIND, tf::TensorListPopBack::KIND,
        tf::TensorListResize::KIND,
    ].contains(&kind);
}

/// The shape of one list's items may follow from that of another's, so this goes in rounds.
pub(super) fn stack(editor: &mut Editor<'_>, env: &dyn Env) {
    loop {
        shapes::run(editor, env);
        let mut ready = families::stackable(editor);
        match ready.iter().any(|it| it.item.static_shape().is_some()) {
            true => ready.retain(|it| it.item.static_shape().is_some()),
            false => ready.truncate(1),
        }
        if ready.is_empty() {
            return;
        }
        for families::Family { values, item } in ready {
            let stacked = item.with_shape(&concat(&[&[DYNAMIC], item.shape().unwrap_or_default()]));
            values.into_iter().for_each(|value| editor.retype(value, stacked.clone()));
        }
    }
}

/// The sizes of the tensor that holds `list`.
fn stacked_sizes(cx: &Cx<'_>, list: Value) -> Attempt<Dims> {
    require!(
        cx.ty(list).handle().is_none(),
        "the list cannot be a tensor: its items may differ in shape, their rank is not known, or it \
         goes to an op that needs a list"
    );
    Some(cx.sizes(list)?).filter(|it| !it.is_empty()).ok_or(NoMatch)
}

/// The sizes of `value`, as a vector.
fn sizes_of(cx: &Cx<'_>, value: Value, rank: usize) -> Value {
    let measured = || cx.build(tfl::Shape { input: value }, Type::tensor(&[rank], DType::I32));
    cx.shape(value).map_or_else(|_| measured(), |it| cx.dims(&it))
}

/// The number of rows, as a vector of one element.
fn length_of(cx: &Cx<'_>, list: Value) -> Attempt<Value> {
    match &cx.sizes(list)?[..] {
        sizes @ [DYNAMIC, ..] => cx.slice(sizes_of(cx, list, sizes.len()), &[0], &[1]),
        sizes => Ok(cx.dims(&sizes[..1])),
    }
}

/// A scalar zero of the element type of `list`.
fn zero_of(cx: &Cx<'_>, list: Value) -> Attempt<Value> {
    let Some(part) = cx.ty(list).complex_part() else { return cx.scalar(list, 0.0) };
    let input = cx.build_constant(reknit_tensor::Tensor::splat(part, &[], 0.0));
    Ok(cx.build(tfl::Cast { input }, cx.ty(list).with_shape(&[])))
}

/// A scalar, which may not be known to be one, as a vector.
fn as_vector(cx: &Cx<'_>, scalar: Value) -> Value {
    let reshape = tfl::Reshape { input: cx.cast(scalar, DType::I32), shape: cx.dims(&[1]) };
    cx.build(reshape, Type::tensor(&[1], DType::I32))
}

/// The vector `head`, and then the vector `tail` of so many elements.
fn prepended(cx: &Cx<'_>, head: Value, tail: Value, length: usize) -> Value {
    match length {
        0 => head,
        _ => joined(cx, [head, tail], Type::tensor(&[1 + length], DType::I32)),
    }
}

fn joined(cx: &Cx<'_>, parts: [Value; 2], ty: Type) -> Value {
    let values = parts[..].into();
    cx.build(
        tfl::Concatenation { values, axis: 0, fused_activation_function: Activation::None },
        ty,
    )
}

/// `value` with the type of `like`, which may know more of its sizes.
fn conformed(cx: &Cx<'_>, value: Value, like: Value) -> Attempt<Value> {
    if cx.ty(value) == cx.ty(like) {
        return Ok(value);
    }
    let measured = sizes_of(cx, value, cx.rank(like)?);
    let shape = cx.shape(like).map_or(measured, |it| cx.dims(&it));
    Ok(cx.build(tfl::Reshape { input: value, shape }, cx.ty(like)))
}

/// A new list → zeros, or the tensor that it is made of.
///
/// A size of the items that only the first write tells is 1 until then.
fn stack_new_list(cx: &Cx<'_>, op: Match<NewList>) -> Rewrite {
    let (sizes, ty) = (stacked_sizes(cx, op.result)?, cx.ty(op.result));
    if op.kind == tf::TensorListFromTensor::KIND {
        return replace(conformed(cx, op.operands[0], op.result)?);
    }
    let (zero, item) = (zero_of(cx, op.result)?, &sizes[1..]);
    if !sizes.contains(&DYNAMIC) {
        return replace(cx.broadcast_to(zero, &sizes)?);
    }
    let least: Dims = item.iter().map(|&it| if it == DYNAMIC { 1 } else { it }).collect();
    let (mut item_sizes, told) = (cx.dims(&least), op.operands[0]);
    if item.contains(&DYNAMIC) && cx.ty(told).shape() == Some(&[item.len()]) {
        let told = cx.cast(told, DType::I32);
        let is_open = tfl::Less { lhs: told, rhs: cx.scalar(told, 0.0)? };
        let condition = cx.build(is_open, cx.ty(told).with_element(DType::Bool));
        item_sizes = cx.build(tfl::SelectV2 { condition, x: item_sizes, y: told }, cx.ty(told));
    }
    let is_empty = op.kind == tf::EmptyTensorList::KIND;
    let length = if is_empty { cx.dims(&[0]) } else { as_vector(cx, op.operands[1]) };
    replace(
        cx.build(
            tfl::Fill { dims: prepended(cx, length, item_sizes, item.len()), input: zero },
            ty,
        ),
    )
}

fn rows(cx: &Cx<'_>, params: Value, indices: Value, like: Value) -> Value {
    cx.build(tfl::Gather { params, indices, axis: 0, batch_dims: 0 }, cx.ty(like))
}

/// A read of a list → a `gather` of rows, or the tensor itself.
fn stack_list_read(cx: &Cx<'_>, op: Match<ListRead>) -> Rewrite {
    let list = op.operands[0];
    let sizes = stacked_sizes(cx, list)?;
    match op.kind {
        kind if kind == tf::TensorListStack::KIND => replace(conformed(cx, list, op.result)?),
        kind if kind == tf::TensorListLength::KIND => {
            replace(cx.reshape(length_of(cx, list)?, &[])?)
        }
        kind if kind == tf::TensorListConcatV2::KIND => {
            guard!(sizes.len() > 1 && !sizes[1..].contains(&DYNAMIC));
            let shape = cx.dims(&concat(&[&[DYNAMIC], &sizes[2..]]));
            let each = cx.scalar(op.results[1], sizes[1] as f64)?;
            let lengths = tfl::Fill { dims: length_of(cx, list)?, input: each };
            let all = cx.build(tfl::Reshape { input: list, shape }, cx.ty(op.result));
            Ok(Replacement([all, cx.build(lengths, cx.ty(op.results[1]))][..].into()))
        }
        _ => replace(rows(cx, list, op.operands[1], op.result)),
    }
}

/// A change to a list → a `dynamic_update_slice` of a row, or more or fewer rows.
fn stack_list_write(cx: &Cx<'_>, op: Match<ListWrite>) -> Rewrite {
    let (mut list, ty) = (op.operands[0], cx.ty(op.result));
    let (length, sizes) = (stacked_sizes(cx, list)?[0], stacked_sizes(cx, op.result)?);
    let (rank, one) = (sizes.len() - 1, cx.dims(&[1]));
    let with_length = |length| ty.with_shape(&concat(&[&[length], &sizes[1..]]));
    let first_rows = |input, count| {
        let size = prepended(cx, count, cx.dims(&vec![DYNAMIC; rank]), rank);
        cx.build(tfl::Slice { input, begin: cx.dims(&vec![0; rank + 1]), size }, ty.clone())
    };
    if op.kind == tf::TensorListPopBack::KIND {
        let last = cx.binary(BinaryFn::Sub, length_of(cx, list)?, one)?;
        let item = rows(cx, list, cx.reshape(last, &[])?, op.results[1]);
        return Ok(Replacement([first_rows(list, last), item][..].into()));
    }
    if op.kind == tf::TensorListResize::KIND {
        let wanted = as_vector(cx, op.operands[1]);
        return replace(first_rows(lengthened(cx, list, wanted, with_length(DYNAMIC))?, wanted));
    }
    let item = op.operands[op.operands.len() - 1];
    let row = match with_length(1).static_shape() {
        Some(shape) => {
            cx.build(tfl::Reshape { input: item, shape: cx.dims(shape) }, with_length(1))
        }
        None => cx.build(tfl::ExpandDims { input: item, dim: cx.i32s(&[], [0]) }, with_length(1)),
    };
    let set = op.0.view::<tf::TensorListSetItem>();
    if set.is_some() && [length, sizes[0]] == [1, 1] {
        return replace(row);
    }
    if sizes[1..].contains(&DYNAMIC) {
        let shape = prepended(cx, length_of(cx, list)?, sizes_of(cx, item, rank), rank);
        list = cx.build(tfl::BroadcastTo { input: list, shape }, with_length(length));
    }
    let Some(set) = set else { return replace(joined(cx, [list, row], ty)) };
    let index = as_vector(cx, set.index);
    if set.resize_if_index_out_of_bounds {
        list = lengthened(cx, list, cx.binary(BinaryFn::Add, index, one)?, ty.clone())?;
    }
    let start_indices = prepended(cx, index, cx.dims(&vec![0; rank]), rank);
    replace(cx.build(tfl::DynamicUpdateSlice { operand: list, update: row, start_indices }, ty))
}

/// `list` with rows of zeros after it, so that it has at least `wanted`.
fn lengthened(cx: &Cx<'_>, list: Value, wanted: Value, ty: Type) -> Attempt<Value> {
    let (rank, missing) =
        (cx.rank(list)? - 1, cx.binary(BinaryFn::Sub, wanted, length_of(cx, list)?)?);
    let missing = cx.binary(BinaryFn::Max, missing, cx.dims(&[0]))?;
    let item_sizes = match &cx.sizes(list)?[1..] {
        item if item.contains(&DYNAMIC) => cx.slice(sizes_of(cx, list, rank + 1), &[1], &[rank])?,
        item => cx.dims(item),
    };
    let zeros =
        tfl::Fill { dims: prepended(cx, missing, item_sizes, rank), input: zero_of(cx, list)? };
    let zeros = cx.build(zeros, ty.with_shape(&concat(&[&[DYNAMIC], &cx.sizes(list)?[1..]])));
    Ok(joined(cx, [list, zeros], ty))
}
