//! `Loop` and `Scan`.
//!
//! The ops in a loop wait for the types of what it carries, which are known only once a turn has been lowered. So a
//! loop lowers a copy of its graph: first to learn those types, and then for good.

use reknit_ir::{DYNAMIC, Type, Values};
use reknit_layers::scatter::overwrite_run;
use reknit_passes::shared::expr::loops::build_loop;

use super::{call, joint_type};
use crate::lower::{node, prelude::*};

/// Each loop lowers those within it at least twice.
const MAX_NESTING: usize = 6;

/// What one turn of a loop gives.
struct Turn<'a> {
    goes_on: Expr<'a>,
    state: Vec<Expr<'a>>,
    /// The loop gives each of these for all its turns, along a new first axis.
    items: Vec<Expr<'a>>,
}

/// Takes up to `limit` turns for as long as each says so, if the first `starts`. Gives the last state, and
/// then the stacked items.
fn run<'a>(
    node: &Node<'a>,
    limit: Size<'a>,
    starts: Expr<'a>,
    mut state: Vec<Expr<'a>>,
    take_turn: impl Fn(Expr<'a>, Expr<'a>, &[Expr<'a>]) -> Attempt<Turn<'a>>,
) -> Attempt<Vec<Expr<'a>>> {
    let (cx, zero) = (node.cx, Expr::scalar(node.cx, DType::I32, 0.0));
    require!(nesting(cx, &node.op) <= MAX_NESTING, "its graphs nest over {MAX_NESTING} deep");
    // Each trial that changes a type makes another size dynamic, so this ends.
    let trial = loop {
        let types: Vec<Type> =
            [&[zero], &state[..]].concat().iter().map(|it| cx.ty(it.value)).collect();
        let mut trial = None;
        cx.build_region(&types, |arguments| {
            let arguments: Vec<_> = arguments.iter().map(|&argument| zero.with(argument)).collect();
            trial = Some(take_turn(arguments[0], zero.eq(0), &arguments[1..])?);
            Ok(Values::new())
        })?;
        let trial = trial.expect("the region was built");
        for (old, &new) in state.iter_mut().zip(&trial.state) {
            *old = old.retyped(&joint_type(*old, new)?);
        }
        if state.iter().map(|it| cx.ty(it.value)).eq(types[1..].iter().cloned()) {
            break trial;
        }
    };
    let is_counted = [starts, trial.goes_on].iter().all(|truth| cx.is_splat_of(truth.value, 1.0));
    let stacks: Vec<Stack<'a>> =
        trial.items.iter().map(|&item| Stack::new(item, limit, is_counted)).collect();
    let first = [zero, starts]
        .into_iter()
        .chain(state.iter().copied())
        .chain(stacks.iter().zip(&trial.items).flat_map(|(stack, &item)| stack.empty(item)));
    let carried = 2 + state.len();
    let last = build_loop(
        &first.collect::<Vec<_>>(),
        |old| if is_counted { old[0].lt(limit) } else { old[0].lt(limit) & old[1] },
        |old| {
            let Turn { goes_on, state, items } = take_turn(old[0], zero.eq(0), &old[2..carried])?;
            let mut parts = old[carried..].iter().copied();
            let grown = stacks
                .iter()
                .zip(items)
                .flat_map(|(stack, item)| stack.pushed(&mut parts, old[0], item));
            Ok([old[0] + 1, goes_on].into_iter().chain(state).chain(grown).collect())
        },
    )?;
    let mut parts = last[carried..].iter().copied();
    let stacked = stacks.iter().map(|stack| stack.finished(&mut parts, last[0]));
    Ok(last[2..carried].iter().copied().chain(stacked).collect())
}

fn nesting(cx: &Cx<'_>, op: &Op) -> usize {
    let inner = op.regions.iter().flat_map(|&region| cx.body().ops(region));
    inner.map(|id| 1 + nesting(cx, &cx.body()[id])).max().unwrap_or(0)
}

/// How a loop carries the items of all its turns so far.
enum Stack<'a> {
    /// In one tensor, with room for so many. That takes a number of turns and a shape that are known before.
    Reserved(Size<'a>),
    /// As a growing vector of their elements, and the shape of the last item. It holds the sizes in an item's type.
    Growing(Dims),
}

