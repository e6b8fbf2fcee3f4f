//! Variables. Whether one is ever written can only be told from all entries together.

use std::sync::Arc;

use reknit_ir::{
    Attr, Body, ComplexElements, Constant, HandleKind, OpId, OpKind, SmolStr, Symbol, Traits, Type,
    tf,
    tf_saved_model::{BoundInput, GlobalTensor, SessionInitializer, declaration},
};
use reknit_rewrite::{Editor, MemberId, ModuleEditor, RuleName};
use rustc_hash::FxHashMap;

use crate::{prelude::*, shapes};

/// A read of a variable that keeps its first value → that value.
pub(super) const FREEZE: RuleName = RuleName("freeze_variable");
/// The handle, a read or an update of a variable → builtin ops.
pub const KEEP: RuleName = RuleName("legalize_variable");
/// What gives variables their first values → a function that each entry calls once.
pub(super) const INITIALIZE: RuleName = RuleName("call_initializer");

const READS: [OpKind; 2] = [tf::ReadVariableOp::KIND, tf::ResourceGather::KIND];
const WRITES: [OpKind; 3] =
    [tf::AssignVariableOp::KIND, tf::AssignAddVariableOp::KIND, tf::AssignSubVariableOp::KIND];

/// A variable's container and name.
type Key = [SmolStr; 2];

/// The value with which a variable starts.
enum First {
    Real(Constant),
    Complex(Arc<ComplexElements>),
}

impl First {
    fn build(&self, builder: &impl Builder) -> Value {
        match self {
            First::Real(constant) => builder.tf_constant(constant.clone()),
            First::Complex(it) => {
                builder.build(tf::Const { value: Attr::Complex(it.clone()) }, it.ty.clone())
            }
        }
    }
}

#[derive(Default)]
struct Variable {
    /// The ops that give its handle.
    handles: Vec<(MemberId, OpId)>,
    /// The global tensor that it is.
    global: Option<MemberId>,
    first: Option<First>,
    is_written: bool,
    /// An op that takes its handle, and is no read or update.
    misuse: Option<(MemberId, OpId)>,
}

pub(super) fn resolve(module: &mut ModuleEditor<'_>) {
    resolve_all(module, false);
}

/// Leaves a variable to TensorFlow's own ops if one that does not convert takes its handle.
pub(super) fn resolve_or_leave(module: &mut ModuleEditor<'_>) {
    resolve_all(module, true);
}

fn resolve_all(module: &mut ModuleEditor<'_>, may_leave: bool) {
    let declared = |id| declaration(module[id].body())?.view::<SessionInitializer>();
    let of_session = module.ids().into_iter().filter_map(declared).flat_map(|it| it.initializers);
    let mut initializers: Vec<MemberId> = of_session.filter_map(|it| module.find(&it)).collect();
    let is_entry = |id: &MemberId| {
        module[*id].header.is_public()
            && declaration(module[*id].body()).is_none()
            && !initializers.contains(id)
    };
    let entries: Vec<MemberId> = module.ids().into_iter().filter(is_entry).collect();
    entries.iter().for_each(|&it| refuse_handle_inputs(&mut module[it].editor));

    // The first global tensor that stays a variable becomes the initializer of all.
    let (mut host, mut firsts, mut left) = (None, Vec::new(), Vec::new());
    for (key, variable) in survey(module, &initializers) {
        if may_leave && variable.misuse.is_some() {
            if let Some((global, first)) = variable.global.zip(variable.first) {
                for &(member, handle) in &variable.handles {
                    module[member].editor.try_replace_op(KEEP, handle, own_handle(&key));
                }
                host = host.or(Some(global));
                left.push((key, first));
            }
            continue;
        }
        let is_blank = variable.first.is_none() && !variable.is_written;
        let fault = match variable.misuse {
            Some(place) => Some((place, "reknit converts only its reads and assignments")),
            None => is_blank.then(|| {
                (
                    variable.handles[0],
                    "nothing gives it a value: export the model with its variables",
                )
            }),
        };
        if let Some(((member, op), why)) = fault {
            module[member]
                .editor
                .fail(op, format!("cannot convert the variable `{}`: {why}", key[1]));
            continue;
        }
        let frozen = variable.first.as_ref().filter(|_| !variable.is_written);
        for &(member, handle) in &variable.handles {
            replace_handle(&mut module[member].editor, handle, &key, frozen);
        }
        if variable.global.is_some() && variable.is_written {
            host = host.or(variable.global);
            firsts.extend(variable.first.map(|first| (key, first)));
        }
    }
    if let Some(host) = host {
        assign_firsts(&mut module[host].editor, firsts, left);
        initializers.insert(0, host);
    }
    initializers.retain(|&it| has_effects(&mut module[it].editor));
    for (&initializer, &entry) in
        initializers.iter().rev().flat_map(|it| entries.iter().map(move |e| (it, e)))
    {
        let call = tfl::CallOnce { session_init_function: module[initializer].header.name.clone() };
        let editor = &mut module[entry].editor;
        let first = editor.body().ops(Body::ENTRY).next();
        if let Some(builder) = first.and_then(|it| editor.try_begin_at(INITIALIZE, it)) {
            builder.build_effect(call);
        }
    }
}

