//! `tfr.quant_rescale`, which is short for some calls.

use reknit_ir::{Attr, OpId, Symbol, Type, Value, arith, func, tfr};
use reknit_rewrite::{Builder, RuleName};
use reknit_tensor::DType;

use crate::{
    facts::Facts,
    walk::{Halt, Step, Walk},
};

/// `quant_rescale(x, scale, zp)` → calls that compute `round(x · scale) + zp` in floats.
pub(crate) const EXPAND: RuleName = RuleName("expand_quant_rescale");

impl Walk<'_, '_> {
    pub(crate) fn expand_rescale(&mut self, id: OpId) -> Step {
        let (body, uses) = (self.editor.body(), self.editor.uses());
        let tfr::QuantRescale { input, scale, zp } = body[id].view().ok_or(Halt::Skip)?;
        let after_zp = self.editor.attr(zp).and_then(|_| body.next(uses.def(zp)?));
        let after_zp = after_zp
            .ok_or_else(|| Halt::Blocked(EXPAND, "the zero point is not a constant".to_owned()))?;
        self.begin(EXPAND, id)?;
        let zp = self.editor.before(after_zp).build(tfr::ConstantTensor { value: zp }, tfr::TENSOR);
        let truncates =
            self.editor.before(id).build(func::Constant { value: Attr::Bool(false) }, arith::BOOL);
        let [floats, integers] = [DType::F32, DType::I32].map(|dtype| {
            self.editor
                .before(id)
                .build(tfr::Constant { value: Attr::Type(Type::Scalar(dtype.into())) }, tfr::ATTR)
        });
        let mut call = |callee: &str, arguments: &[Value]| {
            let call =
                tfr::Call { callee: Symbol::Named(callee.into()), arguments: arguments.into() };
            self.editor.before(id).build(call, tfr::TENSOR)
        };
        let input = call("tf__cast", &[input, floats, truncates]);
        let scaled = call("tf__mul", &[input, scale]);
        let rounded = call("tf__round", &[scaled]);
        let zp = call("tf__cast", &[zp, floats, truncates]);
        let shifted = call("tf__add", &[rounded, zp]);
        let result = call("tf__cast", &[shifted, integers, truncates]);
        self.editor.replace(id, &[result]);
        Ok(())
    }
}
