//! Evaluates a model before and after each pass, and narrows a difference down to one rule.

pub(crate) mod noise;

use reknit_db::{Provenance, Stage, body, rerun_pass};
use reknit_ir::{Body, Traits};
use reknit_rewrite::Step;
use reknit_tensor::{Result, Tensor, ensure};
use reknit_tflite::Signature;

use crate::{
    Call, Compiler, Diagnostic, Format,
    run::{Evaluator, arguments},
};

/// How far rounding may move an output, as a share of its range.
const ROUNDING: f64 = 1e-4;
/// How far it may move in a model with quantization, where any rounding may tip a value over a step.
const TIPPING: f64 = 5e-2;

#[derive(Debug, Default)]
pub struct Verification {
    /// One for each pass that changed an entry, up to the first fault.
    pub checks: Vec<Check>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug)]
pub struct Check {
    /// The key of the entry's signature.
    pub entry: String,
    pub pass: &'static str,
    /// The largest change of an output, as a share of its range.
    pub error: f64,
    pub quantizes: bool,
}

impl Compiler {
    /// A pass that quantizes may change the outputs by `tolerance`. Without one, only the passes of
    /// post-training quantization may change them by more than tipping does.
    pub fn verify(&self, call: Call<'_>, tolerance: Option<f64>) -> Verification {
        let mut report = Verification::default();
        let (finished, called) = match self
            .finished_entries()
            .and_then(|finished| Ok((finished, self.entries_for(call)?)))
        {
            Ok(entries) => entries,
            Err(diagnostics) => return Verification { diagnostics, ..report },
        };
        for (function, signature) in called {
            let last = finished[0].stage.pipeline(&self.db).stage(&self.db, &function.symbol);
            let outcome = arguments(&self.fixed_header(function), &signature, call.inputs)
                .and_then(|arguments| {
                    Verifier { compiler: self, last, signature, arguments }
                        .run(tolerance, &mut report.checks)
                });
            report
                .diagnostics
                .extend(outcome.unwrap_or_else(|error| Some(Diagnostic::error(error))));
        }
        // With nothing converted, there would be nothing to find.
        if report.diagnostics.is_empty() {
            report
                .diagnostics
                .extend(self.build(Format::Tflite, &()).into_iter().flat_map(|it| it.diagnostics));
        }
        report
    }
}

struct Verifier<'db> {
    compiler: &'db Compiler,
    /// The entry after all passes.
    last: Stage<'db>,
    signature: Signature,
    arguments: Vec<Tensor>,
}

