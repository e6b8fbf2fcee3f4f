//! Constant folding: when an op on constants becomes a constant, and whether at once or lazily.
//!
//! Small literals are computed at once, so that rules can read the result. Any other fold only makes
//! a [`Recipe`](reknit_ir::Recipe), which is evaluated when the output is written: to read a weight here would run the
//! pass again whenever that weight changes. A recipe can no longer fail gracefully, so all that could
//! go wrong must be ruled out before one is made.
//!
//! Every pure op with a kernel that may fold does so, unless that would make a constant much larger,
//! or unpack a quantized one.

use reknit_ir::{
    Body, Constant, Copier, IntoOp, Op, Traits, Type, Value, are_compatible, check_fit, func,
    infer_shapes, interfaces::Affine, stablehlo, tf, tfl,
};
use reknit_tensor::{Dims, Tensor, shape};

use crate::{Attempt, Builder, Cx, Miss, guard};

/// Literals up to this many elements are computed at once, so that rules can read the result.
const MAX_EAGER: usize = 1 << 10;
/// A fold may make a constant larger than its operands only up to this many elements.
const MAX_GROWN: usize = 1 << 20;
/// The lower limit for an op that expands its operands, and for a broadcast of integers, which are
/// mostly indices on their way to another fold.
const MAX_REPEATED: usize = 1 << 16;
/// A kernel may expand a splat, which takes no room in the file, up to this many elements.
const MAX_SPLAT_OPERAND: usize = 1 << 26;
/// Recipes are evaluated and dropped recursively, so a deeper one could overflow the stack.
const MAX_RECIPE_DEPTH: u32 = 200;

/// How much a caller wants an op folded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Eagerness {
    /// Leaves alone what other rules can do better with: broadcasts, and quantization.
    Usual,
    /// For a rule that knows that it wants the constant.
    Insistent,
}

pub(crate) fn fold(cx: &Cx<'_>, op: &Op, ty: &Type, eagerness: Eagerness) -> Attempt<Constant> {
    guard!(op.is_pure() && !op.kind.is(Traits::CONSTANT));
    let present = op.operands.iter().filter(|&&operand| !cx.is_absent(operand));
    let operands: Vec<Constant> =
        present.map(|&operand| cx.constant(operand)).collect::<Attempt<_>>()?;
    guard!(eagerness == Eagerness::Insistent || cx.options().may_fold(op, ty));
    let ty = &match ty.static_shape() {
        Some(_) => ty.clone(),
        None => static_type(cx, op, ty).ok_or(Miss::NoMatch)?,
    };
    let (dtype, shape) = ty.storage().zip(ty.static_shape()).ok_or(Miss::NoMatch)?;
    guard!(!op.kind.is(Traits::MOVES) || !operands.is_empty());
    guard!(
        reknit_eval::has_kernel(cx.body, op)
            && operands.iter().all(|it| it.depth() < MAX_RECIPE_DEPTH)
    );

    let (count, moves) = (shape::count(shape), op.kind.is(Traits::MOVES));
    let is_splat = |constant: &Constant| constant.splat_value().is_some();
    // Weights in `f16` are dequantized at run time too, which keeps the file small.
    let is_quantized = op.kind.is(Traits::QUANTIZES)
        || ty.quantization().is_some()
        || op.operands.iter().any(|&it| cx.ty(it).quantization().is_some());
    let stays_splat = if moves {
        is_splat(&operands[0]) && (op.kind.is(Traits::REPEATS) || count <= operands[0].count())
    } else {
        op.kind.is(Traits::ELEMENTWISE) && !is_quantized && operands.iter().all(is_splat)
    };
    guard!(moves || !is_quantized || eagerness == Eagerness::Insistent);
    if !stays_splat {
        let is_real = dtype.is_float() || is_quantized;
        guard!(count <= max_result_elements(op, &operands, is_real, eagerness));
        guard!(operands.iter().all(|it| !is_splat(it) || it.count() <= MAX_SPLAT_OPERAND));
    }

    if let Some(permutation) = permutation(cx, op)
        && operands[0].literal().is_none()
        && *shape == *shape::pick(operands[0].shape(), &permutation)
    {
        return Ok(operands[0].transposed(permutation));
    }
    let body =
        isolate(cx.body, op, exact_types(cx, op)?, ty).filter(can_run).ok_or(Miss::NoMatch)?;
    let is_small = count <= MAX_EAGER && operands.iter().all(|it| it.count() <= MAX_EAGER);
    let literals: Option<Vec<_>> = operands.iter().map(|it| it.literal().cloned()).collect();
    match literals.filter(|_| stays_splat || is_small && !is_quantized) {
        Some(literals) => {
            let mut results = reknit_eval::run(&body, literals, &reknit_eval::Literals)
                .map_err(|_| Miss::NoMatch)?;
            Ok(results.remove(0).into())
        }
        None => Ok(Constant::recipe(dtype, shape, body, operands)),
    }
}

