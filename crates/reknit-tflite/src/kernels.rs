//! Whether an op can be written to a file, and with which version.

use reknit_ir::{AttrCodec, Blob, Body, DefUse, Element, Op, Traits, Type, strings, tfl};
use reknit_runtimes::{Node, versions};
use reknit_tensor::{Digest, Result, ensure, shape};

use crate::{Envelope, regions};

/// LiteRT's kernels count elements in 32 bits.
const MAX_COUNT: usize = i32::MAX as usize;

/// Checks that a tensor of this type can be in a file.
pub fn check_boundary(ty: &Type) -> Result<()> {
    ensure!(
        ty.element().and_then(Element::code).is_some() && matches!(ty, Type::Tensor(_)),
        "LiteRT has no tensors of the type `{ty}`"
    );
    ensure!(
        ty.static_shape().map_or(0, shape::count) <= MAX_COUNT,
        "`{ty}` has more elements than LiteRT can count"
    );
    Ok(())
}

/// Checks that a builtin op, a sealed one or a tensor can be written and run.
pub fn check_op(body: &Body, op: &Op, envelope: &Envelope) -> Result<()> {
    let op = &*tfl::unsealed(op);
    let types = || {
        op.operands
            .iter()
            .chain(&op.results)
            .map(|&value| &body[value])
            .filter(|ty| **ty != Type::None)
    };
    types().try_for_each(check_boundary)?;
    if op.kind.is(Traits::CONSTANT) {
        ensure!(
            op.constant().is_some()
                || op.kind == tfl::NoValue::KIND
                || strings::of_constant(body, op).is_some(),
            "its value is not a dense tensor of numbers or strings"
        );
        return Ok(());
    }
    if tfl::is_tensor(op) {
        return Ok(());
    }
    regions::check(body, op)?;
    if envelope.has_usage_of(body, op) {
        return Ok(());
    }
    reknit_runtimes::check_kernel(body, op)?;
    check_options(op)
}

fn check_options(op: &Op) -> Result<()> {
    for attr in op.kind.attrs {
        let fits = attr
            .field
            .zip(op.attrs.get(attr.name))
            .is_none_or(|(field, it)| (field.wire)(it).is_some());
        ensure!(fits, "a `.tflite` file cannot hold this value of `{}`", attr.name);
    }
    let custom = op.view::<tfl::Custom>();
    ensure!(
        custom.is_none_or(|it| Blob::decode(&it.custom_option).is_some()),
        "`custom_option` must be {}",
        Blob::EXPECTED
    );
    Ok(())
}

/// All that an op asks of its kernel. Ops with one usage need one version.
pub(crate) fn usage(body: &Body, op: &Op) -> Digest {
    let class = |&value: &reknit_ir::Value| {
        let ty = &body[value];
        let is_per_axis = ty.quantization().map(|it| it.axis.is_some());
        (ty.element().and_then(Element::code), is_per_axis, ty.shape().map_or(0, <[_]>::len))
    };
    let classes: Vec<_> = op.operands.iter().chain(&op.results).map(class).collect();
    let custom_code = op.attrs.get("custom_code");
    // A loop may come to carry more values than it did.
    let classes = if op.regions.is_empty() { &classes[..] } else { &[] };
    Digest::of(&(op.kind.name, custom_code, classes, versions::feature_version(body, op)))
}

/// The version that a checked op had in its file, if that is safe, or else the lowest that will do.
pub(crate) fn version(body: &Body, uses: &DefUse, op: &Op, envelope: &Envelope) -> i32 {
    let node = Node::new(body, uses, op).expect("only builtin ops are written as operators");
    let read = (!envelope.versions.is_empty()).then(|| envelope.versions.get(&usage(body, op)));
    match read.flatten() {
        Some(&version) => version.max(node.least_safe_version().into()),
        None => node.version().into(),
    }
}
