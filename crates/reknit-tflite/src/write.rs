//! From functions to a file: its subgraphs, operator codes, signatures and metadata.

mod fields;
mod file;
mod names;
mod operator;
mod piece;
mod subgraph;
mod tensor;

use flatbuffers::FlatBufferBuilder;
use reknit_ir::{Body, Constant, DefUse, OpKind, SmolStr};
use reknit_runtimes::{Release, versions::Gate};
use reknit_syntax::TextRange;
use reknit_tensor::{Bytes, DType, Digest, Tensor};
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::{
    fields::{Builder, Field, Table},
    file::Buffers,
    piece::Content,
    subgraph::FunctionWriter,
};
pub use self::{
    file::File,
    piece::{Deferred, Piece},
};
pub(crate) use self::{
    operator::{INTERMEDIATES, MUTATES, intermediate_names},
    piece::size_in_file,
};
use crate::{
    Envelope, Signature,
    envelope::SignatureNote,
    metadata::OWN_DESCRIPTION,
    schema::{self, metadata, model, operator_code, signature, tensor_map},
};

/// A function that has passed [`crate::check_op`], op by op.
pub struct Entry<'a> {
    pub name: &'a str,
    /// One to add to those in the envelope.
    pub signature: Option<Signature>,
    pub body: &'a Body,
    pub uses: &'a DefUse,
    /// What the user's program calls each op, if anything.
    pub op_names: Vec<Option<&'a str>>,
    /// Where in the input each op came from.
    pub op_ranges: Vec<Option<TextRange>>,
}

/// The oldest runtime that can load a file.
#[derive(Debug, Clone, Copy)]
pub struct LeastRuntime {
    pub release: Release,
    /// The first op that needs it, and that op's version if that is the reason.
    pub op: OpKind,
    pub version: Option<i32>,
}

/// The metadata that holds [`LeastRuntime::release`] as text, filled up with zeros.
const MIN_RUNTIME_VERSION: &str = "min_runtime_version";
const MIN_RUNTIME_VERSION_BYTES: usize = 16;

/// The values of every constant, scale and zero point that is not deferred.
pub type Values = FxHashMap<Constant, Tensor>;

/// Only the constants of ops can be among these.
pub type DeferredWeights = FxHashMap<Constant, Deferred>;

fn value_of<'a>(constant: &'a Constant, values: &'a Values) -> Option<&'a Tensor> {
    constant.literal().or_else(|| values.get(constant))
}

pub fn write(
    entries: &[Entry<'_>],
    values: &Values,
    deferred: &DeferredWeights,
    envelope: &Envelope,
) -> File {
    /// About what an op takes with its tensor. A builder that has to grow copies all that it holds.
    const BYTES_PER_OP: usize = 200;
    let ops: usize = entries.iter().map(|entry| entry.body.op_count()).sum();
    let mut writer = Writer {
        builder: Builder(FlatBufferBuilder::with_capacity((ops * BYTES_PER_OP).min(1 << 30))),
        entries,
        entry_indices: entries.iter().enumerate().rev().map(|(at, it)| (it.name, at)).collect(),
        values,
        deferred,
        envelope,
        subgraphs: vec![None; entries.len()],
        buffers: Vec::with_capacity(values.len()),
        buffer_indices: FxHashMap::with_capacity_and_hasher(values.len(), FxBuildHasher),
        codes: Vec::new(),
        gates: Vec::new(),
        ops: 0,
    };
    let boundaries: Vec<_> =
        (0..entries.len()).map(|index| FunctionWriter::write(&mut writer, index)).collect();
    let least_runtime = writer.require_least_runtime();
    let mut fields = vec![
        (model::VERSION, Field::Int(schema::VERSION as i32)),
        (model::SIGNATURES, writer.signatures(&boundaries)),
        (model::OPERATOR_CODES, writer.codes()),
    ];
    fields.extend(writer.metadata(least_runtime));
    let Writer { mut builder, subgraphs, buffers, ops, .. } = writer;
    let subgraphs: Vec<Table> = subgraphs.into_iter().flatten().collect();
    let (buffers, buffer_tables) = Buffers::build(&mut builder.0, buffers);
    fields.extend([
        (model::SUBGRAPHS, builder.vector(&subgraphs)),
        (model::BUFFERS, builder.vector(&buffer_tables)),
        (
            model::DESCRIPTION,
            builder.string(envelope.description.as_deref().unwrap_or(OWN_DESCRIPTION)),
        ),
    ]);
    let root = builder.table(fields);
    builder.0.finish(root, Some(schema::IDENTIFIER));
    buffers.finish(builder.0.finished_data(), envelope.trailer.as_ref(), ops, least_runtime)
}

struct Writer<'a> {
    builder: Builder,
    entries: &'a [Entry<'a>],
    entry_indices: FxHashMap<&'a str, usize>,
    values: &'a Values,
    deferred: &'a DeferredWeights,
    envelope: &'a Envelope,
    /// The entries, and after them the regions. Each has its place before it is written.
    subgraphs: Vec<Option<Table>>,
    buffers: Vec<Content>,
    /// By a digest of how each starts, or of all of it if an earlier one starts alike.
    buffer_indices: FxHashMap<Digest, usize>,
    codes: Vec<Code>,
    /// Each op that needs a later release than its version tells.
    gates: Vec<(OpKind, Gate)>,
    ops: usize,
}

