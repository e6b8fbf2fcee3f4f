//! XNNPACK, which takes on some ops that it then fails on or computes wrongly.

use crate::Node;

/// What it does wrong with an op that it takes.
pub(crate) fn misreads(_: &Node<'_>) -> Option<&'static str> {
    None
}
