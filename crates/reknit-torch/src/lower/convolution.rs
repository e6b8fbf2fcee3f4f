//! Convolutions, their transposes, and the patches that they see.

use reknit_layers::{convolution::Convolution, patches};
use reknit_tensor::WindowAxis;

use super::{
    prelude::*,
    spatial::{batched, per_axis, window},
};

lowerings! {
    "conv1d" | "conv2d" | "conv3d" | "_convolution_mode" => |call| convolve(call, false)?,
    "conv_transpose1d" | "conv_transpose2d" | "conv_transpose3d" => |call| convolve(call, true)?,
    "convolution" | "_convolution" => |call| {
        call.ignore(&["benchmark", "deterministic", "allow_tf32"]);
        convolve(call, call.flag("transposed")?)?
    },
    "im2col" => |call| {
        let window = patch_window(call)?;
        batched(call.input()?, 2, |x| Ok([patches::extract(x, window)]))?
    },
    "col2im" => |call| {
        let (window, lengths) = (patch_window(call)?, call.get::<Vec<Size<'_>>>("output_size")?);
        let lengths = lengths.try_into().map_err(|_| blocked!("its `output_size` is no pair"))?;
        batched(call.input()?, 1, |x| Ok([patches::overlap(x, window, lengths)]))?
    },
}

fn convolve<'a>(call: &Call<'a>, is_transposed: bool) -> Attempt<[Expr<'a>; 1]> {
    let filter = call.promoted("weight")?;
    require!((3..=5).contains(&filter.rank()), "it does not have one to three spatial axes");
    let sizes =
        call.cx.shape(filter.value).map_err(|_| blocked!("its filter has a dynamic size"))?;
    let mut layer = Convolution {
        filter,
        bias: call.optional::<Expr<'a>>("bias")?.map(|bias| bias.cast(call.dtype())),
        window: window(call, &sizes[2..], &[1])?,
        groups: call.or("groups", 1)?,
    };
    require!(
        layer.groups > 0 && sizes[0] % layer.groups == 0,
        "its groups do not divide its filter"
    );
    let rank = layer.window.len();
    let output_padding = per_axis(call, "output_padding", rank, &[0])?;
    batched(call.promoted_input()?, rank, |x| {
        if !is_transposed {
            return Ok([layer.apply(x)]);
        }
        for (axis, added) in layer.window.iter_mut().zip(output_padding) {
            axis.padding.high -= added as i64;
        }
        Ok([layer.apply_transposed(x)])
    })
}

fn patch_window(call: &Call<'_>) -> Attempt<[WindowAxis; 2]> {
    let window = window(call, &per_axis(call, "kernel_size", 2, &[])?, &[1])?;
    Ok([window[0], window[1]])
}
