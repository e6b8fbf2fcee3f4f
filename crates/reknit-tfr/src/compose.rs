//! From an op to a call of its definition, and from that call to the definition's ops.

use reknit_ir::{
    Attr, Attrs, Body, IntoOp, Op, OpId, SmolStr, Symbol, Traits, Type, Value, Values, arith,
    tfr::{self, Definition, Parameter, Sort},
};
use reknit_rewrite::{Builder, RuleName};

use crate::{
    calls::{self, Argument},
    facts::{Facts, constant_op},
    walk::{Goal, Halt, Step, Walk},
};

/// An op that has a definition → a `tfr.call` of that, on its operands and attributes.
pub(crate) const DECOMPOSE: RuleName = RuleName("call_definition");
/// A `tfr.call` of a definition that has a body → the ops of that.
pub(crate) const INLINE: RuleName = RuleName("inline_definition");

/// The linker finds calls that go round in a circle, but not ops that do.
const MAX_DEPTH: usize = 100;

impl Walk<'_, '_> {
    pub(crate) fn decompose(&mut self, id: OpId) -> Step {
        let definition = self.composition_of(self.editor.body()[id].kind).ok_or(Halt::Skip)?;
        let (op, name) = (self.editor.body()[id].clone(), &definition.header.name);
        let attrs = op.attrs.flattened();
        self.check_decomposable(&op, &attrs, &definition)?;
        let share = |types: Vec<Type>, count: usize, side: &str| {
            lengths(&types, count, &attrs).ok_or_else(|| {
                format!("it has {count} {side}, but `@{name}` is `{}`", calls::spelt(&definition))
            })
        };
        let inputs = share(definition.header.argument_types(), op.operands.len(), "operands")?;
        let outputs = share(definition.header.result_types(), op.results.len(), "results")?;
        self.begin(DECOMPOSE, id)?;

        let (mut arguments, mut operands) = (Values::new(), op.operands.iter());
        for (parameter, length) in definition.parameters().zip(inputs) {
            let cast =
                |&input: &Value| self.editor.before(id).build(tfr::Cast { input }, tfr::TENSOR);
            let items: Values = operands.by_ref().take(length).map(cast).collect();
            arguments.push(match Sort::of(parameter.ty) {
                Sort::Tensor => items[0],
                Sort::List => self.editor.before(id).build(tfr::BuildList { items }, tfr::LIST),
                _ => {
                    let attr = self.attribute(&op, &attrs, &parameter).ok_or_else(|| {
                        format!(
                            "it lacks `{}`, for which `@{name}` has no `tfr.default`",
                            parameter.name
                        )
                    })?;
                    self.constant(id, &attr, &parameter)?
                }
            });
        }
        let mut call = tfr::Call { arguments, callee: Symbol::Named(name.clone()) }.into_op();
        call.attrs = call.attrs.iter().cloned().chain(calls::hints(&attrs)).collect();
        let call = self.editor.insert(id, call, definition.header.result_types());

        let mut tensors = Values::new();
        for (result, length) in self.editor.body()[call].results.clone().into_iter().zip(outputs) {
            if Sort::of(&self.editor.body()[result]) == Sort::Tensor {
                tensors.push(result);
                continue;
            }
            for at in (0..length as i64).filter_map(|it| arith::integer_attr(it, &arith::INDEX)) {
                let (index, ty) = constant_op(at, &arith::INDEX);
                let index = self.editor.before(id).build(index, ty);
                let element = tfr::GetElement { list: result, index }.into_op();
                let element = self.editor.insert(id, element, [tfr::TENSOR]);
                self.result_lists.insert(element, (name.clone(), length));
                tensors.push(self.editor.body()[element].results[0]);
            }
        }
        let types = self.editor.body().types(&op.results);
        let cast = |(input, ty)| self.editor.before(id).build(tfr::Cast { input }, ty);
        let results: Values = tensors.into_iter().zip(types).map(cast).collect();
        self.editor.replace(id, &results);
        Ok(())
    }

    /// If `id` takes a result of an op from a list, checks that the list holds just those results.
    pub(crate) fn check_result_list(&self, id: OpId) -> Result<(), String> {
        let Some((name, length)) = self.result_lists.get(&id) else { return Ok(()) };
        match self.editor.items(self.editor.body()[id].operands[0]) {
            Some(items) if items.len() != *length => Err(format!(
                "it takes {length} results from a list, but `@{name}` gives {}",
                items.len()
            )),
            _ => Ok(()),
        }
    }

