//! What each op on a list does with its buffer and its length.

use reknit_ir::{HandleKind, Op, Type, Value, tf};
use reknit_rewrite::{Builder, Editor, TfBuilder};
use reknit_tensor::DType;

use super::{List, Lists, length_type};
use crate::{
    buffer::{BufferBuilder, buffer_type},
    functions,
};

/// `item` is the type of the items of the blank list that the op makes, if it makes one.
pub(super) fn replace(
    mut b: BufferBuilder<'_, '_>,
    op: &Op,
    item: Option<Type>,
    lists: &mut Lists,
) -> Result<(), String> {
    let (results, list) = match made(&b, op, item)? {
        Some((buffer, list)) => (vec![buffer], Some(list)),
        None if functions::is_identity(op) => (op.operands.to_vec(), None),
        None => {
            let found = op.operands.iter().find_map(|it| Some((*it, *lists.get(it)?)));
            let found = found.filter(|it| it.0 == op.operands[0] || !tf::is_list_op(op.kind));
            let (buffer, list) = found.ok_or_else(|| unknown(b.cursor.editor(), op))?;
            match changed(&b, op, buffer, list, lists)? {
                Some((results, list)) => (results, Some(list)),
                None => (read(&b, op, buffer, list)?, None),
            }
        }
    };
    lists.extend(list.map(|list| (results[0], list)));
    b.finish(&results)
}

fn unknown(editor: &Editor<'_>, op: &Op) -> String {
    let cause = match editor.uses().def(op.operands[0]) {
        Some(maker) => format!("`{}` gives no buffer", editor.body()[maker].kind),
        None => "it is an argument, whose capacity nothing tells".to_owned(),
    };
    format!("found {} on unknown tensor list: {cause}", op.kind)
}

/// The buffer of an op that makes a list.
fn made(
    b: &BufferBuilder<'_, '_>,
    op: &Op,
    item: Option<Type>,
) -> Result<Option<(Value, List)>, String> {
    let blank = |count| {
        let item = item.ok_or("unknown tensor list element shape")?;
        Ok::<_, String>(b.zeros(&buffer_type(b.constant(count).ok().as_ref(), &item)?))
    };
    let (buffer, length, is_full) = if let Some(it) = op.view::<tf::EmptyTensorList>() {
        (blank(it.max_num_elements)?, b.tf_dims(&[0]), false)
    } else if let Some(it) = op.view::<tf::TensorListReserve>() {
        (blank(it.num_elements)?, b.tf_reshape(it.num_elements, &[1]), true)
    } else if let Some(tf::TensorListFromTensor { tensor, .. }) = op.view() {
        let ty = b.ty(tensor);
        let Some(&[count, ..]) = ty.static_shape() else {
            return Err("TensorListFromTensorOp input has unknown shape, or is a scalar".into());
        };
        (b.build_plain(tf::Identity::KIND, &[tensor], ty), b.tf_dims(&[count]), true)
    } else {
        return Ok(None);
    };
    Ok(Some((buffer, List { length, is_full })))
}

/// The results of an op whose first one is a new list.
fn changed(
    b: &BufferBuilder<'_, '_>,
    op: &Op,
    buffer: Value,
    mut list: List,
    lists: &Lists,
) -> Result<Option<(Vec<Value>, List)>, String> {
    let mut step = |kind, verb| {
        if list.is_full {
            return Err(format!("cannot {verb} on a fixed-size tensor list"));
        }
        let one = b.tf_dims(&[1]);
        list.length = b.build_plain(kind, &[list.length, one], length_type());
        Ok(list.length)
    };
    let results = if let Some(tf::TensorListPushBack { tensor, .. }) = op.view() {
        let row = b.as_row(buffer, tensor)?;
        let longer = b.with_row(buffer, lists[&buffer].length, row);
        step(tf::AddV2::KIND, "push")?;
        vec![longer]
    } else if op.kind == tf::TensorListPopBack::KIND {
        // Each list needs a buffer value of its own, by which its length is found.
        let shorter = b.build_plain(tf::Identity::KIND, &[buffer], b.ty(buffer));
        let last = step(tf::Sub::KIND, "pop")?;
        vec![shorter, b.item(shorter, last)]
    } else if let Some(it) = op.view::<tf::TensorListSetItem>() {
        if it.resize_if_index_out_of_bounds {
            return Err("a buffer cannot grow, as `resize_if_index_out_of_bounds` asks".into());
        }
        let (index, row) = (b.tf_reshape(it.index, &[1]), b.as_row(buffer, it.item)?);
        vec![b.with_row(buffer, index, row)]
    } else if let Some(it) = op.view::<tf::TensorListScatterIntoExistingList>() {
        if !list.is_full {
            return Err("cannot scatter into a tensor list whose length is not fixed".into());
        }
        vec![b.scatter(tf::TensorScatterUpdate::KIND, [buffer, it.indices, it.tensor])?]
    } else if [tf::AddN::KIND, tf::ZerosLike::KIND].contains(&op.kind) {
        if !op.operands.iter().all(|it| lists.contains_key(it) && b.ty(*it) == b.ty(buffer)) {
            return Err("the tensor lists that are added here are not all of one shape".into());
        }
        vec![b.build_plain(op.kind, &op.operands, b.ty(buffer))]
    } else {
        return Ok(None);
    };
    if !b.ty(op.results[0]).is_handle(HandleKind::Variant) {
        return Err("this must give a tensor list".into());
    }
    Ok(Some((results, list)))
}

/// The results of an op that only looks at a list.
fn read(
    b: &BufferBuilder<'_, '_>,
    op: &Op,
    buffer: Value,
    list: List,
) -> Result<Vec<Value>, String> {
    let sizes = b.shape_of(buffer);
    let result = if let Some(tf::TensorListGetItem { index, .. }) = op.view() {
        let index = b.tf_reshape(index, &[1]);
        b.item(buffer, index)
    } else if let Some(tf::TensorListGather { indices, .. }) = op.view() {
        b.gather(buffer, indices)?
    } else if op.kind == tf::TensorListLength::KIND {
        if list.is_full { b.i32_scalar(sizes[0]) } else { b.tf_reshape(list.length, &[]) }
    } else if op.kind == tf::TensorListElementShape::KIND {
        let dtype = b.ty(op.results[0]).dtype().unwrap_or(DType::I32);
        b.tf_sizes(dtype, &[sizes.len() - 1], &sizes[1..])
    } else if op.kind == tf::TensorListStack::KIND {
        b.prefix(buffer, list.length)
    } else if op.kind == tf::TensorListConcatV2::KIND && list.is_full {
        return b.joined(buffer);
    } else {
        return Err(format!(
            "`{}` takes a tensor list, and cannot take its buffer instead",
            op.kind
        ));
    };
    Ok(vec![result])
}
