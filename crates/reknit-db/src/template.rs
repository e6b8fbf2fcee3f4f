//! The queries on one segment. None knows its function, so equal layers share them.
//!
//! A template has parameters in the place of weights, and yet rules ask about weights. So a run
//! *guesses* the usual answer to each question, and lists what it asked. Each instance then puts those
//! questions to its own weights. If an answer differs, it asks for the run that is told so, until
//! one has been right in everything. That run is the one that the real weights would have given.

use std::{cell::RefCell, sync::Arc};

use reknit_ir::{Binder, Body, Constant, DefUse, OpId, SmolStr, Symbol};
use reknit_rewrite::{Outcome, Property, segment};
use reknit_tensor::Tensor;

use crate::{
    Db,
    pipeline::Group,
    queries::{self, PassEnv},
    source::let_interned_expire,
};

/// An unused one, and its runs, are kept for some revisions, in case an edit is undone.
#[salsa::interned(revisions = 16)]
pub(crate) struct Template<'db> {
    body: Arc<Body>,
    #[returns(copy)]
    pub(crate) group: Group<'db>,
}

/// A template, and the weight for each of its parameters.
#[salsa::interned]
pub(crate) struct Instance<'db> {
    /// The variant without facts. It is interned whenever the function is cut, and not only by
    /// [`compile`]: salsa frees no value that is queued behind one which is in use but not interned again.
    #[returns(copy)]
    pub(crate) usual: Variant<'db>,
    pub(crate) weights: Vec<Constant>,
}

/// A template, and the facts in which some weights differ from the usual.
#[salsa::interned(revisions = 16)]
pub(crate) struct Variant<'db> {
    #[returns(copy)]
    pub(crate) template: Template<'db>,
    pub(crate) facts: Vec<Fact>,
}

/// What a rule asks of a constant that is made from parameters.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Question {
    /// It usually does.
    Holds(Constant, Property),
    /// There is no usual answer, so the guess is that it has no values.
    Value(Constant),
}

/// An answer that is not the usual one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Fact {
    Fails(Constant, Property),
    Is(Constant, Tensor),
}

/// Answers for the parameters of a template, and keeps the questions that it could only guess at.
pub(crate) struct Guesser<'a> {
    facts: &'a [Fact],
    guessed: RefCell<Vec<Question>>,
}

impl Guesser<'_> {
    pub(crate) fn holds(&self, constant: &Constant, property: Property) -> bool {
        let fails = self.facts.contains(&Fact::Fails(constant.clone(), property));
        if !fails {
            self.note_guess(Question::Holds(constant.clone(), property));
        }
        !fails
    }

    pub(crate) fn value(&self, constant: &Constant) -> Option<Tensor> {
        let known = self.facts.iter().find_map(|fact| match fact {
            Fact::Is(subject, value) if subject == constant => Some(value.clone()),
            _ => None,
        });
        if known.is_none() {
            self.note_guess(Question::Value(constant.clone()));
        }
        known
    }

    fn note_guess(&self, question: Question) {
        let mut guessed = self.guessed.borrow_mut();
        if !guessed.contains(&question) {
            guessed.push(question);
        }
    }
}

/// What the passes of a group made of a template.
#[derive(Debug)]
pub(crate) struct TemplateRun {
    /// That of each pass. Their bodies have parameters.
    pub(crate) outcomes: Vec<Outcome>,
    /// The template's op that each op of the last body stands for.
    pub(crate) ancestors: Vec<OpId>,
    /// The ops of the last body that are to be looked at again once it is spliced.
    pub(crate) seam_ops: Vec<OpId>,
    /// Whether no pass failed, and each converted all that it was to.
    pub(crate) is_complete: bool,
    guessed: Vec<Question>,
}

impl TemplateRun {
    pub(crate) fn ops_visited(&self) -> usize {
        self.outcomes.iter().map(|it| it.lineage.ops_visited).sum()
    }
}

