//! litert-torch marks the inputs and outputs of an op that it would like to keep whole with
//! `mark_tensor` calls, which give back their operand. The calls of one op share an id.

use reknit_ir::{Attr, Attrs, Body, Float, IntoOp, OpId, SmolStr, Value, Values, func, stablehlo};
use reknit_rewrite::{Editor, Env, FunctionDraft, RuleName};
use reknit_tensor::DType;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value as Json;

/// The ops between the marks of one id → a composite.
pub(super) const OUTLINE: RuleName = RuleName("outline_marked_ops");
/// `mark_tensor(x)` → `x`.
pub(super) const REMOVE: RuleName = RuleName("remove_mark");

#[derive(Default)]
struct Group {
    name: SmolStr,
    /// Each mark, after its position among the inputs or outputs.
    inputs: Vec<(u64, OpId)>,
    outputs: Vec<(u64, OpId)>,
    attrs: Option<Attrs>,
}

pub(super) fn run(editor: &mut Editor<'_>, env: &dyn Env) {
    let marks: Vec<OpId> = editor
        .body()
        .walk(Body::ENTRY)
        .into_iter()
        .filter(|&op| is_mark(editor.body(), op))
        .collect();
    // Ops are numbered in order, and a composite takes the place of its first output.
    let mut places: FxHashMap<OpId, OpId> = FxHashMap::default();
    for group in groups(editor.body(), &marks) {
        if editor.allows(OUTLINE) {
            outline(editor, env, group, &mut places);
        }
    }
    // Without its marks a group is still right, so one that could not be outlined just loses them.
    for mark in marks {
        if editor.is_live(mark) && editor.allows(REMOVE) {
            editor.begin(REMOVE, [mark]);
            editor.replace(mark, &editor.body()[mark].operands.clone());
        }
    }
    if !places.is_empty() {
        editor.erase_dead_ops();
    }
}

fn is_mark(body: &Body, op: OpId) -> bool {
    let op = &body[op];
    op.view::<stablehlo::CustomCall>().is_some_and(|call| call.call_target_name == "mark_tensor")
        && op.operands.len() == 1
        && body.types(&op.operands) == body.types(&op.results)
}

/// The groups of `marks`, each after those nested in it.
fn groups(body: &Body, marks: &[OpId]) -> Vec<Group> {
    let mut groups: FxHashMap<String, Group> = FxHashMap::default();
    for &mark in marks {
        let config =
            body[mark].attrs.get("backend_config").and_then(Attr::as_str).unwrap_or_default();
        let config: Json = serde_json::from_str(config).unwrap_or_default();
        let (Some(name), Some(position)) = (config["name"].as_str(), config["pos"].as_u64()) else {
            continue;
        };
        let group = groups.entry(format!("{name} {}", config["id"])).or_default();
        group.name = name.into();
        group.attrs =
            group.attrs.take().or(attr(&config["attr"]).as_ref().and_then(Attr::as_dict).cloned());
        if config["is_input"] == true { &mut group.inputs } else { &mut group.outputs }
            .push((position, mark));
    }
    let mut groups: Vec<Group> =
        groups.into_values().filter(|group| !group.outputs.is_empty()).collect();
    groups.sort_by_key(|group| group.outputs.last().map(|&(_, mark)| mark));
    groups
}

fn attr(json: &Json) -> Option<Attr> {
    Some(match json {
        Json::Null => return None,
        Json::Bool(value) => Attr::Bool(*value),
        Json::Number(number) => match number.as_i64() {
            Some(value) => Attr::Int(value, DType::I64),
            None => Attr::Float(Float((number.as_f64()? as f32).into()), DType::F32),
        },
        Json::String(text) => Attr::Str(text.into()),
        Json::Array(items) => Attr::Array(items.iter().filter_map(attr).collect()),
        Json::Object(entries) => Attr::Dict(
            entries.iter().filter_map(|(key, it)| Some((key.into(), attr(it)?))).collect(),
        ),
    })
}

fn outline(
    editor: &mut Editor<'_>,
    env: &dyn Env,
    mut group: Group,
    places: &mut FxHashMap<OpId, OpId>,
) -> Option<()> {
    let anchor = group.outputs.first()?.1;
    let [inputs, outputs] = [&mut group.inputs, &mut group.outputs].map(|marks| {
        marks.sort();
        marks.iter().map(|&(_, mark)| mark).collect::<Vec<_>>()
    });
    let body = editor.body();
    let is_beside = |&mark: &OpId| body.block_of(mark) == body.block_of(anchor);
    if inputs.iter().any(|&mark| mark > anchor) || !inputs.iter().chain(&outputs).all(is_beside) {
        return None;
    }
    let operands =
        |marks: &[OpId]| marks.iter().map(|&mark| body[mark].operands[0]).collect::<Values>();
    let arguments: Values = inputs.iter().map(|&mark| body[mark].results[0]).collect();
    let results = operands(&outputs);
    let mut ops = ops_between(editor, &arguments, &results)?;
    ops.retain(is_beside);
    ops.sort_by_key(|op| *places.get(op).unwrap_or(op));

    let (mut function, mut copier) = FunctionDraft::taking(body, &arguments, anchor);
    for &op in &ops {
        if is_mark(body, op) {
            copier.bind(&body[op].results, &[copier.get(body[op].operands[0])?]);
        } else {
            function.copy(&mut copier, op)?;
        }
    }
    let returned = results.iter().map(|&result| copier.get(result)).collect::<Option<_>>()?;
    let composite = stablehlo::Composite {
        inputs: operands(&inputs),
        name: group.name.clone(),
        composite_attributes: group.attrs,
        decomposition: env.outlined(editor.outlined.len() as u32),
        version: None,
    };
    let types = body.types(&results);
    let header = reknit_ir::Header::private(format!("{}.impl", group.name));
    editor.outlined.push(function.finish(header, returned));
    editor.begin(OUTLINE, outputs.iter().chain(&ops).copied());
    let composite = editor.insert(anchor, composite.into_op(), types);
    places.insert(composite, anchor);
    for (mark, result) in outputs.into_iter().zip(editor.body()[composite].results.clone()) {
        editor.replace(mark, &[result]);
    }
    Some(())
}

/// The ops that compute `results` from `arguments`, unless one of them has an effect.
fn ops_between(editor: &Editor<'_>, arguments: &[Value], results: &[Value]) -> Option<Vec<OpId>> {
    let (mut pending, mut seen, mut ops) = (results.to_vec(), FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        let Some(op) =
            editor.uses().def(value).filter(|&op| !arguments.contains(&value) && seen.insert(op))
        else {
            continue;
        };
        if !editor.body()[op].is_pure() && editor.body()[op].kind != func::Call::KIND {
            return None;
        }
        ops.push(op);
        let with_nested = editor.nested_ops(op).into_iter().chain([op]);
        pending.extend(with_nested.flat_map(|op| &editor.body()[op].operands));
    }
    Some(ops)
}
