//! Every pass that `opt` and the editor can run.

mod folding;
mod pipeline;

use reknit_rewrite::Pass;

pub use crate::pipeline::{parse_pass, parse_pipeline};

pub fn passes() -> impl Iterator<Item = &'static Pass> {
    let lists = [
        reknit_passes::PASSES,
        reknit_expand::PASSES,
        reknit_torch::PASSES,
        reknit_onnx::PASSES,
        reknit_quantize::PASSES,
        reknit_litert::PASSES,
        reknit_analysis::PASSES,
        reknit_containers::PASSES,
        reknit_tfr::PASSES,
        reknit_quantizers::PASSES,
        reknit_tpu::PASSES,
    ];
    lists.into_iter().flatten().copied()
}
