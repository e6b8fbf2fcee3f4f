//! One walk from the top of a function, in which the ops that a step makes are visited next.
//!
//! So each op finds its operands worked out, and the first op that cannot be is the cause.

use std::sync::Arc;

use reknit_ir::{
    Body, OpId, OpKind, SmolStr, scf,
    tfr::{self, Definition},
};
use reknit_rewrite::{Blocked, Editor, Env, RuleName};
use rustc_hash::FxHashMap;

use crate::{library, rules};

/// What one op of the input may grow into on the way. Loops and calls multiply.
pub(crate) const MAX_OPS: usize = 50_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Simplify,
    Decompose,
    Raise,
    /// Both of those, until nothing of TFR is left.
    Apply,
}

/// Why a step was not taken.
pub(crate) enum Halt {
    /// The op is not one for this step.
    Skip,
    /// It stays for now, which is an error only if nothing of TFR may be left.
    Blocked(RuleName, String),
    /// It can never be right.
    Fault(String),
}

impl From<String> for Halt {
    fn from(message: String) -> Halt {
        Halt::Fault(message)
    }
}

pub(crate) type Step<T = ()> = Result<T, Halt>;

/// Where an op comes from.
#[derive(Clone)]
pub(crate) struct Trail {
    /// The op of the input that it is a part of.
    pub(crate) root: OpId,
    /// The number of definitions that it lies within.
    pub(crate) depth: usize,
    /// The op of the innermost one that it was copied from.
    pub(crate) site: Option<(Arc<Definition>, OpId)>,
}

pub(crate) struct Walk<'e, 'a> {
    pub(crate) editor: &'e mut Editor<'a>,
    pub(crate) goal: Goal,
    env: &'e dyn Env,
    /// A stack.
    pending: Vec<OpId>,
    pub(crate) trails: FxHashMap<OpId, Trail>,
    /// Why ops have stayed.
    reasons: FxHashMap<OpId, String>,
    /// For each `get_element` that gives a result of an op: its definition, and the list's due length.
    pub(crate) result_lists: FxHashMap<OpId, (SmolStr, usize)>,
    compositions: FxHashMap<OpKind, Option<Arc<Definition>>>,
    /// The number of ops when the walk came to the current op of the input.
    ops_before: usize,
}

pub(crate) fn run(editor: &mut Editor<'_>, env: &dyn Env, goal: Goal) {
    if goal != Goal::Simplify && is_definition(editor.body()) {
        return;
    }
    let untouched = editor.clone();
    let (pending, trails, reasons, result_lists, compositions) = Default::default();
    let mut walk = Walk {
        editor,
        env,
        goal,
        pending,
        trails,
        reasons,
        result_lists,
        compositions,
        ops_before: 0,
    };
    if let Err((op, message)) = walk.finish() {
        let (root, message) = walk.placed(op, message);
        *editor = untouched;
        editor.fail(root, message);
    }
}

pub(crate) fn is_definition(body: &Body) -> bool {
    body.terminator(Body::ENTRY).is_some_and(|it| body[it].kind == tfr::Return::KIND)
}

/// Whether ops of this kind must be worked out before the model runs.
fn is_static(kind: OpKind) -> bool {
    ["tfr", "scf", "shape", "arith"].contains(&kind.dialect())
}

impl Walk<'_, '_> {
    fn finish(&mut self) -> Result<(), (OpId, String)> {
        self.visit_next(self.editor.body().ops(Body::ENTRY).collect());
        while let Some(op) = self.pending.pop() {
            if self.editor.is_live(op) {
                self.visit(op).map_err(|message| (op, message))?;
            }
        }
        if self.goal == Goal::Apply { self.check_leftovers() } else { Ok(()) }
    }

    pub(crate) fn visit_next(&mut self, ops: Vec<OpId>) {
        self.pending.extend(ops.into_iter().rev());
    }

    fn visit(&mut self, op: OpId) -> Result<(), String> {
        let (first, first_block) =
            (self.editor.body().op_count(), self.editor.body().block_count());
        if !self.trails.contains_key(&op) {
            self.ops_before = first;
        }
        match self.step(op) {
            Ok(()) | Err(Halt::Skip) => {}
            Err(Halt::Blocked(rule, reason)) => {
                self.editor.block(rule, op, reason.clone());
                self.reasons.insert(op, reason);
            }
            Err(Halt::Fault(message)) => return Err(message),
        }
        self.make_room(0)?;
        let (body, trail) = (self.editor.body(), self.trail(op));
        let made = (first..body.op_count()).map(OpId::new);
        for id in made.clone() {
            self.trails.entry(id).or_insert_with(|| trail.clone());
        }
        let outermost =
            made.filter(|&it| body.block_of(it).is_some_and(|it| it.index() < first_block));
        let regions = body[op].regions.iter().filter(|_| self.editor.is_live(op));
        self.visit_next(outermost.chain(regions.flat_map(|&it| body.ops(it))).collect());
        Ok(())
    }

