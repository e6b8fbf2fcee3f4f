//! Smaller weights for ops that still take and give floats.

use reknit_ir::{Constant, IntoOp, Values};
use reknit_passes::{prelude::*, shared::layers::weighted_row};
use reknit_rewrite::{Balance, Directive, Replacement, WeightForm};
use reknit_runtimes::{MAX_HYBRID_DEPTH, MIN_BLOCKWISE_OUTPUTS, layer_depth};

use super::storing::{BLOCK, Filter};

pub(super) const RULES: &[Rule] = rules![quantize_table, shrink_weights];

/// Below this many elements, the `dequantize` op takes more room than it saves.
const MIN_HALVED: usize = 128;

/// `gather(table, i)` → `embedding_lookup` of a quantized table, which dequantizes only the rows
/// that it takes.
fn quantize_table(cx: &Cx<'_>, op: Match<tfl::Gather>) -> Rewrite {
    let &Directive::Weights(form) = cx.directive(op.id) else { return Err(NoMatch) };
    guard!(form != WeightForm::Half && cx.dtype(op.indices)? == DType::I32);
    guard!(tfl::channel_axis(&cx.body()[op.id], 0, cx.rank(op.params)?).is_some());
    let matrix = Matrix::new(cx, op.params, form, true)?;
    let (shape, rows) = (cx.shape(op.params)?, count(&cx.shape(op.indices)?));
    let lookup = tfl::EmbeddingLookup {
        lookup: cx.reshape(op.indices, &[rows])?,
        value: matrix.stored(cx)?,
    };
    let found = cx.build(lookup, cx.ty(op.result).with_shape(&concat(&[&[rows], &shape[1..]])));
    replace(cx.reshape(matrix.unstretch(cx, found)?, &cx.shape(op.result)?)?)
}

/// `op(x, w)` → `op(x, dequantize(w′))`, or `op(x, w′)` if its kernel may round `x` too. Filters
/// get 8 or 4 bits, and other large constants 16.
fn shrink_weights(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let &Directive::Weights(form) = cx.directive(op.id) else { return Err(NoMatch) };
    if let Some(lookup) = op.view::<tfl::EmbeddingLookup>().filter(|_| form != WeightForm::Half) {
        let matrix = Matrix::new(cx, lookup.value, form, true)?;
        let found = cx
            .build(tfl::EmbeddingLookup { value: matrix.stored(cx)?, ..lookup }, cx.ty(op.result));
        return replace(matrix.unstretch(cx, found)?);
    }
    if let Some(dense) = op.view::<tfl::FullyConnected>()
        && let Ok(hybrid) = hybrid(cx, dense, form)
    {
        return replace(cx.build(hybrid, cx.ty(op.result)));
    }
    let (mut operands, mut miss): (Values, _) = (op.operands.clone(), NoMatch);
    for (at, operand) in operands.iter_mut().enumerate() {
        match shrunk(cx, &op, at, form) {
            Ok(new) => *operand = new,
            Err(NoMatch) => {}
            Err(reason) => miss = reason,
        }
    }
    if operands == op.operands {
        return Err(miss);
    }
    let types = op.results.iter().map(|&result| cx.ty(result));
    Ok(Replacement(cx.build_all(op.with_operands(operands), types)))
}

/// The filter of a dense layer that rounds its input as it runs, or a table. If it is both, both store the same.
struct Matrix<'a> {
    filter: Filter<'a>,
    is_in_blocks: bool,
    shift: Option<&'a Constant>,
}

