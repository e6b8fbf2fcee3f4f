//! What became of a model, or of one line of it.

mod fast_path;
mod flow;
mod graph;

use std::collections::BTreeMap;

use reknit_db::{Db, Provenance};
use reknit_ir::{Body, Function, OpId, OpSource, Symbol, Traits, cost, tfl};
use reknit_rewrite::Blocked;
use reknit_syntax::Position;
use rustc_hash::FxHashMap;

use self::flow::{Flow, Node, Reach};
pub use self::{
    fast_path::SlowOp,
    flow::Firing,
    graph::{Graph, GraphNode, Role},
};
use crate::{
    Compiler, Diagnostic, Observer, Outdated, Quantized, Remark,
    compiler::{Run, Stop},
    export::Entry,
};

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
    /// As in [`LayerError`].
    pub error: Option<f64>,
}

#[derive(Debug)]
pub struct LayerError {
    pub layer: String,
    pub kind: &'static str,
    /// How far the quantized op is off when its inputs are exact: the root mean square of the
    /// difference, as a share of that of the exact result.
    pub error: f64,
    /// Without a message.
    pub place: Diagnostic,
}

impl Compiler {
    /// It also works for a model that cannot be converted, but not for one with a syntax error.
    pub fn survey_whole(&self, observer: &dyn Observer) -> Result<Survey<'_>, Vec<Diagnostic>> {
        let run = self.run_passes(observer).map_err(Stop::into_diagnostics)?;
        Survey::new(self, run, observer).ok().flatten().ok_or_else(Vec::new)
    }

    /// Runs the passes on each entry that has no error in it, if there is any.
    pub fn survey(&self, observer: &dyn Observer) -> Result<Option<Survey<'_>>, Outdated> {
        let run = self.run_passes_on(&self.sound_entries(), observer)?;
        Outdated::check(observer)?;
        let survey = Survey::new(self, run, observer)?;
        // No export follows, which would drop what calibration computed.
        self.db.store().sweep(&Default::default());
        Ok(survey)
    }
}

/// All that the passes did, ready for many questions.
pub struct Survey<'db> {
    pub(crate) compiler: &'db Compiler,
    pub(crate) entries: Vec<Entry<'db>>,
    pub(crate) provenance: Provenance<'db>,
    flow: Flow<'db>,
    pub quantized: Option<Quantized>,
    faults: Vec<Diagnostic>,
    /// What quantizing each op of the output adds to the error, by its function and id.
    errors: FxHashMap<(&'db Symbol, OpId), f64>,
}

