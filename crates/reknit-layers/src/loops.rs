//! Loops at run time, for algorithms whose number of steps is not known before.

use reknit_ir::IntoOp;

use crate::prelude::*;

/// Replaces `state` by what `step` makes of it, while `holds` gives a true scalar. A step keeps the types.
pub fn repeat_while<'a, const N: usize>(
    state: [Expr<'a>; N],
    holds: impl FnOnce([Expr<'a>; N]) -> Expr<'a>,
    step: impl FnOnce([Expr<'a>; N]) -> [Expr<'a>; N],
) -> Attempt<[Expr<'a>; N]> {
    let cx = state[0].cx();
    let types = state.map(|part| cx.ty(part.value));
    let parts = |values: &[Value]| std::array::from_fn(|at| Expr::new(cx, values[at]));
    let condition = cx.build_region(&types, |old| Ok([holds(parts(old)).value][..].into()))?;
    let body = cx.build_region(&types, |old| {
        Ok(step(parts(old)).iter().zip(&types).map(|(new, ty)| new.retyped(ty).value).collect())
    })?;
    let input = state.iter().map(|part| part.value).collect();
    let the_loop = tfl::While { input, is_stateless: false }.into_op();
    Ok(parts(&cx.build_all(Op { regions: [condition, body].into(), ..the_loop }, types)))
}
