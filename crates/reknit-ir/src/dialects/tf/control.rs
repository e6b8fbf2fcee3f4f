//! Loops, branches and calls. Each comes in a form that names functions, and one with regions.

// The fields have the names of TensorFlow's attributes.
#![allow(non_snake_case)]

use reknit_tensor::{Result, ensure};
use smol_str::SmolStr;

use crate::{
    Attr, Op, Symbol, Value,
    codec::codec,
    table::ops,
    tf_device::{ClusterFunc, LaunchFunc},
    verify::Checked,
};

ops! {
    /// Calls one of two functions.
    If = "tf.If"(cond, *input) { then_branch: Symbol, else_branch: Symbol, is_stateless: bool = false }
        .has_effects().any_results();
    /// Calls the function that an index names, or else the last.
    Case = "tf.Case"(branch_index, *input) { branches: Vec<Symbol>, is_stateless: bool = false }
        .has_effects().any_results().verify(has_branches);
    /// Calls `body` on the values for as long as `cond` gives true.
    While = "tf.While"(*input) {
        cond: Symbol,
        body: Symbol,
        parallel_iterations: i64 = 10,
        is_stateless: bool = false,
        shape_invariant: Option<Attr>,
    } .has_effects().any_results().verify(carries_all);
    /// Runs one of two regions.
    IfRegion = "tf.IfRegion"(cond) {
        is_stateless: bool = false,
        _then_func_name: Option<SmolStr>,
        _else_func_name: Option<SmolStr>,
    } .has_effects().any_results().regions(2).verify(branch_regions);
    /// Runs the region that an index names, or else the last.
    CaseRegion = "tf.CaseRegion"(branch_index) { is_stateless: bool = false }
        .has_effects().any_results().any_regions().verify(branch_regions);
    /// Runs its second region on the values for as long as its first one gives true.
    WhileRegion = "tf.WhileRegion"(*input) {
        parallel_iterations: i64 = 10,
        is_stateless: bool = false,
        shape_invariant: Option<Attr>,
    } .has_effects().any_results().regions(2).verify(loop_regions);
    /// Ends a region.
    Yield = "tf.Yield"(*values) .terminator();
    /// Calls a function that has no effects.
    PartitionedCall = "tf.PartitionedCall"(*args) {
        f: Symbol,
        config: Option<SmolStr>,
        config_proto: Option<SmolStr>,
        executor_type: Option<SmolStr>,
    } .has_effects().any_results();
    /// Calls a function.
    StatefulPartitionedCall = "tf.StatefulPartitionedCall"(*args) {
        f: Symbol,
        config: Option<SmolStr>,
        config_proto: Option<SmolStr>,
        executor_type: Option<SmolStr>,
    } .has_effects().any_results();
    /// Runs StableHLO: the serialized `module`, or the function that `_entry_function` names.
    XlaCallModule = "tf.XlaCallModule"(*args) {
        Sout: Option<Attr>,
        dim_args_spec: Option<Attr>,
        disabled_checks: Option<Attr>,
        function_list: Option<Attr>,
        has_token_input_output: Option<bool>,
        module: Option<Attr>,
        platforms: Option<Attr>,
        use_shardy_partitioner: Option<bool>,
        version: Option<i64>,
    } .has_effects().any_results();
    /// What a tensor means as a condition: a scalar is true unless it is zero, any other unless it is empty.
    ToBool = "tf.ToBool"(input);
}

codec!(
    Vec<Symbol>,
    "a list of functions' names",
    |attr| attr.as_array()?.iter().map(crate::AttrCodec::decode).collect(),
    |symbols| Attr::Array(symbols.into_iter().map(Attr::Symbol).collect()),
);

impl XlaCallModule {
    pub const ENTRY: &str = "_entry_function";

    /// The function that `op` runs, if it is such an op and its module has been read.
    pub fn entry(op: &Op) -> Option<Symbol> {
        crate::AttrCodec::decode(op.attrs.get(Self::ENTRY).filter(|_| op.kind == Self::KIND)?)
    }
}

/// A function that an op of TensorFlow may call. Its types need only be compatible with the op's.
pub struct Invocation<'a> {
    pub callee: Symbol,
    pub arguments: &'a [Value],
    /// The op's values that the function gives. A loop's condition gives none of them.
    pub results: Option<&'a [Value]>,
}

/// In the order of the regions that the op's other form has.
pub fn invocations(op: &Op) -> Vec<Invocation<'_>> {
    let giving = |skipped: usize| {
        let (arguments, results) = (&op.operands[skipped..], Some(&op.results[..]));
        move |callee| Invocation { callee, arguments, results }
    };
    if let Some(While { cond, body, .. }) = op.view() {
        vec![Invocation { results: None, ..giving(0)(cond) }, giving(0)(body)]
    } else if let Some(If { then_branch, else_branch, .. }) = op.view() {
        [then_branch, else_branch].map(giving(1)).into()
    } else if let Some(Case { branches, .. }) = op.view() {
        branches.into_iter().map(giving(1)).collect()
    } else if let Some(ClusterFunc { func, .. }) = op.view() {
        vec![giving(0)(func)]
    } else if let Some(LaunchFunc { func, .. }) = op.view() {
        vec![giving(0)(func)]
    } else {
        partitioned_callee(op).into_iter().map(|callee| giving(0)(callee)).collect()
    }
}

pub(crate) fn partitioned_callee(op: &Op) -> Option<Symbol> {
    let stateful = || op.view::<StatefulPartitionedCall>().map(|it| it.f);
    op.view::<PartitionedCall>().map(|it| it.f).or_else(stateful)
}

fn has_branches(op: &Checked<'_>) -> Result<()> {
    ensure!(!op.view::<Case>()?.branches.is_empty(), "expects at least one branch");
    Ok(())
}

fn carries_all(op: &Checked<'_>) -> Result<()> {
    let (operands, results) = (op.op.operands.len(), op.op.results.len());
    ensure!(operands == results, "has {operands} operands, but {results} results");
    Ok(())
}

fn branch_regions(op: &Checked<'_>) -> Result<()> {
    ensure!(!op.op.regions.is_empty(), "expects to have at least 1 region");
    for (at, &region) in op.op.regions.iter().enumerate() {
        let (given, wanted) = (op.body.results(region).len(), op.op.results.len());
        ensure!(given == wanted, "has {wanted} results, but region #{at} gives {given}");
        ensure!(op.body.arguments(region).is_empty(), "region #{at} must take no arguments");
    }
    Ok(())
}

fn loop_regions(op: &Checked<'_>) -> Result<()> {
    carries_all(op)?;
    let (count, [condition, step]) = (op.op.operands.len(), [0, 1].map(|at| op.op.regions[at]));
    ensure!(
        [op.body.arguments(condition), op.body.arguments(step), op.body.results(step)]
            .iter()
            .all(|it| it.len() == count),
        "has {count} operands, so its regions must take as many, and its body must give them back"
    );
    // A condition may hand its arguments on to the body, but not other values.
    let handed_on = op.body.results(condition).split_first().map(|it| it.1);
    ensure!(
        handed_on.is_some_and(|it| it.is_empty() || it == op.body.arguments(condition)),
        "condition should yield a tensor<i1> and forward the arguments"
    );
    Ok(())
}
