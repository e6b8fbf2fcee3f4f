//! What will be done with a container, which must be known before its buffer is made or handed on.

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

pub(crate) struct Lookahead<'a> {
    /// Any function's, for the bodies as they were before the pass.
    env: Option<&'a dyn Env>,
    arguments: FxHashMap<(Symbol, usize), Usage>,
}

impl<'a> Lookahead<'a> {
    pub(crate) fn new(module: &ModuleEditor<'a>) -> Lookahead<'a> {
        let env = module.ids().first().map(|&id| module[id].env);
        Lookahead { env, arguments: FxHashMap::default() }
    }

    /// The type of the items of the array or the blank list that `op` makes, if that can be told.
    pub(crate) fn item_type(&mut self, editor: &Editor<'_>, op: &Op) -> Option<Type> {
        let (body, uses) = (editor.body(), editor.uses());
        let (element, told) = if let Some(it) = op.view::<tf::TensorArrayV3>() {
            (it.dtype.element()?.clone(), it.element_shape.0.filter(is_static))
        } else if [tf::EmptyTensorList::KIND, tf::TensorListReserve::KIND].contains(&op.kind) {
            let declared = body[op.results[0]].subtype()?;
            let told = declared.static_shape().map(Dims::from);
            (declared.element()?.clone(), told.or_else(|| sizes(body, uses, op.operands[0])))
        } else {
            return None;
        };
        Some(Type::tensor(&told.or_else(|| self.usage(body, uses, op.results[0]).item)?, element))
    }

    /// The gradients that any of `callees` uses of its argument `at`.
    pub(crate) fn sources(&mut self, callees: &[Symbol], at: usize) -> Vec<SmolStr> {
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
                usage.item = usage.item.or_else(|| item_shape(body, uses, op).filter(is_static));
                usage.sources.extend(op.view::<tf::TensorArrayGradV3>().map(|it| it.source));
                if functions::is_identity(op) {
                    pending.extend(positions().map(|at| op.results[at]));
                } else if body.terminator(Body::ENTRY) == Some(id) {
                    usage.results.extend(positions());
                } else if op.kind == tf::WhileRegion::KIND {
                    let carriers = op.regions.iter().map(|&it| body.arguments(it));
                    let carriers = carriers.chain([&op.results[..]]);
                    pending
                        .extend(carriers.flat_map(|all| positions().filter_map(|at| all.get(at))));
                } else if op.kind == tf::Yield::KIND {
                    let ends =
                        |op: &&Op| op.regions.iter().any(|&it| body.terminator(it) == Some(id));
                    let owner = body.walk(Body::ENTRY).into_iter().map(|it| &body[it]).find(ends);
                    pending.extend(positions().filter_map(|at| owner?.results.get(at)));
                } else if tf::is_list_op(op.kind) {
                    pending.extend(op.results.iter().filter(|&&it| body[it].handle().is_some()));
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

/// The values of a constant, unless one is negative.
fn sizes(body: &Body, uses: &DefUse, value: Value) -> Option<Dims> {
    let values = body[uses.def(value)?].constant()?.to_ints()?;
    values.into_iter().map(|it| it.try_into().ok()).collect()
}

/// The shape that an op on a container takes its items to have.
fn item_shape(body: &Body, uses: &DefUse, op: &Op) -> Option<Dims> {
    let of_item = |item: Value| body[item].shape().map(Dims::from);
    let of_rows = |rows: Value| Some(Dims::from(body[rows].shape()?.get(1..)?));
    match op.kind.name.strip_prefix("tf.Tensor")? {
        "ListPushBack" => of_item(op.operands[1]),
        "ArrayWriteV3" | "ListSetItem" => of_item(op.operands[2]),
        "ArrayReadV3" | "ListGetItem" | "ListPopBack" => of_item(*op.results.last()?),
        "ListScatterIntoExistingList" => of_rows(op.operands[1]),
        "ArrayScatterV3" => of_rows(op.operands[2]),
        "ListGather" | "ListStack" => of_rows(op.results[0]),
        "ArrayGatherV3" => {
            let told = op.view::<tf::TensorArrayGatherV3>()?.element_shape.0;
            told.filter(is_static).or_else(|| of_rows(op.results[0]))
        }
        _ => {
            let tf::TensorArraySplitV3 { value, lengths, .. } = op.view()?;
            Some(shape::concat(&[sizes(body, uses, lengths)?.get(..1)?, &of_rows(value)?]))
        }
    }
}
