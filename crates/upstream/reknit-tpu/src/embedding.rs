//! Training loops whose embeddings run on a TPU's SparseCores, and whose dense layers on its TensorCore.
//!
//! Both passes divide the loop's body, the *step*, into the same four [`Part`]s. They differ in the
//! order in which they run those.

mod accesses;
mod parts;
pub(crate) mod pipeline;
mod sections;
pub(crate) mod sequence;

use reknit_ir::{Attrs, Body, DefUse, HandleKind, OpId, OpKind, SmolStr, Value, tf};
use reknit_rewrite::{MemberId, ModuleEditor};
use rustc_hash::FxHashMap;

use self::{
    accesses::Accesses,
    parts::{Part, Parts},
};
use crate::{
    fault::{Fault, Result, demand},
    scope::text,
};

/// The attribute of a lookup or an update.
const MARK: &str = "_embedding_pipelining";
/// Ends the mark of one that must not be pipelined.
const SEQUENTIAL: &str = "_sequential";
/// The attribute that names the TPU program of an op.
const GROUP: &str = "_replication_info";
/// The same on the op that reports on the compilation of that program.
const STATUS_GROUP: &str = "_tpu_compilation_status";

/// A few digits must not stand for values without end.
const MAX_REPLICAS: usize = 1 << 16;

/// A fault, and the function that it is in.
type Refusal = (MemberId, Fault);

/// The body of the loop.
struct Step {
    function: MemberId,
    /// The `tf.While` that runs it.
    owner: (MemberId, OpId),
    /// A copy, in which no handle is used under a second name that can be seen through.
    body: Body,
    uses: DefUse,
    argument_attrs: FxHashMap<Value, Attrs>,
    /// The first lookup, to which new ops are traced.
    lookup: OpId,
    program: Program,
    accesses: Accesses,
    parts: Parts,
}

/// The replicated TPU program that the step runs.
struct Program {
    group: SmolStr,
    replicas: usize,
    metadata: OpId,
    status: OpId,
}