    fn step(&mut self, op: OpId) -> Step {
        let (kind, goal) = (self.editor.body()[op].kind, self.goal);
        let (decomposes, raises) = (
            matches!(goal, Goal::Decompose | Goal::Apply),
            matches!(goal, Goal::Raise | Goal::Apply),
        );
        match kind {
            _ if kind == scf::If::KIND => self.take_branch(op),
            _ if kind == scf::For::KIND && goal != Goal::Simplify => self.unroll(op),
            _ if kind == tfr::QuantRescale::KIND => self.expand_rescale(op),
            _ if kind == tfr::Call::KIND => {
                match if decomposes { self.inline(op) } else { Err(Halt::Skip) } {
                    Err(Halt::Skip) if raises => self.raise(op),
                    outcome => outcome,
                }
            }
            _ if is_static(kind) => {
                self.check_result_list(op)?;
                self.apply_rules(op, if raises { rules::ALL } else { rules::CANONICAL });
                Ok(())
            }
            _ if decomposes => self.decompose(op),
            _ => Err(Halt::Skip),
        }
    }

    fn apply_rules(&mut self, op: OpId, rules: rules::Lists) {
        for Blocked { rule, reason, .. } in self.editor.try_rules(op, rules, self.env) {
            // The other passes end with a run of the rules, which tells what is blocked then.
            if self.goal == Goal::Simplify {
                self.editor.block(rule, op, reason.clone());
            }
            self.reasons.insert(op, reason);
        }
    }

    fn check_leftovers(&mut self) -> Result<(), (OpId, String)> {
        if self.trails.is_empty() {
            return Ok(());
        }
        self.editor.erase_dead_ops();
        let body = self.editor.body();
        let is_left = |op: &OpId| {
            self.trails.contains_key(op)
                && is_static(body[*op].kind)
                && body[*op].constant().is_none()
        };
        let left: Vec<OpId> = body.walk(Body::ENTRY).into_iter().filter(is_left).collect();
        let explained = left.iter().find_map(|op| Some((*op, self.reasons.get(op)?.clone())));
        let unexplained = |&op: &OpId| (op, format!("`{}` cannot be worked out", body[op].kind));
        explained.or_else(|| left.last().map(unexplained)).map_or(Ok(()), Err)
    }

    /// The op of the input to blame, and `message` with the place in the definitions.
    fn placed(&self, op: OpId, message: String) -> (OpId, String) {
        let Trail { root, site, .. } = self.trail(op);
        let place = site.map(|(definition, op)| format!(" ({})", definition.place(op)));
        let subject = match self.goal {
            Goal::Apply => format!("cannot convert `{}`: ", self.editor.body()[root].kind),
            _ => String::new(),
        };
        (root, format!("{subject}{message}{}", place.unwrap_or_default()))
    }

    pub(crate) fn trail(&self, op: OpId) -> Trail {
        self.trails.get(&op).cloned().unwrap_or(Trail { root: op, depth: 0, site: None })
    }

    /// Fails unless so many more ops may be made.
    pub(crate) fn make_room(&self, ops: usize) -> Result<(), String> {
        match (self.editor.body().op_count() - self.ops_before).saturating_add(ops) {
            ..=MAX_OPS => Ok(()),
            _ => Err(format!("it grows into more than {MAX_OPS} ops")),
        }
    }

    pub(crate) fn begin(&mut self, rule: RuleName, op: OpId) -> Step {
        let is_allowed = self.editor.try_begin(rule, [op]);
        is_allowed.then_some(()).ok_or_else(|| Halt::Blocked(rule, format!("`{rule}` is disabled")))
    }

    /// The definition of this name, if that has a body.
    pub(crate) fn composition(&self, name: &str) -> Option<Arc<Definition>> {
        self.env.definition(name).filter(|it| it.body.is_some())
    }

    pub(crate) fn composition_of(&mut self, kind: OpKind) -> Option<Arc<Definition>> {
        if !self.compositions.contains_key(&kind) {
            let found = tfr::function_name(kind.name).and_then(|it| self.composition(&it));
            self.compositions.insert(kind, found);
        }
        self.compositions[&kind].clone()
    }

    /// The signature of the op that a call of `name` stands for.
    pub(crate) fn signature(&self, name: &str) -> Option<Arc<Definition>> {
        let name = SmolStr::from(library::signature_name(name));
        let built_in =
            || (self.goal == Goal::Apply).then(|| library::BUILT_IN.get(&name))?.cloned();
        self.env.definition(&name).or_else(built_in)
    }
}
