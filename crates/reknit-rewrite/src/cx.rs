//! What a rule sees: the body, read-only, and a draft of the ops that it would add.

use std::{cell::RefCell, ops::Range};

use reknit_ir::{
    Attr, BlockId, Body, Constant, DefUse, IntoOp, Op, OpId, OpKind, OpView, Traits, Type, Value,
    Values, are_compatible, check_fit, func, stablehlo, tf, tfl, verify_op,
};

use crate::{
    Attempt, Builder, Directive, Eagerness, Env, Legality, Miss, Options, Tuning, blocked, fold,
    guard, require,
};

/// An op of the body, seen as a `V`.
#[derive(Debug, Clone)]
pub struct Match<V> {
    pub id: OpId,
    /// Its first result.
    pub result: Value,
    pub view: V,
}

impl<V> std::ops::Deref for Match<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.view
    }
}

/// The ops that a rule has built. They reach the body only if the rule fires and needs them.
#[derive(Default)]
pub(crate) struct Draft {
    /// One entry for each result, whose id continues those of the body. An op with several lists
    /// them, and is followed by placeholders that use its first.
    pub(crate) ops: Vec<(Op, Type)>,
    /// The new regions, whose ids continue those of the body.
    pub(crate) blocks: Vec<DraftBlock>,
    /// Why the draft must not reach the body: see [`Cx::spoil`].
    pub(crate) fault: Option<String>,
}

/// A run of a draft's entries: placeholders for the arguments, the ops, and a terminator.
pub(crate) struct DraftBlock {
    pub(crate) arguments: Range<usize>,
    pub(crate) terminator: usize,
}

pub struct Cx<'a> {
    pub(crate) body: &'a Body,
    pub(crate) uses: &'a DefUse,
    pub(crate) env: &'a dyn Env,
    pub(crate) draft: RefCell<Draft>,
    pub(crate) is_verbatim: bool,
    pub(crate) legality: Legality,
}

