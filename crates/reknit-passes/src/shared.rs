//! What the passes of several folders are written with. Nothing here is a pass.

pub mod bounds;
pub(crate) mod dynamic;
pub mod expr;
pub mod flexbuffer;
pub(crate) mod joining;
pub mod layers;
pub mod ops;
pub mod quantized;
pub mod slices;
