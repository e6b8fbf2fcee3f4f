//! Regions as functions, which is how upstream's writer wants them. Ours writes regions as they are.

use reknit_ir::{BlockId, Body, Header, OpId, OpKind, Symbol, Traits, Types, Values, func};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, FunctionDraft, MemberId, ModuleEditor, RuleName};
use rustc_hash::{FxHashMap, FxHashSet};

/// The regions of a `while` or an `if` → calls of new functions.
pub(super) const OUTLINE: RuleName = RuleName("outline_regions");

pub(super) fn loops(module: &mut ModuleEditor<'_>) {
    outline_all(module, tfl::While::KIND, outline_loop);
}

pub(super) fn branches(module: &mut ModuleEditor<'_>) {
    outline_all(module, tfl::If::KIND, outline_branches);
}

type Outliner = fn(&mut ModuleEditor<'_>, MemberId, OpId, &str) -> Option<()>;

/// The functions are named after the op's location, or else its kind, with a number if that is taken.
fn outline_all(module: &mut ModuleEditor<'_>, kind: OpKind, outline: Outliner) {
    let mut counts = FxHashMap::default();
    for member in module.ids() {
        for id in module[member].editor.ops_of(&[kind]) {
            let stem = module[member].env.op_name(id).unwrap_or(kind.name.into());
            let count = counts.entry(stem.clone()).or_insert(0);
            let name = if *count == 0 { stem.to_string() } else { format!("{stem}{count}") };
            *count += usize::from(outline(module, member, id, &name).is_some());
        }
    }
}

/// The values from outside `op` that its regions use, in the order of first use.
fn captures(editor: &Editor<'_>, op: OpId) -> Vec<Value> {
    let (body, mut seen) = (editor.body(), FxHashSet::default());
    body.captures(&body[op]).into_iter().filter(|&it| seen.insert(it)).collect()
}

/// Whether each region is just a call.
fn is_outlined(body: &Body, op: &Op) -> bool {
    op.regions.iter().all(|&region| {
        matches!(body.ops(region).collect::<Vec<_>>()[..], [call, _] if body[call].kind == func::Call::KIND)
    })
}

/// Adds a function that does what `region` does, and takes `captured` after its arguments.
/// It has its own copies of the `constants`.
pub(super) fn function_of(
    module: &mut ModuleEditor<'_>,
    member: MemberId,
    name: String,
    region: BlockId,
    (captured, constants): (&[Value], &[OpId]),
) -> Option<Symbol> {
    let body = module[member].body();
    let (parameters, terminator) =
        ([body.arguments(region), captured].concat(), body.terminator(region)?);
    let (mut function, mut copier) = FunctionDraft::taking(body, &parameters, terminator);
    for op in constants.iter().copied().chain(body.ops(region)).filter(|&it| it != terminator) {
        function.copy(&mut copier, op)?;
    }
    let values = body.results(region).iter().map(|&it| copier.get(it)).collect::<Option<_>>()?;
    let outlined = function.finish(Header::private(name), values);
    Some(module.outline(member, outlined))
}

fn outline_branches(
    module: &mut ModuleEditor<'_>,
    member: MemberId,
    id: OpId,
    name: &str,
) -> Option<()> {
    let editor = &module[member].editor;
    let (op, captured) = (editor.body()[id].clone(), captures(editor, id));
    (!is_outlined(editor.body(), &op) && editor.allows(OUTLINE)).then_some(())?;
    let mut callees = Vec::new();
    for (&region, role) in op.regions.iter().zip(["then", "else"]) {
        let types = module[member].body().types(module[member].body().results(region));
        callees.push((
            function_of(module, member, format!("{name}_{role}"), region, (&captured, &[]))?,
            types,
        ));
    }
    let editor = &mut module[member].editor;
    if !editor.try_begin(OUTLINE, [id]) {
        return None;
    }
    let calling = |(callee, types)| {
        let call = func::Call { arguments: captured[..].into(), callee };
        editor.build_region(Vec::new(), |builder, _| builder.build_all(call, types))
    };
    let regions = callees.into_iter().map(calling).collect();
    editor.replace_op(id, Op { regions, ..op });
    Some(())
}

/// The loop comes to carry what its regions captured, but for the constants, which they copy.
fn outline_loop(
    module: &mut ModuleEditor<'_>,
    member: MemberId,
    id: OpId,
    name: &str,
) -> Option<()> {
    let editor = &mut module[member].editor;
    let (op, mut carried) = (editor.body()[id].clone(), captures(editor, id));
    let constant =
        |value| editor.uses().def(value).filter(|&it| editor.body()[it].kind.is(Traits::CONSTANT));
    let constants: Vec<OpId> = carried.iter().rev().filter_map(|&it| constant(it)).collect();
    carried.retain(|&it| constant(it).is_none());
    (!is_outlined(editor.body(), &op) || !carried.is_empty()).then_some(())?;

    let wanted = editor.body().types(editor.body().arguments(op.regions[0]));
    if !editor.try_begin(OUTLINE, [id]) {
        return None;
    }
    editor.change_results(op.regions[1], |builder, values| {
        let cast = |(value, ty): (Value, reknit_ir::Type)| match builder.ty(value) {
            own if own == ty => value,
            own if own.dtype().is_some() || Types::COMPLEX.holds(&own) => {
                builder.build(tfl::Cast { input: value }, ty)
            }
            _ => builder.build(tf::Cast { x: value, Truncate: false }, ty),
        };
        values.into_iter().zip(wanted).map(cast).chain(carried.iter().copied()).collect()
    });
    let mut regions = op.regions.clone();
    for (region, role) in regions.iter_mut().zip(["cond", "body"]) {
        let body = module[member].body();
        let inner = body.walk(*region);
        let is_used = |it: &&OpId| {
            inner.iter().any(|&user| body[user].operands.contains(&body[**it].results[0]))
        };
        let constants: Vec<OpId> = constants.iter().filter(is_used).copied().collect();
        let parameters = body.types(&[body.arguments(*region), &carried].concat());
        let results = body.types(body.results(*region));
        let callee =
            function_of(module, member, format!("{name}_{role}"), *region, (&carried, &constants))?;
        *region = module[member].editor.build_region(parameters, |builder, arguments| {
            builder.build_all(func::Call { arguments, callee }, results)
        });
    }
    let editor = &mut module[member].editor;
    let types = editor.body().types(&[&op.results[..], &carried].concat());
    let operands: Values = op.operands.iter().chain(&carried).copied().collect();
    editor.replace_op_as(id, Op { operands, regions, ..op }, types);
    Some(())
}
