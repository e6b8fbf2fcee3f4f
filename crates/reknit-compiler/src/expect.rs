//! `--expect`: holds the converted model, before any quantization, to results from elsewhere.
//!
//! `verify` can only tell that the passes keep what reknit read. Results from the framework itself
//! also show a model that was exported or read wrongly.

mod distance;
mod layers;

use std::cell::LazyCell;

use reknit_db::Stage;
use reknit_eval::Session;
use reknit_ir::{Body, Function, OpKind, tfl};
use reknit_tensor::{DType, Error, Result, Tensor, ensure};
use reknit_tflite::Signature;
use rustc_hash::FxHashSet;

use self::distance::{distance, distance_by};
use crate::{
    Arrays, Call, Compiler, Diagnostic, Severity,
    export::Entry,
    run::{Evaluator, arguments, listed},
    verify::noise::Jitter,
};

/// How far floats may be off, as a share of the output's greatest magnitude.
const ROUNDING: f64 = 1e-3;
/// How far they may be off in a model with 16-bit floats or with quantization of its own.
const COARSE_ROUNDING: f64 = 1e-1;
/// The share by which a framework's kernel, which sums in another order, may move a value.
const JITTER: f64 = 4e-6;
const TRIALS: u64 = 3;
/// A few trials see less than the worst case.
const MARGIN: f64 = 2.0;

const RANDOM: [OpKind; 3] =
    [tfl::RandomUniform::KIND, tfl::RandomStandardNormal::KIND, tfl::Multinomial::KIND];

/// One call of an entry, and what it should give.
#[derive(Debug)]
pub struct Expected {
    /// Its name in messages.
    pub file: String,
    /// As `inputs/NAME`, `outputs/NAME`, `earlier/inputs/NAME` and `layers/N/NAME`, perhaps after the entry's `KEY/`.
    pub arrays: Arrays,
}

impl Expected {
    fn under(&self, prefix: &str) -> Arrays {
        let shortened = |(name, array): &(String, Tensor)| {
            Some((name.strip_prefix(prefix)?.to_owned(), array.clone()))
        };
        self.arrays.iter().filter_map(shortened).collect()
    }
}

/// An entry after the float passes, with the arguments of one call.
struct Trial<'a> {
    compiler: &'a Compiler,
    entry: Entry<'a>,
    arguments: Vec<Tensor>,
    /// The arguments of a call that comes before it.
    earlier: Option<Vec<Tensor>>,
    is_coarse: bool,
}

