//! Writing at indices that are themselves tensors. All sizes may be dynamic.

use crate::{gather, prelude::*, reductions::Extreme, scans::cumulative_sum};

/// How the updates of one element are combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Combiner {
    /// The last one counts.
    Last,
    Sum,
    Product,
    /// The quotient of integers is rounded down.
    Mean,
    Extreme(Extreme),
}

/// Updates for some slices of a tensor along one axis.
#[derive(Clone, Copy)]
pub struct Scatter<'a> {
    pub target: Expr<'a>,
    pub axis: usize,
    /// An `i32` vector of indices along the axis, none negative. They may repeat.
    pub positions: Expr<'a>,
    /// A slice along the axis for each position, of the target's type.
    pub updates: Expr<'a>,
}

/// `target` with `updates` at `positions`, which count its elements row by row. The updates broadcast
/// to the shape of the positions.
pub fn overwrite<'a>(target: Expr<'a>, positions: Expr<'a>, updates: Expr<'a>) -> Expr<'a> {
    Scatter::of_elements(target, positions, updates).overwritten().reshape(target.shape())
}

impl<'a> Scatter<'a> {
    /// Updates for the flattened `target`, which broadcast to the shape of `positions`.
    pub fn of_elements(target: Expr<'a>, positions: Expr<'a>, updates: Expr<'a>) -> Scatter<'a> {
        Scatter {
            target: target.flattened(),
            axis: 0,
            positions: positions.flattened().cast(DType::I32),
            updates: updates.cast(target.dtype()).broadcast_to(positions.shape()).flattened(),
        }
    }

    /// The target, with each slice that has updates combined with them.
    pub fn combined(self, combiner: Combiner) -> Attempt<Expr<'a>> {
        if self.is_empty() {
            return Ok(self.target);
        }
        Ok(match combiner {
            Combiner::Last => self.overwritten(),
            Combiner::Sum => self.target + self.sums(),
            Combiner::Mean => quotient(self.target + self.sums(), self.counts() + 1),
            Combiner::Product => self.by_segments(tfl::UnsortedSegmentProd::KIND, |a, b| a * b)?,
            Combiner::Extreme(extreme) => {
                let kind = match extreme {
                    Extreme::Greatest => tfl::UnsortedSegmentMax::KIND,
                    Extreme::Least => tfl::UnsortedSegmentMin::KIND,
                };
                // The kernel gives a finite number for no updates, which would replace an infinity.
                let extremes = self.by_segments(kind, |a, b| extreme.of_pair(a, b))?;
                self.counts().gt(0).select(extremes, self.target)
            }
        })
    }

    /// The target, with each slice that has updates replaced by their combination.
    pub fn replaced(self, combiner: Combiner) -> Attempt<Expr<'a>> {
        if self.is_empty() {
            return Ok(self.target);
        }
        let totals = match combiner {
            Combiner::Last => return Ok(self.overwritten()),
            Combiner::Sum => self.sums(),
            Combiner::Mean => quotient(self.sums(), self.counts().max(1)),
            Combiner::Product => {
                Scatter { target: self.target.filled(1), ..self }.combined(combiner)?
            }
            Combiner::Extreme(_) => {
                return Scatter { target: self.overwritten(), ..self }.combined(combiner);
            }
        };
        Ok(self.counts().gt(0).select(totals, self.target))
    }

    fn is_empty(self) -> bool {
        self.updates.sizes().contains(&0)
    }

    fn overwritten(self) -> Expr<'a> {
        let Scatter { target, axis, positions, updates } = self;
        let (cx, length) = (target.cx(), target.size(axis));
        if self.is_empty() {
            return target;
        } else if let Some(start) = gather::start_of_run(positions) {
            return overwrite_run(target, axis, start.into(), updates);
        } else if positions.sizes()[0] == 1 {
            return overwrite_run(target, axis, Size::of_element(positions), updates);
        }
        // With the updates behind the target, each slice comes from the last place that names it.
        let places = Expr::iota(cx, positions.size(0)) + length;
        let last = places.reduced_at(tfl::UnsortedSegmentMax::KIND, positions, length);
        Expr::concat(&[target, updates], axis).take(axis, last.max(Expr::iota(cx, length)))
    }

    /// The sum of the updates of each slice.
    fn sums(self) -> Expr<'a> {
        let rows = self.updates.move_axis(self.axis, 0);
        rows.summed_at(self.positions, self.target.size(self.axis)).move_axis(0, self.axis)
    }

    /// The number of updates of each slice, in a shape that broadcasts against the target.
    fn counts(self) -> Expr<'a> {
        counts(self.positions, self.target.size(self.axis)).along(self.axis, self.target.rank())
    }

    fn by_segments(
        self,
        kind: reknit_ir::OpKind,
        combine: impl Fn(Expr<'a>, Expr<'a>) -> Expr<'a>,
    ) -> Attempt<Expr<'a>> {
        let Scatter { target, axis, positions, updates } = self;
        if [DType::F32, DType::I32].contains(&target.dtype()) {
            let totals = updates.move_axis(axis, 0).reduced_at(kind, positions, target.size(axis));
            return Ok(combine(target, totals.move_axis(0, axis)));
        }
        // The kernels take no other type, so the updates are applied one by one.
        let [_, updated] = loops::repeat_while(
            [positions.with(0), target],
            |[turn, _]| turn.lt(positions.size(0)),
            |[turn, target]| {
                let position = positions.take(0, turn.reshape([1]));
                let new =
                    combine(target.take(axis, position), updates.take(axis, turn.reshape([1])));
                [turn + 1, overwrite_run(target, axis, Size::of_element(position), new)]
            },
        )?;
        Ok(updated)
    }
}

