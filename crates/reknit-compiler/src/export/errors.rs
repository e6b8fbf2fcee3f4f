//! Why a model cannot be written, each reason at its op in the user's text.

use reknit_ir::{BlockId, Body, Constant, Function, Op, OpId, Traits, aten, stablehlo, tfl, tfr};
use reknit_tensor::{Digest, Error};
use reknit_tflite::{Envelope, Values};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Entry, Exporter};
use crate::{Diagnostic, compiler::Stop};

/// Why an op cannot be written.
pub(super) enum Refusal {
    /// It is no builtin op. The lineages may tell why no rule made one of it.
    Unconverted,
    Because(String),
}

/// For each entry, the ops that cannot be written.
pub(super) type Refusals = Vec<Vec<(OpId, Refusal)>>;

/// Finds the ops that cannot be written. It holds no database, so it can go to another thread.
pub(super) struct Checker<'a> {
    entries: &'a [Entry<'a>],
    entry_names: FxHashSet<&'a str>,
    envelope: &'a Envelope,
    has_source_errors: bool,
}

impl Checker<'_> {
    pub(super) fn refusals(&self) -> Refusals {
        let of_entry = |entry: &Entry<'_>| {
            let mut refusals = Vec::new();
            self.check_block(entry.body, Body::ENTRY, &mut refusals);
            refusals
        };
        self.entries.iter().map(of_entry).collect()
    }

    /// What lies within an op that cannot be written does not matter.
    fn check_block(&self, body: &Body, block: BlockId, refusals: &mut Vec<(OpId, Refusal)>) {
        for id in body.ops(block) {
            match self.check(body, &body[id]) {
                Some(refusal) => refusals.push((id, refusal)),
                None => {
                    body[id].regions.iter().for_each(|&it| self.check_block(body, it, refusals))
                }
            }
        }
    }

    fn check(&self, body: &Body, op: &Op) -> Option<Refusal> {
        Some(match op.kind.builtin {
            _ if op.kind.is(Traits::TERMINATOR) => return None,
            // An editor checks a model with errors too, and a broken callee has its own.
            _ if self.has_source_errors && op.callee().is_some() => return None,
            _ if let Some(call) = op.view::<tfl::CallOnce>()
                && !self.entry_names.contains(&*call.session_init_function) =>
            {
                Refusal::Because(format!("`@{}` is not defined", call.session_init_function))
            }
            None if !tfl::is_tensor(op) && !tfl::is_operator(op) => Refusal::Unconverted,
            // Any other fault of a constant is also one of its user, which tells more.
            None if op.constant().is_some() => return None,
            _ => Refusal::Because(reknit_tflite::check_op(body, op, self.envelope).err()?.0),
        })
    }
}

impl Exporter<'_, '_> {
    pub(super) fn checker(&self) -> Checker<'_> {
        Checker {
            entries: self.entries,
            entry_names: self.entries.iter().map(|it| it.function.header.name.as_str()).collect(),
            envelope: self.envelope(),
            has_source_errors: !self.provenance.module.errors.is_empty(),
        }
    }

    /// Why there can be no output, in the order of the text.
    pub(crate) fn errors(&self) -> Vec<Diagnostic> {
        self.errors_of(self.checker().refusals())
    }

    pub(super) fn errors_of(&self, refusals: Refusals) -> Vec<Diagnostic> {
        let mut errors = self.faults(refusals);
        errors.sort_by_key(|error| error.place.as_ref().map(|place| place.position));
        // A callee's op is reported once for each line of the user's program that leads to it.
        let mut seen = FxHashSet::default();
        errors.retain(|it| {
            let position = it.place.as_ref().map(|at| at.position);
            seen.insert(Digest::of(&(&it.message, position, it.origin.first())))
        });
        errors
    }

    fn faults(&self, refusals: Refusals) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for (symbol, passes_done, outcome) in self.provenance.whole_outcomes() {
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
        for ((entry, signature), refusals) in
            self.entries.iter().zip(self.signatures()).zip(refusals)
        {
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
                None => errors.extend(
                    refusals.into_iter().filter_map(|(op, why)| self.refused(entry, op, why)),
                ),
            }
        }
        errors
    }

    /// An op that only waits for the type of an operand is not at fault. The op before it has the error.
    fn refused(&self, entry: &Entry<'_>, op: OpId, refusal: Refusal) -> Option<Diagnostic> {
        let (rule, reason) = match refusal {
            Refusal::Unconverted => self.why_unconverted(entry, op),
            Refusal::Because(reason) => (None, reason),
        };
        if rule.is_none() && entry.body.pending_inputs(op).next().is_some() {
            return None;
        }
        Some(Diagnostic { rule, ..self.error_at(entry, op, "convert", &reason) })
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

    /// An error at each op whose constant is among `failures`, or has its scales there.
    pub(super) fn errors_of_constants(
        &self,
        failures: &FxHashMap<&Constant, Error>,
    ) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for entry @ Entry { body, .. } in self.entries {
            for id in body.walk(Body::ENTRY) {
                let types = body[id].results.iter().filter_map(|&it| body[it].quantization());
                let parameters = types.flat_map(|ty| [&ty.scales, &ty.zero_points]);
                let mut constants = body[id].constant().into_iter().chain(parameters);
                if let Some(error) = constants.find_map(|constant| failures.get(constant)) {
                    errors.push(self.error_at(entry, id, "compute", &error.0));
                }
            }
        }
        errors
    }

    /// A weight with a NaN, as training leaves when it diverges, gives a scale that LiteRT refuses.
    pub(super) fn check_scales(&self, values: &Values) -> Result<(), Stop> {
        let is_lost =
            |scale: &Constant| values.get(scale).is_some_and(|scales| !scales.all(f64::is_finite));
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
