//! Attention. Within this file, tensors are `[batch, heads, positions, features]`.

use reknit_layers::{
    attention::{Attended, Attention, attend, masked_softmax},
    scatter::{overwrite_run, overwrite_runs},
};
use reknit_passes::shared::expr::loops::repeat_counted;

use super::{control, movement, prelude::*, products::product, rotary::rotated};

lowerings! {
    "Attention" => |node| attention(node)?,
    "ai.onnx.preview.FlexAttention" => |node| {
        let [query, key, value] = [0, 1, 2].map(|at| node.input_of_rank(at, 4..=4));
        let (query, key, value) = (query?, key?, value?);
        let modified = |name: &str, x: Expr<'_>| -> Attempt<Value> {
            if node.op.attrs.get(name).is_none() {
                return Ok(x.value);
            }
            Ok(control::call(node, name, &[query.with(x.value)])?.first().ok_or(NoMatch)?.value)
        };
        let scores = attend(&plain(node, query, key, value)?)?.scores;
        let weights = query.with(modified("score_mod", scores)?).softmax(3);
        query.with(modified("prob_mod", weights)?).matmul(repeated_heads(value, query.size(1)))
    },
    "LinearAttention" => |node| linear_attention(node)?,

    "com.microsoft.Attention" => |node| {
        let projected = product(node.input_of_rank(0, 3..=3)?, node.input_of_rank(1, 2..=2)?);
        let projected = node.optional_input(2)?.map_or(projected, |bias| projected + bias);
        let third = projected.size(2).floor_div(3);
        let widths = node.optional::<Vec<usize>>("qkv_hidden_sizes")?.map_or(vec![third; 3], |it| it.into_iter().map(Size::from).collect());
        let parts = movement::split(projected, 2, &widths).try_into().map_err(|_| NoMatch)?;
        attend_with_padding(node, parts, 3, 5)?
    },
    "com.microsoft.GroupQueryAttention" => |node| attend_with_cache(node)?,
    "com.microsoft.MultiHeadAttention" => |node| {
        let mut parts = [node.input_of_rank(0, 3..=3)?, node.input_of_rank(1, 3..=3)?, node.input_of_rank(2, 3..=3)?];
        if let Some(bias) = node.optional_input(3)? {
            let biases = movement::split(bias, 0, &parts.map(|part| part.size(2)));
            parts = [0, 1, 2].map(|at| parts[at] + biases[at]);
        }
        attend_with_padding(node, parts, 4, 5)?
    },
}

/// `where(isnan(w), 0, w)` with `w = softmax(q · k + mask)`, by which PyTorch's exporter gives zeros for a query
/// that sees no key. The mask alone tells those, and XNNPACK takes no test for a NaN.
pub(super) fn guarded_softmax<'a>(
    test: Expr<'a>,
    zero: Expr<'a>,
    weights: Expr<'a>,
) -> Attempt<Expr<'a>> {
    let cx = weights.cx();
    guard!(cx.def::<Op>(test.value).is_ok_and(|it| it.kind == tfl::NotEqual::KIND && it.operands[..] == [weights.value; 2]));
    guard!(
        cx.is_splat_of(zero.value, 0.0)
            && count(&zero.sizes()) == 1
            && zero.rank() <= weights.rank()
    );
    let sum = cx.binary_of(cx.def::<tfl::Softmax>(weights.value)?.input, BinaryFn::Add)?;
    cx.def::<tfl::BatchMatmul>(sum.lhs)?;
    Ok(masked_softmax(weights.with(sum.lhs), weights.with(sum.rhs)))
}