#[salsa::tracked(no_eq)]
pub(crate) fn run_template<'db>(db: &'db dyn Db, variant: Variant<'db>) -> TemplateRun {
    let steps = variant.template(db).group(db).segment_steps(db);
    let (outcomes, guessed) = run_passes(db, variant, steps.len(), usize::MAX);
    let last = outcomes.last().expect("a group has a pass");
    let ops = || (0..last.body.op_count()).map(OpId::new);
    let ancestor = |op| {
        let lineages = outcomes.iter().rev().map(|it| &it.lineage);
        lineages.fold(op, |op, lineage| lineage.ancestor(lineage.id_of_output(op)))
    };
    let converted: Vec<&str> = steps.iter().flat_map(|it| it.pass.converts).copied().collect();
    TemplateRun {
        ancestors: ops().map(ancestor).collect(),
        seam_ops: segment::seam_ops(last),
        is_complete: outcomes.iter().all(|it| it.error.is_none())
            && ops().all(|op| !converted.contains(&last.body[op].kind.dialect())),
        guessed,
        outcomes,
    }
}

/// What the first so many passes make of a template, if the last of those stops after `max_steps`.
pub(crate) fn rerun_template<'db>(
    db: &'db dyn Db,
    variant: Variant<'db>,
    passes: usize,
    max_steps: usize,
) -> Outcome {
    run_passes(db, variant, passes, max_steps).0.pop().expect("a pass has run")
}

fn run_passes<'db>(
    db: &'db dyn Db,
    variant: Variant<'db>,
    passes: usize,
    max_steps: usize,
) -> (Vec<Outcome>, Vec<Question>) {
    let (template, group) = (variant.template(db), variant.template(db).group(db));
    let guesser = Guesser { facts: variant.facts(db), guessed: RefCell::default() };
    let mut body = template.body(db).clone();
    let mut uses = DefUse::of_part(&body);
    let mut outcomes: Vec<Outcome> = Vec::new();
    for pipeline in group.pipelines(db).into_iter().take(passes) {
        // No function has this name, so the pass learns nothing of the one that the segment is from.
        let stage = pipeline.stage(db, &Symbol::Named(SmolStr::default()));
        let max_steps = if outcomes.len() + 1 == passes { max_steps } else { usize::MAX };
        let (pass, env) = (stage.pass(db), PassEnv::new(db, stage, max_steps).guessing(&guesser));
        let _span = tracing::info_span!("pass", name = pass.name).entered();
        let unsettled = outcomes.last().map_or(&[][..], |it| &it.unsettled);
        let outcome = segment::run_pass(pass, group.at_seams(db), (&body, &uses), unsettled, &env);
        assert!(outcome.outlined.is_empty(), "`{}` cannot run on segments", pass.name);
        if !Arc::ptr_eq(&body, &outcome.body) {
            (body, uses) = (outcome.body.clone(), DefUse::of_part(&outcome.body));
        }
        outcomes.push(outcome);
    }
    (outcomes, guesser.guessed.into_inner())
}

/// An instance after the passes of its group.
#[derive(Clone, PartialEq, Eq, salsa::SalsaValue)]
pub(crate) struct Compiled<'db> {
    /// The variant of its template whose run suits its weights.
    pub(crate) variant: Variant<'db>,
    /// The last body of that run, with the weights in it.
    pub(crate) body: Arc<Body>,
}

#[salsa::tracked]
pub(crate) fn compile<'db>(db: &'db dyn Db, instance: Instance<'db>) -> Compiled<'db> {
    let_interned_expire(db);
    let (mut binder, mut facts) = (Binder::new(instance.weights(db)), Vec::new());
    let mut variant = instance.usual(db);
    loop {
        let run = run_template(db, variant);
        let known = facts.len();
        facts.extend(run.guessed.iter().filter_map(|it| surprise(db, &mut binder, it)));
        if facts.len() == known {
            let last = run.outcomes.last().expect("a group has a pass");
            return Compiled { variant, body: Arc::new(binder.body(&last.body)) };
        }
        variant = Variant::new(db, variant.template(db), facts.clone());
    }
}

/// The answer of the real weights to a question, unless it is the one that was guessed.
fn surprise(db: &dyn Db, binder: &mut Binder<'_>, question: &Question) -> Option<Fact> {
    match question {
        Question::Holds(subject, property) => {
            let holds = queries::weight_holds(db, &binder.constant(subject), *property);
            (!holds).then(|| Fact::Fails(subject.clone(), *property))
        }
        Question::Value(subject) => {
            let value = queries::weight_value(db, &binder.constant(subject))?;
            Some(Fact::Is(subject.clone(), value))
        }
    }
}
