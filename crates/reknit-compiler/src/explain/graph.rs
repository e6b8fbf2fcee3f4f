//! The output as a graph, with all that is known of each op.

use std::collections::BTreeMap;

use reknit_ir::{Body, Frame, OpId, Traits, Value, cost};
use reknit_tflite::Signature;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{OutputOp, Subject, Survey};
use crate::{Remark, diagnostic::origin, export::Entry};

/// Every entry's inputs, ops and outputs, each after those that it uses. Constants are left out.
#[derive(Debug, Default)]
pub struct Graph {
    pub nodes: Vec<GraphNode>,
}

#[derive(Debug)]
pub enum Role {
    /// With its type.
    Input(String),
    Op(OutputOp),
    Output(String),
}

#[derive(Debug)]
pub struct GraphNode {
    pub role: Role,
    /// The name in its `loc`, or else its line; for an input or output, its name in the signature.
    pub layer: String,
    /// The nodes that it uses, each once.
    pub inputs: Vec<usize>,
    /// Of the constants that it is the first to use.
    pub weight_bytes: u64,
    /// The lines of the MLIR that went into it, in order.
    pub lines: Vec<usize>,
    pub origin: Vec<Frame>,
    /// The rules that fired on the way, each once.
    pub rules: Vec<String>,
    pub blocked: Vec<Remark>,
    /// Why XNNPACK leaves it to a built-in kernel, if it does.
    pub slow: Option<String>,
}

impl GraphNode {
    fn new(role: Role, layer: String, inputs: Vec<usize>) -> GraphNode {
        let (lines, origin, rules, blocked) = Default::default();
        GraphNode {
            role,
            layer,
            inputs,
            weight_bytes: 0,
            lines,
            origin,
            rules,
            blocked,
            slow: None,
        }
    }

    pub fn op(&self) -> Option<&OutputOp> {
        if let Role::Op(op) = &self.role { Some(op) } else { None }
    }

    pub fn ty(&self) -> &str {
        match &self.role {
            Role::Op(OutputOp { ty, .. }) | Role::Input(ty) | Role::Output(ty) => ty,
        }
    }
}

impl Survey<'_> {
    pub fn graph(&self) -> Graph {
        let (mut nodes, mut indices) = (Vec::new(), FxHashMap::default());
        for (at, entry) in self.entries.iter().enumerate() {
            let mut builder = Builder {
                survey: self,
                entry,
                nodes: &mut nodes,
                sources: FxHashMap::default(),
                weights: FxHashMap::default(),
                indices: Vec::new(),
            };
            builder.add_entry();
            indices.extend(builder.indices.into_iter().map(|(op, index)| ((at, op), index)));
        }
        let mut rules = BTreeMap::new();
        for (function, op) in self.ops_of(Subject::Model) {
            let reach = self.reach(&[(function, op)]);
            let line =
                self.compiler.skeleton().position(function.ops[op.index()].range.start()).line;
            for &index in reach.outputs.iter().filter_map(|output| indices.get(output)) {
                if self.compiler.db.is_text() {
                    nodes[index].lines.push(line);
                }
                rules.extend(reach.firings.iter().map(|it| ((index, it.root), it.rule)));
            }
        }
        let mut seen = FxHashSet::default();
        for ((index, _), rule) in rules {
            if seen.insert((index, rule)) {
                nodes[index].rules.push(rule.to_string());
            }
        }
        for (output, remark) in self.standing_remarks(|_| true) {
            indices.get(&output).into_iter().for_each(|&it| nodes[it].blocked.push(remark.clone()));
        }
        for op in self.slow_ops() {
            nodes[indices[&op.id]].slow = Some(op.place.message);
        }
        for node in &mut nodes {
            node.lines.sort_unstable();
            node.lines.dedup();
        }
        Graph { nodes }
    }

    /// The most bytes that the tensors of any entry take at once, constants aside.
    pub fn peak_memory(&self) -> u64 {
        self.entries
            .iter()
            .map(|entry| cost::peak_memory(entry.body, Body::ENTRY))
            .max()
            .unwrap_or(0)
    }
}

struct Builder<'a, 'db> {
    survey: &'a Survey<'db>,
    entry: &'a Entry<'db>,
    nodes: &'a mut Vec<GraphNode>,
    /// The node that gives each value.
    sources: FxHashMap<Value, usize>,
    /// The size of each constant that no op has used yet.
    weights: FxHashMap<Value, u64>,
    indices: Vec<(OpId, usize)>,
}

impl Builder<'_, '_> {
    fn add_entry(&mut self) {
        let Entry { function, body, .. } = *self.entry;
        let Signature { inputs, outputs, .. } = Signature::new(&function.header, true);
        for (&value, name) in body.arguments(Body::ENTRY).iter().zip(inputs) {
            self.sources.insert(value, self.nodes.len());
            self.nodes.push(GraphNode::new(Role::Input(body[value].to_string()), name, Vec::new()));
        }
        body.ops(Body::ENTRY).for_each(|op| self.add_op(op));
        for (&value, name) in body.results(Body::ENTRY).iter().zip(outputs) {
            let inputs = self.nodes_of([value]);
            self.nodes.push(GraphNode::new(Role::Output(body[value].to_string()), name, inputs));
        }
    }

    /// The ops of a loop or a branch come before it, and hang on what it is given.
    fn add_op(&mut self, id: OpId) {
        let Entry { function, stage, body } = *self.entry;
        let (op, Survey { compiler, provenance, .. }) = (&body[id], self.survey);
        if op.kind.is(Traits::CONSTANT) {
            return self.weights.extend(op.results.iter().map(|&it| (it, cost::bytes(&body[it]))));
        } else if op.kind.is(Traits::TERMINATOR) {
            return;
        }
        let mut used = op.operands.to_vec();
        for &region in &op.regions {
            for (&argument, operand) in body.arguments(region).iter().zip(&op.operands) {
                self.sources.extend(self.sources.get(operand).map(|&node| (argument, node)));
            }
            body.ops(region).for_each(|inner| self.add_op(inner));
            used.extend(body.results(region));
        }
        let sources =
            provenance.sources_of_output(&function.symbol, stage.passes_done(&compiler.db), id);
        let origin = origin(provenance.module, &sources);
        let layer = provenance.layer(compiler.skeleton(), &sources);
        let node = GraphNode {
            weight_bytes: used.iter().filter_map(|it| self.weights.remove(it)).sum(),
            origin,
            ..GraphNode::new(
                Role::Op(self.survey.describe(self.entry, id)),
                layer,
                self.nodes_of(used),
            )
        };
        self.sources.extend(op.results.iter().map(|&result| (result, self.nodes.len())));
        self.indices.push((id, self.nodes.len()));
        self.nodes.push(node);
    }

    fn nodes_of(&self, values: impl IntoIterator<Item = Value>) -> Vec<usize> {
        let mut seen = FxHashSet::default();
        values
            .into_iter()
            .filter_map(|it| self.sources.get(&it).copied())
            .filter(|it| seen.insert(*it))
            .collect()
    }
}
