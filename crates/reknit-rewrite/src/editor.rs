//! A body that is being changed, with its uses kept up to date and every change on record.
//!
//! Each change belongs to a [`Step`], which [`Editor::begin`] starts. Diagnostics, tensor names and
//! `explain` follow those steps back to the source, so an op made outside a step would have no origin.

use std::{borrow::Cow, sync::Arc};

use reknit_ir::{
    Attrs, BlockId, Body, Constant, Copier, DefUse, IntoOp, Op, OpId, OpKind, Symbol, Traits, Type,
    Value, Values, tfl,
};

use rustc_hash::FxHashMap;

use crate::{
    Limits, Lineage, Made, Outcome, Outlined, RuleName, Step, op_set::OpSet, scope::Scope,
};

/// The body is copied at the first change, so a pass that finds nothing to do costs only its walk.
#[derive(Clone)]
pub struct Editor<'a> {
    body: Cow<'a, Body>,
    uses: Cow<'a, DefUse>,
    pub(crate) limits: Limits<'a>,
    pub(crate) scope: Scope,
    /// The ops that something was tried on.
    visited: OpSet,
    /// The constants at the top of the function, once the driver has gathered them there.
    pub(crate) constants: Option<Constants>,
    pub(crate) lineage: Lineage,
    pub outlined: Vec<Outlined>,
    error: Option<(Option<OpId>, String)>,
}

/// The op of each distinct constant.
pub(crate) type Constants = FxHashMap<(OpKind, Attrs, Type), OpId>;

