//! The layers that normalize.

use reknit_layers::norms::{Moments, affine, group_norm, rms_norm};

use super::prelude::*;

lowerings! {
    "layer_norm" => |call| layer_norm(call)?[0],
    "native_layer_norm" => |call| layer_norm(call)?,
    "rms_norm" => |call| {
        let x = call.input()?;
        let normalized = rms_norm(x, &last_axes(call, x)?, call.or("eps", f64::from(f32::EPSILON))?);
        affine(normalized, call.optional("weight")?, None)
    },
    "group_norm" => |call| grouped(call, call.get("num_groups")?)?[0],
    "native_group_norm" => |call| {
        call.ignore(&["N", "C", "HxW"]);
        grouped(call, call.get("group")?)?
    },
    "batch_norm" => |call| batch_norm(call)?[0],
    "native_batch_norm" | "_native_batch_norm_legit" | "_native_batch_norm_legit_no_training" => |call| batch_norm(call)?,
    "instance_norm" => |call| {
        let x = call.input()?;
        let axes: Dims = (2..x.rank()).collect();
        let (y, ..) = by_channel(call, call.get::<bool>("use_input_stats")?.then_some(&axes))?;
        y
    },
    "_weight_norm" => |call| {
        let (direction, length) = (call.tensor("v")?, call.tensor("g")?);
        // −1 stands for the norm of the whole, and not for the last axis.
        let kept: Dims = if call.or("dim", 0_i64)? == -1 { dims![] } else { dims![call.axis("dim", Some(0), direction.rank())?] };
        direction * (length / direction.square().sum(&shape::other_axes(direction.rank(), &kept), true).sqrt())
    },
}

fn epsilon(call: &Call<'_>) -> Attempt<f64> {
    call.or("eps", 1e-5)
}

/// The axes that `normalized_shape` covers.
fn last_axes(call: &Call<'_>, x: Expr<'_>) -> Attempt<Dims> {
    let count = call.get::<Vec<Size<'_>>>("normalized_shape")?.len();
    Ok((x.rank().checked_sub(count).ok_or(NoMatch)?..x.rank()).collect())
}

/// The result, the mean and the reciprocal of the deviation.
fn layer_norm<'a>(call: &Call<'a>) -> Attempt<[Expr<'a>; 3]> {
    let x = call.input()?;
    let moments = Moments::of(x, &last_axes(call, x)?, epsilon(call)?);
    let y = affine(moments.normalize(x), call.optional("weight")?, call.optional("bias")?);
    Ok([y, moments.mean, moments.scale])
}

/// A vector with an element for each channel of `x`, if the op has it.
fn per_channel<'a>(call: &Call<'a>, name: &str, x: Expr<'a>) -> Attempt<Option<Expr<'a>>> {
    Ok(call.optional::<Expr<'a>>(name)?.map(|vector| vector.along(1, x.rank())))
}

fn grouped<'a>(call: &Call<'a>, groups: usize) -> Attempt<[Expr<'a>; 3]> {
    let x = call.input()?;
    let (normalized, Moments { mean, scale }) = group_norm(x, groups, epsilon(call)?);
    let y = affine(normalized, per_channel(call, "weight", x)?, per_channel(call, "bias", x)?);
    let [mean, scale] = [mean, scale].map(|it| it.reshape([x.size(0), groups.into()]));
    Ok([y, mean, scale])
}

/// Normalizes over `axes`, or else by the running statistics.
fn by_channel<'a>(call: &Call<'a>, axes: Option<&Dims>) -> Attempt<(Expr<'a>, Moments<'a>)> {
    call.ignore(&["momentum"]);
    let x = call.input()?;
    let (weight, bias) = (per_channel(call, "weight", x)?, per_channel(call, "bias", x)?);
    let running = per_channel(call, "running_mean", x)?.zip(per_channel(call, "running_var", x)?);
    if let Some(axes) = axes {
        let moments = Moments::of(x, axes, epsilon(call)?);
        return Ok((affine(moments.normalize(x), weight, bias), moments));
    }
    let (mean, variance) = running.ok_or_else(|| blocked!("it lacks its running statistics"))?;
    let moments = Moments::new(mean, variance, epsilon(call)?);
    Ok((moments.apply_stored(x, weight, bias), moments))
}

fn batch_norm<'a>(call: &Call<'a>) -> Attempt<[Expr<'a>; 3]> {
    let x = call.input()?;
    let axes = shape::other_axes(x.rank(), &[1]);
    let (y, Moments { mean, scale }) = by_channel(call, call.flag("training")?.then_some(&axes))?;
    // Outside training, PyTorch gives empty statistics.
    let is_empty = call.results.get(1).is_some_and(|ty| ty.shape() == Some(&[0]));
    let [mean, scale] = [mean, scale].map(|it| {
        it.reshape([x.size(1)]).narrow(0, 0, if is_empty { 0.into() } else { x.size(1) })
    });
    Ok([y, mean, scale])
}
