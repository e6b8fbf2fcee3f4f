//! Mapped outside compilation: each core has a copy of the host's ops, for its rows of their operands.

use reknit_ir::{BlockId, DYNAMIC, Op, OpId, SmolStr, Type, Value, Values, tf};
use reknit_rewrite::{Builder, Editor};
use reknit_tensor::Dims;
use rustc_hash::FxHashMap;

use crate::{
    fault::{Fault, Result, demand},
    scope::text,
};

pub(super) struct Shards {
    cores: usize,
    /// How the tensors are spread over the cores, once an operand has told that.
    sharding: Option<SmolStr>,
}

impl Shards {
    pub(super) fn new(cores: usize) -> Shards {
        Shards { cores, sharding: None }
    }

    /// Adds `call` before the marked op `user`, on one core's rows. Gives results of the whole `types`.
    pub(super) fn call_host(
        &mut self,
        editor: &mut Editor<'_>,
        user: OpId,
        mut call: tf::XlaHostComputeMlir,
        types: Vec<Type>,
    ) -> Result<Values> {
        let parts =
            types.iter().map(|ty| self.part(editor, user, ty)).collect::<Result<Vec<_>>>()?;
        let (dim, unspecified_dims) = (-1, tf::List::default);
        for input in &mut call.inputs {
            let part = self.part(editor, user, &editor.body()[*input])?;
            let manual_sharding = self.sharding_of(editor, user, *input)?;
            let unspecified_dims = unspecified_dims();
            let split = tf::XlaSpmdFullToShardShape {
                input: *input,
                manual_sharding,
                dim,
                unspecified_dims,
            };
            *input = editor.before(user).build(split, part);
        }
        let place = editor.before(user);
        let results =
            place.build_all(tf::XlaHostComputeMlir { manual_sharding: Some(true), ..call }, parts);
        let whole = |(input, ty): (Value, Type)| {
            let join = tf::XlaSpmdShardToFullShape {
                input,
                manual_sharding: self.sharding.clone().unwrap_or_default(),
                full_shape: tf::PartialShape(ty.shape().map(Dims::from)),
                dim,
                unspecified_dims: unspecified_dims(),
            };
            place.build(join, ty)
        };
        Ok(results.into_iter().zip(types).map(whole).collect())
    }

    /// The type of one core's rows.
    fn part(&self, editor: &Editor<'_>, user: OpId, whole: &Type) -> Result<Type> {
        let (body, cores) = (editor.body(), self.cores);
        let start = "is mapped over the cores, so its operands and results";
        let Some(mut shape) = whole.shape().map(Dims::from) else {
            return Err(Fault::at(body, user, format!("{start} must be ranked tensors")));
        };
        demand!(
            shape.first().is_some_and(|&rows| rows != DYNAMIC),
            body,
            user,
            "{start} must have rank at least one and the first dimension must be known"
        );
        demand!(
            shape[0].is_multiple_of(cores),
            body,
            user,
            "{start} must be divisible by num_cores_per_replica={cores}"
        );
        shape[0] /= cores;
        Ok(whole.with_shape(&shape))
    }

    fn sharding_of(&mut self, editor: &Editor<'_>, user: OpId, value: Value) -> Result<SmolStr> {
        let (body, start) = (editor.body(), "is mapped over the cores, so its");
        let source = editor.uses().def(value).map(|op| &body[op]);
        let Some(own) =
            source.and_then(|op| text(op, "_XlaSharding").or(text(op, "manual_sharding")))
        else {
            let cause =
                "operand should have an explicit sharding, but its op has no `_XlaSharding`";
            return Err(Fault::at(body, user, format!("{start} {cause}")));
        };
        let common = self.sharding.get_or_insert_with(|| own.into());
        demand!(
            common == own,
            body,
            user,
            "{start} operands and results should have the same sharding"
        );
        Ok(own.into())
    }
}

/// A copy of the first core's `host` that talks to another core.
pub(super) fn copy_for_core(editor: &mut Editor<'_>, host: BlockId, core: usize) -> BlockId {
    copy_block(editor, host, core as i64, &mut FxHashMap::default())
}

fn copy_block(
    editor: &mut Editor<'_>,
    old: BlockId,
    core: i64,
    copies: &mut FxHashMap<Value, Value>,
) -> BlockId {
    let arguments = Values::from(editor.body().arguments(old));
    let new = editor.add_block(editor.body().types(&arguments));
    copies.extend(arguments.into_iter().zip(editor.body().arguments(new).iter().copied()));
    for id in editor.body().ops(old).collect::<Vec<_>>() {
        let op = editor.body()[id].clone();
        let copy = op.with_operands(op.operands.iter().map(|it| *copies.get(it).unwrap_or(it)));
        let copy =
            match ["device_ordinal", "logical_core"].into_iter().find(|it| op.kind.has_attr(it)) {
                Some(name) => copy.with_attr(name, core),
                None => copy,
            };
        let regions = op.regions.iter().map(|&it| copy_block(editor, it, core, copies)).collect();
        let types = editor.body().types(&op.results);
        let results = editor.at_end(new).build_all(Op { regions, ..copy }, types);
        copies.extend(op.results.into_iter().zip(results));
    }
    new
}
