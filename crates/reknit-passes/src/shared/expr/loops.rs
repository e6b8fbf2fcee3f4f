//! Loops at run time, for algorithms whose number of steps is not known before.

use reknit_ir::IntoOp;

use super::{Expr, Size};
use crate::prelude::*;

/// Replaces `state` by what `step` makes of it, while `holds` gives a true scalar. A step keeps the types.
pub fn repeat_while<'a, const N: usize>(
    state: [Expr<'a>; N],
    holds: impl FnOnce([Expr<'a>; N]) -> Expr<'a>,
    step: impl FnOnce([Expr<'a>; N]) -> [Expr<'a>; N],
) -> Attempt<[Expr<'a>; N]> {
    let as_array = |parts: &[Expr<'a>]| std::array::from_fn(|at| parts[at]);
    let last =
        build_loop(&state, |old| holds(as_array(old)), |old| Ok(step(as_array(old)).to_vec()))?;
    Ok(as_array(&last))
}

/// Replaces `state` by what `step` makes of it, `count` times. `step` also gets the `i32` number of its turn.
pub fn repeat_counted<'a>(
    count: Size<'a>,
    state: &[Expr<'a>],
    step: impl FnOnce(Expr<'a>, &[Expr<'a>]) -> Vec<Expr<'a>>,
) -> Attempt<Vec<Expr<'a>>> {
    let [first, count] = [Size::Static(0), count].map(|it| it.scalar(state[0].cx(), DType::I32));
    let mut last = build_loop(
        &[&[first], state].concat(),
        |old| old[0].lt(count),
        |old| Ok([vec![old[0] + 1], step(old[0], &old[1..])].concat()),
    )?;
    Ok(last.split_off(1))
}

/// [`repeat_while`], for a state of any length.
pub fn build_loop<'a>(
    state: &[Expr<'a>],
    holds: impl FnOnce(&[Expr<'a>]) -> Expr<'a>,
    step: impl FnOnce(&[Expr<'a>]) -> Attempt<Vec<Expr<'a>>>,
) -> Attempt<Vec<Expr<'a>>> {
    let cx = state[0].cx();
    let types: Vec<_> = state.iter().map(|part| cx.ty(part.value)).collect();
    let parts = |values: &[Value]| values.iter().map(|&it| Expr::new(cx, it)).collect::<Vec<_>>();
    let condition = cx.build_region(&types, |old| Ok([holds(&parts(old)).value][..].into()))?;
    let body = cx.build_region(&types, |old| {
        Ok(step(&parts(old))?.iter().zip(&types).map(|(new, ty)| new.retyped(ty).value).collect())
    })?;
    let input = state.iter().map(|part| part.value).collect();
    let the_loop = tfl::While { input, is_stateless: false }.into_op();
    Ok(parts(&cx.build_all(Op { regions: [condition, body].into(), ..the_loop }, types)))
}
