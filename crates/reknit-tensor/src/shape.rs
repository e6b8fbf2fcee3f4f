//! Arithmetic on shapes, axes and permutations.

use std::ops::Range;

use smallvec::SmallVec;

/// A shape, a permutation or a list of axes.
pub type Dims = SmallVec<[usize; 6]>;

/// In a declared shape, a size that is known only at run time.
pub const DYNAMIC: usize = usize::MAX;

/// Whether `shape` is one of those that `declared` stands for.
pub fn admits(declared: &[usize], shape: &[usize]) -> bool {
    declared.len() == shape.len()
        && declared.iter().zip(shape).all(|(a, b)| a == b || *a == DYNAMIC)
}

/// The number of elements; it saturates rather than wraps.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// `items[indices[0]], items[indices[1]], …`: also the shape of a transpose.
pub fn pick(items: &[usize], indices: &[usize]) -> Dims {
    indices.iter().map(|&index| items[index]).collect()
}

/// The axes below `rank` that are not in `axes`, in order.
pub fn other_axes(rank: usize, axes: &[usize]) -> Dims {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

pub fn concat(parts: &[&[usize]]) -> Dims {
    parts.iter().flat_map(|part| part.iter().copied()).collect()
}

/// Whether `axes` are distinct and all below `rank`.
pub fn are_axes(axes: &[usize], rank: usize) -> bool {
    axes.iter().enumerate().all(|(at, axis)| *axis < rank && !axes[..at].contains(axis))
}

pub fn is_permutation(axes: &[usize], rank: usize) -> bool {
    axes.len() == rank && are_axes(axes, rank)
}

pub fn is_identity(permutation: &[usize]) -> bool {
    permutation.iter().copied().eq(0..permutation.len())
}

/// Whether each of `axes` is the one after that before it, as in `[2, 3, 4]`.
pub fn are_consecutive(axes: &[usize]) -> bool {
    axes.windows(2).all(|pair| pair[0] + 1 == pair[1])
}

pub fn invert(permutation: &[usize]) -> Dims {
    let mut inverse = Dims::from_elem(0, permutation.len());
    for (to, &from) in permutation.iter().enumerate() {
        inverse[from] = to;
    }
    inverse
}

/// The permutation that sorts `keys`.
pub fn argsort(keys: &[usize]) -> Dims {
    let mut order: Dims = (0..keys.len()).collect();
    order.sort_by_key(|&at| keys[at]);
    order
}

/// Whether transposing `shape` leaves every element where it is in memory.
pub fn keeps_order(shape: &[usize], permutation: &[usize]) -> bool {
    permutation.iter().filter(|&&axis| shape[axis] != 1).is_sorted()
}

/// An axis that may count from the end, as one that counts from the start.
pub fn axis(axis: i64, rank: usize) -> Option<usize> {
    let axis = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(axis).ok().filter(|&axis| axis < rank)
}

/// Such axes, without repeats.
pub fn axes(axes: &[i64], rank: usize) -> Option<Dims> {
    axes.iter().try_fold(Dims::new(), |mut distinct, &written| {
        let axis = axis(written, rank)?;
        if !distinct.contains(&axis) {
            distinct.push(axis);
        }
        Some(distinct)
    })
}

/// `shape` with ones in front, up to `rank`.
pub fn with_rank(shape: &[usize], rank: usize) -> Dims {
    std::iter::repeat_n(1, rank.saturating_sub(shape.len())).chain(shape.iter().copied()).collect()
}

/// The shape left by a reduction over `axes`.
pub fn reduced(shape: &[usize], axes: &[usize], keep_dims: bool) -> Dims {
    let size =
        |(axis, &size)| if axes.contains(&axis) { keep_dims.then_some(1) } else { Some(size) };
    shape.iter().enumerate().filter_map(size).collect()
}

/// The common shape of two operands, by NumPy's rules.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Dims> {
    let rank = a.len().max(b.len());
    let sizes = with_rank(a, rank).into_iter().zip(with_rank(b, rank));
    sizes.map(|(a, b)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) }).collect()
}

pub fn broadcasts_to(from: &[usize], to: &[usize]) -> bool {
    broadcast(from, to).is_some_and(|common| *common == *to)
}

/// Splits a reshape into the smallest runs of axes that hold the same elements on both sides.
pub fn reshape_groups(from: &[usize], to: &[usize]) -> Option<Vec<(Range<usize>, Range<usize>)>> {
    if count(from) != count(to) || count(from) == 0 {
        return None;
    }
    let (mut groups, mut i, mut j) = (Vec::new(), 0, 0);
    while i < from.len() || j < to.len() {
        let (first_i, first_j) = (i, j);
        match (from.get(i), to.get(j)) {
            (Some(a), Some(b)) if a == b => (i, j) = (i + 1, j + 1),
            (Some(1), _) => i += 1,
            (_, Some(1)) => j += 1,
            _ => {
                (i, j) = (i + 1, j + 1);
                loop {
                    match count(from.get(first_i..i)?).cmp(&count(to.get(first_j..j)?)) {
                        std::cmp::Ordering::Less => i += 1,
                        std::cmp::Ordering::Greater => j += 1,
                        std::cmp::Ordering::Equal => break,
                    }
                }
            }
        }
        groups.push((first_i..i, first_j..j));
    }
    Some(groups)
}

/// Given an operand that broadcasts to `from`, the shape in which it broadcasts the same way to
/// `to`, a reshape of `from`. There is none if it varies along just a part of a regrouped run.
pub fn reshape_operand(operand: &[usize], from: &[usize], to: &[usize]) -> Option<Dims> {
    let operand = with_rank(operand, from.len());
    let mut result = Dims::from_elem(1, to.len());
    for (old, new) in reshape_groups(from, to)? {
        if operand[old.clone()] == from[old.clone()] {
            result[new.clone()].copy_from_slice(&to[new]);
        } else if count(&operand[old]) != 1 {
            return None;
        }
    }
    Some(result)
}

/// Row-major strides, in elements.
pub fn strides(shape: &[usize]) -> Dims {
    (0..shape.len()).map(|axis| count(&shape[axis + 1..])).collect()
}

/// Calls `visit` with every index of `shape`, in row-major order.
pub fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = Dims::from_elem(0, shape.len());
    for _ in 0..count(shape) {
        visit(&index);
        for axis in (0..shape.len()).rev() {
            index[axis] += 1;
            if index[axis] < shape[axis] {
                break;
            }
            index[axis] = 0;
        }
    }
}
