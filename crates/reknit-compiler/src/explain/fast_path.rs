//! The ops of the output that XNNPACK leaves to the built-in kernels.

use reknit_ir::{DefUse, OpId};
use reknit_runtimes::{Node, Target, speed, xnnpack};

use super::Survey;
use crate::Diagnostic;

#[derive(Debug)]
pub struct SlowOp {
    pub kind: &'static str,
    /// Its share of the model's time, by a rough estimate.
    pub share: f64,
    /// Its message is the reason.
    pub place: Diagnostic,
    /// The index of its entry, and its id there.
    pub(super) id: (usize, OpId),
}

impl Survey<'_> {
    /// From the one that takes longest down. There are none for another target than the CPU.
    pub fn slow_ops(&self) -> Vec<SlowOp> {
        let Survey { compiler, provenance, .. } = self;
        let mut slow = Vec::new();
        for (at, entry) in
            self.entries.iter().enumerate().filter(|_| compiler.settings.target == Target::Cpu)
        {
            let (body, uses) = (entry.body, DefUse::new(entry.body));
            let times: Vec<_> = speed::of_ops(body, &uses).collect();
            let total = times.iter().map(|(_, time)| time).sum::<f64>().max(1.0);
            // The ops within a loop or a branch are delegated by themselves.
            for (id, time) in times.into_iter().filter(|&(id, _)| body[id].regions.is_empty()) {
                let Some(Err(reason)) =
                    Node::new(body, &uses, &body[id]).map(|it| xnnpack::delegates(&it))
                else {
                    continue;
                };
                let passes_done = entry.stage.passes_done(&compiler.db);
                let sources = provenance.sources_of_output(&entry.function.symbol, passes_done, id);
                let place = Diagnostic::warning(reason).at_op(
                    compiler.skeleton(),
                    provenance.module,
                    &sources,
                );
                slow.push(SlowOp {
                    kind: self.describe(entry, id).kind,
                    share: time / total,
                    place,
                    id: (at, id),
                });
            }
        }
        slow.sort_by(|a, b| b.share.total_cmp(&a.share));
        slow
    }
}
