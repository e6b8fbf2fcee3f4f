//! What the user asks of a build. [`crate::schedule`] turns it into passes.

use std::sync::Arc;

use reknit_rewrite::{PassList, RuleName, segment::SegmentSize, suggestion};
use reknit_runtimes::Target;

use crate::{Expected, InputShape, MaxHeld, Quantization, schedule};

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub target: Target,
    pub quantization: Quantization,
    /// Whether filters are stored without their zeros.
    pub sparsifies: bool,
    pub tf_ops: TfOps,
    pub input_shapes: Vec<InputShape>,
    /// The names of the inputs and outputs whose channels are to be on the last axis.
    pub channels_last: Vec<String>,
    /// Calls whose results a build must give.
    pub expected: Vec<Arc<Expected>>,
    pub disabled_rules: Vec<RuleName>,
    /// Tests make it small, to have many seams in a small model.
    pub segment_size: SegmentSize,
    /// Tests make it small, to have the weights of a small model deferred.
    pub max_held: MaxHeld,
    /// Passes to run in the place of those that convert the model.
    pub custom_passes: Option<PassList>,
}

/// What becomes of an op of TensorFlow that no builtin op stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TfOps {
    #[default]
    Refuse,
    Custom,
    Select,
}

impl Settings {
    /// Takes a rule of any build, since the target and the model may be chosen later.
    pub fn disable_rule(&mut self, name: &str) -> Result<(), String> {
        let custom = self.custom_passes.iter().flatten().map(|&(pass, _)| pass);
        let rules = schedule::every_pass().into_iter().chain(custom).flat_map(|it| it.rule_names());
        let (names, rules): (Vec<_>, Vec<_>) = rules.map(|rule| (rule.to_string(), rule)).unzip();
        let Some(at) = names.iter().position(|known| known == name) else {
            let hint = suggestion(name, names.iter().map(String::as_str));
            return Err(format!("there is no rule `{name}`{hint}"));
        };
        self.disabled_rules.push(rules[at]);
        Ok(())
    }
}
