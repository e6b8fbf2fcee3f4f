//! Resizing by interpolation.

use reknit_layers::resizing::{self, Alignment, Filter, Interpolation, Resized, scaled_length};

use super::{prelude::*, sizes};

lowerings! {
    "Resize" | "Upsample" => |node| resize(node)?,
}

/// Where in the input an element of the result is read.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    HalfPixel,
    /// As `HalfPixel`, but a single element reads the first.
    PyTorchHalfPixel,
    /// As `HalfPixel`, around the center where a length was rounded.
    Symmetric,
    AlignCorners,
    Asymmetric,
    /// As `HalfPixel`, half an element later.
    TensorFlowNearest,
    /// As `AlignCorners`, within a region.
    Crop,
}

/// Which element is nearest to a place.
#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
}

/// An axis that changes.
#[derive(Clone, Copy)]
struct Change<'a> {
    axis: usize,
    length: Size<'a>,
    /// The factor of its length, where that is not the ratio of the lengths.
    scale: Option<f64>,
    /// The start and the end of the region to crop, as shares of the axis.
    region: Option<[Expr<'a>; 2]>,
}

fn resize<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    use {Mapping::*, Rounding::*};
    let is_old = node.name() == "Upsample" || node.opset() < 11;
    let cubic = Filter::Cubic(node.or("cubic_coeff_a", -0.75)?);
    let filters = [
        ("nearest", Filter::Nearest),
        ("linear", Filter::Linear),
        ("bilinear", Filter::Linear),
        ("cubic", cubic),
    ];
    let mappings = [
        ("half_pixel", HalfPixel),
        ("pytorch_half_pixel", PyTorchHalfPixel),
        ("half_pixel_symmetric", Symmetric),
        ("align_corners", AlignCorners),
        ("asymmetric", Asymmetric),
        ("tf_half_pixel_for_nn", TensorFlowNearest),
        ("tf_crop_and_resize", Crop),
    ];
    let roundings = [
        ("round_prefer_floor", HalfDown),
        ("round_prefer_ceil", HalfUp),
        ("floor", Floor),
        ("ceil", Ceil),
    ];
    let filter = node.choice("mode", &filters)?;
    let mapping =
        if is_old { Asymmetric } else { node.choice("coordinate_transformation_mode", &mappings)? };
    let rounding = if is_old { Floor } else { node.choice("nearest_mode", &roundings)? };
    let (smooths, repeats_border) = (node.flag("antialias")?, !node.flag("exclude_outside")?);
    let outside = node.or("extrapolation_value", 0.0)?;

    let (mut x, changes) = (node.input(0)?, changes(node, is_old, mapping == Crop)?);
    require!(x.dtype().is_float() || filter == Filter::Nearest, "reknit interpolates only floats");
    let is_kept = |it: &Change<'a>| {
        it.scale.is_some()
            && it.length.known().is_some_and(|new| x.size(it.axis).known() == Some(new))
    };
    require!(
        changes.is_empty() || !changes.iter().all(is_kept),
        "runtimes disagree on scales that change no size"
    );
    let alignment = kernel_alignment(x, &changes, filter, mapping, rounding).filter(|_| !smooths);
    if let Some(alignment) = alignment {
        let mut axes: Vec<_> =
            x.shape().into_iter().map(|length| Resized { length, step: None }).collect();
        changes.iter().for_each(|change| axes[change.axis].length = change.length);
        return Ok(resizing::resize(x, &axes[2..], filter, alignment));
    }
    let mut is_inside = None::<Expr<'a>>;
    for change in changes {
        let (axis, old) = (change.axis, x.size(change.axis));
        let places = change.places(x, mapping);
        if mapping == Crop {
            let own = (places.ge(0.0) & places.le(old - 1)).along(axis, x.rank());
            is_inside = Some(is_inside.map_or(own, |earlier| earlier & own));
        }
        x = if filter == Filter::Nearest {
            let nearest = match rounding {
                // Before operator set 11, runtimes round up where an axis shrinks.
                Floor if is_old && change.static_scale(x)? < 1.0 => places.map(UnaryFn::Ceil),
                HalfDown => (places - 0.5).map(UnaryFn::Ceil),
                HalfUp => (places + 0.5).floor(),
                Floor => places.floor(),
                Ceil => places.map(UnaryFn::Ceil),
            };
            x.take(axis, nearest.cast(DType::I32).max(0).min(old - 1))
        } else {
            let width = if smooths { (1.0 / change.static_scale(x)?).max(1.0) } else { 1.0 };
            Interpolation { filter, width, repeats_border }.at(x, axis, places)
        };
    }
    Ok(is_inside.map_or(x, |is_inside| is_inside.select(x, outside)))
}

