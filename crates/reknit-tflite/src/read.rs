//! From a `.tflite` file to a module, as lowering would give it, and the envelope around it.

mod flat;
mod function;
mod options;
mod tensor;

use reknit_ir::{Attr, Attrs, Function, Locations, Module, OpKind, SmolStr, tfl};
use reknit_syntax::{Ingested, Payload, Skeleton};
use reknit_tensor::{Bytes, DType, Error, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use self::flat::{Flat, Table, item, within};
use crate::{
    Envelope,
    envelope::SignatureNote,
    metadata::refuse_indexed,
    schema::{
        self, buffer, metadata, model, operator, operator_code, signature, subgraph, tensor_map,
    },
    trailer::Trailer,
};

/// How many bytes [`is_flatbuffer`] needs.
const HEAD: usize = 8;

#[derive(Debug, PartialEq, Eq)]
pub struct Model {
    pub module: Module,
    pub envelope: Envelope,
}

pub fn is_flatbuffer(head: &[u8]) -> bool {
    head.get(4..HEAD) == Some(schema::IDENTIFIER.as_bytes())
}

/// The skeleton is a listing with a line for each op, in which the module has its ranges.
pub fn read(bytes: Bytes) -> Result<(Ingested, Model)> {
    let flat = Flat::new(bytes.clone());
    let root = flat.root()?;
    let version = root.int(model::VERSION, DType::U32)?;
    ensure!(
        version == schema::VERSION,
        "it has version {version} of the schema, and reknit reads only version 3"
    );
    root.check_fields("the model", |field| field < model::FIELDS)?;
    let data = |it: &Table<'_>| it.bytes_anywhere(buffer::DATA, buffer::OFFSET, buffer::SIZE);
    let mut reader = Reader {
        flat: &flat,
        subgraphs: root.tables(model::SUBGRAPHS)?,
        codes: root
            .tables(model::OPERATOR_CODES)?
            .into_iter()
            .map(Code::read)
            .collect::<Result<_>>()?,
        buffers: root.tables(model::BUFFERS)?.iter().map(data).collect::<Result<_>>()?,
        knows_ranks: false,
        names: FxHashMap::default(),
        constants: FxHashMap::default(),
        payloads: Vec::new(),
        listing: String::new(),
        locations: Locations::default(),
        visited: FxHashSet::default(),
        envelope: Envelope::default(),
    };
    ensure!(!reader.subgraphs.is_empty(), "it has no subgraph");
    for subgraph in &reader.subgraphs {
        let tensors = subgraph.tables(subgraph::TENSORS)?;
        reader.knows_ranks |= tensors.iter().any(|it| it.has(schema::tensor::HAS_RANK));
    }
    reader.metadata(root)?;
    let functions = reader.functions(root)?;
    reader.envelope.trailer = Trailer::find(&bytes, flat.end())?;
    let Reader { listing, locations, envelope, payloads, .. } = reader;
    let model = Model { module: Module::new(functions, locations), envelope };
    Ok((Ingested { skeleton: Skeleton::listing(listing), payloads }, model))
}

/// An entry in the file's list of the ops that it uses.
#[derive(Clone)]
struct Code {
    number: i32,
    /// The rows with that number: none for an unknown op, and two for an LSTM.
    kinds: Vec<OpKind>,
    custom: SmolStr,
    version: i32,
}

impl Code {
    fn read(table: Table<'_>) -> Result<Code> {
        let short = table.int(operator_code::SHORT_CODE, DType::I8)?;
        let number = table.int(operator_code::CODE, DType::I32)?.max(short) as i32;
        Ok(Code {
            number,
            kinds: OpKind::all()
                .filter(|it| it.builtin.is_some_and(|it| it.code == number))
                .collect(),
            custom: table.string(operator_code::CUSTOM_CODE)?,
            version: table.int(operator_code::VERSION, DType::I32)?.max(1) as i32,
        })
    }
}

struct Reader<'a> {
    flat: &'a Flat,
    subgraphs: Vec<Table<'a>>,
    codes: Vec<Code>,
    buffers: Vec<Bytes>,
    /// Old files do not tell a scalar from a tensor of unknown rank.
    knows_ranks: bool,
    /// The name of each subgraph that becomes a function. The others become regions.
    names: FxHashMap<usize, SmolStr>,
    /// What each buffer is, when read as so many elements of a type.
    constants: FxHashMap<(usize, DType, usize), tensor::Data>,
    payloads: Vec<Payload>,
    listing: String,
    locations: Locations,
    visited: FxHashSet<usize>,
    envelope: Envelope,
}