/// A version of an op that is in use.
#[derive(PartialEq)]
struct Code {
    op: OpKind,
    number: i32,
    custom: Option<SmolStr>,
    version: i32,
}

/// The tensors of a subgraph's inputs and of its outputs.
type Boundary = [Vec<i32>; 2];

impl Writer<'_> {
    fn codes(&mut self) -> Field {
        let table = |code: &Code| {
            let custom = code
                .custom
                .as_ref()
                .map(|it| (operator_code::CUSTOM_CODE, self.builder.string(it)));
            let fields = [
                (operator_code::CODE, Field::Int(code.number)),
                (operator_code::VERSION, Field::Int(code.version)),
                (operator_code::SHORT_CODE, Field::Byte(code.number.min(i8::MAX.into()) as u8)),
            ];
            self.builder.table(custom.into_iter().chain(fields))
        };
        let tables: Vec<Table> = self.codes.iter().map(table).collect();
        self.builder.vector(&tables)
    }

    /// Those of the file that was read, or else one for each entry.
    fn signatures(&mut self, boundaries: &[Boundary]) -> Field {
        let numbered = |names: &[String]| names.iter().map(SmolStr::from).zip(0..).collect();
        let own = self.entries.iter().filter_map(|entry| {
            let Signature { key, inputs, outputs } = entry.signature.as_ref()?;
            Some(SignatureNote {
                key: key.into(),
                function: entry.name.into(),
                inputs: numbered(inputs),
                outputs: numbered(outputs),
            })
        });
        let mut tables = Vec::new();
        for note in self.envelope.signatures.iter().cloned().chain(own) {
            let Some(index) = self.entry_named(&note.function) else { continue };
            let [inputs, outputs] = &boundaries[index];
            let fields = [
                (signature::INPUTS, self.tensor_map(&note.inputs, inputs)),
                (signature::OUTPUTS, self.tensor_map(&note.outputs, outputs)),
                (signature::KEY, self.builder.string(&note.key)),
                (signature::SUBGRAPH, Field::Int(index as i32)),
            ];
            tables.push(self.builder.table(fields));
        }
        self.builder.vector(&tables)
    }

    fn entry_named(&self, name: &str) -> Option<usize> {
        self.entry_indices.get(name).copied()
    }

    fn tensor_map(&mut self, names: &[(SmolStr, usize)], tensors: &[i32]) -> Field {
        let pair = |(name, position): &(SmolStr, usize)| {
            let name = self.builder.string(name);
            self.builder.table([
                (tensor_map::NAME, name),
                (tensor_map::TENSOR, Field::Int(tensors[*position])),
            ])
        };
        let pairs: Vec<Table> = names.iter().map(pair).collect();
        self.builder.vector(&pairs)
    }

    /// Adds the code of a gate, if the ops' own versions would let too old a runtime load the file.
    /// None if the release of no op is known, as in a file of custom ops.
    fn require_least_runtime(&mut self) -> Option<LeastRuntime> {
        let needs = self.codes.iter().rev().filter_map(|&Code { op, version, .. }| {
            Some(LeastRuntime {
                release: Release::first_with(op, version)?,
                op,
                version: Some(version),
            })
        });
        let mut least = needs.max_by_key(|need| need.release)?;
        for &(op, (gate, version)) in &self.gates {
            let version = i32::from(version);
            let release = Release::first_with(gate, version).expect("a gate has a release");
            if release > least.release {
                least = LeastRuntime { release, op, version: None };
                let number = gate.builtin.expect("a gate is a builtin op").code;
                self.codes.push(Code { op: gate, number, custom: None, version });
            }
        }
        Some(least)
    }

    /// The metadata of the file that was read, with the least runtime brought up to date.
    fn metadata(
        &mut self,
        least_runtime: Option<LeastRuntime>,
    ) -> impl Iterator<Item = (u16, Field)> + use<> {
        let mut entries = self.envelope.metadata.clone();
        if let Some(LeastRuntime { release, .. }) = least_runtime {
            let text = format!("{:\0<MIN_RUNTIME_VERSION_BYTES$}", release.to_string());
            let entry = (Some(MIN_RUNTIME_VERSION.into()), Bytes::from(text));
            match entries.iter_mut().find(|(name, _)| name.as_deref() == Some(MIN_RUNTIME_VERSION))
            {
                Some(outdated) => *outdated = entry,
                None => entries.insert(entries.partition_point(|(name, _)| name.is_some()), entry),
            }
        }
        let (mut named, mut unnamed) = (Vec::new(), Vec::new());
        for (name, bytes) in &entries {
            let tensor = Tensor::from_bytes(DType::U8, &[bytes.len()], bytes.clone());
            self.buffers.extend(tensor.map(Content::Tensor));
            let buffer = self.buffers.len() as i32;
            match name.as_ref().map(|it| self.builder.string(it)) {
                Some(name) => named.push(
                    self.builder
                        .table([(metadata::NAME, name), (metadata::BUFFER, Field::Int(buffer))]),
                ),
                None => unnamed.push(buffer),
            }
        }
        let named = (!named.is_empty()).then(|| (model::METADATA, self.builder.vector(&named)));
        named.into_iter().chain(
            (!unnamed.is_empty()).then(|| (model::METADATA_BUFFERS, self.builder.vector(&unnamed))),
        )
    }

    /// The index of the buffer with these elements, in whatever shape.
    fn buffer(&mut self, constant: &Constant) -> i32 {
        if constant.count() == 0 {
            return 0;
        }
        let Some(weight) = self.deferred.get(constant) else {
            return self.buffer_of(self.values[constant].compacted());
        };
        let next = self.buffers.len();
        let index = *self.buffer_indices.entry(weight.digest()).or_insert(next);
        if index == next {
            self.buffers.push(Content::Deferred(weight.clone()));
        }
        index as i32 + 1
    }

    fn buffer_of_strings(&mut self, strings: &[Vec<u8>]) -> i32 {
        let bytes = reknit_ir::strings::to_buffer(strings);
        let bytes = Tensor::from_bytes(reknit_tensor::DType::U8, &[bytes.len()], bytes.into());
        self.buffer_of(bytes.expect("the shape counts the bytes"))
    }

    fn buffer_of(&mut self, tensor: Tensor) -> i32 {
        /// Weights that differ do so early, so only equal ones are read to their end.
        const PREFIX: usize = 256;
        let (bytes, next) = (tensor.stored_bytes(), self.buffers.len());
        let mut first_with = |bytes: &[u8]| {
            let key = Digest::of(&(tensor.dtype(), tensor.count(), bytes));
            *self.buffer_indices.entry(key).or_insert(next)
        };
        let mut index = first_with(&bytes[..bytes.len().min(PREFIX)]);
        if matches!(self.buffers.get(index), Some(Content::Tensor(it)) if it.stored_bytes() != bytes)
        {
            index = first_with(bytes);
        }
        if index == next {
            self.buffers.push(Content::Tensor(tensor));
        }
        // The first buffer of a file is the empty one.
        index as i32 + 1
    }
}
