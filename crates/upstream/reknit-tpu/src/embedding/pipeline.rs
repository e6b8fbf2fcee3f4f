//! Staggers the steps, so that a turn of the loop has parts of three of them, which can run at once.
//!
//! ```text
//! H₀ F₀ C₀   H₁ F₁   while { Bᵢ₋₂ Cᵢ₋₁ Hᵢ Fᵢ }   Bₙ₋₂   Cₙ₋₁ Bₙ₋₁
//! ```
//!
//! So the lookups of a step overtake the updates of the one before, and the loop's condition also
//! overtakes the dense layers. Nothing else changes places.

mod hazards;
mod window;

use reknit_ir::{BlockId, IntoOp, Op, OpId, Symbol, Type, Value, Values, tf};
use reknit_rewrite::{Builder, Editor, ModuleEditor, RuleName};

use self::window::{Layout, Window};
use super::{
    MARK, SEQUENTIAL, ops_where,
    parts::Part::{Backward, Core, Forward, Host},
    sections::{Routine, Writer},
    with_step,
};
use crate::scope::text;

/// A loop of steps → a prologue, a loop of staggered steps, and an epilogue.
pub(crate) const PIPELINE: RuleName = RuleName("pipeline_embeddings");

/// The attributes of a loop that say nothing of its operands.
const KEPT_ATTRS: [&str; 4] =
    ["device", "parallel_iterations", "shape_invariant", "_lower_using_switch_merge"];

pub(crate) fn run(module: &mut ModuleEditor<'_>) {
    if let Some(&(function, op)) = ops_where(module, |op| op.attrs.get(MARK).is_some()).first()
        && let Some(reason) = reason_to_stay(module)
    {
        return module[function].editor.block(PIPELINE, op, reason.to_owned());
    }
    with_step(module, |module, step| {
        let layout = Layout::of(step, hazards::check(module, step)?);
        let (owner, old) = step.owner;
        if module[owner].editor.try_begin(PIPELINE, [old]) {
            Pipeline::outline(module, &layout).replace(&mut module[owner].editor, old);
            module[step.function].is_removed = !module[step.function].header.is_public();
        }
        Ok(())
    });
}

fn reason_to_stay(module: &ModuleEditor<'_>) -> Option<&'static str> {
    let has = |test: fn(&Op) -> bool| !ops_where(module, test).is_empty();
    if has(|op| op.kind.name == "tf.WriteSummary") {
        return Some("the module writes summaries");
    }
    has(|op| text(op, MARK).is_some_and(|it| it.ends_with(SEQUENTIAL)))
        .then_some("an embedding is marked as sequential")
}

/// The new functions.
struct Pipeline<'a> {
    layout: &'a Layout<'a>,
    host: Routine,
    start: [Routine; 2],
    cond: Symbol,
    body: Symbol,
    finish: [Routine; 2],
}

impl<'a> Pipeline<'a> {
    fn outline(module: &mut ModuleEditor<'_>, layout: &'a Layout<'a>) -> Pipeline<'a> {
        let step = layout.step;
        let host = step.outline(module, "non_tpu", Host..=Host);
        let start = [("start_step_0", Forward..=Core), ("start_step_1", Forward..=Forward)]
            .map(|(name, parts)| step.outline(module, name, parts));

        let writer = Writer::new(step, "new_while_cond", layout.parameters());
        let goes_on = Values::from_slice(&writer.draft.arguments()[..1]);
        let cond = module.outline(step.function, writer.finish(goes_on));

        let mut writer = Writer::new(step, "new_while_body", layout.parameters());
        let mut window = Window::unpack(layout, writer.draft.arguments());
        window.inline(&mut writer, Backward, 0);
        window.inline(&mut writer, Core, 1);
        window.call(&writer.draft, &host, 2);
        window.inline(&mut writer, Forward, 2);
        let state = window.pack(&writer.draft, 1);
        let body = module.outline(step.function, writer.finish(state));

        let finish =
            [("finish_step_nm2", Backward..=Backward), ("finish_step_nm1", Core..=Backward)]
                .map(|(name, parts)| step.outline(module, name, parts));
        Pipeline { layout, host, start, cond, body, finish }
    }

    /// The loop may end before the pipeline is full, so each of the first two steps is in a branch.
    fn replace(&self, editor: &mut Editor<'_>, id: OpId) {
        let old = editor.body()[id].clone();
        let types = editor.body().types(&old.results);
        let [outer, some, none, several, one] = [(); 5].map(|()| editor.add_block([]));
        let mut window = Window::start(self.layout, &old.operands);
        let has_some = window.condition(&editor.at_end(outer), 0);
        end_with(editor, none, old.operands.clone());

        let place = &editor.at_end(some);
        window.call(place, &self.host, 0);
        window.call(place, &self.start[0], 0);
        let has_several = window.condition(place, 1);

        let results = self.run_from_second_step(&editor.at_end(several), window.clone(), &old);
        end_with(editor, several, results);
        window.call(&editor.at_end(one), &self.finish[0], 0);
        end_with(editor, one, window.arguments(1));

        let results = branch(&editor.at_end(some), has_several, [several, one], &types);
        end_with(editor, some, results);
        let results = branch(&editor.at_end(outer), has_some, [some, none], &types);
        editor
            .body()
            .ops(outer)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|op| editor.move_before(op, id));
        editor.replace(id, &results);
    }

    fn run_from_second_step(
        &self,
        place: &impl Builder,
        mut window: Window<'_>,
        old: &Op,
    ) -> Values {
        window.call(place, &self.host, 1);
        window.call(place, &self.start[1], 1);

        let kept = old.attrs.iter().filter(|it| KEPT_ATTRS.contains(&it.0.as_str())).cloned();
        let new = Op::new(tf::While::KIND, window.pack(place, 0), kept.collect())
            .with_attr("cond", self.cond.clone())
            .with_attr("body", self.body.clone())
            .with_attr("is_stateless", false);
        let types = self.layout.parameters().into_iter().map(|(ty, _)| ty);

        let mut window = Window::unpack(self.layout, place.build_all(new, types));
        window.call(place, &self.finish[0], 0);
        window.call(place, &self.finish[1], 1);
        window.arguments(2)
    }
}

fn end_with(editor: &mut Editor<'_>, block: BlockId, values: Values) {
    editor.at_end(block).build_effect(tf::Yield { values });
}

fn branch(place: &impl Builder, cond: Value, regions: [BlockId; 2], types: &[Type]) -> Values {
    let op =
        tf::IfRegion { cond, is_stateless: false, _then_func_name: None, _else_func_name: None };
    place.build_all(Op { regions: regions.into(), ..op.into_op() }, types.to_vec())
}
