//! Writing at indices that are themselves data. A window that sticks out is skipped as a whole.

use reknit_ir::{BlockId, DYNAMIC, Values};
use reknit_rewrite::Replacement;
use reknit_tensor::GatherDims;

use super::{
    elementwise, gather,
    region::{self, each},
};
use crate::{
    prelude::*,
    shared::{
        dynamic,
        expr::{Expr, Size, loops},
    },
};

pub const RULES: &[Rule] = rules![legalize_scatter];

/// `scatter` → `dynamic_update_slice`, `scatter_nd`, a reduction by segments, or else a loop.
fn legalize_scatter(cx: &Cx<'_>, op: Match<hlo::Scatter>) -> Rewrite {
    let (inputs, rest) = op.operands.split_at(op.operands.len() / 2);
    let scattering = Scattering {
        inputs,
        indices: rest[0],
        updates: &rest[1..],
        dims: &op.scatter_dimension_numbers.0,
        region: cx.body()[op.id].regions[0],
        are_unique: op.unique_indices == Some(true),
    };
    Ok(Replacement(scattering.build(cx)?))
}

pub(super) struct Scattering<'a> {
    pub(super) inputs: &'a [Value],
    pub(super) indices: Value,
    pub(super) updates: &'a [Value],
    pub(super) dims: &'a GatherDims,
    pub(super) region: BlockId,
    /// Whether no two updates go to one element.
    pub(super) are_unique: bool,
}

