//! Ops on element types that their kernels lack, by the op table's word.

use reknit_ir::{Computes, OpKind, Traits, Type, Values};
use reknit_rewrite::Replacement;
use reknit_runtimes::index_types;

use super::long;
use crate::{prelude::*, shared::expr::Expr};

pub(super) const RULES: &[Rule] =
    rules![widen_elements, move_doubles_as_bits, cast_indices, match_list_widths];

reknit_ir::families! {
    /// A builtin op that means the same on wider elements, and whose kernel lacks some.
    Widenable = |kind| {
        let reads_bytes = [tfl::Bitcast::KIND, tfl::Cast::KIND, tfl::Dequantize::KIND, tfl::Quantize::KIND];
        kind.is(Traits::PURE) && !kind.kernel.versions.is_empty() && !reads_bytes.contains(&kind)
    };
    /// A builtin op with an operand or a result that holds indices, sizes or axes.
    Indexed = |kind| {
        let holds_indices = |at| index_types(kind, at).or(kind.result_index_types(at)).is_some();
        kind.builtin.is_some() && (0..kind.operands.len()).any(holds_indices)
    };
}

/// The types that hold every value of `dtype`, from the narrowest. Integers stay integers, so that
/// the cast back wraps around as the op would have.
fn wider(dtype: DType) -> &'static [DType] {
    match dtype {
        DType::Bool | DType::I8 | DType::U8 | DType::I16 | DType::U16 => &[DType::I32, DType::I64],
        DType::I32 | DType::U32 => &[DType::I64],
        DType::F16 | DType::BF16 => &[DType::F32],
        _ => &[],
    }
}

fn takes(kind: OpKind, dtype: DType) -> bool {
    kind.kernel.version(&Type::Scalar(dtype.into())).is_some()
}

/// `op(x…)` → `cast(op(cast(x)…))`, through a type that the kernel takes.
fn widen_elements(cx: &Cx<'_>, op: Match<Widenable>) -> Rewrite {
    let deciding = op.kind.kernel.operand;
    let narrow = cx.dtype(*op.operands.get(deciding).ok_or(NoMatch)?)?;
    guard!(!takes(op.kind, narrow) && op.regions.is_empty() && !cx.has_proven_kernel(&op));
    let runs =
        |&&it: &&DType| takes(op.kind, it) || it == DType::I64 && long::KINDS.contains(&op.kind);
    let wide = *wider(narrow).iter().find(runs).ok_or(NoMatch)?;
    require!(takes(tfl::Cast::KIND, narrow), "LiteRT cannot cast `{narrow}`");

    let is_narrow = |value: Value| cx.ty(value).dtype() == Some(narrow);
    let is_condition = |at| at == 0 && deciding == 1 && narrow == DType::Bool;
    let operands = op.operands.iter().enumerate().map(|(at, &operand)| {
        if is_narrow(operand) && !is_condition(at) { cx.cast(operand, wide) } else { operand }
    });
    let compares = matches!(op.kind.computes, Some(Computes::Compare(_)));
    let holds_elements = |result: Value| is_narrow(result) && !compares;
    let ty =
        |&it: &Value| if holds_elements(it) { cx.ty(it).with_element(wide) } else { cx.ty(it) };
    let results = cx.build_all(op.with_operands(operands), op.results.iter().map(ty));
    let narrowed = |(new, &old)| if holds_elements(old) { cx.cast(new, narrow) } else { new };
    Ok(Replacement(results.into_iter().zip(&op.results).map(narrowed).collect::<Values>()))
}

/// An op that only moves `f64` → the same on their bits, as `i64`.
fn move_doubles_as_bits(cx: &Cx<'_>, op: Match<Widenable>) -> Rewrite {
    guard!(
        op.kind.is(Traits::MOVES) && op.results.len() == 1 && cx.dtype(op.result)? == DType::F64
    );
    guard!(!takes(op.kind, DType::F64) && takes(op.kind, DType::I64) && !cx.has_proven_kernel(&op));
    let bits = Expr::new(cx, op.operands[0]).bitcast(DType::I64);
    let moved = cx.build(op.with_operand(0, bits.value), cx.ty(op.result).with_element(DType::I64));
    replace(bits.with(moved).bitcast(DType::F64).value)
}

/// Indices, sizes or axes of a type that the kernel does not read or write → casts around the op.
fn cast_indices(cx: &Cx<'_>, op: Match<Indexed>) -> Rewrite {
    let needed = |value: Value, listed: Option<&[DType]>| {
        let dtype = cx.dtype(value).ok().filter(|it| !it.is_float() && *it != DType::Bool)?;
        let listed = listed.filter(|listed| !listed.contains(&dtype))?;
        let is_short = dtype.bits() < 32 && listed.contains(&DType::I32);
        if is_short { Some(DType::I32) } else { listed.last().copied() }
    };
    let for_operand = |at: usize| needed(op.operands[at], index_types(op.kind, at));
    let for_result = |at: usize| needed(op.results[at], op.kind.result_index_types(at));
    let (operands, results) = (0..op.operands.len(), 0..op.results.len());
    guard!(
        operands.clone().any(|at| for_operand(at).is_some())
            || results.clone().any(|at| for_result(at).is_some())
    );
    guard!(!cx.has_proven_kernel(&op));

    let operand = |at: usize| match for_operand(at) {
        Some(dtype) => saturating_cast(cx, op.operands[at], dtype),
        None => op.operands[at],
    };
    let result_type = |at: usize| {
        let ty = cx.ty(op.results[at]);
        for_result(at).map_or(ty.clone(), |dtype| ty.with_element(dtype))
    };
    let built = cx.build_all(op.with_operands(operands.map(operand)), results.map(result_type));
    let restore = |(new, &old)| cx.dtype(old).map_or(new, |dtype| cx.cast(new, dtype));
    Ok(Replacement(built.into_iter().zip(&op.results).map(restore).collect::<Values>()))
}

/// An index that is out of every range stays so, as does the greatest `i64` as the end of a slice.
fn saturating_cast(cx: &Cx<'_>, indices: Value, dtype: DType) -> Value {
    let indices = Expr::new(cx, indices);
    if indices.dtype().bits() < 32 || dtype != DType::I32 {
        return indices.cast(dtype).value;
    }
    let long = indices.cast(DType::I64);
    long.max(i64::from(i32::MIN)).min(i64::from(i32::MAX)).cast(dtype).value
}

/// A `slice` whose two lists differ in width → one where they agree, as its kernel presumes.
fn match_list_widths(cx: &Cx<'_>, op: Match<tfl::Slice>) -> Rewrite {
    let dtype = cx.dtype(op.begin)?;
    guard!(cx.dtype(op.size)? != dtype);
    replace(cx.build(tfl::Slice { size: cx.cast(op.size, dtype), ..op.view }, cx.ty(op.result)))
}
