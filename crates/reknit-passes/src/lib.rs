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

use reknit_rewrite::{Pass, RuleName, suggestion};
use reknit_runtimes::Target;

/// The passes of `build`, in order. Up to `inline` they also run on every callee.
pub static BUILD: &[&Pass] = &[
    &import::composites::BUILD_COMPOSITES,
    &import::composites::LOWER_COMPOSITES,
    &cleanup::CANONICALIZE,
    &cleanup::INLINE,
    &import::prepare::PREPARE,
    &import::stablehlo::CONVERT_HLO,
    &optimize::OPTIMIZE_BROADCASTS,
    &optimize::OPTIMIZE_MATMULS,
    &cleanup::CSE,
    &optimize::FOLD_RESHAPES,
    &optimize::RECOGNIZE_FUNCTIONS,
    &optimize::FOLD_TRANSPOSES,
    &optimize::OPTIMIZE,
    &optimize::FUSE_LAYERS,
    &optimize::FUSE_INTEGERS,
    &kernels::TIDY,
    &finish::AVOID_GPU_MISREADINGS,
    &cleanup::CSE,
    &finish::GUARD_MICRO,
    &finish::COPY_REGION_RESULTS,
    &finish::COPY_OVERWRITTEN,
];

/// The passes that join those for a model of TensorFlow: each group goes before a pass of `BUILD`.
pub static TENSORFLOW: &[(&[&Pass], &Pass)] = &[(
    &[
        &import::tensorflow::flow::BREAK_ISLANDS,
        &import::tensorflow::flow::CONVERT_CONTROL_FLOW,
        &import::tensorflow::flow::FORWARD_VALUES,
        &import::tensorflow::flow::RESOLVE_VARIABLES,
        &import::tensorflow::flow::STACK_LISTS,
        &import::tensorflow::flow::SIMPLIFY_CONTROL_FLOW,
        &import::tensorflow::CONVERT,
    ],
    &import::prepare::PREPARE,
)];

/// What comes last under `--sparsify`. A GPU takes a sparse filter for a computed one.
pub static SPARSIFYING: &[&Pass] =
    &[&finish::STORE_SPARSE, &finish::AVOID_GPU_MISREADINGS, &finish::COPY_OVERWRITTEN];

/// The first passes of `build`, which only read what the exporter meant. A model is evaluated
/// after them.
pub static READING: &[&Pass] = &[&import::composites::BUILD_COMPOSITES];

/// The passes whose blocked rules tell why an op did not become a builtin one.
pub static CONVERSIONS: &[&Pass] = &[
    &import::tensorflow::flow::KEEP_AS_CUSTOM,
    &import::tensorflow::flow::KEEP_AS_SELECT,
    &import::tensorflow::flow::STACK_LISTS,
    &import::tensorflow::flow::SIMPLIFY_CONTROL_FLOW,
    &import::tensorflow::CONVERT,
    &import::prepare::PREPARE,
    &import::stablehlo::CONVERT_HLO,
];

/// The passes that not every target has.
pub static TARGETS: &[&Pass] = &[
    &target::KEEP_GPU_COMPOSITES,
    &target::PREFER_GPU,
    &target::PREFER_MICRO,
    &finish::AVOID_GPU_MISREADINGS,
];

/// Which of those a target has: each group goes after a pass of `BUILD`.
pub fn passes_for(target: Target) -> Vec<(Vec<&'static Pass>, &'static Pass)> {
    let avoid = &finish::AVOID_GPU_MISREADINGS;
    match target {
        Target::Cpu => vec![(vec![avoid], &kernels::TIDY)],
        Target::Gpu => vec![
            (vec![&target::KEEP_GPU_COMPOSITES], &cleanup::CANONICALIZE),
            (vec![&target::PREFER_GPU, avoid], &kernels::TIDY),
        ],
        Target::Micro => vec![(vec![&target::PREFER_MICRO], &kernels::TIDY)],
    }
}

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
    &import::composites::BUILD_COMPOSITES,
    &import::composites::LOWER_COMPOSITES,
    &import::prepare::PREPARE,
    &import::stablehlo::CONVERT_HLO,
    &import::tensorflow::CONVERT,
    &import::tensorflow::flow::BREAK_ISLANDS,
    &import::tensorflow::flow::CONVERT_CONTROL_FLOW,
    &import::tensorflow::flow::FORWARD_VALUES,
    &import::tensorflow::flow::RESOLVE_VARIABLES,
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
    &target::PREFER_GPU,
    &target::PREFER_MICRO,
];
/// The rule of `passes` that users know as `name`.
pub fn rule_named(passes: &[&Pass], name: &str) -> Result<RuleName, String> {
    let rules: Vec<_> =
        passes.iter().flat_map(|it| it.rule_names()).map(|it| (it.to_string(), it)).collect();
    rules.iter().find(|(known, _)| known == name).map(|&(_, rule)| rule).ok_or_else(|| {
        format!(
            "there is no rule `{name}`{}",
            suggestion(name, rules.iter().map(|it| it.0.as_str()))
        )
    })
}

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
