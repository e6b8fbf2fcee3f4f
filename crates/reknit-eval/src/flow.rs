//! TensorFlow's calls, conditions, variables, lists and arrays. None of these is ever folded.

mod arrays;
mod lists;

use reknit_ir::{
    Attr, HandleKind, Value, foreign, tf, tf_executor,
    tf_saved_model::{self, BoundInput, GlobalTensor},
    tfl,
};
use reknit_tensor::{BinaryFn, DType, Result, Tensor, ensure, shape};

use crate::{Call, fault, kernels, regions, tfl::state};

pub(crate) fn results(call: &Call<'_>) -> Option<Result<Vec<Tensor>>> {
    let kind = call.op.kind;
    let is_copy = [tf::Identity::KIND, tf::Cast::KIND, tfl::Cast::KIND].contains(&kind);
    if call.result().handle().is_some() && is_copy {
        return Some(call.all_operands());
    }
    [KERNELS, lists::KERNELS, arrays::KERNELS]
        .into_iter()
        .flatten()
        .find(|it| it.0 == kind)
        .map(|(_, kernel)| kernel(call))
}

kernels! { KERNELS -> Vec<Tensor> {
    tf_executor::ControlTrigger => |_, _call| Ok(vec![truth(&Tensor::splat(DType::Bool, &[], 1.0))]),
    tf::ToBool => |op, call| Ok(vec![truth(&call[op.input])]),
    tf::If => |op, call| {
        let is_true = regions::number(&[truth(&call[op.cond])])? != 0.0;
        call.call(if is_true { &op.then_branch } else { &op.else_branch }, call.all_operands()?.split_off(1))
    },
    tf::Case => |op, call| {
        let mut operands = call.all_operands()?;
        let index = usize::try_from(regions::number(&operands)? as i64).unwrap_or(usize::MAX);
        call.call(&op.branches[index.min(op.branches.len() - 1)], operands.split_off(1))
    },
    tf::While => |op, call| regions::iterate(call.all_operands()?, |at, values| match at {
        0 => Ok(call.call(&op.cond, values)?.iter().map(truth).collect()),
        _ => call.call(&op.body, values),
    }),
    BoundInput => |op, call| Ok(vec![bound_input(&op, call)?]),
    tf::VarHandleOp => |op, call| {
        start_session(call)?;
        Ok(vec![state::handle(call, [op.container, op.shared_name], || Ok(None))?])
    },
    tf::MlirLocalVarOp => |_, call| Ok(vec![state::fresh_handle(call, None)]),
    foreign::TensorCast => |_, call| call.all_operands(),
    tf::ReadVariableOp => |op, call| Ok(vec![state::read(call, op.resource)?]),
    tf::ResourceGather => |op, call| {
        ensure!(op.batch_dims == 0, "there is no kernel for `batch_dims`");
        let table = state::read(call, op.resource)?;
        let rows = call.ints(op.indices).into_iter().map(|at| lists::row(&table, at));
        let rows = lists::stacked(rows.collect::<Result<_>>()?, table.dtype(), table.shape().get(1..))?;
        Ok(vec![rows.reshape(&shape::concat(&[call[op.indices].shape(), &rows.shape()[1..]]))?])
    },
    tf::AssignVariableOp => |op, call| state::assign(call, op.resource, call[op.value].clone()),
    tf::AssignAddVariableOp => |op, call| update(call, op.resource, BinaryFn::Add, op.value),
    tf::AssignSubVariableOp => |op, call| update(call, op.resource, BinaryFn::Sub, op.value),
}}

fn truth(tensor: &Tensor) -> Tensor {
    let is_true = if tensor.rank() == 0 { tensor.all(|it| it != 0.0) } else { tensor.count() > 0 };
    Tensor::splat(DType::Bool, &[], u8::from(is_true).into())
}

fn update(call: &Call<'_>, handle: Value, function: BinaryFn, by: Value) -> Result<Vec<Tensor>> {
    state::assign(call, handle, state::read(call, handle)?.binary(function, &call[by])?)
}

/// Runs the initializers of a SavedModel, before the first op that could tell whether they have run.
fn start_session(call: &Call<'_>) -> Result<()> {
    if call.state.has_session.replace(true) {
        return Ok(());
    }
    call.env.session_initializers().iter().try_for_each(|it| call.call(it, Vec::new()).map(drop))
}

fn bound_input(op: &BoundInput, call: &Call<'_>) -> Result<Tensor> {
    start_session(call)?;
    let body = call.env.function(&op.global);
    let global = body.as_deref().and_then(|it| tf_saved_model::declaration(it)?.view());
    let Some(GlobalTensor { sym_name, value: Some(Attr::Elements(value)), .. }) = global else {
        return Err(fault("the argument is not bound to a tensor of numbers"));
    };
    match call.result().is_handle(HandleKind::Resource) {
        true => state::handle(call, [None, Some(sym_name)], || call.env.constant(&value).map(Some)),
        false => call.env.constant(&value),
    }
}
