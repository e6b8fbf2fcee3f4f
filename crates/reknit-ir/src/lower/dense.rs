//! Tensor literals, and which of them become slots.

use reknit_syntax::{SyntaxKind, TextRange, TextSize, Token};
use reknit_tensor::{DType, Dims, Tensor, shape};
use smol_str::format_smolstr;

use super::{
    Cursor, Failure, Lowerer, Result,
    cursor::{split, unquote},
    fail,
};
use crate::{Attr, ComplexElements, Constant, Slot, SlotData, Source, Symbol, Type, strings};

/// Integer tensors up to this size are shapes, axes and indices, which rules must read.
const MAX_LITERAL_INTS: usize = 100;
/// A resource's data starts with its alignment.
const RESOURCE_HEADER: usize = 4;

impl<'a> Lowerer<'a> {
    /// Notes every `name: "0x…"` in the file's metadata.
    pub(super) fn resources(&mut self, mut cursor: Cursor<'a>) {
        while let Some(name) = cursor.next() {
            if cursor.eat_text(":")
                && let Some(data) = cursor.eat(SyntaxKind::Str)
            {
                self.resources.insert(unquote(name.text).into(), data);
            }
        }
    }

    /// Reads `dense<…>` or `dense_resource<…>` of the type `ty`.
    pub(super) fn elements(&mut self, token: Token<'a>, ty: &Type) -> Result<Attr> {
        let (keyword, inside) = split(token);
        let Some(shape) = ty.static_shape() else {
            return fail(token.range(), format!("a constant cannot have the type `{ty}`"));
        };
        if let Some(part) = ty.complex_part().filter(|_| keyword != "sparse") {
            let pairs = self.pairs(keyword, inside, part, shape)?;
            return Ok(Attr::Complex(ComplexElements { pairs, ty: ty.clone() }.into()));
        }
        let Some(dtype) = ty.storage().filter(|_| keyword != "sparse") else {
            // Ingest takes the digits out of any long `"0x…"`.
            let mut starts = token.text.match_indices("\"0x\"").map(|(at, _)| at as u32 + 3);
            if strings::is_string(ty)
                && starts.any(|at| self.skeleton.gap_at(token.start + TextSize::new(at)).is_some())
            {
                return fail(
                    token.range(),
                    "a long string cannot be `0x` and then only hex digits",
                );
            }
            return Ok(Attr::Opaque(format_smolstr!("{} : {ty}", token.text)));
        };
        self.constant(keyword, inside, dtype, shape).map(Attr::Elements)
    }

    /// Reads complex numbers, such as `[(1.0, 2.0)]`, as floats with a last axis of two.
    fn pairs(
        &mut self,
        keyword: &str,
        inside: Token<'a>,
        part: DType,
        shape: &[usize],
    ) -> Result<Constant> {
        let text = inside.text.trim();
        let is_splat = text.starts_with('(')
            || text.starts_with('"') && text.len() == "\"0x\"".len() + 4 * part.size();
        let shape = shape::concat(&[if is_splat { &[] } else { shape }, &[2]]);
        if !text.starts_with(['(', '[']) {
            return self.constant(keyword, inside, part, &shape);
        }
        let lists = inside.text.replace('(', "[").replace(')', "]");
        let tensor = literal(Token { text: &lists, ..inside }, part, &shape)?.compacted();
        // The rules must see whether a splat is real.
        Ok(if is_splat { tensor.into() } else { self.held(SlotData::Inline(tensor), part, &shape) })
    }

    fn constant(
        &mut self,
        keyword: &str,
        inside: Token<'a>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Constant> {
        if keyword == "dense_resource" && inside.text.trim() == "__elided__" {
            self.tolerate(inside.range(), "this weight was left out when the model was printed: export it again with its large constants");
            return Ok(self.slot(dtype, shape, SlotData::Elided));
        }
        if keyword == "dense_resource" {
            return self.resource(inside, dtype, shape);
        }
        let data = match inside.text.starts_with('"') {
            true => self.hex(inside, 0, dtype, shape)?,
            false => SlotData::Inline(literal(inside, dtype, shape)?.compacted()),
        };
        Ok(self.held(data, dtype, shape))
    }

