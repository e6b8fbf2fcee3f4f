//! A group of the host's ops as the text of a module, from which XLA infers the shapes of its results.

use reknit_ir::{
    Attrs, Body, Constant, Header, OpId, Resolver, SmolStr, Symbol, Value, print_module,
};
use reknit_rewrite::{Env, FunctionDraft};
use reknit_tensor::Tensor;

/// There is none if the group needs more than `inputs`: a string or a resource, say.
pub(super) fn print(
    body: &Body,
    env: &dyn Env,
    group: &[OpId],
    inputs: &[Value],
    outputs: &[Value],
) -> Option<SmolStr> {
    let (mut draft, mut copier) = FunctionDraft::taking(body, inputs, group[0]);
    for &op in group {
        draft.copy(&mut copier, op)?;
    }
    let values = outputs.iter().map(|&it| copier.get(it)).collect::<Option<_>>()?;
    let function = draft.finish(Header { name: "host_func".into(), ..Header::default() }, values);
    let header = function.header.retyped(&function.body);
    let functions = [(&header, Some(&*function.body))];
    Some(print_module(None, &Attrs::default(), functions, &Surroundings(env)).trim_end().into())
}

struct Surroundings<'a>(&'a dyn Env);

impl Resolver for Surroundings<'_> {
    fn name(&self, symbol: &Symbol) -> SmolStr {
        self.0.name(symbol)
    }

    fn value(&self, constant: &Constant) -> Option<Tensor> {
        self.0.value(constant)
    }
}
