//! Phrases that the editor and the terminal share.

use std::{collections::hash_map::Entry, hash::Hash};

use reknit_compiler::{Drift, OutputOp, Quantized};
use rustc_hash::FxHashMap;

pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// `3× `, or nothing for one.
pub fn times(count: usize) -> String {
    if count > 1 { format!("{count}× ") } else { String::new() }
}

pub fn size(bytes: u64) -> String {
    if bytes < 1000 { format!("{bytes} bytes") } else { magnitude(bytes) + "B" }
}

/// `12 `, `3.4 k`, `5.6 M`: a number, to be followed by its unit.
pub fn magnitude(number: u64) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match prefixes.into_iter().find(|&(unit, _)| number as f64 >= unit) {
        Some((unit, prefix)) => format!("{:.1} {prefix}", number as f64 / unit),
        None => format!("{number} "),
    }
}

/// The first item with each key, and how many have it.
pub fn grouped<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(T, usize)> {
    let (mut groups, mut indices) = (Vec::<(T, usize)>::new(), FxHashMap::default());
    for item in items {
        match indices.entry(key(&item)) {
            Entry::Occupied(index) => groups[*index.get() as usize].1 += 1,
            Entry::Vacant(index) => {
                index.insert(groups.len() as u32);
                groups.push((item, 1));
            }
        }
    }
    groups
}

/// What some ops of the text became, without repeats. Beside ops, constants say little.
pub fn distinct(became: &[OutputOp]) -> Vec<(&OutputOp, usize)> {
    let has_ops = became.iter().any(|op| !op.is_constant);
    let shown = became.iter().filter(|op| op.is_constant != has_ops);
    grouped(shown, |op| (op.kind, op.activation, &op.ty))
}

/// `tfl.conv_2d with RELU`.
pub fn op_name(op: &OutputOp) -> String {
    match op.activation {
        _ if op.is_constant => "a constant".to_owned(),
        Some(activation) => format!("{} with {activation}", op.kind),
        None => op.kind.to_owned(),
    }
}

/// The same in a few words, such as `tfl.pad, tfl.conv_2d with RELU`; none if they became nothing.
pub(crate) fn briefly(became: &[OutputOp]) -> Option<String> {
    const MAX_KINDS: usize = 3;
    let names = grouped(distinct(became).into_iter().map(|(op, _)| op_name(op)), String::clone);
    let shown = names.iter().take(MAX_KINDS).map(|(name, _)| name.as_str());
    let shown: Vec<_> = shown.chain(names.get(MAX_KINDS).map(|_| "…")).collect();
    (!shown.is_empty()).then(|| shown.join(", "))
}

/// `12%`, `0.35%`: a share, to two digits.
pub fn percent(share: f64) -> String {
    let digits = (-share.log10()).ceil().clamp(1.0, 7.0) as usize - 1;
    if share == 0.0 { "0%".to_owned() } else { format!("{:.digits$}%", 100.0 * share) }
}

/// `quantized 20 ops as int8, 3 as float16; the error on 8 samples is 2.9% of the output's range`.
pub fn quantized(quantized: &Quantized) -> String {
    let ops = quantized.ops.iter().enumerate().map(|(at, (precision, &count))| {
        let count = if at == 0 { counted(count, "op", "ops") } else { count.to_string() };
        format!("{count} as {}", precision.name())
    });
    let ops = Some(ops.collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty());
    let error = output_error(quantized).map(|it| format!("; {it}"));
    format!("quantized {}{}", ops.unwrap_or("nothing".to_owned()), error.unwrap_or_default())
}

/// Which ops stay wider than the 8 bits that were asked for, if any do.
pub fn widened(Quantized { widened, .. }: &Quantized) -> Option<String> {
    let first = widened.first()?;
    Some(format!(
        "kept {} wider, as 8 bits cannot hold their values: the first is {} in {}",
        counted(widened.len(), "op", "ops"),
        first.kind,
        first.layer
    ))
}

pub fn output_error(Quantized { error, samples, drift, .. }: &Quantized) -> Option<String> {
    if let Some(Drift { mean, agreement, tokens }) = *drift {
        return Some(format!(
            "on {}, log-probabilities drift by {mean:.3}, and {} of the top tokens agree",
            counted(tokens, "token", "tokens"),
            percent(agreement)
        ));
    }
    let samples = counted(*samples, "sample", "samples");
    error.map(|it| format!("the error on {samples} is {} of the output's range", percent(it)))
}

/// `, off by 2.1% through quantization`, if that was measured.
pub fn own_error(op: &OutputOp) -> String {
    op.error.map(|it| format!(", off by {} through quantization", percent(it))).unwrap_or_default()
}

pub const NOTHING: &str = "nothing: it was unused, changed no value, or cancelled out";
