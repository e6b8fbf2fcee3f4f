//! An array is a variable that holds a list. To write an item again adds to it, which TensorFlow
//! allows only for gradients.

use reknit_ir::{DYNAMIC, Value, tf};
use reknit_tensor::{BinaryFn, DType, Result, Tensor, ensure, shape};

use super::lists::{List, number, row};
use crate::{Call, fault, kernels, tfl::state};

kernels! { KERNELS -> Vec<Tensor> {
    tf::TensorArrayV3 => |op, call| {
        ensure!(!op.dynamic_size, "there is no kernel for `dynamic_size`");
        let size = |&it: &usize| if it == DYNAMIC { -1 } else { it as i128 };
        let declared = op.element_shape.0.map_or(Tensor::splat(DType::I32, &[], -1.0), |sizes| {
            Tensor::from_ints(DType::I32, &[sizes.len()], sizes.iter().map(size).collect())
        });
        let list = List::declaring(call, declared).resized(number(call, op.size)?)?;
        Ok(vec![state::fresh_handle(call, list.finish()?.pop()), flow()])
    },
    tf::TensorArrayGradV3 => |op, call| {
        let blank = items(call, op.handle)?.blanked()?.finish()?.pop();
        let container = format!("the gradients of {}", number(call, op.handle)?);
        Ok(vec![state::handle(call, [Some(container.into()), Some(op.source)], || Ok(blank))?, flow()])
    },
    tf::TensorArrayReadV3 => |op, call| Ok(vec![items(call, op.handle)?.item(number(call, op.index)?, None)?]),
    tf::TensorArrayGatherV3 => |op, call| Ok(vec![items(call, op.handle)?.stack(call.ints(op.indices), None)?]),
    tf::TensorArrayConcatV3 => |op, call| items(call, op.handle)?.joined(None),
    tf::TensorArraySizeV3 => |op, call| Ok(vec![Tensor::splat(DType::I32, &[], items(call, op.handle)?.length() as f64)]),
    tf::TensorArrayWriteV3 => |op, call| write(call, op.handle, [Ok((number(call, op.index)?, call[op.value].clone()))]),
    tf::TensorArrayScatterV3 => |op, call| {
        write(call, op.handle, (0..).zip(call.ints(op.indices)).map(|(from, to)| Ok((to, row(&call[op.value], from)?))))
    },
    tf::TensorArraySplitV3 => |op, call| {
        let (value, mut start) = (&call[op.value], 0usize);
        let rest = value.shape().get(1..).ok_or_else(|| fault("a scalar has no rows"))?;
        write(call, op.handle, (0..).zip(call.ints(op.lengths)).map(|(at, length)| {
            let (starts, length) = (shape::concat(&[&[start], &vec![0; rest.len()]]), length as usize);
            start = start.saturating_add(length);
            ensure!(start <= value.shape()[0], "the lengths add up to more than the rows");
            Ok((at, value.slice(&starts, &shape::concat(&[&[length], rest]), &vec![1; value.rank()])?))
        }))
    },
    tf::TensorArrayCloseV3 => |_, _call| Ok(Vec::new()),
}}

fn flow() -> Tensor {
    Tensor::splat(DType::F32, &[], 0.0)
}

fn items<'a>(call: &'a Call<'a>, handle: Value) -> Result<List<'a>> {
    List::held_in(call, &state::read(call, handle)?)
}

fn write(
    call: &Call<'_>,
    handle: Value,
    new: impl IntoIterator<Item = Result<(i64, Tensor)>>,
) -> Result<Vec<Tensor>> {
    let list = new.into_iter().try_fold(items(call, handle)?, |list, new| {
        let (at, item) = new?;
        let sum = list.written(at)?.map(|old| old.binary(BinaryFn::Add, &item));
        list.with(at, sum.unwrap_or(Ok(item))?)
    })?;
    state::assign(call, handle, list.finish()?.remove(0))?;
    Ok(vec![flow()])
}
