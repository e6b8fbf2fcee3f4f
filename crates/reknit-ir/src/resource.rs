//! LiteRT's converter leaves the data of a `dense_resource` as it is, and notes on the constant op
//! what remains to be done to it. In the IR, that is a recipe.

use reknit_tensor::{
    DType, Dims,
    shape::{self, pick},
};
use smol_str::SmolStr;

use crate::{Attr, Constant, IntoOp, Op, OpId, Recipe, Source, Type, stablehlo, tfl};

const PERMUTATION: &str = "litert.layout_permutation";
const ELEMENT_TYPE: &str = "litert.target_element_type";

/// What turns the stored data into the constant.
#[derive(Debug, Default)]
pub struct Deferred {
    permutation: Option<Dims>,
    /// From `bf16` to `f32`. The note does not name the stored type, so there can be no other.
    is_widened: bool,
}

impl Deferred {
    /// Splits `constant` into stored data, and what can be noted beside it.
    pub fn of(constant: &Constant) -> (&Constant, Deferred) {
        let Source::Recipe(Recipe { body, operands }) = constant.source() else {
            return (constant, Deferred::default());
        };
        let op = &body[OpId::new(0)];
        if let Some(stablehlo::Transpose { permutation: outer, .. }) = op.view() {
            let (stored, inner) = Deferred::of(&operands[0]);
            let permutation = inner.permutation.map_or(outer.clone(), |it| pick(&it, &outer));
            return (stored, Deferred { permutation: Some(permutation), ..inner });
        }
        if op.kind == tfl::Cast::KIND
            && (operands[0].dtype(), constant.dtype()) == (DType::BF16, DType::F32)
        {
            let (stored, inner) = Deferred::of(&operands[0]);
            return (stored, Deferred { is_widened: true, ..inner });
        }
        (constant, Deferred::default())
    }

    /// Takes the notes out of an op's attributes.
    pub(crate) fn take(attrs: &mut Vec<(SmolStr, Attr)>) -> Deferred {
        let mut take = |name| Some(attrs.remove(attrs.iter().position(|it| it.0 == name)?).1);
        let axes = |it: Attr| it.to_ints().into_iter().flatten().map(|it| it as usize).collect();
        Deferred {
            permutation: take(PERMUTATION).map(axes),
            is_widened: take(ELEMENT_TYPE).is_some(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.permutation.is_none() && !self.is_widened
    }

    pub(crate) fn note_on(&self, op: &mut Op) {
        if let Some(permutation) = &self.permutation {
            let axes = permutation.iter().map(|&axis| Attr::Int(axis as i64, DType::I64));
            op.attrs = op.attrs.with(PERMUTATION, Attr::Array(axes.collect()));
        }
        if self.is_widened {
            op.attrs = op.attrs.with(ELEMENT_TYPE, Attr::Type(Type::Scalar(DType::F32.into())));
        }
    }

    /// The type of the data of such a constant, if the notes suit it.
    pub(crate) fn stored(&self, dtype: DType, shape: &[usize]) -> Option<(DType, Dims)> {
        let dtype =
            if self.is_widened { (dtype == DType::F32).then_some(DType::BF16)? } else { dtype };
        let Some(permutation) = &self.permutation else { return Some((dtype, shape.into())) };
        shape::is_permutation(permutation, shape.len())
            .then(|| (dtype, pick(shape, &shape::invert(permutation))))
    }

    pub(crate) fn apply(self, mut constant: Constant) -> Constant {
        if let Some(permutation) = self.permutation {
            let (dtype, shape) = (constant.dtype(), pick(constant.shape(), &permutation));
            let op = |operand| stablehlo::Transpose { operand, permutation }.into_op();
            constant = constant.apply(dtype, &shape, op);
        }
        if self.is_widened { converted(constant, DType::F32) } else { constant }
    }
}

pub(crate) fn converted(constant: Constant, dtype: DType) -> Constant {
    let shape = Dims::from(constant.shape());
    match constant.dtype() == dtype {
        true => constant,
        false => constant.apply(dtype, &shape, |input| tfl::Cast { input }.into_op()),
    }
}
