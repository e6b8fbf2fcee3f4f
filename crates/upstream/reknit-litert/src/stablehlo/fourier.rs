//! LiteRT's only Fourier transform is a real one of the last two axes.

use reknit_ir::{DYNAMIC, Type};
use reknit_passes::{import::stablehlo::build, prelude::*};
use reknit_tensor::Tensor;

pub(super) const RULES: &[Rule] = rules![widen_1d_transform];

/// A 1-D real `fft` → a 2-D one whose height is one.
fn widen_1d_transform(cx: &Cx<'_>, op: Match<hlo::Fft>) -> Rewrite {
    let (&[length], hlo::FftType::Rfft) = (&op.fft_length[..], op.fft_type) else {
        return Err(NoMatch);
    };
    let (mut input, output) = (cx.sizes(op.operand)?, cx.sizes(op.result)?);
    guard!(input.len() == output.len());
    let last = input.len() - 1;
    require!(input[last] != DYNAMIC && output[last] != DYNAMIC, "its length is not static");
    let mut widened = output.clone();
    if !matches!(input[..], [.., 1, _]) {
        input.insert(last, 1);
        widened.insert(last, 1);
    }
    let operand = reshape(cx, op.operand, &input)?;
    let fft = hlo::Fft { operand, fft_length: dims![1, length], ..op.view };
    replace(reshape(cx, cx.build(fft, cx.ty(op.result).with_shape(&widened)), &output)?)
}

/// A reshape that leaves each dynamic size at its axis.
fn reshape(cx: &Cx<'_>, operand: Value, sizes: &[usize]) -> Attempt<Value> {
    if *cx.sizes(operand)? == *sizes {
        return Ok(operand);
    }
    if !sizes.contains(&DYNAMIC) {
        return build::reshape(cx, operand, sizes);
    }
    let size = |(dimension, &size): (usize, &usize)| match size {
        DYNAMIC => {
            let size = hlo::GetDimensionSize { operand, dimension };
            build::reshape(cx, cx.build(size, Type::tensor(&[], DType::I32)), &[1])
        }
        _ => Ok(build::constant(cx, Tensor::splat(DType::I32, &[1], size as f64))),
    };
    let parts = sizes.iter().enumerate().map(size).collect::<Attempt<_>>()?;
    let output_shape = build::concatenate(cx, parts, 0)?;
    Ok(cx.build(hlo::DynamicReshape { operand, output_shape }, cx.ty(operand).with_shape(sizes)))
}
