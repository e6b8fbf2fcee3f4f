//! The greedy driver: applies rules from the top down, until a whole sweep changes nothing.

use std::cell::RefCell;

use reknit_ir::{Attrs, Body, Op, OpId, OpKind, Traits, Type, Value, Values, tfl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    Blocked, Cx, Eagerness, Editor, Env, Match, Miss, Replacement, Rewrite, Rule, RuleName,
    cx::Draft, guard, replace, rules,
};

/// Rules that undo each other would never stop; sound ones need a few steps for each op.
const MAX_STEPS_PER_OP: usize = 200;

pub(crate) static FOLD: &[Rule] = rules![fold_constants];

/// An op on constants → a constant.
fn fold_constants(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard!(op.results.len() == 1);
    replace(cx.fold(&op, &cx.ty(op.result), Eagerness::Usual)?)
}

pub(crate) fn run(
    editor: &mut Editor<'_>,
    folding: &'static [Rule],
    rules: &'static [&'static [Rule]],
    env: &dyn Env,
) {
    let max_steps = MAX_STEPS_PER_OP * editor.body().op_count();
    let mut driver = Driver {
        editor,
        env,
        folding,
        rules,
        rules_by_kind: FxHashMap::default(),
        constants: FxHashMap::default(),
        worklist: Vec::new(),
        is_listed: Vec::new(),
    };
    driver.editor.erase_dead_ops();
    driver.gather_constants();
    loop {
        let steps = driver.editor.lineage.steps.len();
        // Only what is still blocked at the fixed point is worth telling.
        driver.editor.lineage.blocked.clear();
        driver.editor.body().walk(Body::ENTRY).into_iter().rev().for_each(|op| driver.push(op));
        while let Some(op) = driver.worklist.pop() {
            driver.is_listed[op.index()] = false;
            driver.visit(op);
            if driver.editor.lineage.steps.len() > max_steps {
                return driver.report_cycle();
            }
        }
        if driver.editor.lineage.steps.len() == steps {
            return;
        }
    }
}

/// Quantized constants stay beside their users, as they do in LiteRT's converter.
fn is_hoisted(kind: OpKind) -> bool {
    kind.is(Traits::CONSTANT) && kind != tfl::QConst::KIND
}

struct Driver<'e, 'a> {
    editor: &'e mut Editor<'a>,
    env: &'e dyn Env,
    folding: &'static [Rule],
    rules: &'static [&'static [Rule]],
    rules_by_kind: FxHashMap<OpKind, SmallVec<[&'static Rule; 12]>>,
    /// Each distinct constant is made once, at the top of the function.
    constants: FxHashMap<(OpKind, Attrs, Type), OpId>,
    /// A stack, so that what a rewrite touches is looked at next.
    worklist: Vec<OpId>,
    is_listed: Vec<bool>,
}

impl Driver<'_, '_> {
    /// Merges equal constants, and hoists them to the top of the function.
    fn gather_constants(&mut self) {
        let body = self.editor.body();
        let is_constant = |op: &OpId| is_hoisted(body[*op].kind);
        let at_top = body.ops(Body::ENTRY).take_while(is_constant).count();
        let constants: Vec<OpId> = body.walk(Body::ENTRY).into_iter().filter(is_constant).collect();
        for (at, id) in constants.into_iter().enumerate() {
            let (body, op) = (self.editor.body(), &self.editor.body()[id]);
            let first = *self
                .constants
                .entry((op.kind, op.attrs.clone(), body[op.results[0]].clone()))
                .or_insert(id);
            if first != id {
                self.editor.replace(id, &body[first].results.clone());
            } else if at >= at_top {
                self.editor.move_before(id, self.top());
            }
        }
    }

    fn top(&self) -> OpId {
        self.editor.body().ops(Body::ENTRY).next().unwrap_or(OpId::new(0))
    }

    fn push(&mut self, op: OpId) {
        self.is_listed.resize(self.editor.body().op_count(), false);
        if !std::mem::replace(&mut self.is_listed[op.index()], true) {
            self.worklist.push(op);
        }
    }

    fn visit(&mut self, id: OpId) {
        if !self.editor.is_live(id) {
            return;
        }
        let (body, uses) = (self.editor.body(), self.editor.uses());
        let (op, lists) = (&body[id], self.rules);
        let rules = self.rules_by_kind.entry(op.kind).or_insert_with(|| {
            lists.iter().copied().flatten().filter(|rule| (rule.accepts)(op.kind)).collect()
        });
        let is_constant =
            |&value: &Value| uses.def(value).is_some_and(|def| body[def].kind.is(Traits::CONSTANT));
        let may_fold = !op.kind.is(Traits::CONSTANT) && op.operands.iter().all(is_constant);
        let mut blocked = Vec::new();
        for rule in self.folding.iter().filter(|_| may_fold).chain(rules.iter().copied()) {
            let cx = Cx { body, uses, env: self.env, draft: RefCell::default() };
            let reason = match (rule.apply)(&cx, id) {
                Ok(Replacement(values)) if values.iter().any(|&it| cx.is_result_of(it, op)) => {
                    continue;
                }
                Ok(_) if !self.editor.allows(rule.name) => "it is disabled".to_owned(),
                Ok(Replacement(values))
                    if values
                        .iter()
                        .map(|&it| cx.ty(it))
                        .eq(op.results.iter().map(|&it| cx.ty(it))) =>
                {
                    return self.commit(rule.name, id, cx.draft.into_inner(), values);
                }
                Ok(_) => "it would change the type of the result".to_owned(),
                Err(Miss::Blocked(reason)) => reason,
                Err(Miss::NoMatch) => continue,
            };
            blocked.push(Blocked { op: id, rule: rule.name, reason });
        }
        self.editor.lineage.blocked.append(&mut blocked);
    }