/// `[batch, positions, heads · features]` by heads.
pub(super) fn by_heads(x: Expr<'_>, heads: usize) -> Expr<'_> {
    let mut shape = super::sizes::shape(x);
    shape.splice(2.., [heads.into(), x.size(2).floor_div(heads)]);
    x.reshape(shape).swap_axes(1, 2)
}

pub(super) fn joined_heads(x: Expr<'_>) -> Expr<'_> {
    let shape = super::sizes::shape(x);
    x.swap_axes(1, 2).reshape([shape[0], shape[2], shape[1] * shape[3]])
}

/// Repeats each head of `x` in place, until there are so many.
fn repeated_heads<'a>(x: Expr<'a>, heads: Size<'a>) -> Expr<'a> {
    let copies = heads.floor_div(x.size(1));
    if copies.known() == Some(1) {
        x
    } else {
        x.take(1, Expr::iota(x.cx(), heads).floor_div(copies))
    }
}

fn cap(node: &Node<'_>) -> Attempt<Option<f64>> {
    Ok(node.optional::<f64>("softcap")?.filter(|&cap| cap > 0.0))
}

/// An operand that has so many heads joined.
fn headed_input<'a>(node: &Node<'a>, at: usize, heads: usize) -> Attempt<Expr<'a>> {
    Ok(by_heads(node.input_of_rank(at, 3..=3)?, heads))
}

/// Attention without a mask.
fn plain<'a>(
    node: &Node<'a>,
    query: Expr<'a>,
    key: Expr<'a>,
    value: Expr<'a>,
) -> Attempt<Attention<'a>> {
    let (scale, shares_heads) =
        (node.optional::<f64>("scale")?, query.sizes()[1] != key.sizes()[1]);
    let scale = scale.filter(|&scale| scale != 0.0);
    Ok(Attention {
        query,
        key,
        value,
        mask: None,
        is_causal: false,
        scale,
        shares_heads,
        cap: None,
    })
}

/// The result, the keys and the values with those of the past, and one stage of the scores.
fn attention<'a>(node: &Node<'a>) -> Attempt<[Expr<'a>; 4]> {
    let is_joined = node.input(0)?.rank() == 3;
    let operand = |at: usize, heads: &str| {
        node.ignore(&[heads]);
        if is_joined {
            headed_input(node, at, node.positive(heads, None)?)
        } else {
            node.input_of_rank(at, 4..=4)
        }
    };
    let with_past = |at: usize| {
        let new = operand(at, "kv_num_heads")?;
        Attempt::Ok(node.optional_input(at + 3)?.map_or(new, |past| Expr::concat(&[past, new], 2)))
    };
    let (query, key, value) = (operand(0, "q_num_heads")?, with_past(1)?, with_past(2)?);
    let cap = cap(node)?;
    let mask = mask(node, query.size(2), key.size(2))?;
    let Attended { scores, capped, masked, weights, output } =
        attend(&Attention { mask, cap, ..plain(node, query, key, value)? })?;
    let stage = *[scores, capped, masked, weights]
        .get(node.or("qk_matmul_output_mode", 0_usize)?)
        .ok_or(NoMatch)?;
    Ok([if is_joined { joined_heads(output) } else { output }, key, value, stage])
}

/// All that hides keys from queries: the op's own mask, the future, the window, and the padding.
fn mask<'a>(node: &Node<'a>, queries: Size<'a>, keys: Size<'a>) -> Attempt<Option<Expr<'a>>> {
    let positions = Expr::iota(node.cx, keys);
    let lengths = node.optional_input(6)?.map(|lengths| lengths.cast(DType::I32).along(0, 4));
    let offset = match (node.optional_input(4)?, lengths) {
        (Some(past), _) => positions.with(past.size(2)),
        (None, Some(lengths)) => lengths - queries,
        (None, None) => positions.with(0),
    };
    let age = Expr::iota(node.cx, queries).unsqueeze(1) + offset - positions;
    let mut conditions = Vec::from_iter(lengths.map(|lengths| positions.lt(lengths)));
    if node.flag("is_causal")? {
        conditions.push(age.ge(0));
    }
    if let reach @ 0.. = node.or("left_window_size", -1_i64)? {
        conditions.push(age.le(Size::from(reach).min(i32::MAX)));
    }
    if let reach @ 0.. = node.or("right_window_size", -1_i64)? {
        conditions.push((-age).le(Size::from(reach).min(i32::MAX)));
    }
    let sees = conditions.into_iter().reduce(|a, b| a & b);
    let Some(own) = node.optional_input(3)?.map(|own| own.with_rank(1)) else { return Ok(sees) };
    let (last, hidden) =
        (own.rank() - 1, if own.dtype() == DType::Bool { 0.0 } else { f64::NEG_INFINITY });
    let own = own.pad_axis(last, [0.into(), (keys - own.size(last)).max(0)], hidden);
    Ok(Some(sees.map_or(own, |sees| sees.select(own, hidden))))
}

