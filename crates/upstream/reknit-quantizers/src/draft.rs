//! The quantized form of a lifted function, while it is written op by op.

use std::sync::Arc;

use reknit_ir::{Body, Header, OpId, Type, Values};
use reknit_passes::prelude::*;
use reknit_rewrite::{FunctionDraft, Outlined};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) struct Draft<'a> {
    pub(crate) lifted: &'a Body,
    pub(crate) function: FunctionDraft,
    /// What stands for each value of the lifted function.
    values: FxHashMap<Value, Value>,
}

impl<'a> Draft<'a> {
    /// The first of `arguments` stand for those of `lifted`. All ops are traced back to `call`.
    pub(crate) fn new(lifted: &'a Body, arguments: Vec<Type>, call: OpId) -> Attempt<Draft<'a>> {
        require!(lifted.block_count() == 1, "its function has an op with a region");
        let function = FunctionDraft::new(arguments, call);
        let values =
            lifted.arguments(Body::ENTRY).iter().copied().zip(function.arguments()).collect();
        Ok(Draft { lifted, function, values })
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

    /// Adds an op of the lifted function, with the types of its results, on `operands`.
    pub(crate) fn copy(&mut self, op: &Op, operands: Values) {
        let results =
            self.function.build_all(op.with_operands(operands), self.lifted.types(&op.results));
        self.values.extend(op.results.iter().copied().zip(results));
    }

    /// Leaves out what `values` do not need.
    pub(crate) fn finish(mut self, header: Header, values: Values) -> Outlined {
        let (body, mut needed) = (self.function.body(), FxHashSet::from_iter(values.clone()));
        for id in body.walk(Body::ENTRY).into_iter().rev() {
            let op = &body[id];
            if !op.is_pure() || op.results.iter().any(|it| needed.contains(it)) {
                needed.extend(op.operands.iter().copied());
            } else {
                body.unlink(id);
            }
        }
        let Outlined { header, body, mut originals } = self.function.finish(header, values);
        let body = Arc::unwrap_or_clone(body).compacted().0;
        originals.truncate(body.op_count());
        Outlined { header, body: Arc::new(body), originals }
    }
}
