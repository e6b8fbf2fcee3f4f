//! Activation functions, softmax and dropout.

use reknit_ir::SmolStr;
use reknit_layers::activations::{
    SELU_ALPHA, SELU_SCALE, clamp, elu, leaky_relu, log_softmax, mish, prelu, softplus, swish,
};

use super::prelude::*;

lowerings! {
    "relu" => |call| clamp(call.input()?, 0.0, f64::INFINITY),
    "relu6" => |call| clamp(call.input()?, 0.0, 6.0),
    "hardtanh" => |call| clamp(call.input()?, call.or("min_val", -1.0)?, call.or("max_val", 1.0)?),
    "hardsigmoid" => |call| clamp(call.input()? + 3.0, 0.0, 6.0) * (1.0 / 6.0),
    "hardswish" => |call| call.input()?.map(UnaryFn::HardSwish),
    "sigmoid" | "special_expit" => |call| call.promoted_input()?.map(UnaryFn::Logistic),
    "silu" => |call| swish(call.input()?, 1.0),
    "gelu" => |call| {
        let is_approximate = call.optional::<SmolStr>("approximate")?.is_some_and(|it| it == "tanh");
        call.input()?.map(if is_approximate { UnaryFn::GeluTanh } else { UnaryFn::Gelu })
    },
    "mish" => |call| mish(call.input()?),
    "softplus" => |call| {
        let (x, beta) = (call.input()?, call.or("beta", 1.0)?);
        let (scaled, threshold) = (x * beta, call.or::<f64>("threshold", 20.0)?);
        let smooth = softplus(scaled) / beta;
        // From there on, a float cannot tell the two apart.
        if threshold >= 17.0 { smooth } else { scaled.gt(threshold).select(x, smooth) }
    },
    "log_sigmoid" => |call| {
        let x = call.input()?;
        x.min(0.0) - (-x.abs()).exp().map(UnaryFn::Log1p)
    },
    "leaky_relu" => |call| leaky_relu(call.input()?, call.or("negative_slope", 0.01)?),
    "rrelu" => |call| {
        require_inference(call.flag("training")?)?;
        leaky_relu(call.input()?, f64::midpoint(call.or("lower", 0.125)?, call.or("upper", 1.0 / 3.0)?))
    },
    "prelu" => |call| {
        let (x, slopes) = (call.input()?, call.tensor("weight")?);
        let is_one = slopes.sizes().iter().all(|&size| size == 1);
        let slopes = if is_one { slopes.reshape([0; 0]) } else { slopes.along(1, x.rank()) };
        prelu(x, slopes)
    },
    "elu" => |call| elu(call.input()?, call.or("alpha", 1.0)?, call.or("input_scale", 1.0)?) * call.or("scale", 1.0)?,
    "selu" => |call| elu(call.input()?, SELU_ALPHA, 1.0) * SELU_SCALE,
    "celu" => |call| {
        let alpha = call.or("alpha", 1.0)?;
        elu(call.input()?, alpha, 1.0 / alpha)
    },
    "threshold" => |call| call.input()?.le(call.promoted("threshold")?).select(call.promoted("value")?, call.input()?),
    "hardshrink" => |call| call.input()?.abs().le(call.or("lambd", 0.5)?).select(call.scalar(0.0), call.input()?),
    "softshrink" => |call| {
        let (x, bound) = (call.input()?, call.or("lambd", 0.5)?);
        x - clamp(x, -bound, bound)
    },
    "glu" => |call| {
        let (x, axis) = (call.input()?, call.axis("dim", Some(-1), call.input()?.rank())?);
        let half = x.size(axis).floor_div(2);
        x.narrow(axis, 0, half) * x.narrow(axis, half, half).map(UnaryFn::Logistic)
    },

    "softmax" | "_softmax" | "special_softmax" => |call| along_dim(call, Expr::softmax)?,
    "log_softmax" | "_log_softmax" | "special_log_softmax" => |call| along_dim(call, log_softmax)?,
    "_safe_softmax" => |call| along_dim(call, reknit_layers::attention::safe_softmax)?,

    // The reader leaves these out where they do nothing.
    "dropout" | "feature_dropout" | "alpha_dropout" | "feature_alpha_dropout" => |call| {
        require_inference(call.get::<bool>("train")? & (call.get::<f64>("p")? != 0.0))?;
        call.input()?
    },
}

/// Refuses an op that would be random.
pub(super) fn require_inference(is_training: bool) -> Attempt<()> {
    require!(!is_training, "it is random, as in training; call `model.eval()` before the export");
    Ok(())
}

fn along_dim<'a>(call: &Call<'a>, function: fn(Expr<'a>, usize) -> Expr<'a>) -> Attempt<Expr<'a>> {
    call.ignore(&["half_to_float"]);
    let x = call.promoted_input()?;
    let result = function(x.with_rank(1), call.axis("dim", None, x.rank())?);
    Ok(if x.rank() == 0 { result.squeeze(&[0]) } else { result })
}
