//! From a precision for each op and a range for each activation, to the types of all tensors.

mod saturated;
mod scales;
mod spare;
mod state;
mod verdict;
mod widen;

use reknit_ir::{Body, DefUse, Element, Op, OpId, OpKind, Traits, Value, tfl};
use reknit_rewrite::{Directions, Directive, Tunings, WeightForm};
use reknit_runtimes::{Scaling, Target, on_integers, scaling};
use reknit_tensor::DType;

use self::saturated::{has_lowest_filling, saturated_ranges};
pub use self::state::Variables;
use crate::{
    Assembly, Precision, Range,
    grids::{Grids, per_tensor},
};

/// Greater values are masks or infinities. A scale that reached them would round all else to zero.
const MAX_MAGNITUDE: f32 = 1e8;
const UNREACHED: &str = "no sample reaches it";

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
pub fn calibrated_values(body: &Body, demands: Demands) -> Vec<Value> {
    let mut values = [body.arguments(Body::ENTRY), body.results(Body::ENTRY)].concat();
    let is_total = demands.io.is_some();
    let ops = if is_total { body.walk(Body::ENTRY) } else { body.ops(Body::ENTRY).collect() };
    for op in ops.into_iter().map(|op| &body[op]).filter(|op| !op.kind.is(Traits::CONSTANT)) {
        if is_total || scaling(on_integers(op.kind), DType::I8).is_some() {
            values.extend(activations(body, op).chain(state::carried(body, op).concat()));
        }
    }
    values.retain(|&it| is_float(body, it));
    values
}

pub(crate) fn is_lookup(kind: OpKind) -> bool {
    kind == tfl::EmbeddingLookup::KIND || kind == tfl::Gather::KIND
}

/// What the build asks of the whole model.
#[derive(Debug, Clone, Copy)]
pub struct Demands {
    /// The type of the function's own arguments and results, if no float is to be left.
    pub io: Option<DType>,
    /// The forms that it lacks are left out, where floats or wider weights will do.
    pub target: Target,
}

/// What the samples have told of a function.
#[derive(Clone, Copy)]
pub struct Findings<'a> {
    pub range: &'a dyn Fn(Value) -> Option<Range>,
    pub assembly: &'a Assembly,
    pub variables: &'a Variables,
    pub tunings: &'a Tunings,
}

/// The quantized type that each tensor of `body` is to get, from a precision for each op.
pub fn direct(
    body: &Body,
    precisions: &[Precision],
    findings: Findings<'_>,
    demands: Demands,
) -> Directions {
    let uses = DefUse::new(body);
    let stand_ins = saturated_ranges(body, &uses, findings.range);
    let range = &|value| stand_ins.get(&value).copied().or_else(|| (findings.range)(value));
    let director =
        Director { body, uses, range, variables: findings.variables, precisions, demands };
    let (verdicts, grids, widened) = director.decide(findings.assembly);
    let ops = || (0..body.op_count()).map(OpId::new);
    let ends = |values: &[Value]| -> Vec<_> {
        let element = |&it: &Value| match demands.io? {
            io if is_float(body, it) => Some(grids.boundary(it, io)),
            _ => director.as_own_steps(it),
        };
        values.iter().map(element).collect()
    };
    Directions {
        ops: ops().map(|id| director.directive(id, &verdicts, &grids)).collect(),
        arguments: ends(body.arguments(Body::ENTRY)),
        results: ends(body.results(Body::ENTRY)),
        fault: demands
            .io
            .and_then(|_| ops().find_map(|id| director.fault(id, &verdicts[id.index()]))),
        widened,
        tunings: findings.tunings.clone(),
    }
}

/// The quantized element type of each operand and of each result that is an activation.
fn elements(
    body: &Body,
    op: &Op,
    storage: DType,
    scaling: Scaling,
    grids: &Grids<'_>,
) -> (Vec<Option<Element>>, Vec<Option<Element>>) {
    let own: Vec<_> = activations(body, op).collect();
    let element = |value: &Value| {
        let like = if scaling == Scaling::Shared { op.results[0] } else { *value };
        own.contains(value).then(|| grids.element(like, storage))
    };
    let result = |value: &Value| match scaling {
        Scaling::Fixed(scale, zero_point) => Some(per_tensor(storage, scale, zero_point)),
        _ => element(value),
    };
    // An assignment stores its operand at the scale of the variable.
    let operand = |value: &Value| {
        if op.results.is_empty() && is_float(body, *value) { result(value) } else { element(value) }
    };
    (op.operands.iter().map(operand).collect(), op.results.iter().map(result).collect())
}

enum Verdict {
    /// It has no floats to quantize, or is itself part of a quantization.
    Ignored,
    Floats,
    Refused(String),
    /// It could compute in 8 bits, and is better off without. A layer rounds its input as it runs.
    Widened(String),
    Integers(DType, Scaling),
}

