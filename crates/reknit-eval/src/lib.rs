//! Runs IR on tensors. Constant folding and recipes are evaluated here too, so that a folded op
//! and a run op cannot disagree.
//!
//! An op on quantized tensors computes in floats, and rounds its result.

mod frame;
mod regions;
mod stablehlo;
#[cfg(test)]
mod tests;
mod tfl;

use std::{
    ops::Index,
    sync::{Arc, LazyLock},
};

use reknit_ir::{
    Body, Computes, Constant, Op, OpKind, OpView, Symbol, Traits, Type, Value,
    interfaces::{Binary, Reduction, Unary},
};
use reknit_tensor::{Affine, DType, Dims, Error, Result, Tensor, ensure, shape};
use rustc_hash::FxHashMap;

/// What a body refers to and does not hold.
pub trait Env {
    fn constant(&self, constant: &Constant) -> Result<Tensor>;

    fn function(&self, _symbol: &Symbol) -> Option<Arc<Body>> {
        None
    }
}

/// An environment for bodies whose constants are all literals.
pub struct Literals;

impl Env for Literals {
    fn constant(&self, constant: &Constant) -> Result<Tensor> {
        constant.literal().cloned().ok_or_else(|| Error("the constant is not a literal".to_owned()))
    }
}

/// Runs a function. Quantized arguments and results are given by their stored values.
pub fn run(body: &Body, arguments: Vec<Tensor>, env: &dyn Env) -> Result<Vec<Tensor>> {
    frame::Frame::new(body, env).run(Body::ENTRY, arguments)
}

/// Whether there is a kernel for `op`, whose regions are in `body`.
pub fn has_kernel(body: &Body, op: &Op) -> bool {
    let are_simple = op.regions.iter().all(|&it| reknit_ir::stablehlo::reducer(body, it).is_some());
    are_simple && kernel(op.kind).is_some()
}

type Kernel = fn(&Call<'_>) -> Result<Tensor>;

/// Lists kernels as `View => |op, call| …`.
macro_rules! kernels {
    ($($($view:ty)|+ => |$op:pat_param, $call:pat_param| $body:expr,)*) => {
        pub(crate) static KERNELS: &[(reknit_ir::OpKind, $crate::Kernel)] = &[$($((<$view>::KIND, |call| {
            let ($op, $call) = (call.view::<$view>()?, call);
            $body
        }),)+)*];
    };
}
pub(crate) use kernels;

fn kernel(kind: OpKind) -> Option<Kernel> {
    static BY_KIND: LazyLock<FxHashMap<OpKind, Kernel>> = LazyLock::new(|| {
        [stablehlo::KERNELS, tfl::KERNELS, tfl::arithmetic::KERNELS, tfl::layout::KERNELS]
            .concat()
            .into_iter()
            .collect()
    });
    kind.computes.map(|_| by_function as Kernel).or_else(|| BY_KIND.get(&kind).copied())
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
            let axes = call.axes(op.axes(), call[op.input()].rank())?;
            call[op.input()]
                .reduce_keeping_dims(function, &axes)?
                .reshape_like(call.ranked_shape()?)
        }
        None => Err(Error("there is no kernel for this op".to_owned())),
    }
}

/// One op, and the tensors that it is applied to.
struct Call<'a> {
    body: &'a Body,
    op: &'a Op,
    /// `None` for an operand that is left out.
    operands: Vec<Option<Tensor>>,
    env: &'a dyn Env,
}

impl Index<Value> for Call<'_> {
    type Output = Tensor;

    /// An operand that is left out reads as zero, which is what a missing bias means.
    fn index(&self, operand: Value) -> &Tensor {
        static ZERO: LazyLock<Tensor> = LazyLock::new(|| Tensor::splat(DType::F32, &[], 0.0));
        let at = self.op.operands.iter().position(|&it| it == operand);
        at.and_then(|at| self.operands[at].as_ref()).unwrap_or(&ZERO)
    }
}

impl Call<'_> {
    fn results(mut self) -> Result<Vec<Tensor>> {
        if let Some(constant) = self.op.constant() {
            return Ok(vec![self.env.constant(constant)?]);
        }
        if let Some(rows) = stablehlo::embedding(&self) {
            return Ok(vec![rows?]);
        }
        if let Some(callee) = self.op.callee() {
            let body = self
                .env
                .function(&callee)
                .ok_or_else(|| Error("the callee has no body".to_owned()))?;
            return run(&body, self.all_operands()?, self.env);
        }
        if let Some(results) =
            stablehlo::several_results(&self).or_else(|| tfl::layout::parts(&self))
        {
            return results;
        }
        let kernel =
            kernel(self.op.kind).filter(|_| self.op.results.len() == 1).unwrap_or(by_function);
        let computes = !self.op.kind.is(Traits::MOVES);
        for at in (0..self.operands.len()).filter(|_| computes) {
            if let (Some(affine), Some(stored)) =
                (self.affine(&self.body[self.op.operands[at]])?, &self.operands[at])
            {
                self.operands[at] = Some(affine.dequantize(stored)?);
            }
        }
        ensure!(
            self.op.activation() != reknit_ir::tfl::Activation::SignBit,
            "no kernel applies SIGN_BIT"
        );
        let mut result = kernel(&self)?;
        if let Some(activation) = self.op.activation().function() {
            result = result.unary(activation)?;
        }
        if let Some(affine) = self.affine(self.result())?.filter(|_| computes) {
            result = affine.quantize(&result)?;
        }
        ensure!(
            Some(result.dtype()) == self.result().storage()
                && self.result().shape().is_none_or(|it| shape::admits(it, result.shape())),
            "its operands give a `{}`, not a `{}`",
            Type::tensor(result.shape(), result.dtype()),
            self.result()
        );
        Ok(vec![result])
    }

    fn affine(&self, ty: &Type) -> Result<Option<Affine>> {
        let Some(ty) = ty.quantization() else { return Ok(None) };
        let (scales, zero_points) =
            (self.env.constant(&ty.scales)?, self.env.constant(&ty.zero_points)?);
        Ok(Some(Affine {
            storage: ty.storage,
            range: ty.range,
            axis: ty.axis,
            scales,
            zero_points,
        }))
    }

    fn view<V: OpView>(&self) -> Result<V> {
        self.op.view().ok_or_else(|| Error("the op is malformed".to_owned()))
    }

    fn all_operands(&self) -> Result<Vec<Tensor>> {
        let operands: Option<_> = self.operands.iter().cloned().collect();
        operands.ok_or_else(|| Error("an operand has no value".to_owned()))
    }

    fn result(&self) -> &Type {
        &self.body[self.op.results[0]]
    }

    fn shape(&self) -> Result<&[usize]> {
        self.result()
            .static_shape()
            .ok_or_else(|| Error("its kernel needs a static shape for the result".to_owned()))
    }

    /// The result's shape, in which sizes may be dynamic.
    fn ranked_shape(&self) -> Result<&[usize]> {
        self.result().shape().ok_or_else(|| Error("the result's rank is unknown".to_owned()))
    }

    /// The type in which the result is computed.
    fn dtype(&self) -> DType {
        self.result().dtype().unwrap_or(DType::F32)
    }

    fn ints(&self, operand: Value) -> Vec<i64> {
        self[operand].to_ints().into_iter().map(|value| value as i64).collect()
    }

    /// The distinct axes in `operand`, which may count from the end.
    fn axes(&self, operand: Value, rank: usize) -> Result<Dims> {
        shape::axes(&self.ints(operand), rank)
            .ok_or_else(|| Error("an axis is out of range".to_owned()))
    }
}
