//! StableHLO on `!quant.uniform` types, as its quantizers write it.

mod compose;
mod hybrid;
mod movement;

use reknit_passes::import::prepare::quantized_layers;
use reknit_rewrite::{Action, Pass};

pub(crate) static COMPOSE_TYPES: Pass = Pass {
    name: "compose-uniform-quantized-type",
    summary: "Finds the layers that JAX's quantizer spells in plain integers, and quantizes their types.",
    action: Action::Rules(&[compose::RULES]),
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE_QUANTIZED: Pass = Pass {
    name: "uniform-quantized-stablehlo-to-tfl",
    summary: "Replaces quantized StableHLO ops by builtin ops, and leaves the others.",
    // A layer is matched before the ops of its filter and its bias are replaced.
    action: Action::Phases(
        |_, _| {},
        &[&[quantized_layers::RULES, hybrid::RULES], &[movement::RULES]],
    ),
    folds: false,
    ..Pass::PLAIN
};
