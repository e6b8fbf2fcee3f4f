//! The methods of [`Expr`] that make, rearrange, cut and join tensors.

use std::ops::Range;

use reknit_ir::{DYNAMIC, Type};
use reknit_tensor::Tensor;

use super::{Expr, Operand, Size};
use crate::{
    prelude::*,
    shared::{dynamic, slices},
};

fn sizes<'a>(shape: impl IntoIterator<Item: Into<Size<'a>>>) -> Vec<Size<'a>> {
    shape.into_iter().map(Into::into).collect()
}

impl<'a> Expr<'a> {
    pub fn constant(cx: &'a Cx<'a>, tensor: Tensor) -> Expr<'a> {
        Expr::new(cx, cx.build_constant(tensor))
    }

    pub fn scalar(cx: &'a Cx<'a>, dtype: DType, number: f64) -> Expr<'a> {
        Expr::constant(cx, Tensor::splat(dtype, &[], number))
    }

    /// The `i32` vector `0, 1, …, length − 1`.
    pub fn iota(cx: &'a Cx<'a>, length: impl Into<Size<'a>>) -> Expr<'a> {
        /// A longer one is left to the runtime, and not made here to be stored in the file.
        const MAX_STORED: usize = 1 << 20;
        let length = length.into().max(0);
        let [start, delta] = [0.0, 1.0].map(|it| Expr::scalar(cx, DType::I32, it));
        if length.declared() <= MAX_STORED {
            let values = (0..length.declared()).map(|it| it as i64);
            return start.with(cx.i32s(&[length.declared()], values));
        }
        let limit = length.scalar(cx, DType::I32).value;
        let range = tfl::Range { start: start.value, limit, delta: delta.value };
        start.built_in(range, &[length.declared()])
    }

    /// The result of `op`, which has this tensor's element type and these sizes.
    pub fn built_in(self, op: impl reknit_ir::IntoOp, sizes: &[usize]) -> Expr<'a> {
        self.with(self.cx.build(op, self.cx.ty(self.value).with_shape(sizes)))
    }

    /// A tensor of this one's shape and type that holds only `value`.
    pub fn filled(self, value: impl Operand) -> Expr<'a> {
        self.with(value).broadcast_to(self.shape())
    }

    pub fn reshape(self, shape: impl IntoIterator<Item: Into<Size<'a>>>) -> Expr<'a> {
        let (shape, old) = (sizes(shape), self.sizes());
        let mut new = Size::all_declared(&shape);
        let unknown: Dims = (0..new.len()).filter(|&axis| new[axis] == DYNAMIC).collect();
        if unknown.is_empty() && !old.contains(&DYNAMIC) && count(&old) != count(&new) {
            return self.checked(Err(blocked!("{old:?} cannot be reshaped to {new:?}")));
        }
        // The kernel can work out one size by itself.
        if unknown.len() > 1 || unknown.len() == 1 && new.contains(&0) {
            let shape = Size::list(self.cx, &shape).value;
            return self.built_in(tfl::Reshape { input: self.value, shape }, &new);
        }
        if let &[axis] = &unknown[..]
            && !old.contains(&DYNAMIC)
        {
            new[axis] = count(&old) / count(&shape::reduced(&new, &[axis], false));
        }
        self.checked(dynamic::reshape(self.cx, self.value, &new))
    }

    /// The same tensor with the type `ty`, which tells other sizes than its own does.
    pub fn retyped(self, ty: &Type) -> Expr<'a> {
        let (Some(wanted), own) = (ty.shape(), self.sizes()) else { return self };
        let may_equal = |(&a, &b): (&usize, &usize)| a == b || a == DYNAMIC || b == DYNAMIC;
        if *wanted == *own {
            return self;
        } else if wanted.len() != own.len() || !wanted.iter().zip(&own).all(may_equal) {
            let own = self.cx.ty(self.value);
            return self.checked(Err(blocked!("reknit would give a `{own}`, and not a `{ty}`")));
        }
        let size = |(axis, &size)| if size == DYNAMIC { self.size(axis) } else { Size::from(size) };
        let shape = Size::list(self.cx, &wanted.iter().enumerate().map(size).collect::<Vec<_>>());
        self.built_in(tfl::Reshape { input: self.value, shape: shape.value }, wanted)
    }

    /// The same elements with `axes` replaced by axes of these sizes.
    pub fn regroup(
        self,
        axes: Range<usize>,
        new: impl IntoIterator<Item: Into<Size<'a>>>,
    ) -> Expr<'a> {
        let mut shape = self.shape();
        if axes.start > axes.end || axes.end > shape.len() {
            return self.checked(Err(blocked!("an operand has too few axes")));
        }
        shape.splice(axes, sizes(new));
        self.reshape(shape)
    }

    /// Joins `axes` into one.
    pub fn flatten(self, axes: Range<usize>) -> Expr<'a> {
        if axes.len() == 1 {
            return self;
        }
        self.regroup(axes.clone(), [self.count_along(&axes.collect::<Dims>())])
    }

    /// All elements, as a vector.
    pub fn flattened(self) -> Expr<'a> {
        self.flatten(0..self.rank())
    }

    pub fn unsqueeze(self, axis: usize) -> Expr<'a> {
        self.regroup(axis..axis, [1])
    }

    /// Drops `axes`, which have the size one.
    pub fn squeeze(self, axes: &[usize]) -> Expr<'a> {
        if axes.is_empty() {
            return self;
        }
        self.reshape(shape::other_axes(self.rank(), axes).into_iter().map(|axis| self.size(axis)))
    }

    /// Adds the leading axes that broadcasting to `rank` would.
    pub fn with_rank(self, rank: usize) -> Expr<'a> {
        match rank.saturating_sub(self.rank()) {
            0 => self,
            added => self.regroup(0..0, vec![1; added]),
        }
    }

    /// A vector, in the shape in which it broadcasts along `axis` of a tensor of `rank`.
    pub fn along(self, axis: usize, rank: usize) -> Expr<'a> {
        self.regroup(self.rank()..self.rank(), vec![1; rank.saturating_sub(axis + 1)])
    }

    /// Axis `i` of the result is axis `permutation[i]` of this tensor.
    pub fn permute(self, permutation: &[usize]) -> Expr<'a> {
        if !shape::is_permutation(permutation, self.rank()) {
            return self.checked(Err(blocked!("{permutation:?} is no order of its axes")));
        }
        self.checked(self.cx.transpose(self.value, permutation))
    }

    pub fn swap_axes(self, a: usize, b: usize) -> Expr<'a> {
        let swapped = |axis| {
            if axis == a {
                b
            } else if axis == b {
                a
            } else {
                axis
            }
        };
        self.permute(&(0..self.rank()).map(swapped).collect::<Dims>())
    }

    pub fn move_axis(self, from: usize, to: usize) -> Expr<'a> {
        let mut order = shape::other_axes(self.rank(), &[from]);
        order.insert(to.min(order.len()), from);
        self.permute(&order)
    }

    /// Swaps the last two axes.
    pub fn transposed(self) -> Expr<'a> {
        self.swap_axes(self.rank().saturating_sub(2), self.rank().saturating_sub(1))
    }

    /// What `work` makes of this tensor while `axis` is its last.
    pub fn on_last_axis(self, axis: usize, work: impl FnOnce(Expr<'a>) -> Expr<'a>) -> Expr<'a> {
        let last = self.rank().saturating_sub(1);
        work(self.move_axis(axis, last)).move_axis(last, axis)
    }

    pub fn broadcast_to(self, shape: impl IntoIterator<Item: Into<Size<'a>>>) -> Expr<'a> {
        let (shape, old) = (sizes(shape), self.sizes());
        let new = Size::all_declared(&shape);
        if new.contains(&DYNAMIC) || old.contains(&DYNAMIC) {
            let shape = Size::list(self.cx, &shape).value;
            return self.built_in(tfl::BroadcastTo { input: self.value, shape }, &new);
        } else if !shape::broadcasts_to(&old, &new) {
            return self.checked(Err(blocked!("{old:?} does not broadcast to {new:?}")));
        }
        self.checked(self.cx.broadcast_to(self.value, &new))
    }

    /// The `length` elements from `start` on along `axis`, all of which must exist.
    pub fn narrow(
        self,
        axis: usize,
        start: impl Into<Size<'a>>,
        length: impl Into<Size<'a>>,
    ) -> Expr<'a> {
        let (start, length, mut new) = (start.into(), length.into(), self.sizes());
        let bounds = start.known().zip(length.known()).zip(self.size(axis).known());
        let is_within = |((start, length), size): ((i64, i64), i64)| {
            start >= 0 && length >= 0 && start.saturating_add(length) <= size
        };
        if axis >= new.len() || !bounds.is_none_or(is_within) {
            return self.checked(Err(blocked!("a slice lies outside its operand")));
        } else if bounds.is_some_and(|((_, length), size)| length == size) {
            return self;
        }
        // −1 stands for the rest of an axis.
        let whole = |&size: &usize| if size == DYNAMIC { Size::Static(-1) } else { size.into() };
        let (mut starts, mut lengths) =
            (vec![Size::Static(0); new.len()], new.iter().map(whole).collect::<Vec<_>>());
        (starts[axis], lengths[axis], new[axis]) = (start, length, length.declared());
        let [begin, size] = [starts, lengths].map(|it| Size::list(self.cx, &it).value);
        self.built_in(tfl::Slice { input: self.value, begin, size }, &new)
    }

    /// `length` elements along `axis`, from `start` on and `step` apart, all of which must exist.
    pub fn strided(
        self,
        axis: usize,
        start: impl Into<Size<'a>>,
        length: impl Into<Size<'a>>,
        step: usize,
    ) -> Expr<'a> {
        let (start, length, mut new) = (start.into(), length.into(), self.sizes());
        if step == 1 || length.declared() <= 1 || axis >= new.len() {
            return self.narrow(axis, start, length);
        }
        let whole = |&size: &usize| Size::from(size.min(i32::MAX as usize));
        let mut ends: Vec<_> = new.iter().map(whole).collect();
        let [mut starts, mut steps] = [0, 1].map(|it| vec![Size::Static(it); new.len()]);
        (starts[axis], steps[axis], new[axis]) = (start, step.into(), length.declared());
        ends[axis] = ((length - 1) * step + 1).max(0) + start;
        let lists = [starts, ends, steps].map(|it| Size::list(self.cx, &it).value);
        self.built_in(slices::strided_slice(self.value, lists), &new)
    }

    /// The slice at `index` along `axis`, without that axis.
    pub fn at(self, axis: usize, index: impl Into<Size<'a>>) -> Expr<'a> {
        self.narrow(axis, index, 1).squeeze(&[axis])
    }

    pub fn flip(self, axes: &[usize]) -> Expr<'a> {
        let long: Dims = axes.iter().copied().filter(|&it| self.size(it).declared() > 1).collect();
        self.with(self.cx.reverse(self.value, &long))
    }

    /// Moves the first `count` elements along `axis` to its end.
    pub fn rotate_left(self, axis: usize, count: Size<'a>) -> Expr<'a> {
        let rest = self.narrow(axis, count, self.size(axis) - count);
        Expr::concat(&[rest, self.narrow(axis, 0, count)], axis)
    }

    /// NumPy's `roll`, by a `shift` of any size and sign.
    pub fn roll(self, axis: usize, shift: Size<'a>) -> Expr<'a> {
        let length = self.size(axis);
        let moved = shift.floor_mod(length);
        let kept = length - moved;
        Expr::concat(&[self.narrow(axis, kept, moved), self.narrow(axis, 0, kept)], axis)
    }

    /// Joins at least one tensor along `axis`.
    pub fn concat(parts: &[Expr<'a>], axis: usize) -> Expr<'a> {
        let is_filled = |part: &&Expr<'_>| part.sizes().get(axis) != Some(&0);
        match parts.iter().filter(is_filled).collect::<Vec<_>>()[..] {
            [] => parts[0],
            [only] => *only,
            ref filled => parts[0].infer(tfl::Concatenation {
                values: filled.iter().map(|part| part.value).collect(),
                axis: axis as i32,
                fused_activation_function: Activation::None,
            }),
        }
    }

    /// Joins at least one tensor along a new `axis`.
    pub fn stack(parts: &[Expr<'a>], axis: usize) -> Expr<'a> {
        Expr::concat(&parts.iter().map(|part| part.unsqueeze(axis)).collect::<Vec<_>>(), axis)
    }

    /// Puts so many `fill` elements before and after each axis. A negative number crops.
    pub fn pad(mut self, edges: &[[Size<'a>; 2]], fill: impl Operand) -> Expr<'a> {
        if edges.len() != self.rank() {
            return self.checked(Err(blocked!("the padding does not match its operand")));
        }
        let added: Vec<_> = edges.iter().flatten().map(|edge| edge.max(0)).collect();
        if added.iter().any(|edge| edge.known() != Some(0)) {
            let (input, constant_values) = (self.value, fill.beside(self));
            let padding = Size::list(self.cx, &added).reshape([edges.len(), 2]).value;
            let grown = |(size, edges): (Size<'a>, &[Size<'a>])| size + edges[0] + edges[1];
            let new: Vec<_> = self.shape().into_iter().zip(added.chunks(2)).map(grown).collect();
            self = if self.cx.is_splat_of(constant_values, 0.0) {
                self.built_in(tfl::Pad { input, padding }, &Size::all_declared(&new))
            } else {
                self.built_in(
                    tfl::PadV2 { input, padding, constant_values },
                    &Size::all_declared(&new),
                )
            };
        }
        let is_cropped = |edge: &Size<'_>| edge.known().is_none_or(|edge| edge < 0);
        if !edges.iter().flatten().any(is_cropped) {
            return self;
        }
        let (mut starts, mut lengths) = (Vec::new(), Vec::new());
        for (size, edges) in self.shape().into_iter().zip(edges) {
            let [before, after] = edges.map(|edge| (Size::Static(0) - edge).max(0));
            starts.push(before);
            lengths.push(size - before - after);
        }
        if lengths.iter().any(|length| length.known().is_some_and(|length| length < 0)) {
            return self.checked(Err(blocked!("the padding crops more than there is")));
        }
        let [begin, size] = [&starts, &lengths].map(|it| Size::list(self.cx, it).value);
        self.built_in(tfl::Slice { input: self.value, begin, size }, &Size::all_declared(&lengths))
    }

    /// Puts `gap` elements of `fill` after each element along `axis`.
    pub fn with_gaps_after(self, axis: usize, gap: Size<'a>, fill: impl Operand) -> Expr<'a> {
        if gap.known() == Some(0) {
            return self;
        }
        let mut shape = self.shape();
        let [before, after] = [&shape[..=axis], &shape[axis + 1..]].map(Size::product);
        shape[axis] = shape[axis] * (gap + 1);
        self.reshape([before, 1.into(), after]).pad_axis(1, [0.into(), gap], fill).reshape(shape)
    }

    /// Puts `gap` elements of `fill` between neighbours along `axis`.
    pub fn spread(self, axis: usize, gap: Size<'a>, fill: Value) -> Expr<'a> {
        if gap.known() == Some(0) {
            return self;
        }
        let length = (self.size(axis) * (gap + 1) - gap).max(0);
        self.with_gaps_after(axis, gap, fill).narrow(axis, 0, length)
    }

    /// [`Expr::pad`] along one axis.
    pub fn pad_axis(self, axis: usize, edges: [Size<'a>; 2], fill: impl Operand) -> Expr<'a> {
        let of_axis = |other| if other == axis { edges } else { [Size::Static(0); 2] };
        self.pad(&(0..self.rank()).map(of_axis).collect::<Vec<_>>(), fill)
    }
}
