use reknit_ir::{Body, cost};
use reknit_rewrite::{Action, Editor, Env, Pass, RuleName};

pub(crate) static COUNT_ARITHMETIC: Pass = Pass {
    name: "tfl-get-arithmetic-count",
    summary: "Notes on each op how many operations it takes, or −1 if its shapes are dynamic.",
    action: Action::Custom(note_counts),
    steps: &[NOTE],
    ..Pass::PLAIN
};

/// An op → the same op, with its count of arithmetic as an attribute.
const NOTE: RuleName = RuleName("note_arithmetic_count");

fn note_counts(editor: &mut Editor<'_>, _: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        let (body, op) = (editor.body(), &editor.body()[id]);
        let count = match cost::operations(body, op) {
            cost::Operations::Uncounted => continue,
            cost::Operations::Dynamic => -1,
            cost::Operations::Known(count) => i64::try_from(count).unwrap_or(i64::MAX),
        };
        editor.try_replace_op(NOTE, id, op.with_attr("_arithmetic_count", count));
    }
}
