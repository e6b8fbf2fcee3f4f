//! Copies of a definition's body, or of a loop's, each op with its trail.

use std::sync::Arc;

use reknit_ir::{BlockId, Body, OpId, Value, Values, tfr::Definition};
use reknit_rewrite::Editor;
use rustc_hash::FxHashMap;

use crate::walk::{Trail, Walk};

impl Walk<'_, '_> {
    /// Copies the ops of `block` before `anchor`, and gives what they yield. The block is one of a
    /// definition, or else of this function.
    pub(crate) fn splice(
        &mut self,
        (from, block): (Option<&Arc<Definition>>, BlockId),
        arguments: &[Value],
        anchor: OpId,
    ) -> Values {
        let mut copy = Splice { from, anchor, values: FxHashMap::default() };
        self.copy_block(&mut copy, block, arguments, None);
        copy.all(copy.source(self.editor).results(block))
    }

    fn copy_block(
        &mut self,
        copy: &mut Splice<'_>,
        block: BlockId,
        arguments: &[Value],
        to: Option<BlockId>,
    ) {
        let source = copy.source(self.editor);
        copy.values.extend(source.arguments(block).iter().copied().zip(arguments.iter().copied()));
        let is_kept = |&op: &OpId| to.is_some() || Some(op) != source.terminator(block);
        for id in source.ops(block).filter(is_kept).collect::<Vec<_>>() {
            let mut op = copy.source(self.editor)[id].clone();
            op.operands = copy.all(&op.operands);
            for region in &mut op.regions {
                let source = copy.source(self.editor);
                let new = self.editor.add_block(source.types(source.arguments(*region)));
                let arguments = self.editor.body().arguments(new).to_vec();
                self.copy_block(copy, std::mem::replace(region, new), &arguments, Some(new));
            }
            let (results, types) =
                (op.results.clone(), copy.source(self.editor).types(&op.results));
            let new = match to {
                Some(to) => self.editor.append(to, op, types),
                None => self.editor.insert(copy.anchor, op, types),
            };
            copy.values.extend(results.into_iter().zip(self.editor.body()[new].results.clone()));
            let call = self.trail(copy.anchor);
            let inlined = |definition: &Arc<Definition>| Trail {
                depth: call.depth + 1,
                site: Some((definition.clone(), id)),
                ..call
            };
            self.trails.insert(new, copy.from.map_or_else(|| self.trail(id), inlined));
        }
    }
}

struct Splice<'d> {
    from: Option<&'d Arc<Definition>>,
    anchor: OpId,
    values: FxHashMap<Value, Value>,
}

impl<'d> Splice<'d> {
    fn source<'b>(&self, editor: &'b Editor<'_>) -> &'b Body
    where
        'd: 'b,
    {
        self.from.and_then(|it| it.body.as_deref()).unwrap_or(editor.body())
    }

    /// A value from outside the block stands for itself.
    fn all(&self, old: &[Value]) -> Values {
        old.iter().map(|it| *self.values.get(it).unwrap_or(it)).collect()
    }
}
