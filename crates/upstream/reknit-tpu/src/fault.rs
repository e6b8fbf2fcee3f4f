//! Why a pass refuses its input, in the form of MLIR's messages.

use std::fmt::Display;

use reknit_ir::{Body, OpId};
use reknit_rewrite::Editor;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

pub(crate) struct Fault {
    op: Option<OpId>,
    message: String,
}

impl Fault {
    /// `op` must be one of the pass's input.
    pub(crate) fn at(body: &Body, op: OpId, cause: impl Display) -> Fault {
        Fault { op: Some(op), message: format!("'{}' op {cause}", body[op].kind) }
    }

    pub(crate) fn of_function(cause: impl Display) -> Fault {
        Fault { op: None, message: format!("'func.func' op {cause}") }
    }

    pub(crate) fn report(self, editor: &mut Editor<'_>) {
        editor.fail(self.op, self.message);
    }
}

/// Returns a [`Fault`] at an op unless the condition holds.
macro_rules! demand {
    ($condition:expr, $body:expr, $op:expr, $($cause:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::fault::Fault::at($body, $op, format!($($cause)+)));
        }
    }};
}
pub(crate) use demand;
