//! Runs the parts of a step one after another, each as a function.

use reknit_ir::{Body, Values, func};
use reknit_rewrite::{Builder, ModuleEditor, RuleName};

use super::{Step, parts::Part, sections::Copies, with_step};

/// A step → `host(); forward(); core(); backward()`.
pub(crate) const SEQUENCE: RuleName = RuleName("sequence_embeddings");

const FUNCTIONS: [(Part, &str); 4] = [
    (Part::Host, "_func_non_tpu"),
    (Part::Forward, "_func_sc_forward"),
    (Part::Core, "_func_core_tpu"),
    (Part::Backward, "_func_sc_backward"),
];

pub(crate) fn run(module: &mut ModuleEditor<'_>) {
    with_step(module, |module, step| {
        if module[step.function].editor.try_begin(SEQUENCE, [step.lookup]) {
            sequence(module, step);
        }
        Ok(())
    });
}

fn sequence(module: &mut ModuleEditor<'_>, step: &Step) {
    let routines = FUNCTIONS.map(|(part, name)| step.outline(module, name, part..=part));
    let editor = &mut module[step.function].editor;
    step.body.ops(Body::ENTRY).for_each(|op| editor.erase(op));

    let place = editor.at_end(Body::ENTRY);
    let mut copies: Copies =
        step.arguments().iter().map(|&it| (it, Values::from_slice(&[it]))).collect();
    routines.iter().for_each(|routine| step.call(routine, &place, &mut copies));
    let values = step.results().iter().map(|it| copies[it][0]).collect();
    place.build_effect(func::Return { values });
}
