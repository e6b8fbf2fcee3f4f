//! litert-torch writes quantization as two custom calls on floats, and puts the quantized type
//! into the first one's string.

use reknit_ir::{Attr, parse_type};

use crate::prelude::*;

pub const RULES: &[Rule] = rules![lower_quantize_calls];

/// `uniform_dequantize(uniform_quantize(x))` → `dequantize(quantize(x))`.
fn lower_quantize_calls(cx: &Cx<'_>, outer: Match<hlo::CustomCall>) -> Rewrite {
    guard!(outer.call_target_name == "odml_torch.uniform_dequantize" && outer.inputs.len() == 1);
    let is_quantize = |op: &Match<hlo::CustomCall>| {
        op.call_target_name == "odml_torch.uniform_quantize" && op.inputs.len() == 1
    };
    let inner = cx.def(outer.inputs[0]).ok().filter(is_quantize);
    let inner =
        inner.ok_or_else(|| blocked!("its operand does not come straight from a quantize call"))?;
    let input = inner.inputs[0];
    let qtype = inner.backend_config.as_ref().and_then(Attr::as_str).and_then(parse_type);
    let qtype =
        qtype.filter(|ty| ty.quantization().is_some() && ty.shape() == cx.ty(input).shape());
    let qtype = qtype.ok_or_else(|| {
        blocked!("the quantize call does not name a quantized type of its operand's shape")
    })?;
    let quantized = cx.quantize(input, qtype);
    replace(cx.build(tfl::Dequantize { input: quantized }, cx.ty(input)))
}
