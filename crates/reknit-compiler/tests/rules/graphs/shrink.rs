//! Cuts a graph down to one that still has its fault.

use super::graph::{Graph, Value};

/// A graph for which `is_faulty` holds, and does not for any that is one cut smaller.
pub(super) fn shrink(mut graph: Graph, is_faulty: impl Fn(&Graph) -> bool) -> Graph {
    let size = |it: &Graph| (it.statements.len(), it.outputs.len());
    loop {
        let mut smaller: Vec<Graph> = cuts(&graph).into_iter().map(Graph::pruned).collect();
        smaller.retain(|it| size(it) < size(&graph));
        smaller.sort_by_key(size);
        match smaller.into_iter().find(&is_faulty) {
            Some(next) => graph = next,
            None => return graph,
        }
    }
}

fn cuts(graph: &Graph) -> Vec<Graph> {
    let mut cuts = Vec::new();
    for at in (0..graph.outputs.len()).filter(|_| graph.outputs.len() > 1) {
        let mut cut = graph.clone();
        cut.outputs.remove(at);
        cuts.push(cut);
    }
    let mut earlier: Vec<&Value> = graph.arguments.iter().collect();
    for (at, statement) in graph.statements.iter().enumerate() {
        // Constants are often sizes or axes, for which an input would be no valid operand.
        let is_computed = earlier.iter().any(|it| statement.uses(it));
        if is_computed && !is_part_of_shape(graph, at) {
            cuts.push(Graph { outputs: statement.results.clone(), ..graph.clone() });
            let mut from_inputs = graph.clone();
            from_inputs.arguments.extend(from_inputs.statements.remove(at).results);
            cuts.push(from_inputs);
            for result in &statement.results {
                let operands =
                    earlier.iter().filter(|it| it.ty() == result.ty() && statement.uses(it));
                cuts.extend(operands.map(|operand| bypassed(graph, at, result, operand)));
            }
        }
        earlier.extend(&statement.results);
    }
    cuts
}

/// Whether the statement is one of those that list the sizes of a dynamic shape.
fn is_part_of_shape(graph: &Graph, at: usize) -> bool {
    let statement = &graph.statements[at];
    let feeds =
        |&before: &usize| graph.statements[before].results.iter().any(|it| statement.uses(it));
    let lists_sizes =
        ["stablehlo.reshape", "stablehlo.concatenate"].iter().any(|it| statement.text.contains(it));
    statement.text.contains("get_dimension_size")
        || lists_sizes && (0..at).filter(feeds).any(|before| is_part_of_shape(graph, before))
}

/// The graph in which all that used `result`, of the statement `at`, uses `operand`.
fn bypassed(graph: &Graph, at: usize, result: &Value, operand: &Value) -> Graph {
    let mut graph = graph.clone();
    for later in &mut graph.statements[at + 1..] {
        later.text = later.text.replace(&result.to_string(), &operand.to_string());
    }
    for output in graph.outputs.iter_mut().filter(|it| *it == result) {
        *output = operand.clone();
    }
    graph
}
