//! Other forms for the ops that a GPU would misread. Each rule mends one cause, and the driver looks
//! at what it built again. The last one makes the GPU decline the op, which is slow but right.

use reknit_ir::{DYNAMIC, OpId, Traits};
use reknit_runtimes::Runtime;

use super::raise::{is_single_constant, raise};
use crate::{
    prelude::*,
    shared::ops::is_per_tensor,
    shared::{joining::around, ops::node},
};

pub(super) const RULES: &[Rule] = rules![
    keep_rows_of_dense,
    take_bias_out_of_dense,
    spell_out_adjoints,
    power_to_products,
    pad_pooling_with_lowest,
    flatten_lookup_table,
    flatten_slopes,
    squeeze_to_scalar,
    disguise_computed_slice,
    move_axis_off_channels,
    raise_to_image,
    keep_off_gpu,
];

/// A GPU holds every tensor as a batch of images, and declines one with more axes.
pub(super) const IMAGE_RANK: usize = 4;
/// A longer chain of products would be slower than the power on the CPU.
const MAX_PRODUCT_EXPONENT: f64 = 16.0;

fn require_misread(cx: &Cx<'_>, id: OpId) -> Attempt<()> {
    let node = node(cx, id)?;
    guard!([Runtime::Gpu, Runtime::OlderGpu].iter().any(|gpu| gpu.misreads(&node).is_some()));
    Ok(())
}

/// A `fully_connected` that regroups its input → one that keeps the rows, between reshapes.
fn keep_rows_of_dense(cx: &Cx<'_>, dense: Match<tfl::FullyConnected>) -> Rewrite {
    require_misread(cx, dense.id)?;
    let (sizes, result) = (cx.sizes(dense.input)?, cx.sizes(dense.result)?);
    let &[units, depth] = &cx.shape(dense.filter)?[..] else { return Err(NoMatch) };
    let has_rows = sizes.len() > 1 && sizes.ends_with(&[depth]);
    guard!(!has_rows || sizes.len() != result.len());
    if sizes.contains(&DYNAMIC) {
        guard!(result.len() == 2);
        let rows = tfl::Reshape { input: dense.input, shape: cx.i32s(&[2], [-1, depth as i64]) };
        let input = cx.build(rows, cx.ty(dense.input).with_shape(&[result[0], depth]));
        return replace(cx.build(tfl::FullyConnected { input, ..dense.view }, cx.ty(dense.result)));
    }
    // The rows are grouped as the input or the only user has them, so that one reshape will do.
    let wanted = match cx.users(dense.result) {
        &[user] => cx.op::<tfl::Reshape>(user).and_then(|user| cx.shape(user.result)).ok(),
        _ => None,
    };
    let wanted = wanted.filter(|shape| shape.len() <= IMAGE_RANK && shape.ends_with(&[units]));
    let model = if has_rows { sizes } else { wanted.unwrap_or(result.clone()) };
    let rows = shape::with_rank(&model[..model.len() - 1], (model.len() - 1).max(1));
    let input = cx.reshape(dense.input, &concat(&[&rows, &[depth]]))?;
    let layer = tfl::FullyConnected { input, keep_num_dims: rows.len() > 1, ..dense.view };
    let layer = cx.build(layer, cx.ty(dense.result).with_shape(&concat(&[&rows, &[units]])));
    replace(cx.reshape(layer, &result)?)
}

/// `fully_connected(x, w, b)` → `fully_connected(x, w) + b`, if `w` or `b` is computed.
fn take_bias_out_of_dense(cx: &Cx<'_>, dense: Match<tfl::FullyConnected>) -> Rewrite {
    require_misread(cx, dense.id)?;
    guard!(!cx.is_absent(dense.bias));
    require!(cx.is_float(dense.result), "the sum would be rounded twice");
    let fused_activation_function = dense.fused_activation_function;
    let plain = tfl::FullyConnected {
        bias: cx.absent(),
        fused_activation_function: Activation::None,
        ..dense.view
    };
    let lhs = cx.build(plain, cx.ty(dense.result));
    let sum = tfl::Add { lhs, rhs: dense.bias, fused_activation_function };
    replace(cx.build(sum, cx.ty(dense.result)))
}

