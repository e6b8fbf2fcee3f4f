//! The code of one function: arenas of ops, blocks and values.

use std::ops::Index;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::{Attr, Attrs, Constant, OpKind, OpView, Slot, Symbol, Traits, Type};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            pub const fn new(index: usize) -> $name {
                $name(index as u32)
            }

            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    OpId,
    /// A block, and so a region: every region has exactly one.
    BlockId,
    /// An op's result, or a block's argument.
    Value,
}

pub type Values = SmallVec<[Value; 4]>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Op {
    pub kind: OpKind,
    pub operands: Values,
    pub results: Values,
    pub attrs: Attrs,
    pub regions: SmallVec<[BlockId; 2]>,
}

impl Op {
    /// An op that has no results and no regions yet.
    pub fn new(kind: OpKind, operands: impl IntoIterator<Item = Value>, attrs: Attrs) -> Op {
        let operands = operands.into_iter().collect();
        Op { kind, operands, results: Values::new(), attrs, regions: SmallVec::new() }
    }

    /// An op without attributes.
    pub fn plain(kind: OpKind, operands: impl IntoIterator<Item = Value>) -> Op {
        Op::new(kind, operands, Attrs::default())
    }

    pub fn view<V: OpView>(&self) -> Option<V> {
        if V::accepts(self.kind) { V::from_op(self) } else { None }
    }

    /// The value of a constant op, in any dialect.
    pub fn constant(&self) -> Option<&Constant> {
        match self.kind.is(Traits::CONSTANT).then(|| self.attrs.get("value"))?? {
            Attr::Elements(constant) => Some(constant),
            _ => None,
        }
    }

    /// Whether the op does nothing but compute its results.
    pub fn is_pure(&self) -> bool {
        self.kind.is(Traits::PURE) && self.attrs.get("has_side_effect") != Some(&Attr::Bool(true))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Link {
    block: BlockId,
    previous: Option<OpId>,
    next: Option<OpId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Block {
    arguments: Values,
    first: Option<OpId>,
    last: Option<OpId>,
}

/// Ops keep their ids while a body is edited; [`Body::compacted`] then numbers them afresh, so
/// that two bodies with the same code are equal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Body {
    ops: Vec<Op>,
    /// Where each op is; `None` once it is unlinked.
    links: Vec<Option<Link>>,
    blocks: Vec<Block>,
    types: Vec<Type>,
}

impl Index<OpId> for Body {
    type Output = Op;

    fn index(&self, op: OpId) -> &Op {
        &self.ops[op.index()]
    }
}

impl Index<Value> for Body {
    type Output = Type;

    fn index(&self, value: Value) -> &Type {
        &self.types[value.index()]
    }
}

impl Body {
    /// The function's own block, which is the first to be added.
    pub const ENTRY: BlockId = BlockId::new(0);

    /// An empty body with room for so many ops, and as many values.
    pub fn with_capacity(ops: usize) -> Body {
        let (links, types) = (Vec::with_capacity(ops), Vec::with_capacity(ops));
        Body { ops: Vec::with_capacity(ops), links, blocks: Vec::new(), types }
    }

    /// The number of ids in use, unlinked ops included.
    pub fn op_count(&self) -> usize {
        self.ops.len()
    }

    pub fn value_count(&self) -> usize {
        self.types.len()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Takes the regions away from `op`, so that they outlive it.
    pub fn take_regions(&mut self, op: OpId, is_taken: impl Fn(BlockId) -> bool) {
        self.ops[op.index()].regions.retain(|region| !is_taken(*region));
    }

    pub fn arguments(&self, block: BlockId) -> &[Value] {
        &self.blocks[block.index()].arguments
    }

    pub fn arguments_mut(&mut self, block: BlockId) -> &mut Values {
        &mut self.blocks[block.index()].arguments
    }

    /// The values that `block`'s terminator hands back.
    pub fn results(&self, block: BlockId) -> &[Value] {
        self.terminator(block).map_or(&[], |op| &self[op].operands)
    }

    pub fn terminator(&self, block: BlockId) -> Option<OpId> {
        self.blocks[block.index()].last.filter(|&op| self[op].kind.is(Traits::TERMINATOR))
    }

    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self[value].clone()).collect()
    }

    /// The values that the regions of `op` take from around it, with repeats.
    pub fn captures(&self, op: &Op) -> Vec<Value> {
        let nested: Vec<&Op> =
            op.regions.iter().flat_map(|&it| self.walk(it)).map(|id| &self[id]).collect();
        let regions = nested.iter().chain([&op]).flat_map(|it| &it.regions);
        let arguments = regions.flat_map(|&region| self.arguments(region));
        let own: FxHashSet<&Value> =
            arguments.chain(nested.iter().flat_map(|it| &it.results)).collect();
        nested
            .iter()
            .flat_map(|it| &it.operands)
            .filter(|value| !own.contains(value))
            .copied()
            .collect()
    }

    /// The values of a pending type that `op` takes, in its regions too.
    pub fn pending_inputs(&self, op: OpId) -> impl Iterator<Item = Value> {
        let inputs = self[op].operands.iter().copied().chain(self.captures(&self[op]));
        inputs.filter(|&value| self[value].is_pending())
    }

    /// The block that holds `op`, unless it was unlinked.
    pub fn block_of(&self, op: OpId) -> Option<BlockId> {
        self.links[op.index()].map(|link| link.block)
    }

    /// The op before `op` in its block.
    pub fn previous(&self, op: OpId) -> Option<OpId> {
        self.links[op.index()]?.previous
    }

    /// The op after `op` in its block.
    pub fn next(&self, op: OpId) -> Option<OpId> {
        self.links[op.index()]?.next
    }

    pub fn ops(&self, block: BlockId) -> impl Iterator<Item = OpId> {
        std::iter::successors(self.blocks[block.index()].first, |op| self.links[op.index()]?.next)
    }

    /// The ops of `block` in order, each after the ops of its regions.
    pub fn walk(&self, block: BlockId) -> Vec<OpId> {
        fn visit(body: &Body, block: BlockId, order: &mut Vec<OpId>) {
            for op in body.ops(block) {
                body[op].regions.iter().for_each(|&region| visit(body, region, order));
                order.push(op);
            }
        }
        let mut order = Vec::with_capacity(if block == Body::ENTRY { self.op_count() } else { 0 });
        visit(self, block, &mut order);
        order
    }

    /// The op that gives `value`, without a [`crate::DefUse`]. Results are numbered as their ops
    /// are added, so this is a binary search.
    pub fn definer(&self, value: Value) -> Option<&Op> {
        let mut ops = &self.ops[..];
        while !ops.is_empty() {
            let (before, after) = ops.split_at(ops.len() / 2);
            ops = match after.iter().find(|op| !op.results.is_empty()) {
                Some(op) if op.results.contains(&value) => return Some(op),
                Some(op) if op.results[0] < value => &after[1..],
                _ => before,
            };
        }
        None
    }

    pub fn add_value(&mut self, ty: Type) -> Value {
        self.types.push(ty);
        Value::new(self.types.len() - 1)
    }

    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.types[value.index()] = ty;
    }