impl Reader<'_> {
    fn metadata(&mut self, root: Table<'_>) -> Result<()> {
        self.envelope.description = Some(root.string(model::DESCRIPTION)?);
        let mut entries = Vec::new();
        for entry in root.tables(model::METADATA)? {
            let name = entry.string(metadata::NAME)?;
            refuse_indexed(&name)?;
            entries.push((Some(name), entry.index(metadata::BUFFER)?));
        }
        entries
            .extend(root.ints(model::METADATA_BUFFERS)?.into_iter().map(|it| (None, it as usize)));
        for (name, index) in entries {
            let bytes = item(&self.buffers, index, "buffer")?;
            self.flat.spend(bytes.len())?;
            self.envelope.metadata.push((name, Bytes::copy_from_slice(bytes)));
        }
        Ok(())
    }

    /// A function for the first subgraph, for each with a signature, and for each that is no region.
    fn functions(&mut self, root: Table<'_>) -> Result<Vec<Function>> {
        let signatures = root.tables(model::SIGNATURES)?;
        let mut is_function = vec![true; self.subgraphs.len()];
        let mut wanted = vec![0];
        for (index, subgraph) in self.subgraphs.iter().enumerate() {
            for (at, op) in subgraph.tables(subgraph::OPERATORS)?.into_iter().enumerate() {
                let mut note_calls = || {
                    let (kind, _) = self.kind_of(op)?;
                    for callee in options::subgraphs(kind, op)? {
                        item(&self.subgraphs, callee, "subgraph")?;
                        is_function[callee] = false;
                        wanted.extend((kind == tfl::CallOnce::KIND).then_some(callee));
                    }
                    Ok(())
                };
                within(|| format!("subgraph {index}, op {at}"), note_calls())?;
            }
        }
        for signature in &signatures {
            wanted.push(signature.index(signature::SUBGRAPH)?);
        }
        for index in wanted {
            item(&self.subgraphs, index, "subgraph")?;
            is_function[index] = true;
        }
        let indices: Vec<usize> = (0..is_function.len()).filter(|&it| is_function[it]).collect();
        let mut taken = FxHashSet::default();
        for &index in &indices {
            let mut name = if index == 0 {
                "main".into()
            } else {
                self.subgraphs[index].string(subgraph::NAME)?
            };
            while name.is_empty() || !taken.insert(name.clone()) {
                name = format!("{name}_{index}").into();
            }
            self.names.insert(index, name);
        }
        for signature in signatures {
            let note = self.signature(signature)?;
            self.envelope.signatures.push(note);
        }
        let mut functions: Vec<_> =
            indices.into_iter().map(|it| self.function(it)).collect::<Result<_>>()?;
        functions.iter_mut().for_each(|function| self.export(function));
        match (0..self.subgraphs.len()).find(|it| !self.visited.contains(it)) {
            Some(index) => Err(Error(format!("subgraph {index} is part of a cycle of calls"))),
            None => Ok(functions),
        }
    }

    fn kind_of(&self, op: Table<'_>) -> Result<(OpKind, &Code)> {
        let code = item(&self.codes, op.index(operator::CODE_INDEX)?, "operator code")?;
        let operands = op.ints(operator::INPUTS)?.len();
        let kind = code.kinds.iter().find(|it| it.operands.len() == operands).or(code.kinds.last());
        let unknown = || {
            format!("reknit does not know the builtin op {}", schema::unsupported_op(code.number))
        };
        Ok((*kind.ok_or_else(|| Error(unknown()))?, code))
    }

    fn signature(&self, table: Table<'_>) -> Result<SignatureNote> {
        let (key, index) = (table.string(signature::KEY)?, table.index(signature::SUBGRAPH)?);
        let names = |field, boundary| -> Result<Vec<_>> {
            let tensors = self.subgraphs[index].ints(boundary)?;
            let pair = |pair: Table<'_>| {
                let (name, tensor) =
                    (pair.string(tensor_map::NAME)?, pair.index(tensor_map::TENSOR)?);
                let position = tensors.iter().position(|&it| it as usize == tensor);
                ensure!(
                    position.is_some(),
                    "`{name}` of the signature `{key}` is not an input or output of subgraph {index}"
                );
                Ok((name, position.unwrap_or(0)))
            };
            table.tables(field)?.into_iter().map(pair).collect()
        };
        Ok(SignatureNote {
            inputs: names(signature::INPUTS, subgraph::INPUTS)?,
            outputs: names(signature::OUTPUTS, subgraph::OUTPUTS)?,
            function: self.names[&index].clone(),
            key,
        })
    }

    /// Says a function's names in its header too, as an export in text would.
    fn export(&self, Function { header, .. }: &mut Function) {
        let note = &self.envelope.entries[&header.name];
        let names = [("inputs", &note.inputs), ("outputs", &note.outputs)].map(|(key, tensors)| {
            let names: Vec<&str> = tensors.iter().map(|it| it.name.as_str()).collect();
            (SmolStr::new_static(key), Attr::Str(names.join(",").into()))
        });
        header.attrs =
            Attrs::default().with("tf.entry_function", Attr::Dict(names.into_iter().collect()));
        let Some(signature) = self.envelope.signatures.iter().find(|it| it.function == header.name)
        else {
            return;
        };
        let path = |name: &SmolStr| Attr::Array([Attr::Str(name.clone())].into());
        header.attrs = header.attrs.with("tf_saved_model.exported_names", path(&signature.key));
        for (values, names) in
            [(&mut header.arguments, &signature.inputs), (&mut header.results, &signature.outputs)]
        {
            for (name, position) in names {
                values[*position].1 =
                    Attrs::default().with("tf_saved_model.index_path", path(name));
            }
        }
    }
}