impl Compiler {
    /// An error for each output that is not as expected, and a warning for each that cannot be judged.
    pub(crate) fn compare_with_expected(&self, floats: &[Entry<'_>]) -> Vec<Diagnostic> {
        let _span = tracing::info_span!("expect").entered();
        let mut diagnostics = Vec::new();
        for expected in &self.settings.expected {
            let found = self.compare(floats, expected).unwrap_or_else(|error| {
                vec![Diagnostic::error(format!("cannot check the results: {error}"))]
            });
            let file = Some(expected.file.clone());
            diagnostics.extend(found.into_iter().map(|it| Diagnostic { file: file.clone(), ..it }));
        }
        diagnostics
    }

    fn compare(&self, floats: &[Entry<'_>], expected: &Expected) -> Result<Vec<Diagnostic>> {
        let entries = self.entries_for(Call::default()).expect("the passes have run on them");
        let has_outputs =
            |prefix: &String| !expected.under(&format!("{prefix}outputs/")).is_empty();
        let keyed = entries.iter().map(|entry| (entry, format!("{}/", entry.1.key)));
        let called = keyed.chain([(&entries[0], String::new())]).find(|it| has_outputs(&it.1));
        let ((function, signature), prefix) =
            called.ok_or_else(|| Error("no array is named `outputs/NAME`".to_owned()))?;
        let under = |part: &str| expected.under(&format!("{prefix}{part}/"));
        let entry = floats.iter().find(|entry| entry.function.symbol == function.symbol);
        let entry = *entry.expect("each entry has been converted");
        let given =
            |arrays: Arrays| arguments(&self.fixed_header(function), signature, Some(&arrays));
        let earlier = Some(under("earlier/inputs")).filter(|arrays| !arrays.is_empty());
        let trial = Trial {
            compiler: self,
            entry,
            arguments: given(under("inputs"))?,
            earlier: earlier.map(given).transpose()?,
            is_coarse: is_coarse(function, entry.body),
        };
        let mut diagnostics = trial.judge(signature, &in_order(signature, under("outputs"))?)?;
        if entries.len() > 1 {
            diagnostics
                .iter_mut()
                .for_each(|it| it.message += &format!(" (in `{}`)", signature.key));
        }
        if diagnostics.iter().any(|it| it.severity == Severity::Error) {
            diagnostics.extend(trial.first_differing_layer(under("layers")));
        }
        Ok(diagnostics)
    }
}

/// The expected array for each output, if it has one.
fn in_order(signature: &Signature, arrays: Arrays) -> Result<Vec<Option<Tensor>>> {
    let names = &signature.outputs;
    let mut outputs = vec![None; names.len()];
    for (name, array) in arrays {
        let numbered = || (0..names.len()).find(|at| name == format!("output_{at}"));
        let at = names.iter().position(|own| *own == name).or_else(numbered).ok_or_else(|| {
            Error(format!("the model has no output `{name}`, but {}", listed(names.iter())))
        })?;
        ensure!(outputs[at].replace(array).is_none(), "`{}` is given twice", names[at]);
    }
    Ok(outputs)
}

/// Whether the model rounds to fewer bits than those of an `f32`.
fn is_coarse(written: &Function, converted: &Body) -> bool {
    let rounds = |body: &Body| {
        let ops = body.walk(Body::ENTRY).into_iter().map(|op| &body[op]);
        ops.filter(|op| op.constant().is_none()).flat_map(|op| &op.results).any(|&value| {
            body[value].quantization().is_some()
                || matches!(body[value].dtype(), Some(DType::F16 | DType::BF16))
        })
    };
    rounds(converted) || written.body.as_deref().is_some_and(rounds)
}

/// For each result of `body`, whether it depends on a random op.
fn random_results(body: &Body) -> Vec<bool> {
    let mut random = FxHashSet::default();
    for id in body.ops(Body::ENTRY) {
        let nested = body[id].regions.iter().flat_map(|&region| body.walk(region));
        let is_random = nested.chain([id]).map(|id| &body[id]).any(|op| {
            RANDOM.contains(&op.kind) || op.operands.iter().any(|it| random.contains(it))
        });
        if is_random {
            random.extend(body[id].results.iter().copied());
        }
    }
    body.results(Body::ENTRY).iter().map(|result| random.contains(result)).collect()
}

impl<'a> Trial<'a> {
    fn evaluator(&self, stage: Stage<'a>) -> Evaluator<'a> {
        Evaluator::new(&self.compiler.db, stage)
    }

    fn run(&self, evaluator: Evaluator<'_>) -> Result<Vec<Tensor>> {
        let mut session = Session::default();
        if let Some(earlier) = &self.earlier {
            self.evaluator(self.entry.stage).run_in(&mut session, earlier.clone())?;
        }
        evaluator.run_in(&mut session, self.arguments.clone())
    }

    fn tolerance(&self, actual: &Tensor) -> f64 {
        match actual.dtype() {
            dtype if !dtype.is_float() => 0.0,
            _ if self.is_coarse => COARSE_ROUNDING,
            _ => ROUNDING,
        }
    }

    fn judge(&self, signature: &Signature, expected: &[Option<Tensor>]) -> Result<Vec<Diagnostic>> {
        let Entry { stage, body, .. } = self.entry;
        if body.walk(Body::ENTRY).into_iter().any(|op| body[op].kind == tfl::Custom::KIND) {
            let message = "the results are not checked: only the application can run a custom op";
            return Ok(vec![Diagnostic::warning(message)]);
        }
        let outputs = self.run(self.evaluator(stage))?;
        let shaken = LazyCell::new(|| self.shaken());
        let (is_random, mut diagnostics) = (random_results(body), Vec::new());
        for (at, (name, actual)) in signature.outputs.iter().zip(&outputs).enumerate() {
            let Some(expected) = &expected[at] else { continue };
            let (error, allowed) = (distance(actual, expected), self.tolerance(actual));
            let unchecked = |why| Diagnostic::warning(format!("`{name}` is not checked: {why}"));
            if error <= allowed {
                continue;
            }
            if is_random[at] && actual.shape() == expected.shape() {
                diagnostics.push(unchecked("it is random"));
                continue;
            }
            let changes = shaken.iter().map(|outputs| distance_by(&outputs[at], actual, expected));
            if error > allowed + MARGIN * changes.fold(0.0, f64::max) {
                let how = distance::describe(actual, expected, allowed);
                diagnostics
                    .push(Diagnostic::error(format!("the converted model's `{name}` {how}")));
            } else if error > COARSE_ROUNDING {
                diagnostics
                    .push(unchecked("on these inputs, the last bit of a float can change it"));
            }
        }
        Ok(diagnostics)
    }

    /// The outputs of a few runs that round otherwise. They differ much where terms cancel, or where
    /// a choice is close.
    fn shaken(&self) -> Vec<Vec<Tensor>> {
        let run = |seed| {
            let evaluator = self.evaluator(self.entry.stage).with_jitter(Jitter::new(JITTER, seed));
            self.run(evaluator).ok()
        };
        (0..TRIALS).filter_map(run).collect()
    }
}
