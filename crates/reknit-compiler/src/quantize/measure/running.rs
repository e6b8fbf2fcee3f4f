//! Runs a function on many samples, on all cores.
//!
//! A large model runs in [stages](reknit_eval::stages): all samples go through one before the weights of
//! the next are computed, so its floats are never there at once.

use std::sync::{Arc, Mutex, OnceLock};

use rayon::prelude::*;
use reknit_db::{Db, Planner, Weights};
use reknit_eval::Stage;
use reknit_ir::{Body, Constant, OpId, Symbol, Traits, Value, tfl};
use reknit_tensor::{Error, Tensor};
use rustc_hash::FxHashMap;

use super::{Meter, cannot_run};
use crate::{
    Outdated, Phase,
    compiler::Stop,
    quantize::model::{Model, Run},
};

impl Meter<'_> {
    /// The values of `constants`, which the store keeps for the output or for the next trial.
    pub(super) fn computed<'c>(
        &self,
        constants: impl Iterator<Item = &'c Constant>,
    ) -> Result<FxHashMap<Constant, Tensor>, Stop> {
        let db = &self.compiler.db;
        let (constants, plans): (Vec<_>, Vec<_>) =
            Planner::resume(db).plan_all(constants).into_iter().unzip();
        let plans: Vec<_> = plans.iter().collect();
        let values = db.store().get_all(&plans, Weights::Keep, self.observer)?;
        let values: Result<Vec<_>, _> = values.into_iter().collect();
        let values = values.map_err(|error| cannot_run(&error))?;
        Ok(constants.into_iter().cloned().zip(values).collect())
    }

    /// `body` with all its constants computed, so that threads can run it.
    pub(super) fn loaded<'b>(&'b self, body: &'b Body) -> Result<Model<'b>, Stop> {
        let functions = self.initializers();
        let constants = functions.iter().flat_map(|it| it.1.constants()).chain(body.constants());
        let constants = self.computed(constants)?;
        Ok(self.model(body, &body.walk(Body::ENTRY), constants, functions))
    }

    /// `body` with the scales of its types and the constants of `ops`. Only the model holds them.
    pub(super) fn loaded_for<'b>(
        &'b self,
        body: &'b Body,
        ops: &[OpId],
    ) -> Result<Model<'b>, Stop> {
        let (db, functions) = (&self.compiler.db, self.initializers());
        let within = ops.iter().flat_map(|&op| &body[op].regions).flat_map(|&it| body.walk(it));
        let ops = Vec::from_iter(within.chain(ops.iter().copied()));
        let types = (0..body.value_count()).filter_map(|it| body[Value::new(it)].quantization());
        let constants = (ops.iter().filter_map(|&op| body[op].constant()))
            .chain(types.flat_map(|it| [&it.scales, &it.zero_points]))
            .chain(functions.iter().flat_map(|it| it.1.constants()))
            .filter(|it| it.literal().is_none());
        let (plans, store) = (Planner::resume(db).plan_all(constants), db.store());
        let constants: reknit_tensor::Result<_> = plans
            .into_par_iter()
            .map(|(constant, plan)| Ok((constant.clone(), store.compute(&plan)?)))
            .collect();
        Ok(self.model(body, &ops, constants.map_err(|error| cannot_run(&error))?, functions))
    }

    fn model<'b>(
        &'b self,
        body: &'b Body,
        ops: &[OpId],
        constants: FxHashMap<Constant, Tensor>,
        functions: Vec<(Symbol, Arc<Body>)>,
    ) -> Model<'b> {
        let (db, ops) = (&self.compiler.db, ops.iter().map(|&op| &body[op]));
        let tables = ops.clone().filter_map(|op| Some(reknit_eval::float_table(body, op)?.1));
        let tables = Planner::resume(db).plan_all(tables).into_iter().collect();
        let weights =
            ops.filter(|op| op.kind.is(Traits::CONSTANT) || op.kind == tfl::EncodedConst::KIND);
        let weights = weights.flat_map(|op| &op.results).map(|&it| (it, OnceLock::new())).collect();
        let session = reknit_eval::has_state(body).then(Mutex::default);
        Model { body, constants, tables, store: db.store(), functions, weights, session }
    }

    fn initializers(&self) -> Vec<(Symbol, Arc<Body>)> {
        let names = self.compiler.module().initializers();
        let entries = self.entries.iter().filter(|it| names.contains(&it.function.header.name));
        // `call_once` goes by the name, even of a private function.
        entries
            .map(|it| (Symbol::Named(it.function.header.name.clone()), Arc::new(it.body.clone())))
            .collect()
    }

    /// Calls `work` on each stage of `body` in turn, with a model that has the weights of that stage.
    /// With an `end`, the last one stops before that op.
    pub(super) fn on_stages(
        &self,
        phase: Phase,
        body: &Body,
        runs: &mut [Run],
        end: Option<OpId>,
        mut work: impl FnMut(&Model<'_>, &Stage, &mut [Run]) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let stages = reknit_eval::stages(body, runs.len(), end);
        if let [whole] = &stages[..] {
            let model = self.loaded(body)?;
            self.observer.enter(phase, runs.len() as u64);
            return work(&model, whole, runs);
        }
        self.observer.enter(phase, (runs.len() * stages.len()) as u64);
        stages.iter().try_for_each(|stage| work(&self.loaded_for(body, &stage.ops)?, stage, runs))
    }

    /// The results of `body` in each of `runs`. They take turns, and only their kernels use all cores: the
    /// logits of a language model are too large to be there once for each core.
    pub(super) fn results(
        &self,
        phase: Phase,
        body: &Body,
        mut runs: Vec<Run>,
    ) -> Result<Vec<Vec<Tensor>>, Stop> {
        self.on_stages(phase, body, &mut runs, None, |model, stage, runs| {
            for run in runs.chunks_mut(1) {
                self.on_runs(model, run, |run| model.advance(stage, run, &|_, tensor| tensor))?;
            }
            Ok(())
        })?;
        Ok(runs.into_iter().map(|run| run.tensors).collect())
    }

    /// Does `work` with the index and the arguments of each sample.
    pub(super) fn on_each<T: Send>(
        &self,
        phase: Phase,
        model: &Model<'_>,
        samples: &[Vec<Tensor>],
        work: impl Fn(usize, &[Tensor]) -> reknit_tensor::Result<T> + Sync,
    ) -> Result<Vec<T>, Stop> {
        self.observer.enter(phase, samples.len() as u64);
        self.on_runs(model, &mut Run::of_each(samples), |run| work(run.sample, &run.tensors))
    }

    /// Does `work` on all cores, or on the runs in turn if `model` keeps a state between them.
    pub(super) fn on_runs<T: Send>(
        &self,
        model: &Model<'_>,
        runs: &mut [Run],
        work: impl Fn(&mut Run) -> reknit_tensor::Result<T> + Sync,
    ) -> Result<Vec<T>, Stop> {
        let observer = self.observer;
        let on_one = |run: &mut Run| {
            Outdated::check(observer)?;
            let result = work(run)
                .map_err(|error| cannot_run(&Error(format!("on sample {}, {error}", run.sample))));
            observer.advance(1);
            result
        };
        if model.session.is_some() {
            return runs.iter_mut().map(on_one).collect();
        }
        let results = runs.par_iter_mut().map(on_one);
        // The first failure is the same however the threads ran.
        results.collect::<Vec<_>>().into_iter().collect()
    }
}
