//! From a program's signature to a function: its inputs, its weights and its outputs.

use reknit_ir::{Constant, Function, ListedFunction, OpSource, SlotData, Type, Value, Values};
use reknit_tensor::{DType, Error, Result, Tensor, ensure};
use rustc_hash::FxHashMap;

use super::{
    Program, Shared,
    aliases::{Alias, AliasId},
    archive::Archive,
    names,
    schema::{Argument, Graph, InputSpec, OutputSpec},
    weights::Weight,
};

pub(super) struct FunctionReader<'s, 'p> {
    archive: &'p Archive,
    pub(super) shared: &'s mut Shared,
    pub(super) function: ListedFunction,
    pub(super) aliases: Vec<Alias<'p>>,
    /// The alias of each weight, which tied ones share.
    weights: FxHashMap<&'p str, AliasId>,
}

/// One graph, and what each of its names stands for.
pub(super) struct Scope<'p> {
    pub(super) graph: &'p Graph,
    pub(super) names: FxHashMap<&'p str, AliasId>,
}

fn no_value() -> Error {
    Error("a value is neither a tensor nor a number".to_owned())
}

impl<'p> Scope<'p> {
    pub(super) fn new(graph: &'p Graph) -> Scope<'p> {
        Scope { graph, names: FxHashMap::default() }
    }

    pub(super) fn get(&self, name: &str) -> Result<AliasId> {
        self.names
            .get(name)
            .copied()
            .ok_or_else(|| Error(format!("`{name}` is used before it is made")))
    }

    pub(super) fn is_complex(&self, name: &str) -> bool {
        self.graph.tensor_values.get(name).is_some_and(|meta| meta.dtype.is_complex())
    }

    pub(super) fn tensor_type(&self, name: &str) -> Result<Type> {
        self.graph
            .tensor_values
            .get(name)
            .ok_or_else(|| Error(format!("`{name}` has no type")))?
            .ty()
    }

    /// The type of a tensor or of a symbol.
    pub(super) fn ty(&self, value: &Argument) -> Result<Type> {
        let dtype = match value {
            Argument::Tensor(tensor) => return self.tensor_type(&tensor.name),
            Argument::SymFloat(_) => DType::F32,
            Argument::SymBool(_) => DType::Bool,
            _ => value
                .name()
                .and_then(|name| self.graph.sym_int_values.get(name))
                .ok_or_else(no_value)?
                .dtype(),
        };
        Ok(Type::tensor(&[], dtype))
    }
}

impl<'s, 'p> FunctionReader<'s, 'p> {
    pub(super) fn new(archive: &'p Archive, name: &str, shared: &'s mut Shared) -> Self {
        let function = ListedFunction::new(&mut shared.listing, "program", name);
        FunctionReader {
            archive,
            shared,
            function,
            aliases: Vec::new(),
            weights: FxHashMap::default(),
        }
    }

    /// The function that users call.
    pub(super) fn entry(mut self, program: &'p Program) -> Result<Function> {
        let module = &program.exported.graph_module;
        let (graph, signature) = (&module.graph, &module.signature);
        ensure!(
            (graph.inputs.len(), graph.outputs.len())
                == (signature.input_specs.len(), signature.output_specs.len()),
            "its graph does not match its signature"
        );
        let mut scope = Scope::new(graph);
        let input_names = self.take_inputs(program, &mut scope)?;
        self.call_initializer();
        self.nodes(&mut scope)?;
        let (results, output_names) = self.give_outputs(program, &scope)?;
        for (name, _) in signature.input_specs.iter().filter_map(InputSpec::weight) {
            let weight = program.weights.get(name)?;
            if let Some(id) = self.weights.remove(weight.name.as_str())
                && self.was_written(id)
            {
                let value = self.read(id)?;
                self.store_variable(weight, value);
            }
        }
        let mut function = self.function.finish(results, &input_names, &output_names);
        if let Some(notes) = &program.notes {
            notes.apply(&mut function.header)?;
        }
        Ok(function)
    }

