//! Dynamic-range quantization, which annotates the weights alone.

use reknit_ir::{Attr, Body, OpId, Traits};
use reknit_passes::{cleanup::canonical::respell_constant, prelude::*};
use reknit_rewrite::{Action, Editor, Env, Options, Pass, PassOption, RuleName};
use reknit_tensor::Tensor;

use super::{
    custom_setting,
    kernels::{self, CASTS},
    list,
};
use crate::propagation::{Format, Grid, floats, statistics};

pub(crate) static PREPARE: Pass = Pass {
    name: "tfl-prepare-quantize-dynamic-range",
    summary: "Annotates large weights with 8-bit types, or stores all constants in `f16`.",
    action: Action::Sequence(&[
        Action::Both(drop_statistics, &[rules![respell_constant]]),
        Action::Custom(annotate_weights),
    ]),
    options: &[&PER_CHANNEL, &PER_CHANNEL_DENSE, &MIN_ELEMENTS, &FLOAT16, &CUSTOM_WEIGHTS],
    steps: &[statistics::DROP, ANNOTATE],
    is_lossy: true,
    ..Pass::PLAIN
};

static PER_CHANNEL: PassOption = PassOption {
    name: "enable-dynamic-range-per-channel-quantization",
    default: "true",
    summary: "Gives each output channel of a filter its own scale.",
};
static PER_CHANNEL_DENSE: PassOption = PassOption {
    name: "enable-dynamic-range-per-channel-quantization-for-dense-layers",
    default: "true",
    summary: "The same for dense layers, if the other is set.",
};
static MIN_ELEMENTS: PassOption = PassOption {
    name: "min-elements-for-weights",
    default: "1024",
    summary: "Smaller weights stay in floats.",
};
static FLOAT16: PassOption =
    PassOption::flag("enable-float16-quantization", "Stores constants in `f16`.");
static CUSTOM_WEIGHTS: PassOption = list(
    "enable-custom-op-quantization",
    "The weights among the operands of custom ops: `A=1-3,B=2`.",
);

/// Weights → `dequantize(quantize(weights))`, on a symmetric grid, or → `dequantize(f16 weights)`.
const ANNOTATE: RuleName = RuleName("annotate_weights");

const ASYMMETRIC_INPUTS: &str = "asymmetric_quantize_inputs";

fn drop_statistics(editor: &mut Editor<'_>, _: &dyn Env) {
    for op in statistics::all(editor) {
        statistics::remove(editor, statistics::DROP, op);
    }
}

fn annotate_weights(editor: &mut Editor<'_>, env: &dyn Env) {
    // The rules have brought all constants to the top.
    let (body, is_constant) = (editor.body(), |op: &Op| op.kind.is(Traits::CONSTANT));
    let constants: Vec<OpId> =
        body.ops(Body::ENTRY).take_while(|&op| is_constant(&body[op])).collect();
    let Some(anchor) = constants.last().and_then(|&op| body.next(op)) else { return };
    let is_wanted = |&op: &OpId| body[body[op].results[0]].dtype() == Some(DType::F32);
    let constants: Vec<OpId> = constants.into_iter().filter(is_wanted).collect();
    if env.options().flag(&FLOAT16) {
        return constants.into_iter().for_each(|op| _ = halve(editor, env, op, anchor));
    }
    // All is decided first, as an LSTM's choice looks at its other weights.
    let planned = |op: OpId| (body[op].results[0], grids(editor, env, body[op].results[0]));
    for (value, grids) in constants.into_iter().map(planned).collect::<Vec<_>>() {
        for (grid, uses) in grids {
            if CASTS.round(editor, ANNOTATE, (value, &grid), anchor, &uses).is_none() {
                continue;
            }
            for (user, _) in uses {
                let op = &editor.body()[user];
                if op.kind.has_attr(ASYMMETRIC_INPUTS) {
                    editor.set_attrs(user, op.attrs.with(ASYMMETRIC_INPUTS, Attr::Bool(true)));
                }
            }
        }
    }
}

/// The grids on which the users of a constant take it as weights, each with its uses.
fn grids(editor: &Editor<'_>, env: &dyn Env, value: Value) -> Vec<(Grid, Vec<(OpId, usize)>)> {
    let (options, mut grids) = (env.options(), Vec::<(Grid, Vec<_>)>::new());
    for (user, at) in editor.operand_uses(value) {
        let op = &editor.body()[user];
        let is_per_channel = options.flag(&PER_CHANNEL)
            && (options.flag(&PER_CHANNEL_DENSE) || op.kind != tfl::FullyConnected::KIND);
        let axis = kernels::filter(op).and_then(|it| it.axis).filter(|_| is_per_channel);
        let weights = takes_weights(editor, options, op, at).then(|| floats(editor, env, value));
        let grid = |it: Tensor| Grid::of_weights(&it, axis, true, Format::signed(8).narrow());
        let Some(grid) = weights.flatten().and_then(grid) else { continue };
        match grids.iter_mut().find(|it| it.0 == grid) {
            Some((_, uses)) => uses.push((user, at)),
            None => grids.push((grid, vec![(user, at)])),
        }
    }
    grids
}

fn takes_weights(editor: &Editor<'_>, options: &Options, op: &Op, at: usize) -> bool {
    let is_large = |at: usize| {
        let constant = editor.constant(op.operands[at]);
        constant.is_some_and(|it| it.count() as i64 >= options.int(&MIN_ELEMENTS))
    };
    if let Some(operands) = custom_setting(options, &CUSTOM_WEIGHTS, op) {
        return operands.split('-').any(|it| it.parse() == Ok(at)) && is_large(at);
    }
    // A kernel takes either all of its weights in 8 bits, or none.
    let operands = kernels::weight_operands(op.kind);
    let is_absent = |at: usize| editor.body()[op.operands[at]] == reknit_ir::Type::None;
    operands.contains(&at) && operands.into_iter().all(|at| is_absent(at) || is_large(at))
}

fn halve(editor: &mut Editor<'_>, env: &dyn Env, id: OpId, anchor: OpId) -> Option<()> {
    let value = editor.body()[id].results[0];
    let (ty, wide) = (editor.body()[value].clone(), floats(editor, env, value)?);
    let bound = |bound| Tensor::splat(DType::F32, &[], bound);
    let clamped = wide.binary(BinaryFn::Min, &bound(DType::F16.greatest_finite())).ok()?;
    let clamped = clamped.binary(BinaryFn::Max, &bound(-DType::F16.greatest_finite())).ok()?;
    let stored = editor.try_begin_at(ANNOTATE, id)?.build_constant(clamped.cast(DType::F16));
    let widened = CASTS.dequantize(editor, anchor, stored, ty);
    editor.replace(id, &[widened]);
    Some(())
}
