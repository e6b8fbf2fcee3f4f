//! The functions of scalars that reductions, sorts and scatters hold, applied to whole tensors.

use std::sync::Arc;

use reknit_ir::{Attr, BlockId, Body, OpId, Traits, Values};
use rustc_hash::FxHashMap;

use crate::{prelude::*, shared::dynamic};

/// The function that an op with one result applies, if it is a single commutative op.
pub(super) fn function(cx: &Cx<'_>, op: OpId) -> Attempt<BinaryFn> {
    let op = &cx.body()[op];
    guard!(op.results.len() == 1);
    let function = hlo::reducer(cx.body(), op.regions[0]).ok_or(NoMatch)?;
    Ok(on_truth_values(function, cx.ty(op.results[0]).dtype()))
}

/// The one function that a custom call has in the place of a region.
pub(super) fn called(cx: &Cx<'_>, op: &hlo::CustomCall) -> Attempt<Arc<Body>> {
    let Some([Attr::Symbol(function)]) = op.called_computations.as_ref().and_then(Attr::as_array)
    else {
        return Err(NoMatch);
    };
    cx.callee(function).ok_or_else(|| blocked!("its function has no body"))
}

/// The logical function that arithmetic on truth values comes to.
pub(super) fn on_truth_values(function: BinaryFn, dtype: Option<DType>) -> BinaryFn {
    match (function, dtype) {
        (BinaryFn::Add | BinaryFn::Max, Some(DType::Bool)) => BinaryFn::Or,
        (BinaryFn::Mul | BinaryFn::Min, Some(DType::Bool)) => BinaryFn::And,
        _ => function,
    }
}

/// The results of `region` for each element of `arguments`, which have one shape.
pub(super) fn apply(cx: &Cx<'_>, region: BlockId, arguments: &[Value]) -> Attempt<Values> {
    evaluate(cx, region, arguments, cx.body().results(region))
}

/// The `wanted` values of `region` for each element of `arguments`.
/// The copies of its ops are converted like any others.
pub(super) fn evaluate(
    cx: &Cx<'_>,
    region: BlockId,
    arguments: &[Value],
    wanted: &[Value],
) -> Attempt<Values> {
    evaluate_in(cx, cx.body(), region, arguments, wanted)
}

/// [`evaluate`] for a block of `body`, which may also be that of another function.
pub(super) fn evaluate_in(
    cx: &Cx<'_>,
    body: &Body,
    region: BlockId,
    arguments: &[Value],
    wanted: &[Value],
) -> Attempt<Values> {
    let parameters = body.arguments(region);
    let is_scalar = |value: &Value| body[*value].shape() == Some(&[]);
    let agree =
        |(&a, &b): (&Value, &Value)| cx.ty(a).element() == body[b].element() && is_scalar(&b);
    require!(
        parameters.len() == arguments.len() && arguments.iter().zip(parameters).all(agree),
        "its region does not take one element of each operand"
    );
    let (like, mut copies) = (*arguments.first().ok_or(NoMatch)?, FxHashMap::default());
    copies.extend(parameters.iter().copied().zip(arguments.iter().copied()));
    let (sizes, mut copy) = (cx.sizes(like)?, |value: Value, new: Option<Value>| {
        *copies
            .entry(value)
            .or_insert_with(|| new.unwrap_or_else(|| dynamic::broadcast_like(cx, value, like)))
    });
    for op in body.ops(region).map(|id| &body[id]).filter(|op| !op.kind.is(Traits::TERMINATOR)) {
        if let Some(constant) = op.constant().filter(|it| it.shape().is_empty()) {
            let repeated = dynamic::broadcast_like(cx, cx.build_constant(constant.clone()), like);
            copy(op.results[0], Some(repeated));
            continue;
        }
        let is_pointwise = op.kind.is(Traits::ELEMENTWISE)
            || [hlo::Select::KIND, hlo::Clamp::KIND, hlo::BitcastConvert::KIND].contains(&op.kind);
        require!(
            (is_pointwise || op.kind.is(Traits::MOVES))
                && op.operands.iter().chain(&op.results).all(is_scalar),
            "its region has a `{}`, which does not work on single elements",
            op.kind
        );
        let operands: Values = op.operands.iter().map(|&it| copy(it, None)).collect();
        let new = match is_pointwise {
            true => cx.build(op.with_operands(operands), body[op.results[0]].with_shape(&sizes)),
            false => operands[0],
        };
        copy(op.results[0], Some(new));
    }
    require!(wanted.iter().all(is_scalar), "its region does not give single elements");
    Ok(wanted.iter().map(|&it| copy(it, None)).collect())
}

/// `region(a…, b…)`, which must give values like `a`.
pub(super) fn combine(cx: &Cx<'_>, region: BlockId, a: &[Value], b: &[Value]) -> Attempt<Values> {
    let results = apply(cx, region, &[a, b].concat())?;
    let types = |values: &[Value]| values.iter().map(|&it| cx.ty(it)).collect::<Vec<_>>();
    require!(types(&results) == types(a), "its region gives values of other types than it takes");
    Ok(results)
}

/// `region(inits…, totals…)`, for scalar `inits`.
pub(super) fn start_with(
    cx: &Cx<'_>,
    region: BlockId,
    inits: &[Value],
    totals: &[Value],
) -> Attempt<Values> {
    let inits = each(inits, |init| Ok(dynamic::broadcast_like(cx, init, totals[0])))?;
    combine(cx, region, &inits, totals)
}

pub(super) fn each(values: &[Value], f: impl FnMut(Value) -> Attempt<Value>) -> Attempt<Values> {
    values.iter().copied().map(f).collect()
}
