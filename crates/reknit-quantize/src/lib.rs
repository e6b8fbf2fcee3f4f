//! `--quantize`: decides how a trained model is to be quantized, and carries that out. Nothing here
//! runs a model.
//!
//! A [`Recipe`] gives each op a [`Precision`], or [`cheapest_mix`] finds one. From those, and from
//! the [`Histogram`] of each activation, [`direct`] works out the directions that the
//! [`passes`] follow.

mod budget;
mod direct;
mod grids;
mod histogram;
mod parts;
pub mod passes;
mod precision;
mod recipe;

use reknit_passes::{cleanup, finish, kernels};
use reknit_rewrite::Pass;

pub use crate::{
    budget::{Layer, Trials, cheapest_mix},
    direct::{Demands, calibrated_values, direct},
    histogram::{Histogram, Method, Range},
    parts::{Assembly, GainGroups, Gains},
    precision::Precision,
    recipe::{Choice, Fault, Recipe},
};

pub static PASSES: &[&Pass] = &[&passes::QUANTIZE, &passes::QUANTIZE_BOUNDARY];

/// What follows the passes of `build` under `--quantize`.
pub static POST_TRAINING: &[&Pass] = &[
    &passes::QUANTIZE,
    &passes::QUANTIZE_BOUNDARY,
    &kernels::GUARD_QUANTIZED,
    &finish::AVOID_GPU_MISREADINGS,
    &cleanup::CSE,
    &finish::GUARD_MICRO,
    &finish::COPY_REGION_RESULTS,
    &finish::COPY_OVERWRITTEN,
];
