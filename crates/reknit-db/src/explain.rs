//! What became of a model, or of one line of it.

mod flow;

use std::collections::BTreeMap;

use reknit_ir::{Body, OpId, OpSource, Traits, cost};
use reknit_syntax::Position;
use rustc_hash::FxHashSet;

use self::flow::{Flow, Node, Reach};
use crate::{Compiler, Diagnostic, Remark, export::Entry, trace::Tracer};

/// Which ops of the text to tell about.
#[derive(Debug, Clone, Copy)]
pub enum Subject<'a> {
    Model,
    /// A line of the MLIR.
    Line(usize),
    /// A line of the user's program, in a file whose path ends like this.
    Source(&'a str, u32),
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
    pub fn explain(&self, subject: Subject<'_>) -> Result<Explanation, Vec<Diagnostic>> {
        let entries = self.finished_entries()?;
        let Some(tracer) =
            Tracer::new(&self.db, &entries.iter().map(|it| it.stage).collect::<Vec<_>>())
        else {
            return Ok(Explanation::default());
        };
        let flow = Flow::new(&self.db, &tracer, &entries);
        let (mut explanation, mut starts) = (Explanation::default(), Vec::new());
        for function in &tracer.module.functions {
            let Some(body) = &function.body else { continue };
            for (op, source) in function.ops.iter().enumerate().map(|(at, it)| (OpId::new(at), it))
            {
                let kind = body[op].kind;
                let is_filler = kind.is(Traits::CONSTANT) || kind.is(Traits::TERMINATOR);
                let is_top_level = body.block_of(op) == Some(Body::ENTRY);
                if is_top_level && self.is_about(subject, &tracer, source) {
                    starts.extend(flow.source(&function.symbol, op));
                    if !is_filler || matches!(subject, Subject::Line(_)) {
                        explanation.written.push((
                            kind.name.to_owned(),
                            self.skeleton().position(source.range.start()),
                        ));
                    }
                }
            }
        }
        let reach = flow.follow(starts, false);
        explanation.became =
            reach.outputs.iter().map(|&(entry, op)| describe(&entries[entry], op)).collect();
        explanation.fired = reach
            .steps
            .iter()
            .filter_map(|&(node, rule)| self.remark(&tracer, flow.place(node), rule, None))
            .collect();
        explanation.blocked = self.standing_remarks(&tracer, &flow, &reach);
        Ok(explanation)
    }

    fn is_about(&self, subject: Subject<'_>, tracer: &Tracer<'_>, source: &OpSource) -> bool {
        match subject {
            Subject::Model => true,
            Subject::Line(line) => self.skeleton().position(source.range.start()).line == line,
            Subject::Source(path, line) => {
                tracer.module.locations.frames(source.location).any(|frame| {
                    let (long, short) =
                        (std::path::Path::new(&frame.file), std::path::Path::new(path));
                    frame.line == line && (long.ends_with(short) || short.ends_with(long))
                })
            }
        }
    }

    /// A remark stands if its op lasted into the output, and no later pass tried the rule again.
    fn standing_remarks(
        &self,
        tracer: &Tracer<'_>,
        flow: &Flow<'_, '_>,
        reach: &Reach,
    ) -> Vec<Remark> {
        let passes = &self.settings.passes;
        let is_tried_later = |rule, done: usize| {
            passes[done..].iter().any(|pass| pass.rule_names().any(|it| it == rule))
        };
        let nodes: FxHashSet<Node> = reach.nodes.iter().copied().collect();
        let mut standing = BTreeMap::new();
        for (node, blocked) in flow
            .blocked()
            .filter(|(node, it)| nodes.contains(node) && !is_tried_later(it.rule, node.done))
        {
            for output in flow.follow(vec![node], true).outputs {
                standing.insert(
                    (output, blocked.rule),
                    self.remark(
                        tracer,
                        flow.place(node),
                        blocked.rule,
                        Some(blocked.reason.clone()),
                    ),
                );
            }
        }
        standing.into_values().flatten().collect()
    }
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
