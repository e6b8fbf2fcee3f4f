//! Runs IR on tensors. Constant folding and recipes are evaluated here too, so that a folded op
//! and a run op cannot disagree.
//!
//! An op on quantized tensors computes in floats, and rounds its result.

mod call;
mod devices;
mod flow;
mod frame;
mod quant;
mod regions;
mod stablehlo;
mod stages;
mod strings;
mod tasks;
#[cfg(test)]
mod tests;
mod tf;
mod tfl;

use std::sync::{Arc, LazyLock};

use reknit_ir::{
    Body, Computes, Constant, Op, OpKind, Symbol, Type, Value,
    interfaces::{Binary, Reduction, Unary},
};
use reknit_tensor::{Affine, DType, Error, Result, Tensor, shape};
use rustc_hash::FxHashMap;

pub use crate::stages::{Stage, float_table, stages};
use crate::{
    call::Call,
    frame::{Frame, RecurrentStates},
    tfl::{complex, state::State},
};

/// What a body refers to and does not hold.
pub trait Env {
    fn constant(&self, constant: &Constant) -> Result<Tensor>;

    /// Some rows of a matrix, which a [`Stage`] has left out.
    fn rows(&self, _table: &Constant, _rows: &[usize]) -> Result<Tensor> {
        Err(fault("a table is missing"))
    }

    fn function(&self, _symbol: &Symbol) -> Option<Arc<Body>> {
        None
    }

    /// The functions that give a SavedModel's variables their first values.
    fn session_initializers(&self) -> Vec<Symbol> {
        Vec::new()
    }

    /// The floats that `value` stands for, as `decode` gives them. One that runs a model many times
    /// may keep those of its weights.
    fn decoded(
        &self,
        _body: &Body,
        _value: Value,
        decode: &dyn Fn() -> Result<Tensor>,
    ) -> Result<Tensor> {
        decode()
    }

    /// Is handed each result of each op, and gives the tensor that takes its place.
    fn observe(&self, _body: &Body, _value: Value, result: Tensor) -> Tensor {
        result
    }
}

/// An environment for bodies whose constants are all literals.
pub struct Literals;

impl Env for Literals {
    fn constant(&self, constant: &Constant) -> Result<Tensor> {
        constant.literal().cloned().ok_or_else(|| fault("the constant is not a literal"))
    }
}

/// Runs a function, as the first inference of a model: every variable is fresh.
///
/// Quantized arguments and results are given by their stored values, and complex ones as pairs of
/// floats along one more axis. Strings have their bytes along one more axis, and then zeros, as in NumPy.
pub fn run(body: &Body, arguments: Vec<Tensor>, env: &dyn Env) -> Result<Vec<Tensor>> {
    Session::default().run(body, arguments, env)
}

/// A loaded model, whose variables and recurrent states last from one call to the next.
#[derive(Default)]
pub struct Session {
    state: State,
    recurrent: RecurrentStates,
}

impl Session {
    /// Runs a function as [`run`] does, but from the state that this session's last call of it left.
    pub fn run(
        &mut self,
        body: &Body,
        arguments: Vec<Tensor>,
        env: &dyn Env,
    ) -> Result<Vec<Tensor>> {
        let arguments =
            complex::convert(body, body.arguments(Body::ENTRY), arguments, complex::pack)?;
        let arguments = self.state.strings.enter(body, arguments)?;
        let mut frame = Frame::new(body, env, &self.state);
        frame.earlier = self.recurrent.clone();
        let results = frame.run(Body::ENTRY, arguments)?;
        self.recurrent.extend(frame.latest);
        let results = self.state.strings.leave(body, results)?;
        complex::convert(body, body.results(Body::ENTRY), results, complex::unpack)
    }

    /// Runs one of the [`stages`] of a call, from its inputs to its outputs.
    pub fn run_stage(
        &mut self,
        body: &Body,
        stage: &Stage,
        inputs: Vec<Tensor>,
        env: &dyn Env,
    ) -> Result<Vec<Tensor>> {
        let inputs = complex::convert(body, &stage.inputs, inputs, complex::pack)?;
        let mut frame = Frame::new(body, env, &self.state);
        frame.earlier = self.recurrent.clone();
        let outputs = frame.run_stage(stage, inputs)?;
        self.recurrent.extend(frame.latest);
        complex::convert(body, &stage.outputs, outputs, complex::unpack)
    }
}

/// Whether a call of `body` can change what later calls give.
pub fn has_state(body: &Body) -> bool {
    let kinds =
        body.walk(Body::ENTRY).into_iter().map(|id| reknit_ir::tfl::unsealed(&body[id]).kind);
    kinds
        .into_iter()
        .any(|kind| kind == reknit_ir::tfl::AssignVariable::KIND || !kind.layout.states.is_empty())
}

