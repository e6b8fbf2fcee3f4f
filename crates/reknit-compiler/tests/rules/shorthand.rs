//! The two abbreviations that keep cases short: `!2x3` and `dense<random>`.

use reknit_tensor::DType;

use crate::numbers::{Random, to_hex};

pub(crate) fn expand(text: &str) -> String {
    fill_weights(&spell_types(text))
}

fn spell_types(text: &str) -> String {
    let mut parts = text.split('!');
    let mut spelt = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|it: char| !it.is_ascii_alphanumeric()).unwrap_or(part.len());
        let (word, rest) = part.split_at(end);
        spelt += &tensor_type(word).unwrap_or_else(|| format!("!{word}"));
        spelt += rest;
    }
    spelt
}

/// `2x3`, `2x3xi32`, `2x3xalias` or `f32`, in full.
fn tensor_type(word: &str) -> Option<String> {
    let element = word.trim_start_matches(|it: char| it.is_ascii_digit() || it == 'x');
    let sizes = word.strip_suffix(element)?;
    if DType::from_name(element).is_some() {
        Some(format!("tensor<{word}>"))
    } else if !sizes.starts_with(|it: char| it.is_ascii_digit()) {
        None
    } else if element.is_empty() {
        Some(format!("tensor<{sizes}xf32>"))
    } else {
        Some(format!("tensor<{sizes}!{element}>"))
    }
}

fn fill_weights(text: &str) -> String {
    let mut random = Random::new(0);
    let mut parts = text.split("dense<random> : ");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let ty = part.split_inclusive('>').next().and_then(reknit_ir::parse_type);
        let ty = ty.expect("`dense<random>` needs a tensor type with no alias in it");
        let bound = if ty.dtype().is_some_and(DType::is_float) { 1.0 } else { 127.0 };
        filled +=
            &format!("dense<\"0x{}\"> : {part}", to_hex(&random.tensor(&ty, (-bound, bound))));
    }
    filled
}
