//! The ops between floats and quantized values: finding them, and inserting them.

use reknit_ir::{Attr, Body, Constant, Op, OpId, OpKind, Type, Value};
use reknit_rewrite::{Builder, Editor, Env, RuleName};
use reknit_tensor::{DType, Tensor};

use super::{Grid, PROPAGATE, is_quantized};

/// A `quantize` to unsigned integers that is only dequantized → one to signed integers.
pub const MAKE_SIGNED: RuleName = RuleName("make_signed");

#[derive(Debug, Clone, Copy)]
pub struct Casts {
    pub quantize: OpKind,
    pub dequantize: OpKind,
    /// The attribute by which later passes tell an inserted `quantize` from the model's own.
    pub mark: Option<&'static str>,
}

impl Casts {
    pub const fn unmarked(self) -> Casts {
        Casts { mark: None, ..self }
    }

    /// The quantized value of which `value` is the floats.
    pub fn source(self, editor: &Editor<'_>, value: Value) -> Option<Value> {
        let op = &editor.body()[editor.uses().def(value)?];
        let input = *op.operands.first()?;
        (op.kind == self.dequantize && is_quantized(&editor.body()[input])).then_some(input)
    }

    /// The op that quantizes `value`, if nothing else uses it.
    pub fn sole_quantize(self, editor: &Editor<'_>, value: Value) -> Option<OpId> {
        let (&[user], body) = (editor.uses().users(value), editor.body()) else { return None };
        (body[user].kind == self.quantize && is_float(&body[value])).then_some(user)
    }

    /// Inserts a cast of floats or quantized values to `ty` before `anchor`.
    pub fn quantize(self, editor: &mut Editor<'_>, anchor: OpId, value: Value, ty: Type) -> Value {
        let qtype = self.quantize.has_attr("qtype").then(|| ("qtype", Attr::Type(ty.clone())));
        let attrs = qtype.into_iter().chain(self.mark.map(|mark| (mark, Attr::Unit)));
        let attrs = attrs.map(|(name, attr)| (name.into(), attr)).collect();
        editor.before(anchor).build(Op::new(self.quantize, [value], attrs), ty)
    }

    pub fn dequantize(
        self,
        editor: &mut Editor<'_>,
        anchor: OpId,
        value: Value,
        ty: Type,
    ) -> Value {
        editor.before(anchor).build_plain(self.dequantize, &[value], ty)
    }

    /// Rounds `value` to `grid` before `anchor`, for `uses`, and gives the quantized value.
    pub fn round(
        self,
        editor: &mut Editor<'_>,
        rule: RuleName,
        (value, grid): (Value, &Grid),
        anchor: OpId,
        uses: &[(OpId, usize)],
    ) -> Option<Value> {
        let floats = Some(editor.body()[value].clone()).filter(is_float)?;
        let ty = grid.on(&floats)?;
        editor.try_begin(rule, [editor.uses().def(value).unwrap_or(anchor)]).then_some(())?;
        let quantized = self.quantize(editor, anchor, value, ty);
        let rounded = self.dequantize(editor, anchor, quantized, floats);
        uses.iter().for_each(|&(user, at)| editor.set_operand(user, at, rounded));
        Some(quantized)
    }

    /// Puts a pair of casts right after `value`, for all its users.
    pub fn annotate(
        self,
        editor: &mut Editor<'_>,
        rule: RuleName,
        value: Value,
        grid: &Grid,
    ) -> Option<Value> {
        let (anchor, uses) = (after(editor, value)?, editor.operand_uses(value));
        self.round(editor, rule, (value, grid), anchor, &uses)
    }

    /// Takes the step [`MAKE_SIGNED`] at a `quantize`.
    pub fn make_signed(self, editor: &mut Editor<'_>, id: OpId) -> Option<()> {
        let (body, result) = (editor.body(), editor.body()[id].results[0]);
        let grid = Grid::of(&body[result]).filter(|it| !it.is_signed)?;
        let ty = grid.with_sign(true).on(&body[result])?;
        let is_cast = |&user: &OpId| [self.quantize, self.dequantize].contains(&body[user].kind);
        (editor.uses().users(result).iter().all(is_cast) && editor.try_begin(MAKE_SIGNED, [id]))
            .then_some(())?;
        if self.quantize.has_attr("qtype") {
            editor.set_attrs(id, editor.body()[id].attrs.with("qtype", Attr::Type(ty.clone())));
        }
        editor.retype(result, ty);
        Some(())
    }

    /// Returns the rounded copy of a result that has one, so that its op has no other user than the
    /// `quantize`. No later op adds to that error.
    pub fn return_rounded(self, editor: &mut Editor<'_>) -> Option<()> {
        let end = editor.body().terminator(Body::ENTRY)?;
        for (at, value) in editor.body()[end].operands.clone().into_iter().enumerate() {
            let (body, uses) = (editor.body(), editor.uses());
            let users = |value: Value, kind| {
                let users = uses.users(value).iter().filter(move |&&it| body[it].kind == kind);
                users
                    .filter(|&&it| body.block_of(it) == Some(Body::ENTRY))
                    .map(|&it| body[it].results[0])
            };
            let copies =
                users(value, self.quantize).filter_map(|it| users(it, self.dequantize).next());
            if let [rounded] = copies.collect::<Vec<_>>()[..]
                && body[rounded] == body[value]
                && editor.try_begin(PROPAGATE, [end])
            {
                editor.set_operand(end, at, rounded);
            }
        }
        Some(())
    }
}

/// What an op becomes when it takes in the annotations around it.
pub struct Absorption {
    pub operands: Vec<Value>,
    /// The results that become quantized, each with its type.
    pub results: Vec<(Value, Type)>,
    /// The ops that quantized them.
    pub quantizes: Vec<OpId>,
}

impl Absorption {
    pub fn apply(self, editor: &mut Editor<'_>, id: OpId) {
        for (at, operand) in self.operands.into_iter().enumerate() {
            editor.set_operand(id, at, operand);
        }
        self.results.into_iter().for_each(|(result, ty)| editor.retype(result, ty));
        for quantize in self.quantizes {
            editor.replace(quantize, &[editor.body()[quantize].operands[0]]);
        }
    }
}

/// The first op that could use `value`.
pub fn after(editor: &Editor<'_>, value: Value) -> Option<OpId> {
    let body = editor.body();
    if let Some(def) = editor.uses().def(value) {
        return body.next(def);
    }
    let mut blocks = (0..body.block_count()).map(reknit_ir::BlockId::new);
    body.ops(blocks.find(|&it| body.arguments(it).contains(&value)).unwrap_or(Body::ENTRY)).next()
}

pub fn is_float(ty: &Type) -> bool {
    matches!(ty, Type::Tensor(_)) && ty.dtype().is_some_and(DType::is_float)
}

/// The content of `value`, if it is a constant of floats.
pub fn floats(editor: &Editor<'_>, env: &dyn Env, value: Value) -> Option<Tensor> {
    let constant = editor.constant(value)?;
    is_float(&editor.body()[value]).then(|| values(env, constant))?
}

pub fn values(env: &dyn Env, constant: &Constant) -> Option<Tensor> {
    constant.literal().cloned().or_else(|| env.value(constant))
}
