//! All that a build runs, in order, as one function of the settings and of what the model holds.
//!
//! The passes up to `inline` also run on every callee. No other code adds a pass to a build, so what
//! is not here does not run.
//!
//! In a long function, each unbroken run of the [`SEGMENTED`] passes that ends in one that mends seams
//! works on segments.

use reknit_db::Contents;
use reknit_passes::{
    cleanup, finish,
    import::{
        channels, composites, prepare, stablehlo,
        tensorflow::{self, flow},
    },
    kernels, optimize, shapes, target,
};
use reknit_rewrite::Pass;
use reknit_runtimes::{Runtime, Target};

use crate::{Settings, TfOps};

/// The passes of a build. Calibration lies between the two lists.
pub struct Schedule {
    /// From the model as it was read to builtin ops, in the precisions that it was written in.
    pub converting: Vec<&'static Pass>,
    /// What `--quantize` and `--sparsify` add.
    pub shrinking: Vec<&'static Pass>,
}

pub fn schedule(settings: &Settings, contents: Contents) -> Schedule {
    let converting =
        [reading(settings, contents), importing(settings, contents), optimizing(settings)];
    let mut converting = converting.concat();
    if contents.is_decoder && settings.target == Target::Cpu {
        converting.push(&target::SHORTEN_ATTENTION);
    }
    converting.extend(finishing(settings.target));
    converting.extend(match settings.tf_ops {
        TfOps::Refuse => None,
        TfOps::Custom => Some(&flow::KEEP_AS_CUSTOM),
        TfOps::Select => Some(&flow::KEEP_AS_SELECT),
    });
    Schedule { converting, shrinking: shrinking(settings) }
}

/// The passes that only work out what the exporter meant.
fn reading(settings: &Settings, contents: Contents) -> Vec<&'static Pass> {
    let mut list = Vec::new();
    if contents.has_onnx {
        list.extend([&reknit_onnx::FIND_ONNX_QUANTIZATION, &reknit_onnx::CONVERT_ONNX]);
    }
    if contents.moves_channels {
        list.push(&channels::MOVE_CHANNELS);
    }
    if contents.has_definitions {
        list.push(&reknit_tfr::APPLY_DEFINITIONS);
    }
    if contents.has_aten {
        if unrolls_recurrences(settings) {
            list.push(&reknit_torch::UNROLL_RECURRENCES);
        }
        list.extend([&reknit_torch::FIND_ATEN_QUANTIZATION, &reknit_torch::CONVERT_ATEN]);
        list.push(&cleanup::MEND_SEAMS);
    }
    list.push(&composites::BUILD_COMPOSITES);
    list
}

/// A GPU runs no loop, and a CPU spends longer on a turn than on a small step. But the ops of all steps
/// would not fit on a microcontroller.
pub(crate) fn unrolls_recurrences(settings: &Settings) -> bool {
    settings.target != Target::Micro && settings.quantization.io.is_none()
}

/// The passes before the evaluator knows every op: [`reading`], and more for ops that only formulas compute.
pub(crate) fn before_evaluation(settings: &Settings, contents: Contents) -> Vec<&'static Pass> {
    let mut list = reading(settings, contents);
    if contents.has_tensorflow_formulas || contents.has_complex {
        let is_later = |pass: &Pass| [&tensorflow::CONVERT, &prepare::PREPARE].contains(&pass);
        list.extend(importing(settings, contents).into_iter().take_while(|pass| !is_later(pass)));
    }
    list
}

/// From the dialects of the frontends to builtin ops.
fn importing(settings: &Settings, contents: Contents) -> Vec<&'static Pass> {
    let has_tensorflow = contents.has_tensorflow || contents.has_definitions;
    let has_shapes = !settings.input_shapes.is_empty();
    // The passes on whole functions that follow need constants folded. If there are none, folding can
    // wait for the next segments.
    let folds_early = settings.target == Target::Gpu || has_shapes || has_tensorflow;
    let mut list = vec![&composites::LOWER_COMPOSITES];
    if folds_early {
        list.extend([&cleanup::CANONICALIZE, &cleanup::MEND_SEAMS]);
    }
    if settings.target == Target::Gpu {
        list.push(&target::KEEP_GPU_COMPOSITES);
    }
    list.push(&cleanup::INLINE);
    if !folds_early {
        list.push(&cleanup::CANONICALIZE);
    }
    if has_shapes {
        list.push(&shapes::REFINE_SHAPES);
    }
    if has_tensorflow {
        list.extend([&flow::BREAK_ISLANDS, &flow::CONVERT_CONTROL_FLOW, &flow::FORWARD_VALUES]);
        if contents.has_tensorflow_formulas {
            list.extend([&reknit_expand::RESOLVE_TABLES, &reknit_expand::SPLIT_UPDATES]);
        }
        list.extend([
            match settings.tf_ops {
                TfOps::Select => &flow::RESOLVE_OR_LEAVE_VARIABLES,
                TfOps::Refuse | TfOps::Custom => &flow::RESOLVE_VARIABLES,
            },
            &flow::STACK_LISTS,
            &flow::SIMPLIFY_CONTROL_FLOW,
            &reknit_expand::EXPAND_TF,
        ]);
    }
    if contents.has_complex {
        list.push(&reknit_expand::complex::SPLIT_COMPLEX);
    }
    if contents.has_doubles {
        list.push(&reknit_expand::doubles::NARROW_DOUBLES);
    }
    if has_tensorflow {
        list.push(&tensorflow::CONVERT);
    }
    list.extend([&prepare::PREPARE, &stablehlo::CONVERT_HLO]);
    list
}

