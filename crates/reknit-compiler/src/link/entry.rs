//! From a function as a framework traced it to an entry: with names, constants and variables.

use reknit_ir::{
    Attr, Attrs, Body, ComplexElements, DefUse, HandleKind, Header, IntoOp, Op, OpId, Symbol, Type,
    Value, Values, func, port, tf,
    tf_saved_model::{BoundInput, GlobalTensor},
};
use reknit_tensor::{Error, Result, ensure};
use rustc_hash::FxHashMap;

use super::{Linker, Member};

/// What the package knows of a traced function.
pub struct EntryPlan {
    /// The key of its signature.
    pub key: String,
    pub arguments: Vec<Role>,
    pub results: Vec<Role>,
}

/// What an argument or a result is.
pub enum Role {
    /// An input or an output.
    Port { name: String, has_channels_last: bool },
    /// The weight of this name.
    Weight(String),
    /// The variable that starts as the weight of this name. As an argument it is the variable's
    /// value or its handle, and as a result its next value.
    Variable(String),
}

/// Inserts `op` before `anchor`, as what gives `results`.
fn insert(body: &mut Body, anchor: OpId, op: impl IntoOp, results: &[Value]) {
    let id = body.add_op(Op { results: results.into(), ..op.into_op() });
    body.link(id, Body::ENTRY, Some(anchor));
}

impl Linker<'_> {
    pub(super) fn complete(
        &mut self,
        plan: &EntryPlan,
        header: &mut Header,
        body: &mut Body,
    ) -> Result<()> {
        ensure!(
            (plan.arguments.len(), plan.results.len())
                == (header.arguments.len(), header.results.len()),
            "the framework wrote a function of {} arguments and {} results, but traced one of {} and {}",
            header.arguments.len(),
            header.results.len(),
            plan.arguments.len(),
            plan.results.len()
        );
        header.attrs = header.attrs.without("tf.entry_function");
        port::set_key(header, &plan.key);
        let handles = self.bind_arguments(&plan.arguments, header, body)?;
        store_results(&plan.results, &handles, header, body)
    }

    /// Leaves only the inputs as arguments. Gives the handle of each variable.
    fn bind_arguments<'p>(
        &mut self,
        roles: &'p [Role],
        header: &mut Header,
        body: &mut Body,
    ) -> Result<FxHashMap<&'p str, Value>> {
        let (uses, mut handles) = (DefUse::new(body), FxHashMap::default());
        let first = body.ops(Body::ENTRY).next().expect("a function ends with a `return`");
        header.arguments.clear();
        for (role, value) in roles.iter().zip(std::mem::take(body.arguments_mut(Body::ENTRY))) {
            let ty = body[value].clone();
            match role {
                Role::Port { name, has_channels_last } => {
                    body.arguments_mut(Body::ENTRY).push(value);
                    header.arguments.push((ty, port::attrs(name, *has_channels_last)));
                }
                Role::Weight(_) if uses.users(value).is_empty() => {}
                Role::Weight(name) => {
                    insert(
                        body,
                        first,
                        func::Constant { value: self.weight(name, &ty)? },
                        &[value],
                    );
                }
                Role::Variable(name) => {
                    let global = self.global(name, ty.subtype().unwrap_or(&ty))?;
                    let bound = BoundInput { global, argument_attrs: Attrs::default() };
                    if ty.is_handle(HandleKind::Resource) {
                        insert(body, first, bound, &[value]);
                        continue;
                    }
                    let handle =
                        body.add_value(Type::tensor(&[], HandleKind::Resource.holding(vec![ty])));
                    insert(body, first, bound, &[handle]);
                    insert(body, first, tf::ReadVariableOp { resource: handle }, &[value]);
                    handles.insert(name.as_str(), handle);
                }
            }
        }
        Ok(handles)
    }

    /// The values of a weight, or else its name.
    fn weight(&mut self, name: &str, ty: &Type) -> Result<Attr> {
        let stored = match (ty.static_shape(), ty.complex_part()) {
            (Some(shape), Some(part)) => Type::tensor(&[shape, &[2]].concat(), part),
            _ => ty.clone(),
        };
        ensure!(
            stored.dtype().is_some() && stored.static_shape().is_some(),
            "a weight must be a tensor of numbers, unlike `{name}`, which is a `{ty}`"
        );
        let Some(values) = self.inline.get(name) else { return Ok(self.resource(name, ty)) };
        let given = Type::tensor(values.shape(), values.dtype());
        ensure!(given == stored, "`{name}` is a `{given}`, but the model needs a `{stored}`");
        let values = values.compacted().into();
        Ok(match ty.complex_part() {
            Some(_) => Attr::Complex(ComplexElements { pairs: values, ty: ty.clone() }.into()),
            None => Attr::Elements(values),
        })
    }

    /// The global tensor of a variable, which all entries share.
    fn global(&mut self, name: &str, ty: &Type) -> Result<Symbol> {
        if let Some(known) = self.globals.get(name) {
            return Ok(Symbol::Named(known.clone()));
        }
        let sym_name = self.unique(name);
        let global = GlobalTensor {
            sym_name: sym_name.clone(),
            value: Some(self.weight(name, ty)?),
            r#type: ty.clone(),
            is_mutable: Some(Attr::Unit),
        };
        let mut body = Body::default();
        let block = body.add_block([]);
        body.append(block, global.into_op(), []);
        let header = Header { name: sym_name.clone(), ..Header::default() };
        self.members.push(Member { header, body: Some(body), origin: None });
        self.globals.insert(name.to_owned(), sym_name.clone());
        Ok(Symbol::Named(sym_name))
    }
}

/// Leaves only the outputs as results, and assigns the others to their variables.
fn store_results(
    roles: &[Role],
    handles: &FxHashMap<&str, Value>,
    header: &mut Header,
    body: &mut Body,
) -> Result<()> {
    let terminator = body.terminator(Body::ENTRY).expect("a function ends with a `return`");
    let mut values = Values::new();
    header.results.clear();
    for (role, value) in roles.iter().zip(body[terminator].operands.clone()) {
        match role {
            Role::Port { name, has_channels_last } => {
                values.push(value);
                header.results.push((body[value].clone(), port::attrs(name, *has_channels_last)));
            }
            Role::Weight(name) | Role::Variable(name) => {
                let resource = *handles
                    .get(name.as_str())
                    .ok_or_else(|| Error(format!("`{name}` is changed, but is no variable")))?;
                let assignment = tf::AssignVariableOp { resource, value, validate_shape: false };
                insert(body, terminator, assignment, &[]);
            }
        }
    }
    insert(body, terminator, func::Return { values }, &[]);
    body.unlink(terminator);
    Ok(())
}
