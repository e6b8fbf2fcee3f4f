//! Lookup tables that are filled once. One function fills a table, and others read it.
//!
//! LiteRT's hash table maps strings to `i64`. For other values it gives the number of a row. Integer
//! keys need no table at run time: a formula searches them.

use reknit_ir::{Attr, Body, HandleKind, OpId, Traits, Type, own, strings};
use reknit_layers::{gather, sorting};
use reknit_rewrite::{Editor, MemberId, ModuleEditor, RuleName};
use reknit_tensor::Tensor;

use super::prelude::*;

pub(super) const RULES: &[Rule] = rules![search_table];

/// The ops on a table that is filled once → those of LiteRT's hash table, or searches in constants.
pub(super) const RESOLVE: RuleName = RuleName("resolve_table");

/// Tables share their ids with variables, which LiteRT numbers from zero.
const FIRST_ID: i32 = 1 << 30;

type Place = (MemberId, OpId);

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Fill,
    Find,
    Size,
}

impl Access {
    fn of(op: &Op) -> Option<Access> {
        match (op.kind.name, op.operands.len(), op.results.len()) {
            ("tf.LookupTableImportV2" | "tf.InitializeTableV2", 3, 0) => Some(Access::Fill),
            ("tf.LookupTableFindV2", 3, 1) => Some(Access::Find),
            ("tf.LookupTableSizeV2", 1, 1) => Some(Access::Size),
            _ => None,
        }
    }
}

/// A constant op and its type, to be copied into another function.
type Column = (Op, Type);

enum Form {
    /// LiteRT's table with this id. If it holds the numbers of rows, these are the values.
    Hashed {
        id: i32,
        values: Option<Column>,
    },
    Searched {
        keys: Column,
        values: Column,
    },
}

pub(super) fn resolve(module: &mut ModuleEditor<'_>) {
    for (handles, id) in survey(module).into_iter().zip(FIRST_ID..) {
        let users_of = |&(member, handle): &Place| {
            let editor = &module[member].editor;
            let users = editor.uses().users(editor.body()[handle].results[0]);
            users.iter().map(move |&user| (member, user))
        };
        let users: Vec<Place> = handles.iter().flat_map(users_of).collect();
        match form_of(module, &users, id) {
            Ok(form) => {
                for &(member, user) in &users {
                    replace_access(&mut module[member].editor, user, &form);
                }
                for (member, handle) in handles {
                    let editor = &mut module[member].editor;
                    let is_unused =
                        editor.uses().users(editor.body()[handle].results[0]).is_empty();
                    if is_unused && editor.try_begin(RESOLVE, [handle]) {
                        editor.erase(handle);
                    }
                }
            }
            Err(reason) => {
                for (member, op) in handles.into_iter().chain(users) {
                    module[member].editor.block(RESOLVE, op, reason.clone());
                }
            }
        }
    }
}

/// The handles of each table. Those without a name share nothing.
fn survey(module: &ModuleEditor<'_>) -> Vec<Vec<Place>> {
    let mut tables: Vec<([Option<Attr>; 2], Vec<Place>)> = Vec::new();
    for member in module.ids() {
        let body = module[member].body();
        let is_handle =
            |&id: &OpId| body[id].kind.name == "tf.HashTableV2" && body[id].results.len() == 1;
        for id in body.walk(Body::ENTRY).into_iter().filter(is_handle) {
            let attrs = body[id].attrs.flattened();
            let text = |name| attrs.get(name).filter(|it| it.as_str() != Some("")).cloned();
            let key = ["container", "shared_name"].map(text);
            match tables.iter_mut().find(|it| key[1].is_some() && it.0 == key) {
                Some((_, handles)) => handles.push((member, id)),
                None => tables.push((key, vec![(member, id)])),
            }
        }
    }
    tables.into_iter().map(|(_, handles)| handles).collect()
}

