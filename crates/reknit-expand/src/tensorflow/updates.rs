//! The ops that change variables in place. `resolve-tf-variables` knows only reads and assignments.

use reknit_ir::{Body, HandleKind, OpId, OpKind, Type, Values, own};
use reknit_rewrite::{Editor, Env, RuleName};

use super::{optimizers, prelude::*};

/// An op that updates or measures variables → reads of them, a pure op, and assignments of its results.
pub(super) const SPLIT: RuleName = RuleName("split_update");

/// The pure ops that scatter at index vectors.
const SCATTERS: [(&str, OpKind); 5] = [
    ("tf.ResourceScatterNdUpdate", tf::TensorScatterUpdate::KIND),
    ("tf.ResourceScatterNdAdd", tf::TensorScatterAdd::KIND),
    ("tf.ResourceScatterNdSub", tf::TensorScatterSub::KIND),
    ("tf.ResourceScatterNdMax", tf::TensorScatterMax::KIND),
    ("tf.ResourceScatterNdMin", tf::TensorScatterMin::KIND),
];

pub(super) fn split(editor: &mut Editor<'_>, _: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        if tf::is_expanded(editor.body()[id].kind) {
            split_op(editor, id);
        }
    }
}

fn split_op(editor: &mut Editor<'_>, id: OpId) -> Option<()> {
    let (body, op) = (editor.body(), editor.body()[id].clone());
    let count =
        op.operands.iter().take_while(|&&it| body[it].is_handle(HandleKind::Resource)).count();
    let (handles, others) = op.operands.split_at(count);
    let is_measure = op.kind.name == "tf.VariableShape" && count == 1 && op.results.len() == 1;
    let pure = match SCATTERS.iter().find(|it| it.0 == op.kind.name) {
        _ if is_measure => Op::plain(tf::Shape::KIND, []),
        _ if count == 0 || !op.results.is_empty() => return None,
        Some(&(_, kind)) if count == 1 && others.len() == 2 => Op::plain(kind, []),
        None if optimizers::knows(op.kind.name) => {
            let attributes = op.attrs.flattened();
            let update =
                own::Updated { inputs: Values::new(), op: op.kind.name.into(), attributes };
            reknit_ir::IntoOp::into_op(update)
        }
        _ => return None,
    };
    // A handle may not tell its type. That is the type of the gradient, or of a scatter's updates.
    let is_scatter = op.kind.name.contains("Scatter");
    let typical = if is_scatter { others.last() } else { others.first() };
    let untold = typical.and_then(|&it| body[it].element().cloned()).map(Type::unranked);
    let types = handles.iter().map(|&it| body[it].subtype().or(untold.as_ref()).cloned());
    let types: Vec<Type> = types.collect::<Option<_>>()?;
    let result_types = if is_measure { body.types(&op.results) } else { types.clone() };

    let builder = editor.try_begin_at(SPLIT, id)?;
    let read = |(&resource, ty)| builder.build(tf::ReadVariableOp { resource }, ty);
    let operands: Values =
        handles.iter().zip(types).map(read).chain(others.iter().copied()).collect();
    let results = builder.build_all(pure.with_operands(operands), result_types);
    for (&resource, &value) in handles.iter().zip(&results).filter(|_| !is_measure) {
        builder.build_effect(tf::AssignVariableOp { resource, value, validate_shape: false });
    }
    editor.replace(id, &results);
    Some(())
}