fn has_effects(editor: &mut Editor<'_>) -> bool {
    editor.erase_dead_ops();
    editor.body().ops(Body::ENTRY).any(|it| !editor.body()[it].kind.is(Traits::TERMINATOR))
}

fn refuse_handle_inputs(editor: &mut Editor<'_>) {
    let inputs = editor.body().arguments(Body::ENTRY).iter();
    let mut users = inputs.flat_map(|&it| editor.uses().users(it).iter().map(move |&op| (it, op)));
    let is_access = |&(input, op): &(Value, OpId)| {
        let op = &editor.body()[op];
        [&READS[..], &WRITES].concat().contains(&op.kind) && op.operands[0] == input
    };
    if let Some((_, op)) = users.find(is_access) {
        let why =
            "freeze the function with `convert_variables_to_constants_v2`, or export a SavedModel";
        editor.fail(op, format!("this variable is an input, so the model lacks its value: {why}"));
    }
}

/// All variables, in the order of their first handles.
fn survey(module: &ModuleEditor<'_>, initializers: &[MemberId]) -> Vec<(Key, Variable)> {
    let (mut variables, mut places) = (Vec::<(Key, Variable)>::new(), FxHashMap::default());
    for member in module.ids() {
        let (editor, body) = (&module[member].editor, module[member].body());
        for id in editor.ops_of(&[tf::VarHandleOp::KIND, BoundInput::KIND]) {
            let Some((key, found)) = identify(module, &body[id]) else { continue };
            let at = *places.entry(key.clone()).or_insert(variables.len());
            variables.extend((at == variables.len()).then_some((key, found)));
            let (variable, handle) = (&mut variables[at].1, body[id].results[0]);
            variable.handles.push((member, id));
            for &user in
                editor.uses().users(handle).iter().filter(|_| body[handle].handle().is_some())
            {
                let op = &body[user];
                let is_setup =
                    initializers.contains(&member) && body.block_of(user) == Some(Body::ENTRY);
                let assigned =
                    op.view::<tf::AssignVariableOp>().and_then(|it| editor.constant(it.value));
                match assigned.filter(|_| is_setup && variable.first.is_none()) {
                    Some(first) => variable.first = Some(First::Real(first.clone())),
                    None if WRITES.contains(&op.kind) => variable.is_written = true,
                    None if READS.contains(&op.kind) => {}
                    None => variable.misuse = variable.misuse.or(Some((member, user))),
                }
            }
        }
    }
    variables
}

/// The variable that a handle names, and what its declaration says of it.
fn identify(module: &ModuleEditor<'_>, handle: &Op) -> Option<(Key, Variable)> {
    if let Some(tf::VarHandleOp { container, shared_name }) = handle.view() {
        return Some((
            [container, shared_name].map(Option::unwrap_or_default),
            Variable::default(),
        ));
    }
    let symbol: Symbol = handle.view::<BoundInput>()?.global;
    let global = module.find(&symbol)?;
    let GlobalTensor { sym_name, value, .. } = declaration(module[global].body())?.view()?;
    let first = match value? {
        Attr::Elements(constant) => First::Real(constant),
        Attr::Complex(elements) => First::Complex(elements),
        _ => return None,
    };
    let variable = Variable { global: Some(global), first: Some(first), ..Variable::default() };
    Some(([SmolStr::default(), sym_name], variable))
}

