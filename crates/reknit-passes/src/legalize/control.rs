//! Loops and branches. Their regions move to the builtin op as they are.

use reknit_ir::{Attrs, BlockId, Body, IntoOp, OpKind, Type, Values};
use reknit_rewrite::{Editor, Env, Replacement, RuleName};
use reknit_runtimes::{Node, xnnpack};

use super::expr::Expr;
use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![legalize_while, legalize_if, legalize_case];

/// Builds `new` with these regions, and with results of the types of `like`.
pub(super) fn with_regions(
    cx: &Cx<'_>,
    new: impl IntoOp,
    regions: [BlockId; 2],
    like: &[Value],
) -> Values {
    cx.build_all(Op { regions: regions.into(), ..new.into_op() }, like.iter().map(|&it| cx.ty(it)))
}

/// `while` → `while`.
fn legalize_while(cx: &Cx<'_>, op: Match<hlo::While>) -> Rewrite {
    let Op { regions, results, .. } = &cx.body()[op.id];
    let new = tfl::While { input: op.view.values, is_stateless: false };
    Ok(Replacement(with_regions(cx, new, [regions[0], regions[1]], results)))
}

/// `if` → `if`.
fn legalize_if(cx: &Cx<'_>, op: Match<hlo::If>) -> Rewrite {
    let Op { regions, results, .. } = &cx.body()[op.id];
    Ok(Replacement(with_regions(cx, tfl::If { cond: op.pred }, [regions[0], regions[1]], results)))
}

/// `case` → an `if` for each branch but the last, which any other index takes.
fn legalize_case(cx: &Cx<'_>, op: Match<hlo::Case>) -> Rewrite {
    /// Regions may not nest much deeper than this in a file.
    const MAX_BRANCHES: usize = 100;
    let (old, index) = (&cx.body()[op.id], Expr::plain(cx, op.index)?);
    require!(
        (1..=MAX_BRANCHES).contains(&old.regions.len()),
        "it has no branch, or over {MAX_BRANCHES}"
    );
    Ok(Replacement(branch_from(index, 0, old)?))
}

/// Runs the branch of `case` that `index` names, given that it names none before `first`.
fn branch_from(index: Expr<'_>, first: usize, case: &Op) -> Attempt<Values> {
    let (cx, own) = (index.cx(), case.regions[first]);
    let (is_other, rest) = match case.regions[first + 1..] {
        // A lone branch is always taken, so the other side needs only the right types.
        [] => {
            let zero = |&it: &Value| cx.broadcast_to(cx.scalar(it, 0.0)?, &cx.shape(it)?);
            (index.ne(index), cx.build_region(&[], |_| case.results.iter().map(zero).collect())?)
        }
        [last] => (index.ne(first as i64), last),
        _ => {
            (index.ne(first as i64), cx.build_region(&[], |_| branch_from(index, first + 1, case))?)
        }
    };
    Ok(with_regions(cx, tfl::If { cond: is_other.value }, [rest, own], &case.results))
}

/// A result that its region does not compute for that place alone → a copy of it.
pub(super) const COPY: RuleName = RuleName("copy_region_result");

/// LiteRT lets a subgraph's inputs and outputs share memory with those of its op. A loop that swaps
/// two values would then overwrite one, so such a result needs a tensor of its own. So does a
/// constant that XNNPACK unpacks, even among the results of the model.
pub(super) fn copy_results(editor: &mut Editor<'_>, _: &dyn Env) {
    copy_unless(editor, Body::ENTRY, is_written);
    if editor.body().block_count() == 1 {
        return;
    }
    for id in editor.body().walk(Body::ENTRY) {
        let Op { kind, regions, .. } = &editor.body()[id];
        let is_loop = *kind == tfl::While::KIND;
        if is_loop || *kind == tfl::If::KIND {
            for region in regions.clone().into_iter().skip(is_loop.into()) {
                copy_unless(editor, region, is_own);
            }
        }
    }
}

/// Copies each result of `region` that is not fit to be one as it is.
fn copy_unless(
    editor: &mut Editor<'_>,
    region: BlockId,
    is_fit: fn(&Editor<'_>, BlockId, usize) -> bool,
) {
    let Some(old) = editor.body().terminator(region) else { return };
    let mut values = editor.body()[old].operands.clone();
    let copies: Vec<_> = (0..values.len())
        .filter(|&at| !is_fit(editor, region, at))
        .filter_map(|at| Some((at, copier(&editor.body()[values[at]])?)))
        .collect();
    if copies.is_empty() || !editor.allows(COPY) {
        return;
    }
    editor.begin(COPY, [old]);
    for (at, kind) in copies {
        let ty = editor.body()[values[at]].clone();
        let copy = editor.insert(old, Op::new(kind, [values[at]], Attrs::default()), [ty]);
        values[at] = editor.body()[copy].results[0];
    }
    let terminator = editor.body()[old].with_operands(values);
    editor.insert(old, terminator, []);
    editor.replace(old, &[]);
}

/// An op that copies a tensor of any shape, and needs no other operand.
fn copier(ty: &Type) -> Option<OpKind> {
    [tfl::Cast::KIND, tfl::Bitcast::KIND].into_iter().find(|it| it.kernel.version(ty).is_some())
}

/// Whether a result of `region` is computed there for that place alone, or stays in its place.
fn is_own(editor: &Editor<'_>, region: BlockId, at: usize) -> bool {
    let (body, results) = (editor.body(), editor.body().results(region));
    let value = results[at];
    let is_computed = editor.uses().def(value).is_some_and(|it| body.block_of(it) == Some(region));
    body.arguments(region).get(at) == Some(&value)
        || is_computed && !results[..at].contains(&value) && is_written(editor, region, at)
}

/// Whether every runtime runs the op that gives a result of `region`, if an op gives it.
fn is_written(editor: &Editor<'_>, region: BlockId, at: usize) -> bool {
    let (body, uses) = (editor.body(), editor.uses());
    let node = uses.def(body.results(region)[at]).and_then(|id| Node::new(body, uses, &body[id]));
    !node.is_some_and(|node| xnnpack::is_left_unwritten(&node))
}
