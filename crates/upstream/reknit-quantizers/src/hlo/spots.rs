//! The spots of StableHLO: `activation(layer(x, w) + bias)`, a lookup in a table, and a sum.

use reknit_ir::{
    Attr, AttrCodec, Attrs, Body, DefUse, IntoOp, OpId, SmolStr, Symbol, Type, Values,
    foreign::ShapeOf,
};
use reknit_litert::propagation::is_float;
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Options};

use crate::lifting::{COMPOSITE, FROM_XLA, Lifter, Spot, producer, spot_name};

pub(super) static LIFTER: Lifter = Lifter { find, call, function_attrs: &[FROM_XLA, COMPOSITE] };

/// The version of `tf.XlaCallModule`, and that of StableHLO in which its function is serialized.
const CALL_VERSION: i64 = 9;
const STABLEHLO_VERSION: &str = "1.0.0";

/// How a constant comes to have the shape of the value that it meets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Spread {
    None,
    Static,
    Dynamic,
}

/// The constant that `value` is, or repeats in the shape of `like`.
fn spread_constant(
    body: &Body,
    uses: &DefUse,
    value: Value,
    like: Value,
) -> Option<(Value, Spread)> {
    let def = |value: Value| Some(&body[uses.def(value)?]);
    let op = def(value)?;
    let (constant, spread) = if let Some(it) = op.view::<hlo::DynamicBroadcastInDim>() {
        (def(it.output_dimensions)?.view::<ShapeOf>()?.operand == like).then_some(())?;
        (it.operand, Spread::Dynamic)
    } else if let Some(it) = op.view::<hlo::BroadcastInDim>() {
        (it.operand, Spread::Static)
    } else {
        (value, Spread::None)
    };
    def(constant)?.constant().map(|_| (constant, spread))
}

/// `max(x, 0)` or `clamp(0, x, 6)`.
pub(super) struct Rectifier {
    pub(super) input: Value,
    pub(super) limit: f64,
    is_dynamic: bool,
}

impl Rectifier {
    pub(super) fn of(body: &Body, uses: &DefUse, op: &Op) -> Option<Rectifier> {
        let bound = |value: Value, input: Value, wanted: f64| {
            let (constant, spread) = spread_constant(body, uses, value, input)?;
            let number = body[uses.def(constant)?].constant()?.splat_value()?;
            (number == wanted).then_some(spread == Spread::Dynamic)
        };
        if let Some(hlo::Clamp { min, operand: input, max }) = op.view() {
            let is_dynamic = bound(min, input, 0.0)? | bound(max, input, 6.0)?;
            return Some(Rectifier { input, limit: 6.0, is_dynamic });
        }
        let hlo::Maximum { lhs, rhs } = op.view()?;
        [(lhs, rhs), (rhs, lhs)].into_iter().find_map(|(input, zero)| {
            Some(Rectifier { input, limit: f64::INFINITY, is_dynamic: bound(zero, input, 0.0)? })
        })
    }
}

fn find(editor: &Editor<'_>, _: &Options, root: OpId) -> Option<Spot> {
    let (body, op) = (editor.body(), &editor.body()[root]);
    // A region of StableHLO cannot hold an op of TensorFlow.
    (body.block_of(root) == Some(Body::ENTRY)).then_some(())?;
    let is_constant =
        |&value: &Value| producer(editor, value).is_some_and(|it| it.constant().is_some());
    let alone = |name: &str| Spot::new(editor, name.to_owned(), op.operands.clone(), root);
    layer_spot(editor, root).or_else(|| match op.kind {
        kind if kind == hlo::Gather::KIND && is_constant(&op.operands[0]) => alone("gather"),
        kind if kind == hlo::Add::KIND && is_float(&body[op.results[0]]) => alone("add"),
        _ => None,
    })
}

fn layer_name(op: &Op) -> Option<&'static str> {
    let names = [(hlo::Convolution::KIND, "conv"), (hlo::DotGeneral::KIND, "dot_general")];
    names.into_iter().find(|it| it.0 == op.kind).map(|it| it.1)
}

fn layer_spot(editor: &Editor<'_>, root: OpId) -> Option<Spot> {
    let (body, uses) = (editor.body(), editor.uses());
    let rectifier = Rectifier::of(body, uses, &body[root]);
    let sum = rectifier.as_ref().map_or(Some(&body[root]), |it| producer(editor, it.input))?;
    let with_bias = |hlo::Add { lhs, rhs }| {
        [(lhs, rhs), (rhs, lhs)].into_iter().find_map(|(product, bias)| {
            let layer = producer(editor, product).filter(|it| layer_name(it).is_some())?;
            Some((layer, Some(spread_constant(body, uses, bias, product)?)))
        })
    };
    let (layer, bias) = sum.view().map_or(Some((sum, None)), with_bias)?;
    let parts = [
        bias.map(|it| if it.1 == Spread::None { "bias_same_shape" } else { "bias" }),
        rectifier.as_ref().map(|it| if it.limit.is_finite() { "relu6" } else { "relu" }),
    ];
    let mut name = spot_name(layer_name(layer)?, parts.into_iter().flatten());
    if bias.is_some_and(|it| it.1 == Spread::Dynamic) || rectifier.is_some_and(|it| it.is_dynamic) {
        name += "_dynamic";
    }
    Spot::new(
        editor,
        name,
        layer.operands.iter().copied().chain(bias.map(|it| it.0)).collect(),
        root,
    )
}

fn call(args: Values, callee: Symbol, name: &str, result: &Type) -> Op {
    let list = |items: Option<Attr>| Some(Attr::Array(items.into_iter().collect()));
    let call = tf::XlaCallModule {
        args,
        Sout: list(tf::PartialShape(result.shape().map(Dims::from)).encode()),
        dim_args_spec: list(None),
        disabled_checks: list(None),
        function_list: list(None),
        has_token_input_output: Some(false),
        module: Some(Attr::Str("".into())),
        platforms: list(Some(Attr::Str("CPU".into()))),
        use_shardy_partitioner: None,
        version: Some(CALL_VERSION),
    };
    let module_attrs = Attrs::default().with("jax.uses_shape_polymorphism", Attr::Bool(true));
    call.into_op()
        .with_attr(tf::XlaCallModule::ENTRY, callee)
        .with_attr("_original_entry_function", SmolStr::new(name))
        .with_attr("_stablehlo_module_attrs", module_attrs)
        .with_attr("_stablehlo_version", SmolStr::new_static(STABLEHLO_VERSION))
}
