//! Loops and branches. Their regions move to the builtin op as they are.

use reknit_ir::{BlockId, IntoOp, Values};
use reknit_rewrite::Replacement;

use crate::{prelude::*, shared::expr::Expr};

pub const RULES: &[Rule] = rules![legalize_while, legalize_if, legalize_case];

/// Builds `new` with these regions, and with results of the types of `like`.
fn with_regions(cx: &Cx<'_>, new: impl IntoOp, regions: [BlockId; 2], like: &[Value]) -> Values {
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