/// ONNX Runtime's attention, on a query, a key and a value with their heads joined. The operand `padding`
/// is a length for each item of the batch, or else is zero at each key that is hidden.
fn attend_with_padding<'a>(
    node: &Node<'a>,
    parts: [Expr<'a>; 3],
    padding: usize,
    bias: usize,
) -> Attempt<Expr<'a>> {
    let heads = node.positive("num_heads", None)?;
    let [query, key, value] = parts.map(|part| by_heads(part, heads));
    let sees = match node.optional_input(padding)? {
        None => None,
        Some(lengths) if lengths.rank() == 1 => {
            let per_item = lengths.size(0).known().zip(key.size(0).known());
            require!(
                per_item.is_none_or(|(lengths, items)| lengths == items),
                "its mask has starts, too"
            );
            Some(Expr::iota(node.cx, key.size(2)).lt(lengths.cast(DType::I32).along(0, 4)))
        }
        Some(mask) if mask.rank() == 2 => Some(mask.gt(0).regroup(1..1, [1, 1])),
        Some(_) => Some(node.input_of_rank(padding, 3..=3)?.gt(0).unsqueeze(1)),
    };
    let penalty = Expr::scalar(node.cx, DType::F32, node.or("mask_filter_value", -10_000.0)?);
    let padding = sees.map(|sees| (!sees).select(penalty, 0.0));
    // If there are more keys than queries, ONNX Runtime's kernel shows them all to the last query.
    let ahead = node.flag("unidirectional")?.then(|| {
        let asking = Expr::iota(node.cx, query.size(2)).unsqueeze(1);
        let is_hidden =
            Expr::iota(node.cx, key.size(2)).gt(asking) & (asking + 1).lt(query.size(2));
        is_hidden.select(penalty.with(f64::NEG_INFINITY), 0.0)
    });
    let mask =
        [padding, ahead, node.optional_input(bias)?].into_iter().flatten().reduce(|a, b| a + b);
    Ok(joined_heads(attend(&Attention { mask, ..plain(node, query, key, value)? })?.output))
}

