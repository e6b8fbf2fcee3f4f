//! Stacks of matrix products, on all cores.

use std::any::TypeId;

use rayon::prelude::*;

use crate::{BinaryFn, scalar::Arithmetic};

/// The multiply-adds that are worth a task of their own. Tasks are cut by size alone, so that the
/// result does not depend on the number of threads.
const TASK: usize = 1 << 22;
/// With fewer rows, a task would spend its time packing the right operand.
const MIN_ROWS: usize = 64;

/// Up to so many multiply-adds, a plain loop takes no noticeable time.
const SMALL: usize = 1 << 12;

#[derive(Clone, Copy)]
pub(crate) struct Matrices<'a, L> {
    pub(crate) data: &'a [L],
    /// From one row to the next, and from one column to the next.
    pub(crate) steps: [usize; 2],
}

impl<L> Matrices<'_, L> {
    pub(crate) fn from(self, offset: usize) -> Self {
        Matrices { data: &self.data[offset..], ..self }
    }

    fn holds(&self, rows: usize, columns: usize) -> bool {
        (rows - 1) * self.steps[0] + (columns - 1) * self.steps[1] < self.data.len()
    }
}

/// `[batch, m, k] × [batch, k, n]`, in row-major order.
pub(crate) fn matmul<L: Arithmetic>(
    [a, b]: [Matrices<'_, L>; 2],
    batch: usize,
    [m, k, n]: [usize; 3],
) -> Vec<L> {
    let mut out = vec![L::default(); batch * m * n];
    if out.is_empty() || k == 0 {
        return out;
    }
    let tasks = (m * k * n / TASK).clamp(1, m.div_ceil(MIN_ROWS).max(2));
    let rows = m.div_ceil(tasks);
    let matrices = out.par_chunks_mut(m * n).enumerate().with_min_len(TASK.div_ceil(m * k * n));
    matrices.for_each(|(index, product)| {
        product.par_chunks_mut(rows * n).enumerate().for_each(|(task, block)| {
            let a = a.from(index * m * k + task * rows * a.steps[0]);
            multiply(block, a, b.from(index * k * n), [block.len() / n, k, n]);
        });
    });
    out
}

fn multiply<L: Arithmetic>(
    out: &mut [L],
    a: Matrices<'_, L>,
    b: Matrices<'_, L>,
    [m, k, n]: [usize; 3],
) {
    assert!(out.len() == m * n && a.holds(m, k) && b.holds(k, n));
    // The order in which `gemm` sums depends on the processor. The products that a build folds are
    // mostly small or of one row, and those come out the same everywhere.
    let is_float = [TypeId::of::<f32>(), TypeId::of::<f64>()].contains(&TypeId::of::<L>());
    if is_float && m > 1 && m * k * n > SMALL {
        let [a_row, a_column, b_row, b_column] =
            [a.steps[0], a.steps[1], b.steps[0], b.steps[1]].map(|it| it as isize);
        // SAFETY: the assertion keeps every access within the three slices, and `gemm` takes floats.
        #[allow(unsafe_code)]
        #[rustfmt::skip]
        return unsafe {
            gemm::gemm(
                m, n, k,
                out.as_mut_ptr(), 1, n as isize, false,
                a.data.as_ptr(), a_column, a_row,
                b.data.as_ptr(), b_column, b_row,
                L::default(), L::ONE, false, false, false, gemm::Parallelism::None,
            )
        };
    }
    for (at, sum) in out.iter_mut().enumerate() {
        let (row, column) = (at / n * a.steps[0], at % n * b.steps[1]);
        let term = |i: usize| {
            L::apply(BinaryFn::Mul, a.data[row + i * a.steps[1]], b.data[column + i * b.steps[0]])
        };
        *sum = compensated_sum((0..k).map(term));
    }
}

/// Keeps what each addition rounds away, so that large terms which cancel do not erase small ones.
fn compensated_sum<L: Arithmetic>(terms: impl Iterator<Item = L>) -> L {
    let add = |a, b| L::apply(BinaryFn::Add, a, b);
    let sub = |a, b| L::apply(BinaryFn::Sub, a, b);
    let (sum, lost) = terms.fold(Default::default(), |(sum, lost), term| {
        let new = add(sum, term);
        let taken = sub(new, sum);
        (new, add(lost, add(sub(sum, sub(new, taken)), sub(term, taken))))
    });
    // After an infinite term, what was lost is a NaN.
    if lost.partial_cmp(&lost).is_some() { add(sum, lost) } else { sum }
}
