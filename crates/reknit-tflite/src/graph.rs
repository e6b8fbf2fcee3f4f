//! The flatbuffer's tables: subgraphs, tensors, operators and signatures.

use std::collections::hash_map;

use flatbuffers::{FlatBufferBuilder, Push, UnionWIPOffset, WIPOffset};
use reknit_ir::{Body, Builtin, Constant, Op, OpId, QuantType, Type, Value, Wire};
use reknit_tensor::{Digest, Tensor};
use rustc_hash::FxHashMap;

use crate::{
    File, Signature,
    file::{Buffers, Table},
    kernels,
    schema::{self, *},
};

/// A function that has passed [`crate::check_op`], op by op.
pub struct Entry<'a> {
    pub name: &'a str,
    pub signature: Signature,
    pub body: &'a Body,
    /// What the user's program calls each op, if anything.
    pub op_names: Vec<Option<&'a str>>,
}

/// The values of every constant, scale and zero point. Those with one digest share a buffer.
pub type Values = FxHashMap<Constant, (Digest, Tensor)>;

pub fn write(entries: &[Entry<'_>], values: &Values) -> File {
    let mut writer = Writer {
        builder: FlatBufferBuilder::with_capacity(1 << 16),
        values,
        buffers: Vec::new(),
        buffer_indices: FxHashMap::default(),
        codes: Vec::new(),
        ops: 0,
    };
    let (subgraphs, signatures): (Vec<_>, Vec<_>) =
        entries.iter().enumerate().map(|(index, entry)| writer.subgraph(index, entry)).unzip();
    let Writer { mut builder, buffers, codes, ops, .. } = writer;
    let codes: Vec<Table> = codes
        .into_iter()
        .map(|(code, version)| {
            table(&mut builder, |fields| {
                fields.push_slot_always(operator_code::SHORT_CODE, code.min(i8::MAX.into()) as i8);
                fields.push_slot_always(operator_code::CODE, code);
                fields.push_slot_always(operator_code::VERSION, i32::from(version));
            })
        })
        .collect();
    let (buffers, buffer_tables) = Buffers::build(&mut builder, buffers);
    let lists = [
        (model::OPERATOR_CODES, codes),
        (model::SUBGRAPHS, subgraphs),
        (model::BUFFERS, buffer_tables),
        (model::SIGNATURES, signatures),
    ];
    let lists = lists.map(|(field, tables)| (field, vector(&mut builder, &tables)));
    let description = builder.create_string("reknit");
    let root = table(&mut builder, |fields| {
        fields.push_slot_always(model::VERSION, schema::VERSION);
        fields.push_slot_always(model::DESCRIPTION, description);
        lists.into_iter().for_each(|(field, list)| fields.push_slot_always(field, list));
    });
    builder.finish(root, Some(schema::IDENTIFIER));
    buffers.finish(builder.finished_data().to_vec(), ops)
}

fn table<'b>(
    builder: &mut FlatBufferBuilder<'b>,
    fields: impl FnOnce(&mut FlatBufferBuilder<'b>),
) -> Table {
    let start = builder.start_table();
    fields(builder);
    builder.end_table(start)
}

fn vector<T: Push + 'static>(
    builder: &mut FlatBufferBuilder<'_>,
    items: &[T],
) -> WIPOffset<UnionWIPOffset> {
    builder.create_vector(items).as_union_value()
}

struct Writer<'a> {
    builder: FlatBufferBuilder<'a>,
    values: &'a Values,
    buffers: Vec<Tensor>,
    buffer_indices: FxHashMap<Digest, u32>,
    /// Each builtin code in use, with the highest version that any of its ops needs.
    codes: Vec<(i32, u8)>,
    ops: usize,
}

/// The tensors of one subgraph.
struct Tensors {
    tables: Vec<Table>,
    /// The tensor of each value; −1, which marks an absent operand, until it has one.
    indices: Vec<i32>,
    /// How often each name was asked for.
    names: FxHashMap<String, usize>,
}

impl Tensors {
    fn of(&self, values: &[Value]) -> Vec<i32> {
        values.iter().map(|value| self.indices[value.index()]).collect()
    }

