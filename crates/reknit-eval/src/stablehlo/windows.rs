//! Ops that run a region on each element, or on each element of each window.

use reknit_ir::{Op, stablehlo::*};
use reknit_tensor::{DType, Dims, Result, Tensor, WindowAxis, shape};

use crate::{
    fault,
    frame::Frame,
    regions::{Columns, combine, each, number},
};

/// The elements of one window by their place in the input, with `None` for padding.
type Window = Vec<Option<usize>>;

/// The shape of the positions of `window`, and what it covers at each.
fn windows(input: &[usize], window: &[WindowAxis]) -> Result<(Dims, Vec<Window>)> {
    let places = Tensor::iota(DType::I64, &[shape::count(input)], 0)?.reshape(input)?;
    let edges: Vec<_> = window.iter().map(|axis| axis.padding).collect();
    let padded = places.pad(&Tensor::splat(DType::I64, &[], -1.0), &edges)?;
    let positions: Option<Dims> =
        window.iter().zip(input).map(|(axis, &size)| axis.positions(size)).collect();
    let positions = positions.ok_or_else(|| fault("the window is malformed"))?;
    let (places, strides, mut all) = (padded.to_ints(), shape::strides(padded.shape()), Vec::new());
    let sizes: Dims = window.iter().map(|axis| axis.size).collect();
    shape::for_each_index(&positions, |position| {
        let mut covered = Vec::new();
        shape::for_each_index(&sizes, |tap| {
            let along = |at: usize| {
                (position[at] * window[at].stride + tap[at] * window[at].dilation) * strides[at]
            };
            covered.push(usize::try_from(places[(0..window.len()).map(along).sum::<usize>()]).ok());
        });
        all.push(covered);
    });
    Ok((positions, all))
}

pub(crate) fn reduce_window(
    frame: &mut Frame<'_>,
    op: &Op,
    operands: Vec<Tensor>,
) -> Result<Vec<Tensor>> {
    let window = op.view::<ReduceWindow>().ok_or_else(|| fault("the op is malformed"))?.window()?;
    let (inputs, inits) = operands.split_at(operands.len() / 2);
    let (positions, windows) = windows(inputs[0].shape(), &window)?;
    let (inputs, mut results) = (
        Columns::new(inputs.to_vec())?,
        Columns::new(each(inits, |it| it.broadcast_to(&positions))?)?,
    );
    for (position, covered) in windows.into_iter().enumerate() {
        let step = |total, at: Option<usize>| {
            combine(
                frame,
                op.regions[0],
                total,
                at.map_or(Ok(inits.to_vec()), |at| inputs.get(at))?,
            )
        };
        results.set(position, &covered.into_iter().try_fold(inits.to_vec(), step)?)?;
    }
    results.finish()
}

pub(crate) fn select_and_scatter(
    frame: &mut Frame<'_>,
    op: &Op,
    operands: Vec<Tensor>,
) -> Result<Vec<Tensor>> {
    let (Some(view), [input, source, init]) = (op.view::<SelectAndScatter>(), &operands[..]) else {
        return Err(fault("the op is malformed"));
    };
    let (positions, windows) = windows(input.shape(), &view.window(input.rank())?)?;
    let mut result = Columns::new(vec![init.broadcast_to(input.shape())?])?;
    let (input, source) =
        (Columns::new(vec![input.clone()])?, Columns::new(vec![source.reshape(&positions)?])?);
    for (position, covered) in windows.into_iter().enumerate() {
        let mut places = covered.into_iter().flatten();
        let Some(mut best) = places.next() else { continue };
        for other in places {
            if number(&combine(frame, op.regions[0], input.get(best)?, input.get(other)?)?)? == 0.0
            {
                best = other;
            }
        }
        result
            .set(best, &combine(frame, op.regions[1], result.get(best)?, source.get(position)?)?)?;
    }
    result.finish()
}

pub(crate) fn map(frame: &mut Frame<'_>, op: &Op, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let (dtype, first) = frame.body[op.results[0]]
        .dtype()
        .zip(inputs.first())
        .ok_or_else(|| fault("the op is malformed"))?;
    let mut result = Columns::new(vec![Tensor::splat(dtype, first.shape(), 0.0)])?;
    let (count, inputs) = (first.count(), Columns::new(inputs)?);
    for at in 0..count {
        result.set(at, &frame.run(op.regions[0], inputs.get(at)?)?)?;
    }
    result.finish()
}
