//! Refuses a loop in which more would change than what the lookups see.

use reknit_ir::{Body, OpId, Value, tf};
use reknit_rewrite::ModuleEditor;

use super::window::Condition;
use crate::{
    embedding::{
        Refusal, Step,
        accesses::{Access, Accesses},
        parts::Part,
    },
    fault::{Fault, Result, demand},
    scope::inputs_of,
};

pub(super) fn check(module: &ModuleEditor<'_>, step: &Step) -> Result<Condition, Refusal> {
    check_early_parts(step).map_err(|fault| (step.function, fault))?;
    check_condition(module, step).map_err(|fault| (step.owner.0, fault))
}

/// Whether `access` conflicts with an op of the part `first`, or of a later one.
fn conflicts_from(step: &Step, first: Part, access: &Access) -> bool {
    let is_late =
        |op: OpId| step.parts.ops.iter().any(|&(it, part)| it == op && part >= Some(first));
    step.accesses.all.iter().any(|(op, other)| access.conflicts_with(other) && is_late(*op))
}

fn check_early_parts(step: &Step) -> Result<()> {
    let Step { body, accesses, parts, .. } = step;
    for (at, (argument, result)) in step.arguments().iter().zip(step.results()).enumerate() {
        if accesses.handles.get(argument) != accesses.handles.get(result) {
            return Err(Fault::of_function(format!(
                "must give the handle in argument {at} back as it is"
            )));
        }
    }
    for op in step.section(Part::Host..=Part::Forward).ops {
        let is_late = |it: &Value| parts.sources[it] == Part::Backward;
        demand!(
            !inputs_of(body, &[op]).iter().any(is_late),
            body,
            op,
            "runs with the lookups, and so cannot take a value from the updates of the step before"
        );
        let access = accesses.all.iter().find(|it| it.0 == op).map(|it| &it.1);
        demand!(
            Part::marked(&body[op]).is_some()
                || !access.is_some_and(|it| it.writes && conflicts_from(step, Part::Backward, it)),
            body,
            op,
            "runs with the lookups, and so cannot write to a resource that the updates use"
        );
    }
    Ok(())
}

fn check_condition(module: &ModuleEditor<'_>, step: &Step) -> Result<Condition> {
    let (body, op) = (module[step.owner.0].body(), step.owner.1);
    let function =
        body[op].view().and_then(|it: tf::While| module.find(&it.cond)).map(|it| &module[it]);
    let Some((function, &[truth])) = function.map(|it| (it, it.body().results(Body::ENTRY))) else {
        return Err(Fault::at(body, op, "needs a condition that has a body, and gives one value"));
    };
    let start = "cannot be pipelined, since its condition";
    for (at, (&own, of_step)) in
        function.body().arguments(Body::ENTRY).iter().zip(step.arguments()).enumerate()
    {
        demand!(
            step.parts.sources[of_step] < Part::Core
                || function.editor.uses().users(own).is_empty(),
            body,
            op,
            "{start} takes argument {at} from the dense layers or the updates"
        );
    }
    let accesses = Accesses::of(module, function.body(), &body[op].operands);
    demand!(
        !accesses.all.iter().any(|it| conflicts_from(step, Part::Core, &it.1)),
        body,
        op,
        "{start} shares a resource with the dense layers or the updates"
    );
    Ok(Condition { symbol: function.symbol.clone(), ty: function.body()[truth].clone() })
}
