//! From a subgraph to a function. The subgraphs that its ops run become regions.

use std::{fmt::Write, sync::Arc};

use reknit_ir::{
    Attr, Attrs, BlockId, Body, Constant, Function, Header, IntoOp, LocationId, Op, OpKind,
    OpSource, Slot, SlotData, SmolStr, Source, Symbol, Type, Value, Values, WireType, func, tfl,
};
use reknit_syntax::{TextRange, TextSize};
use reknit_tensor::{DType, Error, Result, Tensor, ensure};

use super::{
    Reader,
    flat::{Table, item, within},
    options,
    tensor::{Data, Declared},
};
use crate::{
    envelope::{OpNote, SubgraphNote, TensorNote, computations},
    kernels,
    schema::{ABSENT, operator, subgraph},
    write::{INTERMEDIATES, MUTATES, intermediate_names},
};

/// Each level of regions is a level of recursion, here and in the passes.
const MAX_DEPTH: usize = 32;
/// Ranges in the listing are 32 bits wide.
const MAX_LISTING: usize = 1 << 30;

impl Reader<'_> {
    pub(super) fn function(&mut self, index: usize) -> Result<Function> {
        let name = self.names[&index].clone();
        let range = self.list(&format!("subgraph {index}"), &name, "")?;
        let symbol = Symbol::Named(name.clone());
        let mut builder = Builder {
            reader: self,
            symbol,
            body: Body::default(),
            slots: Vec::new(),
            ops: Vec::new(),
            open: Vec::new(),
        };
        let (_, note) = builder.block(index, None)?;
        let Builder { symbol, body, slots, ops, .. } = builder;
        let typed =
            |values| body.types(values).into_iter().map(|ty| (ty, Attrs::default())).collect();
        let (arguments, results) =
            (typed(body.arguments(Body::ENTRY)), typed(body.results(Body::ENTRY)));
        let places =
            computations(&name, &body).into_iter().map(|(op, it)| (it, ops[op.index()].range));
        self.envelope.places.extend(places);
        self.envelope.entries.insert(name.clone(), note);
        let header = Header { name, arguments, results, ..Header::default() };
        Ok(Function {
            symbol,
            header,
            body: Some(Arc::new(body)),
            slots,
            resources: Default::default(),
            ops,
            range,
        })
    }

    /// Adds a line to the listing, and gives the range of `subject` in it.
    fn list(&mut self, place: &str, subject: &str, detail: &str) -> Result<TextRange> {
        ensure!(self.listing.len() < MAX_LISTING, "the file has too many ops");
        let start = self.listing.len() + place.len() + ": ".len();
        let subject = subject.escape_debug().to_string();
        _ = writeln!(self.listing, "{place}: {subject}{detail}");
        Ok(TextRange::at(TextSize::new(start as u32), TextSize::of(&subject)))
    }
}

struct Builder<'r, 'a> {
    reader: &'r mut Reader<'a>,
    symbol: Symbol,
    body: Body,
    slots: Vec<SlotData>,
    ops: Vec<OpSource>,
    /// The subgraphs that are being read, outermost first.
    open: Vec<usize>,
}

/// One subgraph, while it is read into a block.
struct Scope {
    index: usize,
    block: BlockId,
    tensors: Vec<Declared>,
    values: Vec<Option<Value>>,
    /// Whether each tensor is a variable that starts as zeros.
    is_state: Vec<bool>,
    absent: Option<Value>,
}

impl Scope {
    fn notes(&self, tensors: &[i32]) -> Result<Vec<TensorNote>> {
        tensors.iter().map(|&it| Ok(item(&self.tensors, it, "tensor")?.note.clone())).collect()
    }
}

fn types(notes: &[TensorNote]) -> impl Iterator<Item = Type> {
    notes.iter().map(|it| it.ty.clone())
}

