//! From a precision for each op and a range for each activation, to the types of all tensors.

use reknit_ir::{
    Body, DefUse, Element, Op, OpId, QuantType, Traits, Type, Value,
    tfl::{self, Scaling},
};
use reknit_rewrite::{Directions, Directive};
use reknit_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

use crate::{Precision, Range};

/// Greater values are masks or infinities. A scale that reached them would round all else to zero.
const MAX_MAGNITUDE: f32 = 1e8;
/// Kernels refuse a scale that is next to nothing, as that of a tensor of zeros would be.
const MIN_WIDTH: f32 = 1e-5;

fn is_float(body: &Body, value: Value) -> bool {
    body[value].dtype() == Some(DType::F32)
}

/// The floats that an integer kernel would take or give at a calibrated scale.
fn activations<'a>(body: &'a Body, op: &'a Op) -> impl Iterator<Item = Value> + 'a {
    inputs(body, op).chain(op.results.iter().copied().filter(|&it| is_float(body, it)))
}

fn inputs<'a>(body: &'a Body, op: &'a Op) -> impl Iterator<Item = Value> + 'a {
    let layer = tfl::layer_operands(op.kind);
    let operands = op
        .operands
        .iter()
        .enumerate()
        .filter(move |(at, _)| layer.is_none_or(|it| it.input == *at));
    operands.map(|(_, &operand)| operand).filter(|&it| is_float(body, it))
}

/// The values whose ranges [`direct`] may ask for, with repeats.
pub fn calibrated_values(body: &Body) -> impl Iterator<Item = Value> {
    let ops = body.ops(Body::ENTRY).map(|op| &body[op]).filter(|op| !op.kind.is(Traits::CONSTANT));
    let used = ops.filter(|op| tfl::scaling(tfl::on_integers(op.kind), DType::I8).is_some());
    let ends = body.arguments(Body::ENTRY).iter().chain(body.results(Body::ENTRY));
    used.flat_map(|op| activations(body, op)).chain(ends.copied().filter(|&it| is_float(body, it)))
}

/// `io` is the type for the function's own arguments and results, if no float is to be left.
pub fn direct(
    body: &Body,
    precision: &dyn Fn(OpId) -> Precision,
    range: &dyn Fn(Value) -> Option<Range>,
    io: Option<DType>,
) -> Directions {
    let uses = DefUse::new(body);
    let stand_ins = pool_paddings(body, &uses);
    let range = &|value| range(stand_ins.get(&value).copied().unwrap_or(value));
    let director = Director { body, uses, range };
    let mut verdicts: Vec<_> = (0..body.op_count())
        .map(|at| director.verdict(OpId::new(at), precision(OpId::new(at))))
        .collect();
    if io.is_none() {
        director.spare_moves(&mut verdicts);
    }
    let grids = director.grids(&verdicts);
    let directive = |(at, verdict): (usize, &Verdict)| {
        let op = &body[OpId::new(at)];
        let weights =
            || precision(OpId::new(at)).weight_form().map_or(Directive::Keep, Directive::Weights);
        match verdict {
            Verdict::Ignored => Directive::Keep,
            Verdict::Floats => weights(),
            Verdict::Refused(_) if director.has_filter(op) => weights(),
            Verdict::Refused(reason) => Directive::Refused(reason.clone()),
            &Verdict::Integers(storage, scaling) => {
                let own: Vec<_> = activations(body, op).collect();
                let element = |value: &Value| {
                    let like = if scaling == Scaling::Shared { op.results[0] } else { *value };
                    own.contains(value).then(|| grids.element(like, storage))
                };
                let result = |value: &Value| match scaling {
                    Scaling::Fixed(scale, zero_point) => {
                        Some(per_tensor(storage, scale, zero_point))
                    }
                    _ => element(value),
                };
                Directive::Integer {
                    operands: op.operands.iter().map(element).collect(),
                    results: op.results.iter().map(result).collect(),
                }
            }
        }
    };
    let ends = |values: &[Value]| {
        let element =
            |&it: &Value| io.filter(|_| is_float(body, it)).map(|io| grids.boundary(it, io));
        values.iter().map(element).collect()
    };
    let fault = |(at, verdict): (usize, &Verdict)| {
        let (op, reason) = match verdict {
            Verdict::Refused(reason) => (OpId::new(at), reason.clone()),
            Verdict::Floats => {
                (OpId::new(at), format!("its precision is `{}`", precision(OpId::new(at)).name()))
            }
            _ => return None,
        };
        Some((
            op,
            format!(
                "the model cannot be all integers, as `{}` stays in floats: {reason}",
                body[op].kind
            ),
        ))
    };
    Directions {
        ops: verdicts.iter().enumerate().map(directive).collect(),
        arguments: ends(body.arguments(Body::ENTRY)),
        results: ends(body.results(Body::ENTRY)),
        fault: io.and_then(|_| verdicts.iter().enumerate().find_map(fault)),
    }
}

