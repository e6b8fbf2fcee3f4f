//! The page that `explain --html` writes: one file, which loads nothing else.
//!
//! All that comes from the model reaches the page as JSON, and its script shows that only as text.

mod folds;
mod layout;

use reknit_compiler::{Graph, GraphNode, Remark, Role};
use reknit_ide::wording;
use serde_json::{Value, json};

use crate::{
    folds::Fold,
    layout::{NODE_HEIGHT, Node, Placed},
};

/// The width of a character of the script's font, and the room around a label.
const LETTER: f64 = 7.3;
const PADDING: f64 = 20.0;
const MAX_LABEL: usize = 32;

/// The page for the model `name`. `summary` is one line on it, and `notes` its errors and warnings.
pub fn page(name: &str, summary: &str, notes: &[String], graph: &Graph) -> String {
    let labels: Vec<_> = graph.nodes.iter().map(label).collect();
    let whole = (graph.nodes.iter().zip(&labels).zip(0..))
        .map(|((node, label), first)| Shown {
            label: label.clone(),
            inputs: node.inputs.clone(),
            first,
            is_fold: false,
        })
        .collect();
    let folds = folds::find(&labels);
    let folded = if folds.is_empty() { Vec::new() } else { folded(graph, &labels, &folds) };
    let (whole, folded) = rayon::join(|| drawing(whole), || drawing(folded));
    let data = json!({
        "name": name,
        "summary": summary,
        "notes": notes,
        "height": NODE_HEIGHT,
        "nodes": graph.nodes.iter().map(facts).collect::<Vec<_>>(),
        "whole": whole,
        "folded": folded,
    });
    // Without a `<`, nothing in the data can end its element.
    let data = data.to_string().replace('<', "\\u003c");
    format!(
        include_str!("../page/page.html"),
        style = include_str!("../page/page.css"),
        script = include_str!("../page/page.js"),
        data = data,
    )
}

/// A box in a drawing of the graph.
struct Shown {
    label: [String; 2],
    /// The earlier boxes that it uses, each once.
    inputs: Vec<usize>,
    /// The node that it is, or the first of those that it folds.
    first: usize,
    is_fold: bool,
}

/// The graph with one box in the place of each fold.
fn folded(graph: &Graph, labels: &[[String; 2]], folds: &[Fold]) -> Vec<Shown> {
    let (mut shown, mut box_of, mut folds) = (Vec::new(), Vec::new(), folds.iter().peekable());
    while box_of.len() < graph.nodes.len() {
        let first = box_of.len();
        let fold = folds.next_if(|fold| fold.nodes.start == first);
        let nodes = fold.map_or(first..first + 1, |fold| fold.nodes.clone());
        let used = graph.nodes[nodes.clone()].iter().flat_map(|node| &node.inputs);
        let mut inputs: Vec<usize> = used.filter_map(|&input| box_of.get(input).copied()).collect();
        inputs.sort_unstable();
        inputs.dedup();
        let label = match fold {
            Some(Fold { period, .. }) => {
                [format!("the {period} ops above"), format!("repeated {}×", nodes.len() / period)]
            }
            None => labels[first].clone(),
        };
        box_of.resize(nodes.end, shown.len());
        shown.push(Shown { label, inputs, first, is_fold: fold.is_some() });
    }
    shown
}

fn drawing(shown: Vec<Shown>) -> Vec<Value> {
    let sized = |Shown { label, inputs, .. }: &Shown| {
        let letters = label.iter().map(|line| line.chars().count()).max().unwrap_or(0);
        Node { width: (letters as f64 * LETTER + PADDING).round(), inputs: inputs.clone() }
    };
    let boxes: Vec<_> = shown.iter().map(sized).collect();
    let whole_pixels = |point: &[f64; 2]| point.map(|it| it as i64);
    let drawn = |((shown, sized), Placed { centre, routes }): ((&Shown, &Node), Placed)| {
        let routes: Vec<Vec<_>> =
            routes.iter().map(|route| route.iter().map(whole_pixels).collect()).collect();
        json!({
            "label": shown.label,
            "first": shown.first,
            "isFold": shown.is_fold,
            "inputs": shown.inputs,
            "centre": whole_pixels(&centre),
            "width": sized.width as i64,
            "routes": routes,
        })
    };
    shown.iter().zip(&boxes).zip(layout::place(&boxes)).map(drawn).collect()
}

/// All that the page tells of a node.
fn facts(node: &GraphNode) -> Value {
    json!({
        "isOp": node.op().is_some(),
        "type": node.ty(),
        "layer": short_path(&node.layer),
        "bytes": node.weight_bytes,
        "multiplyAdds": node.op().map_or(0, |op| op.multiply_adds),
        "error": node.op().and_then(|op| op.error),
        "lines": node.lines,
        "origin": node.origin.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "rules": node.rules,
        "slow": node.slow,
        "blocked": node.blocked.iter().map(blocked).collect::<Vec<_>>(),
    })
}

/// A layer's name without the packages of its classes, which litert-torch spells out, as in
/// `timm.models.resnet.ResNet/torch.nn.modules.conv.Conv2d_conv1`.
fn short_path(layer: &str) -> String {
    fn class(level: &str) -> Option<&str> {
        Some(level.rsplit_once('.')?.1).filter(|last| last.starts_with(char::is_uppercase))
    }
    let classes: Option<Vec<_>> = layer.split('/').map(class).collect();
    classes
        .filter(|classes| classes.len() > 1)
        .map_or(layer.to_owned(), |classes| classes.join("/"))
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

#[test]
fn only_classes_lose_their_packages() {
    assert_eq!(short_path("__main__.Net/torch.nn.Conv2d_0"), "Net/Conv2d_0");
    assert_eq!(short_path("/encoder/layer.0/MatMul"), "/encoder/layer.0/MatMul");
}
