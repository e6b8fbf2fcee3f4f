//! Constant folding: when an op on constants becomes a constant, and whether at once or lazily.

use reknit_ir::{
    Body, Computes, Constant, Copier, IntoOp, Op, OpId, OpKind, Recipe, Source, Traits, Type,
    Value, are_compatible, check_fit, func, interfaces::Affine, stablehlo, tf, tfl,
};
use reknit_tensor::{BinaryFn, DType, Dims, dims, shape};

use crate::{Attempt, Builder, Cx, Miss, guard};

/// Literals up to this many elements are computed at once, so that rules can read the result.
const MAX_EAGER: usize = 1 << 10;
/// A fold may make a constant larger than its operands only up to this many elements.
const MAX_GROWN: usize = 1 << 20;
/// The same for a repeat of integers, which are mostly indices on their way to another fold.
const MAX_REPEATED_INTS: usize = 1 << 16;
/// A kernel may expand a splat, which takes no room in the file, up to this many elements.
const MAX_EXPANDED: usize = 1 << 26;
/// Recipes are evaluated and dropped recursively.
const MAX_DEPTH: u32 = 200;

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
    guard!(eagerness == Eagerness::Insistent || !is_left_alone(op, ty));
    let ty = &match ty.static_shape() {
        Some(_) => ty.clone(),
        None => static_type(op, ty, &operands).ok_or(Miss::NoMatch)?,
    };
    let (dtype, shape) = ty.storage().zip(ty.static_shape()).ok_or(Miss::NoMatch)?;
    guard!(!op.kind.is(Traits::MOVES) || !operands.is_empty());
    guard!(
        reknit_eval::has_kernel(cx.body, op) && operands.iter().all(|it| it.depth() < MAX_DEPTH)
    );

    let (count, moves) = (shape::count(shape), op.kind.is(Traits::MOVES));
    let is_splat = |constant: &Constant| constant.splat_value().is_some();
    // Weights in `f16` are dequantized at run time too, which keeps the file small.
    let is_quantized = op.kind == tfl::Dequantize::KIND
        || ty.quantization().is_some()
        || op.operands.iter().any(|&it| cx.ty(it).quantization().is_some());
    let stays_splat = match moves {
        true => {
            is_splat(&operands[0]) && (op.kind.is(Traits::REPEATS) || count <= operands[0].count())
        }
        false => op.kind.is(Traits::ELEMENTWISE) && !is_quantized && operands.iter().all(is_splat),
    };
    guard!(moves || !is_quantized || eagerness == Eagerness::Insistent);
    if !stays_splat {
        let is_repeat = op.kind.is(Traits::REPEATS) && eagerness == Eagerness::Usual;
        let limit = match (is_repeat, dtype.is_float() || is_quantized) {
            (false, _) => MAX_GROWN,
            (true, false) => MAX_REPEATED_INTS,
            (true, true) => 0,
        };
        let largest = if is_repeat {
            operands[0].count()
        } else {
            operands.iter().map(Constant::count).sum()
        };
        guard!(count <= largest.max(limit));
        guard!(operands.iter().all(|it| !is_splat(it) || it.count() <= MAX_EXPANDED));
    }

    if let Some(permutation) = permutation(cx, op)
        && operands[0].literal().is_none()
        && *shape == *shape::pick(operands[0].shape(), &permutation)
    {
        return Ok(transposed(&operands[0], permutation));
    }
    let body = isolate(cx, op, ty, &operands).filter(can_run).ok_or(Miss::NoMatch)?;
    let is_small = count <= MAX_EAGER && operands.iter().all(|it| it.count() <= MAX_EAGER);
    let literals: Option<Vec<_>> = operands.iter().map(|it| it.literal().cloned()).collect();
    match literals.filter(|_| stays_splat || is_small && !is_quantized) {
        Some(literals) => {
            let mut results = reknit_eval::run(&body, literals, &reknit_eval::Literals)
                .map_err(|_| Miss::NoMatch)?;
            Ok(results.remove(0).into())
        }
        None => Ok(Constant::new(dtype, shape, Source::Recipe(Recipe { body, operands }))),
    }
}

/// Upstream's passes do not fold these, and their rules count on finding them.
fn is_left_alone(op: &Op, ty: &Type) -> bool {
    use tfl::*;
    #[rustfmt::skip]
    const KINDS: &[OpKind] = &[
        AddN::KIND, ArgMax::KIND, ArgMin::KIND, DepthToSpace::KIND, Elu::KIND, ExpandDims::KIND,
        Fill::KIND, FloorDiv::KIND, FloorMod::KIND, L2Normalization::KIND, LeakyRelu::KIND,
        LogSoftmax::KIND, MirrorPad::KIND, OneHot::KIND, PRelu::KIND, Pack::KIND,
        ResizeBilinear::KIND, ResizeNearestNeighbor::KIND, SpaceToDepth::KIND, Squeeze::KIND,
        Tile::KIND, DynamicUpdateSlice::KIND, TransposeConv::KIND, ZerosLike::KIND,
    ];
    // Folded, a weight would lose its scales.
    if tf::FAKE_QUANTS.contains(&op.kind) {
        return true;
    }
    let is_function = matches!(op.kind.computes, Some(Computes::Unary(_)));
    op.kind.builtin.is_some()
        && (KINDS.contains(&op.kind) || is_function && ty.dtype() == Some(DType::F64))
}