/// A maximum pads with minus infinity, for which the least value of its input's range does as well.
/// This maps each tensor that is padded so to that input.
fn pool_paddings(body: &Body, uses: &DefUse) -> FxHashMap<Value, Value> {
    let stand_in = |op: &Op| {
        let pad = op.view::<tfl::PadV2>()?;
        let is_pooled =
            uses.users(op.results[0]).iter().all(|&it| body[it].kind == tfl::MaxPool2d::KIND);
        (is_pooled && has_lowest_filling(body, uses, op)).then_some((op.results[0], pad.input))
    };
    body.ops(Body::ENTRY).filter_map(|op| stand_in(&body[op])).collect()
}

fn has_lowest_filling(body: &Body, uses: &DefUse, op: &Op) -> bool {
    let filling =
        || body[uses.def(op.view::<tfl::PadV2>()?.constant_values)?].constant()?.splat_value();
    filling().is_some_and(|it| it < -f64::from(MAX_MAGNITUDE))
}

enum Verdict {
    /// It has no floats to quantize, or is itself part of a quantization.
    Ignored,
    Floats,
    Refused(String),
    Integers(DType, Scaling),
}

struct Director<'a> {
    body: &'a Body,
    uses: DefUse,
    range: &'a dyn Fn(Value) -> Option<Range>,
}

