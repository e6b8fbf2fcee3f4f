//! An op in its graph, and the questions that the runtimes' tables ask of it.

use std::borrow::Cow;

use reknit_ir::{Attr, Body, Constant, DefUse, Op, Type, Value, tfl};
use reknit_tensor::{Result, ensure};

/// A builtin op, with the graph that tells its types and which of its operands are constants.
pub struct Node<'a> {
    pub(crate) body: &'a Body,
    pub(crate) uses: &'a DefUse,
    pub(crate) op: Cow<'a, Op>,
    /// Whether the op has the operands and shapes that its row demands. A sealed one may not.
    pub(crate) is_well_formed: bool,
}

impl<'a> Node<'a> {
    /// None for an op that is not written as an operator, such as a constant.
    pub fn new(body: &'a Body, uses: &'a DefUse, op: &'a Op) -> Option<Node<'a>> {
        let op = tfl::unsealed(op);
        op.kind.builtin?;
        let is_sealed = matches!(op, Cow::Owned(_));
        let is_well_formed = !is_sealed || reknit_ir::verify_op(body, &op).is_ok();
        Some(Node { body, uses, op, is_well_formed })
    }

    pub(crate) fn name(&self) -> &'static str {
        self.op.kind.name.strip_prefix("tfl.").unwrap_or(self.op.kind.name)
    }

    pub(crate) fn types(&self) -> impl Iterator<Item = &Type> {
        let values = self.op.operands.iter().chain(&self.op.results);
        values.map(|&it| &self.body[it]).filter(|ty| **ty != Type::None)
    }

    pub(crate) fn operand(&self, at: usize) -> &Type {
        self.op.operands.get(at).map_or(&Type::None, |&it| &self.body[it])
    }

    pub(crate) fn result(&self) -> &Type {
        self.op.results.first().map_or(&Type::None, |&it| &self.body[it])
    }

    pub(crate) fn rank(&self) -> usize {
        self.types().map(rank).max().unwrap_or(0)
    }

    pub(crate) fn int(&self, name: &str) -> i64 {
        self.op.attrs.get(name).and_then(Attr::to_int).unwrap_or(0)
    }

    /// The sizes of an operand, which may be dynamic; none if it is absent or has no rank.
    pub(crate) fn sizes(&self, at: usize) -> &[usize] {
        self.operand(at).shape().unwrap_or(&[])
    }

    /// The constant that an operand is.
    pub(crate) fn constant(&self, at: usize) -> Option<&'a Constant> {
        self.body[self.uses.def(*self.op.operands.get(at)?)?].constant()
    }

    /// Whether the file holds `value`, perhaps in a narrower type.
    pub(crate) fn is_stored(&self, value: Value) -> bool {
        self.uses.def(value).map(|id| &self.body[id]).is_some_and(|def| match def.kind.name {
            "tfl.dequantize" | "tfl.densify" => self.is_stored(def.operands[0]),
            _ => tfl::is_tensor(def),
        })
    }

    /// Whether the op only makes floats of a constant, which XNNPACK does once, as it loads the model.
    pub(crate) fn unpacks_constant(&self) -> bool {
        [tfl::Dequantize::KIND, tfl::Densify::KIND].contains(&self.op.kind)
            && self.is_stored(self.op.operands[0])
    }

    /// Checks that those of these operands that the op has are constants.
    pub(crate) fn check_stored(&self, operands: &[usize]) -> Result<()> {
        for &at in operands {
            let is_stored = self.op.operands.get(at).is_none_or(|&it| self.is_stored(it));
            ensure!(is_stored, "its `{}` must be a constant", self.op.kind.operands[at]);
        }
        Ok(())
    }
}

pub(crate) fn rank(ty: &Type) -> usize {
    ty.shape().map_or(0, <[_]>::len)
}

/// The element type without its scales, so that it reads the same for every layer.
pub(crate) fn element(ty: &Type) -> String {
    match (ty.quantization(), ty.element()) {
        (Some(quantized), _) => format!("quantized `{}`", quantized.storage),
        (None, element) => format!("`{}`", element.cloned().map_or(Type::None, Type::Scalar)),
    }
}
