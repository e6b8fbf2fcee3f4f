//! The passes that put a `quantize` and a `dequantize` after values, and leave all ops in floats.

use reknit_ir::{Body, OpId, Traits};
use reknit_passes::{
    cleanup::canonical::respell_constant, optimize::quantize_casts::CANCEL, prelude::*,
};
use reknit_rewrite::{Action, Editor, Env, Options, Pass, PassOption, RuleName};

use super::{
    MODE,
    absorb::skip_rounding,
    kernels::{self, CASTS, VOLATILE},
    list, recurrent,
};
use crate::propagation::{
    Casts, Demands, Filter, Format, Grid, MAKE_SIGNED, PROPAGATE, Propagation, Sharing, after,
    is_float, statistics,
};

pub(crate) static PREPARE: Pass = Pass {
    name: "tfl-prepare-quantize",
    summary: "Annotates each value whose scale follows from a range, a constant or its neighbours.",
    action: Action::Sequence(&[
        Action::Both(settle_inputs, &[rules![respell_constant]]),
        Action::Both(annotate_ranges, &[]),
        Action::Custom(propagate),
    ]),
    options: &[
        &ALLOWLIST,
        &SIGNED,
        &BITS,
        &CALIBRATED,
        &F32_SCALES,
        &PER_TENSOR,
        &PER_TENSOR_DENSE,
        &KEEPS_INPUTS,
        &MODE,
    ],
    steps: &[statistics::DROP, statistics::ANNOTATE, MAKE_SIGNED, ASSUME_RANGE, PROPAGATE],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static PROPAGATE_SCALES: Pass = Pass {
    name: "tfl-propagate-qsv",
    summary: "Annotates the values that must have the scale of an annotated neighbour.",
    action: Action::Sequence(&[
        Action::Rules(&[CANCEL]),
        Action::Both(share_scales, &[rules![skip_rounding]]),
    ]),
    steps: &[PROPAGATE],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static QUANTIZE_BIASES: Pass = Pass {
    name: "tfl-bias-quantizer",
    summary: "Annotates the bias of each layer whose input and weights are annotated.",
    action: Action::Custom(|editor, _| annotate_biases(editor, PROPAGATED)),
    steps: &[PROPAGATE],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static ASSUME_RANGES: Pass = Pass {
    name: "tfl-default-quant",
    summary: "Annotates every float that has no annotation, with one range for all.",
    action: Action::Custom(assume_ranges),
    options: &[&DEFAULT_MIN, &DEFAULT_MAX, &DEFAULT_SIGNED],
    steps: &[ASSUME_RANGE, PROPAGATE],
    is_lossy: true,
    ..Pass::PLAIN
};

static ALLOWLIST: PassOption =
    list("quantize-allowlist", "The functions whose float arguments get the range 0 to 255.");
static SIGNED: PassOption = PassOption::flag("quantize-signed", "Makes signed types.");
static BITS: PassOption = PassOption {
    name: "activation-number-of-bits",
    default: "8",
    summary: "The width of activations: 8 or 16.",
};
static CALIBRATED: PassOption = PassOption::flag(
    "post-training-quantize",
    "Takes the `stats` ops for the ranges of every value.",
);
static F32_SCALES: PassOption =
    PassOption::flag("legacy-float-scale", "Works scales out in `f32`.");
static PER_TENSOR: PassOption =
    PassOption::flag("disable-per-channel", "Gives each filter one scale.");
static PER_TENSOR_DENSE: PassOption = PassOption::flag(
    "disable-per-channel-for-dense-layers",
    "Gives each dense layer's filter one scale.",
);
static KEEPS_INPUTS: PassOption = PassOption::flag(
    "disable-set-input-nodes-quantization-params",
    "Assumes no range for any argument.",
);
static DEFAULT_MIN: PassOption =
    PassOption { name: "default-min", default: "-1.0", summary: "The least value of the range." };
static DEFAULT_MAX: PassOption =
    PassOption { name: "default-max", default: "1.0", summary: "The greatest value of the range." };
static DEFAULT_SIGNED: PassOption = PassOption::flag("is-signed", SIGNED.summary);

/// A float of which nothing is known → `dequantize(quantize(x))`, on the range of an option.
const ASSUME_RANGE: RuleName = RuleName("assume_range");

const PROPAGATED: Casts = Casts { mark: Some("propagated"), ..CASTS };

const INSERTED: Casts = Casts { mark: Some(VOLATILE), ..CASTS };

fn activations(options: &Options) -> Format {
    let bits = if options.int(&BITS) == 16 { 16 } else { 8 };
    let (is_signed, has_f32_scales) = (options.flag(&SIGNED), options.flag(&F32_SCALES));
    Format { bits, is_signed, is_narrow: false, has_f32_scales }
}

/// Decides which of the function's ranges count, and what is assumed where it has none.
fn settle_inputs(editor: &mut Editor<'_>, env: &dyn Env) {
    let (options, format) = (env.options(), activations(env.options()));
    if options.int(&BITS) != i64::from(format.bits) {
        editor.fail(OpId::new(0), format!("`{}` must be 8 or 16", BITS.name));
    } else if options.flag(&CALIBRATED) {
        statistics::drop_redundant(editor, CASTS, &|body, op| kernels::demands(body, op, format));
    } else if !options.flag(&KEEPS_INPUTS)
        && env.header().is_some_and(|it| super::is_listed(options, &ALLOWLIST, &it.name))
    {
        assume_bytes(editor, format);
    }
}

fn annotate_ranges(editor: &mut Editor<'_>, env: &dyn Env) {
    let format = activations(env.options());
    for id in editor.body().walk(Body::ENTRY) {
        let op = &editor.body()[id];
        if op.kind != CASTS.quantize {
            continue;
        }
        // What the function came with counts as the model's own.
        if op.attrs.get(VOLATILE).is_some() {
            editor.set_attrs(id, op.attrs.iter().filter(|it| it.0 != VOLATILE).cloned().collect());
        }
        if format.is_signed {
            CASTS.make_signed(editor, id);
        }
    }
    if env.options().flag(&CALIBRATED) {
        recurrent::annotate(editor, env, format);
    }
    statistics::annotate(editor, env, INSERTED, format);
}

fn has_own_annotations(editor: &Editor<'_>) -> bool {
    let body = editor.body();
    let is_inserted = |op: OpId| body[op].attrs.get(VOLATILE).is_some();
    body.walk(Body::ENTRY).into_iter().any(|op| match body[op].kind {
        kind if kind == CASTS.dequantize => {
            !editor.uses().def(body[op].operands[0]).is_some_and(is_inserted)
        }
        kind => kind == CASTS.quantize && !is_inserted(op),
    })
}

fn propagate(editor: &mut Editor<'_>, env: &dyn Env) {
    let (options, format) = (env.options(), activations(env.options()));
    let infers_ranges = options.flag(&CALIBRATED)
        || format.is_signed
        || !options.text(&ALLOWLIST).is_empty()
        || has_own_annotations(editor);
    CASTS.return_rounded(editor);
    follow_channels(editor, CASTS);

    // A model that was trained with its annotations has all that it should have.
    let fixes_ranges = infers_ranges && options.text(&MODE) == MODE.default;
    let demands = |body: &Body, op: &Op| {
        let demands = kernels::demands(body, op, format)?;
        let is_whole = options.flag(&PER_TENSOR)
            || options.flag(&PER_TENSOR_DENSE) && op.kind == tfl::FullyConnected::KIND;
        let filter = demands.filter.map(|it| Filter { axis: it.axis.filter(|_| !is_whole), ..it });
        Some(Demands { filter, fixed: demands.fixed.clone().filter(|_| fixes_ranges), ..demands })
    };
    let weights = infers_ranges.then_some(Format { bits: 8, ..format });
    let has_f32_scales = format.has_f32_scales;
    Propagation { casts: INSERTED, demands: &demands, weights, has_f32_scales }.run(editor, env);
}

fn share_scales(editor: &mut Editor<'_>, env: &dyn Env) {
    follow_channels(editor, PROPAGATED);
    let demands = |body: &Body, op: &Op| {
        let Demands { sharing, keeps_axes, .. } = kernels::demands(body, op, Format::signed(8))?;
        let sharing = if sharing == Sharing::None { sharing } else { Sharing::Always };
        Some(Demands { sharing, keeps_axes, ..Demands::default() })
    };
    Propagation { casts: PROPAGATED, demands: &demands, weights: None, has_f32_scales: false }
        .run(editor, env);
}

fn is_bare(editor: &Editor<'_>, value: Value) -> bool {
    is_float(&editor.body()[value]) && CASTS.sole_quantize(editor, value).is_none()
}

/// Annotates the arguments as the pixels of an image.
fn assume_bytes(editor: &mut Editor<'_>, format: Format) {
    let grid = format.spanning([(0.0, 255.0)], None);
    for argument in editor.body().arguments(Body::ENTRY).to_vec().into_iter().rev() {
        if is_bare(editor, argument) {
            CASTS.annotate(editor, ASSUME_RANGE, argument, &grid);
        }
    }
}

/// Annotates each transpose and reshape of a value that has a scale for each channel.
fn follow_channels(editor: &mut Editor<'_>, casts: Casts) {
    for id in editor.body().walk(Body::ENTRY) {
        if let Some(grid) = moved_grid(editor, &editor.body()[id]) {
            casts.annotate(editor, PROPAGATE, editor.body()[id].results[0], &grid);
        }
    }
}

fn moved_grid(editor: &Editor<'_>, op: &Op) -> Option<Grid> {
    [tfl::Transpose::KIND, tfl::Reshape::KIND].contains(&op.kind).then_some(())?;
    let (body, result) = (editor.body(), Some(op.results[0]).filter(|&it| is_bare(editor, it))?);
    let grid = Grid::of(&body[CASTS.source(editor, op.operands[0])?])?;
    let axis = if op.kind == tfl::Transpose::KIND {
        let order = editor.constant(op.operands[1])?.to_ints()?;
        shape::axes(&order, order.len())?.iter().position(|&it| Some(it) == grid.axis)?
    } else {
        let (old, new) = (body[op.operands[0]].static_shape()?, body[result].static_shape()?);
        let (before, size) = (count(old.get(..grid.axis?)?), *old.get(grid.axis?)?);
        (0..new.len()).rfind(|&at| (count(&new[..at]), new[at]) == (before, size))?
    };
    Some(Grid { axis: Some(axis), ..grid })
}

/// Gives each layer its own annotation of its bias.
fn annotate_biases(editor: &mut Editor<'_>, casts: Casts) {
    for id in editor.body().walk(Body::ENTRY).into_iter().rev() {
        for bias in kernels::biases(editor.body(), &editor.body()[id]) {
            let (body, operands) = (editor.body(), &editor.body()[id].operands);
            let value = operands[bias.operand];
            let factor = |&at: &usize| Grid::of(&body[CASTS.source(editor, operands[at])?]);
            if let Some(factors) = bias.factors.iter().map(factor).collect::<Option<Vec<_>>>()
                && let Some(grid) = Grid::of_bias(&factors, bias.factor, &body[value])
                && let (None, Some(anchor)) = (CASTS.source(editor, value), after(editor, value))
            {
                casts.round(editor, PROPAGATE, (value, &grid), anchor, &[(id, bias.operand)]);
            }
        }
    }
}

fn assume_ranges(editor: &mut Editor<'_>, env: &dyn Env) {
    let options = env.options();
    let ends = [&DEFAULT_MIN, &DEFAULT_MAX].map(|it| options.text(it).parse::<f64>());
    let range = match ends {
        [Ok(min), Ok(max)] if min < max && (max - min).is_finite() => (min, max),
        _ => {
            let message = "`default-min` and `default-max` must be numbers, the first the lesser";
            return editor.fail(OpId::new(0), message.to_owned());
        }
    };
    let format = Format { is_signed: options.flag(&DEFAULT_SIGNED), ..Format::signed(8) };
    let (body, grid) = (editor.body(), format.spanning([range], None));
    let foreign: Vec<OpId> = (body.walk(Body::ENTRY).into_iter())
        .filter(|&op| body[op].kind == tfl::CustomTf::KIND)
        .flat_map(|op| editor.nested_ops(op))
        .collect();
    let ops =
        body.walk(Body::ENTRY).into_iter().filter(|op| !foreign.contains(op)).map(|op| &body[op]);
    let ops = ops.filter(|op| op.kind.is(Traits::CONSTANT) || kernels::is_quantizable(op));
    let is_bias = |value: Value| {
        let is_bias = |(user, at): (OpId, usize)| {
            kernels::biases(body, &body[user]).iter().any(|it| it.operand == at)
        };
        editor.operand_uses(value).into_iter().any(is_bias)
    };
    let values = body.arguments(Body::ENTRY).iter().chain(ops.flat_map(|op| &op.results));
    let values = values.copied().filter(|&it| body[it].dtype() == Some(DType::F32));
    for value in values.filter(|&it| is_bare(editor, it) && !is_bias(it)).collect::<Vec<_>>() {
        CASTS.annotate(editor, ASSUME_RANGE, value, &grid);
    }
    annotate_biases(editor, CASTS);
}
