//! The rounding that quantization-aware training leaves in a model, on exactly its own steps.

use reknit_ir::{Attr, AttrCodec, IntoOp, QuantType};
use reknit_rewrite::Eagerness;
use reknit_tensor::Tensor;

use super::build::retyped;
use crate::{
    prelude::*,
    shared::{expr::Expr, quantized::signed_bytes},
};

pub(super) const RULES: &[Rule] =
    rules![legalize_fake_quant, expand_fake_quant, desugar_quantize_and_dequantize];

reknit_ir::families! {
    /// An op that rounds to even steps, one of which is zero.
    FakeQuant = |kind| tf::FAKE_QUANTS.contains(&kind);
    /// An op that rounds to steps that lie evenly around zero, or start there.
    Centred = |kind| kind == tf::QuantizeAndDequantizeV2::KIND || kind == tf::QuantizeAndDequantizeV4::KIND;
}

impl FakeQuant {
    /// The least and the greatest value, as `f32` tensors.
    pub fn range(&self, cx: &Cx<'_>) -> [Value; 2] {
        [(1, "min"), (2, "max")].map(|(at, name)| {
            match self.setting(name).as_ref().and_then(f32::decode) {
                Some(end) => cx.build_constant(Tensor::splat(DType::F32, &[], end.into())),
                None => self.operands[at],
            }
        })
    }

    pub fn bits(&self) -> Attempt<u32> {
        let bits = self.setting("num_bits").and_then(|it| it.to_int()).unwrap_or(0);
        require!((2..=16).contains(&bits), "`num_bits` must be from 2 to 16");
        Ok(bits as u32)
    }

    /// Whether the lowest step is left out.
    pub fn is_narrow(&self) -> bool {
        self.setting("narrow_range") == Some(Attr::Bool(true))
    }
}

/// The steps are `scale · (n − zero)`, for `n` from `first` to `last`.
struct Steps<'a> {
    scale: Expr<'a>,
    zero: Expr<'a>,
    first: f64,
    last: f64,
}

impl<'a> Steps<'a> {
    /// As TensorFlow's kernel finds them. For ranges that are weights, they are recipes.
    fn of(cx: &'a Cx<'a>, op: &FakeQuant) -> Attempt<Steps<'a>> {
        let [min, max] = op.range(cx).map(|it| Expr::new(cx, it));
        guard!(
            [op.operands[0], min.value, max.value]
                .iter()
                .all(|&it| cx.ty(it).dtype() == Some(DType::F32))
        );
        guard!(cx.sizes(min.value)? == cx.sizes(max.value)?);
        guard!(
            cx.rank(min.value)?
                == usize::from(op.kind == tf::FakeQuantWithMinMaxVarsPerChannel::KIND)
        );
        let (first, last) = (f64::from(op.is_narrow()), f64::from((1u32 << op.bits()?) - 1));
        let scale = (max - min) / (last - first);
        let zero = ((first - min / scale).max(first).min(last) + 0.5).floor();
        Ok(Steps { scale, zero, first, last })
    }
}

/// `FakeQuantWithMinMax…(x)` → `dequantize(quantize(x))`, in signed bytes.
fn legalize_fake_quant(cx: &Cx<'_>, op: Match<FakeQuant>) -> Rewrite {
    let (Steps { scale, zero, first, last }, mut input) = (Steps::of(cx, &op)?, op.operands[0]);
    let (is_weight, channels) = (cx.constant(input).is_ok(), count(&cx.shape(scale.value)?));
    require!(op.bits()? <= 8, "it has more than 8 bits");
    require!(
        cx.holds(scale.gt(0.0).value, Property::NonZero) && cx.holds(scale.value, Property::Finite),
        "its range is empty, or not a constant"
    );
    require!(channels == 1 || is_weight, "LiteRT's activations have no scale for each channel");

    let middle = (last + 1.0) / 2.0;
    let bytes = signed_bytes(scale, zero - middle, cx.rank(input).unwrap_or(0).saturating_sub(1))?;
    let mut range = ((first - middle) as i64, (last - middle) as i64);
    // The kernel keeps only to the range of a byte.
    if !is_weight && range != QuantType::full_range(DType::I8) {
        input = scale.with(input).max((first - zero) * scale).min((last - zero) * scale).value;
        range = QuantType::full_range(DType::I8);
    }
    let qtype = cx.ty(input).with_element(QuantType { range, ..bytes });
    let quantize = tfl::Quantize { input, qtype: qtype.clone() }.into_op();
    let input = match is_weight {
        true => cx.fold(&quantize, &qtype, Eagerness::Insistent)?,
        false => cx.build(quantize, qtype),
    };
    replace(cx.build(tfl::Dequantize { input }, cx.ty(op.result)))
}

/// Any other `FakeQuantWithMinMax…` → its rounding, in floats.
fn expand_fake_quant(cx: &Cx<'_>, op: Match<FakeQuant>) -> Rewrite {
    let Steps { scale, zero, first, last } = Steps::of(cx, &op)?;
    let steps =
        (scale.with(op.operands[0]) / scale + 0.5).floor().max(first - zero).min(last - zero);
    // An empty range has only zero in it.
    replace(retyped(cx, scale.ne(0.0).select(steps * scale, 0.0).value, cx.ty(op.result))?)
}

/// `QuantizeAndDequantizeV4` and `…V2` → a `FakeQuantWithMinMaxVars` with the same steps.
fn desugar_quantize_and_dequantize(cx: &Cx<'_>, op: Match<Centred>) -> Rewrite {
    let view = Op { kind: tf::QuantizeAndDequantizeV4::KIND, ..op.view.0.clone() }.view();
    let tf::QuantizeAndDequantizeV4 {
        input,
        min,
        max,
        signed_input,
        num_bits,
        range_given,
        narrow_range,
        axis,
        ..
    } = view.ok_or(NoMatch)?;
    require!(axis == -1, "it has a range for each index along an axis");
    guard!((2..=16).contains(&num_bits) && cx.dtype(input)? == DType::F32);
    let end = |given, kind| match range_given {
        true => Attempt::Ok(Expr::new(cx, given)),
        false => Ok(Expr::new(
            cx,
            cx.reduce(kind, input, &shape::other_axes(cx.rank(input)?, &[]), false)?,
        )),
    };
    let (count, narrow_range) = (f64::from(1u32 << num_bits), narrow_range && signed_input);
    let first = if signed_input { f64::from(narrow_range) - count / 2.0 } else { 0.0 };
    let last = if signed_input { count / 2.0 } else { count } - 1.0;
    let mut scale = (end(max, tfl::ReduceMax::KIND)? / last).max(0.0);
    if signed_input {
        scale = scale.max(end(min, tfl::ReduceMin::KIND)? / first);
    }
    let (min, max) = ((scale * first).value, (scale * last).value);
    replace(cx.build(
        tf::FakeQuantWithMinMaxVars { input, min, max, num_bits, narrow_range },
        cx.ty(op.result),
    ))
}
