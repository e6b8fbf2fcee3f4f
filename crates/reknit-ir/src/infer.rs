//! Shape inference: the shapes of an op's results, from its operands' shapes and known values.
//!
//! A row names its function with `.shapes(…)`. An elementwise op needs none, and an op of TensorFlow
//! takes that of its twin. The verifier, folding, the evaluator and `refine-shapes` all ask
//! [`infer_shapes`], so they cannot disagree.
//!
//! Any size may be [`DYNAMIC`]. A function tells a size only if it holds for all operands that the
//! op takes, and must not panic, as the op may not have been verified. `DYNAMIC` is `usize::MAX`, so
//! a saturating sum or product with a dynamic size is dynamic.

use reknit_tensor::{Dims, Error, Result, Tensor, WindowAxis, shape};
use smallvec::{SmallVec, smallvec};

pub(crate) use self::Uninferred::Unknown;
use crate::{DYNAMIC, Op, OpView, Traits, Type, Value, tf};

/// Longer lists are data, from which no shape follows.
pub(crate) const MAX_LIST: usize = 1024;

/// The shapes of an op's first results. Nothing is known of the results beyond them.
pub type Shapes = SmallVec<[Dims; 1]>;

/// Gives the values that are known before the model runs.
pub type Known<'a> = &'a dyn Fn(Value) -> Option<Tensor>;

/// The shapes of the results of `op`, as far as they follow from its operands and attributes.
///
/// The op need not be in a body, nor have results yet. The list is empty if not even a rank follows,
/// and the error tells why the operands do not fit the op.
pub fn infer_shapes(op: &Op, type_of: &dyn Fn(Value) -> Type, known: Known<'_>) -> Result<Shapes> {
    match tf::twin(op) {
        Some(twin) => infer_by_own_row(&twin, type_of, known),
        None => infer_by_own_row(op, type_of, known),
    }
}

/// [`infer_shapes`] without a look at the op's twin.
pub(crate) fn infer_by_own_row(
    op: &Op,
    type_of: &dyn Fn(Value) -> Type,
    known: Known<'_>,
) -> Result<Shapes> {
    let function = match op.kind.shapes {
        Some(function) => function,
        None if op.kind.is(Traits::ELEMENTWISE) => broadcast,
        None => return Ok(Shapes::new()),
    };
    match function(&Inference { op, type_of, known }) {
        Ok(shapes) => Ok(shapes),
        Err(Unknown) => Ok(Shapes::new()),
        Err(Uninferred::Misfit(error)) => Err(error),
    }
}

pub(crate) type ShapeFunction = fn(&Inference<'_>) -> Inferred;

pub(crate) type Inferred<T = Shapes> = std::result::Result<T, Uninferred>;

/// Why a shape function gives no shapes.
pub(crate) enum Uninferred {
    /// A rank or a value that they depend on is not known.
    Unknown,
    /// The operands do not fit the op.
    Misfit(Error),
}

impl From<Error> for Uninferred {
    fn from(error: Error) -> Uninferred {
        Uninferred::Misfit(error)
    }
}

pub(crate) fn misfit(message: impl Into<String>) -> Uninferred {
    Uninferred::Misfit(Error(message.into()))
}

/// Leaves a shape function with a [`misfit`] unless the condition holds.
macro_rules! ensure_fit {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::infer::misfit(format!($($message)+)));
        }
    };
}
pub(crate) use ensure_fit;

/// What a shape function can ask about its op.
pub(crate) struct Inference<'a> {
    pub(crate) op: &'a Op,
    pub(crate) type_of: &'a dyn Fn(Value) -> Type,
    pub(crate) known: Known<'a>,
}

