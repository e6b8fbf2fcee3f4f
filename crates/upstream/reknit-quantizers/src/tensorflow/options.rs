//! The options that several passes share.

use reknit_rewrite::{Editor, Env, ModuleEditor, Options, PassOption};

pub(super) static OPSET: PassOption = PassOption {
    name: "target-opset",
    default: "TF",
    summary: "The ops that will run the model: `TF`, `XLA` or `UNIFORM_QUANTIZED`.",
};
pub(super) static METHOD: PassOption = PassOption {
    name: "quantization-method",
    default: "ptq",
    summary: "Where the ranges of activations come from: calibration (`ptq`), each run (`drq`), or nowhere (`weight_only`).",
};
pub(super) static PER_CHANNEL: PassOption = PassOption::flag(
    "enable-per-channel-quantization",
    "Gives the filter of a convolution a scale for each channel.",
);
pub(super) static MIN_ELEMENTS: PassOption = PassOption {
    name: "min-num-elements-for-weights",
    default: "0",
    summary: "Smaller weights stay in floats, where only weights are quantized ahead.",
};
pub(super) static CALIBRATED: PassOption = PassOption::flag(
    "post-training-quantize",
    "Takes the `stats` ops for the ranges of every value.",
);
pub(super) static WEIGHTS_ALONE: PassOption =
    PassOption::flag("weight-quantization", "Lets calls on floats take quantized weights.");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opset {
    Tf,
    Xla,
    Uniform,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    StaticRange,
    DynamicRange,
    WeightOnly,
}

const OPSETS: [(&str, Opset); 3] =
    [("TF", Opset::Tf), ("XLA", Opset::Xla), ("UNIFORM_QUANTIZED", Opset::Uniform)];
const METHODS: [(&str, Method); 3] = [
    ("ptq", Method::StaticRange),
    ("drq", Method::DynamicRange),
    ("weight_only", Method::WeightOnly),
];

fn chosen<T: Copy>(
    options: &Options,
    option: &PassOption,
    [a, b, c]: [(&str, T); 3],
) -> Result<T, String> {
    let choice = [a, b, c].into_iter().find(|it| it.0 == options.text(option));
    let fault = || format!("`{}` must be `{}`, `{}` or `{}`", option.name, a.0, b.0, c.0);
    choice.map(|it| it.1).ok_or_else(fault)
}

pub(super) fn opset(options: &Options) -> Opset {
    chosen(options, &OPSET, OPSETS).unwrap_or(Opset::Tf)
}

pub(super) fn method(options: &Options) -> Method {
    chosen(options, &METHOD, METHODS).unwrap_or(Method::StaticRange)
}

fn fault(options: &Options) -> Option<String> {
    chosen(options, &OPSET, OPSETS).err().or(chosen(options, &METHOD, METHODS).err())
}

/// Fails if an option has none of its values.
pub(super) fn check(editor: &mut Editor<'_>, env: &dyn Env) {
    if let Some(message) = fault(env.options()) {
        editor.fail(None, message);
    }
}

/// The same for a pass on the whole module. Tells whether that may go on.
pub(super) fn check_all(module: &mut ModuleEditor<'_>) -> bool {
    if let Some(&first) = module.ids().first() {
        let member = &mut module[first];
        check(&mut member.editor, member.env);
    }
    fault(module.options).is_none()
}
