//! An op as its formula sees it.

use reknit_ir::{AttrCodec, DYNAMIC, OpKind, Values};
use reknit_passes::import::tensorflow::build::retyped;
use reknit_rewrite::Replacement;

use super::prelude::*;

/// The first results of an op. Any further ones hold nothing, and must not be used.
pub(super) type Results<'a> = Attempt<Vec<Expr<'a>>>;

pub(super) type Formulas = &'static [(OpKind, fn(Call<'_>) -> Results<'_>)];

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) cx: &'a Cx<'a>,
    pub(super) op: &'a Op,
}

impl<'a> Call<'a> {
    pub(super) fn all_operands(self) -> Results<'a> {
        self.op.operands.iter().map(|&operand| self.tensor(operand)).collect()
    }

    /// Blocks the rule unless `operand` has a known rank, and plain numbers.
    fn tensor(self, operand: Value) -> Attempt<Expr<'a>> {
        self.cx.sizes(operand)?;
        Expr::plain(self.cx, operand)
    }

    /// The first `N` operands.
    pub(super) fn operands<const N: usize>(self) -> Attempt<[Expr<'a>; N]> {
        let first = self.op.operands.first_chunk::<N>().ok_or(NoMatch)?;
        first.iter().try_for_each(|&operand| self.tensor(operand).map(drop))?;
        Ok(first.map(|operand| Expr::new(self.cx, operand)))
    }

    /// An attribute, or its default.
    pub(super) fn attr<T: AttrCodec>(self, name: &str) -> Attempt<T> {
        self.op.setting(name).as_ref().and_then(T::decode).ok_or(NoMatch)
    }

    pub(super) fn float(self, name: &str) -> Attempt<f64> {
        self.attr::<f32>(name).map(f64::from)
    }

    /// The shape of the first result, which the vector `sizes` lists. Its type may know more of it.
    pub(super) fn listed_shape(self, sizes: Expr<'a>) -> Attempt<Vec<Size<'a>>> {
        let declared = self.cx.sizes(self.op.results[0])?;
        let measured = self.measured_by(sizes.value).filter(|it| it.len() == declared.len());
        let declared = measured.iter().fold(declared, |declared, measured| {
            declared.iter().zip(measured).map(|(&a, &b)| a.min(b)).collect()
        });
        let size = |(axis, &size): (usize, &usize)| match size {
            DYNAMIC => sizes.entry(axis),
            size => size.into(),
        };
        Ok(declared.iter().enumerate().map(size).collect())
    }

    /// The sizes in the type of the tensor that `sizes` is the shape of.
    fn measured_by(self, sizes: Value) -> Option<Dims> {
        let op = self.cx.def::<Op>(sizes).ok()?;
        let at = op.results.iter().position(|&it| it == sizes)?;
        let is_shape = op.kind == tf::Shape::KIND || op.kind == tf::ShapeN::KIND;
        self.cx.sizes(*op.operands.get(at).filter(|_| is_shape)?).ok()
    }

    pub(super) fn replace_by(self, results: Vec<Expr<'a>>) -> Rewrite {
        let Call { cx, op } = self;
        let replacement = |(at, &old): (usize, &Value)| {
            if op.results.len() > 1 && cx.users(old).is_empty() {
                return Ok(results[0].value);
            }
            let new = results.get(at).ok_or_else(|| blocked!("its result #{at} is used"))?;
            retyped(cx, new.retyped(&cx.ty(old)).value, cx.ty(old))
        };
        let values = op.results.iter().enumerate().map(replacement).collect::<Attempt<Values>>()?;
        cx.verify_draft()?;
        Ok(Replacement(values))
    }
}

/// Blocks the rule unless each tensor has the rank beside it.
pub(super) fn require_ranks(tensors: &[(Expr<'_>, usize)]) -> Attempt<()> {
    for &(tensor, rank) in tensors {
        let own = tensor.cx().sizes(tensor.value)?.len();
        require!(own == rank, "an operand has {own} axes, and not {rank}");
    }
    Ok(())
}
