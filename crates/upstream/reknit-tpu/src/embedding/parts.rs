//! Gives each op of a step to the earliest part that may run it.

use reknit_ir::{Body, DefUse, HandleKind, Op, OpId, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{GROUP, MARK, Program, SEQUENTIAL, accesses::Accesses};
use crate::{
    fault::{Result, demand},
    scope::{inputs_of, text},
};

/// In the order in which they run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// What needs nothing from the TPU.
    Host,
    /// The lookups.
    Forward,
    /// The dense layers and their gradients.
    Core,
    /// The updates of the tables.
    Backward,
}

impl Part {
    /// The part that the op's mark names.
    pub(super) fn marked(op: &Op) -> Option<Part> {
        let mark = text(op, MARK)?;
        match mark.strip_suffix(SEQUENTIAL).unwrap_or(mark) {
            "forward" => Some(Part::Forward),
            "backward" => Some(Part::Backward),
            _ => None,
        }
    }
}

pub(super) fn is_replicated(op: &Op) -> bool {
    op.attrs.get(GROUP).is_some()
}

/// Whether `op` only brings values into the TPU program.
fn is_entrance(op: &Op) -> bool {
    ["tf.TPUReplicatedInput", "tf.TPUPartitionedInput", "tf.TPUPartitionedInputV2"]
        .contains(&op.kind.name)
}

pub(super) struct Parts {
    /// The ops in their order. An *entrance* has no part: each that uses it gets a copy.
    pub(super) ops: Vec<(OpId, Option<Part>)>,
    /// For each value of the step's own block, the part that computes it. For an argument, that is a
    /// part of the step before.
    pub(super) sources: FxHashMap<Value, Part>,
}

/// An op, with the values that it takes and the ops that must run before it.
struct Node {
    op: OpId,
    inputs: Vec<Value>,
    after: Vec<OpId>,
}

impl Parts {
    pub(super) fn of(
        body: &Body,
        uses: &DefUse,
        program: &Program,
        accesses: &Accesses,
    ) -> Result<Parts> {
        let nodes = nodes(body, uses, accesses);
        let mut before_lookups = FxHashSet::default();
        for Node { op, after, .. } in nodes.iter().rev() {
            if Part::marked(&body[*op]) == Some(Part::Forward) || before_lookups.contains(op) {
                before_lookups.extend(after.iter().copied().chain([*op]));
            }
        }
        let earliest = |&Node { op, .. }: &Node| match Part::marked(&body[op]) {
            Some(part) => part,
            None if op == program.metadata || op == program.status => Part::Forward,
            None if !is_replicated(&body[op]) || is_entrance(&body[op]) => Part::Host,
            None if before_lookups.contains(&op) => Part::Forward,
            None => Part::Core,
        };

        // In a pipeline, the first two parts overtake the updates of the step before. What can wait
        // for those does.
        let parts = assign(&nodes, earliest);
        let sources = sources_of(body, &parts);
        let updates: Vec<_> =
            accesses.all.iter().filter(|it| parts[&it.0] == Part::Backward).collect();
        let conflicting = accesses
            .all
            .iter()
            .filter(|it| updates.iter().any(|update| it.1.conflicts_with(&update.1)));
        let conflicting: FxHashSet<OpId> = conflicting.map(|it| it.0).collect();
        let waits = |Node { op, inputs, .. }: &Node| {
            !before_lookups.contains(op)
                && (conflicting.contains(op)
                    || inputs.iter().any(|it| sources[it] == Part::Backward))
        };
        let parts =
            assign(&nodes, |it| earliest(it).max(if waits(it) { Part::Core } else { Part::Host }));

        let is_copied = |op: OpId| {
            is_entrance(&body[op])
                && !body[op].results.iter().any(|it| body.results(Body::ENTRY).contains(it))
        };
        let ops =
            nodes.iter().map(|it| (it.op, (!is_copied(it.op)).then(|| parts[&it.op]))).collect();
        let sources = sources_of(body, &parts);
        for Node { op, inputs, .. } in &nodes {
            demand!(
                Part::marked(&body[*op]).is_none_or(|it| it == parts[op]),
                body,
                *op,
                "is a lookup that needs an update of its own step"
            );
            let is_stuck = |&value: &Value| {
                body[value].is_handle(HandleKind::Resource)
                    && sources[&value] != parts[op]
                    && uses.def(value).is_some_and(|it| is_replicated(&body[it]) && !is_copied(it))
            };
            demand!(
                !inputs.iter().any(is_stuck),
                body,
                *op,
                "takes a handle that is made in another TPU program"
            );
        }
        Ok(Parts { ops, sources })
    }
}

fn nodes(body: &Body, uses: &DefUse, accesses: &Accesses) -> Vec<Node> {
    let mut order = accesses.order();
    let node = |op: OpId| {
        let (inputs, mut after) = (inputs_of(body, &[op]), order.remove(&op).unwrap_or_default());
        after.extend(inputs.iter().filter_map(|&it| uses.def(it)));
        Node { op, inputs, after }
    };
    body.ops(Body::ENTRY).filter(|&it| Some(it) != body.terminator(Body::ENTRY)).map(node).collect()
}

fn assign(nodes: &[Node], earliest: impl Fn(&Node) -> Part) -> FxHashMap<OpId, Part> {
    let mut parts = FxHashMap::default();
    for node in nodes {
        let part = node.after.iter().map(|it| parts[it]).fold(earliest(node), Part::max);
        parts.insert(node.op, part);
    }
    parts
}

fn sources_of(body: &Body, parts: &FxHashMap<OpId, Part>) -> FxHashMap<Value, Part> {
    let results =
        parts.iter().flat_map(|(&op, &part)| body[op].results.iter().map(move |&it| (it, part)));
    let mut sources: FxHashMap<Value, Part> = results.collect();
    let arguments = body.arguments(Body::ENTRY);
    let next: FxHashMap<Value, Value> =
        arguments.iter().copied().zip(body.results(Body::ENTRY).iter().copied()).collect();
    for &argument in arguments {
        // Arguments may only be handed on, in a circle.
        let chain = std::iter::successors(Some(argument), |it| {
            next.get(it).copied().filter(|&it| it != argument)
        });
        let part = chain.take(arguments.len() + 1).find_map(|it| sources.get(&it).copied());
        sources.insert(argument, part.unwrap_or(Part::Host));
    }
    sources
}
