use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use smallvec::SmallVec;

use crate::{Body, Op, OpId, Value};

/// For each value of a body, the op that defines it and the ops that use it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DefUse {
    defs: Vec<Option<OpId>>,
    /// An op appears once for each operand that is the value.
    users: Vec<SmallVec<[OpId; 4]>>,
    border: Option<Border>,
}

/// The edge of a body that is only a part of its function. The ops that define its arguments lie beyond
/// that edge, and so do some users of its arguments and results.
#[derive(Debug, Clone)]
struct Border {
    /// The number of the body's arguments, which are its first values.
    arguments: usize,
    terminator: OpId,
    was_reached: Arc<AtomicBool>,
}

impl PartialEq for Border {
    fn eq(&self, other: &Border) -> bool {
        (self.arguments, self.terminator) == (other.arguments, other.terminator)
    }
}

impl Eq for Border {}

impl DefUse {
    pub fn new(body: &Body) -> DefUse {
        let mut index = DefUse::default();
        index.grow(body);
        for id in (0..body.op_count()).map(OpId::new).filter(|&id| body.block_of(id).is_some()) {
            index.add(body, id);
        }
        index
    }

    /// The index of a body that is a part of a function. It notes each question to which the whole
    /// function might give another answer: see [`DefUse::take_reached_border`].
    pub fn of_part(body: &Body) -> DefUse {
        let border = Border {
            arguments: body.arguments(Body::ENTRY).len(),
            terminator: body.terminator(Body::ENTRY).expect("a function has a terminator"),
            was_reached: Arc::default(),
        };
        DefUse { border: Some(border), ..DefUse::new(body) }
    }

    /// Whether an answer since the last call may have left out ops of other parts.
    pub fn take_reached_border(&self) -> bool {
        self.border.as_ref().is_some_and(|it| it.was_reached.swap(false, Ordering::Relaxed))
    }

    /// Whether ops in other parts of the function may use `value`.
    pub fn has_unseen_users(&self, value: Value) -> bool {
        self.border.as_ref().is_some_and(|border| {
            value.index() < border.arguments
                || self.users[value.index()].contains(&border.terminator)
        })
    }

    /// Indexes `body` anew, after a change that went past this index.
    pub fn refresh(&mut self, body: &Body) {
        *self = DefUse { border: self.border.take(), ..DefUse::new(body) };
    }

    /// The op that defines `value`; none for an argument.
    pub fn def(&self, value: Value) -> Option<OpId> {
        if let Some(border) = &self.border
            && value.index() < border.arguments
        {
            border.was_reached.store(true, Ordering::Relaxed);
        }
        self.defs[value.index()]
    }

    pub fn users(&self, value: Value) -> &[OpId] {
        if let Some(border) = &self.border
            && self.has_unseen_users(value)
        {
            border.was_reached.store(true, Ordering::Relaxed);
        }
        &self.users[value.index()]
    }

    fn grow(&mut self, body: &Body) {
        self.defs.resize(body.value_count(), None);
        self.users.resize(body.value_count(), SmallVec::new());
    }

    /// Takes note of an op that was added to `body`.
    pub fn add(&mut self, body: &Body, id: OpId) {
        self.grow(body);
        body[id].results.iter().for_each(|value| self.defs[value.index()] = Some(id));
        body[id].operands.iter().for_each(|value| self.users[value.index()].push(id));
    }

    /// Forgets the uses of an op that is being removed.
    pub fn remove(&mut self, id: OpId, op: &Op) {
        for operand in &op.operands {
            let users = &mut self.users[operand.index()];
            // A shared constant has many users, and the one that goes is mostly near either end.
            let mut ends = (0..users.len()).flat_map(|at| [at, users.len() - 1 - at]);
            if let Some(at) = ends.find(|&at| users[at] == id) {
                users.swap_remove(at);
            }
        }
    }

    /// Makes every user of `old` use `new`, in `body` and here.
    pub fn replace_uses(&mut self, body: &mut Body, old: Value, new: Value) {
        self.grow(body);
        let users = std::mem::take(&mut self.users[old.index()]);
        for &user in &users {
            body.operands_mut(user).iter_mut().filter(|it| **it == old).for_each(|it| *it = new);
        }
        self.users[new.index()].extend(users);
    }
}
