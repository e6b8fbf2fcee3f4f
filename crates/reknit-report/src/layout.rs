//! Where the boxes and arrows of a graph go.
//!
//! A layered layout takes time that grows far faster than the graph, so a large one is cut into
//! bands where few tensors are alive, and `dagre` lays each band out by itself.

use std::ops::Range;

use dagre::{EdgeLabel, LayoutOptions, NodeLabel, graph::Graph};
use rayon::prelude::*;

pub(crate) const NODE_HEIGHT: f64 = 38.0;
const GAP: f64 = 22.0;
/// How many nodes a band may have.
const BAND: Range<usize> = 40..120;

pub(crate) type Point = [f64; 2];

pub(crate) struct Node {
    pub(crate) width: f64,
    /// The earlier nodes that it uses, each once.
    pub(crate) inputs: Vec<usize>,
}

pub(crate) struct Placed {
    pub(crate) centre: Point,
    /// The way from each input. One from another band is empty.
    pub(crate) routes: Vec<Vec<Point>>,
}

/// The bands are stacked, each centred on x = 0.
pub(crate) fn place(nodes: &[Node]) -> Vec<Placed> {
    let bands: Vec<_> = bands(nodes).into_par_iter().map(|band| place_band(nodes, band)).collect();
    let (mut all, mut top) = (Vec::new(), 0.0);
    for mut band in bands {
        let xs = || band.iter().map(|node| node.centre[0]);
        let middle = (xs().fold(f64::MAX, f64::min) + xs().fold(f64::MIN, f64::max)) / 2.0;
        let bottom = band.iter().map(|node| node.centre[1]).fold(0.0, f64::max);
        for Placed { centre, routes } in &mut band {
            for [x, y] in routes.iter_mut().flatten().chain([centre]) {
                (*x, *y) = ((*x - middle).round(), (*y + top).round());
            }
        }
        top += bottom + NODE_HEIGHT / 2.0 + 2.0 * GAP;
        all.append(&mut band);
    }
    all
}

fn bands(nodes: &[Node]) -> Vec<Range<usize>> {
    let mut last_user: Vec<usize> = (0..nodes.len()).collect();
    for (user, node) in nodes.iter().enumerate() {
        node.inputs.iter().for_each(|&input| last_user[input] = user);
    }
    let mut dying = vec![0; nodes.len()];
    last_user.iter().for_each(|&user| dying[user] += 1);
    let alive = dying.iter().scan(0, |alive: &mut usize, dead| {
        *alive = *alive + 1 - dead;
        Some(*alive)
    });
    let alive_after: Vec<usize> = alive.collect();
    let (mut bands, mut start) = (Vec::new(), 0);
    while start < nodes.len() {
        let end = match nodes.len() - start {
            rest if rest <= BAND.end => nodes.len(),
            _ => BAND
                .rev()
                .map(|it| start + it)
                .min_by_key(|end| alive_after[end - 1])
                .unwrap_or(nodes.len()),
        };
        bands.push(start..end);
        start = end;
    }
    bands
}

fn place_band(nodes: &[Node], band: Range<usize>) -> Vec<Placed> {
    let mut graph = Graph::new();
    for at in band.clone() {
        let label =
            NodeLabel { width: nodes[at].width, height: NODE_HEIGHT, ..NodeLabel::default() };
        graph.set_node(at.to_string(), Some(label));
        for input in nodes[at].inputs.iter().filter(|it| band.contains(it)) {
            graph.set_edge(input.to_string(), at.to_string(), Some(EdgeLabel::default()), None);
        }
    }
    let options = LayoutOptions {
        nodesep: GAP,
        ranksep: GAP,
        edgesep: GAP / 2.0,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));
    let placed = |at: usize| {
        let (name, label) = (at.to_string(), graph.node(&at.to_string()));
        let route = |input: &usize| {
            let points = graph.edge(&input.to_string(), &name, None).map(|edge| &edge.points);
            points.into_iter().flatten().map(|point| [point.x, point.y]).collect()
        };
        Placed {
            centre: label.and_then(|it| Some([it.x?, it.y?])).unwrap_or_default(),
            routes: nodes[at].inputs.iter().map(route).collect(),
        }
    };
    band.map(placed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrows_point_down_and_boxes_keep_apart_across_bands() {
        let inputs =
            |at: usize| [1, 7].iter().filter_map(|back| at.checked_sub(back + at % 2)).collect();
        let nodes: Vec<_> = (0..300).map(|at| Node { width: 100.0, inputs: inputs(at) }).collect();
        assert!(bands(&nodes).len() > 2);
        let centres: Vec<_> = place(&nodes).iter().map(|node| node.centre).collect();
        for (at, [x, y]) in centres.iter().enumerate() {
            assert!(nodes[at].inputs.iter().all(|&input| centres[input][1] < *y));
            assert!(
                centres[..at]
                    .iter()
                    .all(|it| (it[0] - x).abs() > 100.0 || (it[1] - y).abs() > NODE_HEIGHT)
            );
        }
    }
}
