//! Fourier transforms along the last axes, of any length.

use reknit_ir::OpKind;
use reknit_layers::fourier::{self, Direction, Sides};
use reknit_passes::{
    prelude::*,
    shared::expr::{Expr, Size},
};

use super::parts::{has_kernel, joined, parts};
use hlo::FftType::{self, Fft, Ifft, Irfft, Rfft};

pub(super) const RULES: &[Rule] = rules![expand_fourier_transform];

/// TensorFlow's ops for each transform, along one, two and three axes.
const KINDS: [(FftType, [OpKind; 3]); 4] = [
    (Fft, [tf::Fft::KIND, tf::Fft2d::KIND, tf::Fft3d::KIND]),
    (Ifft, [tf::Ifft::KIND, tf::Ifft2d::KIND, tf::Ifft3d::KIND]),
    (Rfft, [tf::Rfft::KIND, tf::Rfft2d::KIND, tf::Rfft3d::KIND]),
    (Irfft, [tf::Irfft::KIND, tf::Irfft2d::KIND, tf::Irfft3d::KIND]),
];

reknit_ir::families! {
    /// A Fourier transform of StableHLO or of TensorFlow.
    Transform = |kind| kind == hlo::Fft::KIND || KINDS.iter().any(|(_, kinds)| kinds.contains(&kind));
}

/// Which transform `op` is, and along how many axes.
fn describe(op: &Op) -> Option<(FftType, usize)> {
    if let Some(fft) = op.view::<hlo::Fft>() {
        return Some((fft.fft_type, fft.fft_length.len()));
    }
    let axes = |kinds: &[OpKind]| Some(kinds.iter().position(|&it| it == op.kind)? + 1);
    KINDS.iter().find_map(|(which, kinds)| Some((*which, axes(kinds)?)))
}

/// Whether `rfft2d` computes `op`, if its lengths are powers of two.
pub(super) fn may_be_builtin(op: &Op) -> bool {
    matches!(describe(op), Some((Rfft, 1 | 2)))
}

/// A Fourier transform that `rfft2d` does not compute → products with matrices, axis by axis.
fn expand_fourier_transform(cx: &Cx<'_>, op: Match<Transform>) -> Rewrite {
    let (which, count) = describe(&op).ok_or(NoMatch)?;
    let mut x = parts(cx, op.operands[0])?;
    let (rank, first) = (x.real.rank(), x.real.rank().checked_sub(count).ok_or(NoMatch)?);
    let length_along = |axis: usize| match (op.0.view::<hlo::Fft>(), op.operands.get(1)) {
        (Some(fft), _) => Size::from(fft.fft_length[axis - first]),
        (None, Some(&list)) => Expr::new(cx, list).entry(axis - first),
        (None, None) => x.real.size(axis),
    };
    let lengths: Vec<Size<'_>> = (first..rank).map(length_along).collect();
    let &length = lengths.last().ok_or(NoMatch)?;
    // A length that is known only at run time is left to the kernel, which is far faster.
    let suits_kernel = |length: &Size<'_>| length.known().is_none_or(|it| it.count_ones() == 1);
    guard!(
        !has_kernel(cx.body(), &op)
            || !lengths.iter().all(suits_kernel)
            || length.known() == Some(1)
    );

    let (sides, direction) = match which {
        Fft => (Sides::Both, Direction::Forward),
        Ifft => (Sides::Both, Direction::Inverse),
        Rfft => (Sides::GivesOne, Direction::Forward),
        Irfft => (Sides::TakesOne, Direction::Inverse),
    };
    let axes: Vec<_> = (first..).zip(lengths.clone()).collect();
    x = fourier::transform(x, &axes, sides, direction);
    if direction == Direction::Inverse {
        x = x.map(|part| part / Size::product(&lengths));
    }
    replace(joined(x, op.result)?)
}
