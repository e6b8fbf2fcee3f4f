//! The element types that an op takes in upstream's runtime, as a row's `.typed(…)` spells them.
//!
//! In `"T, i32 i64 -> T; f32 qi8"`, each operand and result has a list of types, and the last list
//! stands for all that remain. `T`, `U` and `V` are the lists after the semicolons. `_` is any
//! type, a `q` means quantized, and a list that starts with `1D` also asks for that rank.

use reknit_tensor::{DType, Result, ensure};

use super::Checked;
use crate::{Element, OpKind, Type};

impl OpKind {
    /// The types of the `at`-th operand and of the `at`-th result.
    fn type_lists(self, at: usize) -> Option<[&'static str; 2]> {
        let signature = self.0.signature;
        let (operands, results) = signature.split("; ").next()?.split_once("->")?;
        Some([operands, results].map(|lists| {
            let list = lists.split(',').take(at + 1).last().unwrap_or_default().trim();
            let named = ["T", "U", "V"].iter().position(|&it| it == list);
            named.and_then(|it| signature.split("; ").nth(it + 1)).unwrap_or(list)
        }))
    }

    /// The types that upstream's runtime takes as this operand, if it holds indices, sizes or axes.
    pub fn operand_index_types(self, at: usize) -> Option<&'static [DType]> {
        index_types(self.type_lists(at)?[0])
    }

    /// The types that upstream's runtime gives as this result, if it holds indices or sizes.
    pub fn result_index_types(self, at: usize) -> Option<&'static [DType]> {
        index_types(self.type_lists(at)?[1])
    }
}

fn index_types(list: &str) -> Option<&'static [DType]> {
    use DType::{I16, I32, I64};
    match split(list).1 {
        "i32" => Some(&[I32]),
        "i64" => Some(&[I64]),
        "i16 i32" => Some(&[I16, I32]),
        "i32 i64" | "i32/64" => Some(&[I32, I64]),
        "i16 i32 i64" => Some(&[I16, I32, I64]),
        _ => None,
    }
}

pub(super) fn check(op: &Checked<'_>) -> Result<()> {
    let kind = op.op.kind;
    let first_variadic_result = if kind.results.is_some() { usize::MAX } else { 0 };
    for (noun, side, values, first_variadic) in [
        ("operand", 0, &op.op.operands, kind.operands.len()),
        ("result", 1, &op.op.results, first_variadic_result),
    ] {
        for (at, &value) in values.iter().enumerate() {
            let Some(list) = kind.type_lists(at).map(|lists| lists[side]) else { return Ok(()) };
            let ty = &op.body[value];
            let variadic = if at >= first_variadic { "variadic of " } else { "" };
            ensure!(
                admits(list, ty),
                "{noun} #{at} must be {variadic}{}, but got '{ty}'",
                describe(list)
            );
        }
    }
    Ok(())
}

/// The rank that a list asks for, and its types.
fn split(list: &str) -> (Option<usize>, &str) {
    list.split_once("D ").map_or((None, list), |(rank, types)| (rank.parse().ok(), types))
}

fn admits(list: &str, ty: &Type) -> bool {
    let ((rank, types), tag) = (split(list), tag(ty));
    let has_rank = rank.is_none() || *ty == Type::None || ty.shape().map(<[_]>::len) == rank;
    let is_admitted = |word| match word {
        "_" => true,
        "i32/64" => tag == "i32" || tag == "i64",
        _ => tag == word,
    };
    has_rank && types.split(' ').any(is_admitted)
}

fn describe(list: &str) -> String {
    let (rank, types) = split(list);
    let rank = rank.map(|rank| format!("{rank}D ")).unwrap_or_default();
    let (types, or_none) =
        types.strip_suffix(" none").map_or((types, ""), |it| (it, " or none type"));
    let types: Vec<String> = types.split(' ').map(describe_type).collect();
    format!("{rank}tensor of {} values{or_none}", types.join(" or "))
}

fn describe_type(word: &str) -> String {
    let bits = word.trim_start_matches(char::is_alphabetic);
    match (&word[..word.len() - bits.len()], bits) {
        (_, "_") => "any non-token type".to_owned(),
        ("resource", _) => word.to_owned(),
        ("string" | "quint", _) => format!("TFLite {word} type"),
        ("complex", _) => format!("complex type with {bits}-bit float elements"),
        ("bf", _) => format!("bfloat{bits} type"),
        ("f", _) if bits.contains('E') => format!("{word} type"),
        ("f", _) => format!("{bits}-bit float"),
        ("i", _) => format!("{bits}-bit signless integer"),
        ("ui", _) => format!("{bits}-bit unsigned integer"),
        _ => format!("{} type", word.to_uppercase()),
    }
}

/// The word for a type's elements in a list.
pub(crate) fn tag(ty: &Type) -> String {
    let text = match ty.element() {
        None => return "none".to_owned(),
        Some(Element::Plain(dtype)) => return dtype.name().to_owned(),
        Some(Element::Quantized(quantization)) => return format!("q{}", quantization.storage),
        Some(Element::Handle(handle)) => handle.kind.name(),
        Some(Element::Opaque(text)) => text,
    };
    let (name, inside) = text.split_once('<').unwrap_or((text, ""));
    let bits = inside.trim_start_matches(|c: char| !c.is_ascii_digit());
    let bits = &bits[..bits.find(|c: char| !c.is_ascii_digit()).unwrap_or(bits.len())];
    match name {
        "!quant.uniform" | "!quant.any" if inside.starts_with('u') => format!("qui{bits}"),
        "!quant.uniform" | "!quant.any" => format!("qi{bits}"),
        "complex" => format!("complex{bits}"),
        _ => name.trim_start_matches("!tf_type.").to_owned(),
    }
}

/// The width of the stored values, if the type is a quantized one of any dialect.
pub(super) fn quantized_bits(ty: &Type) -> Option<u32> {
    tag(ty).strip_prefix('q')?.trim_start_matches(char::is_alphabetic).parse().ok()
}
