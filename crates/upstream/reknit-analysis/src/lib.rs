//! What can be said of a function without changing it: which resources alias, and what ops cost.
//!
//! The passes give it as remarks, and the editor on hover.

mod aliases;
pub mod device_cost;
mod handles;
mod stream_cost;

use reknit_rewrite::Pass;

pub use crate::{
    aliases::{Aliases, Analyzer},
    stream_cost::StreamCosts,
};

pub static PASSES: &[&Pass] = &[&aliases::PASS, &stream_cost::PASS, &device_cost::PASS];
