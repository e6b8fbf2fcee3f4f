//! The ops that have an integer kernel, and yet stay in floats.

use reknit_ir::{Body, Element, OpId, Type, Value, tfl};
use reknit_runtimes::{IntegerFault, IntegerOp, Scaling};
use rustc_hash::FxHashMap;

use super::{Director, Verdict, elements, inputs};
use crate::{Assembly, grids::Grids, parts::carried_floats};

impl Director<'_> {
    /// Leaves in floats the ops that some runtime would misread at these scales. Tells if there were any.
    pub(super) fn spare_misread(&self, verdicts: &mut [Verdict], grids: &Grids<'_>) -> bool {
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
    pub(super) fn spare_parts(&self, verdicts: &mut [Verdict], assembly: &Assembly) {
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

    pub(super) fn spare_variances(&self, verdicts: &mut [Verdict]) {
        for op in self.variances() {
            if let Verdict::Integers(..) = verdicts[op.index()] {
                let reason = "it is part of a variance, whose small values integers would lose";
                verdicts[op.index()] = Verdict::Refused(reason.to_owned());
            }
        }
    }

    /// The ops from each square to the root of its mean. Squares span twice as many digits as their
    /// roots, and a norm divides by the smallest of them.
    pub(super) fn variances(&self) -> Vec<OpId> {
        let is_root =
            |op: &OpId| [tfl::Rsqrt::KIND, tfl::Sqrt::KIND].contains(&self.body[*op].kind);
        let ops_to = |root: OpId| {
            let mut ops = vec![root];
            if self.is_of_squares(self.body[root].operands[0], &mut ops) { ops } else { Vec::new() }
        };
        self.body.walk(Body::ENTRY).into_iter().filter(is_root).flat_map(ops_to).collect()
    }

    /// A select may drop values far greater than any that it keeps, as where each branch is a
    /// formula for one part of the input's range. Those that it keeps would round to nothing.
    pub(super) fn spare_discards(&self, verdicts: &mut [Verdict]) {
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
    pub(super) fn spare_moves(&self, verdicts: &mut [Verdict]) {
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
}
