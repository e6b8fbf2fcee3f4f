use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use reknit_tensor::DType;
use smol_str::SmolStr;

use crate::{Constant, Symbol, Type};

/// A compile-time value; cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Attr {
    Unit,
    Bool(bool),
    Int(i64, DType),
    Float(Float, DType),
    Str(SmolStr),
    /// A string that is not UTF-8. [`Attr::string`] tells the two apart.
    Bytes(Arc<[u8]>),
    Type(Type),
    /// A function's type: its arguments, and its results.
    Signature(Arc<[Type]>, Arc<[Type]>),
    Symbol(Symbol),
    Array(Arc<[Attr]>),
    /// `array<i64: 1, 2>`.
    Ints(Arc<[i64]>, DType),
    Dict(Attrs),
    /// `dense<…>` or `dense_resource<…>`.
    Elements(Constant),
    /// The same of complex numbers.
    Complex(Arc<ComplexElements>),
    Record(Arc<Record>),
    /// Any other attribute, carried through as it was spelt.
    Opaque(SmolStr),
}

/// A float that compares by its bits.
#[derive(Debug, Clone, Copy)]
pub struct Float(pub f64);

/// The value of a constant of complex numbers. No rule but those that split such numbers reads it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ComplexElements {
    /// The real and the imaginary parts along a last axis, which is the only one of a splat.
    pub pairs: Constant,
    pub ty: Type,
}

/// A dialect's attribute with named fields: `#stablehlo.gather<offset_dims = [1], …>`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Record {
    pub name: SmolStr,
    pub fields: Vec<(SmolStr, Attr)>,
}

/// A dictionary of attributes, sorted by name.
#[derive(Debug, Clone, Default, Eq)]
pub struct Attrs(Option<Arc<[(SmolStr, Attr)]>>);

impl Attr {
    /// A string, which in MLIR may hold any bytes.
    pub fn string(bytes: &[u8]) -> Attr {
        match std::str::from_utf8(bytes) {
            Ok(text) => Attr::Str(text.into()),
            Err(_) => Attr::Bytes(bytes.into()),
        }
    }

    /// The content of a string, whether or not it is UTF-8.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Attr::Str(text) => Some(text.as_bytes()),
            Attr::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Attr::Str(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_array(&self) -> Option<&[Attr]> {
        match self {
            Attr::Array(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_dict(&self) -> Option<&Attrs> {
        match self {
            Attr::Dict(attrs) => Some(attrs),
            _ => None,
        }
    }

    /// The integers of a list in any of MLIR's three spellings.
    pub fn to_ints(&self) -> Option<Vec<i64>> {
        match self {
            Attr::Ints(values, _) => Some(values.to_vec()),
            Attr::Elements(constant) => constant.to_ints(),
            Attr::Array(items) => items.iter().map(Attr::to_int).collect(),
            _ => None,
        }
    }

    pub fn to_int(&self) -> Option<i64> {
        match *self {
            Attr::Int(value, _) => Some(value),
            Attr::Bool(value) => Some(value.into()),
            _ => None,
        }
    }

    /// Rebuilds the attribute with `f` applied to everything that is not an array or dictionary.
    pub(crate) fn map_leaves(&self, f: &mut impl FnMut(&Attr) -> Option<Attr>) -> Option<Attr> {
        match self {
            Attr::Dict(attrs) => attrs.map_leaves(f).map(Attr::Dict),
            Attr::Array(items) => map_some(items, |item| item.map_leaves(f)).map(Attr::Array),
            Attr::Complex(old) => match f(&Attr::Elements(old.pairs.clone()))? {
                Attr::Elements(pairs) => {
                    Some(Attr::Complex(Arc::new(ComplexElements { pairs, ty: old.ty.clone() })))
                }
                _ => None,
            },
            _ => f(self),
        }
    }
}

/// A copy of `items` with the replacements that `f` gives, unless it gives none.
fn map_some<T: Clone>(items: &[T], mut f: impl FnMut(&T) -> Option<T>) -> Option<Arc<[T]>> {
    let mut changed: Option<Vec<T>> = None;
    for (at, item) in items.iter().enumerate() {
        if let Some(new) = f(item) {
            changed.get_or_insert_with(|| items.to_vec())[at] = new;
        }
    }
    changed.map(Arc::from)
}

impl Record {
    pub fn get(&self, name: &str) -> Option<&Attr> {
        self.fields.iter().find(|(key, _)| key == name).map(|(_, attr)| attr)
    }
}

impl Attrs {
    /// The key under which an op outside the tables keeps its `<{properties}>` apart.
    pub(crate) const PROPERTIES: &str = "<>";

    pub fn get(&self, name: &str) -> Option<&Attr> {
        self.iter().find(|(key, _)| key == name).map(|(_, attr)| attr)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, (SmolStr, Attr)> {
        self.0.as_deref().unwrap_or_default().iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The same with an unknown op's properties among its other attributes.
    pub fn flattened(&self) -> Attrs {
        let properties = self.get(Attrs::PROPERTIES).and_then(Attr::as_dict);
        let others = self.iter().filter(|(key, _)| key != Attrs::PROPERTIES);
        properties.into_iter().flat_map(Attrs::iter).chain(others).cloned().collect()
    }

    /// A copy in which `name` is set.
    pub fn with(&self, name: &'static str, attr: Attr) -> Attrs {
        let others = self.iter().filter(|(key, _)| key != name).cloned();
        others.chain([(SmolStr::new_static(name), attr)]).collect()
    }

    /// A copy in which `name` is not set.
    pub fn without(&self, name: &str) -> Attrs {
        self.iter().filter(|(key, _)| key != name).cloned().collect()
    }

    /// A copy that names other functions, where `new` gives one.
    pub fn with_symbols(&self, new: impl Fn(&Symbol) -> Option<Symbol>) -> Attrs {
        let mut renamed = |attr: &Attr| match attr {
            Attr::Symbol(symbol) => new(symbol).map(Attr::Symbol),
            _ => None,
        };
        self.map_leaves(&mut renamed).unwrap_or_else(|| self.clone())
    }

    /// The dictionary with the leaves that `f` replaces, unless it replaces none.
    pub(crate) fn map_leaves(&self, f: &mut impl FnMut(&Attr) -> Option<Attr>) -> Option<Attrs> {
        let entry =
            |(name, attr): &(SmolStr, Attr)| attr.map_leaves(f).map(|it| (name.clone(), it));
        map_some(self.iter().as_slice(), entry).map(|entries| Attrs(Some(entries)))
    }
}

impl FromIterator<(SmolStr, Attr)> for Attrs {
    fn from_iter<I: IntoIterator<Item = (SmolStr, Attr)>>(entries: I) -> Attrs {
        Attrs::from(Vec::from_iter(entries))
    }
}

impl From<Vec<(SmolStr, Attr)>> for Attrs {
    fn from(mut entries: Vec<(SmolStr, Attr)>) -> Attrs {
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        Attrs((!entries.is_empty()).then(|| entries.into()))
    }
}

impl PartialEq for Attrs {
    /// Equal ops mostly share their attributes, and an `Arc` of a slice does not look at that.
    fn eq(&self, other: &Attrs) -> bool {
        let (own, others) = (self.iter().as_slice(), other.iter().as_slice());
        std::ptr::eq(own, others) || own == others
    }
}

impl Hash for Attrs {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl PartialEq for Float {
    fn eq(&self, other: &Float) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl Hash for Float {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}