    /// The constant of `data`: a literal, or else a slot.
    fn held(&mut self, data: SlotData, dtype: DType, shape: &[usize]) -> Constant {
        match data {
            SlotData::Inline(tensor) if !is_weight(&tensor) => tensor.into(),
            data => self.slot(dtype, shape, data),
        }
    }

    fn resource(&mut self, name: Token<'a>, dtype: DType, shape: &[usize]) -> Result<Constant> {
        let key = unquote(name.text.trim());
        let deferred = std::mem::take(&mut self.deferred);
        let Some((dtype, shape)) = deferred.stored(dtype, shape) else {
            return fail(name.range(), "the `litert.` attributes do not suit the constant's type");
        };
        if let Some(bound) = self.bound(name.range(), &key, dtype, &shape) {
            return bound.map(|constant| deferred.apply(constant));
        }
        let Some(&data) = self.resources.get(key.as_str()) else {
            return self.unbound(name.range(), &key, "");
        };
        self.allow_data_from_text(name.range(), &key)?;
        // MLIR itself never looks into a resource, so `opt` bears with one that does not fit.
        let data =
            self.hex(data, RESOURCE_HEADER, dtype, &shape).unwrap_or_else(|Failure(error)| {
                error.into_iter().for_each(|it| self.tolerate(it.range, it.message));
                SlotData::Elided
            });
        self.scope.resources.insert(self.scope.slots.len() as u32, key.as_str().into());
        Ok(deferred.apply(self.slot(dtype, &shape, data)))
    }

    pub(super) fn slot(&mut self, dtype: DType, shape: &[usize], data: SlotData) -> Constant {
        Constant::new(dtype, shape, Source::Slot(self.add_slot(data)))
    }

    pub(super) fn add_slot(&mut self, data: SlotData) -> Slot {
        let index = self.scope.slots.len() as u32;
        self.scope.slots.push(data);
        Slot { owner: Symbol::Named(self.scope.owner.clone()), index }
    }

    /// Reads `"0x…"`, whose digits ingest may have taken out.
    fn hex(
        &mut self,
        string: Token<'a>,
        skip: usize,
        dtype: DType,
        shape: &[usize],
    ) -> Result<SlotData> {
        let Some(digits) =
            string.text.trim_end().strip_prefix("\"0x").and_then(|it| it.strip_suffix('"'))
        else {
            return fail(string.range(), "expected a string of hex digits that starts with `0x`");
        };
        let start = string.start + TextSize::of("\"0x");
        if let Some(bad) = digits.find(|c: char| !c.is_ascii_hexdigit()) {
            let at = TextRange::empty(start + TextSize::new(bad as u32));
            return fail(at, "expected a hex digit");
        }
        let Ok(mut bytes) = const_hex::decode(digits) else {
            return fail(string.range(), "the data has an odd number of hex digits");
        };
        // A lone byte of booleans holds up to eight of them, and is no splat.
        if let (DType::Bool, &[bits], count @ ..=8) = (dtype, &bytes[..], shape::count(shape)) {
            bytes = (0..count).map(|at| bits >> at & 1).collect();
        }
        let gap = self.skeleton.gap_at(start);
        // The same text may stand for a payload elsewhere.
        self.scope.has_used_context |= digits.is_empty() && gap.is_none();
        let data = match gap {
            Some((index, gap)) => Tensor::check_size(dtype, shape, gap.bytes as usize - skip)
                .map(|()| SlotData::Payload { index, skip, dtype, shape: shape.into() }),
            None => Tensor::from_bytes(dtype, shape, bytes.into_iter().skip(skip).collect())
                .map(|tensor| SlotData::Inline(tensor.compacted())),
        };
        data.or_else(|error| fail(string.range(), error))
    }
}

/// Whether a compacted tensor belongs in a slot, and not in the body.
pub fn is_weight(tensor: &Tensor) -> bool {
    let limit = if tensor.dtype().is_float() { 1 } else { MAX_LITERAL_INTS };
    !tensor.is_splat() && tensor.count() > limit
}

