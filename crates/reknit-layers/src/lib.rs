//! The layers and algorithms that frontends have in common, as formulas on [`Expr`]s.
//!
//! Nothing here knows a frontend's op or its defaults. A frontend reads its own arguments, and calls
//! these. Images have their channels on the second axis, as in PyTorch and ONNX; the optimizer cancels
//! the transposes around LiteRT's kernels.
//!
//! [`Expr`]: prelude::Expr

pub mod activations;
pub mod arithmetic;
pub mod attention;
pub mod complex;
pub mod convolution;
pub mod creation;
pub mod diagonal;
pub mod einsum;
pub mod fourier;
pub mod gather;
pub mod regions;
pub mod shuffles;
pub mod suppression;

pub mod movement;
pub mod norms;
pub mod padding;
pub mod patches;
pub mod pooling;
pub mod products;
pub mod quantization;
pub mod recurrent;
pub mod reductions;
pub mod resizing;
pub mod sampling;
pub mod scans;
pub mod scatter;
pub mod sorting;
pub mod tables;
pub mod windows;

mod prelude {
    pub(crate) use reknit_passes::{
        prelude::*,
        shared::expr::{Expr, Size, loops},
    };
}