impl<'a> Cx<'a> {
    pub fn body(&self) -> &'a Body {
        self.body
    }

    pub fn uses(&self) -> &'a DefUse {
        self.uses
    }

    /// The options of the pass that runs the rule.
    pub fn options(&self) -> &'a Options {
        self.env.options()
    }

    /// Asks the pass's [`Legality`] whether a rule may build an op like `op`, which lies in `body`.
    pub fn check_legality(&self, body: &Body, op: &Op) -> reknit_tensor::Result<()> {
        (self.legality.check)(body, op, self.options())
    }

    /// Blocks the rule, whatever it goes on to build. A formula thus needs no `?` after each op.
    pub fn spoil(&self, reason: String) {
        self.draft.borrow_mut().fault.get_or_insert(reason);
    }

    /// Blocks the rule if it has built an invalid op. A rule needs this only if its input has no
    /// verifier, and so may be anything that a damaged file holds.
    pub fn verify_draft(&self) -> Attempt<()> {
        let draft = self.draft.borrow();
        let mut entries = &draft.ops[..];
        while let Some((op, _)) = entries.first() {
            let (results, rest) = entries.split_at(op.results.len().max(1));
            entries = rest;
            if op.operands.is_empty() || !op.regions.is_empty() || op.kind.is(Traits::TERMINATOR) {
                continue;
            }
            // The op stands alone in a body, with only its constant operands defined.
            let mut body = Body::default();
            let block = body.add_block([]);
            let operands = op.operands.iter().map(|&operand| match self.constant(operand) {
                Ok(constant) => {
                    let ty = self.ty(operand);
                    let id = body.append(block, constant_op(op.kind, constant, &ty), [ty]);
                    body[id].results[0]
                }
                Err(_) => body.add_value(self.ty(operand)),
            });
            let alone = op.with_operands(operands);
            let id = body.append(block, alone, results.iter().map(|(_, ty)| ty.clone()));
            let verdict = verify_op(&body, &body[id]).and_then(|()| check_fit(&body, &body[id]));
            verdict.map_err(|error| blocked!("`{}` {error}", op.kind.name))?;
        }
        Ok(())
    }

    /// See [`Env::has_proven_kernel`].
    pub fn has_proven_kernel(&self, op: &Op) -> bool {
        self.env.has_proven_kernel(self.body, op)
    }

    /// How an op of the pass's input is to be quantized. One that a rule made has no directive.
    pub fn directive(&self, op: OpId) -> &'a Directive {
        self.env.directions().and_then(|it| it.ops.get(op.index())).unwrap_or(&Directive::Keep)
    }

    /// How the weights that are this value of the pass's input are to be rounded, if samples have told.
    pub fn tuning(&self, weights: Value) -> Option<&'a Tuning> {
        self.env.directions()?.tunings.get(&weights).map(|it| &**it)
    }

    pub fn op<V: OpView>(&self, id: OpId) -> Attempt<Match<V>> {
        let op = &self.body[id];
        let (view, &result) = op.view().zip(op.results.first()).ok_or(Miss::NoMatch)?;
        Ok(Match { id, result, view })
    }

    /// Matches the op of the body that defines `value`.
    pub fn def<V: OpView>(&self, value: Value) -> Attempt<Match<V>> {
        let is_built = value.index() >= self.body.value_count();
        self.op(if is_built { None } else { self.uses.def(value) }.ok_or(Miss::NoMatch)?)
    }

    /// The op that gives `value` as its only result, whether it is in the body or has just been built.
    pub fn maker(&self, value: Value) -> Option<Op> {
        let Some(built) = value.index().checked_sub(self.body.value_count()) else {
            return Some(self.body[self.uses.def(value)?].clone())
                .filter(|op| op.results.len() == 1);
        };
        let draft = self.draft.borrow();
        let (op, _) = &draft.ops[built];
        // The later results of an op have placeholders, which use its first.
        let first =
            op.operands.first().and_then(|it| it.index().checked_sub(self.body.value_count()));
        let is_later = first.is_some_and(|first| draft.ops[first].0.results.contains(&value));
        let is_other = is_later || op.results.len() > 1 || op.kind.is(Traits::TERMINATOR);
        if is_other { None } else { Some(op.clone()) }
    }

    /// The ops that use a value of the body, once for each use.
    pub fn users(&self, value: Value) -> &'a [OpId] {
        self.uses.users(value)
    }

    /// The users of `value`, for a rule that is tried at each of them and looks at all the others.
    /// Without a limit, that would take quadratic time.
    pub fn few_users(&self, value: Value) -> Attempt<&'a [OpId]> {
        const MAX_USERS: usize = 256;
        require!(self.users(value).len() <= MAX_USERS, "over {MAX_USERS} ops use the same value");
        Ok(self.users(value))
    }

    /// Whether just one op uses `value`, so that it goes when that op is replaced.
    pub fn has_one_user(&self, value: Value) -> bool {
        self.users(value).windows(2).all(|pair| pair[0] == pair[1])
    }

    /// Whether `value` is an input of the model, and so no NaN that the model itself made.
    pub fn is_input(&self, value: Value) -> bool {
        let is_argument = value.index() < self.body.value_count() && self.uses.def(value).is_none();
        is_argument && self.body.arguments(Body::ENTRY).contains(&value) && self.env.is_entry()
    }

    /// See [`Env::callee`].
    pub fn callee(&self, symbol: &reknit_ir::Symbol) -> Option<std::sync::Arc<Body>> {
        self.env.callee(symbol)
    }

    /// See [`Env::name`].
    pub fn function_name(&self, symbol: &reknit_ir::Symbol) -> reknit_ir::SmolStr {
        self.env.name(symbol)
    }

    /// Whether `value` is a result of `op`, or a copy of the constant `op` that would merge with it.
    pub(crate) fn is_result_of(&self, value: Value, op: &Op) -> bool {
        let Some(built) = value.index().checked_sub(self.body.value_count()) else {
            return op.results.contains(&value);
        };
        let (new, ty) = &self.draft.borrow().ops[built];
        op.operands.is_empty()
            && (new.kind, &new.attrs, ty) == (op.kind, &op.attrs, &self.body[op.results[0]])
    }

    /// Whether `values` have the types of `results`. A pending one takes any, and so does one of several
    /// that nothing uses.
    pub(crate) fn may_replace(&self, results: &[Value], values: &[Value]) -> bool {
        let is_spare = |result| results.len() > 1 && self.users(result).is_empty();
        let fits = |(&old, &new)| {
            self.ty(old) == self.ty(new) || self.ty(old).is_pending() || is_spare(old)
        };
        results.len() == values.len() && results.iter().zip(values).all(fits)
    }

    /// Builds a region, for an op that [`Builder::build_all`] builds later. That op may also take over
    /// regions of the matched op. If it is a builtin one, they then end in `tfl.yield`.
    pub fn build_region(
        &self,
        arguments: &[Type],
        results: impl FnOnce(&[Value]) -> Attempt<Values>,
    ) -> Attempt<BlockId> {
        let ending = |values| tfl::Yield { values }.into_op();
        let first = self.draft.borrow().ops.len();
        let values: Values =
            arguments.iter().map(|ty| self.add(ending(Values::new()), ty.clone())).collect();
        self.add(ending(results(&values)?), Type::None);
        let draft = &mut *self.draft.borrow_mut();
        let (arguments, terminator) = (first..first + values.len(), draft.ops.len() - 1);
        draft.blocks.push(DraftBlock { arguments, terminator });
        Ok(BlockId::new(self.body.block_count() + draft.blocks.len() - 1))
    }

    /// The constant that `op` computes, which is a lazy recipe unless it is small.
    pub fn fold(&self, op: &Op, ty: &Type, eagerness: Eagerness) -> Attempt<Value> {
        let constant = fold::fold(self, op, ty, eagerness)?;
        Ok(self.add(constant_op(op.kind, constant, ty), ty.clone()))
    }

    /// A constant of the type `ty`, which may leave sizes dynamic.
    pub fn build_constant_as(&self, constant: impl Into<Constant>, ty: &Type) -> Attempt<Value> {
        self.build_constant_for(func::Constant::KIND, constant, ty)
    }

    /// The same in the dialect that suits the op of this kind, which it stands for.
    pub fn build_constant_for(
        &self,
        kind: OpKind,
        constant: impl Into<Constant>,
        ty: &Type,
    ) -> Attempt<Value> {
        let constant = constant.into();
        guard!(ty.storage() == Some(constant.dtype()) && are_compatible(ty, &constant.ty()));
        Ok(self.add(constant_op(kind, constant, ty), ty.clone()))
    }

    fn add(&self, op: Op, ty: Type) -> Value {
        let ops = &mut self.draft.borrow_mut().ops;
        ops.push((Op { results: Values::new(), ..op }, ty));
        Value::new(self.body.value_count() + ops.len() - 1)
    }
}