impl Inference<'_> {
    pub(crate) fn view<V: OpView>(&self) -> Inferred<V> {
        self.op.view().ok_or_else(|| misfit("the op is malformed"))
    }

    pub(crate) fn operand(&self, at: usize) -> Inferred<Value> {
        self.op.operands.get(at).copied().ok_or_else(|| misfit(format!("it lacks operand #{at}")))
    }

    pub(crate) fn shape(&self, value: Value) -> Inferred<Dims> {
        (self.type_of)(value).shape().map(Dims::from).ok_or(Unknown)
    }

    pub(crate) fn operand_shape(&self, at: usize) -> Inferred<Dims> {
        self.shape(self.operand(at)?)
    }

    /// The elements of a short list of integers, if they are known.
    pub(crate) fn ints(&self, list: Value) -> Inferred<Vec<i64>> {
        let tensor = (self.known)(list).filter(|it| it.count() <= MAX_LIST).ok_or(Unknown)?;
        Ok(tensor.to_ints().into_iter().map(|value| value as i64).collect())
    }

    /// The sizes in `list`. Those that are negative or not known are dynamic.
    pub(crate) fn sizes(&self, list: Value) -> Inferred<Dims> {
        if let Ok(sizes) = self.ints(list) {
            return Ok(sizes.into_iter().map(|size| size.try_into().unwrap_or(DYNAMIC)).collect());
        }
        match self.shape(list)?[..] {
            [length @ ..=MAX_LIST] => Ok(Dims::from_elem(DYNAMIC, length)),
            _ => Err(Unknown),
        }
    }

    /// The one size in `scalar`, which is dynamic if it is not known.
    pub(crate) fn size(&self, scalar: Value) -> usize {
        match self.sizes(scalar).as_deref() {
            Ok(&[size]) => size,
            _ => DYNAMIC,
        }
    }

    /// The one axis in `scalar`, which may count from the end.
    pub(crate) fn axis(&self, scalar: Value, rank: usize) -> Inferred<usize> {
        let &[written] = &self.ints(scalar)?[..] else { return Err(misfit("expected one axis")) };
        axis(written, rank)
    }
}

pub(crate) fn one(shape: impl AsRef<[usize]>) -> Inferred {
    Ok(smallvec![shape.as_ref().into()])
}

pub(crate) fn axis(written: impl Into<i64>, rank: usize) -> Inferred<usize> {
    let written = written.into();
    shape::axis(written, rank).ok_or_else(|| misfit(format!("axis {written} is out of range")))
}

/// Whether two sizes can be the same.
pub(crate) fn may_equal(a: usize, b: usize) -> bool {
    a == b || a == DYNAMIC || b == DYNAMIC
}

/// The one shape that both `a` and `b` describe, if they can be the same.
pub(crate) fn unified(a: &[usize], b: &[usize]) -> Option<Dims> {
    if a.len() != b.len() || !a.iter().zip(b).all(|(&a, &b)| may_equal(a, b)) {
        return None;
    }
    Some(a.iter().zip(b).map(|(&a, &b)| a.min(b)).collect())
}

/// The common shape of two, by NumPy's rules. A dynamic size that meets a static one is that, or 1.
pub(crate) fn broadcast_sizes(a: &[usize], b: &[usize]) -> Option<Dims> {
    let [a, b] = [a, b].map(|it| shape::with_rank(it, a.len().max(b.len())));
    let common = |sizes| match sizes {
        (1, size) | (size, 1) => Some(size),
        (a, b) if may_equal(a, b) => Some(a.min(b)),
        _ => None,
    };
    a.into_iter().zip(b).map(common).collect()
}

/// `size / divisor`, if that leaves nothing over.
pub(crate) fn divided(size: usize, divisor: usize) -> Inferred<usize> {
    if size == DYNAMIC || divisor == DYNAMIC {
        return Ok(DYNAMIC);
    }
    ensure_fit!(divisor > 0 && size.is_multiple_of(divisor), "{divisor} does not divide {size}");
    Ok(size / divisor)
}

/// `size` with `change` more elements.
pub(crate) fn grown(size: usize, change: i64) -> Inferred<usize> {
    if size == DYNAMIC {
        return Ok(DYNAMIC);
    }
    let size = size.checked_add_signed(change as isize);
    size.ok_or_else(|| misfit("the padding crops more than there is"))
}