impl<'db> Verifier<'db> {
    fn run(&self, tolerance: Option<f64>, checks: &mut Vec<Check>) -> Result<Option<Diagnostic>> {
        let db = &self.compiler.db;
        let (last, converting) = (self.last, self.compiler.converting().length(db));
        let Some(provenance) = Provenance::new(db, &[last]) else { return Ok(None) };
        let last_float = self.stage(converting);
        let is_quantized = body(db, last_float).as_deref().is_some_and(has_quantization);
        let first = self.compiler.reading().length(db);
        let mut before = self.evaluator(first).run(self.arguments.clone())?;
        ensure!(
            before.iter().any(|it| it.count() == 0 || !it.all(f64::is_nan)) || before.is_empty(),
            "on these inputs every output is a NaN, so there is nothing to compare: give others with `--inputs`"
        );
        for passes_done in first + 1..=last.passes_done(db) {
            if provenance
                .lineages()
                .all(|(_, at, lineage)| at != passes_done || lineage.steps.is_empty())
            {
                continue;
            }
            let pass = self.stage(passes_done).pass(db);
            let is_post_training = passes_done > converting;
            let allowed = if pass.is_lossy && is_post_training {
                tolerance.unwrap_or(f64::INFINITY)
            } else if pass.is_lossy {
                // It only carries out the rounding that the model already has.
                tolerance.unwrap_or(TIPPING)
            } else if is_quantized {
                TIPPING
            } else {
                ROUNDING
            };
            let after = self.evaluator(passes_done).run(self.arguments.clone());
            let mut noise = vec![0.0; before.len()];
            if after.is_ok() && worst(&before, &after, &noise).1 > allowed {
                noise = noise::of_outputs(&before, |jitter| {
                    self.evaluator(passes_done - 1).with_jitter(jitter).run(self.arguments.clone())
                });
            }
            let (output, error) = worst(&before, &after, &noise);
            checks.push(Check {
                entry: self.signature.key.clone(),
                pass: pass.name,
                error,
                quantizes: pass.is_lossy,
            });
            match after {
                Ok(after) if error <= allowed => before = after,
                after => {
                    let effect = after.map_or_else(
                        |error| format!("breaks the model: {error}"),
                        |_| format!("changes `{}` by {error:.1e} of its range, where {allowed:.0e} is allowed", self.signature.outputs[output]),
                    );
                    let differs = |evaluator: Evaluator<'_>| {
                        let after = evaluator.run(self.arguments.clone());
                        after.is_err() || worst(&before, &after, &noise).1 > allowed
                    };
                    return Ok(Some(self.blame(&provenance, passes_done, &effect, &differs)));
                }
            }
        }
        Ok(None)
    }

    /// Finds the function in which the pass at `done` makes the difference, and then the step.
    fn blame(
        &self,
        provenance: &Provenance<'db>,
        passes_done: usize,
        effect: &str,
        differs: &dyn Fn(Evaluator<'_>) -> bool,
    ) -> Diagnostic {
        let db = &self.compiler.db;
        let pass = self.stage(passes_done).pass(db).name;
        let changed = provenance
            .lineages()
            .filter(|(_, at, lineage)| *at == passes_done && !lineage.steps.is_empty());
        for (symbol, _, lineage) in changed {
            let differs_after = |steps: usize| {
                let partial =
                    rerun_pass(db, self.stage(passes_done).at(db, symbol, passes_done), steps);
                partial.is_some_and(|partial| {
                    differs(self.evaluator(passes_done - 1).except(symbol, partial.body))
                })
            };
            let counts: Vec<usize> = (1..=lineage.steps.len()).collect();
            if differs_after(counts.len()) {
                let Step { rule, ops, .. } =
                    &lineage.steps[counts.partition_point(|&steps| !differs_after(steps))];
                let diagnostic =
                    Diagnostic::error(format!("the rule `{rule}` of `{pass}` {effect}"));
                let diagnostic = diagnostic.at_op(
                    self.compiler.skeleton(),
                    provenance.module,
                    &provenance.sources(symbol, passes_done, ops[0]),
                );
                return Diagnostic { rule: Some(rule.to_string()), ..diagnostic };
            }
        }
        Diagnostic::error(format!("the pass `{pass}` {effect}"))
    }

    fn stage(&self, passes_done: usize) -> Stage<'db> {
        self.last.at(&self.compiler.db, self.last.symbol(&self.compiler.db), passes_done)
    }

    fn evaluator(&self, passes_done: usize) -> Evaluator<'db> {
        Evaluator::new(&self.compiler.db, self.stage(passes_done))
    }
}

/// Whether some activation is rounded to steps. Quantized weights alone tip nothing.
fn has_quantization(body: &Body) -> bool {
    let mut computed = body
        .walk(Body::ENTRY)
        .into_iter()
        .map(|op| &body[op])
        .filter(|op| !op.kind.is(Traits::CONSTANT));
    computed.any(|op| op.results.iter().any(|&result| body[result].quantization().is_some()))
}

/// The output that changed most, and by how much beyond its `noise`.
fn worst(before: &[Tensor], after: &Result<Vec<Tensor>>, noise: &[f64]) -> (usize, f64) {
    let Ok(after) = after else { return (0, f64::INFINITY) };
    let errors = before.iter().zip(after).map(|(before, after)| after.error_from(before));
    let errors = errors.zip(noise).map(|(error, noise)| (error - noise).max(0.0)).enumerate();
    errors.max_by(|(_, a), (_, b)| a.total_cmp(b)).unwrap_or((0, 0.0))
}