impl Scattering<'_> {
    pub(super) fn build(&self, cx: &Cx<'_>) -> Attempt<Values> {
        let (dims, bounds, shape) =
            (self.dims, cx.sizes(self.inputs[0])?, cx.sizes(self.updates[0])?);
        if shape.contains(&0) || bounds.contains(&0) {
            return Ok(self.inputs.into());
        }
        let mut window = Dims::from_elem(1, bounds.len());
        for (axis, &offset) in dims.kept_axes(bounds.len()).into_iter().zip(&dims.offset_dims) {
            window[axis] = *shape.get(offset).ok_or(NoMatch)?;
        }
        dims.result_shape(&bounds, &cx.sizes(self.indices)?, &window)?;
        let by_window = shape::invert(&dims.result_order(shape.len()));
        let updates = each(self.updates, |it| cx.transpose(it, &by_window))?;
        let vectors = gather::index_vectors(cx, self.indices, dims)?;
        let batch_axes = dims.batch_axes(cx.rank(self.indices)?);
        let vectors = gather::with_batching(vectors, dims, &batch_axes)?;
        let indexed = concat(&[&dims.operand_batching_dims, &dims.start_index_map]);
        require!(!indexed.is_empty(), "it has no index");

        if count(&pick(&cx.sizes(self.indices)?, &batch_axes)) == 1 {
            let start = gather::on_all_axes(
                cx,
                cx.reshape(vectors.value, &[indexed.len()])?,
                &indexed,
                bounds.len(),
            )?;
            return self.update_once(
                cx,
                self.inputs,
                &each(&updates, |it| dynamic::reshape(cx, it, &window))?,
                start,
            );
        }

        // The axes that each window covers wholly make a row, and the others number the rows.
        let is_whole = |&axis: &usize| {
            !indexed.contains(&axis) && window[axis] == bounds[axis] && bounds[axis] != DYNAMIC
        };
        let (inner, outer): (Dims, Dims) = (0..bounds.len()).partition(is_whole);
        let (order, width) = (concat(&[&outer, &inner]), count(&pick(&bounds, &inner)));
        let (bounds, given) =
            (vectors.with(self.inputs[0]).shape(), vectors.with(updates[0]).shape());
        let (windows, extents) = given.split_at(batch_axes.len());
        let (windows, mut window) = (Size::product(windows), vec![Size::Static(1); bounds.len()]);
        for (axis, &extent) in dims.kept_axes(bounds.len()).into_iter().zip(extents) {
            window[axis] = extent;
        }
        let as_rows = |x: Expr<'_>, order: &[usize]| {
            let rows = x.count_along(&order[..order.len() - inner.len()]);
            Ok(x.permute(order).reshape([rows, width.into()]).value)
        };
        let update_order: Dims = [0].into_iter().chain(order.iter().map(|axis| axis + 1)).collect();
        let stacked = [&[windows], &window[..]].concat();
        let vectors = vectors.reshape([windows, indexed.len().into()]);
        let rows = self.update_rows(
            cx,
            &each(self.inputs, |it| as_rows(vectors.with(it), &order))?,
            &each(&updates, |it| {
                as_rows(vectors.with(it).reshape(stacked.clone()), &update_order)
            })?,
            row_numbers(vectors, &indexed, &outer, &bounds, &window),
        )?;
        each(&rows, |it| {
            let ordered = vectors.with(it).reshape(order.iter().map(|&axis| bounds[axis]));
            Ok(ordered.permute(&shape::invert(&order)).value)
        })
    }

    /// Combines one window of `updates` into `inputs`, at the vector `start`.
    fn update_once(
        &self,
        cx: &Cx<'_>,
        inputs: &[Value],
        updates: &[Value],
        start: Value,
    ) -> Attempt<Values> {
        let start = Expr::new(cx, start);
        let [bounds, size] =
            [inputs[0], updates[0]].map(|it| start.with(dynamic::shape_of(cx, it)));
        let begin = start.max(0).min((bounds - size).cast(start.dtype()));
        let is_inside =
            start.with(cx.reduce(tfl::ReduceAll::KIND, begin.eq(start).value, &[0], false)?);
        let (begin, window) = (begin.cast(DType::I32).value, cx.sizes(updates[0])?);
        let old = each(inputs, |input| {
            Ok(cx.build(
                tfl::Slice { input, begin, size: size.value },
                cx.ty(input).with_shape(&window),
            ))
        })?;
        let new = region::combine(cx, self.region, &old, updates)?;
        let write = |at: usize| {
            let update = match cx.is_splat_of(is_inside.value, 1.0) {
                true => new[at],
                false => is_inside.select(start.with(new[at]), old[at]).value,
            };
            cx.build(
                tfl::DynamicUpdateSlice { operand: inputs[at], update, start_indices: begin },
                cx.ty(inputs[at]),
            )
        };
        Ok((0..inputs.len()).map(write).collect())
    }

    /// Combines each row of `updates` into the row of `inputs` that `numbers` names, if not negative.
    fn update_rows(
        &self,
        cx: &Cx<'_>,
        inputs: &[Value],
        updates: &[Value],
        numbers: Expr<'_>,
    ) -> Attempt<Values> {
        let rows = numbers.with(inputs[0]).size(0);
        let by_segments =
            |kind, values| Expr::new(cx, values).reduced_at(kind, numbers, rows).value;
        let dtype = cx.ty(inputs[0]).dtype();
        let function = hlo::reducer(cx.body(), self.region)
            .filter(|_| dtype.is_some_and(|it| it != DType::Bool));
        let has_segments = !matches!(dtype, Some(DType::I64 | DType::U32));
        let total = match function {
            Some(BinaryFn::Add) => {
                // The kernel takes no index out of range, so those go to a spare row.
                let positions = numbers.lt(0).select(numbers.with(rows), numbers);
                Some(
                    numbers
                        .with(updates[0])
                        .summed_at(positions, rows + 1)
                        .narrow(0, 0, rows)
                        .value,
                )
            }
            Some(BinaryFn::Mul) if has_segments => {
                Some(by_segments(tfl::UnsortedSegmentProd::KIND, updates[0]))
            }
            // A row with no update gets the extreme of the kernel's type, which a cast would wrap.
            Some(function @ (BinaryFn::Max | BinaryFn::Min))
                if dtype.is_some_and(|it| it.is_float() || it == DType::I32) =>
            {
                let kind = if function == BinaryFn::Max {
                    tfl::UnsortedSegmentMax::KIND
                } else {
                    tfl::UnsortedSegmentMin::KIND
                };
                Some(by_segments(kind, updates[0]))
            }
            _ => None,
        };
        if let Some((function, total)) = function.zip(total) {
            return Ok([cx.build(elementwise::builtin(function, inputs[0], total)?, cx.ty(total))]
                [..]
                .into());
        }
        let (arguments, results) =
            (cx.body().arguments(self.region), cx.body().results(self.region));
        if !self.are_unique && arguments.get(results.len()..) != Some(results) {
            return self.update_in_turn(cx, inputs, updates, numbers.value);
        }
        // Only the last update of each row counts.
        let turns = Expr::iota(cx, numbers.size(0)).value;
        let last = numbers.with(by_segments(tfl::UnsortedSegmentMax::KIND, turns));
        let indices = last.max(0);
        let latest = each(updates, |it| Ok(numbers.with(it).take(0, indices).value))?;
        let is_updated = last.ge(0).unsqueeze(1);
        let new = region::combine(cx, self.region, inputs, &latest)?;
        Ok(new
            .iter()
            .zip(inputs)
            .map(|(&new, &old)| is_updated.select(last.with(new), old).value)
            .collect())
    }

    /// Combines the rows of `updates` into `inputs` one by one, in a loop, so by any function.
    fn update_in_turn(
        &self,
        cx: &Cx<'_>,
        inputs: &[Value],
        updates: &[Value],
        numbers: Value,
    ) -> Attempt<Values> {
        let length = Expr::new(cx, numbers).size(0).scalar(cx, DType::I32);
        let starts = cx.pad(
            length.with(numbers).unsqueeze(1).value,
            &[Edge::default(), Edge { high: 1, ..Edge::default() }],
            None,
        )?;

        let step = |state: &[Expr<'_>]| {
            let row = |rows| Ok(length.with(rows).take(0, length.with(state[0].value)).value);
            let carried: Values = state[1..].iter().map(|it| it.value).collect();
            let next = self.update_once(
                cx,
                &carried,
                &each(updates, row)?,
                cx.reshape(row(starts)?, &[2])?,
            )?;
            Ok([(state[0] + 1).value].into_iter().chain(next).map(|it| length.with(it)).collect())
        };
        let first: Vec<_> =
            [cx.dims(&[0])].iter().chain(inputs).map(|&it| length.with(it)).collect();
        let last = loops::build_loop(&first, |state| state[0].lt(length).reshape([0; 0]), step)?;
        Ok(last[1..].iter().map(|it| it.value).collect())
    }
}

