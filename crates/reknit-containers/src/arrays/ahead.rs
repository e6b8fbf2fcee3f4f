//! What will be done with an array, which must be known before its variable is made or handed on.

use std::{collections::BTreeSet, sync::Arc};

use reknit_ir::{Body, DYNAMIC, DefUse, Op, SmolStr, Symbol, Type, Value, tf};
use reknit_rewrite::{Editor, Env, ModuleEditor};
use reknit_tensor::{Dims, shape};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::functions;

#[derive(Clone, Default)]
struct Usage {
    /// The first static shape of an item that an op tells.
    item: Option<Dims>,
    /// Those of its gradients.
    sources: BTreeSet<SmolStr>,
    /// The results of the function that it becomes.
    results: BTreeSet<usize>,
}

pub(super) struct Lookahead<'a> {
    /// Any function's, for the bodies as they were before the pass.
    env: Option<&'a dyn Env>,
    arguments: FxHashMap<(Symbol, usize), Usage>,
}

impl<'a> Lookahead<'a> {
    pub(super) fn new(module: &ModuleEditor<'a>) -> Lookahead<'a> {
        let env = module.ids().first().map(|&id| module[id].env);
        Lookahead { env, arguments: FxHashMap::default() }
    }

    /// The type of the items of the array that `op` makes, if it makes one and that can be told.
    pub(super) fn item_type(&mut self, editor: &Editor<'_>, op: &Op) -> Option<Type> {
        let tf::TensorArrayV3 { dtype, element_shape, .. } = op.view()?;
        let mut used = || self.usage(editor.body(), editor.uses(), op.results[0]).item;
        let sizes = element_shape.0.filter(is_static).or_else(&mut used)?;
        Some(Type::tensor(&sizes, dtype.element()?.clone()))
    }

    /// The gradients that any of `callees` uses of its argument `at`.
    pub(super) fn sources(&mut self, callees: &[Symbol], at: usize) -> Vec<SmolStr> {
        let sources = callees.iter().flat_map(|callee| self.of_argument(callee, at).sources);
        sources.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn of_argument(&mut self, callee: &Symbol, at: usize) -> Usage {
        let key = (callee.clone(), at);
        if let Some(known) = self.arguments.get(&key) {
            return known.clone();
        }
        let body: Option<Arc<Body>> = self.env.and_then(|env| env.callee(callee));
        let usage =
            body.map(|it| self.usage(&it, &DefUse::new(&it), it.arguments(Body::ENTRY)[at]));
        self.arguments.entry(key).or_insert(usage.unwrap_or_default()).clone()
    }

    fn usage(&mut self, body: &Body, uses: &DefUse, handle: Value) -> Usage {
        let (mut usage, mut pending, mut seen) =
            (Usage::default(), vec![handle], FxHashSet::default());
        while let Some(handle) = pending.pop() {
            let users = uses.users(handle).iter().copied().filter(|&it| seen.insert((it, handle)));
            for id in users.collect::<BTreeSet<_>>() {
                let op = &body[id];
                let positions =
                    || (0..).zip(functions::inputs(op)).filter(|it| *it.1 == handle).map(|it| it.0);
                usage.item = usage.item.or_else(|| item_shape(body, op).filter(is_static));
                usage.sources.extend(op.view::<tf::TensorArrayGradV3>().map(|it| it.source));
                if functions::is_identity(op) {
                    pending.extend(positions().map(|at| op.results[at]));
                } else if body.terminator(Body::ENTRY) == Some(id) {
                    usage.results.extend(positions());
                }
                for (callee, at) in
                    functions::callees(op).iter().flat_map(|it| positions().map(move |at| (it, at)))
                {
                    let inner = self.of_argument(callee, at);
                    usage.item = usage.item.or(inner.item);
                    usage.sources.extend(inner.sources);
                    pending.extend(inner.results.iter().filter_map(|&at| op.results.get(at)));
                }
            }
        }
        usage
    }
}

fn is_static(sizes: &Dims) -> bool {
    !sizes.contains(&DYNAMIC)
}

/// The shape that an op on an array takes its items to have.
fn item_shape(body: &Body, op: &Op) -> Option<Dims> {
    let row_of = |rows: Value| Some(Dims::from(body[rows].shape()?.get(1..)?));
    if let Some(tf::TensorArrayWriteV3 { value, .. }) = op.view() {
        body[value].shape().map(Dims::from)
    } else if op.kind == tf::TensorArrayReadV3::KIND {
        body[op.results[0]].shape().map(Dims::from)
    } else if let Some(tf::TensorArrayScatterV3 { value, .. }) = op.view() {
        row_of(value)
    } else if let Some(tf::TensorArrayGatherV3 { element_shape, .. }) = op.view() {
        element_shape.0.filter(is_static).or_else(|| row_of(op.results[0]))
    } else {
        let tf::TensorArraySplitV3 { value, lengths, .. } = op.view()?;
        let (&rows, &count) =
            (body[value].static_shape()?.first()?, body[lengths].static_shape()?.first()?);
        let each = rows.checked_div(count).filter(|each| each * count == rows)?;
        Some(shape::concat(&[&[each], &row_of(value)?]))
    }
}