/// Replaces all ops on a handle. Each block gets a handle of its own, so that no loop has to carry one.
fn replace_handle(
    editor: &mut Editor<'_>,
    id: OpId,
    key: &Key,
    frozen: Option<&First>,
) -> Option<()> {
    let (handle, rule) =
        (editor.body()[id].results[0], if frozen.is_some() { FREEZE } else { KEEP });
    let declared = editor.body()[handle].clone();
    if declared.handle().is_none() {
        let value = frozen?.build(&editor.try_begin_at(rule, id)?);
        editor.replace(id, &[value]);
        return Some(());
    }
    let (mut users, mut handles) = (editor.body().walk(Body::ENTRY), FxHashMap::default());
    users.retain(|&it| editor.body()[it].operands.first() == Some(&handle));
    for user in users {
        let (op, block) = (editor.body()[user].clone(), editor.body().block_of(user));
        let builder = editor.try_begin_at(rule, user)?;
        let told = builder.ty(*op.results.first().or(op.operands.get(1))?);
        // Only a plain read tells the variable's shape.
        let ty = if op.kind == tf::ReadVariableOp::KIND {
            told
        } else {
            Type::unranked(told.element()?.clone())
        };
        let ty = declared
            .subtype()
            .and_then(Type::shape)
            .map_or(ty.clone(), |it| shapes::refined(&ty, it));
        let results = match frozen {
            Some(_) if WRITES.contains(&op.kind) => None,
            Some(first) => {
                let value = first.build(&builder);
                Some(read_from(&builder, &op, value))
            }
            None => {
                let own = *handles.entry(block).or_insert_with(|| builtin_handle(&builder, key));
                access(&builder, &op, own, ty)
            }
        };
        editor.replace(user, results.as_slice());
    }
    editor.erase(id);
    Some(())
}

fn own_handle(key: &Key) -> tf::VarHandleOp {
    let [container, shared_name] = key.clone().map(Some);
    tf::VarHandleOp { container, shared_name }
}

fn builtin_handle(builder: &impl Builder, key: &Key) -> Value {
    let [container, shared_name] = key.clone().map(Some);
    let ty = Type::tensor(&[], HandleKind::Resource.holding(Vec::new()));
    builder.build(tfl::VarHandle { container, shared_name }, ty)
}

/// Does what `op` does to a variable of the type `ty`, and gives its result if it has one.
fn access(builder: &impl Builder, op: &Op, resource_id: Value, ty: Type) -> Option<Value> {
    let read = || builder.build(tfl::ReadVariable { resource_id }, ty.clone());
    let value = match op.kind {
        kind if kind == tf::AssignVariableOp::KIND => op.operands[1],
        kind if READS.contains(&kind) => {
            let value = read();
            return Some(read_from(builder, op, value));
        }
        kind => {
            let is_sum = kind == tf::AssignAddVariableOp::KIND;
            let update = if is_sum { tf::AddV2::KIND } else { tf::Sub::KIND };
            builder.build_plain(update, &[read(), op.operands[1]], ty)
        }
    };
    builder.build_effect(tfl::AssignVariable { resource_id, value });
    None
}

/// What a read gives of a variable that holds `value`.
fn read_from(builder: &impl Builder, read: &Op, value: Value) -> Value {
    let Some(tf::ResourceGather { indices, batch_dims, .. }) = read.view() else { return value };
    let axis =
        builder.build_constant(reknit_tensor::Tensor::splat(DType::I32, &[], batch_dims as f64));
    let gather =
        Op::plain(tf::GatherV2::KIND, [value, indices, axis]).with_attr("batch_dims", batch_dims);
    builder.build(gather, builder.ty(read.results[0]))
}

/// Turns a global tensor into the function that gives variables their first values. Those that are
/// `left` stay TensorFlow's.
fn assign_firsts(
    editor: &mut Editor<'_>,
    firsts: Vec<(Key, First)>,
    left: Vec<(Key, First)>,
) -> Option<()> {
    let global = editor.body().ops(Body::ENTRY).next()?;
    let builder = editor.try_begin_at(INITIALIZE, global)?;
    for (key, first) in firsts {
        let (value, resource_id) = (first.build(&builder), builtin_handle(&builder, &key));
        builder.build_effect(tfl::AssignVariable { resource_id, value });
    }
    for (key, first) in left {
        let value = first.build(&builder);
        let ty = Type::tensor(&[], HandleKind::Resource.holding(vec![builder.ty(value)]));
        let resource = builder.build(own_handle(&key), ty);
        builder.build_effect(tf::AssignVariableOp { resource, value, validate_shape: false });
    }
    editor.erase(global);
    Some(())
}
