//! How a call is to be quantized: an attribute that holds a protocol buffer as text.

use reknit_ir::Attr;
use reknit_passes::prelude::*;

pub(super) const METHOD: &str = "_quantization_method";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    None,
    WeightOnly,
    StaticRange,
}

/// The names and numbers of the message. No name stands for two things, so the braces are not needed.
fn words(call: &Op) -> impl Iterator<Item = &str> {
    let text = call.attrs.get(METHOD).and_then(Attr::as_str).unwrap_or_default();
    text.split(|it: char| !it.is_alphanumeric() && !"_-".contains(it)).filter(|it| !it.is_empty())
}

impl Method {
    pub(super) fn of(call: &Op) -> Method {
        match words(call).next() {
            Some("no_quantization") => Method::None,
            Some("weight_only_ptq") => Method::WeightOnly,
            _ => Method::StaticRange,
        }
    }
}

/// The axis along which the method gives an operand a scale for each index.
pub(super) fn axis_of(call: &Op, operand: usize) -> Option<usize> {
    let words: Vec<&str> = words(call).collect();
    let field = |entry: &[&str], name: &str| {
        entry.windows(2).find(|it| it[0] == name).and_then(|it| it[1].parse::<usize>().ok())
    };
    let mut entries = words.split(|&it| it == "input_quantized_types");
    field(entries.find(|it| field(it, "key").unwrap_or(0) == operand)?, "dimension")
}