/// `target` with `update` in the place of its slices from `start` on along `axis`.
pub fn overwrite_run<'a>(
    target: Expr<'a>,
    axis: usize,
    start: Size<'a>,
    update: Expr<'a>,
) -> Expr<'a> {
    if start.known().is_some() {
        let end = start + update.size(axis);
        let after = target.narrow(axis, end, target.size(axis) - end);
        return Expr::concat(&[target.narrow(axis, 0, start), update, after], axis);
    }
    let mut starts = vec![Size::Static(0); target.rank()];
    starts[axis] = start;
    let start_indices = Size::list(target.cx(), &starts).value;
    target.infer(tfl::DynamicUpdateSlice {
        operand: target.value,
        update: update.value,
        start_indices,
    })
}

/// [`overwrite_run`] with a start for each item along the first axis. If it `wraps`, a run that passes the end
/// goes on at the start.
pub fn overwrite_runs<'a>(
    target: Expr<'a>,
    axis: usize,
    starts: Expr<'a>,
    update: Expr<'a>,
    wraps: bool,
) -> Expr<'a> {
    if !wraps && target.size(0).known() == Some(1) {
        return overwrite_run(target, axis, Size::of_element(starts), update);
    }
    let (cx, length) = (target.cx(), target.size(axis));
    let steps = (starts.cast(DType::I32).unsqueeze(1) + Expr::iota(cx, update.size(axis)))
        .floor_mod(length);
    let positions = (steps + (Expr::iota(cx, target.size(0)) * length).unsqueeze(1)).flattened();
    let (arranged, updates) = (target.move_axis(axis, 1), update.move_axis(axis, 1).flatten(0..2));
    let written =
        Scatter { target: arranged.flatten(0..2), axis: 0, positions, updates }.overwritten();
    written.reshape(arranged.shape()).move_axis(1, axis)
}

fn quotient<'a>(sums: Expr<'a>, counts: Expr<'a>) -> Expr<'a> {
    let counts = counts.cast(sums.dtype());
    if sums.dtype().is_float() { sums / counts } else { sums.floor_div(counts) }
}

/// How often each of `length` positions occurs in the `i32` vector `positions`.
pub fn counts<'a>(positions: Expr<'a>, length: Size<'a>) -> Expr<'a> {
    positions.filled(1).summed_at(positions, length)
}

/// For each of `length` positions, the number of the run that it lies in. Run `i` ends before `ends[i]`.
pub fn run_numbers<'a>(ends: Expr<'a>, length: Size<'a>) -> Expr<'a> {
    cumulative_sum(counts(ends.cast(DType::I32), length + 1), 0).narrow(0, 0, length)
}
