//! All steps after lifting, in one: each marked call becomes one of a quantized function.

use reknit_ir::{Attr, Body, Header, OpId, Type, quant};
use reknit_passes::{cleanup::casts::RULES as CANCEL_CASTS, prelude::*};
use reknit_rewrite::{Action, MemberId, ModuleEditor, Pass, RuleName};

use super::{
    calls,
    function::{self, FloatInput, Signature},
    hybrid,
    library::{DEQUANTIZE, Library},
    options::{self, Method, Opset, PER_CHANNEL},
    scales, spots, storage, tidy,
};
use crate::{
    annotation,
    layer::{Layer, callee},
    lifting::{Names, is_lifted, quantized_name},
    noted,
};

/// The call of a lifted function → that of a quantized one, on integers and their scales.
pub(super) const REPLACE: RuleName = RuleName("call_quantized_function");

/// The rules that run between the steps.
const fn part(rules: &'static [&'static [Rule]]) -> Pass {
    Pass { action: Action::Rules(rules), folds: false, ..Pass::PLAIN }
}

pub(super) struct Quantizer<'m, 'a> {
    pub(super) module: &'m mut ModuleEditor<'a>,
    pub(super) library: Library,
    names: Names,
    float_input: FloatInput,
}

pub(super) fn quantize(module: &mut ModuleEditor<'_>) {
    if !options::check_all(module) {
        return;
    }
    let (method, opset) = (options::method(module.options), options::opset(module.options));
    let float_input = match (method, opset) {
        (Method::DynamicRange, Opset::Uniform) => FloatInput::Mix,
        (Method::DynamicRange, _) => FloatInput::Quantize,
        _ => FloatInput::DequantizeFilter,
    };
    let (library, names, members) = (Library::of(module), Names::new(module, 0), module.ids());
    let mut quantizer = Quantizer { module, library, names, float_input };
    for id in members {
        let member = &mut quantizer.module[id];
        let Some(first) = first_concern(member.body()).filter(|_| !is_lifted(&member.header))
        else {
            continue;
        };
        if (method, opset) == (Method::StaticRange, Opset::Uniform) {
            member.editor.fail(first, "`ptq` takes `target-opset=TF` or `XLA`".to_owned());
        } else if float_input != FloatInput::Mix
            && let Err(reknit_rewrite::Miss::Blocked(lack)) =
                quantizer.library.call(DEQUANTIZE, &[])
        {
            member.editor.fail(first, lack);
        } else if method == Method::StaticRange {
            quantizer.quantize_all(id);
        } else {
            quantizer.quantize_weights(id);
        }
        quantizer.module[id].run(&const { part(&[tidy::CONSTANTS]) });
    }
}

/// The first marked call or annotation.
fn first_concern(body: &Body) -> Option<OpId> {
    let is_annotation =
        |op: &Op| op.view::<quant::Cast>().is_some() || op.view::<quant::Statistics>().is_some();
    let mut ops = body.walk(Body::ENTRY).into_iter();
    ops.find(|&it| scales::is_marked_call(&body[it]) || is_annotation(&body[it]))
}

impl Quantizer<'_, '_> {
    fn quantize_all(&mut self, id: MemberId) {
        let member = &mut self.module[id];
        scales::annotate(&mut member.editor, member.env, true);
        member.run(&const { part(&[annotation::MERGING]) });
        calls::quantize(&mut member.editor, member.env, false);
        member.run(&const { part(&[CANCEL_CASTS, annotation::DROPPING]) });
        storage::lower(self, id);
    }

    fn quantize_weights(&mut self, member: MemberId) {
        for id in scales::marked_calls(&self.module[member].editor).into_iter().rev() {
            if self.module[member].editor.allows(REPLACE) {
                let outcome = self.quantize_filter(member, id);
                noted(&mut self.module[member].editor, REPLACE, id, outcome);
            }
        }
    }

    fn quantize_filter(&mut self, member: MemberId, id: OpId) -> Attempt<()> {
        let (editor, env) = (&self.module[member].editor, self.module[member].env);
        let (body, call) = (editor.body(), editor.body()[id].clone());
        let (layer, weights) = scales::weights(editor, env, &call)?;
        let by_channel = scales::by_channel(layer.op(), weights.shape());
        let axis =
            by_channel.as_ref().filter(|_| env.options().flag(&PER_CHANNEL)).map(|it| it.len() - 1);
        let arranged = weights.reshape(by_channel.as_deref().unwrap_or(weights.shape()))?;
        let grid = scales::symmetric_grid(&arranged, axis)?;
        let stored = grid.quantize(&arranged).ok_or(NoMatch)?;
        let (value, ty) = if self.float_input == FloatInput::Mix {
            hybrid::constant(&stored)
        } else {
            let ty = Type::tensor(weights.shape(), stored.dtype());
            (Attr::Elements(stored.reshape(weights.shape())?.into()), ty)
        };
        let plain = |&value: &Value| (body[value].clone(), None);
        let result = plain(call.results.first().ok_or(NoMatch)?);
        let mut signature =
            Signature { operands: call.operands.iter().map(plain).collect(), result };
        signature.operands[layer.filter] = (ty.clone(), Some(grid));
        let new = self.replace_call(member, id, &layer, &signature)?;
        let editor = &mut self.module[member].editor;
        let filter = editor.before(new).build(tf::Const { value }, ty);
        editor.set_operand(new, layer.filter, filter);
        Ok(())
    }

    /// Takes the step [`REPLACE`], and gives the new call.
    pub(super) fn replace_call(
        &mut self,
        member: MemberId,
        id: OpId,
        layer: &Layer,
        signature: &Signature,
    ) -> Attempt<OpId> {
        let call = self.module[member].body()[id].clone();
        let how = (&self.library, self.float_input);
        let mut function = function::quantized(layer, signature, how, Header::default(), id)?;
        let lifted = self.module[member].env.name(&callee(&call).ok_or(NoMatch)?);
        let numbered = lifted.rsplit_once('_').filter(|it| it.1.parse::<usize>().is_ok());
        let stem = quantized_name(numbered.map_or(&lifted, |it| it.0));
        function.header = Header::private(self.names.fresh(&stem));
        let symbol = self.module.outline(member, function);

        let editor = &mut self.module[member].editor;
        editor.begin(REPLACE, [id]);
        let mut operands = call.operands;
        operands.extend(signature.parameters().map(|it| editor.before(id).tf_constant(it)));
        Ok(editor.replace_op_as(
            id,
            spots::call(operands, symbol),
            vec![signature.result.0.clone()],
        ))
    }
}
