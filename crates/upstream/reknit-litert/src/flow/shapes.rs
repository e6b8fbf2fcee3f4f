//! Shape inference across functions. `build` has no need of it, since it inlines them first.

use reknit_ir::{Body, Op, Type, Value, tf};
use reknit_passes::shapes;
use reknit_rewrite::{Builder, MemberId, ModuleEditor};

pub(super) fn run(module: &mut ModuleEditor<'_>) {
    // Each round but the last makes some type more exact, and none is ever made less so.
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for member in module.ids() {
            let (env, editor) = (module[member].env, &mut module[member].editor);
            if let Err((op, why)) = shapes::infer_types(editor, env) {
                let kind = editor.body()[op].kind;
                return editor
                    .fail(op, format!("'{kind}' op failed to infer returned types: {why}"));
            }
            for id in editor.body().walk(Body::ENTRY) {
                has_changed |= exchange(module, member, &module[member].body()[id].clone());
            }
        }
    }
    module.ids().into_iter().for_each(|member| retype_calls(module, member));
}

/// Tells the functions of `op` what it hands them, and `op` what they give.
fn exchange(module: &mut ModuleEditor<'_>, caller: MemberId, op: &Op) -> bool {
    let plain = op.callee().filter(|_| op.kind.dialect() != "tf");
    let plain = plain.map(|callee| tf::Invocation {
        callee,
        arguments: &op.operands,
        results: Some(&op.results),
    });
    let (mut has_changed, mut given) = (false, Vec::new());
    let is_loop = op.kind == tf::While::KIND;
    // Without `shape_invariant` a loop keeps the shapes that it starts with.
    if is_loop && op.attrs.get("shape_invariant").is_none() {
        let starts = module[caller].body().types(&op.operands);
        has_changed |= learn(module, caller, &op.results, starts);
    }
    for invocation in tf::invocations(op).into_iter().chain(plain) {
        let Some(callee) = module.find(&invocation.callee) else { return has_changed };
        if module.references(callee).len() == 1 {
            let types = module[caller].body().types(if is_loop {
                &op.results
            } else {
                invocation.arguments
            });
            let parameters = module[callee].body().arguments(Body::ENTRY).to_vec();
            has_changed |= learn(module, callee, &parameters, types);
        }
        let body = module[callee].body();
        given.extend((!is_loop).then(|| body.types(body.results(Body::ENTRY))));
    }
    let common = |a: Vec<Type>, b: Vec<Type>| {
        a.iter().zip(&b).map(|(a, b)| shapes::common_type(a, b)).collect()
    };
    has_changed
        | learn(module, caller, &op.results, given.into_iter().reduce(common).unwrap_or_default())
}

fn learn(
    module: &mut ModuleEditor<'_>,
    member: MemberId,
    values: &[Value],
    types: Vec<Type>,
) -> bool {
    let (editor, mut has_changed) = (&mut module[member].editor, false);
    for (&value, told) in values.iter().zip(types) {
        let known = &editor.body()[value];
        if let Some(new) =
            told.shape().map(|it| shapes::refined(known, it)).filter(|it| it != known)
        {
            editor.retype(value, new);
            has_changed = true;
        }
    }
    has_changed
}

/// A `func.call` must have the very types of its function, so it casts the arguments that do not.
fn retype_calls(module: &mut ModuleEditor<'_>, member: MemberId) {
    for id in module[member].editor.ops_of(&[reknit_ir::func::Call::KIND]) {
        let op = module[member].body()[id].clone();
        let Some(callee) = op.callee().and_then(|it| module.find(&it)) else { continue };
        let wanted = module[callee].body().types(module[callee].body().arguments(Body::ENTRY));
        let editor = &mut module[member].editor;
        if editor.body().types(&op.operands) == wanted {
            continue;
        }
        let Some(mut builder) = editor.try_begin_at(shapes::FIX, id) else {
            continue;
        };
        let cast = |(&value, ty): (&Value, Type)| match builder.ty(value) == ty {
            true => value,
            false => builder.build_plain(tf::Cast::KIND, &[value], ty),
        };
        let operands: Vec<Value> = op.operands.iter().zip(wanted).map(cast).collect();
        builder.editor().replace_op(id, op.with_operands(operands));
    }
}