    /// Adds the ops of `draft` that `values` need before `root`, and replaces `root`.
    fn commit(&mut self, rule: RuleName, root: OpId, draft: Draft, mut values: Values) {
        let first_built = self.editor.body().value_count();
        let built = |value: Value| value.index().checked_sub(first_built);
        let mut is_needed = vec![false; draft.ops.len()];
        values.iter().filter_map(|&value| built(value)).for_each(|at| is_needed[at] = true);
        for (at, (op, _)) in draft.ops.iter().enumerate().rev() {
            if is_needed[at] {
                op.operands
                    .iter()
                    .filter_map(|&value| built(value))
                    .for_each(|at| is_needed[at] = true);
            }
        }

        self.editor.begin(rule, [root]);
        let (mut placed, mut new_ops) = (Values::new(), SmallVec::<[OpId; 8]>::new());
        let place = |placed: &Values, value: &mut Value| {
            *value = built(*value).map_or(*value, |at| placed[at])
        };
        let mut ops = draft.ops.into_iter().zip(is_needed);
        while let Some(((mut op, ty), is_needed)) = ops.next() {
            op.operands.iter_mut().for_each(|operand| place(&placed, operand));
            let results = op.results.len().max(1);
            let more = ops.by_ref().take(results - 1).map(|((_, ty), _)| ty).collect();
            let id = is_needed.then(|| self.insert(root, op, ty, more));
            let result = |at| id.map_or(Value::new(0), |id| self.editor.body()[id].results[at]);
            placed.extend((0..results).map(result));
            new_ops.extend(id);
        }
        values.iter_mut().for_each(|value| place(&placed, value));

        for result in self.editor.body()[root].results.clone() {
            (0..self.editor.uses().users(result).len())
                .for_each(|at| self.push(self.editor.uses().users(result)[at]));
        }
        let inputs = self.inputs(root);
        self.editor.replace(root, &values);
        let erased = self.release(inputs.into_iter().chain(values).collect());
        self.editor.end(erased);
        new_ops.iter().for_each(|&op| self.hoist(op));
        new_ops.into_iter().rev().for_each(|op| self.push(op));
    }

    /// Moves a constant to the top of the function, unless only constants come before it.
    fn hoist(&mut self, op: OpId) {
        let body = self.editor.body();
        let is_in_place = body.block_of(op) == Some(Body::ENTRY)
            && body.previous(op).is_none_or(|it| is_hoisted(body[it].kind));
        if is_hoisted(body[op].kind) && self.editor.is_live(op) && !is_in_place {
            self.editor.move_before(op, self.top());
        }
    }

    fn insert(&mut self, before: OpId, op: Op, ty: Type, more: Vec<Type>) -> OpId {
        if !is_hoisted(op.kind) {
            let id = self.editor.insert(before, op, [ty].into_iter().chain(more));
            debug_assert_eq!(
                reknit_ir::verify_op(self.editor.body(), &self.editor.body()[id]),
                Ok(()),
                "{:?}",
                self.editor.lineage.steps.last()
            );
            return id;
        }
        let key = (op.kind, op.attrs.clone(), ty.clone());
        self.constants
            .get(&key)
            .copied()
            .filter(|&known| self.editor.is_live(known))
            .unwrap_or_else(|| {
                let id = self.editor.insert(before, op, [ty]);
                self.constants.insert(key, id);
                id
            })
    }

    /// The values that `op` uses, in its regions too.
    fn inputs(&self, op: OpId) -> Values {
        let ops = self.editor.nested_ops(op).into_iter().chain([op]);
        ops.flat_map(|op| self.editor.body()[op].operands.iter().copied()).collect()
    }

    /// Erases the ops that only `values` kept alive. A value left with one user may unblock a rule.
    fn release(&mut self, mut values: Vec<Value>) -> SmallVec<[OpId; 4]> {
        let mut erased = SmallVec::new();
        while let Some(value) = values.pop() {
            match (self.editor.uses().users(value), self.editor.uses().def(value)) {
                (&[user], _) => self.push(user),
                (&[], Some(def)) => {
                    let inputs = self.inputs(def);
                    if self.editor.erase_if_dead(def) {
                        erased.push(def);
                        values.extend(inputs);
                    }
                }
                _ => {}
            }
        }
        erased
    }

    fn report_cycle(&mut self) {
        let recent = || self.editor.lineage.steps.iter().rev().take(MAX_STEPS_PER_OP / 2);
        let mut rules: Vec<String> = recent().map(|step| format!("`{}`", step.rule)).collect();
        rules.sort();
        rules.dedup();
        let op = recent().next().map_or(OpId::new(0), |step| step.ops[0]);
        self.editor.fail(
            op,
            format!("the rules {} never settle, which is a fault in reknit", rules.join(", ")),
        );
    }
}
