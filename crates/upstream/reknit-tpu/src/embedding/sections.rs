//! Copies parts of a step into new functions, each of which is a TPU program of its own.
//!
//! A tensor that passes from one program to another goes through the host, once for each replica.

use std::ops::RangeInclusive;

use reknit_ir::{Attr, Attrs, Copier, Header, OpId, SmolStr, Symbol, Type, Value, Values, tf};
use reknit_rewrite::{Builder, FunctionDraft, ModuleEditor, Outlined};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    GROUP, MARK, STATUS_GROUP, Step,
    parts::{Part, is_replicated},
};
use crate::scope::inputs_of;

/// What stands for the values of one step in a new function: for a value on the TPU, each replica's.
pub(super) type Copies = FxHashMap<Value, Values>;

/// Some parts of a step that run in one go.
pub(super) struct Section {
    pub(super) parts: RangeInclusive<Part>,
    pub(super) ops: Vec<OpId>,
    pub(super) inputs: Vec<Value>,
    /// What the other parts and the next step need.
    outputs: Vec<Value>,
}

/// A function that runs a section.
pub(super) struct Routine {
    pub(super) section: Section,
    symbol: Symbol,
}

impl Step {
    pub(super) fn section(&self, parts: RangeInclusive<Part>) -> Section {
        let (ops, others) =
            (self.ops_of(|it| parts.contains(&it)), self.ops_of(|it| !parts.contains(&it)));
        let needed: FxHashSet<Value> = inputs_of(&self.body, &others)
            .into_iter()
            .chain(self.results().iter().copied())
            .collect();
        let results = ops.iter().flat_map(|&op| &self.body[op].results);
        let outputs = results.copied().filter(|it| needed.contains(it)).collect();
        Section { parts, inputs: inputs_of(&self.body, &ops), outputs, ops }
    }

    /// With the entrances that they use.
    fn ops_of(&self, is_wanted: impl Fn(Part) -> bool) -> Vec<OpId> {
        let (mut ops, mut used) = (Vec::new(), FxHashSet::default());
        for &(op, part) in self.parts.ops.iter().rev() {
            if part.map_or_else(
                || self.body[op].results.iter().any(|it| used.contains(it)),
                &is_wanted,
            ) {
                used.extend(inputs_of(&self.body, &[op]));
                ops.push(op);
            }
        }
        ops.reverse();
        ops
    }

    pub(super) fn outline(
        &self,
        module: &mut ModuleEditor<'_>,
        name: &str,
        parts: RangeInclusive<Part>,
    ) -> Routine {
        let section = self.section(parts);
        let mut writer = Writer::new(self, name, self.parameters(&section.inputs));
        let mut copies = Copies::default();
        self.unpack(&section.inputs, &mut writer.draft.arguments().into_iter(), &mut copies);
        writer.inline(&section, &mut copies);
        let function = writer.finish(pack(&section.outputs, &copies).collect());
        Routine { symbol: module.outline(self.function, function), section }
    }

    pub(super) fn call(&self, routine: &Routine, place: &impl Builder, copies: &mut Copies) {
        let Section { inputs, outputs, .. } = &routine.section;
        let types = self.parameters(outputs).into_iter().map(|(ty, _)| ty);
        let results =
            place.build_all(call(routine.symbol.clone(), pack(inputs, copies).collect()), types);
        self.unpack(outputs, &mut results.into_iter(), copies);
    }

    /// The types and attributes of the copies of `values`.
    pub(super) fn parameters(&self, values: &[Value]) -> Vec<(Type, Attrs)> {
        let of = |&value: &Value| {
            let attrs = self.argument_attrs.get(&value).cloned().unwrap_or_default();
            std::iter::repeat_n((self.body[value].clone(), attrs), self.width(value))
        };
        values.iter().flat_map(of).collect()
    }

    /// Takes the copies of `values` out of `packed`.
    pub(super) fn unpack(
        &self,
        values: &[Value],
        packed: &mut impl Iterator<Item = Value>,
        copies: &mut Copies,
    ) {
        copies.extend(values.iter().map(|&it| (it, packed.take(self.width(it)).collect())));
    }

    fn width(&self, value: Value) -> usize {
        if self.is_on_tpu(value) { self.program.replicas } else { 1 }
    }

