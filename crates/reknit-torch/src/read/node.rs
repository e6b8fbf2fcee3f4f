//! From a node of the graph to an op of the `aten` dialect.

use reknit_ir::{Attr, Attrs, Float, Op, OpKind, OpSource, SmolStr, Type, Values, aten};
use reknit_tensor::{DType, Error, Result};

use super::{
    aliases::{self, Sharing, View},
    function::{FunctionReader, Scope},
    schema::{self, Argument, Node, SymInt},
};

/// A value that a node gives.
pub(super) struct Output<'p> {
    pub(super) name: &'p str,
    pub(super) ty: Type,
}

pub(super) fn complex_reference(reference: Attr) -> Attr {
    Attr::Dict(Attrs::default().with(aten::COMPLEX, reference))
}

/// The name of a node's op without its overload: `add_` for `torch.ops.aten.add_.Tensor`. Any other
/// namespace stays, as in `torchvision.nms`, and Python's arithmetic on sizes is `operator.add`.
fn op_name(target: &str) -> String {
    match target
        .strip_prefix("torch.ops.")
        .map(|name| name.split('.').collect::<Vec<_>>())
        .as_deref()
    {
        // This overload has another default than the plain one.
        Some(["aten", "stft", "center"]) => "stft_center".to_owned(),
        Some(["aten", name, ..]) => (*name).to_owned(),
        Some([namespace, name, ..]) => format!("{namespace}.{name}"),
        _ => format!(
            "operator.{}",
            target.rsplit('.').next().unwrap_or(target).trim_end_matches('_')
        ),
    }
}

/// The op that gives what an in-place op writes: `add` for `add_`, and `__and__` for `__iand__`.
fn functional_name(name: &str) -> Option<String> {
    match name.strip_suffix("__") {
        Some(operator) => operator.strip_prefix("__i").map(|it| format!("__{it}__")),
        None => name.strip_suffix('_').map(str::to_owned),
    }
}

/// Whether an op only checks what the export has assumed, or prints.
fn is_assertion(name: &str) -> bool {
    ["_assert", "sym_constrain_range", "_print", "profiler."].iter().any(|it| name.starts_with(it))
}

