//! From a function to subgraphs: one for its body, and one for each region in it.

use std::borrow::Cow;

use reknit_ir::{BlockId, Body, Op, OpId, Type, Value, tfl};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Boundary, Entry, Writer, fields::Table, names::Names};
use crate::{
    envelope::{OpNote, SubgraphNote, TensorNote, computations},
    schema::subgraph,
};

pub(super) struct FunctionWriter<'w, 'a> {
    pub(super) writer: &'w mut Writer<'a>,
    pub(super) entry: &'a Entry<'a>,
    pub(super) body: &'a Body,
    /// What the file that was read said of each value, and of each op.
    pub(super) notes: FxHashMap<Value, &'a TensorNote>,
    pub(super) op_notes: FxHashMap<OpId, &'a OpNote>,
    /// The values that a kernel updates in place.
    pub(super) states: FxHashSet<Value>,
    /// By buffer and type. A constant has one name in all the subgraphs that use it.
    pub(super) constant_names: FxHashMap<(i32, Type), Cow<'a, str>>,
    pub(super) names: Names<'a>,
}

/// The tensors of one subgraph.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) tables: Vec<Table>,
    pub(super) values: FxHashMap<Value, i32>,
    pub(super) constants: FxHashMap<(i32, Type), i32>,
}

impl<'w, 'a> FunctionWriter<'w, 'a> {
    pub(super) fn write(writer: &'w mut Writer<'a>, index: usize) -> Boundary {
        let (entry, note) =
            (&writer.entries[index], writer.envelope.entries.get(writer.entries[index].name));
        let body = entry.body;
        let mut this = FunctionWriter {
            writer,
            entry,
            body,
            notes: FxHashMap::default(),
            op_notes: FxHashMap::default(),
            states: FxHashSet::default(),
            constant_names: FxHashMap::default(),
            names: Names::with_capacity(body.value_count()),
        };
        this.survey(note);
        let (inputs, outputs) = (body.arguments(Body::ENTRY), body.results(Body::ENTRY));
        let values = FxHashMap::with_capacity_and_hasher(body.value_count(), FxBuildHasher);
        let mut scope = Scope { values, ..Scope::default() };
        let names = entry.signature.iter().flat_map(|it| it.inputs.iter().chain(&it.outputs));
        // An input or an output of a file that was read keeps its name, even in another type.
        let noted = note.iter().flat_map(|it| it.inputs.iter().chain(&it.outputs));
        let names = names.map(String::as_str).chain(noted.map(|it| it.name.as_str()));
        let names = names.chain(std::iter::repeat("value"));
        for (&value, name) in inputs.iter().chain(outputs).zip(names) {
            this.tensor_of(&mut scope, value, &|| name.into());
        }
        let name = note.map_or(entry.name, |it| &it.name);
        this.subgraph(index, name, scope, Body::ENTRY, inputs, outputs)
    }

    /// The op that gives `value`.
    pub(super) fn def(&self, value: Value) -> Option<&'a Op> {
        Some(&self.body[self.entry.uses.def(value)?])
    }

    /// Finds the states, and which tensor of the input each value still is.
    fn survey(&mut self, note: Option<&'a SubgraphNote>) {
        let (body, envelope) = (self.body, self.writer.envelope);
        for op in body.walk(Body::ENTRY).into_iter().map(|id| &body[id]) {
            let states = tfl::unsealed(op).kind.layout.states.iter();
            self.states.extend(states.filter_map(|&at| op.operands.get(at)));
        }
        let Some(note) = note else { return };
        // Of the ops that one op of the input became, the last gives its result.
        let (ops, ranges) = (computations(self.entry.name, body), &self.entry.op_ranges);
        let traced = ops.iter().rev().filter_map(|&(id, _)| Some((id, ranges[id.index()]?)));
        let remade =
            ops.iter().filter_map(|(id, digest)| Some((*id, *envelope.places.get(digest)?)));
        let mut claimed = FxHashSet::default();
        for (id, range) in traced.chain(remade) {
            let (op, Some(note)) = (&body[id], envelope.ops.get(&range)) else { continue };
            let fits = note.results.len() == op.results.len()
                && note.results.iter().zip(&op.results).all(|(note, &it)| note.suits(&body[it]));
            if fits && !self.op_notes.contains_key(&id) && claimed.insert(range) {
                self.op_notes.insert(id, note);
                self.claim(&op.results, &note.results);
                for (&block, note) in op.regions.iter().zip(&note.regions) {
                    self.claim(body.arguments(block), &note.inputs);
                }
            }
        }
        self.claim(body.results(Body::ENTRY), &note.outputs);
        self.claim(body.arguments(Body::ENTRY), &note.inputs);
    }

    fn claim(&mut self, values: &[Value], notes: &'a [TensorNote]) {
        for (value, note) in
            values.iter().zip(notes).rev().filter(|(it, note)| note.suits(&self.body[**it]))
        {
            self.notes.insert(*value, note);
            self.names.reserve(&note.name);
        }
    }

    /// Writes a region, which takes `captured` after its arguments, and gives `carried` back after
    /// its results. Gives the index of its subgraph.
    pub(super) fn region(
        &mut self,
        block: BlockId,
        note: Option<&SubgraphNote>,
        captured: &[Value],
        carried: &[Value],
    ) -> usize {
        let (body, index) = (self.body, self.writer.subgraphs.len());
        self.writer.subgraphs.push(None);
        let name = note.map_or_else(|| format!("subgraph_{index}").into(), |it| it.name.clone());
        let (arguments, mut scope) = (body.arguments(block), Scope::default());
        for (at, &value) in arguments.iter().enumerate() {
            self.tensor_of(&mut scope, value, &|| format!("{name}/input_{at}").into());
        }
        for (&value, at) in captured.iter().zip(arguments.len()..) {
            let tensor = self.copy_of(&mut scope, value, &format!("{name}/input_{at}"));
            scope.values.insert(value, tensor);
        }
        let (inputs, outputs) =
            ([arguments, captured].concat(), [body.results(block), carried].concat());
        self.subgraph(index, &name, scope, block, &inputs, &outputs);
        index
    }

    fn subgraph(
        &mut self,
        index: usize,
        name: &str,
        mut scope: Scope,
        block: BlockId,
        inputs: &[Value],
        outputs: &[Value],
    ) -> Boundary {
        let body = self.body;
        let operators: Vec<Table> =
            body.ops(block).filter_map(|op| self.operator(&mut scope, op)).collect();
        let [inputs, outputs] = [inputs, outputs].map(|values| -> Vec<i32> {
            values
                .iter()
                .map(|&it| self.tensor_of(&mut scope, it, &|| format!("{name}/output").into()))
                .collect()
        });
        let builder = &mut self.writer.builder;
        let fields = [
            (subgraph::TENSORS, builder.vector(&scope.tables)),
            (subgraph::INPUTS, builder.vector(&inputs)),
            (subgraph::OUTPUTS, builder.vector(&outputs)),
            (subgraph::OPERATORS, builder.vector(&operators)),
            (subgraph::NAME, builder.string(name)),
        ];
        self.writer.subgraphs[index] = Some(builder.table(fields));
        self.writer.ops += operators.len();
        [inputs, outputs]
    }
}
