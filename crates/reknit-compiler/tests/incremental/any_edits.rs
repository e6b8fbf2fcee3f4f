//! After any edits, a build gives what a cold one does.

use std::cell::Cell;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};
use reknit_compiler::{Format, SegmentSize};

use crate::{
    model::{self, Function, SPELLINGS, Step, Values, Weight},
    session::Session,
};

/// Functions and steps are named by an index, which fits however many there are by then.
#[derive(Debug, Clone)]
enum Edit {
    Weight(Index, Weight),
    Insert(Index, Index, Step),
    Replace(Index, Index, Step),
    Remove(Index, Index),
    /// A cycle of calls would break every later save, so functions call only older ones.
    Call(Index, Index),
    Add(bool, Vec<Step>),
    Duplicate(Index),
    Delete(Index),
    Rename(Index),
    Move(Index, Index),
    FlipVisibility(Index),
    Undo(Index),
}

#[derive(Debug, Clone)]
enum Save {
    Whole(Format),
    Commented(usize),
    Unconvertible(Index),
    WithoutLine(Index),
    Truncated(Index),
    CalledOff(usize),
}

/// There are few values, so that weights are often equal.
fn weight() -> impl Strategy<Value = Weight> {
    let values = prop_oneof![
        3 => (0..4usize).prop_map(Values::Seeded),
        1 => select(&[0.0, 1.0, 6.0]).prop_map(Values::Splat),
        1 => select(&[0.0, f32::INFINITY]).prop_map(Values::StartingWith),
    ];
    (values, select(&SPELLINGS)).prop_map(|(values, spelling)| Weight(values, spelling))
}

fn step() -> impl Strategy<Value = Step> {
    let binary = select(&["add", "multiply", "divide", "maximum"]);
    prop_oneof![
        1 => select(&["tanh", "negate"]).prop_map(Step::Unary),
        2 => (binary, weight()).prop_map(|(op, weight)| Step::Binary(op, weight)),
        1 => weight().prop_map(Step::Dense),
        1 => weight().prop_map(Step::Marked),
    ]
}

fn edit() -> impl Strategy<Value = Edit> {
    let at = any::<Index>;
    prop_oneof![
        8 => (at(), weight()).prop_map(|(at, weight)| Edit::Weight(at, weight)),
        2 => (at(), at(), step()).prop_map(|(f, at, step)| Edit::Insert(f, at, step)),
        2 => (at(), at(), step()).prop_map(|(f, at, step)| Edit::Replace(f, at, step)),
        2 => (at(), at()).prop_map(|(f, at)| Edit::Remove(f, at)),
        2 => (at(), at()).prop_map(|(f, callee)| Edit::Call(f, callee)),
        1 => (any::<bool>(), vec(step(), 0..4)).prop_map(|(public, steps)| Edit::Add(public, steps)),
        1 => at().prop_map(Edit::Duplicate),
        1 => at().prop_map(Edit::Delete),
        1 => at().prop_map(Edit::Rename),
        1 => (at(), at()).prop_map(|(from, to)| Edit::Move(from, to)),
        1 => at().prop_map(Edit::FlipVisibility),
        2 => at().prop_map(Edit::Undo),
    ]
}

fn save() -> impl Strategy<Value = Save> {
    prop_oneof![
        6 => Just(Save::Whole(Format::Tflite)),
        1 => Just(Save::Whole(Format::Mlir)),
        1 => (1..4usize).prop_map(Save::Commented),
        1 => any::<Index>().prop_map(Save::Unconvertible),
        1 => any::<Index>().prop_map(Save::WithoutLine),
        1 => any::<Index>().prop_map(Save::Truncated),
        2 => (0..45usize).prop_map(Save::CalledOff),
    ]
}

/// Names sort by age: later ones are `f` and the turn in which they were added.
fn first_draft() -> Vec<Function> {
    let call = |name: &str| Step::Call(name.into());
    vec![
        Function::private("A", model::layer(0)),
        Function::private("B", model::layer(1)),
        Function::public("C", [vec![call("A"), call("B")], model::layer(1)].concat()),
        Function::public("D", vec![call("B"), Step::Binary("add", Weight::seeded(2))]),
    ]
}

fn steps(functions: &mut [Function]) -> impl Iterator<Item = &mut Step> {
    functions.iter_mut().flat_map(|function| &mut function.steps)
}