impl<'a> Stack<'a> {
    fn new(item: Expr<'a>, limit: Size<'a>, is_counted: bool) -> Stack<'a> {
        /// Room of a static size is a constant of the file.
        const MAX_RESERVED: usize = 1 << 24;
        let room = count(&item.sizes()).saturating_mul(limit.known().unwrap_or(1).max(1) as usize);
        if is_counted && room <= MAX_RESERVED {
            Stack::Reserved(limit)
        } else {
            Stack::Growing(item.sizes())
        }
    }

    /// The values that the loop starts with. Neither form is empty, as LiteRT prepares a turn even if it takes none.
    fn empty(&self, item: Expr<'a>) -> Vec<Expr<'a>> {
        match self {
            Stack::Reserved(turns) => {
                vec![item.with(0).broadcast_to([turns.max(1)].into_iter().chain(item.shape()))]
            }
            Stack::Growing(sizes) => {
                let elements =
                    item.with(0).with_rank(1).retyped(&Type::tensor(&[DYNAMIC], item.dtype()));
                vec![elements, item.with(item.cx().dims(&vec![0; sizes.len() + 1]))]
            }
        }
    }

    /// Takes the values of this stack from `carried`, and gives them with `item` added.
    fn pushed(
        &self,
        carried: &mut impl Iterator<Item = Expr<'a>>,
        turn: Expr<'a>,
        item: Expr<'a>,
    ) -> Vec<Expr<'a>> {
        let earlier = carried.next().expect(CARRIED);
        if let Stack::Reserved(_) = self {
            return vec![overwrite_run(earlier, 0, Size::of_element(turn), item.unsqueeze(0))];
        }
        carried.next();
        let elements = Expr::concat(&[earlier, item.flattened()], 0);
        vec![elements, Size::list(item.cx(), &item.unsqueeze(0).shape())]
    }

    fn finished(&self, carried: &mut impl Iterator<Item = Expr<'a>>, turns: Expr<'a>) -> Expr<'a> {
        let all = carried.next().expect(CARRIED);
        let sizes = match self {
            Stack::Reserved(turns) => return all.narrow(0, 0, *turns),
            Stack::Growing(sizes) => sizes,
        };
        let shape = carried.next().expect(CARRIED);
        let size = |(&size, axis): (&usize, usize)| {
            if size == DYNAMIC { shape.entry(axis) } else { size.into() }
        };
        let shape = [Size::of_element(turns)].into_iter().chain(sizes.iter().zip(1..).map(size));
        all.narrow(0, 1, all.size(0) - 1).reshape(shape)
    }
}

const CARRIED: &str = "the loop carries what each stack starts with";

/// The results of a graph as a turn, of which the first `carried` are the state.
fn split_turn<'a>(goes_on: Expr<'a>, results: &[Expr<'a>], carried: usize) -> Attempt<Turn<'a>> {
    let (state, items) = results
        .split_at_checked(carried)
        .ok_or_else(|| blocked!("its graph gives too few results"))?;
    Ok(Turn { goes_on, state: state.to_vec(), items: items.to_vec() })
}

/// As in ONNX Runtime, a turn can end the loop even if the op has no first condition.
pub(super) fn repeat<'a>(node: &Node<'a>) -> Attempt<Vec<Expr<'a>>> {
    let limit = node.limit(0)?.unwrap_or(i32::MAX.into());
    let starts = node.optional_scalar(1)?.unwrap_or(Expr::scalar(node.cx, DType::Bool, 1.0));
    run(node, limit, starts, node.inputs_from(2)?, |turn, goes_on, state| {
        let results = call(node, "body", &[&[turn.cast(DType::I64), goes_on], state].concat())?;
        let (&goes_on, results) = results.split_first().ok_or(NoMatch)?;
        split_turn(node::scalar(goes_on)?, results, state.len())
    })
}

pub(super) fn scan<'a>(node: &Node<'a>) -> Attempt<Vec<Expr<'a>>> {
    require!(node.opset() >= 9, "reknit converts it from operator set 9 on");
    let (mut state, scanned) = (node.inputs_from(0)?, node.positive("num_scan_inputs", None)?);
    let carried = state.len().checked_sub(scanned).ok_or(NoMatch)?;
    // The axis of time of an input or an output, and whether time runs backwards along it.
    let timing = |side: &str, at: usize, rank: usize| {
        let listed = |what: &str| {
            Attempt::Ok(
                node.or(&format!("scan_{side}_{what}"), Vec::new())?.get(at).copied().unwrap_or(0),
            )
        };
        let reversed: &[usize] = if listed("directions")? == 0_i64 { &[] } else { &[0] };
        Attempt::Ok((node::axis(listed("axes")?, rank)?, reversed))
    };
    let mut inputs = state.split_off(carried);
    for (at, input) in inputs.iter_mut().enumerate() {
        let (axis, reversed) = timing("input", at, input.rank())?;
        *input = input.move_axis(axis, 0).flip(reversed);
    }
    let always = Expr::scalar(node.cx, DType::Bool, 1.0);
    let mut results = run(node, inputs[0].size(0), always, state, |turn, _, state| {
        let arguments = state.iter().copied().chain(inputs.iter().map(|input| input.take(0, turn)));
        split_turn(always, &call(node, "body", &arguments.collect::<Vec<_>>())?, carried)
    })?;
    for (at, output) in results[carried..].iter_mut().enumerate() {
        let (axis, reversed) = timing("output", at, output.rank())?;
        *output = output.flip(reversed).move_axis(0, axis);
    }
    Ok(results)
}
