//! The table of runtimes: which ops each one takes, and which of those it computes rightly.
//!
//! An app picks its runtime after the build. One that *declines* an op says so, or leaves the op to
//! the built-in kernels, so that matters only to a build whose [`Target`] it is. One that *misreads*
//! an op takes it and gives wrong numbers, fails or crashes, so no build may leave such an op.
//! Rules and the quantizer ask this table what to avoid, and export asks it what is left.

mod arena;
mod builtin;
mod gpu;
mod hazard;
mod hybrid;
mod integers;
mod micro;
mod node;
mod releases;
mod scales;
pub mod speed;
mod target;
pub mod versions;
pub mod xnnpack;

use std::fmt;

use reknit_tensor::Result;

pub use crate::{
    builtin::{check_kernel, index_types, loses_scales},
    gpu::composite::GpuComposite,
    hazard::Hazard,
    hybrid::{MAX_HYBRID_DEPTH, MIN_BLOCKWISE_OUTPUTS, is_blockwise_dense},
    integers::{IntegerFault, IntegerOp, layer_depth},
    micro::{MAX_MICRO_JOINED, micro_loads, micro_takes_type},
    node::Node,
    releases::Release,
    scales::{
        Scaling, least_clamped_scale, least_result_scale, on_integers, only_places,
        product_multipliers, scaling,
    },
    target::{Gap, Target},
};

/// Something that runs `.tflite` files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Runtime {
    /// LiteRT's own kernels for the CPU, which run whatever no delegate takes.
    Builtin,
    /// The delegate that LiteRT applies on the CPU unless an app turns it off.
    Xnnpack,
    /// The accelerator of LiteRT's `CompiledModel`.
    Gpu,
    /// The GPU delegate of the `Interpreter`, which apps used before that accelerator.
    OlderGpu,
    Micro,
}

/// An op that a runtime takes, and does not compute rightly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Misreading {
    pub runtime: Runtime,
    pub reason: &'static str,
}

impl Runtime {
    pub const ALL: [Runtime; 5] =
        [Runtime::Builtin, Runtime::Xnnpack, Runtime::Gpu, Runtime::OlderGpu, Runtime::Micro];

    /// Checks that the runtime takes the op. The error says why it declines.
    pub fn takes(self, node: &Node<'_>) -> Result<()> {
        match self {
            // What XNNPACK declines runs on the built-in kernels.
            Runtime::Builtin | Runtime::Xnnpack => check_kernel(node.body, &node.op),
            Runtime::Gpu => gpu::accelerator::check(node),
            Runtime::OlderGpu => gpu::delegate::check(node),
            Runtime::Micro => micro::check(node),
        }
    }

    /// What the runtime does wrong with the op, if it takes it and then misreads it.
    pub fn misreads(self, node: &Node<'_>) -> Option<Misreading> {
        let of_integers = node.integer_fault().map(IntegerFault::misreading);
        if let Some(misreading) = of_integers.filter(|it| it.runtime == self) {
            return Some(misreading);
        }
        let reason = match self {
            Runtime::Builtin => builtin::misreads(node)
                .or_else(|| hybrid::misreads(node))
                .or_else(|| arena::misreads(node)),
            Runtime::Xnnpack => xnnpack::misreads(node),
            Runtime::Gpu => gpu::accelerator::misreads(node),
            Runtime::OlderGpu => gpu::delegate::misreads(node),
            Runtime::Micro => micro::misreads(node),
        };
        Some(Misreading { runtime: self, reason: reason? })
    }
}

impl Node<'_> {
    /// The first runtime that misreads the op, if any does.
    pub fn misreading(&self) -> Option<Misreading> {
        Runtime::ALL.into_iter().find_map(|runtime| runtime.misreads(self))
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Runtime::Builtin => "LiteRT",
            Runtime::Xnnpack => "XNNPACK",
            Runtime::Gpu => "the GPU accelerator",
            Runtime::OlderGpu => "the older GPU delegate",
            Runtime::Micro => "LiteRT Micro",
        })
    }
}
