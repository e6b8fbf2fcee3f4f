//! What became of a model, or of one line of it.

mod flow;
mod graph;

use std::collections::BTreeMap;

use reknit_ir::{Body, Function, OpId, OpSource, Traits, cost};
use reknit_rewrite::Blocked;
use reknit_syntax::Position;
use rustc_hash::FxHashMap;

use self::flow::{Flow, Node, Reach};
pub use self::{
    flow::Firing,
    graph::{Graph, GraphNode, Role},
};
use crate::{Compiler, Diagnostic, Observer, Outdated, Remark, export::Entry, trace::Tracer};

/// Which ops of the text to tell about.
#[derive(Debug, Clone, Copy)]
pub enum Subject<'a> {
    Model,
    /// A line of the MLIR.
    Line(usize),
    /// A line of the user's program, in a file whose path ends like this.
    Source(&'a str, u32),
    Op(&'a Function, OpId),
}

#[derive(Debug, Default)]
pub struct Explanation {
    /// The subject's ops in the text, constants and terminators aside for a whole model.
    pub written: Vec<(String, Position)>,
    /// The ops of the output that they became, in order.
    pub became: Vec<OutputOp>,
    /// Every rule that fired on the way, in order.
    pub fired: Vec<Remark>,
    /// Every rule that nearly fired at one of those ops of the output.
    pub blocked: Vec<Remark>,
}

#[derive(Debug)]
pub struct OutputOp {
    pub kind: &'static str,
    /// Its fused activation, if it has one.
    pub activation: Option<&'static str>,
    pub ty: String,
    pub is_constant: bool,
    pub multiply_adds: u64,
}

impl Compiler {
    /// It also works for a model that cannot be converted, but not for one with a syntax error.
    pub fn survey_whole(&self) -> Result<Survey<'_>, Vec<Diagnostic>> {
        Survey::new(self, self.finished_entries()?).ok_or_else(Vec::new)
    }

    /// Runs the passes on each entry that has no error in it, if there is any.
    pub fn survey(&self, observer: &dyn Observer) -> Result<Option<Survey<'_>>, Outdated> {
        let entries = self.run_passes_on(self.sound_entries(), observer)?;
        Outdated::check(observer)?;
        Ok(Survey::new(self, entries))
    }
}

/// All that the passes did, ready for many questions.
pub struct Survey<'db> {
    pub(crate) compiler: &'db Compiler,
    pub(crate) entries: Vec<Entry<'db>>,
    pub(crate) tracer: Tracer<'db>,
    flow: Flow<'db>,
}