    fn is_on_tpu(&self, value: Value) -> bool {
        self.uses.def(value).is_some_and(|op| is_replicated(&self.body[op]))
    }
}

pub(super) fn pack<'a>(
    values: &'a [Value],
    copies: &'a Copies,
) -> impl Iterator<Item = Value> + 'a {
    values.iter().flat_map(|it| &copies[it]).copied()
}

pub(super) fn call(f: Symbol, args: Values) -> tf::StatefulPartitionedCall {
    let empty = || Some(SmolStr::default());
    tf::StatefulPartitionedCall {
        args,
        f,
        config: empty(),
        config_proto: empty(),
        executor_type: empty(),
    }
}

/// A new function, with at most one TPU program.
pub(super) struct Writer<'a> {
    pub(super) draft: FunctionDraft,
    parameters: Vec<(Type, Attrs)>,
    step: &'a Step,
    name: SmolStr,
    /// The result of the program's compilation, once it has a program.
    status: Option<Value>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(step: &'a Step, name: &str, parameters: Vec<(Type, Attrs)>) -> Writer<'a> {
        let draft = FunctionDraft::new(parameters.iter().map(|(ty, _)| ty.clone()), step.lookup);
        Writer { draft, parameters, step, name: name.into(), status: None }
    }

    /// Adds the ops of `section`, and notes its outputs in `copies`.
    pub(super) fn inline(&mut self, section: &Section, copies: &mut Copies) {
        let Step { body, program, .. } = self.step;
        let (mut copier, heading) = (Copier::new(body), [program.metadata, program.status]);
        if self.status.is_none() && section.ops.iter().any(|&op| is_replicated(&body[op])) {
            heading.into_iter().for_each(|op| self.copy(&mut copier, op));
            self.status = copier.get(body[program.status].results[0]);
        }
        copier.bind(&body[program.status].results, self.status.as_slice());

        let mut entered = FxHashMap::default();
        for &op in section.ops.iter().filter(|it| !heading.contains(it)) {
            for value in inputs_of(body, &[op]) {
                let Some(all) = copies.get(&value) else { continue };
                let enter = || {
                    let inputs = all.clone();
                    let input = tf::TpuReplicatedInput {
                        inputs,
                        is_mirrored_variable: None,
                        index: None,
                        is_packed: None,
                    };
                    self.draft.build(input, body[value].clone())
                };
                // As in TensorFlow, an op of the host gets the tensor of the first replica.
                let stays = self.step.is_on_tpu(value) && is_replicated(&body[op]);
                copier.bind(
                    &[value],
                    &[if stays { *entered.entry(value).or_insert_with(enter) } else { all[0] }],
                );
            }
            self.copy(&mut copier, op);
        }
        for (value, input) in section.outputs.iter().filter_map(|&it| Some((it, copier.get(it)?))) {
            let all = match self.step.is_on_tpu(value) {
                true => self.draft.build_all(
                    tf::TpuReplicatedOutput { input },
                    vec![body[value].clone(); program.replicas],
                ),
                false => Values::from_slice(&[input]),
            };
            copies.insert(value, all);
        }
    }

    fn copy(&mut self, copier: &mut Copier<'_>, op: OpId) {
        let old = &self.step.program.group;
        let new = Attr::Str(format!("{old}_{}", self.name).into());
        let regroup = |attrs: Attrs, name| match attrs.get(name).and_then(Attr::as_str) == Some(old)
        {
            true => attrs.with(name, new.clone()),
            false => attrs,
        };
        let first = self.draft.body().op_count();
        self.draft.copy(copier, op).expect("a part runs after those that give its inputs");
        let body = self.draft.body();
        for id in (first..body.op_count()).map(OpId::new) {
            let attrs = body[id].attrs.without(MARK);
            body.set_attrs(id, [GROUP, STATUS_GROUP].into_iter().fold(attrs, regroup));
        }
    }

    pub(super) fn finish(self, results: Values) -> Outlined {
        let header = Header { arguments: self.parameters, ..Header::private(self.name) };
        let function = self.draft.finish(header, results);
        Outlined { header: function.header.retyped(&function.body), ..function }
    }
}
