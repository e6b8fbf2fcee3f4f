//! From a precision for each op and a range for each activation, to the types of all tensors.

use reknit_ir::{Body, DefUse, Element, Op, OpId, OpKind, QuantType, Traits, Type, Value, tfl};
use reknit_rewrite::{Directions, Directive, WeightForm};
use reknit_runtimes::{IntegerFault, IntegerOp, Scaling, Target, on_integers, scaling};
use reknit_tensor::DType;
use rustc_hash::FxHashMap;

use crate::{
    Assembly, Precision, Range,
    grids::{Grids, per_tensor},
    parts::carried_floats,
};

/// Greater values are masks or infinities. A scale that reached them would round all else to zero.
const MAX_MAGNITUDE: f32 = 1e8;

fn is_float(body: &Body, value: Value) -> bool {
    body[value].dtype() == Some(DType::F32)
}

/// The floats that an integer kernel would take or give at a calibrated scale.
fn activations<'a>(body: &'a Body, op: &'a Op) -> impl Iterator<Item = Value> + 'a {
    inputs(body, op).chain(op.results.iter().copied().filter(|&it| is_float(body, it)))
}

fn inputs<'a>(body: &'a Body, op: &'a Op) -> impl Iterator<Item = Value> + 'a {
    let layer = tfl::layer_operands(op.kind);
    let operands = op
        .operands
        .iter()
        .enumerate()
        .filter(move |(at, _)| layer.is_none_or(|it| it.input == *at));
    operands.map(|(_, &operand)| operand).filter(|&it| is_float(body, it))
}

/// The values whose ranges [`direct`] may ask for, with repeats.
pub fn calibrated_values(body: &Body) -> impl Iterator<Item = Value> {
    let ops = body.ops(Body::ENTRY).map(|op| &body[op]).filter(|op| !op.kind.is(Traits::CONSTANT));
    let used = ops.filter(|op| scaling(on_integers(op.kind), DType::I8).is_some());
    let ends = body.arguments(Body::ENTRY).iter().chain(body.results(Body::ENTRY));
    used.flat_map(|op| activations(body, op)).chain(ends.copied().filter(|&it| is_float(body, it)))
}

fn is_lookup(kind: OpKind) -> bool {
    kind == tfl::EmbeddingLookup::KIND || kind == tfl::Gather::KIND
}

/// What the build asks of the whole model.
#[derive(Debug, Clone, Copy)]
pub struct Demands {
    /// The type of the function's own arguments and results, if no float is to be left.
    pub io: Option<DType>,
    /// The forms that it lacks are left out, where floats or wider weights will do.
    pub target: Target,
}

pub fn direct(
    body: &Body,
    precision: &dyn Fn(OpId) -> Precision,
    range: &dyn Fn(Value) -> Option<Range>,
    assembly: &Assembly,
    demands: Demands,
) -> Directions {
    let io = demands.io;
    let uses = DefUse::new(body);
    let stand_ins = pool_paddings(body, &uses);
    let range = &|value| range(stand_ins.get(&value).copied().unwrap_or(value));
    let director = Director { body, uses, range, demands };
    let mut verdicts: Vec<_> = (0..body.op_count())
        .map(|at| director.verdict(OpId::new(at), precision(OpId::new(at))))
        .collect();
    if io.is_none() {
        director.spare_variances(&mut verdicts);
        director.spare_discards(&mut verdicts);
        director.spare_parts(&mut verdicts, assembly);
        director.spare_moves(&mut verdicts);
    }
    let mut grids = director.grids(&verdicts);
    while director.spare_misread(&mut verdicts, &grids) {
        if io.is_none() {
            director.spare_moves(&mut verdicts);
        }
        grids = director.grids(&verdicts);
    }
    let directive = |(at, verdict): (usize, &Verdict)| {
        let op = &body[OpId::new(at)];
        let weights = || match precision(OpId::new(at)).weight_form() {
            Some(WeightForm::Int8) if demands.target == Target::Micro => {
                Directive::Weights(WeightForm::Int8Filters)
            }
            // The accelerator crashes on a table in blocks.
            Some(WeightForm::Blocks) if demands.target == Target::Gpu && is_lookup(op.kind) => {
                Directive::Weights(WeightForm::Dynamic)
            }
            Some(form) => Directive::Weights(form),
            None => Directive::Keep,
        };
        match verdict {
            Verdict::Ignored => Directive::Keep,
            Verdict::Floats => weights(),
            Verdict::Refused(_) if director.has_filter(op) => weights(),
            Verdict::Refused(reason) => Directive::Refused(reason.clone()),
            &Verdict::Integers(storage, scaling) => {
                let (operands, results) = elements(body, op, storage, scaling, &grids);
                Directive::Integer { operands, results }
            }
        }
    };
    let ends = |values: &[Value]| {
        let element =
            |&it: &Value| io.filter(|_| is_float(body, it)).map(|io| grids.boundary(it, io));
        values.iter().map(element).collect()
    };
    let fault = |(at, verdict): (usize, &Verdict)| {
        let (op, reason) = match verdict {
            Verdict::Refused(reason) => (OpId::new(at), reason.clone()),
            Verdict::Floats => {
                (OpId::new(at), format!("its precision is `{}`", precision(OpId::new(at)).name()))
            }
            _ => return None,
        };
        Some((
            op,
            format!(
                "the model cannot be all integers, as `{}` stays in floats: {reason}",
                body[op].kind
            ),
        ))
    };
    Directions {
        ops: verdicts.iter().enumerate().map(directive).collect(),
        arguments: ends(body.arguments(Body::ENTRY)),
        results: ends(body.results(Body::ENTRY)),
        fault: io.and_then(|_| verdicts.iter().enumerate().find_map(fault)),
    }
}

