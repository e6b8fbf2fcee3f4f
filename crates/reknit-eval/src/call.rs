//! One op applied to tensors: what every kernel is given, and what is done around it.

use std::{ops::Index, sync::LazyLock};

use reknit_ir::{
    Body, Op, OpView, Symbol, Traits, Type, Value, infer_shapes, tf::XlaCallModule, tfl::Activation,
};
use reknit_tensor::{Affine, DType, Dims, Result, Tensor, ensure, shape};

use crate::{
    Env, fault,
    frame::Frame,
    kernel, kernel_of_several, quant, stablehlo,
    tfl::{self, complex, hybrid, state::State},
};

pub(crate) struct Call<'a> {
    pub(crate) body: &'a Body,
    pub(crate) op: &'a Op,
    /// `None` for an operand that is left out.
    pub(crate) operands: Vec<Option<Tensor>>,
    pub(crate) env: &'a dyn Env,
    pub(crate) state: &'a State,
    /// Whether the results' types give their sizes. LiteRT infers a file's sizes anew, so they may
    /// be wrong at a sealed op and after it.
    pub(crate) trusts_sizes: bool,
}

impl Index<Value> for Call<'_> {
    type Output = Tensor;

    /// An operand that is left out reads as zero, which is what a missing bias means.
    #[inline(never)] // Kernels index a thousand times, and each copy would be compiled.
    fn index(&self, operand: Value) -> &Tensor {
        static ZERO: LazyLock<Tensor> = LazyLock::new(|| Tensor::splat(DType::F32, &[], 0.0));
        self.get(operand).unwrap_or(&ZERO)
    }
}

/// The type of the tensors that hold values of `ty`.
pub(crate) fn storage(ty: &Type) -> Option<DType> {
    if reknit_ir::strings::is_string(ty) {
        return Some(crate::strings::STORAGE);
    }
    ty.storage().or_else(|| complex::is_complex(ty).then_some(complex::STORAGE))
}