fn changes<'a>(node: &Node<'a>, is_old: bool, crops: bool) -> Attempt<Vec<Change<'a>>> {
    let x = node.input(0)?;
    let filled =
        |at: usize| Attempt::Ok(node.optional_input(at)?.filter(|it| count(&it.sizes()) > 0));
    let axes = node.axes(4, x.rank())?.unwrap_or((0..x.rank()).collect());
    let policies = [
        ("stretch", None),
        ("not_larger", Some(f64::min as fn(f64, f64) -> f64)),
        ("not_smaller", Some(f64::max)),
    ];
    let policy = node.choice("keep_aspect_ratio_policy", &policies)?;
    let (scales_at, region) = if is_old { (1, None) } else { (2, filled(1)?.filter(|_| crops)) };
    let scales = match filled(scales_at)? {
        Some(_) => Some(node.constant(scales_at)?.to_floats()),
        None => node.optional::<Vec<f64>>("scales")?,
    };

    let mut changes = Vec::new();
    let mut push = |at: usize, length: Size<'a>, scale: Option<f64>| {
        let region = region.map(|region| [at, axes.len() + at].map(|at| region.at(0, at)));
        changes.push(Change { axis: axes[at], length, scale, region });
    };
    if let Some(list) = filled(3)? {
        let (entries, own) = (sizes::entries(list)?, sizes::of_shape(x));
        require!(entries.len() == axes.len(), "it does not have a size for each axis");
        let lengths = node.sizes(3)?;
        let ratio = |at: usize| {
            Attempt::Ok(
                lengths[at].require_static()? as f64 / x.size(axes[at]).require_static()? as f64,
            )
        };
        let common = match policy {
            Some(choose) => {
                (0..axes.len()).map(ratio).collect::<Attempt<Vec<_>>>()?.into_iter().reduce(choose)
            }
            None => None,
        };
        for (at, &axis) in axes.iter().enumerate() {
            match common {
                Some(scale) => {
                    push(at, ((scale * x.sizes()[axis] as f64 + 0.5) as i64).into(), Some(scale))
                }
                None if entries[at] != own[axis] || crops => push(at, lengths[at], None),
                None => {}
            }
        }
    } else {
        let scales = scales
            .filter(|it| it.len() == axes.len() && it.iter().all(|it| (1e-6..1e6).contains(it)));
        let scales =
            scales.ok_or_else(|| blocked!("it does not have a positive scale for each axis"))?;
        for (at, scale) in
            scales.into_iter().enumerate().filter(|&(_, scale)| scale != 1.0 || crops)
        {
            let old = x.size(axes[at]);
            // Runtimes multiply in 32 bits.
            let length = match old.known() {
                Some(old) => Size::Static((old as f32 * scale as f32) as i64),
                None => scaled_length(old, scale)
                    .unwrap_or_else(|_| Size::of_element(old.scalar(node.cx, DType::F32) * scale)),
            };
            let is_exact = old.known().map_or(scale, |old| old as f64 * scale).fract() == 0.0;
            push(at, length, Some(scale).filter(|_| !is_exact));
        }
    }
    Ok(changes)
}

/// The alignment by which LiteRT's own kernels read the same places, if they can.
fn kernel_alignment<'a>(
    x: Expr<'a>,
    changes: &[Change<'a>],
    filter: Filter,
    mapping: Mapping,
    rounding: Rounding,
) -> Option<Alignment> {
    use {Mapping::*, Rounding::*};
    if !(3..=5).contains(&x.rank()) || changes.iter().any(|it| it.axis < 2 || it.scale.is_some()) {
        return None;
    }
    let all = |test: &dyn Fn(i64, i64) -> bool| {
        let lengths = |it: &Change<'a>| x.size(it.axis).known().zip(it.length.known());
        changes.iter().all(|it| lengths(it).is_some_and(|(old, new)| test(old, new)))
    };
    let is_centered = matches!(mapping, HalfPixel | Symmetric)
        || mapping == PyTorchHalfPixel && all(&|_, new| new > 1);
    let grows_by_wholes = all(&|old, new| old > 0 && new % old == 0);
    match (filter, mapping, rounding) {
        (Filter::Linear, AlignCorners, _) => Some(Alignment::Centers),
        (Filter::Linear, Asymmetric, _) => Some(Alignment::Start),
        (Filter::Linear, ..) if is_centered => Some(Alignment::Edges),
        // The kernels' own rounding is safe only where no place lies near the border of two elements.
        (Filter::Nearest, Asymmetric, Floor)
            if grows_by_wholes || changes.iter().all(|it| it.length.known().is_none()) =>
        {
            Some(Alignment::Start)
        }
        (Filter::Nearest, _, HalfDown | HalfUp) if is_centered && grows_by_wholes => {
            Some(Alignment::Start)
        }
        (Filter::Nearest, TensorFlowNearest, Floor) => Some(Alignment::Edges),
        _ => None,
    }
}

impl<'a> Change<'a> {
    fn static_scale(self, x: Expr<'a>) -> Attempt<f64> {
        let ratio = || {
            Ok(self.length.require_static()? as f64 / x.size(self.axis).require_static()? as f64)
        };
        self.scale.map_or_else(ratio, Ok)
    }

    /// The place along the axis of `x` that each new element is read at.
    fn places(self, x: Expr<'a>, mapping: Mapping) -> Expr<'a> {
        let [old, new] =
            [x.size(self.axis), self.length].map(|size| size.scalar(x.cx(), DType::F32));
        let scale = self.scale.map_or(new / old, |scale| old.with(scale));
        let counted = Expr::iota(x.cx(), self.length).cast(DType::F32);
        let centered = (counted + 0.5) / scale - 0.5;
        let spread = counted * (old - 1.0) / (new - 1.0).max(1.0);
        match mapping {
            Mapping::HalfPixel => centered,
            Mapping::PyTorchHalfPixel => centered * new.gt(1.0).cast(DType::F32),
            Mapping::Symmetric => centered + (old - new / scale) / 2.0,
            Mapping::Asymmetric => counted / scale,
            Mapping::TensorFlowNearest => (counted + 0.5) / scale,
            Mapping::AlignCorners => spread,
            Mapping::Crop => {
                let [start, end] = self.region.unwrap_or([old.with(0.0), old.with(1.0)]);
                let middle = new.le(1.0).cast(DType::F32) * (old - 1.0) / 2.0;
                (spread + middle) * (end - start) + start * (old - 1.0)
            }
        }
    }
}
