//! What outlasts an op: variables, and the functions that have run once.

use std::cell::RefCell;

use reknit_ir::{SmolStr, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::*;

/// The state of one inference, which all its functions share.
#[derive(Default)]
pub(crate) struct State {
    /// A handle is an index into these.
    variables: RefCell<Vec<Resource>>,
    /// What the tensor lists refer to.
    pub(crate) items: RefCell<Vec<Tensor>>,
    pub(crate) has_session: std::cell::Cell<bool>,
    called: RefCell<FxHashSet<SmolStr>>,
    /// For the result of each random op, the number of blocks that it has drawn.
    pub(super) draws: RefCell<FxHashMap<Value, u64>>,
    pub(crate) strings: crate::strings::Strings,
    pub(crate) tasks: crate::tasks::Tasks,
}

struct Resource {
    /// Its container and its name.
    key: [SmolStr; 2],
    value: Option<Tensor>,
}

kernels! { KERNELS -> Vec<Tensor> {
    Variable => |_, call| Ok(vec![zeros(call)?]),
    CallOnce => |op, call| {
        let is_first = call.state.called.borrow_mut().insert(op.session_init_function.clone());
        if is_first {
            call.call(&Symbol::Named(op.session_init_function), Vec::new())?;
        }
        Ok(Vec::new())
    },
    VarHandle => |op, call| Ok(vec![handle(call, [op.container, op.shared_name], || Ok(None))?]),
    ReadVariable => |op, call| Ok(vec![read(call, op.resource_id)?]),
    AssignVariable => |op, call| assign(call, op.resource_id, call[op.value].clone()),
}}

/// The handle of the variable with this container and name. A new one holds what `first` gives.
pub(crate) fn handle(
    call: &Call<'_>,
    key: [Option<SmolStr>; 2],
    first: impl FnOnce() -> Result<Option<Tensor>>,
) -> Result<Tensor> {
    let (key, mut variables) =
        (key.map(Option::unwrap_or_default), call.state.variables.borrow_mut());
    let at = variables.iter().position(|it| it.key == key).unwrap_or(variables.len());
    if at == variables.len() {
        variables.push(Resource { key, value: first()? });
    }
    Ok(Tensor::splat(DType::I32, &[], at as f64))
}

/// The handle of a new variable, which no name finds.
pub(crate) fn fresh_handle(call: &Call<'_>, value: Option<Tensor>) -> Tensor {
    let mut variables = call.state.variables.borrow_mut();
    variables.push(Resource { key: ["\0", "a local variable"].map(SmolStr::new_static), value });
    Tensor::splat(DType::I32, &[], (variables.len() - 1) as f64)
}

pub(crate) fn read(call: &Call<'_>, handle: Value) -> Result<Tensor> {
    with_variable(call, handle, |Resource { key, value }| {
        value.clone().ok_or_else(|| Error(format!("nothing has given `{}` a value", key[1])))
    })
}

/// Gives the results of an assignment, which are none.
pub(crate) fn assign(call: &Call<'_>, handle: Value, value: Tensor) -> Result<Vec<Tensor>> {
    with_variable(call, handle, |variable| {
        variable.value = Some(value);
        Ok(Vec::new())
    })
}

fn with_variable<T>(
    call: &Call<'_>,
    handle: Value,
    access: impl FnOnce(&mut Resource) -> Result<T>,
) -> Result<T> {
    let mut variables = call.state.variables.borrow_mut();
    let variable = variables.get_mut(one_size(call, handle)?);
    access(variable.ok_or_else(|| fault("its handle is not that of a variable"))?)
}

/// A variable tensor at first. A dynamic size is a batch of one, as in a file that is not resized.
fn zeros(call: &Call<'_>) -> Result<Tensor> {
    let ty = call.result();
    let (shape, dtype) =
        ty.shape().zip(ty.storage()).ok_or_else(|| Error(format!("a `{ty}` has no zero")))?;
    let shape: Dims = shape.iter().map(|&it| if it == shape::DYNAMIC { 1 } else { it }).collect();
    let zeros = Tensor::splat(DType::F32, &shape, 0.0);
    call.affine(ty)?.map_or(Ok(zeros.cast(dtype)), |affine| affine.quantize(&zeros))
}