/// Reads `1.0` or `[[1, 2], [3, 4]]`.
fn literal(text: Token<'_>, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    if dtype.is_float() && text.text.contains("0x") {
        // The way through an `f64` would change the bits of a signalling NaN.
        let exact = |text: &str, dtype| {
            let rounded = || Some(Tensor::splat(dtype, &[], float(text, dtype)?));
            Some(hex_float(text, dtype).or_else(rounded)?.stored_bytes().to_vec())
        };
        let bytes = numbers(text, dtype, shape, exact)?.concat();
        Tensor::from_bytes(dtype, shape, bytes.into()).or_else(|error| fail(text.range(), error))
    } else if dtype.is_float() {
        Ok(Tensor::from_floats(dtype, shape, numbers(text, dtype, shape, float)?))
    } else {
        Ok(Tensor::from_ints(dtype, shape, numbers(text, dtype, shape, int)?))
    }
}

fn numbers<T>(
    text: Token<'_>,
    dtype: DType,
    shape: &[usize],
    parse: fn(&str, DType) -> Option<T>,
) -> Result<Vec<T>> {
    let mismatch = || fail(text.range(), format!("these values do not have the shape {shape:?}"));
    // The number of items so far in each open list.
    let (mut counts, mut start) = (Dims::new(), text.start);
    let mut values = Vec::with_capacity(shape::count(shape).min(text.text.len() / 8 + 1));
    let is_list = text.text.trim_start().starts_with('[');
    let mut rest = text.text;
    while !rest.is_empty() {
        let length = rest.bytes().position(|byte| matches!(byte, b'[' | b']' | b','));
        let (item, after) = rest.split_at(length.unwrap_or(rest.len()));
        let (separator, after) = after.split_at(after.len().min(1));
        let number = item.trim();
        if !number.is_empty() {
            let Some(value) = parse(number, dtype) else {
                let at = start + TextSize::of(item) - TextSize::of(item.trim_start());
                return fail(
                    TextRange::at(at, TextSize::of(number)),
                    format!("this is not a value of `{dtype}`"),
                );
            };
            if is_list && counts.len() != shape.len() {
                return mismatch();
            }
            values.push(value);
            counts.last_mut().into_iter().for_each(|count| *count += 1);
        }
        if separator == "[" {
            counts.last_mut().into_iter().for_each(|count| *count += 1);
            counts.push(0);
        } else if separator == "]"
            && counts.pop().is_none_or(|count| shape.get(counts.len()) != Some(&count))
        {
            return mismatch();
        }
        start += TextSize::of(item) + TextSize::of(separator);
        rest = after;
    }
    let count = shape::count(shape);
    let is_whole = counts.is_empty() && (values.len() == count || !is_list && values.len() == 1);
    if is_whole { Ok(values) } else { mismatch() }
}

/// A decimal float, or the bits of one in hex.
pub(super) fn float(text: &str, dtype: DType) -> Option<f64> {
    match text.starts_with("0x") {
        true => hex_float(text, dtype)?.splat_value(),
        false => text.parse().ok().filter(|_| !text.ends_with(char::is_alphabetic)),
    }
}

fn hex_float(text: &str, dtype: DType) -> Option<Tensor> {
    let digits = text.strip_prefix("0x")?;
    let bits = u128::from_str_radix(digits, 16).ok().filter(|bits| bits >> dtype.bits() == 0)?;
    let bytes = bits.to_le_bytes()[..dtype.size()].to_vec();
    Tensor::from_bytes(dtype, &[], bytes.into()).ok()
}

/// An integer that fits the width of `dtype`, whether signed or not.
pub(super) fn int(text: &str, dtype: DType) -> Option<i128> {
    let value = match (text, text.strip_prefix("0x")) {
        ("true", _) => 1,
        ("false", _) => 0,
        (_, Some(digits)) => i128::from_str_radix(digits, 16).ok()?,
        (_, None) => text.parse().ok()?,
    };
    (dtype.int_range().0..1 << dtype.bits()).contains(&value).then_some(value)
}
