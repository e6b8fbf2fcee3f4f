use reknit_ir::OpId;

/// Some ops of one body, which may grow.
#[derive(Debug, Clone, Default)]
pub(crate) struct OpSet {
    has: Vec<bool>,
}

impl OpSet {
    /// Tells whether `op` is new to the set.
    pub(crate) fn insert(&mut self, op: OpId) -> bool {
        if self.has.len() <= op.index() {
            self.has.resize((op.index() + 1).next_power_of_two(), false);
        }
        !std::mem::replace(&mut self.has[op.index()], true)
    }

    pub(crate) fn remove(&mut self, op: OpId) {
        self.has.get_mut(op.index()).into_iter().for_each(|has| *has = false);
    }

    pub(crate) fn contains(&self, op: OpId) -> bool {
        self.has.get(op.index()) == Some(&true)
    }

    pub(crate) fn len(&self) -> usize {
        self.has.iter().filter(|&&has| has).count()
    }
}

impl FromIterator<OpId> for OpSet {
    fn from_iter<I: IntoIterator<Item = OpId>>(ops: I) -> OpSet {
        let mut set = OpSet::default();
        ops.into_iter().for_each(|op| _ = set.insert(op));
        set
    }
}
