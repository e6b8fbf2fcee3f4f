//! From TensorFlow's dataflow ops to builtin ones, in the two passes of LiteRT's converter. They share
//! most rules with `convert-tf`, and add those in `staged`, that only lead from the first to the second.

mod annotations;
mod convolution;
mod staged;

use reknit_ir::{Attr, Body};
use reknit_passes::{
    cleanup::canonical,
    import::tensorflow::{
        self, formulas, identities, indexing, normalization, pooling, products, slices, twins,
    },
    prelude::*,
};
use reknit_rewrite::{Action, Editor, Env, Legality, Options, Pass, PassOption};

static FORMAT: PassOption = PassOption {
    name: "force-data-format",
    default: "NHWC",
    summary: "The layout to give the ops; any other than `NHWC` changes nothing.",
};

static CHECK_KERNELS: PassOption = PassOption {
    name: "run-tfl-runtime-verification",
    default: "true",
    summary: "Keeps an op if `tfl-runtime-verify` would refuse its replacement.",
};

static KEEP_ASSERTS: PassOption = PassOption::flag("preserve-assert-op", "Keeps `tf.Assert`.");

pub(crate) static PREPARE: Pass = Pass {
    name: "tfl-prepare-tf",
    summary: "Takes batch norms and slices apart, converts convolutions, and marks fake quantization.",
    action: Action::Phases(
        |_, _| {},
        &[
            &[identities::RULES, annotations::UNWRAPPING],
            &[annotations::SPREADING],
            &[annotations::RULES, convolution::DILATIONS],
            &[
                canonical::SHAPES,
                annotations::HOISTING,
                convolution::STAGED,
                tensorflow::convolution::REWRITES,
                normalization::RULES,
                slices::RULES,
                staged::PREPARING,
            ],
        ],
    ),
    options: &[&convolution::ALLOW_HALVES, &annotations::USE_BITS],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE: Pass = Pass {
    name: "tfl-legalize-tf",
    summary: "The rest of `convert-tf` that LiteRT's converter has, in that tool's spelling.",
    action: Action::Both(
        drop_asserts,
        &[
            staged::LEGALIZING,
            annotations::REPLACING,
            tensorflow::convolution::VOLUMES,
            pooling::RULES,
            formulas::RULES,
            products::RECURRENT,
            indexing::RULES,
            twins::RULES,
        ],
    ),
    options: &[&KEEP_ASSERTS, &CHECK_KERNELS],
    steps: &[identities::DROP],
    is_lossy: true,
    folds: false,
    is_verbatim: true,
    legality: Legality { keeps: has_no_conversion, check: check_kernel },
    ..Pass::PLAIN
};

fn drop_asserts(editor: &mut Editor<'_>, env: &dyn Env) {
    if !env.options().flag(&KEEP_ASSERTS) {
        identities::drop_asserts(editor, env);
    }
}

/// Whether `op` is one that `build` converts, and LiteRT's converter does not.
fn has_no_conversion(body: &Body, op: &Op, _: &Options) -> bool {
    if op.kind == tf::Conv2dBackpropInput::KIND {
        let dilations = op.attrs.get("dilations").and_then(Attr::to_ints);
        return dilations.into_iter().flatten().any(|dilation| dilation > 1);
    }
    if op.view::<formulas::Function>().is_some() && op.kind.twin.is_none() {
        // Only `build` goes on to widen types.
        return !matches!(body[op.operands[0]].dtype(), Some(DType::F32 | DType::F16 | DType::I32));
    }
    [tf::MaxPool3d::KIND, tf::AvgPool3d::KIND].contains(&op.kind)
}

fn check_kernel(body: &Body, op: &Op, options: &Options) -> reknit_tensor::Result<()> {
    if options.flag(&CHECK_KERNELS) { reknit_ir::verify_for_runtime(body, op) } else { Ok(()) }
}

pub(crate) static IDENTIFY_DILATION: Pass = Pass {
    name: "tfl-identify-dilated-conv",
    summary: "Makes a dilated convolution of the ops that TensorFlow spells it with.",
    action: Action::Rules(&[convolution::DILATIONS]),
    ..Pass::PLAIN
};

pub(crate) static OPTIMIZE_LAYOUT: Pass = Pass {
    name: "tf-layout-optimization",
    summary: "Puts the channels of TensorFlow's convolutions and pools last.",
    action: Action::Rules(&[tensorflow::convolution::LAYOUTS]),
    options: &[&FORMAT],
    legality: Legality {
        keeps: |_, _, options| options.text(&FORMAT) != "NHWC",
        ..Legality::USUAL
    },
    ..Pass::PLAIN
};
