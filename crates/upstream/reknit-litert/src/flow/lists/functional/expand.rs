//! What each op on a list becomes, in the ops and the order that upstream's tools expect.

use reknit_ir::{Body, Constant, DYNAMIC, OpId, Traits, Type, Values, tf};
use reknit_passes::{
    import::tensorflow::flow::{
        build::{Builder, constant_of, named},
        lists::NewList,
    },
    prelude::*,
};
use reknit_rewrite::{MemberId, ModuleEditor};
use reknit_tensor::Tensor;

use super::{LOWER, SINGLE_BATCH, UPDATE_SLICE, is_list, unranked};
use crate::flow::{lists::literal, outline::function_of};

type Expansion<T = Values> = Result<T, &'static str>;

const UNSUPPORTED: &str = "cannot take a tensor in the place of a list";

pub(super) fn makes_list(body: &Body, op: &Op) -> bool {
    let is_literal = op.kind.is(Traits::CONSTANT) && body[op.results[0]].subtype().is_some();
    op.view::<NewList>().is_some() || is_literal && is_list(&body[op.results[0]])
}

pub(super) fn run(module: &mut ModuleEditor<'_>, member: MemberId, id: OpId) -> Expansion<()> {
    let (op, options) = (module[member].body()[id].clone(), module.options);
    let written = written_item(module, member, &op);
    let b =
        &mut Builder::step(&mut module[member].editor, LOWER, id).ok_or("is not to be lowered")?;
    let (operands, ty) = (&op.operands[..], op.results.first().map_or(Type::None, |&it| b.ty(it)));
    let result = match (op.kind.name.trim_start_matches("tf."), operands) {
        ("Const", _) => constant_list(b, &op, &ty)?,
        ("Identity" | "Cast", &[list]) => b.named("tf.Identity", &[list], b.ty(list)),
        ("TensorListFromTensor", &[tensor, _]) => tensor,
        ("TensorListReserve" | "EmptyTensorList", _) => {
            blank_list(b, &op, written, options.flag(&SINGLE_BATCH))?
        }
        ("TensorListGetItem" | "TensorListGather", &[list, index, _]) => gather(b, list, index, ty),
        ("TensorListLength", &[list]) => length(b, list),
        ("TensorListStack", &[list, element_shape]) => match constant_of(b.editor, element_shape) {
            Some(told) if !told.shape().is_empty() => {
                let shape = b.named("tf.Shape", &[list], vector(DYNAMIC));
                b.named("tf.Reshape", &[list, shape], ty)
            }
            _ => list,
        },
        ("TensorListSetItem", &[list, index, item]) => {
            if op.view::<tf::TensorListSetItem>().is_some_and(|it| it.resize_if_index_out_of_bounds)
            {
                return Err("may make the list longer");
            }
            let set = if options.flag(&UPDATE_SLICE) { update_slice } else { splice };
            set(b, list, index, item)
        }
        ("TensorListPushBack", &[list, item]) => {
            let zero = splat(b, &[], 0);
            let row = b.named("tf.ExpandDims", &[item, zero], with_rows(&b.ty(item), 1));
            let ty = with_rows(ty.subtype().unwrap_or(&unranked(&b.ty(item))), DYNAMIC);
            b.named("tf.Concat", &[zero, list, row], ty)
        }
        ("TensorListConcatV2", &[list, ..]) => {
            let values = join(b, list, &op)?;
            b.editor.replace(id, &values);
            return Ok(());
        }
        ("TensorListResize", &[list, size]) => {
            resize(module, member, id, list, size).ok_or(UNSUPPORTED)?
        }
        _ => return Err(UNSUPPORTED),
    };
    module[member].editor.replace(id, &[result]);
    Ok(())
}

fn vector(length: usize) -> Type {
    Type::tensor(&[length], DType::I32)
}

fn scalar() -> Type {
    Type::tensor(&[], DType::I32)
}

fn splat(b: &mut Builder<'_, '_>, shape: &[usize], value: i32) -> Value {
    b.constant(Tensor::splat(DType::I32, shape, value.into()))
}

