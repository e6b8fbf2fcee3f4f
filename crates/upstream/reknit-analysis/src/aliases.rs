//! Which handles of a function may name the same resource.
//!
//! Resources start at the ops that make handles, and flow along all that hands a value on. A callee
//! counts only by which of its arguments each result may be.

use std::{collections::BTreeSet, sync::Arc};

use reknit_ir::{Attr, Body, HandleKind, Header, Op, OpId, Symbol, Value, func, tf};
use reknit_rewrite::{Action, Editor, Env, Pass};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::handles::{self, Resource};

pub(crate) static PASS: Pass = Pass {
    name: "tf-test-resource-alias-analysis",
    summary: "Remarks on each resource handle which others may name the same resource.",
    action: Action::Custom(remark_on_handles),
    folds: false,
    ..Pass::PLAIN
};

#[derive(Default)]
pub struct Aliases {
    resources: FxHashMap<Value, Vec<Resource>>,
    handles: FxHashMap<Resource, Vec<Value>>,
}

impl Aliases {
    /// Whether `handle` may name any resource at all.
    pub fn is_unknown(&self, handle: Value) -> bool {
        self.resources(handle).contains(&Resource::Unknown)
    }

    /// The handles that may name the resource of a known one, itself included.
    pub fn of(&self, handle: Value) -> BTreeSet<Value> {
        let resources = self.resources(handle).iter().chain([&Resource::Unknown]);
        resources.filter_map(|it| self.handles.get(it)).flatten().copied().collect()
    }

    /// The positions of the arguments that `handle` may be, unless it may be something else.
    pub fn arguments(&self, handle: Value) -> Option<Vec<usize>> {
        let position = |it: &Resource| match *it {
            Resource::Argument(at) => Some(at),
            _ => None,
        };
        self.resources(handle).iter().map(position).collect()
    }

    fn resources(&self, handle: Value) -> &[Resource] {
        self.resources.get(&handle).map_or(&[], Vec::as_slice)
    }
}

/// For each result of a function, [`Aliases::arguments`].
type Summary = Arc<[Option<Vec<usize>>]>;

/// Analyzes functions, and each of their callees once.
pub struct Analyzer<'a> {
    callee: &'a dyn Fn(&Symbol) -> Option<Arc<Body>>,
    summaries: FxHashMap<Symbol, Option<Summary>>,
}

/// Where resources start, and where each value goes.
#[derive(Default)]
struct Graph {
    sources: Vec<(Value, Resource)>,
    flows: Vec<(Value, Value)>,
}

