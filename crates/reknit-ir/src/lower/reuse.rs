//! Lowering after an edit, which copies from an earlier module all that the edit cannot have changed.
//!
//! The lowerer walks the whole tree as ever, and so numbers ops, values and slots as a first lowering
//! does. But it copies an op, and does not read it, if
//!
//! - its text lies outside the [`Change`],
//! - it was [repeatable](Made::is_repeatable), and
//! - each of its operands has a *counterpart*: a value of the same type from the same text.
//!
//! The results of an op whose text is unchanged are counterparts of the earlier ones if their types are
//! equal, even if that op had to be read. So an edit spreads no further than to the users of what it changed.

use std::sync::Arc;

use reknit_syntax::{Change, Node, Parse, Skeleton, TextRange};

use super::{
    Lowerer,
    locations::LocationAliases,
    op::{FlatOp, Made},
    scope::implied,
};
use crate::{
    Attr, Attrs, BlockId, Body, Catalog, Function, Module, Op, OpId, OpSource, Slot, SlotData,
    Symbol, Value, Values, mhlo::Spelling,
};

/// A text with its tree and its module, and the notes that let a later text reuse them.
pub struct Lowered {
    skeleton: Arc<Skeleton>,
    catalog: Option<Arc<Catalog>>,
    pub parse: Parse,
    pub module: Arc<Module>,
    pub(super) notes: Notes,
}

#[derive(Default)]
pub(super) struct Notes {
    /// Where the aliases and the metadata are.
    pub(super) definitions: Vec<TextRange>,
    pub(super) location_aliases: Arc<LocationAliases>,
    /// In the order of the text.
    pub(super) ops: Vec<RepeatableOp>,
    /// The number of ops that were copied from an earlier module.
    pub(super) copied: usize,
}

#[derive(Clone, Copy)]
pub(super) struct RepeatableOp {
    /// Its whole text.
    range: TextRange,
    pub(super) function: u32,
    op: OpId,
    slot: Option<u32>,
    spelling: Spelling,
}

impl RepeatableOp {
    pub(super) fn new(range: TextRange, function: usize, made: Made) -> RepeatableOp {
        let Made { op, slot, spelling, .. } = made;
        RepeatableOp { range, function: function as u32, op, slot, spelling }
    }
}

impl Lowered {
    /// Parses and lowers a text, with the weights that a checkpoint holds. `earlier` may be that of any
    /// other text: it saves work as far as the two are alike, and changes no result.
    pub fn new(
        skeleton: Arc<Skeleton>,
        catalog: Option<Arc<Catalog>>,
        earlier: Option<&Lowered>,
    ) -> Lowered {
        let span = tracing::info_span!("parse").entered();
        let earlier = earlier.map(|it| (it, Change::between(&it.skeleton, &skeleton)));
        let parse = match &earlier {
            Some((earlier, change)) => {
                reknit_syntax::reparse(&earlier.parse, change, skeleton.text())
            }
            None => reknit_syntax::parse(skeleton.text()),
        };
        drop(span);

        let _span = tracing::info_span!("lower").entered();
        let earlier = earlier
            .filter(|(it, _)| it.is_reusable() && it.catalog == catalog && parse.errors.is_empty())
            .map(|(lowered, change)| Earlier::new(lowered, change));
        let lowerer = Lowerer { catalog: catalog.as_deref(), earlier, ..Lowerer::new(&skeleton) };
        let (module, notes) = lowerer.file(&parse);
        Lowered { skeleton, catalog, parse, module: Arc::new(module), notes }
    }

    /// Whether a later text can copy from it. Errors depend on too much to be copied.
    pub fn is_reusable(&self) -> bool {
        self.module.errors.is_empty()
    }
}

/// The module to copy from, and how far the lowerer has come in it.
pub(super) struct Earlier<'a> {
    module: &'a Module,
    notes: &'a Notes,
    change: Change,
    /// Those that the lowerer has not passed yet.
    ops: &'a [RepeatableOp],
    /// The index of the earlier function whose values `counterparts` is about.
    function: Option<u32>,
    /// For each earlier value, the one that it is now.
    counterparts: Vec<Option<Value>>,
    /// The earlier values that have one, in order.
    matched: Vec<Value>,
}

/// An op of the earlier module.
#[derive(Clone, Copy)]
pub(super) struct EarlierOp<'a> {
    function: &'a Function,
    body: &'a Body,
    note: &'a RepeatableOp,
}