/// The quantized element type of each operand and of each result that is an activation.
fn elements(
    body: &Body,
    op: &Op,
    storage: DType,
    scaling: Scaling,
    grids: &Grids<'_>,
) -> (Vec<Option<Element>>, Vec<Option<Element>>) {
    let own: Vec<_> = activations(body, op).collect();
    let element = |value: &Value| {
        let like = if scaling == Scaling::Shared { op.results[0] } else { *value };
        own.contains(value).then(|| grids.element(like, storage))
    };
    let result = |value: &Value| match scaling {
        Scaling::Fixed(scale, zero_point) => Some(per_tensor(storage, scale, zero_point)),
        _ => element(value),
    };
    (op.operands.iter().map(element).collect(), op.results.iter().map(result).collect())
}

/// A maximum pads with minus infinity, for which the least value of its input's range does as well.
/// This maps each tensor that is padded so to that input.
fn pool_paddings(body: &Body, uses: &DefUse) -> FxHashMap<Value, Value> {
    let stand_in = |op: &Op| {
        let pad = op.view::<tfl::PadV2>()?;
        let is_pooled =
            uses.users(op.results[0]).iter().all(|&it| body[it].kind == tfl::MaxPool2d::KIND);
        (is_pooled && has_lowest_filling(body, uses, op)).then_some((op.results[0], pad.input))
    };
    body.ops(Body::ENTRY).filter_map(|op| stand_in(&body[op])).collect()
}

fn has_lowest_filling(body: &Body, uses: &DefUse, op: &Op) -> bool {
    let filling =
        || body[uses.def(op.view::<tfl::PadV2>()?.constant_values)?].constant()?.splat_value();
    filling().is_some_and(|it| it < -f64::from(MAX_MAGNITUDE))
}

enum Verdict {
    /// It has no floats to quantize, or is itself part of a quantization.
    Ignored,
    Floats,
    Refused(String),
    Integers(DType, Scaling),
}

struct Director<'a> {
    body: &'a Body,
    uses: DefUse,
    range: &'a dyn Fn(Value) -> Option<Range>,
    demands: Demands,
}

