//! Conditions that rows list, where a function of their own would be too much.

use reknit_tensor::{Result, ensure};

use super::{
    Checked,
    signature::{quantized_bits, tag},
};
use crate::{Type, tfl};

/// In place of an operand's index: the first result.
pub(crate) const OUT: usize = usize::MAX;

/// A rank that is not known, or an operand that is left out, meets every demand on ranks.
#[derive(Clone, Copy)]
pub(crate) enum Demand {
    /// These operands have this rank.
    Ranked(&'static [usize], usize),
    MinRank(usize, usize),
    /// The same, in the other wording that upstream has for it.
    Reaches(usize, usize),
    /// The result has the elements of this operand.
    Keeps(usize),
    /// The same, with the words for the two in the message.
    Like(usize, &'static str),
    /// Two values have the same elements.
    Same(usize, usize, &'static str),
    Holds(&'static str, fn(&Checked<'_>) -> bool),
    /// A limit of LiteRT's kernel, as are the demands below.
    MaxRank(usize, usize),
    /// The operands have one shape, or at most this rank.
    BroadcastsWithin(usize),
    Runs(&'static str, fn(&Checked<'_>) -> bool),
}

impl Demand {
    pub(super) fn is_of_kernel(self) -> bool {
        matches!(self, Demand::MaxRank(..) | Demand::BroadcastsWithin(_) | Demand::Runs(..))
    }

    pub(super) fn check(self, op: &Checked<'_>) -> Result<()> {
        let fault = match self {
            Demand::Ranked(operands, rank) => (operands.iter())
                .find(|&&at| op.rank(at).is_some_and(|it| it != rank))
                .map(|at| format!("operand {at} is {rank}-D")),
            Demand::MinRank(at, rank) => (op.rank(at).filter(|&it| it < rank))
                .map(|_| format!("operand {at} is at least {rank}-D")),
            Demand::Reaches(at, rank) => {
                (op.rank(at).filter(|&it| it < rank)).map(|_| format!("operand {at} is {rank}-D or more"))
            }
            Demand::MaxRank(at, rank) => (op.rank(at).filter(|&it| it > rank))
                .map(|_| format!("operand {at} is at most {rank}-D")),
            Demand::Keeps(at) => return Demand::Like(at, "input and output").check(op),
            Demand::Like(at, both) => {
                (!op.are_alike(at, OUT)).then(|| format!("{both} must have same element type"))
            }
            Demand::Same(a, b, claim) => (!op.are_alike(a, b)).then(|| claim.to_owned()),
            Demand::BroadcastsWithin(rank) => (!op.broadcasts_within(rank)).then(|| {
                format!(
                    "operands do not have the same shape or broadcastable shapes within the rank {rank}"
                )
            }),
            Demand::Holds(claim, holds) | Demand::Runs(claim, holds) => {
                (!holds(op)).then(|| claim.to_owned())
            }
        };
        ensure!(fault.is_none(), "failed to verify that {}", fault.unwrap_or_default());
        Ok(())
    }
}

impl Checked<'_> {
    /// The type of an operand, or of the first result for [`OUT`].
    pub(crate) fn ty(&self, at: usize) -> &Type {
        let value = if at == OUT { self.op.results.first() } else { self.op.operands.get(at) };
        value.map_or(&Type::None, |&value| &self.body[value])
    }

    pub(crate) fn rank(&self, at: usize) -> Option<usize> {
        self.ty(at).shape().map(<[_]>::len)
    }

    /// The size of an operand along an axis, if it is known.
    pub(crate) fn size(&self, at: usize, axis: usize) -> Option<usize> {
        self.ty(at).shape()?.get(axis).copied().filter(|&size| size != crate::DYNAMIC)
    }

    /// The values of an operand that is a short literal list of integers.
    pub(crate) fn ints(&self, at: usize) -> Option<Vec<i64>> {
        self.definer(self.op.operands[at])?.constant()?.to_ints()
    }

    /// Whether two values have one element type, or are quantized to as many bits.
    pub(crate) fn are_alike(&self, a: usize, b: usize) -> bool {
        let (a, b) = (self.ty(a), self.ty(b));
        a.element() == b.element()
            || [a, b].contains(&&Type::None)
            || [(a, b), (b, a)].into_iter().any(|(a, b)| tag(a) == "ui8" && tag(b) == "quint8")
            || quantized_bits(a).is_some_and(|bits| Some(bits) == quantized_bits(b))
    }

    pub(crate) fn broadcasts_within(&self, limit: usize) -> bool {
        let (operands, first) = (0..self.op.operands.len(), self.ty(0).static_shape());
        let target =
            |at: usize| Some(self.definer(self.op.operands[at])?.view::<tfl::BroadcastTo>()?.shape);
        target(0).is_some() && operands.clone().all(|at| target(at) == target(0))
            || first.is_some() && operands.clone().all(|at| self.ty(at).static_shape() == first)
            || operands.filter_map(|at| self.rank(at)).all(|rank| rank <= limit)
    }
}
