//! TensorFlow's decomposition of tensor lists and tensor arrays into plain buffers.
//!
//! A container has a fixed capacity, and its items are the rows of one tensor. Both passes follow
//! it from the op that makes it through loops, branches and calls, whose functions they specialize.

mod ahead;
mod arrays;
mod buffer;
mod functions;
mod lists;

use reknit_rewrite::Pass;

pub static PASSES: &[&Pass] = &[&lists::PASS, &arrays::PASS];
