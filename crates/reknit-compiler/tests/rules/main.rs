//! Builds the files in `fixtures`, and checks the results against the evaluator and LiteRT.
//! `fixtures/README.md` describes them.

mod case;
mod check;
mod fuzz;
mod gpu;
mod graphs;
mod litert;
mod models;
mod mutate;
mod numbers;
mod program;
mod quantized;
mod shorthand;
mod tpu;
mod writer;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::case::{Case, Expectation};

/// What went wrong, for the reader of a failed test.
type Result<T> = std::result::Result<T, String>;

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The entries of a folder in `fixtures`, by name.
fn fixtures(folder: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(workspace().join("fixtures").join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn rule_names() -> BTreeSet<String> {
    let rules = reknit_opt::passes().flat_map(|pass| pass.rule_names());
    rules.map(|rule| rule.to_string()).collect()
}

#[test]
fn cases_hold() {
    let filter = std::env::var("CASE").unwrap_or_default();
    let cases: Vec<Case> = Case::all().into_iter().filter(|it| it.name.contains(&filter)).collect();
    assert!(!cases.is_empty(), "no case has `{filter}` in its name");
    let failures: Vec<String> = cases
        .iter()
        .filter_map(|case| Some(format!("{}\n    {}", case.name, check::check(case).err()?)))
        .collect();
    let report = failures.join("\n");
    assert!(failures.is_empty(), "{} of {} cases fail:\n{report}", failures.len(), cases.len());
}

#[test]
fn every_rule_has_a_case_for_and_a_case_against() {
    let (mut never_fired, mut never_held_back) = (rule_names(), rule_names());
    for case in Case::all() {
        for expectation in &case.expectations {
            match expectation {
                // A case that is refused has no numeric check.
                Expectation::Fires(rule) if case.error.is_none() => _ = never_fired.remove(rule),
                Expectation::Blocked(rule, _) | Expectation::Quiet(rule) => {
                    never_held_back.remove(rule);
                }
                _ => {}
            }
        }
    }
    assert!(
        never_fired.is_empty() && never_held_back.is_empty(),
        "no `fires:` for {never_fired:?}\nno `blocked:` or `quiet:` for {never_held_back:?}"
    );
}
