//! The parts of an output, such as a detector's boxes and scores.
//!
//! A model often gives results of unlike ranges in one tensor: it joins them, or its last weights
//! scale some channels far more than others. One scale for all of it would round the small ones away,
//! and an error that is measured against the whole range would not show that.

use std::{collections::BTreeSet, sync::Arc};

use reknit_ir::{Body, DefUse, Op, OpId, Traits, Value, tfl};
use reknit_tensor::{DType, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

/// The last ops of a function, from where its outputs first have several parts.
#[derive(Default)]
pub struct Assembly {
    /// In the order in which they run. Empty if no output has several parts.
    pub ops: Vec<OpId>,
    /// The computed floats that those ops take from the rest of the model.
    pub parts: Vec<Value>,
    /// Of those ops whose weights make parts.
    pub groups: FxHashMap<OpId, Arc<GainGroups>>,
}

/// The constant by which one of a function's last ops multiplies or divides.
pub struct Gains {
    pub op: OpId,
    pub constant: Value,
    /// If it is a layer's filter, the axis of its channels.
    pub channel_axis: Option<usize>,
}

/// Factors that fall into groups, with a gap of at least eight times from one to the next.
pub struct GainGroups {
    /// The number of each factor's group, from zero for the greatest ones.
    pub numbers: Tensor,
    /// About how many times greater those are than the least.
    pub spread: f32,
}

impl GainGroups {
    /// None if the factors form one group.
    pub fn of(factors: &Tensor) -> Option<GainGroups> {
        const GAP_OCTAVES: i32 = 4;
        // Factors that are smaller still belong to dead channels.
        const MAX_OCTAVES: i32 = 16;
        let values = factors.to_floats();
        let octave = |factor: &f64| factor.is_normal().then(|| factor.abs().log2().floor() as i32);
        let mut octaves: BTreeSet<i32> = values.iter().filter_map(octave).collect();
        let top = *octaves.last()?;
        let octaves = Vec::from_iter(octaves.split_off(&(top - MAX_OCTAVES)));
        let gaps = octaves.windows(2).filter(|pair| pair[1] - pair[0] >= GAP_OCTAVES);
        let group_tops: Vec<i32> = gaps.map(|pair| pair[0]).collect();
        let spread = 2f32.powi(top - group_tops.first()?);
        let number = |factor| match octave(factor).filter(|&own| own >= octaves[0]) {
            Some(own) => group_tops.iter().filter(|&&group_top| own <= group_top).count() as f64,
            None => 0.0,
        };
        let numbers = values.iter().map(number).collect();
        Some(GainGroups {
            numbers: Tensor::from_floats(DType::F32, factors.shape(), numbers),
            spread,
        })
    }
}

impl Assembly {
    /// The constants of which [`Assembly::of`] needs to know the groups.
    pub fn gains(body: &Body, uses: &DefUse) -> Vec<Gains> {
        let gains = |id: OpId| {
            let op = &body[id];
            let is_uneven = |&value: &Value| {
                let constant = uses.def(value).and_then(|def| body[def].constant());
                is_float(body, value) && constant.is_some_and(|it| it.splat_value().is_none())
            };
            if let Some(layer) = tfl::layer_operands(op.kind) {
                let constant = Some(op.operands[layer.filter]).filter(is_uneven)?;
                let axis = tfl::channel_axis(op, layer.filter, body[constant].shape()?.len())?;
                return Some(Gains { op: id, constant, channel_axis: Some(axis) });
            }
            if ![tfl::Mul::KIND, tfl::Div::KIND].contains(&op.kind) {
                return None;
            }
            let constant = op.operands.iter().copied().find(is_uneven)?;
            Some(Gains { op: id, constant, channel_axis: None })
        };
        last_ops(body, uses).into_iter().filter_map(gains).collect()
    }

    pub fn of(body: &Body, uses: &DefUse, groups: FxHashMap<OpId, Arc<GainGroups>>) -> Assembly {
        // What comes before the first join still has a range of its own, and so is a part.
        let mut assembly = Assembly { groups, ..Assembly::default() };
        let mut joined = FxHashSet::default();
        for id in last_ops(body, uses) {
            let op = &body[id];
            let operands: Vec<Value> = carried_floats(body, uses, op).collect();
            let floats = op.operands.iter().filter(|&&operand| is_float(body, operand)).count();
            let joins = floats > 1 && reknit_runtimes::only_places(op.kind)
                || assembly.groups.contains_key(&id);
            if joins || operands.iter().any(|operand| joined.contains(operand)) {
                for operand in operands {
                    if !joined.contains(&operand) && !assembly.parts.contains(&operand) {
                        assembly.parts.push(operand);
                    }
                }
                joined.extend(op.results.iter().copied());
                assembly.ops.push(id);
            }
        }
        assembly
    }
}

/// In their order, the ops that mix no values on the way to an output, and the layers that feed them.
fn last_ops(body: &Body, uses: &DefUse) -> Vec<OpId> {
    let mut reached: FxHashSet<Value> = body.results(Body::ENTRY).iter().copied().collect();
    let mut found = Vec::new();
    for id in body.ops(Body::ENTRY).collect::<Vec<_>>().into_iter().rev() {
        let op = &body[id];
        let gives_output = |result: &Value| reached.contains(result) && is_float(body, *result);
        let is_layer = tfl::layer_operands(op.kind).is_some();
        if op.results.iter().any(gives_output) && (is_layer || keeps_parts_apart(body, uses, op)) {
            reached.extend(carried_floats(body, uses, op));
            found.push(id);
        }
    }
    found.reverse();
    found
}

fn is_float(body: &Body, value: Value) -> bool {
    body[value].dtype() == Some(DType::F32)
}

fn is_constant(body: &Body, uses: &DefUse, value: Value) -> bool {
    uses.def(value).is_some_and(|id| body[id].kind.is(Traits::CONSTANT))
}

/// The computed operands whose parts are those of the result too. A layer mixes them all.
pub(crate) fn carried_floats<'a>(
    body: &'a Body,
    uses: &'a DefUse,
    op: &'a Op,
) -> impl Iterator<Item = Value> + 'a {
    let operands = op.operands.iter().copied().filter(|_| tfl::layer_operands(op.kind).is_none());
    operands.filter(|&operand| is_float(body, operand) && !is_constant(body, uses, operand))
}

/// Whether each element of the op's results comes from one element of one computed operand.
fn keeps_parts_apart(body: &Body, uses: &DefUse, op: &Op) -> bool {
    if [tfl::Select::KIND, tfl::SelectV2::KIND].contains(&op.kind) {
        // A computed condition makes one function of its branches.
        return is_constant(body, uses, op.operands[0]);
    }
    reknit_runtimes::only_places(op.kind)
        || op.kind.is(Traits::ELEMENTWISE) && carried_floats(body, uses, op).count() == 1
}
