//! Reading at indices that are themselves data.
//!
//! StableHLO moves a slice that sticks out back inside, where LiteRT fails, so that is spelt out.

use reknit_ir::{Attr, DYNAMIC, Values};
use reknit_tensor::GatherDims;

use super::{dynamic_sizes, region::each};
use crate::{
    prelude::*,
    shared::{
        dynamic,
        expr::{Expr, Size},
    },
};

pub const RULES: &[Rule] = rules![
    legalize_gather,
    legalize_dynamic_gather,
    legalize_dynamic_slice,
    legalize_dynamic_update_slice,
];

/// Up to this many slices are cheaper to take one by one than by an index for each element.
const MAX_SLICES: usize = 8;

/// Indices in one of the two types that the kernels take.
fn as_indices<'a>(cx: &'a Cx<'a>, value: Value) -> Attempt<Expr<'a>> {
    let indices = Expr::plain(cx, value)?;
    match indices.dtype() {
        DType::U64 => Err(blocked!("LiteRT has no unsigned 64-bit indices")),
        DType::I64 | DType::U32 => Ok(indices.cast(DType::I64)),
        _ => Ok(indices.cast(DType::I32)),
    }
}

/// The indices of a gather or a scatter, with the components of each along a last axis.
pub(super) fn index_vectors<'a>(
    cx: &'a Cx<'a>,
    indices: Value,
    dims: &GatherDims,
) -> Attempt<Expr<'a>> {
    let sizes = cx.sizes(indices)?;
    let batch_axes = dims.batch_axes(sizes.len());
    let vector_last = cx.transpose(
        indices,
        &concat(&[&batch_axes, &shape::other_axes(sizes.len(), &batch_axes)]),
    )?;
    let shape = concat(&[&pick(&sizes, &batch_axes), &[dims.start_index_map.len()]]);
    as_indices(cx, dynamic::reshape(cx, vector_last, &shape)?)
}

/// A constant list beside `like`.
fn list<'a>(like: Expr<'a>, shape: &[usize], values: impl Iterator<Item = usize>) -> Expr<'a> {
    like.with(like.cx().integers(like.dtype(), shape, values.map(|it| it as i64)))
}

/// The components along the last axis of `vectors`, one for each of `axes`, spread over all `rank`
/// axes with zeros for the others.
pub(super) fn on_all_axes(
    cx: &Cx<'_>,
    vector: Value,
    axes: &[usize],
    rank: usize,
) -> Attempt<Value> {
    let source = |axis| axes.iter().position(|&it| it == axis).unwrap_or(axes.len());
    let spare = Edge { high: i64::from(axes.len() < rank), ..Edge::default() };
    dynamic::entries(cx, cx.pad(vector, &[spare], None)?, &(0..rank).map(source).collect::<Dims>())
}

/// `gather` → `gather`, `gather_nd` or a few `slice`s.
fn legalize_gather(cx: &Cx<'_>, op: Match<hlo::Gather>) -> Rewrite {
    let gathering = Gathering {
        operand: op.operand,
        indices: op.start_indices,
        dims: &op.dimension_numbers,
        sizes: op.slice_sizes.clone(),
        given_sizes: None,
    };
    replace(gathering.build(cx)?)
}

/// `dynamic_gather` → the same, with the sizes that its result's type tells or its operand gives.
fn legalize_dynamic_gather(cx: &Cx<'_>, op: Match<hlo::DynamicGather>) -> Rewrite {
    let (dims, result, operand) =
        (&op.dimension_numbers, cx.sizes(op.result)?, cx.sizes(op.operand)?);
    let mut sizes = Dims::from_elem(1, operand.len());
    for (axis, &offset) in dims.kept_axes(operand.len()).into_iter().zip(&dims.offset_dims) {
        sizes[axis] = *result.get(offset).ok_or(NoMatch)?;
    }
    dims.result_shape(&operand, &cx.sizes(op.start_indices)?, &sizes)?;
    let given_sizes = Some(Expr::plain(cx, op.slice_sizes)?.cast(DType::I32).value);
    replace(
        Gathering { operand: op.operand, indices: op.start_indices, dims, sizes, given_sizes }
            .build(cx)?,
    )
}

