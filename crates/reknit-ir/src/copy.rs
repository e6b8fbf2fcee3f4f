use rustc_hash::FxHashMap;

use crate::{BlockId, Body, Op, OpId, Value};

/// Copies ops from one body into another, as inlining and outlining do.
pub struct Copier<'a> {
    from: &'a Body,
    values: FxHashMap<Value, Value>,
    /// The original of each op that was added, in the order of their new ids.
    pub originals: Vec<OpId>,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Body) -> Copier<'a> {
        Copier { from, values: FxHashMap::default(), originals: Vec::new() }
    }

    /// Makes copies use `new` wherever the originals use `old`.
    pub fn bind(&mut self, old: &[Value], new: &[Value]) {
        self.values.extend(old.iter().copied().zip(new.iter().copied()));
    }

    /// What stands for `old` among the copies, if it was bound or its op was copied.
    pub fn get(&self, old: Value) -> Option<Value> {
        self.values.get(&old).copied()
    }

    /// Adds a copy of `op` to `to`, in no block yet. Fails if an operand has no counterpart.
    pub fn copy_op(&mut self, op: OpId, to: &mut Body) -> Option<OpId> {
        let old = &self.from[op];
        let new = Op {
            kind: old.kind,
            attrs: old.attrs.clone(),
            operands: old.operands.iter().map(|&value| self.get(value)).collect::<Option<_>>()?,
            regions: old
                .regions
                .iter()
                .map(|&it| self.copy_block(it, to))
                .collect::<Option<_>>()?,
            results: old.results.iter().map(|&it| to.add_value(self.from[it].clone())).collect(),
        };
        self.bind(&old.results, &new.results);
        self.originals.push(op);
        Some(to.add_op(new))
    }

    pub fn copy_block(&mut self, block: BlockId, to: &mut Body) -> Option<BlockId> {
        let from = self.from;
        let new_block = to.add_block(from.types(from.arguments(block)));
        self.bind(from.arguments(block), to.arguments(new_block));
        for op in from.ops(block) {
            let copy = self.copy_op(op, to)?;
            to.link(copy, new_block, None);
        }
        Some(new_block)
    }
}
