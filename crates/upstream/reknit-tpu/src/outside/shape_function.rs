//! A group of the host's ops as the text of a module, from which XLA infers the shapes of its results.

use reknit_ir::{
    Attrs, Body, Constant, Copier, Header, OpId, Resolver, SmolStr, Symbol, Value, print_module,
};
use reknit_rewrite::Env;
use reknit_tensor::Tensor;

use crate::draft::Draft;

/// There is none if the group needs more than `inputs`: a string or a resource, say.
pub(super) fn print(
    body: &Body,
    env: &dyn Env,
    group: &[OpId],
    inputs: &[Value],
    outputs: &[Value],
) -> Option<SmolStr> {
    let parameters = inputs.iter().map(|&it| (body[it].clone(), Attrs::default()));
    let (mut draft, mut copier) = (Draft::new(parameters.collect(), group[0]), Copier::new(body));
    copier.bind(inputs, &draft.arguments());
    for &op in group {
        draft.copy(&mut copier, op, Attrs::clone)?;
    }
    let values = outputs.iter().map(|&it| copier.get(it)).collect::<Option<_>>()?;
    let function = draft.finish(Header { name: "host_func".into(), ..Header::default() }, values);
    let functions = [(&function.header, Some(&*function.body))];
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