impl<'a> Matrix<'a> {
    fn new(cx: &Cx<'a>, operand: Value, form: WeightForm, is_table: bool) -> Attempt<Matrix<'a>> {
        let mut filter = Filter::new(cx, operand, 0)?;
        let takes_blocks = matches!(cx.shape(operand)?[..], [rows, depth]
            if depth.is_multiple_of(BLOCK) && (is_table || rows >= MIN_BLOCKWISE_OUTPUTS));
        let is_in_blocks = form == WeightForm::Blocks && takes_blocks;
        let tuning =
            filter.tuning.filter(|_| matches!(form, WeightForm::Dynamic | WeightForm::Blocks));
        let balance: Option<&Balance> =
            tuning.map(|it| if is_in_blocks { &it.balance_in_blocks } else { &it.balance });
        filter.stretch = balance.and_then(|it| it.stretch.clone()).map(|it| cx.build_constant(it));
        Ok(Matrix { filter, is_in_blocks, shift: balance.and_then(|it| it.shift.as_ref()) })
    }

    fn stored(&self, cx: &Cx<'_>) -> Attempt<Value> {
        if self.is_in_blocks { self.filter.in_blocks(cx) } else { self.filter.per_channel(cx) }
    }

    /// Divides each column of `rows` by what that of the weights was stretched.
    fn unstretch(&self, cx: &Cx<'_>, rows: Value) -> Attempt<Value> {
        let Some(stretch) = self.filter.stretch else { return Ok(rows) };
        let rhs = cx.binary(BinaryFn::Div, cx.scalar(stretch, 1.0)?, stretch)?;
        Ok(cx.build(
            tfl::Mul { lhs: rows, rhs, fused_activation_function: Activation::None },
            cx.ty(rows),
        ))
    }
}

/// A dense layer that rounds its input as it runs.
fn hybrid(cx: &Cx<'_>, dense: tfl::FullyConnected, form: WeightForm) -> Attempt<Op> {
    guard!(matches!(form, WeightForm::Dynamic | WeightForm::Blocks) && cx.rank(dense.filter)? == 2);
    let (matrix, depth) = (Matrix::new(cx, dense.filter, form, false)?, cx.shape(dense.filter)?[1]);
    guard!(matrix.is_in_blocks || depth <= MAX_HYBRID_DEPTH);
    let (mut input, mut bias, ty) = (dense.input, dense.bias, cx.ty(dense.input));
    // XNNPACK rounds the input along its last axis, and fails unless that is a row.
    if let Some(shape) = ty.static_shape().filter(|shape| shape.last() != Some(&depth)) {
        input = cx.reshape(input, &[count(shape) / depth.max(1), depth])?;
    }
    let has_rows = cx.ty(input).shape().and_then(<[_]>::last) == Some(&depth);
    guard!(has_rows || matrix.filter.stretch.is_none());
    let takes_shift = has_rows && (cx.is_absent(bias) || cx.is_plain_constant(bias));
    if let Some(shift) = matrix.shift.filter(|_| takes_shift) {
        let rhs = cx.build_constant(shift.clone());
        input = cx.build(
            tfl::Sub { lhs: input, rhs, fused_activation_function: Activation::None },
            cx.ty(input),
        );
        let lost = weighted_row(cx, rhs, matrix.filter.weights)?;
        bias = if cx.is_absent(bias) {
            lost
        } else {
            cx.binary(BinaryFn::Add, cx.reshape(bias, &cx.shape(lost)?)?, lost)?
        };
        cx.constant(bias)?;
    }
    let (input, filter) = (matrix.unstretch(cx, input)?, matrix.stored(cx)?);
    Ok(tfl::FullyConnected { input, filter, bias, asymmetric_quantize_inputs: Some(true), ..dense }
        .into_op())
}

fn shrunk(cx: &Cx<'_>, op: &Op, at: usize, form: WeightForm) -> Attempt<Value> {
    let operand = op.operands[at];
    let axis = tfl::channel_axis(op, at, cx.rank(operand)?);
    let dequantized = |input| Ok(cx.build(tfl::Dequantize { input }, cx.ty(operand)));
    let Some(axis) = axis.filter(|_| form != WeightForm::Half) else {
        guard!(form != WeightForm::Int8Filters);
        guard!(cx.is_plain_constant(operand) && cx.dtype(operand)? == DType::F32);
        let layer = tfl::layer_operands(op.kind).map(|layer| [layer.filter, layer.bias]);
        let layer = layer.filter(|places| places.contains(&at));
        guard!(axis.is_some() || layer.is_some() || count(&cx.shape(operand)?) >= MIN_HALVED);
        guard!(!op.kind.layout.states.contains(&at));
        // XNNPACK fails on a hybrid layer whose bias is not a plain constant.
        guard!(form == WeightForm::Half || layer.is_none());
        // The XNNPACK of LiteRT 1.2 misreads a bias of another type than its filter's.
        let together = layer.unwrap_or([at; 2]).into_iter().filter_map(|at| op.operands.get(at));
        for &constant in together.filter(|&&value| cx.is_plain_constant(value)) {
            require!(cx.holds(constant, Property::FitsF16), "a constant is too large for `f16`");
        }
        return dequantized(cx.cast(operand, DType::F16));
    };
    let stored = Filter::new(cx, operand, axis)?.per_channel(cx)?;
    let channels = |value| cx.ty(value).shape().and_then(|it| it.last().copied());
    // LiteRT's hybrid convolution is wrong for groups.
    let is_hybrid = matches!(form, WeightForm::Dynamic | WeightForm::Blocks)
        && op.kind == tfl::Conv2d::KIND
        && channels(op.operands[0]) == channels(operand)
        && layer_depth(op.kind, &cx.shape(operand)?) <= MAX_HYBRID_DEPTH;
    if is_hybrid { Ok(stored) } else { dequantized(stored) }
}
