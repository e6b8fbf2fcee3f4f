//! Running totals along an axis, and the differences that undo them.

use crate::{arithmetic::log_add_exp, prelude::*, reductions::Extreme};

pub fn cumulative_sum(x: Expr<'_>, axis: usize) -> Expr<'_> {
    let axis = x.cx().i32s(&[], [axis as i64]);
    x.infer(tfl::Cumsum { input: x.value, axis, exclusive: false, reverse: false })
}

/// The running totals under an associative function. Each step doubles the run that an element covers.
pub(crate) fn scan<'a>(
    x: Expr<'a>,
    axis: usize,
    combine: impl Fn(Expr<'a>, Expr<'a>) -> Expr<'a>,
) -> Attempt<Expr<'a>> {
    let step = |x: Expr<'a>, run: Size<'a>| {
        let rest = x.size(axis) - run;
        let extended = combine(x.narrow(axis, 0, rest), x.narrow(axis, run, rest));
        Expr::concat(&[x.narrow(axis, 0, run), extended], axis)
    };
    if let Some(length) = x.size(axis).known() {
        let runs = (0..).map(|steps| 1_i64 << steps).take_while(|&run| run < length);
        return Ok(runs.fold(x, |x, run| step(x, run.into())));
    }
    let [_, totals] = loops::repeat_while(
        [Expr::scalar(x.cx(), DType::I32, 1.0), x],
        |[run, x]| run.lt(x.size(axis)),
        |[run, x]| [run * 2, step(x, Size::of_element(run))],
    )?;
    Ok(totals)
}

pub fn cumulative_product(x: Expr<'_>, axis: usize) -> Attempt<Expr<'_>> {
    scan(x, axis, |a, b| a * b)
}

/// Which elements a running total covers.
#[derive(Clone, Copy)]
pub struct Coverage {
    /// Those after its own place, and not those before.
    pub is_reversed: bool,
    /// It leaves out the element at its own place.
    pub is_exclusive: bool,
}

impl Coverage {
    /// The running totals, from the inclusive ones that `totals` gives. That of no elements is `neutral`.
    pub fn totals<'a>(
        self,
        x: Expr<'a>,
        axis: usize,
        neutral: i64,
        totals: fn(Expr<'a>, usize) -> Attempt<Expr<'a>>,
    ) -> Attempt<Expr<'a>> {
        let reversed: &[usize] = if self.is_reversed { &[axis] } else { &[] };
        let mut x = x.flip(reversed);
        if self.is_exclusive {
            x = x.pad_axis(axis, [1, -1].map(Size::from), neutral);
        }
        Ok(totals(x, axis)?.flip(reversed))
    }
}

/// The running extremes, and the index at which each last occurred.
pub fn cumulative_extreme(x: Expr<'_>, axis: usize, extreme: Extreme) -> Attempt<[Expr<'_>; 2]> {
    let values = scan(x, axis, |a, b| extreme.of_pair(a, b))?;
    let positions = x.indices_along(axis);
    Ok([values, scan(x.eq(values).select(positions, 0), axis, Expr::max)?])
}

/// `log` of the running sums of `eˣ`, without overflow.
pub fn cumulative_log_sum_exp(x: Expr<'_>, axis: usize) -> Attempt<Expr<'_>> {
    scan(x, axis, |a, b| log_add_exp(a, b, 1.0))
}

/// All elements along `axis` but the last, and all but the first.
pub fn neighbours(x: Expr<'_>, axis: usize) -> [Expr<'_>; 2] {
    let first = x.size(axis).min(1);
    [Size::Static(0), first].map(|start| x.narrow(axis, start, x.size(axis) - first))
}

/// Each element along `axis` less the one before it. Of truth values, whether they differ.
pub fn differences(x: Expr<'_>, axis: usize) -> Expr<'_> {
    let [earlier, later] = neighbours(x, axis);
    if x.dtype() == DType::Bool { later.ne(earlier) } else { later - earlier }
}
