//! The way back from a builtin op to TensorFlow's. Whether a kernel takes an op's types and ranks is known
//! only after all the passes that widen types and join axes.

use reknit_ir::{Attrs, IntoOp, OpId, OpKind};
use reknit_rewrite::{Editor, Env};

use super::{AS_SELECT, select};
use crate::prelude::*;

/// Puts TensorFlow's op in the place of a builtin one that no kernel of LiteRT takes.
pub(super) fn restore_if_lacking(editor: &mut Editor<'_>, env: &dyn Env, id: OpId) -> Option<()> {
    let (body, op) = (editor.body(), editor.body()[id].clone());
    op.kind.builtin?;
    let is_quantized =
        op.operands.iter().chain(&op.results).any(|&it| body[it].quantization().is_some());
    if is_quantized
        || reknit_runtimes::check_kernel(body, &op).is_ok()
        || env.has_proven_kernel(body, &op)
    {
        return None;
    }
    // These two have as an attribute what TensorFlow's ops have as their last operand.
    let (original, axis) = if let Some(tfl::Gather { axis, batch_dims, .. }) = op.view() {
        (
            Op::plain(tf::GatherV2::KIND, op.operands.clone())
                .with_attr("batch_dims", i64::from(batch_dims)),
            Some(axis),
        )
    } else if let Some(tfl::Concatenation {
        axis,
        fused_activation_function: Activation::None,
        ..
    }) = op.view()
    {
        (Op::plain(tf::ConcatV2::KIND, op.operands.clone()), Some(axis))
    } else {
        (with_twin(&op)?, None)
    };
    let builder = editor.try_begin_at(AS_SELECT, id)?;
    let axis = axis.map(|axis| builder.i32s(&[], [axis.into()]));
    editor
        .replace_op(id, original.with_operands(op.operands.iter().copied().chain(axis)).into_op());
    Some(())
}

/// An op of TensorFlow whose twin is `builtin`, with all its settings.
fn with_twin(builtin: &Op) -> Option<Op> {
    // The first `BatchMatMul` does not broadcast.
    let is_candidate =
        |kind: &OpKind| kind.twin == Some(builtin.kind) && *kind != tf::BatchMatMul::KIND;
    OpKind::all().filter(is_candidate).find_map(|kind| {
        select::signature(kind.name.strip_prefix("tf.")?)?;
        let attrs: Attrs =
            builtin.attrs.iter().filter(|(name, _)| kind.has_attr(name)).cloned().collect();
        let original = Op { kind, attrs, ..builtin.clone() };
        let twin = tf::twin(&original)?;
        let is_same =
            builtin.kind.attrs.iter().all(|it| twin.setting(it.name) == builtin.setting(it.name));
        is_same.then_some(original)
    })
}
