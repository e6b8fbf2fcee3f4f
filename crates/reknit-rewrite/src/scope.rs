//! Which ops of a body a pass works on: all of them, those of a segment, or those at the seams.
//!
//! A rule in a segment cannot see the ops beyond it. The index of uses tells when one has tried to,
//! and its op is then *unsettled*. After the segments are spliced, the same passes run again on the
//! unsettled ops alone, and on whatever changes around them.

use reknit_ir::{Body, OpId, Traits, Value};

use crate::{Editor, Lineage, op_set::OpSet};

/// A change may complete the pattern of a rule whose root is so many ops further down.
const REACH: usize = 3;
/// A value with more users is a mask or the like, and a change at one of them leaves the others alone.
const MAX_SIBLINGS: usize = 8;

/// What a rule does in a segment when it would have to look beyond it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AtSeams {
    /// It goes by what it sees, as at the edge of a function. That suits the rules that only miss a
    /// chance if they see too little.
    Proceed,
    /// It does not fire, and no later rule is tried on its op. That suits the guards, for which a hazard
    /// that is out of sight would pass for none.
    Wait,
}

#[derive(Clone)]
pub(crate) enum Scope {
    Function,
    Segment {
        at_seams: AtSeams,
        unsettled: OpSet,
    },
    Seams {
        unsettled: OpSet,
        /// The ops that were made, erased or given other operands, and whose neighbours have yet to
        /// become unsettled.
        changed: Vec<OpId>,
    },
}

impl Scope {
    pub(crate) fn note_change(&mut self, op: OpId) {
        if let Scope::Seams { changed, .. } = self {
            changed.push(op);
        }
    }

    /// Notes that a rule at `op` has looked beyond the segment, and tells whether it must wait.
    pub(crate) fn unsettle(&mut self, op: OpId) -> bool {
        let Scope::Segment { at_seams, unsettled } = self else { return false };
        unsettled.insert(op);
        *at_seams == AtSeams::Wait
    }

    pub(crate) fn is_waiting(&self, op: OpId) -> bool {
        matches!(self, Scope::Segment { at_seams: AtSeams::Wait, unsettled } if unsettled.contains(op))
    }

    /// What replaces an op that was waiting must wait too.
    pub(crate) fn pass_on(&mut self, erased: &[OpId], made: &[OpId]) {
        if erased.iter().any(|&op| self.is_waiting(op)) {
            made.iter().for_each(|&op| _ = self.unsettle(op));
        }
    }

    /// The unsettled ops of a segment, by their ids in `output`.
    pub(crate) fn into_unsettled(self, output: &Body, lineage: &Lineage) -> Vec<OpId> {
        let Scope::Segment { unsettled, .. } = self else { return Vec::new() };
        let ops = (0..output.op_count()).map(OpId::new);
        ops.filter(|&op| unsettled.contains(lineage.id_of_output(op))).collect()
    }
}

impl Editor<'_> {
    /// The ops that the pass is to work on, in order, each after those in its regions.
    pub fn ops_in_scope(&mut self) -> Vec<OpId> {
        self.unsettle_around_changes();
        let mut ops = self.body().walk(Body::ENTRY);
        if let Scope::Seams { unsettled, .. } = &self.scope {
            ops.retain(|&op| unsettled.contains(op));
        }
        ops
    }

    fn unsettle_around_changes(&mut self) {
        let Scope::Seams { changed, .. } = &mut self.scope else { return };
        let mut changed = std::mem::take(changed);
        changed.sort_unstable();
        changed.dedup();
        let near: Vec<OpId> = changed.into_iter().flat_map(|op| self.neighbours(op)).collect();
        if let Scope::Seams { unsettled, .. } = &mut self.scope {
            near.into_iter().for_each(|op| _ = unsettled.insert(op));
        }
    }

    /// The ops at which a rule may decide otherwise after a change to `op`.
    fn neighbours(&self, op: OpId) -> Vec<OpId> {
        let (body, uses) = (self.body(), self.uses());
        let users = |value: &Value| {
            Some(uses.users(*value)).filter(|users| users.len() <= MAX_SIBLINGS).unwrap_or(&[])
        };
        let mut near = vec![op];
        let mut level = 0..1;
        for _ in 0..REACH {
            for at in level.clone() {
                near.extend(body[near[at]].results.iter().flat_map(users));
            }
            level = level.end..near.len();
        }
        for operand in &body[op].operands {
            let def = uses.def(*operand);
            if def.is_none_or(|def| !body[def].kind.is(Traits::CONSTANT)) {
                near.extend(def.iter().chain(users(operand)));
            }
        }
        near
    }
}
