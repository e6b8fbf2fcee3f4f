//! From ATen to builtin ops. Where a job is hard in general, as a scatter is, a lowering builds the
//! StableHLO op, and leaves the rest to `convert-hlo`.
//!
//! Each file has a table of ops, by PyTorch's names without their overloads. A lowering reads its
//! arguments from a [`Call`], and writes a formula on [`Expr`]s, which bear dynamic sizes. What other
//! frontends would lower alike is in `reknit-layers`; here is only what PyTorch's arguments mean.

mod activations;
mod arithmetic;
mod calculus;
mod call;
mod complex;
mod convolution;
mod creation;
mod distances;
mod fourier;
mod functions;
mod indexing;
mod joining;
mod losses;
mod norms;
mod padding;
mod pooling;
mod products;
mod quantized;
mod recurrent;
mod reductions;
mod resizing;
mod scattering;
mod sorting;
mod spatial;
mod views;
mod vision;
mod writes;

use std::sync::LazyLock;

use reknit_ir::aten;
use reknit_passes::{prelude::*, shared::expr::Expr};
use reknit_rewrite::{Action, Pass, Replacement};
use rustc_hash::FxHashMap;

use self::call::Call;
pub use self::{quantized::FIND_ATEN_QUANTIZATION, recurrent::UNROLL_RECURRENCES};

pub static CONVERT_ATEN: Pass = Pass {
    name: "convert-aten",
    summary: "Replaces PyTorch's ops by builtin and StableHLO ops.",
    action: Action::Rules(&[rules![lower_aten_op]]),
    converts: &["aten"],
    ..Pass::PLAIN
};

/// What lowerings are written with.
mod prelude {
    pub(super) use reknit_layers::lowerings;
    pub(super) use reknit_passes::{
        prelude::*,
        shared::expr::{Expr, Size},
    };

    pub(super) use super::{Table, call::Call};
}

/// Gives the results of an op. Each is then cast to the element type that the graph declares.
type Lowering = for<'a> fn(&Call<'a>) -> Attempt<Vec<Expr<'a>>>;
type Table = reknit_layers::tables::Table<Lowering>;

static LOWERINGS: LazyLock<FxHashMap<&str, Lowering>> = LazyLock::new(|| {
    let tables = [
        activations::TABLE,
        arithmetic::TABLE,
        calculus::TABLE,
        convolution::TABLE,
        creation::TABLE,
        distances::TABLE,
        fourier::TABLE,
        functions::TABLE,
        indexing::TABLE,
        joining::TABLE,
        losses::TABLE,
        norms::TABLE,
        padding::TABLE,
        pooling::TABLE,
        products::TABLE,
        quantized::TABLE,
        recurrent::TABLE,
        reductions::TABLE,
        resizing::TABLE,
        scattering::TABLE,
        sorting::TABLE,
        views::TABLE,
        vision::TABLE,
        writes::TABLE,
    ];
    reknit_layers::tables::by_name(&tables)
});

/// The names of all the ops that have a lowering, in order.
pub fn lowered_ops() -> Vec<&'static str> {
    let complex = complex::TABLE.iter().flat_map(|(names, _)| *names);
    let mut names: Vec<_> = LOWERINGS.keys().chain(complex).copied().collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// The name in the tables of the op `name`. One such as `view_copy` is there as `view`.
fn table_name(name: &str) -> &str {
    name.strip_suffix("_copy").filter(|_| !LOWERINGS.contains_key(name)).unwrap_or(name)
}

pub(crate) fn has_lowering(name: &str) -> bool {
    LOWERINGS.contains_key(name)
}

fn lowering(name: &str) -> Attempt<Lowering> {
    LOWERINGS.get(name).copied().ok_or_else(|| blocked!("reknit has no conversion for this op"))
}

reknit_ir::families! {
    /// Any op of PyTorch.
    AtenOp = |kind| kind.name.starts_with(aten::PREFIX) && kind != aten::Refused::KIND;
}

/// An op of PyTorch → the formula that its table gives.
fn lower_aten_op(cx: &Cx<'_>, op: Match<AtenOp>) -> Rewrite {
    let call = Call::new(cx, table_name(&op.kind.name[aten::PREFIX.len()..]), &op)?;
    let results = if call.has_complex_numbers() { complex::lower(&call)? } else { call.lower()? };
    call.require_all_read()?;
    require!(
        results.len() == op.results.len(),
        "it has {} results, and not {}",
        op.results.len(),
        results.len()
    );
    let declared = |(result, &old): (Expr<'_>, &Value)| {
        Ok(result.cast(cx.dtype(old)?).retyped(&cx.ty(old)).value)
    };
    let results = results.into_iter().zip(&op.results).map(declared).collect::<Attempt<_>>()?;
    cx.verify_draft()?;
    Ok(Replacement(results))
}
