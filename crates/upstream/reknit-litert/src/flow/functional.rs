//! The loops and branches that name their functions.

use reknit_ir::{Body, Traits, func, tf};
use reknit_passes::{
    import::tensorflow::flow::functional::{
        CONVERT, builtin_loop, callees, calling, is_stateless, known_branch,
    },
    prelude::*,
};
use reknit_rewrite::{Editor, Env, ModuleEditor, RuleName};

/// An `If` or `Case` whose branch is known → its ops; one without uses and effects → nothing.
pub(super) const FOLD: RuleName = RuleName("fold_functional_branch");

/// As upstream does, this leaves the condition as it is, and makes the functions private.
pub(super) fn legalize_while(module: &mut ModuleEditor<'_>) {
    for member in module.ids() {
        for id in module[member].editor.ops_of(&[tf::While::KIND]) {
            let op = module[member].body()[id].clone();
            let Some(callees) = callees(&op, module[member].env) else { continue };
            let editor = &mut module[member].editor;
            if !editor.try_begin(CONVERT, [id]) {
                continue;
            }
            let regions = callees.iter().map(|it| calling(editor, &it.0, &it.1, None)).collect();
            editor.replace_op(id, Op { regions, ..builtin_loop(&op) });
            for (symbol, _) in callees {
                if let Some(callee) = module.find(&symbol) {
                    module[callee].header.visibility = Some("private".into());
                }
            }
        }
    }
}

pub(super) fn optimize(editor: &mut Editor<'_>, env: &dyn Env) {
    for id in editor.ops_of(&[tf::If::KIND, tf::Case::KIND]) {
        let op = editor.body()[id].clone();
        let Some(callees) = callees(&op, env).filter(|_| editor.allows(FOLD)) else { continue };
        let is_inert = |body: &Body| {
            let mut ops = body.walk(Body::ENTRY).into_iter().map(|it| &body[it]);
            ops.all(|it| it.is_pure() || it.kind.is(Traits::TERMINATOR))
        };
        if op.results.iter().all(|&it| editor.uses().users(it).is_empty())
            && (is_stateless(&op) || callees.iter().all(|it| is_inert(&it.1)))
        {
            editor.begin(FOLD, [id]);
            editor.erase(id);
        } else if let Some(taken) = known_branch(editor, id, callees.len()) {
            let (symbol, callee) = &callees[taken];
            let call = func::Call { arguments: op.operands[1..].into(), callee: symbol.clone() };
            if let Some(call) = editor.try_replace_op(FOLD, id, call) {
                editor.inline(FOLD, call, symbol.clone(), callee);
            }
        }
    }
}
