//! Numeric verification: each integer op keeps its float twin, and a `NumericVerify` compares them.

use reknit_ir::{IntoOp, OpId, Traits};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Options, PassOption};
use rustc_hash::FxHashMap;

use super::{
    absorb::ABSORB,
    kernels::{self, CASTS},
};
use crate::propagation::{after, is_float, is_quantized};

pub(super) static VERIFIES: PassOption =
    PassOption::flag("numeric-verify", "Compares each integer op with a copy in floats.");
pub(super) static WHOLE_MODEL: PassOption = PassOption::flag(
    "whole-model-verify",
    "Feeds those copies from each other, and returns their results.",
);
pub(super) static TOLERANCE: PassOption = PassOption {
    name: "error-tolerance",
    default: "5.0",
    summary: "How many steps they may differ by.",
};
pub(super) static LOGS: PassOption =
    PassOption::flag("log-if-failed", "Makes a greater difference an error.");

pub(super) struct Audit<'a> {
    options: &'a Options,
    /// For the whole model: each op's results, and those of its copy in floats.
    twins: FxHashMap<Value, Value>,
}

impl<'a> Audit<'a> {
    pub(super) fn new(options: &'a Options) -> Audit<'a> {
        Audit { options, twins: FxHashMap::default() }
    }

    fn is_whole(&self) -> bool {
        self.options.flag(&VERIFIES) && self.options.flag(&WHOLE_MODEL)
    }

    /// What the float model has in the place of `value`: its twin, or a constant before rounding.
    fn exact(&self, editor: &Editor<'_>, value: Value) -> Value {
        let body = editor.body();
        let def = |value| editor.uses().def(value).map(|it| &body[it]);
        let is_cast = |op: &&Op| [CASTS.quantize, CASTS.dequantize].contains(&op.kind);
        let earlier = |&it: &Value| def(it).filter(is_cast).map(|op| op.operands[0]);
        let constant = |it| def(it)?.constant().map(|_| it);
        let found = std::iter::successors(Some(value), earlier)
            .find_map(|it| self.twins.get(&it).copied().or(constant(it)));
        found.filter(|&it| body[it] == body[value]).unwrap_or(value)
    }

    fn copy(&mut self, editor: &mut Editor<'_>, id: OpId) -> Option<OpId> {
        let (copy, op) = (editor.duplicate(id)?, editor.body()[id].clone());
        for (at, &operand) in
            op.operands.iter().enumerate().filter(|_| self.options.flag(&VERIFIES))
        {
            editor.set_operand(copy, at, self.exact(editor, operand));
        }
        if self.is_whole() {
            self.twins.extend(op.results.into_iter().zip(editor.body()[copy].results.clone()));
        }
        Some(copy)
    }

    /// Copies an op that is about to become an integer one, if the floats are still needed. They
    /// are for TensorFlow's ops in a region too, whose effects are unknown.
    pub(super) fn keep_floats(&mut self, editor: &mut Editor<'_>, id: OpId) -> Option<OpId> {
        let op = &editor.body()[id];
        let has_effects = |&it: &OpId| {
            !editor.body()[it].is_pure() && !editor.body()[it].kind.is(Traits::TERMINATOR)
        };
        let is_kept = !kernels::gives_floats(op) && editor.nested_ops(id).iter().any(has_effects);
        (is_kept || self.options.flag(&VERIFIES)).then(|| self.copy(editor, id))?
    }

    pub(super) fn compare(
        &self,
        editor: &mut Editor<'_>,
        id: OpId,
        copy: Option<OpId>,
    ) -> Option<()> {
        let copy = copy.filter(|_| self.options.flag(&VERIFIES))?;
        let results = |op: OpId| editor.body()[op].results.clone();
        for (input, reference) in results(id).into_iter().zip(results(copy)) {
            let ty = editor.body()[reference].clone();
            if is_float(&ty) && is_quantized(&editor.body()[input]) {
                let Ok(tolerance) = self.options.text(&TOLERANCE).parse() else {
                    editor.fail(id, format!("`{}` must be a number", TOLERANCE.name));
                    return None;
                };
                let log_if_failed = self.options.flag(&LOGS);
                let op = tfl::NumericVerify { input, reference, tolerance, log_if_failed };
                editor.insert(after(editor, input)?, op.into_op(), [ty]);
            }
        }
        Some(())
    }

    /// Continues the float model through an op that stays as it is.
    pub(super) fn pass_by(&mut self, editor: &mut Editor<'_>, id: OpId) {
        let op = editor.body()[id].clone();
        let is_cast = [CASTS.quantize, CASTS.dequantize].contains(&op.kind);
        if !self.is_whole() || is_cast || op.operands.iter().all(|&it| self.exact(editor, it) == it)
        {
            return;
        }
        editor.begin(ABSORB, [id]);
        if op.is_pure() {
            self.copy(editor, id);
            return;
        }
        for (at, &operand) in op.operands.iter().enumerate() {
            editor.set_operand(id, at, self.exact(editor, operand));
        }
    }
}
