//! Reductions over whole axes.

use crate::{
    BinaryFn, Dims, Result, Tensor, UnaryFn, ensure,
    lane::{Lane, with_lane},
    scalar::Arithmetic,
    shape,
};

impl Tensor {
    /// Folds `axes` with `f`, starting from the one element of `init`.
    pub fn reduce(&self, f: BinaryFn, init: &Tensor, axes: &[usize]) -> Result<Tensor> {
        f.check(self.dtype())?;
        ensure!(shape::are_axes(axes, self.rank()), "{axes:?} are not axes of {:?}", self.shape());
        ensure!(init.is_splat(), "the initial value must be one element");
        let kept = shape::other_axes(self.rank(), axes);
        let shape = shape::pick(self.shape(), &kept);
        let length = shape::count(&shape::pick(self.shape(), axes));
        let rows = self.transpose(&shape::concat(&[&kept, axes]))?.expanded();
        with_lane!(self.dtype(), L => {
            let (rows, init) = (L::load(&rows), L::load(init)[0]);
            let fold = |row: usize| L::apply_all(f, init, &rows[row * length..][..length]);
            Ok(L::store(self.dtype(), &shape, (0..shape::count(&shape)).map(fold).collect()))
        })
    }

    /// Like [`Tensor::reduce`] from the identity of `f`, and keeping `axes` with size one.
    pub fn reduce_keeping_dims(&self, f: BinaryFn, axes: &[usize]) -> Result<Tensor> {
        let init = Tensor::splat(self.dtype(), &[], f.identity(self.dtype()).unwrap_or(0.0));
        self.reduce(f, &init, axes)?.reshape(&shape::reduced(self.shape(), axes, true))
    }

    /// The mean over `axes`, which keep size one.
    pub fn mean(&self, axes: &[usize]) -> Result<Tensor> {
        let sum = self.reduce_keeping_dims(BinaryFn::Add, axes)?;
        let count = shape::count(&shape::pick(self.shape(), axes));
        sum.binary(BinaryFn::Div, &Tensor::splat(self.dtype(), &[], count as f64))
    }

    /// `exp(beta · x)`, normalized along the last axis.
    pub fn softmax(&self, beta: f64) -> Result<Tensor> {
        let last: Dims = self.rank().checked_sub(1).into_iter().collect();
        let logits = self.binary(BinaryFn::Mul, &Tensor::splat(self.dtype(), &[], beta))?;
        let peak = logits.reduce_keeping_dims(BinaryFn::Max, &last)?;
        let weights = logits.binary(BinaryFn::Sub, &peak)?.unary(UnaryFn::Exp)?;
        weights.binary(BinaryFn::Div, &weights.reduce_keeping_dims(BinaryFn::Add, &last)?)
    }
}
