//! Constant tensors, most of which the IR refers to without holding their values.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use reknit_tensor::{DType, Digest, Dims, Tensor, shape};

use crate::{Body, IntoOp, Op, OpId, Symbol, Type, Value, func, stablehlo};

/// A constant tensor. Two are equal if they are made the same way from the same slots.
#[derive(Clone)]
pub struct Constant(Arc<Node>);

struct Node {
    digest: Digest,
    dtype: DType,
    shape: Dims,
    depth: u32,
    has_parameters: bool,
    source: Source,
}

#[derive(Debug, Hash)]
pub enum Source {
    /// Values that shape the graph: splats, axes, shapes.
    Literal(Tensor),
    /// A weight, whose values can change while the IR stays the same.
    Slot(Slot),
    /// What calibration found, under a name that stays while new weights change its values.
    Measured(Digest),
    /// A fold that has not been computed.
    Recipe(Recipe),
    /// Stands for a weight in a template, whose instances each have their own. See [`crate::Binder`].
    Parameter(u32),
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
    pub body: Arc<Formula>,
    pub operands: Vec<Constant>,
}

/// The body of a recipe. It is hashed once, since recipes on other operands share it.
#[derive(Debug)]
pub struct Formula {
    body: Body,
    digest: Digest,
    has_parameters: bool,
}

impl Formula {
    pub fn new(body: Body) -> Arc<Formula> {
        let has_parameters = body.constants().into_iter().any(Constant::has_parameters);
        Arc::new(Formula { digest: Digest::of(&body), body, has_parameters })
    }

    pub(crate) fn has_parameters(&self) -> bool {
        self.has_parameters
    }
}

impl std::ops::Deref for Formula {
    type Target = Body;

    fn deref(&self) -> &Body {
        &self.body
    }
}

impl Hash for Formula {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl Constant {
    pub fn new(dtype: DType, shape: &[usize], source: Source) -> Constant {
        let (depth, has_parameters) = match &source {
            Source::Recipe(Recipe { body, operands }) => (
                1 + operands.iter().map(Constant::depth).max().unwrap_or(0),
                body.has_parameters || operands.iter().any(Constant::has_parameters),
            ),
            Source::Parameter(_) => (0, true),
            Source::Literal(_) | Source::Slot(_) | Source::Measured(_) => (0, false),
        };
        let (digest, shape) = (Digest::of(&(dtype, shape, &source)), shape.into());
        Constant(Arc::new(Node { digest, dtype, shape, depth, has_parameters, source }))
    }

    /// The result of running `body`, which holds one op, on `operands`.
    pub fn recipe(dtype: DType, shape: &[usize], body: Body, operands: Vec<Constant>) -> Constant {
        Constant::new(dtype, shape, Source::Recipe(Recipe { body: Formula::new(body), operands }))
    }

    /// The recipe that applies one op to this constant.
    pub(crate) fn apply(
        self,
        dtype: DType,
        shape: &[usize],
        op: impl FnOnce(Value) -> Op,
    ) -> Constant {
        let mut body = Body::default();
        let block = body.add_block([self.ty()]);
        let op = body.append(block, op(body.arguments(block)[0]), [Type::tensor(shape, dtype)]);
        body.append(block, func::Return { values: body[op].results.clone() }.into_op(), []);
        Constant::recipe(dtype, shape, body, vec![self])
    }

    /// Exporters transpose weights that LiteRT wants as they were, so two transposes become one or none.
    pub fn transposed(&self, permutation: Dims) -> Constant {
        if shape::is_identity(&permutation) {
            return self.clone();
        }
        if let Some((operand, inner)) = self.as_transpose() {
            return operand.transposed(shape::pick(&inner, &permutation));
        }
        let shape = shape::pick(self.shape(), &permutation);
        let op = |operand| stablehlo::Transpose { operand, permutation }.into_op();
        self.clone().apply(self.dtype(), &shape, op)
    }

    /// The constant that this one is a transpose of, and the permutation.
    pub(crate) fn as_transpose(&self) -> Option<(&Constant, Dims)> {
        let Source::Recipe(Recipe { body, operands }) = self.source() else { return None };
        let transpose: stablehlo::Transpose = body[OpId::new(0)].view()?;
        Some((&operands[0], transpose.permutation))
    }

    /// Whether it is made from a [`Source::Parameter`], and so has no values yet.
    pub fn has_parameters(&self) -> bool {
        self.0.has_parameters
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
            Source::Literal(_) | Source::Measured(_) | Source::Parameter(_) => return None,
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
