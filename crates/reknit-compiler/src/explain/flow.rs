//! Lineages read forwards: from an op to all that took its place.

use std::collections::{BTreeMap, BTreeSet};

use reknit_db::{Db, Provenance, body, first_stage};
use reknit_ir::{Body, OpId, OpKind, Symbol, Traits, tfl};
use reknit_rewrite::{Blocked, Lineage, Made, RuleName};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::export::Entry;

/// An op, by its id while a pass ran on a function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Node {
    /// The number of passes done with that one.
    pub(super) passes_done: usize,
    function: usize,
    pub(super) op: OpId,
}

#[derive(Clone, Copy)]
struct Edge {
    to: Node,
    /// Whether that is the same op in a new guise, rather than one that took over its work.
    is_heir: bool,
}

/// One step of a pass.
#[derive(Debug, Clone, Copy)]
pub struct Firing {
    pub(super) root: Node,
    pub(super) rule: RuleName,
    /// Whether it left fewer ops by fusing or cancelling them. Most steps only translate or tidy.
    pub saves_ops: bool,
}

/// One pass on one function.
struct Run<'db> {
    lineage: &'db Lineage,
    /// The id in its output of each op that lasted.
    survivors: Vec<Option<OpId>>,
    /// The entry that its output is, if this is the last pass.
    entry: Option<usize>,
}

#[derive(Default)]
pub(super) struct Flow<'db> {
    functions: Vec<Symbol>,
    indices: FxHashMap<Symbol, usize>,
    /// By function, and by the number of passes done.
    runs: BTreeMap<(usize, usize), Run<'db>>,
    edges: FxHashMap<Node, Vec<Edge>>,
    pub(super) firings: Vec<Firing>,
    /// The firing that erased each op.
    ends: FxHashMap<Node, usize>,
}

/// All that lies downstream of some ops.
#[derive(Default)]
pub(super) struct Reach {
    pub(super) nodes: FxHashSet<Node>,
    /// In the order in which they fired.
    pub(super) firings: Vec<Firing>,
    /// The ops of the output, by their entry and id.
    pub(super) outputs: BTreeSet<(usize, OpId)>,
}

