//! From TensorFlow's dataflow ops to builtin ones.

mod identities;
mod twins;

use reknit_rewrite::{Action, Pass};

use crate::general::canonical;

pub(crate) static CONVERT: Pass = Pass {
    name: "convert-tf",
    summary: "Replaces TensorFlow's ops by LiteRT's builtin ops.",
    action: Action::Rules(&[identities::RULES, twins::RULES, canonical::SHAPES]),
    ..Pass::PLAIN
};
