//! What is known of the short lists of integers in which a graph computes its shapes.
//!
//! An exporter spells `x.view(batch, -1, 64)` as a chain of `Shape`, `Gather` and `Concat`. If `batch` is
//! dynamic, that list is no constant, and yet its other entries decide the type of the result. So this
//! looks back through the ops that have been lowered, entry by entry. A lowering then builds only the
//! sizes that it needs, and the chain is dead.

use std::cell::{Cell, RefCell};

use reknit_ir::{DYNAMIC, Traits};
use reknit_tensor::Tensor;
use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::read::MAX_RANK;

/// Longer tensors are data, and not lists of sizes.
pub(super) const MAX_ENTRIES: usize = 128;
/// How many ops one question may look at. The answer is then less exact, but never wrong.
const MAX_STEPS: usize = 200;

/// An axis of a tensor.
pub(super) type Axis = (Value, usize);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entry {
    Number(i64),
    /// The dynamic size of an axis.
    SizeOf(Axis),
    Unknown,
}

/// The entries of `list`, row by row.
pub(super) fn entries(list: Expr<'_>) -> Attempt<Vec<Entry>> {
    require!(!list.dtype().is_float(), "it takes floats for a list of integers");
    Search::new(list.cx()).entries(list.value).ok_or_else(|| {
        blocked!("a list of sizes is long, or its length is not known before the model runs")
    })
}

