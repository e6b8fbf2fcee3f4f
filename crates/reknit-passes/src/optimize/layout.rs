//! Chooses the layout of whole groups of ops, where moving one transpose at a time gets stuck.
//!
//! Each op of a group either stays as it is, or works on its tensors permuted in one way. A tensor
//! that is wanted in both layouts costs a transpose, so the best choice is a minimum cut.

use reknit_ir::{Constant, IntoOp, OpId, Traits, Values};
use reknit_rewrite::{Editor, Env, RuleName};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cut::{self, Net};
use crate::prelude::*;

/// `op(x…)` → `transpose(op(transpose(x)…))`, for a group of ops around which most transposes cancel.
pub(super) const ASSIGN: RuleName = RuleName("assign_layout");

/// The search for a cut takes quadratic time at worst.
const MAX_GROUP: usize = 4096;
/// So many of the ops beside a transpose are asked whether they would rather take its result.
const MAX_SIBLINGS: usize = 8;

pub(super) fn run(editor: &mut Editor<'_>, _: &dyn Env) {
    let old_ops = editor.body().op_count();
    // The ops that have been in a group, for each way to permute them.
    let mut seen: FxHashMap<Dims, FxHashSet<OpId>> = FxHashMap::default();
    for id in editor.ops_in_scope() {
        let Some(order) = permutation(editor, id) else { continue };
        editor.note_visit(id);
        let (op, uses) = (&editor.body()[id], editor.uses());
        let beside = uses.users(op.operands[0]).iter().take(MAX_SIBLINGS).copied();
        let above = uses.def(op.operands[0]).map(|it| (it, order.clone()));
        let below = uses.users(op.results[0]).iter().map(|&it| (it, shape::invert(&order)));
        let seeds = above.into_iter().chain(below).chain(beside.map(|it| (it, order.clone())));
        for (seed, order) in seeds.collect::<Vec<_>>() {
            if !is_flexible(editor, seed) {
                continue;
            }
            let group = Group::around(editor, seed, &order, seen.entry(order.clone()).or_default());
            // Beside a group that has just changed, the transposes have yet to cancel.
            if !group.ops.is_empty() && group.neighbours(editor).all(|op| op.index() < old_ops) {
                for op in group.best_to_permute(editor).into_iter().flatten() {
                    permute(editor, op, &order);
                }
            }
        }
    }
}

fn permutation(editor: &Editor<'_>, id: OpId) -> Option<Dims> {
    let transpose: tfl::Transpose = editor.body()[id].view()?;
    let rank = editor.body()[transpose.input].static_shape()?.len();
    shape::axes(&editor.constant(transpose.perm)?.to_ints()?, rank).filter(|it| it.len() == rank)
}

/// The operands that `op` computes on. Those after them are sizes or axes.
fn tensors(op: &Op) -> &[Value] {
    let takes_all = op.kind.is(Traits::ELEMENTWISE) || op.kind == tfl::Concatenation::KIND;
    if takes_all { &op.operands } else { &op.operands[..1] }
}

/// Whether an op does as well in any layout.
fn is_flexible(editor: &Editor<'_>, id: OpId) -> bool {
    let (body, op) = (editor.body(), &editor.body()[id]);
    let &[result] = &op.results[..] else { return false };
    let is_listed = |&list: &Value| editor.constant(list).and_then(Constant::to_ints).is_some();
    let suits = match op.kind {
        kind if kind == tfl::PRelu::KIND || kind.builtin.is_none() => false,
        kind if kind.is(Traits::BROADCASTS) || kind == tfl::Concatenation::KIND => true,
        kind if kind.is(Traits::ELEMENTWISE) => {
            op.operands.iter().all(|&it| body[it].shape() == body[result].shape())
        }
        kind if kind == tfl::Slice::KIND => op.operands[1..].iter().all(is_listed),
        _ if op.view::<Padding>().is_some() => is_listed(&op.operands[1]),
        _ => op.view::<Reduction>().is_some_and(|it| it.keeps_dims() && is_listed(&it.axes())),
    };
    // A transpose would keep an op from fusing with the `dequantize` before it.
    let is_plain = |&it: &Value| {
        body[it].dtype().is_some()
            && body[it].static_shape().is_some()
            && editor.uses().def(it).is_none_or(|def| body[def].kind != tfl::Dequantize::KIND)
    };
    suits && editor.is_live(id) && tensors(op).iter().chain([&result]).all(is_plain)
}

/// Flexible ops of one rank that share tensors.
struct Group<'a> {
    order: &'a [usize],
    ops: Vec<OpId>,
    places: FxHashMap<OpId, usize>,
    /// What they take and give, but for constants and scalars.
    values: Vec<Value>,
}