impl Call<'_> {
    /// The op's results, and then the new values of its states.
    pub(crate) fn results(mut self) -> Result<Vec<Tensor>> {
        if let Some(constant) = self.op.constant() {
            return Ok(vec![quant::as_stored(&self, self.env.constant(constant)?)?]);
        }
        if let Some(results) = crate::strings::results(&self) {
            return results;
        }
        if let Some(stored) = quant::storage_cast(&self) {
            return Ok(vec![stored?]);
        }
        if let Some(rows) = stablehlo::embedding(&self) {
            return Ok(vec![rows?]);
        }
        if let Some(callee) = self.op.callee().or_else(|| XlaCallModule::entry(self.op)) {
            return quant::call(&self, &callee);
        }
        if let Some(results) =
            crate::flow::results(&self).or_else(|| crate::devices::results(&self))
        {
            return results;
        }
        if let Some(results) = stablehlo::several_results(&self).or_else(|| tfl::as_stored(&self)) {
            return results;
        }
        if let Some(stored) = tfl::table::interpolated(&self) {
            return Ok(vec![stored?]);
        }
        if let Some(rows) = hybrid::lookup(&self)? {
            return Ok(vec![rows]);
        }
        if let Some(input) = hybrid::rounded_input(&self) {
            self.operands[0] = Some(input);
        }
        crate::strings::check(&self)?;
        complex::check(&self)?;
        let computes = !self.op.kind.is(Traits::MOVES);
        for at in (0..self.operands.len()).filter(|_| computes) {
            if let Some(stored) = &self.operands[at]
                && let Some(affine) = self.affine(&self.body[self.op.operands[at]])?
            {
                let decode = || affine.dequantize(stored);
                self.operands[at] =
                    Some(self.env.decoded(self.body, self.op.operands[at], &decode)?);
            }
        }
        let results = self.compute()?;
        let states = self.op.kind.layout.states.iter().map(|&at| &self.op.operands[at]);
        let values = self.op.results.iter().chain(states);
        ensure!(results.len() == values.clone().count(), "it has the wrong number of results");
        let finish = |(mut result, &value): (Tensor, &Value)| {
            let ty = &self.body[value];
            if let Some(affine) = self.affine(ty)?.filter(|_| computes) {
                result = if self.op.kind == reknit_ir::stablehlo::UniformQuantize::KIND {
                    affine.quantize_to_even(&result)?
                } else {
                    affine.quantize(&result)?
                };
            }
            let declared = ty.shape().filter(|_| self.trusts_sizes);
            ensure!(
                Some(result.dtype()) == storage(ty)
                    && declared.is_none_or(|it| shape::admits(it, result.shape())),
                "its operands give a `{}`, not a `{ty}`",
                Type::tensor(result.shape(), result.dtype()),
            );
            Ok(result)
        };
        results.into_iter().zip(values).map(finish).collect()
    }

    pub(crate) fn compute(&self) -> Result<Vec<Tensor>> {
        ensure!(self.op.activation() != Activation::SignBit, "no kernel applies SIGN_BIT");
        if let Some(kernel) = kernel_of_several(self.op.kind) {
            return kernel(self);
        }
        let kernel = kernel(self.op.kind).filter(|_| self.op.results.len() == 1);
        let result = kernel.ok_or_else(|| tfl::no_kernel(self.op))?(self)?;
        Ok(vec![self.activated(result)?])
    }

    pub(crate) fn activated(&self, tensor: Tensor) -> Result<Tensor> {
        match self.op.activation().function() {
            Some(activation) => tensor.unary(activation),
            None => Ok(tensor),
        }
    }

    pub(crate) fn call(&self, callee: &Symbol, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let body = self.env.function(callee).ok_or_else(|| fault("the callee has no body"))?;
        Frame::new(&body, self.env, self.state).run(Body::ENTRY, arguments)
    }

    pub(crate) fn affine(&self, ty: &Type) -> Result<Option<Affine>> {
        crate::affine(ty, self.env)
    }

    pub(crate) fn view<V: OpView>(&self) -> Result<V> {
        self.op.view().ok_or_else(|| fault("the op is malformed"))
    }

    /// The tensor of an operand, unless that is left out.
    pub(crate) fn get(&self, operand: Value) -> Option<&Tensor> {
        self.operands[self.op.operands.iter().position(|&it| it == operand)?].as_ref()
    }

    pub(crate) fn all_operands(&self) -> Result<Vec<Tensor>> {
        let operands: Option<_> = self.operands.iter().cloned().collect();
        operands.ok_or_else(|| fault("an operand has no value"))
    }

    pub(crate) fn result(&self) -> &Type {
        self.result_at(0)
    }

    pub(crate) fn result_at(&self, at: usize) -> &Type {
        self.op.results.get(at).map_or(&Type::None, |&value| &self.body[value])
    }

    pub(crate) fn shape(&self) -> Result<&[usize]> {
        let shape = self.result().static_shape().filter(|_| self.trusts_sizes);
        shape.ok_or_else(|| fault("its kernel needs a static shape for the result"))
    }

    /// The result's shape: as declared if that is static, and else as inferred from the operands.
    pub(crate) fn result_shape(&self) -> Result<Dims> {
        if let Ok(declared) = self.shape() {
            return Ok(declared.into());
        }
        let type_of = |value| match self.get(value) {
            Some(tensor) => Type::tensor(tensor.shape(), tensor.dtype()),
            None => self.body[value].clone(),
        };
        let shapes = infer_shapes(self.op, &type_of, &|value| self.get(value).cloned())?;
        let shape = shapes.into_iter().next().filter(|shape| !shape.contains(&shape::DYNAMIC));
        shape.ok_or_else(|| fault("an index or a size is negative"))
    }

    /// The type in which the result is computed.
    pub(crate) fn dtype(&self) -> DType {
        self.result().dtype().unwrap_or(DType::F32)
    }

    pub(crate) fn ints(&self, operand: Value) -> Vec<i64> {
        self[operand].to_ints().into_iter().map(|value| value as i64).collect()
    }

    /// The distinct axes in `operand`, which may count from the end.
    pub(crate) fn axes(&self, operand: Value, rank: usize) -> Result<Dims> {
        shape::axes(&self.ints(operand), rank).ok_or_else(|| fault("an axis is out of range"))
    }
}