/// The type that a result with dynamic sizes has for these operands.
fn static_type(op: &Op, ty: &Type, operands: &[Constant]) -> Option<Type> {
    let kind = op.kind.twin.unwrap_or(op.kind);
    let shape = match operands {
        _ if op.kind.is(Traits::ELEMENTWISE) => {
            operands.iter().try_fold(Dims::new(), |all, one| shape::broadcast(&all, one.shape()))?
        }
        [input, sizes] if kind == tfl::Reshape::KIND => {
            let shape = tfl::reshaped(&sizes.to_ints()?, Some(input.count())).ok()?;
            (shape::count(&shape) == input.count()).then_some(shape)?
        }
        [input, axes] if kind == tfl::Transpose::KIND => {
            shape::pick(input.shape(), &shape::axes(&axes.to_ints()?, input.shape().len())?)
        }
        [start, limit, delta] if kind == tfl::Range::KIND => {
            // The kernel counts the steps in the type of the operands.
            let span = limit.literal()?.binary(BinaryFn::Sub, start.literal()?).ok()?;
            let steps = match span.dtype().is_float() {
                true => span.binary(BinaryFn::Div, delta.literal()?).ok()?.splat_value()?,
                false => span.splat_value()? / delta.splat_value()?,
            };
            (0.0..=MAX_GROWN as f64).contains(&steps).then(|| dims![steps.ceil() as usize])?
        }
        _ => return None,
    };
    Some(ty.with_shape(&shape)).filter(|exact| are_compatible(exact, ty))
}

/// Whether the kernel takes the one op of `body`. A lazy fold would find out too late.
fn can_run(body: &Body) -> bool {
    let op = &body[body.ops(Body::ENTRY).next().unwrap_or(OpId::new(0))];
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

fn permutation(cx: &Cx<'_>, op: &Op) -> Option<Dims> {
    let builtin = || cx.permutation(&tf::twin(op).as_ref().unwrap_or(op).view()?).ok();
    op.view::<stablehlo::Transpose>().map(|it| it.permutation).or_else(builtin)
}

/// Exporters transpose weights that LiteRT wants as they were, so two transposes become one or none.
fn transposed(constant: &Constant, permutation: Dims) -> Constant {
    if shape::is_identity(&permutation) {
        return constant.clone();
    }
    if let Source::Recipe(Recipe { body, operands }) = constant.source()
        && let Some(inner) = body[OpId::new(0)].view::<stablehlo::Transpose>()
    {
        return transposed(&operands[0], shape::pick(&inner.permutation, &permutation));
    }
    let (dtype, shape) = (constant.dtype(), shape::pick(constant.shape(), &permutation));
    let mut body = Body::default();
    let block = body.add_block([constant.ty()]);
    let op = stablehlo::Transpose { operand: body.arguments(block)[0], permutation };
    let body = returning(body, op.into_op(), Type::tensor(&shape, dtype));
    Constant::new(dtype, &shape, Source::Recipe(Recipe { body, operands: vec![constant.clone()] }))
}

/// A function that applies `op` to its arguments, unless its regions use other values.
fn isolate(cx: &Cx<'_>, op: &Op, ty: &Type, constants: &[Constant]) -> Option<Body> {
    let (mut body, mut constants) = (Body::default(), constants.iter());
    let exact = |&operand| match cx.ty(operand) {
        Type::None => Some(Type::None),
        // Values of another type than their op says, or of an opaque one, would be misread.
        ty => constants
            .next()
            .filter(|it| ty.storage() == Some(it.dtype()))
            .map(|it| ty.with_shape(it.shape())),
    };
    let types = op.operands.iter().map(exact).collect::<Option<Vec<_>>>()?.into_iter();
    let block = body.add_block(types.clone().filter(|ty| *ty != Type::None));
    let mut arguments = body.arguments(block).to_vec().into_iter();
    let operand = |ty| if ty == Type::None { Some(body.add_value(ty)) } else { arguments.next() };
    let mut copy = op.with_operands(types.map(operand).collect::<Option<Vec<_>>>()?);
    let mut copier = Copier::new(cx.body);
    copy.regions = op
        .regions
        .iter()
        .map(|&region| copier.copy_block(region, &mut body))
        .collect::<Option<_>>()?;
    Some(returning(body, copy, ty.clone()))
}

fn returning(mut body: Body, op: Op, ty: Type) -> Body {
    let op = body.append(Body::ENTRY, op, [ty]);
    body.append(Body::ENTRY, func::Return { values: body[op].results.clone() }.into_op(), []);
    body
}
