//! A list is a vector of indices into the tensors that the state keeps: first that of its element
//! shape, and then one for each item, or −1 for an item that has not been written.

use reknit_ir::{DYNAMIC, Value, tf};
use reknit_tensor::{DType, Dims, Error, Result, Tensor, ensure, shape};

use crate::{Call, fault, kernels};

/// No model has longer lists, and a wrong length must not take all memory.
const MAX_LENGTH: usize = 1 << 24;

kernels! { KERNELS -> Vec<Tensor> {
    tf::EmptyTensorList => |op, call| List::new(call, op.element_shape).finish(),
    tf::TensorListReserve => |op, call| List::new(call, op.element_shape).resized(number(call, op.num_elements)?)?.finish(),
    tf::TensorListFromTensor => |op, call| {
        let (list, length) = (List::new(call, op.element_shape), call[op.tensor].shape().first());
        let length = *length.ok_or_else(|| fault("a scalar has no rows"))? as i64;
        list.resized(length)?.scattered(op.tensor, 0..length)?.finish()
    },
    tf::TensorListSetItem => |op, call| {
        let (mut list, at) = (List::of(call, op.input_handle)?, number(call, op.index)?);
        if op.resize_if_index_out_of_bounds && at >= list.length() {
            list = list.resized(at.saturating_add(1))?;
        }
        list.with(at, call[op.item].clone())?.finish()
    },
    tf::TensorListScatterIntoExistingList => |op, call| {
        let (list, indices) = (List::of(call, op.input_handle)?, call.ints(op.indices));
        let length = indices.iter().map(|it| it.saturating_add(1)).fold(list.length(), i64::max);
        list.resized(length)?.scattered(op.tensor, indices)?.finish()
    },
    tf::TensorListPushBack => |op, call| {
        let list = List::of(call, op.input_handle)?;
        let end = list.length();
        list.resized(end + 1)?.with(end, call[op.tensor].clone())?.finish()
    },
    tf::TensorListPopBack => |op, call| {
        let list = List::of(call, op.input_handle)?;
        let (last, item) = (list.length() - 1, list.item(list.length() - 1, Some(op.element_shape))?);
        Ok([list.resized(last)?.finish()?, vec![item]].concat())
    },
    tf::TensorListResize => |op, call| List::of(call, op.input_handle)?.resized(number(call, op.size)?)?.finish(),
    tf::TensorListLength => |op, call| {
        Ok(vec![Tensor::splat(DType::I32, &[], List::of(call, op.input_handle)?.length() as f64)])
    },
    tf::TensorListElementShape => |op, call| Ok(vec![List::of(call, op.input_handle)?.declared()?.cast(call.dtype())]),
    tf::TensorListGetItem => |op, call| {
        Ok(vec![List::of(call, op.input_handle)?.item(number(call, op.index)?, Some(op.element_shape))?])
    },
    tf::TensorListGather => |op, call| {
        Ok(vec![List::of(call, op.input_handle)?.stack(call.ints(op.indices), Some(op.element_shape))?])
    },
    tf::TensorListStack => |op, call| {
        let list = List::of(call, op.input_handle)?;
        let length = list.length();
        ensure!([-1, length].contains(&op.num_elements), "the list has {length} items, not {}", op.num_elements);
        Ok(vec![list.stack(0..length, Some(op.element_shape))?])
    },
    tf::TensorListConcatV2 => |op, call| List::of(call, op.input_handle)?.joined(Some(op.element_shape)),
}}

pub(super) fn number(call: &Call<'_>, operand: Value) -> Result<i64> {
    let &[number] = &call.ints(operand)[..] else { return Err(fault("expected a single index")) };
    Ok(number)
}

fn position(at: i64, length: usize) -> Result<usize> {
    let position = usize::try_from(at).ok().filter(|&it| it < length);
    position.ok_or_else(|| Error(format!("there is no item {at} among {length}")))
}

pub(super) fn row(tensor: &Tensor, at: i64) -> Result<Tensor> {
    let (&length, rest) =
        tensor.shape().split_first().ok_or_else(|| fault("a scalar has no rows"))?;
    let starts = shape::concat(&[&[position(at, length)?], &vec![0; rest.len()]]);
    tensor.slice(&starts, &shape::concat(&[&[1], rest]), &vec![1; tensor.rank()])?.reshape(rest)
}

/// `row_shape` is needed only if there are no rows.
pub(super) fn stacked(
    rows: Vec<Tensor>,
    dtype: DType,
    row_shape: Option<&[usize]>,
) -> Result<Tensor> {
    if rows.is_empty() {
        let sizes = row_shape.ok_or_else(|| fault("the shape of its items is not known"))?;
        return Ok(Tensor::splat(dtype, &shape::concat(&[&[0], sizes]), 0.0));
    }
    let rows = rows.iter().map(|it| it.reshape(&shape::concat(&[&[1], it.shape()])));
    Tensor::concat(&rows.collect::<Result<Vec<_>>>()?, 0)
}

pub(super) struct List<'a> {
    call: &'a Call<'a>,
    element_shape: i64,
    items: Vec<i64>,
}

fn keep(call: &Call<'_>, tensor: Tensor) -> i64 {
    let mut kept = call.state.items.borrow_mut();
    kept.push(tensor);
    kept.len() as i64 - 1
}

