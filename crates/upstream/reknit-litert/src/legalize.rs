//! From StableHLO to builtin ops, as LiteRT's converter spells them. Most rules are `convert-hlo`'s.

mod verbatim;

use reknit_passes::{
    import::stablehlo::{
        IDIOMS, bits, control, convolution, custom, dynamic_sizes, elementwise, gather, movement,
        pooling, reduce, scatter, sort,
    },
    optimize::functions,
    prelude::hlo,
};
use reknit_rewrite::{Action, Legality, Pass};

pub(crate) static LEGALIZE_HLO: Pass = Pass {
    name: "tfl-legalize-hlo",
    summary: "The part of `convert-hlo` that LiteRT's converter has, in that tool's spelling.",
    action: Action::Phases(
        |_, _| {},
        &[
            IDIOMS,
            &[verbatim::BROADCASTS, reduce::RULES, pooling::RULES, sort::RULES, scatter::RULES],
            &[
                verbatim::RULES,
                elementwise::RULES,
                bits::SHIFTS,
                movement::RULES,
                dynamic_sizes::RULES,
                gather::RULES,
                convolution::RULES,
                control::RULES,
                custom::RULES,
            ],
        ],
    ),
    folds: false,
    is_verbatim: true,
    legality: Legality {
        keeps: |_, op, _| op.view::<hlo::Compare>().is_some_and(|compare| compare.is_total()),
        ..Legality::USUAL
    },
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE_CHLO: Pass = Pass {
    name: "tfl-legalize-chlo",
    summary: "Replaces GELU's formula and `top_k` by builtin ops, and leaves the rest.",
    action: Action::Rules(&[custom::ERF, functions::RULES, sort::TOP_K]),
    ..Pass::PLAIN
};