impl Director<'_> {
    fn def(&self, value: Value) -> Option<&Op> {
        self.uses.def(value).map(|op| &self.body[op])
    }

    fn is_constant(&self, value: Value) -> bool {
        let stored =
            self.def(value).and_then(Op::view::<tfl::Dequantize>).map_or(value, |it| it.input);
        self.def(stored).is_some_and(|op| op.kind.is(Traits::CONSTANT))
    }

    /// The activations whose ranges the op's scales must cover.
    fn calibrated(&self, op: &Op) -> Vec<Value> {
        let saturates =
            |it: &Value| has_lowest_filling(self.body, &self.uses, op) && *it == op.operands[2];
        activations(self.body, op).filter(|it| !saturates(it)).collect()
    }

    fn has_filter(&self, op: &Op) -> bool {
        op.operands.iter().enumerate().any(|(at, &operand)| {
            let rank = self.body[operand].shape().map_or(0, <[_]>::len);
            tfl::channel_axis(op, at, rank).is_some() && self.is_constant(operand)
        })
    }

    fn verdict(&self, id: OpId, precision: Precision) -> Verdict {
        let (body, op) = (self.body, &self.body[id]);
        let has_floats = op.operands.iter().chain(&op.results).any(|&it| is_float(body, it));
        let is_cast = [tfl::Quantize::KIND, tfl::Dequantize::KIND].contains(&op.kind);
        if !has_floats || is_cast || op.kind.builtin.is_none() {
            return Verdict::Ignored;
        }
        match precision.storage() {
            None if op.regions.is_empty() => Verdict::Floats,
            None => Verdict::Refused("it is a loop or a branch".to_owned()),
            Some(storage) => self
                .scaling(id, storage)
                .map_or_else(Verdict::Refused, |it| Verdict::Integers(storage, it)),
        }
    }

    fn scaling(&self, id: OpId, storage: DType) -> Result<Scaling, String> {
        let (body, op) = (self.body, &self.body[id]);
        if body.block_of(id) != Some(Body::ENTRY) || !op.regions.is_empty() {
            return Err("loops and branches are not calibrated".to_owned());
        }
        if op.kind == tfl::Div::KIND {
            return Err(
                "the integer kernel would fail wherever a divisor rounds to zero".to_owned()
            );
        }
        let kind = tfl::on_integers(op.kind);
        let has_kernel = kind.kernel.version(&Type::Scalar(per_tensor(storage, 1.0, 0))).is_some();
        let scaling = tfl::scaling(kind, storage).filter(|_| has_kernel);
        let scaling = scaling.ok_or_else(|| {
            format!("LiteRT has no {}-bit kernel for `{}`", storage.bits(), op.kind)
        })?;
        if op
            .operands
            .iter()
            .any(|&it| body[it].quantization().is_some() || body[it].dtype() == Some(DType::I4))
        {
            return Err("its weights are quantized already".to_owned());
        }
        if let Some(layer) = tfl::layer_operands(op.kind) {
            let mut weights = [layer.filter, layer.bias].into_iter().map(|at| op.operands[at]);
            if !weights.all(|it| body[it] == Type::None || self.is_constant(it)) {
                return Err("its filter or bias is not a constant".to_owned());
            }
        }
        for value in self.calibrated(op) {
            let extreme = (self.range)(value).ok_or("it was not calibrated")?.extreme;
            if extreme.is_nan() || extreme.abs() > MAX_MAGNITUDE {
                return Err(format!(
                    "its values reach {extreme:.1e}, beside which no scale can tell the others apart"
                ));
            }
        }
        Ok(scaling)
    }

    /// To quantize floats only to move them, and to dequantize them again, would be all loss. A table
    /// gives floats too, as that lets each of its rows have a scale.
    fn spare_moves(&self, verdicts: &mut [Verdict]) {
        let ops: Vec<OpId> = self.body.ops(Body::ENTRY).collect();
        let is_move = |it: &Verdict| matches!(it, Verdict::Integers(_, Scaling::Shared));
        for &op in &ops {
            if is_move(&verdicts[op.index()]) && self.has_filter(&self.body[op]) {
                verdicts[op.index()] = Verdict::Floats;
            }
        }
        let mut is_needed: Vec<bool> =
            verdicts.iter().map(|it| matches!(it, Verdict::Integers(..)) && !is_move(it)).collect();
        let moves: Vec<OpId> =
            ops.into_iter().filter(|op| is_move(&verdicts[op.index()])).collect();
        let mut follows_integers = is_needed.clone();
        for &op in &moves {
            let mut defs = inputs(self.body, &self.body[op]).filter_map(|it| self.uses.def(it));
            follows_integers[op.index()] = defs.any(|it| follows_integers[it.index()]);
        }
        for &op in moves.iter().rev() {
            let mut users = self.body[op].results.iter().flat_map(|&it| self.uses.users(it));
            is_needed[op.index()] = users.all(|it| is_needed[it.index()]);
            if !is_needed[op.index()] && !follows_integers[op.index()] {
                verdicts[op.index()] = Verdict::Floats;
            }
        }
    }

    fn grids(&self, verdicts: &[Verdict]) -> Grids<'_> {
        let mut grids =
            Grids { range: self.range, groups: Vec::new(), members: FxHashMap::default() };
        for (at, verdict) in verdicts.iter().enumerate() {
            let (op, &Verdict::Integers(storage, scaling)) = (&self.body[OpId::new(at)], verdict)
            else {
                continue;
            };
            for input in inputs(self.body, op) {
                let stored = self
                    .def(input)
                    .and_then(Op::view::<tfl::Dequantize>)
                    .map(|it| &self.body[it.input]);
                let given = stored.and_then(Type::quantization).filter(|it| it.storage == storage);
                let group = grids.group(input, storage);
                grids.fix(group, given.and_then(QuantType::per_tensor));
            }
            let mut groups: Vec<_> =
                self.calibrated(op).into_iter().map(|it| grids.group(it, storage)).collect();
            let Some(result) = groups.pop() else { continue };
            match scaling {
                Scaling::Shared => groups.into_iter().for_each(|it| grids.join(it, result)),
                Scaling::Fixed(scale, zero_point) => grids.fix(result, Some((scale, zero_point))),
                // These kernels refuse a result that is far finer than an operand.
                Scaling::Free
                    if [tfl::Add::KIND, tfl::Sub::KIND, tfl::HardSwish::KIND]
                        .contains(&op.kind) =>
                {
                    let widest = groups
                        .iter()
                        .map(|&it| grids.groups[grids.root(it)].width())
                        .fold(0.0, f32::max);
                    grids.groups[result].least_width =
                        widest / (0.4 * (1 << storage.bits()) as f32);
                }
                Scaling::Free => {}
            }
        }
        grids
    }
}

