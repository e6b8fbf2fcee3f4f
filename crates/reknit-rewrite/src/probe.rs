//! Runs a function of the model, for a rule that cannot tell otherwise what it computes.

use std::sync::Arc;

use reknit_ir::{Body, Constant, Symbol};
use reknit_tensor::{Error, Result, Tensor};

use crate::{Attempt, Cx, Env, blocked};

/// Gives the evaluator the weights and the callees that a pass's [`Env`] has.
struct EvaluatorEnv<'a>(&'a dyn Env);

impl reknit_eval::Env for EvaluatorEnv<'_> {
    fn constant(&self, constant: &Constant) -> Result<Tensor> {
        let value = constant.literal().cloned().or_else(|| self.0.value(constant));
        value.ok_or_else(|| Error("a constant has no values".to_owned()))
    }

    fn function(&self, symbol: &Symbol) -> Option<Arc<Body>> {
        self.0.callee(symbol)
    }
}

impl Cx<'_> {
    /// The results of `function`. The pass then runs again whenever a constant in it changes.
    pub fn evaluate(&self, function: &Symbol, arguments: Vec<Tensor>) -> Attempt<Vec<Tensor>> {
        let body = self.env.callee(function).ok_or_else(|| blocked!("its function has no body"))?;
        Ok(reknit_eval::run(&body, arguments, &EvaluatorEnv(self.env))?)
    }
}
