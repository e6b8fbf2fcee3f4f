//! Passes that change nothing, and make a remark on each op: what it aliases, and what it costs.

use reknit_rewrite::Pass;

pub static PASSES: &[&Pass] = &[];