fn form_of(module: &ModuleEditor<'_>, users: &[Place], id: i32) -> Result<Form, String> {
    let mut fills = Vec::new();
    for &(member, user) in users {
        let (body, op) = (module[member].body(), &module[member].body()[user]);
        match Access::of(op) {
            Some(Access::Fill) => fills.push((body, op)),
            Some(_) => {}
            None if op.kind.name.starts_with("tf.InitializeTableFromTextFile") => {
                return Err(
                    "the table is filled from a file: give it its keys as a list".to_owned()
                );
            }
            None => {
                return Err(format!(
                    "reknit only looks keys up in a table, and `{}` takes this one",
                    op.kind
                ));
            }
        }
    }
    let (body, fill) = match fills[..] {
        [only] => only,
        [] => {
            return Err("nothing fills the table: export a SavedModel, which has its initializer"
                .to_owned());
        }
        _ => return Err("the table is filled more than once".to_owned()),
    };
    let column = |at: usize| {
        let (op, ty) = (body.definer(fill.operands[at]), &body[fill.operands[at]]);
        match op.filter(|it| it.kind.is(Traits::CONSTANT) && matches!(ty.static_shape(), Some([_])))
        {
            Some(op) => Ok((op.clone(), ty.clone())),
            None => Err("the entries of the table are not vectors of constants".to_owned()),
        }
    };
    Ok(match [1, 2].map(|at| &body[fill.operands[at]]) {
        [keys, _] if !strings::is_string(keys) => {
            Form::Searched { keys: column(1)?, values: column(2)? }
        }
        [_, values] if values.dtype() == Some(DType::I64) => Form::Hashed { id, values: None },
        _ => Form::Hashed { id, values: Some(column(2)?) },
    })
}

fn replace_access(editor: &mut Editor<'_>, id: OpId, form: &Form) -> Option<()> {
    let op = editor.body()[id].clone();
    let (access, builder) = (Access::of(&op)?, editor.try_begin_at(RESOLVE, id)?);
    let result = match (form, access) {
        (Form::Hashed { id, values }, _) => {
            access_hashed(&builder, &op, access, *id, values.as_ref())
        }
        (Form::Searched { .. }, Access::Fill) => None,
        (Form::Searched { keys, values }, Access::Find) => {
            Some(find(&builder, &op, op.operands[1], copy(&builder, keys), values))
        }
        (Form::Searched { keys, .. }, Access::Size) => {
            let types = [keys.1.with_shape(&[reknit_ir::DYNAMIC]), keys.1.with_element(DType::I32)];
            let input =
                builder.build_all(Op::plain(tf::Unique::KIND, [copy(&builder, keys)]), types)[0];
            Some(builder.build(tf::Size { input }, builder.ty(op.results[0])))
        }
    };
    editor.replace(id, result.as_slice());
    Some(())
}

fn copy(builder: &impl Builder, (op, ty): &Column) -> Value {
    builder.build(op.clone(), ty.clone())
}

/// The result of the lookup `op`, with `queries` in the place of its own.
fn find(builder: &impl Builder, op: &Op, queries: Value, keys: Value, values: &Column) -> Value {
    let search =
        own::FindInTable { queries, keys, values: copy(builder, values), default: op.operands[2] };
    builder.build(search, builder.ty(op.results[0]))
}