    /// A definition that overlooked an attribute would compute another function than the op.
    fn check_decomposable(
        &self,
        op: &Op,
        attrs: &Attrs,
        definition: &Definition,
    ) -> Result<(), String> {
        let name = &definition.header.name;
        let types = self.editor.body().types(&[&op.operands[..], &op.results].concat());
        if !op.regions.is_empty() || types.iter().any(|it| Sort::of(it) != Sort::Builtin) {
            return Err(format!("`@{name}` can define only an op on tensors, without regions"));
        }
        if self.goal == Goal::Apply && types.iter().any(|it| it.quantization().is_some()) {
            return Err("a build takes no quantized tensors through a definition".to_owned());
        }
        let signature = self.signature(name).filter(|_| self.goal != Goal::Apply);
        let is_known = |(key, attr): &&(SmolStr, Attr)| match attr {
            _ if calls::is_hint(key) || definition.names(key) => true,
            Attr::Type(ty) if types.iter().any(|it| it.element() == ty.element()) => true,
            _ => signature.as_ref().is_some_and(|it| it.names(key)),
        };
        attrs.iter().find(|it| !is_known(it)).map_or(Ok(()), |(key, _)| {
            Err(format!(
                "Denied unregistered attribute was found: {key}; `@{name}` must take it as a parameter, or list it in its `attributes`"
            ))
        })
    }

    /// TensorFlow leaves `out_type` out, since the result tells it.
    fn attribute(&self, op: &Op, attrs: &Attrs, parameter: &Parameter<'_>) -> Option<Attr> {
        let of_result = || {
            let result = op.results.first().filter(|_| parameter.name == "out_type")?;
            Some(Attr::Type(Type::Scalar(self.editor.body()[*result].element()?.clone())))
        };
        let given = attrs.get(parameter.name).cloned().or_else(|| op.setting(parameter.name));
        given.or_else(of_result).or_else(|| parameter.default.cloned())
    }

    fn constant(&mut self, anchor: OpId, attr: &Attr, parameter: &Parameter<'_>) -> Step<Value> {
        let (op, ty) = constant_op(calls::fitted(attr, parameter)?, parameter.ty);
        Ok(self.editor.before(anchor).build(op, ty))
    }

    pub(crate) fn inline(&mut self, id: OpId) -> Step {
        let call = self.editor.body()[id].clone();
        let definition =
            calls::callee(&call).and_then(|it| self.composition(&it)).ok_or(Halt::Skip)?;
        let name = &definition.header.name;
        if self.trail(id).depth >= MAX_DEPTH {
            return Err(format!("`@{name}` is reached through {MAX_DEPTH} definitions, so they use each other without end").into());
        }
        // An attribute may come in another type than its parameter has, which a constant can be given.
        let fit = |(argument, parameter): (Argument, Parameter<'_>)| match argument {
            Argument::Given(value)
                if Sort::of(parameter.ty) == Sort::Attribute
                    && self.editor.body()[value] != *parameter.ty =>
            {
                let unknown = || {
                    format!("`{}` is neither an `{}` nor a constant", parameter.name, parameter.ty)
                };
                let attr =
                    self.editor.attr(value).ok_or_else(|| Halt::Blocked(INLINE, unknown()))?;
                Ok(Argument::Attribute(attr.clone()))
            }
            argument => Ok(argument),
        };
        let arguments = calls::arguments(self.editor.body(), &call, &definition)?;
        let arguments: Vec<_> =
            arguments.into_iter().zip(definition.parameters()).map(fit).collect::<Step<_>>()?;
        self.begin(INLINE, id)?;
        let value = |(argument, parameter)| match argument {
            Argument::Given(value) => Ok(value),
            Argument::Attribute(attr) => self.constant(id, &attr, &parameter),
        };
        let arguments: Values =
            arguments.into_iter().zip(definition.parameters()).map(value).collect::<Step<_>>()?;
        let first = self.editor.body().op_count();
        let results = self.splice((Some(&definition), Body::ENTRY), &arguments, id);
        (first..self.editor.body().op_count())
            .for_each(|op| self.pass_hints_on(&call, OpId::new(op)));
        self.editor.replace(id, &results);
        Ok(())
    }

    fn pass_hints_on(&mut self, call: &Op, to: OpId) {
        let Op { kind, attrs, .. } = &self.editor.body()[to];
        if *kind == tfr::Call::KIND || kind.dialect() == "tf" && !kind.is(Traits::CONSTANT) {
            let hints = calls::hints(&call.attrs).filter(|(name, _)| attrs.get(name).is_none());
            self.editor.set_attrs(to, attrs.iter().cloned().chain(hints).collect());
        }
    }
}

/// How many of `count` tensors each of `types` stands for. Of several lists, all but one need an
/// attribute that tells their length.
fn lengths(types: &[Type], count: usize, attrs: &Attrs) -> Option<Vec<usize>> {
    let has_several = types.iter().filter(|it| Sort::of(it) == Sort::List).count() > 1;
    let told = |ty: &Type| match Sort::of(ty) {
        Sort::Tensor => Some(1),
        Sort::List => match attrs.get(tfr::keys(ty).first().filter(|_| has_several)?)? {
            Attr::Array(types) => Some(types.len()),
            length => length.to_int()?.try_into().ok(),
        },
        _ => Some(0),
    };
    let told: Vec<Option<usize>> = types.iter().map(told).collect();
    let rest = told.iter().flatten().try_fold(count, |rest, &it| rest.checked_sub(it))?;
    let open = told.iter().filter(|it| it.is_none()).count();
    (open == 1 || open == 0 && rest == 0)
        .then(|| told.iter().map(|it| it.unwrap_or(rest)).collect())
}
