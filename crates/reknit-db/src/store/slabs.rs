//! Computes what is made of a large matrix some rows at a time, so that its floats are never there at once.

use std::{ops::Range, slice};

use reknit_ir::{Body, Source, Traits};
use reknit_tensor::{Digest, Result, Tensor, shape};
use rustc_hash::FxHashMap;

use super::{Store, run};
use crate::plan::{Derivation, Plan};

/// About so many elements of the matrix make a slab.
const SLAB: usize = 1 << 20;

/// The operands of a recipe that [works by rows](Traits::BY_ROWS). Any other plan has none.
fn operands(plan: &Plan) -> &[Plan] {
    let Derivation::Recipe { constant, operands, .. } = plan.derivation() else { return &[] };
    let Source::Recipe(recipe) = constant.source() else { return &[] };
    let op = recipe.body.ops(Body::ENTRY).next().map(|op| &recipe.body[op]);
    if (1..=2).contains(&plan.shape().len()) && op.is_some_and(|it| it.kind.is(Traits::BY_ROWS)) {
        operands
    } else {
        &[]
    }
}

fn is_cut(operand: &Plan, plan: &Plan) -> bool {
    matches!(operand.shape(), [rows, _] if *rows == plan.shape()[0])
}

/// In how many slabs to compute a recipe.
pub(super) fn count(plan: &Plan) -> usize {
    let cut = operands(plan).iter().filter(|it| is_cut(it, plan));
    cut.map(|it| (shape::count(it.shape()) / SLAB).min(it.shape()[0])).fold(1, usize::max)
}

impl Store {
    /// Some rows of a matrix. The others are not computed, if its recipe allows that.
    pub fn rows(&self, matrix: &Plan, rows: &[usize]) -> Result<Tensor> {
        let runs = Vec::from_iter(rows.iter().map(|&row| row..row + 1));
        self.compute_rows(matrix, &runs, &mut FxHashMap::default())
    }

    pub(super) fn compute_in_slabs(
        &self,
        plan: &Plan,
        count: usize,
        done: &mut FxHashMap<Digest, Tensor>,
    ) -> Result<Tensor> {
        let Derivation::Recipe { constant, .. } = plan.derivation() else {
            unreachable!("only a recipe has slabs");
        };
        let mut bytes = Vec::with_capacity(constant.count() * constant.dtype().size());
        let edge = |at: usize| at * plan.shape()[0] / count;
        for at in 0..count {
            let slab = self.compute_rows(plan, slice::from_ref(&(edge(at)..edge(at + 1))), done)?;
            bytes.extend_from_slice(slab.expanded().stored_bytes());
        }
        Tensor::from_bytes(constant.dtype(), plan.shape(), bytes.into())
    }

    /// These runs of rows, one after the other.
    fn compute_rows(
        &self,
        plan: &Plan,
        runs: &[Range<usize>],
        done: &mut FxHashMap<Digest, Tensor>,
    ) -> Result<Tensor> {
        match plan.derivation() {
            &Derivation::Payload { digest, skip, dtype, ref shape } => joined(runs, |rows| {
                let start = |row: usize| skip + row * shape[1] * dtype.size();
                let bytes = self.read(digest, start(rows.start)..start(rows.end))?;
                Tensor::from_bytes(dtype, &[rows.len(), shape[1]], bytes)
            }),
            Derivation::Recipe { constant, .. }
                if operands(plan).iter().any(|it| is_cut(it, plan)) =>
            {
                // A small operand, such as the scales, is computed once and whole. Others need it too.
                let operand = |it: &Plan| match shape::count(it.shape()) {
                    _ if !is_cut(it, plan) => self.compute_with(it, done),
                    count if count < constant.count() => self.rows_of_whole(it, runs, done),
                    _ => self.compute_rows(it, runs, done),
                };
                run(constant, operands(plan).iter().map(operand))
            }
            _ => self.rows_of_whole(plan, runs, done),
        }
    }

    fn rows_of_whole(
        &self,
        plan: &Plan,
        runs: &[Range<usize>],
        done: &mut FxHashMap<Digest, Tensor>,
    ) -> Result<Tensor> {
        let whole = self.compute_with(plan, done)?;
        joined(runs, |rows| whole.slice(&[rows.start, 0], &[rows.len(), plan.shape()[1]], &[1, 1]))
    }
}

fn joined(runs: &[Range<usize>], part: impl Fn(&Range<usize>) -> Result<Tensor>) -> Result<Tensor> {
    match runs {
        [only] => part(only),
        _ => Tensor::concat(&runs.iter().map(part).collect::<Result<Vec<_>>>()?, 0),
    }
}