/// The type of so many rows of the type `row`.
fn with_rows(row: &Type, rows: usize) -> Type {
    row.shape().map_or(row.clone(), |it| row.with_shape(&concat(&[&[rows], it])))
}

fn gather(b: &mut Builder<'_, '_>, params: Value, index: Value, ty: Type) -> Value {
    b.one(named("tf.Gather", &[params, index]).with_attr("validate_indices", true), ty)
}

fn length(b: &mut Builder<'_, '_>, list: Value) -> Value {
    let shape =
        b.named("tf.Shape", &[list], vector(b.ty(list).shape().map_or(DYNAMIC, <[_]>::len)));
    let zero = splat(b, &[], 0);
    gather(b, shape, zero, scalar())
}

fn constant_list(b: &mut Builder<'_, '_>, op: &Op, ty: &Type) -> Expansion<Value> {
    const UNREAD: &str = "holds a list that is not of whole tensors of one shape";
    let (item, value) = ty.subtype().zip(op.attrs.get("value")).ok_or(UNREAD)?;
    let (dtype, shape) = item.dtype().zip(item.static_shape()).ok_or(UNREAD)?;
    let items = literal::items(value, dtype)
        .filter(|all| all.iter().all(|it| it.shape() == shape))
        .ok_or(UNREAD)?;
    if items.is_empty() {
        return Ok(
            b.tf_constant(Tensor::from_floats(dtype, &concat(&[&[0], shape]), Vec::new()).into())
        );
    }
    let rows: Vec<Value> = items.into_iter().map(|it| b.tf_constant(it.into())).collect();
    Ok(b.one(named("tf.Pack", &rows).with_attr("axis", 0i64), with_rows(item, rows.len())))
}

/// An item that is written to a new list, and so tells the shape of all.
enum Written {
    /// It is computed before the list is made.
    Value(Value),
    Shape(Dims),
}

fn written_item(module: &ModuleEditor<'_>, member: MemberId, op: &Op) -> Option<Written> {
    let (editor, list) = (&module[member].editor, *op.results.first()?);
    let (body, made) = (editor.body(), editor.uses().def(list)?);
    let item_in = |body: &Body, op: &Op, list| {
        let set = op.view::<tf::TensorListSetItem>().filter(|it| it.input_handle == list)?;
        Some(Written::Shape(body[set.item].static_shape()?.into()))
    };
    editor.uses().users(list).iter().map(|&it| &body[it]).find_map(|user| {
        if let Some(tf::While { body: step, input, .. }) = user.view() {
            let step = module[member].env.callee(&step)?;
            let carried =
                *step.arguments(Body::ENTRY).get(input.iter().position(|&it| it == list)?)?;
            return step
                .walk(Body::ENTRY)
                .into_iter()
                .find_map(|it| item_in(&step, &step[it], carried));
        }
        let item = user.view::<tf::TensorListSetItem>()?.item;
        let is_earlier = match editor.uses().def(item) {
            Some(def) => {
                std::iter::successors(Some(made), |&it| body.previous(it)).any(|it| it == def)
            }
            None => body.arguments(Body::ENTRY).contains(&item),
        };
        if is_earlier { Some(Written::Value(item)) } else { item_in(body, user, list) }
    })
}

