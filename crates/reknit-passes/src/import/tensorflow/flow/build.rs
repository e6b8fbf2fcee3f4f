//! Builds ops for the steps that no rule can take: they change types, or match ops without results.

use reknit_ir::{Attr, Attrs, BlockId, Constant, IntoOp, OpId, OpKind, Type, Values, func};
use reknit_rewrite::{Editor, RuleName};
use reknit_tensor::Tensor;

use crate::prelude::*;

pub struct Builder<'e, 'a> {
    pub editor: &'e mut Editor<'a>,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Before(OpId),
    End(BlockId),
}

impl<'e, 'a> Builder<'e, 'a> {
    /// Starts a step of `rule` at `op`, before which the new ops go, if the rule may fire.
    pub fn step(editor: &'e mut Editor<'a>, rule: RuleName, op: OpId) -> Option<Self> {
        editor.try_begin(rule, [op]).then(|| Builder::within(editor, op))
    }

    /// Builds before `op`, within the step that has begun.
    pub fn within(editor: &'e mut Editor<'a>, op: OpId) -> Self {
        Builder { editor, place: Place::Before(op) }
    }

    pub fn ty(&self, value: Value) -> Type {
        self.editor.body()[value].clone()
    }

    pub fn add(&mut self, op: impl IntoOp, types: Vec<Type>) -> OpId {
        match self.place {
            Place::Before(anchor) => self.editor.insert(anchor, op.into_op(), types),
            Place::End(block) => self.editor.append(block, op.into_op(), types),
        }
    }

    pub fn all(&mut self, op: impl IntoOp, types: Vec<Type>) -> Values {
        let id = self.add(op, types);
        self.editor.body()[id].results.clone()
    }

    pub fn one(&mut self, op: impl IntoOp, ty: Type) -> Value {
        self.all(op, vec![ty])[0]
    }

    /// An op without attributes, by its name.
    pub fn named(&mut self, name: &str, operands: &[Value], ty: Type) -> Value {
        self.one(named(name, operands), ty)
    }

    pub fn constant(&mut self, tensor: Tensor) -> Value {
        let constant = Constant::from(tensor);
        self.one(func::Constant { value: Attr::Elements(constant.clone()) }, constant.ty())
    }

    /// Unlike an `arith.constant`, it takes any element type.
    pub fn tf_constant(&mut self, constant: Constant) -> Value {
        self.one(named("tf.Const", &[]).with_attr("value", constant.clone()), constant.ty())
    }

    /// Builds a region that is no op's yet. `fill` gives what its `tfl.yield` takes.
    pub fn region(
        &mut self,
        arguments: Vec<Type>,
        fill: impl FnOnce(&mut Builder<'_, 'a>, Values) -> Values,
    ) -> BlockId {
        let block = self.editor.add_block(arguments);
        let arguments = self.editor.body().arguments(block).into();
        let mut inner = Builder { editor: self.editor, place: Place::End(block) };
        let values = fill(&mut inner, arguments);
        inner.add(tfl::Yield { values }, Vec::new());
        block
    }

    /// Ends `region` with a `tfl.yield` of what `change` makes of its results.
    pub fn change_results(
        &mut self,
        region: BlockId,
        change: impl FnOnce(&mut Builder<'_, 'a>, Values) -> Values,
    ) {
        let Some(old) = self.editor.body().terminator(region) else { return };
        let (given, mut inner) =
            (self.editor.body()[old].operands.clone(), Builder::within(self.editor, old));
        let values = change(&mut inner, given);
        inner.add(tfl::Yield { values }, Vec::new());
        self.editor.erase(old);
    }

    /// Puts `new` in the place of `old`, with the same types. It may take over regions of that.
    pub fn replace(&mut self, old: OpId, new: impl IntoOp) -> OpId {
        let types = self.editor.body().types(&self.editor.body()[old].results);
        self.replace_as(old, new, types)
    }

    pub fn replace_as(&mut self, old: OpId, new: impl IntoOp, types: Vec<Type>) -> OpId {
        let new = self.editor.insert(old, new.into_op(), types);
        self.editor.hand_over_regions(old, new);
        self.editor.replace(old, &self.editor.body()[new].results.clone());
        new
    }
}

pub fn named(name: &str, operands: &[Value]) -> Op {
    Op::new(OpKind::named(name), operands.iter().copied(), Attrs::default())
}

/// The ops of these kinds, each after those in its regions.
pub fn ops_of(editor: &Editor<'_>, kinds: &[OpKind]) -> Vec<OpId> {
    let mut ops = editor.body().walk(reknit_ir::Body::ENTRY);
    ops.retain(|&id| kinds.contains(&editor.body()[id].kind));
    ops
}

/// The constant that `value` is.
pub fn constant_of<'e>(editor: &'e Editor<'_>, value: Value) -> Option<&'e Constant> {
    editor.body()[editor.uses().def(value)?].constant()
}

/// Moves the ops of `region` before `anchor`, and gives the region's results.
pub(super) fn spill(editor: &mut Editor<'_>, region: BlockId, anchor: OpId) -> Values {
    let mut ops: Vec<OpId> = editor.body().ops(region).collect();
    ops.pop();
    ops.into_iter().for_each(|op| editor.move_before(op, anchor));
    editor.body().results(region).into()
}
