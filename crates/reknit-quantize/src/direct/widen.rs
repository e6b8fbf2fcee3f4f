//! Under `int8`, the ops for which 8 bits would be too few, or slower than floats.

use reknit_ir::{Body, Op, OpId, Type, cost, tfl};
use reknit_runtimes::{Scaling, Target, on_integers, xnnpack};
use reknit_tensor::DType;

use super::{Director, Verdict, inputs};
use crate::grids::per_tensor;

/// The tensors of a convolutional network are off by 1 to 4% in 8 bits, and those of a transformer, in which
/// a few channels are far greater than the rest, by 10% and more.
const MAX_NOISE: f32 = 0.06;
/// On fewer elements, a slow kernel costs less than the casts around a fast one.
const MIN_ELEMENTS: u64 = 2048;

impl Director<'_> {
    /// Gives the ops with a tensor that 8 bits cannot hold, each with the reason.
    pub(super) fn widen(&self, verdicts: &mut [Verdict]) -> Vec<(OpId, String)> {
        let mut widened = Vec::new();
        for id in self.body.ops(Body::ENTRY) {
            let (op, Verdict::Integers(DType::I8, _)) = (&self.body[id], &verdicts[id.index()])
            else {
                continue;
            };
            if let Some(reason) = self.why_too_coarse(op) {
                if self.demands.target != Target::Micro {
                    verdicts[id.index()] = Verdict::Widened(reason.clone());
                } else if !self.try_16_bits(id, verdicts) {
                    verdicts[id.index()] = Verdict::Refused(reason.clone());
                }
                widened.push((id, reason));
            } else if self.demands.target == Target::Cpu && self.is_slow_in_8_bits(op) {
                verdicts[id.index()] =
                    Verdict::Widened("XNNPACK runs it only in floats".to_owned());
            }
        }
        if self.demands.target == Target::Cpu && !widened.is_empty() {
            self.keep_only_convolutions(verdicts);
        }
        widened
    }

    /// Moves an op from 8 bits to 16, and tells whether it has a kernel for those.
    pub(super) fn try_16_bits(&self, id: OpId, verdicts: &mut [Verdict]) -> bool {
        let is_narrow = matches!(verdicts[id.index()], Verdict::Integers(DType::I8, _));
        let Some(scaling) = self.scaling(id, DType::I16).ok().filter(|_| is_narrow) else {
            return false;
        };
        verdicts[id.index()] = Verdict::Integers(DType::I16, scaling);
        true
    }

    fn why_too_coarse(&self, op: &Op) -> Option<String> {
        let computed = self.calibrated(op).into_iter().filter(|&it| !self.is_constant(it));
        let noises = computed.filter_map(|it| Some(((self.range)(it)?.noise(), it)));
        let (noise, value) =
            noises.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|it| it.0 > MAX_NOISE)?;
        let role = if op.results.contains(&value) { "result" } else { "input" };
        Some(format!("in 8 bits, most values of its {role} would be off by {:.0}%", 100.0 * noise))
    }

    fn is_slow_in_8_bits(&self, op: &Op) -> bool {
        let (floats, integers) =
            (Type::Scalar(DType::F32.into()), Type::Scalar(per_tensor(DType::I8, 1.0, 0)));
        xnnpack::takes_type(op.kind, &floats)
            && !xnnpack::takes_type(on_integers(op.kind), &integers)
            && op.kind != tfl::AveragePool2d::KIND
            && cost::elements_per_item(&self.body[op.results[0]]) >= Some(MIN_ELEMENTS)
    }

    /// Once some tensors are floats, integers pay only in convolutions and between them. A dense layer is
    /// as fast if it rounds each row of its input as it runs, and far more exact.
    fn keep_only_convolutions(&self, verdicts: &mut [Verdict]) {
        let body = self.body;
        let is_narrow = |id: &OpId| matches!(verdicts[id.index()], Verdict::Integers(DType::I8, _));
        let ops: Vec<OpId> = body.ops(Body::ENTRY).filter(is_narrow).collect();
        let is_dense = |id: OpId| body[id].kind == tfl::FullyConnected::KIND;
        let mut follows = vec![false; body.op_count()];
        let mut precedes = follows.clone();
        let is_layer = |id: OpId| tfl::layer_operands(body[id].kind).is_some();
        for &id in ops.iter().filter(|&&id| !is_dense(id)) {
            let mut defs = inputs(body, &body[id]).filter_map(|it| self.uses.def(it));
            follows[id.index()] = is_layer(id) || defs.any(|it| follows[it.index()]);
        }
        for &id in ops.iter().rev().filter(|&&id| !is_dense(id)) {
            let mut users = body[id].results.iter().flat_map(|&it| self.uses.users(it));
            precedes[id.index()] = is_layer(id) || users.any(|it| precedes[it.index()]);
        }
        for id in ops.into_iter().filter(|id| !(follows[id.index()] && precedes[id.index()])) {
            if !matches!(verdicts[id.index()], Verdict::Integers(_, Scaling::Shared)) {
                let reason = "it lies among wider tensors, where 8 bits would gain no time";
                verdicts[id.index()] = Verdict::Widened(reason.to_owned());
            }
        }
    }
}
