//! Products of vectors, matrices and tensors; dense layers, embeddings and attention.

use reknit_ir::SmolStr;
use reknit_layers::{
    attention::{self, Attention},
    einsum::{Labelled, einsum},
    products::{embedding, linear, matmul},
};

use super::{activations::require_inference, arithmetic::scaled, prelude::*};

lowerings! {
    "matmul" | "linalg_matmul" | "mm" | "bmm" | "mv" | "dot" | "vdot" => |call| {
        matmul(call.promoted_input()?, call.promoted(call.named(&["other", "mat2", "vec", "tensor"]))?)
    },
    "linalg_multi_dot" | "chain_matmul" => |call| {
        let factors = call.get::<Vec<Expr<'_>>>(call.named(&["tensors", "matrices"]))?;
        factors.into_iter().reduce(matmul).ok_or(NoMatch)?
    },
    "addmm" => |call| added(call, matmul(call.promoted("mat1")?, call.promoted("mat2")?))?,
    "addmv" => |call| added(call, matmul(call.promoted("mat")?, call.promoted("vec")?))?,
    "addr" => |call| added(call, call.promoted("vec1")?.unsqueeze(1) * call.promoted("vec2")?)?,
    "baddbmm" => |call| added(call, call.promoted("batch1")?.matmul(call.promoted("batch2")?))?,
    "addbmm" => |call| added(call, call.promoted("batch1")?.matmul(call.promoted("batch2")?).sum(&[0], false))?,
    "outer" | "ger" => |call| call.promoted_input()?.unsqueeze(1) * call.promoted("vec2")?,
    "inner" => |call| match (call.promoted_input()?, call.promoted("other")?) {
        (a, b) if a.rank().min(b.rank()) == 0 => a * b,
        (a, b) => tensor_dot(a, b, &[a.rank() - 1], &[b.rank() - 1]),
    },
    "tensordot" => |call| {
        let (a, b) = (call.promoted_input()?, call.promoted("other")?);
        let [of_a, of_b] = [call.axes("dims_self", a.rank())?, call.axes("dims_other", b.rank())?];
        tensor_dot(a, b, &of_a.ok_or(NoMatch)?, &of_b.ok_or(NoMatch)?)
    },
    "linalg_vecdot" => |call| {
        let terms = (call.promoted("x")? * call.promoted("y")?).with_rank(1);
        terms.sum(&[call.axis("dim", Some(-1), terms.rank())?], false)
    },
    "kron" => |call| kronecker(call.promoted_input()?, call.promoted("other")?),
    "einsum" => |call| {
        call.ignore(&["path"]);
        let operands = call.get::<Vec<Expr<'_>>>("tensors")?.into_iter().map(|it| it.cast(call.dtype()));
        einsum(&call.get::<SmolStr>("equation")?, &operands.collect::<Vec<_>>())?
    },

    "linear" => |call| linear(call.promoted_input()?, call.promoted("weight")?, call.optional("bias")?),
    "bilinear" => |call| {
        let operands = [call.tensor("input1")?, call.tensor("weight")?, call.tensor("input2")?];
        let product = einsum("...i,oij,...j->...o", &operands)?;
        call.optional::<Expr<'_>>("bias")?.map_or(product, |bias| product + bias)
    },
    "embedding" => |call| {
        // These only shape the gradient.
        call.ignore(&["padding_idx", "scale_grad_by_freq", "sparse"]);
        embedding(call.tensor("weight")?, call.tensor("indices")?)
    },
    "scaled_dot_product_attention" => |call| {
        require_inference(call.or("dropout_p", 0.0)? != 0.0)?;
        attention::attend(&Attention {
            query: call.tensor("query")?,
            key: call.tensor("key")?,
            value: call.tensor("value")?,
            mask: call.optional("attn_mask")?,
            is_causal: call.flag("is_causal")?,
            scale: call.optional("scale")?,
            shares_heads: call.flag("enable_gqa")?,
            cap: None,
        })?.output
    },
}

/// `beta · self + alpha · product`. With a `beta` of zero, not even a NaN of `self` counts.
fn added<'a>(call: &Call<'a>, product: Expr<'a>) -> Attempt<Expr<'a>> {
    let (product, addend) =
        (scaled(call, product, "alpha")?, scaled(call, call.promoted_input()?, "beta")?);
    Ok(if call.or("beta", 1.0)? == 0.0 { product } else { product + addend })
}

fn tensor_dot<'a>(a: Expr<'a>, b: Expr<'a>, of_a: &[usize], of_b: &[usize]) -> Expr<'a> {
    let shared = |axis| of_b.iter().position(|&it| it == axis).and_then(|at| of_a.get(at).copied());
    let labels: Dims = (0..b.rank()).map(|axis| shared(axis).unwrap_or(a.rank() + axis)).collect();
    let output: Dims =
        (0..a.rank()).chain(labels.clone()).filter(|label| !of_a.contains(label)).collect();
    let left = Labelled { tensor: a, labels: (0..a.rank()).collect() };
    left.contract(Labelled { tensor: b, labels }, &output).arranged(&output)
}

fn kronecker<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    let rank = a.rank().max(b.rank());
    let ([of_a, of_b], one) = ([a, b].map(|it| it.with_rank(rank).shape()), Size::Static(1));
    let blocks = a.reshape(of_a.iter().flat_map(|&size| [size, one]))
        * b.reshape(of_b.iter().flat_map(|&size| [one, size]));
    blocks.reshape(of_a.into_iter().zip(of_b).map(|(a, b)| a * b))
}