/// How large a constant the fold of `op` may make. `is_real` tells that it holds no plain integers.
fn max_result_elements(
    op: &Op,
    operands: &[Constant],
    is_real: bool,
    eagerness: Eagerness,
) -> usize {
    let is_usual = eagerness == Eagerness::Usual;
    if is_usual && op.kind.is(Traits::REPEATS) {
        // The users of a broadcast of floats can mostly absorb it.
        return operands[0].count().max(if is_real { 0 } else { MAX_REPEATED });
    }
    let limit = if is_usual && op.kind.is(Traits::EXPANDS) { MAX_REPEATED } else { MAX_GROWN };
    limit.max(operands.iter().map(Constant::count).sum())
}

/// The static type that a result with dynamic sizes has, given that the operands are constants.
fn static_type(cx: &Cx<'_>, op: &Op, ty: &Type) -> Option<Type> {
    let type_of = |value| cx.constant(value).map_or_else(|_| cx.ty(value), |it| it.ty());
    let known = |value| cx.constant(value).ok()?.literal().cloned();
    let exact = ty.with_shape(infer_shapes(op, &type_of, &known).ok()?.first()?);
    Some(exact).filter(|exact| exact.static_shape().is_some() && are_compatible(exact, ty))
}

/// The types of the operands of `op`, each with the static shape of the constant that it is.
fn exact_types(cx: &Cx<'_>, op: &Op) -> Attempt<Vec<Type>> {
    let exact = |&operand: &Value| {
        let ty = cx.ty(operand);
        if ty == Type::None {
            return Ok(ty);
        }
        let constant = cx.constant(operand)?;
        // Values of another type than their op says, or of an opaque one, would be misread.
        guard!(ty.storage() == Some(constant.dtype()));
        Ok(ty.with_shape(constant.shape()))
    };
    op.operands.iter().map(exact).collect()
}

/// The one result of an op of `body` on these operands, if it is pure and its kernel takes them.
pub fn evaluate_op(body: &Body, op: &Op, operands: Vec<Tensor>) -> Option<Tensor> {
    if !op.is_pure() || op.callee().is_some() {
        return None;
    }
    let types = operands.iter().map(|it| Type::tensor(it.shape(), it.dtype())).collect();
    let function = isolate(body, op, types, &body[op.results[0]])?;
    reknit_eval::run(&function, operands, &reknit_eval::Literals).ok()?.pop()
}

/// Whether the kernel takes the one op of `body`. A lazy fold would find out too late.
fn can_run(body: &Body) -> bool {
    let op =
        &body[body.ops(Body::ENTRY).next().expect("an isolated op is the first of its function")];
    let twin = tf::checked_twin(body, op);
    if op.kind.twin.is_some() && twin.is_none() {
        return false;
    }
    let op = twin.as_ref().unwrap_or(op);
    let computed_in =
        |&value: &Value| body[value].quantization().map(|it| it.expressed).or(body[value].dtype());
    if op.view::<Affine>().is_some() || op.kind == tfl::BatchMatmul::KIND {
        let mut dtypes = op.operands.iter().chain(&op.results).filter_map(computed_in);
        let first = dtypes.next();
        if dtypes.any(|dtype| Some(dtype) != first) {
            return false;
        }
    }
    // A dense layer's kernel gives its result whatever shape is asked for.
    let is_dense =
        op.kind == tfl::FullyConnected::KIND && op.activation() != tfl::Activation::SignBit;
    is_dense || check_fit(body, op).is_ok()
}

/// The permutation of `op`, if it is a transpose in any dialect.
fn permutation(cx: &Cx<'_>, op: &Op) -> Option<Dims> {
    let builtin = || cx.permutation(&tf::twin(op).as_ref().unwrap_or(op).view()?).ok();
    op.view::<stablehlo::Transpose>().map(|it| it.permutation).or_else(builtin)
}

/// A function that applies `op` to arguments of these types, unless its regions in `source` use
/// other values.
fn isolate(source: &Body, op: &Op, types: Vec<Type>, ty: &Type) -> Option<Body> {
    let (mut body, types) = (Body::default(), types.into_iter());
    let block = body.add_block(types.clone().filter(|ty| *ty != Type::None));
    let mut arguments = body.arguments(block).to_vec().into_iter();
    let operand = |ty| if ty == Type::None { Some(body.add_value(ty)) } else { arguments.next() };
    let mut copy = op.with_operands(types.map(operand).collect::<Option<Vec<_>>>()?);
    let mut copier = Copier::new(source);
    copy.regions = op
        .regions
        .iter()
        .map(|&region| copier.copy_block(region, &mut body))
        .collect::<Option<_>>()?;
    Some(returning(body, copy, ty.clone()))
}

/// Ends `body` with `op`, and returns its one result.
fn returning(mut body: Body, op: Op, ty: Type) -> Body {
    let op = body.append(Body::ENTRY, op, [ty]);
    body.append(Body::ENTRY, func::Return { values: body[op].results.clone() }.into_op(), []);
    body
}
