//! From a program's signature to a function: its inputs, its weights and its outputs.

use std::sync::Arc;

use reknit_ir::{
    Attr, BlockId, Body, Constant, Function, Header, IntoOp, OpSource, Slot, SlotData, Source,
    Symbol, Type, Value, Values, func, port,
};
use reknit_tensor::{Bytes, DType, Error, Result, Tensor, ensure};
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
    /// All but its body and its types, which [`FunctionReader::finish`] adds.
    function: Function,
    pub(super) body: Body,
    /// Where new ops go.
    pub(super) block: BlockId,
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
        let function = Function {
            symbol: Symbol::Named(name.into()),
            header: Header { name: name.into(), ..Header::default() },
            body: None,
            slots: Vec::new(),
            resources: FxHashMap::default(),
            ops: Vec::new(),
            range: shared.places.list("program", name, ""),
        };
        let mut body = Body::default();
        let block = body.add_block([]);
        FunctionReader {
            archive,
            shared,
            function,
            body,
            block,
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
        let mut function = self.finish(results, input_names, output_names);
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
                let value = self.body.add_value(scope.ty(input)?);
                self.body.arguments_mut(Body::ENTRY).push(value);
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
        let (module, source) = (&program.exported.graph_module, self.own_source());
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
        Ok(self.append_constant(number.into(), source))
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
        let source = self.shared.places.of_named(&weight.name, "weight");
        let absent = weight.absent_type();
        if let Some((dtype, shape)) =
            absent.as_ref().and_then(|it| it.dtype().zip(it.static_shape()))
        {
            let slot = self.slot(SlotData::Elided, Some(weight));
            return Ok(self.append_constant(Constant::new(dtype, shape, slot), source));
        }
        let (tensor, entry) = weight.load(self.archive)?;
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        self.shared.payloads.rely_on(entry);
        let can_be_bound = weight.is_saved && tensor.count() > 0;
        if !can_be_bound && !reknit_ir::is_weight(&tensor.clone().compacted()) {
            // Bodies outlive the file, and must not keep it in memory.
            let bytes = Bytes::copy_from_slice(tensor.stored_bytes());
            return Ok(
                self.append_constant(Tensor::from_bytes(dtype, shape, bytes)?.into(), source)
            );
        }
        let index = self.shared.payloads.add(tensor.stored_bytes().clone());
        let data = SlotData::Payload { index, skip: 0, dtype, shape: shape.into() };
        let slot = self.slot(data, can_be_bound.then_some(weight));
        Ok(self.append_constant(Constant::new(dtype, shape, slot), source))
    }

    /// A new slot, which a checkpoint may fill if it is for a `saved` weight.
    fn slot(&mut self, data: SlotData, saved: Option<&Weight>) -> Source {
        let index = self.function.slots.len() as u32;
        self.function.resources.extend(saved.map(|weight| (index, weight.name.clone())));
        self.function.slots.push(data);
        Source::Slot(Slot { owner: self.function.symbol.clone(), index })
    }

    fn append_constant(&mut self, constant: Constant, source: OpSource) -> Value {
        let ty = constant.ty();
        self.append(func::Constant { value: Attr::Elements(constant) }, [ty], source)[0]
    }

    pub(super) fn append(
        &mut self,
        op: impl IntoOp,
        types: impl IntoIterator<Item = Type>,
        source: OpSource,
    ) -> Values {
        let id = self.body.append(self.block, op.into_op(), types);
        self.function.ops.push(source);
        self.body[id].results.clone()
    }

    /// The place of the ops that belong to no node.
    pub(super) fn own_source(&self) -> OpSource {
        OpSource { range: self.function.range, location: Default::default() }
    }

    pub(super) fn finish(
        mut self,
        values: Values,
        inputs: Vec<String>,
        outputs: Vec<String>,
    ) -> Function {
        self.append(func::Return { values }, [], self.own_source());
        let named = |values: &[Value], names: Vec<String>| {
            let attrs = names.into_iter().map(|name| port::attrs(&name, false));
            self.body.types(values).into_iter().zip(attrs).collect()
        };
        self.function.header.arguments = named(self.body.arguments(Body::ENTRY), inputs);
        self.function.header.results = named(self.body.results(Body::ENTRY), outputs);
        Function { body: Some(Arc::new(self.body)), ..self.function }
    }
}
