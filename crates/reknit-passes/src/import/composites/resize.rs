//! The attributes of a resize tell neither which way the nearest pixel is rounded, nor the scale
//! from which its size was rounded. So its decomposition is asked, even at a whole ratio: a scale
//! of 2.1 also makes 10 pixels of 5.

use reknit_ir::IntoOp;
use reknit_tensor::Tensor;

use super::{
    images::{Sizes, channels_last},
    named::attr,
};
use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![lower_resize_composite];

/// The decomposition is not run on more elements than this.
const MAX_PROBED: usize = 1 << 25;

/// Where one of LiteRT's kernels samples, if it does not align corners.
#[derive(Clone, Copy)]
struct Sampling {
    is_bilinear: bool,
    half_pixel_centers: bool,
}

impl Sampling {
    /// Resizes one row or column, with the kernel's own `f32` arithmetic.
    fn resize(self, line: &[f64], size: usize) -> Vec<f64> {
        let scale = line.len() as f32 / size as f32;
        let offset = if self.half_pixel_centers { 0.5 } else { 0.0 };
        let pixel = |position: f32| line[(position as usize).min(line.len() - 1)];
        let sample = |at: usize| {
            let position = (at as f32 + offset) * scale;
            if !self.is_bilinear {
                return pixel(position);
            }
            let position = (position - offset).max(0.0);
            let share = f64::from(position.fract());
            pixel(position) * (1.0 - share) + pixel(position + 1.0) * share
        };
        (0..size).map(sample).collect()
    }
}

/// `composite "odml.upsample_bilinear2d"` and `"tfl.resize_nearest_neighbor"` → `resize_…`.
fn lower_resize_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    let is_bilinear = op.name == "odml.upsample_bilinear2d";
    guard!(is_bilinear || op.name == "tfl.resize_nearest_neighbor");
    let align_corners = is_bilinear && attr(&op, "align_corners")?;
    let is_channels_first = attr(&op, "is_nchw_op")?;
    channels_last(cx, &op, is_channels_first, |input, ty, [from, to]| {
        let half_pixel_centers = !align_corners
            && probe(cx, &op, [from, to], is_channels_first, is_bilinear)?.half_pixel_centers;
        let resize =
            tfl::ResizeBilinear { input, size: cx.dims(&to), align_corners, half_pixel_centers };
        let kind =
            if is_bilinear { tfl::ResizeBilinear::KIND } else { tfl::ResizeNearestNeighbor::KIND };
        Ok(cx.build(Op { kind, ..resize.into_op() }, ty))
    })
}

/// The sampling that gives what the decomposition does, for an image in which neighbours differ.
fn probe(
    cx: &Cx<'_>,
    op: &Match<hlo::Composite>,
    [from, to]: Sizes,
    is_channels_first: bool,
    is_bilinear: bool,
) -> Attempt<Sampling> {
    // Only the batch and the channels can be dynamic, and one of each tells all.
    let least = |sizes: Dims| -> Dims {
        sizes.into_iter().map(|size| if size == shape::DYNAMIC { 1 } else { size }).collect()
    };
    let (input, output) = (least(cx.sizes(op.inputs[0])?), least(cx.sizes(op.result)?));
    require!(
        count(&input).max(count(&output)) <= MAX_PROBED,
        "its attributes do not tell which pixels it samples, and it is too large to try"
    );
    // Each pixel is a number for its row plus one for its column, so the two resize apart.
    let image = |[rows, columns]: &[Vec<f64>; 2], shape: &[usize]| {
        let pixels = rows.iter().flat_map(|row| columns.iter().map(move |column| row + column));
        let plane = Tensor::from_floats(DType::F32, &[rows.len(), columns.len()], pixels.collect());
        plane.broadcast_in_dim(shape, if is_channels_first { &[2, 3] } else { &[1, 2] })
    };
    let lines = from.map(|size| (0..size).map(|at| (at % 5) as f64).collect());
    let results = cx.evaluate(&op.decomposition, vec![image(&lines, &input)?])?;
    let agrees = |sampling: &Sampling| {
        let resized = [0, 1].map(|at| sampling.resize(&lines[at], to[at]));
        let error = image(&resized, &output).and_then(|it| it.binary(BinaryFn::Sub, &results[0]));
        error.is_ok_and(|error| error.all(|it| it.abs() < 1e-3))
    };
    let samplings =
        [true, false].map(|half_pixel_centers| Sampling { is_bilinear, half_pixel_centers });
    let found = samplings.into_iter().find(agrees);
    found.ok_or_else(|| blocked!("it samples other pixels than LiteRT's op does"))
}