impl<'db> Flow<'db> {
    pub(super) fn new(
        db: &'db dyn Db,
        provenance: &Provenance<'db>,
        entries: &[Entry<'db>],
    ) -> Flow<'db> {
        let mut functions: Vec<Symbol> =
            provenance.outcomes().map(|(symbol, ..)| symbol.clone()).collect();
        functions.dedup();
        let indices = functions.iter().cloned().zip(0..).collect();
        let mut flow = Flow { functions, indices, ..Flow::default() };
        for (symbol, passes_done, outcome) in provenance.outcomes() {
            let stage = entries[0].stage.at(db, symbol, passes_done);
            let (function, Some(input)) = (flow.indices[symbol], body(db, stage.previous(db)))
            else {
                continue;
            };
            let (node, lineage) = (|op| Node { passes_done, function, op }, &outcome.lineage);
            flow.add_steps(node, input, lineage);
            let entry = entries.iter().position(|entry| entry.stage == stage);
            let mut survivors = vec![None; lineage.op_count().max(input.op_count())];
            for op in (0..outcome.body.op_count()).map(OpId::new) {
                survivors[lineage.id_of_output(op).index()] = Some(op);
            }
            flow.runs.insert((function, passes_done), Run { lineage, survivors, entry });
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
            let firing = self.firings.len();
            self.firings.push(Firing { root, rule: step.rule, saves_ops: false });
            self.ends.extend(step.ops.iter().map(|&op| (node(op), firing)));
            step.merged_into.into_iter().for_each(|kept| self.link(root, node(kept), true));
            let Some(callee) = &step.callee else {
                let erased: Vec<_> = step.ops.iter().copied().map(with_kind).collect();
                let made: Vec<_> =
                    lineage.made_by(index).filter_map(|op| Some((op, lineage.made(op)?))).collect();
                self.firings[firing].saves_ops =
                    step.merged_into.is_none() && saves_ops(&erased, &made);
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
                    self.link(
                        Node { passes_done: root.passes_done + 1, function, op },
                        node(copy),
                        true,
                    );
                }
            }
        }
    }

    fn link(&mut self, from: Node, to: Node, is_heir: bool) {
        self.edges.entry(from).or_default().push(Edge { to, is_heir });
    }

    /// An op as its function first has it, unless no entry needs that function.
    pub(super) fn source(&self, symbol: &Symbol, op: OpId) -> Option<Node> {
        self.node(symbol, first_stage(symbol) + 1, op)
    }

    pub(super) fn node(&self, symbol: &Symbol, passes_done: usize, op: OpId) -> Option<Node> {
        Some(Node { passes_done, function: *self.indices.get(symbol)?, op })
    }

    pub(super) fn place(&self, node: Node) -> (&Symbol, usize, OpId) {
        (&self.functions[node.function], node.passes_done, node.op)
    }

    pub(super) fn blocked(&self) -> impl Iterator<Item = (Node, &'db Blocked)> {
        self.runs.iter().flat_map(|(&(function, passes_done), run)| {
            run.lineage
                .blocked
                .iter()
                .map(move |it| (Node { passes_done, function, op: it.op }, it))
        })
    }

    pub(super) fn follow(&self, mut pending: Vec<Node>, heirs_only: bool) -> Reach {
        let (mut reach, mut firings) = (Reach::default(), BTreeSet::new());
        while let Some(node) = pending.pop() {
            if !reach.nodes.insert(node) {
                continue;
            }
            if let Some(run) = self.runs.get(&(node.function, node.passes_done))
                && let Some(&Some(op)) = run.survivors.get(node.op.index())
            {
                reach.outputs.extend(run.entry.map(|entry| (entry, op)));
                pending.push(Node { passes_done: node.passes_done + 1, op, ..node });
            }
            firings.extend(self.ends.get(&node).map(|&firing| (node.passes_done, firing)));
            let edges = self.edges.get(&node).into_iter().flatten();
            pending.extend(edges.filter(|edge| edge.is_heir || !heirs_only).map(|edge| edge.to));
        }
        reach.firings = firings.into_iter().map(|(_, firing)| self.firings[firing]).collect();
        reach
    }
}

/// To fold an op into a constant, to drop one alone, to spare one a reshape, or to cancel a `quantize`
/// is only to tidy up.
fn saves_ops(erased: &[(OpId, OpKind)], made: &[(OpId, Made)]) -> bool {
    let is_filler = |kind: OpKind| kind.is(Traits::CONSTANT) || kind.is(Traits::REPEATS);
    let is_cast = |kind| [tfl::Quantize::KIND, tfl::Dequantize::KIND].contains(&kind);
    let erased = || erased.iter().map(|&(_, kind)| kind);
    let only_moves = erased().all(|kind| is_filler(kind) || kind.is(Traits::MOVES));
    let counts = |&kind: &OpKind| !is_filler(kind) && kind.is(Traits::MOVES) == only_moves;
    let after = made.iter().map(|(_, made)| made.kind).filter(counts).count();
    erased().filter(counts).count() > after.max(1) && !erased().all(is_cast)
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
    let novel = made.iter().filter(|(_, it)| it.predecessor.is_none() && !is_constant(it.kind));
    for (at, &(old, kind)) in erased.iter().enumerate() {
        let mut successors = made.iter().filter(|(_, it)| it.predecessor == Some(old));
        let heir = successors.next_back();
        heir.into_iter().for_each(|new| link(old, new.0, true));
        successors.for_each(|new| link(old, new.0, false));
        let result = made.iter().rfind(|(_, it)| !is_constant(kind) || is_constant(it.kind));
        result.filter(|_| heir.is_none()).into_iter().for_each(|new| link(old, new.0, false));
        if at == 0 || heir.is_none() && !is_constant(kind) {
            novel.clone().for_each(|new| link(old, new.0, false));
        }
    }
}
