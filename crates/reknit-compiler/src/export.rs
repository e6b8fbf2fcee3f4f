//! From the last stage of each entry to an output, or to the reasons why there can be none.

use std::{
    io::{self, Write},
    sync::LazyLock,
};

use reknit_db::{Database, Db, Plan, Planner, Provenance, Stage, Weights};
use reknit_ir::{
    Attrs, BlockId, Body, Constant, Function, Op, OpId, Traits, aten, stablehlo, tfl, tfr,
};
use reknit_syntax::Skeleton;
use reknit_tensor::{Bytes, Digest, Tensor};
use reknit_tflite::{Envelope, LeastRuntime, Signature, Values};
use rustc_hash::FxHashSet;

use crate::{Diagnostic, Observer, Outdated, channels_last::without_notes, compiler::Stop};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Tflite,
    /// The final IR, as text.
    Mlir,
}

#[derive(Debug)]
pub enum Output {
    Tflite(reknit_tflite::File),
    Mlir { text: String, ops: usize },
}

impl Output {
    /// The number of ops, constants aside.
    pub fn ops(&self) -> usize {
        match self {
            Output::Tflite(file) => file.ops,
            Output::Mlir { ops, .. } => *ops,
        }
    }

    pub fn least_runtime(&self) -> Option<LeastRuntime> {
        match self {
            Output::Tflite(file) => file.least_runtime,
            Output::Mlir { .. } => None,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Output::Tflite(file) => file.size(),
            Output::Mlir { text, .. } => text.len() as u64,
        }
    }

    /// The bytes, in order. A weight is a piece of its own, and is not copied.
    pub fn pieces(&self) -> Box<dyn Iterator<Item = Bytes> + '_> {
        match self {
            Output::Tflite(file) => Box::new(file.pieces()),
            Output::Mlir { text, .. } => Box::new([text.clone().into()].into_iter()),
        }
    }

    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        self.pieces().try_for_each(|piece| out.write_all(&piece))
    }
}

/// A public function, after all passes.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'db> {
    pub(crate) function: &'db Function,
    pub(crate) stage: Stage<'db>,
    pub(crate) body: &'db Body,
}

pub(crate) struct Exporter<'a, 'db> {
    pub(crate) db: &'db Database,
    pub(crate) skeleton: &'db Skeleton,
    pub(crate) provenance: &'a Provenance<'db>,
    pub(crate) entries: &'a [Entry<'db>],
}

impl Exporter<'_, '_> {
    pub(crate) fn export(
        &self,
        format: Format,
        weights: Weights,
        observer: &dyn Observer,
    ) -> Result<Output, Stop> {
        let _span = tracing::info_span!("export").entered();
        let errors = self.errors();
        if !errors.is_empty() {
            return Err(Stop::Failed(errors));
        }
        let values = self.evaluate(weights, observer)?;
        self.check_scales(&values)?;
        Ok(match format {
            Format::Tflite => Output::Tflite(self.tflite(&values)?),
            Format::Mlir => self.mlir(&values),
        })
    }

    /// A weight with a NaN, as training leaves when it diverges, gives a scale that LiteRT refuses.
    fn check_scales(&self, values: &Values) -> Result<(), Stop> {
        let is_lost = |scale: &Constant| {
            values.get(scale).is_some_and(|(_, scales)| !scales.all(f64::is_finite))
        };
        for entry @ Entry { body, .. } in self.entries {
            let ops = || body.walk(Body::ENTRY).into_iter();
            let in_blocks = ops().filter_map(|op| body[op].view::<tfl::EncodedConst>());
            let scales: FxHashSet<_> = in_blocks.flat_map(|it| it.parameters).collect();
            let has_lost_scale = |op: &OpId| {
                body[*op].results.iter().any(|result| match body[*result].quantization() {
                    Some(ty) => ty.scales.literal().is_none() && is_lost(&ty.scales),
                    None => scales.contains(result) && body[*op].constant().is_some_and(is_lost),
                })
            };
            if let Some(op) = ops().find(has_lost_scale) {
                return Err(self
                    .error_at(entry, op, "quantize", "a weight is NaN or infinite")
                    .into());
            }
        }
        Ok(())
    }

    fn envelope(&self) -> &Envelope {
        static EMPTY: LazyLock<Envelope> = LazyLock::new(Envelope::default);
        self.db.envelope().unwrap_or(&EMPTY)
    }

