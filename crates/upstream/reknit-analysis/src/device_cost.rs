//! The costs by which LiteRT's target-aware conversion picks a device for a function. The unit is
//! one float operation on the CPU, and the rates are upstream's guesses, not measurements.

use reknit_ir::{
    Attr, Attrs, Body, Float, Op, OpKind, Traits,
    cost::{self, Operations},
    tfl,
};
use reknit_rewrite::{Action, ModuleEditor, Pass};
use reknit_tensor::{DType, shape};

pub(crate) static PASS: Pass = Pass {
    name: "tfl-compute-cost",
    summary: "Gives each function with a `tac.interface_name` its cost on its `tac.device`.",
    action: Action::Module(annotate_functions),
    folds: false,
    ..Pass::PLAIN
};

/// Of an op whose shapes are not known.
const UNSIZED: f32 = 1e4;
/// Of an op that the device lacks, and of a function on an unknown device.
const UNSUPPORTED: f64 = 1e6;

pub struct Device {
    pub name: &'static str,
    arithmetic: f32,
    /// For each element.
    copy: f32,
    /// The share of all that which is left for 8-bit integers.
    quantized: f32,
    copies: &'static [OpKind],
    /// The ops that it runs, but has no model of.
    free: &'static [&'static str],
}

const COMPUTES: &[OpKind] = &[
    tfl::Add::KIND,
    tfl::Mul::KIND,
    tfl::Conv2d::KIND,
    tfl::DepthwiseConv2d::KIND,
    tfl::FullyConnected::KIND,
];

#[rustfmt::skip]
static DEVICES: &[Device] = &[
    Device {
        name: "CPU", arithmetic: 1.0, copy: 0.5, quantized: 0.3,
        copies: &[tfl::Concatenation::KIND, tfl::Reshape::KIND, tfl::Pack::KIND],
        free: &[],
    },
    Device {
        name: "GPU", arithmetic: 0.2, copy: 0.2, quantized: 1.0,
        copies: &[tfl::Concatenation::KIND, tfl::Reshape::KIND],
        free: &[
            "abs", "average_pool_2d", "cos", "div", "exp", "hard_swish", "log", "logistic", "lstm",
            "max_pool_2d", "maximum", "mean", "minimum", "mirror_pad", "pad", "pow", "prelu", "relu",
            "relu6", "rsqrt", "sin", "slice", "softmax", "space_to_depth", "sqrt", "square",
            "squared_difference", "strided_slice", "sub", "tanh", "transpose", "transpose_conv",
        ],
    },
];

impl Device {
    /// The device that an op or a function is annotated with.
    pub fn of(attrs: &Attrs) -> Option<&'static Device> {
        let name = attrs.get("tac.device")?.as_str()?;
        DEVICES.iter().find(|it| it.name.eq_ignore_ascii_case(name))
    }

    pub fn cost(&self, body: &Body, op: &Op) -> f64 {
        let is_boundary = [tfl::Quantize::KIND, tfl::Dequantize::KIND].contains(&op.kind);
        let is_filler = op.kind.is(Traits::CONSTANT)
            || op.kind.is(Traits::TERMINATOR)
            || op.results.iter().any(|&it| body[it].element().is_none());
        let is_free = op.kind.name.strip_prefix("tfl.").is_some_and(|it| self.free.contains(&it));
        let cost = if COMPUTES.contains(&op.kind) {
            match cost::operations(body, op) {
                Operations::Known(count) => count as f32 * self.arithmetic,
                _ => UNSIZED,
            }
        } else if self.copies.contains(&op.kind) {
            let sizes = op.operands.iter().map(|&it| body[it].static_shape().map(shape::count));
            let total = sizes.map(|it| it.map(|it| it as f32)).sum::<Option<f32>>();
            total.map_or(UNSIZED, |it| it * self.copy)
        } else if is_boundary || is_filler || is_free || op.callee().is_some() {
            0.0
        } else {
            return UNSUPPORTED;
        };
        f64::from(if is_quantized(body, op) { cost * self.quantized } else { cost })
    }
}

/// Whether it takes 8-bit integers, and no floats.
fn is_quantized(body: &Body, op: &Op) -> bool {
    let types = || op.operands.iter().map(|&it| &body[it]);
    types().any(|it| it.quantization().is_some_and(|it| it.storage.bits() == 8))
        && types().all(|it| !it.dtype().is_some_and(DType::is_float))
}

fn annotate_functions(module: &mut ModuleEditor<'_>) {
    for id in module.ids() {
        let (attrs, body) = (&module[id].header.attrs, module[id].body());
        let ops = body.walk(Body::ENTRY);
        let total = match (attrs.get("tac.interface_name"), attrs.get("tac.device"), &ops[..]) {
            (None, ..) => continue,
            (_, None, &[.., last]) => {
                let message =
                    "we cannot get hardware info for this function: it has no `tac.device`";
                module[id].editor.fail(last, message.to_owned());
                continue;
            }
            _ => Device::of(attrs)
                .map_or(UNSUPPORTED, |it| ops.iter().map(|&op| it.cost(body, &body[op])).sum()),
        };
        let cost = Attr::Float(Float((total as f32).into()), DType::F32);
        module[id].header.attrs = attrs.with("tac.cost", cost);
    }
}
