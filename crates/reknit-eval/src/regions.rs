//! Ops that run their regions: control flow, and folds by any function. These are never folded.

use reknit_ir::{Attr, BlockId, Body, Op, stablehlo as hlo, tf, tf_device, tf_executor, tfl};
use reknit_tensor::{
    Dims, Error, Result, Tensor, ensure,
    shape::{self, concat, count, pick},
};

use crate::{devices, frame::Frame, has_kernel, stablehlo::windows, tasks, tfl::carried};

/// A loop that runs longer is taken for one that never ends.
const MAX_ITERATIONS: usize = 1_000_000;

type Kernel = fn(&mut Frame<'_>, &Op, Vec<Tensor>) -> Result<Vec<Tensor>>;

pub(crate) fn kernel(body: &Body, op: &Op) -> Option<Kernel> {
    let kernels: &[(_, Kernel)] = &[
        (hlo::While::KIND, repeat),
        (tfl::While::KIND, repeat),
        (tf::WhileRegion::KIND, repeat),
        (tf::IfRegion::KIND, branch),
        (tf::CaseRegion::KIND, case),
        (tf_executor::Graph::KIND, inline),
        (tf_executor::Island::KIND, control_node),
        (tf_device::Launch::KIND, inline),
        (tf_device::Cluster::KIND, inline),
        (tf_device::ParallelExecute::KIND, tasks::in_parallel),
        (tf_device::Replicate::KIND, devices::replicate),
        (tfl::CustomTf::KIND, inline),
        (hlo::If::KIND, branch),
        (tfl::If::KIND, branch),
        (hlo::Case::KIND, case),
        (hlo::Reduce::KIND, reduce),
        (hlo::ReduceWindow::KIND, windows::reduce_window),
        (hlo::SelectAndScatter::KIND, windows::select_and_scatter),
        (hlo::Map::KIND, windows::map),
        (hlo::Scatter::KIND, scatter),
        (tfl::HloScatter::KIND, scatter),
        (hlo::Sort::KIND, sort),
        (tfl::HloComposite::KIND, inline),
        (tfl::PolyCall::KIND, inline),
        (tfl::ControlNode::KIND, control_node),
    ];
    let has_faster = || op.results.len() == 1 && has_kernel(body, op);
    kernels.iter().find(|(kind, _)| *kind == op.kind && !has_faster()).map(|it| it.1)
}

fn inline(frame: &mut Frame<'_>, op: &Op, operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
    frame.run(*op.regions.first().ok_or_else(|| Error("it has no region".to_owned()))?, operands)
}

/// Ops run in their order anyway, so any tensor will do for the token.
fn control_node(frame: &mut Frame<'_>, op: &Op, _: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let token = Tensor::splat(reknit_tensor::DType::Bool, &[], 1.0);
    Ok([inline(frame, op, Vec::new())?, vec![token]].concat())
}

pub(crate) fn number(values: &[Tensor]) -> Result<f64> {
    let one = values.first().filter(|it| it.count() == 1).and_then(Tensor::splat_value);
    one.ok_or_else(|| Error("a condition is not a single value".to_owned()))
}

fn repeat(frame: &mut Frame<'_>, op: &Op, values: Vec<Tensor>) -> Result<Vec<Tensor>> {
    iterate(values, |at, values| frame.run(op.regions[at], values))
}

/// Runs a loop. `run` is given 0 for its condition, and 1 for its body.
pub(crate) fn iterate(
    mut values: Vec<Tensor>,
    mut run: impl FnMut(usize, Vec<Tensor>) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    for _ in 0..=MAX_ITERATIONS {
        if number(&run(0, values.clone())?)? == 0.0 {
            return Ok(values);
        }
        values = run(1, values)?;
    }
    Err(Error(format!("the loop has not ended after {MAX_ITERATIONS} iterations")))
}

fn branch(frame: &mut Frame<'_>, op: &Op, operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
    frame.run(op.regions[usize::from(number(&operands)? == 0.0)], Vec::new())
}

/// An index out of range takes the last branch.
fn case(frame: &mut Frame<'_>, op: &Op, operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let index = usize::try_from(number(&operands)? as i64).ok();
    let region = index.and_then(|index| op.regions.get(index)).or(op.regions.last());
    frame.run(*region.ok_or_else(|| Error("it has no branch".to_owned()))?, Vec::new())
}

/// Tensors of one shape, taken apart and put together an element of each at a time.
pub(crate) struct Columns {
    like: Vec<Tensor>,
    bytes: Vec<Vec<u8>>,
}

impl Columns {
    pub(crate) fn new(tensors: Vec<Tensor>) -> Result<Columns> {
        ensure!(
            tensors.windows(2).all(|it| it[0].shape() == it[1].shape()),
            "its operands differ in shape"
        );
        let bytes = tensors.iter().map(|it| it.expanded().stored_bytes().to_vec()).collect();
        Ok(Columns { like: tensors, bytes })
    }

    pub(crate) fn get(&self, at: usize) -> Result<Vec<Tensor>> {
        let element = |(like, bytes): (&Tensor, &Vec<u8>)| {
            let size = like.dtype().size();
            Tensor::from_bytes(like.dtype(), &[], bytes[at * size..][..size].to_vec().into())
        };
        self.like.iter().zip(&self.bytes).map(element).collect()
    }

    pub(crate) fn set(&mut self, at: usize, elements: &[Tensor]) -> Result<()> {
        let fits =
            |(like, new): (&Tensor, &Tensor)| new.count() == 1 && new.dtype() == like.dtype();
        ensure!(
            elements.len() == self.like.len() && self.like.iter().zip(elements).all(fits),
            "its region gives values of the wrong type"
        );
        for (bytes, element) in self.bytes.iter_mut().zip(elements.iter().map(Tensor::stored_bytes))
        {
            bytes[at * element.len()..][..element.len()].copy_from_slice(element);
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Vec<Tensor>> {
        let tensor = |(like, bytes): (Tensor, Vec<u8>)| {
            Tensor::from_bytes(like.dtype(), like.shape(), bytes.into())
        };
        self.like.into_iter().zip(self.bytes).map(tensor).collect()
    }
}

pub(crate) fn each(
    tensors: &[Tensor],
    f: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    tensors.iter().map(f).collect()
}

pub(crate) fn combine(
    frame: &mut Frame<'_>,
    region: BlockId,
    a: Vec<Tensor>,
    b: Vec<Tensor>,
) -> Result<Vec<Tensor>> {
    frame.run(region, [a, b].concat())
}

fn reduce(frame: &mut Frame<'_>, op: &Op, operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let axes = op.view::<hlo::Reduce>().map(|it| it.dimensions).unwrap_or_default();
    let (inputs, inits) = operands.split_at(operands.len() / 2);
    let kept = shape::other_axes(inputs[0].rank(), &axes);
    let rows = Columns::new(each(inputs, |it| it.transpose(&concat(&[&kept, &axes])))?)?;
    let (shape, length) = (pick(inputs[0].shape(), &kept), count(&pick(inputs[0].shape(), &axes)));
    let mut results = Columns::new(each(inits, |it| it.broadcast_to(&shape))?)?;
    for row in 0..count(&shape) {
        let step = |total, at| combine(frame, op.regions[0], total, rows.get(row * length + at)?);
        results.set(row, &(0..length).try_fold(inits.to_vec(), step)?)?;
    }
    results.finish()
}

fn sort(frame: &mut Frame<'_>, op: &Op, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let (rank, written) =
        (inputs.first().map_or(0, Tensor::rank), op.attrs.get("dimension").and_then(Attr::to_int));
    let axis = shape::axis(written.unwrap_or(-1), rank)
        .ok_or_else(|| Error("its axis is out of range".to_owned()))?;
    let axis_last = concat(&[&shape::other_axes(rank, &[axis]), &[axis]]);
    let rows = Columns::new(each(&inputs, |it| it.transpose(&axis_last))?)?;
    let (mut sorted, length) = (Columns::new(rows.like.clone())?, inputs[0].shape()[axis].max(1));
    for start in (0..inputs[0].count()).step_by(length) {
        // Insertion is stable, and unlike the library's sorts it bears with any comparison.
        let mut order: Vec<Vec<Tensor>> = Vec::new();
        for at in start..start + length {
            let (new, mut failure) = (rows.get(at)?, Ok(()));
            let place = order.partition_point(|old| {
                let pairs = new.iter().zip(old).flat_map(|(a, b)| [a.clone(), b.clone()]).collect();
                let is_before = frame.run(op.regions[0], pairs).and_then(|it| number(&it));
                is_before.map_err(|error| failure = Err(error)) == Ok(0.0)
            });
            failure?;
            order.insert(place, new);
        }
        order.iter().enumerate().try_for_each(|(at, elements)| sorted.set(start + at, elements))?;
    }
    each(&sorted.finish()?, |it| it.transpose(&shape::invert(&axis_last)))
}

/// A scatter writes where the gather with the same dimension numbers reads, except that a window
/// which sticks out is skipped.
fn scatter(frame: &mut Frame<'_>, op: &Op, operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let malformed = || Error("its operands do not match its dimension numbers".to_owned());
    let dims = op.view::<hlo::Scatter>().map(|it| it.scatter_dimension_numbers.0);
    let dims = dims.or_else(|| carried::scatter_dims(&op.view()?)).ok_or_else(malformed)?;
    let (inputs, rest) = operands.split_at(operands.len() / 2);
    let (indices, updates) = rest
        .split_first()
        .filter(|it| it.1.len() == inputs.len() && !inputs.is_empty())
        .ok_or_else(malformed)?;
    let (bounds, update_shape) = (inputs[0].shape(), updates[0].shape());
    let mut sizes = Dims::from_elem(1, bounds.len());
    for (axis, &of_updates) in dims.kept_axes(bounds.len()).into_iter().zip(&dims.offset_dims) {
        sizes[axis] = *update_shape.get(of_updates).ok_or_else(malformed)?;
    }
    ensure!(
        *dims.result_shape(bounds, indices.shape(), &sizes)? == *update_shape,
        "{}",
        malformed()
    );

    let by_window = shape::invert(&dims.result_order(update_shape.len()));
    let updates = Columns::new(each(updates, |it| it.transpose(&by_window))?)?;
    let (mut results, strides) = (Columns::new(inputs.to_vec())?, shape::strides(bounds));
    for (window, starts) in dims.starts(indices, bounds.len())?.into_iter().enumerate() {
        if !(0..bounds.len())
            .all(|axis| (0..=(bounds[axis] - sizes[axis]) as i128).contains(&starts[axis]))
        {
            continue;
        }
        let mut targets = Vec::new();
        shape::for_each_index(&sizes, |index| {
            targets.push(
                (0..index.len())
                    .map(|axis| (starts[axis] as usize + index[axis]) * strides[axis])
                    .sum(),
            );
        });
        for (at, &target) in targets.iter().enumerate() {
            let update = updates.get(window * targets.len() + at)?;
            results.set(target, &combine(frame, op.regions[0], results.get(target)?, update)?)?;
        }
    }
    results.finish()
}
