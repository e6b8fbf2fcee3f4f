//! Norms in training: the moments of a batch norm, and the gradients.

use reknit_layers::norms::{Moments, affine};

use super::{call::require_ranks, prelude::*};

pub(super) const FORMULAS: Formulas = &[
    (tf::FusedBatchNorm::KIND, batch_norm),
    (tf::FusedBatchNormV2::KIND, batch_norm),
    (tf::FusedBatchNormV3::KIND, batch_norm),
    (tf::FusedBatchNormGradV3::KIND, batch_norm_gradients),
    (tf::LrnGrad::KIND, local_response_gradient),
];

/// The axis of the channels of `x`, and all the others.
fn axes_of(call: Call<'_>, x: Expr<'_>) -> (usize, Dims) {
    let channels = tf::channel_axis(call.op, x.rank());
    (channels, shape::other_axes(x.rank(), &[channels]))
}

/// The result, the new running moments, and those that the gradient needs. `convert-tf` takes a batch
/// norm of which only the first is used.
fn batch_norm(call: Call<'_>) -> Results<'_> {
    guard!(call.op.results[1..].iter().any(|&it| !call.cx.users(it).is_empty()));
    let [input, scale, offset, old_mean, old_variance] = call.operands()?;
    let x = input.cast(scale.dtype());
    let (channels, others) = axes_of(call, x);
    let spread = |vector| Expr::along(vector, channels, x.rank());
    let (mut own, mut running) = ([old_mean, old_variance], [old_mean, old_variance]);
    if call.attr("is_training")? {
        let mean = x.mean(&others, false);
        own = [mean, (x - spread(mean)).square().mean(&others, false)];
        let count = x.count_along(&others);
        running = [mean, own[1] * (x.with(count) / (count - 1).max(1))];
        let share = call.float("exponential_avg_factor").unwrap_or(1.0);
        if share != 1.0 {
            let old = [old_mean, old_variance];
            running = [0, 1].map(|at| old[at] * (1.0 - share) + running[at] * share);
        }
    }
    let moments = Moments::new(spread(own[0]), spread(own[1]), call.float("epsilon")?);
    let y = affine(moments.normalize(x), Some(spread(scale)), Some(spread(offset)));
    // The last result holds something only on a GPU.
    Ok(vec![y.cast(input.dtype()), running[0], running[1], own[0], own[1], scale])
}

fn batch_norm_gradients(call: Call<'_>) -> Results<'_> {
    let [dy, input, scale, mean, variance] = call.operands()?;
    let [dy, x] = [dy, input].map(|it| it.cast(scale.dtype()));
    let (channels, others) = axes_of(call, x);
    let spread = |vector| Expr::along(vector, channels, x.rank());
    let moments = Moments::new(spread(mean), spread(variance), call.float("epsilon")?);
    let normalized = moments.normalize(x);
    let [of_scale, of_offset] = [dy * normalized, dy].map(|it| it.sum(&others, false));
    let mut of_normalized = dy;
    if call.attr("is_training")? {
        let through_moments = spread(of_offset) + normalized * spread(of_scale);
        of_normalized = dy - through_moments / x.count_along(&others);
    }
    let of_input = of_normalized * (spread(scale) * moments.scale);
    Ok(vec![of_input.cast(input.dtype()), of_scale, of_offset])
}

fn local_response_gradient(call: Call<'_>) -> Results<'_> {
    let [dy, x, y] = call.operands()?;
    require_ranks(&[(x, 4)])?;
    let (alpha, beta) = (call.float("alpha")?, call.float("beta")?);
    let channels = Expr::iota(call.cx, x.size(3));
    let is_near = (channels.unsqueeze(1) - channels).abs().le(call.attr::<i64>("depth_radius")?);
    let neighbours = is_near.cast(x.dtype());
    let norm = x.square().matmul(neighbours) * alpha + call.float("bias")?;
    Ok(vec![dy * norm.pow(-beta) - x * (dy * y / norm).matmul(neighbours) * (2.0 * alpha * beta)])
}