impl<'a> Group<'a> {
    /// Leaves out the ops that other groups have `taken`, and adds its own to those.
    fn around(
        editor: &Editor<'_>,
        seed: OpId,
        order: &'a [usize],
        taken: &mut FxHashSet<OpId>,
    ) -> Group<'a> {
        let (body, uses) = (editor.body(), editor.uses());
        let mut group =
            Group { order, ops: Vec::new(), places: FxHashMap::default(), values: Vec::new() };
        let (mut pending, mut seen) = (vec![seed], FxHashSet::default());
        while let Some(id) = pending.pop().filter(|_| group.ops.len() < MAX_GROUP) {
            if taken.contains(&id)
                || !is_flexible(editor, id)
                || body[body[id].results[0]].shape().map(<[_]>::len) != Some(order.len())
            {
                continue;
            }
            taken.insert(id);
            group.places.insert(id, group.ops.len());
            group.ops.push(id);
            for &value in tensors(&body[id]).iter().chain(&body[id].results) {
                let is_constant = uses.def(value).is_some_and(|it| body[it].constant().is_some());
                if !is_constant && body[value].shape() != Some(&[]) && seen.insert(value) {
                    group.values.push(value);
                    pending.extend(uses.def(value).iter().chain(uses.users(value)));
                }
            }
        }
        group
    }

    fn neighbours(&self, editor: &Editor<'_>) -> impl Iterator<Item = OpId> {
        let uses = editor.uses();
        let ops = |&it: &Value| uses.def(it).into_iter().chain(uses.users(it).iter().copied());
        self.values.iter().flat_map(ops)
    }

    /// Who wants `value` in which layout, and the number of elements that a transpose of it moves.
    fn net(&self, editor: &Editor<'_>, value: Value) -> (Net, usize) {
        let (body, uses) = (editor.body(), editor.uses());
        let sizes = body[value].shape().unwrap_or_default();
        let is_vector = shape::keeps_order(&shape::with_rank(sizes, self.order.len()), self.order);
        let (mut net, inverse) = (Net::default(), shape::invert(self.order));
        net.has_source = uses.def(value).is_none();
        let maker = uses.def(value).map(|op| (op, &inverse[..]));
        for (op, cancelling) in uses.users(value).iter().map(|&it| (it, self.order)).chain(maker) {
            match (self.places.get(&op), permutation(editor, op)) {
                (Some(&place), _) => net.nodes.push(place),
                (_, Some(order)) if *order == *cancelling => net.has_sink = true,
                // These take or give any layout for nothing.
                (_, Some(_)) => {}
                _ if is_vector && body[op].kind == tfl::Reshape::KIND => {}
                _ => net.has_source = true,
            }
        }
        (net, if is_vector { 0 } else { count(sizes) })
    }

    /// The ops to permute, if that leaves fewer transposes and moves no more elements.
    fn best_to_permute(&self, editor: &Editor<'_>) -> Option<Vec<OpId>> {
        let (nets, sizes): (Vec<_>, Vec<_>) =
            self.values.iter().map(|&it| self.net(editor, it)).unzip();
        let cost = |sides: &[bool]| {
            let cut = nets.iter().zip(&sizes).filter(|(net, _)| net.is_cut(sides));
            cut.fold((0, 0usize), |(ops, moved), (_, &size)| (ops + 1, moved.saturating_add(size)))
        };
        let sides = cut::minimum(self.ops.len(), &nets);
        let (old, new) = (cost(&vec![false; sides.len()]), cost(&sides));
        let chosen = self.ops.iter().zip(sides).filter_map(|(&op, side)| side.then_some(op));
        (new.0 < old.0 && new.1 <= old.1).then(|| chosen.collect())
    }
}

/// Replaces a flexible op by the same in another layout, between transposes.
fn permute(editor: &mut Editor<'_>, id: OpId, order: &[usize]) -> Option<()> {
    let (op, inverse) = (editor.body()[id].clone(), shape::invert(order));
    let ty = editor.body()[op.results[0]].clone();
    let moved = |axis: i64| Some(inverse[shape::axis(axis, order.len())?] as i64);
    let lists = match op.kind {
        kind if kind.is(Traits::ELEMENTWISE) || kind == tfl::Concatenation::KIND => 0..0,
        kind if kind == tfl::Slice::KIND => 1..3,
        _ => 1..2,
    };
    let permuted = |at: usize| {
        let old = editor.constant(op.operands[at])?.to_ints()?;
        if op.view::<Reduction>().is_some() {
            return old.into_iter().map(moved).collect();
        }
        let rows: Vec<_> = old.chunks((old.len() / order.len()).max(1)).collect();
        Some(
            order.iter().map(|&axis| rows.get(axis).copied()).collect::<Option<Vec<_>>>()?.concat(),
        )
    };
    let lists: Vec<_> = lists.map(|at| Some((at, permuted(at)?))).collect::<Option<_>>()?;
    let mut new = match op.view::<tfl::Concatenation>() {
        Some(it) => tfl::Concatenation { axis: moved(it.axis.into())? as i32, ..it }.into_op(),
        None => op.with_operands(op.operands.clone()),
    };
    let cursor = editor.try_begin_at(ASSIGN, id)?;
    let operands: Values = tensors(&op).iter().map(|&it| transposed(&cursor, it, order)).collect();
    new.operands[..operands.len()].copy_from_slice(&operands);
    for (at, list) in lists {
        let old = cursor.ty(op.operands[at]);
        new.operands[at] = cursor.i32s(old.shape().expect("a constant has a shape"), list);
    }
    let result = cursor.build(new, ty.with_shape(&pick(ty.shape().unwrap_or_default(), order)));
    let result = transposed(&cursor, result, &inverse);
    editor.replace(id, &[result]);
    Some(())
}

/// Leaves a scalar as it is, and gives any other operand the axes that broadcasting adds.
fn transposed(builder: &impl Builder, input: Value, order: &[usize]) -> Value {
    let ty = builder.ty(input);
    let own = ty.shape().unwrap_or_default();
    let sizes = shape::with_rank(own, order.len());
    let reshaped = |to: &[usize]| {
        builder.build(tfl::Reshape { input, shape: builder.dims(to) }, ty.with_shape(to))
    };
    if own.is_empty() {
        return input;
    } else if shape::keeps_order(&sizes, order) {
        return reshaped(&pick(&sizes, order));
    }
    let input = if *sizes == *own { input } else { reshaped(&sizes) };
    let perm = builder.dims(order);
    builder.build(tfl::Transpose { input, perm }, ty.with_shape(&pick(&sizes, order)))
}
