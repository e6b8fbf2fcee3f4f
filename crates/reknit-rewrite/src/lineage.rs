//! What a pass did to a body. It lies beside the body, so that equal bodies stay equal.
//!
//! Ops are named by their ids while the pass ran: those of its input, and then one more for each
//! op that it made, whether or not that lasted.

use reknit_ir::{OpId, Symbol};
use smallvec::SmallVec;

use crate::RuleName;

/// One firing of a rule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub rule: RuleName,
    /// The op that was replaced, then the others that the rule matched.
    pub ops: SmallVec<[OpId; 4]>,
    /// The function whose ops were copied in, if this step inlined one.
    pub callee: Option<Symbol>,
}

/// A rule that matched at an op, and was still blocked when the pass ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blocked {
    pub op: OpId,
    pub rule: RuleName,
    pub reason: String,
}

/// Where an op comes from.
#[derive(Debug, Clone, Copy)]
pub enum Origin<'a> {
    /// It was in the input, under this same id.
    Input,
    Made(&'a Step),
    /// It is a copy of this op of the step's callee.
    Inlined(&'a Step, OpId),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lineage {
    pub steps: Vec<Step>,
    pub blocked: Vec<Blocked>,
    pub(crate) input_ops: usize,
    /// For each op that was made: its step, and its original if it is a copy.
    pub(crate) made: Vec<(u32, Option<OpId>)>,
    /// The id of each op of the output; empty if the pass changed nothing.
    pub(crate) survivors: Vec<OpId>,
}

impl Lineage {
    /// The id that an op of the output had while the pass ran.
    pub fn id_of_output(&self, op: OpId) -> OpId {
        self.survivors.get(op.index()).copied().unwrap_or(op)
    }

    pub fn origin(&self, op: OpId) -> Origin<'_> {
        match op.index().checked_sub(self.input_ops).map(|at| self.made[at]) {
            None => Origin::Input,
            Some((step, None)) => Origin::Made(&self.steps[step as usize]),
            Some((step, Some(original))) => Origin::Inlined(&self.steps[step as usize], original),
        }
    }
}