pub(super) fn of_list(list: Expr<'_>) -> Attempt<Vec<Size<'_>>> {
    Ok(entries(list)?.into_iter().enumerate().map(|(at, entry)| entry.to_size(list, at)).collect())
}

impl Entry {
    /// The size that it is, as the entry `at` of `list`.
    pub(super) fn to_size(self, list: Expr<'_>, at: usize) -> Size<'_> {
        match self {
            Entry::Number(number) => Size::Static(number),
            Entry::SizeOf((tensor, axis)) => list.with(tensor).size(axis),
            Entry::Unknown => list.entry(at),
        }
    }
}

/// The size of each axis of `x`.
pub(super) fn of_shape(x: Expr<'_>) -> Vec<Entry> {
    (0..x.rank()).map(|axis| Search::new(x.cx()).size((x.value, axis))).collect()
}

/// [`Expr::shape`], read off the earliest tensors that have the same sizes.
pub(super) fn shape(x: Expr<'_>) -> Vec<Size<'_>> {
    of_shape(x).into_iter().map(|entry| entry.to_size(x, 0)).collect()
}

/// `result` itself, or the constant that it is if all its entries are known.
pub(super) fn settled(result: Expr<'_>) -> Attempt<Value> {
    let (cx, sizes) = (result.cx(), result.sizes());
    let known: Dims = sizes.iter().copied().filter(|&size| size != DYNAMIC).collect();
    require!(
        sizes.len() <= MAX_RANK && i32::try_from(count(&known)).is_ok(),
        "its result would be larger than any tensor of LiteRT"
    );
    if result.dtype().is_float() || cx.constant(result.value).is_ok() {
        return Ok(result.value);
    }
    let numbers = Search::new(cx)
        .entries(result.value)
        .and_then(|entries| entries.into_iter().map(number).collect::<Option<Vec<i64>>>());
    Ok(numbers.map_or(result.value, |numbers| cx.integers(result.dtype(), &sizes, numbers)))
}

fn number(entry: Entry) -> Option<i64> {
    if let Entry::Number(number) = entry { Some(number) } else { None }
}

struct Search<'a> {
    cx: &'a Cx<'a>,
    steps_left: Cell<usize>,
    origins: RefCell<FxHashMap<Axis, Axis>>,
}

impl<'a> Search<'a> {
    fn new(cx: &'a Cx<'a>) -> Search<'a> {
        Search { cx, steps_left: Cell::new(MAX_STEPS), origins: Default::default() }
    }

    fn maker(&self, value: Value) -> Option<Op> {
        self.steps_left.set(self.steps_left.get().checked_sub(1)?);
        self.cx.maker(value)
    }

    /// None if `list` is no short list of integers or truth values.
    fn entries(&self, list: Value) -> Option<Vec<Entry>> {
        let length = count(&self.cx.shape(list).ok()?);
        if length > MAX_ENTRIES || self.cx.dtype(list).ok()?.is_float() {
            return None;
        } else if let Ok(numbers) = self.cx.ints(list) {
            return Some(numbers.into_iter().map(Entry::Number).collect());
        }
        let traced = self.maker(list).and_then(|op| self.results_of(&op, list));
        Some(traced.filter(|it| it.len() == length).unwrap_or(vec![Entry::Unknown; length]))
    }

    fn results_of(&self, op: &Op, result: Value) -> Option<Vec<Entry>> {
        if let Some(tfl::Shape { input }) = op.view() {
            let entry = |(axis, &size): (usize, &usize)| {
                if size == DYNAMIC {
                    Entry::SizeOf((input, axis))
                } else {
                    Entry::Number(size as i64)
                }
            };
            return Some(self.cx.sizes(input).ok()?.iter().enumerate().map(entry).collect());
        } else if op.kind == tfl::Concatenation::KIND {
            return self.moved(op, op.operands.len(), result);
        } else if op.kind.is(Traits::MOVES) {
            return self.moved(op, 1, result);
        } else if op.kind.is(Traits::ELEMENTWISE) || op.kind == tfl::SelectV2::KIND {
            return self.computed(op, result);
        }
        None
    }

    /// Folds the op on the positions of the entries of its first `lists` operands, to see where those go.
    fn moved(&self, op: &Op, lists: usize, result: Value) -> Option<Vec<Entry>> {
        let (cx, mut sources, mut operands) = (self.cx, Vec::new(), op.operands.clone());
        for operand in &mut operands[..lists] {
            let first = sources.len() as i64;
            sources.extend(self.entries(*operand)?);
            *operand = cx.i32s(&cx.shape(*operand).ok()?, first..sources.len() as i64);
        }
        let moved = cx.build(op.with_operands(operands), cx.ty(result).with_element(DType::I32));
        cx.ints(moved).ok()?.into_iter().map(|at| sources.get(at as usize).copied()).collect()
    }

    /// An elementwise op.
    fn computed(&self, op: &Op, result: Value) -> Option<Vec<Entry>> {
        let (cx, shape) = (self.cx, self.cx.shape(result).ok()?);
        let spread = |&operand: &Value| {
            let entries = self.entries(operand)?;
            let positions = Tensor::iota(DType::I32, &[entries.len()], 0).ok()?;
            let positions =
                positions.reshape(&cx.shape(operand).ok()?).ok()?.broadcast_to(&shape).ok()?;
            Some(positions.to_ints().into_iter().map(|at| entries[at as usize]).collect::<Vec<_>>())
        };
        let operands: Vec<Vec<Entry>> = op.operands.iter().map(spread).collect::<Option<_>>()?;
        let is_wide = cx.dtype(result).ok()?.bits() >= 32;
        let entry = |at: usize| {
            use Entry::{Number, SizeOf};
            let entries: Vec<Entry> = operands.iter().map(|operand| operand[at]).collect();
            match entries[..] {
                [Number(test), yes, no] if op.kind == tfl::SelectV2::KIND => {
                    if test != 0 {
                        yes
                    } else {
                        no
                    }
                }
                [size @ SizeOf(_)] if op.kind == tfl::Cast::KIND && is_wide => size,
                [size, Number(1)] | [Number(1), size] if op.kind == tfl::Mul::KIND => size,
                [SizeOf(_), Number(..=-1)] | [Number(..=-1), SizeOf(_)]
                    if op.kind == tfl::Equal::KIND =>
                {
                    Number(0)
                }
                _ => self.folded(op, &entries, result).map_or(Entry::Unknown, Number),
            }
        };
        Some((0..count(&shape)).map(entry).collect())
    }

    fn folded(&self, op: &Op, entries: &[Entry], result: Value) -> Option<i64> {
        let cx = self.cx;
        let numbers: Vec<i64> = entries.iter().copied().map(number).collect::<Option<_>>()?;
        let scalar = |(&operand, number)| Some(cx.integers(cx.dtype(operand).ok()?, &[], [number]));
        let operands: Vec<Value> =
            op.operands.iter().zip(numbers).map(scalar).collect::<Option<_>>()?;
        cx.ints(cx.build(op.with_operands(operands), cx.ty(result).with_shape(&[]))).ok()?.pop()
    }

    fn size(&self, axis: Axis) -> Entry {
        match self.declared(axis) {
            DYNAMIC => Entry::SizeOf(self.origin(axis)),
            size => Entry::Number(size as i64),
        }
    }

    fn declared(&self, (tensor, axis): Axis) -> usize {
        self.cx.ty(tensor).shape().map_or(DYNAMIC, |sizes| sizes[axis])
    }

    /// The earliest axis that is known to be as long as this dynamic one. A search ends at a tensor that is
    /// measured already, so that in a deep model the next one need not go as far, and finds the same.
    fn origin(&self, axis: Axis) -> Axis {
        if let Some(&known) = self.origins.borrow().get(&axis) {
            return known;
        } else if self.is_measured(axis.0) {
            return axis;
        }
        let origin = self.maker(axis.0).and_then(|op| self.inherited(&op, axis)).unwrap_or(axis);
        self.origins.borrow_mut().insert(axis, origin);
        origin
    }

    fn is_measured(&self, tensor: Value) -> bool {
        let body = self.cx.body();
        tensor.index() < body.value_count()
            && self.cx.users(tensor).iter().any(|&user| body[user].kind == tfl::Shape::KIND)
    }

    /// The origin of an axis of the result of `op`, if an operand has that axis too.
    fn inherited(&self, op: &Op, (result, axis): Axis) -> Option<Axis> {
        let (cx, rank) = (self.cx, self.cx.rank(result).ok()?);
        let aligned =
            |&operand: &Value| Some((operand, (axis + cx.rank(operand).ok()?).checked_sub(rank)?));
        let is_dense =
            op.view().is_some_and(|it: tfl::FullyConnected| it.keep_num_dims || rank == 2)
                && cx.rank(op.operands[0]).ok()? == rank;
        let sources: Vec<Axis> = if let Some(tfl::Reshape { input, shape }) = op.view() {
            match self.entries(shape)?.get(axis)? {
                Entry::SizeOf(origin) => return Some(*origin),
                _ => vec![(
                    input,
                    only_dynamic_axis(&cx.sizes(input).ok()?, &cx.sizes(result).ok()?)?,
                )],
            }
        } else if let Some(transpose) = op.view::<tfl::Transpose>() {
            vec![(transpose.input, cx.permutation(&transpose).ok()?[axis])]
        } else if op.kind.is(Traits::ELEMENTWISE) || op.kind == tfl::SelectV2::KIND {
            op.operands.iter().filter_map(aligned).collect()
        } else if op.kind == tfl::BatchMatmul::KIND {
            let [left, right] = [0, 1].map(|at| aligned(&op.operands[at]));
            left.filter(|_| axis + 1 < rank)
                .into_iter()
                .chain(right.filter(|_| axis + 2 != rank))
                .collect()
        } else if op.kind == tfl::Softmax::KIND
            || is_dense && axis + 1 < rank
            || op.attrs.get("keep_dims").and_then(|it| it.to_int()) == Some(1)
        {
            vec![(op.operands[0], axis)]
        } else {
            return None;
        };
        let dynamic = sources.into_iter().filter(|&source| self.declared(source) == DYNAMIC);
        let origins: Vec<Axis> = dynamic.map(|source| self.origin(source)).collect();
        origins.first().copied().filter(|first| origins.iter().all(|origin| origin == first))
    }
}

/// The one dynamic axis of `from`, if a reshape to `to` must keep it.
fn only_dynamic_axis(from: &[usize], to: &[usize]) -> Option<usize> {
    let split = |sizes: &[usize]| {
        let axis = sizes.iter().position(|&size| size == DYNAMIC)?;
        let others = count(&shape::reduced(sizes, &[axis], false));
        Some((axis, others)).filter(|_| others != DYNAMIC && others != 0)
    };
    let ((axis, before), (_, after)) = (split(from)?, split(to)?);
    Some(axis).filter(|_| before == after)
}
