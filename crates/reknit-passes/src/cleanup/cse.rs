use reknit_ir::{Attrs, BlockId, Body, OpId, OpKind, Type, Values};
use reknit_rewrite::{Editor, Env, RuleName};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// An op that repeats an earlier one → that one.
pub(super) const MERGE: RuleName = RuleName("merge_equal_ops");

/// The ops seen so far, by all that decides their result.
type Seen = FxHashMap<(OpKind, Values, Attrs, SmallVec<[Type; 1]>), OpId>;

pub(super) fn run(editor: &mut Editor<'_>, _: &dyn Env) {
    editor.erase_dead_ops();
    merge_in(editor, Body::ENTRY, &mut Vec::new());
}

/// `scopes` holds the ops of the enclosing blocks, whose results this block can use.
fn merge_in(editor: &mut Editor<'_>, block: BlockId, scopes: &mut Vec<Seen>) {
    scopes.push(Seen::default());
    for id in editor.body().ops(block).collect::<Vec<_>>() {
        for region in editor.body()[id].regions.clone() {
            merge_in(editor, region, scopes);
        }
        let (body, op) = (editor.body(), &editor.body()[id]);
        if !op.is_pure()
            || !op.kind.layout.states.is_empty()
            || !op.regions.is_empty()
            || op.results.is_empty()
        {
            continue;
        }
        let types = op.results.iter().map(|&it| body[it].clone()).collect();
        let key = (op.kind, op.operands.clone(), op.attrs.clone(), types);
        if let Some(&earlier) = scopes.iter().find_map(|seen| seen.get(&key))
            && editor.allows(MERGE)
        {
            editor.merge(MERGE, id, earlier);
        } else if let Some(seen) = scopes.last_mut() {
            seen.insert(key, id);
        }
    }
    scopes.pop();
}