struct Gathering<'a> {
    operand: Value,
    indices: Value,
    dims: &'a GatherDims,
    /// The shape of a slice.
    sizes: Dims,
    /// The sizes of a slice as a vector, for when some are dynamic.
    given_sizes: Option<Value>,
}

impl Gathering<'_> {
    fn build(&self, cx: &Cx<'_>) -> Attempt<Value> {
        let (dims, sizes) = (self.dims, &self.sizes);
        dims.result_shape(&cx.sizes(self.operand)?, &cx.sizes(self.indices)?, sizes)?;
        let batch = pick(&cx.sizes(self.indices)?, &dims.batch_axes(cx.rank(self.indices)?));
        let ordered = concat(&[&batch, &pick(sizes, &dims.kept_axes(sizes.len()))]);
        let is_wide = count(&pick(sizes, &dims.start_index_map)) > 1;
        let few = if sizes.contains(&DYNAMIC) { 1 } else { MAX_SLICES };
        let slices = if ordered.contains(&0) {
            cx.broadcast_to(cx.scalar(self.operand, 0.0)?, &ordered)?
        } else if dims.operand_batching_dims.is_empty()
            && (is_wide && count(&batch) <= few || sizes.contains(&DYNAMIC) && count(&batch) == 1)
        {
            self.by_slices(cx, count(&batch))?
        } else {
            self.by_indices(cx, &batch)?
        };
        cx.transpose(dynamic::reshape(cx, slices, &ordered)?, &dims.result_order(ordered.len()))
    }

    /// The sizes of a slice along some axes, as a vector.
    fn extent(&self, cx: &Cx<'_>, axes: &[usize]) -> Attempt<Value> {
        match self.given_sizes.filter(|_| pick(&self.sizes, axes).contains(&DYNAMIC)) {
            Some(given) => dynamic::entries(cx, given, axes),
            None => Ok(cx.dims(&pick(&self.sizes, axes))),
        }
    }

    /// The index vectors, of slices that lie inside.
    fn starts<'c>(&self, cx: &'c Cx<'c>) -> Attempt<Expr<'c>> {
        let (given, indexed) =
            (index_vectors(cx, self.indices, self.dims)?, &self.dims.start_index_map);
        let bounds = pick(&cx.sizes(self.operand)?, indexed);
        let last = match bounds.contains(&DYNAMIC) {
            true => (given.with(dynamic::sizes_of(cx, self.operand, indexed)?)
                - self.extent(cx, indexed)?)
            .cast(given.dtype()),
            false => list(
                given,
                &[indexed.len()],
                indexed.iter().zip(bounds).map(|(&axis, it)| it - self.sizes[axis]),
            ),
        };
        Ok(given.max(list(given, &[indexed.len()], indexed.iter().map(|_| 0))).min(last))
    }

    fn by_slices(&self, cx: &Cx<'_>, slices: usize) -> Attempt<Value> {
        let (indexed, rank) = (&self.dims.start_index_map, self.sizes.len());
        let starts =
            cx.reshape(self.starts(cx)?.cast(DType::I32).value, &[slices, indexed.len()])?;
        let size = self.extent(cx, &(0..rank).collect::<Dims>())?;
        let slice = |at| {
            let row = tfl::Squeeze {
                input: cx.slice(starts, &[at, 0], &[1, indexed.len()])?,
                squeeze_dims: Some(Attr::Array([Attr::Int(0, DType::I64)].into())),
            };
            let row = dynamic::eagerly(cx, row, cx.ty(starts).with_shape(&[indexed.len()]));
            let begin = on_all_axes(cx, row, indexed, rank)?;
            Ok(cx.build(
                tfl::Slice { input: self.operand, begin, size },
                cx.ty(self.operand).with_shape(&self.sizes),
            ))
        };
        dynamic::concatenate(cx, &(0..slices).map(slice).collect::<Attempt<Values>>()?, 0)
    }

    /// The slices in the shape `[batch…, sizes…]`, but for axes of size one.
    fn by_indices(&self, cx: &Cx<'_>, batch: &[usize]) -> Attempt<Value> {
        let (dims, sizes, indexed) = (self.dims, &self.sizes, &self.dims.start_index_map);
        // A batching axis is just one more indexed axis, whose index counts up.
        let (batching, rank) = (dims.operand_batching_dims.len(), sizes.len());
        let leading = concat(&[&dims.operand_batching_dims, indexed]);
        require!(!indexed.is_empty(), "it has no index");
        let others = shape::other_axes(rank, &leading);
        let params = cx.transpose(self.cropped(cx, &others)?, &concat(&[&leading, &others]))?;

        let long: Dims = indexed.iter().copied().filter(|&axis| sizes[axis] != 1).collect();
        let (window, mut indices) = (pick(sizes, &long), self.starts(cx)?);
        let positions = concat(&[batch, &window]);
        if !long.is_empty() {
            let spaced = concat(&[batch, &vec![1; window.len()], &[indexed.len()]]);
            indices = indices.with(dynamic::reshape(cx, indices.value, &spaced)?);
            indices = indices + self.offsets(cx, &long)?.cast(indices.dtype());
        }
        let ty = cx.ty(self.operand).with_shape(&concat(&[&positions, &pick(sizes, &others)]));
        let batch_axes = dims.batch_axes(cx.rank(self.indices)?);
        let slices = if indexed.len() == 1
            && batch_axes.starts_with(&dims.start_indices_batching_dims)
        {
            let (indices, axis) =
                (dynamic::reshape(cx, indices.value, &positions)?, batching as i32);
            cx.build(tfl::Gather { params, indices, axis, batch_dims: axis }, ty)
        } else {
            cx.build(
                tfl::GatherNd { params, indices: with_batching(indices, dims, &batch_axes)?.value },
                ty,
            )
        };
        let within = shape::argsort(&concat(&[&long, &others]));
        let order: Dims =
            (0..batch.len()).chain(within.iter().map(|at| at + batch.len())).collect();
        cx.transpose(slices, &order)
    }

    /// The index vector of each element within a slice, in the shape `[sizes of long…, components]`.
    fn offsets<'c>(&self, cx: &'c Cx<'c>, long: &[usize]) -> Attempt<Expr<'c>> {
        let indexed = &self.dims.start_index_map;
        let along = |(at, &axis): (usize, &usize)| {
            let length = Size::of_element(Expr::new(cx, self.extent(cx, &[axis])?));
            let unit = cx.i32s(&[indexed.len()], indexed.iter().map(|&it| i64::from(it == axis)));
            Ok(Expr::iota(cx, length).along(at, long.len() + 1) * unit)
        };
        let terms = long.iter().enumerate().map(along).collect::<Attempt<Vec<_>>>()?;
        terms.into_iter().reduce(|sum, term| sum + term).ok_or(NoMatch)
    }

    /// The operand, cut to the size of a slice along `axes`.
    fn cropped(&self, cx: &Cx<'_>, axes: &[usize]) -> Attempt<Value> {
        let (mut sizes, rank) = (cx.sizes(self.operand)?, self.sizes.len());
        axes.iter().for_each(|&axis| sizes[axis] = self.sizes[axis]);
        if !pick(&sizes, axes).contains(&DYNAMIC) {
            return cx.slice(self.operand, &vec![0; rank], &sizes);
        }
        let whole = cx.i32s(&[rank], (0..rank).map(|axis| -i64::from(!axes.contains(&axis))));
        let size = Expr::new(cx, on_all_axes(cx, self.extent(cx, axes)?, axes, rank)?) + whole;
        let slice =
            tfl::Slice { input: self.operand, begin: cx.dims(&vec![0; rank]), size: size.value };
        Ok(cx.build(slice, cx.ty(self.operand).with_shape(&sizes)))
    }
}

