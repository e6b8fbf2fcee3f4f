//! What a build tells of its quantization.

use std::collections::BTreeMap;

use reknit_db::Provenance;
use reknit_ir::{Body, DefUse, Element, OpId, OpKind, Type, tfl};
use reknit_quantize::{Precision, Recipe};
use reknit_rewrite::{Directions, Directive, WeightForm};
use reknit_runtimes::{Node, Target, speed, xnnpack};
use reknit_syntax::Skeleton;
use reknit_tensor::DType;

use super::{Quantization, Subject, measure::Trial};
use crate::Diagnostic;

/// A greater error of the outputs, as a share of their range, gets a warning.
const LARGE_ERROR: f64 = 0.1;
/// The estimates of time are rough, so only a loss of this factor, and of so many nanoseconds, gets one.
const SLOWER: f64 = 1.25;
const NOTICEABLE: f64 = 100_000.0;

/// What came of quantization.
#[derive(Debug, Clone, Default)]
pub struct Quantized {
    /// How many ops were quantized in each way.
    pub ops: BTreeMap<Precision, usize>,
    /// The ops with a tensor that 8 bits cannot hold, in order.
    pub widened: Vec<Widened>,
    /// The greatest of any output or part of one on any sample, as a share of its range.
    pub error: Option<f64>,
    pub samples: usize,
    /// For a language model, this stands in for `error`.
    pub drift: Option<Drift>,
    pub ranges_computed: usize,
    /// With the same samples, it gives this same model without a search.
    pub recipe: Recipe,
    pub warnings: Vec<Diagnostic>,
}

/// How a language model's predictions change on its samples.
#[derive(Debug, Clone, Copy)]
pub struct Drift {
    /// The mean absolute change of a token's log-probability.
    pub mean: f64,
    /// The share of tokens after which the same one is likeliest.
    pub agreement: f64,
    pub tokens: usize,
}

/// An op that was to compute in 8 bits, and stays wider.
#[derive(Debug, Clone)]
pub struct Widened {
    pub layer: String,
    pub kind: &'static str,
    pub reason: String,
}

impl Quantized {
    /// Adds what became of one entry.
    pub(super) fn count(
        &mut self,
        subject: &Subject<'_, '_>,
        precisions: &[Precision],
        directions: &Directions,
        trial: &Trial,
    ) {
        if let Some(calibration) = &subject.calibration {
            self.samples = self.samples.max(calibration.samples.arguments.len());
            self.ranges_computed += calibration.ranges_computed;
        }
        for (op, made) in trial.changes() {
            let precision =
                precision_of(&directions.ops[op.index()], precisions[op.index()], &made);
            *self.ops.entry(precision).or_default() += 1;
        }
        if subject.demands.target == Target::Cpu {
            self.warnings.extend(slowdown(subject.body, trial.body()).map(Diagnostic::warning));
        }
    }

    pub(super) fn note_widened(
        &mut self,
        listing: &Skeleton,
        provenance: &Provenance<'_>,
        passes_done: usize,
        subject: &Subject<'_, '_>,
        directions: &Directions,
    ) {
        for (op, reason) in &directions.widened {
            let sources =
                provenance.sources_of_output(&subject.entry.function.symbol, passes_done, *op);
            let (layer, kind) = (provenance.layer(listing, &sources), subject.body[*op].kind.name);
            self.widened.push(Widened { layer, kind, reason: reason.clone() });
        }
    }

    pub(super) fn warn(&mut self, settings: &Quantization) {
        let message = match (settings.max_error, self.error) {
            (Some(budget), _) if self.ops.is_empty() => {
                format!(
                    "no quantization keeps the error under {budget}, so the model stays in floats"
                )
            }
            (None, Some(error)) if error > LARGE_ERROR => format!(
                "quantization changes the outputs by {:.0}% of their range; `reknit explain` tells which layers are the cause, and `--max-error 0.05` finds a mix that does better",
                100.0 * error
            ),
            _ => return,
        };
        self.warnings.push(Diagnostic::warning(message));
    }
}

/// The precision that an op got, by the kinds of those that were `made` in its place.
fn precision_of(directive: &Directive, asked: Precision, made: &[OpKind]) -> Precision {
    match directive {
        Directive::Integer { operands, results } => {
            let is_wide =
                |element: &Element| Type::Scalar(element.clone()).storage() == Some(DType::I16);
            if operands.iter().chain(results).flatten().any(is_wide) {
                Precision::Int16x8
            } else {
                asked
            }
        }
        _ if made.contains(&tfl::EncodedConst::KIND) => Precision::Int4,
        _ if !made.contains(&tfl::QConst::KIND) => Precision::Float16,
        Directive::Weights(WeightForm::Blocks | WeightForm::Dynamic) => Precision::Dynamic,
        _ => Precision::Weights,
    }
}

/// A warning, if the quantized function will be slower than the float one.
fn slowdown(floats: &Body, quantized: &Body) -> Option<String> {
    let (uses, before) = (DefUse::new(quantized), speed::of_function(floats, &DefUse::new(floats)));
    let after = speed::of_function(quantized, &uses);
    if after < (SLOWER * before).max(before + NOTICEABLE) {
        return None;
    }
    let cause = |(id, time): (OpId, f64)| {
        let reason = xnnpack::delegates(&Node::new(quantized, &uses, &quantized[id])?).err()?;
        Some((time, format!(", above all in `{}`: {reason}", quantized[id].kind)))
    };
    let worst =
        speed::of_ops(quantized, &uses).filter_map(cause).max_by(|a, b| a.0.total_cmp(&b.0));
    Some(format!(
        "on a CPU, the quantized model will take about {:.1} times as long as the float one{}",
        after / before,
        worst.map(|(_, cause)| cause).unwrap_or_default()
    ))
}
