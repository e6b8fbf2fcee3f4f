//! Which resources each op of a function may read or write. Two ops that conflict there keep their order.

use reknit_ir::{Body, DefUse, HandleKind, Op, OpId, SmolStr, Symbol, Value, tf};
use reknit_rewrite::ModuleEditor;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::scope::{distinct, inputs_of, with_nested};

/// How many calls within each other a handle is followed through.
const MAX_DEPTH: usize = 4;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Resource {
    /// As in TensorFlow, different operands of the loop name different resources.
    Given(Value),
    /// A variable, by its container and its name.
    Named([SmolStr; 2]),
    /// What some other op makes.
    Made(OpId),
}

pub(super) struct Access {
    pub(super) resources: Vec<Resource>,
    pub(super) writes: bool,
}

impl Access {
    pub(super) fn conflicts_with(&self, other: &Access) -> bool {
        (self.writes || other.writes)
            && self.resources.iter().any(|it| other.resources.contains(it))
    }
}

pub(super) struct Accesses {
    /// Of the ops in the function's own block that have any, in their order.
    pub(super) all: Vec<(OpId, Access)>,
    /// What each handle of that block may name.
    pub(super) handles: FxHashMap<Value, Vec<Resource>>,
}

fn is_handle(body: &Body, value: Value) -> bool {
    body[value].is_handle(HandleKind::Resource)
}

impl Accesses {
    /// `given` are the operands of the loop that calls `body`.
    pub(super) fn of(module: &ModuleEditor<'_>, body: &Body, given: &[Value]) -> Accesses {
        let arguments = body.arguments(Body::ENTRY).iter().zip(given);
        let mut handles: FxHashMap<Value, Vec<Resource>> = arguments
            .filter(|it| is_handle(body, *it.0))
            .map(|(&argument, &it)| (argument, vec![Resource::Given(it)]))
            .collect();
        let (mut all, symbols) = (Vec::new(), body.symbols());
        for id in body.ops(Body::ENTRY).filter(|&it| Some(it) != body.terminator(Body::ENTRY)) {
            let (op, inner) = (&body[id], with_nested(body, &[id]));
            let inputs = inputs_of(body, &[id]);
            let taken = inputs.iter().filter_map(|it| handles.get(it)).flatten().cloned();
            let named = inner.iter().filter_map(|&it| variable(&body[it]));
            let callees = symbols.iter().filter(|it| inner.contains(&it.0)).map(|it| it.1.clone());
            let resources =
                distinct(taken.chain(named).chain(variables_in(module, callees.collect())));

            for &handle in op.results.iter().filter(|&&it| is_handle(body, it)) {
                let made = resources.is_empty().then_some(Resource::Made(id));
                handles.insert(handle, resources.iter().cloned().chain(made).collect());
            }
            if !(resources.is_empty() || op.is_pure() || op.kind == tf::VarHandleOp::KIND) {
                let reads = [tf::ReadVariableOp::KIND, tf::ResourceGather::KIND].contains(&op.kind);
                all.push((id, Access { resources, writes: !reads }));
            }
        }
        Accesses { all, handles }
    }

    /// For each op, earlier ones that it must follow. Through those it follows all that it conflicts with.
    pub(super) fn order(&self) -> FxHashMap<OpId, Vec<OpId>> {
        let mut last: FxHashMap<&Resource, (Option<OpId>, Vec<OpId>)> = FxHashMap::default();
        let mut order: FxHashMap<OpId, Vec<OpId>> = FxHashMap::default();
        for (op, access) in &self.all {
            for resource in &access.resources {
                let (earlier, (writer, readers)) =
                    (order.entry(*op).or_default(), last.entry(resource).or_default());
                earlier.extend(*writer);
                if access.writes {
                    earlier.append(readers);
                    *writer = Some(*op);
                } else {
                    readers.push(*op);
                }
            }
        }
        order
    }
}

fn variable(op: &Op) -> Option<Resource> {
    let tf::VarHandleOp { container, shared_name } = op.view()?;
    Some(Resource::Named([container, shared_name].map(Option::unwrap_or_default)))
}

/// Those that the functions or their callees name by themselves.
fn variables_in(module: &ModuleEditor<'_>, mut functions: Vec<Symbol>) -> Vec<Resource> {
    let (mut seen, mut variables) = (FxHashSet::default(), Vec::new());
    while let Some(symbol) = functions.pop() {
        if let Some(id) = module.find(&symbol).filter(|&it| seen.insert(it)) {
            let body = module[id].body();
            variables
                .extend(body.walk(Body::ENTRY).into_iter().filter_map(|op| variable(&body[op])));
            functions.extend(body.symbols().into_iter().map(|it| it.1));
        }
    }
    variables
}

/// Where an op only hands a handle on, lets the users of its result take its operand. They then need
/// not wait for it, and no handle has to pass from one part to another.
pub(super) fn see_through_handles(module: &ModuleEditor<'_>, body: &mut Body, uses: &mut DefUse) {
    for op in body.ops(Body::ENTRY).collect::<Vec<_>>() {
        for result in body[op].results.clone() {
            let source =
                is_handle(body, result).then(|| source(module, &body[op], result, MAX_DEPTH));
            if let Some(source) = source.flatten().filter(|&it| body[it] == body[result]) {
                uses.replace_uses(body, result, source);
            }
        }
    }
}

/// The operand that `op` is sure to give as `result`.
fn source(module: &ModuleEditor<'_>, op: &Op, result: Value, depth: usize) -> Option<Value> {
    let at = op.results.iter().position(|&it| it == result)?;
    if [tf::Identity::KIND, tf::IdentityN::KIND].contains(&op.kind) {
        return op.operands.get(at).copied();
    }
    let callee = &module[module.find(&op.callee()?)?];
    let (body, depth) = (callee.body(), depth.checked_sub(1)?);
    let mut value = *body.results(Body::ENTRY).get(at)?;
    while let Some(op) = callee.editor.uses().def(value) {
        value = source(module, &body[op], value, depth)?;
    }
    op.operands.get(body.arguments(Body::ENTRY).iter().position(|&it| it == value)?).copied()
}
