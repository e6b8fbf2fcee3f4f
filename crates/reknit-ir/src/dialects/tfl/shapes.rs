//! The shape functions of LiteRT's ops, and the geometry that they share with kernels.

mod indexing;
mod layers;
mod movement;

use reknit_tensor::{
    Dims, Result, dims, ensure,
    shape::{self, concat, count},
};
use smallvec::smallvec;

pub(crate) use self::{indexing::*, layers::*, movement::*};
pub use self::{layers::Window2d, movement::StridedBox};
use crate::{AttrCodec, DYNAMIC, Op, infer::*};

fn shape_of_rank<const RANK: usize>(op: &Inference<'_>, at: usize) -> Inferred<[usize; RANK]> {
    let shape = op.operand_shape(at)?[..].try_into();
    shape.map_err(|_| misfit(format!("operand #{at} must have rank {RANK}")))
}

/// An attribute that counts something, which reads as `default` if it is left out.
fn count_attr(op: &Op, name: &str, default: usize) -> usize {
    op.attrs.get(name).map_or(default, |attr| usize::decode(attr).unwrap_or(0))
}
