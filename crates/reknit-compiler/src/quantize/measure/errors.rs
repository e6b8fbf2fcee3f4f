//! How far a quantized model is from the float one: at its outputs, and in each op by itself.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering},
};

use reknit_ir::Body;
use reknit_tensor::{Digest, Tensor};
use rustc_hash::FxHashMap;

use super::{Calibration, Meter, Trial, lock};
use crate::{Phase, compiler::Stop, quantize::samples::Bound};

/// A layer's own error varies little between samples, and each one takes two runs.
const MAX_PROBED: usize = 4;

impl Meter<'_> {
    /// The greatest error of any output, as a share of its range. Past `limit` it may be any such error.
    pub(crate) fn output_error(
        &self,
        trial: &Trial,
        float: &Calibration,
        limit: f64,
    ) -> Result<f64, Stop> {
        let (known, body) = (&self.compiler.measurements, &trial.outcome.body);
        let key = self.error_key(trial, float);
        let cut_key = Digest::of(&(key, limit.to_bits()));
        if let Some(error) = known.get(key).or_else(|| known.get(cut_key)) {
            return Ok(*error);
        }
        let (model, is_past) = (self.loaded(body)?, AtomicBool::new(false));
        let errors =
            self.on_each(Phase::Error, &model, &float.samples.arguments, |at, arguments| {
                if is_past.load(Ordering::Relaxed) {
                    return Ok(0.0);
                }
                let arguments = model.rounded(arguments, &trial.arguments)?;
                let outputs = model.run(&arguments, &|_, tensor| tensor)?;
                let error = float.outputs.error(at, &model.rounded(&outputs, &trial.results)?);
                is_past.fetch_or(error > limit, Ordering::Relaxed);
                Ok(error)
            })?;
        Ok(*known.put(
            if is_past.into_inner() { cut_key } else { key },
            errors.into_iter().fold(0.0, f64::max),
        ))
    }

    pub(crate) fn known_error(&self, trial: &Trial, float: &Calibration) -> Option<f64> {
        self.compiler.measurements.get(self.error_key(trial, float)).as_deref().copied()
    }

    pub(super) fn error_key(&self, trial: &Trial, float: &Calibration) -> Digest {
        let (_, model) = self.digests(&trial.outcome.body, &float.samples);
        Digest::of(&(model, &trial.arguments, &trial.results, float.digest))
    }

    /// For each op of `float` that was replaced, how far its new form is off when it is given exact
    /// inputs: the root mean square of the difference, as a share of that of the exact result.
    pub(crate) fn own_errors(
        &self,
        float: &Body,
        trial: &Trial,
        samples: &Bound,
    ) -> Result<Vec<Option<f64>>, Stop> {
        let (known, body) = (&self.compiler.measurements, &*trial.outcome.body);
        let key = Digest::of(&("own", [float, body].map(|it| self.digests(it, samples).1), float));
        if let Some(errors) = known.get::<Vec<Option<f64>>>(key) {
            return Ok(errors.to_vec());
        }
        let counterparts = trial.counterparts(float);
        let (exact_model, model) = (self.loaded(float)?, self.loaded(body)?);
        let probed = &samples.arguments[..samples.arguments.len().min(MAX_PROBED)];
        let squares = self.on_each(Phase::Error, &model, probed, |_, arguments| {
            let (exact, squares) = (Mutex::new(FxHashMap::default()), Mutex::new(Vec::new()));
            exact_model.run(arguments, &|value, tensor| {
                lock(&exact).insert(value, tensor.clone());
                tensor
            })?;
            model.run(arguments, &|value, tensor| {
                let counterpart = counterparts
                    .get(&value)
                    .and_then(|(old, op)| Some((lock(&exact).remove(old)?, op)));
                let Some((exact, op)) = counterpart.filter(|it| it.0.shape() == tensor.shape())
                else {
                    return tensor;
                };
                let affine = model.affine(&body[value]);
                let real = affine.as_ref().map_or(Ok(tensor.clone()), |it| it.dequantize(&tensor));
                lock(&squares).extend(
                    op.zip(real.ok()).map(|(op, real)| (op, sums_of_squares(&real, &exact))),
                );
                affine.map_or(Ok(exact.clone()), |it| it.quantize(&exact)).unwrap_or(tensor)
            })?;
            Ok(std::mem::take(&mut *lock(&squares)))
        })?;
        let mut sums = vec![None; float.op_count()];
        for (op, [noise, signal]) in squares.into_iter().flatten() {
            let [all_noise, all_signal] = sums[op.index()].unwrap_or([0.0; 2]);
            sums[op.index()] = Some([all_noise + noise, all_signal + signal]);
        }
        let error =
            |[noise, signal]: [f64; 2]| Some((noise / signal).sqrt()).filter(|it| it.is_finite());
        Ok(known.put(key, sums.into_iter().map(|it| error(it?)).collect::<Vec<_>>()).to_vec())
    }
}

/// Of the difference from `exact`, and of `exact` itself.
fn sums_of_squares(tensor: &Tensor, exact: &Tensor) -> [f64; 2] {
    let [tensor, exact] = [tensor, exact].map(Tensor::expanded);
    let [values, exact] = [&tensor, &exact].map(Tensor::stored_f32s);
    let pairs = values.iter().zip(exact.iter()).map(|(&a, &b)| (f64::from(a), f64::from(b)));
    pairs.fold([0.0; 2], |[noise, signal], (a, b)| [noise + (a - b) * (a - b), signal + b * b])
}
