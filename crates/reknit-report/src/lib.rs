//! The page that `explain --html` writes: one file, which loads nothing else.
//!
//! All that comes from the model reaches the page as JSON, and its script shows that only as text.

mod layout;

use reknit_compiler::{Graph, GraphNode, Remark, Role};
use reknit_ide::wording;
use serde_json::{Value, json};

use crate::layout::{NODE_HEIGHT, Node, Placed};

/// The width of a character of the script's font, and the room around a label.
const LETTER: f64 = 7.3;
const PADDING: f64 = 20.0;
const MAX_LABEL: usize = 32;

/// The page for the model `name`. `summary` is one line on it, and `notes` its errors and warnings.
pub fn page(name: &str, summary: &str, notes: &[String], graph: &Graph) -> String {
    let labels: Vec<_> = graph.nodes.iter().map(label).collect();
    let sized = |(node, label): (&GraphNode, &[String; 2])| Node {
        width: (label.iter().map(|it| it.chars().count()).max().unwrap_or(0) as f64 * LETTER
            + PADDING)
            .round(),
        inputs: node.inputs.clone(),
    };
    let boxes: Vec<_> = graph.nodes.iter().zip(&labels).map(sized).collect();
    let nodes = layout::place(&boxes).into_iter().enumerate().map(|(at, Placed { centre, routes })| {
        let node = &graph.nodes[at];
        json!({
            "label": labels[at],
            "centre": centre.map(|it| it as i64),
            "width": boxes[at].width as i64,
            "inputs": node.inputs,
            "routes": routes.iter().map(|route| route.iter().map(|it| it.map(|it| it as i64)).collect()).collect::<Vec<Vec<_>>>(),
            "isOp": node.op().is_some(),
            "type": node.ty(),
            "layer": node.layer,
            "bytes": node.weight_bytes,
            "multiplyAdds": node.op().map_or(0, |op| op.multiply_adds),
            "error": node.op().and_then(|op| op.error),
            "lines": node.lines,
            "origin": node.origin.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "rules": node.rules,
            "slow": node.slow,
            "blocked": node.blocked.iter().map(blocked).collect::<Vec<_>>(),
        })
    });
    let nodes: Vec<_> = nodes.collect();
    let data = json!({"name": name, "summary": summary, "notes": notes, "height": NODE_HEIGHT, "nodes": nodes});
    // Without a `<`, nothing in the data can end its element.
    let data = data.to_string().replace('<', "\\u003c");
    format!(
        include_str!("../page/page.html"),
        style = include_str!("../page/page.css"),
        script = include_str!("../page/page.js"),
        data = data,
    )
}

fn blocked(remark: &Remark) -> Value {
    json!({"rule": remark.rule, "reason": remark.blocked})
}

/// The two lines in a box.
fn label(node: &GraphNode) -> [String; 2] {
    let name = match &node.role {
        Role::Op(op) => wording::op_name(op).replace("tfl.", ""),
        Role::Input(_) => format!("input {}", node.layer),
        Role::Output(_) => format!("output {}", node.layer),
    };
    let ty = node.ty().replace("tensor<", "").replace("!quant.uniform<", "q");
    let ty = ty.split([':', '>', '<']).next().unwrap_or_default().replace('x', "×");
    [name, ty].map(|text| match text.char_indices().nth(MAX_LABEL) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    })
}
