//! The greedy driver: applies rules from the top down, until a whole sweep changes nothing.
//!
//! It works as MLIR's does: it tries to fold an op and then each rule, inserts what a rule built at
//! the matched op, and keeps one copy of each constant at the top of the function. It knows no op by
//! name; what it needs to know of one is among the [`Traits`] of its row. The order in which it
//! visits ops decides which of two rules fires, so a change to that order changes outputs.

use std::cell::RefCell;

use reknit_ir::{BlockId, Body, Op, OpId, OpKind, Traits, Type, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{
    Attempt, Blocked, Builder, Cx, Eagerness, Editor, Env, Legality, Match, Miss, Pass,
    Replacement, Rewrite, Rule, RuleName, cx::Draft, editor::Constants, guard, op_set::OpSet,
    replace, require, rules, scope::Scope,
};

/// Rules that undo each other would never stop; sound ones need a few steps for each op.
const MAX_STEPS_PER_OP: usize = 200;

type Types = SmallVec<[Type; 1]>;
type RuleList = SmallVec<[&'static Rule; 24]>;

pub(crate) static FOLD: &[Rule] = rules![fold_constants];

/// An op on constants → a constant.
fn fold_constants(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard!(op.results.len() == 1);
    replace(cx.fold(&op, &cx.ty(op.result), Eagerness::Usual)?)
}

/// Applies each phase of rules until none of it fires.
pub(crate) fn run(
    editor: &mut Editor<'_>,
    pass: &Pass,
    phases: &[&'static [&'static [Rule]]],
    env: &dyn Env,
) {
    let max_steps = MAX_STEPS_PER_OP * editor.body().op_count();
    let (folding, is_verbatim) = (pass.folding(), pass.is_verbatim);
    if is_verbatim && !pass.folds && !has_work(editor.body(), pass) {
        return;
    }
    // At the seams, one editor serves all passes, and the first has tidied the body for them.
    let gathered = editor.constants.take().filter(|_| matches!(editor.scope, Scope::Seams { .. }));
    let mut driver =
        Driver { folding, is_verbatim, legality: pass.legality, ..Driver::new(editor, env) };
    match gathered {
        Some(constants) => driver.constants = constants,
        None => {
            driver.editor.erase_dead_ops();
            driver.gather_constants();
        }
    }
    if !phases.iter().all(|rules| driver.run_to_fixed_point(rules, max_steps)) {
        return driver.report_cycle();
    }
    editor.constants = Some(driver.constants);
    if phases.len() > 1 || matches!(pass.action, crate::Action::Sequence(_)) {
        let mut blocked = std::mem::take(&mut editor.lineage.blocked);
        blocked.retain(|it| editor.is_live(it.op));
        editor.lineage.blocked = blocked;
    }
}

/// Whether a rule of `pass` takes any op of `body`.
fn has_work(body: &Body, pass: &Pass) -> bool {
    let kinds: FxHashSet<OpKind> = body.walk(Body::ENTRY).iter().map(|&op| body[op].kind).collect();
    pass.rules().any(|rule| kinds.iter().any(|&kind| (rule.accepts)(kind)))
}

impl Editor<'_> {
    /// Fires the first of `rules` that can at `op`, or else gives those that are blocked there. It is
    /// for a custom action that visits ops in an order of its own, and builds them verbatim.
    pub fn try_rules(
        &mut self,
        op: OpId,
        rules: &'static [&'static [Rule]],
        env: &dyn Env,
    ) -> Vec<Blocked> {
        let before = self.lineage.blocked.len();
        Driver { rules, ..Driver::new(self, env) }.visit(op);
        self.lineage.blocked.split_off(before)
    }
}

/// Whether ops of this kind are constants that belong at the top of their function.
fn is_hoisted(kind: OpKind) -> bool {
    kind.is(Traits::CONSTANT) && !kind.is(Traits::STAYS_WITH_USERS)
}

