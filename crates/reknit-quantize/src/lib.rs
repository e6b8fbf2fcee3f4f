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

use reknit_rewrite::Pass;

pub use crate::{
    budget::{Layer, Trials, cheapest_mix},
    direct::{Demands, calibrated_values, direct},
    histogram::{Histogram, Method, Range},
    parts::{Assembly, GainGroups, Gains, Peaks},
    precision::Precision,
    recipe::{Choice, Fault, Recipe},
};

pub static PASSES: &[&Pass] = &[&passes::QUANTIZE, &passes::QUANTIZE_BOUNDARY];