impl<'a> List<'a> {
    fn new(call: &'a Call<'a>, element_shape: Value) -> List<'a> {
        List::declaring(call, call[element_shape].clone())
    }

    pub(super) fn declaring(call: &'a Call<'a>, element_shape: Tensor) -> List<'a> {
        List { call, element_shape: keep(call, element_shape), items: Vec::new() }
    }

    fn of(call: &'a Call<'a>, handle: Value) -> Result<List<'a>> {
        List::held_in(call, &call[handle])
    }

    pub(super) fn held_in(call: &'a Call<'a>, handle: &Tensor) -> Result<List<'a>> {
        let indices: Vec<i64> = handle.to_ints().into_iter().map(|it| it as i64).collect();
        let (&element_shape, items) =
            indices.split_first().ok_or_else(|| fault("it is given no list"))?;
        Ok(List { call, element_shape, items: items.to_vec() })
    }

    pub(super) fn finish(self) -> Result<Vec<Tensor>> {
        let indices = [self.element_shape].into_iter().chain(self.items).map(i128::from);
        let indices: Vec<i128> = indices.collect();
        Ok(vec![Tensor::from_ints(DType::I32, &[indices.len()], indices)])
    }

    pub(super) fn length(&self) -> i64 {
        self.items.len() as i64
    }

    fn kept(&self, index: i64) -> Option<Tensor> {
        self.call.state.items.borrow().get(usize::try_from(index).ok()?).cloned()
    }

    fn declared(&self) -> Result<Tensor> {
        self.kept(self.element_shape).ok_or_else(|| fault("it is given no list"))
    }

    pub(super) fn resized(mut self, length: i64) -> Result<List<'a>> {
        let valid = usize::try_from(length).ok().filter(|&it| it <= MAX_LENGTH);
        self.items.resize(valid.ok_or_else(|| Error(format!("no list has {length} items")))?, -1);
        Ok(self)
    }

    pub(super) fn with(mut self, at: i64, item: Tensor) -> Result<List<'a>> {
        let at = position(at, self.items.len())?;
        self.items[at] = keep(self.call, item);
        Ok(self)
    }

    fn scattered(self, rows: Value, indices: impl IntoIterator<Item = i64>) -> Result<List<'a>> {
        let rows = &self.call[rows];
        (0..).zip(indices).try_fold(self, |list, (from, to)| list.with(to, row(rows, from)?))
    }

    /// The shape of an unwritten item: as the op or the list declares it, or else as others have it.
    fn blank_shape(&self, wanted: Option<Value>) -> Result<Dims> {
        let sizes = |told: &Tensor| -> Option<Dims> {
            let sizes = told.to_ints().into_iter().map(|it| it.try_into().unwrap_or(DYNAMIC));
            (told.rank() == 1).then(|| sizes.collect())
        };
        let written = self.items.iter().find_map(|&it| self.kept(it)).map(|it| it.shape().into());
        let told = [wanted.and_then(|it| sizes(&self.call[it])), sizes(&self.declared()?), written];
        let known = told.into_iter().flatten().reduce(|all, more| {
            all.into_iter().zip(more).map(|(a, b)| if a == DYNAMIC { b } else { a }).collect()
        });
        let is_possible = |it: &Dims| {
            it.iter()
                .try_fold(1usize, |all, &one| all.checked_mul(one))
                .is_some_and(|it| it < 1 << 32)
        };
        let known = known.filter(|it| !it.contains(&DYNAMIC) && is_possible(it));
        known.ok_or_else(|| fault("the shape of its unwritten items is not known"))
    }

    /// The type of the items, which the op gives as its last or only tensor.
    fn dtype(&self) -> DType {
        self.call.result().dtype().or(self.call.result_at(1).dtype()).unwrap_or(DType::F32)
    }

    pub(super) fn item(&self, at: i64, wanted: Option<Value>) -> Result<Tensor> {
        let zeros = || Ok(Tensor::splat(self.dtype(), &self.blank_shape(wanted)?, 0.0));
        self.written(at)?.map_or_else(zeros, Ok)
    }

    pub(super) fn written(&self, at: i64) -> Result<Option<Tensor>> {
        Ok(self.kept(self.items[position(at, self.items.len())?]))
    }

    /// As many items of the same shape, none of them written.
    pub(super) fn blanked(&self) -> Result<List<'a>> {
        let sizes = self.blank_shape(None)?.into_iter().map(|it| it as i128).collect::<Vec<_>>();
        List::declaring(self.call, Tensor::from_ints(DType::I32, &[sizes.len()], sizes))
            .resized(self.length())
    }

    /// All items joined along their first axis, and their sizes along it.
    pub(super) fn joined(&self, wanted: Option<Value>) -> Result<Vec<Tensor>> {
        let items =
            (0..self.length()).map(|at| self.item(at, wanted)).collect::<Result<Vec<_>>>()?;
        ensure!(!items.is_empty() && items[0].rank() > 0, "it has no items, or they are scalars");
        let (joined, lengths) =
            (Tensor::concat(&items, 0)?, items.iter().map(|it| it.shape()[0] as i128));
        Ok(vec![joined, Tensor::from_ints(DType::I64, &[items.len()], lengths.collect())])
    }

    pub(super) fn stack(
        &self,
        indices: impl IntoIterator<Item = i64>,
        wanted: Option<Value>,
    ) -> Result<Tensor> {
        let rows = indices.into_iter().map(|at| self.item(at, wanted)).collect::<Result<_>>()?;
        stacked(rows, self.dtype(), self.blank_shape(wanted).ok().as_deref())
    }
}
