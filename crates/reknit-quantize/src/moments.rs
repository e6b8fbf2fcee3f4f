//! What calibration keeps of a layer's inputs, to round its weights by: their means and covariances.
//!
//! A layer is a product of *rows* of its input with its filter. For a convolution, a row is all that one
//! position of its window covers.

use std::borrow::Cow;

use reknit_ir::{Body, DefUse, OpId, Value, tfl};
use reknit_rewrite::{Balance, Tuning};
use reknit_tensor::{DType, Digest, DotDims, Result, Tensor, dims, feedback, shape};

use crate::balance::{FilterRows, Inputs};

/// Only the covariances within blocks of so many columns are kept. Errors cancel about as well within
/// those, and the cost then grows with the depth, and not with its cube.
const MAX_BLOCK: usize = 768;
/// A very deep layer gets smaller blocks, to keep about so many covariances.
const MAX_COVARIANCES: usize = 1 << 22;
/// So many rows are kept as they are.
const MAX_KEPT: usize = 64;
/// A row counts as at most so many times as long as the median one, or else a stray sample would drown the rest.
const MAX_LENGTH: f32 = 8.0;

/// A dense layer or a plain convolution, whose filter is a constant of floats.
#[derive(Debug, Clone, Copy)]
pub struct Site {
    pub op: OpId,
    pub input: Value,
    pub filter: Value,
    /// Whether the filter is also a table, whose rows are looked up.
    pub is_tied: bool,
}

impl Site {
    /// Those outside all loops and branches.
    pub fn all(body: &Body, uses: &DefUse) -> Vec<Site> {
        let site = |id: OpId| {
            let op = &body[id];
            let is_dense = op.kind == tfl::FullyConnected::KIND;
            if !is_dense && op.kind != tfl::Conv2d::KIND {
                return None;
            }
            let (input, filter) = (op.operands[0], op.operands[1]);
            let weights = body[uses.def(filter)?].constant()?;
            let is_plain = [input, filter].iter().all(|&it| body[it].dtype() == Some(DType::F32))
                && weights.count() > 0
                && (is_dense || body[input].shape()?.last() == weights.shape().last());
            let is_lookup = |&user: &OpId| crate::direct::is_lookup(body[user].kind);
            is_plain.then(|| Site {
                op: id,
                input,
                filter,
                is_tied: uses.users(filter).iter().any(is_lookup),
            })
        };
        body.ops(Body::ENTRY).filter_map(site).collect()
    }

    /// The shape of a row.
    pub fn row(self, body: &Body) -> &[usize] {
        &body[self.filter].shape().expect("a constant has a shape")[1..]
    }

    /// Up to `most` rows from all over the layer's `input`, one after the other. `seed` picks them.
    pub fn rows(self, body: &Body, input: &Tensor, most: usize, seed: usize) -> Result<Vec<f32>> {
        let (input, depth) = (input.expanded(), shape::count(self.row(body)));
        let (values, mut rows) = (input.stored_f32s(), Vec::new());
        let picks = |all: usize| {
            let pick = move |at: usize| {
                (at as f64 + Digest::of(&(seed, at)).fraction()) / most.min(all) as f64
            };
            (0..most.min(all)).map(move |at| ((pick(at) * all as f64) as usize).min(all - 1))
        };
        if body[self.op].kind == tfl::FullyConnected::KIND {
            picks(values.len() / depth)
                .for_each(|at| rows.extend_from_slice(&values[at * depth..][..depth]));
            return Ok(rows);
        }
        let window = tfl::Window2d::of(&body[self.op], input.shape(), body[self.filter].shape())?.0;
        let &[batch, height, width, channels] = input.shape() else {
            unreachable!("a window has checked the rank")
        };
        let [down, across] =
            [(0, height), (1, width)].map(|(at, size)| window[at].positions(size).unwrap_or(0));
        // The place of a tap of the window along an axis, unless it lies in the padding.
        let place = |axis: usize, position: usize, tap: usize, size: usize| {
            let padded = position * window[axis].stride + tap * window[axis].dilation;
            padded.checked_sub(window[axis].padding.low as usize).filter(|&it| it < size)
        };
        for at in picks(batch * down * across) {
            for tap in 0..window[0].size * window[1].size {
                let y = place(0, at / across % down, tap / window[1].size, height);
                let x = place(1, at % across, tap % window[1].size, width);
                match y.zip(x).map(|(y, x)| (at / (down * across) * height + y) * width + x) {
                    Some(pixel) => rows.extend_from_slice(&values[pixel * channels..][..channels]),
                    None => rows.resize(rows.len() + channels, 0.0),
                }
            }
        }
        Ok(rows)
    }
}

