//! From an op to the builtin op that its row names as its twin.

use reknit_tensor::Result;

use super::*;
use crate::{
    AttrCodec, AttrInfo, Body, Op, check_fit, tfl::Activation, verify::Checked, verify_op,
};

/// The twin of `op`, on the same operands and results. An attribute may rule it out.
pub fn twin(op: &Op) -> Option<Op> {
    let kind = op.kind.twin?;
    let pads = op.setting("pad_to_max_output_size") != Some(Attr::Bool(false));
    let is_plain = op.setting("data_format").is_none_or(|it| it.as_str() == Some("NHWC"));
    let attrs = kind.attrs.iter().filter_map(|it| Some((it.name.into(), attribute(op, it)?)));
    (pads && is_plain).then(|| Op { kind, attrs: attrs.collect(), ..op.clone() })
}

/// The same if the twin is valid, as its kernel presumes.
pub fn checked_twin(body: &Body, op: &Op) -> Option<Op> {
    twin(op).filter(|twin| verify_op(body, twin).is_ok())
}

/// Most attributes have the same name in both dialects.
fn attribute(op: &Op, wanted: &AttrInfo) -> Option<Attr> {
    let attr = match (wanted.name, op.setting(wanted.name)) {
        ("mode", Some(mode)) => {
            let modes = [tfl::Mirror::Reflect, tfl::Mirror::Symmetric];
            modes.into_iter().find(|it| mode.as_str() == Some(it.name()))?.encode()
        }
        (_, Some(attr)) => Some(attr),
        (Activation::ATTR, _) => Activation::None.encode(),
        ("axis", _) => 0.encode(),
        ("beta", _) => 1f32.encode(),
        ("radius", _) => op.setting("depth_radius"),
        ("values_count", _) => op.operands.len().encode(),
        ("num" | "num_splits", _) => op.results.len().encode(),
        _ => (wanted.default)(),
    }?;
    if wanted.expected == i32::EXPECTED { i32::decode(&attr)?.encode() } else { Some(attr) }
}

/// TensorFlow allows more than LiteRT, so only a valid twin has a say.
pub(super) fn fits(op: &Checked<'_>) -> Result<()> {
    let Some(twin) = checked_twin(op.body, op.op) else {
        // Rules take an op that names its function at its word.
        return match op.op.kind.computes {
            Some(Computes::Compare(_)) => op.same_elements(op.op.operands.clone()),
            Some(_) => verify::one_element_type(op),
            None => Ok(()),
        };
    };
    check_fit(op.body, &twin)
}
