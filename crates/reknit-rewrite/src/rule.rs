//! What a rule is: a plain function from a [`Cx`] and a matched op to the values that replace it.
//!
//! A rule that gives up must say how. `?` and [`guard!`](crate::guard) leave silently, and
//! [`require!`](crate::require) leaves with a reason, which is all that `explain` has to show.

use reknit_ir::{OpId, OpKind, OpView, Value, Values};

use crate::{Cx, Match};

/// Why a rule did not fire.
#[derive(Debug)]
pub enum Miss {
    /// The ops are not of the rule's shape; nothing is said.
    NoMatch,
    /// The ops are of the rule's shape, but something forbids the rewrite. The user sees why.
    Blocked(String),
}

/// The result of a part of a rule, which may make the whole rule give up.
pub type Attempt<T> = Result<T, Miss>;

/// The values that take the place of the matched op's results.
pub struct Replacement(pub Values);

pub type Rewrite = Attempt<Replacement>;

pub fn replace(value: Value) -> Rewrite {
    Ok(Replacement(Values::from_elem(value, 1)))
}

impl From<reknit_tensor::Error> for Miss {
    fn from(error: reknit_tensor::Error) -> Miss {
        Miss::Blocked(error.0)
    }
}

/// The name of a rule's function, which users see with dashes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleName(pub &'static str);

impl std::fmt::Display for RuleName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.replace('_', "-"))
    }
}

/// A function `fn(&Cx, Match<View>) -> Rewrite`, with its view erased. See [`rules!`].
pub struct Rule {
    pub name: RuleName,
    pub accepts: fn(OpKind) -> bool,
    pub apply: fn(&Cx<'_>, OpId) -> Rewrite,
}

impl Rule {
    #[doc(hidden)]
    pub const fn root_of<V: OpView>(_: fn(&Cx<'_>, Match<V>) -> Rewrite) -> fn(OpKind) -> bool {
        V::accepts
    }
}

/// A list of rules, from the names of their functions. On each op they are tried in this order.
#[macro_export]
macro_rules! rules {
    ($($function:ident),* $(,)?) => {
        &[$($crate::Rule {
            name: $crate::RuleName(stringify!($function)),
            accepts: $crate::Rule::root_of($function),
            apply: |cx, op| $function(cx, cx.op(op)?),
        }),*]
    };
}

/// Leaves a rule silently unless the condition holds: the ops are not of its shape.
#[macro_export]
macro_rules! guard {
    ($condition:expr) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Miss::NoMatch);
        }
    };
}

/// Blocks a rule, with a reason for the user, unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::blocked!($($reason)+));
        }
    }};
}

/// The [`Miss`] of a blocked rule.
#[macro_export]
macro_rules! blocked {
    ($($reason:tt)+) => {
        $crate::Miss::Blocked(format!($($reason)+))
    };
}
