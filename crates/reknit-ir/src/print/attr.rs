//! Types and attributes as text.

use std::fmt::{self, Write};

use reknit_tensor::{DType, Tensor, shape};
use smol_str::SmolStr;

use super::{Printer, float};
use crate::{Attr, Constant, DYNAMIC, Element, QuantType, Type};

/// Larger tensors are printed in hex.
const MAX_LISTED: usize = 100;

impl Printer<'_> {
    pub(crate) fn ty(&mut self, ty: &Type) -> fmt::Result {
        let tensor = match ty {
            Type::None => return self.write_str("none"),
            Type::Scalar(element) => return self.element(element),
            Type::Tensor(tensor) => tensor,
        };
        self.write_str(if tensor.shape.is_some() { "tensor<" } else { "tensor<*x" })?;
        tensor.shape.iter().flatten().try_for_each(|&size| match size {
            DYNAMIC => self.write_str("?x"),
            size => write!(self, "{size}x"),
        })?;
        self.element(&tensor.element)?;
        self.write_char('>')
    }

    pub(super) fn signature(&mut self, arguments: &[Type], results: &[Type]) -> fmt::Result {
        self.write_char('(')?;
        self.separated(arguments, Self::ty)?;
        self.write_str(if results.len() == 1 { ") -> " } else { ") -> (" })?;
        self.separated(results, Self::ty)?;
        self.write_str(if results.len() == 1 { "" } else { ")" })
    }

    fn element(&mut self, element: &Element) -> fmt::Result {
        match element {
            Element::Plain(dtype) => self.write_str(dtype.name()),
            Element::Opaque(text) => self.write_str(text),
            Element::Handle(handle) if handle.subtypes.is_empty() => {
                self.write_str(handle.kind.name())
            }
            Element::Handle(handle) => {
                write!(self, "{}<", handle.kind.name())?;
                self.separated(&handle.subtypes, Self::ty)?;
                self.write_char('>')
            }
            Element::Quantized(quantization) => self.quantized(quantization),
        }
    }

    fn quantized(&mut self, ty: &QuantType) -> fmt::Result {
        write!(self, "!quant.uniform<{}", ty.storage.name().replace("ui", "u"))?;
        if ty.range != QuantType::full_range(ty.storage) {
            write!(self, "<{}:{}>", ty.range.0, ty.range.1)?;
        }
        write!(self, ":{}", ty.expressed)?;
        match ty.axis {
            Some(axis) => write!(self, ":{axis}, {{")?,
            None => self.write_str(", ")?,
        }
        let scales = self.resolver.value(&ty.scales).map(|it| it.to_floats()).unwrap_or_default();
        let zero_points =
            self.resolver.value(&ty.zero_points).map(|it| it.to_ints()).unwrap_or_default();
        for (at, (scale, zero_point)) in scales.into_iter().zip(zero_points).enumerate() {
            write!(self, "{}{}", if at == 0 { "" } else { "," }, float::spell(scale, DType::F64))?;
            if zero_point != 0 {
                write!(self, ":{zero_point}")?;
            }
        }
        self.write_str(if ty.axis.is_some() { "}>" } else { ">" })
    }

    pub(crate) fn attr(&mut self, attr: &Attr) -> fmt::Result {
        match attr {
            Attr::Unit => self.write_str("unit"),
            Attr::Bool(value) => write!(self, "{value}"),
            Attr::Int(value, dtype) => write!(self, "{value} : {dtype}"),
            Attr::Float(value, dtype) => {
                write!(self, "{} : {dtype}", float::spell(value.0, *dtype))
            }
            Attr::Str(text) => self.string(text),
            Attr::Bytes(bytes) => self.string_of_bytes(bytes),
            Attr::Type(ty) => self.ty(ty),
            Attr::Signature(arguments, results) => self.signature(arguments, results),
            Attr::Symbol(symbol) => self.symbol(&self.resolver.name(symbol)),
            Attr::Dict(attrs) => self.dict(attrs.iter()),
            Attr::Opaque(text) => self.write_str(text),
            Attr::Array(items) => {
                self.write_char('[')?;
                self.separated(items.iter(), Self::inner_attr)?;
                self.write_char(']')
            }
            Attr::Ints(values, dtype) => {
                write!(self, "array<{dtype}{}", if values.is_empty() { "" } else { ": " })?;
                self.separated(values.iter(), |this, &value| {
                    this.write_str(&spell_int(value.into(), *dtype))
                })?;
                self.write_char('>')
            }
            Attr::Record(record) => {
                write!(self, "#{}<", record.name)?;
                self.separated(&record.fields, |this, (name, attr)| {
                    write!(this, "{name} = ")?;
                    this.inner_attr(attr)
                })?;
                self.write_char('>')
            }
            Attr::Complex(complex) => {
                match self.shown(&complex.pairs) {
                    Some(pairs) => self.dense_pairs(&pairs)?,
                    None => self.write_str("dense_resource<__elided__>")?,
                }
                self.write_str(" : ")?;
                self.ty(&complex.ty)
            }
            Attr::Elements(constant) => {
                match self.shown(constant) {
                    Some(tensor) => self.dense(&tensor.compacted())?,
                    None => self.write_str("dense_resource<__elided__>")?,
                }
                self.write_str(" : ")?;
                self.ty(&constant.ty())
            }
        }
    }

    /// The values of `constant`, unless they are to be left out.
    fn shown(&self, constant: &Constant) -> Option<Tensor> {
        let is_shown = constant.splat_value().is_some()
            || self.printing.elide_above.is_none_or(|limit| constant.count() <= limit);
        if is_shown { self.resolver.value(constant) } else { None }
    }

    /// Within a list, an `i64` goes without its type.
    fn inner_attr(&mut self, attr: &Attr) -> fmt::Result {
        match attr {
            Attr::Int(value, DType::I64) => write!(self, "{value}"),
            _ => self.attr(attr),
        }
    }

    pub(super) fn dict<'e>(
        &mut self,
        entries: impl Iterator<Item = &'e (SmolStr, Attr)>,
    ) -> fmt::Result {
        self.write_char('{')?;
        self.separated(entries, |this, (name, attr)| {
            this.word_or_string(name)?;
            if *attr == Attr::Unit {
                Ok(())
            } else {
                this.write_str(" = ").and_then(|()| this.attr(attr))
            }
        })?;
        self.write_char('}')
    }

    pub(crate) fn symbol(&mut self, name: &str) -> fmt::Result {
        self.write_char('@')?;
        self.word_or_string(name)
    }

    fn word_or_string(&mut self, text: &str) -> fmt::Result {
        let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.$".contains(c));
        if is_word { self.write_str(text) } else { self.string(text) }
    }

    pub(super) fn string(&mut self, text: &str) -> fmt::Result {
        self.string_of_bytes(text.as_bytes())
    }

    fn string_of_bytes(&mut self, bytes: &[u8]) -> fmt::Result {
        self.write_char('"')?;
        bytes.iter().try_for_each(|&byte| match byte {
            b'\\' => self.write_str("\\\\"),
            b' '..=b'~' if byte != b'"' => self.write_char(byte.into()),
            _ => write!(self, "\\{byte:02X}"),
        })?;
        self.write_char('"')
    }

    fn dense(&mut self, tensor: &Tensor) -> fmt::Result {
        self.write_str("dense<")?;
        if tensor.is_splat() {
            let one = Tensor::from_bytes(tensor.dtype(), &[], tensor.stored_bytes().clone());
            self.write_str(&spell_all(&one.map_err(|_| fmt::Error)?).concat())?;
        } else if tensor.count() > MAX_LISTED {
            write!(self, "\"{}\"", const_hex::encode_upper_prefixed(tensor.stored_bytes()))?;
        } else if tensor.count() > 0 {
            self.nested_list(&spell_all(tensor), tensor.shape())?;
        }
        self.write_char('>')
    }

    /// Complex numbers, whose parts lie along the last axis.
    fn dense_pairs(&mut self, pairs: &Tensor) -> fmt::Result {
        if pairs.count() == 0 || pairs.count() > 2 * MAX_LISTED && !pairs.is_splat() {
            return self.dense(pairs);
        }
        let spelt = spell_all(pairs);
        let numbers: Vec<String> =
            spelt.chunks(2).map(|it| format!("({})", it.join(","))).collect();
        self.write_str("dense<")?;
        self.nested_list(&numbers, &pairs.shape()[..pairs.rank() - 1])?;
        self.write_char('>')
    }

    fn nested_list(&mut self, values: &[String], shape: &[usize]) -> fmt::Result {
        let Some((_, inner)) = shape.split_first() else { return self.write_str(&values[0]) };
        self.write_char('[')?;
        self.separated(values.chunks(shape::count(inner)), |this, row| {
            this.nested_list(row, inner)
        })?;
        self.write_char(']')
    }
}

fn spell_all(tensor: &Tensor) -> Vec<String> {
    let dtype = tensor.dtype();
    let stored = tensor.stored_bytes().chunks(dtype.size()).cycle();
    let exact = |(value, bytes): (f64, _)| {
        if value.is_nan() { float::bits(bytes) } else { float::spell(value, dtype) }
    };
    match dtype.is_float() {
        true => tensor.to_floats().into_iter().zip(stored).map(exact).collect(),
        false => tensor.to_ints().into_iter().map(|value| spell_int(value, dtype)).collect(),
    }
}

fn spell_int(value: i128, dtype: DType) -> String {
    if dtype == DType::Bool { (value != 0).to_string() } else { value.to_string() }
}