struct Driver<'e, 'a> {
    editor: &'e mut Editor<'a>,
    env: &'e dyn Env,
    folding: &'static [Rule],
    is_verbatim: bool,
    legality: Legality,
    rules: &'static [&'static [Rule]],
    rules_by_kind: FxHashMap<OpKind, RuleList>,
    /// Each distinct constant is made once, at the top of the function.
    constants: Constants,
    /// A stack, so that what a rewrite touches is looked at next.
    worklist: Vec<OpId>,
    in_worklist: OpSet,
}

impl<'e, 'a> Driver<'e, 'a> {
    /// A driver that has no rules, and folds nothing.
    fn new(editor: &'e mut Editor<'a>, env: &'e dyn Env) -> Driver<'e, 'a> {
        Driver {
            in_worklist: OpSet::default(),
            editor,
            env,
            folding: &[],
            is_verbatim: true,
            legality: Legality::USUAL,
            rules: &[],
            rules_by_kind: FxHashMap::default(),
            constants: FxHashMap::default(),
            worklist: Vec::new(),
        }
    }

    /// Applies `rules` until none fires, and tells whether that took at most `max_steps`.
    fn run_to_fixed_point(&mut self, rules: &'static [&'static [Rule]], max_steps: usize) -> bool {
        self.rules = rules;
        self.rules_by_kind.clear();
        let blocked_before = self.editor.lineage.blocked.len();
        loop {
            let steps = self.editor.lineage.steps.len();
            // Only what is still blocked at the fixed point is worth telling.
            self.editor.lineage.blocked.truncate(blocked_before);
            self.editor.ops_in_scope().into_iter().rev().for_each(|op| self.push(op));
            while let Some(op) = self.worklist.pop() {
                self.in_worklist.remove(op);
                self.visit(op);
                if self.editor.lineage.steps.len() > max_steps {
                    return false;
                }
            }
            if self.editor.lineage.steps.len() == steps {
                return true;
            }
        }
    }

    /// Merges equal constants, and hoists them to the top of the function.
    fn gather_constants(&mut self) {
        let body = self.editor.body();
        let may_leave_block = |op: &OpId| {
            let end = body.block_of(*op).and_then(|it| body.terminator(it));
            end.is_none_or(|it| !body[it].kind.is(Traits::HOLDS_CONSTANTS))
        };
        let stays = |kind: OpKind| self.is_verbatim && kind.is(Traits::CONVERTED_IN_PLACE);
        let is_constant = |op: &OpId| is_hoisted(body[*op].kind) && !stays(body[*op].kind);
        let at_top = body.ops(Body::ENTRY).take_while(is_constant).count();
        let constants: Vec<OpId> = body
            .walk(Body::ENTRY)
            .into_iter()
            .filter(is_constant)
            .filter(may_leave_block)
            .collect();
        for (at, id) in constants.into_iter().enumerate() {
            let (body, op) = (self.editor.body(), &self.editor.body()[id]);
            let first = *self
                .constants
                .entry((op.kind, op.attrs.clone(), body[op.results[0]].clone()))
                .or_insert(id);
            if first != id {
                self.editor.replace(id, &body[first].results.clone());
            } else if at >= at_top {
                self.editor.move_before(id, self.first_op());
            }
        }
    }

    fn first_op(&self) -> OpId {
        self.editor.body().ops(Body::ENTRY).next().expect("a function has a terminator")
    }

    fn push(&mut self, op: OpId) {
        if self.in_worklist.insert(op) {
            self.worklist.push(op);
        }
    }

    /// Fires the first rule that can at an op, or else records why each that matched is blocked.
    fn visit(&mut self, id: OpId) {
        if !self.editor.is_live(id) || self.editor.scope.is_waiting(id) {
            return;
        }
        let rules = self.rules_for(id);
        if !rules.is_empty() {
            self.editor.note_visit(id);
        }
        let mut blocked = Vec::new();
        for rule in rules {
            self.editor.uses().take_reached_border();
            let verdict = self.attempt(rule, id);
            if self.editor.uses().take_reached_border() && self.editor.scope.unsettle(id) {
                return;
            }
            match verdict {
                Ok((draft, values)) => return self.commit(rule.name, id, draft, values),
                Err(Miss::Blocked(reason)) => {
                    blocked.push(Blocked { op: id, rule: rule.name, reason })
                }
                Err(Miss::NoMatch) => {}
            }
        }
        self.editor.lineage.blocked.append(&mut blocked);
    }

    /// The rules to try on an op, in order.
    fn rules_for(&mut self, id: OpId) -> RuleList {
        let (body, uses) = (self.editor.body(), self.editor.uses());
        let (op, lists) = (&body[id], self.rules);
        let is_constant =
            |&value: &Value| uses.def(value).is_some_and(|def| body[def].kind.is(Traits::CONSTANT));
        let mut rules = RuleList::new();
        if !op.kind.is(Traits::CONSTANT) && op.operands.iter().all(is_constant) {
            rules.extend(self.folding);
        }
        if !(self.legality.keeps)(body, op, self.env.options()) {
            rules.extend_from_slice(self.rules_by_kind.entry(op.kind).or_insert_with(|| {
                lists.iter().copied().flatten().filter(|rule| (rule.accepts)(op.kind)).collect()
            }));
        }
        rules
    }

    /// What `rule` would build at an op, and the values that would replace its results.
    fn attempt(&self, rule: &Rule, id: OpId) -> Attempt<(Draft, Values)> {
        let (body, uses) = (self.editor.body(), self.editor.uses());
        let Driver { env, is_verbatim, legality, .. } = *self;
        let cx = Cx { body, uses, env, draft: RefCell::default(), is_verbatim, legality };
        let rewrite = (rule.apply)(&cx, id);
        if let Some(reason) = cx.draft.borrow_mut().fault.take() {
            return Err(Miss::Blocked(reason));
        }
        let Replacement(values) = rewrite?;
        guard!(!values.iter().any(|&it| cx.is_result_of(it, &body[id])));
        require!(self.editor.allows(rule.name), "it is disabled");
        require!(
            cx.may_replace(&body[id].results, &values),
            "it would change the type of the result"
        );
        Ok((cx.draft.into_inner(), values))
    }

    /// Adds the ops of `draft` that `values` need before `root`, and replaces `root`.
    fn commit(&mut self, rule: RuleName, root: OpId, draft: Draft, mut values: Values) {
        let body = self.editor.body();
        let (first_built, first_block) = (body.value_count(), body.block_count());
        let built = |value: Value| value.index().checked_sub(first_built);
        let built_block = |block: BlockId| block.index().checked_sub(first_block);
        let Draft { ops, blocks, .. } = draft;
        let mut is_needed = vec![false; ops.len()];
        values.iter().filter_map(|&value| built(value)).for_each(|at| is_needed[at] = true);
        for (at, (op, _)) in ops.iter().enumerate().rev() {
            if is_needed[at] {
                let operands = op.operands.iter().filter_map(|&value| built(value));
                let regions = op.regions.iter().filter_map(|&block| built_block(block));
                let needs = operands.chain(regions.map(|at| blocks[at].terminator));
                needs.for_each(|at| is_needed[at] = true);
            }
        }

        self.editor.begin(rule, [root]);
        let mut placed = Values::from_elem(Value::new(0), ops.len());
        let mut new_blocks = vec![Body::ENTRY; blocks.len()];
        for (block, new) in blocks.iter().zip(&mut new_blocks) {
            if is_needed[block.terminator] {
                let arguments = block.arguments.clone();
                *new =
                    self.editor.add_block(ops[arguments.clone()].iter().map(|(_, ty)| ty.clone()));
                placed[arguments.clone()].copy_from_slice(self.editor.body().arguments(*new));
                is_needed[arguments].fill(false);
            }
        }
        let place = |placed: &Values, value: &mut Value| {
            *value = built(*value).map_or(*value, |at| placed[at])
        };
        let mut new_ops = SmallVec::<[OpId; 8]>::new();
        let mut ops = ops.into_iter().enumerate();
        while let Some((at, (mut op, ty))) = ops.next() {
            let more = ops.by_ref().take(op.results.len().max(1) - 1).map(|(_, (_, ty))| ty);
            let types: Types = [ty].into_iter().chain(more).collect();
            if !is_needed[at] {
                continue;
            }
            op.operands.iter_mut().for_each(|operand| place(&placed, operand));
            for region in &mut op.regions {
                *region = built_block(*region).map_or(*region, |at| new_blocks[at]);
            }
            // An inner region is finished first, so it is the first to cover its ops.
            let block =
                blocks.iter().position(|it| (it.arguments.end..=it.terminator).contains(&at));
            let id = self.insert(root, block.map(|at| new_blocks[at]), op, types);
            let results = &self.editor.body()[id].results;
            placed[at..at + results.len()].copy_from_slice(results);
            new_ops.push(id);
        }
        values.iter_mut().for_each(|value| place(&placed, value));

        for result in self.editor.body()[root].results.clone() {
            (0..self.editor.uses().users(result).len())
                .for_each(|at| self.push(self.editor.uses().users(result)[at]));
        }
        let inputs = self.inputs(root);
        self.editor.replace(root, &values);
        let unused = values.into_iter().filter(|_| !self.is_verbatim);
        let erased = self.erase_unused_definitions(inputs.into_iter().chain(unused).collect());
        self.editor.scope.pass_on(&erased, &new_ops);
        self.editor.end_step(erased);
        new_ops.iter().for_each(|&op| self.hoist(op));
        new_ops.into_iter().rev().for_each(|op| self.push(op));
    }

    /// Moves a constant to the top of the function, unless only constants come before it.
    fn hoist(&mut self, op: OpId) {
        let body = self.editor.body();
        let is_in_place = body.block_of(op) == Some(Body::ENTRY)
            && body.previous(op).is_none_or(|it| is_hoisted(body[it].kind));
        if self.hoists(body[op].kind) && self.editor.is_live(op) && !is_in_place {
            self.editor.move_before(op, self.first_op());
        }
    }

    fn hoists(&self, kind: OpKind) -> bool {
        is_hoisted(kind) && !self.is_verbatim
    }

    /// Puts `op` at the end of `block`, if it belongs to a new region, or else before `root`.
    fn insert(&mut self, root: OpId, block: Option<BlockId>, op: Op, mut types: Types) -> OpId {
        if !self.hoists(op.kind) {
            types.retain(|_| !op.kind.is(Traits::TERMINATOR));
            let id = match block {
                Some(block) => self.editor.append(block, op, types.into_vec()),
                None => self.editor.insert(root, op, types),
            };
            if !self.editor.body()[id].regions.is_empty() {
                self.editor.hand_over_regions(root, id);
            }
            debug_assert_eq!(
                reknit_ir::verify_op(self.editor.body(), &self.editor.body()[id]),
                Ok(()),
                "{:?}",
                self.editor.lineage.steps.last()
            );
            return id;
        }
        let key = (op.kind, op.attrs.clone(), types[0].clone());
        self.constants
            .get(&key)
            .copied()
            .filter(|&known| self.editor.is_live(known))
            .unwrap_or_else(|| {
                let id = self.editor.insert(root, op, types);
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
    fn erase_unused_definitions(&mut self, mut values: Vec<Value>) -> SmallVec<[OpId; 4]> {
        let mut erased = SmallVec::new();
        while let Some(value) = values.pop() {
            match (self.editor.uses().users(value), self.editor.uses().def(value)) {
                (&[user], _) => self.push(user),
                (&[], Some(def)) => {
                    let inputs = self.inputs(def);
                    let stays = self.is_verbatim && inputs.is_empty();
                    if !stays && self.editor.erase_if_dead(def) {
                        erased.push(def);
                        values.extend(inputs);
                    }
                }
                _ => {}
            }
        }
        erased
    }

    /// Fails the pass, and names the rules that took its last steps.
    fn report_cycle(&mut self) {
        let recent = || self.editor.lineage.steps.iter().rev().take(MAX_STEPS_PER_OP / 2);
        let mut rules: Vec<String> = recent().map(|step| format!("`{}`", step.rule)).collect();
        rules.sort();
        rules.dedup();
        let op = recent().next().expect("a cycle has steps").ops[0];
        self.editor.fail(
            op,
            format!("the rules {} never settle, which is a fault in reknit", rules.join(", ")),
        );
    }
}