/// `batch_matmul(x, y)` with `adj_y` → `batch_matmul(x, transpose(y))`, and the same for `x`.
fn spell_out_adjoints(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    require_misread(cx, op.id)?;
    let spelled = |operand: Value, is_adjoint: bool| {
        let rank = cx.rank(operand)?;
        let mut permutation: Dims = (0..rank).collect();
        if is_adjoint {
            permutation.swap(rank - 2, rank - 1);
        }
        match cx.transpose_of(operand) {
            Ok((source, first)) if is_adjoint => cx.transpose(source, &pick(&first, &permutation)),
            _ => cx.transpose(operand, &permutation),
        }
    };
    let (x, y) = (spelled(op.x, op.adj_x)?, spelled(op.y, op.adj_y)?);
    let plain = tfl::BatchMatmul { x, y, adj_x: false, adj_y: false, ..op.view };
    replace(cx.build(plain, cx.ty(op.result)))
}

/// `pow(x, n)` → products of `x`, for a small whole `n` that is odd or negative.
fn power_to_products(cx: &Cx<'_>, op: Match<tfl::Pow>) -> Rewrite {
    require_misread(cx, op.id)?;
    let exponent = cx.splat(op.rhs)?;
    guard!(exponent.fract() == 0.0 && exponent != 0.0 && cx.ty(op.lhs) == cx.ty(op.result));
    require!(exponent.abs() <= MAX_PRODUCT_EXPONENT, "that would take too many products");
    let times = exponent.abs() as u32;
    let mut power = op.lhs;
    for bit in (0..times.ilog2()).rev() {
        power = cx.unary(UnaryFn::Square, power)?;
        if times >> bit & 1 == 1 {
            power = arithmetic(cx, tfl::Mul::KIND, power, op.lhs, op.result);
        }
    }
    if exponent < 0.0 {
        power = arithmetic(cx, tfl::Div::KIND, cx.scalar(op.lhs, 1.0)?, power, op.result);
    }
    replace(power)
}

/// An op with a result of the type of `like`, whose sizes may be dynamic.
fn arithmetic(cx: &Cx<'_>, kind: reknit_ir::OpKind, lhs: Value, rhs: Value, like: Value) -> Value {
    let op = Op::new(kind, [lhs, rhs], Default::default());
    cx.build(op.with_attr("fused_activation_function", Activation::None), cx.ty(like))
}

/// `max_pool_2d(padv2(x, −∞))` → the same with the lowest float, from which the kernel starts anyway.
fn pad_pooling_with_lowest(cx: &Cx<'_>, pad: Match<tfl::PadV2>) -> Rewrite {
    require_misread(cx, pad.id)?;
    guard!(cx.is_splat_of(pad.constant_values, f64::NEG_INFINITY));
    let is_pooling = |&user: &OpId| cx.body()[user].kind == tfl::MaxPool2d::KIND;
    require!(cx.users(pad.result).iter().all(is_pooling), "another op would see the infinity");
    let constant_values = cx.scalar(pad.input, f32::MIN.into())?;
    replace(cx.build(tfl::PadV2 { constant_values, ..pad.view }, cx.ty(pad.result)))
}

/// An `embedding_lookup` in a table of more than two dimensions → one in a matrix.
fn flatten_lookup_table(cx: &Cx<'_>, op: Match<tfl::EmbeddingLookup>) -> Rewrite {
    require_misread(cx, op.id)?;
    let (table, sizes) = (cx.shape(op.value)?, cx.sizes(op.result)?);
    guard!(table.len() > 2);
    let width = count(&table[1..]);
    let flat = tfl::EmbeddingLookup { value: cx.reshape(op.value, &[table[0], width])?, ..op.view };
    let input = cx.build(flat, cx.ty(op.result).with_shape(&[sizes[0], width]));
    let shape = cx.i32s(&[sizes.len()], sizes.iter().map(|&size| size as i64));
    replace(cx.build(tfl::Reshape { input, shape }, cx.ty(op.result)))
}

/// A `prelu` with a slope for each element of an image → one that takes all of them for channels.
fn flatten_slopes(cx: &Cx<'_>, op: Match<tfl::PRelu>) -> Rewrite {
    require_misread(cx, op.id)?;
    let (shape, slopes) = (cx.shape(op.input)?, count(&cx.shape(op.alpha)?));
    let rows = [count(&shape) / slopes, slopes];
    let flat =
        tfl::PRelu { input: cx.reshape(op.input, &rows)?, alpha: cx.reshape(op.alpha, &[slopes])? };
    replace(cx.reshape(cx.build(flat, cx.ty(op.result).with_shape(&rows)), &shape)?)
}

