//! Keeps LiteRT Micro from loading a model that it would misread.
//!
//! Micro reads only the first of a weight's scales. The form that it computes rightly would slow
//! every other runtime, so only `--target micro` gets that. But Micro loads a model whole or not at
//! all, and so one small op that it lacks turns a wrong result into a refusal.

use reknit_ir::{Body, OpId, Type};
use reknit_rewrite::{Editor, Env, RuleName};
use reknit_runtimes::{Node, Runtime, micro_loads};
use reknit_tensor::Tensor;

use crate::prelude::*;

/// The smallest float result `x` → `x · dequantize(1 in f16)`, which LiteRT Micro declines.
pub(super) const GUARD: RuleName = RuleName("make_micro_decline");

pub(super) fn run(editor: &mut Editor<'_>, _: &dyn Env) {
    let (body, uses) = (editor.body(), editor.uses());
    let is_misread = |id: &OpId| {
        Node::new(body, uses, &body[*id]).is_some_and(|it| Runtime::Micro.misreads(&it).is_some())
    };
    let Some(misread) = body.walk(Body::ENTRY).into_iter().find(is_misread) else { return };
    if !micro_loads(body, uses) {
        return;
    }
    let Some((anchor, value)) = smallest_float_result(editor) else { return };
    if !editor.try_begin(GUARD, [misread]) {
        return;
    }
    let users = editor.operand_uses(value);
    let cursor = editor.before(anchor);
    let input = cursor.build_constant(Tensor::splat(DType::F16, &[1], 1.0));
    let rhs = cursor.build(tfl::Dequantize { input }, Type::tensor(&[1], DType::F32));
    let mul = tfl::Mul { lhs: value, rhs, fused_activation_function: Activation::None };
    let product = cursor.build(mul, cursor.ty(value));
    for (user, at) in users {
        editor.set_operand(user, at, product);
    }
}

/// A computed value that is in use, and the op after its own. Weights must stay as they are, or the
/// delegates would no longer take their layers.
fn smallest_float_result(editor: &Editor<'_>) -> Option<(OpId, Value)> {
    let (body, uses) = (editor.body(), editor.uses());
    let is_weight = |op: &Op| {
        let source = op.operands.first().and_then(|&operand| uses.def(operand));
        [tfl::Dequantize::KIND, tfl::Densify::KIND].contains(&op.kind)
            && source
                .is_some_and(|id| tfl::is_tensor(&body[id]) || body[id].kind == tfl::Densify::KIND)
    };
    let computing =
        body.ops(Body::ENTRY).filter(|&id| tfl::is_operator(&body[id]) && !is_weight(&body[id]));
    let sized = |id: OpId| {
        let value = *body[id].results.first()?;
        let ranks = 1..=tfl::Mul::KIND.kernel.max_rank;
        let sizes = body[value].shape().filter(|sizes| ranks.contains(&sizes.len()))?;
        if body[value].dtype() != Some(DType::F32) || uses.users(value).is_empty() {
            return None;
        }
        let size = sizes.iter().fold(1, |all: usize, &size| all.saturating_mul(size));
        // The GPU and old releases broadcast only four axes.
        Some(((sizes.len() > 4, size), body.next(id)?, value))
    };
    let (_, anchor, value) = computing.filter_map(sized).min_by_key(|&(size, ..)| size)?;
    Some((anchor, value))
}
