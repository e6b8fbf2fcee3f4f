//! Scaled dot-product attention.

use crate::prelude::*;

/// The tensors are `[batch…, heads, positions, features]`.
pub struct Attention<'a> {
    pub query: Expr<'a>,
    pub key: Expr<'a>,
    pub value: Expr<'a>,
    /// True where a query may see a key, or else floats that are added to the scores.
    pub mask: Option<Expr<'a>>,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
    /// By default, one over the root of the number of features.
    pub scale: Option<f64>,
    /// Whether neighbouring heads of the query may share one head of the key and the value.
    pub shares_heads: bool,
}

/// A query that may see no key gives zeros. All that is needed for that is worked out from the mask,
/// and so once for all layers.
pub fn attend<'a>(attention: &Attention<'a>) -> Attempt<Expr<'a>> {
    let &Attention { query, key, value, mut mask, .. } = attention;
    let (cx, rank) = (query.cx(), query.rank());
    require!(
        rank.min(key.rank()) >= 2 + usize::from(attention.shares_heads),
        "its operands have too few axes"
    );
    let scale = match attention.scale {
        Some(scale) => query.with(scale),
        None => query.with(query.size(rank - 1)).map(UnaryFn::Rsqrt),
    };
    let product =
        |a: Expr<'a>, b| if attention.shares_heads { product_by_groups(a, b) } else { a.matmul(b) };
    let mut scores = product(query * scale, key.transposed());
    if attention.is_causal {
        let [queries, keys] = [query, key].map(|it| Expr::iota(cx, it.size(it.rank() - 2)));
        scores = scores + additive(keys.le(queries.unsqueeze(1)));
    }
    mask = mask.map(|mask| mask.with_rank(1));
    let Some(mask) = mask else { return Ok(product(scores.softmax(scores.rank() - 1), value)) };

    let scores = scores + additive(mask);
    let attended = product(scores.softmax(scores.rank() - 1), value);
    let sees = if mask.dtype() == DType::Bool { mask } else { mask.gt(f64::NEG_INFINITY) };
    let sees_any = sees.cast(DType::F32).reduce(tfl::ReduceMax::KIND, &[mask.rank() - 1], true);
    Ok(if cx.holds(sees_any.value, Property::NonZero) { attended } else { attended * sees_any })
}

/// A mask as what is added to the scores. It is finite, so that no softmax gives a NaN.
fn additive(mask: Expr<'_>) -> Expr<'_> {
    let lowest = f64::from(f32::MIN);
    if mask.dtype() == DType::Bool {
        mask.select(Expr::scalar(mask.cx(), DType::F32, 0.0), lowest)
    } else {
        mask.max(lowest)
    }
}

/// The heads of `many` that share a head of `few` become more rows, so that `few` is not repeated.
fn product_by_groups<'a>(many: Expr<'a>, few: Expr<'a>) -> Expr<'a> {
    let (axis, groups) = (many.rank() - 3, few.size(few.rank().saturating_sub(3)));
    let (heads, rows) = (many.size(axis), many.size(axis + 1));
    let product =
        many.regroup(axis..axis + 2, [groups, heads.floor_div(groups) * rows]).matmul(few);
    product.regroup(product.rank() - 3..product.rank() - 1, [heads, rows])
}

/// A softmax that gives zeros, and no NaNs, for a row of nothing but −∞.
pub fn safe_softmax(x: Expr<'_>, axis: usize) -> Expr<'_> {
    let has_any = x.reduce(tfl::ReduceMax::KIND, &[axis], true).gt(f64::NEG_INFINITY);
    has_any.select(x.softmax(axis), 0.0)
}
