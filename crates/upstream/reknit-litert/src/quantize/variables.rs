//! Variables that hold quantized values.

use reknit_ir::{Attr, Body, Element, OpId, SmolStr, TensorType, Type, spelt};
use reknit_passes::prelude::*;
use reknit_rewrite::{Action, Editor, ModuleEditor, Pass, RuleName};
use rustc_hash::FxHashMap;

use super::kernels::CASTS;
use crate::propagation::{Grid, after, is_float};

pub(crate) static QUANTIZE: Pass = Pass {
    name: "tfl-quantize-variables",
    summary: "Stores each variable in the quantized type in which it is read, or else written.",
    action: Action::Module(run),
    steps: &[STORE],
    is_lossy: true,
    ..Pass::PLAIN
};

/// A variable of floats → one of quantized values, converted at each read and write.
const STORE: RuleName = RuleName("quantize_variable");

/// A variable's container and name.
type Name = [SmolStr; 2];

/// What all the handles of a variable tell of it.
#[derive(Default)]
struct Variable {
    read_as: Option<Type>,
    written_as: Option<Type>,
    /// Whether some other op takes a handle, and so would see the stored values.
    escapes: bool,
}

fn run(module: &mut ModuleEditor<'_>) {
    let mut variables = FxHashMap::default();
    module.ids().into_iter().for_each(|id| survey(&module[id].editor, &mut variables));
    module.ids().into_iter().for_each(|id| retype_all(&mut module[id].editor, &variables));
}

fn handles(editor: &Editor<'_>) -> Vec<(OpId, Name)> {
    let handle = |id: OpId| {
        let op = editor.body()[id].view::<tfl::VarHandle>()?;
        Some((id, [op.container, op.shared_name].map(Option::unwrap_or_default)))
    };
    editor.body().walk(Body::ENTRY).into_iter().filter_map(handle).collect()
}

fn survey(editor: &Editor<'_>, variables: &mut FxHashMap<Name, Variable>) {
    let (body, uses) = (editor.body(), editor.uses());
    for (handle, name) in handles(editor) {
        let variable = variables.entry(name).or_default();
        for (user, _) in editor.operand_uses(body[handle].results[0]) {
            let op = &body[user];
            if op.kind == tfl::ReadVariable::KIND && is_float(&body[op.results[0]]) {
                let mut users = uses.users(op.results[0]).iter().map(|&it| &body[it]);
                let ty = users.find(|it| it.kind == CASTS.quantize).map(|it| &body[it.results[0]]);
                variable.read_as = variable.read_as.take().or(ty.cloned());
            } else if op.kind == tfl::AssignVariable::KIND && is_float(&body[op.operands[1]]) {
                let ty = CASTS.source(editor, op.operands[1]).map(|it| &body[it]);
                variable.written_as = variable.written_as.take().or(ty.cloned());
            } else {
                variable.escapes = true;
            }
        }
    }
}

fn retype_all(editor: &mut Editor<'_>, variables: &FxHashMap<Name, Variable>) {
    for (handle, name) in handles(editor) {
        let Variable { read_as, written_as, escapes } = &variables[&name];
        // Upstream spells even an empty name out.
        let [container, name] = name.map(Attr::Str);
        let attrs = editor.body()[handle].attrs.with("container", container);
        editor.set_attrs(handle, attrs.with("shared_name", name));
        if let Some(ty) = read_as.as_ref().or(written_as.as_ref()).filter(|_| !escapes) {
            retype(editor, handle, ty);
        }
    }
}

fn retype(editor: &mut Editor<'_>, handle: OpId, stored: &Type) -> Option<()> {
    let (grid, resource) = (Grid::of(stored)?, editor.body()[handle].results[0]);
    editor.try_begin(STORE, [handle]).then_some(())?;
    for (user, _) in editor.operand_uses(resource) {
        let op = editor.body()[user].clone();
        if let Some(&result) = op.results.first() {
            let (floats, uses) = (editor.body()[result].clone(), editor.operand_uses(result));
            editor.retype(result, grid.on(&floats)?);
            let read = CASTS.dequantize(editor, after(editor, result)?, result, floats);
            uses.into_iter().for_each(|(user, at)| editor.set_operand(user, at, read));
            continue;
        }
        let mut value = CASTS.source(editor, op.operands[1]).unwrap_or(op.operands[1]);
        let ty = grid.on(&editor.body()[value])?;
        if ty != editor.body()[value] {
            value = CASTS.quantize(editor, user, value, ty);
        }
        editor.set_operand(user, 1, value);
        editor.uses().def(op.operands[1]).inspect(|&def| _ = editor.erase_if_dead(def));
    }
    let element = Element::Opaque(format!("!tf_type.resource<{}>", spelt(stored)).into());
    editor.retype(resource, Type::Tensor(TensorType { shape: None, element }.into()));
    Some(())
}
