//! A module for each command.

pub(crate) mod build;
pub(crate) mod check;
pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod link;
pub(crate) mod opt;
pub(crate) mod run;
pub(crate) mod serve;
pub(crate) mod verify;
pub(crate) mod watch;

/// The command could not do its job, and has said why.
pub(crate) struct Failed;

pub(crate) type Outcome<T = ()> = Result<T, Failed>;
