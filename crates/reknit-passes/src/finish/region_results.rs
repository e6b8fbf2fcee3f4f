//! Results of regions that LiteRT would overwrite or leave unset.

use reknit_ir::{BlockId, Body, DYNAMIC, OpKind, Type, strings};
use reknit_rewrite::{Editor, Env, RuleName};
use reknit_runtimes::{Node, xnnpack};

use crate::prelude::*;

/// A result that its region does not compute for that place alone → a copy of it.
pub(super) const COPY: RuleName = RuleName("copy_region_result");

/// LiteRT lets a subgraph's inputs and outputs share memory with those of its op. A loop that swaps
/// two values would then overwrite one, so such a result needs a tensor of its own. So does a
/// constant that XNNPACK unpacks, even among the results of the model.
pub(super) fn copy_results(editor: &mut Editor<'_>, _: &dyn Env) {
    copy_unless(editor, Body::ENTRY, is_written);
    if editor.body().block_count() == 1 {
        return;
    }
    for id in editor.body().walk(Body::ENTRY) {
        let Op { kind, regions, .. } = &editor.body()[id];
        let is_loop = *kind == tfl::While::KIND;
        if is_loop || *kind == tfl::If::KIND {
            for region in regions.clone().into_iter().skip(is_loop.into()) {
                copy_unless(editor, region, is_own);
            }
        }
    }
}

/// Copies each result of `region` that is not fit to be one as it is.
fn copy_unless(
    editor: &mut Editor<'_>,
    region: BlockId,
    is_fit: fn(&Editor<'_>, BlockId, usize) -> bool,
) {
    let Some(old) = editor.body().terminator(region) else { return };
    let mut values = editor.body()[old].operands.clone();
    let copies: Vec<_> = (0..values.len())
        .filter(|&at| !is_fit(editor, region, at))
        .filter_map(|at| Some((at, copier(&editor.body()[values[at]])?)))
        .collect();
    if copies.is_empty() || !editor.allows(COPY) {
        return;
    }
    editor.begin(COPY, [old]);
    for (at, kind) in copies {
        let cursor = editor.before(old);
        let (input, ty) = (values[at], cursor.ty(values[at]));
        let mut operands = vec![input];
        if kind == tfl::Reshape::KIND {
            let rank = ty.shape().map_or(DYNAMIC, <[_]>::len);
            let measured = || cursor.build(tfl::Shape { input }, Type::tensor(&[rank], DType::I32));
            operands.push(ty.static_shape().map_or_else(measured, |sizes| cursor.dims(sizes)));
        }
        values[at] = cursor.build_plain(kind, &operands, ty);
    }
    editor.replace_op(old, editor.body()[old].with_operands(values));
}

/// An op that copies a tensor of any shape. Only for strings does it need another operand.
fn copier(ty: &Type) -> Option<OpKind> {
    if strings::is_string(ty) {
        return Some(tfl::Reshape::KIND);
    }
    [tfl::Cast::KIND, tfl::Bitcast::KIND].into_iter().find(|it| it.kernel.version(ty).is_some())
}

/// Whether a result of `region` is computed there for that place alone, or stays in its place.
fn is_own(editor: &Editor<'_>, region: BlockId, at: usize) -> bool {
    let (body, results) = (editor.body(), editor.body().results(region));
    let value = results[at];
    let is_computed = editor.uses().def(value).is_some_and(|it| body.block_of(it) == Some(region));
    body.arguments(region).get(at) == Some(&value)
        || is_computed && !results[..at].contains(&value) && is_written(editor, region, at)
}

/// Whether every runtime runs the op that gives a result of `region`, if an op gives it.
fn is_written(editor: &Editor<'_>, region: BlockId, at: usize) -> bool {
    let (body, uses) = (editor.body(), editor.uses());
    let node = uses.def(body.results(region)[at]).and_then(|id| Node::new(body, uses, &body[id]));
    !node.is_some_and(|node| xnnpack::is_left_unwritten(&node))
}