    /// An initializer has none, and a file that was read has its own in the envelope.
    fn signatures(&self) -> impl Iterator<Item = Option<Signature>> {
        let initializers = self.provenance.module.initializers();
        let needs_signatures = self.db.envelope().is_none();
        let is_called = move |it: &Entry<'_>| {
            needs_signatures && !initializers.contains(&it.function.header.name)
        };
        let is_lone = self.entries.iter().filter(|it| is_called(it)).count() == 1;
        self.entries
            .iter()
            .map(move |it| is_called(it).then(|| Signature::new(&it.function.header, is_lone)))
    }

    /// Why there can be no output, in the order of the text.
    pub(crate) fn errors(&self) -> Vec<Diagnostic> {
        let mut errors = self.faults();
        errors.sort_by_key(|error| error.place.as_ref().map(|place| place.position));
        // A callee's op is reported once for each line of the user's program that leads to it.
        let mut seen = FxHashSet::default();
        errors.retain(|it| {
            let position = it.place.as_ref().map(|at| at.position);
            seen.insert(Digest::of(&(&it.message, position, it.origin.first())))
        });
        errors
    }

    fn faults(&self) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for (symbol, passes_done, outcome) in self.provenance.outcomes() {
            errors.extend(outcome.error.iter().map(|(op, message)| {
                Diagnostic::error(message).at_op(
                    self.skeleton,
                    self.provenance.module,
                    &self.provenance.sources_at(symbol, passes_done, *op),
                )
            }));
        }
        if !errors.is_empty() {
            return errors;
        }
        let mut keys = FxHashSet::default();
        for (entry, signature) in self.entries.iter().zip(self.signatures()) {
            let Function { header, range, .. } = entry.function;
            let mut types = header.arguments.iter().chain(&header.results);
            let fault = match types.try_for_each(|(ty, _)| reknit_tflite::check_boundary(ty)) {
                Err(error) => Some(error.0),
                Ok(()) => signature
                    .and_then(|it| keys.replace(it.key))
                    .map(|key| format!("another entry is also exported as `{key}`")),
            };
            match fault {
                Some(fault) => errors.push(
                    Diagnostic::error(format!("cannot convert `@{}`: {fault}", header.name))
                        .at(self.skeleton, *range),
                ),
                None => self.check_block(entry, Body::ENTRY, &mut errors),
            }
        }
        errors
    }

    /// What lies within an op that cannot be written does not matter.
    fn check_block(&self, entry: &Entry<'_>, block: BlockId, errors: &mut Vec<Diagnostic>) {
        for id in entry.body.ops(block) {
            match self.check(entry, id) {
                Some(error) => errors.push(error),
                None => entry.body[id]
                    .regions
                    .iter()
                    .for_each(|&it| self.check_block(entry, it, errors)),
            }
        }
    }

    fn check(&self, entry: &Entry<'_>, id: OpId) -> Option<Diagnostic> {
        let op = &entry.body[id];
        let is_missing =
            |name: &str| !self.entries.iter().any(|it| it.function.header.name == name);
        let (rule, reason) = match op.kind.builtin {
            _ if op.kind.is(Traits::TERMINATOR) => return None,
            // An editor checks a model with errors too, and a broken callee has its own.
            _ if op.callee().is_some() && !self.provenance.module.errors.is_empty() => return None,
            _ if let Some(call) = op.view::<tfl::CallOnce>()
                && is_missing(&call.session_init_function) =>
            {
                (None, format!("`@{}` is not defined", call.session_init_function))
            }
            None if !tfl::is_tensor(op) && !tfl::is_operator(op) => self.why_unconverted(entry, id),
            // Any other fault of a constant is also one of its user, which tells more.
            None if op.constant().is_some() => return None,
            _ => (None, reknit_tflite::check_op(entry.body, op, self.envelope()).err()?.0),
        };
        Some(Diagnostic { rule, ..self.error_at(entry, id, "convert", &reason) })
    }

    fn why_unconverted(&self, entry: &Entry<'_>, id: OpId) -> (Option<String>, String) {
        let (db, op) = (self.db, &entry.body[id]);
        let passes = entry.stage.pipeline(db).passes(db);
        let trail = self.provenance.unchanged(&entry.function.symbol, passes.len(), id);
        let conversions = trail.iter().filter(|(passes_done, ..)| {
            crate::schedule::CONVERSIONS.contains(&passes[passes_done - 1])
        });
        let mut blocked = conversions
            .flat_map(|(_, lineage, id)| lineage.blocked.iter().filter(move |it| it.op == *id));
        match blocked.next_back() {
            Some(blocked) => (Some(blocked.rule.to_string()), blocked.reason.clone()),
            None => (None, generic_reason(op)),
        }
    }

    /// "cannot `verb` `the op as the user wrote it`: `reason`".
    fn error_at(&self, entry: &Entry<'_>, op: OpId, verb: &str, reason: &str) -> Diagnostic {
        let sources = self.provenance.sources_of_output(
            &entry.function.symbol,
            entry.stage.passes_done(self.db),
            op,
        );
        let written = sources
            .first()
            .map_or("", |source| self.skeleton.text()[source.range].trim_matches('"'));
        Diagnostic::error(format!("cannot {verb} `{written}`: {reason}")).at_op(
            self.skeleton,
            self.provenance.module,
            &sources,
        )
    }

    /// Computes every constant that the store lacks, on all cores, and drops the ones it had spare.
    pub(crate) fn evaluate(
        &self,
        weights: Weights,
        observer: &dyn Observer,
    ) -> Result<Values, Stop> {
        let store = self.db.store();
        let constants = self.entries.iter().flat_map(|entry| entry.body.constants());
        let plans = Planner::new(self.db).plan_all(constants);
        let failures = store.fill(plans.iter().map(|(_, plan)| plan), weights, observer);
        Outdated::check(observer)?;
        if !failures.is_empty() {
            let failure = |op: &Op| {
                let (_, plan) =
                    plans.iter().find(|(constant, _)| op.constant() == Some(constant))?;
                failures.iter().find(|(failed, _)| *failed == plan)
            };
            let errors = self.entries.iter().flat_map(|entry| {
                let failed = entry
                    .body
                    .walk(Body::ENTRY)
                    .into_iter()
                    .filter_map(|op| Some((op, failure(&entry.body[op])?)));
                failed.map(|(op, (_, error))| self.error_at(entry, op, "compute", &error.0))
            });
            return Err(Stop::Failed(errors.collect()));
        }
        store.sweep(&plans.iter().map(|(_, plan)| plan.digest()).collect());
        let value = |(constant, plan): &(&Constant, Plan)| {
            Ok(((*constant).clone(), (plan.digest(), store.get(plan)?)))
        };
        let values: reknit_tensor::Result<Values> = plans.iter().map(value).collect();
        values.map_err(|error| Stop::Failed(vec![Diagnostic::error(error)]))
    }

    fn tflite(&self, values: &Values) -> Result<reknit_tflite::File, Stop> {
        let entries = self.entries.iter().zip(self.signatures()).map(|(entry, signature)| {
            let Entry { function, stage, body } = *entry;
            let source = |op: OpId| {
                let sources = self.provenance.sources_of_output(
                    &function.symbol,
                    stage.passes_done(self.db),
                    op,
                );
                (self.provenance.layer_name(&sources), sources.first().map(|it| it.range))
            };
            let (op_names, op_ranges) = (0..body.op_count()).map(OpId::new).map(source).unzip();
            reknit_tflite::Entry {
                name: &function.header.name,
                signature,
                body,
                op_names,
                op_ranges,
            }
        });
        let envelope =
            match self.db.envelope() {
                Some(envelope) => envelope,
                None => &Envelope::from_module_attrs(&self.provenance.module.attrs).map_err(
                    |error| Diagnostic::error(format!("cannot convert the module: {error}")),
                )?,
            };
        Ok(reknit_tflite::write(&entries.collect::<Vec<_>>(), values, envelope))
    }

    fn mlir(&self, values: &Values) -> Output {
        let module = self.provenance.module;
        let headers: Vec<_> = self
            .entries
            .iter()
            .map(|it| without_notes(it.function.header.clone().retyped(it.body)))
            .collect();
        let functions = headers.iter().zip(self.entries.iter().map(|entry| Some(entry.body)));
        let resolver = Evaluated(values);
        let attrs = printed_attrs(self.db);
        let text = reknit_ir::print_module(module.name.as_deref(), &attrs, functions, &resolver);
        let builtins = |Entry { body, .. }: &Entry<'_>| {
            body.walk(Body::ENTRY).into_iter().filter(|&op| tfl::is_operator(&body[op])).count()
        };
        Output::Mlir { text, ops: self.entries.iter().map(builtins).sum() }
    }
}

