//! What every [`Builder`] can build in TensorFlow's dialect.

use reknit_ir::{Attr, Constant, Value, tf};
use reknit_tensor::{DType, Tensor};

use crate::Builder;

pub trait TfBuilder: Builder {
    /// A `tf.Const`. Unlike an `arith.constant`, it takes any element type.
    fn tf_constant(&self, constant: impl Into<Constant>) -> Value {
        let constant = constant.into();
        let ty = constant.ty();
        self.build(tf::Const { value: Attr::Elements(constant) }, ty)
    }

    /// A constant of sizes, axes or indices, in which a dynamic size is −1.
    fn tf_sizes(&self, dtype: DType, shape: &[usize], sizes: &[usize]) -> Value {
        let values = sizes.iter().map(|&size| i128::from(size as i64)).collect();
        self.tf_constant(Tensor::from_ints(dtype, shape, values))
    }

    /// A list of sizes or axes in `i32`, as an operand.
    fn tf_dims(&self, dims: &[usize]) -> Value {
        self.tf_sizes(DType::I32, &[dims.len()], dims)
    }

    fn tf_cast(&self, x: Value, dtype: DType) -> Value {
        let ty = self.ty(x).with_element(dtype);
        if ty == self.ty(x) { x } else { self.build(tf::Cast { x, Truncate: false }, ty) }
    }

    /// A `tf.Reshape`, even if `input` has that shape already.
    fn tf_reshape(&self, input: Value, sizes: &[usize]) -> Value {
        let ty = self.ty(input).with_shape(sizes);
        self.build(tf::Reshape { input, shape: self.tf_dims(sizes) }, ty)
    }

    fn tf_reshape_if_needed(&self, input: Value, sizes: &[usize]) -> Value {
        if self.ty(input).shape() == Some(sizes) { input } else { self.tf_reshape(input, sizes) }
    }
}

impl<T: Builder> TfBuilder for T {}
