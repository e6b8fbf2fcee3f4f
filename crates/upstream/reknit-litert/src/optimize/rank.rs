//! Delegates take tensors of at most four dimensions, so ops of more lose their axes of size one.
//! The reshapes that this puts around neighbouring ops cancel.

use reknit_ir::{IntoOp, Values, func};
use reknit_passes::{
    optimize::reshape::MERGING,
    prelude::*,
    shared::ops::{is_per_tensor, rebuild},
};
use reknit_rewrite::{Action, Pass};

const MAX_RANK: usize = 4;

pub(crate) static REDUCE_RANKS: Pass = Pass {
    name: "tfl-rank-reduction",
    summary: "Takes axes of size one out of the ops that have more than four.",
    action: Action::Rules(&[
        MERGING,
        rules![squeeze_op, lift_reshape, lift_reshape_past_concatenation, respell_as_pseudo_const],
    ]),
    ..Pass::PLAIN
};

/// `op(x…)` → `reshape(op(reshape(x)…))`, without an axis of size one that `op` leaves alone.
fn squeeze_op(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard!(op.kind.builtin.is_some() && op.results.len() == 1 && is_per_tensor(cx, &op));
    let first = op.operands.first().ok_or(NoMatch)?;
    let rank = cx.rank(op.result)?.max(cx.rank(*first)?);
    guard!(rank > MAX_RANK);
    let mut found = Err(NoMatch);
    for axis in 0..rank {
        found = found.or_else(|_| Squeeze { cx, rank, axis }.op(&op));
    }
    replace(cx.reshape(found?, &cx.shape(op.result)?)?)
}

/// Takes `axis` out of the tensors of an op, which have up to `rank` dimensions.
struct Squeeze<'a> {
    cx: &'a Cx<'a>,
    rank: usize,
    axis: usize,
}

impl Squeeze<'_> {
    fn op(&self, op: &Match<Op>) -> Attempt<Value> {
        let (cx, input) = (self.cx, op.operands[0]);
        let tensors = || op.operands.iter().map(|&it| self.tensor(it)).collect::<Attempt<Values>>();
        let with = |rest: &[Value]| -> Attempt<Op> {
            let kept = &op.operands[1 + rest.len()..];
            Ok(op.with_operands([&[self.tensor(input)?], rest, kept].concat()))
        };
        let is_any = |kinds: &[reknit_ir::OpKind]| kinds.contains(&op.kind);
        let new = if op.view::<Elementwise>().is_some() || is_any(&[tfl::AddN::KIND]) {
            return Ok(rebuild(cx, op, tensors()?, &self.shape(op.result)?));
        } else if let Some(reduction) = op.view::<Reduction>() {
            let axes = self.renumbered(&cx.axes(reduction.axes(), input)?)?;
            let shape = shape::reduced(&self.shape(input)?, &axes, reduction.keeps_dims());
            return Ok(cx.build(with(&[cx.dims(&axes)])?, cx.ty(op.result).with_shape(&shape)));
        } else if let Some(concatenation) = op.view::<tfl::Concatenation>() {
            let axis = shape::axis(concatenation.axis.into(), self.rank).ok_or(NoMatch)?;
            let axis = self.renumbered(&[axis])?[0] as i32;
            tfl::Concatenation { values: tensors()?, axis, ..concatenation }.into_op()
        } else if let Some(transpose) = op.view::<tfl::Transpose>() {
            let mut permutation = cx.permutation(&transpose)?;
            permutation.retain(|axis| *axis != self.axis);
            return cx.transpose(self.tensor(input)?, &self.renumbered(&permutation)?);
        } else if is_any(&[tfl::Select::KIND]) && cx.rank(input)? == self.rank {
            op.with_operands(tensors()?)
        } else if is_any(&[tfl::BatchMatmul::KIND]) {
            self.renumbered(&[self.rank - 2, self.rank - 1])?;
            op.with_operands(tensors()?)
        } else if is_any(&[tfl::Softmax::KIND, tfl::LogSoftmax::KIND, tfl::L2Normalization::KIND]) {
            self.renumbered(&[self.rank - 1])?;
            with(&[])?
        } else if is_any(&[tfl::Cumsum::KIND]) {
            let axis = self.renumbered(&cx.axes(op.operands[1], input)?)?;
            with(&[cx.i32s(&[], axis.iter().map(|&it| it as i64))])?
        } else if is_any(&[tfl::Slice::KIND]) {
            with(&[self.list(op.operands[1])?, self.list(op.operands[2])?])?
        } else if op.view::<Padding>().is_some()
            || is_any(&[tfl::BroadcastTo::KIND, tfl::Tile::KIND, tfl::MirrorPad::KIND])
        {
            with(&[self.list(op.operands[1])?])?
        } else {
            return Err(NoMatch);
        };
        Ok(cx.build(new, cx.ty(op.result).with_shape(&self.shape(op.result)?)))
    }

    /// The shape of `value` without the axis. Shorter shapes line up at their ends.
    fn shape(&self, value: Value) -> Attempt<Dims> {
        let mut shape = self.cx.shape(value)?;
        if let Some(axis) = (self.axis + shape.len()).checked_sub(self.rank) {
            require!(shape.remove(axis) == 1, "it has no axis of size one to spare");
        }
        Ok(shape)
    }

    fn tensor(&self, value: Value) -> Attempt<Value> {
        self.cx.reshape(value, &self.shape(value)?)
    }

    /// The new numbers of axes that the op works along.
    fn renumbered(&self, axes: &[usize]) -> Attempt<Dims> {
        require!(!axes.contains(&self.axis), "it has no axis of size one to spare");
        Ok(axes.iter().map(|&axis| axis - usize::from(axis > self.axis)).collect())
    }

    /// A constant with a row for each axis, less one row.
    fn list(&self, list: Value) -> Attempt<Value> {
        let (mut ints, mut shape) = (self.cx.ints(list)?, self.cx.shape(list)?);
        guard!(shape.first() == Some(&self.rank));
        let row = ints.len() / self.rank;
        ints.drain(self.axis * row..(self.axis + 1) * row);
        shape[0] -= 1;
        Ok(self.cx.integers(self.cx.dtype(list)?, &shape, ints))
    }
}

