//! What StableHLO's ops and the calls of lifted functions demand of scales.

use reknit_ir::{Attr, Body, OpKind, func};
use reknit_litert::propagation::Demands;
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env, PassOption};

use super::method::{self, Method};
use crate::{annotation::Annotator, layer::Layer, lifting::is_quantizable};

pub(super) static PER_CHANNEL: PassOption = PassOption {
    name: "enable-per-channel-quantized-weight",
    default: "true",
    summary: "Gives a filter a scale for each channel.",
};
pub(super) static BITS: PassOption =
    PassOption { name: "bit-width", default: "8", summary: "The width of activations: 2 to 16." };

pub(super) const RULES: &[Rule] = rules![spell_as_hlo_constant];

#[rustfmt::skip]
const MOVES: &[OpKind] = &[
    hlo::BroadcastInDim::KIND, hlo::Concatenate::KIND, hlo::DynamicReshape::KIND,
    hlo::DynamicSlice::KIND, hlo::Gather::KIND, hlo::Pad::KIND, hlo::Reshape::KIND,
    hlo::Select::KIND, hlo::Slice::KIND, hlo::Transpose::KIND,
];

pub(super) fn keeps_scale(body: &Body, op: &Op) -> bool {
    let picks = || matches!(hlo::reducer(body, op.regions[0]), Some(BinaryFn::Max | BinaryFn::Min));
    MOVES.contains(&op.kind) || op.kind == hlo::ReduceWindow::KIND && picks()
}

pub(super) fn annotate(editor: &mut Editor<'_>, env: &dyn Env) {
    let bits @ 2..=16 = env.options().int(&BITS) else {
        return editor.fail(None, format!("`{}` must be from 2 to 16", BITS.name));
    };
    let of_call = &|body: &Body, op: &Op| demands(env, body, op);
    Annotator { keeps_scale, of_call, activation_bits: bits as u32, is_calibrated: true }
        .run(editor, env);
}

fn demands(env: &dyn Env, body: &Body, call: &Op) -> Option<Demands> {
    (call.kind == tf::XlaCallModule::KIND && Method::of(call) != Method::None).then_some(())?;
    let Some(layer) = Layer::called_by(env, call) else { return Some(Demands::default()) };
    let axis = match layer.op().view::<hlo::DotGeneral>() {
        Some(dot) => channel_axis(&layer.function, &dot),
        None => method::axis_of(call, layer.filter),
    };
    let mut demands = layer.demands(body, call, axis.filter(|_| env.options().flag(&PER_CHANNEL)));
    // A convolution's filter is symmetric only if its method names an axis.
    if layer.op().kind == hlo::Convolution::KIND && axis.is_none() {
        demands.filter = None;
    }
    if !is_quantizable(call) || Method::of(call) == Method::WeightOnly {
        demands.biases.iter_mut().for_each(|it| it.factors.clear());
    }
    Some(demands)
}

/// The axis of a matrix of weights that becomes the last of the product.
pub(super) fn channel_axis(body: &Body, dot: &hlo::DotGeneral) -> Option<usize> {
    let rank = body[dot.rhs].shape()?.len();
    let [axis] = dot.dot_dimension_numbers.rhs_free(rank)[..] else { return None };
    (rank == 2).then_some(axis)
}

reknit_ir::families! {
    /// A constant of TensorFlow or of `arith`.
    Foreign = |kind| kind == tf::Const::KIND || kind == func::Constant::KIND;
}

/// `tf.Const` or `arith.constant` → `stablehlo.constant`.
fn spell_as_hlo_constant(cx: &Cx<'_>, op: Match<Foreign>) -> Rewrite {
    let (constant, ty) = (cx.constant(op.result)?, cx.ty(op.result));
    guard!(constant.ty() == ty);
    replace(cx.build(hlo::Constant { value: Attr::Elements(constant) }, ty))
}
