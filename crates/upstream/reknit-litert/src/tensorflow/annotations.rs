//! Fake quantization as LiteRT's converter reads it: as a *hint* of a range, which gets all the
//! steps of an unsigned type, and also holds for the mean or the concatenation after it. That
//! rounds otherwise than the model does, so `build` takes none of these rules.

use reknit_ir::Type;
use reknit_passes::{import::tensorflow::fake_quant::FakeQuant, prelude::*};
use reknit_rewrite::{Eagerness, PassOption, Replacement};

use crate::propagation::{Format, Grid, widened};

pub(super) const UNWRAPPING: &[Rule] = rules![unwrap_known_op];
pub(super) const SPREADING: &[Rule] = rules![spread_fake_quant];
pub(super) const RULES: &[Rule] = rules![annotate_fake_quant];
pub(super) const REPLACING: &[Rule] = rules![replace_fake_quant];
pub(super) const HOISTING: &[Rule] = rules![hoist_move_over_rounding];

pub(super) static USE_BITS: PassOption = PassOption::flag(
    "use-fake-quant-num-bits",
    "Gives a quantized type as many steps as `num_bits` says, and not all that it can store.",
);

reknit_ir::families! {
    /// An op whose results lie within the ranges of its operands.
    Bounded = |kind| kind == tf::Mean::KIND || kind == tf::ConcatV2::KIND;
    /// An op that only rearranges a tensor.
    Move = |kind| kind == tf::Reshape::KIND || kind == tf::Transpose::KIND;
}

/// A `custom_tf` that holds an op which reknit knows → that op.
fn unwrap_known_op(cx: &Cx<'_>, op: Match<tfl::CustomTf>) -> Rewrite {
    let (body, region) = (cx.body(), cx.body()[op.id].regions[0]);
    let inner = &body[body.ops(region).next().ok_or(NoMatch)?];
    guard!(inner.kind.is_known && inner.regions.is_empty() && body.ops(region).count() == 2);
    guard!(*inner.operands == *body.arguments(region) && *inner.results == *body.results(region));
    guard!(inner.operands.len() == op.input.len() && !inner.results.is_empty());
    Ok(Replacement(cx.build_all(inner.with_operands(op.view.input), body.types(&inner.results))))
}

/// The operand of the `quantize` that `value` is dequantized from.
fn before_rounding(cx: &Cx<'_>, value: Value) -> Attempt<Match<tfl::Quantize>> {
    cx.def(cx.def::<tfl::Dequantize>(value)?.input)
}

fn is_used_by(cx: &Cx<'_>, value: Value, accepts: impl Fn(&Op) -> bool) -> bool {
    cx.users(value).iter().any(|&it| accepts(&cx.body()[it]))
}

/// A `Mean` or `ConcatV2` of fake-quantized tensors → the same, fake-quantized to their joint range.
fn spread_fake_quant(cx: &Cx<'_>, op: Match<Bounded>) -> Rewrite {
    guard!(!is_used_by(cx, op.result, |it| tf::FAKE_QUANTS.contains(&it.kind)));
    let source = |&value: &Value| {
        let value = before_rounding(cx, value).map_or(value, |it| it.input);
        let source = cx.def::<tf::FakeQuantWithMinMaxVars>(value)?.view;
        Ok((cx.splat(source.min)?, cx.splat(source.max)?, source))
    };
    let sources =
        op.operands[..op.operands.len() - 1].iter().map(source).collect::<Attempt<Vec<_>>>()?;
    let lowest = &sources.iter().min_by(|a, b| a.0.total_cmp(&b.0)).ok_or(NoMatch)?.2;
    let highest = &sources.iter().max_by(|a, b| a.1.total_cmp(&b.1)).ok_or(NoMatch)?.2;
    let (input, max) =
        (cx.build(op.with_operands(op.operands.clone()), cx.ty(op.result)), highest.max);
    replace(
        cx.build(tf::FakeQuantWithMinMaxVars { input, max, ..lowest.clone() }, cx.ty(op.result)),
    )
}

