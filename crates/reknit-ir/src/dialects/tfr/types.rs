//! `!tfr.tensor<T>`, `!tfr.tensor_list<[N, T]>` and `!tfr.attr`. They are opaque types, in one spelling.

use smol_str::{SmolStr, format_smolstr};

use crate::{Element, Type};

const TENSOR_NAME: &str = "!tfr.tensor";
const LIST_NAME: &str = "!tfr.tensor_list";

pub const TENSOR: Type = Type::Scalar(Element::Opaque(SmolStr::new_static(TENSOR_NAME)));
pub const LIST: Type = Type::Scalar(Element::Opaque(SmolStr::new_static(LIST_NAME)));
pub const ATTR: Type = Type::Scalar(Element::Opaque(SmolStr::new_static("!tfr.attr")));

/// What a value is to TFR.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    /// A `!tfr.tensor`, which has no shape.
    Tensor,
    List,
    /// A `!tfr.attr`, a number or a vector: all that must be known before the model runs.
    Attribute,
    /// An ordinary tensor.
    Builtin,
}

impl Sort {
    pub fn of(ty: &Type) -> Sort {
        match parts(ty) {
            Some((TENSOR_NAME, _)) => Sort::Tensor,
            Some((LIST_NAME, _)) => Sort::List,
            _ if matches!(ty, Type::Tensor(_)) => Sort::Builtin,
            _ => Sort::Attribute,
        }
    }

    pub fn holds_tensors(self) -> bool {
        matches!(self, Sort::Tensor | Sort::List)
    }
}

fn parts(ty: &Type) -> Option<(&str, &str)> {
    let Type::Scalar(Element::Opaque(text)) = ty else { return None };
    Some(text.split_once('<').unwrap_or((text, "")))
}

/// The attributes that tell a tensor's element type, or a list's length and element types.
pub fn keys(ty: &Type) -> Vec<&str> {
    let inside = parts(ty).filter(|_| Sort::of(ty).holds_tensors()).unwrap_or_default().1;
    inside.trim_matches(['[', ']', '>']).split_terminator(", ").collect()
}

/// Whether the types are the same but for their keys.
pub fn are_alike(a: &[Type], b: &[Type]) -> bool {
    let is_alike = |(a, b)| a == b || Sort::of(a).holds_tensors() && Sort::of(a) == Sort::of(b);
    a.len() == b.len() && a.iter().zip(b).all(is_alike)
}

/// The type that is written `name<inside>`.
pub(crate) fn spelling(name: &str, inside: &str) -> Result<Type, String> {
    let inside = inside.trim();
    let listed = match inside.strip_prefix('[') {
        Some(rest) => {
            rest.strip_suffix(']').ok_or("unbalanced '[' character in pretty dialect name")?
        }
        None => inside,
    };
    let keys: Vec<_> = listed.split_terminator(',').map(str::trim).collect();
    let is_word =
        |key: &&str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_');
    let text = match (name, &keys[..]) {
        (TENSOR_NAME | LIST_NAME | "!tfr.attr", []) => name.into(),
        (TENSOR_NAME | LIST_NAME, _) if !keys.iter().all(is_word) => {
            return Err("expected the names of attributes, as in `<T>` or `<[N, T]>`".to_owned());
        }
        (TENSOR_NAME | LIST_NAME, [key]) => format_smolstr!("{name}<{key}>"),
        (TENSOR_NAME | LIST_NAME, _) => format_smolstr!("{name}<[{}]>", keys.join(", ")),
        _ => return Err(format!("expected `{TENSOR_NAME}`, `{LIST_NAME}` or `!tfr.attr`")),
    };
    Ok(Type::Scalar(Element::Opaque(text)))
}
