//! Typed views of ops, and the [`ops!`] macro that declares a view together with its row.
//!
//! The macro is expanded for some eight hundred ops. What they do alike belongs in the functions here,
//! which are compiled once.

use crate::{Attr, AttrCodec, Op, OpKind, SmolStr, Value};

/// A typed view of some kinds of op.
pub trait OpView: Sized {
    fn accepts(kind: OpKind) -> bool;

    /// Reads an op of an accepted kind; this fails only for one that does not verify.
    fn from_op(op: &Op) -> Option<Self>;
}

pub trait IntoOp {
    /// The op, still without results.
    fn into_op(self) -> Op;
}

/// A field's name without the `r#` that a keyword needs.
pub(crate) const fn attr_name(field: &'static str) -> &'static str {
    match field.as_bytes() {
        [b'r', b'#', ..] => field.split_at(2).1,
        _ => field,
    }
}

/// The op of a view. `attrs` are in the order of the row, and `None` leaves one out.
pub(crate) fn assemble(
    kind: OpKind,
    operands: &[Value],
    rest: &[Value],
    attrs: &mut [Option<Attr>],
) -> Op {
    let attrs = kind.attrs.iter().zip(attrs);
    let attrs =
        attrs.filter_map(|(info, attr)| Some((SmolStr::new_static(info.name), attr.take()?)));
    Op::new(kind, operands.iter().chain(rest).copied(), attrs.collect())
}

pub(crate) fn decode<T: AttrCodec>(attr: Option<&Attr>, default: fn() -> Option<T>) -> Option<T> {
    attr.map_or_else(|| default().or_else(T::absent), T::decode)
}

/// Declares a dialect's ops, a row each:
///
/// ```text
/// /// The summary.
/// View = "dialect.name"(operand, *more) { attribute: Type = default => options_field } .word(…);
/// ```
///
/// A row makes a struct `View`, whose fields are the operands and attributes, and the [`OpInfo`]
/// behind `View::KIND`. The `.word(…)` calls are methods of [`OpInfo`]. After the field,
/// `or 1` gives the schema's default, and `as Type` says how to read an attribute for the file.
macro_rules! ops {
    ($(
        $(#[doc = $doc:literal])+
        $view:ident = $name:literal ($($operand:ident $(,)?)* $(* $rest:ident)?)
        $({ $($attr:ident: $ty:ty $(= $default:expr)? $(=> $field:literal $(or $fallback:literal)? $(as $wired:ty)?)?),* $(,)? })?
        $(.$word:ident($($argument:expr),*))*;
    )*) => {
        pub(in $crate::dialects) static TABLE: &[$crate::OpKind] = &[$($view::KIND),*];

        $(
            $(#[doc = $doc])+
            #[derive(Debug, Clone)]
            pub struct $view {
                $(pub $operand: $crate::Value,)*
                $(pub $rest: $crate::Values,)?
                $($(pub $attr: $ty,)*)?
            }

            impl $view {
                pub const KIND: $crate::OpKind = {
                    static INFO: $crate::OpInfo = $crate::OpInfo {
                        name: $name,
                        summary: concat!($($doc),+).trim_ascii(),
                        operands: &[$(stringify!($operand)),*],
                        is_variadic: !<[&str]>::is_empty(&[$(stringify!($rest))?]),
                        attrs: &[$($({
                            fn decode(attr: Option<&$crate::Attr>) -> Option<$ty> {
                                $crate::table::decode(attr, || $crate::table::ops!(@option $($default)?))
                            }
                            $crate::AttrInfo {
                                name: $crate::table::attr_name(stringify!($attr)),
                                field: $crate::table::ops!(@option $(
                                    $crate::Field::of::<$crate::table::ops!(@first $($wired,)? $ty)>($field)$(.or($fallback))?
                                )?),
                                expected: <$ty as $crate::AttrCodec>::EXPECTED,
                                accepts: |attr| decode(attr).is_some(),
                                default: || $crate::AttrCodec::encode(decode(None)?),
                            }
                        }),*)?],
                        ..$crate::OpInfo::KNOWN
                    }
                    $(.$word($($argument),*))*;
                    $crate::OpKind(&INFO)
                };
            }

            impl $crate::OpView for $view {
                fn accepts(kind: $crate::OpKind) -> bool {
                    kind == Self::KIND
                }

                #[allow(unused_mut, unused_variables)]
                fn from_op(op: &$crate::Op) -> Option<Self> {
                    let mut operands = op.operands.iter().copied();
                    Some($view {
                        $($operand: operands.next()?,)*
                        $($rest: operands.collect(),)?
                        $($($attr: $crate::table::decode(op.attrs.get(const { $crate::table::attr_name(stringify!($attr)) }), || {
                            $crate::table::ops!(@option $($default)?)
                        })?,)*)?
                    })
                }
            }

            impl $crate::IntoOp for $view {
                fn into_op(self) -> $crate::Op {
                    let rest: &[$crate::Value] = $crate::table::ops!(@first_of $(&self.$rest,)? &[]);
                    let attrs = &mut [$($($crate::AttrCodec::encode(self.$attr)),*)?];
                    $crate::table::assemble(Self::KIND, &[$(self.$operand),*], rest, attrs)
                }
            }
        )*
    };
    (@first $first:ty $(, $other:ty)?) => { $first };
    (@first_of $first:expr $(, $other:expr)?) => { $first };
    (@option) => { None };
    (@option $value:expr) => { Some($value) };
}
pub(crate) use ops;
