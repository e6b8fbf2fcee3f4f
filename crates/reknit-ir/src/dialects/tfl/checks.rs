//! What every `tfl` op must satisfy, in the words of upstream's verifier, since users search for
//! its messages and tests expect them. Whatever is dynamic is taken to be right.

mod layers;
mod movement;

use reknit_tensor::{Dims, Error, Result, ensure};

pub use self::movement::{reshaped, split_sizes};
pub(super) use self::{layers::*, movement::*};
use super::*;
use crate::{
    DYNAMIC,
    infer::broadcast_sizes,
    verify::{Checked, are_compatible, tag},
};

pub(super) const BINARY: Demand = Same(0, 1, "binary op operands have same element type");
pub(super) const COMPARABLE: Demand = Same(0, 1, "comparison op operands have same element type");
pub(super) const BRANCHES: Demand = Same(1, 2, "operands have same element type");
pub(super) const SELECTED: Demand = Same(1, OUT, "operands and result have same element type");

pub(super) fn same_shape(op: &Checked<'_>) -> Result<()> {
    ensure!(
        op.op.operands.iter().all(|&it| are_compatible(&op.body[it], op.result())),
        "requires the same shape for all operands and results"
    );
    Ok(())
}

pub(super) fn same_type(op: &Checked<'_>) -> Result<()> {
    ensure!(
        (0..op.op.operands.len()).all(|at| op.are_alike(at, OUT)),
        "requires compatible element types for all operands and results"
    );
    same_shape(op)
}

pub(super) fn broadcastable(op: &Checked<'_>) -> Result<()> {
    let shapes = || op.op.operands.iter().map(|&it| op.body[it].shape());
    let common = shapes().flatten().try_fold(Dims::new(), |all, one| broadcast_sizes(&all, one));
    let common = common.ok_or_else(|| fault("operands don't have broadcast-compatible shapes"))?;
    let Some(result) = op.result().shape().filter(|_| shapes().all(|it| it.is_some())) else {
        return Ok(());
    };
    // Upstream's verifier lets a result have more axes, which only `.fits(…)` refuses.
    let trailing = op.result().with_shape(&result[result.len().saturating_sub(common.len())..]);
    ensure!(
        are_compatible(&trailing, &op.result().with_shape(&common)),
        "result type '{}' not broadcast compatible with broadcasted operands's shapes '{}'",
        spell(result),
        spell(&common)
    );
    Ok(())
}

/// `2x?x3`.
fn spell(shape: &[usize]) -> String {
    let size = |&size: &usize| if size == DYNAMIC { "?".to_owned() } else { size.to_string() };
    shape.iter().map(size).collect::<Vec<_>>().join("x")
}

fn fault(message: impl Into<String>) -> Error {
    Error(message.into())
}

/// Whether two sizes are equal, or one is unknown.
fn agree(a: Option<usize>, b: Option<usize>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}

/// Checks that an integer attribute is at least `least`, which is 0 or 1.
fn at_least(op: &Checked<'_>, name: &str, least: i64) -> Result<()> {
    ensure!(
        op.op.attrs.get(name).and_then(Attr::to_int).is_none_or(|value| value >= least),
        "attribute '{name}' failed to satisfy constraint: 32-bit signless integer attribute whose value is {}",
        if least == 0 { "non-negative" } else { "positive" }
    );
    Ok(())
}

pub(super) fn addable(op: &Checked<'_>) -> bool {
    op.are_alike(0, 1) && op.broadcasts_within(6)
}

/// The kernel that narrows 16 bits to 8 does not broadcast.
pub(super) fn multipliable(op: &Checked<'_>) -> bool {
    match tag(op.ty(0)) == "qi16" && !op.are_alike(0, OUT) {
        true => are_compatible(op.ty(0), op.ty(1)),
        false => op.broadcasts_within(6),
    }
}

pub(super) fn fake_quant(op: &Checked<'_>) -> Result<()> {
    let FakeQuant { num_bits, narrow_range, .. } = op.view()?;
    ensure!(
        (2..=16).contains(&num_bits),
        "attribute 'num_bits' failed to satisfy constraint: 32-bit signless integer attribute whose minimum value is 2 whose maximum value is 16"
    );
    ensure!(
        !narrow_range,
        "attribute 'narrow_range' failed to satisfy constraint: bool attribute whose value is false"
    );
    same_shape(op)
}

pub(super) fn prelu(op: &Checked<'_>) -> Result<()> {
    broadcastable(op)?;
    let Some((input, alpha)) = op.ty(0).static_shape().zip(op.ty(1).static_shape()) else {
        return Ok(());
    };
    ensure!(input.len() == alpha.len() + 1, "'alpha' should have one less rank than 'input'.");
    for (axis, (&alpha, &input)) in alpha.iter().zip(&input[1..]).enumerate() {
        ensure!(alpha == input || alpha == 1, "'alpha' is not broadcastable at dimension {axis}.");
    }
    Ok(())
}

pub(super) fn branches(op: &Checked<'_>) -> Result<()> {
    for (at, &region) in op.op.regions.iter().enumerate() {
        let (given, wanted) = (op.body.results(region).len(), op.op.results.len());
        ensure!(given == wanted, "has {wanted} results, but region #{at} gives {given}");
    }
    Ok(())
}

pub(super) fn while_loop(op: &Checked<'_>) -> Result<()> {
    let (operands, results) = (op.op.operands.len(), op.op.results.len());
    ensure!(
        operands == results,
        "number of operands does not match number of results ({operands} != {results})"
    );
    let [condition, body] = [0, 1].map(|at| op.body.types(op.body.arguments(op.op.regions[at])));
    ensure!(
        condition.len() == body.len(),
        "number of arguments in condition function does not match number of arguments in body function ({} != {})",
        condition.len(),
        body.len()
    );
    for (a, b) in condition.iter().zip(&body) {
        ensure!(
            are_compatible(a, b),
            "condition function's argument type does not match body function's argument type ({a} != {b})"
        );
    }
    Ok(())
}