impl<'db> Survey<'db> {
    fn new(compiler: &'db Compiler, entries: Vec<Entry<'db>>) -> Option<Survey<'db>> {
        let tracer = compiler.tracer(&entries).ok()?;
        let flow = Flow::new(&compiler.db, &tracer, &entries);
        Some(Survey { compiler, entries, tracer, flow })
    }

    /// What a build would say of the entries, short of computing their constants.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let exporter = self.compiler.exporter(&self.tracer, &self.entries);
        let errors = exporter.errors();
        if errors.is_empty() { exporter.warnings(self.compiler.settings.target) } else { errors }
    }

    pub fn explain(&self, subject: Subject<'_>) -> Explanation {
        let ops = self.ops_of(subject);
        let reach = self.reach(&ops);
        let written = ops.into_iter().filter_map(|(function, op)| {
            let kind = function.body.as_ref()?[op].kind;
            let is_filler = kind.is(Traits::CONSTANT) || kind.is(Traits::TERMINATOR);
            let position =
                self.compiler.skeleton().position(function.ops[op.index()].range.start());
            (!is_filler || matches!(subject, Subject::Line(_)))
                .then(|| (kind.name.to_owned(), position))
        });
        Explanation {
            written: written.collect(),
            became: self.outputs(&reach),
            fired: reach.firings.iter().filter_map(|firing| self.remark(firing)).collect(),
            blocked: self
                .standing_remarks(|node| reach.nodes.contains(node))
                .map(|it| it.1)
                .collect(),
        }
    }

    /// The ops of the output that an op became; none if no entry needs its function.
    pub fn became(&self, function: &Function, op: OpId) -> Option<Vec<OutputOp>> {
        let start = self.flow.source(&function.symbol, op)?;
        Some(self.outputs(&self.flow.follow(vec![start], false)))
    }

    /// Every step of every pass.
    pub fn firings(&self) -> &[Firing] {
        &self.flow.firings
    }

    pub fn remark(&self, firing: &Firing) -> Option<Remark> {
        self.compiler.remark(&self.tracer, self.flow.place(firing.root), firing.rule, None)
    }

    /// The ops of the output that the work of a step lives on in.
    pub fn outcome(&self, firing: &Firing) -> Vec<OutputOp> {
        self.outputs(&self.flow.follow(vec![firing.root], false))
    }

    /// Every rule that nearly fired at an op of the output.
    pub fn blocked(&self) -> Vec<Remark> {
        self.standing_remarks(|_| true).map(|(_, remark)| remark).collect()
    }

    fn ops_of<'a>(&'a self, subject: Subject<'a>) -> Vec<(&'a Function, OpId)> {
        let is_about = |source: &OpSource| match subject {
            Subject::Model | Subject::Op(..) => true,
            Subject::Line(line) => {
                self.compiler.skeleton().position(source.range.start()).line == line
            }
            Subject::Source(path, line) => {
                self.tracer.module.locations.frames(source.location).any(|frame| {
                    let [long, short] = [&*frame.file, path].map(std::path::Path::new);
                    frame.line == line && (long.ends_with(short) || short.ends_with(long))
                })
            }
        };
        if let Subject::Op(function, op) = subject {
            return vec![(function, op)];
        }
        let ops = self.tracer.module.functions.iter().flat_map(|function| {
            let ops = function.body.iter().flat_map(|body| tensor_ops(body));
            ops.map(move |op| (function, op))
        });
        ops.filter(|(function, op)| is_about(&function.ops[op.index()])).collect()
    }

    fn reach(&self, ops: &[(&Function, OpId)]) -> Reach {
        let starts =
            ops.iter().filter_map(|(function, op)| self.flow.source(&function.symbol, *op));
        self.flow.follow(starts.collect(), false)
    }

    fn outputs(&self, reach: &Reach) -> Vec<OutputOp> {
        let ops = reach.outputs.iter().map(|&(entry, op)| (&self.entries[entry], op));
        ops.filter(|(entry, op)| !entry.body[*op].kind.is(Traits::TERMINATOR))
            .map(|(entry, op)| describe(entry, op))
            .collect()
    }

    /// A remark stands if its op lasted into the output, and no later pass tried the rule again.
    fn standing_remarks(
        &self,
        is_wanted: impl Fn(&Node) -> bool,
    ) -> impl Iterator<Item = ((usize, OpId), Remark)> {
        let Survey { compiler, tracer, flow, .. } = self;
        let mut last_tried = FxHashMap::default();
        for (done, pass) in (1..).zip(&compiler.settings.passes) {
            last_tried.extend(pass.rule_names().map(|rule| (rule, done)));
        }
        let mut standing = BTreeMap::new();
        for (node, blocked) in flow.blocked() {
            if last_tried.get(&blocked.rule) == Some(&node.done) && is_wanted(&node) {
                let outputs = flow.follow(vec![node], true).outputs.into_iter();
                standing.extend(outputs.map(|output| ((output, blocked.rule), (node, blocked))));
            }
        }
        standing.into_iter().filter_map(|((output, rule), (node, Blocked { reason, .. }))| {
            Some((output, compiler.remark(tracer, flow.place(node), rule, Some(reason.clone()))?))
        })
    }
}

/// The ops of a function, those in its loops and branches too. A lone region is the scalar function
/// of a reduction or the like, and counts as part of its op.
pub fn tensor_ops(body: &Body) -> Vec<OpId> {
    let (mut ops, mut blocks) = (Vec::new(), vec![Body::ENTRY]);
    while let Some(block) = blocks.pop() {
        for op in body.ops(block) {
            ops.push(op);
            blocks.extend(body[op].regions.iter().filter(|_| body[op].regions.len() > 1));
        }
    }
    ops
}

fn describe(Entry { body, .. }: &Entry<'_>, id: OpId) -> OutputOp {
    let op = &body[id];
    let types: Vec<String> = op.results.iter().map(|&result| body[result].to_string()).collect();
    OutputOp {
        kind: op.kind.name,
        activation: op.activation().function().map(|_| op.activation().name()),
        ty: types.join(", "),
        is_constant: op.kind.is(Traits::CONSTANT),
        multiply_adds: cost::multiply_adds_per_item(body, op).unwrap_or(0),
    }
}
