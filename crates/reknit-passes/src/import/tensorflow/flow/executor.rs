use reknit_ir::{OpId, tf_executor::*};
use reknit_rewrite::{Editor, Env, RuleName};

/// A `graph` of islands → their ops, in the order of the text, which honours every control token.
pub(super) const BREAK: RuleName = RuleName("break_islands");

pub(super) fn run(editor: &mut Editor<'_>, _: &dyn Env) {
    for graph in editor.ops_of(&[Graph::KIND]) {
        let region = editor.body()[graph].regions[0];
        let nodes: Vec<OpId> = editor.body().ops(region).collect();
        let is_node = |&id: &OpId| editor.body()[id].kind.dialect() == "tf_executor";
        if !nodes.iter().all(is_node) || !editor.allows(BREAK) {
            continue;
        }
        editor.begin(BREAK, [graph]);
        for node in nodes {
            let Some(&inner) = editor.body()[node].regions.first() else { continue };
            let values = editor.spill(inner, graph);
            for (result, value) in editor.body()[node].results.clone().into_iter().zip(values) {
                editor.replace_uses(result, value);
            }
        }
        let mut fetched = editor.body().results(region).to_vec();
        fetched.retain(|&it| editor.body()[it] != CONTROL);
        editor.replace(graph, &fetched);
    }
}