/// The results of one op of `body` that has no regions, on other `operands` than its own.
pub fn run_op(body: &Body, op: &Op, operands: Vec<Tensor>, env: &dyn Env) -> Result<Vec<Tensor>> {
    let operands = operands.into_iter().map(Some).collect();
    Call { body, op, operands, env, state: &State::default(), trusts_sizes: true }.results()
}

/// The type of what [`run`] takes or gives for a value of `ty`.
pub fn outer_type(ty: &Type) -> Type {
    if reknit_ir::strings::is_string(ty) {
        return strings::outer_type(ty);
    }
    if !complex::is_complex(ty) {
        return ty.clone();
    }
    let floats = ty.with_element(DType::F32);
    ty.shape().map_or(floats.clone(), |it| floats.with_shape(&shape::concat(&[it, &[2]])))
}

/// The parameters of `ty`, if it is quantized.
pub fn affine(ty: &Type, env: &dyn Env) -> Result<Option<Affine>> {
    let Some(ty) = ty.quantization() else { return Ok(None) };
    let (scales, zero_points) = (env.constant(&ty.scales)?, env.constant(&ty.zero_points)?);
    Ok(Some(Affine { storage: ty.storage, range: ty.range, axis: ty.axis, scales, zero_points }))
}

/// Whether there is a kernel that may fold `op`, whose regions are in `body`.
pub fn has_kernel(body: &Body, op: &Op) -> bool {
    let are_simple = op.regions.iter().all(|&it| reknit_ir::stablehlo::reducer(body, it).is_some());
    are_simple && folding_kernel(op.kind.twin.unwrap_or(op.kind)).is_some()
}

type Kernel<Results = Tensor> = fn(&Call<'_>) -> Result<Results>;
type Kernels<Results = Tensor> = &'static [(OpKind, Kernel<Results>)];

/// Lists kernels as `View => |op, call| …`, by default as the `KERNELS` of ops with one result.
macro_rules! kernels {
    ($name:ident -> $results:ty { $($($view:ty)|+ => |$op:pat_param, $call:pat_param| $body:expr,)* }) => {
        pub(crate) static $name: $crate::Kernels<$results> = &[$($((<$view>::KIND, |call| {
            let ($op, $call) = (call.view::<$view>()?, call);
            $body
        }),)+)*];
    };
    ($($rows:tt)*) => { $crate::kernels! { KERNELS -> reknit_tensor::Tensor { $($rows)* } } };
}
pub(crate) use kernels;

type Table<Results> = LazyLock<FxHashMap<OpKind, Kernel<Results>>>;

fn folding_kernel(kind: OpKind) -> Option<Kernel> {
    static BY_KIND: Table<Tensor> = LazyLock::new(|| {
        let builtin = [tfl::KERNELS, tfl::arithmetic::KERNELS, tfl::layout::KERNELS];
        stablehlo::ALL
            .iter()
            .chain(&builtin)
            .chain(tf::FOLDED)
            .copied()
            .flatten()
            .copied()
            .collect()
    });
    kind.computes.map(|_| by_function as Kernel).or_else(|| BY_KIND.get(&kind).copied())
}

/// The kernel of an op with one result. Those that do not fold may refuse some values, which a lazy
/// fold would find out too late, or give something else than their type says.
fn kernel(kind: OpKind) -> Option<Kernel> {
    static BY_KIND: Table<Tensor> = LazyLock::new(|| {
        [tfl::UNFOLDED, tf::UNFOLDED, &[quant::KERNELS]].concat().concat().into_iter().collect()
    });
    folding_kernel(kind).or_else(|| BY_KIND.get(&kind).copied())
}

/// The kernel of an op with any number of results. After those, it gives its new states.
fn kernel_of_several(kind: OpKind) -> Option<Kernel<Vec<Tensor>>> {
    static BY_KIND: Table<Vec<Tensor>> =
        LazyLock::new(|| [tfl::SEVERAL, tf::SEVERAL].concat().concat().into_iter().collect());
    BY_KIND.get(&kind).copied()
}

/// The kernel of every op whose row names its scalar function.
fn by_function(call: &Call<'_>) -> Result<Tensor> {
    match call.op.kind.computes {
        Some(Computes::Unary(_)) => {
            call.view().and_then(|op: Unary| call[op.input].unary(op.function))
        }
        Some(Computes::Binary(_)) => {
            call.view().and_then(|op: Binary| call[op.lhs].binary(op.function, &call[op.rhs]))
        }
        Some(Computes::Compare(comparison)) => {
            call[call.op.operands[0]].compare(comparison, &call[call.op.operands[1]])
        }
        Some(Computes::Reduce(function)) => {
            let op: Reduction = call.view()?;
            tfl::reduction(call, op.input(), op.axes(), |input, axes| {
                input.reduce_keeping_dims(function, axes)
            })
        }
        None => Err(fault("there is no kernel for this op")),
    }
}

fn fault(message: &str) -> Error {
    Error(message.to_owned())
}
