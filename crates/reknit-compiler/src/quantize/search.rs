//! `--max-error`: the trials that the search asks for, and its outcome as a recipe.

use std::collections::BTreeMap;

use reknit_ir::{Traits, cost};
use reknit_quantize::{Choice, Layer, Precision, Recipe, Trials, cheapest_mix};
use rustc_hash::FxHashMap;

use super::{
    Quantization, Subject,
    measure::{Calibration, Meter, Trial},
};
use crate::{Diagnostic, compiler::Stop};

/// `recipe` with a choice for each layer that needs more than its default. Its own choices stand.
pub(super) fn within(
    budget: f64,
    recipe: Recipe,
    subjects: &[Subject<'_, '_>],
    meter: &Meter<'_>,
    settings: &Quantization,
) -> Result<Recipe, Stop> {
    let ladder = settings.default_precision().ladder();
    let ladder: Vec<_> =
        ladder.filter(|it| settings.io.is_none() || it.storage().is_some()).collect();
    // Entries may share a layer, which then gets the most that any of them needs.
    let mut raised = BTreeMap::new();
    for subject in subjects {
        let Some(calibration) = &subject.calibration else { continue };
        let search = Search::new(subject, calibration, &recipe, meter, settings, budget);
        let Some(mix) = cheapest_mix(&search.layers, &ladder, &search)? else {
            let safest =
                vec![ladder.last().copied().unwrap_or(Precision::Float); search.layers.len()];
            let least = meter.output_error(&search.trial(&safest), calibration, f64::INFINITY)?;
            let bound = if settings.io.is_some() {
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
    settings: &'a Quantization,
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
        settings: &'a Quantization,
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
                layers[at].work += cost::multiply_adds_per_item(body, op).unwrap_or(0);
                layers[at].work +=
                    op.results.iter().map(|&it| cost::bytes(&body[it]) / 4).sum::<u64>();
                at
            });
        }
        Search { subject, calibration, meter, settings, budget, names, layers, ops }
    }

    fn trial(&self, mix: &[Precision]) -> Trial {
        let precisions: Vec<_> =
            self.ops.iter().map(|op| op.map_or_else(|fixed| fixed, |at| mix[at])).collect();
        self.meter.trial(self.subject.entry, &self.subject.direct(&precisions, self.settings))
    }
}

impl Trials for Search<'_> {
    type Stop = Stop;

    fn passes(&self, mix: &[Precision]) -> Result<bool, Stop> {
        Ok(self.meter.output_error(&self.trial(mix), self.calibration, self.budget)? <= self.budget)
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
