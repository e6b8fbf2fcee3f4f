//! ATen, the ops of a graph from `torch.export`.
//!
//! The dialect is open: PyTorch has thousands of ops, and a file names each argument of each, so any
//! `aten.NAME` is a pure op without a row of its own. Its attributes are its arguments, by PyTorch's
//! names. Where an argument is a tensor or a size that is known only at run time, the attribute names
//! an operand, as `"%0"` does. An argument that is `None` is left out.
//!
//! A complex tensor is a tensor of floats with a last axis of two, and its argument is
//! `{complex = "%0"}`.

use smol_str::{SmolStr, format_smolstr};

use crate::{Attr, OpInfo, table::ops};

pub const PREFIX: &str = "aten.";
/// The key that marks an operand as complex.
pub const COMPLEX: &str = "complex";
/// The attribute of an op whose float results are complex.
pub const COMPLEX_RESULTS: &str = "complex_results";

/// The row of every op of the dialect but those below.
pub(crate) const OPEN_ROW: OpInfo =
    OpInfo { summary: "An op of PyTorch.", ..OpInfo::KNOWN.any_results() };

ops! {
    /// Stands for an op of PyTorch that cannot be converted, whether or not its results are used.
    Refused = "aten.refused"() { reason: SmolStr } .has_effects().any_results();
}

/// The argument that is the operand at `index`.
pub fn operand_reference(index: usize) -> Attr {
    Attr::Str(format_smolstr!("%{index}"))
}

/// The index of the operand that `argument` is.
pub fn referenced_operand(argument: &Attr) -> Option<usize> {
    argument.as_str()?.strip_prefix('%')?.parse().ok()
}