impl Director<'_> {
    fn def(&self, value: Value) -> Option<&Op> {
        self.uses.def(value).map(|op| &self.body[op])
    }

    fn is_constant(&self, value: Value) -> bool {
        let stored =
            self.def(value).and_then(Op::view::<tfl::Dequantize>).map_or(value, |it| it.input);
        self.def(stored).is_some_and(|op| op.kind.is(Traits::CONSTANT))
    }

    /// The activations whose ranges the op's scales must cover.
    fn calibrated(&self, op: &Op) -> Vec<Value> {
        let saturates =
            |it: &Value| has_lowest_filling(self.body, &self.uses, op) && *it == op.operands[2];
        activations(self.body, op).filter(|it| !saturates(it)).collect()
    }

    fn has_filter(&self, op: &Op) -> bool {
        op.operands.iter().enumerate().any(|(at, &operand)| {
            let rank = self.body[operand].shape().map_or(0, <[_]>::len);
            tfl::channel_axis(op, at, rank).is_some() && self.is_constant(operand)
        })
    }

    fn verdict(&self, id: OpId, precision: Precision) -> Verdict {
        let (body, op) = (self.body, &self.body[id]);
        let has_floats = op.operands.iter().chain(&op.results).any(|&it| is_float(body, it));
        let is_cast = [tfl::Quantize::KIND, tfl::Dequantize::KIND].contains(&op.kind);
        if !has_floats || is_cast || op.kind.builtin.is_none() {
            return Verdict::Ignored;
        }
        match precision.storage() {
            None if op.regions.is_empty() => Verdict::Floats,
            None => Verdict::Refused("it is a loop or a branch".to_owned()),
            Some(storage) => self
                .scaling(id, storage)
                .map_or_else(Verdict::Refused, |it| Verdict::Integers(storage, it)),
        }
    }

    fn scaling(&self, id: OpId, storage: DType) -> Result<Scaling, String> {
        let (body, op) = (self.body, &self.body[id]);
        if body.block_of(id) != Some(Body::ENTRY) || !op.regions.is_empty() {
            return Err("loops and branches are not calibrated".to_owned());
        }
        if op.kind == tfl::Div::KIND {
            return Err(
                "the integer kernel would fail wherever a divisor rounds to zero".to_owned()
            );
        }
        let kind = on_integers(op.kind);
        let quantized = Type::Scalar(per_tensor(storage, 1.0, 0));
        let has_kernel = kind.kernel.version(&quantized).is_some();
        let scaling = scaling(kind, storage).filter(|_| has_kernel);
        let scaling = scaling.ok_or_else(|| {
            format!("LiteRT has no {}-bit kernel for `{}`", storage.bits(), op.kind)
        })?;
        if self.demands.target == Target::Micro
            && self.demands.io.is_none()
            && !reknit_runtimes::micro_takes_type(kind, &quantized)
        {
            return Err(format!("LiteRT Micro has no {}-bit kernel for it", storage.bits()));
        }
        if op
            .operands
            .iter()
            .any(|&it| body[it].quantization().is_some() || body[it].dtype() == Some(DType::I4))
        {
            return Err("its weights are quantized already".to_owned());
        }
        if let Some(layer) = tfl::layer_operands(op.kind) {
            let mut weights = [layer.filter, layer.bias].into_iter().map(|at| op.operands[at]);
            if !weights.all(|it| body[it] == Type::None || self.is_constant(it)) {
                return Err("its filter or bias is not a constant".to_owned());
            }
        }
        for value in self.calibrated(op) {
            let extreme = (self.range)(value).ok_or("it was not calibrated")?.extreme;
            if extreme.is_nan() || extreme.abs() > MAX_MAGNITUDE {
                return Err(format!(
                    "its values reach {extreme:.1e}, beside which no scale can tell the others apart"
                ));
            }
        }
        Ok(scaling)
    }

    /// Leaves in floats the ops that some runtime would misread at these scales. Tells if there were any.
    fn spare_misread(&self, verdicts: &mut [Verdict], grids: &Grids<'_>) -> bool {
        let mut found_any = false;
        for (at, verdict) in verdicts.iter_mut().enumerate() {
            let &mut Verdict::Integers(storage, scaling) = verdict else { continue };
            let op = &self.body[OpId::new(at)];
            let (operands, results) = elements(self.body, op, storage, scaling, grids);
            let retyped = |(&value, element): (&Value, Option<Element>)| match element {
                Some(element) => self.body[value].with_element(element),
                None => self.body[value].clone(),
            };
            let operands: Vec<Type> = op.operands.iter().zip(operands).map(retyped).collect();
            let Some(result) = op.results.iter().zip(results).map(retyped).next() else { continue };
            let fault =
                IntegerOp { op, operands: operands.iter().collect(), result: &result }.fault();
            let fault = match fault {
                // The pass that quantizes mends these in integers.
                None | Some(IntegerFault::UnscaledRelu6 | IntegerFault::PowersOfTwo) => continue,
                Some(fault) => fault,
            };
            if self.demands.io.is_none() || !fault.is_bearable_without_floats() {
                *verdict = Verdict::Refused(fault.misreading().reason.to_owned());
                found_any = true;
            }
        }
        found_any
    }

    /// Where an output joins parts of unlike ranges, one scale would leave few steps to the narrow ones.
    fn spare_parts(&self, verdicts: &mut [Verdict], assembly: &Assembly) {
        const LEAST_STEPS: f32 = 64.0;
        let width =
            |value| (self.range)(value).map_or(0.0, |it| it.high.max(0.0) - it.low.min(0.0));
        // For each result of the assembly, its range over that of its narrowest part.
        let mut spreads: FxHashMap<Value, f32> = FxHashMap::default();
        for &id in &assembly.ops {
            let op = &self.body[id];
            let whole = op.results.iter().map(|&result| width(result)).fold(0.0, f32::max);
            let spread_of = |operand: Value| {
                let spread = spreads.get(&operand).copied().unwrap_or(1.0);
                let widens = reknit_runtimes::only_places(op.kind) && width(operand) > 0.0;
                if widens { spread * (whole / width(operand)).max(1.0) } else { spread }
            };
            let spread =
                carried_floats(self.body, &self.uses, op).map(spread_of).fold(1.0, f32::max);
            let spread = spread * assembly.groups.get(&id).map_or(1.0, |groups| groups.spread);
            spreads.extend(op.results.iter().map(|&result| (result, spread)));
            if let Verdict::Integers(storage, _) = verdicts[id.index()]
                && spread * LEAST_STEPS > (1u32 << storage.bits()) as f32
            {
                let reason = "its result has parts of unlike ranges, which one scale would flatten";
                verdicts[id.index()] = Verdict::Refused(reason.to_owned());
            }
        }
    }

    /// Squares span twice as many digits as their roots, and a norm divides by the smallest of them.
    fn spare_variances(&self, verdicts: &mut [Verdict]) {
        let is_root =
            |op: &OpId| [tfl::Rsqrt::KIND, tfl::Sqrt::KIND].contains(&self.body[*op].kind);
        for root in self.body.ops(Body::ENTRY).filter(is_root) {
            let mut ops = vec![root];
            if !self.is_of_squares(self.body[root].operands[0], &mut ops) {
                continue;
            }
            for op in ops {
                if let Verdict::Integers(..) = verdicts[op.index()] {
                    let reason = "it is part of a variance, whose small values integers would lose";
                    verdicts[op.index()] = Verdict::Refused(reason.to_owned());
                }
            }
        }
    }

    /// A select may drop values far greater than any that it keeps, as where each branch is a
    /// formula for one part of the input's range. Those that it keeps would round to nothing.
    fn spare_discards(&self, verdicts: &mut [Verdict]) {
        const MAX_RATIO: f32 = 32.0;
        let extreme = |value| (self.range)(value).map_or(0.0, |it| it.extreme.abs());
        let is_select =
            |op: &OpId| [tfl::Select::KIND, tfl::SelectV2::KIND].contains(&self.body[*op].kind);
        for select in self.body.ops(Body::ENTRY).filter(is_select) {
            let limit = MAX_RATIO * extreme(self.body[select].results[0]);
            let is_vast = |value: &Value| limit > 0.0 && extreme(*value) > limit;
            let vast_inputs = |op: OpId| inputs(self.body, &self.body[op]).filter(is_vast);
            let mut pending = Vec::from_iter(vast_inputs(select).next().map(|_| select));
            while let Some(op) = pending.pop() {
                if let Verdict::Integers(..) = verdicts[op.index()] {
                    let reason = "its greatest values are dropped by a `select`, and would flatten the others";
                    verdicts[op.index()] = Verdict::Refused(reason.to_owned());
                    pending.extend(vast_inputs(op).filter_map(|it| self.uses.def(it)));
                }
            }
        }
    }

    /// Whether a few sums and means make `value` from squares. Adds the ops on the way to `ops`.
    fn is_of_squares(&self, value: Value, ops: &mut Vec<OpId>) -> bool {
        use tfl::*;
        const MAX_OPS: usize = 12;
        let Some(id) = self.uses.def(value).filter(|_| ops.len() < MAX_OPS) else { return false };
        if self.is_constant(value) {
            return true;
        }
        ops.push(id);
        let op = &self.body[id];
        let is_any = |kinds: &[reknit_ir::OpKind]| kinds.contains(&op.kind);
        is_any(&[Square::KIND, SquaredDifference::KIND])
            || op.view::<Mul>().is_some_and(|it| it.lhs == it.rhs)
            || is_any(&[
                Add::KIND,
                Maximum::KIND,
                Mean::KIND,
                Mul::KIND,
                Relu::KIND,
                Reshape::KIND,
                Sub::KIND,
                Sum::KIND,
            ]) && inputs(self.body, op).all(|it| self.is_of_squares(it, ops))
    }

    /// To quantize floats only to move them, and to dequantize them again, would be all loss. A table
    /// gives floats too, as that lets each of its rows have a scale.
    fn spare_moves(&self, verdicts: &mut [Verdict]) {
        let ops: Vec<OpId> = self.body.ops(Body::ENTRY).collect();
        let is_move = |it: &Verdict| matches!(it, Verdict::Integers(_, Scaling::Shared));
        for &op in &ops {
            if is_move(&verdicts[op.index()]) && self.has_filter(&self.body[op]) {
                verdicts[op.index()] = Verdict::Floats;
            }
        }
        let mut is_needed: Vec<bool> =
            verdicts.iter().map(|it| matches!(it, Verdict::Integers(..)) && !is_move(it)).collect();
        let moves: Vec<OpId> =
            ops.into_iter().filter(|op| is_move(&verdicts[op.index()])).collect();
        let mut follows_integers = is_needed.clone();
        for &op in &moves {
            let mut defs = inputs(self.body, &self.body[op]).filter_map(|it| self.uses.def(it));
            follows_integers[op.index()] = defs.any(|it| follows_integers[it.index()]);
        }
        for &op in moves.iter().rev() {
            let mut users = self.body[op].results.iter().flat_map(|&it| self.uses.users(it));
            is_needed[op.index()] = users.all(|it| is_needed[it.index()]);
            if !is_needed[op.index()] && !follows_integers[op.index()] {
                verdicts[op.index()] = Verdict::Floats;
            }
        }
    }

    fn grids(&self, verdicts: &[Verdict]) -> Grids<'_> {
        let mut grids = Grids::new(self.range);
        for (at, verdict) in verdicts.iter().enumerate() {
            let (op, &Verdict::Integers(storage, scaling)) = (&self.body[OpId::new(at)], verdict)
            else {
                continue;
            };
            for input in inputs(self.body, op) {
                let stored = self
                    .def(input)
                    .and_then(Op::view::<tfl::Dequantize>)
                    .map(|it| &self.body[it.input]);
                let given = stored.and_then(Type::quantization).filter(|it| it.storage == storage);
                let group = grids.group(input, storage);
                grids.fix(group, given.and_then(QuantType::per_tensor));
            }
            let mut groups: Vec<_> =
                self.calibrated(op).into_iter().map(|it| grids.group(it, storage)).collect();
            let Some(result) = groups.pop() else { continue };
            match scaling {
                Scaling::Shared => groups.into_iter().for_each(|it| grids.join(it, result)),
                Scaling::Fixed(scale, zero_point) => grids.fix(result, Some((scale, zero_point))),
                Scaling::Free => {}
            }
        }
        self.coarsen_results(verdicts, &mut grids);
        grids
    }

    /// Kernels fail on a result that is far finer than their operands, so such a result gets a wider
    /// range than it needs. It may share that with an earlier value, which takes another round.
    fn coarsen_results(&self, verdicts: &[Verdict], grids: &mut Grids<'_>) {
        const MAX_ROUNDS: usize = 4;
        for _ in 0..MAX_ROUNDS {
            let mut has_grown = false;
            for id in self.body.ops(Body::ENTRY) {
                let Verdict::Integers(storage, _) = verdicts[id.index()] else { continue };
                let op = &self.body[id];
                let scale = |input| grids.parameters(input, storage).0;
                let mut scales: Vec<f64> = inputs(self.body, op).map(scale).collect();
                if op.kind == tfl::Square::KIND {
                    scales = scales.repeat(2);
                }
                let bound =
                    reknit_runtimes::least_result_scale(on_integers(op.kind), storage, &scales)
                        .max(reknit_runtimes::least_clamped_scale(op));
                if bound > 0.0 {
                    has_grown |= grids.keep_above(op.results[0], storage, bound);
                }
            }
            if !has_grown {
                return;
            }
        }
    }
}
