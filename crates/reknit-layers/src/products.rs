//! Products of vectors and matrices, dense layers and embeddings.

use reknit_ir::DYNAMIC;
use reknit_passes::shared::layers::dense;

use crate::prelude::*;

/// NumPy's product, in which a vector is a row on the left and a column on the right.
pub fn matmul<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    let mut product = a.with_rank(2).matmul(if b.rank() == 1 { b.unsqueeze(1) } else { b });
    if a.rank() == 1 {
        product = product.squeeze(&[product.rank().saturating_sub(2)]);
    }
    if b.rank() == 1 { product.squeeze(&[product.rank().saturating_sub(1)]) } else { product }
}

/// `x · weightᵀ + bias`.
pub fn linear<'a>(x: Expr<'a>, weight: Expr<'a>, bias: Option<Expr<'a>>) -> Expr<'a> {
    let [given, taken] = [x, weight].map(|it| it.sizes().last().copied().unwrap_or(DYNAMIC));
    if given != taken && given.max(taken) != DYNAMIC {
        return x.checked(Err(blocked!(
            "its input has {given} features, and its weights take {taken}"
        )));
    }
    let is_layer = x.dtype().is_float() && weight.rank() == 2 && !weight.sizes().contains(&0);
    let product = match (is_layer, x.rank()) {
        (false, _) => matmul(x, weight.transposed()),
        (true, 1) => return linear(x.unsqueeze(0), weight, bias).squeeze(&[0]),
        (true, rank) => {
            let mut layer = dense(x.cx(), x.value, weight.value, rank > 2);
            if let Some(bias) = bias.filter(|bias| bias.sizes()[..] == weight.sizes()[..1]) {
                layer.bias = bias.value;
                return x.infer(layer);
            }
            x.infer(layer)
        }
    };
    bias.map_or(product, |bias| product + bias)
}

/// LiteRT's lookup is a gather that also reads quantized rows.
pub fn embedding<'a>(table: Expr<'a>, indices: Expr<'a>) -> Expr<'a> {
    if table.rank() != 2 || !table.dtype().is_float() {
        return table.take(0, indices);
    }
    let lookup = indices.cast(DType::I32).flattened().value;
    table.infer(tfl::EmbeddingLookup { lookup, value: table.value }).regroup(0..1, indices.shape())
}
