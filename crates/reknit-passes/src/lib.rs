//! The rules and passes, a folder for each subject. Nothing here knows of salsa or of files.
//!
//! A rewrite may change how floats are rounded, but never the function.

mod adapt;
mod finish;
mod flexbuffer;
mod flow;
mod general;
mod joining;
mod legalize;
mod optimize;
mod post_training;
mod prepare;
pub mod propagation;
mod quantize;
mod refine;
mod registry;
mod sparse;
mod stablehlo;
mod target;
mod tensorflow;
mod uniform;

use reknit_rewrite::Pass;

pub use crate::{
    finish::AVOID_GPU_MISREADINGS,
    flow::{KEEP_AS_CUSTOM, KEEP_AS_SELECT},
    general::{CANONICALIZE, DEFAULT_PIPELINE, INLINE},
    post_training::QUANTIZE_BOUNDARY,
    quantize::casts::RULES as CANCEL_CASTS,
    refine::REFINE_SHAPES,
    registry::{PASSES, rule_named},
    sparse::STORE_SPARSE,
    target::{PREFER_GPU, PREFER_MICRO, TARGETS, passes_for},
    tensorflow::build as tf_build,
};

/// The passes of `build`, in order. Up to `inline` they also run on every callee.
pub static BUILD: &[&Pass] = &[
    &prepare::BUILD_COMPOSITES,
    &prepare::LOWER_COMPOSITES,
    &general::CANONICALIZE,
    &general::INLINE,
    &prepare::PREPARE,
    &legalize::CONVERT_HLO,
    &optimize::OPTIMIZE_BROADCASTS,
    &optimize::OPTIMIZE_MATMULS,
    &general::CSE,
    &optimize::FOLD_RESHAPES,
    &optimize::RECOGNIZE_FUNCTIONS,
    &optimize::FOLD_TRANSPOSES,
    &optimize::OPTIMIZE,
    &optimize::FUSE_LAYERS,
    &quantize::FUSE_INTEGERS,
    &optimize::TIDY,
    &finish::AVOID_GPU_MISREADINGS,
    &general::CSE,
    &target::GUARD_MICRO,
    &legalize::COPY_REGION_RESULTS,
    &finish::COPY_OVERWRITTEN,
];

/// The passes that join those for a model of TensorFlow: each group goes before a pass of `BUILD`.
pub static TENSORFLOW: &[(&[&Pass], &Pass)] = &[(
    &[
        &flow::BREAK_ISLANDS,
        &flow::CONVERT_CONTROL_FLOW,
        &flow::FORWARD_VALUES,
        &flow::RESOLVE_VARIABLES,
        &flow::STACK_LISTS,
        &flow::SIMPLIFY_CONTROL_FLOW,
        &tensorflow::CONVERT,
    ],
    &prepare::PREPARE,
)];

/// What follows those under `--quantize`.
pub static POST_TRAINING: &[&Pass] = &[
    &post_training::QUANTIZE,
    &post_training::QUANTIZE_BOUNDARY,
    &legalize::GUARD_QUANTIZED,
    &finish::AVOID_GPU_MISREADINGS,
    &general::CSE,
    &target::GUARD_MICRO,
    &legalize::COPY_REGION_RESULTS,
    &finish::COPY_OVERWRITTEN,
];

/// What comes last under `--sparsify`. A GPU takes a sparse filter for a computed one.
pub static SPARSIFYING: &[&Pass] =
    &[&sparse::STORE_SPARSE, &finish::AVOID_GPU_MISREADINGS, &finish::COPY_OVERWRITTEN];

/// The first passes of `build`, which only read what the exporter meant. A model is evaluated
/// after them.
pub static READING: &[&Pass] = &[&prepare::BUILD_COMPOSITES];

/// The passes whose blocked rules tell why an op did not become a builtin one.
pub static CONVERSIONS: &[&Pass] = &[
    &KEEP_AS_CUSTOM,
    &KEEP_AS_SELECT,
    &flow::STACK_LISTS,
    &flow::SIMPLIFY_CONTROL_FLOW,
    &tensorflow::CONVERT,
    &prepare::PREPARE,
    &legalize::CONVERT_HLO,
];

/// What rules are written with.
pub mod prelude {
    pub use reknit_ir::{Op, Value, interfaces::*, stablehlo as hlo, tf, tfl, tfl::Activation};
    pub use reknit_rewrite::{
        Attempt, Cx, Match, Miss::NoMatch, Property, Rewrite, Rule, blocked, guard, replace,
        require, rules,
    };
    pub use reknit_tensor::{
        BinaryFn, DType, Dims, Edge, UnaryFn, dims,
        shape::{self, concat, count, pick},
    };
}