impl<'p> FunctionReader<'_, 'p> {
    pub(super) fn nodes(&mut self, scope: &mut Scope<'p>) -> Result<()> {
        scope.graph.nodes.iter().try_for_each(|node| {
            self.node(scope, node).map_err(|error| Error(format!("at `{}`: {error}", node.target)))
        })
    }

    fn node(&mut self, scope: &mut Scope<'p>, node: &'p Node) -> Result<()> {
        let name = op_name(&node.target);
        if is_assertion(&name) {
            return Ok(());
        }
        let outputs = outputs(scope, node)?;
        let label = outputs.first().map_or("_", |output| output.name);
        let shown =
            if name.contains('.') { name.clone() } else { format!("{}{name}", aten::PREFIX) };
        let given: Vec<_> = node.inputs.iter().filter_map(|input| input.arg.name()).collect();
        let source = OpSource {
            range: self.shared.listing.add_line(label, &shown, &format!("({})", given.join(", "))),
            location: self.shared.places.locate(
                &mut self.shared.listing.locations,
                &node.metadata,
                label,
            ),
        };
        if let Some(name) = name.strip_prefix("higher_order.") {
            return self.control_flow(scope, name, node, &outputs, source);
        }
        // PyTorch names no result that it has worked out, such as the `item` of a constant.
        if outputs.is_empty() && crate::lower::has_lowering(&name) {
            return Ok(());
        }
        if let Some(reason) = self.refusal(scope, node, &outputs) {
            self.refuse(scope, reason, &outputs, source);
            return Ok(());
        }
        self.plain_node(scope, &name, node, &outputs, source)
    }

    /// Adds the op for a node that runs no graph, and notes which memory its results lie in.
    fn plain_node(
        &mut self,
        scope: &mut Scope<'p>,
        name: &str,
        node: &Node,
        outputs: &[Output<'p>],
        source: OpSource,
    ) -> Result<()> {
        let functional = functional_name(name);
        let name = functional.as_deref().unwrap_or(name);
        let first = node.inputs.first().and_then(|input| input.arg.name());
        let meta = |name: &str| scope.graph.tensor_values.get(name);
        let sharing = match (first.and_then(meta), meta(outputs[0].name)) {
            (Some(input), Some(result)) => aliases::sharing(name, node, input, result),
            _ => Sharing::Fresh,
        };
        let first = first.map(|name| scope.get(name)).transpose()?;
        if let (Sharing::Same, Some(first)) = (&sharing, first) {
            scope.names.insert(outputs[0].name, first);
            return Ok(());
        }

        let op = self.op(scope, name, node, outputs)?;
        let types: Vec<Type> = outputs.iter().map(|output| output.ty.clone()).collect();
        let values = self.function.append(op.clone(), types.clone(), source);
        let written = match node.argument("out").and_then(Argument::name) {
            Some(out) => Some(scope.get(out)?),
            // An in-place view, such as `unsqueeze_`, changes no element.
            None => first.filter(|_| functional.is_some() && sharing == Sharing::Fresh),
        };
        for (result, (output, value)) in outputs.iter().zip(values).enumerate() {
            let is_complex = scope.is_complex(output.name);
            let id = match (written, first) {
                (Some(written), _) if result == 0 => {
                    self.write(written, value, source)?;
                    written
                }
                (_, Some(parent)) if sharing == Sharing::View => {
                    let view =
                        View { parent, op: op.clone(), types: types.clone(), result, source };
                    self.add_view(value, view, is_complex)
                }
                _ => self.add_root(value, is_complex),
            };
            scope.names.insert(output.name, id);
        }
        Ok(())
    }

    /// Why a node does more than its results show.
    fn refusal(
        &self,
        scope: &Scope<'p>,
        node: &Node,
        outputs: &[Output<'p>],
    ) -> Option<&'static str> {
        if outputs.is_empty() {
            return Some("it gives no tensor, so it must have an effect that reknit does not know");
        }
        let statistics = scope.get(node.argument("running_mean")?.name()?).ok()?;
        if (node.is_true("training") || node.is_true("use_input_stats"))
            && self.root(statistics).is_weight
        {
            return Some(
                "it updates its statistics, as in training; call `model.eval()` before the export",
            );
        }
        None
    }

    /// Adds an op that makes the build fail at this node, beside all others that cannot be converted.
    pub(super) fn refuse(
        &mut self,
        scope: &mut Scope<'p>,
        reason: &str,
        outputs: &[Output<'p>],
        source: OpSource,
    ) {
        let types = outputs.iter().map(|output| output.ty.clone());
        let values = self.function.append(aten::Refused { reason: reason.into() }, types, source);
        self.define(scope, outputs, values);
    }

    /// Gives `outputs` these values, each in memory of its own.
    pub(super) fn define(&mut self, scope: &mut Scope<'p>, outputs: &[Output<'p>], values: Values) {
        for (output, value) in outputs.iter().zip(values) {
            let id = self.add_root(value, scope.is_complex(output.name));
            scope.names.insert(output.name, id);
        }
    }

    fn op(
        &mut self,
        scope: &Scope<'p>,
        name: &str,
        node: &Node,
        outputs: &[Output<'p>],
    ) -> Result<Op> {
        let (mut operands, mut attrs) = (Values::new(), Vec::new());
        for input in node.inputs.iter().filter(|input| input.name != "out") {
            match self.argument(scope, &input.arg, &mut operands)? {
                Attr::Unit => {}
                attr => attrs.push((SmolStr::new(&input.name), attr)),
            }
        }
        if name.starts_with("as_strided") {
            attrs.extend(placement(scope, node).map(|it| ("self_placement".into(), it)));
        }
        if outputs.iter().any(|output| scope.is_complex(output.name)) {
            attrs.push((aten::COMPLEX_RESULTS.into(), Attr::Unit));
        }
        Ok(Op::new(
            OpKind::named(&format!("{}{name}", aten::PREFIX)),
            operands,
            attrs.into_iter().collect(),
        ))
    }

    /// The attribute for an argument, whose tensors and symbols are added to `operands`. `None` is a unit.
    fn argument(
        &mut self,
        scope: &Scope<'p>,
        argument: &Argument,
        operands: &mut Values,
    ) -> Result<Attr> {
        let int = |number: &i64| Attr::Int(*number, DType::I64);
        let float = |number: &schema::Float| Attr::Float(Float(number.0), DType::F64);
        Ok(match argument {
            Argument::None(_) | Argument::Placement(_) => Attr::Unit,
            Argument::Tensor(tensor) => self.operand(scope, &tensor.name, operands)?,
            Argument::Symbol(name) => self.operand(scope, name, operands)?,
            Argument::SymInt(inner)
            | Argument::SymFloat(inner)
            | Argument::SymBool(inner)
            | Argument::Optional(inner) => self.argument(scope, inner, operands)?,
            Argument::Tensors(items) => Attr::Array(
                items
                    .iter()
                    .map(|it| self.operand(scope, &it.name, operands))
                    .collect::<Result<_>>()?,
            ),
            Argument::List(items) => Attr::Array(
                items.iter().map(|it| self.argument(scope, it, operands)).collect::<Result<_>>()?,
            ),
            Argument::Int(number) => int(number),
            Argument::Ints(numbers) => Attr::Array(numbers.iter().map(int).collect()),
            Argument::Float(number) => float(number),
            Argument::Floats(numbers) => Attr::Array(numbers.iter().map(float).collect()),
            Argument::Bool(truth) => Attr::Bool(*truth),
            Argument::Bools(truths) => {
                Attr::Array(truths.iter().copied().map(Attr::Bool).collect())
            }
            // Only an operand's reference may start with a percent sign.
            Argument::String(text) => Attr::Str(text.trim_start_matches('%').into()),
            Argument::Complex { real, imag } => {
                Attr::Dict(Attrs::default().with("real", float(real)).with("imag", float(imag)))
            }
            Argument::ScalarType(element) => Attr::Type(Type::Scalar(element.dtype()?.into())),
            Argument::Graph { .. } | Argument::Foreign(_) => Attr::Str("an object".into()),
        })
    }

    fn operand(&mut self, scope: &Scope<'p>, name: &str, operands: &mut Values) -> Result<Attr> {
        let (id, reference) = (scope.get(name)?, aten::operand_reference(operands.len()));
        operands.push(self.read(id)?);
        Ok(if self.alias(id).is_complex { complex_reference(reference) } else { reference })
    }
}

/// The values that `node` gives, with its lists spread out.
fn outputs<'p>(scope: &Scope<'p>, node: &'p Node) -> Result<Vec<Output<'p>>> {
    let mut outputs = Vec::new();
    for output in &node.outputs {
        if let Argument::Tensors(tensors) = output {
            for tensor in tensors {
                outputs.push(Output { name: &tensor.name, ty: scope.tensor_type(&tensor.name)? });
            }
        } else if let Some(name) = output.name() {
            outputs.push(Output { name, ty: scope.ty(output)? });
        }
    }
    Ok(outputs)
}

/// The offset and then the strides of a node's `self` in its storage, if they are static.
fn placement(scope: &Scope<'_>, node: &Node) -> Option<Attr> {
    let meta = scope.graph.tensor_values.get(node.argument("self")?.name()?)?;
    let number = |number: &SymInt| match *number {
        SymInt::Static(number) => Some(Attr::Int(number, DType::I64)),
        SymInt::Symbolic { .. } => None,
    };
    [&meta.storage_offset]
        .into_iter()
        .chain(&meta.strides)
        .map(number)
        .collect::<Option<_>>()
        .map(Attr::Array)
}
