//! The scale and the zero point of each activation.

use reknit_ir::{Element, Value};
use reknit_passes::shared::quantized::one_scale;
use reknit_tensor::DType;
use rustc_hash::FxHashMap;

use crate::Range;

/// Kernels refuse a scale that is next to nothing, as that of a tensor of zeros would be.
const MIN_WIDTH: f32 = 1e-5;

/// The tensors that must share a scale, as a union-find forest.
pub(crate) struct Grids<'a> {
    range: &'a dyn Fn(Value) -> Option<Range>,
    groups: Vec<Group>,
    members: FxHashMap<(Value, DType), usize>,
}

#[derive(Clone, Copy)]
struct Group {
    parent: usize,
    low: f32,
    high: f32,
    /// What the kernels that give these tensors need, however narrow their range is.
    least_scale: f64,
    /// The scale and zero point that one member comes with. All take them if they can.
    given: Option<(f64, i64)>,
    /// Whether the zero point must be 0, as it always is in 16 bits.
    is_symmetric: bool,
}

/// The scale and the zero point for a range that no other tensor has a say in.
pub(crate) fn parameters_for(range: Range, storage: DType) -> (f64, i64) {
    Group::new(0, Some(range), storage).parameters(storage)
}

impl Group {
    fn new(parent: usize, range: Option<Range>, storage: DType) -> Group {
        let is_wide = storage == DType::I16;
        let (low, high) =
            range.map_or((0.0, 0.0), |it| if is_wide { (it.low, it.high) } else { it.narrow });
        let (low, high) = (low.min(0.0), high.max(0.0));
        Group { parent, low, high, least_scale: 0.0, given: None, is_symmetric: is_wide }
    }

    fn width(&self) -> f32 {
        self.high - self.low
    }

    fn parameters(&self, storage: DType) -> (f64, i64) {
        let (least, most) = storage.range();
        let (low, high) = (f64::from(self.low), f64::from(self.high));
        let covers = |&(scale, zero): &(f64, i64)| {
            scale >= self.least_scale
                && (zero == 0 || !self.is_symmetric)
                && scale * (least - 1.0 - zero as f64) <= low
                && high <= scale * (most + 1.0 - zero as f64)
        };
        let least_width = f64::from(if self.width() == 0.0 { 1.0 } else { MIN_WIDTH })
            .max(self.least_scale * (most - least));
        if let Some(given) = self.given.filter(covers) {
            return given;
        }
        if self.is_symmetric {
            return (f64::from((high.max(-low).max(least_width / 2.0) / most) as f32), 0);
        }
        let scale = f64::from(((high - low).max(least_width) / (most - least)) as f32);
        (scale, (least - low / scale).round().min(most) as i64)
    }
}

impl<'a> Grids<'a> {
    pub(crate) fn new(range: &'a dyn Fn(Value) -> Option<Range>) -> Grids<'a> {
        Grids { range, groups: Vec::new(), members: FxHashMap::default() }
    }

    /// Keeps the scale of `value` above `bound`. Tells whether it had to grow.
    pub(crate) fn keep_above(&mut self, value: Value, storage: DType, bound: f64) -> bool {
        /// Scales are rounded to `f32`, and kernels lose precision near their limits.
        const MARGIN: f64 = 1.25;
        let is_too_fine = self.parameters(value, storage).0 < 1.01 * bound;
        if is_too_fine {
            let group = self.group(value, storage);
            self.groups[group].least_scale = MARGIN * bound;
        }
        is_too_fine
    }

    fn root(&self, mut group: usize) -> usize {
        while self.groups[group].parent != group {
            group = self.groups[group].parent;
        }
        group
    }

    pub(crate) fn group(&mut self, value: Value, storage: DType) -> usize {
        let group = *self.members.entry((value, storage)).or_insert_with(|| {
            self.groups.push(Group::new(self.groups.len(), (self.range)(value), storage));
            self.groups.len() - 1
        });
        self.root(group)
    }

    pub(crate) fn fix(&mut self, group: usize, given: Option<(f64, i64)>) {
        self.groups[group].given = self.groups[group].given.or(given);
    }

    pub(crate) fn make_symmetric(&mut self, value: Value, storage: DType) {
        let group = self.group(value, storage);
        self.groups[group].is_symmetric = true;
    }

    /// The older root stays, which keeps the trees of a long chain flat.
    pub(crate) fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        let (parent, [old, new]) = (a.min(b), [self.groups[a], self.groups[b]]);
        self.groups[a.max(b)].parent = parent;
        self.groups[parent] = Group {
            parent,
            low: old.low.min(new.low),
            high: old.high.max(new.high),
            least_scale: old.least_scale.max(new.least_scale),
            given: old.given.or(new.given),
            is_symmetric: old.is_symmetric || new.is_symmetric,
        };
    }

    pub(crate) fn parameters(&self, value: Value, storage: DType) -> (f64, i64) {
        let group = self.members.get(&(value, storage)).map(|&it| self.groups[self.root(it)]);
        group.unwrap_or_else(|| Group::new(0, (self.range)(value), storage)).parameters(storage)
    }

    pub(crate) fn element(&self, value: Value, storage: DType) -> Element {
        let (scale, zero_point) = self.parameters(value, storage);
        per_tensor(storage, scale, zero_point)
    }

    /// Unsigned values are the signed ones, moved up.
    pub(crate) fn boundary(&self, value: Value, storage: DType) -> Element {
        let (inner, shift) = if storage == DType::U8 { (DType::I8, 128) } else { (storage, 0) };
        let (scale, zero_point) = self.parameters(value, inner);
        per_tensor(storage, scale, zero_point + shift)
    }
}

pub(crate) fn per_tensor(storage: DType, scale: f64, zero_point: i64) -> Element {
    one_scale(storage, scale, zero_point).into()
}
