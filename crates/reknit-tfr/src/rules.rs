//! The ops of a definition that become constants, or one of their operands.

mod lists;
mod quantized;
mod scalars;
mod tensors;

use reknit_rewrite::Rule;

pub(crate) type Lists = &'static [&'static [Rule]];

pub(crate) const CANONICAL: Lists =
    &[scalars::RULES, lists::RULES, tensors::RULES, quantized::RULES];

/// `tfr-decompose` ends with these, and leaves the tensors that they make to the next pass.
pub(crate) const RANGES: Lists = &[quantized::RANGES];

pub(crate) const ALL: Lists =
    &[scalars::RULES, lists::RULES, tensors::RULES, quantized::RULES, quantized::RANGES];
