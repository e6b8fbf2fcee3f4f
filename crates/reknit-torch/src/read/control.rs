//! The nodes that run graphs of their own: branches, loops, and blocks such as `torch.no_grad()`.

use reknit_ir::{
    BlockId, IntoOp, Op, OpKind, OpSource, Type, Value, Values, aten, stablehlo as hlo,
};
use reknit_tensor::{DType, Error, Result, ensure};

use super::{
    function::{FunctionReader, Scope},
    node::Output,
    schema::{Argument, Graph, Node},
};

impl<'p> FunctionReader<'_, 'p> {
    pub(super) fn control_flow(
        &mut self,
        scope: &mut Scope<'p>,
        name: &str,
        node: &'p Node,
        outputs: &[Output<'p>],
        source: OpSource,
    ) -> Result<()> {
        use Argument::Graph as Sub;
        let arguments: Vec<&Argument> = node.inputs.iter().map(|input| &input.arg).collect();
        let types: Vec<Type> = outputs.iter().map(|output| output.ty.clone()).collect();
        let truth = [Type::tensor(&[], DType::Bool)];
        let values = match (name, &arguments[..]) {
            // The graph of a block with autocast has the types that it chose.
            ("wrap_with_set_grad_enabled", [_, Sub { graph }, given @ ..])
            | ("wrap_with_autocast", [_, _, _, _, Sub { graph }, given @ ..]) => {
                return self.inline(scope, graph, given, outputs, source);
            }
            ("cond", [test, Sub { graph: yes }, Sub { graph: no }, given]) => {
                let (test, given) =
                    (self.value(scope, test, source)?, self.values(scope, given, source)?);
                let pred = self.converted(test, &truth[0], source);
                let regions =
                    [yes, no].map(|graph| self.region(graph, &[], &given, &types, source));
                let regions = regions.into_iter().collect::<Result<_>>()?;
                self.function.append(Op { regions, ..hlo::If { pred }.into_op() }, types, source)
            }
            ("while_loop", [Sub { graph: test }, Sub { graph: step }, carried, others]) => {
                let (carried, others) =
                    (self.values(scope, carried, source)?, self.values(scope, others, source)?);
                ensure!(carried.len() == types.len(), "a loop does not give back what it carries");
                let values = carried
                    .iter()
                    .zip(&types)
                    .map(|(&it, ty)| self.converted(it, ty, source))
                    .collect();
                let test = self.region(test, &types, &others, &truth, source)?;
                let step = self.region(step, &types, &others, &types, source)?;
                self.function.append(
                    Op { regions: [test, step].into(), ..hlo::While { values }.into_op() },
                    types,
                    source,
                )
            }
            _ => {
                let reason =
                    "reknit converts only `cond` and `while_loop` of PyTorch's control flow";
                self.refuse(scope, reason, outputs, source);
                return Ok(());
            }
        };
        self.define(scope, outputs, values);
        Ok(())
    }

    /// Reads a graph as if its nodes stood here, so that it may write to what it is given.
    fn inline(
        &mut self,
        scope: &mut Scope<'p>,
        graph: &'p Graph,
        given: &[&Argument],
        outputs: &[Output<'p>],
        source: OpSource,
    ) -> Result<()> {
        let mut inner = Scope::new(graph);
        for (input, given) in graph.inputs.iter().zip(given) {
            let Some(name) = input.name() else { continue };
            let id = match given.name() {
                Some(given) => scope.get(given)?,
                None => {
                    let number = self.value(scope, given, source)?;
                    self.add_root(number, false)
                }
            };
            inner.names.insert(name, id);
        }
        self.nodes(&mut inner)?;
        for (output, result) in outputs.iter().zip(graph.outputs.iter().filter_map(Argument::name))
        {
            scope.names.insert(output.name, inner.get(result)?);
        }
        Ok(())
    }

    /// A region with arguments of the types `carried`. The graph takes those, and then `captured`.
    fn region(
        &mut self,
        graph: &'p Graph,
        carried: &[Type],
        captured: &[Value],
        results: &[Type],
        source: OpSource,
    ) -> Result<BlockId> {
        let block = self.function.body.add_block(carried.iter().cloned());
        let outer = std::mem::replace(&mut self.function.block, block);
        let given = [self.function.body.arguments(block), captured].concat();
        let (mut scope, mut inputs) = (Scope::new(graph), Vec::new());
        ensure!(given.len() == graph.inputs.len(), "a subgraph does not take what it is given");
        for (input, value) in graph.inputs.iter().zip(given) {
            let Some(name) = input.name() else { continue };
            let id = self.add_root(value, scope.is_complex(name));
            inputs.push(id);
            scope.names.insert(name, id);
        }
        self.nodes(&mut scope)?;
        if inputs.into_iter().any(|input| self.was_written(input)) {
            self.refuse(&mut scope, "a branch or a loop changes its input in place", &[], source);
        }
        let returned: Vec<_> =
            graph.outputs.iter().filter(|it| !matches!(it, Argument::None(_))).collect();
        ensure!(returned.len() == results.len(), "a subgraph does not give what its node does");
        let mut values = Values::new();
        for (output, ty) in returned.into_iter().zip(results) {
            let value = self.value(&scope, output, source)?;
            values.push(self.converted(value, ty, source));
        }
        self.function.append(hlo::Return { values }, [], source);
        self.function.block = outer;
        Ok(block)
    }

    /// The values of a list.
    fn values(&mut self, scope: &Scope<'p>, list: &Argument, source: OpSource) -> Result<Values> {
        match list {
            Argument::Tensors(tensors) => {
                tensors.iter().map(|it| self.read(scope.get(&it.name)?)).collect()
            }
            Argument::List(items) => items.iter().map(|it| self.value(scope, it, source)).collect(),
            Argument::Ints(numbers) => {
                numbers.iter().map(|&it| self.value(scope, &Argument::Int(it), source)).collect()
            }
            _ => Err(Error("its operands are no list".to_owned())),
        }
    }

    /// `value` as a `ty`, of the same elements.
    fn converted(&mut self, value: Value, ty: &Type, source: OpSource) -> Value {
        if self.function.body[value] == *ty {
            return value;
        }
        let name = if ty.shape() == Some(&[]) { "aten.item" } else { "aten.clone" };
        let op =
            Op::plain(OpKind::named(name), [value]).with_attr("self", aten::operand_reference(0));
        self.function.append(op, [ty.clone()], source)[0]
    }
}
