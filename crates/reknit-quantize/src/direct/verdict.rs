//! Whether one op can compute in integers, whatever becomes of those around it.

use reknit_ir::{Body, Op, OpId, Type, tfl};
use reknit_runtimes::{Scaling, Target, on_integers, scaling};
use reknit_tensor::DType;

use super::{Director, MAX_MAGNITUDE, UNREACHED, Verdict, is_float};
use crate::{Precision, Range, grids::per_tensor};

/// Integers become quantized values through a table, which has an entry for each.
const MAX_COUNTED: f32 = 32768.0;

impl Director<'_> {
    pub(super) fn verdict(&self, id: OpId, precision: Precision) -> Verdict {
        let (body, op) = (self.body, &self.body[id]);
        let has_floats = op.operands.iter().chain(&op.results).any(|&it| is_float(body, it));
        let is_cast = [tfl::Quantize::KIND, tfl::Dequantize::KIND].contains(&op.kind)
            || op.view::<tfl::Cast>().is_some_and(|it| self.as_own_steps(it.input).is_some());
        if !has_floats || is_cast || op.kind.builtin.is_none() {
            return Verdict::Ignored;
        }
        match precision.storage() {
            None if op.regions.is_empty() => Verdict::Floats,
            None => Verdict::Refused("it is a loop or a branch".to_owned()),
            Some(_) if let Some(verdict) = self.verdict_on_variable(op) => verdict,
            Some(storage) => self
                .scaling(id, storage)
                .map_or_else(Verdict::Refused, |it| Verdict::Integers(storage, it)),
        }
    }

    pub(super) fn scaling(&self, id: OpId, storage: DType) -> Result<Scaling, String> {
        let (body, op) = (self.body, &self.body[id]);
        let is_total = self.demands.io.is_some();
        if !is_total && (body.block_of(id) != Some(Body::ENTRY) || !op.regions.is_empty()) {
            return Err("loops and branches are not calibrated".to_owned());
        }
        let casts_integers = op
            .view::<tfl::Cast>()
            .and_then(|it| body[it.input].dtype())
            .is_some_and(|it| !it.is_float());
        if is_total && casts_integers {
            let Range { low, high, .. } = (self.range)(op.results[0]).ok_or(UNREACHED)?;
            if high.max(0.0) - low.min(0.0) > MAX_COUNTED {
                return Err(format!("its integers span more than {MAX_COUNTED}"));
            }
            return Ok(Scaling::Free);
        }
        if is_total && [tfl::While::KIND, tfl::If::KIND].contains(&op.kind) {
            return self.check_ranges(op).map(|()| Scaling::Free);
        }
        if op.kind == tfl::Div::KIND {
            return Err(
                "the integer kernel would fail wherever a divisor rounds to zero".to_owned()
            );
        }
        let kind = on_integers(op.kind);
        let quantized = Type::Scalar(per_tensor(storage, 1.0, 0));
        let has_kernel = kind.kernel.version(&quantized).is_some();
        let scaling = scaling(kind, storage).filter(|_| has_kernel);
        let scaling = scaling.ok_or_else(|| {
            format!("LiteRT has no {}-bit kernel for `{}`", storage.bits(), op.kind)
        })?;
        if self.demands.target == Target::Micro
            && self.demands.io.is_none()
            && !reknit_runtimes::micro_takes_type(kind, &quantized)
        {
            return Err(format!("LiteRT Micro has no {}-bit kernel for it", storage.bits()));
        }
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
        self.check_ranges(op).map(|()| scaling)
    }

    pub(super) fn check_ranges(&self, op: &Op) -> Result<(), String> {
        for value in self.calibrated(op) {
            let extreme = (self.range)(value).ok_or(UNREACHED)?.extreme;
            if extreme.is_nan() || extreme.abs() > MAX_MAGNITUDE {
                return Err(format!(
                    "its values reach {extreme:.1e}, beside which no scale can tell the others apart"
                ));
            }
        }
        Ok(())
    }
}
