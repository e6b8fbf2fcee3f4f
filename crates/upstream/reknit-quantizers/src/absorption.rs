//! Ops take in the annotations around them, and so come to work on quantized values.

use reknit_ir::{Body, OpId};
use reknit_litert::propagation::{Absorption, Grid, is_float, is_quantized};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, RuleName};
use rustc_hash::FxHashSet;

use crate::{
    annotation::{CASTS, KeepsScale},
    noted,
};

/// `qcast(call(dcast(q)…))` → `call(q…)`, or for weights alone `call(x, dcast(w))` → `call(x, w)`.
pub(crate) const ABSORB_CALL: RuleName = RuleName("quantize_call");

/// `qcast(op(dcast(q)…))` → `op(q…)`, for an op that keeps the scale.
pub(crate) const ABSORB_MOVE: RuleName = RuleName("quantize_same_scale");

/// For an op whose floats are all annotated.
pub(crate) fn whole(editor: &Editor<'_>, op: &Op) -> Attempt<Absorption> {
    let body = editor.body();
    let operand = |(at, &value): (usize, &Value)| match is_float(&body[value]) {
        true => CASTS.source(editor, value).ok_or_else(|| blocked!("operand #{at} has no scale")),
        false => Ok(value),
    };
    let operands = op.operands.iter().enumerate().map(operand).collect::<Attempt<Vec<_>>>()?;
    let (mut results, mut quantizes) = (Vec::new(), Vec::new());
    for &result in op.results.iter().filter(|&&it| is_float(&body[it])) {
        let quantize = CASTS.sole_quantize(editor, result);
        let quantize = quantize.ok_or_else(|| blocked!("its result is needed in floats"))?;
        let ty = &body[body[quantize].results[0]];
        guard!(is_quantized(ty) && ty.shape() == body[result].shape());
        results.push((result, ty.clone()));
        quantizes.push(quantize);
    }
    guard!(*operands != *op.operands || !results.is_empty());
    Ok(Absorption { operands, results, quantizes })
}

/// For an op that stays in floats, but for the operands that are annotated.
pub(crate) fn operands_alone(editor: &Editor<'_>, op: &Op) -> Attempt<Absorption> {
    let operands: Vec<Value> =
        op.operands.iter().map(|&it| CASTS.source(editor, it).unwrap_or(it)).collect();
    require!(*operands != *op.operands, "its weights have no scale");
    Ok(Absorption { operands, results: Vec::new(), quantizes: Vec::new() })
}

/// Takes the step `rule` at the op `id`, and tells whether it may.
pub(crate) fn take(editor: &mut Editor<'_>, rule: RuleName, id: OpId, step: Absorption) -> bool {
    let is_allowed = editor.try_begin(rule, [id].into_iter().chain(step.quantizes.clone()));
    if is_allowed {
        step.apply(editor, id);
    }
    is_allowed
}

/// Quantizes ops that keep the scale, and gives them. With `calls`, only those that a chain of such
/// ops joins to one of the calls: elsewhere the casts would cost more than the integers save.
pub(crate) fn spread(
    editor: &mut Editor<'_>,
    keeps_scale: KeepsScale,
    calls: Option<&[OpId]>,
) -> Vec<OpId> {
    let mut left = editor.body().walk(Body::ENTRY);
    left.retain(|&it| keeps_scale(editor.body(), &editor.body()[it]));
    let mut joined: FxHashSet<OpId> = calls.unwrap_or_default().iter().copied().collect();
    let plan = |editor: &Editor<'_>, joined: &FxHashSet<OpId>, id: OpId| {
        let step = on_one_grid(editor, id)?;
        let is_joined = calls.is_none() || neighbours(editor, &step).any(|it| joined.contains(&it));
        require!(is_joined, "no quantized layer is next to it");
        Ok(step)
    };
    let mut done = Vec::new();
    loop {
        let before = done.len();
        left.retain(|&id| {
            let step = plan(editor, &joined, id);
            let is_taken = step.is_ok_and(|it| take(editor, ABSORB_MOVE, id, it));
            if is_taken {
                joined.insert(id);
                done.push(id);
            }
            !is_taken
        });
        if done.len() == before {
            break;
        }
        // A chain may grow in either direction.
        left.reverse();
    }
    for id in left {
        let miss = plan(editor, &joined, id);
        noted(editor, ABSORB_MOVE, id, miss);
    }
    done
}

fn on_one_grid(editor: &Editor<'_>, id: OpId) -> Attempt<Absorption> {
    let (body, op) = (editor.body(), &editor.body()[id]);
    guard!(op.operands.iter().any(|&it| CASTS.source(editor, it).is_some()));
    let step = whole(editor, op)?;
    let types =
        step.operands.iter().map(|&it| &body[it]).chain(step.results.iter().map(|it| &it.1));
    let grids: Vec<Grid> = types.filter_map(Grid::of).collect();
    require!(grids.iter().all(|it| it.axis.is_none()), "it has a scale for each channel");
    require!(grids.windows(2).all(|it| it[0] == it[1]), "its values differ in their scales");
    Ok(step)
}

/// The ops that give the quantized operands, and those that take the quantized results.
fn neighbours(editor: &Editor<'_>, step: &Absorption) -> impl Iterator<Item = OpId> {
    let (body, uses) = (editor.body(), editor.uses());
    let users = step.quantizes.iter().flat_map(move |&it| uses.users(body[it].results[0]));
    step.operands.iter().filter_map(|&it| uses.def(it)).chain(users.copied())
}
