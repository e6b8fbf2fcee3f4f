//! `--quantize`: decides how a trained model is to be quantized, and carries that out. Nothing here
//! runs a model.
//!
//! A [`Recipe`] gives each op a [`Precision`], or [`fastest_mix`] finds one. From those, and from
//! the [`Histogram`] of each activation, [`direct`] works out the directions that the
//! [`passes`] follow. The [`Moments`] of a layer's inputs tell how its weights are best rounded.

mod balance;
mod budget;
mod direct;
mod grids;
mod histogram;
mod moments;
mod parts;
pub mod passes;
mod precision;
mod recipe;

use reknit_rewrite::Pass;

pub use crate::{
    balance::FilterRows,
    budget::{Layer, Trials, fastest_mix},
    direct::{Demands, Findings, Variables, calibrated_values, direct},
    histogram::{Histogram, Method, Range},
    moments::{Evidence, Moments, Site},
    parts::{Assembly, GainGroups, Gains, Peaks},
    precision::Precision,
    recipe::{Choice, Fault, Recipe},
};

pub static PASSES: &[&Pass] =
    &[&passes::PREPARE_INTEGERS, &passes::QUANTIZE, &passes::QUANTIZE_BOUNDARY];
