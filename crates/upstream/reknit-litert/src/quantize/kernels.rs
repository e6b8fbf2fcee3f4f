//! What upstream's quantizer takes LiteRT's kernels to demand.

use reknit_ir::{Attr, Body, OpKind, tfl::*};
use reknit_passes::prelude::{DType, Op};
use reknit_runtimes::{Scaling, scaling};

use super::recurrent;
use crate::propagation::{Bias, Casts, Demands, Filter, Format, Grid, Sharing};

/// The mark of a `quantize` that goes again if no op takes it in.
pub(super) const VOLATILE: &str = "volatile";

pub(super) const CASTS: Casts =
    Casts { quantize: Quantize::KIND, dequantize: Dequantize::KIND, mark: None };

/// These too only put stored values in their places, though `build` leaves them in floats.
#[rustfmt::skip]
const PLACING: &[OpKind] = &[
    Fill::KIND, MatrixDiag::KIND, MatrixSetDiag::KIND, OneHot::KIND, ReverseSequence::KIND,
    ScatterNd::KIND, SparseToDense::KIND, Unique::KIND,
];

/// Whether `op` has a kernel for quantized values, or says so itself.
pub(super) fn is_quantizable(op: &Op) -> bool {
    #[rustfmt::skip]
    const OTHERS: &[OpKind] = &[
        BidirectionalSequenceLstm::KIND, Div::KIND, Equal::KIND, Exp::KIND, Gelu::KIND,
        Greater::KIND, GreaterEqual::KIND, HardSwish::KIND, Less::KIND, LessEqual::KIND, Log::KIND,
        Lstm::KIND, BasicLstm::KIND, Rank::KIND, ReduceProd::KIND, Relu0To1::KIND, ReluN1To1::KIND,
        Shape::KIND,
        Svdf::KIND, UnidirectionalSequenceLstm::KIND, UnidirectionalSequenceRnn::KIND,
    ];
    op.kind.dialect() == "tfl" && scaling(op.kind, DType::I8).is_some()
        || OTHERS.contains(&op.kind)
        || PLACING.contains(&op.kind)
        || op.attrs.get("_tfl_quant_trait").and_then(Attr::as_str) == Some("fully_quantizable")
        || gives_floats(op)
}

/// Whether `op` says that it gives floats for quantized operands.
pub(super) fn gives_floats(op: &Op) -> bool {
    let is_set = |name| op.attrs.get(name) == Some(&Attr::Bool(true));
    is_set("_output_quantized") && is_set("_support_output_type_float_in_quantized_op")
}

/// The demands of `op`, where activations have the width and the sign of `format`.
pub(super) fn demands(body: &Body, op: &Op, format: Format) -> Option<Demands> {
    is_quantizable(op).then_some(())?;
    let storage = if format.bits == 16 { DType::I16 } else { DType::I8 };
    // Both have the same range.
    let like = if op.kind == L2Normalization::KIND { Tanh::KIND } else { op.kind };
    let mut demands =
        Demands { filter: filter(op), biases: biases(body, op), ..Demands::default() };
    match scaling(like, storage) {
        Some(Scaling::Fixed(scale, zero_point)) => {
            let grid = Format::signed(storage.bits()).grid(scale, zero_point);
            demands.fixed = Some(Grid::with_sign(&grid, format.is_signed));
        }
        _ if op.kind == Concatenation::KIND => demands.sharing = Sharing::UnlessUnsigned,
        _ if PLACING.contains(&op.kind) => demands.sharing = Sharing::Always,
        Some(Scaling::Shared) if op.kind != EmbeddingLookup::KIND => {
            demands.sharing = Sharing::Always
        }
        _ => {}
    }
    let keeping =
        [Maximum::KIND, Minimum::KIND, MaxPool2d::KIND, AveragePool2d::KIND, Concatenation::KIND];
    Some(Demands { keeps_axes: keeping.contains(&op.kind), ..demands })
}

pub(super) fn filter(op: &Op) -> Option<Filter> {
    let has_one = layer_operands(op.kind).is_some() || op.kind == EmbeddingLookup::KIND;
    has_one.then(|| Filter { operand: 1, axis: channel_axis(op, 1, 4) })
}

pub(super) fn biases(body: &Body, op: &Op) -> Vec<Bias> {
    match layer_operands(op.kind) {
        Some(it) => {
            vec![Bias { operand: it.bias, factors: vec![it.input, it.filter], factor: 1.0 }]
        }
        None => recurrent::biases(body, op),
    }
}

/// The operands that dynamic-range quantization stores in 8 bits.
pub(super) fn weight_operands(kind: OpKind) -> Vec<usize> {
    let is_any = |kinds: &[OpKind]| kinds.contains(&kind);
    let lstm = (1..=11).chain([16]);
    match kind {
        _ if is_any(&[Gather::KIND]) => vec![0],
        _ if is_any(&[BatchMatmul::KIND, EmbeddingLookup::KIND])
            || layer_operands(kind).is_some() =>
        {
            vec![1]
        }
        _ if is_any(&[Svdf::KIND, UnidirectionalSequenceRnn::KIND]) => vec![1, 2],
        _ if is_any(&[Lstm::KIND, UnidirectionalSequenceLstm::KIND]) => lstm.collect(),
        _ if is_any(&[BidirectionalSequenceLstm::KIND]) => {
            lstm.flat_map(|at| [at, at + 17]).chain(40..48).collect()
        }
        _ => Vec::new(),
    }
}
