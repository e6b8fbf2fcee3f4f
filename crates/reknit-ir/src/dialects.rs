//! The op tables, a module for each dialect.

pub mod arith;
pub mod aten;
pub mod chlo;
pub mod foreign;
pub mod func;
pub mod mhlo;
pub mod onnx;
pub mod own;
pub mod quant;
pub mod scf;
pub mod shape;
pub mod stablehlo;
pub mod tf;
pub mod tf_device;
pub mod tf_executor;
pub mod tf_saved_model;
pub mod tfl;
pub mod tfr;

use crate::OpKind;

pub(crate) fn all() -> impl Iterator<Item = OpKind> {
    let tables = [
        func::TABLE,
        arith::TABLE,
        aten::TABLE,
        onnx::TABLE,
        scf::TABLE,
        shape::TABLE,
        tfr::TABLE,
        stablehlo::TABLE,
        chlo::TABLE,
        mhlo::TABLE,
        foreign::TABLE,
        own::TABLE,
        quant::TABLE,
        tf_device::TABLE,
        tf_executor::TABLE,
        tf_saved_model::TABLE,
    ]
    .into_iter();
    tables.chain(tfl::TABLES.iter().chain(tf::TABLES).copied()).flatten().copied()
}
