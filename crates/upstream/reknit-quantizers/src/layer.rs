//! The layer in a lifted function, and the part that each argument plays for it.

use std::sync::Arc;

use reknit_ir::{Body, DefUse, OpId, OpKind, Symbol, Traits, chlo, quant};
use reknit_litert::propagation::{Bias, Demands, Filter};
use reknit_passes::prelude::*;
use reknit_rewrite::Env;

#[rustfmt::skip]
const PRODUCTS: &[OpKind] = &[
    hlo::Convolution::KIND, hlo::DotGeneral::KIND, tf::Conv2d::KIND, tf::Conv3d::KIND,
    tf::DepthwiseConv2dNative::KIND, tf::MatMul::KIND, tf::BatchMatMulV2::KIND, tf::Einsum::KIND,
];
const LOOKUPS: &[OpKind] = &[tf::Gather::KIND, tf::GatherV2::KIND];
const SUMS: &[OpKind] =
    &[hlo::Add::KIND, chlo::BroadcastAdd::KIND, tf::BiasAdd::KIND, tf::AddV2::KIND];

/// The positions are those of the function's arguments, and so of its call's operands.
pub(crate) struct Layer {
    pub(crate) function: Arc<Body>,
    pub(crate) id: OpId,
    /// None for a lookup, whose indices are not quantized.
    pub(crate) input: Option<usize>,
    pub(crate) filter: usize,
    pub(crate) bias: Option<usize>,
}

/// The function that a call of either quantizer runs.
pub(crate) fn callee(call: &Op) -> Option<Symbol> {
    tf::XlaCallModule::entry(call).or_else(|| Some(call.view::<tf::PartitionedCall>()?.f))
}

impl Layer {
    /// None unless the function of `call` has just one layer, which works on its arguments.
    pub(crate) fn called_by(env: &dyn Env, call: &Op) -> Option<Layer> {
        let function = env.callee(&callee(call)?)?;
        (function.arguments(Body::ENTRY).len() == call.operands.len()).then_some(())?;
        let (uses, ops) = (DefUse::new(&function), || function.ops(Body::ENTRY));
        let is_layer = |kind| PRODUCTS.contains(&kind) || LOOKUPS.contains(&kind);
        let [id] = ops().filter(|&it| is_layer(function[it].kind)).collect::<Vec<_>>()[..] else {
            return None;
        };
        let position = |&value: &Value| argument_behind(&function, &uses, value);
        let (input, filter) = match &function[id].operands[..] {
            [table, ..] if LOOKUPS.contains(&function[id].kind) => (None, position(table)?),
            [input, filter] if input != filter => (Some(position(input)?), position(filter)?),
            _ => return None,
        };
        let sums = ops().map(|it| &function[it]).filter(|it| SUMS.contains(&it.kind));
        let mut terms = sums.flat_map(|it| &it.operands).filter_map(position);
        let bias = terms.find(|&it| input.is_some_and(|input| it != input && it != filter));
        Some(Layer { function: function.clone(), id, input, filter, bias })
    }

    pub(crate) fn op(&self) -> &Op {
        &self.function[self.id]
    }

    /// What `call` demands, if its filter should have a scale for each index along `axis`.
    pub(crate) fn demands(&self, body: &Body, call: &Op, axis: Option<usize>) -> Demands {
        let sizes = |at: usize| body[call.operands[at]].shape().unwrap_or_default();
        // The bias gets the same number of scales, along its last axis.
        let fits = |&axis: &usize| {
            let channels = sizes(self.filter).get(axis);
            channels.is_some() && self.bias.is_none_or(|bias| sizes(bias).last() == channels)
        };
        let factors = self.input.into_iter().chain([self.filter]).collect();
        Demands {
            filter: Some(Filter { operand: self.filter, axis: axis.filter(fits) }),
            biases: Vec::from_iter(self.bias.map(|operand| Bias { operand, factors, factor: 1.0 })),
            ..Demands::default()
        }
    }
}

/// The position of the argument that `value` is, but for annotations and broadcasts.
fn argument_behind(function: &Body, uses: &DefUse, mut value: Value) -> Option<usize> {
    while let Some(op) = uses.def(value).map(|it| &function[it]) {
        let hands_on = op.view::<quant::Cast>().is_some()
            || op.view::<quant::Statistics>().is_some()
            || op.kind.is(Traits::REPEATS)
            || op.kind == hlo::DynamicBroadcastInDim::KIND;
        value = *op.operands.first().filter(|_| hands_on)?;
    }
    function.arguments(Body::ENTRY).iter().position(|&it| it == value)
}
