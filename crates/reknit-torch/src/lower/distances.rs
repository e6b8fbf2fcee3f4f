//! Distances, angles and cross products of vectors.

use reknit_layers::reductions::vector_norm;

use super::prelude::*;

lowerings! {
    "dist" => |call| {
        let differences = (call.promoted_input()? - call.promoted("other")?).flattened();
        vector_norm(differences, call.or("p", 2.0)?, &[0], false)
    },
    "pairwise_distance" => |call| {
        let differences = call.promoted("x1")? - call.promoted("x2")? + call.or("eps", 1e-6)?;
        let axis = Dims::from_iter(differences.rank().checked_sub(1));
        vector_norm(differences, call.or("p", 2.0)?, &axis, call.flag("keepdim")?)
    },
    "cdist" | "_cdist_forward" | "_euclidean_dist" => |call| all_distances(call)?,
    "pdist" | "_pdist_forward" => |call| {
        let x = call.input()?;
        let rows = x.size(0).require_static()?;
        require!(rows <= 1 << 12, "it has too many pairs of rows");
        let pairs = (0..rows).flat_map(|first| (first + 1..rows).map(move |second| [first, second]));
        let [first, second] = [0, 1].map(|side| {
            let indices: Vec<_> = pairs.clone().map(|pair| pair[side]).collect();
            x.take(0, x.with(call.cx.i32s(&[indices.len()], indices)))
        });
        vector_norm(first - second, call.or("p", 2.0)?, &[1], false)
    },
    "cosine_similarity" => |call| cosine_similarity(call)?,
    "renorm" => |call| {
        let (x, limit) = (call.input()?, call.get::<f64>("maxnorm")?);
        let others = shape::other_axes(x.rank(), &[call.axis("dim", None, x.rank())?]);
        let norms = vector_norm(x, call.get("p")?, &others, true);
        x * norms.gt(limit).select(limit / (norms + 1e-7), 1.0)
    },
    "cross" | "linalg_cross" => |call| cross_product(call)?,
}

fn all_distances<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    /// With more rows than this, PyTorch takes Euclidean distances from a product of matrices.
    const MAX_DIRECT_ROWS: usize = 25;
    let (a, b, order) = (call.promoted("x1")?, call.promoted("x2")?, call.or("p", 2.0)?);
    require!(a.rank().min(b.rank()) >= 2, "an operand is no matrix");
    let has_many_rows = |x: &Expr<'_>| x.sizes()[x.rank() - 2] > MAX_DIRECT_ROWS;
    let is_by_product = match call.or("compute_mode", 0_i64)? {
        0 => [a, b].iter().any(has_many_rows),
        mode => mode == 1,
    };
    if order == 2.0 && is_by_product {
        let [left, right] = [a, b].map(|x| x.square().sum(&[x.rank() - 1], true));
        let squares = left + right.transposed() - a.matmul(b.transposed()) * 2.0;
        return Ok(squares.max(0.0).sqrt());
    }
    let differences = a.unsqueeze(a.rank() - 1) - b.unsqueeze(b.rank() - 2);
    Ok(vector_norm(differences, order, &[differences.rank() - 1], false))
}

fn cosine_similarity<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (a, b, epsilon) = (call.promoted("x1")?, call.promoted("x2")?, call.or("eps", 1e-8)?);
    let joint = Expr::joint_shape(&[a, b.with_rank(1)]);
    let axis = call.axis("dim", Some(1), joint.len())?;
    let [a, b] = [a, b].map(|x| {
        let mut x = x.with_rank(joint.len());
        if x.sizes()[axis] == 1 {
            x = x.broadcast_to(joint.clone());
        }
        x / vector_norm(x, 2.0, &[axis], true).max(epsilon)
    });
    Ok((a * b).sum(&[axis], false))
}

fn cross_product<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (a, b) = (call.promoted_input()?, call.promoted("other")?);
    let first_of_three = a.sizes().iter().position(|&size| size == 3).map(|axis| axis as i64);
    let default = if call.name() == "cross" { first_of_three } else { Some(-1) };
    let axis = call.axis("dim", default, a.rank())?;
    let turned = |x: Expr<'a>| x.rotate_left(axis, 1.into());
    Ok(turned(a * turned(b) - turned(a) * b))
}
