use smallvec::SmallVec;

use crate::{Body, Op, OpId, Value};

/// For each value of a body, the op that defines it and the ops that use it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DefUse {
    defs: Vec<Option<OpId>>,
    /// An op appears once for each operand that is the value.
    users: Vec<SmallVec<[OpId; 4]>>,
}

impl DefUse {
    pub fn new(body: &Body) -> DefUse {
        let mut index = DefUse::default();
        index.grow(body);
        for id in (0..body.op_count()).map(OpId::new).filter(|&id| body.block_of(id).is_some()) {
            index.add(body, id);
        }
        index
    }

    /// The op that defines `value`; none for an argument.
    pub fn def(&self, value: Value) -> Option<OpId> {
        self.defs[value.index()]
    }

    pub fn users(&self, value: Value) -> &[OpId] {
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
