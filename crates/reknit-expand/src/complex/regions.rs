//! Loops, branches, reductions, scatters and sorts, which hand complex numbers to their regions.
//!
//! Each such value becomes two, so that a loop updates the parts of a large tensor in place.

use reknit_ir::{BlockId, Body, OpId, OpKind, Traits, Type, Values};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env, RuleName};

use super::parts::{has_complex, has_kernel, is_complex};

/// An op with regions on complex numbers → the same with two values for each.
pub(super) const CARRY: RuleName = RuleName("carry_complex_parts");
/// A reduction or a scatter that only adds or overwrites complex numbers → one for each part.
pub(super) const REPEAT: RuleName = RuleName("repeat_for_each_part");

/// The ops that take any number of values.
#[rustfmt::skip]
const VARIADIC: &[OpKind] = &[
    hlo::Case::KIND, hlo::If::KIND, hlo::Reduce::KIND, hlo::ReduceWindow::KIND, hlo::Scatter::KIND,
    hlo::Sort::KIND, hlo::While::KIND, tfl::If::KIND, tfl::While::KIND,
];

pub(super) fn split(editor: &mut Editor<'_>, _: &dyn Env) {
    let body = editor.body();
    let only_passes_on = |op: &Op| {
        op.kind.is(Traits::TERMINATOR) || VARIADIC.contains(&op.kind) && !combines(op.kind)
    };
    let mut ops = body.walk(Body::ENTRY).into_iter().map(|id| &body[id]);
    if ops.all(|op| !has_complex(body, op) || has_kernel(body, op) || only_passes_on(op)) {
        return;
    }
    for id in editor.ops_of(VARIADIC) {
        let (body, op) = (editor.body(), &editor.body()[id]);
        if !has_complex(body, op) {
            continue;
        } else if !is_linear(body, op) {
            carry_parts(editor, id);
        } else if editor.try_begin(REPEAT, [id]) {
            repeat_for_each_part(editor, id);
        }
    }
}

/// Whether the region of such an op is a function of single elements.
fn combines(kind: OpKind) -> bool {
    [hlo::Reduce::KIND, hlo::ReduceWindow::KIND, hlo::Scatter::KIND, hlo::Sort::KIND]
        .contains(&kind)
}

fn is_linear(body: &Body, op: &Op) -> bool {
    combines(op.kind) && op.kind != hlo::Sort::KIND && op.results.len() == 1 && {
        let region = op.regions[0];
        let overwrites = body.arguments(region).get(1..) == Some(body.results(region));
        let adds = hlo::reducer(body, region) == Some(BinaryFn::Add);
        // Beside the sum and the terminator, the region has nothing that would need another type.
        (overwrites || adds) && body.ops(region).count() == 1 + usize::from(adds)
    }
}

/// The real part of `value` for 0 and the imaginary one for 1, or else `value` if it is not complex.
fn part(builder: &impl Builder, value: Value, which: usize) -> Value {
    let ty = builder.ty(value);
    if !is_complex(&ty) {
        return value;
    }
    let kind = [hlo::Real::KIND, hlo::Imag::KIND][which];
    builder.build_plain(kind, &[value], ty.with_element(DType::F32))
}

fn repeat_for_each_part(editor: &mut Editor<'_>, id: OpId) {
    let old = editor.body()[id].clone();
    let [lhs, rhs] = [0, 1].map(|which| {
        let copy = editor.duplicate(id).expect("a linear region uses only its arguments");
        for (at, &operand) in old.operands.iter().enumerate() {
            let part = part(&editor.before(copy), operand, which);
            editor.set_operand(copy, at, part);
        }
        let (body, new) = (editor.body(), &editor.body()[copy]);
        let (region, result) = (new.regions[0], new.results[0]);
        for value in [body.arguments(region), body.results(region), &[result]].concat() {
            editor.retype(value, editor.body()[value].with_element(DType::F32));
        }
        result
    });
    let ty = editor.body()[old.results[0]].clone();
    let joined = editor.before(id).build(hlo::Complex { lhs, rhs }, ty);
    editor.replace(id, &[joined]);
}

fn carry_parts(editor: &mut Editor<'_>, id: OpId) {
    let old = editor.body()[id].clone();
    if !editor.try_begin(CARRY, [id]) {
        return;
    }
    // A comparator takes two elements of each operand in turn.
    let group = if old.kind == hlo::Sort::KIND { 2 } else { 1 };
    for &region in &old.regions {
        split_arguments(editor, region, group);
        let Some(end) = editor.body().terminator(region) else { continue };
        let terminator = editor.body()[end].clone();
        let values = split_values(&editor.before(end), &terminator.operands);
        editor.replace_op(end, terminator.with_operands(values));
    }
    let operands = split_values(&editor.before(id), &old.operands);
    let old_types = editor.body().types(&old.results);
    let types = old_types.iter().flat_map(|ty| match ty.complex_part() {
        Some(_) => vec![ty.with_element(DType::F32); 2],
        None => vec![ty.clone()],
    });
    let new = Op { regions: old.regions.clone(), ..old.with_operands(operands) };
    let new = editor.insert(id, new, types.collect::<Vec<Type>>());
    editor.hand_over_regions(id, new);

    let mut values = editor.body()[new].results.clone().into_iter();
    let mut next = || values.next().expect("each part has a result");
    let cursor = editor.before(id);
    let result = |ty: Type| match ty.complex_part() {
        Some(_) => cursor.build(hlo::Complex { lhs: next(), rhs: next() }, ty),
        None => next(),
    };
    let results: Values = old_types.into_iter().map(result).collect();
    editor.replace(id, &results);
}

/// `values`, with its two parts in the place of each complex one.
fn split_values(builder: &impl Builder, values: &[Value]) -> Values {
    let parts = |&value: &Value| {
        let count = if is_complex(&builder.ty(value)) { 2 } else { 1 };
        (0..count).map(move |which| part(builder, value, which))
    };
    values.iter().flat_map(parts).collect()
}

/// Gives `region` the real parts and then the imaginary ones of each `group` of complex arguments.
fn split_arguments(editor: &mut Editor<'_>, region: BlockId, group: usize) {
    let Some(first) = editor.body().ops(region).next() else { return };
    let mut joins = Vec::new();
    editor.edit(|body| {
        let mut new = Values::new();
        for values in body.arguments(region).to_vec().chunks(group) {
            if !is_complex(&body[values[0]]) {
                new.extend_from_slice(values);
                continue;
            }
            let ty = body[values[0]].with_element(DType::F32);
            let parts: Values = (0..2 * values.len()).map(|_| body.add_value(ty.clone())).collect();
            let (reals, imaginaries) = parts.split_at(values.len());
            let join =
                |at: usize| (values[at], hlo::Complex { lhs: reals[at], rhs: imaginaries[at] });
            joins.extend((0..values.len()).map(join));
            new.extend(parts);
        }
        *body.arguments_mut(region) = new;
    });
    for (old, join) in joins {
        let ty = editor.body()[old].clone();
        let joined = editor.before(first).build(join, ty);
        editor.replace_uses(old, joined);
    }
}
