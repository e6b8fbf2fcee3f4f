//! How passes run: the greedy rule driver, constant folding, and the record of what was done.
//!
//! Nothing here knows any one rule, salsa or files. What a pass may ask beyond its own body
//! goes through [`Env`], where every answer is a dependency.

mod build;
mod cx;
mod directions;
mod driver;
mod editor;
mod fold;
mod lineage;
mod matchers;
mod module;
mod op_set;
mod options;
mod pass;
mod probe;
mod rule;
mod scope;
pub mod segment;

pub use crate::{
    build::{Builder, Cursor, FunctionDraft, TfBuilder},
    cx::{Cx, Match},
    directions::{Balance, Directions, Directive, Tuning, Tunings, WeightForm},
    editor::Editor,
    fold::{Eagerness, evaluate_op},
    lineage::{Blocked, Lineage, Made, Origin, Step},
    module::{Member, MemberId, ModuleEditor},
    options::{FoldFilter, Options, PassOption, suggestion},
    pass::{Action, Env, Legality, Limits, Outcome, Outlined, Pass, PassList, Property},
    rule::{Attempt, Miss, Replacement, Rewrite, Rule, RuleName, replace},
    scope::AtSeams,
};