struct Director<'a> {
    body: &'a Body,
    uses: DefUse,
    range: &'a dyn Fn(Value) -> Option<Range>,
    variables: &'a Variables,
    precisions: &'a [Precision],
    demands: Demands,
}

impl Director<'_> {
    /// The verdict on each op, the scales that follow, and the ops that were widened.
    fn decide(&self, assembly: &Assembly) -> (Vec<Verdict>, Grids<'_>, Vec<(OpId, String)>) {
        let verdict = |(at, &precision)| self.verdict(OpId::new(at), precision);
        let mut verdicts: Vec<_> = self.precisions.iter().enumerate().map(verdict).collect();
        let (allows_floats, mut widened) = (self.demands.io.is_none(), Vec::new());
        if allows_floats {
            self.spare_variances(&mut verdicts);
            self.spare_discards(&mut verdicts);
            self.spare_parts(&mut verdicts, assembly);
            widened = self.widen(&mut verdicts);
        } else {
            self.variances().into_iter().for_each(|op| _ = self.try_16_bits(op, &mut verdicts));
        }
        loop {
            if allows_floats {
                self.spare_moves(&mut verdicts);
            }
            let grids = self.grids(&verdicts);
            if !self.spare_misread(&mut verdicts, &grids) {
                return (verdicts, grids, widened);
            }
        }
    }

    fn directive(&self, id: OpId, verdicts: &[Verdict], grids: &Grids<'_>) -> Directive {
        let op = &self.body[id];
        match &verdicts[id.index()] {
            Verdict::Ignored => Directive::Keep,
            Verdict::Refused(reason) | Verdict::Widened(reason) if !self.has_filter(op) => {
                Directive::Refused(reason.clone())
            }
            Verdict::Floats | Verdict::Refused(_) | Verdict::Widened(_) => {
                self.weight_form(id, verdicts).map_or(Directive::Keep, Directive::Weights)
            }
            &Verdict::Integers(storage, scaling) => {
                let (operands, results) = elements(self.body, op, storage, scaling, grids);
                Directive::Integer { operands, results }
            }
        }
    }

    /// What becomes of the weights of an op that takes and gives floats.
    fn weight_form(&self, id: OpId, verdicts: &[Verdict]) -> Option<WeightForm> {
        let op = &self.body[id];
        let own = |id: OpId| match verdicts[id.index()] {
            Verdict::Widened(_) => Some(WeightForm::Dynamic),
            _ => self.precisions[id.index()].weight_form(),
        };
        let form = own(id)?;
        // A table that is also the filter of a dense layer is stored once, as that has it.
        let table = op.operands.get(op.kind.kernel.operand).filter(|_| is_lookup(op.kind));
        let mut users = table.into_iter().flat_map(|&it| self.uses.users(it));
        let tied = users.find(|&&it| self.body[it].kind == tfl::FullyConnected::KIND);
        let tied = tied.and_then(|&it| own(it)).filter(|&it| it == WeightForm::Dynamic);
        Some(match tied.filter(|_| form == WeightForm::Int8).unwrap_or(form) {
            WeightForm::Int8 if self.demands.target == Target::Micro => WeightForm::Int8Filters,
            // The accelerator crashes on a table in blocks.
            WeightForm::Blocks if self.demands.target == Target::Gpu && is_lookup(op.kind) => {
                WeightForm::Dynamic
            }
            // XNNPACK has no such kernel, and the filter is tiny.
            WeightForm::Dynamic | WeightForm::Blocks if op.kind == tfl::DepthwiseConv2d::KIND => {
                WeightForm::Half
            }
            form => form,
        })
    }

    /// Why an op keeps the model from being all integers, if it does.
    fn fault(&self, id: OpId, verdict: &Verdict) -> Option<(OpId, String)> {
        let reason = match verdict {
            Verdict::Refused(reason) => reason.clone(),
            Verdict::Floats => format!("its precision is `{}`", self.precisions[id.index()].name()),
            _ => return None,
        };
        let kind = self.body[id].kind;
        Some((
            id,
            format!("the model cannot be all integers, as `{kind}` stays in floats: {reason}"),
        ))
    }

    /// The type of an input of bytes that is only cast to floats, as an image is. Its values are their own steps.
    fn as_own_steps(&self, value: Value) -> Option<Element> {
        let storage = self.body[value].dtype().filter(|it| [DType::U8, DType::I8].contains(it))?;
        let is_cast = |&user: &OpId| {
            self.body[user].kind == tfl::Cast::KIND
                && is_float(self.body, self.body[user].results[0])
        };
        let is_image = self.body.arguments(Body::ENTRY).contains(&value)
            && !self.uses.users(value).is_empty()
            && self.uses.users(value).iter().all(is_cast);
        self.demands.io.filter(|_| is_image).map(|_| per_tensor(storage, 1.0, 0))
    }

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
}
