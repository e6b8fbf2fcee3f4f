//! LiteRT's `while` fails on a value without elements, and a list that grows starts as one.

use reknit_ir::{BlockId, Body, DYNAMIC, OpId, Type};
use reknit_rewrite::{Editor, RuleName};
use rustc_hash::FxHashSet;

use crate::prelude::*;

/// A loop that is handed a tensor without rows → one that carries it with a row before the first.
pub(super) const SPARE: RuleName = RuleName("carry_spare_row");

pub(super) fn run(editor: &mut Editor<'_>) {
    visit(editor, Body::ENTRY, &mut FxHashSet::default());
}

/// `unpadded` holds the values that loops have given up, which may still have no rows.
fn visit(editor: &mut Editor<'_>, block: BlockId, unpadded: &mut FxHashSet<Value>) {
    for id in editor.body().ops(block).collect::<Vec<_>>() {
        let op = editor.body()[id].clone();
        for at in (0..op.operands.len()).filter(|_| op.kind == tfl::While::KIND) {
            let length =
                |value: Value| editor.body()[value].shape().and_then(|it| it.first().copied());
            let may_be_empty =
                length(op.operands[at]) == Some(0) || unpadded.contains(&op.operands[at]);
            if may_be_empty && length(op.results[at]) == Some(DYNAMIC) {
                unpadded.extend(carry_padded(editor, id, at).into_iter().flatten());
            }
        }
        op.regions.into_iter().for_each(|region| visit(editor, region, unpadded));
    }
}

/// Gives the values that take the place of the loop's own.
fn carry_padded(editor: &mut Editor<'_>, id: OpId, at: usize) -> Option<Vec<Value>> {
    let (body, op) = (editor.body(), editor.body()[id].clone());
    let ty = body[op.results[at]].clone();
    let after = body.ops(body.block_of(id)?).skip_while(|&it| it != id).nth(1)?;
    let inner =
        |&region: &BlockId| Some((*body.arguments(region).get(at)?, body.ops(region).next()?));
    let mut carriers: Vec<(Value, OpId)> = op.regions.iter().map(inner).collect::<Option<_>>()?;
    carriers.push((op.results[at], after));
    let end = body.terminator(op.regions[1]).filter(|&it| at < body[it].operands.len())?;
    editor.try_begin(SPARE, [id]).then_some(())?;
    let unpad = |(padded, anchor): (Value, OpId)| {
        let users = editor.operand_uses(padded);
        let rows = without_first_row(&editor.before(anchor), padded, &ty);
        users.into_iter().for_each(|(user, at)| editor.set_operand(user, at, rows));
        rows
    };
    let unpadded = carriers.into_iter().map(unpad).collect();
    for user in [id, end] {
        let rows = editor.body()[user].operands[at];
        let padded = with_first_row(&editor.before(user), rows, &ty);
        editor.set_operand(user, at, padded);
    }
    Some(unpadded)
}

/// A constant of this shape: `first`, and `rest` in all other places.
fn leading(builder: &impl Builder, shape: &[usize], first: i64, rest: i64) -> Value {
    let values = (0..count(shape)).map(|at| if at == 0 { first } else { rest });
    builder.i32s(shape, values)
}

fn rank(ty: &Type) -> usize {
    ty.shape().map_or(0, <[_]>::len)
}

fn with_first_row(builder: &impl Builder, input: Value, ty: &Type) -> Value {
    let padding = leading(builder, &[rank(ty), 2], 1, 0);
    builder.build(tfl::Pad { input, padding }, ty.clone())
}

fn without_first_row(builder: &impl Builder, input: Value, ty: &Type) -> Value {
    let (begin, size) =
        (leading(builder, &[rank(ty)], 1, 0), leading(builder, &[rank(ty)], -1, -1));
    builder.build(tfl::Slice { input, begin, size }, ty.clone())
}
