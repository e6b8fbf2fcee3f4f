//! The reshapes and concatenations around matrix products.

use reknit_ir::Values;
use reknit_passes::{import::stablehlo::build, prelude::*};
use reknit_tensor::DotDims;

pub(super) const RULES: &[Rule] =
    rules![generalize_dot, remove_reshapes_around_dot, batch_reshaped_dot, join_dots];

/// `dot` → `dot_general`.
fn generalize_dot(cx: &Cx<'_>, op: Match<hlo::Dot>) -> Rewrite {
    let hlo::Dot { lhs, rhs, precision_config } = op.view;
    let dot_dimension_numbers = hlo::Dot::dimensions(cx.rank(lhs)?);
    let dot = hlo::DotGeneral { lhs, rhs, dot_dimension_numbers, precision_config };
    replace(cx.build(dot, cx.ty(op.result)))
}

/// `reshape(dot_general(reshape(x), y))` → `dot_general(x, y)`, if only the rows were reshaped.
fn remove_reshapes_around_dot(cx: &Cx<'_>, op: Match<hlo::Reshape>) -> Rewrite {
    let dot = cx.def::<hlo::DotGeneral>(op.operand)?;
    let lhs = cx.def::<hlo::Reshape>(dot.lhs)?.operand;
    cx.require_one_user(dot.result)?;
    let (old, new, dims) = (cx.shape(dot.lhs)?, cx.shape(lhs)?, &dot.dot_dimension_numbers);
    let (batch, depth) = (dims.lhs_batch.len(), dims.lhs_contracting.len());
    let last = |rank: usize| (rank.saturating_sub(depth)..rank).collect::<Dims>();
    guard!(shape::is_identity(&dims.lhs_batch) && dims.lhs_contracting == last(old.len()));
    let dims = DotDims { lhs_contracting: last(new.len()), ..dims.clone() };
    require!(
        new.len() >= batch + depth
            && dims.result_shape(&new, &cx.shape(dot.rhs)?).ok() == Some(cx.shape(op.result)?),
        "the reshapes change more than the rows"
    );
    let dot = hlo::DotGeneral { lhs, dot_dimension_numbers: dims, ..dot.view };
    replace(cx.build(dot, cx.ty(op.result)))
}

/// `dot_general(x, reshape(y))` → `dot_general(x, y)`, if both have a batch of one.
fn batch_reshaped_dot(cx: &Cx<'_>, op: Match<hlo::DotGeneral>) -> Rewrite {
    let rhs = cx.def::<hlo::Reshape>(op.rhs)?.operand;
    let dims = &op.dot_dimension_numbers;
    guard!(matches!(cx.shape(op.lhs)?[..], [1, _, _]) && cx.rank(op.rhs)? == 2);
    guard!(dims.lhs_batch.is_empty() && dims.lhs_contracting[..] == [2]);
    guard!(cx.shape(rhs)? == concat(&[&[1], &cx.shape(op.rhs)?]));
    let dot_dimension_numbers = DotDims {
        lhs_batch: dims![0],
        rhs_batch: dims![0],
        lhs_contracting: dims![2],
        rhs_contracting: dims![dims.rhs_contracting[0] + 1],
    };
    replace(cx.build(hlo::DotGeneral { rhs, dot_dimension_numbers, ..op.view }, cx.ty(op.result)))
}

/// `concatenate(dot_general(a, b), dot_general(c, d))` → one product of concatenations.
fn join_dots(cx: &Cx<'_>, op: Match<hlo::Concatenate>) -> Rewrite {
    let dots = op.inputs.iter().map(|&input| cx.def::<hlo::DotGeneral>(input));
    let dots = dots.collect::<Attempt<Vec<_>>>()?;
    guard!(dots.len() > 1);
    let first = &dots[0];
    for dot in &dots {
        guard!(cx.body()[dot.id].attrs == cx.body()[first.id].attrs);
        guard!(cx.ty(dot.result).element() == cx.ty(op.result).element());
        cx.require_one_user(dot.result)?;
    }
    let dims = &first.dot_dimension_numbers;
    let lhs_axes = concat(&[&dims.lhs_batch, &dims.lhs_free(cx.shape(first.lhs)?.len())]);
    let rhs_free = dims.rhs_free(cx.shape(first.rhs)?.len());
    let lhs_axis = lhs_axes.get(op.dimension);
    let rhs_axis = match op.dimension.checked_sub(lhs_axes.len()) {
        Some(free) => rhs_free.get(free),
        None => dims.rhs_batch.get(op.dimension),
    };
    let join = |operands: Values, axis: Option<&usize>| {
        let Some(&axis) = axis else {
            require!(operands.iter().all(|&it| it == operands[0]), "they share no operand");
            return Ok(operands[0]);
        };
        build::concatenate(cx, operands, axis)
    };
    let lhs = join(dots.iter().map(|dot| dot.lhs).collect(), lhs_axis)?;
    let rhs = join(dots.iter().map(|dot| dot.rhs).collect(), rhs_axis)?;
    replace(cx.build(hlo::DotGeneral { lhs, rhs, ..first.view.clone() }, cx.ty(op.result)))
}
