//! Splits nodes into two sides, so that the fewest nets have members on both.

use std::collections::VecDeque;

/// Some nodes, and perhaps members that are bound to the source's side or to the sink's.
#[derive(Default)]
pub(super) struct Net {
    pub(super) nodes: Vec<usize>,
    pub(super) has_source: bool,
    pub(super) has_sink: bool,
}

impl Net {
    /// `sides` tells which nodes are with the sink.
    pub(super) fn is_cut(&self, sides: &[bool]) -> bool {
        let has = |side: bool| self.nodes.iter().any(|&node| sides[node] == side);
        (self.has_source || has(false)) && (self.has_sink || has(true))
    }
}

/// Which nodes go with the sink. Of all the best cuts, it is the one in which the fewest do.
pub(super) fn minimum(nodes: usize, nets: &[Net]) -> Vec<bool> {
    let (source, sink) = (nodes, nodes + 1);
    let mut flow =
        Flow { outgoing: vec![Vec::new(); nodes + 2 + 2 * nets.len()], edges: Vec::new() };
    for (at, net) in nets.iter().enumerate() {
        // All that passes between the members of a net goes through its one narrow edge.
        let (entry, exit) = (nodes + 2 + 2 * at, nodes + 3 + 2 * at);
        flow.connect(entry, exit, 1);
        let bound = [net.has_source.then_some(source), net.has_sink.then_some(sink)];
        for member in net.nodes.iter().copied().chain(bound.into_iter().flatten()) {
            flow.connect(member, entry, nets.len() + 1);
            flow.connect(exit, member, nets.len() + 1);
        }
    }
    // The edges are symmetric, so a flow from the sink will do, and its last search is the answer.
    loop {
        let arrivals = flow.search(sink, source);
        if arrivals[source].is_none() {
            return arrivals[..nodes].iter().map(Option::is_some).collect();
        }
        let mut at = source;
        while let Some(edge) = arrivals[at] {
            flow.edges[edge].room -= 1;
            flow.edges[edge ^ 1].room += 1;
            at = flow.edges[edge ^ 1].to;
        }
    }
}

struct Edge {
    to: usize,
    room: usize,
}

struct Flow {
    outgoing: Vec<Vec<usize>>,
    /// Each is followed by its reverse.
    edges: Vec<Edge>,
}

impl Flow {
    fn connect(&mut self, from: usize, to: usize, room: usize) {
        for (from, to, room) in [(from, to, room), (to, from, 0)] {
            self.outgoing[from].push(self.edges.len());
            self.edges.push(Edge { to, room });
        }
    }

    /// The edge by which each vertex is first reached from `start`, until `goal` is.
    fn search(&self, start: usize, goal: usize) -> Vec<Option<usize>> {
        let (mut arrivals, mut queue) = (vec![None; self.outgoing.len()], VecDeque::from([start]));
        while let Some(vertex) = queue.pop_front().filter(|_| arrivals[goal].is_none()) {
            for &edge in &self.outgoing[vertex] {
                let Edge { to, room } = self.edges[edge];
                if room > 0 && to != start && arrivals[to].is_none() {
                    arrivals[to] = Some(edge);
                    queue.push_back(to);
                }
            }
        }
        arrivals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_cut_is_smaller() {
        const NODES: usize = 5;
        let mut state = 1u64;
        let mut net = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let is_set = |bit: usize| state >> (32 + 2 * bit) & 3 == 0;
            let nodes = (0..NODES).filter(|&node| is_set(node)).collect();
            Net { nodes, has_source: is_set(NODES), has_sink: is_set(NODES + 1) }
        };
        for _ in 0..300 {
            let nets: Vec<Net> = (0..9).map(|_| net()).collect();
            let cost = |sides: &[bool]| nets.iter().filter(|it| it.is_cut(sides)).count();
            let sides = |bits: usize| (0..NODES).map(|at| bits >> at & 1 == 1).collect::<Vec<_>>();
            let best = (0..1 << NODES).map(|bits| cost(&sides(bits))).min();
            assert_eq!(Some(cost(&minimum(NODES, &nets))), best);
        }
    }
}
