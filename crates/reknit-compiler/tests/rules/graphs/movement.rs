//! Steps that rearrange, cut, join or pad a tensor.

use reknit_ir::DYNAMIC;
use reknit_tensor::DType;

use super::{
    graph::{Value, array, listed},
    grower::{Grower, Step},
};

pub(super) const STEPS: &[(Step, usize)] = &[
    (reshape, 10),
    (transpose, 9),
    (broadcast, 3),
    (slice, 5),
    (parts, 2),
    (concatenate, 5),
    (pad, 3),
    (reverse, 1),
    (builtin_movement, 5),
    (builtin_blocks, 2),
];

/// Joins, splits, adds and drops axes, or deals the factors out anew.
pub(super) fn reshape(grower: &mut Grower, x: &Value) -> Option<Value> {
    let mut shape = x.shape.clone();
    for _ in 0..grower.between(1, 3) {
        let at = grower.between(0, shape.len());
        match (grower.below(4), &shape[at..]) {
            (0 | 1, &[a, b, ..]) if a != DYNAMIC && b != DYNAMIC => {
                _ = shape.splice(at..at + 2, [a * b])
            }
            (2, &[size, ..]) if size != DYNAMIC => {
                let divisors: Vec<usize> = (1..=size).filter(|it| size % it == 0).collect();
                let divisor = grower.choose(&divisors);
                shape.splice(at..=at, [divisor, size / divisor]);
            }
            (_, [1, ..]) => _ = shape.remove(at),
            _ if grower.one_in(2) => shape.insert(at, 1),
            _ => {}
        }
    }
    if x.is_static() && grower.one_in(5) {
        shape = grower.permutation(shape.len()).into_iter().map(|axis| shape[axis]).collect();
    }
    (shape != x.shape).then(|| grower.reshape(x, &shape))
}

fn transpose(grower: &mut Grower, x: &Value) -> Option<Value> {
    let permutation = match x.rank() {
        0 | 1 => return None,
        4 if grower.one_in(2) => {
            grower.choose(&[[0, 2, 3, 1], [0, 3, 1, 2], [0, 2, 1, 3]]).to_vec()
        }
        rank => grower.permutation(rank),
    };
    Some(grower.transpose(x, &permutation))
}

fn broadcast(grower: &mut Grower, x: &Value) -> Option<Value> {
    let stretched = |&size: &usize| if size == 1 { grower.between(1, 3) } else { size };
    let mut shape: Vec<usize> = x.shape.iter().map(stretched).collect();
    let mut axes: Vec<usize> = (0..x.rank()).collect();
    for _ in 0..grower.between(0, 2) {
        let at = grower.between(0, shape.len());
        shape.insert(at, grower.between(1, 3));
        axes.iter_mut().filter(|axis| **axis >= at).for_each(|axis| *axis += 1);
    }
    Some(grower.broadcast(x, &axes, &shape))
}

/// The elements from `start` to before `limit` along each axis.
fn sliced(
    grower: &mut Grower,
    x: &Value,
    starts: &[usize],
    limits: &[usize],
    strides: &[usize],
) -> Value {
    let size = |axis: usize| (limits[axis] - starts[axis]).div_ceil(strides[axis]);
    let shape: Vec<usize> = (0..x.rank()).map(size).collect();
    let attributes =
        [array("start_indices", starts), array("limit_indices", limits), array("strides", strides)];
    grower.op("stablehlo.slice", &[x], &listed(attributes), &shape, x.dtype)
}

fn slice(grower: &mut Grower, x: &Value) -> Option<Value> {
    if !x.is_static() || x.rank() == 0 {
        return None;
    }
    let (mut starts, mut limits, mut strides) =
        (vec![0; x.rank()], x.shape.clone(), vec![1; x.rank()]);
    for axis in grower.some_axes(x.rank()) {
        starts[axis] = grower.below(x.shape[axis].div_ceil(2));
        limits[axis] = grower.between(starts[axis] + 1, x.shape[axis]);
        strides[axis] = grower.choose(&[1, 1, 1, 2, 3]);
    }
    Some(sliced(grower, x, &starts, &limits, &strides))
}

