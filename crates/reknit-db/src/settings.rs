//! Which passes a build runs, and how. The modules for targets, input shapes and TensorFlow add theirs.

use reknit_rewrite::{Options, Pass, RuleName};
use reknit_runtimes::{Runtime, Target};

use crate::{InputShape, Quantization};

/// What a compiler does to a model.
#[derive(Debug, Clone)]
pub struct Settings {
    pub passes: Vec<&'static Pass>,
    /// Those of each pass. The passes beyond the end have their defaults.
    pub options: Vec<Options>,
    pub disabled_rules: Vec<RuleName>,
    /// What the warnings are about. [`Settings::aim_at`] sets it, with its pass.
    pub target: Target,
    pub quantization: Quantization,
    /// Whether filters are stored without their zeros.
    pub sparsifies: bool,
    /// [`Settings::fix_input_shape`] adds to them, with their pass.
    pub input_shapes: Vec<InputShape>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            passes: reknit_passes::BUILD.to_vec(),
            options: Vec::new(),
            disabled_rules: Vec::new(),
            target: Target::Cpu,
            quantization: Quantization::default(),
            sparsifies: false,
            input_shapes: Vec::new(),
        }
    }
}

impl Settings {
    /// The number of passes after which the model is still as it was written.
    pub(crate) fn reading_passes(&self) -> usize {
        let reads = |pass: &&&Pass| {
            reknit_passes::READING.contains(pass) || ***pass == reknit_tfr::APPLY_DEFINITIONS
        };
        self.passes.iter().take_while(reads).count()
    }

    /// Its own passes, and then those that shrink the weights if that is asked for.
    pub fn all_passes(&self) -> Vec<&'static Pass> {
        self.each_pass().collect()
    }

    fn each_pass(&self) -> impl Iterator<Item = &'static Pass> {
        let quantizing =
            reknit_quantize::POST_TRAINING.iter().filter(|_| self.quantization.is_asked());
        // Quantization gives weights a scale for each channel, so Micro's forms follow it too.
        let quantizing = quantizing.flat_map(|&pass| {
            let is_followed =
                self.target == Target::Micro && *pass == reknit_quantize::passes::QUANTIZE_BOUNDARY;
            std::iter::once(pass).chain(is_followed.then_some(&reknit_passes::target::PREFER_MICRO))
        });
        let sparsifying = reknit_passes::SPARSIFYING.iter().copied().filter(|_| self.sparsifies);
        let is_needed = |pass: &&Pass| {
            **pass != reknit_passes::finish::AVOID_GPU_MISREADINGS
                || self.target.may_run_on(Runtime::Gpu)
        };
        self.passes.iter().copied().chain(quantizing.chain(sparsifying).filter(is_needed))
    }

    /// The last of so many passes.
    pub(crate) fn pass(&self, done: usize) -> &'static Pass {
        self.each_pass().nth(done - 1).unwrap_or(&Pass::PLAIN)
    }

    pub fn disable_rule(&mut self, name: &str) -> Result<(), String> {
        // The target, the quantization and the model may be chosen later.
        let mut passes =
            [&self.passes, reknit_passes::TARGETS, reknit_quantize::POST_TRAINING].concat();
        passes.push(&reknit_passes::finish::STORE_SPARSE);
        passes.extend(reknit_passes::TENSORFLOW.iter().flat_map(|(group, _)| *group));
        self.disabled_rules.push(reknit_passes::rule_named(&passes, name)?);
        Ok(())
    }
}