/// The attributes of the module in MLIR output. Those of a `.tflite` file hold its metadata.
pub(crate) fn printed_attrs(db: &Database) -> Attrs {
    db.envelope().map_or_else(|| db.module().attrs.clone(), Envelope::to_module_attrs)
}

/// Why an op is still there, when no rule came near it.
fn generic_reason(op: &Op) -> String {
    if let Some(call) = op.view::<stablehlo::CustomCall>() {
        format!("reknit does not know the target `{}`", call.call_target_name)
    } else if let Some(aten::Refused { reason }) = op.view() {
        reason.into()
    } else if op.callee().is_some() {
        "its function has no body".to_owned()
    } else if op.kind.dialect() == "tf" {
        let name = tfr::function_name(op.kind.name);
        let define = name.map(|it| {
            format!(", and `--definitions` takes a file that composes it as `tfr.func @{it}`")
        });
        format!(
            "LiteRT has no builtin op for it; `--tf-ops` writes it as a custom or a Select TF op{}",
            define.unwrap_or_default()
        )
    } else if op.kind.is_known {
        "reknit has no conversion for this op".to_owned()
    } else {
        "reknit does not know this op".to_owned()
    }
}

struct Evaluated<'a>(&'a Values);

impl reknit_ir::Resolver for Evaluated<'_> {
    fn value(&self, constant: &Constant) -> Option<Tensor> {
        constant.literal().or_else(|| Some(&self.0.get(constant)?.1)).cloned()
    }
}