impl<'a> Builder<'_, 'a> {
    /// The inputs become the block's arguments, unless `given` has values for them.
    fn block(&mut self, index: usize, given: Option<&[Value]>) -> Result<(BlockId, SubgraphNote)> {
        ensure!(!self.open.contains(&index), "subgraph {index} runs itself");
        ensure!(self.open.len() < MAX_DEPTH, "subgraphs nest more than {MAX_DEPTH} deep");
        self.open.push(index);
        self.reader.visited.insert(index);
        let (table, place) = (self.reader.subgraphs[index], || format!("subgraph {index}"));
        let (mut scope, note) = within(place, self.open_block(index, table, given))?;
        for (at, op) in table.tables(subgraph::OPERATORS)?.into_iter().enumerate() {
            let place = format!("subgraph {index}, op {at}");
            within(|| place.clone(), self.operator(&mut scope, op, &place))?;
        }
        let values = within(place, self.values(&mut scope, &table.ints(subgraph::OUTPUTS)?))?;
        self.open.pop();
        let terminator = match self.open.is_empty() {
            true => func::Return { values }.into_op(),
            false => tfl::Yield { values }.into_op(),
        };
        self.append(&scope, &place(), terminator, [], "", OpNote::default())?;
        Ok((scope.block, note))
    }

    fn open_block(
        &mut self,
        index: usize,
        table: Table<'a>,
        given: Option<&[Value]>,
    ) -> Result<(Scope, SubgraphNote)> {
        table.check_fields("a subgraph", |field| field < subgraph::FIELDS)?;
        let (inputs, tables) = (table.ints(subgraph::INPUTS)?, table.tables(subgraph::TENSORS)?);
        let mut is_input = vec![false; tables.len()];
        for &input in &inputs {
            item(&tables, input, "tensor")?;
            is_input[input as usize] = true;
        }
        let declare = |(at, &table): (usize, &Table<'_>)| {
            within(|| format!("tensor {at}"), self.reader.declare(table, is_input[at]))
        };
        let tensors: Vec<Declared> =
            tables.iter().enumerate().map(declare).collect::<Result<_>>()?;
        let (values, is_state) = (vec![None; tensors.len()], vec![false; tensors.len()]);
        let mut scope =
            Scope { index, block: Body::ENTRY, tensors, values, is_state, absent: None };
        let note = SubgraphNote {
            name: table.string(subgraph::NAME)?,
            inputs: scope.notes(&inputs)?,
            outputs: scope.notes(&table.ints(subgraph::OUTPUTS)?)?,
        };
        scope.block = self.body.add_block(types(&note.inputs).filter(|_| given.is_none()));
        let arguments = given.unwrap_or(self.body.arguments(scope.block));
        ensure!(
            arguments.len() == inputs.len(),
            "it has {} inputs, but is given {}",
            inputs.len(),
            arguments.len()
        );
        for (&input, &value) in inputs.iter().zip(arguments) {
            let tensor = &scope.tensors[input as usize];
            ensure!(
                tensor.parameters.is_empty(),
                "its input `{}` is quantized by blocks",
                tensor.note.name
            );
            scope.values[input as usize] = Some(value);
        }
        Ok((scope, note))
    }

    fn operator(&mut self, scope: &mut Scope, table: Table<'a>, place: &str) -> Result<()> {
        let (kind, code) = self.reader.kind_of(table)?;
        let version = code.version;
        let mut attrs = within(|| format!("`{kind}`"), options::attrs(kind, table, &code.custom))?;
        attrs =
            with_intermediates(kind, attrs, &scope.notes(&table.ints(operator::INTERMEDIATES)?)?);
        let mutates = table.list(operator::MUTATES, DType::Bool)?;
        if !mutates.all(|it| it == 0.0) {
            attrs = attrs.with(MUTATES, Attr::Elements(mutates.into()));
        }
        let (inputs, outputs) = (table.ints(operator::INPUTS)?, table.ints(operator::OUTPUTS)?);
        let is_listed = |&tensor: &i32| tensor == ABSENT || (tensor as usize) < scope.tensors.len();
        ensure!(inputs.iter().all(is_listed), "`{kind}` takes a tensor that the subgraph lacks");
        let mut op = Op::new(kind, self.operands(scope, kind, table, &inputs, place)?, attrs);
        let mut note = OpNote { results: scope.notes(&outputs)?, regions: Vec::new() };
        if let Some(result) = note.results.first().filter(|_| kind == tfl::Quantize::KIND) {
            op.attrs = op.attrs.with("qtype", Attr::Type(result.ty.clone()));
        }
        self.regions(&mut op, table, &mut note)?;
        op.results = types(&note.results).map(|ty| self.body.add_value(ty)).collect();

        let written = op.operands.len();
        while op.operands.len() < kind.operands.len() && is_optional(kind, op.operands.len()) {
            op.operands.push(self.value(scope, ABSENT)?);
        }
        let is_hidden = |&tensor: &i32| {
            let at = tensor as usize;
            tensor != ABSENT && (scope.tensors[at].is_encoded || scope.is_state[at] && op.is_pure())
        };
        let is_sealed = inputs.iter().chain(&outputs).any(is_hidden) || !self.is_understood(&op);
        if is_sealed {
            op.operands.truncate(written);
        }
        let known =
            self.reader.envelope.versions.entry(kernels::usage(&self.body, &op)).or_default();
        *known = version.max(*known);
        if is_sealed {
            let sealed =
                tfl::Sealed { inputs: op.operands, op: kind.name.into(), attributes: op.attrs };
            op = Op { results: op.results, regions: op.regions, ..sealed.into_op() };
        }
        for (&output, &value) in outputs.iter().zip(&op.results) {
            let tensor = &scope.tensors[output as usize];
            ensure!(
                tensor.parameters.is_empty() && !scope.is_state[output as usize],
                "it writes to `{}`, which is a variable or is quantized by blocks",
                tensor.note.name
            );
            scope.values[output as usize] = Some(value);
        }
        let detail =
            outputs.first().map(|&it| format!(" → tensor {it} {:?}", note.results[0].name));
        self.link(scope, place, kind.name, op, &detail.unwrap_or_default(), note).map(drop)
    }

    fn operands(
        &mut self,
        scope: &mut Scope,
        kind: OpKind,
        table: Table<'a>,
        inputs: &[i32],
        place: &str,
    ) -> Result<Values> {
        // LiteRT takes a reshape's shape from its options, unless it is given a vector of them.
        let is_shape = |&tensor: &i32| {
            let ty = scope.tensors.get(tensor as usize).map(|it| &it.note.ty);
            ty.is_some_and(|ty| {
                ty.dtype() == Some(DType::I32) && ty.shape().is_none_or(|it| it.len() == 1)
            })
        };
        if kind != tfl::Reshape::KIND || inputs.is_empty() || inputs.get(1).is_some_and(is_shape) {
            return self.values(scope, inputs);
        }
        let (input, shape) =
            (self.value(scope, inputs[0])?, Constant::from(options::new_shape(table)?));
        let (ty, op) = (shape.ty(), tfl::Const { value: Attr::Elements(shape) }.into_op());
        Ok([input, self.append(scope, place, op, [ty], "", OpNote::default())?[0]][..].into())
    }

    fn regions(&mut self, op: &mut Op, table: Table<'a>, note: &mut OpNote) -> Result<()> {
        let subgraphs = options::subgraphs(op.kind, table)?;
        if op.kind == tfl::CallOnce::KIND {
            op.attrs = op
                .attrs
                .with("session_init_function", Attr::Str(self.reader.names[&subgraphs[0]].clone()));
            return Ok(());
        }
        if op.kind == tfl::Lstm::KIND {
            op.regions.push(self.body.add_block([]));
        }
        // The regions of an `if` take no arguments, and use the values around them.
        let given: Option<Values> = (op.kind == tfl::If::KIND)
            .then(|| op.operands.drain(op.operands.len().min(1)..).collect());
        for subgraph in subgraphs {
            let (block, region) = self.block(subgraph, given.as_deref())?;
            op.regions.push(block);
            note.regions.push(region);
        }
        Ok(())
    }

    /// Whether rules may rely on the op as on one from text.
    fn is_understood(&self, op: &Op) -> bool {
        let mut operands = op.operands.iter().enumerate();
        let mut hints = op.kind.layout.hints.iter();
        operands.all(|(at, &it)| self.body[it] != Type::None || is_optional(op.kind, at))
            && !hints.any(|(name, it)| {
                matches!(it.ty, WireType::List(_)) && op.attrs.get(name).is_some()
            })
            && !reknit_runtimes::loses_scales(&self.body, op)
            && reknit_ir::verify_op(&self.body, op).is_ok()
            && reknit_ir::check_fit(&self.body, op).is_ok()
    }

    fn values(&mut self, scope: &mut Scope, tensors: &[i32]) -> Result<Values> {
        tensors.iter().map(|&tensor| self.value(scope, tensor)).collect()
    }

    /// The value of a tensor. Constants and variables come into being at their first use.
    fn value(&mut self, scope: &mut Scope, tensor: i32) -> Result<Value> {
        let place = |scope: &Scope| format!("subgraph {}", scope.index);
        if tensor == ABSENT {
            if let Some(value) = scope.absent {
                return Ok(value);
            }
            let op = tfl::NoValue { value: Attr::Unit }.into_op();
            let value =
                self.append(scope, &place(scope), op, [Type::None], "", OpNote::default())?[0];
            return Ok(*scope.absent.insert(value));
        }
        if let Some(value) = item(&scope.values, tensor, "tensor")? {
            return Ok(*value);
        }
        let declared = scope.tensors[tensor as usize].clone();
        let name = format!("tensor {tensor} {:?}", declared.note.name);
        let op = within(|| name.clone(), self.source(scope, &declared))?;
        scope.is_state[tensor as usize] = op.kind == tfl::Variable::KIND;
        let (ty, note) = (
            declared.note.ty.clone(),
            OpNote { results: vec![declared.note], regions: Vec::new() },
        );
        let value = self.append(scope, &place(scope), op, [ty], &format!(" → {name}"), note)?[0];
        Ok(*scope.values[tensor as usize].insert(value))
    }

    /// The op that gives a tensor which no operator does.
    fn source(&mut self, scope: &mut Scope, tensor: &Declared) -> Result<Op> {
        let TensorNote { ty, is_variable, encoding, .. } = &tensor.note;
        let encoding = (!encoding.is_empty()).then(|| encoding.clone());
        if *is_variable {
            ensure!(
                tensor.buffer.is_none() && tensor.parameters.is_empty(),
                "it is a variable with data, which LiteRT does not take"
            );
            return Ok(tfl::Variable { encoding }.into_op());
        }
        let is_empty = ty.static_shape().is_some_and(|it| it.contains(&0));
        let is_sparse = tensor.note.encoding.get("sparsity").is_some();
        ensure!(
            tensor.buffer.is_some() || is_empty || is_sparse,
            "it is used before anything gives it a value"
        );
        let shape = ty
            .static_shape()
            .ok_or_else(|| Error("it has data, but a negative size".to_owned()))?;
        if let Some(dtype) = ty.storage().filter(|_| !tensor.is_encoded) {
            let value = Attr::Elements(self.constant(tensor.buffer, dtype, shape)?);
            return Ok(match ty.quantization() {
                Some(_) => tfl::QConst { qtype: ty.clone(), value }.into_op(),
                None => tfl::Const { value }.into_op(),
            });
        }
        let is_plain = |&it: &i32| {
            scope.tensors.get(it as usize).is_some_and(|it| !it.is_encoded && it.buffer.is_some())
        };
        ensure!(
            tensor.parameters.iter().all(is_plain),
            "its scales or zero points are not plain constants"
        );
        let parameters = self.values(scope, &tensor.parameters)?;
        let size = tensor.buffer.map_or(0, |it| self.reader.buffers[it].len());
        let bytes = self.constant(tensor.buffer, DType::U8, &[size])?;
        let (ty, op) = (bytes.ty(), tfl::Const { value: Attr::Elements(bytes) }.into_op());
        let bytes = self.append(
            scope,
            &format!("subgraph {}", scope.index),
            op,
            [ty],
            "",
            OpNote::default(),
        )?[0];
        Ok(tfl::EncodedConst { bytes, parameters, encoding }.into_op())
    }

    fn constant(
        &mut self,
        buffer: Option<usize>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Constant> {
        let Some(buffer) = buffer else { return Ok(Tensor::splat(dtype, shape, 0.0).into()) };
        Ok(match self.reader.data(buffer, dtype, shape)? {
            Data::Literal(flat) => {
                Tensor::from_bytes(dtype, shape, flat.stored_bytes().clone())?.into()
            }
            Data::Payload(index) => {
                let slot = Slot { owner: self.symbol.clone(), index: self.slots.len() as u32 };
                self.slots.push(SlotData::Payload { index, skip: 0, dtype, shape: shape.into() });
                Constant::new(dtype, shape, Source::Slot(slot))
            }
        })
    }

    fn append<const N: usize>(
        &mut self,
        scope: &Scope,
        place: &str,
        op: Op,
        types: [Type; N],
        detail: &str,
        note: OpNote,
    ) -> Result<Values> {
        let results = types.into_iter().map(|ty| self.body.add_value(ty)).collect();
        self.link(scope, place, op.kind.name, Op { results, ..op }, detail, note)
    }

    fn link(
        &mut self,
        scope: &Scope,
        place: &str,
        name: &str,
        op: Op,
        detail: &str,
        note: OpNote,
    ) -> Result<Values> {
        let range = self.reader.list(place, name, detail)?;
        let name = note.results.first().map(|it| it.name.clone()).filter(|it| !it.is_empty());
        let location = name.map_or(LocationId::default(), |it| self.reader.locations.add_name(it));
        self.ops.push(OpSource { range, location });
        self.reader.envelope.ops.insert(range, note);
        let id = self.body.add_op(op);
        self.body.link(id, scope.block, None);
        Ok(self.body[id].results.clone())
    }
}

/// Whether an operand may be left out. No rule reads those of an op with effects.
fn is_optional(kind: OpKind, operand: usize) -> bool {
    !kind.is(reknit_ir::Traits::PURE) && !kind.layout.states.is_empty()
        || kind.operands.get(operand) == Some(&"bias")
}

/// An op's scratch tensors are attributes: those that its row names, or else one list.
fn with_intermediates(kind: OpKind, attrs: Attrs, tensors: &[TensorNote]) -> Attrs {
    let types = types(tensors).map(Attr::Type);
    match tensors.len() {
        0 => attrs,
        count if count == intermediate_names(kind).count() => attrs
            .iter()
            .cloned()
            .chain(intermediate_names(kind).map(SmolStr::new_static).zip(types))
            .collect(),
        _ => attrs.with(INTERMEDIATES, Attr::Array(types.collect())),
    }
}