/// How much some samples tell of the inputs that a model will get.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Evidence {
    /// They are like those, also in how the columns of a layer's input vary together.
    Typical,
    /// They are few and made up, and only show which columns are great.
    StandIn,
}

/// Sums over the rows of some layers' inputs.
pub struct Moments {
    evidence: Evidence,
    /// The columns, with all the taps of a channel side by side, since those are most alike.
    order: Vec<usize>,
    block: usize,
    count: usize,
    /// The mean of the first rows. The sums are of the differences from it, which floats hold far better.
    centre: Vec<f32>,
    sums: Vec<f64>,
    /// A square matrix for each block.
    products: Vec<Vec<f32>>,
    /// Those of each column. They are all that is kept of a stand-in.
    squares: Vec<f32>,
    kept: Vec<f32>,
}

impl Moments {
    /// `row` is the shape of a row, whose channels come last.
    pub fn new(row: &[usize], evidence: Evidence) -> Moments {
        let (depth, channels) = (shape::count(row), row[row.len() - 1]);
        let (taps, block) = (depth / channels, (MAX_COVARIANCES / depth).clamp(1, MAX_BLOCK));
        Moments {
            evidence,
            order: (0..depth).map(|at| at % taps * channels + at / taps).collect(),
            block: depth.div_ceil(depth.div_ceil(block)),
            count: 0,
            centre: Vec::new(),
            sums: vec![0.0; depth],
            products: Vec::new(),
            squares: vec![0.0; depth],
            kept: Vec::new(),
        }
    }

    pub fn add(&mut self, rows: &[f32]) -> Result<()> {
        let depth = self.order.len();
        let rows = tamed(rows, depth);
        if rows.is_empty() || self.evidence == Evidence::StandIn {
            for row in &rows {
                self.squares.iter_mut().zip(&**row).for_each(|(sum, it)| *sum += it * it);
            }
            self.count += rows.len();
            return Ok(());
        }
        let mut sums = vec![0.0; depth];
        for row in &rows {
            sums.iter_mut().zip(&**row).for_each(|(sum, &it)| *sum += f64::from(it));
        }
        if self.count == 0 {
            self.centre = sums.iter().map(|sum| (sum / rows.len() as f64) as f32).collect();
            self.products =
                self.order.chunks(self.block).map(|it| vec![0.0; it.len().pow(2)]).collect();
            // The stride is odd, so that it does not keep to one position of a sequence.
            self.kept = rows
                .iter()
                .step_by(rows.len().div_ceil(MAX_KEPT) | 1)
                .flat_map(|it| &**it)
                .copied()
                .collect();
        }
        self.count += rows.len();
        for ((all, sum), &centre) in self.sums.iter_mut().zip(sums).zip(&self.centre) {
            *all += sum - rows.len() as f64 * f64::from(centre);
        }
        let over_rows =
            DotDims { lhs_contracting: dims![0], rhs_contracting: dims![0], ..DotDims::default() };
        for (columns, products) in self.order.chunks(self.block).zip(&mut self.products) {
            let mut block = Vec::with_capacity(rows.len() * columns.len());
            rows.iter()
                .for_each(|row| block.extend(columns.iter().map(|&at| row[at] - self.centre[at])));
            let block = Tensor::from_f32s(&[rows.len(), columns.len()], block);
            let more = block.dot(&block, &over_rows)?.expanded();
            products.iter_mut().zip(&*more.stored_f32s()).for_each(|(all, more)| *all += more);
        }
        Ok(())
    }

    /// None if the rows were all alike, and so tell nothing of others. `dense` is of the filters that take
    /// them, if those are of dense layers.
    pub fn tuning(self, dense: &FilterRows, is_tied: bool) -> Option<Tuning> {
        match self.evidence {
            _ if self.count == 0 => None,
            Evidence::Typical => self.full_tuning(dense, is_tied),
            Evidence::StandIn => self.rough_tuning(dense, is_tied),
        }
    }

    /// Few rows leave columns unused that other inputs use, so each gets this share of the usual variance.
    /// In a table, every error counts by itself.
    fn floor(&self, is_tied: bool) -> f32 {
        0.01 + 4.0 / self.count as f32 + f32::from(is_tied)
    }

    fn rough_tuning(self, dense: &FilterRows, is_tied: bool) -> Option<Tuning> {
        let squares = self.squares.iter().map(|sum| sum / self.count as f32);
        let floor = median(squares.clone())? * self.floor(is_tied);
        let importance = Vec::from_iter(squares.map(|square| square + floor));
        let means = vec![0.0; importance.len()];
        let inputs = Inputs { rows: &[], means: &means, variances: &importance };
        let balance = inputs.even_balance(dense);
        Some(Tuning {
            feedback: None,
            importance: Tensor::from_f32s(&[means.len()], importance).into(),
            balance_in_blocks: balance.clone(),
            balance,
        })
    }

