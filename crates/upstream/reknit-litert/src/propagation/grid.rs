//! The parameters of a quantized type as plain numbers, and how they follow from ranges.

use reknit_ir::{DYNAMIC, Element, QuantType, Type, parse_type, spelt};
use reknit_tensor::{DType, Dims, Tensor, shape};

/// A range that is narrower than this is widened, so that its scale is not zero.
pub(super) const MIN_WIDTH: f64 = 1e-6;

const PREFIX: &str = "!quant.uniform<";

/// The values that a quantized type can stand for. Unlike a [`QuantType`], it may have any width.
#[derive(Debug, Clone, PartialEq)]
pub struct Grid {
    pub bits: u32,
    pub is_signed: bool,
    pub range: (i64, i64),
    pub axis: Option<usize>,
    pub scales: Vec<f64>,
    pub zero_points: Vec<i64>,
}

/// What is settled about a grid before any range is known.
#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub bits: u32,
    pub is_signed: bool,
    /// Whether it leaves out the least stored value.
    pub is_narrow: bool,
    /// Whether scales are worked out in `f32`, as LiteRT's first quantizer did.
    pub has_f32_scales: bool,
}

impl Format {
    pub const fn signed(bits: u32) -> Format {
        Format { bits, is_signed: true, is_narrow: false, has_f32_scales: false }
    }

    pub const fn narrow(self) -> Format {
        Format { is_narrow: true, ..self }
    }

    fn range(self) -> (i64, i64) {
        let low = if self.is_signed { -1 << (self.bits - 1) } else { 0 };
        (low + i64::from(self.is_narrow), low + (1 << self.bits) - 1)
    }

    /// The grid with one scale and one zero point.
    pub fn grid(self, scale: f64, zero_point: i64) -> Grid {
        let Format { bits, is_signed, .. } = self;
        let (scales, zero_points) = (vec![scale], vec![zero_point]);
        Grid { bits, is_signed, range: self.range(), axis: None, scales, zero_points }
    }

    /// The grid that spans each of `ranges`, shifted so that zero is on it.
    pub fn spanning(
        self,
        ranges: impl IntoIterator<Item = (f64, f64)>,
        axis: Option<usize>,
    ) -> Grid {
        let (scales, zero_points) = ranges.into_iter().map(|it| self.steps(it)).unzip();
        Grid { axis, scales, zero_points, ..self.grid(1.0, 0) }
    }

    fn steps(self, (min, max): (f64, f64)) -> (f64, i64) {
        let (low, high) = (self.range().0 as f64, self.range().1 as f64);
        let mut scale = (max - min) / (high - low);
        if (max - min).abs() < f64::EPSILON {
            return (1.0, low as i64);
        }
        // The end with the smaller terms gives the smaller rounding error.
        let is_from_min = low.abs() + (min / scale).abs() < high.abs() + (max / scale).abs();
        let mut zero = if is_from_min { low - min / scale } else { high - max / scale };
        if self.has_f32_scales {
            scale = f64::from((max as f32 - min as f32) / (high - low) as f32);
            zero = if high == -low { zero } else { f64::from((low - min / scale) as f32) };
        }
        (scale, zero.clamp(low, high).round() as i64)
    }
}

pub fn is_quantized(ty: &Type) -> bool {
    match ty.element() {
        Some(Element::Opaque(text)) => text.starts_with(PREFIX),
        _ => ty.quantization().is_some(),
    }
}

impl Grid {
    /// None if `ty` is not quantized, or if its scales are still to be computed.
    pub fn of(ty: &Type) -> Option<Grid> {
        if let Element::Opaque(text) = ty.element()? {
            // No tensor has this width, so the parameters are read as those of a wider type.
            let inside = text.strip_prefix(PREFIX)?;
            let (storage, rest) = inside.split_at(inside.find([':', '<'])?);
            let bits = storage
                .trim_start_matches(['u', 'i'])
                .parse()
                .ok()
                .filter(|it| (1..32).contains(it))?;
            let format = Format { is_signed: storage.starts_with('i'), ..Format::signed(bits) };
            let wide = Grid::of_type(parse_type(&format!("{PREFIX}i32{rest}"))?.quantization()?)?;
            let range = if rest.starts_with('<') { wide.range } else { format.range() };
            return Some(Grid { bits, is_signed: format.is_signed, range, ..wide });
        }
        Grid::of_type(ty.quantization()?)
    }

