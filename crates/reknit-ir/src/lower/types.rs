use std::sync::Arc;

use reknit_syntax::{SyntaxKind, TextRange, TextSize, Token};
use reknit_tensor::{DType, Dims, Tensor};

use super::{Cursor, Lowerer, Result, cursor::split, fail};
use crate::{DYNAMIC, Element, HandleKind, QuantType, TensorType, Type};

/// LiteRT's sizes are 32 bits wide; the bound on the count keeps all arithmetic from overflowing.
const MAX_SIZE: usize = i32::MAX as usize;
const MAX_COUNT: usize = 1 << 48;
const MAX_RANK: usize = 64;

impl<'a> Lowerer<'a> {
    pub(crate) fn ty(&mut self, cursor: &mut Cursor<'a>) -> Result<Type> {
        let Some(token) = cursor.peek().filter(|&token| is_type(token)) else {
            return cursor.unexpected("a type");
        };
        cursor.next();
        if let Some((ty, uses)) = self.types.get(token.text) {
            self.alias_uses += uses;
            return Ok(ty.clone());
        }
        let (ty, uses) = self.counted(token.range(), |this| this.new_type(token))?;
        self.types.insert(token.text, (ty.clone(), uses));
        Ok(ty)
    }

    fn new_type(&mut self, token: Token<'a>) -> Result<Type> {
        Ok(match split(token) {
            ("none", _) => Type::None,
            ("tensor", inside) => self.nested(token.range(), |this| this.tensor(inside))?,
            ("!quant.uniform", _) => Type::Scalar(uniform(token)?),
            (name, _) if let Some(kind) = HandleKind::named(name) => {
                let subtypes = self.nested(token.range(), |this| this.subtypes(token))?;
                Type::Scalar(kind.holding(subtypes))
            }
            (name, inside) if name.starts_with("!tfr.") => {
                crate::tfr::spelling(name, inside.text).or_else(|it| fail(token.range(), it))?
            }
            (name, _) if name.starts_with('!') && !token.text.contains(['.', '<']) => {
                self.alias(token, Self::ty)?
            }
            _ => Type::Scalar(
                DType::from_name(token.text)
                    .map_or_else(|| Element::Opaque(token.text.into()), Element::Plain),
            ),
        })
    }

    fn subtypes(&mut self, handle: Token<'a>) -> Result<Vec<Type>> {
        let (mut cursor, mut subtypes) = (Cursor::inside(handle), Vec::new());
        while cursor.peek().is_some() && (subtypes.is_empty() || cursor.eat_text(",")) {
            subtypes.push(self.ty(&mut cursor)?);
        }
        cursor.finish().map(|()| subtypes)
    }

    /// Reads one type, or any number in parentheses.
    pub(crate) fn result_types(&mut self, cursor: &mut Cursor<'a>) -> Result<Vec<Type>> {
        match cursor.at(SyntaxKind::LParen) {
            true => cursor.list(["(", ")"], |cursor| self.ty(cursor)),
            false => Ok(vec![self.ty(cursor)?]),
        }
    }

    /// Reads `(a, b) -> c`.
    pub(crate) fn signature(&mut self, cursor: &mut Cursor<'a>) -> Result<(Vec<Type>, Vec<Type>)> {
        let arguments = cursor.list(["(", ")"], |cursor| self.ty(cursor))?;
        cursor.expect_text("->")?;
        Ok((arguments, self.result_types(cursor)?))
    }

    /// Reads `2x?xf32`, which does not divide into tokens.
    fn tensor(&mut self, inside: Token<'a>) -> Result<Type> {
        let (mut shape, mut rest) = (Some(Dims::new()), inside.text);
        while let Some((size, after)) = rest.split_once('x') {
            match (size.trim(), &mut shape) {
                ("*", Some(sizes)) if sizes.is_empty() => shape = None,
                ("?", Some(sizes)) => sizes.push(DYNAMIC),
                (size, Some(sizes)) if size.starts_with(|c: char| c.is_ascii_digit()) => {
                    let Some(size) = size.parse().ok().filter(|&size| size <= MAX_SIZE) else {
                        return fail(
                            inside.range(),
                            format!("a dimension must be a number up to {MAX_SIZE}"),
                        );
                    };
                    sizes.push(size);
                }
                _ => break,
            }
            rest = after;
        }
        check_size(shape.as_deref().unwrap_or_default(), inside.range())?;
        let mut cursor = Cursor::of_text(rest, inside.range().end() - TextSize::of(rest));
        let Type::Scalar(element) = self.ty(&mut cursor)? else {
            return fail(inside.range(), "a tensor cannot hold this type");
        };
        cursor.finish()?;
        if let (Element::Quantized(quantization), Some(shape)) = (&element, &shape)
            && let Some(axis) = quantization.axis
            && !shape
                .get(axis)
                .is_some_and(|size| [DYNAMIC, quantization.scales.count()].contains(size))
        {
            self.tolerate(
                inside.range(),
                format!("expected one scale for each index along axis {axis}"),
            );
        }
        Ok(Type::Tensor(Arc::new(TensorType { shape, element })))
    }
}