/// Cuts `x` into equal parts, which then meet again, as the gates of a recurrent cell do.
fn parts(grower: &mut Grower, x: &Value) -> Option<Value> {
    let (axis, count) = (grower.static_axis(x)?, grower.between(2, 4));
    if !x.is_static() || !x.shape[axis].is_multiple_of(count) || x.dtype == DType::Bool {
        return None;
    }
    let (mut starts, mut limits, size) =
        (vec![0; x.rank()], x.shape.clone(), x.shape[axis] / count);
    let mut result: Option<Value> = None;
    for index in 0..count {
        (starts[axis], limits[axis]) = (index * size, (index + 1) * size);
        let part = sliced(grower, x, &starts, &limits, &vec![1; x.rank()]);
        let name = grower.choose(&["subtract", "multiply"]);
        result = Some(result.map_or(part.clone(), |it| grower.hlo(name, &[&it, &part])));
    }
    result
}

fn concatenate(grower: &mut Grower, x: &Value) -> Option<Value> {
    let axis = grower.static_axis(x)?;
    let mut parts = vec![x.clone()];
    for _ in 0..grower.choose(&[1, 1, 1, 2, 2, 5, 11]) {
        let mut like = x.clone();
        if grower.one_in(3) {
            like.shape[axis] = grower.between(1, 2);
        }
        let part = if grower.one_in(6) { x.clone() } else { grower.partner(&like) };
        parts.insert(grower.between(0, parts.len()), part);
    }
    let mut shape = x.shape.clone();
    shape[axis] = parts.iter().map(|it| it.shape[axis]).sum();
    let (parts, attribute) = (Vec::from_iter(&parts), format!("dimension = {axis} : i64"));
    Some(grower.op("stablehlo.concatenate", &parts, &attribute, &shape, x.dtype))
}

fn pad(grower: &mut Grower, x: &Value) -> Option<Value> {
    let (mut low, mut high, mut interior) =
        (vec![0; x.rank()], vec![0; x.rank()], vec![0; x.rank()]);
    let mut shape = x.shape.clone();
    for _ in 0..grower.between(1, 2) {
        let axis = grower.static_axis(x)?;
        [low[axis], high[axis]] = [(); 2].map(|()| grower.choose(&[0, 0, 1, 1, 1, 2, -1]));
        interior[axis] = i64::from(x.is_static() && grower.one_in(6));
        let size = x.shape[axis] as i64;
        let padded = low[axis] + size + (size - 1) * interior[axis] + high[axis];
        shape[axis] = usize::try_from(padded).ok().filter(|&it| it > 0)?;
    }
    let fill = grower.choose(&[0.0, 0.0, 1.0, -2.0]);
    let fill = grower.scalar(fill, x.dtype);
    let attributes = [
        array("edge_padding_low", &low),
        array("edge_padding_high", &high),
        array("interior_padding", &interior),
    ];
    Some(grower.op("stablehlo.pad", &[x, &fill], &listed(attributes), &shape, x.dtype))
}

fn reverse(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.rank() == 0 {
        return None;
    }
    let attribute = array("dimensions", &grower.some_axes(x.rank()));
    Some(grower.op("stablehlo.reverse", &[x], &attribute, &x.shape, x.dtype))
}

