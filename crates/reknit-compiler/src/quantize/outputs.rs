//! The float model's outputs on the samples, and how far those of a quantized one are from them.

use reknit_ir::{Body, Value, tfl};
use reknit_quantize::Assembly;
use reknit_tensor::{BinaryFn, DType, Result, Tensor};
use rustc_hash::FxHashMap;

/// The label of an element that belongs to no part, such as a constant or padding.
const NO_PART: usize = 0;

/// One output on one sample.
pub(super) struct ExactOutput {
    pub(super) values: Tensor,
    /// For each element, the number of the part that it comes from, counted from one.
    pub(super) labels: Option<Tensor>,
}

#[derive(Default)]
pub(super) struct ExactOutputs {
    samples: Vec<Vec<ExactOutput>>,
    /// By the index of the output and the label: the part's range over all samples. That on one
    /// sample would be nothing for a part of one element.
    part_ranges: FxHashMap<(usize, usize), (f32, f32)>,
}

impl ExactOutputs {
    pub(super) fn new(samples: Vec<Vec<ExactOutput>>) -> ExactOutputs {
        let mut part_ranges = FxHashMap::default();
        for (at, output) in samples.iter().flat_map(|outputs| outputs.iter().enumerate()) {
            for (label, value) in output.labelled(&output.values) {
                if value.is_finite() {
                    let (low, high) = part_ranges.entry((at, label)).or_insert((value, value));
                    (*low, *high) = (value.min(*low), value.max(*high));
                }
            }
        }
        ExactOutputs { samples, part_ranges }
    }

    /// The greatest change of an output or of a part of one, as a share of its own range.
    pub(super) fn error(&self, sample: usize, outputs: &[Tensor]) -> f64 {
        let mut worst = 0.0f64;
        for (at, (output, exact)) in outputs.iter().zip(&self.samples[sample]).enumerate() {
            worst = worst.max(output.error_from(&exact.values));
            if output.shape() != exact.values.shape() {
                continue;
            }
            let pairs = exact.labelled(output).into_iter().zip(exact.labelled(&exact.values));
            for ((label, value), (_, expected)) in pairs {
                let Some(&(low, high)) = self.part_ranges.get(&(at, label)) else { continue };
                let range = if high > low { high - low } else { high.abs() };
                if range > 0.0 && expected.is_finite() {
                    worst = worst.max(f64::from((value - expected).abs() / range));
                }
            }
        }
        worst
    }
}

impl ExactOutput {
    /// The elements of `tensor` that lie where this output has a part, each with that part's label.
    fn labelled(&self, tensor: &Tensor) -> Vec<(usize, f32)> {
        let Some(labels) = &self.labels else { return Vec::new() };
        let [labels, tensor] = [labels, tensor].map(Tensor::expanded);
        let (labels, values) = (labels.stored_f32s(), tensor.stored_f32s());
        let pairs =
            labels.iter().zip(values.iter()).map(|(&label, &value)| (label as usize, value));
        pairs.filter(|&(label, _)| label != NO_PART).collect()
    }
}

/// The float model's run on one sample.
pub(super) struct ExactRun {
    pub(super) results: Vec<Tensor>,
    /// The values of [`Assembly::values`]. Of floats only the shape is kept.
    pub(super) seen: FxHashMap<Value, Tensor>,
}

impl ExactRun {
    pub(super) fn labelled(
        self,
        body: &Body,
        assembly: &Assembly,
        env: &dyn reknit_eval::Env,
    ) -> Result<Vec<ExactOutput>> {
        let outputs = self.results.into_iter().zip(labels(body, assembly, &self.seen, env)?);
        Ok(outputs.map(|(values, labels)| ExactOutput { values, labels }).collect())
    }
}

/// The labels of each output that has parts, found by running the assembly on the parts' numbers.
fn labels(
    body: &Body,
    assembly: &Assembly,
    seen: &FxHashMap<Value, Tensor>,
    env: &dyn reknit_eval::Env,
) -> Result<Vec<Option<Tensor>>> {
    let filled =
        |value: Value, label: usize| Tensor::splat(DType::F32, seen[&value].shape(), label as f64);
    let numbered = assembly.parts.iter().enumerate();
    let mut labels: FxHashMap<Value, Tensor> =
        numbered.map(|(at, &part)| (part, filled(part, at + 1))).collect();
    for (at, id) in assembly.ops.iter().enumerate() {
        let op = &body[*id];
        let mut results = if tfl::layer_operands(op.kind).is_some() {
            vec![filled(op.results[0], assembly.parts.len() + at + 1)]
        } else if reknit_runtimes::only_places(op.kind) {
            let operand = |value: &Value| match labels.get(value) {
                Some(labels) => labels.clone(),
                None if body[*value].dtype() == Some(DType::F32) => filled(*value, NO_PART),
                None => seen[value].clone(),
            };
            reknit_eval::run_op(body, op, op.operands.iter().map(operand).collect(), env)?
        } else {
            let computed = op.operands.iter().filter_map(|operand| labels.get(operand));
            let shape = seen[&op.results[0]].shape();
            computed.map(|labels| labels.broadcast_to(shape)).collect::<Result<_>>()?
        };
        if let Some(groups) = assembly.groups.get(id) {
            let stride = assembly.parts.len() + assembly.ops.len();
            let stride = Tensor::splat(DType::F32, &[], stride as f64);
            let offsets = groups.numbers.binary(BinaryFn::Mul, &stride)?;
            results[0] = results[0].binary(BinaryFn::Add, &offsets)?;
        }
        labels.extend(op.results.iter().copied().zip(results));
    }
    labels.retain(|value, _| !assembly.parts.contains(value));
    let of_result = |result: &Value| labels.get(result).cloned();
    Ok(body.results(Body::ENTRY).iter().map(of_result).collect())
}
