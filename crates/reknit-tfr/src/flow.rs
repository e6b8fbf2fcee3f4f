//! Branches and loops, whose conditions and bounds follow from attributes and shapes.

use reknit_ir::{OpId, Values, arith, func, scf};
use reknit_rewrite::{Builder, RuleName};

use crate::{
    facts::Facts,
    walk::{Halt, Step, Walk},
};

/// An `scf.if` on a constant → the ops of the branch that it takes.
pub(crate) const TAKE: RuleName = RuleName("take_scf_branch");
/// An `scf.for` with constant bounds → a copy of its ops for each turn.
pub(crate) const UNROLL: RuleName = RuleName("unroll_scf_loop");

impl Walk<'_, '_> {
    pub(crate) fn take_branch(&mut self, id: OpId) -> Step {
        let body = self.editor.body();
        let unknown = || Halt::Blocked(TAKE, "the condition is not a constant".to_owned());
        let condition = self.editor.integer(body[id].operands[0]).ok_or_else(unknown)?;
        let taken = body[id].regions[usize::from(condition == 0)];
        let ops: Vec<OpId> =
            body.ops(taken).filter(|&it| Some(it) != body.terminator(taken)).collect();
        let values = Values::from(body.results(taken));
        self.begin(TAKE, id)?;
        ops.iter().for_each(|&op| self.editor.move_before(op, id));
        self.editor.replace(id, &values);
        self.visit_next(ops);
        Ok(())
    }

    pub(crate) fn unroll(&mut self, id: OpId) -> Step {
        let body = self.editor.body();
        let scf::For { lower, upper, step, starts: mut carried } =
            body[id].view().ok_or(Halt::Skip)?;
        let (region, counter) = (body[id].regions[0], body[lower].clone());
        let [Some(lower), Some(upper), Some(step)] =
            [lower, upper, step].map(|it| self.editor.integer(it))
        else {
            return Err(Halt::Blocked(
                UNROLL,
                "the bounds of the loop are not constants".to_owned(),
            ));
        };
        if step <= 0 {
            return Err(format!("the step of a loop must be positive, but is {step}").into());
        }
        let turns = upper.max(lower).abs_diff(lower).div_ceil(step.unsigned_abs());
        self.make_room(
            body.walk(region).len().saturating_mul(turns.try_into().unwrap_or(usize::MAX)),
        )?;
        self.begin(UNROLL, id)?;
        let counts = (lower..upper).step_by(step as usize);
        for value in counts.filter_map(|it| arith::integer_attr(it, &counter)) {
            carried
                .insert(0, self.editor.before(id).build(func::Constant { value }, counter.clone()));
            carried = self.splice((None, region), &carried, id);
        }
        self.editor.replace(id, &carried);
        Ok(())
    }
}
