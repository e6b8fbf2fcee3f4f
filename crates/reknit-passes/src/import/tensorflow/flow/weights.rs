//! A recurrent cell cuts its weights apart in every turn, which can be done once they are constants.

use reknit_rewrite::Replacement;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![fold_split_constant];

reknit_ir::families! {
    Splitting = |kind| [tf::Split::KIND, tf::SplitV::KIND, tf::Unpack::KIND].contains(&kind);
}

/// The parts of a constant → constants.
fn fold_split_constant(cx: &Cx<'_>, op: Match<Splitting>) -> Rewrite {
    let (whole, axis) = match op.operands[..] {
        [axis, whole] | [whole, _, axis] => (whole, cx.axis(axis, whole)?),
        _ => {
            let tf::Unpack { input, axis, .. } = op.0.view().ok_or(NoMatch)?;
            (input, shape::axis(axis, cx.rank(input)?).ok_or(NoMatch)?)
        }
    };
    guard!(cx.is_plain_constant(whole));
    let mut sizes = cx.shape(whole)?;
    let (length, mut starts) = (sizes[axis], Dims::from_elem(0, sizes.len()));
    let part = |&result: &Value| {
        let shape = cx.shape(result)?;
        sizes[axis] = if shape.len() == sizes.len() { shape[axis] } else { 1 };
        guard!(starts[axis] + sizes[axis] <= length && count(&shape) == count(&sizes));
        let slice = cx.slice(whole, &starts, &sizes)?;
        starts[axis] += sizes[axis];
        cx.reshape(slice, &shape)
    };
    Ok(Replacement(op.results.iter().map(part).collect::<Attempt<_>>()?))
}
