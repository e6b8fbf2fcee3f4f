//! What a frontend writes a module with, when it reads a binary file.
//!
//! Diagnostics point into a text, so such a frontend makes one: a listing, with a line for each op.

use std::{fmt::Write, sync::Arc};

use reknit_syntax::{Ingested, Payload, Skeleton, TextRange, TextSize};
use reknit_tensor::{Bytes, Tensor};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use crate::{
    Attr, BlockId, Body, Constant, Function, Header, IntoOp, Locations, Module, OpSource, Slot,
    SlotData, Source, Symbol, Type, Value, Values, func, is_weight, port,
};

/// What the functions of a module share while they are read.
#[derive(Default)]
pub struct Listing {
    text: String,
    pub locations: Locations,
    payloads: Vec<Bytes>,
}

impl Listing {
    /// Adds the line `name = subject detail`, and gives the range of `subject` in it.
    pub fn add_line(&mut self, name: &str, subject: &str, detail: &str) -> TextRange {
        _ = write!(self.text, "{} = ", name.escape_debug());
        let start = TextSize::of(&self.text);
        _ = write!(self.text, "{}", subject.escape_debug());
        let range = TextRange::new(start, TextSize::of(&self.text));
        _ = writeln!(self.text, "{}", detail.escape_debug());
        range
    }

    /// The place of what has a name and no line of Python, such as a weight.
    pub fn add_named(&mut self, name: &str, subject: &str) -> OpSource {
        let range = self.add_line(name, subject, "");
        OpSource { range, location: self.locations.add_name(name.into()) }
    }

    /// Keeps the bytes of a weight, and gives what its slot holds.
    pub fn add_payload(&mut self, weight: &Tensor) -> SlotData {
        self.payloads.push(weight.stored_bytes().clone());
        let (dtype, shape) = (weight.dtype(), weight.shape().into());
        SlotData::Payload { index: self.payloads.len() - 1, skip: 0, dtype, shape }
    }

    /// The number of bytes in its lines.
    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn finish(self, functions: Vec<Function>) -> (Ingested, Module) {
        let (skeleton, payloads) = (Skeleton::listing(self.text), Payload::of_each(self.payloads));
        (Ingested { skeleton, payloads }, Module::new(functions, self.locations))
    }
}

/// A function that is being read, each of whose ops has its place in a [`Listing`].
pub struct ListedFunction {
    /// All but its body and its types, which [`ListedFunction::finish`] adds.
    function: Function,
    pub body: Body,
    /// Where new ops go.
    pub block: BlockId,
}

impl ListedFunction {
    /// `kind` is what the file's format calls a function.
    pub fn new(listing: &mut Listing, kind: &str, name: &str) -> ListedFunction {
        let function = Function {
            symbol: Symbol::Named(name.into()),
            header: Header { name: name.into(), ..Header::default() },
            body: None,
            slots: Vec::new(),
            resources: FxHashMap::default(),
            ops: Vec::new(),
            range: listing.add_line(kind, name, ""),
        };
        let mut body = Body::default();
        let block = body.add_block([]);
        ListedFunction { function, body, block }
    }

    pub fn add_argument(&mut self, ty: Type) -> Value {
        let value = self.body.add_value(ty);
        self.body.arguments_mut(Body::ENTRY).push(value);
        value
    }

    pub fn append(
        &mut self,
        op: impl IntoOp,
        types: impl IntoIterator<Item = Type>,
        source: OpSource,
    ) -> Values {
        let id = self.body.append(self.block, op.into_op(), types);
        self.function.ops.push(source);
        self.body[id].results.clone()
    }

    pub fn append_constant(&mut self, constant: Constant, source: OpSource) -> Value {
        let ty = constant.ty();
        self.append(func::Constant { value: Attr::Elements(constant) }, [ty], source)[0]
    }

    /// Appends a literal if `tensor` shapes the graph, and else a weight that no checkpoint binds.
    pub fn append_tensor(
        &mut self,
        listing: &mut Listing,
        tensor: &Tensor,
        source: OpSource,
    ) -> Value {
        let (dtype, shape, compacted) = (tensor.dtype(), tensor.shape(), tensor.compacted());
        if is_weight(&compacted) {
            let slot = self.add_slot(listing.add_payload(tensor), None);
            return self.append_constant(Constant::new(dtype, shape, slot), source);
        }
        // Bodies outlive the file, and must not keep it in memory.
        let bytes = Bytes::copy_from_slice(compacted.stored_bytes());
        let copy = Tensor::from_bytes(dtype, shape, bytes).expect("the bytes are a tensor's");
        self.append_constant(copy.into(), source)
    }

    /// A new slot. A checkpoint may fill one that has a name.
    pub fn add_slot(&mut self, data: SlotData, name: Option<SmolStr>) -> Source {
        let index = self.function.slots.len() as u32;
        self.function.resources.extend(name.map(|name| (index, name)));
        self.function.slots.push(data);
        Source::Slot(Slot { owner: self.function.symbol.clone(), index })
    }

    /// The place of the ops that belong to no node.
    pub fn own_source(&self) -> OpSource {
        OpSource { range: self.function.range, location: Default::default() }
    }

    /// Returns `values`, and gives the function's inputs and outputs these names.
    pub fn finish(mut self, values: Values, inputs: &[String], outputs: &[String]) -> Function {
        self.append(func::Return { values }, [], self.own_source());
        let named = |values: &[Value], names: &[String]| {
            let attrs = names.iter().map(|name| port::attrs(name, false));
            self.body.types(values).into_iter().zip(attrs).collect()
        };
        self.function.header.arguments = named(self.body.arguments(Body::ENTRY), inputs);
        self.function.header.results = named(self.body.results(Body::ENTRY), outputs);
        Function { body: Some(Arc::new(self.body)), ..self.function }
    }
}
