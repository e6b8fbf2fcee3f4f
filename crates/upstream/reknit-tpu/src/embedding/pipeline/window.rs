//! The values of the steps that are under way at one time, and how the new loop carries them.

use std::ops::RangeInclusive;

use reknit_ir::{Attrs, Symbol, Type, Value, Values, tf};
use reknit_rewrite::Builder;
use reknit_tensor::DType;

use crate::{
    embedding::{
        Step,
        parts::Part,
        sections::{self, Copies, Routine, Writer},
    },
    scope::distinct,
};

/// The condition of the old loop, and the type that it gives.
pub(super) struct Condition {
    pub(super) symbol: Symbol,
    pub(super) ty: Type,
}

/// What the new loop carries: whether there is another step, and then values of three steps. Of those,
/// the first lacks only its updates, the second also its dense layers, and the third has not begun.
pub(super) struct Layout<'a> {
    pub(super) step: &'a Step,
    condition: Condition,
    carried: [Vec<Value>; 3],
    /// The arguments that all steps share. They are carried with the third.
    invariants: Vec<Value>,
}

/// The step that `part` runs on in a turn of the new loop.
fn position(part: Part) -> usize {
    match part {
        Part::Backward => 0,
        Part::Core => 1,
        Part::Host | Part::Forward => 2,
    }
}

fn truth() -> Type {
    Type::tensor(&[], DType::Bool)
}

impl<'a> Layout<'a> {
    pub(super) fn of(step: &'a Step, condition: Condition) -> Layout<'a> {
        let pairs = step.arguments().iter().zip(step.results());
        let invariants: Vec<Value> = pairs.filter(|it| it.0 == it.1).map(|it| *it.0).collect();
        let next_run = |value: &Value| position(step.parts.sources[value]);
        let carried = |at: usize, inputs: Vec<Value>| {
            // An argument is computed a step earlier than it is used.
            let is_known =
                |it: &Value| at < next_run(it) + usize::from(step.uses.def(*it).is_none());
            let needed = inputs.into_iter().filter(|it| is_known(it) && !invariants.contains(it));
            distinct(step.arguments().iter().copied().filter(|it| next_run(it) == at).chain(needed))
        };
        let carried = [
            carried(0, step.section(Part::Backward..=Part::Backward).inputs),
            carried(1, step.section(Part::Core..=Part::Backward).inputs),
            carried(2, Vec::new()),
        ];
        Layout { step, condition, carried, invariants }
    }

    pub(super) fn parameters(&self) -> Vec<(Type, Attrs)> {
        [vec![(truth(), Attrs::default())], self.step.parameters(&self.carried.concat())].concat()
    }
}

/// What is known of four steps in a row, at some place in a new function.
#[derive(Clone)]
pub(super) struct Window<'a> {
    layout: &'a Layout<'a>,
    steps: [Copies; 4],
}

impl<'a> Window<'a> {
    /// Before the very first step.
    pub(super) fn start(layout: &'a Layout<'a>, operands: &[Value]) -> Window<'a> {
        let mut steps: [Copies; 4] = Default::default();
        layout.step.unpack(layout.step.arguments(), &mut operands.iter().copied(), &mut steps[0]);
        Window { layout, steps }
    }

    /// From what the new loop carries.
    pub(super) fn unpack(layout: &'a Layout<'a>, packed: Values) -> Window<'a> {
        let (mut steps, mut packed) = (<[Copies; 4]>::default(), packed.into_iter().skip(1));
        for (values, copies) in layout.carried.iter().zip(&mut steps) {
            layout.step.unpack(values, &mut packed, copies);
        }
        for &value in &layout.invariants {
            let copy = steps[2][&value].clone();
            steps.iter_mut().for_each(|copies| _ = copies.insert(value, copy.clone()));
        }
        Window { layout, steps }
    }

    /// What the new loop carries, of the steps from `first` on.
    pub(super) fn pack(&self, place: &impl Builder, first: usize) -> Values {
        let steps = self.layout.carried.iter().zip(&self.steps[first..]);
        let values = steps.flat_map(|(values, copies)| sections::pack(values, copies));
        [self.condition(place, first + 2)].into_iter().chain(values).collect()
    }

    pub(super) fn call(&mut self, place: &impl Builder, routine: &Routine, at: usize) {
        self.layout.step.call(routine, place, &mut self.steps[at]);
        self.hand_on(&routine.section.parts, at);
    }

    pub(super) fn inline(&mut self, writer: &mut Writer<'_>, part: Part, at: usize) {
        writer.inline(&self.layout.step.section(part..=part), &mut self.steps[at]);
        self.hand_on(&(part..=part), at);
    }

    /// Gives the next step the arguments that come from `parts`.
    fn hand_on(&mut self, parts: &RangeInclusive<Part>, at: usize) {
        let step = self.layout.step;
        for (argument, result) in step.arguments().iter().zip(step.results()) {
            if parts.contains(&step.parts.sources[argument]) {
                let copy = Values::from_slice(&self.steps[at][result][..1]);
                self.steps[at + 1].insert(*argument, copy);
            }
        }
    }

    /// Those of a step. For one that is not known yet, an earlier step's stands in.
    pub(super) fn arguments(&self, at: usize) -> Values {
        let latest = |argument: &Value| {
            self.steps[..=at].iter().rev().find_map(|it| Some(it.get(argument)?[0]))
        };
        self.layout.step.arguments().iter().filter_map(latest).collect()
    }

    /// Whether a step is to run. The condition ignores the arguments that are not known yet.
    pub(super) fn condition(&self, place: &impl Builder, at: usize) -> Value {
        let Condition { symbol, ty } = &self.layout.condition;
        let input = place.build(sections::call(symbol.clone(), self.arguments(at)), ty.clone());
        if *ty == truth() { input } else { place.build(tf::ToBool { input }, truth()) }
    }
}