    /// Defines the graph's inputs, and gives the names of those that are the function's too.
    fn take_inputs(&mut self, program: &'p Program, scope: &mut Scope<'p>) -> Result<Vec<String>> {
        let (module, mut names) = (&program.exported.graph_module, Vec::new());
        for (input, spec) in module.graph.inputs.iter().zip(&module.signature.input_specs) {
            let Some(name) = input.name() else { continue };
            let id = if let Some((weight, _)) = spec.weight() {
                self.weight_alias(program.weights.get(weight)?, scope.is_complex(name))
            } else if let InputSpec::UserInput(_) = spec {
                let value = self.function.add_argument(scope.ty(input)?);
                names.push(names::input_name(module, name).to_owned());
                self.add_root(value, scope.is_complex(name))
            } else {
                continue;
            };
            scope.names.insert(name, id);
        }
        Ok(names)
    }

    /// The function's results and their names. A functional graph gives its new buffers as outputs too.
    fn give_outputs(
        &mut self,
        program: &'p Program,
        scope: &Scope<'p>,
    ) -> Result<(Values, Vec<String>)> {
        let (module, source) = (&program.exported.graph_module, self.function.own_source());
        let (mut results, mut names) = (Values::new(), Vec::new());
        let mut keys = names::output_names(module).into_iter();
        for (output, spec) in module.graph.outputs.iter().zip(&module.signature.output_specs) {
            match spec {
                OutputSpec::BufferMutation { buffer_name: name }
                | OutputSpec::ParameterMutation { parameter_name: name } => {
                    let id = self.weight_alias(program.weights.get(name)?, false);
                    let value = self.value(scope, output, source)?;
                    self.write(id, value, source)?;
                }
                OutputSpec::UserInputMutation(_) | OutputSpec::Token(_) => {}
                _ => {
                    let key = keys.next().filter(|key| !key.is_empty());
                    if !matches!(output, Argument::None(_) | Argument::String(_)) {
                        names.push(key.unwrap_or_else(|| format!("output_{}", results.len())));
                        results.push(self.value(scope, output, source)?);
                    }
                }
            }
        }
        Ok((results, names))
    }

    fn weight_alias(&mut self, weight: &'p Weight, is_complex: bool) -> AliasId {
        if let Some(&id) = self.weights.get(weight.name.as_str()) {
            return id;
        }
        let id = self.add_weight(weight, is_complex);
        self.weights.insert(&weight.name, id);
        id
    }

    /// The value of a tensor, of a symbol or of a number.
    pub(super) fn value(
        &mut self,
        scope: &Scope<'p>,
        argument: &Argument,
        source: OpSource,
    ) -> Result<Value> {
        let number = match argument {
            _ if let Some(name) = argument.name() => return self.read(scope.get(name)?),
            Argument::SymInt(inner) | Argument::SymFloat(inner) | Argument::SymBool(inner) => {
                return self.value(scope, inner, source);
            }
            Argument::Int(number) => Tensor::from_ints(DType::I64, &[], vec![(*number).into()]),
            Argument::Float(number) => Tensor::splat(DType::F32, &[], number.0),
            Argument::Bool(truth) => Tensor::splat(DType::Bool, &[], (*truth).into()),
            _ => return Err(no_value()),
        };
        Ok(self.function.append_constant(number.into(), source))
    }

    /// The value of a weight at the start of a call.
    pub(super) fn read_weight(&mut self, weight: &'p Weight) -> Result<Value> {
        if self.shared.variables.holds(weight) {
            let (tensor, _) = weight.load(self.archive)?;
            return Ok(self.read_variable(weight, Type::tensor(tensor.shape(), tensor.dtype())));
        }
        self.weight_constant(weight)
    }

    /// The value of a weight in the archive.
    pub(super) fn weight_constant(&mut self, weight: &Weight) -> Result<Value> {
        let source = self.shared.listing.add_named(&weight.name, "weight");
        let absent = weight.absent_type();
        if let Some((dtype, shape)) =
            absent.as_ref().and_then(|it| it.dtype().zip(it.static_shape()))
        {
            let slot = self.function.add_slot(SlotData::Elided, Some(weight.name.clone()));
            return Ok(self.function.append_constant(Constant::new(dtype, shape, slot), source));
        }
        let (tensor, entry) = weight.load(self.archive)?;
        let Shared { listing, used_entries, .. } = &mut *self.shared;
        used_entries.entry(entry.path.clone()).or_insert_with(|| entry.clone());
        if !weight.is_saved || tensor.count() == 0 {
            return Ok(self.function.append_tensor(listing, &tensor, source));
        }
        let slot = self.function.add_slot(listing.add_payload(&tensor), Some(weight.name.clone()));
        Ok(self
            .function
            .append_constant(Constant::new(tensor.dtype(), tensor.shape(), slot), source))
    }
}