fn blank_list(
    b: &mut Builder<'_, '_>,
    op: &Op,
    written: Option<Written>,
    is_single_batch: bool,
) -> Expansion<Value> {
    let item = b.ty(op.results[0]).subtype().cloned().unwrap_or(Type::None);
    let dtype = item.dtype().ok_or(
        "requires element_dtype to be an integer or float type during TF Lite transformation pass",
    )?;
    let mut element_shape = op.operands[0];
    let index = b.ty(element_shape).dtype().unwrap_or(DType::I32);
    let mut sizes = constant_of(b.editor, element_shape).and_then(Constant::to_ints);
    if b.ty(element_shape).shape() == Some(&[]) {
        sizes = match written
            .ok_or("requires element_shape to be 1D tensor during TF Lite transformation pass")?
        {
            Written::Shape(sizes) => Some(sizes.iter().map(|&it| it as i64).collect()),
            Written::Value(item) => {
                element_shape = b.named("tf.Shape", &[item], Type::tensor(&[DYNAMIC], index));
                None
            }
        };
    }
    if let Some(mut sizes) = sizes {
        sizes.iter_mut().take(1).filter(|it| **it == -1 && is_single_batch).for_each(|it| *it = 1);
        if sizes.contains(&-1) {
            return Err("requires element_shape to be static during TF Lite transformation pass");
        }
        element_shape = b.constant(Tensor::from_ints(
            index,
            &[sizes.len()],
            sizes.into_iter().map(i128::from).collect(),
        ));
    }
    let (rows, leading) = if op.kind == tf::EmptyTensorList::KIND {
        (0, splat(b, &[1], 0))
    } else {
        let zero = splat(b, &[], 0);
        match constant_of(b.editor, op.operands[1])
            .and_then(Constant::splat_value)
            .filter(|it| *it >= 0.0)
        {
            Some(rows) => (rows as usize, splat(b, &[1], rows as i32)),
            None => (
                DYNAMIC,
                b.named("tf.ExpandDims", &[op.operands[1], zero], Type::tensor(&[1], index)),
            ),
        }
    };
    let (zero, rank) = (splat(b, &[], 0), item.shape().map_or(DYNAMIC, |it| it.len() + 1));
    let shape = b.named("tf.Concat", &[zero, leading, element_shape], Type::tensor(&[rank], index));
    let fill = b.constant(Tensor::splat(dtype, &[], 0.0));
    Ok(b.named("tf.Fill", &[shape, fill], with_rows(&item, rows)))
}

fn filled(b: &mut Builder<'_, '_>, length: Value, value: i32) -> Value {
    let value = splat(b, &[], value);
    b.named("tf.Fill", &[length, value], vector(DYNAMIC))
}

/// `count` rows from `start` on. `item_rank` is a vector of one element.
fn slice_rows(
    b: &mut Builder<'_, '_>,
    list: Value,
    [start, count, item_rank]: [Value; 3],
    ty: Type,
) -> Value {
    let (zeros, axis) = (filled(b, item_rank, 0), splat(b, &[], 0));
    let start = b.named("tf.ExpandDims", &[start, axis], vector(1));
    let begin = b.named("tf.Concat", &[axis, start, zeros], vector(DYNAMIC));
    let (count, all) =
        (b.named("tf.ExpandDims", &[count, axis], vector(1)), filled(b, item_rank, -1));
    let size = b.named("tf.Concat", &[axis, count, all], vector(DYNAMIC));
    b.named("tf.Slice", &[list, begin, size], ty)
}

/// The rows before `index`, then `item`, then those after it.
fn splice(b: &mut Builder<'_, '_>, list: Value, index: Value, item: Value) -> Value {
    let (any, rank) = (unranked(&b.ty(list)), b.named("tf.Rank", &[item], scalar()));
    let (zero, one) = (splat(b, &[], 0), splat(b, &[], 1));
    let next = b.named("tf.Add", &[index, one], b.ty(index));
    let (rank, rest) = (b.named("tf.ExpandDims", &[rank, zero], vector(1)), splat(b, &[], -1));
    let before = slice_rows(b, list, [zero, index, rank], any.clone());
    let after = slice_rows(b, list, [next, rest, rank], any.clone());
    let row = b.named("tf.ExpandDims", &[item, zero], any);
    b.named("tf.Concat", &[zero, before, row, after], b.ty(list))
}

fn update_slice(b: &mut Builder<'_, '_>, list: Value, index: Value, item: Value) -> Value {
    let (rank, zero) = (b.named("tf.Rank", &[item], scalar()), splat(b, &[], 0));
    let rank = b.named("tf.ExpandDims", &[rank, zero], vector(1));
    let (zeros, index) = (filled(b, rank, 0), b.named("tf.ExpandDims", &[index, zero], vector(1)));
    let start = b.named("tf.Concat", &[zero, index, zeros], vector(DYNAMIC));
    let row = b.named("tf.ExpandDims", &[item, zero], unranked(&b.ty(list)));
    b.named("tf.XlaDynamicUpdateSlice", &[list, row, start], b.ty(list))
}