    pub fn add_block(&mut self, arguments: impl IntoIterator<Item = Type>) -> BlockId {
        let arguments = arguments.into_iter().map(|ty| self.add_value(ty)).collect();
        self.blocks.push(Block { arguments, first: None, last: None });
        BlockId::new(self.blocks.len() - 1)
    }

    /// Adds `op`, whose results are already values of this body, to no block yet.
    pub fn add_op(&mut self, op: Op) -> OpId {
        self.ops.push(op);
        self.links.push(None);
        OpId::new(self.ops.len() - 1)
    }

    /// Adds `op` to the end of `block`, with new results of these types.
    pub fn append(
        &mut self,
        block: BlockId,
        op: Op,
        results: impl IntoIterator<Item = Type>,
    ) -> OpId {
        let results = results.into_iter().map(|ty| self.add_value(ty)).collect();
        let id = self.add_op(Op { results, ..op });
        self.link(id, block, None);
        id
    }

    /// Puts an unlinked op into `block`, before `next` or else at the end.
    pub fn link(&mut self, op: OpId, block: BlockId, next: Option<OpId>) {
        let previous = self.backward(block, next).replace(op);
        *self.forward(block, previous) = Some(op);
        self.links[op.index()] = Some(Link { block, previous, next });
    }

    pub fn unlink(&mut self, op: OpId) {
        if let Some(Link { block, previous, next }) = self.links[op.index()].take() {
            *self.forward(block, previous) = next;
            *self.backward(block, next) = previous;
        }
    }

    /// The pointer to what follows `op`, or to the first op of `block`.
    fn forward(&mut self, block: BlockId, op: Option<OpId>) -> &mut Option<OpId> {
        let link = op.and_then(|op| self.links[op.index()].as_mut());
        link.map_or(&mut self.blocks[block.index()].first, |link| &mut link.next)
    }

    fn backward(&mut self, block: BlockId, op: Option<OpId>) -> &mut Option<OpId> {
        let link = op.and_then(|op| self.links[op.index()].as_mut());
        link.map_or(&mut self.blocks[block.index()].last, |link| &mut link.previous)
    }

    pub fn operands_mut(&mut self, op: OpId) -> &mut [Value] {
        &mut self.ops[op.index()].operands
    }

