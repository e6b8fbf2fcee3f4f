//! ONNX, the ops of an `.onnx` file.
//!
//! The dialect is open: any `onnx.NAME` is a pure op without a row of its own, and one of another domain
//! is `onnx.DOMAIN.NAME`. It has the operands and attributes of its node, and its graphs as regions. An
//! operand that is left out has the type `none`.
//!
//! A file need not tell the types of its values, so results are [pending](crate::Type::pending) until
//! their op is lowered.

use crate::{OpInfo, table::ops};

pub const PREFIX: &str = "onnx.";
/// The attribute with the version of the operator set that an op is from.
pub const OPSET: &str = "reknit.opset";
/// The attribute of an op that has an operand of 4-bit integers, which are read as bytes.
pub const HAS_NIBBLES: &str = "reknit.four_bits";

/// The row of every op of the dialect but those below.
pub(crate) const OPEN_ROW: OpInfo =
    OpInfo { summary: "An op of ONNX.", ..OpInfo::KNOWN.any_results().any_regions() };

ops! {
    /// Ends a graph within an op.
    Yield = "onnx.yield"(*values) .terminator();
}
