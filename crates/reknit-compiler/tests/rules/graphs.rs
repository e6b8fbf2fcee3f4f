//! The graph fuzzer: whole graphs, grown from nothing, must run in LiteRT as the evaluator says.
//!
//! `cargo xtask graphs` runs it for longer, through `FUZZ_GRAPHS` and `FUZZ_SEED`.

mod allowance;
mod control;
mod elementwise;
mod extremes;
mod graph;
mod grower;
mod indexing;
mod judge;
mod layers;
mod movement;
mod reductions;
mod shrink;

use std::collections::BTreeMap;

use reknit_tensor::Tensor;

use self::{
    allowance::Expected,
    graph::Graph,
    grower::grow,
    judge::{Fault, Flags, Verdict, final_ir, judge},
    shrink::shrink,
};
use crate::{fuzz::setting, program::Program, workspace};

/// After so many faults the rest are mostly of the same kinds, and shrinking them takes long.
const MAX_FAULTS: usize = 20;

pub(crate) fn graphs_run_as_they_are_evaluated() {
    let (count, first) = (setting("FUZZ_GRAPHS", 300), setting("FUZZ_SEED", 0));
    let other_flags = Flags::others();
    let (mut builds, mut right, mut faults) = (0, 0, Vec::new());
    let mut refusals: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for seed in first..first + count {
        let graph = grow(seed);
        for flags in [Flags::DEFAULT, other_flags[seed as usize % other_flags.len()]] {
            builds += 1;
            match judge(&graph, flags, seed) {
                Verdict::Right => {
                    right += 1;
                    continue;
                }
                Verdict::Unspecified => {}
                Verdict::Refused(reason) => {
                    // A message first names the op that cannot be converted.
                    let op = reason.split('`').nth(1).unwrap_or(&reason);
                    refusals.entry(op.to_owned()).or_default().push(seed);
                }
                Verdict::Faulty(fault) => faults.push(report(graph.clone(), flags, seed, fault)),
            }
            break;
        }
        if faults.len() == MAX_FAULTS {
            println!("Stopped after the seed {seed}.");
            break;
        }
    }
    for (op, seeds) in &refusals {
        println!("{} refused for `{op}`, as with the seed {}", seeds.len(), seeds[0]);
    }
    let refused: usize = refusals.values().map(Vec::len).sum();
    println!(
        "Of {builds} builds, {right} are right, {refused} refused and {} faulty.",
        faults.len()
    );
    assert!(faults.is_empty(), "{} graphs fail:\n{}", faults.len(), faults.join("\n"));
    assert!(count < 100 || right * 10 > builds * 8, "too few graphs are judged");
}

/// Shrinks the graph, prints it, and saves it beside its final IR. Gives the path.
fn report(graph: Graph, flags: Flags, seed: u64, fault: Fault) -> String {
    let fault_of = |graph: &Graph| match judge(graph, flags, seed) {
        Verdict::Faulty(other) if other.check == fault.check => Some(other.message),
        _ => None,
    };
    let small = shrink(graph, |it| fault_of(it).is_some());
    // Memory that is read before it is written may hold something else by now.
    let message = fault_of(&small).unwrap_or(fault.message).replace('\n', " ");
    let summary = format!("Seed {seed}, {flags}. {}: {message}", fault.check);
    let path = workspace().join(format!("target/graph-{seed}.mlir"));
    std::fs::write(&path, format!("// {summary}\n{small}")).unwrap();
    if let Some(built) = final_ir(&small, flags, seed) {
        std::fs::write(path.with_extension("built.mlir"), built).unwrap();
    }
    println!("{summary}\n{small}");
    path.display().to_string()
}

/// The allowance for rounding must not hide a fault: here, one element that is off by a thousandth of
/// its output's largest, or an integer that is off by one.
pub(crate) fn allowances_let_no_small_fault_pass() {
    let (mut planted, mut found) = (0, 0);
    for seed in 0..40 {
        let graph = grow(seed);
        let (program, inputs) =
            (Program::parse(graph.to_string().as_bytes()).unwrap(), graph.inputs(seed));
        let Some(mut expected) = Expected::new(&program, &inputs).unwrap() else { continue };
        let mut outputs = expected.outputs.clone();
        expected.check(&outputs).unwrap();
        let (dtype, mut numbers) = (outputs[0].dtype(), outputs[0].to_floats());
        let largest = numbers.iter().fold(1.0, |most, it| it.abs().max(most));
        let error = if dtype.is_float() { 1e-3 * largest } else { 1.0 };
        numbers[0] += if numbers[0] > 0.0 { -error } else { error };
        outputs[0] = Tensor::from_floats(dtype, outputs[0].shape(), numbers);
        planted += 1;
        found += usize::from(expected.check(&outputs).is_err());
    }
    assert!(found * 10 >= planted * 8, "only {found} of {planted} faults are found");
}
