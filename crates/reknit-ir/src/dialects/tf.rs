//! TensorFlow's ops, as it prints them: in the generic form, and without the attributes that
//! follow from the types.
//!
//! `.like(…)` names the op's *twin*: the builtin op that does the same with the same operands. The
//! twin checks, runs, folds and replaces it, so the op needs no kernel and no rule of its own.

mod arithmetic;
mod arrays;
mod checks;
mod complex;
mod control;
mod equation;
mod expanded;
mod indexing;
mod layers;
mod lists;
mod movement;
pub mod proto;
mod reductions;
mod resources;
mod shape;
mod shapes;
mod sources;
mod tpu;
mod twin;
mod window;
mod xla;

use reknit_tensor::{BinaryFn, DType, UnaryFn};
use smol_str::SmolStr;

pub use self::{
    arithmetic::*,
    arrays::*,
    complex::*,
    control::*,
    equation::Contraction,
    expanded::*,
    indexing::*,
    layers::*,
    lists::*,
    movement::*,
    reductions::*,
    resources::*,
    shape::PartialShape,
    sources::*,
    tpu::*,
    twin::{checked_twin, twin},
    window::{Window, channel_axis},
};
use crate::{Attr, Computes, OpInfo, OpKind, Traits, codec::codec, infer, table::ops, tfl, verify};

pub(crate) static TABLES: &[&[OpKind]] = &[
    arithmetic::TABLE,
    arrays::TABLE,
    complex::TABLE,
    control::TABLE,
    expanded::TABLE,
    indexing::TABLE,
    layers::TABLE,
    lists::TABLE,
    movement::TABLE,
    reductions::TABLE,
    resources::TABLE,
    sources::TABLE,
    tpu::TABLE,
];

/// Integers as TensorFlow spells them: `[1, 2]`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct List(pub Vec<i64>);

codec!(List, "64-bit integer array attribute", |attr| attr.to_ints().map(List), |list| {
    Attr::Array(list.0.into_iter().map(|it| Attr::Int(it, DType::I64)).collect())
});

pub const FAKE_QUANTS: [OpKind; 3] = [
    FakeQuantWithMinMaxArgs::KIND,
    FakeQuantWithMinMaxVars::KIND,
    FakeQuantWithMinMaxVarsPerChannel::KIND,
];

/// The two constants of `Selu`.
pub const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
pub const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

/// An attribute that reknit only carries along.
type Carried = Option<Attr>;

impl OpInfo {
    const fn like(self, twin: OpKind) -> OpInfo {
        let row = twin.0;
        let computes = match row.computes {
            Some(Computes::Reduce(_)) => None,
            function => function,
        };
        OpInfo {
            twin: Some(twin),
            traits: row.traits.without(Traits::ACTIVATES.and(Traits::EXPANDS)),
            computes,
            results: row.results,
            fit: twin::fits,
            ..self
        }
    }

    const fn passes_on(self) -> OpInfo {
        self.fits(verify::same_shapes).shapes(infer::like::<0>)
    }

    const fn tf_elementwise(self) -> OpInfo {
        self.is(Traits::ELEMENTWISE).fits(verify::same_shapes)
    }

    const fn tf_unary(self, function: UnaryFn) -> OpInfo {
        self.tf_elementwise().computes(Computes::Unary(function)).fits(verify::same_types)
    }

    const fn tf_broadcasts(self) -> OpInfo {
        self.is(Traits::ELEMENTWISE.and(Traits::BROADCASTS)).fits(verify::one_element_type)
    }

    const fn tf_binary(self, function: BinaryFn) -> OpInfo {
        self.tf_broadcasts().computes(Computes::Binary(function))
    }
}
