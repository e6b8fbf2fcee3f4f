//! The quantizer of LiteRT's converter. Its passes annotate, absorb the annotations, and finish.

pub(crate) mod absorb;
pub(crate) mod annotate;
mod audit;
pub(crate) mod dynamic;
pub(crate) mod finish;
mod kernels;
pub(crate) mod marks;
mod recurrent;
pub(crate) mod variables;

use reknit_ir::{Op, tfl};
use reknit_rewrite::{Options, PassOption};

static MODE: PassOption = PassOption {
    name: "qdq-conversion-mode",
    default: "None",
    summary: "`Static`, `Dynamic` or `Strict`, if the model was trained with all its annotations.",
};

/// An option that takes items between commas.
const fn list(name: &'static str, summary: &'static str) -> PassOption {
    PassOption { name, default: "", summary }
}

fn is_listed(options: &Options, list: &PassOption, name: &str) -> bool {
    !name.is_empty() && options.text(list).split(',').any(|it| it == name)
}

/// What a list of `code=value` says of `op`, if that is a custom op.
fn custom_setting<'a>(options: &'a Options, list: &PassOption, op: &Op) -> Option<&'a str> {
    let code = op.view::<tfl::Custom>()?.custom_code;
    let mut settings = options.text(list).split(',').filter_map(|it| it.split_once('='));
    settings.find(|it| it.0 == code).map(|it| it.1)
}
