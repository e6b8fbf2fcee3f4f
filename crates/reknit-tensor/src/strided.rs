//! Loops over strided views, which all broadcasting and data movement comes down to.

use bytemuck::Pod;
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
    let (outer, Loop { size, strides }) = nest(shape, [a_strides, b_strides]);
    walk(&outer, |[i, j]| match strides {
        [1, 1] => out.extend(a[i..i + size].iter().zip(&b[j..j + size]).map(|(&a, &b)| f(a, b))),
        [1, 0] => out.extend(a[i..i + size].iter().map(|&a| f(a, b[j]))),
        [0, 1] => out.extend(b[j..j + size].iter().map(|&b| f(a[i], b))),
        [s, t] => out.extend((0..size).map(|k| f(a[step(i, k, s)], b[step(j, k, t)]))),
    });
    out
}

impl Tensor {
    /// Copies out the view of the stored elements that starts at `offset`.
    pub(crate) fn strided(&self, shape: &[usize], offset: usize, strides: &[usize]) -> Tensor {
        let bytes = self.stored_bytes();
        let bytes = match self.dtype().size() {
            _ if self.is_splat() || shape::count(shape) == 0 => bytes.clone(),
            1 => into_bytes(copy::<u8>(&view(bytes), shape, offset, strides)),
            2 => into_bytes(copy::<u16>(&view(bytes), shape, offset, strides)),
            4 => into_bytes(copy::<u32>(&view(bytes), shape, offset, strides)),
            _ => into_bytes(copy::<u64>(&view(bytes), shape, offset, strides)),
        };
        Tensor::from_parts(self.dtype(), shape, bytes)
    }
}

/// The side of the square that a transpose moves at a time, so that both sides stay in cache.
const TILE: usize = 32;

fn copy<T: Pod>(source: &[T], shape: &[usize], offset: usize, strides: &[usize]) -> Vec<T> {
    let mut out = bytemuck::zeroed_vec(shape::count(shape));
    let (mut outer, inner) = nest(shape, [strides, &shape::strides(shape)]);
    let (columns, stride) = (inner.size, inner.strides[0]);
    let contiguous = outer.iter().position(|level| level.strides[0] == 1).filter(|_| stride > 1);
    let rows = contiguous.map_or(Loop { size: 1, strides: [0, 0] }, |at| outer.remove(at));
    walk(&outer, |[from, to]| {
        let from = from.wrapping_add(offset);
        if stride == 1 {
            return out[to..to + columns].copy_from_slice(&source[from..from + columns]);
        }
        for first_row in (0..rows.size).step_by(TILE) {
            for first in (0..columns).step_by(TILE) {
                let width = TILE.min(columns - first);
                for row in first_row..rows.size.min(first_row + TILE) {
                    let line = &mut out[to + row * rows.strides[1] + first..][..width];
                    let start = step(from + row, first, stride);
                    for (k, slot) in line.iter_mut().enumerate() {
                        *slot = source[step(start, k, stride)];
                    }
                }
            }
        }
    });
    out
}
