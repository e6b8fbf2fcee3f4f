//! `--max-error`: the trials that the search asks for, and its outcome as a recipe.

use std::collections::BTreeMap;

use reknit_ir::{DefUse, Traits, cost};
use reknit_quantize::{Choice, Layer, Precision, Recipe, Trials, fastest_mix};
use reknit_runtimes::{Target, speed};
use rustc_hash::FxHashMap;

use super::{
    Subject,
    measure::{Calibration, Meter, Trial},
};
use crate::{Diagnostic, compiler::Stop};

/// `recipe` with a choice for each layer that needs more than its default. Its own choices stand.
pub(super) fn within(
    budget: f64,
    recipe: Recipe,
    subjects: &[Subject<'_, '_>],
    meter: &Meter<'_>,
) -> Result<Recipe, Stop> {
    // Entries may share a layer, which then gets the most that any of them needs.
    let mut raised = BTreeMap::new();
    for subject in subjects {
        let Some(calibration) = &subject.calibration else { continue };
        let ladder = recipe.default.unwrap_or(Precision::Float).ladder(subject.demands);
        let search = Search::new(subject, calibration, &recipe, meter, budget);
        let Some(mix) = fastest_mix(&search.layers, &ladder, &search)? else {
            let safest =
                vec![ladder.last().copied().unwrap_or(Precision::Float); search.layers.len()];
            let least = meter.output_error(&search.trial(&safest), calibration, f64::INFINITY)?;
            let bound = if subject.demands.io.is_some() {
                "in integers alone"
            } else {
                "with the choices of the recipe"
            };
            return Err(Diagnostic::error(format!(
                "no mix keeps the error under {budget}: {bound}, the least is {least:.2e}"
            ))
            .into());
        };
        for (name, precision) in search.names.into_iter().zip(mix) {
            let kept = raised.entry(name).or_insert(precision);
            *kept = precision.max(*kept);
        }
    }
    raised.retain(|_, precision| Some(*precision) != recipe.default);
    let found = raised.into_iter().map(|(name, precision)| Choice::for_layer(name, precision));
    Ok(Recipe { choices: found.chain(recipe.choices.clone()).collect(), ..recipe })
}

struct Search<'a> {
    subject: &'a Subject<'a, 'a>,
    calibration: &'a Calibration,
    meter: &'a Meter<'a>,
    budget: f64,
    /// The layers that have an op which the recipe leaves open.
    names: Vec<&'a str>,
    layers: Vec<Layer>,
    /// For each op: the index of its layer, or the precision that the recipe gives it.
    ops: Vec<Result<usize, Precision>>,
}

impl<'a> Search<'a> {
    fn new(
        subject: &'a Subject<'a, 'a>,
        calibration: &'a Calibration,
        recipe: &Recipe,
        meter: &'a Meter<'a>,
        budget: f64,
    ) -> Search<'a> {
        let body = subject.body;
        let constants = body
            .walk(reknit_ir::Body::ENTRY)
            .into_iter()
            .map(|op| &body[op])
            .filter(|op| op.kind.is(Traits::CONSTANT));
        let sizes: FxHashMap<_, _> =
            constants.flat_map(|op| &op.results).map(|&it| (it, cost::bytes(&body[it]))).collect();
        let (mut names, mut layers, mut indices) =
            (Vec::new(), Vec::<Layer>::new(), FxHashMap::default());
        let times: FxHashMap<_, _> = speed::of_ops(body, &DefUse::new(body)).collect();
        let mut ops = vec![Err(Precision::Float); body.op_count()];
        for id in subject.ops() {
            let (op, layer) = (&body[id], &subject.layers[id.index()]);
            let name = layer[0].as_str();
            ops[id.index()] = recipe.precision_of(layer, op.kind).map_or(Ok(()), Err).map(|()| {
                let at = *indices.entry(name).or_insert_with(|| {
                    names.push(name);
                    layers.push(Layer::default());
                    layers.len() - 1
                });
                layers[at].weight_bytes +=
                    op.operands.iter().filter_map(|it| sizes.get(it)).sum::<u64>();
                layers[at].nanoseconds += times.get(&id).unwrap_or(&0.0);
                at
            });
        }
        Search { subject, calibration, meter, budget, names, layers, ops }
    }

    fn trial(&self, mix: &[Precision]) -> Trial {
        let precisions: Vec<_> =
            self.ops.iter().map(|op| op.map_or_else(|fixed| fixed, |at| mix[at])).collect();
        self.meter.trial(self.subject.entry, &self.subject.direct(&precisions))
    }
}

impl Trials for Search<'_> {
    type Stop = Stop;

    fn passes(&self, mix: &[Precision]) -> Result<bool, Stop> {
        Ok(self.meter.output_error(&self.trial(mix), self.calibration, self.budget)? <= self.budget)
    }

    fn nanoseconds(&self, mix: &[Precision]) -> f64 {
        // The estimates are for XNNPACK. Elsewhere, fewer bits are taken to be faster.
        if self.subject.demands.target != Target::Cpu {
            return 0.0;
        }
        let trial = self.trial(mix);
        speed::of_function(trial.body(), &DefUse::new(trial.body()))
    }

    fn own_errors(&self, mix: &[Precision]) -> Result<Vec<f64>, Stop> {
        let errors = self.meter.own_errors(
            self.subject.body,
            &self.trial(mix),
            &self.calibration.samples,
        )?;
        let mut by_layer = vec![0.0f64; self.layers.len()];
        for (layer, error) in
            self.ops.iter().zip(errors).filter_map(|(op, error)| op.ok().zip(error))
        {
            by_layer[layer] = by_layer[layer].hypot(error);
        }
        Ok(by_layer)
    }
}
