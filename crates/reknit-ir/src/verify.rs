//! Checks an op against its row. Rules and kernels rely on what is checked here.

mod demand;
mod signature;

use std::cell::OnceCell;

use reknit_tensor::{Error, Result, ensure, shape};

pub(crate) use self::{
    demand::{Demand, OUT},
    signature::tag,
};
use crate::{Body, DYNAMIC, Op, OpView, Traits, Type, Value, tfl};

pub(crate) type Verifier = fn(&Checked<'_>) -> Result<()>;

/// An op whose operands, results and attributes are known to be as many and of the kinds that
/// its row says.
pub(crate) struct Checked<'a> {
    pub(crate) body: &'a Body,
    pub(crate) op: &'a Op,
    /// The first shape that a check worked out for the result.
    inferred: OnceCell<shape::Dims>,
}

/// The error is a sentence about the op, without its name.
pub fn verify_op(body: &Body, op: &Op) -> Result<()> {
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
    let op = Checked::new(body, op);
    kind.demands.iter().filter(|it| !it.is_of_kernel()).try_for_each(|it| it.check(&op))?;
    (kind.verifier)(&op)
}

/// Checks a verified op against the types and ranks that upstream says LiteRT takes.
pub fn verify_for_runtime(body: &Body, op: &Op) -> Result<()> {
    let (demands, op) = (op.kind.demands, Checked::new(body, op));
    signature::check(&op)?;
    demands.iter().filter(|it| it.is_of_kernel()).try_for_each(|it| it.check(&op))
}

/// Checks that the shapes and types of a verified op fit together, so that it can be run.
pub fn check_fit(body: &Body, op: &Op) -> Result<()> {
    ensure!(
        !op.kind.is(Traits::ACTIVATES) || op.activation() != tfl::Activation::SignBit,
        "has the activation SIGN_BIT, which no kernel of LiteRT applies"
    );
    (op.kind.fit)(&Checked::new(body, op))
}

/// The shape of the first result of a verified op, if its checks work that out from the operands.
pub fn inferred_shape(body: &Body, op: &Op) -> Option<shape::Dims> {
    let op = Checked::new(body, op);
    (op.op.kind.verifier)(&op).and_then(|()| (op.op.kind.fit)(&op)).ok()?;
    op.inferred.into_inner()
}

impl<'a> Checked<'a> {
    fn new(body: &'a Body, op: &'a Op) -> Checked<'a> {
        Checked { body, op, inferred: OnceCell::new() }
    }

    pub(crate) fn view<V: OpView>(&self) -> Result<V> {
        self.op.view().ok_or_else(|| Error("the op is malformed".to_owned()))
    }

    pub(crate) fn result(&self) -> &Type {
        &self.body[self.op.results[0]]
    }

    /// Checks the first result's shape against the one inferred from the shapes of `values`.
    /// While any of them is dynamic, nothing is checked.
    pub(crate) fn infers<const N: usize, S: AsRef<[usize]>>(
        &self,
        values: [Value; N],
        infer: impl FnOnce([&[usize]; N]) -> Result<S>,
    ) -> Result<()> {
        let shapes = values.map(|value| self.body[value].static_shape());
        if shapes.contains(&None) {
            return Ok(());
        }
        let inferred = infer(shapes.map(Option::unwrap_or_default))?;
        self.inferred.get_or_init(|| inferred.as_ref().into());
        let expected = self.result().with_shape(inferred.as_ref());
        ensure!(
            are_compatible(self.result(), &expected),
            "the result must be `{expected}`, but is `{}`",
            self.result()
        );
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

    /// Checks that the result has the elements of the first operand.
    pub(crate) fn keeps_elements(&self) -> Result<()> {
        self.same_elements([self.op.operands[0], self.op.results[0]])
    }

    pub(crate) fn all_values(&self) -> impl Iterator<Item = Value> {
        self.op.operands.iter().chain(&self.op.results).copied()
    }
}

/// Whether two shapes agree wherever both are known.
pub fn are_compatible(a: &Type, b: &Type) -> bool {
    let Some((a, b)) = a.shape().zip(b.shape()) else { return true };
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b || *a == DYNAMIC || *b == DYNAMIC)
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

/// The result has the shape to which all operands broadcast.
pub(crate) fn broadcast_shapes(op: &Checked<'_>) -> Result<()> {
    let shapes: Option<Vec<_>> =
        op.op.operands.iter().map(|&it| op.body[it].static_shape()).collect();
    let Some(shapes) = shapes else { return Ok(()) };
    let common = shapes.iter().try_fold(shape::Dims::new(), |all, one| shape::broadcast(&all, one));
    op.infers([], |[]| {
        common.ok_or_else(|| Error(format!("the shapes {shapes:?} do not broadcast")))
    })
}

pub(crate) fn broadcast_types(op: &Checked<'_>) -> Result<()> {
    broadcast_shapes(op)?;
    op.same_elements(op.all_values())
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
    op.keeps_elements()
}

pub(crate) fn concatenation(op: &Checked<'_>, axis: i64) -> Result<()> {
    ensure!(!op.op.operands.is_empty(), "expected at least one operand");
    op.same_elements(op.all_values())?;
    let shapes: Option<Vec<_>> =
        op.op.operands.iter().map(|&it| op.body[it].static_shape()).collect();
    let Some(shapes) = shapes else { return Ok(()) };
    let axis = shape::axis(axis, shapes[0].len())
        .ok_or_else(|| Error(format!("axis {axis} is out of range")))?;
    let mut joined = shape::reduced(shapes[0], &[axis], true);
    ensure!(
        shapes.iter().all(|shape| shape::reduced(shape, &[axis], true) == joined),
        "the shapes {shapes:?} may differ only along axis {axis}"
    );
    joined[axis] = shapes.iter().map(|shape| shape[axis]).sum();
    op.infers([], |[]| Ok(joined))
}
