//! How Rust types stand for attributes in the typed views of ops.

use reknit_tensor::{DType, Dims};
use smol_str::{SmolStr, format_smolstr};

use crate::{Attr, Attrs, Constant, Float, Symbol, Type};

pub trait AttrCodec: Sized {
    /// What the attribute must be, to finish "failed to satisfy constraint: …".
    const EXPECTED: &str;

    fn decode(attr: &Attr) -> Option<Self>;

    /// The attribute, or none to leave it out.
    fn encode(self) -> Option<Attr>;

    /// The value of an attribute that is left out, if that is allowed.
    fn absent() -> Option<Self> {
        None
    }
}

impl<T: AttrCodec> AttrCodec for Option<T> {
    const EXPECTED: &str = T::EXPECTED;

    fn decode(attr: &Attr) -> Option<Self> {
        T::decode(attr).map(Some)
    }

    fn encode(self) -> Option<Attr> {
        self?.encode()
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

/// Implements [`AttrCodec`] from a closure each way.
macro_rules! codec {
    ($ty:ty, $expected:literal, $decode:expr, $encode:expr $(,)?) => {
        impl $crate::AttrCodec for $ty {
            const EXPECTED: &str = $expected;

            fn decode(attr: &$crate::Attr) -> Option<Self> {
                let decode: fn(&$crate::Attr) -> Option<Self> = $decode;
                decode(attr)
            }

            fn encode(self) -> Option<$crate::Attr> {
                let encode: fn(Self) -> $crate::Attr = $encode;
                Some(encode(self))
            }
        }
    };
}
pub(crate) use codec;

/// Declares an enum that is a number in the flatbuffer. In MLIR it is a string, or with
/// `in "#dialect<name"` the word in such an attribute.
macro_rules! string_enum {
    (@expected $first:literal $($other:literal)*) => {
        concat!("string attribute whose value is ", $first $(, ", or ", $other)*)
    };
    ($(#[$doc:meta])* $name:ident $(in $opening:literal)? { $($case:ident = $code:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name {
            $($case = $code,)*
        }

        impl $crate::AttrCodec for $name {
            const EXPECTED: &str = $crate::codec::string_enum!(@expected $($text)*);

            fn decode(attr: &$crate::Attr) -> Option<Self> {
                match $crate::codec::enum_word(attr, concat!($($opening)?))? {
                    $($text => Some($name::$case),)*
                    _ => None,
                }
            }

            fn encode(self) -> Option<$crate::Attr> {
                Some($crate::codec::enum_attr(self.name(), concat!($($opening)?)))
            }
        }

        $crate::wire::wired! {
            $name: Scalar(U8) in Int,
                |it| Some(it as i64),
                |code| [$($name::$case),*].into_iter().find(|&it| it as i64 == code);
        }

        impl $name {
            pub fn name(self) -> &'static str {
                match self {
                    $($name::$case => $text,)*
                }
            }
        }
    };
}
pub(crate) use string_enum;

pub(crate) fn enum_word<'a>(attr: &'a Attr, opening: &str) -> Option<&'a str> {
    match attr {
        Attr::Str(word) if opening.is_empty() => Some(word),
        Attr::Opaque(text) => Some(text.strip_prefix(opening)?.strip_suffix('>')?.trim()),
        _ => None,
    }
}

pub(crate) fn enum_attr(word: &'static str, opening: &str) -> Attr {
    match opening {
        "" => Attr::Str(SmolStr::new_static(word)),
        _ => Attr::Opaque(format_smolstr!("{opening} {word}>")),
    }
}

macro_rules! variant_codecs {
    ($($ty:ty = $variant:ident $expected:literal,)*) => {$(
        codec!($ty, $expected, |attr| match attr {
            Attr::$variant(value) => Some(value.clone()),
            _ => None,
        }, Attr::$variant);
    )*};
}

variant_codecs! {
    Type = Type "a type",
    Symbol = Symbol "a function's name",
    Attrs = Dict "a dictionary",
    Constant = Elements "a dense tensor of numbers",
}

// A string that is not UTF-8, such as a call's `config_proto`, keeps its bytes in the op itself.
codec!(
    SmolStr,
    "a string",
    |attr| match attr {
        Attr::Str(text) => Some(text.clone()),
        Attr::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into()),
        _ => None,
    },
    Attr::Str,
);
codec!(Attr, "an attribute", |attr| Some(attr.clone()), |attr| attr);
codec!(bool, "bool attribute", |attr| Some(attr.to_int()? != 0), Attr::Bool);
codec!(i32, "32-bit signless integer attribute", |attr| attr.to_int()?.try_into().ok(), |value| {
    Attr::Int(value.into(), DType::I32)
},);
codec!(i64, "64-bit signless integer attribute", Attr::to_int, |value| Attr::Int(
    value,
    DType::I64
));
codec!(usize, "an integer that is not negative", |attr| attr.to_int()?.try_into().ok(), |value| {
    Attr::Int(value as i64, DType::I64)
},);
codec!(
    f32,
    "32-bit float attribute",
    |attr| match attr {
        Attr::Float(value, _) => Some(value.0 as f32),
        _ => None,
    },
    |value| Attr::Float(Float(value.into()), DType::F32),
);
codec!(Vec<i64>, "a list of integers", Attr::to_ints, |values| Attr::Ints(
    values.into(),
    DType::I64
));
codec!(
    Dims,
    "a list of integers that are not negative",
    |attr| attr.to_ints()?.into_iter().map(|value| value.try_into().ok()).collect(),
    |dims| Attr::Ints(dims.iter().map(|&value| value as i64).collect(), DType::I64),
);