pub(super) fn is_type(token: Token<'_>) -> bool {
    match token.kind {
        SyntaxKind::BangName => true,
        SyntaxKind::Compound => {
            ["tensor", "complex", "tuple", "vector", "memref"].contains(&split(token).0)
        }
        SyntaxKind::Word => {
            let width = ["si", "ui", "i", "bf", "tf", "f"]
                .iter()
                .find_map(|it| token.text.strip_prefix(it));
            let is_width = |width: &str| {
                let digits = width.split_once('E').map_or(width, |(digits, _)| digits);
                digits.parse::<u16>().is_ok()
            };
            matches!(token.text, "none" | "index") || width.is_some_and(is_width)
        }
        _ => false,
    }
}

fn check_size(shape: &[usize], range: TextRange) -> Result<()> {
    let known = shape.iter().filter(|&&size| size != DYNAMIC && size != 0);
    if shape.len() > MAX_RANK {
        fail(range, format!("a tensor may have at most {MAX_RANK} dimensions"))
    } else if known.fold(1usize, |count, &size| count.saturating_mul(size)) > MAX_COUNT {
        fail(range, "a tensor may have at most 2^48 elements")
    } else {
        Ok(())
    }
}

/// Reads `!quant.uniform<…>`. With scales by block, or a width that no tensor has, it is opaque.
fn uniform(token: Token<'_>) -> Result<Element> {
    let inside = split(token).1;
    let error = match quantized(&mut Cursor::inside(token)) {
        Ok(quantization) => return Ok(quantization.into()),
        Err(_) if inside.text.replace(' ', "").contains(":{") => {
            return Ok(Element::Opaque(token.text.into()));
        }
        Err(error) => error,
    };
    let (storage, rest) = inside.text.split_at(inside.text.find([':', '<']).unwrap_or(0));
    let width = storage.trim_start_matches(['u', 'i']).parse::<u8>();
    if !width.is_ok_and(|bits| {
        bits < 32 && DType::from_name(&format!("i{bits}")).is_none() || storage == "u4"
    }) {
        return Err(error);
    }
    // Read with a wide storage type, it is checked and gets its usual spelling.
    let wide =
        quantized(&mut Cursor::of_text(&format!("i32{rest}"), inside.start)).or(Err(error))?;
    let text = crate::print::spelt(&Type::Scalar(wide.into()));
    Ok(Element::Opaque(text.replacen("i32", storage, 1).into()))
}

/// Reads `i8<-127:127>:f32:0, {0.5:1, 0.25}` or `u8:f32, 0.5:128`.
fn quantized(cursor: &mut Cursor<'_>) -> Result<QuantType> {
    let name = |token: Token<'_>| match split(token).0.strip_prefix('u') {
        Some(width) if !width.starts_with('i') => DType::from_name(&format!("ui{width}")),
        _ => DType::from_name(split(token).0),
    };
    let storage = cursor.peek().and_then(|token| Some((token, name(token)?)));
    let Some((token, storage)) = storage.filter(|(_, it)| !it.is_float() && *it != DType::U64)
    else {
        return cursor.unexpected("an integer storage type");
    };
    cursor.next();
    let mut range = QuantType::full_range(storage);
    if token.kind == SyntaxKind::Compound {
        let mut bounds = Cursor::inside(token);
        let low = bounds.number("an integer")?;
        bounds.expect_text(":")?;
        let high = bounds.number("an integer")?;
        if low < range.0 || high > range.1 || low >= high {
            return fail(token.range(), format!("this range does not fit in `{storage}`"));
        }
        range = (low, high);
    }
    cursor.expect_text(":")?;
    let Some(expressed) = cursor.peek().and_then(name).filter(|dtype| dtype.is_float()) else {
        return cursor.unexpected("a float type");
    };
    cursor.next();
    let axis = cursor.eat_text(":").then(|| cursor.number("an axis")).transpose()?;
    cursor.expect_text(",")?;
    let pair = |cursor: &mut Cursor<'_>| {
        let at = cursor.here();
        let scale: f64 = cursor.number("a scale")?;
        if !(scale > 0.0 && scale.is_finite()) {
            return fail(at, "a scale must be positive and finite");
        }
        let zero_point =
            cursor.eat_text(":").then(|| cursor.number::<i64>("a zero point")).transpose()?;
        Ok((scale, i128::from(zero_point.unwrap_or(0))))
    };
    let pairs = if axis.is_some() { cursor.list(["{", "}"], pair)? } else { vec![pair(cursor)?] };
    cursor.finish()?;
    let shape: Dims = axis.map(|_| pairs.len()).into_iter().collect();
    let (scales, zero_points) = pairs.into_iter().unzip();
    Ok(QuantType {
        storage,
        expressed,
        range,
        axis,
        scales: Tensor::from_floats(DType::F64, &shape, scales).into(),
        zero_points: Tensor::from_ints(DType::I64, &shape, zero_points).into(),
    })
}
