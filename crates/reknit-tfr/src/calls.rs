//! How a `tfr.call` meets the parameters of a definition.

use reknit_ir::{
    Attr, Attrs, Body, Op, SmolStr, Symbol, Type, Value,
    tfr::{self, Definition, Parameter, Sort},
};

use crate::facts::converted;

pub(crate) enum Argument {
    Given(Value),
    /// By name, or by default.
    Attribute(Attr),
}

pub(crate) fn callee(call: &Op) -> Option<SmolStr> {
    let Symbol::Named(name) = call.view::<tfr::Call>()?.callee else { return None };
    Some(name)
}

/// Whether an attribute only tells where or how an op runs.
pub(crate) fn is_hint(name: &str) -> bool {
    name == "device" || name.starts_with('_')
}

/// Those hints that also hold for the parts of an op.
pub(crate) fn hints(attrs: &Attrs) -> impl Iterator<Item = (SmolStr, Attr)> {
    attrs.iter().filter(|(name, _)| is_hint(name) && name != "_output_shapes").cloned()
}

/// `attr` in the type of `parameter`.
pub(crate) fn fitted(attr: &Attr, parameter: &Parameter<'_>) -> Result<Attr, String> {
    let Parameter { name, ty, .. } = parameter;
    converted(attr, ty).ok_or_else(|| format!("`{name}` must be an `{ty}`, but is `{attr}`"))
}

/// An argument for each parameter, if the call fits the definition.
pub(crate) fn arguments(
    body: &Body,
    call: &Op,
    definition: &Definition,
) -> Result<Vec<Argument>, String> {
    let (name, header) = (callee(call).unwrap_or_default(), &definition.header);
    let misfit = |what: String| format!("{what}: `@{name}` is `{}`", spelt(definition));
    let sorts = |types: Vec<Type>| types.iter().map(Sort::of).collect::<Vec<_>>();
    if call.operands.len() > header.arguments.len() {
        return Err(misfit("the call has too many arguments".to_owned()));
    }
    if sorts(body.types(&call.results)) != sorts(header.result_types()) {
        return Err(misfit("the call has the wrong results".to_owned()));
    }
    let is_open =
        |key: &str| definition.parameters().skip(call.operands.len()).any(|it| it.name == key);
    let mut keys = call.attrs.iter().map(|it| it.0.as_str());
    if let Some(key) = keys.find(|&it| it != "callee" && !is_hint(it) && !is_open(it)) {
        return Err(misfit(format!("no parameter is left for the attribute `{key}`")));
    }
    let argument = |(at, parameter): (usize, Parameter<'_>)| {
        let (sort, attr) =
            (Sort::of(parameter.ty), call.attrs.get(parameter.name).or(parameter.default));
        match (call.operands.get(at), attr) {
            (Some(&value), _) if Sort::of(&body[value]) == sort => Ok(Argument::Given(value)),
            (Some(&value), _) => {
                Err(misfit(format!("argument #{at} cannot be a `{}`", body[value])))
            }
            (None, Some(attr)) if sort == Sort::Attribute => {
                fitted(attr, &parameter).map(Argument::Attribute)
            }
            (None, _) => Err(misfit("the call has too few arguments".to_owned())),
        }
    };
    definition.parameters().enumerate().map(argument).collect()
}

/// `(tensor, tensor, keep_dims = false) -> (tensor)`.
pub(crate) fn spelt(definition: &Definition) -> String {
    let word = |ty: &Type| if Sort::of(ty) == Sort::List { "list" } else { "tensor" };
    let parameter = |it: Parameter<'_>| match it.default {
        _ if Sort::of(it.ty).holds_tensors() => word(it.ty).to_owned(),
        Some(default) => format!("{} = {default}", it.name),
        None => it.name.to_owned(),
    };
    let parameters: Vec<_> = definition.parameters().map(parameter).collect();
    let results: Vec<_> = definition.header.results.iter().map(|it| word(&it.0)).collect();
    format!("({}) -> ({})", parameters.join(", "), results.join(", "))
}
