//! An edit to one function leaves the others' work alone.

use crate::{
    model::{self, Function, Step, Weight},
    session::{Built, Session},
};

fn after_edit(mut functions: Vec<Function>, edit: impl FnOnce(&mut Vec<Function>)) -> Built {
    let (mut session, first) = Session::start(&model::text(&functions));
    edit(&mut functions);
    let built = session.save(&model::text(&functions));
    assert!(built.bytes != first.bytes);
    built
}

fn after_new_op(functions: Vec<Function>, name: &str) -> Built {
    let built = after_edit(functions, |functions| {
        functions.iter_mut().find(|it| it.name == name).unwrap().steps.push(Step::Unary("abs"));
    });
    assert!(built.work.passes_reused > built.work.passes_run.len());
    built
}

#[test]
fn an_entry_runs_alone() {
    let built = after_new_op(model::twenty_entries(), "entry7");
    assert_eq!(built.functions(), ["entry7"]);
    assert_eq!(built.work.passes_run.len(), crate::plain_passes());
    assert_eq!(built.work.passes_reused, 19 * crate::plain_passes());
    assert_eq!(built.work.constants_evaluated, 0);
}

#[test]
fn a_helper_runs_with_its_caller() {
    let mut functions = model::twenty_helpers();
    for (n, helper) in functions[..20].iter_mut().enumerate() {
        helper.steps.extend(vec![Step::Unary("sine"); n]);
    }
    let built = after_edit(functions, |functions| functions[7].steps.push(Step::Unary("abs")));
    assert_eq!(built.functions(), ["", "helper7", "main"], "`main` is cut into segments");
}

#[test]
fn a_helper_runs_without_its_look_alikes() {
    assert_eq!(after_new_op(model::twenty_helpers(), "helper7").functions(), ["helper7", "main"]);
}

#[test]
fn a_caller_runs_without_its_helpers() {
    assert_eq!(after_new_op(model::twenty_helpers(), "main").functions(), ["main"]);
}

#[test]
fn a_helper_runs_without_the_look_alikes_of_other_entries() {
    let built = after_new_op(model::twenty_entries_with_helpers(), "helper7");
    assert_eq!(built.functions(), ["entry7", "helper7"]);
}

#[test]
fn a_new_weight_in_a_helper_runs_no_pass() {
    let edit = |all: &mut Vec<Function>| all[7].steps[0] = Step::Dense(Weight::seeded(99));
    let built = after_edit(model::twenty_helpers(), edit);
    assert_eq!(built.work.passes_run, []);
    assert_eq!(built.work.constants_evaluated, 1);
}

#[test]
fn a_new_weight_in_a_composite_runs_no_pass() {
    let main = |seed| Function::public("main", vec![Step::Marked(Weight::seeded(seed))]);
    let (mut session, first) = Session::start(&model::text(&[main(1)]));
    assert_eq!(first.functions().len(), 2, "the composite is a function of its own");
    let built = session.save(&model::text(&[main(2)]));
    built.assert_no_work();
    assert!(built.bytes != first.bytes);
}

#[test]
fn reordering_and_removing_entries_is_free() {
    after_edit(model::twenty_entries_with_helpers(), |all| all.reverse()).assert_no_work();
    after_edit(model::twenty_entries_with_helpers(), |all| _ = all.drain(..2)).assert_no_work();
}

#[test]
fn a_new_entry_runs_alone() {
    let new = Function::public("new", model::layer(99));
    assert_eq!(after_edit(model::twenty_entries(), |all| all.insert(0, new)).functions(), ["new"]);
}

#[test]
fn another_target_reruns_only_the_last_group_of_passes() {
    let (mut session, _) =
        Session::start(&model::text(&[Function::public("main", model::layer(0))]));
    session.compiler.settings.target = reknit_compiler::Target::Micro;
    let built = session.compiler.build(reknit_compiler::Format::Tflite, &()).unwrap();
    assert_eq!(built.work.passes_run[0].pass, "fuse-integers");
}
