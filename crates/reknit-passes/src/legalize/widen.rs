//! Ops on element types that their kernels lack, by the op table's word.

use reknit_ir::{Computes, OpKind, Traits, Type, Values};
use reknit_rewrite::Replacement;

use super::long;
use crate::prelude::*;

pub(crate) const RULES: &[Rule] = rules![widen_elements, match_list_widths];

reknit_ir::families! {
    /// A builtin op that means the same on wider elements, and whose kernel lacks some.
    Widenable = |kind| {
        let reads_bytes = [tfl::Bitcast::KIND, tfl::Cast::KIND, tfl::Dequantize::KIND, tfl::Quantize::KIND];
        kind.is(Traits::PURE) && !kind.kernel.versions.is_empty() && !reads_bytes.contains(&kind)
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
    guard!(!takes(op.kind, narrow) && op.regions.is_empty() && !cx.is_flatbuffer());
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

/// A `slice` whose two lists differ in width → one where they agree, as its kernel presumes.
fn match_list_widths(cx: &Cx<'_>, op: Match<tfl::Slice>) -> Rewrite {
    let dtype = cx.dtype(op.begin)?;
    guard!(cx.dtype(op.size)? != dtype);
    replace(cx.build(tfl::Slice { size: cx.cast(op.size, dtype), ..op.view }, cx.ty(op.result)))
}