/// `vectors` with a component in front for each batching axis, which counts up along that axis.
pub(super) fn with_batching<'a>(
    vectors: Expr<'a>,
    dims: &GatherDims,
    batch_axes: &[usize],
) -> Attempt<Expr<'a>> {
    let (cx, mut parts) = (vectors.cx(), Values::new());
    let mut sizes = cx.sizes(vectors.value)?;
    let last = sizes.len() - 1;
    sizes[last] = 1;
    for axis in &dims.start_indices_batching_dims {
        let iota_dimension = batch_axes.iter().position(|it| it == axis).ok_or(NoMatch)?;
        parts.push(if sizes.contains(&DYNAMIC) {
            let shape = dynamic::shape_of(cx, cx.slice(vectors.value, &vec![0; last + 1], &sizes)?);
            dynamic_sizes::iota(cx, vectors.dtype(), &sizes, shape, iota_dimension)?
        } else {
            cx.build(hlo::Iota { iota_dimension }, cx.ty(vectors.value).with_shape(&sizes))
        });
    }
    parts.push(vectors.value);
    Ok(vectors.with(dynamic::concatenate(cx, &parts, last)?))
}

fn pack(cx: &Cx<'_>, values: Values) -> Value {
    let ty = cx.ty(values[0]).with_shape(&[values.len()]);
    dynamic::eagerly(cx, tfl::Pack { values_count: values.len() as i32, values, axis: 0 }, ty)
}

