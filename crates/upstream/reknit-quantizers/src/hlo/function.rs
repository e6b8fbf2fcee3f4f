//! The quantized form of a lifted function. Each op works on quantized values if StableHLO lets
//! it, and else on the floats that they stand for.

use reknit_ir::{Body, DefUse, Header, OpId, Type, Values, foreign::ShapeOf};
use reknit_litert::propagation::{Format, Grid, is_float, is_quantized};
use reknit_passes::prelude::*;
use reknit_rewrite::Outlined;

use super::{scales::channel_axis, spots::Rectifier};
use crate::draft::Draft;

/// Sums of wider products could overflow the accumulator.
const MAX_FACTOR_BITS: u32 = 8;
const ACCUMULATOR: Format = Format::signed(32);

pub(super) fn quantized(
    lifted: &Body,
    arguments: Vec<Type>,
    results: &[Type],
    header: Header,
    call: OpId,
) -> Attempt<Outlined> {
    let (parameters, returned) = (lifted.arguments(Body::ENTRY), lifted.results(Body::ENTRY));
    let fit = |values: &[Value], types: &[Type]| {
        let fits = |(&value, ty): (&Value, &Type)| {
            let own = &lifted[value];
            own == ty || is_float(own) && is_quantized(ty) && own.shape() == ty.shape()
        };
        values.len() == types.len() && values.iter().zip(types).all(fits)
    };
    require!(fit(parameters, &arguments) && fit(returned, results), "its function has other types");

    let (mut draft, uses) = (Draft::new(lifted, arguments, call)?, DefUse::new(lifted));
    for (_, op) in draft.lifted_ops() {
        // The grid of the function's result, if that is all that becomes of this op's.
        let target = match (&op.results[..], results) {
            (&[it], [ty]) if returned == [it] && uses.users(it).len() == 1 => Grid::of(ty),
            _ => None,
        };
        let operands: Values = op.operands.iter().map(|&it| draft.get(it)).collect();
        let grids: Vec<_> = operands.iter().map(|&it| Grid::of(&draft.function.ty(it))).collect();
        if let Some(rectifier) = Rectifier::of(lifted, &uses, op)
            && target.as_ref().is_some_and(|it| saturates(it, rectifier.limit))
        {
            draft.bind(op.results[0], draft.get(rectifier.input));
        } else if let Some(ty) = result_type(lifted, op, &grids, target) {
            let result = draft.function.build(op.with_operands(operands), ty);
            draft.bind(op.results[0], result);
        } else {
            let floats = op.operands.iter().map(|&it| converted(&draft, it, &lifted[it]));
            let floats = floats.collect();
            draft.copy(op, floats);
        }
    }
    let values = returned.iter().zip(results).map(|(&it, ty)| converted(&draft, it, ty));
    let values = values.collect();
    Ok(draft.finish(header, values))
}

/// What stands for `old`, with the type `ty`.
fn converted(draft: &Draft<'_>, old: Value, ty: &Type) -> Value {
    let operand = draft.get(old);
    if draft.function.ty(operand) == *ty {
        operand
    } else if is_quantized(ty) {
        draft.function.build(hlo::UniformQuantize { operand }, ty.clone())
    } else {
        draft.function.build(hlo::UniformDequantize { operand }, ty.clone())
    }
}

/// Whether rounding to `grid` already keeps values between zero and `limit`.
fn saturates(grid: &Grid, limit: f64) -> bool {
    let (low, high) = grid.range;
    let mut channels = grid.scales.iter().zip(&grid.zero_points);
    channels.all(|(scale, &zero)| zero == low && (high - zero) as f64 <= (limit / scale).round())
}

/// The type of the result of `op`, if it can take operands on `grids`.
fn result_type(body: &Body, op: &Op, grids: &[Option<Grid>], target: Option<Grid>) -> Option<Type> {
    let ty = &body[*op.results.first()?];
    let is_layer = [hlo::Convolution::KIND, hlo::DotGeneral::KIND].contains(&op.kind);
    let grid = match grids {
        _ if op.kind == ShapeOf::KIND => return Some(ty.clone()),
        [None, Some(_)] if is_layer => return Some(ty.clone()),
        [Some(input), Some(filter)] if is_layer => accumulator(body, op, input, filter)?,
        [Some(lhs), Some(rhs)] if op.kind == hlo::Add::KIND => sum(lhs, rhs, target)?,
        [Some(table), None] if op.kind == hlo::Gather::KIND && table.axis.is_none() => {
            table.clone()
        }
        [Some(operand), ..] => {
            let dynamic = || Some(op.view::<hlo::DynamicBroadcastInDim>()?.broadcast_dimensions);
            let axes = op.view::<hlo::BroadcastInDim>().map(|it| it.broadcast_dimensions);
            let axes = axes.or_else(dynamic)?;
            let axis = operand.axis.map_or(Some(None), |it| axes.get(it).copied().map(Some))?;
            Grid { axis, ..operand.clone() }
        }
        _ => return None,
    };
    grid.on(ty).filter(|_| grid.fits(ty))
}

/// The grid on which a layer sums its products without rounding.
fn accumulator(body: &Body, layer: &Op, input: &Grid, filter: &Grid) -> Option<Grid> {
    (input.axis.is_none() && input.bits.max(filter.bits) <= MAX_FACTOR_BITS).then_some(())?;
    let last = body[layer.results[0]].shape().and_then(|it| it.len().checked_sub(1));
    let (channels, axis) = match layer.view::<hlo::Convolution>().map(|it| it.dimension_numbers) {
        Some(dims) => (dims.kernel.first().copied(), dims.output.last().copied()),
        None => (channel_axis(body, &layer.view()?), last),
    };
    (filter.axis.is_none() || filter.axis == channels).then_some(())?;
    Some(Grid {
        axis: filter.axis.and(axis),
        scales: filter.scales.iter().map(|it| it * input.scales[0]).collect(),
        zero_points: vec![0; filter.scales.len()],
        ..ACCUMULATOR.grid(1.0, 0)
    })
}

/// The grid of a sum: that of an accumulator, or else the function's own.
fn sum(lhs: &Grid, rhs: &Grid, target: Option<Grid>) -> Option<Grid> {
    let coarser = if lhs.scales >= rhs.scales { lhs } else { rhs };
    let grid = if lhs.bits == ACCUMULATOR.bits { coarser.clone() } else { target? };
    let is_alike = |it: &Grid| (it.bits, it.is_signed) == (grid.bits, grid.is_signed);
    [lhs, rhs].iter().all(|it| is_alike(it) && it.axis == grid.axis).then_some(grid)
}
