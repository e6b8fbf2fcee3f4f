//! Compares the results of a language model's [probe](reknit_ir::port::PROBE) before and after quantization.

use reknit_ir::Body;
use reknit_tensor::{Digest, Error, Tensor};

use super::{Calibration, Meter, Trial, cannot_run};
use crate::{Drift, Phase, compiler::Stop, quantize::model::Run};

impl Meter<'_> {
    /// On the samples that are held out. `probe` is in floats.
    pub(crate) fn drift(
        &self,
        probe: &Body,
        trial: &Trial,
        float: &Calibration,
    ) -> Result<Drift, Stop> {
        let (known, key) =
            (&self.compiler.measurements, Digest::of(&("drift", self.error_key(trial, float))));
        if let Some(drift) = known.get(key) {
            return Ok(*drift);
        }
        if probe.results(Body::ENTRY).len() != 2 {
            return Err(cannot_run(&Error("a probe must have two outputs".to_owned())));
        }
        let results = |body| {
            let mut runs = Run::of_each(&float.samples.arguments);
            runs.retain(|run| float.samples.is_held_out(run.sample));
            self.results(Phase::Error, body, runs)
        };
        let exact_key = Digest::of(&("held out", float.digest));
        let exact = match known.get::<Vec<Vec<Tensor>>>(exact_key) {
            Some(exact) => exact,
            None => known.put(exact_key, results(probe)?),
        };
        // The output holds the same weights, which are thus rounded once.
        self.computed(trial.body().constants().into_iter())?;
        let rounded = results(trial.body())?;
        let changes = |output: usize| {
            let [new, old] = [&rounded, &*exact]
                .map(|samples| samples.iter().flat_map(move |it| it[output].to_floats()));
            Vec::from_iter(new.zip(old).map(|(new, old)| (new - old).abs()))
        };
        let (of_scores, of_tops) = (changes(0), changes(1));
        let tokens = of_scores.len();
        let mean = of_scores.iter().sum::<f64>() / tokens as f64;
        let agreement = of_tops.iter().filter(|&&it| it == 0.0).count() as f64 / tokens as f64;
        Ok(*known.put(key, Drift { mean, agreement, tokens }))
    }
}