impl Builder for Cx<'_> {
    fn is_verbatim(&self) -> bool {
        self.is_verbatim
    }

    fn ty(&self, value: Value) -> Type {
        match value.index().checked_sub(self.body.value_count()) {
            Some(built) => self.draft.borrow().ops[built].1.clone(),
            None => self.body[value].clone(),
        }
    }

    fn constant(&self, value: Value) -> Attempt<Constant> {
        let constant = match value.index().checked_sub(self.body.value_count()) {
            Some(built) => self.draft.borrow().ops[built].0.constant().cloned(),
            None => self.uses.def(value).and_then(|op| self.body[op].constant().cloned()),
        };
        constant.ok_or(Miss::NoMatch)
    }

    /// Builds an op with one result, or the constant that it folds to.
    fn build(&self, op: impl IntoOp, ty: Type) -> Value {
        let op = op.into_op();
        if self.is_verbatim || op.constant().is_some() {
            return self.add(op, ty);
        }
        self.fold(&op, &ty, Eagerness::Usual).unwrap_or_else(|_| self.add(op, ty))
    }

    fn build_all(&self, op: impl IntoOp, types: impl IntoIterator<Item = Type>) -> Values {
        let (op, first) = (op.into_op(), self.draft.borrow().ops.len());
        let mut results = Values::new();
        for ty in types {
            let entry = results.first().map_or(op.clone(), |&it| op.with_operands([it]));
            results.push(self.add(entry, ty));
        }
        self.draft.borrow_mut().ops[first].0.results = results.clone();
        results
    }
}

/// A constant op of the dialect that suits the op that was folded.
pub(crate) fn constant_op(folded: OpKind, value: Constant, ty: &Type) -> Op {
    let (is_plain, value) = (func::can_hold(&value, ty), Attr::Elements(value));
    if ty.quantization().is_some() {
        tfl::QConst { qtype: ty.clone(), value }.into_op()
    } else if ["stablehlo", "chlo"].contains(&folded.dialect()) {
        stablehlo::Constant { value }.into_op()
    } else if folded.dialect() == "tf" {
        tf::Const { value }.into_op()
    } else if is_plain {
        func::Constant { value }.into_op()
    } else {
        tfl::Const { value }.into_op()
    }
}
