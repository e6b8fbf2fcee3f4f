//! What a pass did to a body. It lies beside the body, so that equal bodies stay equal.
//!
//! Ops are named by their ids while the pass ran: those of its input, and then one more for each
//! op that it made, whether or not that lasted.

use reknit_ir::{OpId, OpKind, Symbol};
use smallvec::SmallVec;

use crate::RuleName;

/// One firing of a rule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub rule: RuleName,
    /// The op that was replaced, then the others that went with it.
    pub ops: SmallVec<[OpId; 4]>,
    /// The earlier op that computes the same and stays, if this step merged two.
    pub merged_into: Option<OpId>,
    /// The function whose ops were copied in, if this step inlined one.
    pub callee: Option<Symbol>,
}

impl Step {
    pub(crate) fn new(rule: RuleName, ops: impl IntoIterator<Item = OpId>) -> Step {
        Step { rule, ops: ops.into_iter().collect(), merged_into: None, callee: None }
    }
}

/// A rule that matched at an op, and was still blocked when the pass ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blocked {
    pub op: OpId,
    pub rule: RuleName,
    pub reason: String,
}

/// An op that a step made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Made {
    pub(crate) step: u32,
    pub kind: OpKind,
    /// The op that its step erased and that it is a new form of: a convolution before a bias was
    /// fused into it, say.
    pub predecessor: Option<OpId>,
    /// The op of the step's callee that it is a copy of.
    pub original: Option<OpId>,
}

/// Where an op comes from.
#[derive(Debug, Clone, Copy)]
pub enum Origin<'a> {
    /// It was in the input, under this same id.
    Input,
    /// A step made it in place of this op.
    Made(OpId),
    /// It is a copy of this op of the step's callee.
    Inlined(&'a Step, OpId),
}

/// The record of one run of a pass on one function.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lineage {
    pub steps: Vec<Step>,
    pub blocked: Vec<Blocked>,
    /// What an analysis has to say of an op, or else of the function.
    pub findings: Vec<(Option<OpId>, String)>,
    /// On how many ops a rule was tried, or a step taken.
    pub ops_visited: usize,
    pub(crate) input_ops: usize,
    pub(crate) made: Vec<Made>,
    /// The id of each op of the output; empty if the pass changed nothing.
    pub(crate) survivors: Vec<OpId>,
}

impl Lineage {
    /// The id that an op of the output had while the pass ran.
    pub fn id_of_output(&self, op: OpId) -> OpId {
        self.survivors.get(op.index()).copied().unwrap_or(op)
    }

    /// The id that each op of the output had while the pass ran.
    pub fn ids_of_outputs(&self) -> impl Iterator<Item = OpId> {
        let count = if self.survivors.is_empty() { self.input_ops } else { self.survivors.len() };
        (0..count).map(|op| self.id_of_output(OpId::new(op)))
    }

    /// The number of ids that were given out.
    pub fn op_count(&self) -> usize {
        self.input_ops + self.made.len()
    }

    /// How `op` was made, unless it is an op of the input.
    pub fn made(&self, op: OpId) -> Option<Made> {
        Some(self.made[op.index().checked_sub(self.input_ops)?])
    }

    /// The ops that the step with this index made.
    pub fn made_by(&self, step: usize) -> impl Iterator<Item = OpId> + use<> {
        let first = |step: usize| {
            self.input_ops + self.made.partition_point(|it| (it.step as usize) < step)
        };
        (first(step)..first(step + 1)).map(OpId::new)
    }

    /// The op of the input that `op` is, or took the place of.
    pub fn ancestor(&self, mut op: OpId) -> OpId {
        loop {
            op = match self.origin(op) {
                Origin::Input => return op,
                Origin::Made(predecessor) => predecessor,
                Origin::Inlined(step, _) => step.ops[0],
            };
        }
    }

    pub fn origin(&self, op: OpId) -> Origin<'_> {
        let Some(Made { step, original, predecessor, .. }) = self.made(op) else {
            return Origin::Input;
        };
        let step = &self.steps[step as usize];
        match original {
            Some(original) => Origin::Inlined(step, original),
            None => Origin::Made(predecessor.unwrap_or(step.ops[0])),
        }
    }
}
