//! From StableHLO to builtin ops, as LiteRT's converter spells them. Most rules are `convert-hlo`'s.

mod verbatim;

use reknit_passes::{
    import::stablehlo::{
        IDIOMS, bits, control, convolution, custom, dot, dynamic_sizes, elementwise, gather,
        movement, pooling, reduce, scatter, sort,
    },
    kernels::rank,
    optimize::functions,
};
use reknit_rewrite::{Action, Pass};

pub(crate) static LEGALIZE_HLO: Pass = Pass {
    name: "tfl-legalize-hlo",
    summary: "The part of `convert-hlo` that LiteRT's converter has, in that tool's spelling.",
    action: Action::Phases(
        |_, _| {},
        &[
            IDIOMS,
            &[
                dynamic_sizes::BROADCASTS,
                reduce::RULES,
                pooling::RULES,
                sort::RULES,
                scatter::RULES,
            ],
            &[
                verbatim::RULES,
                elementwise::RULES,
                bits::SHIFTS,
                movement::RULES,
                dynamic_sizes::RULES,
                gather::RULES,
                dot::RULES,
                convolution::RULES,
                control::RULES,
                custom::RULES,
                rank::RULES,
            ],
        ],
    ),
    folds: false,
    is_verbatim: true,
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE_CHLO: Pass = Pass {
    name: "tfl-legalize-chlo",
    summary: "Replaces GELU's formula and `top_k` by builtin ops, and leaves the rest.",
    action: Action::Rules(&[custom::ERF, functions::RULES, sort::TOP_K]),
    ..Pass::PLAIN
};
