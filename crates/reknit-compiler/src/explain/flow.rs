//! Lineages read forwards: from an op to all that took its place.
//!
//! An editor makes a flow after each keystroke, and follows only a few of its ops. So where an op
//! went is worked out when that is asked.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use reknit_db::{Db, Provenance, body, first_stage};
use reknit_ir::{OpId, OpKind, Symbol, Traits, tfl};
use reknit_rewrite::{Blocked, Lineage, Made, RuleName, Step};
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
    /// The kind of each op of its input.
    kinds: Vec<OpKind>,
    /// The position of its first step among all firings.
    first_firing: usize,
    /// The entry that its output is, if this is the last pass.
    entry: Option<usize>,
    /// The ops of its output, by the id that each had. A constant has one in each segment that uses it.
    survivors: OnceCell<Index>,
    /// The steps, by the ops that each erased.
    steps: OnceCell<Index>,
}

/// Some positions for each op.
struct Index {
    /// For each op, where its positions end.
    ends: Vec<u32>,
    positions: Vec<u32>,
}

impl Index {
    fn new(ops: usize, pairs: impl Iterator<Item = (OpId, usize)>) -> Index {
        let pairs: Vec<_> = pairs.collect();
        let mut ends = vec![0; ops + 1];
        pairs.iter().for_each(|(op, _)| ends[op.index() + 1] += 1);
        (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
        let mut positions = vec![0; pairs.len()];
        for (op, position) in pairs {
            positions[ends[op.index()] as usize] = position as u32;
            ends[op.index()] += 1;
        }
        Index { ends, positions }
    }

    fn get(&self, op: OpId) -> impl Iterator<Item = usize> {
        let start = op.index().checked_sub(1).map_or(0, |previous| self.ends[previous]);
        self.positions[start as usize..self.ends[op.index()] as usize].iter().map(|&it| it as usize)
    }
}

impl Run<'_> {
    fn kind(&self, op: OpId) -> OpKind {
        self.lineage.made(op).map_or_else(|| self.kinds[op.index()], |made| made.kind)
    }

    fn erased(&self, step: usize) -> impl Iterator<Item = (OpId, OpKind)> + Clone {
        self.lineage.steps[step].ops.iter().map(|&op| (op, self.kind(op)))
    }

    fn made(&self, step: usize) -> impl Iterator<Item = (OpId, Made)> {
        self.lineage.made_by(step).filter_map(|op| Some((op, self.lineage.made(op)?)))
    }

    fn survivors_of(&self, op: OpId) -> impl Iterator<Item = OpId> {
        let index = || Index::new(self.lineage.op_count(), self.lineage.ids_of_outputs().zip(0..));
        self.survivors.get_or_init(index).get(op).map(OpId::new)
    }

    fn steps_at(&self, op: OpId) -> impl Iterator<Item = usize> {
        let steps = self.lineage.steps.iter().enumerate();
        let pairs = steps.flat_map(|(at, step)| step.ops.iter().map(move |&op| (op, at)));
        self.steps.get_or_init(|| Index::new(self.lineage.op_count(), pairs)).get(op)
    }

    /// Tells `link` of each op that took over from `old` in this step, and whether it is an heir.
    fn successors(&self, step: usize, old: OpId, mut link: impl FnMut(OpId, bool)) {
        let Step { ops, merged_into, callee, .. } = &self.lineage.steps[step];
        merged_into.iter().filter(|_| ops[0] == old).for_each(|&kept| link(kept, true));
        if callee.is_some() {
            return self.made(step).for_each(|(copy, _)| link(copy, false));
        }
        successors((old, self.kind(old)), ops[0] == old, &Vec::from_iter(self.made(step)), link);
    }
}

