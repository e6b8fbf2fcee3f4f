//! Builds the files in `fixtures`, and checks the results against the evaluator and LiteRT.
//! `fixtures/README.md` describes them. So that each case is a test with a name, `main` lists the
//! tests itself.

mod case;
mod check;
mod exports;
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
mod tensorflow;
mod tpu;
mod tuning;
mod writer;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::LazyLock,
};

use libtest_mimic::{Arguments, Trial as Test};

use crate::case::{Case, Expectation};

/// What went wrong, for the reader of a failed test.
type Result<T> = std::result::Result<T, String>;

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The entries of a folder in `fixtures`, by name.
fn fixtures(folder: &str) -> Vec<PathBuf> {
    entries(&workspace().join("fixtures").join(folder))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn rule_names() -> &'static BTreeSet<String> {
    static NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
        let rules = reknit_opt::passes().flat_map(|pass| pass.rule_names());
        rules.map(|rule| rule.to_string()).collect()
    });
    &NAMES
}

fn test(name: String, run: impl FnOnce() -> Result<()> + Send + 'static) -> Test {
    Test::test(name, || Ok(run()?))
}

/// A test of each function, by its path. Such a function fails by a panic.
macro_rules! tests {
    ($($function:path,)*) => {
        vec![$(test(stringify!($function).to_owned(), || { $function(); Ok(()) })),*]
    };
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    // A line for each of thousands of tests would bury the output of the other crates' tests.
    arguments.quiet |= arguments.filter.is_none();
    let mut tests = tests![
        every_rule_has_a_case_for_and_a_case_against,
        no_function_has_the_test_attribute,
        fuzz::mutants_keep_their_results,
        gpu::each_flaw_in_the_table_is_real,
        graphs::graphs_run_as_they_are_evaluated,
        graphs::allowances_let_no_small_fault_pass,
        models::models_match_their_frameworks,
        quantized::models_run_as_they_are_evaluated,
        quantized::old_runtimes_run_a_model_rightly_or_refuse_it,
        quantized::recurrent_models_and_transformers_run_in_integers_alone,
        quantized::the_table_tells_which_ops_xnnpack_takes,
        tuning::a_table_that_is_also_a_filter_is_stored_once,
        tuning::a_tensor_that_8_bits_cannot_hold_stays_wider,
        tuning::an_outlier_moves_out_of_the_input,
        tuning::odd_samples_do_no_harm,
        tuning::the_reported_error_holds_for_new_inputs,
        tuning::the_error_of_a_softened_mask_is_reported,
        tuning::the_ops_that_balance_an_input_are_not_taken_for_the_layer,
        tuning::errors_of_weights_make_up_for_each_other,
        tpu::outside_compilation_keeps_the_results,
        tpu::sequencing_keeps_the_results,
        tpu::pipelining_keeps_the_results,
        writer::a_lone_entry_has_the_default_names,
        writer::entries_are_named_by_their_attributes_and_main_is_first,
        writer::an_output_may_be_an_input_a_constant_or_another_output,
        writer::tensors_are_named_by_their_locations,
        writer::quantization_and_op_versions_are_written,
        writer::equal_weights_share_one_aligned_buffer,
        writer::each_precision_needs_the_oldest_runtime_that_computes_it_rightly,
    ];
    for case in Case::all() {
        tests.push(test(format!("cases_hold::{}", case.test_name()), move || {
            check::check(case).map_err(|error| format!("{}\n    {error}", case.name))
        }));
        tests.extend(quantized::tests(case, arguments.include_ignored));
    }
    tests.extend(gpu::tests());
    tests.extend(exports::tests());
    tests.extend(tensorflow::tests());
    libtest_mimic::run(&arguments, tests).exit_code()
}

/// Without Rust's own harness, the compiler drops such a function in silence.
fn no_function_has_the_test_attribute() {
    let mut pending = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rules")];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(entries(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let has_one = text.lines().any(|line| line.trim() == "#[test]");
            assert!(!has_one, "list the tests of {path:?} in `main`, or they never run");
        }
    }
}

fn every_rule_has_a_case_for_and_a_case_against() {
    let (mut never_fired, mut never_held_back) = (rule_names().clone(), rule_names().clone());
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
