//! Loops over strided views, which all broadcasting and data movement comes down to.

use std::ops::Range;

use bytemuck::Pod;
use rayon::prelude::*;
use smallvec::SmallVec;

use crate::{
    Dims, Tensor,
    lane::{into_bytes, view},
    shape,
};

/// One loop of a nest over `N` arrays. Strides wrap, so that a negative one walks backwards.
#[derive(Clone, Copy)]
pub(crate) struct Loop<const N: usize> {
    pub(crate) size: usize,
    pub(crate) strides: [usize; N],
}

type Nest<const N: usize> = SmallVec<[Loop<N>; 6]>;

/// The loops over `shape`, merged wherever all arrays are contiguous; and apart, the innermost.
pub(crate) fn nest<const N: usize>(shape: &[usize], strides: [&[usize]; N]) -> (Nest<N>, Loop<N>) {
    let mut loops = Nest::<N>::new();
    for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size != 1) {
        let strides = strides.map(|strides| strides[axis]);
        match loops.last_mut() {
            Some(outer) if outer.strides == strides.map(|stride| stride.wrapping_mul(size)) => {
                *outer = Loop { size: outer.size * size, strides };
            }
            _ => loops.push(Loop { size, strides }),
        }
    }
    let inner = loops.pop().unwrap_or(Loop { size: 1, strides: [0; N] });
    (loops, inner)
}

/// Calls `visit` with the offset into each array at every step of `loops`.
pub(crate) fn walk<const N: usize>(loops: &[Loop<N>], mut visit: impl FnMut([usize; N])) {
    let sizes: Dims = loops.iter().map(|level| level.size).collect();
    shape::for_each_index(&sizes, |index| {
        visit(std::array::from_fn(|array| {
            let steps = loops.iter().zip(index);
            steps.fold(0, |offset, (level, &at)| step(offset, at, level.strides[array]))
        }));
    });
}

pub(crate) fn step(offset: usize, count: usize, stride: usize) -> usize {
    offset.wrapping_add(count.wrapping_mul(stride))
}

/// Applies `f` to the elements of two views of `shape`.
pub(crate) fn zip<A: Copy, B: Copy, R>(
    shape: &[usize],
    (a, a_strides): (&[A], &[usize]),
    (b, b_strides): (&[B], &[usize]),
    f: impl Fn(A, B) -> R,
) -> Vec<R> {
    let mut out = Vec::with_capacity(shape::count(shape));
    if shape::count(shape) == 0 {
        return out;
    }
    let ((outer, Loop { size, strides }), f) = (nest(shape, [a_strides, b_strides]), &f);
    walk(&outer, |[i, j]| match strides {
        [1, 1] => out.extend(a[i..i + size].iter().zip(&b[j..j + size]).map(|(&a, &b)| f(a, b))),
        [1, 0] => {
            let b = b[j];
            out.extend(a[i..i + size].iter().map(move |&a| f(a, b)));
        }
        [0, 1] => {
            let a = a[i];
            out.extend(b[j..j + size].iter().map(move |&b| f(a, b)));
        }
        [s, t] => out.extend((0..size).map(|k| f(a[step(i, k, s)], b[step(j, k, t)]))),
    });
    out
}

impl Tensor {
    /// Copies out the view of the stored elements that starts at `offset`.
    pub(crate) fn strided(&self, shape: &[usize], offset: usize, strides: &[usize]) -> Tensor {
        if self.is_splat() || shape::count(shape) == 0 {
            return Tensor::from_parts(self.dtype(), shape, self.stored_bytes().clone());
        }
        // To view misaligned bytes is to copy them, and a row of a table must not cost the whole table.
        let (reached, size) = (reach(shape, offset, strides), self.dtype().size());
        let bytes = &self.stored_bytes()[reached.start * size..reached.end * size];
        let offset = offset - reached.start;
        let bytes = match size {
            1 => into_bytes(copy::<u8>(&view(bytes), shape, offset, strides)),
            2 => into_bytes(copy::<u16>(&view(bytes), shape, offset, strides)),
            4 => into_bytes(copy::<u32>(&view(bytes), shape, offset, strides)),
            _ => into_bytes(copy::<u64>(&view(bytes), shape, offset, strides)),
        };
        Tensor::from_parts(self.dtype(), shape, bytes)
    }
}

