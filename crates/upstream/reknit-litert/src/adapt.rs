//! Passes that fit a model to some runtime, or annotate it. They run only when they are named.

pub(crate) mod constants;
pub(crate) mod count;
pub(crate) mod large;
pub(crate) mod precision;
