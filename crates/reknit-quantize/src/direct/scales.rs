//! What the ops on integers demand of the scales of their tensors.

use reknit_ir::{Body, Op, OpId, QuantType, Type, tfl};
use reknit_runtimes::{Scaling, Target, on_integers};

use super::{Director, Verdict, inputs, state};
use crate::grids::Grids;

impl Director<'_> {
    pub(super) fn grids(&self, verdicts: &[Verdict]) -> Grids<'_> {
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
            for places in state::carried(self.body, op) {
                let groups: Vec<_> = places.iter().map(|&it| grids.group(it, storage)).collect();
                groups.iter().for_each(|&it| grids.join(it, groups[0]));
            }
            // Else XNNPACK leaves the product to a kernel that is six times slower.
            if let Some(product) =
                op.view::<tfl::BatchMatmul>().filter(|_| self.demands.target == Target::Cpu)
            {
                grids.make_symmetric(product.y, storage);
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
            for id in self.body.walk(Body::ENTRY) {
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