    fn of_type(ty: &QuantType) -> Option<Grid> {
        Some(Grid {
            bits: ty.storage.bits(),
            is_signed: ty.storage.is_signed_int(),
            range: ty.range,
            axis: ty.axis,
            scales: ty.scales.literal()?.to_floats(),
            zero_points: ty.zero_points.literal()?.to_ints().iter().map(|&it| it as i64).collect(),
        })
    }

    /// The grid that spans the content of `weights`, or of each index along `axis`.
    pub fn of_weights(
        weights: &Tensor,
        axis: Option<usize>,
        is_symmetric: bool,
        format: Format,
    ) -> Option<Grid> {
        weights.all(f64::is_finite).then_some(())?;
        let ranges = ranges(weights, axis)?.map(|it| if is_symmetric { symmetric(it) } else { it });
        Some(format.spanning(ranges.map(widened), axis))
    }

    /// The grid on which products of `factors` are summed, for a bias of the type `ty`.
    pub fn of_bias(factors: &[Grid], factor: f64, ty: &Type) -> Option<Grid> {
        let count = factors.iter().map(|it| it.scales.len()).max()?;
        factors.iter().all(|it| it.axis.is_none() || it.scales.len() == count).then_some(())?;
        let scale = |at: usize| {
            factors.iter().map(|it| it.scales[at % it.scales.len()]).product::<f64>() * factor
        };
        let last = ty.shape().map_or(0, |it| it.len().saturating_sub(1));
        Some(Grid {
            axis: (count > 1).then_some(last),
            scales: (0..count).map(scale).collect(),
            zero_points: vec![0; count],
            ..Format::signed(32).grid(1.0, 0)
        })
    }

    /// The grid of the same real values, stored with or without a sign.
    pub fn with_sign(&self, is_signed: bool) -> Grid {
        let shift = (i64::from(self.is_signed) - i64::from(is_signed)) << (self.bits - 1);
        Grid {
            is_signed,
            range: (self.range.0 + shift, self.range.1 + shift),
            zero_points: self.zero_points.iter().map(|it| it + shift).collect(),
            ..self.clone()
        }
    }

    /// The grid that also spans `other`, if each has one scale.
    pub fn joined(self, other: &Grid) -> Grid {
        if self == *other || self.axis.or(other.axis).is_some() {
            return self;
        }
        let real = |it: &Grid, stored: i64| (stored - it.zero_points[0]) as f64 * it.scales[0];
        let min = real(&self, self.range.0).min(real(other, other.range.0));
        let max = real(&self, self.range.1).max(real(other, other.range.1));
        Format { is_signed: self.is_signed, ..Format::signed(self.bits) }
            .spanning([(min, max)], None)
    }

    /// Whether it has a scale for each index along its axis of `ty`.
    pub fn fits(&self, ty: &Type) -> bool {
        let size = |axis: usize| ty.shape().map_or(Some(DYNAMIC), |it| it.get(axis).copied());
        self.axis.is_none_or(|axis| {
            size(axis).is_some_and(|it| [DYNAMIC, self.scales.len()].contains(&it))
        })
    }

