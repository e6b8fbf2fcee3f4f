//! How attributes lie in the options tables of the flatbuffer.

use reknit_tensor::{DType, Tensor};
use smol_str::{SmolStr, format_smolstr};

use crate::{Attr, AttrCodec, Element, Float, Type};

/// The value of a field.
#[derive(Debug, Clone, PartialEq)]
pub enum Wire {
    Int(i64),
    Float(f32),
    /// A vector, or the bytes of a string.
    List(Tensor),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WireType {
    Scalar(DType),
    List(DType),
}

/// A field of an op's options table, and the ways between it and an attribute.
#[derive(Clone, Copy)]
pub struct Field {
    pub index: u16,
    pub ty: WireType,
    /// What the schema says that a number is when the table leaves it out.
    pub fallback: i64,
    pub wire: fn(&Attr) -> Option<Wire>,
    pub unwire: fn(Wire) -> Option<Attr>,
}

impl Field {
    pub(crate) const fn of<T: Wired>(index: u16) -> Field {
        Field {
            index,
            ty: T::TYPE,
            fallback: 0,
            wire: |attr| T::decode(attr)?.wire(),
            unwire: |wire| T::unwire(wire)?.encode(),
        }
    }

    pub(crate) const fn or(self, fallback: i64) -> Field {
        Field { fallback, ..self }
    }
}

/// An attribute that can be a field.
pub(crate) trait Wired: AttrCodec {
    const TYPE: WireType;

    fn wire(self) -> Option<Wire>;

    fn unwire(wire: Wire) -> Option<Self>;
}

impl<T: Wired> Wired for Option<T> {
    const TYPE: WireType = T::TYPE;

    fn wire(self) -> Option<Wire> {
        self?.wire()
    }

    fn unwire(wire: Wire) -> Option<Self> {
        T::unwire(wire).map(Some)
    }
}

/// Implements [`Wired`] from a closure to the value within the variant of [`Wire`], and one back.
macro_rules! wired {
    ($($ty:ty: $form:ident($dtype:ident) in $variant:ident, $wire:expr, $unwire:expr;)*) => {$(
        impl $crate::wire::Wired for $ty {
            const TYPE: $crate::WireType = $crate::WireType::$form(reknit_tensor::DType::$dtype);

            fn wire(self) -> Option<$crate::Wire> {
                let wire: fn(Self) -> Option<_> = $wire;
                wire(self).map($crate::Wire::$variant)
            }

            fn unwire(wire: $crate::Wire) -> Option<Self> {
                let $crate::Wire::$variant(value) = wire else { return None };
                Some(value).and_then($unwire)
            }
        }
    )*};
}
pub(crate) use wired;

wired! {
    bool: Scalar(U8) in Int, |it| Some(it.into()), |it| Some(it != 0);
    i32: Scalar(I32) in Int, |it| Some(it.into()), |it| it.try_into().ok();
    i64: Scalar(I64) in Int, Some, Some;
    f32: Scalar(F32) in Float, Some, Some;
    Type: Scalar(U8) in Int,
        |it| it.element()?.code().map(i64::from),
        |it| Element::with_code(it.try_into().ok()?).map(Type::Scalar);
    SmolStr: List(U8) in List,
        |it| byte_list(it.as_bytes().to_vec()),
        |it| str::from_utf8(it.stored_bytes()).ok().map(SmolStr::new);
    Blob: List(U8) in List, |it| byte_list(it.0), |it| Some(Blob(it.stored_bytes().to_vec()));
    Vec<i64>: List(I64) in List, |it| Some(int_list(DType::I64, it)), |it| Some(ints(&it));
    Int32s: List(I32) in List,
        |it| it.0.iter().all(|&it| i32::try_from(it).is_ok()).then(|| int_list(DType::I32, it.0)),
        |it| Some(Int32s(ints(&it)));
    Floats: List(F32) in List,
        |it| Some(Tensor::from_floats(DType::F32, &[it.0.len()], it.0)),
        |it| Some(Floats(it.to_floats()));
}

fn byte_list(bytes: Vec<u8>) -> Option<Tensor> {
    Tensor::from_bytes(DType::U8, &[bytes.len()], bytes.into()).ok()
}

fn int_list(dtype: DType, values: Vec<i64>) -> Tensor {
    Tensor::from_ints(dtype, &[values.len()], values.into_iter().map(i128::from).collect())
}

fn ints(list: &Tensor) -> Vec<i64> {
    list.to_ints().into_iter().map(|it| it as i64).collect()
}

/// Bytes that only a kernel understands: `#tfl<const_bytes : "0x…">`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob(pub Vec<u8>);

crate::codec::codec!(
    Blob,
    "`#tfl<const_bytes : \"0x…\">`",
    |attr| {
        let inside = crate::codec::enum_word(attr, "#tfl<const_bytes")?;
        const_hex::decode(inside.split('"').nth(1)?).ok().map(Blob)
    },
    |it| {
        let digits = const_hex::encode_upper_prefixed(it.0);
        Attr::Opaque(format_smolstr!("#tfl<const_bytes : \"{digits}\">"))
    },
);

/// `[1, 2]`, with 32 bits for each in the file.
pub(crate) struct Int32s(Vec<i64>);

crate::codec::codec!(Int32s, "a list of integers", |attr| attr.to_ints().map(Int32s), |it| {
    Attr::Array(it.0.into_iter().map(|it| Attr::Int(it, DType::I64)).collect())
});

/// `[1.0 : f32, 2.0 : f32]`.
pub(crate) struct Floats(Vec<f64>);

crate::codec::codec!(
    Floats,
    "a list of floats",
    |attr| {
        let floats = attr.as_array()?.iter().map(|it| f32::decode(it).map(f64::from));
        floats.collect::<Option<_>>().map(Floats)
    },
    |it| Attr::Array(it.0.into_iter().map(|it| Attr::Float(Float(it), DType::F32)).collect()),
);

/// The schema's `TensorType`, in order, as MLIR spells each.
const ELEMENTS: [&str; 23] = [
    "f32",
    "f16",
    "i32",
    "ui8",
    "i64",
    "!tf_type.string",
    "i1",
    "i16",
    "complex<f32>",
    "i8",
    "f64",
    "complex<f64>",
    "ui64",
    "!tf_type.resource",
    "!tf_type.variant",
    "ui32",
    "ui16",
    "i4",
    "bf16",
    "i2",
    "ui4",
    "f8E4M3FN",
    "f8E5M2",
];

impl Element {
    /// The name of the type in which it is stored, without what a resource or a variant holds.
    pub fn stored_name(&self) -> &str {
        match self {
            Element::Plain(dtype) => dtype.name(),
            Element::Quantized(quantization) => quantization.storage.name(),
            Element::Handle(handle) => handle.kind.name(),
            Element::Opaque(text) => text,
        }
    }

    /// The number in the flatbuffer of the type in which it is stored.
    pub fn code(&self) -> Option<u8> {
        let name = self.stored_name();
        ELEMENTS.iter().position(|&it| it == name).map(|code| code as u8)
    }

    pub fn with_code(code: u8) -> Option<Element> {
        let name = *ELEMENTS.get(usize::from(code))?;
        let handle = || Some(crate::HandleKind::named(name)?.holding(Vec::new()));
        let known = DType::from_name(name).map(Element::Plain).or_else(handle);
        known.or(Some(Element::Opaque(SmolStr::new_static(name))))
    }
}