/// The builtin ops that StableHLO has no one op for.
fn builtin_movement(grower: &mut Grower, x: &Value) -> Option<Value> {
    if ![DType::F32, DType::I32].contains(&x.dtype) {
        return None;
    }
    let (axis, mut shape) = (grower.static_axis(x)?, x.shape.clone());
    let along = |value: i64, others: i64| {
        (0..x.rank()).map(move |it| if it == axis { value } else { others })
    };
    Some(match grower.below(8) {
        0 => {
            let multiples = grower.integers(&Vec::from_iter(along(2, 1)), &[x.rank()]);
            shape[axis] *= 2;
            grower.op("tfl.tile", &[x, &multiples], "", &shape, x.dtype)
        }
        1 => {
            let (other, attributes) =
                (grower.partner(x), format!("values_count = 2 : i32, axis = {axis} : i32"));
            shape.insert(axis, 2);
            grower.op("tfl.pack", &[x, &other], &attributes, &shape, x.dtype)
        }
        2 if shape[axis] <= 4 => {
            let count = shape.remove(axis);
            let results = (0..count).map(|_| grower.new_value(&shape, x.dtype)).collect();
            let rest = format!("{{num = {count} : i32, axis = {axis} : i32}}");
            let results = grower.op_with_results("tfl.unpack", &[x], &rest, results);
            grower.choose(&results)
        }
        3 if shape[axis] > 1 => {
            let edges: Vec<i64> = along(1, 0).flat_map(|it| [it, it]).collect();
            let (edges, mode) =
                (grower.integers(&edges, &[x.rank(), 2]), grower.choose(&["REFLECT", "SYMMETRIC"]));
            shape[axis] += 2;
            let attribute = format!("mode = #tfl<mirror_pad_attr {mode}>");
            grower.op("tfl.mirror_pad", &[x, &edges], &attribute, &shape, x.dtype)
        }
        4 => {
            let at = grower.integers(&[axis as i64], &[]);
            shape.insert(axis, 1);
            grower.op("tfl.expand_dims", &[x, &at], "", &shape, x.dtype)
        }
        5 if shape[axis] == 1 => {
            shape.remove(axis);
            grower.op("tfl.squeeze", &[x], &format!("squeeze_dims = [{axis}]"), &shape, x.dtype)
        }
        6 if shape[axis].is_multiple_of(2) => {
            shape[axis] /= 2;
            let at = grower.integers(&[axis as i64], &[]);
            let halves = (0..2).map(|_| grower.new_value(&shape, x.dtype)).collect();
            let halves =
                grower.op_with_results("tfl.split", &[&at, x], "{num_splits = 2 : i32}", halves);
            grower.choose(&halves)
        }
        _ => {
            // As Python's `x[…, start:end]` is written, with either bound counted from the back.
            let size = shape[axis];
            let start = grower.below(size);
            let end = grower.between(start + 1, size);
            let from_back = if grower.one_in(2) { size as i64 } else { 0 };
            let [begins, ends, strides] =
                [along(start as i64 - from_back, 0), along(end as i64, 0), along(1, 1)]
                    .map(|list| grower.integers(&Vec::from_iter(list), &[x.rank()]));
            let whole = (1 << x.rank()) - 1 - (1 << axis);
            let attributes = format!(
                "begin_mask = {whole} : i32, end_mask = {whole} : i32, ellipsis_mask = 0 : i32, \
                 new_axis_mask = 0 : i32, shrink_axis_mask = 0 : i32, offset = false"
            );
            shape[axis] = end - start;
            grower.op(
                "tfl.strided_slice",
                &[x, &begins, &ends, &strides],
                &attributes,
                &shape,
                x.dtype,
            )
        }
    })
}

/// Moves blocks of pixels into the channels, or out of them.
fn builtin_blocks(grower: &mut Grower, x: &Value) -> Option<Value> {
    let &[batch, height, width, channels] = &x.shape[..] else { return None };
    if x.dtype != DType::F32 || x.shape[1..].contains(&DYNAMIC) {
        return None;
    }
    let (name, shape) = if channels % 4 == 0 {
        ("tfl.depth_to_space", [batch, height * 2, width * 2, channels / 4])
    } else if height % 2 == 0 && width % 2 == 0 {
        ("tfl.space_to_depth", [batch, height / 2, width / 2, channels * 4])
    } else {
        return None;
    };
    Some(grower.op(name, &[x], "block_size = 2 : i32", &shape, x.dtype))
}
