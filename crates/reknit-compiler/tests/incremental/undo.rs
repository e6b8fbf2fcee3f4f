//! Work outlasts the saves that could not use it.

use crate::{
    model::{self, Step},
    session::Session,
};

fn cut_after_first_function(text: &str) -> &str {
    &text[..text.match_indices("func.func").nth(1).unwrap().0]
}

#[test]
fn undoing_a_syntax_error_is_free() {
    for functions in [model::twenty_entries(), model::twenty_helpers()] {
        let text = model::text(&functions);
        let (mut session, _) = Session::start(&text);
        for broken in [&text.replacen("return", "return (", 1), cut_after_first_function(&text), ""]
        {
            session.save_broken(broken);
            session.save(&text).assert_no_work();
        }
    }
}

#[test]
fn undoing_a_shorter_module_runs_no_pass() {
    for (functions, kept) in
        [(model::twenty_entries(), 1), (model::twenty_entries_with_helpers(), 2)]
    {
        let (mut session, _) = Session::start(&model::text(&functions));
        session.save(&model::text(&functions[..kept])).assert_no_work();
        assert_eq!(session.save(&model::text(&functions)).work.passes_run, []);
    }
}

#[test]
fn undoing_many_broken_saves_is_free() {
    let text = model::text(&model::twenty_entries());
    let (mut session, _) = Session::start(&text);
    for length in 1..40 {
        session.save_broken(&text[..length * 997]);
    }
    session.save(&text).assert_no_work();
}

#[test]
fn undoing_unconvertible_ops_runs_their_function_alone() {
    let mut functions = model::twenty_entries();
    let text = model::text(&functions);
    let (mut session, _) = Session::start(&text);
    for _ in 0..3 {
        functions[7].steps.push(Step::Unconvertible);
        session.save_broken(&model::text(&functions));
    }
    let built = session.save(&text);
    assert_eq!(built.functions(), ["entry7"]);
    assert_eq!(built.work.constants_evaluated, 0);
}

#[test]
fn a_build_that_is_called_off_keeps_what_it_finished() {
    let (text, passes) = (model::text(&model::twenty_entries()), crate::plain_passes());
    let mut session = Session::default();
    assert!(session.interrupt(&text, 5 * passes));
    let built = session.save(&text);
    assert!(built.work.passes_reused > 0 && !built.work.passes_run.is_empty());
    assert_eq!(built.work.passes_reused + built.work.passes_run.len(), 20 * passes);
}
