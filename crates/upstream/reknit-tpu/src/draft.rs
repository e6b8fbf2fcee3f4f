//! The places where new ops go: a function that is being made, or one that is being edited.

use std::sync::Arc;

use reknit_ir::{
    Attr, Attrs, BlockId, Body, Constant, Copier, Header, IntoOp, OpId, Type, Value, Values, func,
    tf,
};
use reknit_rewrite::{Editor, Outlined};
use reknit_tensor::{DType, Tensor};

pub(crate) trait Place {
    fn ty(&self, value: Value) -> Type;

    fn add(&mut self, op: impl IntoOp, types: Vec<Type>) -> Values;

    fn one(&mut self, op: impl IntoOp, ty: Type) -> Value {
        self.add(op, vec![ty])[0]
    }

    fn ints(&mut self, dtype: DType, shape: &[usize], values: &[usize]) -> Value {
        let values = values.iter().map(|&it| it as i128).collect();
        let constant = Constant::from(Tensor::from_ints(dtype, shape, values));
        let ty = constant.ty();
        self.one(tf::Const { value: Attr::Elements(constant) }, ty)
    }
}

/// The place before an op.
pub(crate) struct Before<'e, 'a>(pub(crate) &'e mut Editor<'a>, pub(crate) OpId);

/// The place at the end of a block.
pub(crate) struct End<'e, 'a>(pub(crate) &'e mut Editor<'a>, pub(crate) BlockId);

impl Place for Before<'_, '_> {
    fn ty(&self, value: Value) -> Type {
        self.0.body()[value].clone()
    }

    fn add(&mut self, op: impl IntoOp, types: Vec<Type>) -> Values {
        let id = self.0.insert(self.1, op.into_op(), types);
        self.0.body()[id].results.clone()
    }
}

impl Place for End<'_, '_> {
    fn ty(&self, value: Value) -> Type {
        self.0.body()[value].clone()
    }

    fn add(&mut self, op: impl IntoOp, types: Vec<Type>) -> Values {
        let id = self.0.append(self.1, op.into_op(), types);
        self.0.body()[id].results.clone()
    }
}

/// A function that is made out of the ops of another.
pub(crate) struct Draft {
    body: Body,
    parameters: Vec<(Type, Attrs)>,
    originals: Vec<OpId>,
    /// The op of the other function that those here are traced to, unless they are copies.
    cause: OpId,
}

impl Draft {
    pub(crate) fn new(parameters: Vec<(Type, Attrs)>, cause: OpId) -> Draft {
        let mut body = Body::default();
        body.add_block(parameters.iter().map(|it| it.0.clone()));
        Draft { body, parameters, originals: Vec::new(), cause }
    }

    pub(crate) fn arguments(&self) -> Values {
        self.body.arguments(Body::ENTRY).into()
    }

    /// Adds a copy of `op`, in which each op has the attributes that `change` makes of its own.
    /// Fails if it uses a value that `copier` does not know.
    pub(crate) fn copy(
        &mut self,
        copier: &mut Copier<'_>,
        op: OpId,
        change: impl Fn(&Attrs) -> Attrs,
    ) -> Option<()> {
        let copy = copier.copy_op(op, &mut self.body)?;
        self.body.link(copy, Body::ENTRY, None);
        for id in (self.originals.len()..self.body.op_count()).map(OpId::new) {
            self.body.set_attrs(id, change(&self.body[id].attrs));
        }
        self.originals.append(&mut copier.originals);
        Some(())
    }

    pub(crate) fn finish(mut self, header: Header, values: Values) -> Outlined {
        self.add(func::Return { values }, Vec::new());
        let header = Header { arguments: self.parameters, ..header }.retyped(&self.body);
        Outlined { header, body: Arc::new(self.body), originals: self.originals }
    }
}

impl Place for Draft {
    fn ty(&self, value: Value) -> Type {
        self.body[value].clone()
    }

    fn add(&mut self, op: impl IntoOp, types: Vec<Type>) -> Values {
        let id = self.body.append(Body::ENTRY, op.into_op(), types);
        self.originals.push(self.cause);
        self.body[id].results.clone()
    }
}