impl<'a> Editor<'a> {
    pub(crate) fn new(body: &'a Body, uses: &'a DefUse, limits: Limits<'a>) -> Editor<'a> {
        Editor::of(Cow::Borrowed(body), Cow::Borrowed(uses), limits)
    }

    pub(crate) fn of(body: Cow<'a, Body>, uses: Cow<'a, DefUse>, limits: Limits<'a>) -> Editor<'a> {
        Editor {
            lineage: Lineage { input_ops: body.op_count(), ..Lineage::default() },
            body,
            uses,
            limits,
            scope: Scope::Function,
            visited: OpSet::default(),
            constants: None,
            outlined: Vec::new(),
            error: None,
        }
    }

    /// `input` is the body that it began with, if it only borrowed that.
    pub(crate) fn finish(self, input: Option<&Arc<Body>>) -> Outcome {
        let Editor { body, mut lineage, scope, visited, outlined, error, .. } = self;
        let body = match body {
            Cow::Borrowed(_) => input.expect("a borrowed body has an owner").clone(),
            Cow::Owned(body) => {
                let (body, survivors) = body.compacted();
                lineage.survivors = survivors;
                Arc::new(body)
            }
        };
        lineage.ops_visited = visited.len();
        let unsettled = scope.into_unsettled(&body, &lineage);
        Outcome { unsettled, outlined, error, ..Outcome::new(body, lineage) }
    }

    /// Counts `op` among those that the pass has worked on.
    pub fn note_visit(&mut self, op: OpId) {
        self.visited.insert(op);
    }

    pub fn body(&self) -> &Body {
        &self.body
    }

    pub fn uses(&self) -> &DefUse {
        &self.uses
    }

    /// The constant that `value` is.
    pub fn constant(&self, value: Value) -> Option<&Constant> {
        self.body[self.uses.def(value)?].constant()
    }

    /// The ops of these kinds, each after those in its regions.
    pub fn ops_of(&self, kinds: &[OpKind]) -> Vec<OpId> {
        let mut ops = self.body.walk(Body::ENTRY);
        ops.retain(|&id| kinds.contains(&self.body[id].kind));
        ops
    }

    /// Whether the driver has been at work here, and so has erased the dead ops and merged the constants.
    pub fn is_tidy(&self) -> bool {
        self.constants.is_some()
    }

    pub fn has_changed(&self) -> bool {
        matches!(self.body, Cow::Owned(_))
    }

    /// Whether `op` has not been erased.
    pub fn is_live(&self, op: OpId) -> bool {
        self.body.block_of(op).is_some()
    }

    /// Notes what kept the pass from finishing: at an op, or else in the function as a whole.
    pub fn fail(&mut self, op: impl Into<Option<OpId>>, message: String) {
        self.error.get_or_insert((op.into(), message));
    }

    /// Notes why a step was not taken at `op`.
    pub fn block(&mut self, rule: RuleName, op: OpId, reason: String) {
        self.lineage.blocked.push(crate::Blocked { op, rule, reason });
    }

    /// Tells the user something of an op, or else of the function.
    pub fn remark(&mut self, op: Option<OpId>, text: String) {
        self.lineage.findings.push((op, text));
    }

    /// Whether `rule` may fire now. Whoever starts a step asks first.
    pub fn allows(&self, rule: RuleName) -> bool {
        self.lineage.steps.len() < self.limits.max_steps && !self.limits.disabled.contains(&rule)
    }

    /// Starts a step that replaces `ops`. The ops inserted from now on are credited to it.
    pub fn begin(&mut self, rule: RuleName, ops: impl IntoIterator<Item = OpId>) {
        self.push_step(Step::new(rule, ops));
    }

    fn push_step(&mut self, step: Step) {
        step.ops.first().into_iter().for_each(|&root| self.note_visit(root));
        self.lineage.steps.push(step);
    }

    /// Starts a step if `rule` may fire, and tells whether it may.
    pub fn try_begin(&mut self, rule: RuleName, ops: impl IntoIterator<Item = OpId>) -> bool {
        let is_allowed = self.allows(rule);
        if is_allowed {
            self.begin(rule, ops);
        }
        is_allowed
    }

    /// Replaces `op` by an earlier op that computes the same.
    pub fn merge(&mut self, rule: RuleName, op: OpId, earlier: OpId) {
        self.push_step(Step { merged_into: Some(earlier), ..Step::new(rule, [op]) });
        self.replace(op, &self.body[earlier].results.clone());
    }

    /// Inserts `op` before `anchor`, with new results of these types.
    pub fn insert(
        &mut self,
        anchor: OpId,
        op: Op,
        results: impl IntoIterator<Item = Type>,
    ) -> OpId {
        let body = self.body.to_mut();
        let results = results.into_iter().map(|ty| body.add_value(ty)).collect();
        let id = body.add_op(Op { results, ..op });
        self.move_before(id, anchor);
        self.note_made(id, None);
        id
    }

    /// Adds a block that is no op's region yet.
    pub fn add_block(&mut self, arguments: impl IntoIterator<Item = Type>) -> BlockId {
        self.body.to_mut().add_block(arguments)
    }

    /// Adds `op` to the end of `block`, with new results of these types.
    pub fn append(&mut self, block: BlockId, op: Op, results: Vec<Type>) -> OpId {
        let id = self.body.to_mut().append(block, op, results);
        self.note_made(id, None);
        id
    }

    /// Takes the regions that the op `to` has too away from `from`.
    pub fn hand_over_regions(&mut self, from: OpId, to: OpId) {
        let Op { kind, regions, .. } = self.body[to].clone();
        self.body.to_mut().take_regions(from, |region| regions.contains(&region));
        for region in regions.into_iter().filter(|_| kind.builtin.is_some()) {
            let old = self.body.terminator(region);
            if let Some(old) = old.filter(|&it| self.body[it].kind != tfl::Yield::KIND) {
                let values = self.body[old].operands.clone();
                self.insert(old, tfl::Yield { values }.into_op(), []);
                self.erase(old);
            }
        }
    }

    /// Gives `value` another type. Its op and its users must be made to agree.
    pub fn retype(&mut self, value: Value, ty: Type) {
        self.body.to_mut().set_type(value, ty);
    }

    /// Inserts a copy of `op` before it, unless its regions use values from outside them.
    pub fn duplicate(&mut self, op: OpId) -> Option<OpId> {
        let mut copy = self.body[op].clone();
        if !copy.regions.is_empty() {
            let (mut body, mut copier) = (Body::clone(&self.body), Copier::new(&self.body));
            for region in &mut copy.regions {
                *region = copier.copy_block(*region, &mut body)?;
            }
            let made = self.body.op_count()..body.op_count();
            self.body = Cow::Owned(body);
            made.for_each(|id| self.note_made(OpId::new(id), None));
        }
        let types = self.body.types(&copy.results);
        Some(self.insert(op, copy, types))
    }

    /// Each op that uses `value`, from the oldest on, with the position of that operand.
    pub fn operand_uses(&self, value: Value) -> Vec<(OpId, usize)> {
        let mut users = self.uses.users(value).to_vec();
        users.sort();
        users.dedup();
        let mut uses = Vec::new();
        for user in users {
            let operands = &self.body[user].operands;
            uses.extend(
                (0..operands.len()).filter(|&at| operands[at] == value).map(|at| (user, at)),
            );
        }
        uses
    }

    pub fn set_operand(&mut self, op: OpId, at: usize, value: Value) {
        let (body, uses) = (self.body.to_mut(), self.uses.to_mut());
        uses.remove(op, &body[op]);
        body.operands_mut(op)[at] = value;
        uses.add(body, op);
    }

    pub fn set_attrs(&mut self, op: OpId, attrs: Attrs) {
        self.body.to_mut().set_attrs(op, attrs);
    }

    /// Changes ops in place. The uses are found anew, so this is for rare edits.
    pub fn edit(&mut self, change: impl FnOnce(&mut Body)) {
        change(self.body.to_mut());
        self.uses.to_mut().refresh(&self.body);
    }

    pub fn move_before(&mut self, op: OpId, anchor: OpId) {
        let body = self.body.to_mut();
        let block = body.block_of(anchor).expect("the anchor has not been erased");
        body.unlink(op);
        body.link(op, block, Some(anchor));
    }

    /// Moves the ops of `region` before `anchor`, and gives the region's results.
    pub fn spill(&mut self, region: BlockId, anchor: OpId) -> Values {
        let mut ops: Vec<OpId> = self.body.ops(region).collect();
        ops.pop();
        ops.into_iter().for_each(|op| self.move_before(op, anchor));
        self.body.results(region).into()
    }

    /// Replaces `call` by a copy of `callee`'s ops.
    pub fn inline(
        &mut self,
        rule: RuleName,
        call: OpId,
        symbol: Symbol,
        callee: &Body,
    ) -> Option<()> {
        let mut copier = Copier::new(callee);
        copier.bind(callee.arguments(Body::ENTRY), &self.body[call].operands);
        let first = self.body.op_count();
        self.push_step(Step { callee: Some(symbol), ..Step::new(rule, [call]) });
        for op in callee.ops(Body::ENTRY).filter(|&op| Some(op) != callee.terminator(Body::ENTRY)) {
            let copy = copier.copy_op(op, self.body.to_mut())?;
            self.move_before(copy, call);
        }
        for (at, &original) in copier.originals.iter().enumerate() {
            self.note_made(OpId::new(first + at), Some(original));
        }
        let results: Values =
            callee.results(Body::ENTRY).iter().map(|&it| copier.get(it)).collect::<Option<_>>()?;
        self.replace(call, &results);
        Some(())
    }

    /// Records the uses of a new op, and credits the current step with it.
    fn note_made(&mut self, op: OpId, original: Option<OpId>) {
        self.uses.to_mut().add(&self.body, op);
        self.scope.note_change(op);
        let step = self.lineage.steps.len() as u32 - 1;
        self.lineage.made.push(Made {
            step,
            kind: self.body[op].kind,
            predecessor: None,
            original,
        });
    }

    /// Credits the current step with the ops that it erased besides its root, and finds the
    /// [`Made::predecessor`] of each op that it made.
    pub(crate) fn end_step(&mut self, erased: impl IntoIterator<Item = OpId>) {
        let Lineage { steps, made, input_ops, .. } = &mut self.lineage;
        let index = steps.len() - 1;
        steps[index].ops.extend(erased);
        let is_alike = |old: &Op, new: &Op| match (old.constant(), new.constant()) {
            (Some(old), Some(new)) => old.count() == new.count(),
            _ => old.kind == new.kind,
        };
        for (at, made) in
            made.iter_mut().enumerate().rev().take_while(|(_, it)| it.step as usize == index)
        {
            // A step may also erase what it made, if nothing turns out to need it.
            let new = OpId::new(*input_ops + at);
            let mut older = steps[index].ops.iter().copied().filter(|&old| old < new);
            made.predecessor = older.find(|&old| is_alike(&self.body[old], &self.body[new]));
        }
    }

    /// Makes the users of `op` use `values`, and erases it.
    pub fn replace(&mut self, op: OpId, values: &[Value]) {
        for (old, &new) in self.body[op].results.clone().into_iter().zip(values) {
            self.replace_uses(old, new);
        }
        self.erase(op);
    }

    pub fn replace_uses(&mut self, old: Value, new: Value) {
        if matches!(self.scope, Scope::Seams { .. }) && self.constant(old).is_none() {
            self.uses.users(old).iter().for_each(|&user| self.scope.note_change(user));
        }
        self.uses.to_mut().replace_uses(self.body.to_mut(), old, new);
    }

    /// Erases `op` with its regions. Nothing may use its results.
    pub fn erase(&mut self, op: OpId) {
        for id in self.nested_ops(op).into_iter().chain([op]) {
            if !self.body[id].kind.is(Traits::CONSTANT) {
                self.scope.note_change(id);
            }
            self.uses.to_mut().remove(id, &self.body[id]);
            self.body.to_mut().unlink(id);
        }
    }

    /// The ops in the regions of `op`.
    pub fn nested_ops(&self, op: OpId) -> Vec<OpId> {
        self.body[op].regions.iter().flat_map(|&region| self.body.walk(region)).collect()
    }

    /// Erases `op` if nothing needs it.
    pub fn erase_if_dead(&mut self, op: OpId) -> bool {
        let is_inert = |id: OpId| self.body[id].is_pure() || self.is_terminator(id);
        let is_dead = self.is_live(op)
            && self.body[op].results.iter().all(|&result| self.uses.users(result).is_empty())
            && self.body[op].is_pure()
            && self.nested_ops(op).into_iter().all(is_inert);
        if is_dead {
            self.erase(op);
        }
        is_dead
    }

    fn is_terminator(&self, op: OpId) -> bool {
        self.body.block_of(op).is_some_and(|block: BlockId| self.body.terminator(block) == Some(op))
    }

    pub fn erase_dead_ops(&mut self) {
        for op in self.body.walk(Body::ENTRY).into_iter().rev() {
            self.erase_if_dead(op);
        }
    }
}
