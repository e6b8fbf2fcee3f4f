//! Padding, with a constant or with a tensor's own elements.

use reknit_ir::SmolStr;
use reknit_layers::padding::{self, Edges};

use super::prelude::*;

lowerings! {
    "pad" | "constant_pad_nd" => |call| pad(call, &call.or("mode", SmolStr::new("constant"))?)?,
    "reflection_pad1d" | "reflection_pad2d" | "reflection_pad3d" => |call| pad(call, "reflect")?,
    "replication_pad1d" | "replication_pad2d" | "replication_pad3d" => |call| pad(call, "replicate")?,
    "_pad_circular" => |call| pad(call, "circular")?,
}

fn pad<'a>(call: &Call<'a>, mode: &str) -> Attempt<Expr<'a>> {
    let (x, fill) = (call.input()?, call.promoted_or("value", 0.0)?);
    // PyTorch lists the amounts from the last axis backwards.
    let amounts: Vec<Size<'a>> = call.get(call.named(&["pad", "padding"]))?;
    let (pairs, rest) = amounts.as_chunks::<2>();
    require!(rest.is_empty() && pairs.len() <= x.rank(), "its padding does not match its input");
    let mut edges = vec![[Size::Static(0); 2]; x.rank() - pairs.len()];
    edges.extend(pairs.iter().rev());
    padded(x, &edges, mode, fill)
}

/// `x` with the padding that PyTorch calls `mode`. Only the constant one reads `fill`.
pub(super) fn padded<'a>(
    x: Expr<'a>,
    edges: &Edges<'a>,
    mode: &str,
    fill: Expr<'a>,
) -> Attempt<Expr<'a>> {
    Ok(match mode {
        "constant" => x.pad(edges, fill),
        "reflect" => padding::reflect(x, edges),
        "replicate" => padding::replicate(x, edges),
        "circular" => padding::wrap(x, edges),
        _ => return Err(blocked!("reknit knows no mode `{mode}`")),
    })
}
