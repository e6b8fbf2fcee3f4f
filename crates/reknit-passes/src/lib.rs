//! The passes that `build` runs, and their rules. Nothing here knows of salsa or of files.
//!
//! The folders are declared in the order of the pipeline, and each uses only those before it.
//! A rewrite may change how floats are rounded, but never the function.

pub mod shared;

pub mod cleanup;

pub mod shapes;

pub mod import;

pub mod optimize;

pub mod kernels;

pub mod target;

pub mod finish;

use reknit_rewrite::Pass;

/// Every pass of this crate.
pub static PASSES: &[&Pass] = &[
    &cleanup::CANONICALIZE,
    &cleanup::CSE,
    &cleanup::INLINE,
    &finish::AVOID_GPU_MISREADINGS,
    &finish::COPY_OVERWRITTEN,
    &finish::GUARD_MICRO,
    &finish::COPY_REGION_RESULTS,
    &finish::STORE_SPARSE,
    &import::channels::MOVE_CHANNELS,
    &import::composites::BUILD_COMPOSITES,
    &import::composites::LOWER_COMPOSITES,
    &import::prepare::PREPARE,
    &import::stablehlo::CONVERT_HLO,
    &import::tensorflow::CONVERT,
    &import::tensorflow::flow::BREAK_ISLANDS,
    &import::tensorflow::flow::CONVERT_CONTROL_FLOW,
    &import::tensorflow::flow::FORWARD_VALUES,
    &import::tensorflow::flow::RESOLVE_VARIABLES,
    &import::tensorflow::flow::RESOLVE_OR_LEAVE_VARIABLES,
    &import::tensorflow::flow::STACK_LISTS,
    &import::tensorflow::flow::SIMPLIFY_CONTROL_FLOW,
    &import::tensorflow::flow::KEEP_AS_CUSTOM,
    &import::tensorflow::flow::KEEP_AS_SELECT,
    &kernels::TIDY,
    &kernels::GUARD_QUANTIZED,
    &optimize::OPTIMIZE_BROADCASTS,
    &optimize::OPTIMIZE_MATMULS,
    &optimize::FOLD_RESHAPES,
    &optimize::RECOGNIZE_FUNCTIONS,
    &optimize::FOLD_TRANSPOSES,
    &optimize::OPTIMIZE,
    &optimize::FUSE_LAYERS,
    &optimize::FUSE_INTEGERS,
    &shapes::REFINE_SHAPES,
    &target::KEEP_GPU_COMPOSITES,
    &target::PREFER_CPU,
    &target::SHORTEN_ATTENTION,
    &target::PREFER_GPU,
    &target::PREFER_MICRO,
];
/// What rules are written with.
pub mod prelude {
    pub use reknit_ir::{Op, Value, interfaces::*, stablehlo as hlo, tf, tfl, tfl::Activation};
    pub use reknit_rewrite::{
        Attempt, Builder, Cx, Match, Miss::NoMatch, Property, Rewrite, Rule, TfBuilder, blocked,
        guard, replace, require, rules,
    };
    pub use reknit_tensor::{
        BinaryFn, DType, Dims, Edge, UnaryFn, dims,
        shape::{self, concat, count, pick},
    };
}