    /// `name`, with a number after it if it is taken.
    fn unique(&mut self, name: &str) -> String {
        let mut candidate = name.to_owned();
        loop {
            match self.names.entry(candidate) {
                hash_map::Entry::Vacant(free) => return free.insert_entry(0).key().clone(),
                hash_map::Entry::Occupied(mut taken) => {
                    *taken.get_mut() += 1;
                    candidate = format!("{}_{}", taken.key(), taken.get());
                }
            }
        }
    }
}

impl Writer<'_> {
    /// Gives the tables of the subgraph and of its signature.
    fn subgraph(&mut self, index: usize, entry: &Entry<'_>) -> (Table, Table) {
        let Entry { body, signature, .. } = entry;
        let (inputs, outputs) = (body.arguments(Body::ENTRY), body.results(Body::ENTRY));
        let mut tensors = Tensors {
            tables: Vec::new(),
            indices: vec![-1; body.value_count()],
            names: FxHashMap::default(),
        };
        let constants: FxHashMap<Value, &Constant> = body
            .ops(Body::ENTRY)
            .filter_map(|op| Some((body[op].constant()?, body[op].results[0])))
            .map(|(it, value)| (value, it))
            .collect();
        let declare =
            |writer: &mut Self, tensors: &mut Tensors, value: Value, name: &dyn Fn() -> String| {
                if tensors.indices[value.index()] < 0 && body[value] != Type::None {
                    tensors.indices[value.index()] = tensors.tables.len() as i32;
                    let name = tensors.unique(&name());
                    tensors.tables.push(writer.tensor(
                        &body[value],
                        &name,
                        constants.get(&value).copied(),
                    ));
                }
            };
        for (&value, name) in
            inputs.iter().zip(&signature.inputs).chain(outputs.iter().zip(&signature.outputs))
        {
            declare(self, &mut tensors, value, &|| name.clone());
        }
        let mut operators = Vec::new();
        for id in body.ops(Body::ENTRY) {
            let (op, name) = (&body[id], op_name(entry, id));
            let Some(builtin) = op.kind.builtin else { continue };
            op.results
                .iter()
                .for_each(|&result| declare(self, &mut tensors, result, &|| name.to_owned()));
            for (at, &operand) in op.operands.iter().enumerate() {
                declare(self, &mut tensors, operand, &|| {
                    format!("{name}/{}", op.kind.operands.get(at).unwrap_or(&"value"))
                });
            }
            operators.push(self.operator(body, op, builtin, &tensors));
        }
        self.ops += operators.len();

        let (inputs, outputs) = (tensors.of(inputs), tensors.of(outputs));
        let fields = [
            (subgraph::TENSORS, vector(&mut self.builder, &tensors.tables)),
            (subgraph::INPUTS, vector(&mut self.builder, &inputs)),
            (subgraph::OUTPUTS, vector(&mut self.builder, &outputs)),
            (subgraph::OPERATORS, vector(&mut self.builder, &operators)),
            (subgraph::NAME, self.builder.create_string(entry.name).as_union_value()),
        ];
        let subgraph = table(&mut self.builder, |table| {
            fields.into_iter().for_each(|(at, it)| table.push_slot_always(at, it))
        });
        (subgraph, self.signature(index, signature, &inputs, &outputs))
    }

    fn signature(
        &mut self,
        subgraph: usize,
        names: &Signature,
        inputs: &[i32],
        outputs: &[i32],
    ) -> Table {
        let [inputs, outputs] =
            [(&names.inputs, inputs), (&names.outputs, outputs)].map(|(names, tensors)| {
                let pair = |(name, &tensor): (&String, &i32)| {
                    let name = self.builder.create_string(name);
                    table(&mut self.builder, |fields| {
                        fields.push_slot_always(tensor_map::NAME, name);
                        fields.push_slot_always(tensor_map::TENSOR, tensor as u32);
                    })
                };
                let pairs: Vec<Table> = names.iter().zip(tensors).map(pair).collect();
                vector(&mut self.builder, &pairs)
            });
        let key = self.builder.create_string(&names.key);
        table(&mut self.builder, |fields| {
            fields.push_slot_always(signature::INPUTS, inputs);
            fields.push_slot_always(signature::OUTPUTS, outputs);
            fields.push_slot_always(signature::KEY, key);
            fields.push_slot_always(signature::SUBGRAPH, subgraph as u32);
        })
    }

    fn tensor(&mut self, ty: &Type, name: &str, constant: Option<&Constant>) -> Table {
        let shape: Vec<i32> =
            ty.shape().unwrap_or_default().iter().map(|&size| size as i32).collect();
        let (shape, name) = (vector(&mut self.builder, &shape), self.builder.create_string(name));
        let quantization = ty.quantization().map(|it| self.quantization(it));
        let buffer = constant.filter(|it| it.count() > 0).map_or(0, |it| self.buffer(it));
        table(&mut self.builder, |fields| {
            fields.push_slot_always(tensor::SHAPE, shape);
            fields.push_slot_always(tensor::NAME, name);
            fields.push_slot(tensor::BUFFER, buffer, 0);
            quantization
                .into_iter()
                .for_each(|it| fields.push_slot_always(tensor::QUANTIZATION, it));
            fields.push_slot(tensor::TYPE, ty.storage().and_then(tensor_type).unwrap_or(0), 0);
            fields.push_slot_always(tensor::HAS_RANK, true);
        })
    }

    fn quantization(&mut self, ty: &QuantType) -> Table {
        let scales: Vec<f32> =
            self.values[&ty.scales].1.to_floats().into_iter().map(|it| it as f32).collect();
        let zero_points: Vec<i64> =
            self.values[&ty.zero_points].1.to_ints().into_iter().map(|it| it as i64).collect();
        let (scales, zero_points) =
            (vector(&mut self.builder, &scales), vector(&mut self.builder, &zero_points));
        table(&mut self.builder, |fields| {
            fields.push_slot_always(quantization::SCALE, scales);
            fields.push_slot_always(quantization::ZERO_POINT, zero_points);
            fields.push_slot(quantization::DIMENSION, ty.axis.unwrap_or(0) as i32, 0);
        })
    }

    fn buffer(&mut self, constant: &Constant) -> u32 {
        let (digest, tensor) = &self.values[constant];
        *self.buffer_indices.entry(*digest).or_insert_with(|| {
            self.buffers.push(tensor.clone());
            self.buffers.len() as u32
        })
    }

    fn operator(&mut self, body: &Body, op: &Op, builtin: Builtin, tensors: &Tensors) -> Table {
        let index =
            self.codes.iter().position(|&(code, _)| code == builtin.code).unwrap_or_else(|| {
                self.codes.push((builtin.code, 1));
                self.codes.len() - 1
            });
        self.codes[index].1 = self.codes[index].1.max(kernels::version(body, op));
        let [inputs, outputs] = [&op.operands, &op.results]
            .map(|values| vector(&mut self.builder, &tensors.of(values)));
        let options = (builtin.options != 0).then(|| self.options(op));
        table(&mut self.builder, |fields| {
            fields.push_slot(operator::CODE_INDEX, index as u32, 0);
            fields.push_slot_always(operator::INPUTS, inputs);
            fields.push_slot_always(operator::OUTPUTS, outputs);
            options.into_iter().for_each(|it| fields.push_slot_always(operator::OPTIONS, it));
            fields.push_slot(operator::OPTIONS_TYPE, builtin.options, 0);
        })
    }

    fn options(&mut self, op: &Op) -> Table {
        table(&mut self.builder, |fields| {
            for attr in op.kind.attrs {
                match attr
                    .field
                    .map(|index| field(index.into()))
                    .zip((attr.wire)(op.attrs.get(attr.name)))
                {
                    Some((at, Wire::Byte(value))) => fields.push_slot_always(at, value),
                    Some((at, Wire::Int(value))) => fields.push_slot_always(at, value),
                    Some((at, Wire::Float(value))) => fields.push_slot_always(at, value),
                    None => {}
                }
            }
        })
    }
}

fn op_name<'a>(entry: &Entry<'a>, op: OpId) -> &'a str {
    entry.op_names[op.index()]
        .unwrap_or_else(|| entry.body[op].kind.name.trim_start_matches("tfl."))
}
