//! From nodes to ops: the names in a graph, the graphs within a node, and the calls of functions.

use reknit_ir::{
    Attr, Attrs, BlockId, Float, ListedFunction, Listing, Op, OpKind, OpSource, SmolStr, Type,
    Value, Values, onnx, tfl,
};
use reknit_tensor::{DType, Error, Result, Tensor, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    ReadExternal, declared_type, order, places,
    proto::{self, Attribute, Graph, Node},
    tensor_type,
};

/// Graphs and calls are read recursively.
const MAX_DEPTH: usize = 32;
/// Functions that each call the next twice would never end.
const MAX_NODES: usize = 1 << 20;
const MAX_LISTING: usize = 1 << 28;

/// The kinds of attribute.
const FLOAT: i32 = 1;
const INT: i32 = 2;
const TEXT: i32 = 3;
const FLOATS: i32 = 6;
const INTS: i32 = 7;
const TEXTS: i32 = 8;

pub(super) struct GraphReader<'m> {
    pub(super) listing: Listing,
    pub(super) function: ListedFunction,
    functions: FxHashMap<[&'m str; 3], &'m proto::Function>,
    read_external: ReadExternal<'m>,
    /// The constants that the file has in four bits.
    nibbles: FxHashSet<Value>,
    nodes_read: usize,
}

/// What the names in a graph or a function stand for.
#[derive(Default)]
pub(super) struct Scope<'s, 'm> {
    values: FxHashMap<&'m str, Value>,
    /// The graph around this one. A function sees none.
    outer: Option<&'s Scope<'s, 'm>>,
    opsets: &'m [proto::Opset],
    /// The attributes of the call that this lies within.
    arguments: Vec<(&'m str, &'m Attribute)>,
    /// The names of all such calls.
    prefix: String,
    depth: usize,
}

impl<'s, 'm> Scope<'s, 'm> {
    pub(super) fn new(opsets: &'m [proto::Opset]) -> Scope<'s, 'm> {
        Scope { opsets, ..Scope::default() }
    }

    pub(super) fn opset(&self, domain: &str) -> Option<i64> {
        let mut opsets = self.opsets.iter();
        Some(opsets.find(|it| plain_domain(&it.domain) == plain_domain(domain))?.version)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub(super) fn define(&mut self, name: &'m str, value: Value) {
        self.values.insert(name, value);
    }

    fn get(&self, name: &str) -> Result<Value> {
        match (self.values.get(name), self.outer) {
            (Some(&value), _) => Ok(value),
            (None, Some(outer)) => outer.get(name),
            (None, None) => {
                Err(Error(format!("`{}` is used before it is made", name.escape_debug())))
            }
        }
    }

    /// The attributes of `node`, with those of the call in the place of the references to them.
    fn attributes(&self, node: &'m Node) -> Vec<(&'m str, &'m Attribute)> {
        let resolved = |attribute: &'m Attribute| {
            if attribute.reference.is_empty() {
                return Some((attribute.name.as_str(), attribute));
            }
            let given = self.arguments.iter().find(|(name, _)| *name == attribute.reference)?;
            Some((attribute.name.as_str(), given.1))
        };
        node.attributes.iter().filter_map(resolved).collect()
    }

    fn deeper(&self) -> Result<usize> {
        ensure!(self.depth < MAX_DEPTH, "its graphs and functions nest over {MAX_DEPTH} deep");
        Ok(self.depth + 1)
    }
}

