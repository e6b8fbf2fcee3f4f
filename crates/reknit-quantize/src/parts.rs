//! The parts of an output, such as a detector's boxes and scores.
//!
//! A model often gives results of unlike ranges in one tensor: it joins them, its last weights scale
//! some channels far more than others, or its last sum is seen to be far greater in some places. One
//! scale for all of it would round the small ones away, and an error that is measured against the
//! whole range would not show that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reknit_ir::{Body, DefUse, Op, OpId, Traits, Value, tfl};
use reknit_tensor::{BinaryFn, DType, Tensor, shape};
use rustc_hash::{FxHashMap, FxHashSet};

/// The last ops of a function, from where its outputs first have several parts.
#[derive(Default)]
pub struct Assembly {
    /// In the order in which they run. Empty if no output has several parts.
    pub ops: Vec<OpId>,
    /// The computed floats that those ops take from the rest of the model.
    pub parts: Vec<Value>,
    /// Of those ops whose weights or measured results make parts.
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

/// The greatest magnitudes that calibration has seen in one value.
#[derive(Default)]
pub struct Peaks {
    /// For each static axis, one for each index along it, in a shape that broadcasts to the value's.
    by_axis: BTreeMap<usize, Tensor>,
    elements_seen: usize,
}

impl Peaks {
    /// `sizes` are those of the value's type.
    pub fn add(&mut self, sizes: &[usize], tensor: &Tensor) {
        self.elements_seen += tensor.count();
        for (axis, &size) in sizes.iter().enumerate() {
            if size < 2 || size == shape::DYNAMIC || tensor.count() == 0 {
                continue;
            }
            let column = shape::concat(&[&[size], &vec![1; sizes.len() - axis - 1]]);
            let peaks = tensor.peaks(axis).and_then(|peaks| peaks.reshape(&column));
            let peaks = peaks.expect("a value has the static sizes of its type");
            let known = self.by_axis.entry(axis).or_insert(peaks.clone());
            *known = known.binary(BinaryFn::Max, &peaks).expect("the peaks have one shape");
        }
    }

    /// Those along the axis where they lie farthest apart.
    pub fn groups(&self) -> Option<GainGroups> {
        // Fewer values may all be small by chance.
        const LEAST_VALUES: usize = 4;
        let is_telling = |peaks: &&Tensor| self.elements_seen >= LEAST_VALUES * peaks.count();
        let groups = self.by_axis.values().filter(is_telling).filter_map(GainGroups::of);
        groups.max_by(|a, b| a.spread.total_cmp(&b.spread))
    }
}

impl Assembly {
    /// The last sums and layers, whose results may have parts that only their [`Peaks`] show. An
    /// activation would leave some channels nearly dead, and those are no parts.
    pub fn sums(body: &Body, uses: &DefUse) -> Vec<OpId> {
        let is_plain_sum =
            |id: &OpId| is_sum(&body[*id]) && body[*id].activation() == tfl::Activation::None;
        last_ops(body, uses).into_iter().filter(is_plain_sum).collect()
    }

    /// The operands and results of every op that may belong to the assembly.
    pub fn values(body: &Body, uses: &DefUse) -> FxHashSet<Value> {
        let ops = last_ops(body, uses).into_iter().map(|id| &body[id]);
        ops.flat_map(|op| op.operands.iter().chain(&op.results)).copied().collect()
    }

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

/// In their order, the ops that mix no values on the way to an output, and the sums that feed them.
fn last_ops(body: &Body, uses: &DefUse) -> Vec<OpId> {
    let mut reached: FxHashSet<Value> = body.results(Body::ENTRY).iter().copied().collect();
    let mut found = Vec::new();
    for id in body.ops(Body::ENTRY).collect::<Vec<_>>().into_iter().rev() {
        let op = &body[id];
        let gives_output = |result: &Value| reached.contains(result) && is_float(body, *result);
        if !op.results.iter().any(gives_output) {
            continue;
        }
        if keeps_parts_apart(body, uses, op) {
            reached.extend(carried_floats(body, uses, op));
            found.push(id);
        } else if is_sum(op) {
            found.push(id);
        }
    }
    found.reverse();
    found
}

fn is_sum(op: &Op) -> bool {
    [tfl::Add::KIND, tfl::AddN::KIND, tfl::Sub::KIND].contains(&op.kind)
        || tfl::layer_operands(op.kind).is_some()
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
