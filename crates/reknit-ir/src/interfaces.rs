//! Views of whole families of ops, so that a rule is written once for all of them.

use reknit_tensor::{BinaryFn, UnaryFn};

use crate::{
    Attr, AttrCodec, Computes, IntoOp, Op, OpKind, OpView, Symbol, Traits, Value, func, stablehlo,
    tfl::{self, Activation},
};

/// Any op at all.
impl OpView for Op {
    fn accepts(_: OpKind) -> bool {
        true
    }

    fn from_op(op: &Op) -> Option<Op> {
        Some(op.clone())
    }
}

impl IntoOp for Op {
    fn into_op(self) -> Op {
        self
    }
}

impl Op {
    /// The activation that the op applies to its result, which is none for most kinds.
    pub fn activation(&self) -> Activation {
        self.attrs.get(Activation::ATTR).and_then(Activation::decode).unwrap_or(Activation::None)
    }

    /// An attribute of the op's row, or else its default.
    pub fn setting(&self, name: &str) -> Option<Attr> {
        let info = self.kind.attrs.iter().find(|it| it.name == name)?;
        self.attrs.get(name).cloned().or_else(info.default)
    }

    /// The function that computes this op's results, if it is a call or a composite.
    pub fn callee(&self) -> Option<Symbol> {
        let composite = || self.view::<stablehlo::Composite>().map(|it| it.decomposition);
        self.view::<func::Call>()
            .map(|call| call.callee)
            .or_else(composite)
            .or_else(|| crate::tf::partitioned_callee(self))
    }

    /// The same op on other operands.
    pub fn with_operands(&self, operands: impl IntoIterator<Item = Value>) -> Op {
        Op::new(self.kind, operands, self.attrs.clone())
    }

    /// The same op with one other operand.
    pub fn with_operand(&self, index: usize, value: Value) -> Op {
        let mut op = self.with_operands(self.operands.iter().copied());
        op.operands[index] = value;
        op
    }

    /// The same op with another value for one attribute.
    pub fn with_attr(&self, name: &'static str, value: impl AttrCodec) -> Op {
        let attrs =
            value.encode().map_or_else(|| self.attrs.clone(), |it| self.attrs.with(name, it));
        Op::new(self.kind, self.operands.iter().copied(), attrs)
    }
}

/// Declares views that are just the op, for kinds that satisfy a condition.
#[macro_export]
macro_rules! families {
    ($($(#[$doc:meta])* $name:ident = $accepts:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone)]
        pub struct $name(pub $crate::Op);

        impl $crate::OpView for $name {
            fn accepts(kind: $crate::OpKind) -> bool {
                let accepts: fn($crate::OpKind) -> bool = $accepts;
                accepts(kind)
            }

            fn from_op(op: &$crate::Op) -> Option<Self> {
                Some($name(op.clone()))
            }
        }

        impl std::ops::Deref for $name {
            type Target = $crate::Op;

            fn deref(&self) -> &$crate::Op {
                &self.0
            }
        }
    )*};
}

families! {
    /// An op that works on each element apart, in any dialect.
    Elementwise = |kind| kind.is(Traits::ELEMENTWISE);
    /// An op that broadcasts its operands by itself.
    Broadcasting = |kind| kind.is(Traits::BROADCASTS);
    /// An op that only rearranges or drops elements of its first operand.
    Movement = |kind| kind.is(Traits::MOVES);
    /// An op that does nothing if its result has the type of its first operand.
    Retyping = |kind| kind.is(Traits::RETYPES);
    /// An op that can apply an activation to its result.
    Activatable = |kind| kind.is(Traits::ACTIVATES);
    /// A `tfl` op that folds the axes in its second operand: a sum, a mean, a maximum…
    Reduction = |kind| matches!(kind.computes, Some(Computes::Reduce(_))) || kind == tfl::Mean::KIND;
    /// A `tfl` op that pads by the `[rank, 2]` sizes in its second operand.
    Padding = |kind| kind == tfl::Pad::KIND || kind == tfl::PadV2::KIND;
    /// `input ⊗ filter + bias`, with the output channels last: a convolution or a dense layer.
    Affine = |kind| [tfl::Conv2d::KIND, tfl::DepthwiseConv2d::KIND, tfl::FullyConnected::KIND].contains(&kind);
}

impl Reduction {
    pub fn input(&self) -> Value {
        self.operands[0]
    }

    pub fn axes(&self) -> Value {
        self.operands[1]
    }

    pub fn keeps_dims(&self) -> bool {
        self.attrs.get("keep_dims").and_then(bool::decode) == Some(true)
    }
}

impl Affine {
    pub fn input(&self) -> Value {
        self.operands[0]
    }

    pub fn filter(&self) -> Value {
        self.operands[1]
    }

    pub fn bias(&self) -> Value {
        self.operands[2]
    }

    /// The axis of the filter that runs over the output channels.
    pub fn channel_axis(&self) -> usize {
        if self.kind == tfl::DepthwiseConv2d::KIND { 3 } else { 0 }
    }
}

/// A function of one tensor, in any dialect.
#[derive(Debug, Clone, Copy)]
pub struct Unary {
    pub function: UnaryFn,
    pub input: Value,
}

impl OpView for Unary {
    fn accepts(kind: OpKind) -> bool {
        matches!(kind.computes, Some(Computes::Unary(_)))
    }

    fn from_op(op: &Op) -> Option<Unary> {
        let Computes::Unary(function) = op.kind.computes? else { return None };
        let is_tanh_gelu = op.view::<tfl::Gelu>().is_some_and(|gelu| gelu.approximate);
        let function = if is_tanh_gelu { UnaryFn::GeluTanh } else { function };
        Some(Unary { function, input: *op.operands.first()? })
    }
}

/// A function of two tensors, in any dialect.
#[derive(Debug, Clone, Copy)]
pub struct Binary {
    pub kind: OpKind,
    pub function: BinaryFn,
    pub lhs: Value,
    pub rhs: Value,
    pub activation: Activation,
}

impl OpView for Binary {
    fn accepts(kind: OpKind) -> bool {
        matches!(kind.computes, Some(Computes::Binary(_)))
    }

    fn from_op(op: &Op) -> Option<Binary> {
        let Computes::Binary(function) = op.kind.computes? else { return None };
        let &[lhs, rhs] = &op.operands[..] else { return None };
        Some(Binary { kind: op.kind, function, lhs, rhs, activation: op.activation() })
    }
}

impl IntoOp for Binary {
    fn into_op(self) -> Op {
        let op = Op::new(self.kind, [self.lhs, self.rhs], Default::default());
        match self.kind.has_attr(Activation::ATTR) {
            true => op.with_attr(Activation::ATTR, self.activation),
            false => op,
        }
    }
}

impl Binary {
    /// The operands as they are, and then swapped if that changes nothing.
    pub fn orders(&self) -> impl Iterator<Item = (Value, Value)> + use<> {
        let swapped = self.function.is_commutative().then_some((self.rhs, self.lhs));
        std::iter::once((self.lhs, self.rhs)).chain(swapped)
    }
}