/// The shape that `reshape` gives, if it has fewer axes and `source` serves nothing else.
fn lower_shape(cx: &Cx<'_>, reshape: &Match<tfl::Reshape>, source: &Op) -> Attempt<Dims> {
    let shape = cx.shape(reshape.result)?;
    guard!(shape.len() < cx.rank(reshape.input)? && is_per_tensor(cx, source));
    require!(
        cx.has_one_user(reshape.input),
        "the result of `{}` is also used elsewhere",
        source.kind
    );
    Ok(shape)
}

/// `reshape(op(x…))` → `op(reshape(x)…)`, for an elementwise `op` and a reshape to a lower rank.
fn lift_reshape(cx: &Cx<'_>, reshape: Match<tfl::Reshape>) -> Rewrite {
    let op = cx.def::<Elementwise>(reshape.input)?;
    let (from, to) = (cx.shape(op.result)?, lower_shape(cx, &reshape, &op)?);
    guard!(op.operands.len() == 1 || from.len() > MAX_RANK);
    let lifted = |&operand: &Value| match &cx.shape(operand)?[..] {
        [] => Ok(operand),
        shape => {
            let shape = shape::reshape_operand(shape, &from, &to)
                .ok_or_else(|| blocked!("an operand varies along only a part of what is joined"))?;
            cx.reshape(operand, &shape)
        }
    };
    replace(rebuild(cx, &op, op.operands.iter().map(lifted).collect::<Attempt<_>>()?, &to))
}

/// `reshape(concatenation(x…))` → `concatenation(reshape(x)…)`, for a reshape to a lower rank.
fn lift_reshape_past_concatenation(cx: &Cx<'_>, reshape: Match<tfl::Reshape>) -> Rewrite {
    let op = cx.def::<tfl::Concatenation>(reshape.input)?;
    let (from, to) = (cx.shape(op.result)?, lower_shape(cx, &reshape, &cx.body()[op.id])?);
    guard!(count(&to) > 0);
    let rows = count(&from[..shape::axis(op.axis.into(), from.len()).ok_or(NoMatch)?]);
    let mixed = || blocked!("the reshape mixes the parts");
    let axis = (0..to.len()).rfind(|&axis| count(&to[..axis]) == rows).ok_or_else(mixed)?;
    let step = rows * count(&to[axis + 1..]);
    let lifted = |&part: &Value| {
        let (size, mut shape) = (count(&cx.shape(part)?), to.clone());
        shape[axis] = size / step;
        if size.is_multiple_of(step) { cx.reshape(part, &shape) } else { Err(mixed()) }
    };
    let values = op.values.iter().map(lifted).collect::<Attempt<_>>()?;
    let new = tfl::Concatenation { values, axis: axis as i32, ..op.view };
    replace(cx.build(new, cx.ty(reshape.result)))
}

/// `arith.constant` → `tfl.pseudo_const`, the spelling of LiteRT's converter at this late stage.
fn respell_as_pseudo_const(cx: &Cx<'_>, constant: Match<func::Constant>) -> Rewrite {
    replace(cx.pseudo_const(constant.result)?)
}
