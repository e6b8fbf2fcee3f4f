//! Questions that many rules ask of a value.

use reknit_ir::{
    Op, Type, Value,
    interfaces::{Binary, Unary},
    tfl,
};
use reknit_tensor::{BinaryFn, DType, Dims, Tensor, UnaryFn, shape};

use crate::{Attempt, Builder, Cx, Match, Miss, Property, guard, require};

/// Longer lists of integers are data, on which no rule should depend.
const MAX_INTS: usize = 128;

impl Cx<'_> {
    pub fn rank(&self, value: Value) -> Attempt<usize> {
        self.ty(value).shape().map(<[_]>::len).ok_or(Miss::NoMatch)
    }

    pub fn is_float(&self, value: Value) -> bool {
        self.dtype(value).is_ok_and(DType::is_float)
    }

    /// Checks that the op that gives `value` goes when its user is replaced.
    pub fn require_one_user(&self, value: Value) -> Attempt<()> {
        require!(
            self.has_one_user(value),
            "the result of `{}` is also used elsewhere",
            self.def::<Op>(value)?.kind
        );
        Ok(())
    }

    /// Whether `value` stands for an operand that is left out.
    pub fn is_absent(&self, value: Value) -> bool {
        self.ty(value) == Type::None
    }

    /// Whether `value` is a constant, and not a quantized one.
    pub fn is_plain_constant(&self, value: Value) -> bool {
        self.constant(value).is_ok() && self.dtype(value).is_ok()
    }

    pub fn is_splat_of(&self, value: Value, number: f64) -> bool {
        self.splat(value).is_ok_and(|it| it == number)
    }

    /// Whether `value` is a constant of which `property` is true.
    pub fn holds(&self, value: Value, property: Property) -> bool {
        self.constant(value).is_ok_and(|constant| match constant.literal() {
            Some(tensor) => property.holds(tensor),
            None => self.env.holds(&constant, property),
        })
    }

    /// Whether `value` is a `dense_resource`, perhaps transposed or widened.
    pub fn is_resource(&self, value: Value) -> bool {
        self.constant(value).is_ok_and(|it| self.env.is_resource(reknit_ir::Deferred::of(&it).0))
    }

    /// The elements of a short integer constant.
    pub fn ints(&self, value: Value) -> Attempt<Vec<i64>> {
        let constant = self.constant(value)?;
        guard!(!constant.dtype().is_float() && constant.count() <= MAX_INTS);
        Ok(self.tensor(value)?.to_ints().into_iter().map(|it| it as i64).collect())
    }

    /// The elements of a constant. The pass then runs again whenever one of them changes.
    pub fn tensor(&self, value: Value) -> Attempt<Tensor> {
        let constant = self.constant(value)?;
        constant.literal().cloned().or_else(|| self.env.value(&constant)).ok_or(Miss::NoMatch)
    }

    /// The distinct axes of `of` that the constant `axes` names.
    pub fn axes(&self, axes: Value, of: Value) -> Attempt<Dims> {
        shape::axes(&self.ints(axes)?, self.rank(of)?).ok_or(Miss::NoMatch)
    }

    /// The one axis of `of` that the constant `axis` names.
    pub fn axis(&self, axis: Value, of: Value) -> Attempt<usize> {
        let &[axis] = &self.axes(axis, of)?[..] else { return Err(Miss::NoMatch) };
        Ok(axis)
    }

    pub fn permutation(&self, transpose: &tfl::Transpose) -> Attempt<Dims> {
        let permutation = self.axes(transpose.perm, transpose.input)?;
        guard!(permutation.len() == self.rank(transpose.input)?);
        Ok(permutation)
    }

    /// Matches `transpose(x)`, and gives `x` and the permutation.
    pub fn transpose_of(&self, value: Value) -> Attempt<(Value, Dims)> {
        let transpose = self.def::<tfl::Transpose>(value)?;
        Ok((transpose.input, self.permutation(&transpose)?))
    }

    /// Matches `function(x)`, and gives `x`.
    pub fn unary_of(&self, value: Value, function: UnaryFn) -> Attempt<Value> {
        let op = self.def::<Unary>(value)?;
        guard!(op.function == function);
        Ok(op.input)
    }

    /// Matches `function(a, b)` with no activation.
    pub fn binary_of(&self, value: Value, function: BinaryFn) -> Attempt<Match<Binary>> {
        let op = self.def::<Binary>(value)?;
        guard!(op.function == function && op.activation == tfl::Activation::None);
        Ok(op)
    }

    /// Splits `x ∘ c`, or `c ∘ x` if the op commutes, into `x` and the splat `c`.
    pub fn with_splat(&self, op: &Binary) -> Attempt<(Value, f64)> {
        op.orders().find_map(|(x, c)| Some((x, self.splat(c).ok()?))).ok_or(Miss::NoMatch)
    }

    /// Splits `x ∘ c`, or `c ∘ x` if the op commutes, into `x` and the plain constant `c`.
    pub fn with_constant(&self, op: &Binary) -> Attempt<(Value, Value)> {
        op.orders().find(|&(_, c)| self.is_plain_constant(c)).ok_or(Miss::NoMatch)
    }
}
