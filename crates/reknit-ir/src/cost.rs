//! How much arithmetic and memory ops take.

use reknit_tensor::shape;
use rustc_hash::FxHashMap;

use crate::{Attr, BlockId, Body, DYNAMIC, Op, Traits, Type, Value, interfaces::Affine, tfl};

/// What LiteRT's converter charges for an `exp` and the arithmetic around it.
const TRANSCENDENTAL: u64 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operations {
    /// There is no estimate for this kind of op.
    Uncounted,
    /// It depends on a shape that is known only at run time.
    Dynamic,
    Known(u64),
}

fn elements(body: &Body, value: Value) -> Option<u64> {
    Some(shape::count(body[value].static_shape()?) as u64)
}

/// Of convolutions and matrix products, which outweigh all the rest.
pub fn multiply_adds(body: &Body, op: &Op) -> Option<u64> {
    products(body, op, |ty| Some(shape::count(ty.static_shape()?) as u64))
}

/// The same with every dynamic size, which is mostly the batch, taken as one.
pub fn multiply_adds_per_item(body: &Body, op: &Op) -> Option<u64> {
    products(body, op, elements_per_item)
}

/// The number of elements, with every dynamic size taken as one.
pub fn elements_per_item(ty: &Type) -> Option<u64> {
    let known = ty.shape()?.iter().filter(|&&it| it != DYNAMIC);
    Some(known.fold(1, |count, &it| count.saturating_mul(it as u64)))
}

fn products(body: &Body, op: &Op, count: fn(&Type) -> Option<u64>) -> Option<u64> {
    let per_channel = |filter: Value, axis: usize| {
        elements(body, filter)?.checked_div(*body[filter].static_shape()?.get(axis)? as u64)
    };
    let (each, terms) = if let Some(layer) = op.view::<Affine>() {
        (op.results[0], per_channel(layer.filter(), layer.channel_axis())?)
    } else if let Some(layer) = op.view::<tfl::TransposeConv>() {
        (layer.input, per_channel(layer.weights, 3)?)
    } else if let Some(layer) = op.view::<tfl::Conv3d>() {
        (op.results[0], per_channel(layer.filter, 4)?)
    } else if let Some(layer) = op.view::<tfl::Conv3dTranspose>() {
        (layer.input, per_channel(layer.filter, 4)?)
    } else {
        let matmul = op.view::<tfl::BatchMatmul>()?;
        let depth = body[matmul.x].static_shape()?.iter().nth_back(usize::from(matmul.adj_x))?;
        (op.results[0], *depth as u64)
    };
    Some(count(&body[each])?.saturating_mul(terms))
}

/// An estimate of all scalar operations, in which a multiply-add counts as two.
pub fn operations(body: &Body, op: &Op) -> Operations {
    let is_any = |kinds: &[crate::OpKind]| kinds.contains(&op.kind);
    let size = |name| op.attrs.get(name).and_then(Attr::to_int).map_or(0, i64::unsigned_abs);
    let (products, per_output) = if let Some(layer) = op.view::<Affine>() {
        (multiply_adds(body, op), u64::from(body[layer.bias()].element().is_some()))
    } else if is_any(&[tfl::TransposeConv::KIND, tfl::BatchMatmul::KIND]) {
        (multiply_adds(body, op), 0)
    } else if is_any(&[tfl::Add::KIND, tfl::Sub::KIND, tfl::Mul::KIND, tfl::Div::KIND]) {
        (Some(0), 1)
    } else if is_any(&[tfl::AddN::KIND]) {
        (Some(0), op.operands.len().saturating_sub(1) as u64)
    } else if is_any(&[tfl::AveragePool2d::KIND, tfl::MaxPool2d::KIND]) {
        (Some(0), size("filter_height").saturating_mul(size("filter_width")))
    } else if is_any(&[tfl::L2Normalization::KIND]) {
        // A square, a sum and a division.
        (Some(0), 3)
    } else if is_any(&[
        tfl::Logistic::KIND,
        tfl::Tanh::KIND,
        tfl::Softmax::KIND,
        tfl::LogSoftmax::KIND,
    ]) {
        (Some(0), TRANSCENDENTAL)
    } else {
        return Operations::Uncounted;
    };
    match products.zip(elements(body, op.results[0])) {
        Some((products, outputs)) => Operations::Known(
            products.saturating_mul(2).saturating_add(outputs.saturating_mul(per_output)),
        ),
        None => Operations::Dynamic,
    }
}

/// The size of a tensor, with every dynamic size taken as one.
pub fn bytes(ty: &Type) -> u64 {
    let bits = ty.storage().map_or(0, |it| if it.bits() == 4 { 4 } else { 8 * it.size() as u64 });
    elements_per_item(ty).unwrap_or(0).saturating_mul(bits).div_ceil(8)
}

/// The most bytes that are alive at once while `block` runs, if each tensor is freed after its last
/// use. Constants, and the kernels' own scratch space, are not counted.
pub fn peak_memory(body: &Body, block: BlockId) -> u64 {
    let ops: Vec<&Op> = body.ops(block).map(|op| &body[op]).collect();
    let mut last_use = FxHashMap::default();
    for (at, op) in ops.iter().enumerate() {
        let within = op.regions.iter().flat_map(|&region| body.walk(region));
        let used = within.flat_map(|inner| &body[inner].operands).chain(&op.operands);
        last_use.extend(used.map(|&value| (value, at)));
    }
    let (mut alive, mut peak, mut freed) = (0u128, 0, vec![0; ops.len()]);
    for (at, op) in ops.iter().enumerate() {
        let arguments = body.arguments(block).iter().filter(|_| at == 0);
        for value in arguments.chain(op.results.iter().filter(|_| !op.kind.is(Traits::CONSTANT))) {
            let size = u128::from(bytes(&body[*value]));
            alive += size;
            freed[last_use.get(value).copied().unwrap_or(at)] += size;
        }
        let within = op.regions.iter().map(|&region| peak_memory(body, region)).max();
        peak = peak.max(alive + u128::from(within.unwrap_or(0)));
        alive -= freed[at];
    }
    peak.try_into().unwrap_or(u64::MAX)
}
