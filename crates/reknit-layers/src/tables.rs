//! The tables in which a frontend lists a formula for each of its ops.

use rustc_hash::FxHashMap;

use crate::prelude::*;

/// Declares a file's `TABLE`, of the type `Table` in scope, as rows of `"name" | "other name" => |call| result`.
/// A result is one [`Expr`], or an array or a vector of them.
#[macro_export]
macro_rules! lowerings {
    ($($($name:literal)|+ => |$call:ident| $body:expr,)*) => {
        pub(super) static TABLE: Table = &[$(
            (&[$($name),+], |$call| Ok($crate::tables::Results::into_vec($body))),
        )*];
    };
}

pub type Table<Lowering> = &'static [(&'static [&'static str], Lowering)];

/// The rows of all `tables`, of which no two may be for the same op.
pub fn by_name<Lowering: Copy>(tables: &[Table<Lowering>]) -> FxHashMap<&'static str, Lowering> {
    let mut by_name = FxHashMap::default();
    for (names, lowering) in tables.iter().copied().flatten() {
        for name in *names {
            assert!(by_name.insert(*name, *lowering).is_none(), "`{name}` has two lowerings");
        }
    }
    by_name
}

pub trait Results<'a> {
    fn into_vec(self) -> Vec<Expr<'a>>;
}

impl<'a> Results<'a> for Expr<'a> {
    fn into_vec(self) -> Vec<Expr<'a>> {
        vec![self]
    }
}

impl<'a> Results<'a> for Vec<Expr<'a>> {
    fn into_vec(self) -> Vec<Expr<'a>> {
        self
    }
}

impl<'a, const N: usize> Results<'a> for [Expr<'a>; N] {
    fn into_vec(self) -> Vec<Expr<'a>> {
        self.into()
    }
}