    fn full_tuning(self, dense: &FilterRows, is_tied: bool) -> Option<Tuning> {
        let (depth, count) = (self.order.len(), self.count as f64);
        let offsets: Vec<f32> = self.sums.iter().map(|sum| (sum / count) as f32).collect();
        let means: Vec<f32> =
            offsets.iter().zip(&self.centre).map(|(offset, centre)| offset + centre).collect();
        let covariance = |columns: &[usize], products: &[f32], a: usize, b: usize| {
            products[a * columns.len() + b] / count as f32
                - offsets[columns[a]] * offsets[columns[b]]
        };
        let blocks = || self.order.chunks(self.block).zip(&self.products);
        let mut variances = vec![0.0; depth];
        for (columns, products) in blocks() {
            (0..columns.len()).for_each(|at| {
                variances[columns[at]] = covariance(columns, products, at, at).max(0.0)
            });
        }

        // Few rows show likenesses that other inputs lack, so each column gets some variance that is its own.
        let doubt = (0.02 + 0.1 * self.block as f32 / count as f32).min(0.5);
        let (spread, level) =
            (variances.iter().sum::<f32>(), means.iter().map(|it| it * it).sum::<f32>());
        let usual = median(variances.iter().copied()).filter(|_| spread > 1e-6 * level)?;
        let floor = usual * self.floor(is_tied);
        let own = |at: usize| doubt * variances[at] + floor + 1e-4 * means[at] * means[at];
        let importance: Vec<f32> = (0..depth).map(|at| variances[at] + own(at)).collect();

        let sizes = [self.products.len(), self.block, self.block];
        let (mut order, mut shares) = (Vec::new(), Vec::with_capacity(shape::count(&sizes)));
        for (columns, products) in blocks() {
            // The columns that matter most are rounded first, while the most others can make up for them.
            let mut places: Vec<usize> = (0..columns.len()).collect();
            let square = |&at: &usize| importance[columns[at]] + means[columns[at]].powi(2);
            places.sort_by(|a, b| square(a).total_cmp(&square(b)));
            let mut moments = Vec::with_capacity(products.len());
            for &a in &places {
                let moment = |&b: &usize| {
                    let shared =
                        covariance(columns, products, a, b) + means[columns[a]] * means[columns[b]];
                    if a == b { shared + own(columns[a]) } else { shared }
                };
                moments.extend(places.iter().map(moment));
            }
            feedback(&mut moments, columns.len());
            for row in moments.chunks(columns.len()) {
                shares.extend(
                    row.iter().copied().chain(std::iter::repeat_n(0.0, self.block - row.len())),
                );
            }
            order.extend(places.iter().map(|&at| columns[at] as i128));
        }
        shares.resize(shape::count(&sizes), 0.0);
        if !shares.iter().all(|it| it.is_finite()) {
            return None;
        }
        let inputs = Inputs { rows: &self.kept, means: &means, variances: &importance };
        let [balance, balance_in_blocks]: [Balance; 2] = inputs.balances(dense);
        Some(Tuning {
            feedback: Some([
                Tensor::from_ints(DType::I32, &[depth], order).into(),
                Tensor::from_f32s(&sizes, shares).into(),
            ]),
            importance: Tensor::from_f32s(&[depth], importance).into(),
            balance,
            balance_in_blocks,
        })
    }
}

/// `rows` without those of masks and infinities, and with the others no longer than [`MAX_LENGTH`] allows.
fn tamed(rows: &[f32], depth: usize) -> Vec<Cow<'_, [f32]>> {
    let length = |row: &[f32]| row.iter().map(|it| it * it).sum::<f32>().sqrt();
    let rows =
        Vec::from_iter(rows.chunks(depth).map(|row| (row, length(row))).filter(|it| it.1 < 1e12));
    let most = MAX_LENGTH * median(rows.iter().map(|it| it.1)).unwrap_or(0.0);
    let shortened = |row: &[f32], length: f32| row.iter().map(|it| it * (most / length)).collect();
    rows.into_iter()
        .map(|(row, length)| if length <= most { row.into() } else { shortened(row, length) })
        .collect()
}

/// The median of the positive ones among `values`.
pub(crate) fn median(values: impl Iterator<Item = f32>) -> Option<f32> {
    let mut values: Vec<f32> = values.filter(|&it| it > 0.0).collect();
    values.sort_by(f32::total_cmp);
    values.get(values.len() / 2).copied()
}
