//! Checks an op against its row. Rules and kernels rely on what is checked here.

mod demand;
mod signature;

use std::cell::Cell;

use reknit_tensor::{Error, Result, ensure, shape};

pub(crate) use self::{
    demand::{Demand, OUT},
    signature::tag,
};
use crate::{Body, Op, OpView, Traits, Type, Value, infer, tfl};

pub(crate) type Verifier = fn(&Checked<'_>) -> Result<()>;

/// An op whose operands, results and attributes are known to be as many and of the kinds that
/// its row says.
pub(crate) struct Checked<'a> {
    pub(crate) body: &'a Body,
    pub(crate) op: &'a Op,
    has_seen_definers: Cell<bool>,
}

/// The error is a sentence about the op, without its name.
pub fn verify_op(body: &Body, op: &Op) -> Result<()> {
    verify(&Checked::new(body, op))
}

/// [`verify_op`], for a caller that wants to know what it looked at.
pub(crate) fn verify(checked: &Checked<'_>) -> Result<()> {
    let Checked { body, op, .. } = *checked;
    let kind = op.kind;
    if !kind.is_known {
        return Ok(());
    }
    let operands = op.operands.len();
    ensure!(
        operands == kind.operands.len() || kind.is_variadic && operands > kind.operands.len(),
        "expected {}{} operands, but found {operands}",
        if kind.is_variadic { "at least " } else { "" },
        kind.operands.len()
    );
    let (results, regions) = (op.results.len(), op.regions.len());
    let wanted = kind.results.unwrap_or(results);
    ensure!(results == wanted, "expected {wanted} results, but found {results}");
    let wanted = kind.regions.unwrap_or(regions);
    ensure!(regions == wanted, "expected {wanted} regions, but found {regions}");
    for attr in kind.attrs {
        let value = op.attrs.get(attr.name);
        ensure!(value.is_some() || (attr.accepts)(None), "requires attribute '{}'", attr.name);
        ensure!(
            (attr.accepts)(value),
            "attribute '{}' failed to satisfy constraint: {}",
            attr.name,
            attr.expected
        );
    }
    for &region in &op.regions {
        // An LSTM's region is filled only for calibration.
        let is_unused = kind == tfl::Lstm::KIND && body.ops(region).next().is_none();
        ensure!(
            is_unused || body.terminator(region).is_some(),
            "has a region that does not end with a terminator"
        );
    }
    kind.demands.iter().filter(|it| !it.is_of_kernel()).try_for_each(|it| it.check(checked))?;
    (kind.verifier)(checked)?;
    if kind.is(Traits::VERIFIES_SHAPES) {
        checked.has_inferred_shapes()?;
    }
    Ok(())
}

/// Checks a verified op against the types and ranks that upstream says LiteRT takes.
pub fn verify_for_runtime(body: &Body, op: &Op) -> Result<()> {
    let (demands, op) = (op.kind.demands, Checked::new(body, op));
    signature::check(&op)?;
    demands.iter().filter(|it| it.is_of_kernel()).try_for_each(|it| it.check(&op))
}

/// Checks that the shapes and types of a verified op fit together, so that it can be run.
pub fn check_fit(body: &Body, op: &Op) -> Result<()> {
    fit(&Checked::new(body, op))
}

/// [`check_fit`], for a caller that wants to know what it looked at.
pub(crate) fn fit(checked: &Checked<'_>) -> Result<()> {
    let op = checked.op;
    ensure!(
        !op.kind.is(Traits::ACTIVATES) || op.activation() != tfl::Activation::SignBit,
        "has the activation SIGN_BIT, which no kernel of LiteRT applies"
    );
    (op.kind.fit)(checked)?;
    if !op.kind.is(Traits::VERIFIES_SHAPES) {
        checked.has_inferred_shapes()?;
    }
    Ok(())
}

