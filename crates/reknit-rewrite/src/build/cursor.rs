//! The [`Builder`] of the passes that work on an [`Editor`], and the edits that are made with it.

use std::cell::RefCell;

use reknit_ir::{BlockId, Constant, IntoOp, OpId, Type, Value, Values, tfl};

use crate::{Attempt, Builder, Editor, Miss, RuleName};

/// A place in a body that is being edited. Ops that are built there enter the body at once, as
/// they are, and are credited to the step that has begun.
pub struct Cursor<'e, 'a> {
    editor: RefCell<&'e mut Editor<'a>>,
    place: Place,
}

enum Place {
    Before(OpId),
    End(BlockId),
}

impl<'a> Cursor<'_, 'a> {
    pub fn editor(&mut self) -> &mut Editor<'a> {
        self.editor.get_mut()
    }
}

impl Builder for Cursor<'_, '_> {
    fn ty(&self, value: Value) -> Type {
        self.editor.borrow().body()[value].clone()
    }

    fn constant(&self, value: Value) -> Attempt<Constant> {
        self.editor.borrow().constant(value).cloned().ok_or(Miss::NoMatch)
    }

    fn build_all(&self, op: impl IntoOp, types: impl IntoIterator<Item = Type>) -> Values {
        // The iterator may ask this cursor for types, so it must end before the editor is borrowed.
        let types = Vec::from_iter(types);
        let mut editor = self.editor.borrow_mut();
        let id = match self.place {
            Place::Before(anchor) => editor.insert(anchor, op.into_op(), types),
            Place::End(block) => editor.append(block, op.into_op(), types),
        };
        editor.body()[id].results.clone()
    }
}

impl<'a> Editor<'a> {
    pub fn before(&mut self, op: OpId) -> Cursor<'_, 'a> {
        Cursor { editor: RefCell::new(self), place: Place::Before(op) }
    }

    pub fn at_end(&mut self, block: BlockId) -> Cursor<'_, 'a> {
        Cursor { editor: RefCell::new(self), place: Place::End(block) }
    }

    /// Starts a step at `op` if `rule` may fire, and gives the place before that op.
    pub fn try_begin_at(&mut self, rule: RuleName, op: OpId) -> Option<Cursor<'_, 'a>> {
        if self.try_begin(rule, [op]) { Some(self.before(op)) } else { None }
    }

    /// Builds a region that is no op's yet. `fill` gets its arguments, and gives its results.
    pub fn build_region(
        &mut self,
        arguments: Vec<Type>,
        fill: impl FnOnce(&Cursor<'_, 'a>, Values) -> Values,
    ) -> BlockId {
        let block = self.add_block(arguments);
        let arguments = self.body().arguments(block).into();
        let cursor = self.at_end(block);
        cursor.build_effect(tfl::Yield { values: fill(&cursor, arguments) });
        block
    }

    /// Ends `region` with a `tfl.yield` of what `change` makes of its results.
    pub fn change_results(
        &mut self,
        region: BlockId,
        change: impl FnOnce(&Cursor<'_, 'a>, Values) -> Values,
    ) {
        let Some(terminator) = self.body().terminator(region) else { return };
        let results = self.body()[terminator].operands.clone();
        let cursor = self.before(terminator);
        cursor.build_effect(tfl::Yield { values: change(&cursor, results) });
        self.erase(terminator);
    }

    /// Puts `new`, with results of these types, in the place of `old`. It may take over its regions.
    pub fn replace_op_as(&mut self, old: OpId, new: impl IntoOp, types: Vec<Type>) -> OpId {
        let new = self.insert(old, new.into_op(), types);
        self.hand_over_regions(old, new);
        self.replace(old, &self.body()[new].results.clone());
        new
    }

    /// Puts `new` in the place of `old`, with results of the same types.
    pub fn replace_op(&mut self, old: OpId, new: impl IntoOp) -> OpId {
        self.replace_op_as(old, new, self.body().types(&self.body()[old].results))
    }

    /// Puts `new` in the place of `old` as a step of its own, if `rule` may fire.
    pub fn try_replace_op(&mut self, rule: RuleName, old: OpId, new: impl IntoOp) -> Option<OpId> {
        if self.try_begin(rule, [old]) { Some(self.replace_op(old, new)) } else { None }
    }
}
