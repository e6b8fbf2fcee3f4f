//! Tensor lists, as tensors or as LiteRT's custom ops for them.

pub(super) mod custom;
pub(super) mod functional;
mod literal;
