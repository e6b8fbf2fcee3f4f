//! A warning for each op that the target declines, or that some runtime would still misread.

use reknit_ir::{Body, DefUse};
use reknit_runtimes::{Node, Runtime, Target, micro_loads};
use rustc_hash::FxHashMap;

use crate::{Diagnostic, export::Exporter};

impl Exporter<'_, '_> {
    /// One for each kind of op, reason and line of the user's program, at the first such op. A
    /// reason that is true of the whole model is given once.
    pub(crate) fn warnings(&self, target: Target) -> Vec<Diagnostic> {
        let mut groups: Vec<(Diagnostic, usize)> = Vec::new();
        let mut places = FxHashMap::default();
        for entry in self.entries {
            let (body, passes_done) = (entry.body, entry.stage.passes_done(self.db));
            let uses = DefUse::new(body);
            let loads_on_micro = std::cell::OnceCell::new();
            for id in body.walk(Body::ENTRY) {
                let node = Node::new(body, &uses, &body[id]);
                let loads = |runtime| {
                    runtime != Runtime::Micro
                        || *loads_on_micro.get_or_init(|| micro_loads(body, &uses))
                };
                let Some(gap) = node.and_then(|node| target.gap(&node, loads)) else { continue };
                let sources =
                    self.provenance.sources_of_output(&entry.function.symbol, passes_done, id);
                let warning = Diagnostic::warning(gap.to_string()).at_op(
                    self.skeleton,
                    self.provenance.module,
                    &sources,
                );
                let frame = warning.origin.first().map(|it| (it.file.clone(), it.line));
                let place = if gap.is_pervasive { None } else { Some((gap.op, frame)) };
                let key = (place, gap.reason);
                let at = *places.entry(key).or_insert_with(|| {
                    groups.push((warning, 0));
                    groups.len() - 1
                });
                groups[at].1 += 1;
            }
        }
        let counted = |(warning, ops): (Diagnostic, usize)| match ops {
            1 => warning,
            _ => Diagnostic {
                message: format!("{} (and {} more like it)", warning.message, ops - 1),
                ..warning
            },
        };
        groups.into_iter().map(counted).collect()
    }
}
