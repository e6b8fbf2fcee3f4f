//! How two compiled models differ: in ops, wiring, weights and quantization.

use reknit_ir::{Attr, Body, Op, OpId, Traits, Type, Value};
use reknit_tensor::Tensor;
use reknit_tflite::{Signature, Values};
use rustc_hash::FxHashMap;
use similar::{Algorithm, DiffTag};

use crate::{Compiler, Diagnostic};

/// A model after all its passes, with the values of its constants.
pub struct Snapshot<'db> {
    entries: Vec<(Signature, &'db Body)>,
    values: Values,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Difference {
    /// The key of the entry's signature.
    pub entry: String,
    pub change: Change,
    /// An op, by its number in the model that has it or else in the second, or the signature.
    pub subject: String,
    /// For a changed subject, each way in which it is.
    pub details: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Removed,
    Added,
    Changed,
}

impl Compiler {
    pub fn snapshot(&self) -> Result<Snapshot<'_>, Vec<Diagnostic>> {
        let entries = self.finished_entries()?;
        let values = self.constant_values(&entries)?;
        let signature = |header| Signature::new(header, entries.len() == 1);
        Ok(Snapshot {
            entries: entries.iter().map(|it| (signature(&it.function.header), it.body)).collect(),
            values,
        })
    }
}

impl Snapshot<'_> {
    /// What would have to change in `self` to make it `other`.
    pub fn diff(&self, other: &Snapshot<'_>) -> Vec<Difference> {
        let mut differences = Vec::new();
        for (signature, body) in &self.entries {
            let mut note = |change, subject, details| {
                differences.push(Difference {
                    entry: signature.key.clone(),
                    change,
                    subject,
                    details,
                });
            };
            match other.entries.iter().find(|(it, _)| it.key == signature.key) {
                Some((theirs, their_body)) => {
                    let graphs = [
                        Graph::new(signature, body, &self.values),
                        Graph::new(theirs, their_body, &other.values),
                    ];
                    Comparison { graphs, pairs: FxHashMap::default() }.run(&mut note);
                }
                None => note(Change::Removed, "the entry".to_owned(), Vec::new()),
            }
        }
        let added = other
            .entries
            .iter()
            .filter(|(theirs, _)| self.entries.iter().all(|(it, _)| it.key != theirs.key));
        differences.extend(added.map(|(signature, _)| Difference {
            entry: signature.key.clone(),
            change: Change::Added,
            subject: "the entry".to_owned(),
            details: Vec::new(),
        }));
        differences
    }
}

struct Graph<'a> {
    signature: &'a Signature,
    body: &'a Body,
    values: &'a Values,
    /// In order, each after the ops of its regions, and without constants.
    ops: Vec<OpId>,
    constants: FxHashMap<Value, &'a Tensor>,
}

impl<'a> Graph<'a> {
    fn new(signature: &'a Signature, body: &'a Body, values: &'a Values) -> Graph<'a> {
        let (constants, ops): (Vec<_>, _) =
            body.walk(Body::ENTRY).into_iter().partition(|&op| body[op].kind.is(Traits::CONSTANT));
        let constants = constants
            .into_iter()
            .filter_map(|op| Some((body[op].results[0], values.get(body[op].constant()?)?)));
        Graph { signature, body, values, ops, constants: constants.collect() }
    }

    fn op(&self, at: usize) -> &'a Op {
        &self.body[self.ops[at]]
    }

    fn subject(&self, at: usize) -> String {
        let op = self.op(at);
        match op.results.first() {
            Some(&result) => format!("#{at} {} -> {}", op.kind, stored(&self.body[result])),
            None => "the outputs".to_owned(),
        }
    }

    /// The axis, the scales as a file holds them, and the zero points.
    fn quantization(&self, value: Value) -> Option<(Option<usize>, Tensor, &'a Tensor)> {
        let ty = self.body[value].quantization()?;
        Some((
            ty.axis,
            self.values.get(&ty.scales)?.cast(reknit_tensor::DType::F32),
            self.values.get(&ty.zero_points)?,
        ))
    }
}

/// A type without its quantization, which is compared apart.
fn stored(ty: &Type) -> Type {
    ty.storage().map_or_else(|| ty.clone(), |storage| ty.with_element(storage))
}

struct Comparison<'a> {
    graphs: [Graph<'a>; 2],
    /// The value of the second graph that each of the first corresponds to.
    pairs: FxHashMap<Value, Value>,
}

