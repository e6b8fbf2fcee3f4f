//! The queries on all functions at once: which there are, and the passes that change them together.
//!
//! Such a pass runs again after any edit. Each function's `run_pass` takes its share of the outcome,
//! and its `body` stops the edit there if that is as before.

use reknit_ir::{Attrs, Body, Header, Symbol};
use reknit_rewrite::{Member, ModuleEditor, Outcome};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Db, Pipeline, Stage,
    queries::{PassEnv, body, def_use, run_pass},
    source::module,
};

/// The functions that the module has now. Those that a pass outlines come last.
#[salsa::tracked]
pub fn members<'db>(db: &'db dyn Db, pipeline: Pipeline<'db>) -> Vec<Symbol> {
    if pipeline.length(db) == 0 {
        return module(db).functions.iter().map(|it| it.symbol.clone()).collect();
    }
    let (mut kept, mut outlined) = (Vec::new(), Vec::new());
    for symbol in members(db, pipeline.previous(db)) {
        let stage = pipeline.stage(db, symbol);
        let outcome = run_pass(db, stage).as_ref();
        if outcome.is_none_or(|outcome| !outcome.is_removed) {
            kept.push(symbol.clone());
        }
        let made = 0..outcome.map_or(0, |it| it.outlined.len() as u32);
        outlined.extend(made.map(|index| stage.child(db, index)));
    }
    kept.append(&mut outlined);
    if pipeline.last_step(db).pass.drops_unused_functions {
        let is_public = |it: &&Symbol| header(db, pipeline.stage(db, it)).is_public();
        let mut pending: Vec<Symbol> = kept.iter().filter(is_public).cloned().collect();
        let mut used = FxHashSet::default();
        while let Some(symbol) = pending.pop() {
            let body = body(db, pipeline.stage(db, &symbol)).as_deref();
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
pub fn header<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Header {
    if stage.is_first(db) {
        let written = || Some(&module(db).function(stage.symbol(db))?.header);
        let outlined = stage.outlined(db).map(|(_, outlined)| &outlined.header);
        // Salsa may check an old query on a function that an edit has removed.
        return outlined.or_else(written).cloned().unwrap_or_default();
    }
    if stage.pass(db).is_on_module()
        && let Some(Outcome { header: Some(changed), .. }) = run_pass(db, stage)
    {
        return changed.clone();
    }
    header(db, stage.previous(db)).clone()
}

#[salsa::tracked]
pub(crate) fn module_attrs(db: &dyn Db) -> Attrs {
    module(db).attrs.clone()
}

#[salsa::tracked(no_eq)]
pub(crate) fn run_module_pass<'db>(
    db: &'db dyn Db,
    pipeline: Pipeline<'db>,
) -> FxHashMap<Symbol, Outcome> {
    rerun_module_pass(db, pipeline, usize::MAX)
}

/// Runs the last pass on the whole module without a memo, and stops it after `max_steps` in each function.
pub(crate) fn rerun_module_pass<'db>(
    db: &'db dyn Db,
    pipeline: Pipeline<'db>,
    max_steps: usize,
) -> FxHashMap<Symbol, Outcome> {
    let env = |symbol| PassEnv::new(db, pipeline.stage(db, symbol), max_steps);
    let envs: Vec<_> = members(db, pipeline.previous(db)).iter().map(env).collect();
    let members = envs.iter().filter_map(|env| {
        let stage = env.stage.previous(db);
        let input = (header(db, stage), body(db, stage).as_ref()?, def_use(db, stage).as_deref()?);
        Some(Member::new(stage.symbol(db).clone(), input, env))
    });
    let pass = pipeline.last_step(db).pass;
    let _span = tracing::info_span!("pass", name = pass.name).entered();
    ModuleEditor::run(pass, module_attrs(db), members.collect())
}
