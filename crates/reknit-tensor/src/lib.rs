//! Dense values and the arithmetic on them. Nothing here knows of ops or dialects.
//!
//! Kernels check their arguments and return an [`Error`], since shapes come from users' files.

mod digest;
mod dtype;
mod elementwise;
mod gather;
mod lane;
mod layout;
mod linalg;
mod matmul;
mod nibbles;
mod quantize;
mod reduce;
mod rounding;
mod scalar;
mod scatter;
pub mod shape;
mod singles;
mod sparse;
mod special;
mod statistics;
mod strided;
mod tensor;
mod window;

pub use bytes::Bytes;
pub use smallvec::smallvec as dims;

pub use crate::{
    digest::Digest,
    dtype::DType,
    gather::GatherDims,
    layout::Edge,
    linalg::{ConvDims, DotDims},
    nibbles::unpack_nibbles,
    quantize::Affine,
    rounding::{Feedback, feedback},
    scalar::{BinaryFn, Comparison, UnaryFn},
    shape::Dims,
    sparse::Sparse,
    statistics::Statistics,
    tensor::Tensor,
    window::WindowAxis,
};

/// Why a kernel could not compute its result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<Error> for String {
    fn from(error: Error) -> String {
        error.0
    }
}

/// Returns an [`Error`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error(format!($($message)+)).into());
        }
    };
}

#[cfg(test)]
mod tests;