impl<'a> Earlier<'a> {
    fn new(lowered: &'a Lowered, change: Change) -> Earlier<'a> {
        let Lowered { module, notes, .. } = lowered;
        let (counterparts, matched) = (Vec::new(), Vec::new());
        Earlier { module, notes, change, ops: &notes.ops, function: None, counterparts, matched }
    }

    /// Whether these aliases and metadata are the earlier ones. Any op may depend on them.
    pub(super) fn has_definitions(&self, definitions: &[TextRange]) -> bool {
        let old_ranges = definitions.iter().map(|&range| self.change.old_range(range));
        old_ranges.eq(self.notes.definitions.iter().copied().map(Some))
    }

    /// The aliases of locations, and the locations that they stand for.
    pub(super) fn locations(&self) -> (Arc<LocationAliases>, crate::Locations) {
        let aliases = self.notes.location_aliases.clone();
        let locations = self.module.locations.first(aliases.location_count);
        (aliases, locations)
    }

    /// The op that had the text of `node`. The nodes must be asked for in the order of the text.
    pub(super) fn find(&mut self, node: Node<'_>) -> Option<EarlierOp<'a>> {
        let range = self.change.old_range(node.range())?;
        let passed = self.ops.iter().take_while(|it| it.range.start() < range.start()).count();
        self.ops = &self.ops[passed..];
        let note = self.ops.first().filter(|it| it.range == range)?;
        let function = &self.module.functions[note.function as usize];
        let body = function.body.as_deref()?;
        if self.function.replace(note.function) != Some(note.function) {
            self.matched.clear();
            self.counterparts = vec![None; body.value_count()];
        }
        Some(EarlierOp { function, body, note })
    }

    /// Takes the results of `op` for the counterparts of those of `earlier`, if their types are equal.
    pub(super) fn match_results(&mut self, earlier: EarlierOp<'_>, body: &Body, op: OpId) {
        let (old_results, new_results) =
            (&earlier.body[earlier.note.op].results, &body[op].results);
        if old_results.len() != new_results.len() {
            return;
        }
        for (&old, &new) in old_results.iter().zip(new_results) {
            if earlier.body[old] == body[new] {
                self.counterparts[old.index()] = Some(new);
                self.matched.push(old);
            }
        }
    }

    /// Drops the counterparts from the index `first` on, whose names go out of scope with their region.
    pub(super) fn forget_values(&mut self, first: usize) {
        while let Some(&old) = self.matched.last()
            && self.counterparts[old.index()].is_some_and(|new| new.index() >= first)
        {
            self.counterparts[old.index()] = None;
            self.matched.pop();
        }
    }

    /// `attrs` as they were before they were linked, with functions by their names.
    fn unlinked(&self, attrs: &Attrs) -> Attrs {
        attrs.with_symbols(|symbol| match symbol {
            Symbol::Named(_) => None,
            _ => Some(Symbol::Named(self.module.function(symbol)?.header.name.clone())),
        })
    }
}

impl<'a> Lowerer<'a> {
    /// Adds a copy of `from`, whose text is that of `flat`, if its operands have counterparts.
    pub(super) fn copy(
        &mut self,
        from: EarlierOp<'a>,
        flat: FlatOp<'a>,
        block: BlockId,
    ) -> Option<Made> {
        let (earlier, EarlierOp { function, body, note }) = (self.earlier.as_ref()?, from);
        let old = &body[note.op];
        let mut operands = Values::new();
        for operand in &old.operands {
            operands.push(earlier.counterparts[operand.index()]?);
        }
        let mut op = Op { operands, ..Op::new(old.kind, [], earlier.unlinked(&old.attrs)) };
        let slot = note.slot.map(|index| self.copy_slot(function, index, &mut op.attrs));
        let range = flat.name_range();
        if let Some((kind, ty)) = implied(body, old) {
            op.regions.push(self.scope.implied_region(kind, ty, range));
        }
        let location = function.ops[note.op.index()].location;
        let types = old.results.iter().map(|&result| body[result].clone());
        let op = self.scope.append(block, op, types, OpSource { range, location });
        if !self.notes.location_aliases.covers(location) {
            self.locate(flat, op);
        }
        self.notes.copied += 1;
        Some(Made { op, spelling: note.spelling, slot, is_repeatable: true })
    }

    /// Puts the weight in the slot `index` of `from` into the next slot, and makes `attrs` refer to that.
    fn copy_slot(&mut self, from: &Function, index: u32, attrs: &mut Attrs) -> u32 {
        let mut data = from.slots[index as usize].clone();
        if let (SlotData::Payload { index, .. }, Some(earlier)) = (&mut data, &self.earlier) {
            *index = earlier.change.new_payload(*index);
        }
        let slot = self.add_slot(data);
        if let Some(name) = from.resources.get(&index) {
            self.scope.resources.insert(slot.index, name.clone());
        }
        if slot.index != index || slot.owner != from.symbol {
            let mut moved = |attr: &Attr| match attr {
                Attr::Elements(weight) => {
                    weight.moved(&|_: &Slot| Some(slot.clone())).map(Attr::Elements)
                }
                _ => None,
            };
            *attrs = attrs.map_leaves(&mut moved).expect("the op holds its weight");
        }
        slot.index
    }
}
