//! A warning for each op that the target declines, or that some runtime would still misread.

use std::cell::OnceCell;

use reknit_ir::{Body, DefUse, OpId};
use reknit_runtimes::{Gap, Node, Runtime, Target, micro_loads};
use rustc_hash::FxHashMap;

use super::{Entry, Exporter, def_uses};
use crate::{Diagnostic, diagnostic::origin};

/// For each entry, the ops that fall short of the target.
pub(super) type Gaps = Vec<Vec<(OpId, Gap)>>;

pub(super) fn gaps(entries: &[Entry<'_>], uses: &[DefUse], target: Target) -> Gaps {
    let of_entry = |(&Entry { body, .. }, uses): (&Entry<'_>, &DefUse)| {
        let loads_on_micro = OnceCell::new();
        let loads = |runtime| {
            runtime != Runtime::Micro || *loads_on_micro.get_or_init(|| micro_loads(body, uses))
        };
        let gap = |id: OpId| Some((id, target.gap(&Node::new(body, uses, &body[id])?, loads)?));
        body.walk(Body::ENTRY).into_iter().filter_map(gap).collect()
    };
    entries.iter().zip(uses).map(of_entry).collect()
}

impl Exporter<'_, '_> {
    pub(crate) fn warnings(&self, target: Target) -> Vec<Diagnostic> {
        self.warnings_of(gaps(self.entries, &def_uses(self.entries), target))
    }

    /// One for each kind of op, reason and line of the user's program, at the first such op. A
    /// reason that is true of the whole model is given once.
    pub(super) fn warnings_of(&self, gaps: Gaps) -> Vec<Diagnostic> {
        let mut groups: Vec<(Diagnostic, usize)> = Vec::new();
        let (module, mut places) = (self.provenance.module, FxHashMap::default());
        for (entry, gaps) in self.entries.iter().zip(gaps) {
            let passes_done = entry.stage.passes_done(self.db);
            for (id, gap) in gaps {
                let sources =
                    self.provenance.sources_of_output(&entry.function.symbol, passes_done, id);
                let frame =
                    origin(module, &sources).into_iter().next().map(|it| (it.file, it.line));
                let place = if gap.is_pervasive { None } else { Some((gap.op, frame)) };
                let at = *places.entry((place, gap.reason.clone())).or_insert_with(|| {
                    let warning = Diagnostic::warning(gap.to_string());
                    groups.push((warning.at_op(self.skeleton, module, &sources), 0));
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
