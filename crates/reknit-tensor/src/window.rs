//! Sliding windows, which pooling and convolution share.

use crate::{
    BinaryFn, Dims, Edge, Error, Result, Tensor, ensure,
    shape::{self, concat},
};

/// How a window slides along one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WindowAxis {
    pub size: usize,
    pub stride: usize,
    /// The distance between two taps of the window.
    pub dilation: usize,
    pub padding: Edge,
}

impl WindowAxis {
    /// The window that leaves an axis as it is.
    pub const UNIT: WindowAxis = WindowAxis {
        size: 1,
        stride: 1,
        dilation: 1,
        padding: Edge { low: 0, high: 0, interior: 0 },
    };

    fn extent(self) -> Option<usize> {
        self.size.checked_sub(1)?.checked_mul(self.dilation)?.checked_add(1)
    }

    /// The number of positions along an axis of `input` elements; none for a malformed window.
    pub fn positions(self, input: usize) -> Option<usize> {
        if self.stride == 0 || self.dilation == 0 {
            return None;
        }
        let slack = self.padding.padded(input)?.checked_sub(self.extent()?);
        Some(slack.map_or(0, |slack| slack / self.stride + 1))
    }

    /// The padding that LiteRT calls `SAME`: just enough for `⌈input / stride⌉` positions.
    pub fn same_padding(self, input: usize) -> Edge {
        let last_start = input.saturating_sub(1) / self.stride.max(1) * self.stride;
        let total = (last_start + self.extent().unwrap_or(0)).saturating_sub(input) as i64;
        Edge { low: total / 2, high: total - total / 2, interior: 0 }
    }
}

/// Every position of a window over a padded tensor.
struct Windows {
    padded: Tensor,
    positions: Dims,
    sizes: Dims,
    /// The strides from one position to the next, and from one tap to the next.
    slides: Dims,
    taps: Dims,
}

impl Windows {
    fn new(input: &Tensor, fill: &Tensor, window: &[WindowAxis]) -> Result<Windows> {
        ensure!(window.len() == input.rank(), "the window's rank differs from the input's");
        let positions: Option<Dims> =
            window.iter().zip(input.shape()).map(|(axis, &size)| axis.positions(size)).collect();
        let positions = positions.ok_or_else(|| Error("the window is malformed".to_owned()))?;
        let padded =
            input.pad(fill, &window.iter().map(|axis| axis.padding).collect::<Vec<_>>())?;
        let scaled = |factor: fn(&WindowAxis) -> usize| -> Dims {
            window
                .iter()
                .zip(padded.stored_strides())
                .map(|(axis, own)| own.wrapping_mul(factor(axis)))
                .collect()
        };
        let (slides, taps) = (scaled(|axis| axis.stride), scaled(|axis| axis.dilation));
        Ok(Windows {
            padded,
            positions,
            sizes: window.iter().map(|axis| axis.size).collect(),
            slides,
            taps,
        })
    }
}

impl Tensor {
    /// Every window, with the axes `[positions…, window sizes…]` in the given order.
    pub(crate) fn windows(&self, window: &[WindowAxis], order: &[usize]) -> Result<Tensor> {
        let zero = Tensor::splat(self.dtype(), &[], 0.0);
        let Windows { padded, positions, sizes, slides, taps } = Windows::new(self, &zero, window)?;
        let [shape, strides] =
            [[&positions[..], &sizes], [&slides, &taps]].map(|it| shape::pick(&concat(&it), order));
        Ok(padded.strided(&shape, 0, &strides))
    }

    /// Folds each window with `f`. `init` starts each fold, and fills the padding.
    pub fn reduce_window(
        &self,
        f: BinaryFn,
        init: &Tensor,
        window: &[WindowAxis],
    ) -> Result<Tensor> {
        let Windows { padded, positions, sizes, slides, taps } = Windows::new(self, init, window)?;
        let mut result = init.broadcast_to(&positions);
        shape::for_each_index(&sizes, |tap| {
            let offset = tap.iter().zip(&taps).map(|(at, stride)| at * stride).sum();
            result = result
                .clone()
                .and_then(|it| it.binary(f, &padded.strided(&positions, offset, &slides)));
        });
        result
    }
}
