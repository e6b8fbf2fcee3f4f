//! The loops and branches that name their functions.

use reknit_ir::{BlockId, Body, IntoOp, OpId, OpKind, Symbol, Type, Values, func, tf};
use reknit_rewrite::{Editor, Env, RuleName};

use crate::{cleanup::inline, prelude::*};

pub(super) const RULES: &[Rule] = rules![lower_to_bool];

/// TensorFlow's `While`, `If` or `Case` → `while`, `if` or `case`.
pub const CONVERT: RuleName = RuleName("convert_control_flow");

const LOOPS: [OpKind; 2] = [tf::While::KIND, tf::WhileRegion::KIND];
const IFS: [OpKind; 2] = [tf::If::KIND, tf::IfRegion::KIND];
const CASES: [OpKind; 2] = [tf::Case::KIND, tf::CaseRegion::KIND];

pub(super) fn convert(editor: &mut Editor<'_>, env: &dyn Env) {
    for id in editor.ops_of(&[LOOPS, IFS, CASES].concat()) {
        let op = editor.body()[id].clone();
        let Some(callees) = callees(&op, env) else { continue };
        if !editor.try_begin(CONVERT, [id]) {
            continue;
        }
        let (is_loop, mut regions) = (LOOPS.contains(&op.kind), op.regions.clone());
        for (symbol, callee) in &callees {
            let given = (!is_loop).then(|| &op.operands[1..]);
            regions.push(calling(editor, symbol, callee, given));
        }
        let new = if is_loop {
            editor.change_results(regions[0], |builder, values| {
                values.iter().take(1).map(|&it| condition(builder, it)).collect()
            });
            builtin_loop(&op)
        } else if IFS.contains(&op.kind) {
            tfl::If { cond: condition(&editor.before(id), op.operands[0]) }.into_op()
        } else {
            regions.iter().for_each(|&it| editor.change_results(it, |_, values| values));
            hlo::Case { index: op.operands[0] }.into_op()
        };
        editor.replace_op(id, Op { regions, ..new });
    }
    inline::run(editor, env);
}

/// The functions of `op`, if all have bodies.
pub fn callees(op: &Op, env: &dyn Env) -> Option<Vec<(Symbol, std::sync::Arc<Body>)>> {
    let with_body = |it: tf::Invocation<'_>| Some((it.callee.clone(), env.callee(&it.callee)?));
    tf::invocations(op).into_iter().map(with_body).collect()
}

pub fn is_stateless(op: &Op) -> bool {
    op.attrs.get("is_stateless").and_then(|it| it.to_int()) == Some(1)
}

pub fn builtin_loop(op: &Op) -> Op {
    tfl::While { input: op.operands.clone(), is_stateless: is_stateless(op) }.into_op()
}

/// A region that calls a function on `given`, or else on its own arguments.
pub fn calling(
    editor: &mut Editor<'_>,
    symbol: &Symbol,
    callee: &Body,
    given: Option<&[Value]>,
) -> BlockId {
    let parameters = callee.arguments(Body::ENTRY);
    editor.build_region(callee.types(given.map_or(parameters, |_| &[])), |builder, own| {
        let call =
            func::Call { arguments: given.map_or(own, Values::from), callee: symbol.clone() };
        builder.build_all(call, callee.types(callee.results(Body::ENTRY)))
    })
}

fn condition(builder: &impl Builder, input: Value) -> Value {
    let truth = Type::tensor(&[], DType::Bool);
    if builder.ty(input) == truth { input } else { builder.build(tf::ToBool { input }, truth) }
}

/// `ToBool(x)` → `x ≠ 0` for a scalar, and else whether `x` has elements.
fn lower_to_bool(cx: &Cx<'_>, op: Match<tf::ToBool>) -> Rewrite {
    let (sizes, truth) = (cx.sizes(op.input)?, cx.ty(op.result));
    if !sizes.is_empty() {
        let has_elements = u8::from(count(&cx.shape(op.input)?) > 0).into();
        return replace(cx.scalar(op.result, has_elements)?);
    }
    replace(match cx.dtype(op.input)? {
        DType::Bool => op.input,
        _ => cx.build(tfl::NotEqual { lhs: op.input, rhs: cx.scalar(op.input, 0.0)? }, truth),
    })
}

/// Which of its `branches` a conditional of any dialect takes, if its operand is a constant.
pub fn known_branch(editor: &Editor<'_>, id: OpId, branches: usize) -> Option<usize> {
    let op = &editor.body()[id];
    let value =
        editor.constant(op.operands[0]).filter(|it| it.shape().is_empty())?.splat_value()?;
    let last = branches.checked_sub(1)?;
    Some(match CASES.contains(&op.kind) || op.kind == hlo::Case::KIND {
        true if value < 0.0 => last,
        true => (value as usize).min(last),
        false => usize::from(value == 0.0),
    })
}
