//! Differences and integrals of samples along an axis.

use reknit_layers::scans::{cumulative_sum, differences, neighbours};

use super::prelude::*;

lowerings! {
    "diff" => |call| diff(call)?,
    "gradient" => |call| gradient(call)?,
    "trapezoid" | "trapz" => |call| {
        let (areas, axis) = trapezoids(call)?;
        areas.sum(&[axis], false)
    },
    "cumulative_trapezoid" => |call| {
        let (areas, axis) = trapezoids(call)?;
        cumulative_sum(areas, axis)
    },
}

fn diff<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    /// Each order takes ops of its own.
    const MAX_ORDER: usize = 1000;
    let (x, order) = (call.promoted_input()?, call.or("n", 1_usize)?);
    let axis = call.axis("dim", Some(-1), x.rank())?;
    let parts = [call.optional("prepend")?, Some(x), call.optional("append")?];
    let parts: Vec<_> = parts.into_iter().flatten().map(|part| part.cast(x.dtype())).collect();
    require!(order <= MAX_ORDER, "its order is over {MAX_ORDER}");
    if order == 0 {
        return Ok(x);
    }
    Ok((0..order).fold(Expr::concat(&parts, axis), |x, _| differences(x, axis)))
}

/// The area between each two samples, and the axis along which these lie.
fn trapezoids<'a>(call: &Call<'a>) -> Attempt<(Expr<'a>, usize)> {
    let y = call.promoted("y")?;
    let axis = call.axis("dim", Some(-1), y.rank())?;
    let widths = match call.optional::<Expr<'_>>("x")?.map(|x| x.cast(y.dtype())) {
        Some(x) if x.rank() == 1 => differences(x, 0).along(axis, y.rank()),
        Some(x) => differences(x.with_rank(y.rank()), axis),
        None => call.promoted_or("dx", 1.0)?,
    };
    let [left, right] = neighbours(y, axis);
    Ok(((left + right) * (widths * 0.5), axis))
}

fn gradient<'a>(call: &Call<'a>) -> Attempt<Vec<Expr<'a>>> {
    let y = call.promoted_input()?;
    let axes = call.axes("dim", y.rank())?.unwrap_or_else(|| (0..y.rank()).collect());
    let spacings = call.or("spacing", vec![call.scalar(1.0)])?;
    let has_curved_edges = call.or("edge_order", 1_i64)? == 2;
    let along = |(&axis, spacing): (&usize, &Expr<'a>)| {
        let spacing = spacing.cast(y.dtype());
        let steps = match spacing.rank() {
            0 => spacing.broadcast_to([y.size(axis) - 1]),
            _ => differences(spacing, 0),
        };
        derivative(y.move_axis(axis, y.rank() - 1), steps, has_curved_edges)
            .move_axis(y.rank() - 1, axis)
    };
    Ok(axes.iter().zip(spacings.iter().cycle()).map(along).collect())
}

/// The slope along the last axis of the parabola through each sample and its neighbours, which lie
/// `steps` apart. An edge takes the nearest parabola, or else the nearest line.
fn derivative<'a>(y: Expr<'a>, steps: Expr<'a>, has_curved_edges: bool) -> Expr<'a> {
    let axis = y.rank() - 1;
    let ends = |x: Expr<'a>| {
        let last = x.rank() - 1;
        [Size::Static(0), x.size(last) - 1].map(|at| x.narrow(last, at, 1))
    };
    let slopes = differences(y, axis) / steps;
    let [step_before, step_after] = neighbours(steps, 0);
    let curvatures = differences(slopes, axis) / (step_before + step_after);
    let inner = neighbours(slopes, axis)[0] + curvatures * step_before;
    let [mut first, mut last] = ends(slopes);
    if has_curved_edges {
        first = first - ends(curvatures)[0] * ends(steps)[0];
        last = last + ends(curvatures)[1] * ends(steps)[1];
    }
    Expr::concat(&[first, inner, last], axis)
}
