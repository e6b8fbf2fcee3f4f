//! The function that is being lowered: its body so far, and the names of its values.

use std::ops::Range;

use reknit_syntax::{TextRange, Token};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::{Counted, Failure, Result, fail};
use crate::{
    Attr, Attrs, BlockId, Body, LocationId, Op, OpId, OpKind, OpSource, SlotData, Type, Value,
    stablehlo,
};

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub(super) body: Body,
    /// The name under which the function owns its slots. A private one has none until it is linked.
    pub(super) owner: SmolStr,
    pub(super) slots: Vec<SlotData>,
    pub(super) resources: FxHashMap<u32, SmolStr>,
    pub(super) ops: Vec<OpSource>,
    /// The indices of the values behind each name; none if their op failed.
    values: FxHashMap<&'a str, Option<Range<u32>>>,
    /// The names that inner regions have added to `values`, in order, so that each can drop its own.
    inner_names: Vec<&'a str>,
    /// The number of regions that are open.
    depth: usize,
    pub(super) attr_aliases: FxHashMap<&'a str, Counted<Attr>>,
    /// The ids of `mark_tensor` calls, in the order of first use.
    pub(super) marks: FxHashMap<SmolStr, usize>,
    /// Whether the op that is being read has used what its text does not tell, such as `marks`.
    pub(super) has_used_context: bool,
    /// Whether the next region is that of an entry, whose arguments a checkpoint may hold.
    pub(super) binds_arguments: bool,
    /// Those of the arguments, by their names.
    pub(super) locations: FxHashMap<&'a str, LocationId>,
    /// The positions of the arguments that became constants.
    pub(super) bound: Vec<usize>,
    pub(super) is_broken: bool,
}

/// Where the names of a region begin.
pub(super) struct RegionStart(usize);

impl<'a> Scope<'a> {
    /// Makes room for about so many ops.
    pub(super) fn reserve(&mut self, ops: usize) {
        self.values.reserve(ops);
        self.ops.reserve(ops);
    }

    pub(super) fn enter_region(&mut self) -> RegionStart {
        self.depth += 1;
        RegionStart(self.inner_names.len())
    }

    /// Forgets the names of the region. Those of the function's own go with the whole scope.
    pub(super) fn leave_region(&mut self, start: RegionStart) {
        self.depth -= 1;
        for name in self.inner_names.drain(start.0..) {
            self.values.remove(name);
        }
    }

    /// Gives `name` to the values with these indices, or to those of an op that failed.
    pub(super) fn define(&mut self, name: Token<'a>, values: Option<Range<usize>>) -> Result<()> {
        if self.depth > 1 {
            self.inner_names.push(name.text);
        }
        match self.values.insert(name.text, values.map(|it| it.start as u32..it.end as u32)) {
            None => Ok(()),
            Some(_) => fail(name.range(), format!("`{}` is defined twice", name.text)),
        }
    }

    /// The value that `%name` or `%name#index` stands for.
    pub(super) fn value(&self, token: Token<'_>) -> Result<Value> {
        let (name, index) = match token.text.bytes().position(|byte| byte == b'#') {
            Some(at) => (&token.text[..at], token.text[at + 1..].parse().ok()),
            None => (token.text, Some(0)),
        };
        let value = match self.values.get(name) {
            Some(Some(values)) => index.and_then(|index| values.clone().nth(index)),
            Some(None) => return Err(Failure(None)),
            None => None,
        };
        match value {
            Some(value) => Ok(Value::new(value as usize)),
            None => fail(token.range(), format!("`{}` is not defined", token.text)),
        }
    }

    /// Adds `op` to the end of `block`, with new results of these types.
    #[inline]
    pub(super) fn append(
        &mut self,
        block: BlockId,
        op: Op,
        results: impl IntoIterator<Item = Type>,
        source: OpSource,
    ) -> OpId {
        self.ops.push(source);
        self.body.append(block, op, results)
    }

    /// Adds the region that the short form at `range` leaves out: `kind` applied to two arguments.
    pub(super) fn implied_region(&mut self, kind: OpKind, ty: &Type, range: TextRange) -> BlockId {
        let source = OpSource { range, location: LocationId::default() };
        let block = self.body.add_block([ty.clone(), ty.clone()]);
        let apply = Op::new(kind, self.body.arguments(block).iter().copied(), Attrs::default());
        let apply = self.append(block, apply, [ty.clone()], source);
        let results = self.body[apply].results.clone();
        self.append(block, Op::plain(stablehlo::Return::KIND, results), [], source);
        block
    }
}

/// What [`Scope::implied_region`] was given for `op`, which has no other kind of region.
pub(super) fn implied<'b>(body: &'b Body, op: &Op) -> Option<(OpKind, &'b Type)> {
    let apply = &body[body.ops(*op.regions.first()?).next()?];
    Some((apply.kind, &body[apply.results[0]]))
}