/// `dynamic_slice` → `slice`, from indices that are clamped.
fn legalize_dynamic_slice(cx: &Cx<'_>, op: Match<hlo::DynamicSlice>) -> Rewrite {
    if cx.sizes(op.operand)? == op.slice_sizes {
        return replace(op.operand);
    }
    let begin = clamped_starts(cx, &op)?;
    let size = cx.cast(cx.dims(&op.slice_sizes), cx.dtype(begin)?);
    replace(cx.build(tfl::Slice { input: op.operand, begin, size }, cx.ty(op.result)))
}

/// The indices at which a slice starts, as a vector, moved so that the slice lies within its operand.
pub fn clamped_starts(cx: &Cx<'_>, op: &hlo::DynamicSlice) -> Attempt<Value> {
    let (bounds, sizes) = (cx.sizes(op.operand)?, &op.slice_sizes);
    let zero = as_indices(cx, op.start_indices[0])?.with(0);
    let start = |axis: usize| {
        let last = match bounds[axis] {
            DYNAMIC => {
                let bound = cx.reshape(dynamic::sizes_of(cx, op.operand, &[axis])?, &[])?;
                zero.with(bound).cast(zero.dtype()) - sizes[axis] as i64
            }
            bound => zero.with((bound - sizes[axis]) as i64),
        };
        Ok(last.min(zero.max(as_indices(cx, op.start_indices[axis])?)).value)
    };
    Ok(pack(cx, (0..sizes.len()).map(start).collect::<Attempt<_>>()?))
}

/// `dynamic_update_slice` → `dynamic_update_slice`, which clamps its indices in the same way.
fn legalize_dynamic_update_slice(cx: &Cx<'_>, op: Match<hlo::DynamicUpdateSlice>) -> Rewrite {
    let update = cx.requantize(op.update, op.result);
    if op.start_indices.is_empty()
        || cx.shape(update).is_ok_and(|it| cx.ty(op.result).shape() == Some(&it))
    {
        return replace(update);
    }
    let start_indices = pack(cx, each(&op.start_indices, |it| Ok(as_indices(cx, it)?.value))?);
    let operand = cx.requantize(op.operand, op.result);
    replace(cx.build(tfl::DynamicUpdateSlice { operand, update, start_indices }, cx.ty(op.result)))
}