    pub fn set_attrs(&mut self, op: OpId, attrs: Attrs) {
        self.ops[op.index()].attrs = attrs;
    }

    /// Takes the `at`-th value out of a loop, whose users get the value that it started with.
    pub fn stop_carrying(&mut self, op: OpId, at: usize) {
        let Op { operands, results, regions, .. } = &mut self.ops[op.index()];
        let (start, mut copies, regions) =
            (operands.remove(at), vec![results.remove(at)], regions.clone());
        copies
            .extend(regions.iter().map(|region| self.blocks[region.index()].arguments.remove(at)));
        if let Some(terminator) = regions.last().and_then(|&step| self.terminator(step)) {
            self.ops[terminator.index()].operands.remove(at);
        }
        let operands = self.ops.iter_mut().flat_map(|op| &mut op.operands);
        operands.filter(|it| copies.contains(it)).for_each(|operand| *operand = start);
    }

    /// Drops what was unlinked, and numbers the rest in order. Also gives each op's old id.
    pub fn compacted(mut self) -> (Body, Vec<OpId>) {
        let ops = self.links.iter().flatten().count();
        let mut compaction = Compaction {
            new: Body::with_capacity(ops),
            values: vec![Value::new(0); self.value_count()],
            old_ids: Vec::with_capacity(ops),
        };
        compaction.move_block(&mut self, Body::ENTRY);
        (compaction.new, compaction.old_ids)
    }

    /// The values of constant ops, and the scales and zero points of quantized types, with repeats.
    pub fn constants(&self) -> Vec<&Constant> {
        let parameters = self
            .types
            .iter()
            .filter_map(Type::quantization)
            .flat_map(|it| [&it.scales, &it.zero_points]);
        self.ops.iter().filter_map(Op::constant).chain(parameters).collect()
    }

    /// The functions that this body refers to, in order and with repeats.
    pub fn symbols(&self) -> Vec<(OpId, Symbol)> {
        let mut symbols = Vec::new();
        for (index, op) in self.ops.iter().enumerate() {
            op.attrs.map_leaves(&mut |attr| {
                if let Attr::Symbol(symbol) = attr {
                    symbols.push((OpId::new(index), symbol.clone()));
                }
                None
            });
        }
        symbols
    }

    /// The names of the functions that its `tfl.call_once` ops run.
    pub fn called_once(&self) -> impl Iterator<Item = crate::SmolStr> {
        self.ops
            .iter()
            .filter_map(|op| Some(op.view::<crate::tfl::CallOnce>()?.session_init_function))
    }

    /// Moves each weight to the slot that `f` gives, if it gives one.
    pub fn move_slots(&mut self, f: impl Fn(&Slot) -> Option<Slot>) {
        self.map_attrs(|attr| match attr {
            Attr::Elements(constant) => constant.moved(&f).map(Attr::Elements),
            _ => None,
        });
    }

    /// Replaces each attribute, at any depth, for which `f` gives another.
    pub fn map_attrs(&mut self, mut f: impl FnMut(&Attr) -> Option<Attr>) {
        for op in &mut self.ops {
            if let Some(attrs) = op.attrs.map_leaves(&mut f) {
                op.attrs = attrs;
            }
        }
    }
}

struct Compaction {
    new: Body,
    /// The new id of each old value that has been moved.
    values: Vec<Value>,
    old_ids: Vec<OpId>,
}

impl Compaction {
    fn move_block(&mut self, old: &mut Body, block: BlockId) -> BlockId {
        let arguments = old.blocks[block.index()].arguments.clone();
        let arguments = arguments.iter().map(|&value| self.move_value(old, value)).collect();
        self.new.blocks.push(Block { arguments, first: None, last: None });
        let new_block = BlockId::new(self.new.blocks.len() - 1);
        let mut next = old.blocks[block.index()].first;
        while let Some(id) = next {
            next = old.links[id.index()].and_then(|link| link.next);
            let hollow = Op::new(old[id].kind, [], Attrs::default());
            let mut op = std::mem::replace(&mut old.ops[id.index()], hollow);
            op.operands.iter_mut().for_each(|value| *value = self.values[value.index()]);
            op.regions.iter_mut().for_each(|region| *region = self.move_block(old, *region));
            op.results.iter_mut().for_each(|value| *value = self.move_value(old, *value));
            let new_id = self.new.add_op(op);
            self.new.link(new_id, new_block, None);
            self.old_ids.push(id);
        }
        new_block
    }

    fn move_value(&mut self, old: &mut Body, value: Value) -> Value {
        let ty = std::mem::replace(&mut old.types[value.index()], Type::None);
        self.values[value.index()] = self.new.add_value(ty);
        self.values[value.index()]
    }
}
