//! The values of one running function, and the walk over its blocks.

use reknit_ir::{BlockId, Body, OpId, Traits, tfl};
use reknit_tensor::{Error, Result, Tensor, ensure};

use crate::{Call, Env, regions};

pub(crate) struct Frame<'a> {
    pub(crate) body: &'a Body,
    env: &'a dyn Env,
    values: Vec<Option<Tensor>>,
    /// For each value, the last op of its own block to use it, unless a region uses it too.
    last_users: Vec<Option<OpId>>,
}

impl<'a> Frame<'a> {
    pub(crate) fn new(body: &'a Body, env: &'a dyn Env) -> Frame<'a> {
        let mut last_users = vec![None; body.value_count()];
        for op in body.ops(Body::ENTRY) {
            body[op].operands.iter().for_each(|value| last_users[value.index()] = Some(op));
        }
        let regions = body.ops(Body::ENTRY).flat_map(|op| &body[op].regions);
        for op in regions.flat_map(|&region| body.walk(region)) {
            body[op].operands.iter().for_each(|value| last_users[value.index()] = None);
        }
        Frame { body, env, values: vec![None; body.value_count()], last_users }
    }

    pub(crate) fn run(&mut self, block: BlockId, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let (body, parameters) = (self.body, self.body.arguments(block));
        ensure!(arguments.len() == parameters.len(), "expected {} arguments", parameters.len());
        for (parameter, argument) in parameters.iter().zip(arguments) {
            self.values[parameter.index()] = Some(argument);
        }
        for (id, op) in body
            .ops(block)
            .map(|id| (id, &body[id]))
            .filter(|(_, op)| op.kind != tfl::NoValue::KIND)
        {
            let operands =
                op.operands.iter().map(|operand| self.values[operand.index()].clone()).collect();
            let call = Call { body, op, operands, env: self.env };
            if op.kind.is(Traits::TERMINATOR) {
                return call.all_operands();
            }
            // Memory that is freed at once is still in the cache when the next op takes it.
            for operand in op.operands.iter().filter(|it| self.last_users[it.index()] == Some(id)) {
                self.values[operand.index()] = None;
            }
            let results = match regions::kernel(body, op) {
                Some(kernel) => call.all_operands().and_then(|operands| kernel(self, op, operands)),
                None => call.results(),
            };
            let results = results.map_err(|error| match op.callee() {
                Some(_) => error,
                None => Error(format!("`{}`: {error}", op.kind)),
            })?;
            for (result, tensor) in op.results.iter().zip(results) {
                self.values[result.index()] = Some(tensor);
            }
        }
        Ok(Vec::new())
    }
}
