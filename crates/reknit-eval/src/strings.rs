//! Strings and hash tables. Each distinct string gets a number, which is enough to move and to compare it.

use std::cell::RefCell;

use reknit_ir::{
    Body, DYNAMIC, OpKind, Traits, Type,
    strings::{self, is_string},
    tf, tfl,
};
use reknit_tensor::{DType, Result, Tensor, ensure, shape};
use rustc_hash::FxHashMap;

use crate::{Call, fault, kernels};

pub(crate) const STORAGE: DType = DType::I64;

#[derive(Default)]
pub(crate) struct Strings {
    by_number: RefCell<Vec<Vec<u8>>>,
    numbers: RefCell<FxHashMap<Vec<u8>, usize>>,
    /// The entries of each table that has been filled, by its id.
    tables: RefCell<FxHashMap<i64, FxHashMap<i64, i64>>>,
}

impl Strings {
    fn numbered<'s>(&self, shape: &[usize], all: impl Iterator<Item = &'s [u8]>) -> Result<Tensor> {
        let (mut by_number, mut numbers) = (self.by_number.borrow_mut(), self.numbers.borrow_mut());
        let number = |string: &[u8]| {
            *numbers.entry(string.to_vec()).or_insert_with(|| {
                by_number.push(string.to_vec());
                by_number.len() - 1
            }) as i128
        };
        let all: Vec<i128> = all.map(number).collect();
        ensure!(all.len() == shape::count(shape), "its strings do not fill its shape");
        Ok(Tensor::from_ints(STORAGE, shape, all))
    }

    /// Numbers the strings among the arguments of `body`, which come as padded bytes.
    pub(crate) fn enter(&self, body: &Body, mut arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let typed = arguments.iter_mut().zip(body.arguments(Body::ENTRY));
        for (argument, _) in typed.filter(|(_, value)| is_string(&body[**value])) {
            let padded = argument.cast(DType::U8).expanded();
            let (&length, shape) =
                padded.shape().split_last().ok_or_else(|| fault("expected strings"))?;
            let string = |at: usize| {
                let bytes = &padded.stored_bytes()[at * length..][..length];
                &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
            };
            *argument = self.numbered(shape, (0..shape::count(shape)).map(string))?;
        }
        Ok(arguments)
    }

    /// Spells the strings among the results of `body` as padded bytes.
    pub(crate) fn leave(&self, body: &Body, mut results: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let by_number = self.by_number.borrow();
        let typed = results.iter_mut().zip(body.results(Body::ENTRY));
        for (result, _) in typed.filter(|(_, value)| is_string(&body[**value])) {
            let all = result.to_ints().into_iter().map(|it| by_number.get(it as usize));
            let all: Vec<_> =
                all.collect::<Option<_>>().ok_or_else(|| fault("expected strings"))?;
            let length = all.iter().fold(1, |longest, it| it.len().max(longest));
            let padded = |it: &Vec<u8>| [it.clone(), vec![0; length - it.len()]].concat();
            let shape = shape::concat(&[result.shape(), &[length]]);
            *result =
                Tensor::from_bytes(DType::U8, &shape, all.into_iter().flat_map(padded).collect())?;
        }
        Ok(results)
    }
}

pub(crate) fn outer_type(ty: &Type) -> Type {
    match ty.shape() {
        Some(shape) => Type::tensor(&shape::concat(&[shape, &[DYNAMIC]]), DType::U8),
        None => Type::unranked(DType::U8),
    }
}

/// The results of a constant of strings, or of an op on a hash table.
pub(crate) fn results(call: &Call<'_>) -> Option<Result<Vec<Tensor>>> {
    let is_constant = tfl::is_stored_constant(call.op) && is_string(call.result());
    if is_constant {
        return Some(constant(call).map(|it| vec![it]));
    }
    TABLES.iter().find(|it| it.0 == call.op.kind).map(|(_, kernel)| kernel(call))
}

fn constant(call: &Call<'_>) -> Result<Tensor> {
    let (shape, malformed) = (call.shape()?, || fault("its strings are malformed"));
    if let Some(tfl::EncodedConst { bytes, .. }) = call.op.view() {
        let buffer = call[bytes].expanded();
        let all = strings::from_buffer(buffer.stored_bytes()).ok_or_else(malformed)?;
        return call.state.strings.numbered(shape, all.into_iter());
    }
    let all = strings::of_constant(call.body, call.op).ok_or_else(malformed)?;
    call.state.strings.numbered(shape, all.iter().map(Vec::as_slice))
}

kernels! { TABLES -> Vec<Tensor> {
    tfl::Hashtable => |op, _| Ok(vec![Tensor::splat(DType::I32, &[1], op.table_id.into())]),
    // Like LiteRT's kernel, it leaves a filled table as it is.
    tfl::HashtableImport => |op, call| {
        let entries = || call.ints(op.keys).into_iter().zip(call.ints(op.values)).rev().collect();
        call.state.strings.tables.borrow_mut().entry(table_id(call)?).or_insert_with(entries);
        Ok(Vec::new())
    },
    tfl::HashtableFind => |op, call| with_table(call, |table| {
        let default = *call.ints(op.default_value).first().ok_or_else(|| fault("it has no default"))?;
        let found = call.ints(op.keys).into_iter().map(|key| table.get(&key).map_or(default, |&it| it).into());
        Ok(Tensor::from_ints(STORAGE, call[op.keys].shape(), found.collect()))
    }),
    tfl::HashtableSize => |_, call| with_table(call, |table| Ok(Tensor::splat(DType::I64, &[1], table.len() as f64))),
}}

fn table_id(call: &Call<'_>) -> Result<i64> {
    call.ints(call.op.operands[0]).pop().ok_or_else(|| fault("its handle is not that of a table"))
}

fn with_table(
    call: &Call<'_>,
    read: impl FnOnce(&FxHashMap<i64, i64>) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let tables = call.state.strings.tables.borrow();
    Ok(vec![read(
        tables.get(&table_id(call)?).ok_or_else(|| fault("nothing has filled its table"))?,
    )?])
}

/// Refuses an op that would compute with the number of a string.
pub(crate) fn check(call: &Call<'_>) -> Result<()> {
    #[rustfmt::skip]
    const BLIND: &[OpKind] = &[
        tfl::Concatenation::KIND, tfl::Equal::KIND, tfl::ExpandDims::KIND, tfl::Fill::KIND,
        tfl::NotEqual::KIND, tfl::Pack::KIND, tfl::Rank::KIND, tfl::Select::KIND, tfl::SelectV2::KIND,
        tfl::Shape::KIND, tfl::Squeeze::KIND, tfl::Tile::KIND,
        tf::Assert::KIND, tf::Concat::KIND, tf::ConcatV2::KIND, tf::EnsureShape::KIND, tf::Identity::KIND,
        tf::IdentityN::KIND, tf::ShapeN::KIND, tf::Size::KIND,
    ];
    let kind = call.op.kind.twin.unwrap_or(call.op.kind);
    let mut values = call.op.operands.iter().chain(&call.op.results);
    ensure!(
        !values.any(|&it| is_string(&call.body[it]))
            || kind.is(Traits::MOVES)
            || BLIND.contains(&kind),
        "there is no kernel for it on strings"
    );
    Ok(())
}
