//! The queries on all functions at once: which there are, and the passes that change them together.
//!
//! Such a pass runs again after any edit. Each function's `run_pass` takes its share of the outcome,
//! and its `body` stops the edit there if that is as before.

use reknit_ir::{Attrs, Body, Header, Symbol};
use reknit_rewrite::{Member, ModuleEditor, Outcome};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{File, PassEnv, Pipeline, Stage, body, def_use, directed, module, run_pass};
use crate::database::Db;

/// A module after the first `done` passes of a pipeline.
#[salsa::interned(revisions = 16)]
pub(crate) struct Round<'db> {
    #[returns(copy)]
    pub(crate) file: File,
    #[returns(copy)]
    pub(crate) pipeline: Pipeline<'db>,
    #[returns(copy)]
    pub(crate) done: usize,
}

impl<'db> Stage<'db> {
    pub(crate) fn round(self, db: &'db dyn Db) -> Round<'db> {
        Round::new(db, self.file(db), self.pipeline(db), self.done(db))
    }
}

impl<'db> Round<'db> {
    pub(crate) fn stage(self, db: &'db dyn Db, symbol: &Symbol) -> Stage<'db> {
        Stage::new(db, self.file(db), symbol.clone(), self.pipeline(db), self.done(db))
    }

    fn previous(self, db: &'db dyn Db) -> Round<'db> {
        let done = self.done(db) - 1;
        Round::new(db, self.file(db), self.pipeline(db).owning(db, done), done)
    }
}

/// The functions that the module has now. Those that a pass outlines come last.
#[salsa::tracked]
pub(crate) fn members<'db>(db: &'db dyn Db, round: Round<'db>) -> Vec<Symbol> {
    if round.done(db) == 0 {
        return module(db, round.file(db)).functions.iter().map(|it| it.symbol.clone()).collect();
    }
    let (mut kept, mut outlined) = (Vec::new(), Vec::new());
    for symbol in members(db, round.previous(db)) {
        let stage = round.stage(db, symbol);
        let outcome = run_pass(db, stage).as_ref();
        kept.extend(outcome.is_none_or(|it| !it.is_removed).then(|| symbol.clone()));
        let made = 0..outcome.map_or(0, |it| it.outlined.len() as u32);
        outlined.extend(made.map(|index| stage.child(db, index)));
    }
    kept.append(&mut outlined);
    if round.pipeline(db).passes(db)[round.done(db) - 1].drops_unused_functions {
        let is_public = |it: &&Symbol| header(db, round.stage(db, it)).is_public();
        let mut pending: Vec<Symbol> = kept.iter().filter(is_public).cloned().collect();
        let mut used = FxHashSet::default();
        while let Some(symbol) = pending.pop() {
            let body = body(db, round.stage(db, &symbol)).as_deref();
            if used.insert(symbol) {
                pending.extend(body.into_iter().flat_map(Body::symbols).map(|(_, callee)| callee));
            }
        }
        kept.retain(|it| used.contains(it));
    }
    kept
}

/// A function's header, whose types may be older than those of its body.
#[salsa::tracked]
pub(crate) fn header<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Header {
    if stage.is_first(db) {
        let written = || Some(&module(db, stage.file(db)).function(stage.symbol(db))?.header);
        return stage
            .outlined(db)
            .map(|it| &it.1.header)
            .or_else(written)
            .cloned()
            .unwrap_or_default();
    }
    let changed = || run_pass(db, stage).as_ref()?.header.as_ref();
    let changed = stage.pass(db).is_on_module().then(changed).flatten();
    changed.unwrap_or_else(|| header(db, stage.previous(db))).clone()
}

#[salsa::tracked]
pub(super) fn module_attrs(db: &dyn Db, file: File) -> Attrs {
    module(db, file).attrs.clone()
}

#[salsa::tracked(no_eq)]
pub(super) fn run_module_pass<'db>(
    db: &'db dyn Db,
    round: Round<'db>,
) -> FxHashMap<Symbol, Outcome> {
    rerun_module_pass(db, round, usize::MAX)
}

/// The same without a memo, and stopped after `max_steps` in each function.
pub(super) fn rerun_module_pass<'db>(
    db: &'db dyn Db,
    round: Round<'db>,
    max_steps: usize,
) -> FxHashMap<Symbol, Outcome> {
    let pipeline = round.pipeline(db);
    let env = |symbol| {
        let directions = directed(db, pipeline).of(symbol);
        PassEnv { db, stage: round.stage(db, symbol), max_steps, directions }
    };
    let envs: Vec<_> = members(db, round.previous(db)).iter().map(env).collect();
    let members = envs.iter().filter_map(|env| {
        let stage = env.stage.previous(db);
        let input = (header(db, stage), body(db, stage).as_ref()?, def_use(db, stage).as_deref()?);
        Some(Member::new(stage.symbol(db).clone(), input, env))
    });
    let pass = pipeline.passes(db)[round.done(db) - 1];
    ModuleEditor::run(pass, module_attrs(db, round.file(db)), members.collect())
}
