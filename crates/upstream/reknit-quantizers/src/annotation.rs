//! Puts a `qcast` and a `dcast` after each value whose scale is known, and leaves all ops in floats.

use reknit_ir::{
    Attr, Body, OpId,
    quant::{TfDequantizeCast, TfQuantizeCast},
};
use reknit_litert::propagation::{
    Casts, Demands, Format, MAKE_SIGNED, PROPAGATE, Propagation, Sharing, is_float, statistics,
};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env, RuleName};
use rustc_hash::FxHashMap;

use crate::lifting::is_lifted;

/// Marks a `qcast` that a pass has inserted, and that the model was not trained with.
const VOLATILE: &str = "volatile";

pub(crate) const CASTS: Casts = Casts {
    quantize: TfQuantizeCast::KIND,
    dequantize: TfDequantizeCast::KIND,
    mark: Some(VOLATILE),
};

pub(crate) const STEPS: &[RuleName] =
    &[statistics::DROP, statistics::ANNOTATE, MAKE_SIGNED, PROPAGATE];

pub(crate) const MERGING: &[Rule] = rules![round_once];
pub(crate) const DROPPING: &[Rule] = rules![drop_unused_annotation];

/// Whether an op only moves, picks or averages values, so that all its floats can have one scale.
pub(crate) type KeepsScale = fn(&Body, &Op) -> bool;

pub(crate) struct Annotator<'a> {
    pub(crate) keeps_scale: KeepsScale,
    /// What a call demands, if it is one that counts.
    pub(crate) of_call: &'a dyn Fn(&Body, &Op) -> Option<Demands>,
    pub(crate) activation_bits: u32,
    /// Whether calibration has left a range at each value that needs one.
    pub(crate) is_calibrated: bool,
}

impl Annotator<'_> {
    pub(crate) fn run(&self, editor: &mut Editor<'_>, env: &dyn Env) {
        // Its call stands for all that a lifted function does.
        if env.header().is_some_and(is_lifted) {
            return;
        }
        let (body, ops) = (editor.body(), editor.body().walk(Body::ENTRY));
        let of_call = |op: &Op| Some((*op.results.first()?, (self.of_call)(body, op)?));
        let calls: FxHashMap<Value, Demands> =
            ops.iter().filter_map(|&it| of_call(&body[it])).collect();
        let demands = &|body: &Body, op: &Op| match (self.keeps_scale)(body, op) {
            true => Some(Demands { sharing: Sharing::Always, ..Demands::default() }),
            false => calls.get(op.results.first()?).cloned(),
        };
        let own: Vec<OpId> =
            ops.into_iter().filter(|&it| body[it].kind == CASTS.quantize).collect();
        let weights = (self.is_calibrated || !own.is_empty()).then_some(Format::signed(8));
        if self.is_calibrated {
            statistics::drop_redundant(editor, CASTS, demands);
        }
        for op in own {
            CASTS.make_signed(editor, op);
        }
        statistics::annotate(editor, env, CASTS, Format::signed(self.activation_bits));
        CASTS.return_rounded(editor);
        Propagation { casts: CASTS, demands, weights, has_f32_scales: false }.run(editor, env);
    }
}

/// The floats that an inserted `qcast` has rounded to give `value`.
fn before_rounding(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    let cast = cx.def::<TfQuantizeCast>(value)?;
    guard!(is_float(&cx.ty(cast.input)));
    let is_inserted = cx.body()[cast.id].attrs.get(VOLATILE).is_some();
    require!(is_inserted, "the rounding is the model's own");
    Ok(cast.input)
}

/// `qcast(qcast(x))` → `qcast(x)`, if a pass has inserted the first.
fn round_once(cx: &Cx<'_>, outer: Match<TfQuantizeCast>) -> Rewrite {
    let direct = cx.body()[outer.id].with_operand(0, before_rounding(cx, outer.input)?);
    replace(cx.build(direct.with_attr(VOLATILE, Attr::Unit), cx.ty(outer.result)))
}

/// `dcast(qcast(x))` → `x`, if a pass has inserted the pair and no op has taken it in.
fn drop_unused_annotation(cx: &Cx<'_>, cast: Match<TfDequantizeCast>) -> Rewrite {
    replace(before_rounding(cx, cast.input)?)
}
