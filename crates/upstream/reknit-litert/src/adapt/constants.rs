//! How constants are stored. These passes undo what the rule driver does, so they go without it.

use reknit_ir::{Body, OpId, Traits};
use reknit_passes::prelude::*;
use reknit_rewrite::{Action, Editor, Env, Pass, RuleName};
use reknit_tensor::Tensor;
use rustc_hash::FxHashSet;

pub(crate) static UNFOLD_SPLATS: Pass = Pass {
    name: "unfold-large-splat-constant",
    summary: "Fills large constants of one value at run time, to keep them out of the file.",
    action: Action::Custom(unfold_splats),
    steps: &[UNFOLD],
    ..Pass::PLAIN
};

pub(crate) static SPLIT_STATES: Pass = Pass {
    name: "tfl-split-merged-operands",
    summary: "Gives each state of each recurrent layer a tensor of its own.",
    action: Action::Custom(split_states),
    steps: &[SPLIT],
    ..Pass::PLAIN
};

/// A large splat → a `fill`.
const UNFOLD: RuleName = RuleName("splat_to_fill");
/// A constant that several ops use as their state → a copy for each.
const SPLIT: RuleName = RuleName("split_shared_state");
const MIN_UNFOLDED_BITS: usize = 1_000_000;

/// A large splat → `fill(shape, scalar)`.
fn unfold_splats(editor: &mut Editor<'_>, _: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        let op = &editor.body()[id];
        let Some(splat) = op.constant().and_then(|it| it.literal()).cloned() else { continue };
        let (dtype, ty) = (splat.dtype(), editor.body()[op.results[0]].clone());
        let can_fill = matches!(
            ty.dtype(),
            Some(DType::F16 | DType::F32 | DType::Bool | DType::I32 | DType::I64)
        );
        let is_large = splat.count().saturating_mul(dtype.bits() as usize) >= MIN_UNFOLDED_BITS;
        if !(splat.is_splat() && can_fill && is_large && editor.allows(UNFOLD)) {
            continue;
        }
        let Ok(scalar) = Tensor::from_bytes(dtype, &[], splat.stored_bytes().clone()) else {
            continue;
        };
        editor.begin(UNFOLD, [id]);
        let cursor = editor.before(id);
        let dims = cursor.dims_as(DType::I64, splat.shape());
        let input = cursor.build_constant(scalar);
        let fill = cursor.build(tfl::Fill { dims, input }, ty);
        editor.replace(id, &[fill]);
    }
}

/// A layer updates its state in place, so a state that is already taken → a copy of it.
fn split_states(editor: &mut Editor<'_>, _: &dyn Env) {
    let mut taken = FxHashSet::default();
    for id in editor.body().walk(Body::ENTRY) {
        let mut op = editor.body()[id].clone();
        let names = op.kind.operands.iter().enumerate().filter(|_| !op.is_pure());
        let states = names.filter(|(_, name)| name.ends_with("_state")).map(|(at, _)| at);
        let shared: Vec<usize> = states.filter(|&at| !taken.insert(op.operands[at])).collect();
        if shared.is_empty() || !editor.allows(SPLIT) {
            continue;
        }
        editor.begin(SPLIT, [id]);
        for at in shared {
            match copy_constant(editor, id, op.operands[at]) {
                Some(copy) => op.operands[at] = copy,
                None => editor.fail(id, "a shared state is not a constant".to_owned()),
            }
        }
        editor.try_replace_op(SPLIT, id, op);
    }
}

/// A copy of `value`, which is a constant or a dequantized one.
fn copy_constant(editor: &mut Editor<'_>, anchor: OpId, value: Value) -> Option<Value> {
    let mut op = editor.body()[editor.uses().def(value)?].clone();
    if op.kind == tfl::Dequantize::KIND {
        op.operands[0] = copy_constant(editor, anchor, op.operands[0])?;
    } else if !op.kind.is(Traits::CONSTANT) {
        return None;
    }
    let cursor = editor.before(anchor);
    Some(cursor.build(op, cursor.ty(value)))
}
