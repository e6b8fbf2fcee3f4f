//! Loss functions, which a model may give as scores.

use reknit_layers::{
    activations::{log_softmax, softplus},
    gather,
};

use super::prelude::*;

lowerings! {
    "l1_loss" => |call| reduced(call, error(call)?.abs())?,
    "mse_loss" => |call| reduced(call, error(call)?.square())?,
    "huber_loss" => |call| reduced(call, huber(error(call)?, call.or("delta", 1.0)?))?,
    "smooth_l1_loss" => |call| {
        let (error, beta) = (error(call)?, call.or("beta", 1.0)?);
        reduced(call, if beta == 0.0 { error.abs() } else { huber(error, beta) / beta })?
    },
    "soft_margin_loss" => |call| {
        reduced(call, softplus(-(call.promoted_input()? * call.promoted("target")?)))?
    },
    "kl_div" => |call| {
        let (x, target) = (call.promoted_input()?, call.promoted("target")?);
        let losses = if call.flag("log_target")? {
            target.exp() * (target - x)
        } else {
            target * (target.eq(0).select(target, target.log()) - x)
        };
        reduced(call, losses)?
    },
    "binary_cross_entropy" => |call| {
        let (x, target) = (call.promoted_input()?, call.promoted("target")?);
        let [yes, no] = [x.log(), (-x).map(UnaryFn::Log1p)].map(|log| log.max(-100.0));
        reduced(call, ((target - 1.0) * no - target * yes) * call.promoted_or("weight", 1.0)?)?
    },
    "binary_cross_entropy_with_logits" => |call| {
        let (x, target) = (call.promoted_input()?, call.promoted("target")?);
        let positive = target * call.promoted_or("pos_weight", 1.0)? * softplus(-x);
        reduced(call, (positive + (1.0 - target) * softplus(x)) * call.promoted_or("weight", 1.0)?)?
    },
    "nll_loss" | "nll_loss2d" | "nll_loss_nd" => |call| of_classes(call, call.input()?, 0.0)?[0],
    "nll_loss_forward" | "nll_loss2d_forward" => |call| of_classes(call, call.input()?, 0.0)?,
    "cross_entropy_loss" => |call| cross_entropy(call)?,
}

/// PyTorch's numbers for the argument `reduction`.
const NONE: i64 = 0;
const MEAN: i64 = 1;

fn reduced<'a>(call: &Call<'a>, losses: Expr<'a>) -> Attempt<Expr<'a>> {
    Ok(match call.or("reduction", MEAN)? {
        NONE => losses,
        MEAN => losses.flattened().mean(&[0], false),
        _ => total(losses),
    })
}

fn total(x: Expr<'_>) -> Expr<'_> {
    x.flattened().sum(&[0], false)
}

fn error<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    Ok(call.promoted_input()? - call.promoted("target")?)
}

fn huber(error: Expr<'_>, delta: f64) -> Expr<'_> {
    let near = error.abs().min(delta);
    near * (error.abs() - near * 0.5)
}

/// The axis of the classes, and the weight of each class along it.
fn class_weights<'a>(call: &Call<'a>, scores: Expr<'a>) -> Attempt<(usize, Expr<'a>)> {
    let axis = usize::from(scores.rank() > 1);
    Ok((axis, call.promoted_or("weight", 1.0)?.broadcast_to([scores.size(axis)])))
}

/// The loss for targets that name classes, and the total of their weights.
fn of_classes<'a>(call: &Call<'a>, logs: Expr<'a>, smoothing: f64) -> Attempt<[Expr<'a>; 2]> {
    let (axis, class_weights) = class_weights(call, logs)?;
    let target = call.tensor("target")?.cast(DType::I64);
    let target = if logs.rank() == 1 { target.regroup(0..target.rank(), [0; 0]) } else { target };
    let is_counted = target.ne(call.or("ignore_index", -100_i64)?);
    let classes = is_counted.select(target, 0);
    let weights = is_counted.select(class_weights.take(0, classes), 0);
    let mut gains =
        gather::elements(logs, axis, classes.unsqueeze(axis)).squeeze(&[axis]) * weights;
    if smoothing != 0.0 {
        let evenly = (logs * class_weights.along(axis, logs.rank())).mean(&[axis], false);
        gains = gains * (1.0 - smoothing) + evenly * smoothing;
    }
    let losses = is_counted.select(-gains, 0);
    Ok(match call.or("reduction", MEAN)? {
        NONE if logs.rank() > 1 => [losses, call.scalar(0.0)],
        NONE => [losses, weights],
        MEAN => [total(losses) / total(weights), total(weights)],
        _ => [total(losses), total(weights)],
    })
}

fn cross_entropy<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (scores, target) = (call.input()?, call.tensor("target")?);
    let (axis, weights) = class_weights(call, scores)?;
    let smoothing = call.or("label_smoothing", 0.0)?;
    let logs = log_softmax(scores, axis);
    if !target.dtype().is_float() {
        return Ok(of_classes(call, logs, smoothing)?[0]);
    }
    call.ignore(&["ignore_index"]);
    let target = target * (1.0 - smoothing) + smoothing / scores.with(scores.size(axis));
    reduced(call, -(logs * target * weights.along(axis, logs.rank())).sum(&[axis], false))
}
