//! The shapes of the results of a raised op, which a definition may ask for.

use reknit_ir::{Body, DYNAMIC, Op, Traits, Value, tf};
use reknit_rewrite::infer::{self, Known};
use reknit_tensor::{Dims, shape};

pub(crate) fn of_results(body: &Body, op: &Op, known: Known<'_>) -> Option<Vec<Dims>> {
    infer::result_shapes(body, op, known)
        .or_else(|| elementwise(body, op))
        .or_else(|| infer::partial_shapes(body, op, known))
        .or_else(|| batched(body, op, known))
}

/// A dynamic size that meets a static one can only be that, or 1.
fn elementwise(body: &Body, op: &Op) -> Option<Vec<Dims>> {
    op.kind.is(Traits::ELEMENTWISE).then_some(())?;
    let size = |sizes| match sizes {
        (1, size) | (size, 1) | (DYNAMIC, size) | (size, DYNAMIC) => Some(size),
        (a, b) => (a == b).then_some(a),
    };
    let broadcast = |all: Dims, &operand: &Value| {
        let one = body[operand].shape()?;
        let rank = all.len().max(one.len());
        shape::with_rank(&all, rank)
            .into_iter()
            .zip(shape::with_rank(one, rank))
            .map(size)
            .collect::<Option<Dims>>()
    };
    Some(vec![op.operands.iter().try_fold(Dims::new(), broadcast)?])
}

/// If only first axes are dynamic, the static sizes are those that batches of 1 and 2 agree on.
fn batched(body: &Body, op: &Op, known: Known<'_>) -> Option<Vec<Dims>> {
    let with_batch = |batch: usize| {
        let fixed = |&operand: &Value| {
            let mut sizes = Dims::from(body[operand].shape()?);
            sizes.iter_mut().take(1).filter(|it| **it == DYNAMIC).for_each(|it| *it = batch);
            Some(body[operand].with_shape(&sizes))
        };
        let mut alone = Body::default();
        let block = alone.add_block(op.operands.iter().map(fixed).collect::<Option<Vec<_>>>()?);
        let copy = op.with_operands(alone.arguments(block).to_vec());
        let copy = alone.append(block, copy, body.types(&op.results));
        infer::result_shapes(&alone, &alone[copy], &|it| known(*op.operands.get(it.index())?))
    };
    let (one, two) = (with_batch(1)?, with_batch(2)?);
    // A slice along the batch may only start to grow beyond that.
    (op.kind != tf::StridedSlice::KIND || one != two).then_some(())?;
    let common = |(a, b): (Dims, Dims)| {
        let size = |(&a, &b)| if a == b { a } else { DYNAMIC };
        (a.len() == b.len()).then(|| a.iter().zip(&b).map(size).collect())
    };
    one.into_iter().zip(two).map(common).collect()
}
