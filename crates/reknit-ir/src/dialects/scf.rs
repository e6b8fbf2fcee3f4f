//! The branches and loops of a definition of TFR.

use reknit_tensor::{Result, ensure};

use crate::{
    BlockId, Type, arith,
    forms::{self, scf as form},
    table::ops,
    tfr,
    verify::Checked,
};

ops! {
    /// Runs its first region if the condition holds, and else its second.
    If = "scf.if"(condition) .any_results().regions(2).form(form::IF).verify(branch);
    /// Runs its region for each number from `lower` up to `upper`, and carries values along.
    For = "scf.for"(lower, upper, step, *starts) .any_results().regions(1).form(form::FOR).verify(repetition);
    /// Ends such a region.
    Yield = "scf.yield"(*values) .terminator().form(forms::LIST);
}

fn branch(op: &Checked<'_>) -> Result<()> {
    ensure!(*op.ty(0) == arith::BOOL, "the condition must be an `i1`, but is a `{}`", op.ty(0));
    op.op.regions.iter().try_for_each(|&region| check_region(op, region, &[]))
}

fn repetition(op: &Checked<'_>) -> Result<()> {
    let (counter, results) = (op.ty(0), op.body.types(&op.op.results));
    ensure!(
        arith::integer_attr(0, counter).is_some() && op.ty(1) == counter && op.ty(2) == counter,
        "the bounds and the step must be integers of one type"
    );
    ensure!(
        tfr::are_alike(&op.body.types(&op.op.operands[3..]), &results),
        "must have a result for each value that it carries, of the same type"
    );
    check_region(op, op.op.regions[0], &[vec![counter.clone()], results].concat())
}

fn check_region(op: &Checked<'_>, region: BlockId, arguments: &[Type]) -> Result<()> {
    let body = op.body;
    ensure!(
        tfr::are_alike(&body.types(body.arguments(region)), arguments),
        "has a region with the wrong arguments"
    );
    ensure!(
        tfr::are_alike(&body.types(body.results(region)), &body.types(&op.op.results)),
        "has a region that does not yield the types of its results"
    );
    Ok(())
}
