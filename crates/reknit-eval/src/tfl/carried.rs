//! The kernels of the StableHLO ops that LiteRT runs as builtin ones.

use reknit_ir::stablehlo::reducer;

use super::*;

kernels! {
    HloAdd => |op, call| call[op.lhs].binary(BinaryFn::Add, &call[op.rhs]),
    HloMultiply => |op, call| call[op.lhs].binary(BinaryFn::Mul, &call[op.rhs]),
    HloMaximum => |op, call| call[op.lhs].binary(BinaryFn::Max, &call[op.rhs]),
    HloMinimum => |op, call| call[op.lhs].binary(BinaryFn::Min, &call[op.rhs]),
    HloAnd => |op, call| call[op.lhs].binary(BinaryFn::And, &call[op.rhs]),
    HloOr => |op, call| call[op.lhs].binary(BinaryFn::Or, &call[op.rhs]),
    HloShiftLeft => |op, call| {
        let factor = scalar(&call[op.rhs], 2.0).binary(BinaryFn::Pow, &call[op.rhs])?;
        call[op.lhs].binary(BinaryFn::Mul, &factor)
    },
    HloGather => |op, call| {
        let dims = gather_dims([&op.offset_dims, &op.collapsed_slice_dims, &op.start_index_map], op.index_vector_dim);
        let (dims, sizes) = dims.zip(unsigned(&op.slice_sizes)).ok_or_else(malformed)?;
        call[op.operand].gather(&call[op.start_indices], &dims, &sizes)
    },
    HloPad => |op, call| {
        let ends = op.edge_padding_low.iter().zip(&op.edge_padding_high);
        let edges = ends.zip(unsigned(&op.interior_padding).ok_or_else(malformed)?);
        let edges: Vec<Edge> = edges.map(|((&low, &high), interior)| Edge { low, high, interior }).collect();
        call[op.operand].pad(&call[op.padding_value], &edges)
    },
    HloReduceWindow => |op, call| {
        let function = call.op.regions.first().and_then(|&region| function(call, region));
        let lists = [&op.window_strides, &op.window_dilations, &op.base_dilations].map(|it| it.as_deref().unwrap_or_default());
        let window = window(&op.window_dimensions, lists, op.padding.as_deref().unwrap_or_default());
        let (function, window) = function.zip(window).ok_or_else(malformed)?;
        call[op.input].reduce_window(function, &call[op.init_value], &window)
    },
    ReduceWindow => |op, call| {
        use BinaryFn::*;
        let function = [Add, Mul, Min, Max, And, Or].get((op.reduce_function as usize).wrapping_sub(1));
        let window = window(&call.ints(op.shape), [&call.ints(op.strides), &call.ints(op.dilations), &[]], &[]);
        let (&function, window) = function.zip(window).ok_or_else(malformed)?;
        call[op.input].reduce_window(function, &call[op.init_value], &window)
    },
}

fn malformed() -> Error {
    fault("its options are malformed")
}

fn unsigned(values: &[i64]) -> Option<Dims> {
    values.iter().map(|&it| it.try_into().ok()).collect()
}

fn gather_dims([offset, collapsed, map]: [&[i64]; 3], index_vector_dim: i64) -> Option<GatherDims> {
    Some(GatherDims {
        offset_dims: unsigned(offset)?,
        collapsed_slice_dims: unsigned(collapsed)?,
        start_index_map: unsigned(map)?,
        index_vector_dim: index_vector_dim.try_into().ok()?,
        ..GatherDims::default()
    })
}

pub(crate) fn scatter_dims(op: &HloScatter) -> Option<GatherDims> {
    let lists =
        [&op.update_window_dims, &op.inserted_window_dims, &op.scatter_dims_to_operand_dims];
    gather_dims(lists.map(Vec::as_slice), op.index_vector_dim)
}

/// The function of a region, which LiteRT tells by its one op.
fn function(call: &Call<'_>, region: reknit_ir::BlockId) -> Option<BinaryFn> {
    let functions = [
        (HloAdd::KIND, BinaryFn::Add),
        (HloMultiply::KIND, BinaryFn::Mul),
        (HloMaximum::KIND, BinaryFn::Max),
        (HloMinimum::KIND, BinaryFn::Min),
        (HloAnd::KIND, BinaryFn::And),
        (HloOr::KIND, BinaryFn::Or),
    ];
    let kind = call.body[call.body.ops(region).next()?].kind;
    reducer(call.body, region).or(functions.into_iter().find(|it| it.0 == kind).map(|it| it.1))
}

/// Strides, dilations and spreads that are left out are ones, and padding is zeros.
fn window(sizes: &[i64], lists: [&[i64]; 3], padding: &[i64]) -> Option<Vec<WindowAxis>> {
    let axis = |at: usize| {
        let [stride, dilation, spread] =
            lists.map(|it| it.get(at).copied().unwrap_or(1).try_into().ok());
        let [low, high] = [2 * at, 2 * at + 1].map(|at| padding.get(at).copied().unwrap_or(0));
        let padding = Edge { low, high, interior: usize::checked_sub(spread?, 1)? };
        Some(WindowAxis {
            size: sizes[at].try_into().ok()?,
            stride: stride?,
            dilation: dilation?,
            padding,
        })
    };
    (0..sizes.len()).map(axis).collect()
}
