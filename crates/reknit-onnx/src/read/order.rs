//! The order in which nodes are read. ONNX demands that each follows those that it uses, but ONNX Runtime
//! does not, and its own tools write files that are not sorted.

use rustc_hash::FxHashMap;

use super::proto::Node;

/// Each node after those that it uses, and else in the order of the file. In a cycle, some node comes too early.
pub(super) fn sorted(nodes: &[Node]) -> Vec<&Node> {
    let outputs = nodes
        .iter()
        .enumerate()
        .flat_map(|(at, node)| node.outputs.iter().map(move |name| (name.as_str(), at)));
    let makers: FxHashMap<&str, usize> = outputs.filter(|(name, _)| !name.is_empty()).collect();
    let (mut order, mut is_reached) = (Vec::with_capacity(nodes.len()), vec![false; nodes.len()]);
    // A node is on the stack once to be looked at, and then again to be placed.
    let mut stack: Vec<(usize, bool)> = (0..nodes.len()).rev().map(|at| (at, false)).collect();
    while let Some((at, is_ready)) = stack.pop() {
        if is_ready {
            order.push(&nodes[at]);
        } else if !std::mem::replace(&mut is_reached[at], true) {
            stack.push((at, true));
            for_each_use(&nodes[at], &mut |name| {
                stack.extend(
                    makers
                        .get(name)
                        .filter(|&&maker| !is_reached[maker])
                        .map(|&maker| (maker, false)),
                );
            });
        }
    }
    order
}

/// Visits the names that `node` uses, in its graphs too.
fn for_each_use(node: &Node, visit: &mut dyn FnMut(&str)) {
    node.inputs.iter().for_each(|name| visit(name));
    for graph in node.attributes.iter().filter_map(|attribute| attribute.graph.as_ref()) {
        graph.nodes.iter().for_each(|inner| for_each_use(inner, visit));
        graph.outputs.iter().for_each(|output| visit(&output.name));
    }
}
