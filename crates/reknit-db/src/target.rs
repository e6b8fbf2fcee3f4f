//! `--target`: its pass, and a warning for each op that is still beyond it afterwards.

use reknit_ir::{Body, DefUse};
use reknit_passes::{TARGETS, passes_for};
use reknit_runtimes::{Node, Runtime, Target, micro_loads};
use rustc_hash::FxHashMap;

use crate::{Diagnostic, Settings, Severity, export::Exporter};

impl Settings {
    /// Takes `target` in the place of the one that it had.
    pub fn aim_at(&mut self, target: Target) {
        self.target = target;
        self.options.resize(self.passes.len(), Default::default());
        while let Some(at) = self.passes.iter().position(|pass| TARGETS.contains(pass)) {
            self.passes.remove(at);
            self.options.remove(at);
        }
        for (group, previous) in passes_for(target) {
            let at = self.passes.iter().position(|&pass| pass == previous);
            let at = at.map_or(self.passes.len(), |at| at + 1);
            self.options.splice(at..at, group.iter().map(|_| Default::default()));
            self.passes.splice(at..at, group);
        }
    }
}

impl Exporter<'_, '_> {
    /// One for each kind of op, reason and line of the user's program, at the first such op. A
    /// reason that is true of the whole model is given once.
    pub(crate) fn warnings(&self, target: Target) -> Vec<Diagnostic> {
        let mut groups: Vec<(Diagnostic, usize)> = Vec::new();
        let mut places = FxHashMap::default();
        for entry in self.entries {
            let (body, done) = (entry.body, entry.stage.done(self.db));
            let uses = DefUse::new(body);
            let loads_on_micro = std::cell::OnceCell::new();
            for id in body.walk(Body::ENTRY) {
                let node = Node::new(body, &uses, &body[id]);
                let loads = |runtime| {
                    runtime != Runtime::Micro
                        || *loads_on_micro.get_or_init(|| micro_loads(body, &uses))
                };
                let Some(gap) = node.and_then(|node| target.gap(&node, loads)) else { continue };
                let sources = self.tracer.sources_of_output(&entry.function.symbol, done, id);
                let message = gap.to_string();
                let warning =
                    Diagnostic { severity: Severity::Warning, ..Diagnostic::error(message) }.at_op(
                        self.skeleton,
                        self.tracer.module,
                        &sources,
                    );
                let frame = warning.origin.first().map(|it| (it.file.clone(), it.line));
                let key = ((!gap.is_pervasive).then_some((gap.op, frame)), gap.reason);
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
