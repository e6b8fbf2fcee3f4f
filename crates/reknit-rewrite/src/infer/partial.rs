//! The ops that tell something of their results' shapes even if their operands' are not static.

use reknit_ir::{Body, DYNAMIC, Op, Value, tf, tfl};
use reknit_tensor::{Dims, dims, shape::concat};

use super::Known;

/// The sizes of the first results of `op`, of which some may be dynamic.
pub fn partial_shapes(body: &Body, op: &Op, known: Known<'_>) -> Option<Vec<Dims>> {
    if tf::is_list_op(op.kind) {
        return stacked_list(body, op, known);
    }
    if let Some(lstm) = op.view::<tfl::UnidirectionalSequenceLstm>() {
        let (steps, state) =
            (body[lstm.input].shape()?, body[lstm.input_activation_state].shape()?);
        return Some(vec![concat(&[steps.get(..2)?, state.get(1..2)?])]);
    }
    ["tf.Identity", "tf.Cast"].contains(&op.kind.name).then_some(())?;
    Some(vec![body[*op.operands.first()?].shape()?.into()])
}

/// An op on a list that has been given the type of the tensor whose rows are its items.
fn stacked_list(body: &Body, op: &Op, known: Known<'_>) -> Option<Vec<Dims>> {
    let sizes = |value: Value| body[value].shape().filter(|_| body[value].handle().is_none());
    let number = |value| known(value)?.splat_value().filter(|it| *it >= 0.0).map(|it| it as usize);
    let with_length = |length: usize| Some(concat(&[&[length], sizes(op.results[0])?.get(1..)?]));
    let list = || sizes(op.operands[0])?.split_first().map(|(&length, item)| (length, item));
    let changed = |change: fn(usize) -> Option<usize>| {
        with_length(Some(list()?.0).filter(|&it| it != DYNAMIC).and_then(change)?)
    };
    Some(vec![match op.kind.name.trim_start_matches("tf.TensorList") {
        "tf.EmptyTensorList" => with_length(0)?,
        "Reserve" | "Resize" => with_length(number(op.operands[1])?)?,
        "FromTensor" => sizes(op.results[0]).and(sizes(op.operands[0]))?.into(),
        "Stack" => sizes(op.operands[0])?.into(),
        "Length" => dims![],
        "GetItem" => list()?.1.into(),
        "Gather" => concat(&[sizes(op.operands[1])?, list()?.1]),
        "PushBack" => changed(|it| Some(it + 1))?,
        "PopBack" => {
            let rest = changed(|it| it.checked_sub(1)).or(with_length(DYNAMIC))?;
            return Some(vec![rest, list()?.1.into()]);
        }
        "ConcatV2" => {
            let (length, (&rows, rest)) = (list()?.0, list()?.1.split_first()?);
            let all = if [length, rows].contains(&DYNAMIC) { DYNAMIC } else { length * rows };
            return Some(vec![concat(&[&[all], rest]), dims![length]]);
        }
        "SetItem" if op.view::<tf::TensorListSetItem>()?.resize_if_index_out_of_bounds => {
            with_length(list()?.0.max(number(op.operands[1])?.saturating_add(1)))?
        }
        "SetItem" => changed(Some)?,
        _ => return None,
    }])
}
