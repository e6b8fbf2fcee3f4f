//! The rotary embedding of positions, on tensors of `[batch, heads, positions, features]`.

use reknit_layers::complex::Complex;

use super::{
    attention::{by_heads, joined_heads},
    prelude::*,
};

lowerings! {
    "RotaryEmbedding" => |node| embed_positions(node, [1, 2, 3])?,
    "com.microsoft.RotaryEmbedding" => |node| {
        require!(!node.flag("is_packed_batching")? && node.or("scale", 1.0)? == 1.0, "it is packed or scaled");
        embed_positions(node, [2, 3, 1])?
    },
}

/// Turns pairs of the first features by an angle for each position. The operands are at these places.
fn embed_positions<'a>(
    node: &Node<'a>,
    [cosines, sines, positions]: [usize; 3],
) -> Attempt<Expr<'a>> {
    let (given, mut angles) =
        (node.input_of_rank(0, 3..=4)?, [node.input(cosines)?, node.input(sines)?]);
    let pairs = angles[0].size(angles[0].rank().saturating_sub(1));
    let heads = match (node.or("num_heads", 0_usize)?, given.rank()) {
        (0, 3) => given.size(2).floor_div(pairs * 2).require_static()?.max(1) as usize,
        (heads, _) => heads,
    };
    let x = if given.rank() == 3 { by_heads(given, heads) } else { given };
    let pairs = match node.or("rotary_embedding_dim", 0_usize)? {
        0 => pairs,
        features => (features / 2).into(),
    };
    if let Some(mut positions) = node.optional_input(positions)? {
        // A single position is that of the first token.
        if positions.rank() == 1 {
            positions = (positions.cast(DType::I32) + Expr::iota(node.cx, x.size(2))).unsqueeze(0);
        }
        angles = angles.map(|table| table.take(0, positions));
    }
    let y = rotated(x, angles, pairs, node.flag("interleaved")?);
    Ok(if given.rank() == 3 { joined_heads(y) } else { y })
}

/// `x` with so many pairs of features turned. The cosines and the sines are `[batch, positions, pairs]`.
pub(super) fn rotated<'a>(
    x: Expr<'a>,
    angles: [Expr<'a>; 2],
    pairs: Size<'a>,
    is_interleaved: bool,
) -> Expr<'a> {
    let [cosines, sines] = angles.map(|it| it.unsqueeze(1).narrow(3, 0, pairs));
    let part = |at: usize| {
        if is_interleaved { x.strided(3, at, pairs, 2) } else { x.narrow(3, pairs * at, pairs) }
    };
    let turned = Complex::new(part(0), part(1)) * Complex::new(cosines, sines);
    let turned = if is_interleaved {
        turned.pairs().flatten(3..5)
    } else {
        Expr::concat(&turned.parts(), 3)
    };
    Expr::concat(&[turned, x.narrow(3, pairs * 2, x.size(3) - pairs * 2)], 3)
}