/// From builtin ops to fewer and faster ones, and then to those that the target has.
fn optimizing(settings: &Settings) -> Vec<&'static Pass> {
    let mut list = vec![
        &optimize::OPTIMIZE_BROADCASTS,
        &optimize::OPTIMIZE_MATMULS,
        &cleanup::CSE,
        &optimize::FOLD_RESHAPES,
        &optimize::RECOGNIZE_FUNCTIONS,
        &optimize::FOLD_TRANSPOSES,
        &optimize::OPTIMIZE,
        &optimize::FUSE_LAYERS,
        &cleanup::MEND_SEAMS,
        &optimize::FUSE_INTEGERS,
        &kernels::TIDY,
    ];
    list.push(match settings.target {
        Target::Cpu => &target::PREFER_CPU,
        Target::Gpu => &target::PREFER_GPU,
        Target::Micro => &target::PREFER_MICRO,
    });
    if settings.quantization.io.is_some() {
        list.push(&reknit_quantize::passes::PREPARE_INTEGERS);
    }
    list
}

/// Leaves no op that a runtime would misread.
fn finishing(target: Target) -> Vec<&'static Pass> {
    let mut list = Vec::new();
    if target.may_run_on(Runtime::Gpu) {
        list.push(&finish::AVOID_GPU_MISREADINGS);
    }
    list.extend([
        &cleanup::CSE,
        &finish::GUARD_SEAMS,
        &finish::GUARD_MICRO,
        &finish::COPY_REGION_RESULTS,
        &finish::COPY_OVERWRITTEN,
    ]);
    list
}

fn shrinking(settings: &Settings) -> Vec<&'static Pass> {
    let mut list = Vec::new();
    if settings.quantization.is_asked() {
        list.extend([
            &reknit_quantize::passes::QUANTIZE,
            &reknit_quantize::passes::QUANTIZE_BOUNDARY,
        ]);
        // Quantization gives weights a scale for each channel, so Micro's forms follow it too.
        if settings.target == Target::Micro {
            list.push(&target::PREFER_MICRO);
        }
        list.push(&kernels::GUARD_QUANTIZED);
        list.extend(finishing(settings.target));
    }
    if settings.sparsifies {
        list.push(&finish::STORE_SPARSE);
        // A GPU takes a sparse filter for a computed one.
        if settings.target.may_run_on(Runtime::Gpu) {
            list.extend([&finish::AVOID_GPU_MISREADINGS, &finish::COPY_OVERWRITTEN]);
        }
    }
    list
}

/// The passes that can run on a segment: they need nothing of a function but its ops.
pub(crate) static SEGMENTED: &[&Pass] = &[
    &reknit_torch::UNROLL_RECURRENCES,
    &reknit_torch::FIND_ATEN_QUANTIZATION,
    &reknit_torch::CONVERT_ATEN,
    &cleanup::CANONICALIZE,
    &cleanup::CSE,
    &prepare::PREPARE,
    &stablehlo::CONVERT_HLO,
    &optimize::OPTIMIZE_BROADCASTS,
    &optimize::OPTIMIZE_MATMULS,
    &optimize::FOLD_RESHAPES,
    &optimize::RECOGNIZE_FUNCTIONS,
    &optimize::FOLD_TRANSPOSES,
    &optimize::OPTIMIZE,
    &optimize::FUSE_LAYERS,
    &optimize::FUSE_INTEGERS,
    &kernels::TIDY,
    &kernels::GUARD_QUANTIZED,
    &target::PREFER_CPU,
    &target::PREFER_GPU,
    &target::PREFER_MICRO,
    &reknit_quantize::passes::PREPARE_INTEGERS,
    &finish::AVOID_GPU_MISREADINGS,
];

/// The passes whose blocked rules tell why an op did not become a builtin one.
pub(crate) static CONVERSIONS: &[&Pass] = &[
    &reknit_onnx::CONVERT_ONNX,
    &reknit_torch::CONVERT_ATEN,
    &flow::KEEP_AS_CUSTOM,
    &flow::KEEP_AS_SELECT,
    &flow::STACK_LISTS,
    &flow::SIMPLIFY_CONTROL_FLOW,
    &reknit_expand::RESOLVE_TABLES,
    &reknit_expand::SPLIT_UPDATES,
    &reknit_expand::EXPAND_TF,
    &reknit_expand::complex::SPLIT_COMPLEX,
    &tensorflow::CONVERT,
    &prepare::PREPARE,
    &stablehlo::CONVERT_HLO,
];

/// Every pass that some build runs.
pub(crate) fn every_pass() -> Vec<&'static Pass> {
    let mut settings = Settings { sparsifies: true, ..Settings::default() };
    settings.quantization.max_error = Some(0.0);
    let everything = Contents {
        has_aten: true,
        has_onnx: true,
        has_tensorflow: true,
        has_tensorflow_formulas: true,
        has_complex: true,
        has_doubles: true,
        is_decoder: true,
        has_definitions: true,
        moves_channels: true,
    };
    let mut list = vec![&shapes::REFINE_SHAPES, &reknit_quantize::passes::PREPARE_INTEGERS];
    for (target, tf_ops) in
        [(Target::Cpu, TfOps::Refuse), (Target::Gpu, TfOps::Custom), (Target::Micro, TfOps::Select)]
    {
        (settings.target, settings.tf_ops) = (target, tf_ops);
        let Schedule { converting, shrinking } = schedule(&settings, everything);
        list.extend(converting.into_iter().chain(shrinking));
    }
    list
}
