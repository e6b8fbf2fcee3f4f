//! Compares the results of a language model's [probe](reknit_ir::port::PROBE) before and after quantization.

use reknit_tensor::{Digest, ensure};

use super::{Bound, Calibration, Meter, Trial};
use crate::{Drift, Phase, compiler::Stop};

impl Meter<'_> {
    pub(crate) fn drift(&self, trial: &Trial, float: &Calibration) -> Result<Drift, Stop> {
        let (known, key) =
            (&self.compiler.measurements, Digest::of(&("drift", self.error_key(trial, float))));
        if let Some(drift) = known.get(key) {
            return Ok(*drift);
        }
        let model = self.loaded(trial.body())?;
        let changes =
            self.on_each(Phase::Error, &model, &float.samples.arguments, |at, arguments| {
                if !Bound::is_held_out(at) {
                    return Ok(Vec::new());
                }
                let outputs = model.run(arguments, &|_, tensor| tensor)?;
                ensure!(outputs.len() == 2, "a probe must have two outputs");
                let change = |output: usize| {
                    let exact = float.outputs.exact(at, output).to_floats();
                    outputs[output]
                        .to_floats()
                        .into_iter()
                        .zip(exact)
                        .map(|(new, old)| (new - old).abs())
                };
                Ok(Vec::from_iter(change(0).zip(change(1))))
            })?;
        let changes = changes.concat();
        let tokens = changes.len();
        let mean = changes.iter().map(|(score, _)| score).sum::<f64>() / tokens as f64;
        let agreement =
            changes.iter().filter(|(_, top)| *top == 0.0).count() as f64 / tokens as f64;
        Ok(*known.put(key, Drift { mean, agreement, tokens }))
    }
}
