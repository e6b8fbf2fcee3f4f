//! Sequences of tensors, which LiteRT does not have.
//!
//! An op that makes one is not lowered. An op that reads one looks at how it was made, and so leaves the
//! makers without users.

use super::{movement, name_of, node, prelude::*};

/// The ops that give a sequence.
pub(super) const MAKERS: [&str; 4] =
    ["SequenceConstruct", "SequenceEmpty", "SequenceInsert", "SplitToSequence"];
pub(super) const LIMITS: &str = "LiteRT has no sequences; reknit converts one only if no loop or branch carries it, \
    and its items are joined or taken by constant indices";
/// A sequence is looked at anew for each item that is taken, and recursively.
const MAX_ITEMS: usize = 256;

lowerings! {
    "SequenceAt" => |node| {
        let items = items(node, 0)?;
        items[position(node, 1, items.len())?.min(items.len().checked_sub(1).ok_or(NoMatch)?)]
    },
    "SequenceLength" => |node| Size::from(items(node, 0)?.len()).scalar(node.cx, DType::I64),
    "ConcatFromSequence" => |node| {
        let items = items(node, 0)?;
        let rank = items.first().ok_or_else(|| blocked!("its sequence is empty"))?.rank();
        if node.flag("new_axis")? { Expr::stack(&items, node.axis(0, rank + 1)?) } else { Expr::concat(&items, node.axis(0, rank)?) }
    },
}

fn maker(cx: &Cx<'_>, sequence: Value) -> Option<Op> {
    cx.maker(sequence).filter(|op| MAKERS.contains(&name_of(op)))
}

/// Whether a value of a pending type is a sequence, all of whose tensors have their types.
pub(super) fn is_ready(cx: &Cx<'_>, value: Value) -> bool {
    let mut pending = vec![value];
    for _ in 0..MAX_ITEMS {
        let Some(sequence) = pending.pop() else { return true };
        let Some(op) = maker(cx, sequence) else { return false };
        pending.extend(op.operands.into_iter().filter(|&operand| cx.ty(operand).is_pending()));
    }
    false
}

/// An operand that is a position among `length` items, or just after them.
fn position(node: &Node<'_>, at: usize, length: usize) -> Attempt<usize> {
    let written = node.size(at)?.require_static()?;
    if written == length as i64 {
        Ok(length)
    } else {
        node::axis(written, length).map_err(|_| blocked!("it has no item {written}"))
    }
}

fn items<'a>(user: &Node<'a>, at: usize) -> Attempt<Vec<Expr<'a>>> {
    let op = user.operand(at).and_then(|sequence| maker(user.cx, sequence));
    let node = Node::new(
        user.cx,
        op.ok_or_else(|| blocked!("its input is no sequence"))?,
        Default::default(),
    );
    match node.name() {
        "SequenceInsert" => {
            let mut items = items(&node, 0)?;
            let at = if node.operand(2).is_some() {
                position(&node, 2, items.len())?
            } else {
                items.len()
            };
            items.insert(at, node.input(1)?);
            Ok(items)
        }
        "SplitToSequence" => parts(&node),
        _ => node.inputs_from(0),
    }
}

fn parts<'a>(node: &Node<'a>) -> Attempt<Vec<Expr<'a>>> {
    let (x, lengths) = (node.input(0)?, node.optional_input(1)?);
    let axis = node.axis(0, x.rank())?;
    if lengths.is_some_and(|lengths| lengths.rank() > 0) {
        return Ok(movement::split(x, axis, &node.sizes(1)?));
    }
    let length = if lengths.is_some() { node.size(1)? } else { Size::Static(1) };
    let count = x.size(axis).ceil_div(length).require_static()? as usize;
    require!(count <= MAX_ITEMS, "its sequence has over {MAX_ITEMS} items");
    let parts = movement::split(x, axis, &movement::even_lengths(x.size(axis), length, count));
    if lengths.is_some() || node.or("keepdims", true)? {
        return Ok(parts);
    }
    Ok(parts.into_iter().map(|part| part.squeeze(&[axis])).collect())
}
