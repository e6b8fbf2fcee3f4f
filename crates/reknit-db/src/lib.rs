//! The salsa database: the model as inputs, a query for each pass on each function, and the store of
//! weights beside them. No other crate knows salsa, and this one knows no particular pass.
//!
//! There is one pipeline. A cold build is just the first revision of a [`Database`], so a rebuild
//! gives the same bytes by construction, as long as every query is a pure function of its reads.

mod contents;
mod database;
mod observer;
mod pipeline;
mod plan;
mod provenance;
mod queries;
mod saved;
mod segments;
mod source;
mod store;
mod template;
mod whole;

pub use crate::{
    contents::Contents,
    database::{Database, Db, PassRun},
    observer::{Observer, Outdated, Phase},
    pipeline::{Directed, Pipeline, Stage, Step, first_stage},
    plan::{Plan, Planner},
    provenance::{Effort, Provenance},
    queries::{body, rerun_pass, run_directed, run_pass},
    saved::{ReadBytes, Saved},
    source::{Program, Source},
    store::{Store, Weights},
    whole::{header, members},
};