/// A `reshape` to a scalar → `squeeze`, which the GPU declines.
fn squeeze_to_scalar(cx: &Cx<'_>, op: Match<tfl::Reshape>) -> Rewrite {
    require_misread(cx, op.id)?;
    replace(cx.build(tfl::Squeeze { input: op.input, squeeze_dims: None }, cx.ty(op.result)))
}

/// A `slice` in a region, with computed bounds → a `gather` by a scalar if it picks one item, and else
/// one with bounds in 64 bits. The GPU declines both.
fn disguise_computed_slice(cx: &Cx<'_>, op: Match<tfl::Slice>) -> Rewrite {
    require_misread(cx, op.id)?;
    if let Ok(item) = item_by_index(cx, &op) {
        return replace(item);
    }
    let (begin, size) = (cx.cast(op.begin, DType::I64), cx.cast(op.size, DType::I64));
    replace(cx.build(tfl::Slice { begin, size, ..op.view }, cx.ty(op.result)))
}

/// The value of a slice that takes one index of the first axis, and all of the others.
fn item_by_index(cx: &Cx<'_>, op: &Match<tfl::Slice>) -> Attempt<Value> {
    let (whole, part) = (cx.shape(op.input)?, cx.shape(op.result)?);
    let starts = cx.def::<tfl::Pack>(op.begin)?;
    guard!(part[0] == 1 && part[1..] == whole[1..] && is_per_tensor(cx, &cx.body()[op.id]));
    guard!(tfl::Gather::KIND.kernel.version(&cx.ty(op.input)).is_some());
    let gather =
        tfl::Gather { params: op.input, indices: starts.values[0], axis: 0, batch_dims: 0 };
    cx.reshape(cx.build(gather, cx.ty(op.result).with_shape(&part[1..])), &part)
}

reknit_ir::families! {
    /// An op that works along the axis that its second operand names.
    AlongAxis = |kind| [tfl::ArgMax::KIND, tfl::Cumsum::KIND, tfl::ReverseV2::KIND].contains(&kind);
}

/// An op along one axis → the same along the width of an image, between reshapes.
fn move_axis_off_channels(cx: &Cx<'_>, op: Match<AlongAxis>) -> Rewrite {
    const WIDTH: usize = 2;
    require_misread(cx, op.id)?;
    let (input, axis) = (op.operands[0], cx.axis(op.operands[1], op.operands[0])?);
    let shape = cx.shape(input).map_err(|_| NoMatch)?;
    let image = concat(&[&[1], &around(&shape, axis)]);
    guard!(image != shape || cx.ints(op.operands[1])? != [WIDTH as i64]);
    let width = cx.i32s(&cx.shape(op.operands[1])?, [WIDTH as i64]);
    let is_kept = cx.rank(op.result)? == shape.len();
    let result = if is_kept { image.clone() } else { shape::reduced(&image, &[WIDTH], false) };
    let moved = op.with_operands([cx.reshape(input, &image)?, width]);
    let moved = cx.build(moved, cx.ty(op.result).with_shape(&result));
    replace(cx.reshape(moved, &cx.shape(op.result)?)?)
}

fn highest_rank(cx: &Cx<'_>, op: &Op) -> Attempt<usize> {
    let values = op.operands.iter().chain(&op.results).filter(|&&value| !cx.is_absent(value));
    values.map(|&value| cx.rank(value)).try_fold(0, |highest, rank| Ok(highest.max(rank?)))
}

/// An op that a GPU would misread → the same on operands of one rank, or else of four dimensions.
fn raise_to_image(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    require_misread(cx, op.id)?;
    let rank = highest_rank(cx, &op)?;
    let is_lower = |&operand: &Value| {
        !is_single_constant(cx, operand) && cx.rank(operand).is_ok_and(|own| own < rank)
    };
    if op.kind.is(Traits::BROADCASTS) && op.operands.iter().any(is_lower) {
        return replace(raise(cx, &op, rank)?);
    }
    guard!(rank < IMAGE_RANK);
    replace(raise(cx, &op, IMAGE_RANK)?)
}

/// An op that a GPU would misread in any form → the same in five dimensions, which it declines.
fn keep_off_gpu(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    require_misread(cx, op.id)?;
    replace(raise(cx, &op, IMAGE_RANK + 1)?)
}
