//! A function with its constants computed, which threads can run without the database.

use std::sync::{Arc, Mutex, OnceLock};

use reknit_db::{Plan, Store};
use reknit_eval::{Session, Stage};
use reknit_ir::{Body, Constant, Element, Symbol, Type, Value};
use reknit_tensor::{Affine, Error, Tensor};
use rustc_hash::FxHashMap;

use super::measure::lock;

pub(super) struct Model<'a> {
    pub(super) body: &'a Body,
    /// Those of the whole function, or of one of its stages.
    pub(super) constants: FxHashMap<Constant, Tensor>,
    /// The tables of its lookups, whose rows are computed as they are asked for.
    pub(super) tables: FxHashMap<&'a Constant, Plan>,
    pub(super) store: &'a Store,
    pub(super) functions: Vec<(Symbol, Arc<Body>)>,
    /// The floats of each constant, once they have been decoded.
    pub(super) weights: FxHashMap<Value, OnceLock<Tensor>>,
    /// What lasts from one run to the next, if anything does.
    pub(super) session: Option<Mutex<Session>>,
}

/// The call of a function on one sample, between two stages.
pub(super) struct Run {
    pub(super) sample: usize,
    /// The arguments, then the outputs of each stage, and in the end the results.
    pub(super) tensors: Vec<Tensor>,
    /// None before the first stage.
    session: Option<Session>,
}

impl Run {
    pub(super) fn of_each(samples: &[Vec<Tensor>]) -> Vec<Run> {
        let run = |(sample, tensors)| Run { sample, tensors, session: None };
        samples.iter().cloned().enumerate().map(run).collect()
    }
}

/// Is handed each value of a model, and gives the tensor that takes its place.
pub(super) type Probe<'a> = &'a dyn Fn(Value, Tensor) -> Tensor;

impl Model<'_> {
    pub(super) fn run(
        &self,
        arguments: &[Tensor],
        probe: Probe<'_>,
    ) -> reknit_tensor::Result<Vec<Tensor>> {
        let parameters = self.body.arguments(Body::ENTRY).iter();
        let arguments =
            parameters.zip(arguments).map(|(&value, tensor)| probe(value, tensor.clone()));
        let (arguments, env) = (arguments.collect(), Probed(self, probe));
        match &self.session {
            Some(session) => lock(session).run(self.body, arguments, &env),
            None => reknit_eval::run(self.body, arguments, &env),
        }
    }

    /// Takes `run` through its next stage.
    pub(super) fn advance(
        &self,
        stage: &Stage,
        run: &mut Run,
        probe: Probe<'_>,
    ) -> reknit_tensor::Result<()> {
        let (mut inputs, env) = (std::mem::take(&mut run.tensors), Probed(self, probe));
        if run.session.is_none() {
            inputs = stage.inputs.iter().zip(inputs).map(|(&it, input)| probe(it, input)).collect();
        }
        let own = run.session.get_or_insert_default();
        run.tensors = match &self.session {
            Some(shared) => lock(shared).run_stage(self.body, stage, inputs, &env)?,
            None => own.run_stage(self.body, stage, inputs, &env)?,
        };
        Ok(())
    }

    /// `tensors` as they are after passing in or out of the model in these types.
    pub(super) fn rounded(
        &self,
        tensors: &[Tensor],
        elements: &[Option<Element>],
    ) -> reknit_tensor::Result<Vec<Tensor>> {
        let round = |(tensor, element): (&Tensor, &Option<Element>)| match element
            .clone()
            .filter(|_| tensor.dtype().is_float())
            .and_then(|element| self.affine(&Type::Scalar(element)))
        {
            Some(affine) => affine.dequantize(&affine.quantize(tensor)?),
            None => Ok(tensor.clone()),
        };
        tensors.iter().zip(elements).map(round).collect()
    }

    pub(super) fn affine(&self, ty: &Type) -> Option<Affine> {
        reknit_eval::affine(ty, &Probed(self, &|_, tensor| tensor)).ok()?
    }
}

pub(super) struct Probed<'a>(pub(super) &'a Model<'a>, pub(super) Probe<'a>);

impl reknit_eval::Env for Probed<'_> {
    fn constant(&self, constant: &Constant) -> reknit_tensor::Result<Tensor> {
        let tensor = constant.literal().or_else(|| self.0.constants.get(constant));
        tensor.cloned().ok_or_else(|| Error("a weight is missing".to_owned()))
    }

    fn rows(&self, table: &Constant, rows: &[usize]) -> reknit_tensor::Result<Tensor> {
        let plan =
            self.0.tables.get(table).ok_or_else(|| Error("a weight is missing".to_owned()))?;
        self.0.store.rows(plan, rows)
    }

    fn function(&self, symbol: &Symbol) -> Option<Arc<Body>> {
        self.0.functions.iter().find(|it| it.0 == *symbol).map(|it| it.1.clone())
    }

    fn decoded(
        &self,
        body: &Body,
        value: Value,
        decode: &dyn Fn() -> reknit_tensor::Result<Tensor>,
    ) -> reknit_tensor::Result<Tensor> {
        let Some(kept) = self.0.weights.get(&value).filter(|_| std::ptr::eq(body, self.0.body))
        else {
            return decode();
        };
        // To wait for another thread here could be to wait for one's own stolen task.
        kept.get().cloned().map_or_else(|| decode().inspect(|it| _ = kept.set(it.clone())), Ok)
    }

    fn observe(&self, body: &Body, value: Value, result: Tensor) -> Tensor {
        if std::ptr::eq(body, self.0.body) { self.1(value, result) } else { result }
    }
}
