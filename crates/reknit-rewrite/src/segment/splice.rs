//! Joins compiled segments into one body, and their lineages into one lineage.
//!
//! The ops of each segment keep their order, so an op's id in the spliced body is its id in its segment
//! plus the number of ops in the segments before. Only the terminators are left out, but for the last.

use reknit_ir::{BlockId, Body, IntoOp, Op, OpId, Value, Values, func};

use super::Wiring;
use crate::{Blocked, Lineage, Made, Outcome, Step};

/// The function that was cut, with each segment's ops replaced by those of a body.
pub fn splice<'a>(
    function: &Body,
    segments: impl Iterator<Item = (&'a Wiring, &'a Body)> + Clone,
) -> Body {
    let mut spliced = Body::with_capacity(segments.clone().map(|(_, it)| it.op_count()).sum());
    let arguments = function.arguments(Body::ENTRY);
    spliced.add_block(function.types(arguments));
    // The spliced body's value for each value of the function that crosses a cut.
    let mut crossing = vec![Value::new(0); function.value_count()];
    for (argument, &new) in arguments.iter().zip(spliced.arguments(Body::ENTRY)) {
        crossing[argument.index()] = new;
    }
    let mut results = Values::new();
    for (wiring, body) in segments {
        let mut values = vec![Value::new(0); body.value_count()];
        for (argument, input) in body.arguments(Body::ENTRY).iter().zip(&wiring.inputs) {
            values[argument.index()] = crossing[input.index()];
        }
        for op in body.ops(Body::ENTRY).take_while(|&op| body.next(op).is_some()) {
            copy_op(body, op, &mut values, &mut spliced, Body::ENTRY);
        }
        results.clear();
        for (output, result) in wiring.outputs.iter().zip(body.results(Body::ENTRY)) {
            crossing[output.index()] = values[result.index()];
            results.push(values[result.index()]);
        }
    }
    spliced.append(Body::ENTRY, func::Return { values: results }.into_op(), []);
    spliced
}

/// `values` has the value in `to` for each value of `from` so far.
fn copy_op(from: &Body, op: OpId, values: &mut [Value], to: &mut Body, block: BlockId) {
    let op = &from[op];
    let mut copy = op.with_operands(op.operands.iter().map(|it| values[it.index()]));
    for &region in &op.regions {
        let new = to.add_block(from.types(from.arguments(region)));
        for (argument, &copy) in from.arguments(region).iter().zip(to.arguments(new)) {
            values[argument.index()] = copy;
        }
        from.ops(region).for_each(|op| copy_op(from, op, values, to, new));
        copy.regions.push(new);
    }
    let id = to.append(block, copy, op.results.iter().map(|&it| from[it].clone()));
    let Op { results: copies, .. } = &to[id];
    op.results.iter().zip(copies).for_each(|(it, &copy)| values[it.index()] = copy);
}

/// What a pass did to each segment, as if it had run on the whole function.
///
/// The input of the first pass is the function as it was cut, which is then given as `function`. That of
/// any other is the splice of the outputs of the pass before.
pub fn splice_lineages(function: Option<&Body>, segments: &[(&Wiring, &Outcome)]) -> Lineage {
    let inputs: usize = segments.iter().map(|(_, it)| it.lineage.input_ops - 1).sum();
    let input_ops = function.map_or(inputs + 1, Body::op_count);
    let mut whole = Lineage { input_ops, ..Lineage::default() };
    let mut first_input = 0;
    for (wiring, Outcome { lineage, body, .. }) in segments {
        let (first_made, first_step) = (whole.op_count(), whole.steps.len() as u32);
        let id = |op: OpId| match op.index().checked_sub(lineage.input_ops) {
            Some(made) => OpId::new(first_made + made),
            None if function.is_some() => wiring.originals[op.index()],
            None => OpId::new(first_input + op.index()),
        };
        whole.steps.extend(lineage.steps.iter().map(|step| Step {
            ops: step.ops.iter().copied().map(id).collect(),
            merged_into: step.merged_into.map(id),
            ..step.clone()
        }));
        whole.made.extend(lineage.made.iter().map(|made| Made {
            step: first_step + made.step,
            predecessor: made.predecessor.map(id),
            ..*made
        }));
        whole
            .blocked
            .extend(lineage.blocked.iter().map(|it| Blocked { op: id(it.op), ..it.clone() }));
        let ops = (0..body.op_count() - 1).map(OpId::new);
        whole.survivors.extend(ops.map(|op| id(lineage.id_of_output(op))));
        whole.ops_visited += lineage.ops_visited;
        first_input += lineage.input_ops - 1;
    }
    let terminator = function.and_then(|it| it.terminator(Body::ENTRY));
    whole.survivors.push(terminator.unwrap_or(OpId::new(inputs)));
    whole
}
