use std::hash::BuildHasher;

use reknit_ir::{BlockId, Body, Op, OpId, Traits};
use reknit_rewrite::{Editor, Env, RuleName};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

/// An op that repeats an earlier one → that one.
pub(super) const MERGE: RuleName = RuleName("merge_equal_ops");

/// The ops seen so far, by a hash of all that decides their results.
type Seen = FxHashMap<u64, SmallVec<[OpId; 2]>>;

pub(super) fn run(editor: &mut Editor<'_>, _: &dyn Env) {
    if !editor.is_tidy() {
        editor.erase_dead_ops();
    }
    merge_in(editor, Body::ENTRY, &mut Vec::new());
}

/// `scopes` holds the ops of the enclosing blocks, whose results this block can use.
fn merge_in(editor: &mut Editor<'_>, block: BlockId, scopes: &mut Vec<Seen>) {
    let ops: Vec<OpId> = editor.body().ops(block).collect();
    scopes.push(Seen::with_capacity_and_hasher(ops.len(), FxBuildHasher));
    for id in ops {
        for at in 0..editor.body()[id].regions.len() {
            merge_in(editor, editor.body()[id].regions[at], scopes);
        }
        let (body, op) = (editor.body(), &editor.body()[id]);
        if !op.is_pure()
            || !op.kind.layout.states.is_empty()
            || !op.regions.is_empty()
            || op.results.is_empty()
            || editor.is_tidy() && op.constant().is_some() && !op.kind.is(Traits::STAYS_WITH_USERS)
        {
            continue;
        }
        let hash = FxBuildHasher.hash_one((op.kind, &op.operands, &op.attrs, &body[op.results[0]]));
        let mut alike = scopes.iter().filter_map(|seen| seen.get(&hash)).flatten();
        if let Some(&earlier) = alike.find(|&&it| are_equal(body, &body[it], op))
            && editor.allows(MERGE)
        {
            editor.merge(MERGE, id, earlier);
        } else if let Some(seen) = scopes.last_mut() {
            seen.entry(hash).or_default().push(id);
        }
    }
    scopes.pop();
}

fn are_equal(body: &Body, a: &Op, b: &Op) -> bool {
    (a.kind, &a.operands, &a.attrs) == (b.kind, &b.operands, &b.attrs)
        && a.results.iter().map(|&it| &body[it]).eq(b.results.iter().map(|&it| &body[it]))
}