#[derive(Default)]
pub(super) struct Flow<'db> {
    functions: Vec<Symbol>,
    indices: FxHashMap<Symbol, usize>,
    /// By function, and by the number of passes done.
    runs: BTreeMap<(usize, usize), Run<'db>>,
    /// The copies of an op in other functions, which inlining and outlining make.
    copies: FxHashMap<Node, Vec<Node>>,
    pub(super) firings: Vec<Firing>,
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
            provenance.lineages().map(|(symbol, ..)| symbol.clone()).collect();
        functions.dedup();
        let indices = functions.iter().cloned().zip(0..).collect();
        let mut flow = Flow { functions, indices, ..Flow::default() };
        let stage = |symbol, passes_done| entries[0].stage.at(db, symbol, passes_done);
        let ends: FxHashMap<_, _> = (entries.iter().enumerate().rev())
            .map(|(at, it)| ((&it.function.symbol, it.stage.passes_done(db)), at))
            .collect();
        for (symbol, passes_done, lineage) in provenance.lineages() {
            let function = flow.indices[symbol];
            let kinds = match flow.runs.get(&(function, passes_done - 1)) {
                Some(last) => last.lineage.ids_of_outputs().map(|op| last.kind(op)).collect(),
                None => {
                    let Some(input) = body(db, stage(symbol, passes_done - 1)) else { continue };
                    (0..input.op_count()).map(|op| input[OpId::new(op)].kind).collect()
                }
            };
            let run = Run {
                lineage,
                kinds,
                first_firing: flow.firings.len(),
                entry: ends.get(&(symbol, passes_done)).copied(),
                survivors: OnceCell::new(),
                steps: OnceCell::new(),
            };
            flow.add_steps(|op| Node { passes_done, function, op }, &run);
            flow.runs.insert((function, passes_done), run);
        }
        for (symbol, passes_done, outcome) in provenance.whole_outcomes() {
            for (index, outlined) in (0..).zip(&outcome.outlined) {
                let child = stage(symbol, passes_done).child(db, index);
                for (op, &original) in outlined.originals.iter().enumerate() {
                    let original = flow.node(symbol, passes_done, original);
                    flow.add_copy(original, flow.source(&child, OpId::new(op)));
                }
            }
        }
        flow
    }

    fn add_steps(&mut self, node: impl Fn(OpId) -> Node, run: &Run<'_>) {
        for (index, step) in run.lineage.steps.iter().enumerate() {
            let root = node(step.ops[0]);
            let is_rewrite = step.merged_into.is_none() && step.callee.is_none();
            let saves_ops = is_rewrite && saves_ops(run, index);
            self.firings.push(Firing { root, rule: step.rule, saves_ops });
            let Some(callee) = &step.callee else { continue };
            for (copy, made) in run.made(index) {
                let original =
                    made.original.and_then(|op| self.node(callee, root.passes_done + 1, op));
                self.add_copy(original, Some(node(copy)));
            }
        }
    }

    /// Either is missing if no entry needs its function.
    fn add_copy(&mut self, original: Option<Node>, copy: Option<Node>) {
        if let Some((original, copy)) = original.zip(copy) {
            self.copies.entry(original).or_default().push(copy);
        }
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
            pending.extend(self.copies.get(&node).into_iter().flatten());
            let Some(run) = self.runs.get(&(node.function, node.passes_done)) else { continue };
            for op in run.survivors_of(node.op) {
                reach.outputs.extend(run.entry.map(|entry| (entry, op)));
                pending.push(Node { passes_done: node.passes_done + 1, op, ..node });
            }
            for step in run.steps_at(node.op) {
                firings.insert((node.passes_done, run.first_firing + step));
                run.successors(step, node.op, |op, is_heir| {
                    if is_heir || !heirs_only {
                        pending.push(Node { op, ..node });
                    }
                });
            }
        }
        reach.firings = firings.into_iter().map(|(_, firing)| self.firings[firing]).collect();
        reach
    }
}

/// To fold an op into a constant, to drop one alone, to spare one a reshape, or to cancel a `quantize`
/// is only to tidy up.
fn saves_ops(run: &Run<'_>, step: usize) -> bool {
    let is_filler = |kind: OpKind| kind.is(Traits::CONSTANT) || kind.is(Traits::REPEATS);
    let is_cast = |kind| [tfl::Quantize::KIND, tfl::Dequantize::KIND].contains(&kind);
    let erased = || run.erased(step).map(|(_, kind)| kind);
    let only_moves = erased().all(|kind| is_filler(kind) || kind.is(Traits::MOVES));
    let counts = |&kind: &OpKind| !is_filler(kind) && kind.is(Traits::MOVES) == only_moves;
    let before = erased().filter(counts).count();
    let after = || run.made(step).map(|(_, made)| made.kind).filter(counts).count();
    before > 1 && before > after() && !erased().all(is_cast)
}

/// Tells `link` which of the ops that a step `made` took the place of one that it erased.
///
/// An op with an heir lives on in that. Without this distinction, a transpose that sinks through a
/// whole network would seem to have become all of it.
fn successors(
    (old, kind): (OpId, OpKind),
    is_root: bool,
    made: &[(OpId, Made)],
    mut link: impl FnMut(OpId, bool),
) {
    let is_constant = |kind: OpKind| kind.is(Traits::CONSTANT);
    let mut successors = made.iter().filter(|(_, it)| it.predecessor == Some(old));
    let heir = successors.next_back();
    heir.into_iter().for_each(|new| link(new.0, true));
    successors.for_each(|new| link(new.0, false));
    let result = made.iter().rfind(|(_, it)| !is_constant(kind) || is_constant(it.kind));
    result.filter(|_| heir.is_none()).into_iter().for_each(|new| link(new.0, false));
    if is_root || heir.is_none() && !is_constant(kind) {
        let novel = made.iter().filter(|(_, it)| it.predecessor.is_none() && !is_constant(it.kind));
        novel.for_each(|new| link(new.0, false));
    }
}
