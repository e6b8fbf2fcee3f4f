//! The passes of LiteRT's converter that `build` does not run, under that tool's names and with
//! its spellings. They are made of the rules of `reknit_passes` wherever those do the same.

mod adapt;
mod flow;
mod general;
mod legalize;
mod optimize;
mod prepare;
pub mod propagation;
mod quantize;
mod sparse;
mod stablehlo;
mod tensorflow;
mod uniform;

use reknit_rewrite::Pass;

pub static PASSES: &[&Pass] = &[
    &adapt::constants::UNFOLD_SPLATS,
    &adapt::constants::SPLIT_STATES,
    &adapt::count::COUNT_ARITHMETIC,
    &adapt::large::FOLD_LARGE_CONSTANTS,
    &adapt::precision::WIDEN_BF16,
    &adapt::precision::NARROW_WEIGHTS,
    &adapt::precision::NARROW_X64,
    &adapt::precision::CLAMP_INFINITIES,
    &flow::INFER_SHAPES,
    &flow::LEGALIZE_WHILE,
    &flow::OPTIMIZE_FUNCTIONAL_OPS,
    &flow::REDUCE_WHILE,
    &flow::HOIST_INVARIANTS,
    &flow::OUTLINE_WHILE,
    &flow::OUTLINE_IF,
    &flow::LEGALIZE_VARIABLES,
    &flow::LOWER_STATIC_LISTS,
    &flow::LEGALIZE_LISTS,
    &flow::RAISE_CUSTOM_OPS,
    &general::SYMBOL_DCE,
    &general::RUNTIME_VERIFY,
    &general::TO_RESOURCES,
    &general::FROM_RESOURCES,
    &legalize::LEGALIZE_HLO,
    &legalize::LEGALIZE_CHLO,
    &optimize::PUSH_TRANSPOSES,
    &optimize::order::REORDER_OPS,
    &optimize::rank::REDUCE_RANKS,
    &prepare::REMOVE_BARRIERS,
    &prepare::LOWER_QUANTIZE_CALLS,
    &prepare::DROP_ASSERTIONS,
    &prepare::READ_COMPOSITE_CALLS,
    &prepare::LOWER_TO_CUSTOM_OPS,
    &quantize::absorb::QUANTIZE,
    &quantize::absorb::FUSE_QDQ,
    &quantize::annotate::PREPARE,
    &quantize::annotate::PROPAGATE_SCALES,
    &quantize::annotate::QUANTIZE_BIASES,
    &quantize::annotate::ASSUME_RANGES,
    &quantize::dynamic::PREPARE,
    &quantize::finish::POST_QUANTIZE,
    &quantize::finish::REMOVE_ANNOTATIONS,
    &quantize::finish::RETYPE_BOUNDARY,
    &quantize::finish::DECOMPOSE_HYBRIDS,
    &quantize::marks::LOWER,
    &quantize::variables::QUANTIZE,
    &sparse::DENSE_TO_SPARSE,
    &stablehlo::PREPARE_HLO,
    &stablehlo::OPTIMIZE_HLO,
    &stablehlo::COMMUTE_TRANSPOSES,
    &stablehlo::FOLD_BROADCASTS,
    &stablehlo::UNFOLD_SPLATS,
    &stablehlo::FUSE_CONVOLUTION,
    &stablehlo::FUSE_MHLO_CONVOLUTION,
    &stablehlo::UNFUSE_BATCH_NORM,
    &stablehlo::UNFUSE_MHLO_BATCH_NORM,
    &tensorflow::PREPARE,
    &tensorflow::LEGALIZE,
    &tensorflow::IDENTIFY_DILATION,
    &tensorflow::OPTIMIZE_LAYOUT,
    &uniform::COMPOSE_TYPES,
    &uniform::LEGALIZE_QUANTIZED,
];