/// The attention of a decoder: the result, and its caches with the new keys and values.
///
/// The operand 5 is the last position of each item of the batch, and the operand 6 the length of the longest.
/// A cache grows to that length, unless it is longer.
fn attend_with_cache<'a>(node: &Node<'a>) -> Attempt<[Expr<'a>; 3]> {
    require!(!node.flag("smooth_softmax")?, "its softmax has a sink");
    let (heads, groups) = (node.positive("num_heads", None)?, node.positive("kv_num_heads", None)?);
    let [mut query, mut key, value] = if node.operand(1).is_some() {
        let operand = |at: usize, heads: usize| headed_input(node, at, heads);
        [operand(0, heads)?, operand(1, groups)?, operand(2, groups)?]
    } else {
        let packed = by_heads(node.input_of_rank(0, 3..=3)?, heads + 2 * groups);
        [(0, heads), (heads, groups), (heads + groups, groups)]
            .map(|(start, count)| packed.narrow(1, start, count))
    };
    let (new, total) = (query.size(2), node.size(6)?);
    let lengths = node.input(5)?.flattened().cast(DType::I32) + 1;
    // A prompt that is shorter than others is padded at its end.
    let starts = (lengths - new).max(0);
    let positions = starts.unsqueeze(1) + Expr::iota(node.cx, new);
    let (is_interleaved, tables) =
        (node.flag("rotary_interleaved")?, node.optional_input(7)?.zip(node.optional_input(8)?));
    if node.flag("do_rotary")? {
        let (cosines, sines) = tables.ok_or(NoMatch)?;
        let angles = [cosines, sines].map(|table| table.take(0, positions));
        [query, key] = [query, key].map(|it| rotated(it, angles, cosines.size(1), is_interleaved));
    }
    let cached = |at: usize, new: Expr<'a>| {
        let Some(past) = node.optional_input(at)? else { return Ok(new) };
        let grown = past.pad_axis(2, [0.into(), (total - past.size(2)).max(0)], 0.0);
        Attempt::Ok(overwrite_runs(grown, 2, starts, new, false))
    };
    let (key, value) = (cached(3, key)?, cached(4, value)?);
    let age = positions.regroup(1..2, [1.into(), new, 1.into()]) - Expr::iota(node.cx, key.size(2));
    let mask = Some(match node.or("local_window_size", -1_i64)? {
        window @ 1.. => age.ge(0) & age.lt(Size::from(window).min(i32::MAX)),
        _ => age.ge(0),
    });
    let cap = cap(node)?;
    Ok([
        joined_heads(attend(&Attention { mask, cap, ..plain(node, query, key, value)? })?.output),
        key,
        value,
    ])
}

/// Each head has a matrix as its state, which each position decays, corrects by its key and value, and reads.
fn linear_attention<'a>(node: &Node<'a>) -> Attempt<[Expr<'a>; 2]> {
    node.ignore(&["chunk_size"]);
    let rules = [
        ("gated_delta", (true, true)),
        ("gated", (true, false)),
        ("delta", (false, true)),
        ("linear", (false, false)),
    ];
    let (decays, corrects) = node.choice("update_rule", &rules)?;
    let (query_heads, key_heads) =
        (node.positive("q_num_heads", None)?, node.positive("kv_num_heads", None)?);
    let heads =
        Some(node.or("v_num_heads", 0_usize)?).filter(|&heads| heads > 0).unwrap_or(key_heads);
    let operand = |at: usize, heads: usize| headed_input(node, at, heads);
    let query = repeated_heads(operand(0, query_heads)?, heads.max(query_heads).into());
    let (key, value) = (repeated_heads(operand(1, key_heads)?, heads.into()), operand(2, heads)?);
    let query = match node.or("scale", 0.0)? {
        0.0 => query / query.with(query.size(3)).sqrt(),
        scale => query * scale,
    };
    let decay = if decays { Some(operand(4, heads)?.exp()) } else { None };
    let rate = if corrects {
        Some(node.input_of_rank(5, 3..=3)?.unsqueeze(3).swap_axes(1, 2))
    } else {
        None
    };
    let state = node.optional_input(3)?.unwrap_or_else(|| {
        key.with(0.0).broadcast_to([key.size(0), heads.into(), key.size(3), value.size(3)])
    });
    let outputs =
        key.with(0.0).broadcast_to([query.size(0), query.size(1), query.size(2), value.size(3)]);
    let last = repeat_counted(query.size(2), &[outputs, state], |turn, carried| {
        let now = |x: Expr<'a>| x.take(2, turn.with_rank(1));
        let state = decay.map_or(carried[1], |decay| carried[1] * now(decay).transposed());
        let written =
            rate.map_or(now(value), |rate| now(rate) * (now(value) - now(key).matmul(state)));
        let state = state + now(key).transposed() * written;
        let output = now(query).matmul(repeated_heads(state, query.size(1)));
        vec![overwrite_run(carried[0], 2, Size::of_element(turn), output), state]
    })?;
    Ok([joined_heads(last[0]), last[1]])
}