/// The number of each row that each window covers, among the rows that `outer` numbers, or −1 if
/// the window sticks out.
fn row_numbers<'a>(
    vectors: Expr<'a>,
    indexed: &[usize],
    outer: &[usize],
    bounds: &[Size<'a>],
    window: &[Size<'a>],
) -> Expr<'a> {
    let cx = vectors.cx();
    let across =
        |kind, it: Expr<'a>| if indexed.len() == 1 { it } else { it.reduce(kind, &[1], true) };
    let stride = |axis: usize| {
        let later = outer.iter().filter(|&&other| other > axis).map(|&other| bounds[other]);
        Size::product(&later.collect::<Vec<_>>())
    };
    let for_indexed = |size: &dyn Fn(usize) -> Size<'a>| {
        Size::list(cx, &indexed.iter().map(|&axis| size(axis)).collect::<Vec<_>>())
    };
    let last = for_indexed(&|axis| bounds[axis] - window[axis]).cast(vectors.dtype());
    let is_inside = across(tfl::ReduceAll::KIND, vectors.ge(0) & vectors.le(last));
    let first = across(tfl::Sum::KIND, vectors.cast(DType::I32) * for_indexed(&stride));
    let mut within = Expr::iota(cx, 1);
    for &axis in outer.iter().filter(|&&axis| window[axis].known() != Some(1)) {
        within = (within.unsqueeze(1) + Expr::iota(cx, window[axis]) * stride(axis)).flatten(0..2);
    }
    is_inside.select(first + within, -1).flatten(0..2)
}
