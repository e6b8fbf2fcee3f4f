//! Where TensorFlow's ops run: on which device, on how many replicas, and what runs at the same time.

// A field has the name of MLIR's attribute.
#![allow(non_snake_case)]

use reknit_tensor::{Result, ensure};
use smol_str::SmolStr;

use crate::{
    Attrs, Symbol, Type, Value, are_compatible,
    forms::{self, tf_device as form},
    table::ops,
    verify::Checked,
};

ops! {
    /// Runs its region on one device.
    Launch = "tf_device.launch"() { device: SmolStr } .has_effects().any_results().regions(1).verify(gives_its_regions);
    /// Calls a function on one device.
    LaunchFunc = "tf_device.launch_func"(*args) { device: SmolStr, func: Symbol } .has_effects().any_results();
    /// Runs its region as one compiled program.
    Cluster = "tf_device.cluster"() { policy: Option<SmolStr> } .has_effects().any_results().regions(1)
        .verify(gives_its_regions);
    /// Calls a function as one compiled program.
    ClusterFunc = "tf_device.cluster_func"(*args) { func: Symbol } .has_effects().any_results();
    /// Runs its regions at the same time, and gives the results of one after those of another.
    ParallelExecute = "tf_device.parallel_execute"() .has_effects().any_results().any_regions().verify(gives_its_regions);
    /// Runs its region on `n` replicas. Each value that the region gives becomes `n` results.
    Replicate = "tf_device.replicate"(*inputs) { n: i32, devices: Option<Attrs>, operandSegmentSizes: Vec<i64> }
        .has_effects().any_results().regions(1).form(form::REPLICATE).verify(replicate);
    /// Ends a region.
    Return = "tf_device.return"(*values) .terminator().form(forms::LIST);
}

impl Replicate {
    /// The number of the region's arguments for which each replica has its own operand. They come
    /// first. The others are *packed*: all replicas get the same.
    pub fn replicated(&self) -> usize {
        (self.operandSegmentSizes[0] / i64::from(self.n)) as usize
    }

    /// The positions of the operands behind the region's `at`-th argument.
    pub fn operands_of(&self, at: usize) -> std::ops::Range<usize> {
        let (n, replicated) = (self.n as usize, self.replicated());
        let start = |at: usize| at.min(replicated) * n + at.saturating_sub(replicated);
        start(at)..start(at + 1)
    }
}

fn fit_together(a: &Type, b: &Type) -> bool {
    let kind = |ty: &Type| (ty.dtype(), ty.handle().map(|it| it.kind));
    are_compatible(a, b) && kind(a) == kind(b)
}

fn gives_its_regions(op: &Checked<'_>) -> Result<()> {
    let (body, regions) = (op.body, &op.op.regions);
    ensure!(!regions.is_empty(), "must have at least one region");
    ensure!(
        regions.iter().all(|&it| body.arguments(it).is_empty()),
        "must have no block arguments"
    );
    let given: Vec<Value> = regions.iter().flat_map(|&it| body.results(it)).copied().collect();
    ensure!(
        given.len() == op.op.results.len(),
        "number of output types ({}) must match the total number of outputs from all regions ({}).",
        op.op.results.len(),
        given.len()
    );
    ensure!(
        given.iter().zip(&op.op.results).all(|(&a, &b)| fit_together(&body[a], &body[b])),
        "output types must be a concatenated list of output types for each regions."
    );
    Ok(())
}

fn replicate(op: &Checked<'_>) -> Result<()> {
    let (view, body, region) = (op.view::<Replicate>()?, op.body, op.op.regions[0]);
    ensure!(view.n >= 2, "expects 'n' to be at least 2, got {}", view.n);
    let n = view.n as usize;
    for (_, devices) in view.devices.iter().flat_map(Attrs::iter) {
        let names = devices.as_array().filter(|all| all.iter().all(|it| it.as_str().is_some()));
        ensure!(
            names.is_some(),
            "expects 'devices' to be a map between alias and device name list."
        );
        let count = names.map_or(0, <[_]>::len);
        ensure!(count == n, "expects number of devices ({count}) to be equal to 'n' ({n})");
    }

    let total = view.inputs.len() as i64;
    ensure!(
        matches!(view.operandSegmentSizes[..], [a, b] if (0..=total).contains(&a) && b == total - a),
        "expects 'operandSegmentSizes' to count its replicated and its packed operands"
    );
    let [replicated, packed] = [0, 1].map(|at| view.operandSegmentSizes[at] as usize);
    ensure!(
        replicated.is_multiple_of(n),
        "expects number of replicated inputs ({replicated}) to be evenly divisible by 'n' ({n})"
    );
    let arguments = body.arguments(region);
    ensure!(
        arguments.len() == replicated / n + packed,
        "expects number of block arguments ({}) to be equal to number of replicated inputs \
         ({replicated}) / 'n' ({n}) + number of packed inputs ({packed})",
        arguments.len()
    );
    for (at, &argument) in arguments.iter().enumerate() {
        for operand in view.operands_of(at) {
            ensure!(
                fit_together(&body[view.inputs[operand]], &body[argument]),
                "expects operand {operand} and block argument {at} to have compatible types"
            );
        }
    }

    let (given, results) = (body.results(region), &op.op.results);
    ensure!(
        results.len() == n * given.len(),
        "expects number of results ({}) to be equal to 'n' * number of terminator operands ({n} * {})",
        results.len(),
        given.len()
    );
    for (at, &result) in results.iter().enumerate() {
        ensure!(
            fit_together(&body[result], &body[given[at / n]]),
            "incompatible types for result {at} and terminator operand {}",
            at / n
        );
    }
    Ok(())
}
