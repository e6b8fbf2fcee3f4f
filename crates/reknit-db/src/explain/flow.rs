//! Lineages read forwards: from an op to all that took its place.

use std::collections::BTreeSet;

use reknit_ir::{Body, OpId, OpKind, Symbol, Traits};
use reknit_rewrite::{Blocked, Lineage, Made, RuleName};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    database::Db,
    export::Entry,
    queries::{body, first_stage},
    trace::Tracer,
};

/// An op, by its id while a pass ran on a function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Node {
    /// The number of passes done with that one.
    pub(super) done: usize,
    function: usize,
    pub(super) op: OpId,
}

#[derive(Clone, Copy)]
struct Edge {
    to: Node,
    /// Whether that is the same op in a new guise, rather than one that took over its work.
    is_heir: bool,
}

pub(super) struct Flow<'t, 'db> {
    tracer: &'t Tracer<'db>,
    functions: Vec<&'t Symbol>,
    indices: FxHashMap<&'t Symbol, usize>,
    edges: FxHashMap<Node, Vec<Edge>>,
    /// The step that erased each op: its number within its pass, its root and its rule.
    ends: FxHashMap<Node, (usize, Node, RuleName)>,
    /// The ops of the output, by their entry and id.
    outputs: FxHashMap<Node, (usize, OpId)>,
}

/// All that lies downstream of some ops.
#[derive(Default)]
pub(super) struct Reach {
    pub(super) nodes: Vec<Node>,
    /// In the order in which they fired.
    pub(super) steps: Vec<(Node, RuleName)>,
    pub(super) outputs: BTreeSet<(usize, OpId)>,
}

impl<'t, 'db> Flow<'t, 'db> {
    pub(super) fn new(
        db: &'db dyn Db,
        tracer: &'t Tracer<'db>,
        entries: &[Entry<'db>],
    ) -> Flow<'t, 'db> {
        let mut functions: Vec<&Symbol> = tracer.outcomes().map(|(symbol, ..)| symbol).collect();
        functions.dedup();
        let indices = functions.iter().copied().zip(0..).collect();
        let mut flow = Flow {
            tracer,
            functions,
            indices,
            edges: FxHashMap::default(),
            ends: FxHashMap::default(),
            outputs: FxHashMap::default(),
        };
        for (symbol, done, outcome) in tracer.outcomes() {
            let stage = entries[0].stage.at(db, symbol, done);
            let (function, Some(input)) = (flow.indices[symbol], body(db, stage.previous(db)))
            else {
                continue;
            };
            let node = |op| Node { done, function, op };
            flow.add_steps(node, input, &outcome.lineage);
            let entry = entries.iter().position(|entry| entry.stage == stage);
            for op in (0..outcome.body.op_count()).map(OpId::new) {
                let from = node(outcome.lineage.id_of_output(op));
                flow.link(from, Node { done: done + 1, function, op }, true);
                let is_output = outcome.body.block_of(op) == Some(Body::ENTRY)
                    && !outcome.body[op].kind.is(Traits::TERMINATOR);
                flow.outputs.extend(entry.filter(|_| is_output).map(|entry| (from, (entry, op))));
            }
            for (index, outlined) in (0..).zip(&outcome.outlined) {
                for (op, &original) in outlined.originals.iter().enumerate() {
                    let copy = flow.source(&stage.child(db, index), OpId::new(op));
                    copy.into_iter().for_each(|copy| flow.link(node(original), copy, true));
                }
            }
        }
        flow
    }

    fn add_steps(&mut self, node: impl Fn(OpId) -> Node, input: &Body, lineage: &Lineage) {
        let with_kind =
            |op: OpId| (op, lineage.made(op).map_or_else(|| input[op].kind, |made| made.kind));
        for (index, step) in lineage.steps.iter().enumerate() {
            let root = node(step.ops[0]);
            self.ends.extend(step.ops.iter().map(|&op| (node(op), (index, root, step.rule))));
            step.twin.into_iter().for_each(|twin| self.link(root, node(twin), true));
            let Some(callee) = &step.callee else {
                let erased: Vec<_> = step.ops.iter().copied().map(with_kind).collect();
                let made: Vec<_> =
                    lineage.made_by(index).filter_map(|op| Some((op, lineage.made(op)?))).collect();
                successions(&erased, &made, |old, new, is_heir| {
                    self.link(node(old), node(new), is_heir)
                });
                continue;
            };
            for copy in lineage.made_by(index) {
                self.link(root, node(copy), false);
                let original =
                    self.indices.get(callee).zip(lineage.made(copy).and_then(|it| it.original));
                if let Some((&function, op)) = original {
                    self.link(Node { done: root.done + 1, function, op }, node(copy), true);
                }
            }
        }
    }

    fn link(&mut self, from: Node, to: Node, is_heir: bool) {
        self.edges.entry(from).or_default().push(Edge { to, is_heir });
    }

    /// An op as its function first has it, unless no entry needs that function.
    pub(super) fn source(&self, symbol: &Symbol, op: OpId) -> Option<Node> {
        Some(Node { done: first_stage(symbol) + 1, function: *self.indices.get(symbol)?, op })
    }

    pub(super) fn place(&self, node: Node) -> (&'t Symbol, usize, OpId) {
        (self.functions[node.function], node.done, node.op)
    }

    pub(super) fn blocked(&self) -> impl Iterator<Item = (Node, &'db Blocked)> {
        self.tracer.outcomes().flat_map(|(symbol, done, outcome)| {
            let function = self.indices[symbol];
            outcome.lineage.blocked.iter().map(move |it| (Node { done, function, op: it.op }, it))
        })
    }

    pub(super) fn follow(&self, mut pending: Vec<Node>, heirs_only: bool) -> Reach {
        let (mut reach, mut seen, mut steps) =
            (Reach::default(), FxHashSet::default(), BTreeSet::new());
        while let Some(node) = pending.pop() {
            if !seen.insert(node) {
                continue;
            }
            reach.nodes.push(node);
            reach.outputs.extend(self.outputs.get(&node));
            steps.extend(
                self.ends
                    .get(&node)
                    .map(|&(index, root, rule)| (root.done, root.function, index, root, rule)),
            );
            let edges = self.edges.get(&node).into_iter().flatten();
            pending.extend(edges.filter(|edge| edge.is_heir || !heirs_only).map(|edge| edge.to));
        }
        reach.steps = steps.into_iter().map(|(.., root, rule)| (root, rule)).collect();
        reach
    }
}

/// Tells `link` which of the ops that a step made took the place of each that it erased.
///
/// An op with an heir lives on in that. Without this distinction, a transpose that sinks through a
/// whole network would seem to have become all of it.
fn successions(
    erased: &[(OpId, OpKind)],
    made: &[(OpId, Made)],
    mut link: impl FnMut(OpId, OpId, bool),
) {
    let is_constant = |kind: OpKind| kind.is(Traits::CONSTANT);
    let novel = made.iter().filter(|(_, it)| it.forebear.is_none() && !is_constant(it.kind));
    for (at, &(old, kind)) in erased.iter().enumerate() {
        let heir = made.iter().rfind(|(_, it)| it.forebear == Some(old));
        heir.into_iter().for_each(|new| link(old, new.0, true));
        let result = made.iter().rfind(|(_, it)| !is_constant(kind) || is_constant(it.kind));
        result.filter(|_| heir.is_none()).into_iter().for_each(|new| link(old, new.0, false));
        if at == 0 || heir.is_none() && !is_constant(kind) {
            novel.clone().for_each(|new| link(old, new.0, false));
        }
    }
}
