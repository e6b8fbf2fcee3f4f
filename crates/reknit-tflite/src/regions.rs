//! A region may use the values around it, but a subgraph has only its inputs and its constants.

use reknit_ir::{Body, Op, Value, tfl};
use reknit_tensor::{Result, ensure};
use rustc_hash::FxHashSet;

/// The computed values from outside `op` that its regions use, in the order of first use.
pub(crate) fn captures(body: &Body, op: &Op) -> Vec<Value> {
    let mut seen = FxHashSet::default();
    let outer = body.captures(op).into_iter().filter(|&it| seen.insert(it));
    outer.filter(|&value| !body.definer(value).is_some_and(tfl::is_stored_constant)).collect()
}

/// Checks that the regions of `op` can be the subgraphs that its kernel expects.
pub(crate) fn check(body: &Body, op: &Op) -> Result<()> {
    let counts = |region: usize| {
        (body.arguments(op.regions[region]).len(), body.results(op.regions[region]).len())
    };
    let (operands, results) = (op.operands.len(), op.results.len());
    if op.kind == tfl::While::KIND {
        ensure!(
            results == operands && [counts(0), counts(1)] == [(operands, 1), (operands, operands)],
            "its regions must take all of its values, and its body must give them all back"
        );
    } else if op.kind == tfl::If::KIND {
        ensure!(
            [counts(0), counts(1)] == [(0, results); 2],
            "each of its regions must take nothing, and give all of its results"
        );
    } else {
        ensure!(
            captures(body, op).is_empty(),
            "its region uses a value that is computed outside it"
        );
    }
    Ok(())
}
