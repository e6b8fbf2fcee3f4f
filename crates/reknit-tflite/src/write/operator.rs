//! The `Operator` tables and their options, as each op's row says.

use reknit_ir::{Attr, AttrCodec, Blob, Element, Op, OpId, OpKind, SmolStr, Type, tfl};
use reknit_runtimes::Node;
use smallvec::SmallVec;

use super::{
    Code,
    fields::{Field, Fields, Table},
    subgraph::{FunctionWriter, Scope},
    tensor::Details,
    value_of,
};
use crate::{
    kernels, regions,
    schema::{self, ABSENT, call_once_options, operator},
};

/// The attribute with the types of an op's scratch tensors, if its row does not name them.
pub(crate) const INTERMEDIATES: &str = "intermediates";
/// The attribute that says which operands a file marks as updated in place.
pub(crate) const MUTATES: &str = "mutating_variable_inputs";

pub(crate) fn intermediate_names(kind: OpKind) -> impl Iterator<Item = &'static str> {
    kind.attrs.iter().map(|attr| attr.name).filter(|name| name.ends_with("_intermediate"))
}

impl FunctionWriter<'_, '_> {
    /// None for what is no operator: a constant, a variable or a terminator.
    pub(super) fn operator(&mut self, scope: &mut Scope, id: OpId) -> Option<Table> {
        let (body, op) = (self.body, &*tfl::unsealed(&self.body[id]));
        let builtin = op.kind.builtin?;
        let name = self.entry.op_names[id.index()]
            .unwrap_or_else(|| op.kind.name.trim_start_matches("tfl."));
        // A loop hands what it captures on from each round to the next.
        let captured = regions::captures(body, op);
        let carried = if op.kind == tfl::While::KIND { &captured[..] } else { &[] };

        let mut outputs: SmallVec<[i32; 4]> =
            op.results.iter().map(|&it| self.tensor_of(scope, it, &|| name.into())).collect();
        for &value in carried {
            let name = self.names.unique(name.into());
            outputs.push(self.copy_of(scope, value, &name));
        }
        let mut inputs = SmallVec::<[i32; 4]>::new();
        for (at, &value) in op.operands.iter().chain(&captured).enumerate() {
            let wish = || [name, "/", op.kind.operands.get(at).unwrap_or(&"value")].concat().into();
            let is_zeros = op.kind.layout.states.contains(&at)
                && self.def(value).and_then(Op::constant).is_some();
            inputs.push(if is_zeros {
                self.variable(scope, &body[value], wish())
            } else {
                self.tensor_of(scope, value, &wish)
            });
        }
        if op.kind.layout.omits_last && inputs.last() == Some(&ABSENT) {
            inputs.pop();
        }
        let intermediates = self.intermediates(scope, op);

        let mut options = self.options(op);
        for (at, (&field, &region)) in op.kind.layout.subgraphs.iter().zip(&op.regions).enumerate()
        {
            let note = self.op_notes.get(&id).and_then(|it| it.regions.get(at));
            let index = self.region(region, note, &captured, if at == 1 { carried } else { &[] });
            options.push((field, Field::Int(index as i32)));
        }

        let code = self.code(op, builtin.code);
        let builder = &mut self.writer.builder;
        let mut fields = Fields::from_slice(&[
            (operator::INPUTS, builder.vector(&inputs)),
            (operator::OUTPUTS, builder.vector(&outputs)),
        ]);
        fields.extend((code != 0).then_some((operator::CODE_INDEX, Field::Int(code))));
        if !intermediates.is_empty() {
            fields.push((operator::INTERMEDIATES, builder.vector(&intermediates)));
        }
        if let Some(Attr::Elements(flags)) = op.attrs.get(MUTATES) {
            fields.extend(
                value_of(flags, self.writer.values).map(|it| (operator::MUTATES, builder.list(it))),
            );
        }
        if let Some(Blob(bytes)) =
            op.view::<tfl::Custom>().and_then(|it| Blob::decode(&it.custom_option))
        {
            fields.push((operator::CUSTOM_OPTIONS, builder.aligned_bytes(&bytes)));
        }
        if builtin.options != 0 {
            let (tag, table) = schema::options_fields(builtin);
            fields.extend([
                (table, builder.table(options).into()),
                (tag, Field::Byte(builtin.options)),
            ]);
        }
        Some(builder.table(fields))
    }

    fn intermediates(&mut self, scope: &mut Scope, op: &Op) -> Vec<i32> {
        let named =
            intermediate_names(op.kind).filter_map(|name| Some((name, op.attrs.get(name)?)));
        let listed = op.attrs.get(INTERMEDIATES).and_then(Attr::as_array).unwrap_or_default();
        let all = named.chain(listed.iter().map(|it| ("intermediate", it)));
        all.filter_map(|(name, ty)| {
            Some(self.declare(scope, name, &Type::decode(ty)?, Details::default()))
        })
        .collect()
    }

    /// All options but the subgraphs of regions.
    fn options(&mut self, op: &Op) -> Fields {
        let declared = op.kind.attrs.iter().filter_map(|it| {
            Some((it.field?, op.attrs.get(it.name).cloned().or_else(it.default)?))
        });
        let hints = op
            .kind
            .layout
            .hints
            .iter()
            .filter_map(|&(name, field)| Some((field, op.attrs.get(name)?.clone())));
        let mut fields: Fields = (declared.chain(hints))
            .filter_map(|(field, attr)| {
                Some((field.index, self.writer.builder.wire((field.wire)(&attr)?, field.ty)))
            })
            .collect();
        let typed =
            op.kind.layout.typed_result.and_then(|at| self.body[*op.results.get(at)?].element());
        fields.extend(typed.and_then(Element::code).map(|code| (0, Field::Byte(code))));
        let initializer = op
            .view::<tfl::CallOnce>()
            .and_then(|it| self.writer.entry_named(&it.session_init_function));
        fields.extend(
            initializer.map(|index| (call_once_options::SUBGRAPH, Field::Int(index as i32))),
        );
        fields
    }

    /// The op's index among the operator codes. Each version has a code of its own, as a delegate
    /// that declines a version declines all the ops with that code.
    fn code(&mut self, op: &Op, number: i32) -> i32 {
        let custom: Option<SmolStr> = op.view::<tfl::Custom>().map(|it| it.custom_code);
        let version = kernels::version(self.body, self.entry.uses, op, self.writer.envelope);
        if let Some(gate) = Node::new(self.body, self.entry.uses, op).and_then(|node| node.gate()) {
            self.writer.gates.push((op.kind, gate));
        }
        let (code, codes) = (Code { op: op.kind, number, custom, version }, &mut self.writer.codes);
        let index = codes.iter().position(|known| *known == code).unwrap_or_else(|| {
            codes.push(code);
            codes.len() - 1
        });
        index as i32
    }
}