/// From the first element of a view that is not empty to its last, in the order of memory.
fn reach(shape: &[usize], offset: usize, strides: &[usize]) -> Range<usize> {
    let mut reached = offset..offset + 1;
    for (&size, &stride) in shape.iter().zip(strides) {
        let end = if stride.cast_signed() < 0 { &mut reached.start } else { &mut reached.end };
        *end = step(*end, size - 1, stride);
    }
    reached
}

/// The side of the square that a transpose moves at a time, through registers.
const TILE: usize = 8;
/// The rows of the result that it fills at a time, so that it reads whole lines of the cache.
const BAND: usize = 4 * TILE;
/// The number of elements that is worth a task of its own.
const TASK: usize = 1 << 16;

fn copy<T: Pod + Send + Sync>(
    source: &[T],
    shape: &[usize],
    offset: usize,
    strides: &[usize],
) -> Vec<T> {
    let (mut outer, inner) = nest(shape, [strides, &shape::strides(shape)]);
    let (columns, stride) = (inner.size, inner.strides[0]);
    let contiguous = outer.iter().position(|level| level.strides[0] == 1).filter(|_| stride > 1);
    let Some(rows) = contiguous.map(|at| outer.remove(at)) else {
        let mut out = Vec::with_capacity(shape::count(shape));
        walk(&outer, |[from, _]| match (from.wrapping_add(offset), stride) {
            (from, 0) => out.extend(std::iter::repeat_n(source[from], columns)),
            (from, 1) => out.extend_from_slice(&source[from..from + columns]),
            (from, _) => out.extend((0..columns).map(|at| source[step(from, at, stride)])),
        });
        return out;
    };
    let (mut out, pitch) = (bytemuck::zeroed_vec(shape::count(shape)), rows.strides[1]);
    walk(&outer, |[from, to]| {
        let matrix = &mut out[to..][..(rows.size - 1) * pitch + columns];
        let fill = |(index, band): (usize, &mut [T])| {
            let (first, size) = (index * BAND, [BAND.min(rows.size - index * BAND), columns]);
            transpose(band, pitch, source, [from.wrapping_add(offset) + first, stride], size);
        };
        match rows.size * columns < TASK {
            true => matrix.chunks_mut(BAND * pitch).enumerate().for_each(fill),
            false => matrix.par_chunks_mut(BAND * pitch).enumerate().for_each(fill),
        }
    });
    out
}

/// Fills rows that are `pitch` apart from columns that are each contiguous, and `stride` apart.
fn transpose<T: Pod>(
    out: &mut [T],
    pitch: usize,
    source: &[T],
    [start, stride]: [usize; 2],
    [rows, columns]: [usize; 2],
) {
    for left in (0..columns).step_by(TILE) {
        for top in (0..rows).step_by(TILE) {
            let column = |at: usize| &source[step(start + top, left + at, stride)..];
            let (height, width) = (TILE.min(rows - top), TILE.min(columns - left));
            if [height, width] == [TILE; 2] {
                let tile: [&[T]; TILE] = std::array::from_fn(|at| &column(at)[..TILE]);
                for row in 0..TILE {
                    out[(top + row) * pitch + left..][..TILE]
                        .copy_from_slice(&tile.map(|it| it[row]));
                }
                continue;
            }
            for row in 0..height {
                let line = &mut out[(top + row) * pitch + left..][..width];
                line.iter_mut().enumerate().for_each(|(at, slot)| *slot = column(at)[row]);
            }
        }
    }
}
