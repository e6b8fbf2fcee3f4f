//! Slices with a stride along each axis.

use reknit_ir::DYNAMIC;

use crate::prelude::*;

/// The elements that a slice takes along one axis. A dynamic size stands for the rest of it.
#[derive(Clone, Copy)]
pub struct Cut {
    pub(crate) start: usize,
    pub(crate) size: usize,
    pub(crate) stride: usize,
}

impl Cut {
    pub(crate) fn whole(size: usize) -> Cut {
        Cut { start: 0, size, stride: 1 }
    }
}

pub fn strided_slice(input: Value, [begin, end, strides]: [Value; 3]) -> tfl::StridedSlice {
    tfl::StridedSlice {
        input,
        begin,
        end,
        strides,
        begin_mask: 0,
        end_mask: 0,
        ellipsis_mask: 0,
        new_axis_mask: 0,
        shrink_axis_mask: 0,
        offset: false,
    }
}

/// A `slice`, or a `strided_slice` if it skips elements.
pub(crate) fn cut(cx: &Cx<'_>, input: Value, cuts: &[Cut]) -> Attempt<Value> {
    if cuts.iter().any(|cut| cut.size > 1 && cut.stride != 1) {
        return Ok(strided_cut(cx, input, cuts));
    }
    let (starts, sizes): (Dims, Dims) = cuts.iter().map(|cut| (cut.start, cut.size)).unzip();
    cx.slice(input, &starts, &sizes)
}

/// A `strided_slice`, whatever its strides.
pub fn strided_cut(cx: &Cx<'_>, input: Value, cuts: &[Cut]) -> Value {
    let list = |field: fn(&Cut) -> usize| cuts.iter().map(field).collect::<Dims>();
    let (starts, sizes) = (list(|it| it.start), list(|it| it.size));
    let strides = list(|it| if it.size > 1 { it.stride } else { 1 });
    let ends = list(|it| match it.size {
        DYNAMIC => i32::MAX as usize,
        0 => it.start,
        size => it.start + (size - 1) * it.stride + 1,
    });
    let slice = strided_slice(input, [starts, ends, strides].map(|it| cx.dims(&it)));
    cx.build(slice, cx.ty(input).with_shape(&sizes))
}

pub(crate) fn cut_along(cx: &Cx<'_>, input: Value, axis: usize, along: Cut) -> Attempt<Value> {
    let mut cuts: Vec<Cut> = cx.sizes(input)?.into_iter().map(Cut::whole).collect();
    cuts[axis] = along;
    cut(cx, input, &cuts)
}