impl Comparison<'_> {
    fn run(mut self, note: &mut dyn FnMut(Change, String, Vec<String>)) {
        let [a, b] = &self.graphs;
        let [a_inputs, b_inputs] = [a, b].map(|graph| graph.body.arguments(Body::ENTRY));
        self.pairs.extend(a_inputs.iter().copied().zip(b_inputs.iter().copied()));
        let mut details = Vec::new();
        for (role, old, new) in [
            ("inputs", &a.signature.inputs, &b.signature.inputs),
            ("outputs", &a.signature.outputs, &b.signature.outputs),
        ] {
            if old != new {
                details.push(format!("{role}: {old:?} → {new:?}"));
            }
        }
        for ((&old, &new), name) in a_inputs.iter().zip(b_inputs).zip(&b.signature.inputs) {
            self.compare_types(name, [old, new], &mut details);
        }
        if !details.is_empty() {
            note(Change::Changed, "the signature".to_owned(), details);
        }

        let kinds = [a, b]
            .map(|graph| (0..graph.ops.len()).map(|at| graph.op(at).kind).collect::<Vec<_>>());
        for (tag, old, new) in similar::capture_diff_slices(Algorithm::Myers, &kinds[0], &kinds[1])
            .iter()
            .map(|it| it.as_tag_tuple())
        {
            if tag != DiffTag::Equal {
                old.for_each(|at| note(Change::Removed, self.graphs[0].subject(at), Vec::new()));
                new.for_each(|at| note(Change::Added, self.graphs[1].subject(at), Vec::new()));
                continue;
            }
            for (old, new) in old.zip(new) {
                let details = self.compare_ops([self.graphs[0].op(old), self.graphs[1].op(new)]);
                if !details.is_empty() {
                    note(Change::Changed, self.graphs[1].subject(new), details);
                }
            }
        }
    }

    fn compare_ops(&mut self, [old, new]: [&Op; 2]) -> Vec<String> {
        let mut details = Vec::new();
        let mut names: Vec<&str> =
            old.attrs.iter().chain(new.attrs.iter()).map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        for name in names {
            let [a, b] = [old, new].map(|op| op.attrs.get(name));
            // A default may be left out or spelt out, and `qtype` is compared as the result's type.
            let option = old.kind.attrs.iter().find(|it| it.name == name);
            let is_default = |attr| {
                attr == &Attr::Bool(false)
                    || option.is_some_and(|it| (it.default)().as_ref() == Some(attr))
            };
            let [a, b] = [a, b].map(|attr| attr.filter(|&it| !is_default(it)));
            if a != b && name != "qtype" {
                let [a, b] = [a, b].map(|attr| attr.map_or("unset".to_owned(), Attr::to_string));
                details.push(format!("{name}: {a} → {b}"));
            }
        }
        if old.operands.len() != new.operands.len() {
            details.push(format!("operands: {} → {}", old.operands.len(), new.operands.len()));
        }
        for (at, (&a, &b)) in old.operands.iter().zip(&new.operands).enumerate() {
            let role = old
                .kind
                .operands
                .get(at)
                .map_or_else(|| format!("operand {at}"), |&it| it.to_owned());
            self.compare_operands(&role, [a, b], &mut details);
        }
        for (&a, &b) in old.results.iter().zip(&new.results) {
            self.compare_types("result", [a, b], &mut details);
            self.pairs.insert(a, b);
        }
        details
    }

    fn compare_operands(&self, role: &str, [old, new]: [Value; 2], details: &mut Vec<String>) {
        let [a, b] = &self.graphs;
        match (a.constants.get(&old), b.constants.get(&new)) {
            (Some(a), Some(b)) => {
                self.compare_types(role, [old, new], details);
                details.extend(changed_values(a, b).map(|it| format!("{role}: {it}")));
            }
            (None, None) if a.body[old] == Type::None && b.body[new] == Type::None => {}
            (None, None)
                if self.pairs.get(&old).is_none_or(|&it| it == new)
                    && a.body[old] != Type::None
                    && b.body[new] != Type::None => {}
            _ => details.push(format!("{role}: comes from elsewhere")),
        }
    }

    fn compare_types(&self, role: &str, [old, new]: [Value; 2], details: &mut Vec<String>) {
        let [a, b] = &self.graphs;
        let types = [stored(&a.body[old]), stored(&b.body[new])];
        if types[0] != types[1] {
            return details.push(format!("{role}: {} → {}", types[0], types[1]));
        }
        match (a.quantization(old), b.quantization(new)) {
            (None, None) => {}
            (Some(a), Some(b)) if a.0 == b.0 || a.1.count() == 1 && b.1.count() == 1 => {
                details
                    .extend(changed_values(&a.1, &b.1).map(|it| format!("{role}'s scale: {it}")));
                details.extend(
                    changed_values(a.2, b.2).map(|it| format!("{role}'s zero point: {it}")),
                );
            }
            _ => details.push(format!("{role}: {} → {}", a.body[old], b.body[new])),
        }
    }
}

/// How two tensors of one size and type differ, if they do.
fn changed_values(old: &Tensor, new: &Tensor) -> Option<String> {
    if (old.dtype(), old.count()) != (new.dtype(), new.count())
        || old.expanded().stored_bytes() == new.expanded().stored_bytes()
    {
        return None;
    }
    let (old, new) = (old.to_floats(), new.to_floats());
    let changes = || old.iter().zip(&new).filter(|(a, b)| a.to_bits() != b.to_bits());
    Some(match old.len() {
        1 => format!("{} → {}", old[0] as f32, new[0] as f32),
        2..=6 => format!("{:?} → {:?}", narrowed(&old), narrowed(&new)),
        count => {
            let largest = changes().map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
            format!("{} of {count} values differ, by up to {largest:.2e}", changes().count())
        }
    })
}

fn narrowed(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}