impl<'a> Analyzer<'a> {
    pub fn new(callee: &'a dyn Fn(&Symbol) -> Option<Arc<Body>>) -> Analyzer<'a> {
        Analyzer { callee, summaries: FxHashMap::default() }
    }

    /// As in TensorFlow, arguments name different resources unless `header` gives them one id.
    pub fn aliases(&mut self, body: &Body, header: Option<&Header>) -> Aliases {
        let (mut graph, mut first_with_id) = (Graph::default(), FxHashMap::default());
        for (at, &argument) in body.arguments(Body::ENTRY).iter().enumerate() {
            let attrs = header.and_then(|it| it.arguments.get(at));
            let id = attrs.and_then(|it| it.1.get("tf._resource_arg_unique_id"));
            let first = id.and_then(Attr::to_int).map(|id| *first_with_id.entry(id).or_insert(at));
            graph.sources.push((argument, Resource::Argument(first.unwrap_or(at))));
        }
        for op in body.walk(Body::ENTRY) {
            if !handles_of(body, op).is_empty() {
                self.add(&mut graph, body, &body[op]);
            }
        }
        graph.solve(body)
    }

    fn add(&mut self, graph: &mut Graph, body: &Body, op: &Op) {
        if let Some(flows) = handles::flows(body, op) {
            return graph.flows.extend(flows);
        }
        let arguments = op.regions.iter().flat_map(|&region| body.arguments(region));
        graph.sources.extend(arguments.map(|&it| (it, Resource::Unknown)));
        let mut callees: Vec<_> = (tf::invocations(op).into_iter())
            .filter_map(|it| it.results.map(|_| (it.callee, it.arguments)))
            .collect();
        callees.extend(op.view::<func::Call>().map(|it| (it.callee, &op.operands[..])));
        if callees.is_empty() {
            graph.sources.extend(op.results.iter().map(|&it| (it, handles::resource_of(op, it))));
        }
        for (callee, mut arguments) in callees {
            if op.kind == tf::While::KIND {
                // The results are the values after any number of rounds, and so also before one.
                graph.flows.extend(arguments.iter().copied().zip(op.results.iter().copied()));
                arguments = &op.results;
            }
            let summary = self.summary(&callee);
            for (at, &result) in op.results.iter().enumerate() {
                match summary.as_ref().and_then(|it| it.get(at)?.as_ref()) {
                    Some(from) => {
                        graph.flows.extend(from.iter().map(|&it| (arguments[it], result)))
                    }
                    None => graph.sources.push((result, Resource::Unknown)),
                }
            }
        }
    }

    fn summary(&mut self, symbol: &Symbol) -> Option<Summary> {
        if let Some(known) = self.summaries.get(symbol) {
            return known.clone();
        }
        let summary: Option<Summary> = (self.callee)(symbol).map(|body| {
            let aliases = self.aliases(&body, None);
            body.results(Body::ENTRY).iter().map(|&it| aliases.arguments(it)).collect()
        });
        self.summaries.insert(symbol.clone(), summary.clone());
        summary
    }
}

impl Graph {
    fn solve(self, body: &Body) -> Aliases {
        let mut successors = FxHashMap::<Value, Vec<Value>>::default();
        self.flows.into_iter().for_each(|(from, to)| successors.entry(from).or_default().push(to));
        let (mut aliases, mut seen, mut pending) =
            (Aliases::default(), FxHashSet::default(), self.sources);
        while let Some((value, resource)) = pending.pop() {
            if is_handle(body, value) && seen.insert((value, resource.clone())) {
                let next = successors.get(&value).into_iter().flatten();
                pending.extend(next.map(|&it| (it, resource.clone())));
                aliases.handles.entry(resource.clone()).or_default().push(value);
                aliases.resources.entry(value).or_default().push(resource);
            }
        }
        aliases
    }
}

fn is_handle(body: &Body, value: Value) -> bool {
    body[value].is_handle(HandleKind::Resource)
}

/// The handles that an op defines, each with the words for its place.
fn handles_of(body: &Body, op: OpId) -> Vec<(Value, String)> {
    let regions = body[op].regions.iter().enumerate();
    let arguments = regions.flat_map(|(at, &region)| arguments_of(body, region, at));
    let results = body[op].results.iter().zip(0..).filter(|it| is_handle(body, *it.0));
    arguments.chain(results.map(|(&value, at)| (value, format!("Result #{at}")))).collect()
}

fn arguments_of(body: &Body, block: reknit_ir::BlockId, region: usize) -> Vec<(Value, String)> {
    let handles = body.arguments(block).iter().zip(0..).filter(|it| is_handle(body, *it.0));
    handles.map(|(&value, at)| (value, format!("Region #{region}, Arg #{at}"))).collect()
}

/// Handles are numbered as upstream's walk meets them, the function's arguments last.
fn remark_on_handles(editor: &mut Editor<'_>, env: &dyn Env) {
    let body = editor.body();
    let of_ops = body.walk(Body::ENTRY).into_iter().map(|op| (Some(op), handles_of(body, op)));
    let handles: Vec<_> = (of_ops.chain([(None, arguments_of(body, Body::ENTRY, 0))]))
        .flat_map(|(op, handles)| handles.into_iter().map(move |it| (op, it)))
        .collect();
    let ids: FxHashMap<Value, usize> = handles.iter().map(|(_, it)| it.0).zip(0..).collect();
    let aliases = Analyzer::new(&|it| env.callee(it)).aliases(body, env.header());
    for (op, (handle, place)) in handles {
        let others: BTreeSet<_> = aliases.of(handle).iter().map(|it| ids[it]).collect();
        let others = match aliases.is_unknown(handle) {
            true => "Unknown".to_owned(),
            false => others.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
        };
        editor.remark(op, format!("{place}, ID {} : {others}", ids[&handle]));
    }
}