/// Calls `rewrite` on the module's step, if it has one, and reports what either finds wrong.
fn with_step(
    module: &mut ModuleEditor<'_>,
    rewrite: impl FnOnce(&mut ModuleEditor<'_>, &Step) -> Result<(), Refusal>,
) {
    let done = Step::find(module).and_then(|it| it.map_or(Ok(()), |step| rewrite(module, &step)));
    if let Err((function, fault)) = done {
        fault.report(&mut module[function].editor);
    }
}

/// The ops of the module that pass `test`.
fn ops_where(
    module: &ModuleEditor<'_>,
    test: impl Fn(&reknit_ir::Op) -> bool,
) -> Vec<(MemberId, OpId)> {
    let ops_of =
        |id: MemberId| module[id].body().walk(Body::ENTRY).into_iter().map(move |op| (id, op));
    module
        .ids()
        .into_iter()
        .flat_map(ops_of)
        .filter(|&(id, op)| test(&module[id].body()[op]))
        .collect()
}

impl Step {
    fn find(module: &ModuleEditor<'_>) -> Result<Option<Step>, Refusal> {
        let Some((function, lookup)) = first_lookup(module)? else { return Ok(None) };
        let (owner, here) = (owner(module, function)?, |fault| (function, fault));
        let mut body = module[function].body().clone();
        let mut uses = DefUse::new(&body);
        let program = Program::of(&body, lookup).map_err(here)?;
        accesses::see_through_handles(module, &mut body, &mut uses);
        check_variables(&body, &uses).map_err(here)?;

        let accesses = Accesses::of(module, &body, &module[owner.0].body()[owner.1].operands);
        let parts = Parts::of(&body, &uses, &program, &accesses).map_err(here)?;
        let attrs = module[function].header.arguments.iter().map(|it| it.1.clone());
        let argument_attrs = body.arguments(Body::ENTRY).iter().copied().zip(attrs).collect();
        Ok(Some(Step {
            function,
            owner,
            body,
            uses,
            argument_attrs,
            lookup,
            program,
            accesses,
            parts,
        }))
    }

    fn arguments(&self) -> &[Value] {
        self.body.arguments(Body::ENTRY)
    }

    /// The arguments of the next step.
    fn results(&self) -> &[Value] {
        self.body.results(Body::ENTRY)
    }
}

/// Also checks that all marked ops belong to one step.
fn first_lookup(module: &ModuleEditor<'_>) -> Result<Option<(MemberId, OpId)>, Refusal> {
    let marked = ops_where(module, |op| op.attrs.get(MARK).is_some());
    let op = |(id, op): (MemberId, OpId)| &module[id].body()[op];
    let refuse = |(id, op): (MemberId, OpId), cause: &str| {
        Err((id, Fault::at(module[id].body(), op, cause)))
    };
    if let Some(&it) = marked.iter().find(|&&it| Part::marked(op(it)).is_none()) {
        let value = text(op(it), MARK).unwrap_or("that is no string");
        return refuse(it, &format!("embedding op has unknown {MARK} attribute value {value}."));
    }
    let Some(&first) = marked.iter().find(|&&it| Part::marked(op(it)) == Some(Part::Forward))
    else {
        let cause = "embedding backwards pass op with no forwards pass ops.";
        return marked.first().map_or(Ok(None), |&it| refuse(it, cause));
    };
    for &it in &marked {
        if it.0 != first.0 || module[it.0].body().block_of(it.1) != Some(Body::ENTRY) {
            return refuse(it, "embedding ops in two different regions, or in that of another op");
        }
        let [wanted, own] = [first, it].map(|it| text(op(it), GROUP).unwrap_or_default());
        if own != wanted {
            return refuse(
                it,
                &format!("embedding ops with different replication info {wanted:?} vs {own:?}"),
            );
        }
    }
    Ok(Some(first))
}

fn owner(module: &ModuleEditor<'_>, function: MemberId) -> Result<(MemberId, OpId), Refusal> {
    let references = module.references(function);
    for (at, &(id, op)) in references.iter().enumerate() {
        let body = module[id].body();
        let is_loop =
            body[op].view().is_some_and(|it: tf::While| it.body == module[function].symbol);
        let cause = match (is_loop, at) {
            (false, _) => "non while use of function.",
            (true, 1..) => "multiple users of function.",
            (true, 0) if id == function => "is in its own body.",
            (true, 0) => continue,
        };
        return Err((id, Fault::at(body, op, cause)));
    }
    references
        .first()
        .copied()
        .ok_or((function, Fault::of_function("unable to find while body user.")))
}

impl Program {
    fn of(body: &Body, lookup: OpId) -> Result<Program> {
        let group = text(&body[lookup], GROUP).unwrap_or_default();
        let only = |kind: OpKind, attr: &str| {
            let ops: Vec<OpId> =
                body.ops(Body::ENTRY).filter(|&it| body[it].kind == kind).collect();
            for &op in &ops {
                let own = text(&body[op], attr).unwrap_or_default();
                demand!(
                    own == group,
                    body,
                    op,
                    "is not part of the replication region {group:?} vs {own:?}"
                );
            }
            match ops[..] {
                [op] => Ok(op),
                _ => Err(Fault::of_function(format!("number of {kind} in loop body is not 1"))),
            }
        };
        let metadata = only(tf::TpuReplicateMetadata::KIND, GROUP)?;
        let status = only(tf::TpuCompilationResult::KIND, STATUS_GROUP)?;
        let replicas =
            body[metadata].view().map_or(0, |it: tf::TpuReplicateMetadata| it.num_replicas);
        demand!(
            (1..=MAX_REPLICAS).contains(&replicas),
            body,
            metadata,
            "must have 1 to {MAX_REPLICAS} replicas"
        );
        Ok(Program { group: group.into(), replicas, metadata, status })
    }
}

/// A variable enters the TPU program once, for all replicas.
fn check_variables(body: &Body, uses: &DefUse) -> Result<()> {
    for &handle in
        body.arguments(Body::ENTRY).iter().filter(|&&it| body[it].is_handle(HandleKind::Resource))
    {
        let entry = |&op: &OpId| Some((op, body[op].view::<tf::TpuReplicatedInput>()?.is_packed));
        let entries: Vec<_> = uses.users(handle).iter().filter_map(entry).collect();
        for &(op, is_packed) in &entries {
            demand!(is_packed == Some(true), body, op, "unexpected variable input, not packed");
        }
        if let [(op, _), _, ..] = entries[..] {
            return Err(Fault::at(
                body,
                op,
                "unexpected multiple TPUReplicatedInputOp for single argument",
            ));
        }
    }
    Ok(())
}
