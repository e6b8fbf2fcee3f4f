//! What each op on an array does with its variable.

use reknit_ir::{HandleKind, Op, OpId, SmolStr, Type, Value, tf};
use reknit_rewrite::{Builder, Editor, TfBuilder};
use reknit_tensor::{DType, Tensor};

use super::{Array, STEP, Scope};
use crate::{
    buffer::{BufferBuilder, agree, buffer_type, joined_type},
    functions,
};

/// `item` is the type of the items of the array that the op makes, if it makes one.
pub(super) fn replace(
    editor: &mut Editor<'_>,
    id: OpId,
    item: Option<Type>,
    scope: &mut Scope,
) -> Result<(), String> {
    let op = editor.body()[id].clone();
    if let Some(tf::TensorArrayV3 { size, dynamic_size, .. }) = op.view() {
        if dynamic_size {
            return Err("dynamic max size is not supported: a buffer cannot grow".into());
        }
        let ty = buffer_type(editor.constant(size), &item.ok_or("unknown element shape")?)?;
        let home = editor.body().block_of(id);
        let b = BufferBuilder::new(editor, STEP, id);
        let results = [variable(&b, &ty), b.tf_constant(Tensor::splat(DType::F32, &[], 0.0))];
        scope.arrays.insert(results[0], Array { home, ..Array::default() });
        return b.finish(&results);
    } else if functions::is_identity(&op) {
        return BufferBuilder::new(editor, STEP, id).finish(&op.operands);
    } else if !tf::is_array_op(op.kind) {
        return Err(format!(
            "`{}` takes a tensor array, and cannot take its variable instead",
            op.kind
        ));
    }
    let array = scope.arrays.get(&op.operands[0]);
    let accumulates = array
        .ok_or("unknown tensor array: it cannot be traced to one op that makes it")?
        .accumulates;
    if let Some(tf::TensorArrayGradV3 { handle, flow_in, source }) = op.view() {
        let gradient = gradient(editor, handle, &source, scope)?;
        return BufferBuilder::new(editor, STEP, id).finish(&[gradient, flow_in]);
    }
    let b = BufferBuilder::new(editor, STEP, id);
    let results = access(&b, &op, accumulates)?;
    b.finish(&results)
}

/// The variable of a gradient. It is made as often as its array, and so outside any loop or branch
/// that the array is not made in.
pub(super) fn gradient(
    editor: &mut Editor<'_>,
    of: Value,
    source: &SmolStr,
    scope: &mut Scope,
) -> Result<Value, String> {
    let Array { gradients, home, .. } = &scope.arrays[&of];
    if let Some(&known) = gradients.get(source) {
        return Ok(known);
    }
    let outermost = scope.path.iter().find(|&&it| editor.body().block_of(it) == *home);
    let &outermost =
        outermost.ok_or("this gradient cannot be traced to the op that makes its array")?;
    let b = BufferBuilder::new(editor, STEP, outermost);
    let ty = held(&b, of);
    let gradient = variable(&b, &ty);
    scope.arrays.insert(gradient, Array { accumulates: true, home: *home, ..Array::default() });
    scope.arrays.entry(of).or_default().gradients.insert(source.clone(), gradient);
    Ok(gradient)
}

fn variable(b: &BufferBuilder<'_, '_>, buffer: &Type) -> Value {
    let zeros = b.zeros(buffer);
    let ty = Type::tensor(&[], HandleKind::Resource.holding(vec![buffer.clone()]));
    let variable = b.build_plain(tf::MlirLocalVarOp::KIND, &[], ty);
    assign(b, variable, zeros);
    variable
}

fn assign(b: &BufferBuilder<'_, '_>, variable: Value, value: Value) {
    b.build_effect(Op::plain(tf::AssignVariableOp::KIND, [variable, value]));
}

/// The type of a variable's buffer.
fn held(b: &BufferBuilder<'_, '_>, variable: Value) -> Type {
    b.ty(variable).subtype().cloned().unwrap_or(Type::None)
}

fn access(b: &BufferBuilder<'_, '_>, op: &Op, accumulates: bool) -> Result<Vec<Value>, String> {
    let (variable, ty) = (op.operands[0], held(b, op.operands[0]));
    let sizes = ty.shape().unwrap_or_default();
    let load = || b.build_plain(tf::ReadVariableOp::KIND, &[variable], ty.clone());
    // An item is written once, and zero until then. So where it saves ops, to write is to add.
    let (written, flow) = if let Some(it) = op.view::<tf::TensorArrayWriteV3>() {
        let (buffer, index) = (load(), b.tf_reshape(it.index, &[1]));
        let old = accumulates.then(|| b.row(buffer, index));
        let new = b.as_row(buffer, it.value)?;
        let row = old.map_or(new, |old| b.sum(new, old));
        (b.with_row(buffer, index, row), it.flow_in)
    } else if let Some(it) = op.view::<tf::TensorArrayScatterV3>() {
        let buffer = load();
        (b.add_rows([buffer, it.indices, it.value])?, it.flow_in)
    } else if let Some(it) = op.view::<tf::TensorArraySplitV3>() {
        let joined = joined_type(&ty)?;
        let lengths = b.constant(it.lengths).ok().and_then(|it| it.to_ints());
        if lengths.is_some_and(|it| it != vec![sizes[1] as i64; sizes[0]]) {
            return Err(format!("the buffer needs {} pieces of the length {}", sizes[0], sizes[1]));
        }
        agree(&b.ty(it.value), &joined)?;
        let (rows, buffer) = (b.tf_reshape(it.value, sizes), load());
        (b.sum(buffer, rows), it.flow_in)
    } else {
        return Ok(if let Some(it) = op.view::<tf::TensorArrayReadV3>() {
            let (buffer, index) = (load(), b.tf_reshape(it.index, &[1]));
            vec![b.item(buffer, index)]
        } else if let Some(it) = op.view::<tf::TensorArrayGatherV3>() {
            let buffer = load();
            vec![b.gather(buffer, it.indices)?]
        } else if op.kind == tf::TensorArrayConcatV3::KIND {
            let buffer = load();
            b.joined(buffer)?
        } else {
            Vec::from_iter((op.kind == tf::TensorArraySizeV3::KIND).then(|| b.i32_scalar(sizes[0])))
        });
    };
    assign(b, variable, written);
    Ok(vec![flow])
}
