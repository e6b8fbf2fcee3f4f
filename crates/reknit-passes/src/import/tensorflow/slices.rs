//! Slices in the forms that other rules can read.

use reknit_ir::DYNAMIC;
use reknit_tensor::Tensor;

use crate::{
    prelude::*,
    shared::expr::{Expr, saturated},
};

pub const RULES: &[Rule] = rules![expand_slice_masks, xla_gather_to_slice, expand_roll];

/// What a slice takes of one axis.
#[derive(Clone, Copy)]
struct Bound {
    /// The begin, the end and the stride.
    numbers: [i64; 3],
    /// Whether the begin is ignored, whether the end is, and whether the axis goes.
    masks: [bool; 3],
}

impl Bound {
    fn whole(begin: i64, end: i64) -> Bound {
        Bound { numbers: [begin, end, 1], masks: [true, true, false] }
    }
}

/// A `StridedSlice` with `...`, new axes or too few bounds → one with a bound for each axis, of a
/// reshape that adds the new ones.
fn expand_slice_masks(cx: &Cx<'_>, op: Match<tf::StridedSlice>) -> Rewrite {
    let (mut sizes, lists) =
        (cx.sizes(op.input)?, [cx.ints(op.begin)?, cx.ints(op.end)?, cx.ints(op.strides)?]);
    let (given, rank) = (lists[0].len(), sizes.len());
    guard!(op.ellipsis_mask | op.new_axis_mask != 0 || given < rank);
    guard!(
        lists.iter().all(|it| it.len() == given)
            && given + rank < 32
            && op.ellipsis_mask.count_ones() <= 1
    );
    let has = |mask: i64, at: usize| mask >> at & 1 == 1;
    let named = (0..given).filter(|&at| !has(op.ellipsis_mask | op.new_axis_mask, at)).count();
    let unnamed = rank.checked_sub(named).ok_or(NoMatch)?;

    let mut bounds = Vec::new();
    for at in 0..given {
        let numbers = lists.each_ref().map(|it| saturated(it[at]));
        if has(op.ellipsis_mask, at) {
            bounds.extend(std::iter::repeat_n(Bound::whole(0, 0), unnamed));
        } else if has(op.new_axis_mask, at) {
            sizes.insert(bounds.len(), 1);
            bounds.push(Bound::whole(numbers[0], numbers[1]));
        } else {
            let masks = [op.begin_mask, op.end_mask, op.shrink_axis_mask].map(|it| has(it, at));
            bounds.push(Bound { numbers, masks });
        }
    }
    bounds.extend(sizes[bounds.len()..].iter().map(|&size| Bound::whole(0, size as i64)));

    let mut input = op.input;
    if sizes.len() > rank {
        let unknown = sizes.iter().filter(|&&it| it == DYNAMIC).count();
        require!(unknown <= 1, "a reshape can work out only one of its dynamic sizes");
        input = cx
            .build(tf::Reshape { input, shape: cx.dims(&sizes) }, cx.ty(input).with_shape(&sizes));
    }
    let [begin, end, strides] =
        [0, 1, 2].map(|at| cx.i32s(&[bounds.len()], bounds.iter().map(|it| it.numbers[at])));
    let [begin_mask, end_mask, shrink_axis_mask] =
        [0, 1, 2].map(|at| bounds.iter().rfold(0, |mask, it| mask << 1 | i64::from(it.masks[at])));
    let slice = tf::StridedSlice {
        input,
        begin,
        end,
        strides,
        begin_mask,
        end_mask,
        shrink_axis_mask,
        ellipsis_mask: 0,
        new_axis_mask: 0,
    };
    replace(cx.build(slice, cx.ty(op.result)))
}

/// An `XlaGather` at one constant index → a `StridedSlice`.
fn xla_gather_to_slice(cx: &Cx<'_>, op: Match<tf::XlaGather>) -> Rewrite {
    let (dims, whole, sizes) =
        (op.dims().ok_or(NoMatch)?, cx.shape(op.operand)?, cx.ints(op.slice_sizes)?);
    require!(
        cx.rank(op.start_indices)? == 1
            && dims.index_vector_dim == 0
            && cx.constant(op.start_indices).is_ok(),
        "it does not take one slice at a constant index"
    );
    guard!(
        sizes.len() == whole.len()
            && whole.len() < 32
            && shape::are_axes(&dims.collapsed_slice_dims, whole.len())
    );
    let mut starts = vec![0; whole.len()];
    for (&axis, index) in dims.start_index_map.iter().zip(cx.ints(op.start_indices)?) {
        guard!(axis < whole.len());
        starts[axis] = index.min(whole[axis] as i64 - sizes[axis]).max(0);
    }
    let list = |entry: &dyn Fn(usize) -> i64| {
        let values = (0..whole.len()).map(|at| entry(at).into()).collect();
        cx.tf_constant(Tensor::from_ints(DType::I64, &[whole.len()], values))
    };
    let slice = tf::StridedSlice {
        input: op.operand,
        begin: list(&|at| starts[at]),
        end: list(&|at| starts[at] + sizes[at]),
        strides: list(&|_| 1),
        begin_mask: 0,
        end_mask: 0,
        ellipsis_mask: 0,
        new_axis_mask: 0,
        shrink_axis_mask: dims.collapsed_slice_dims.iter().map(|axis| 1 << axis).sum(),
    };
    replace(cx.build(slice, cx.ty(op.result)))
}

/// `Roll` → for each axis, a `concatenation` of its end and its start.
fn expand_roll(cx: &Cx<'_>, op: Match<tf::Roll>) -> Rewrite {
    let axes = cx.ints(op.axis).map_err(|_| blocked!("its axes are not constants"))?;
    let mut x = Expr::new(cx, op.input);
    guard!(count(&cx.shape(op.shift)?) == axes.len());
    let shifts = Expr::plain(cx, op.shift)?;
    for (at, axis) in axes.into_iter().enumerate() {
        let axis = shape::axis(axis, x.rank()).ok_or(NoMatch)?;
        x = x.roll(axis, shifts.entry(at)).retyped(&cx.ty(op.input));
    }
    replace(x.retyped(&cx.ty(op.result)).value)
}
