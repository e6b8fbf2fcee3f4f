//! From what frameworks emit to LiteRT's builtin ops, with a folder for each thing that they emit.
//!
//! [`composites`] runs before the callees are inlined. Then [`tensorflow`] replaces TensorFlow's ops,
//! [`prepare`] the ops that hold others up, and [`stablehlo`] all that is left.

pub mod channels;
pub mod composites;
pub mod prepare;
pub mod stablehlo;
pub mod tensorflow;