/// `FakeQuantWithMinMax…(x)` → the same, and a `quantize` and a `dequantize` that tell its range.
fn annotate_fake_quant(cx: &Cx<'_>, op: Match<FakeQuant>) -> Rewrite {
    guard!(!is_used_by(cx, op.result, |it| it.kind == tfl::Quantize::KIND));
    let (copy, ty) = (op.with_operands(op.operands.clone()), cx.ty(op.result));
    let qtype = hinted_type(cx, &op)?;
    let input = cx.fold(&copy, &ty, Eagerness::Insistent).unwrap_or_else(|_| cx.build(copy, ty));
    replace(rounded(cx, input, qtype))
}

/// `FakeQuantWithMinMax…(x)` → a `quantize` and a `dequantize` that tell its range.
fn replace_fake_quant(cx: &Cx<'_>, op: Match<FakeQuant>) -> Rewrite {
    replace(rounded(cx, op.operands[0], hinted_type(cx, &op)?))
}

fn rounded(cx: &Cx<'_>, input: Value, qtype: Type) -> Value {
    let ty = qtype.with_element(cx.ty(input).dtype().unwrap_or(DType::F32));
    let input = cx.quantize(input, qtype);
    cx.build(tfl::Dequantize { input }, ty)
}

fn hinted_type(cx: &Cx<'_>, op: &Match<FakeQuant>) -> Attempt<Type> {
    let [min, max] =
        op.range(cx).map(|it| cx.tensor(it).map_err(|_| blocked!("its range is not a constant")));
    let (min, max, bits, ty) = (min?, max?, op.bits()?, cx.ty(op.result));
    let is_per_channel = op.kind == tf::FakeQuantWithMinMaxVarsPerChannel::KIND;
    guard!(
        min.shape() == max.shape()
            && min.rank() == usize::from(is_per_channel)
            && cx.is_float(op.result)
    );
    let format = Format { is_signed: false, is_narrow: op.is_narrow(), ..Format::signed(bits) };
    let stored = Format { bits: bits.next_power_of_two().max(4), ..format };
    let ranges = min.to_floats().into_iter().zip(max.to_floats()).map(widened);
    let axis =
        is_per_channel.then(|| cx.rank(op.result)?.checked_sub(1).ok_or(NoMatch)).transpose()?;
    let grid = if cx.options().flag(&USE_BITS) { format } else { stored }.spanning(ranges, axis);
    Grid { bits: stored.bits, ..grid }.on(&ty).ok_or(NoMatch)
}

/// `Reshape` or `Transpose` of a rounded tensor → the rounding of that op, so that it folds into weights.
fn hoist_move_over_rounding(cx: &Cx<'_>, op: Match<Move>) -> Rewrite {
    let (source, ty) = (op.operands[0], cx.ty(op.result));
    let moved = |input| cx.build(op.with_operand(0, input), ty.clone());
    if let Ok(rounding) = cx.def::<FakeQuant>(source) {
        guard!(rounding.kind != tf::FakeQuantWithMinMaxVarsPerChannel::KIND);
        cx.require_one_user(source)?;
        return replace(
            cx.build(rounding.with_operand(0, moved(rounding.operands[0])), ty.clone()),
        );
    }
    let (quantize, sizes) = (before_rounding(cx, source)?, cx.shape(op.result)?);
    guard!(cx.is_float(quantize.input));
    let mut grid = Grid::of(&quantize.qtype).ok_or(NoMatch)?;
    if let Some(axis) = grid.axis {
        // LiteRT's converter follows only a permutation of 32 bits.
        guard!(cx.dtype(op.operands[1])? == DType::I32 && cx.constant(quantize.input).is_ok());
        if op.kind == tf::Transpose::KIND {
            grid.axis = cx.axes(op.operands[1], source)?.iter().position(|&it| it == axis);
            guard!(grid.axis.is_some());
        } else {
            let (old, new) = (grid.scales.len(), sizes.last().copied().unwrap_or(0));
            require!(
                axis + 1 == cx.rank(source)? && new > 0 && new.is_multiple_of(old),
                "the axis with a scale for each index would not stay last"
            );
            grid.axis = Some(sizes.len() - 1);
            grid.scales = grid.scales.repeat(new / old);
            grid.zero_points = grid.zero_points.repeat(new / old);
        }
    }
    replace(rounded(cx, moved(quantize.input), grid.on(&ty).ok_or(NoMatch)?))
}
