//! From ONNX to builtin ops. Where a job is hard in general, a lowering builds the StableHLO op, and
//! leaves the rest to `convert-hlo`.
//!
//! Each file has a table of ops by their names, which start with their domain unless that is ONNX's own.
//! A lowering reads its operands and attributes from a [`Node`], and writes a formula on [`Expr`]s. What
//! other frontends lower alike is in `reknit-layers`; here is only what ONNX's attributes mean.
//!
//! ONNX has no inference of types here: a result's type is that of its formula. So an op waits until
//! those before it are lowered, and the pass cannot run on segments.

mod activations;
mod arithmetic;
mod attention;
mod control;
mod creation;
mod indexing;
mod movement;
mod node;
mod norms;
mod products;
mod quantized;
mod recurrent;
mod reductions;
mod resizing;
mod rotary;
mod sequences;
mod signals;
mod sizes;
mod vision;
mod windows;

use std::sync::LazyLock;

use reknit_ir::{Body, Values, onnx};
use reknit_passes::{prelude::*, shared::expr::Expr};
use reknit_rewrite::{Action, Editor, Env, Pass, Replacement};
use rustc_hash::FxHashMap;

use self::node::Node;
pub use self::{quantized::idioms::FIND_ONNX_QUANTIZATION, recurrent::KEEP_LOOPS};

pub static CONVERT_ONNX: Pass = Pass {
    name: "convert-onnx",
    summary: "Replaces ONNX's ops by builtin and StableHLO ops, and so finds the type of each value.",
    action: Action::Both(fix_inputs, &[rules![lower_onnx_op]]),
    options: &[&KEEP_LOOPS],
    converts: &["onnx"],
    ..Pass::PLAIN
};

/// What lowerings are written with.
mod prelude {
    pub(super) use reknit_ir::SmolStr;
    pub(super) use reknit_layers::lowerings;
    pub(super) use reknit_passes::{
        prelude::*,
        shared::expr::{Expr, Size},
    };

    pub(super) use super::{Table, node::Node};
}

/// Gives the results of an op. It may give more than the op has, and may leave out last ones that are unused.
type Lowering = for<'a> fn(&Node<'a>) -> Attempt<Vec<Expr<'a>>>;
type Table = reknit_layers::tables::Table<Lowering>;

static LOWERINGS: LazyLock<FxHashMap<&str, Lowering>> = LazyLock::new(|| {
    reknit_layers::tables::by_name(&[
        activations::TABLE,
        arithmetic::TABLE,
        attention::TABLE,
        control::TABLE,
        creation::TABLE,
        indexing::TABLE,
        movement::TABLE,
        norms::TABLE,
        products::TABLE,
        quantized::TABLE,
        recurrent::TABLE,
        reductions::TABLE,
        resizing::TABLE,
        rotary::TABLE,
        sequences::TABLE,
        signals::TABLE,
        vision::TABLE,
        windows::TABLE,
    ])
});

/// The names of all the ops that convert, in order.
pub fn lowered_ops() -> Vec<&'static str> {
    let others = quantized::idioms::integer_ops().chain(sequences::MAKERS).chain(["Constant"]);
    let mut names: Vec<_> = LOWERINGS.keys().copied().chain(others).collect();
    names.sort_unstable();
    names.retain(|&name| name != quantized::ROUND);
    names
}

reknit_ir::families! {
    /// Any op of ONNX.
    OnnxOp = |kind| kind.name.starts_with(onnx::PREFIX) && kind != onnx::Yield::KIND;
}

/// The name of `op` in the tables, or nothing if it is of another dialect.
fn name_of(op: &Op) -> &'static str {
    op.kind.name.strip_prefix(onnx::PREFIX).unwrap_or("")
}

/// Gives the inputs the shapes that the user has fixed, from which all others then follow.
fn fix_inputs(editor: &mut Editor<'_>, env: &dyn Env) {
    for (at, sizes) in env.input_shapes() {
        let input = editor.body().arguments(Body::ENTRY)[at];
        editor.retype(input, editor.body()[input].with_shape(&sizes));
    }
}

/// An op of ONNX → the formula that its table gives.
fn lower_onnx_op(cx: &Cx<'_>, op: Match<OnnxOp>) -> Rewrite {
    lowering(&op)?;
    guard!(cx.body().pending_inputs(op.id).all(|value| sequences::is_ready(cx, value)));
    let results = lower(Node::new(cx, op.view.0, FxHashMap::default()))?;
    cx.verify_draft()?;
    Ok(Replacement(results))
}

fn lowering(op: &Op) -> Attempt<Lowering> {
    match LOWERINGS.get(name_of(op)) {
        Some(&lowering) => Ok(lowering),
        None if sequences::MAKERS.contains(&name_of(op)) => Err(blocked!("{}", sequences::LIMITS)),
        None if name_of(op).starts_with("com.microsoft.nchwc.") => Err(blocked!(
            "ONNX Runtime made it for one kind of processor; have it optimize at a lower level, or not at all"
        )),
        None => Err(blocked!("reknit has no conversion for this op")),
    }
}

fn lower(node: Node<'_>) -> Attempt<Values> {
    let mut results = lowering(&node.op)?(&node).map_err(|miss| match miss {
        NoMatch => blocked!("its operands do not fit together"),
        blocked => blocked,
    })?;
    node.require_all_read()?;
    let first = *results.first().ok_or_else(|| blocked!("it gives no result"))?;
    if let Some(at) = (results.len()..node.op.results.len()).find(|&at| node.is_used(at)) {
        return Err(blocked!("reknit has no conversion for its output #{at}"));
    }
    results.resize(node.op.results.len(), first);
    results.into_iter().map(sizes::settled).collect()
}