impl<'a> Checked<'a> {
    pub(crate) fn new(body: &'a Body, op: &'a Op) -> Checked<'a> {
        Checked { body, op, has_seen_definers: Cell::new(false) }
    }

    /// The op that gives `value`. A check must not ask the body for it: lowering takes the verdict of one
    /// that did not come here to hold for any operands of the same types.
    pub(crate) fn definer(&self, value: Value) -> Option<&'a Op> {
        self.has_seen_definers.set(true);
        self.body.definer(value)
    }

    pub(crate) fn has_seen_definers(&self) -> bool {
        self.has_seen_definers.get()
    }

    pub(crate) fn view<V: OpView>(&self) -> Result<V> {
        self.op.view().ok_or_else(|| Error("the op is malformed".to_owned()))
    }

    pub(crate) fn result(&self) -> &Type {
        &self.body[self.op.results[0]]
    }

    /// Checks the results against the shapes that the op's own row infers.
    fn has_inferred_shapes(&self) -> Result<()> {
        let type_of = |value: Value| self.body[value].clone();
        let known = |value| self.definer(value)?.constant()?.literal().cloned();
        let shapes = infer::infer_by_own_row(self.op, &type_of, &known)?;
        for (&result, shape) in self.op.results.iter().zip(shapes) {
            let (actual, expected) = (&self.body[result], self.body[result].with_shape(&shape));
            ensure!(
                are_compatible(actual, &expected),
                "the result must be `{expected}`, but is `{actual}`"
            );
        }
        Ok(())
    }

    /// Checks that `values` have one element type, or are all quantized.
    pub(crate) fn same_elements(&self, values: impl IntoIterator<Item = Value>) -> Result<()> {
        let mut types = values.into_iter().map(|value| &self.body[value]);
        let Some(first) = types.next() else { return Ok(()) };
        types.try_for_each(|ty| {
            let are_quantized = first.quantization().is_some() && ty.quantization().is_some();
            ensure!(
                are_quantized || first.element() == ty.element(),
                "`{first}` and `{ty}` must have the same element type"
            );
            Ok(())
        })
    }

    pub(crate) fn all_values(&self) -> impl Iterator<Item = Value> {
        self.op.operands.iter().chain(&self.op.results).copied()
    }
}

/// Whether two shapes agree wherever both are known.
pub fn are_compatible(a: &Type, b: &Type) -> bool {
    let Some((a, b)) = a.shape().zip(b.shape()) else { return true };
    a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| infer::may_equal(a, b))
}

pub(crate) fn same_shapes(op: &Checked<'_>) -> Result<()> {
    op.op.operands.iter().try_for_each(|&operand| {
        let (ty, result) = (&op.body[operand], op.result());
        ensure!(are_compatible(ty, result), "`{ty}` and `{result}` must have the same shape");
        Ok(())
    })
}

pub(crate) fn same_types(op: &Checked<'_>) -> Result<()> {
    same_shapes(op)?;
    op.same_elements(op.all_values())
}

/// All operands and results have one element type.
pub(crate) fn one_element_type(op: &Checked<'_>) -> Result<()> {
    op.same_elements(op.all_values())
}

/// The result has the elements of the first operand.
pub(crate) fn keeps_elements(op: &Checked<'_>) -> Result<()> {
    op.same_elements([op.op.operands[0], op.op.results[0]])
}

pub(crate) fn constant(op: &Checked<'_>) -> Result<()> {
    let Some(constant) = op.op.constant() else { return Ok(()) };
    ensure!(
        op.result().storage() == Some(constant.dtype())
            && are_compatible(op.result(), &constant.ty()),
        "the value is a `{}`, but the result is a `{}`",
        constant.ty(),
        op.result()
    );
    Ok(())
}

pub(crate) fn reshape(op: &Checked<'_>) -> Result<()> {
    let (input, result) = (&op.body[op.op.operands[0]], op.result());
    if let Some((from, to)) = input.static_shape().zip(result.static_shape()) {
        ensure!(
            shape::count(from) == shape::count(to),
            "`{input}` and `{result}` must have the same number of elements"
        );
    }
    keeps_elements(op)
}