/// The tensors that must share a scale, as a union-find forest.
struct Grids<'a> {
    range: &'a dyn Fn(Value) -> Option<Range>,
    groups: Vec<Group>,
    members: FxHashMap<(Value, DType), usize>,
}

#[derive(Clone, Copy)]
struct Group {
    parent: usize,
    low: f32,
    high: f32,
    least_width: f32,
    /// The scale and zero point that one member comes with. All take them if they can.
    given: Option<(f64, i64)>,
}

impl Group {
    fn new(parent: usize, range: Option<Range>) -> Group {
        let (low, high) = range.map_or((0.0, 0.0), |it| (it.low.min(0.0), it.high.max(0.0)));
        Group { parent, low, high, least_width: 0.0, given: None }
    }

    fn width(&self) -> f32 {
        self.high - self.low
    }

    fn parameters(&self, storage: DType) -> (f64, i64) {
        let (least, most) = storage.range();
        let (low, high) = (f64::from(self.low), f64::from(self.high));
        let covers = |&(scale, zero): &(f64, i64)| {
            scale * (least - 1.0 - zero as f64) <= low && high <= scale * (most + 1.0 - zero as f64)
        };
        let least_width =
            f64::from(self.least_width.max(if self.width() == 0.0 { 1.0 } else { MIN_WIDTH }));
        self.given.filter(covers).unwrap_or_else(|| match storage {
            DType::I16 => (f64::from((high.max(-low).max(least_width / 2.0) / most) as f32), 0),
            _ => {
                let scale = f64::from(((high - low).max(least_width) / (most - least)) as f32);
                (scale, (least - low / scale).round().min(most) as i64)
            }
        })
    }
}

impl Grids<'_> {
    fn root(&self, mut group: usize) -> usize {
        while self.groups[group].parent != group {
            group = self.groups[group].parent;
        }
        group
    }

    fn group(&mut self, value: Value, storage: DType) -> usize {
        let group = *self.members.entry((value, storage)).or_insert_with(|| {
            self.groups.push(Group::new(self.groups.len(), (self.range)(value)));
            self.groups.len() - 1
        });
        self.root(group)
    }

    fn fix(&mut self, group: usize, given: Option<(f64, i64)>) {
        self.groups[group].given = self.groups[group].given.or(given);
    }

    /// The older root stays, which keeps the trees of a long chain flat.
    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        let (parent, [old, new]) = (a.min(b), [self.groups[a], self.groups[b]]);
        self.groups[a.max(b)].parent = parent;
        self.groups[parent] = Group {
            parent,
            low: old.low.min(new.low),
            high: old.high.max(new.high),
            least_width: old.least_width.max(new.least_width),
            given: old.given.or(new.given),
        };
    }

    fn parameters(&self, value: Value, storage: DType) -> (f64, i64) {
        let group = self.members.get(&(value, storage)).map(|&it| self.groups[self.root(it)]);
        group.unwrap_or_else(|| Group::new(0, (self.range)(value))).parameters(storage)
    }

    fn element(&self, value: Value, storage: DType) -> Element {
        let (scale, zero_point) = self.parameters(value, storage);
        per_tensor(storage, scale, zero_point)
    }

    /// Unsigned values are the signed ones, moved up.
    fn boundary(&self, value: Value, storage: DType) -> Element {
        let (inner, shift) = if storage == DType::U8 { (DType::I8, 128) } else { (storage, 0) };
        let (scale, zero_point) = self.parameters(value, inner);
        per_tensor(storage, scale, zero_point + shift)
    }
}

fn per_tensor(storage: DType, scale: f64, zero_point: i64) -> Element {
    Element::from(QuantType {
        storage,
        expressed: DType::F32,
        range: QuantType::full_range(storage),
        axis: None,
        scales: Tensor::splat(DType::F64, &[], scale).into(),
        zero_points: Tensor::splat(DType::I64, &[], zero_point as f64).into(),
    })
}