/// ONNX's own domain has two names.
fn plain_domain(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

impl<'m> GraphReader<'m> {
    pub(super) fn new(functions: &'m [proto::Function], read_external: ReadExternal<'m>) -> Self {
        let mut listing = Listing::default();
        let function = ListedFunction::new(&mut listing, "graph", "main");
        let keyed =
            |it: &'m proto::Function| ([plain_domain(&it.domain), &it.name, &it.overload], it);
        let functions = functions.iter().map(keyed).collect();
        let nibbles = FxHashSet::default();
        GraphReader { listing, function, functions, read_external, nibbles, nodes_read: 0 }
    }

    pub(super) fn initializers(
        &mut self,
        scope: &mut Scope<'_, 'm>,
        graph: &'m Graph,
    ) -> Result<()> {
        for tensor in &graph.initializers {
            let value = self.constant(&tensor.name, tensor.load(self.read_external))?;
            self.nibbles.extend(Some(value).filter(|_| tensor.has_nibbles()));
            scope.define(&tensor.name, value);
        }
        for tensor in &graph.sparse_initializers {
            scope.define(
                tensor.name(),
                self.constant(tensor.name(), tensor.load(self.read_external))?,
            );
        }
        Ok(())
    }

    fn constant(&mut self, name: &str, loaded: Result<Tensor>) -> Result<Value> {
        let tensor = loaded.map_err(|why| Error(format!("`{}` {why}", name.escape_debug())))?;
        let source = self.listing.add_named(name, "weight");
        Ok(self.function.append_tensor(&mut self.listing, &tensor, source))
    }

    /// An output of the model. Floats are computed in 32 bits, so it may have to be given its own type.
    pub(super) fn output(&mut self, scope: &Scope<'_, 'm>, output: &proto::Port) -> Result<Value> {
        let value = scope.get(&output.name)?;
        let dtype = declared_type(output).ok().and_then(|ty| ty.dtype());
        let Some(declared) = tensor_type(output).filter(|_| dtype.is_some_and(DType::is_float))
        else {
            return Ok(value);
        };
        if dtype == Some(DType::F32) {
            return Ok(value);
        }
        let cast = Op::plain(OpKind::named("onnx.Cast"), [value]);
        let cast = cast.with_attr("to", Attr::Int(declared.element.into(), DType::I64));
        let source = self.listing.add_named(&output.name, "output");
        Ok(self.function.append(cast, [Type::pending()], source)[0])
    }

    pub(super) fn nodes(&mut self, scope: &mut Scope<'_, 'm>, nodes: &'m [Node]) -> Result<()> {
        for node in order::sorted(nodes) {
            self.nodes_read += 1 + (node.inputs.len() + node.outputs.len()) / 8;
            ensure!(
                self.nodes_read <= MAX_NODES && self.listing.size() <= MAX_LISTING,
                "its graph is too large: reknit reads up to {MAX_NODES} nodes, with functions inlined"
            );
            let domain = plain_domain(&node.domain);
            let results = match self.functions.get(&[domain, &node.op, &node.overload]) {
                Some(function) => self.call(scope, node, function)?,
                None if (domain, node.op.as_str()) == ("", "Constant") => {
                    self.literal(scope, node)?
                }
                None => self.op(scope, node)?,
            };
            for (name, value) in node.outputs.iter().zip(results).filter(|it| !it.0.is_empty()) {
                scope.define(name, value);
            }
        }
        Ok(())
    }

    /// The value of a `Constant` node.
    fn literal(&mut self, scope: &Scope<'_, 'm>, node: &'m Node) -> Result<Values> {
        let floats = |shape: &[usize], list: &[f32]| {
            Tensor::from_floats(DType::F32, shape, list.iter().map(|&it| it.into()).collect())
        };
        let ints = |shape: &[usize], list: &[i64]| {
            Tensor::from_ints(DType::I64, shape, list.iter().map(|&it| it.into()).collect())
        };
        let attribute = scope.attributes(node).first().map(|&(_, attribute)| attribute);
        let tensor = match attribute {
            Some(Attribute { tensor: Some(tensor), .. }) => tensor.load(self.read_external),
            Some(Attribute { sparse: Some(tensor), .. }) => tensor.load(self.read_external),
            Some(it) if it.kind == FLOAT => Ok(floats(&[], &[it.float])),
            Some(it) if it.kind == INT => Ok(ints(&[], &[it.int])),
            Some(it) if it.kind == FLOATS => Ok(floats(&[it.floats.len()], &it.floats)),
            Some(it) if it.kind == INTS => Ok(ints(&[it.ints.len()], &it.ints)),
            _ => Err(Error("is a constant that holds no numbers".to_owned())),
        };
        let value = self.constant(node.outputs.first().unwrap_or(&node.name), tensor)?;
        if attribute.and_then(|it| it.tensor.as_ref()).is_some_and(|it| it.has_nibbles()) {
            self.nibbles.insert(value);
        }
        Ok(Values::from_elem(value, 1))
    }

    fn op(&mut self, scope: &Scope<'_, 'm>, node: &'m Node) -> Result<Values> {
        let name = match plain_domain(&node.domain) {
            "" => node.op.clone(),
            domain => format!("{domain}.{}", node.op),
        };
        let detail = format!("({})", node.inputs.join(", "));
        let source = OpSource {
            range: self.listing.add_line(node.label(), &name, &detail),
            location: places::locate(&mut self.listing.locations, &scope.prefix, node),
        };
        let kind = OpKind::named(&format!("{}{name}", onnx::PREFIX));
        ensure!(kind != onnx::Yield::KIND, "ONNX has no op `{name}`");
        let mut op = Op::plain(kind, self.operands(scope, &node.inputs, source)?);
        let opset = scope.opset(&node.domain).unwrap_or(1);
        let mut attrs = vec![(SmolStr::new_static(onnx::OPSET), Attr::Int(opset, DType::I64))];
        if op.operands.iter().any(|operand| self.nibbles.contains(operand)) {
            attrs.push((SmolStr::new_static(onnx::HAS_NIBBLES), Attr::Unit));
        }
        for (name, attribute) in scope.attributes(node) {
            let attr = match &attribute.graph {
                Some(graph) => {
                    op.regions.push(self.region(scope, graph, source)?);
                    Attr::Int(op.regions.len() as i64 - 1, DType::I64)
                }
                None => self.attr(attribute).map_err(|why| {
                    Error(
                        format!("the `{name}` of `{}` {why}", node.label())
                            .escape_debug()
                            .to_string(),
                    )
                })?,
            };
            attrs.push((name.into(), attr));
        }
        op.attrs = Attrs::from_iter(attrs);
        let is_distinct = op.attrs.iter().is_sorted_by(|a, b| a.0 < b.0);
        ensure!(is_distinct, "`{}` has two attributes of one name", node.label().escape_debug());
        let results = node.outputs.iter().rposition(|name| !name.is_empty()).map_or(1, |at| at + 1);
        Ok(self.function.append(op, vec![Type::pending(); results], source))
    }

    fn operands(
        &mut self,
        scope: &Scope<'_, 'm>,
        names: &[String],
        at: OpSource,
    ) -> Result<Values> {
        let value =
            |name: &String| if name.is_empty() { Ok(self.absent(at)) } else { scope.get(name) };
        names.iter().map(value).collect()
    }

    fn absent(&mut self, source: OpSource) -> Value {
        self.function.append(tfl::NoValue { value: Attr::Unit }, [Type::None], source)[0]
    }

    fn attr(&self, attribute: &Attribute) -> Result<Attr> {
        let float = |&number: &f32| Attr::Float(Float(number.into()), DType::F32);
        Ok(match attribute.kind {
            _ if let Some(tensor) = &attribute.tensor => {
                Attr::Elements(tensor.load(self.read_external)?.into())
            }
            FLOAT => float(&attribute.float),
            INT => Attr::Int(attribute.int, DType::I64),
            TEXT => Attr::string(&attribute.text),
            FLOATS => Attr::Array(attribute.floats.iter().map(float).collect()),
            INTS => Attr::Ints(attribute.ints.as_slice().into(), DType::I64),
            TEXTS => Attr::Array(attribute.texts.iter().map(|text| Attr::string(text)).collect()),
            _ => Attr::Unit,
        })
    }

    fn region(&mut self, outer: &Scope<'_, 'm>, graph: &'m Graph, at: OpSource) -> Result<BlockId> {
        let mut scope = Scope {
            outer: Some(outer),
            arguments: outer.arguments.clone(),
            prefix: outer.prefix.clone(),
            depth: outer.deeper()?,
            ..Scope::new(outer.opsets)
        };
        let block = self.function.body.add_block(vec![Type::pending(); graph.inputs.len()]);
        let outer_block = std::mem::replace(&mut self.function.block, block);
        self.initializers(&mut scope, graph)?;
        for (input, &value) in graph.inputs.iter().zip(self.function.body.arguments(block)) {
            scope.define(&input.name, value);
        }
        self.nodes(&mut scope, &graph.nodes)?;
        let values = graph.outputs.iter().map(|it| scope.get(&it.name)).collect::<Result<_>>()?;
        self.function.append(onnx::Yield { values }, [], at);
        self.function.block = outer_block;
        Ok(block)
    }

    fn call(
        &mut self,
        caller: &Scope<'_, 'm>,
        node: &'m Node,
        callee: &'m proto::Function,
    ) -> Result<Values> {
        let mut scope = Scope {
            arguments: caller.attributes(node),
            prefix: format!("{}{}/", caller.prefix, node.label()),
            depth: caller.deeper()?,
            ..Scope::new(if callee.opsets.is_empty() { caller.opsets } else { &callee.opsets })
        };
        scope.arguments.extend(callee.defaults.iter().map(|it| (it.name.as_str(), it)));
        let source = self.function.own_source();
        let mut operands = self.operands(caller, &node.inputs, source)?.into_iter();
        for name in &callee.inputs {
            scope.define(name, operands.next().unwrap_or_else(|| self.absent(source)));
        }
        self.nodes(&mut scope, &callee.nodes)?;
        callee.outputs.iter().map(|name| scope.get(name)).collect()
    }
}
