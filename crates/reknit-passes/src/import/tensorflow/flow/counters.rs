//! TensorFlow counts the turns of every loop, and most loops also count their own.

use reknit_ir::{Body, OpId};
use reknit_rewrite::{Editor, RuleName};

use crate::prelude::*;

/// Two values of a loop that start alike and change alike → one.
pub(super) const MERGE: RuleName = RuleName("merge_loop_values");

/// A counter's step is one op, and each level doubles the work.
const MAX_DEPTH: usize = 3;

/// The second of each pair is left without users, to be dropped with the other idle values.
pub(super) fn run(editor: &mut Editor<'_>) {
    for id in editor.ops_of(&[tfl::While::KIND]) {
        let count = editor.body()[id].operands.len();
        for later in 0..count {
            let pairs = (0..later).find_map(|earlier| twins(editor, id, earlier, later));
            if let Some(pairs) = pairs.filter(|_| editor.try_begin(MERGE, [id])) {
                pairs.into_iter().for_each(|[kept, twin]| editor.replace_uses(twin, kept));
            }
        }
    }
}

/// Where the loop holds the values at `a` and `b`, if those are equal in every turn.
fn twins(editor: &Editor<'_>, id: OpId, a: usize, b: usize) -> Option<[[Value; 2]; 3]> {
    let (body, op): (&Body, _) = (editor.body(), &editor.body()[id]);
    let pair = |values: &[Value]| Some([*values.get(a)?, *values.get(b)?]);
    let [tested, carried] = [0, 1].map(|region| pair(body.arguments(op.regions[region])));
    let pairs = [tested?, carried?, pair(&op.results)?];
    let are_twins = pairs.iter().all(|&[a, b]| body[a] == body[b])
        && are_equal(editor, pair(&op.operands)?, carried?, 0)
        && are_equal(editor, pair(body.results(op.regions[1]))?, carried?, MAX_DEPTH);
    are_twins.then_some(pairs)
}

/// Whether two values are equal, given that the `assumed` ones are.
fn are_equal(editor: &Editor<'_>, [a, b]: [Value; 2], assumed: [Value; 2], depth: usize) -> bool {
    let (body, uses) = (editor.body(), editor.uses());
    if a == b || [a, b] == assumed {
        return true;
    }
    let Some((x, y)) = uses.def(a).zip(uses.def(b)).map(|(x, y)| (&body[x], &body[y])) else {
        return false;
    };
    if let Some(constant) = editor.constant(a) {
        return body[a] == body[b] && Some(constant) == y.constant();
    }
    let is_plain = x.is_pure() && x.regions.is_empty() && x.results.len() == 1;
    let operands = || x.operands.iter().zip(&y.operands).map(|(&a, &b)| [a, b]);
    depth > 0
        && is_plain
        && (x.kind, &x.attrs, x.operands.len(), &body[a])
            == (y.kind, &y.attrs, y.operands.len(), &body[b])
        && operands().all(|pair| are_equal(editor, pair, assumed, depth - 1))
}
