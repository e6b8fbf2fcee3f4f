//! What each op on a list becomes, in the ops and the order that upstream's tools expect.

use reknit_ir::{Body, DYNAMIC, OpId, Traits, Type, Values, tf};
use reknit_passes::{import::tensorflow::flow::lists::NewList, prelude::*};
use reknit_rewrite::{Cursor, MemberId, ModuleEditor};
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
    let b = &mut module[member].editor.try_begin_at(LOWER, id).ok_or("is not to be lowered")?;
    let (operands, ty) = (&op.operands[..], op.results.first().map_or(Type::None, |&it| b.ty(it)));
    let result = match (op.kind.name.trim_start_matches("tf."), operands) {
        ("Const", _) => constant_list(b, &op, &ty)?,
        ("Identity" | "Cast", &[list]) => b.build_plain(tf::Identity::KIND, &[list], b.ty(list)),
        ("TensorListFromTensor", &[tensor, _]) => tensor,
        ("TensorListReserve" | "EmptyTensorList", _) => {
            blank_list(b, &op, written, options.flag(&SINGLE_BATCH))?
        }
        ("TensorListGetItem" | "TensorListGather", &[list, index, _]) => gather(b, list, index, ty),
        ("TensorListLength", &[list]) => length(b, list),
        ("TensorListStack", &[list, element_shape]) => match b.constant(element_shape).ok() {
            Some(told) if !told.shape().is_empty() => {
                let shape = b.build_plain(tf::Shape::KIND, &[list], vector(DYNAMIC));
                b.build_plain(tf::Reshape::KIND, &[list, shape], ty)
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
            let row = b.build_plain(tf::ExpandDims::KIND, &[item, zero], with_rows(&b.ty(item), 1));
            let ty = with_rows(ty.subtype().unwrap_or(&unranked(&b.ty(item))), DYNAMIC);
            b.build_plain(tf::Concat::KIND, &[zero, list, row], ty)
        }
        ("TensorListConcatV2", &[list, ..]) => {
            let values = join(b, list, &op)?;
            b.editor().replace(id, &values);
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

fn splat(b: &impl Builder, shape: &[usize], value: i32) -> Value {
    b.build_constant(Tensor::splat(DType::I32, shape, value.into()))
}

/// The type of so many rows of the type `row`.
fn with_rows(row: &Type, rows: usize) -> Type {
    row.shape().map_or(row.clone(), |it| row.with_shape(&concat(&[&[rows], it])))
}

fn gather(b: &impl Builder, params: Value, index: Value, ty: Type) -> Value {
    b.build(Op::plain(tf::Gather::KIND, [params, index]).with_attr("validate_indices", true), ty)
}

fn length(b: &impl Builder, list: Value) -> Value {
    let rank = b.ty(list).shape().map_or(DYNAMIC, <[_]>::len);
    let shape = b.build_plain(tf::Shape::KIND, &[list], vector(rank));
    let zero = splat(b, &[], 0);
    gather(b, shape, zero, scalar())
}

fn constant_list(b: &impl Builder, op: &Op, ty: &Type) -> Expansion<Value> {
    const UNREAD: &str = "holds a list that is not of whole tensors of one shape";
    let (item, value) = ty.subtype().zip(op.attrs.get("value")).ok_or(UNREAD)?;
    let (dtype, shape) = item.dtype().zip(item.static_shape()).ok_or(UNREAD)?;
    let items = literal::items(value, dtype)
        .filter(|all| all.iter().all(|it| it.shape() == shape))
        .ok_or(UNREAD)?;
    if items.is_empty() {
        return Ok(b.tf_constant(Tensor::from_floats(dtype, &concat(&[&[0], shape]), Vec::new())));
    }
    let rows: Vec<Value> = items.into_iter().map(|it| b.tf_constant(it)).collect();
    Ok(b.build(
        Op::plain(tf::Pack::KIND, rows.iter().copied()).with_attr("axis", 0i64),
        with_rows(item, rows.len()),
    ))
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
    b: &impl Builder,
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
    let mut sizes = b.constant(element_shape).ok().and_then(|it| it.to_ints());
    if b.ty(element_shape).shape() == Some(&[]) {
        sizes = match written
            .ok_or("requires element_shape to be 1D tensor during TF Lite transformation pass")?
        {
            Written::Shape(sizes) => Some(sizes.iter().map(|&it| it as i64).collect()),
            Written::Value(item) => {
                element_shape =
                    b.build_plain(tf::Shape::KIND, &[item], Type::tensor(&[DYNAMIC], index));
                None
            }
        };
    }
    if let Some(mut sizes) = sizes {
        sizes.iter_mut().take(1).filter(|it| **it == -1 && is_single_batch).for_each(|it| *it = 1);
        if sizes.contains(&-1) {
            return Err("requires element_shape to be static during TF Lite transformation pass");
        }
        element_shape = b.integers(index, &[sizes.len()], sizes);
    }
    let (rows, leading) = if op.kind == tf::EmptyTensorList::KIND {
        (0, splat(b, &[1], 0))
    } else {
        let zero = splat(b, &[], 0);
        match b
            .constant(op.operands[1])
            .ok()
            .and_then(|it| it.splat_value())
            .filter(|it| *it >= 0.0)
        {
            Some(rows) => (rows as usize, splat(b, &[1], rows as i32)),
            None => (
                DYNAMIC,
                b.build_plain(
                    tf::ExpandDims::KIND,
                    &[op.operands[1], zero],
                    Type::tensor(&[1], index),
                ),
            ),
        }
    };
    let (zero, rank) = (splat(b, &[], 0), item.shape().map_or(DYNAMIC, |it| it.len() + 1));
    let shape = b.build_plain(
        tf::Concat::KIND,
        &[zero, leading, element_shape],
        Type::tensor(&[rank], index),
    );
    let fill = b.build_constant(Tensor::splat(dtype, &[], 0.0));
    Ok(b.build_plain(tf::Fill::KIND, &[shape, fill], with_rows(&item, rows)))
}

fn filled(b: &impl Builder, length: Value, value: i32) -> Value {
    let value = splat(b, &[], value);
    b.build_plain(tf::Fill::KIND, &[length, value], vector(DYNAMIC))
}

/// `count` rows from `start` on. `item_rank` is a vector of one element.
fn slice_rows(
    b: &impl Builder,
    list: Value,
    [start, count, item_rank]: [Value; 3],
    ty: Type,
) -> Value {
    let (zeros, axis) = (filled(b, item_rank, 0), splat(b, &[], 0));
    let start = b.build_plain(tf::ExpandDims::KIND, &[start, axis], vector(1));
    let begin = b.build_plain(tf::Concat::KIND, &[axis, start, zeros], vector(DYNAMIC));
    let (count, all) =
        (b.build_plain(tf::ExpandDims::KIND, &[count, axis], vector(1)), filled(b, item_rank, -1));
    let size = b.build_plain(tf::Concat::KIND, &[axis, count, all], vector(DYNAMIC));
    b.build_plain(tf::Slice::KIND, &[list, begin, size], ty)
}

/// The rows before `index`, then `item`, then those after it.
fn splice(b: &impl Builder, list: Value, index: Value, item: Value) -> Value {
    let (any, rank) = (unranked(&b.ty(list)), b.build_plain(tf::Rank::KIND, &[item], scalar()));
    let (zero, one) = (splat(b, &[], 0), splat(b, &[], 1));
    let next = b.build_plain(tf::Add::KIND, &[index, one], b.ty(index));
    let (rank, rest) =
        (b.build_plain(tf::ExpandDims::KIND, &[rank, zero], vector(1)), splat(b, &[], -1));
    let before = slice_rows(b, list, [zero, index, rank], any.clone());
    let after = slice_rows(b, list, [next, rest, rank], any.clone());
    let row = b.build_plain(tf::ExpandDims::KIND, &[item, zero], any);
    b.build_plain(tf::Concat::KIND, &[zero, before, row, after], b.ty(list))
}

fn update_slice(b: &impl Builder, list: Value, index: Value, item: Value) -> Value {
    let (rank, zero) = (b.build_plain(tf::Rank::KIND, &[item], scalar()), splat(b, &[], 0));
    let rank = b.build_plain(tf::ExpandDims::KIND, &[rank, zero], vector(1));
    let (zeros, index) =
        (filled(b, rank, 0), b.build_plain(tf::ExpandDims::KIND, &[index, zero], vector(1)));
    let start = b.build_plain(tf::Concat::KIND, &[zero, index, zeros], vector(DYNAMIC));
    let row = b.build_plain(tf::ExpandDims::KIND, &[item, zero], unranked(&b.ty(list)));
    b.build_plain(tf::XlaDynamicUpdateSlice::KIND, &[list, row, start], b.ty(list))
}

fn join(b: &mut Cursor<'_, '_>, list: Value, op: &Op) -> Expansion {
    /// Each row is a result of one op.
    const MAX_ROWS: usize = 1 << 16;
    if !b.editor().uses().users(op.results[1]).is_empty()
        && b.ty(op.results[1]).shape() != Some(&[0])
    {
        return Err("gives lengths that are used");
    }
    let ty = b.ty(list);
    let (&rows, item) =
        ty.shape().and_then(<[_]>::split_first).filter(|it| (1..=MAX_ROWS).contains(it.0)).ok_or(
            "requires the number of items to be static during TF Lite transformation pass",
        )?;
    let mut parts = b.build_all(
        Op::plain(tf::Unpack::KIND, [list]).with_attr("axis", 0i64),
        vec![ty.with_shape(item); rows],
    );
    parts.insert(0, splat(b, &[], 0));
    let joined = b.build_plain(tf::Concat::KIND, &parts, b.ty(op.results[0]));
    Ok([joined, b.build_constant(Tensor::splat(DType::I64, &[0], 0.0))][..].into())
}

/// An `If` that adds rows of zeros, or else keeps the first rows.
fn resize(
    module: &mut ModuleEditor<'_>,
    member: MemberId,
    id: OpId,
    list: Value,
    size: Value,
) -> Option<Value> {
    let result = module[member].body()[id].results[0];
    let b = &mut module[member].editor.before(id);
    let (own, declared) = (b.ty(list), b.ty(result));
    let (dtype, ty) =
        (own.dtype()?, with_rows(declared.subtype().unwrap_or(&unranked(&own)), DYNAMIC));
    let (zero, old) = (splat(b, &[], 0), length(b, list));
    let missing = b.build_plain(tf::Sub::KIND, &[size, old], scalar());
    let cond = b.build_plain(tf::Greater::KIND, &[missing, zero], Type::tensor(&[], DType::Bool));
    let input: Values =
        [list, b.build_plain(tf::Shape::KIND, &[list], vector(DYNAMIC)), missing, size].into();
    let parameters = b.editor().body().types(&input);
    let grow = b.editor().build_region(parameters.clone(), |b, own| {
        let (all, zero, one) = (splat(b, &[1], -1), splat(b, &[], 0), splat(b, &[1], 1));
        let (item, axis) = (
            b.build_plain(tf::Slice::KIND, &[own[1], one, all], vector(DYNAMIC)),
            splat(b, &[], 0),
        );
        let (rows, axis) =
            (b.build_plain(tf::ExpandDims::KIND, &[own[2], axis], vector(1)), splat(b, &[], 0));
        let shape = b.build_plain(
            tf::Concat::KIND,
            &[axis, rows, item],
            vector(ty.shape().map_or(DYNAMIC, <[_]>::len)),
        );
        let fill = b.build_constant(Tensor::splat(dtype, &[], 0.0));
        let zeros = b.build_plain(tf::Fill::KIND, &[shape, fill], ty.clone());
        // Upstream makes this constant too, and its tools count on the lines.
        splat(b, &[], -1);
        Values::from_elem(b.build_plain(tf::Concat::KIND, &[zero, own[0], zeros], ty.clone()), 1)
    });
    let cut = b.editor().build_region(parameters, |b, own| {
        let (zero, one, rank) = (
            splat(b, &[], 0),
            splat(b, &[1], 1),
            b.build_plain(tf::Rank::KIND, &[own[0]], scalar()),
        );
        let item_rank = b.build_plain(tf::Sub::KIND, &[rank, one], vector(1));
        Values::from_elem(slice_rows(b, own[0], [zero, own[3], item_rank], ty.clone()), 1)
    });
    let then_branch = function_of(module, member, "cond_true".into(), grow, (&[], &[]))?;
    let else_branch = function_of(module, member, "cond_false".into(), cut, (&[], &[]))?;
    let branch = tf::If { cond, input, then_branch, else_branch, is_stateless: true };
    Some(module[member].editor.before(id).build(branch, ty))
}