fn access_hashed(
    builder: &impl Builder,
    op: &Op,
    access: Access,
    table_id: i32,
    values: Option<&Column>,
) -> Option<Value> {
    let [key_dtype, value_dtype] = [strings::ELEMENT, DType::I64.into()].map(Type::Scalar);
    let handle = Type::tensor(&[1], HandleKind::Resource.holding(Vec::new()));
    let hash_table = builder.build(tfl::Hashtable { table_id, key_dtype, value_dtype }, handle);
    let rows = |(_, ty): &Column| {
        builder.dims_as(DType::I64, &(0..ty.static_shape().map_or(0, count)).collect::<Dims>())
    };
    match access {
        Access::Fill => {
            let (keys, values) = (op.operands[1], values.map_or(op.operands[2], rows));
            builder.build_effect(tfl::HashtableImport { hash_table, keys, values });
            None
        }
        Access::Size => {
            let input =
                builder.build(tfl::HashtableSize { hash_table }, Type::tensor(&[1], DType::I64));
            Some(
                builder.build(
                    tf::Reshape { input, shape: builder.dims(&[]) },
                    builder.ty(op.results[0]),
                ),
            )
        }
        Access::Find => {
            let (keys, default_value) = (op.operands[1], op.operands[2]);
            let Some(values) = values else {
                return Some(builder.build(
                    tfl::HashtableFind { hash_table, keys, default_value },
                    builder.ty(op.results[0]),
                ));
            };
            let default_value = builder.build_constant(Tensor::splat(DType::I64, &[], -1.0));
            let ty = builder.ty(keys).with_element(DType::I64);
            let found = builder.build(tfl::HashtableFind { hash_table, keys, default_value }, ty);
            Some(find(builder, op, found, rows(values), values))
        }
    }
}

/// A lookup among integer keys → a binary search, or a subtraction if they have no gaps, and a `gather`.
fn search_table(cx: &Cx<'_>, op: Match<own::FindInTable>) -> Rewrite {
    let (queries, keys) = (Expr::plain(cx, op.queries)?, cx.tensor(op.keys)?);
    require!(!keys.dtype().is_float(), "its keys are neither strings nor integers");
    guard!(cx.shape(op.values)?[..] == [keys.count()]);
    let mut entries: Vec<(i128, usize)> = keys.to_ints().into_iter().zip(0..).collect();
    entries.sort();
    entries.dedup_by_key(|&mut (key, _)| key);
    let missing = Expr::scalar(cx, DType::I32, keys.count() as f64);
    let rows = if entries.is_empty() {
        missing.broadcast_to(queries.shape())
    } else {
        let (sorted, rows): (Vec<i128>, Vec<usize>) = entries.into_iter().unzip();
        let (place, is_found) = locate(queries, sorted);
        let is_sorted = rows.iter().copied().eq(0..rows.len());
        let row = if is_sorted { place } else { place.with(cx.dims(&rows)).take(0, place) };
        is_found.select(row, missing)
    };
    // The default is one more value, after the others.
    if strings::is_string(&cx.ty(op.values)) {
        let (pool, positions) = super::strings::pooled(cx, &[op.values, op.default])?;
        let positions = Expr::concat(&[positions[0], positions[1].reshape([1])], 0);
        return replace(super::strings::taken(
            cx,
            pool,
            positions.take(0, rows).retyped(&cx.ty(op.result)).value,
            op.result,
        ));
    }
    let (values, default) = (Expr::plain(cx, op.values)?, Expr::plain(cx, op.default)?);
    let found = gather::slices(Expr::concat(&[values, default.reshape([1])], 0), 0, rows);
    Call { cx, op: &cx.body()[op.id] }.replace_by(vec![found])
}

/// The `i32` place of each query among some `sorted` keys, and whether it is there.
fn locate(queries: Expr<'_>, sorted: Vec<i128>) -> (Expr<'_>, Expr<'_>) {
    let (count, first, last) = (sorted.len(), sorted[0], sorted[sorted.len() - 1]);
    if last - first + 1 == count as i128 {
        let nearest = queries.max(first as i64).min(last as i64);
        return ((nearest - first as i64).cast(DType::I32), nearest.eq(queries));
    }
    let keys = Expr::constant(queries.cx(), Tensor::from_ints(queries.dtype(), &[count], sorted));
    let place = sorting::search(keys, queries, |key, query| key.lt(query)).min(count as i64 - 1);
    (place, keys.take(0, place).eq(queries))
}
