//! The quantized form of a lifted function, while it is written op by op.

use std::sync::Arc;

use reknit_ir::{Body, Header, IntoOp, OpId, Type, Values, func};
use reknit_passes::prelude::*;
use reknit_rewrite::Outlined;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) struct Draft<'a> {
    pub(crate) lifted: &'a Body,
    pub(crate) body: Body,
    /// What stands for each value of the lifted function.
    values: FxHashMap<Value, Value>,
}

impl<'a> Draft<'a> {
    /// The first of `arguments` stand for those of `lifted`.
    pub(crate) fn new(lifted: &'a Body, arguments: Vec<Type>) -> Attempt<Draft<'a>> {
        require!(lifted.block_count() == 1, "its function has an op with a region");
        let mut body = Body::default();
        let block = body.add_block(arguments);
        let pairs = lifted.arguments(Body::ENTRY).iter().zip(body.arguments(block));
        let values = pairs.map(|(&old, &new)| (old, new)).collect();
        Ok(Draft { lifted, body, values })
    }

    /// The ops of the lifted function, but for its `return`.
    pub(crate) fn lifted_ops(&self) -> impl Iterator<Item = (OpId, &'a Op)> + use<'a> {
        let lifted = self.lifted;
        let ops = lifted.ops(Body::ENTRY).filter(|&it| Some(it) != lifted.terminator(Body::ENTRY));
        ops.map(|it| (it, &lifted[it]))
    }

    pub(crate) fn get(&self, old: Value) -> Value {
        self.values[&old]
    }

    pub(crate) fn bind(&mut self, old: Value, new: Value) {
        self.values.insert(old, new);
    }

    pub(crate) fn add_all(&mut self, op: impl IntoOp, types: Vec<Type>) -> Values {
        let id = self.body.append(Body::ENTRY, op.into_op(), types);
        self.body[id].results.clone()
    }

    pub(crate) fn add(&mut self, op: impl IntoOp, ty: Type) -> Value {
        self.add_all(op, vec![ty])[0]
    }

    /// Adds an op of the lifted function, with the types of its results, on `operands`.
    pub(crate) fn copy(&mut self, op: &Op, operands: Values) {
        let results = self.add_all(op.with_operands(operands), self.lifted.types(&op.results));
        self.values.extend(op.results.iter().copied().zip(results));
    }

    /// Leaves out what `values` do not need. All ops are traced back to `call`.
    pub(crate) fn finish(mut self, values: Values, header: Header, call: OpId) -> Outlined {
        self.add_all(func::Return { values }, Vec::new());
        let mut needed = FxHashSet::default();
        for id in self.body.walk(Body::ENTRY).into_iter().rev() {
            let op = &self.body[id];
            let is_last = Some(id) == self.body.terminator(Body::ENTRY);
            if is_last || !op.is_pure() || op.results.iter().any(|it| needed.contains(it)) {
                needed.extend(op.operands.iter().copied());
            } else {
                self.body.unlink(id);
            }
        }
        let body = self.body.compacted().0;
        Outlined { header, originals: vec![call; body.op_count()], body: Arc::new(body) }
    }
}
