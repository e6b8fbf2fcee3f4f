//! Convolutions, where LiteRT's converter asks more of them than `build` does.

use reknit_ir::DYNAMIC;
use reknit_passes::{
    import::tensorflow::{
        build,
        convolution::{Planar, planar},
        dilation::recognize_dilation,
    },
    prelude::*,
};
use reknit_rewrite::PassOption;
use reknit_tensor::Tensor;

pub(super) const STAGED: &[Rule] = rules![prepare_convolution];

pub(super) static ALLOW_HALVES: PassOption = PassOption::flag(
    "allow-bf16-and-f16-type-legalization",
    "Also converts convolutions of 16-bit floats.",
);

/// `Conv2D` and `DepthwiseConv2dNative` on `f32` → builtin ops, after a `Pad` for an `EXPLICIT` padding.
fn prepare_convolution(cx: &Cx<'_>, op: Match<Planar>) -> Rewrite {
    let is_half = matches!(cx.dtype(op.result)?, DType::F16 | DType::BF16);
    require!(
        cx.dtype(op.result)? == DType::F32 || is_half && cx.options().flag(&ALLOW_HALVES),
        "it does not convolve 32-bit floats"
    );
    let pad = |input, edges: &[Edge]| {
        let sides = edges.iter().flat_map(|it| [it.low.into(), it.high.into()]).collect();
        let padding = cx.tf_constant(Tensor::from_ints(DType::I32, &[4, 2], sides));
        Ok(cx.build(tf::Pad { input, padding }, build::unranked(&cx.ty(input))))
    };
    replace(cx.build(planar(cx, &op, pad)?, cx.ty(op.result)))
}

pub(super) const DILATIONS: &[Rule] = rules![recognize_static_dilation];

/// `BatchToSpaceND(conv(SpaceToBatchND(x)))` → a dilated `conv(x)`, for a static batch and channels.
fn recognize_static_dilation(cx: &Cx<'_>, last: Match<tf::BatchToSpaceNd>) -> Rewrite {
    let sizes = cx.sizes(last.result)?;
    guard!(sizes.first() != Some(&DYNAMIC) && sizes.last() != Some(&DYNAMIC));
    recognize_dilation(cx, last)
}
