//! Steps that read or write at indices, and that find them.

use reknit_ir::DYNAMIC;
use reknit_tensor::DType;

use super::{
    elementwise::converted,
    graph::{Value, array, listed},
    grower::{Grower, Step},
    reductions::combiner,
};

pub(super) const STEPS: &[(Step, usize)] = &[
    (gather, 3),
    (embedding, 2),
    (scatter, 1),
    (dynamic_slice, 2),
    (one_hot, 1),
    (sort, 1),
    (top_k, 1),
];

/// Indices of this shape, from an input or constant. Some are out of range.
fn indices(grower: &mut Grower, shape: &[usize]) -> Value {
    let dtype = grower.choose(&[DType::I32, DType::I32, DType::I64]);
    if grower.one_in(2) { grower.argument(shape, dtype) } else { grower.weights(shape, dtype) }
}

/// `take` along one axis.
fn gather(grower: &mut Grower, x: &Value) -> Option<Value> {
    let axis = grower.static_axis(x).filter(|_| x.is_static())?;
    let batch: Vec<usize> = (0..grower.between(0, 2)).map(|_| grower.between(1, 3)).collect();
    let indices = indices(grower, &[&batch[..], &[1]].concat());
    let shape = [&x.shape[..axis], &batch, &x.shape[axis + 1..]].concat();
    let offsets = (0..axis).chain(axis + batch.len()..shape.len());
    let mut sizes = x.shape.clone();
    sizes[axis] = 1;
    let attributes = format!(
        "dimension_numbers = #stablehlo.gather<offset_dims = [{}], collapsed_slice_dims = [{axis}], \
         start_index_map = [{axis}], index_vector_dim = {}>, {}",
        listed(offsets),
        batch.len(),
        array("slice_sizes", &sizes),
    );
    Some(grower.op("stablehlo.gather", &[x, &indices], &attributes, &shape, x.dtype))
}

/// Adds to rows of `x`.
fn scatter(grower: &mut Grower, x: &Value) -> Option<Value> {
    if !x.is_static() || x.rank() == 0 || x.dtype == DType::Bool {
        return None;
    }
    let rows = grower.between(1, 3);
    let indices = indices(grower, &[rows, 1]);
    let updates = grower.partner(&Value { shape: [&[rows], &x.shape[1..]].concat(), ..x.clone() });
    let rest = format!(
        "({}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{}], \
         inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}",
        combiner(grower, "add", x.dtype),
        listed(1..x.rank()),
    );
    let result = grower.new_value(&x.shape, x.dtype);
    grower.op_with_results("stablehlo.scatter", &[x, &indices, &updates], &rest, vec![result]).pop()
}

/// Reads or overwrites a box whose place is known only at run time.
fn dynamic_slice(grower: &mut Grower, x: &Value) -> Option<Value> {
    let axis = grower.static_axis(x).filter(|_| x.is_static())?;
    let (start, mut sizes) = (indices(grower, &[]), x.shape.clone());
    sizes[axis] = grower.between(1, sizes[axis]);
    let zero = grower.scalar(0.0, start.dtype);
    let starts = (0..x.rank()).map(|it| if it == axis { &start } else { &zero });
    if grower.one_in(2) {
        let operands: Vec<&Value> = [x].into_iter().chain(starts).collect();
        let attribute = array("slice_sizes", &sizes);
        return Some(grower.op("stablehlo.dynamic_slice", &operands, &attribute, &sizes, x.dtype));
    }
    let update = grower.partner(&Value { shape: sizes, ..x.clone() });
    let operands: Vec<&Value> = [x, &update].into_iter().chain(starts).collect();
    Some(grower.op("stablehlo.dynamic_update_slice", &operands, "", &x.shape, x.dtype))
}

/// The rows of a table, which a dense layer may then use again, as a language model's head does.
fn embedding(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.rank() > 3 || !x.is_static() {
        return None;
    }
    let (rows, width) = (grower.between(2, 9), grower.choose(&[1, 3, 8, 32]));
    let (table, ids) =
        (grower.filter(&[rows, width], DType::F32), converted(grower, x, DType::I32));
    let attributes = format!(
        "dimension_numbers = #stablehlo.gather<offset_dims = [{0}], collapsed_slice_dims = [0], \
         start_index_map = [0], index_vector_dim = {0}>, {1}",
        x.rank(),
        array("slice_sizes", &[1, width]),
    );
    let shape = [&x.shape[..], &[width]].concat();
    let found = grower.op("stablehlo.gather", &[&table, &ids], &attributes, &shape, table.dtype);
    if grower.one_in(2) {
        return Some(found);
    }
    Some(super::layers::dot(grower, [&found, &table], 0, [x.rank(), 1]))
}

/// A comparison of indices with their positions along a new last axis.
fn one_hot(grower: &mut Grower, x: &Value) -> Option<Value> {
    if !x.is_static() {
        return None;
    }
    let (ids, shape) = (converted(grower, x, DType::I32), [&x.shape[..], &[3]].concat());
    let ids = grower.broadcast(&ids, &Vec::from_iter(0..x.rank()), &shape);
    let attribute = format!("iota_dimension = {} : i64", x.rank());
    let positions = grower.op("stablehlo.iota", &[], &attribute, &shape, DType::I32);
    let direction = grower.choose(&["EQ", "EQ", "GE"]);
    let hits = grower.compare(direction, &ids, &positions);
    Some(converted(grower, &hits, DType::F32))
}

fn sort(grower: &mut Grower, x: &Value) -> Option<Value> {
    let axis = grower.static_axis(x)?;
    let (pair, direction) =
        ([(); 2].map(|()| grower.new_value(&[], x.dtype)), grower.choose(&["LT", "GT"]));
    let order = grower.region(&pair, |grower| vec![grower.compare(direction, &pair[0], &pair[1])]);
    let rest = format!("({order}) {{dimension = {axis} : i64, is_stable = true}}");
    let result = grower.new_value(&x.shape, x.dtype);
    grower.op_with_results("stablehlo.sort", &[x], &rest, vec![result]).pop()
}

fn top_k(grower: &mut Grower, x: &Value) -> Option<Value> {
    let (&length, leading) = x.shape.split_last()?;
    if length == DYNAMIC || x.dtype == DType::Bool {
        return None;
    }
    // The source orders −0 below 0, where the file need not keep the sign of a zero.
    let x = &grower.with_number("add", x, 0.0);
    let count = grower.between(1, length);
    let shape = [leading, &[count]].concat();
    let results = [x.dtype, DType::I32].map(|dtype| grower.new_value(&shape, dtype)).to_vec();
    let results =
        grower.op_with_results("chlo.top_k", &[x], &format!("{{k = {count} : i64}}"), results);
    Some(grower.choose(&results))
}
