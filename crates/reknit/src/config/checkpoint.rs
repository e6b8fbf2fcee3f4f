use camino::{Utf8Path, Utf8PathBuf};
use clap::Args;
use reknit_compiler::CheckpointScope;

use super::Config;
use crate::cli::utf8_path;

#[derive(Args, Clone, Default, PartialEq)]
pub(crate) struct CheckpointChoices {
    /// Take the weights from a checkpoint: a .safetensors or .npz file, or an index of shards
    #[arg(long, value_name = "F", value_parser = utf8_path())]
    pub(crate) weights: Option<Utf8PathBuf>,

    /// Let the checkpoint lack weights that the text holds, and hold tensors that the model lacks
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    partial_weights: Option<bool>,

    #[arg(skip)]
    pub(super) scope: CheckpointScope,
}

impl CheckpointChoices {
    pub(super) fn apply(&self, config: &mut Config, folder: &Utf8Path) {
        if let Some(weights) = &self.weights {
            config.weights = Some(folder.join(weights));
            config.checkpoint_scope = self.scope;
        }
        config.has_partial_weights = self.partial_weights.unwrap_or(config.has_partial_weights);
    }
}
