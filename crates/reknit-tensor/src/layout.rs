//! Kernels that move elements and compute nothing.

use crate::{DType, Dims, Result, Tensor, ensure, shape, strided};

/// The padding of one axis. Negative edges crop.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Edge {
    pub low: i64,
    pub high: i64,
    /// The number of fill elements between two neighbours.
    pub interior: usize,
}

impl Edge {
    /// The size of a padded axis, unless it is negative or overflows.
    pub fn padded(self, size: usize) -> Option<usize> {
        let spread = size.saturating_sub(1).checked_mul(self.interior)?.checked_add(size)?;
        usize::try_from(spread as i128 + i128::from(self.low) + i128::from(self.high)).ok()
    }
}

impl Tensor {
    /// Counts up along `axis`.
    pub fn iota(dtype: DType, shape: &[usize], axis: usize) -> Result<Tensor> {
        ensure!(axis < shape.len(), "axis {axis} is out of range for {shape:?}");
        Tensor::from_ints(dtype, &shape[axis..=axis], (0..shape[axis] as i128).collect())
            .broadcast_in_dim(shape, &[axis])
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Tensor> {
        ensure!(
            shape::count(shape) == self.count(),
            "cannot reshape {:?} to {shape:?}",
            self.shape()
        );
        Ok(Tensor::from_parts(self.dtype(), shape, self.stored_bytes().clone()))
    }

    /// Reshapes to a declared shape, in which one dynamic size takes whatever is left.
    pub fn reshape_like(&self, declared: &[usize]) -> Result<Tensor> {
        if shape::admits(declared, self.shape()) {
            return Ok(self.clone());
        }
        let known: Dims = declared.iter().copied().filter(|&size| size != shape::DYNAMIC).collect();
        ensure!(known.len() + 1 >= declared.len(), "the result has more than one dynamic size");
        let rest = self.count().checked_div(shape::count(&known)).unwrap_or(0);
        let sizes = declared.iter().map(|&size| if size == shape::DYNAMIC { rest } else { size });
        self.reshape(&sizes.collect::<Dims>())
    }

    /// Axis `i` of the result is axis `permutation[i]` of `self`.
    pub fn transpose(&self, permutation: &[usize]) -> Result<Tensor> {
        ensure!(
            shape::is_permutation(permutation, self.rank()),
            "{permutation:?} is not a permutation of {} axes",
            self.rank()
        );
        let shape = shape::pick(self.shape(), permutation);
        if shape::keeps_order(self.shape(), permutation) {
            return self.reshape(&shape);
        }
        Ok(self.strided(&shape, 0, &shape::pick(&self.stored_strides(), permutation)))
    }

    /// Axis `i` of `self` becomes axis `axes[i]` of `shape`.
    pub fn broadcast_in_dim(&self, shape: &[usize], axes: &[usize]) -> Result<Tensor> {
        ensure!(
            axes.len() == self.rank()
                && shape::are_axes(axes, shape.len())
                && shape::broadcasts_to(self.shape(), &shape::pick(shape, axes)),
            "cannot broadcast {:?} to {shape:?} along {axes:?}",
            self.shape()
        );
        if axes.is_sorted() && shape::count(shape) == self.count() {
            return self.reshape(shape);
        }
        let mut strides = Dims::from_elem(0, shape.len());
        for (&axis, stride) in axes.iter().zip(self.broadcast_strides(self.rank())) {
            strides[axis] = stride;
        }
        Ok(self.strided(shape, 0, &strides))
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Tensor> {
        let axes: Dims = (shape.len().saturating_sub(self.rank())..shape.len()).collect();
        self.broadcast_in_dim(shape, &axes)
    }

    /// Along each axis, takes `sizes` elements from `starts` on, `steps` apart.
    pub fn slice(&self, starts: &[usize], sizes: &[usize], steps: &[i64]) -> Result<Tensor> {
        let rank = self.rank();
        let is_inside = |axis: usize| {
            let first = starts[axis] as i128;
            let last = first + (sizes[axis] as i128 - 1) * i128::from(steps[axis]);
            let bounds = 0..self.shape()[axis] as i128;
            sizes[axis] == 0 || bounds.contains(&first) && bounds.contains(&last)
        };
        ensure!(
            [starts.len(), sizes.len(), steps.len()] == [rank; 3] && (0..rank).all(is_inside),
            "a slice of {sizes:?} at {starts:?} does not fit in {:?}",
            self.shape()
        );
        let own = self.stored_strides();
        let offset = starts.iter().zip(&own).map(|(start, stride)| start * stride).sum();
        let strides: Dims =
            own.iter().zip(steps).map(|(own, &step)| own.wrapping_mul(step as usize)).collect();
        Ok(self.strided(sizes, offset, &strides))
    }

    pub fn reverse(&self, axes: &[usize]) -> Result<Tensor> {
        ensure!(shape::are_axes(axes, self.rank()), "{axes:?} are not axes of {:?}", self.shape());
        if axes.is_empty() {
            return Ok(self.clone());
        }
        let (starts, steps): (Dims, Vec<i64>) = (self.shape().iter().enumerate())
            .map(|(axis, size)| match axes.contains(&axis) {
                true => (size.saturating_sub(1), -1),
                false => (0, 1),
            })
            .unzip();
        self.slice(&starts, self.shape(), &steps)
    }

    pub fn concat(parts: &[Tensor], axis: usize) -> Result<Tensor> {
        ensure!(parts.first().is_some_and(|it| axis < it.rank()), "axis {axis} is out of range");
        let (dtype, mut shape) = (parts[0].dtype(), Dims::from(parts[0].shape()));
        let across = shape::reduced(&shape, &[axis], true);
        ensure!(
            parts.iter().all(|part| {
                part.dtype() == dtype && shape::reduced(part.shape(), &[axis], true) == across
            }),
            "the parts of a concatenation differ in type or shape"
        );
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        let parts: Vec<Tensor> = parts.iter().map(Tensor::expanded).collect();
        let mut bytes = Vec::with_capacity(shape::count(&shape) * dtype.size());
        for row in 0..shape::count(&shape[..axis]) {
            for part in &parts {
                let length = shape::count(&part.shape()[axis..]) * dtype.size();
                bytes.extend_from_slice(&part.stored_bytes()[row * length..][..length]);
            }
        }
        Ok(Tensor::from_parts(dtype, &shape, bytes.into()))
    }

    /// A copy with `update` in the box that begins at `starts`.
    pub fn overwritten(&self, update: &Tensor, starts: &[usize]) -> Result<Tensor> {
        // This checks that the box fits.
        self.slice(starts, update.shape(), &vec![1; self.rank()])?;
        let edge = |axis: usize| {
            let high = self.shape()[axis] - starts[axis] - update.shape()[axis];
            Edge { low: starts[axis] as i64, high: high as i64, interior: 0 }
        };
        let edges: Vec<Edge> = (0..self.rank()).map(edge).collect();
        let placed = |it: &Tensor| it.pad(&Tensor::splat(it.dtype(), &[], 0.0), &edges);
        placed(&Tensor::splat(DType::Bool, update.shape(), 1.0))?.select(&placed(update)?, self)
    }

    pub fn pad(&self, fill: &Tensor, edges: &[Edge]) -> Result<Tensor> {
        ensure!(fill.is_splat() && fill.dtype() == self.dtype(), "the fill must be one element");
        let shape: Option<Dims> =
            edges.iter().zip(self.shape()).map(|(edge, &size)| edge.padded(size)).collect();
        ensure!(shape.is_some() && edges.len() == self.rank(), "the padding does not fit");
        if edges.iter().all(|edge| *edge == Edge::default()) {
            return Ok(self.clone());
        }
        let (shape, size) = (shape.unwrap_or_default(), self.dtype().size());
        // What is cropped away is dropped first; the rest is a strided box of the result.
        let (mut starts, mut sizes, mut offset) = (Dims::new(), Dims::new(), 0);
        let mut strides = shape::strides(&shape);
        for (axis, edge) in edges.iter().enumerate() {
            let (step, own) = (edge.interior + 1, self.shape()[axis]);
            let [low, high] =
                [edge.low, edge.high].map(|it| (it.min(0).unsigned_abs() as usize).div_ceil(step));
            starts.push(low.min(own));
            sizes.push(own.saturating_sub(low + high));
            offset += (edge.low + (low * step) as i64) as usize * strides[axis];
            strides[axis] *= step;
        }
        let kept = self.slice(&starts, &sizes, &vec![1; self.rank()])?.expanded();
        let mut bytes = fill.stored_bytes().repeat(shape::count(&shape));
        let (outer, inner) = strided::nest(&sizes, [&shape::strides(&sizes), &strides]);
        let (runs, run) = if inner.strides[1] == 1 { (1, inner.size) } else { (inner.size, 1) };
        strided::walk(&outer, |[from, to]| {
            for at in (0..runs).filter(|_| kept.count() > 0) {
                let source = &kept.stored_bytes()[(from + at) * size..][..run * size];
                bytes[(offset + to + at * inner.strides[1]) * size..][..run * size]
                    .copy_from_slice(source);
            }
        });
        Ok(Tensor::from_parts(self.dtype(), &shape, bytes.into()))
    }
}