/// The number of places that a window has along an axis of this size.
pub(crate) fn positions(window: WindowAxis, size: usize) -> Option<usize> {
    if size == DYNAMIC || window.size == DYNAMIC { Some(DYNAMIC) } else { window.positions(size) }
}

/// The shape of the operands in `parts`, joined along an axis.
pub(crate) fn concatenated(op: &Inference<'_>, parts: &[Value], along: i64) -> Inferred {
    let shapes = parts.iter().map(|&part| op.shape(part)).collect::<Inferred<Vec<_>>>()?;
    let first = shapes.first().ok_or_else(|| misfit("expected at least one operand"))?;
    let axis = axis(along, first.len())?;
    let mut joined = shape::reduced(first, &[axis], true);
    for shape in &shapes {
        joined = unified(&joined, &shape::reduced(shape, &[axis], true)).ok_or_else(|| {
            misfit(format!("the shapes {shapes:?} may differ only along axis {axis}"))
        })?;
    }
    joined[axis] = shapes.iter().fold(0, |sum, shape| sum.saturating_add(shape[axis]));
    one(joined)
}

/// The shape of the slices of `params` at `indices` along `axis`.
pub(crate) fn gathered(params: &[usize], indices: &[usize], axis: usize, batch: i64) -> Inferred {
    let batch = if batch < 0 { batch + indices.len() as i64 } else { batch };
    let batch = usize::try_from(batch).ok().filter(|&batch| batch <= axis.min(indices.len()));
    let batch = batch.ok_or_else(|| misfit("`batch_dims` is out of range"))?;
    one(shape::concat(&[&params[..axis], &indices[batch..], &params[axis + 1..]]))
}

/// The shapes of the `k` greatest elements along an axis of the first operand, and of their indices.
pub(crate) fn greatest(op: &Inference<'_>, k: usize, along: i64) -> Inferred {
    let mut shape = op.operand_shape(0)?;
    let axis = axis(along, shape.len())?;
    shape[axis] = k;
    Ok(smallvec![shape; 2])
}

/// The result has the shape to which all operands broadcast.
pub(crate) fn broadcast(op: &Inference<'_>) -> Inferred {
    let shapes = like_operands(op)?;
    let common = shapes.iter().try_fold(Dims::new(), |all, one| broadcast_sizes(&all, one));
    one(common.ok_or_else(|| misfit(format!("the shapes {shapes:?} do not broadcast")))?)
}

/// The first result has the shape of operand `AT`.
pub(crate) fn like<const AT: usize>(op: &Inference<'_>) -> Inferred {
    one(op.operand_shape(AT)?)
}

/// Each result has the shape of the operand at its position.
pub(crate) fn like_operands(op: &Inference<'_>) -> Inferred {
    op.op.operands.iter().map(|&operand| op.shape(operand)).collect()
}

/// Operand `AT` lists the sizes of the result.
pub(crate) fn listed_in<const AT: usize>(op: &Inference<'_>) -> Inferred {
    one(op.sizes(op.operand(AT)?)?)
}

pub(crate) fn scalar(_: &Inference<'_>) -> Inferred {
    one([])
}

/// The first operand's bits as the result's elements. Between widths, the last axis comes or goes.
pub(crate) fn bitcast(op: &Inference<'_>) -> Inferred {
    let bits = |value: Option<&Value>| Some((op.type_of)(*value?).storage()?.bits() as usize);
    let (from, to) =
        bits(op.op.operands.first()).zip(bits(op.op.results.first())).ok_or(Unknown)?;
    let mut shape = op.operand_shape(0)?;
    if from > to {
        shape.push(from / to);
    } else if from < to {
        let fits = shape.pop().is_some_and(|last| may_equal(last, to / from));
        ensure_fit!(fits, "the last axis must have the size {}", to / from);
    }
    one(shape)
}

/// The number of frequencies in the Fourier transform of so many real numbers.
pub(crate) fn frequencies(length: usize) -> usize {
    if length == DYNAMIC { DYNAMIC } else { length / 2 + 1 }
}
