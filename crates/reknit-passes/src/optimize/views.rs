//! Families of ops that only these passes treat alike.

use reknit_ir::{Computes, OpKind, OpView};
use reknit_tensor::Comparison;

use crate::prelude::*;

/// `select` or `select_v2`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Selection {
    pub(super) condition: Value,
    pub(super) on_true: Value,
    pub(super) on_false: Value,
}

impl OpView for Selection {
    fn accepts(kind: OpKind) -> bool {
        kind == tfl::Select::KIND || kind == tfl::SelectV2::KIND
    }

    fn from_op(op: &Op) -> Option<Selection> {
        let &[condition, on_true, on_false] = &op.operands[..] else { return None };
        Some(Selection { condition, on_true, on_false })
    }
}

/// A builtin comparison.
#[derive(Debug, Clone, Copy)]
pub(super) struct Comparing {
    comparison: Comparison,
    lhs: Value,
    rhs: Value,
}

impl OpView for Comparing {
    fn accepts(kind: OpKind) -> bool {
        matches!(kind.computes, Some(Computes::Compare(_)))
    }

    fn from_op(op: &Op) -> Option<Comparing> {
        let Computes::Compare(comparison) = op.kind.computes? else { return None };
        let &[lhs, rhs] = &op.operands[..] else { return None };
        Some(Comparing { comparison, lhs, rhs })
    }
}

impl Comparing {
    /// Reads it as `x ∘ c` with a splat `c`, turning it around if need be.
    pub(super) fn with_splat(&self, cx: &Cx<'_>) -> Attempt<(Value, Comparison, f64)> {
        if let Ok(c) = cx.splat(self.rhs) {
            return Ok((self.lhs, self.comparison, c));
        }
        let turned = match self.comparison {
            Comparison::Lt => Comparison::Gt,
            Comparison::Le => Comparison::Ge,
            Comparison::Gt => Comparison::Lt,
            Comparison::Ge => Comparison::Le,
            symmetric => symmetric,
        };
        Ok((self.rhs, turned, cx.splat(self.lhs)?))
    }
}

reknit_ir::families! {
    /// An op that takes each element from one of two tensors.
    Choice = |kind| Selection::accepts(kind) || kind == tfl::Maximum::KIND;
    /// A product with weights plus a bias, with the output channels last.
    Layer = |kind| Affine::accepts(kind) || [tfl::TransposeConv::KIND, tfl::Conv3d::KIND].contains(&kind);
    /// An op that only adds or drops axes of size one.
    Squeezing = |kind| kind == tfl::Squeeze::KIND || kind == tfl::ExpandDims::KIND;
    /// An op that gives the index of the greatest or least element along its second operand.
    Ranking = |kind| kind == tfl::ArgMax::KIND || kind == tfl::ArgMin::KIND;
}

impl Layer {
    pub(super) fn filter(&self) -> Value {
        self.operands[1]
    }

    pub(super) fn bias(&self) -> Value {
        self.operands[self.operands.len() - 1]
    }

    /// The axis of the filter that runs over the output channels.
    pub(super) fn channel_axis(&self) -> usize {
        match self.kind {
            kind if kind == tfl::DepthwiseConv2d::KIND => 3,
            kind if kind == tfl::Conv3d::KIND => 4,
            _ => 0,
        }
    }

    /// The same layer with other weights.
    pub(super) fn with_weights(&self, filter: Value, bias: Value) -> Op {
        self.with_operand(1, filter).with_operand(self.operands.len() - 1, bias)
    }
}
