//! Products of vectors, matrices and tensors.

use reknit_layers::{
    einsum::einsum,
    products::{linear, matmul},
};

use super::{activations, prelude::*};

lowerings! {
    "MatMul" => |node| product(node.input_of_rank(0, 1..)?, node.input_of_rank(1, 1..)?),
    "Gemm" => |node| gemm(node)?,
    "com.microsoft.FusedGemm" => |node| {
        let parameters = [node.optional("activation_alpha")?, node.optional("activation_beta")?];
        activations::fused(node, gemm(node)?, &parameters.into_iter().flatten().collect::<Vec<f64>>())?
    },
    "com.microsoft.FusedMatMul" => |node| {
        let [a, b] = [(0, "transBatchA", "transA"), (1, "transBatchB", "transB")].map(|(at, batch, last)| {
            let x = node.input_of_rank(at, 1..)?;
            let x = if node.flag(batch)? { x.move_axis(0, x.rank().saturating_sub(2)) } else { x };
            Attempt::Ok(if node.flag(last)? { x.transposed() } else { x })
        });
        scaled(product(a?, b?), node.or("alpha", 1.0)?)
    },
    "Einsum" => |node| {
        node.input(0)?;
        einsum(&node.get::<SmolStr>("equation")?, &node.inputs_from(0)?)?
    },
    "GroupedMatMul" => |node| {
        let (rows, groups) = (node.input_of_rank(0, 2..=2)?, node.input_of_rank(2, 2..=2)?);
        let weights = node.input_of_rank(1, 3..=3)?.take(0, groups);
        let weights = if node.flag("transB")? { weights.transposed() } else { weights };
        let products = rows.regroup(1..1, [1, 1]).matmul(weights).squeeze(&[2]);
        node.optional_input(3)?.map_or(products, |bias| products + bias.take(0, groups))
    },
}

/// A product with a constant matrix is a dense layer.
pub(super) fn product<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    let is_layer = b.rank() == 2 && b.cx().constant(b.value).is_ok();
    if is_layer { linear(a, b.transposed(), None) } else { matmul(a, b) }
}

fn scaled(x: Expr<'_>, factor: f64) -> Expr<'_> {
    if factor == 1.0 { x } else { x * factor }
}

fn gemm<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (a, b) = (node.input_of_rank(0, 1..)?, node.input_of_rank(1, 2..=2)?);
    let a = if node.flag("transA")? { a.transposed() } else { a };
    let weight = if node.flag("transB")? { b } else { b.transposed() };
    let (alpha, beta) = (node.or("alpha", 1.0)?, node.or("beta", 1.0)?);
    let bias = node.optional_input(2)?.filter(|_| beta != 0.0).map(|bias| scaled(bias, beta));
    if alpha == 1.0 {
        return Ok(linear(a, weight, bias));
    }
    let product = linear(a, weight, None) * alpha;
    Ok(bias.map_or(product, |bias| product + bias))
}
