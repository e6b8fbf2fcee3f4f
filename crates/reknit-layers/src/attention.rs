//! Scaled dot-product attention.

use reknit_passes::shared::bounds::bounds;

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
    /// A bound that the scores approach as a `tanh` does.
    pub cap: Option<f64>,
}

/// What attention computes, in order. All but the last are `[batch…, heads, queries, keys]`.
pub struct Attended<'a> {
    pub scores: Expr<'a>,
    pub capped: Expr<'a>,
    pub masked: Expr<'a>,
    pub weights: Expr<'a>,
    pub output: Expr<'a>,
}

/// A query that may see no key gives zeros. All that is needed for that is worked out from the mask,
/// and so once for all layers.
pub fn attend<'a>(attention: &Attention<'a>) -> Attempt<Attended<'a>> {
    let &Attention { query, key, value, mask, .. } = attention;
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
    let scores = product(query * scale, key.transposed());
    let capped = attention.cap.map_or(scores, |cap| (scores / cap).tanh() * cap);
    let mut masked = capped;
    if attention.is_causal {
        let [queries, keys] = [query, key].map(|it| Expr::iota(cx, it.size(it.rank() - 2)));
        masked = masked + additive(keys.le(queries.unsqueeze(1)));
    }
    let mask = mask.map(|mask| mask.with_rank(1));
    masked = mask.map_or(masked, |mask| masked + additive(mask));
    let mut weights = masked.softmax(masked.rank() - 1);
    let mut output = product(weights, value);
    if let Some(sees_any) = mask.and_then(sees_any) {
        (weights, output) = (weights * sees_any, output * sees_any);
    }
    Ok(Attended { scores, capped, masked, weights, output })
}

/// The softmax of the last axis of `scores` under `mask`, with zeros for a query that sees no key.
pub fn masked_softmax<'a>(scores: Expr<'a>, mask: Expr<'a>) -> Expr<'a> {
    let masked = scores + additive(mask);
    let weights = masked.softmax(masked.rank() - 1);
    sees_any(mask.with_rank(1)).map_or(weights, |sees_any| weights * sees_any)
}

/// One for each query that sees some key, and else zero. None if all are known to see one.
fn sees_any(mask: Expr<'_>) -> Option<Expr<'_>> {
    let cx = mask.cx();
    if mask.dtype().is_float() && bounds(cx, mask.value).low > f64::NEG_INFINITY {
        return None;
    }
    let sees = if mask.dtype() == DType::Bool { mask } else { mask.gt(f64::NEG_INFINITY) };
    let sees_any = sees.cast(DType::F32).reduce(tfl::ReduceMax::KIND, &[mask.rank() - 1], true);
    Some(sees_any).filter(|it| !cx.holds(it.value, Property::NonZero))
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