impl<'db> Survey<'db> {
    fn new(
        compiler: &'db Compiler,
        run: Run<'db>,
        observer: &dyn Observer,
    ) -> Result<Option<Survey<'db>>, Outdated> {
        let Run { entries, floats, quantized, .. } = &run;
        let Ok(provenance) = compiler.provenance(entries) else { return Ok(None) };
        let flow = Flow::new(&compiler.db, &provenance, entries);
        let mut errors = FxHashMap::default();
        let is_calibrated = quantized.as_ref().is_some_and(|it| it.error.is_some());
        let own_errors =
            if is_calibrated { compiler.own_errors(&run, observer) } else { Ok(Vec::new()) };
        let own_errors = match own_errors {
            Ok(own_errors) => own_errors,
            Err(Stop::Outdated) => return Err(Outdated),
            // All else can still be told of the model.
            Err(Stop::Failed(_)) => Vec::new(),
        };
        for (float, own_errors) in floats.iter().zip(own_errors) {
            let (symbol, passes_done) =
                (&float.function.symbol, float.stage.passes_done(&compiler.db));
            for (op, error) in
                own_errors.into_iter().enumerate().filter_map(|(op, it)| Some((op, it?)))
            {
                let heirs = flow
                    .follow(Vec::from_iter(flow.node(symbol, passes_done + 1, OpId::new(op))), true)
                    .outputs;
                errors.extend(heirs.into_iter().map(|(_, op)| ((symbol, op), error)));
            }
        }
        let Run { entries, quantized, faults, .. } = run;
        Ok(Some(Survey { compiler, entries, provenance, flow, quantized, faults, errors }))
    }

    /// What a build would say of the entries, short of computing their constants.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let exporter = self.compiler.exporter(&self.provenance, &self.entries);
        let errors = [exporter.errors(), self.faults.clone()].concat();
        if !errors.is_empty() {
            return errors;
        }
        let mut warnings = exporter.warnings(self.compiler.settings.target);
        warnings.extend(self.quantized.iter().flat_map(|quantized| quantized.warnings.clone()));
        warnings
    }

    /// The ops that were quantized on samples, from the one that adds the most error down.
    pub fn layer_errors(&self) -> Vec<LayerError> {
        let Survey { compiler, provenance, .. } = self;
        let ops = self
            .entries
            .iter()
            .flat_map(|entry| (0..entry.body.op_count()).map(move |op| (entry, OpId::new(op))));
        let described = ops.filter_map(|(entry, op)| {
            let symbol = &entry.function.symbol;
            let error = *self.errors.get(&(symbol, op))?;
            let sources =
                provenance.sources_of_output(symbol, entry.stage.passes_done(&compiler.db), op);
            let place =
                Diagnostic::error("").at_op(compiler.skeleton(), provenance.module, &sources);
            Some(LayerError {
                layer: provenance.layer(compiler.skeleton(), &sources),
                kind: entry.body[op].kind.name,
                error,
                place,
            })
        });
        let mut errors: Vec<_> = described.collect();
        errors.sort_by(|a, b| b.error.total_cmp(&a.error));
        errors
    }

    pub fn explain(&self, subject: Subject<'_>) -> Explanation {
        let ops = self.ops_of(subject);
        let reach = self.reach(&ops);
        let written = ops.into_iter().filter_map(|(function, op)| {
            let kind = function.body.as_ref()?[op].kind;
            let is_filler = kind.is(Traits::CONSTANT)
                || kind.is(Traits::TERMINATOR)
                || kind.dialect() == "tf_saved_model";
            if is_filler && !matches!(subject, Subject::Line(_)) {
                return None;
            }
            let start = function.ops[op.index()].range.start();
            Some((kind.name.to_owned(), self.compiler.skeleton().position(start)))
        });
        Explanation {
            written: written.collect(),
            became: self.outputs(&reach),
            fired: reach.firings.iter().filter_map(|firing| self.remark(firing)).collect(),
            blocked: self
                .standing_remarks(|node| reach.nodes.contains(node))
                .map(|(_, remark)| remark)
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
        Remark::new(
            &self.provenance,
            self.compiler.skeleton(),
            self.flow.place(firing.root),
            firing.rule,
            None,
        )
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
                self.provenance.module.locations.frames(source.location).any(|frame| {
                    let [long, short] = [&*frame.file, path].map(std::path::Path::new);
                    frame.line == line && (long.ends_with(short) || short.ends_with(long))
                })
            }
        };
        if let Subject::Op(function, op) = subject {
            return vec![(function, op)];
        }
        let ops = self.provenance.module.functions.iter().flat_map(|function| {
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
            .map(|(entry, op)| self.describe(entry, op))
            .collect()
    }

    fn describe(&self, Entry { function, body, .. }: &Entry<'db>, id: OpId) -> OutputOp {
        let op = &body[id];
        let types: Vec<String> =
            op.results.iter().map(|&result| body[result].to_string()).collect();
        let sealed = op.view::<tfl::Sealed>().and_then(|it| reknit_ir::OpKind::known(&it.op));
        OutputOp {
            kind: sealed.unwrap_or(op.kind).name,
            activation: op.activation().function().map(|_| op.activation().name()),
            ty: types.join(", "),
            is_constant: op.kind.is(Traits::CONSTANT) || op.kind == tfl::EncodedConst::KIND,
            multiply_adds: cost::multiply_adds_per_item(body, op).unwrap_or(0),
            error: self.errors.get(&(&function.symbol, id)).copied(),
        }
    }

    /// A remark stands if its op lasted into the output, and no later pass tried the rule again.
    fn standing_remarks(
        &self,
        is_wanted: impl Fn(&Node) -> bool,
    ) -> impl Iterator<Item = ((usize, OpId), Remark)> {
        let Survey { compiler, provenance, flow, .. } = self;
        let mut last_tried = FxHashMap::default();
        for (passes_done, pass) in
            (1..).zip(self.entries[0].stage.pipeline(&compiler.db).passes(&compiler.db))
        {
            last_tried.extend(pass.rule_names().map(|rule| (rule, passes_done)));
        }
        let mut standing = BTreeMap::new();
        for (node, blocked) in flow.blocked() {
            // Mending tries the rules of the passes before it.
            let is_last = last_tried.get(&blocked.rule).is_some_and(|&it| it <= node.passes_done);
            if is_last && is_wanted(&node) {
                let outputs = flow.follow(vec![node], true).outputs.into_iter();
                standing.extend(outputs.map(|output| ((output, blocked.rule), (node, blocked))));
            }
        }
        standing.into_iter().filter_map(|((output, rule), (node, Blocked { reason, .. }))| {
            Some((
                output,
                Remark::new(
                    provenance,
                    compiler.skeleton(),
                    flow.place(node),
                    rule,
                    Some(reason.clone()),
                )?,
            ))
        })
    }
}

/// The ops of a function, those in its loops and branches too. A lone region is the scalar function
/// of a reduction or the like, and counts as part of its op.
pub fn tensor_ops(body: &Body) -> Vec<OpId> {
    let (mut ops, mut blocks) = (Vec::new(), vec![Body::ENTRY]);
    while let Some(block) = blocks.pop() {
        for op in body.ops(block) {
            // The islands of a TensorFlow graph only hold ops.
            let (is_holder, regions) =
                (body[op].kind.dialect() == "tf_executor", &body[op].regions);
            if !is_holder {
                ops.push(op);
            }
            blocks.extend(regions.iter().filter(|_| is_holder || regions.len() > 1));
        }
    }
    ops
}
