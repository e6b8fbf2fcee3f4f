//! What a `.tflite` file can hold beyond upstream's dialect. No rule looks into these ops.

use std::borrow::Cow;

use super::*;
use crate::{Attrs, Op};

ops! {
    /// A tensor that starts as zeros, and keeps what its users write to it between inferences.
    Variable = "tfl.variable"() { encoding: Option<Attrs> } .has_effects();
    /// A constant by its bytes in the file: sparse, quantized by blocks, or not of numbers.
    EncodedConst = "tfl.encoded_const"(bytes, *parameters) { encoding: Option<Attrs> } .has_effects();
    /// A builtin op that is written as it was read, as rules could not rely on its types.
    Sealed = "tfl.sealed"(*inputs) { op: SmolStr, attributes: Attrs } .has_effects().any_results().any_regions();

    /// An op that a delegate may know by its name. Its region computes the same.
    HloComposite = "tfl.stablehlo_composite"(*inputs) {
        name: SmolStr => 0,
        composite_attributes: Option<Blob> => 2,
        version: i32 = 0 => 4,
    } .has_effects().any_results().regions(1).builtin2(206, 21).subgraphs(&[1]).hints(FORMAT).takes(ALL);
    /// StableHLO's `add`.
    HloAdd = "tfl.stablehlo_add"(lhs, rhs) .builtin(163, 0).shapes(infer::broadcast);
    /// StableHLO's `multiply`.
    HloMultiply = "tfl.stablehlo_multiply"(lhs, rhs) .builtin(165, 0).shapes(infer::broadcast);
    /// StableHLO's `maximum`.
    HloMaximum = "tfl.stablehlo_maximum"(lhs, rhs) .builtin(166, 0).shapes(infer::broadcast);
    /// StableHLO's `minimum`.
    HloMinimum = "tfl.stablehlo_minimum"(lhs, rhs) .builtin(181, 0).shapes(infer::broadcast);
    /// StableHLO's `and`.
    HloAnd = "tfl.stablehlo_and"(lhs, rhs) .builtin(176, 0).shapes(infer::broadcast);
    /// StableHLO's `or`.
    HloOr = "tfl.stablehlo_or"(lhs, rhs) .builtin(183, 0).shapes(infer::broadcast);
    /// StableHLO's `shift_left`.
    HloShiftLeft = "tfl.stablehlo_shift_left"(lhs, rhs) .builtin2(207, 22).shapes(infer::broadcast);
    /// StableHLO's `gather`.
    HloGather = "tfl.stablehlo_gather"(operand, start_indices) {
        offset_dims: Vec<i64> => 0,
        collapsed_slice_dims: Vec<i64> => 1,
        start_index_map: Vec<i64> => 2,
        index_vector_dim: i64 => 3,
        slice_sizes: Vec<i64> => 4,
        indices_are_sorted: bool => 5,
    } .builtin2(201, 16);
    /// StableHLO's `scatter`.
    HloScatter = "tfl.stablehlo_scatter"(input, scatter_indices, updates) {
        indices_are_sorted: bool => 0,
        update_window_dims: Vec<i64> => 1,
        inserted_window_dims: Vec<i64> => 2,
        scatter_dims_to_operand_dims: Vec<i64> => 3,
        index_vector_dim: i64 => 4,
        unique_indices: bool => 5,
    } .regions(1).builtin2(190, 7).subgraphs(&[6]).shapes(infer::like::<0>);
    /// StableHLO's `pad`.
    HloPad = "tfl.stablehlo_pad"(operand, padding_value) {
        edge_padding_low: Vec<i64> => 0,
        edge_padding_high: Vec<i64> => 1,
        interior_padding: Vec<i64> => 2,
    } .builtin2(195, 10);
    /// StableHLO's `reduce_window`.
    HloReduceWindow = "tfl.stablehlo_reduce_window"(input, init_value) {
        window_dimensions: Vec<i64> => 0,
        window_strides: Option<Vec<i64>> => 1,
        base_dilations: Option<Vec<i64>> => 2,
        window_dilations: Option<Vec<i64>> => 3,
        padding: Option<Vec<i64>> => 4,
    } .regions(1).builtin2(198, 13).subgraphs(&[5]);
    /// StableHLO's `rng_bit_generator`.
    HloRngBitGenerator = "tfl.stablehlo_rng_bit_generator"(initial_state) { algorithm: RngAlgorithm => 0 }
        .results(2).builtin2(204, 19);
    /// Folds each window by one of the schema's numbered functions.
    ReduceWindow = "tfl.reduce_window"(input, init_value, shape, strides, dilations) { reduce_function: i32 => 0 }
        .builtin2(205, 20);
}

const FORMAT: Hints = &[("composite_attributes_format", Field::of::<bool>(3))];

string_enum! {
    /// How random bits are made.
    RngAlgorithm {
        Default = 0 "DEFAULT",
        Philox = 1 "PHILOX",
        ThreeFry = 2 "THREE_FRY",
    }
}

/// The op that a sealed one holds, or else the op itself.
pub fn unsealed(op: &Op) -> Cow<'_, Op> {
    match op.view::<Sealed>() {
        Some(sealed) => Cow::Owned(Op {
            kind: OpKind::named(&sealed.op),
            attrs: sealed.attributes,
            ..op.clone()
        }),
        None => Cow::Borrowed(op),
    }
}

/// Whether the op is written as an operator: it is a builtin one, sealed or not.
pub fn is_operator(op: &Op) -> bool {
    unsealed(op).kind.builtin.is_some()
}

/// Whether the op is written as a tensor, and not as an operator.
pub fn is_tensor(op: &Op) -> bool {
    is_stored_constant(op) || op.kind == Variable::KIND
}

/// Whether the op is written as a tensor whose values the file holds, in any encoding.
pub fn is_stored_constant(op: &Op) -> bool {
    op.kind.is(Traits::CONSTANT) || op.kind == EncodedConst::KIND
}
