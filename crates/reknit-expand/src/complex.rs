//! Complex numbers, as two tensors of `f32`.
//!
//! Each rule takes the parts of its op's operands, computes with them, and *joins* the parts of the
//! result by a `stablehlo.complex`. The next op finds the parts there, so most joins go unused. One
//! that is left, as for an output of the model, packs its parts.
//!
//! LiteRT has a few kernels for complex numbers. An op that they cover stays as it is, unless its
//! operand is in parts already.

mod formulas;
mod linear;
mod parts;
mod regions;
mod transforms;

use reknit_passes::cleanup::canonical;
use reknit_rewrite::{Action, Pass};

pub static SPLIT_COMPLEX: Pass = Pass {
    name: "split-complex-numbers",
    summary: "Computes with the real and the imaginary parts of complex numbers.",
    action: Action::Phases(
        regions::split,
        &[
            // The lengths of TensorFlow's transforms are computed from shapes.
            &[canonical::SHAPES],
            &[linear::RULES, formulas::RULES, transforms::RULES],
            &[parts::RULES],
        ],
    ),
    steps: &[regions::CARRY, regions::REPEAT],
    ..Pass::PLAIN
};