    /// The type of the shape of `ty`, which holds floats or quantized values, on this grid.
    pub fn on(&self, ty: &Type) -> Option<Type> {
        let expressed = match ty.quantization() {
            Some(it) => it.expressed,
            None if is_quantized(ty) => DType::F32,
            None => ty.dtype().filter(|it| it.is_float())?,
        };
        self.scales.iter().all(|it| it.is_normal() && *it > 0.0).then_some(())?;
        let shape: Dims = self.axis.map(|_| self.scales.len()).into_iter().collect();
        let zero_points = self.zero_points.iter().map(|&it| it.into()).collect();
        let typed = |storage, range| QuantType {
            storage,
            expressed,
            range,
            axis: self.axis,
            scales: Tensor::from_floats(DType::F64, &shape, self.scales.clone()).into(),
            zero_points: Tensor::from_ints(DType::I64, &shape, zero_points).into(),
        };
        if let Some(storage) = self.storage() {
            return Some(ty.with_element(typed(storage, self.range)));
        }
        let format = Format { is_signed: self.is_signed, ..Format::signed(self.bits) };
        let is_full = self.range == format.range();
        let range = if is_full { QuantType::full_range(DType::I32) } else { self.range };
        let wide = spelt(&Type::Scalar(typed(DType::I32, range).into()));
        let storage = format!("{}{}", if self.is_signed { 'i' } else { 'u' }, self.bits);
        Some(ty.with_element(Element::Opaque(wide.replacen("i32", &storage, 1).into())))
    }

    fn storage(&self) -> Option<DType> {
        let is_it = |it: &DType| it.bits() == self.bits && it.is_signed_int() == self.is_signed;
        DType::ALL.into_iter().filter(|it| !it.is_float() && *it != DType::Bool).find(is_it)
    }

    /// The stored values for `real`. As in MLIR, their type is the signed one of their width.
    pub fn quantize(&self, real: &Tensor) -> Option<Tensor> {
        let dtype = self.with_sign(true).storage().filter(|_| self.bits <= 32)?;
        self.fits(&Type::tensor(real.shape(), dtype)).then_some(())?;
        let stored = |value: f64, channel: usize| {
            let steps = (value / self.scales[channel] + self.zero_points[channel] as f64).round();
            let stored = (steps as i64).clamp(self.range.0, self.range.1);
            (stored << (64 - self.bits) >> (64 - self.bits)) as f64
        };
        if let (None, Some(value)) = (self.axis, real.splat_value()) {
            return Some(Tensor::splat(dtype, real.shape(), stored(value, 0)));
        }
        let values = real.to_floats().into_iter().zip(channels(real.shape(), self.axis));
        Some(Tensor::from_floats(
            dtype,
            real.shape(),
            values.map(|(it, at)| stored(it, at)).collect(),
        ))
    }
}

/// The index along `axis` of each element in turn.
fn channels(shape: &[usize], axis: Option<usize>) -> impl Iterator<Item = usize> + use<> {
    let (size, run) = axis.map_or((1, 1), |it| (shape[it], shape::count(&shape[it + 1..])));
    (0..shape::count(shape)).map(move |at| at / run % size)
}

/// The least and the greatest value, or zero, at each index along `axis`.
pub(super) fn ranges(
    tensor: &Tensor,
    axis: Option<usize>,
) -> Option<impl Iterator<Item = (f64, f64)> + use<>> {
    let count =
        axis.map_or(Some(&1), |it| tensor.shape().get(it)).filter(|_| tensor.count() > 0)?;
    let splat = tensor.splat_value();
    let mut ranges = vec![with_zero((splat.unwrap_or(0.0), splat.unwrap_or(0.0))); *count];
    let values = if splat.is_some() { Vec::new() } else { tensor.to_floats() };
    for (value, at) in values.into_iter().zip(channels(tensor.shape(), axis)) {
        ranges[at] = (ranges[at].0.min(value), ranges[at].1.max(value));
    }
    Some(ranges.into_iter())
}

/// The least range that holds this one and zero.
pub fn with_zero((min, max): (f64, f64)) -> (f64, f64) {
    (min.min(0.0), max.max(0.0))
}

/// A range that is wide enough for a scale.
pub fn widened((min, max): (f64, f64)) -> (f64, f64) {
    match max - min > MIN_WIDTH {
        true => (min, max),
        false => (min.min(-MIN_WIDTH / 2.0), max.max(MIN_WIDTH / 2.0)),
    }
}

/// The least range around zero that holds this one.
pub fn symmetric((min, max): (f64, f64)) -> (f64, f64) {
    let peak = min.abs().max(max.abs());
    (-peak, peak)
}
