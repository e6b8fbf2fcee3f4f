//! The op tables, a module for each dialect.

pub mod chlo;
pub mod func;
pub mod stablehlo;
pub mod tfl;

use crate::OpKind;

pub(crate) static TABLES: [&[OpKind]; 4] = [func::TABLE, stablehlo::TABLE, chlo::TABLE, tfl::TABLE];