fn join(b: &mut Builder<'_, '_>, list: Value, op: &Op) -> Expansion {
    /// Each row is a result of one op.
    const MAX_ROWS: usize = 1 << 16;
    if !b.editor.uses().users(op.results[1]).is_empty() && b.ty(op.results[1]).shape() != Some(&[0])
    {
        return Err("gives lengths that are used");
    }
    let ty = b.ty(list);
    let (&rows, item) =
        ty.shape().and_then(<[_]>::split_first).filter(|it| (1..=MAX_ROWS).contains(it.0)).ok_or(
            "requires the number of items to be static during TF Lite transformation pass",
        )?;
    let mut parts =
        b.all(named("tf.Unpack", &[list]).with_attr("axis", 0i64), vec![ty.with_shape(item); rows]);
    parts.insert(0, splat(b, &[], 0));
    let joined = b.named("tf.Concat", &parts, b.ty(op.results[0]));
    Ok([joined, b.constant(Tensor::splat(DType::I64, &[0], 0.0))][..].into())
}

/// An `If` that adds rows of zeros, or else keeps the first rows.
fn resize(
    module: &mut ModuleEditor<'_>,
    member: MemberId,
    id: OpId,
    list: Value,
    size: Value,
) -> Option<Value> {
    let b = &mut Builder::within(&mut module[member].editor, id);
    let (own, declared) = (b.ty(list), b.ty(b.editor.body()[id].results[0]));
    let (dtype, ty) =
        (own.dtype()?, with_rows(declared.subtype().unwrap_or(&unranked(&own)), DYNAMIC));
    let (zero, old) = (splat(b, &[], 0), length(b, list));
    let missing = b.named("tf.Sub", &[size, old], scalar());
    let cond = b.named("tf.Greater", &[missing, zero], Type::tensor(&[], DType::Bool));
    let input: Values = [list, b.named("tf.Shape", &[list], vector(DYNAMIC)), missing, size].into();
    let parameters = b.editor.body().types(&input);
    let grow = b.region(parameters.clone(), |b, own| {
        let (all, zero, one) = (splat(b, &[1], -1), splat(b, &[], 0), splat(b, &[1], 1));
        let (item, axis) =
            (b.named("tf.Slice", &[own[1], one, all], vector(DYNAMIC)), splat(b, &[], 0));
        let (rows, axis) = (b.named("tf.ExpandDims", &[own[2], axis], vector(1)), splat(b, &[], 0));
        let shape = b.named(
            "tf.Concat",
            &[axis, rows, item],
            vector(ty.shape().map_or(DYNAMIC, <[_]>::len)),
        );
        let fill = b.constant(Tensor::splat(dtype, &[], 0.0));
        let zeros = b.named("tf.Fill", &[shape, fill], ty.clone());
        // Upstream makes this constant too, and its tools count on the lines.
        splat(b, &[], -1);
        Values::from_elem(b.named("tf.Concat", &[zero, own[0], zeros], ty.clone()), 1)
    });
    let cut = b.region(parameters, |b, own| {
        let (zero, one, rank) =
            (splat(b, &[], 0), splat(b, &[1], 1), b.named("tf.Rank", &[own[0]], scalar()));
        let item_rank = b.named("tf.Sub", &[rank, one], vector(1));
        Values::from_elem(slice_rows(b, own[0], [zero, own[3], item_rank], ty.clone()), 1)
    });
    let then_branch = function_of(module, member, "cond_true".into(), grow, (&[], &[]))?;
    let else_branch = function_of(module, member, "cond_false".into(), cut, (&[], &[]))?;
    let branch = tf::If { cond, input, then_branch, else_branch, is_stateless: true };
    Some(Builder::within(&mut module[member].editor, id).one(branch, ty))
}