fn apply(edit: Edit, history: &[Vec<Function>]) -> Vec<Function> {
    let mut all = history.last().unwrap().clone();
    let (count, new_name) = (all.len(), format!("f{:03}", history.len()));
    match edit {
        Edit::Weight(at, new) => {
            let weights = steps(&mut all).filter_map(|step| match step {
                Step::Binary(_, weight) | Step::Dense(weight) | Step::Marked(weight) => {
                    Some(weight)
                }
                _ => None,
            });
            let mut weights: Vec<_> = weights.collect();
            if !weights.is_empty() {
                **at.get_mut(&mut weights) = new;
            }
        }
        Edit::Insert(function, at, step) => {
            let steps = &mut function.get_mut(&mut all).steps;
            steps.insert(at.index(steps.len() + 1), step);
        }
        Edit::Replace(function, ..) | Edit::Remove(function, _)
            if function.get(&all).steps.is_empty() => {}
        Edit::Replace(function, at, step) => {
            *at.get_mut(&mut function.get_mut(&mut all).steps) = step;
        }
        Edit::Remove(function, at) => {
            let steps = &mut function.get_mut(&mut all).steps;
            steps.remove(at.index(steps.len()));
        }
        Edit::Call(a, b) => {
            let (older, newer) = if a.get(&all).name < b.get(&all).name { (a, b) } else { (b, a) };
            let callee = older.get(&all).name.clone();
            if callee != newer.get(&all).name {
                newer.get_mut(&mut all).steps.insert(0, Step::Call(callee));
            }
        }
        Edit::Add(is_public, steps) => all.push(Function { name: new_name, is_public, steps }),
        Edit::Duplicate(at) => all.push(Function { name: new_name, ..at.get(&all).clone() }),
        Edit::Delete(_) if count == 1 => {}
        Edit::Delete(at) => {
            let gone = all.remove(at.index(count)).name;
            for function in &mut all {
                function.steps.retain(|step| !matches!(step, Step::Call(name) if *name == gone));
            }
        }
        Edit::Rename(at) => {
            let old = at.get(&all).name.clone();
            at.get_mut(&mut all).name.push('_');
            for step in steps(&mut all) {
                if let Step::Call(name) = step
                    && *name == old
                {
                    name.push('_');
                }
            }
        }
        Edit::Move(from, to) => all.swap(from.index(count), to.index(count)),
        Edit::FlipVisibility(at) => at.get_mut(&mut all).is_public ^= true,
        Edit::Undo(to) => all = to.get(history).clone(),
    }
    all
}

#[derive(Debug, Clone, Copy)]
enum Ending {
    Built,
    Failed,
    CalledOff,
}

fn perform(save: Save, mut functions: Vec<Function>, session: &mut Session) -> Ending {
    if let Save::Unconvertible(at) = save {
        at.get_mut(&mut functions).steps.push(Step::Unconvertible);
    }
    let (mut text, mut format) = (model::text(&functions), Format::Tflite);
    match save {
        Save::Whole(chosen) => format = chosen,
        Save::Commented(lines) => text.insert_str(0, &"// A note.\n".repeat(lines)),
        Save::WithoutLine(at) => {
            let mut lines: Vec<_> = text.lines().collect();
            lines.remove(at.index(lines.len()));
            text = lines.join("\n");
        }
        Save::Truncated(at) => text.truncate(at.index(text.len())),
        Save::CalledOff(patience) if session.interrupt(&text, patience) => {
            return Ending::CalledOff;
        }
        Save::CalledOff(_) | Save::Unconvertible(_) => {}
    }
    if session.save_as(&text, format).bytes.is_some() { Ending::Built } else { Ending::Failed }
}

#[test]
fn a_rebuild_equals_a_cold_build() {
    hold_to_cold_builds(first_draft(), SegmentSize::default(), 8);
}

#[test]
fn a_rebuild_of_a_long_graph_equals_a_cold_build() {
    let layers = (0..12).flat_map(|seed| model::layer(seed % 4));
    let long = Function::public("E", layers.chain([Step::Call("A".into())]).collect());
    let other = Function::public("F", (0..6).flat_map(model::layer).collect());
    let helper = Function::public("A", model::layer(0));
    hold_to_cold_builds(vec![helper, long, other], SegmentSize(6), 5);
}

fn hold_to_cold_builds(first_draft: Vec<Function>, size: SegmentSize, cases: u32) {
    let config = Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases,
        max_shrink_iters: 300,
        ..Config::default()
    };
    let endings = [const { Cell::new(0) }; 3];
    // Some sessions are long enough for salsa to reuse the ids of keys that fell out of use.
    let outcome = TestRunner::new(config).run(&vec((edit(), save()), 1..100), |turns| {
        let mut history = vec![first_draft.clone()];
        let (mut session, _) = Session::start_in_segments(&model::text(&history[0]), size);
        for (edit, save) in turns {
            let functions = apply(edit, &history);
            endings[perform(save, functions.clone(), &mut session) as usize].update(|n| n + 1);
            history.push(functions);
        }
        session.save_as(&model::text(history.last().unwrap()), Format::Tflite);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    // Saves that all failed would agree with a cold build, and prove little.
    let [built, failed, called_off] = endings.map(Cell::into_inner);
    assert!(built > 2 * failed && failed > 10 && called_off > 5, "{built} {failed} {called_off}");
}
