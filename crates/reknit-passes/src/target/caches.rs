//! Attention to just the filled part of a cache, of which a chat mostly uses little.
//!
//! XNNPACK copies the right side of a batched product at each call, so a whole cache costs as much as all the
//! weights. A row that the mask hides wholly, as one of padding, gets other values than before. Only a
//! language model's signatures promise that those are never read.

use reknit_ir::{Traits, Values};
use reknit_tensor::Tensor;

use crate::{
    prelude::*,
    shared::expr::{Expr, Size},
};

pub(super) const RULES: &[Rule] = rules![attend_to_filled_part];

/// The part grows by so many positions at a time, since the interpreter plans its memory anew for each size.
const STEP: usize = 64;
/// No score makes up for a mask of this or less.
const HIDDEN: f64 = -1e20;

/// `softmax(q · keys + mask) · values` → the same on the positions up to the last that `mask` lets through.
fn attend_to_filled_part(cx: &Cx<'_>, product: Match<tfl::BatchMatmul>) -> Rewrite {
    let shares = cx.def::<tfl::Reshape>(product.x).map_or(product.x, |it| it.input);
    let sum = cx.def::<tfl::Add>(cx.def::<tfl::Softmax>(shares)?.input)?;
    let (mask, length) = (sum.rhs, *cx.shape(shares).or(Err(NoMatch))?.last().ok_or(NoMatch)?);
    guard!(cx.dtype(mask)? == DType::F32 && cx.constant(mask).is_err() && !product.adj_x);
    guard!(length > STEP && cx.shape(mask)?.last() == Some(&length));
    guard!(sum.fused_activation_function == Activation::None);
    let part = Part { cx, length, mask, filled: filled(Expr::new(cx, mask), length) };
    let axis = cx.rank(product.y)? - if product.adj_y { 1 } else { 2 };
    let (x, y) = (part.of_scores(product.x)?, part.cut(product.y, axis)?);
    replace(cx.build(tfl::BatchMatmul { x, y, ..product.view }, cx.ty(product.result)))
}

/// The end of the last step in which `mask` lets anything through.
fn filled(mask: Expr<'_>, length: usize) -> Size<'_> {
    let ends = (1..=length).map(|it| it.next_multiple_of(STEP).min(length) as f32);
    let ends = mask.with(mask.cx().build_constant(Tensor::from_f32s(&[length], ends.collect())));
    let greatest = mask.reshape([count(&mask.sizes()) / length, length]).reduce(
        tfl::ReduceMax::KIND,
        &[0],
        false,
    );
    let seen = greatest.gt(HIDDEN).select(ends, STEP as f64);
    Size::of_element(seen.reduce(tfl::ReduceMax::KIND, &[0], true).cast(DType::I32))
}

struct Part<'a> {
    cx: &'a Cx<'a>,
    /// That of the whole cache.
    length: usize,
    mask: Value,
    filled: Size<'a>,
}

impl Part<'_> {
    fn cut(&self, value: Value, axis: usize) -> Attempt<Value> {
        guard!(self.cx.shape(value)?[axis] == self.length);
        Ok(Expr::new(self.cx, value).narrow(axis, 0, self.filled).value)
    }

    /// The filled part of `value`, whose last axis runs along the cache, from that of the keys.
    fn of_scores(&self, value: Value) -> Attempt<Value> {
        let (cx, mut sizes) = (self.cx, self.cx.shape(value)?);
        guard!(sizes.pop() == Some(self.length));
        if value == self.mask {
            return self.cut(value, sizes.len());
        }
        cx.require_one_user(value)?;
        sizes.push(shape::DYNAMIC);
        let (op, ty) = (cx.def::<Op>(value)?, cx.ty(value).with_shape(&sizes));
        if let Some(product) = op.view::<tfl::BatchMatmul>() {
            let y = self.cut(product.y, cx.rank(product.y)? - if product.adj_y { 2 } else { 1 })?;
            return Ok(cx.build(tfl::BatchMatmul { y, ..product }, ty));
        }
        if let Some(reshape) = op.view::<tfl::Reshape>() {
            let shape = cx.i32s(
                &[sizes.len()],
                sizes.iter().map(|&it| if it == shape::DYNAMIC { -1 } else { it as i64 }),
            );
            return Ok(cx.build(tfl::Reshape { input: self.of_scores(reshape.input)?, shape }, ty));
        }
        guard!(op.kind == tfl::Softmax::KIND || op.kind.is(Traits::ELEMENTWISE));
        let operand =
            |&it: &Value| if count(&cx.shape(it)?) == 1 { Ok(it) } else { self.of_scores(it) };
        let operands: Values = op.operands.iter().map(operand).collect::<Attempt<_>>()?;
        Ok(cx.build(op.with_operands(operands), ty))
    }
}
