//! The casts and ranges of MLIR's `quant` dialect, and of its two forks: `quantfork` in LiteRT's
//! converter and `quantization` in TensorFlow's quantizers.

// Fields are named as the attributes are.
#![allow(non_snake_case)]

use reknit_tensor::ensure;

use crate::{
    Constant, Op, OpKind, OpView, Traits, Value, forms,
    table::ops,
    verify::{self, Checked},
};

ops! {
    /// Rounds floats to a quantized type.
    QuantizeCast = "quant.qcast"(input) .is(Traits::ELEMENTWISE).form(forms::TO).fits(verify::same_shapes);
    /// Gives the floats that quantized values stand for.
    DequantizeCast = "quant.dcast"(input) .is(Traits::ELEMENTWISE).form(forms::TO).fits(verify::same_shapes);
    /// Takes quantized values for the integers that store them, or the other way round.
    StorageCast = "quant.scast"(input) .form(forms::TO).fits(verify::same_shapes).shapes(crate::infer::like::<0>);

    /// Rounds floats to a quantized type.
    ForkQuantizeCast = "quantfork.qcast"(input) .is(Traits::ELEMENTWISE).fits(verify::same_shapes);
    /// Gives the floats that quantized values stand for.
    ForkDequantizeCast = "quantfork.dcast"(input) .is(Traits::ELEMENTWISE).fits(verify::same_shapes);
    /// Takes quantized values for the integers that store them, or the other way round.
    ForkStorageCast = "quantfork.scast"(input) .fits(verify::same_shapes).shapes(crate::infer::like::<0>);
    /// Gives its operand, and records its range: as a whole, and at each index along an axis.
    ForkStats = "quantfork.stats"(input) { layerStats: Constant, axisStats: Option<Constant>, axis: Option<usize> }
        .verify(ranges_fit).shapes(crate::infer::like::<0>);

    /// Rounds floats to a quantized type.
    TfQuantizeCast = "quantization.qcast"(input) .is(Traits::ELEMENTWISE).fits(verify::same_shapes);
    /// Gives the floats that quantized values stand for.
    TfDequantizeCast = "quantization.dcast"(input) .is(Traits::ELEMENTWISE).fits(verify::same_shapes);
    /// Takes quantized values for the integers that store them, or the other way round.
    TfStorageCast = "quantization.scast"(input) .fits(verify::same_shapes).shapes(crate::infer::like::<0>);
    /// Gives its operand, and records its range: as a whole, and at each index along an axis.
    TfStats = "quantization.stats"(input) { layerStats: Constant, axisStats: Option<Constant>, axis: Option<usize> }
        .verify(ranges_fit).shapes(crate::infer::like::<0>);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToIntegers,
    ToFloats,
    Storage,
}

/// A `qcast`, a `dcast` or an `scast` of any of the three dialects.
#[derive(Debug, Clone, Copy)]
pub struct Cast {
    pub input: Value,
    pub direction: Direction,
}

impl Direction {
    pub fn of(kind: OpKind) -> Option<Direction> {
        match kind.name.split_once('.').filter(|_| TABLE.contains(&kind))?.1 {
            "qcast" => Some(Direction::ToIntegers),
            "dcast" => Some(Direction::ToFloats),
            "scast" => Some(Direction::Storage),
            _ => None,
        }
    }
}

impl OpView for Cast {
    fn accepts(kind: OpKind) -> bool {
        Direction::of(kind).is_some()
    }

    fn from_op(op: &Op) -> Option<Cast> {
        Some(Cast { input: *op.operands.first()?, direction: Direction::of(op.kind)? })
    }
}

/// A `stats` of either fork. Each range is a least and a greatest value.
#[derive(Debug, Clone)]
pub struct Statistics {
    pub input: Value,
    pub layer: Constant,
    /// An axis, and the range at each index along it.
    pub channels: Option<(usize, Constant)>,
}

impl OpView for Statistics {
    fn accepts(kind: OpKind) -> bool {
        kind == ForkStats::KIND || kind == TfStats::KIND
    }

    fn from_op(op: &Op) -> Option<Statistics> {
        let ForkStats { input, layerStats, axisStats, axis } = ForkStats::from_op(op)?;
        Some(Statistics { input, layer: layerStats, channels: axis.zip(axisStats) })
    }
}

fn ranges_fit(op: &Checked<'_>) -> reknit_tensor::Result<()> {
    let Statistics { layer, channels, .. } = op.view()?;
    verify::same_types(op)?;
    ensure!(layer.dtype().is_float(), "layerStats must have a floating point element type");
    ensure!(layer.shape() == [2], "layerStats must have shape [2]");
    if let Some((axis, ranges)) = channels {
        let size = op.result().shape().map_or(Some(&crate::DYNAMIC), |it| it.get(axis));
        ensure!(ranges.dtype().is_float(), "axisStats must have a floating point element type");
        ensure!(
            matches!(ranges.shape(), [count, 2] if size.is_some_and(|it| [*count, crate::DYNAMIC].contains(it))),
            "axisStats must have shape [N,2] where N = the slice size defined by the axis"
        );
    }
    Ok(())
}
