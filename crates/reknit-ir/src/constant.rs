//! Constant tensors, most of which the IR refers to without holding their values.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use reknit_tensor::{DType, Digest, Dims, Tensor, shape};

use crate::{Body, Symbol, Type};

/// A constant tensor. Two are equal if they are made the same way from the same slots.
#[derive(Clone)]
pub struct Constant(Arc<Node>);

struct Node {
    digest: Digest,
    dtype: DType,
    shape: Dims,
    depth: u32,
    source: Source,
}

#[derive(Debug, Hash)]
pub enum Source {
    /// Values that shape the graph: splats, axes, shapes.
    Literal(Tensor),
    /// A weight, whose values can change while the IR stays the same.
    Slot(Slot),
    /// A fold that has not been computed.
    Recipe(Recipe),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Slot {
    pub owner: Symbol,
    /// In the order of first use within `owner`.
    pub index: u32,
}

/// The result of running `body`, which holds one op, on `operands`.
#[derive(Debug, Hash)]
pub struct Recipe {
    pub body: Body,
    pub operands: Vec<Constant>,
}

impl Constant {
    pub fn new(dtype: DType, shape: &[usize], source: Source) -> Constant {
        let depth = match &source {
            Source::Recipe(recipe) => {
                1 + recipe.operands.iter().map(Self::depth).max().unwrap_or(0)
            }
            _ => 0,
        };
        let digest = Digest::of(&(dtype, shape, &source));
        Constant(Arc::new(Node { digest, dtype, shape: shape.into(), depth, source }))
    }

    pub fn source(&self) -> &Source {
        &self.0.source
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub fn count(&self) -> usize {
        shape::count(self.shape())
    }

    pub fn ty(&self) -> Type {
        Type::tensor(self.shape(), self.dtype())
    }

    /// The length of the longest chain of recipes that ends here.
    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    pub fn literal(&self) -> Option<&Tensor> {
        match self.source() {
            Source::Literal(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub fn splat_value(&self) -> Option<f64> {
        self.literal()?.splat_value()
    }

    /// The values of a short literal list of integers.
    pub fn to_ints(&self) -> Option<Vec<i64>> {
        let tensor = self.literal().filter(|it| !it.dtype().is_float() && it.count() <= 1024)?;
        Some(tensor.to_ints().into_iter().map(|value| value as i64).collect())
    }

    /// The same constant with its weights in other slots, if `f` moves any.
    pub(crate) fn moved(&self, f: &dyn Fn(&Slot) -> Option<Slot>) -> Option<Constant> {
        let source = match self.source() {
            Source::Literal(_) => return None,
            Source::Slot(slot) => Source::Slot(f(slot)?),
            Source::Recipe(Recipe { body, operands }) => {
                let moved = |it: &Constant| it.moved(f).unwrap_or_else(|| it.clone());
                let operands = operands.iter().map(moved).collect();
                Source::Recipe(Recipe { body: body.clone(), operands })
            }
        };
        Some(Constant::new(self.dtype(), self.shape(), source))
    }
}

impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Constant {
        Constant::new(tensor.dtype(), tensor.shape(), Source::Literal(tensor.compacted()))
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Constant) -> bool {
        self.0.digest == other.0.digest
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.digest.hash(state);
    }
}

impl std::fmt::Debug for Constant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.source().fmt(f)
    }
}
