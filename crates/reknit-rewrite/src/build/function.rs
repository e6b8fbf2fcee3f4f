//! The [`Builder`] of a new function, which a pass makes out of the one that it works on.

use std::{cell::RefCell, sync::Arc};

use reknit_ir::{Body, Constant, Copier, Header, IntoOp, OpId, Type, Value, Values, func};

use crate::{Attempt, Builder, Miss, Outlined};

/// A function that grows at its end, by new ops and by copies of those of another function.
pub struct FunctionDraft {
    body: RefCell<Body>,
    /// The op of the other function that each op is traced to, up to the last copy.
    originals: Vec<OpId>,
    /// The op of the other function that all ops but the copies are traced to.
    cause: OpId,
}

impl FunctionDraft {
    pub fn new(arguments: impl IntoIterator<Item = Type>, cause: OpId) -> FunctionDraft {
        let mut body = Body::default();
        body.add_block(arguments);
        FunctionDraft { body: RefCell::new(body), originals: Vec::new(), cause }
    }

    /// A function whose arguments stand for these values of `from`, and a copier that knows that.
    pub fn taking<'a>(from: &'a Body, values: &[Value], cause: OpId) -> (Self, Copier<'a>) {
        let (function, mut copier) = (Self::new(from.types(values), cause), Copier::new(from));
        copier.bind(values, &function.arguments());
        (function, copier)
    }

    pub fn arguments(&self) -> Values {
        self.body.borrow().arguments(Body::ENTRY).into()
    }

    pub fn body(&mut self) -> &mut Body {
        self.body.get_mut()
    }

    /// Adds a copy of `op`. Fails if it uses a value that `copier` does not know.
    pub fn copy(&mut self, copier: &mut Copier<'_>, op: OpId) -> Option<OpId> {
        let body = self.body.get_mut();
        self.originals.resize(body.op_count(), self.cause);
        let copy = copier.copy_op(op, body)?;
        body.link(copy, Body::ENTRY, None);
        self.originals.append(&mut copier.originals);
        Some(copy)
    }

    /// Ends the function with a `return` of `values`.
    pub fn finish(mut self, header: Header, values: Values) -> Outlined {
        self.build_effect(func::Return { values });
        let body = self.body.into_inner();
        self.originals.resize(body.op_count(), self.cause);
        Outlined { header, body: Arc::new(body), originals: self.originals }
    }
}

impl Builder for FunctionDraft {
    fn ty(&self, value: Value) -> Type {
        self.body.borrow()[value].clone()
    }

    fn constant(&self, value: Value) -> Attempt<Constant> {
        let body = self.body.borrow();
        let def = body.ops(Body::ENTRY).find(|&op| body[op].results.contains(&value));
        def.and_then(|op| body[op].constant().cloned()).ok_or(Miss::NoMatch)
    }

    fn build_all(&self, op: impl IntoOp, types: impl IntoIterator<Item = Type>) -> Values {
        // The iterator may ask this draft for types, so it must end before the body is borrowed.
        let types = Vec::from_iter(types);
        let mut body = self.body.borrow_mut();
        let id = body.append(Body::ENTRY, op.into_op(), types);
        body[id].results.clone()
    }
}
