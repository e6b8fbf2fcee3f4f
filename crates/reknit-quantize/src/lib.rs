//! Decides how a trained model is to be quantized. Nothing here runs a model or changes one.
//!
//! A [`Recipe`] gives each op a [`Precision`], or [`cheapest_mix`] finds one. From those, and from
//! the [`Histogram`] of each activation, [`direct`] works out the directions for the `quantize` pass.

mod budget;
mod direct;
mod grids;
mod histogram;
mod parts;
mod precision;
mod recipe;

pub use crate::{
    budget::{Layer, Trials, cheapest_mix},
    direct::{Demands, calibrated_values, direct},
    histogram::{Histogram, Method, Range},
    parts::{Assembly, GainGroups, Gains},
    precision::Precision,
    recipe::{Choice, Fault, Recipe},
};
