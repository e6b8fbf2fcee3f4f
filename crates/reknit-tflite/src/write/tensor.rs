//! The `Tensor` tables.

use std::borrow::Cow;

use reknit_ir::{Attr, Attrs, DYNAMIC, Element, Op, Type, Value, strings, tfl};
use smallvec::SmallVec;

use super::{
    fields::Field,
    subgraph::{FunctionWriter, Scope},
    value_of,
};
use crate::schema::{self, ABSENT, QUANTIZATION_KEY, quantization, tensor};

/// All that is said of a tensor beyond its name and its type.
#[derive(Default)]
pub(super) struct Details<'a> {
    buffer: i32,
    is_variable: bool,
    /// The sizes that it has until an input is resized; otherwise a dynamic one is 1.
    shape: Option<&'a [i32]>,
    encoding: Attrs,
    parameters: Vec<i32>,
}

impl<'a> FunctionWriter<'_, 'a> {
    /// The tensor of a value, which is declared at its first use.
    pub(super) fn tensor_of(
        &mut self,
        scope: &mut Scope,
        value: Value,
        wish: &dyn Fn() -> Cow<'a, str>,
    ) -> i32 {
        if let Some(&tensor) = scope.values.get(&value) {
            return tensor;
        }
        let (ty, note, def) = (&self.body[value], self.notes.get(&value).copied(), self.def(value));
        if *ty == Type::None {
            return ABSENT;
        }
        let name = |this: &mut Self| match note {
            Some(note) => note.name.as_str().into(),
            None => this.names.unique(wish()),
        };
        let mut details = Details {
            shape: note.and_then(|it| it.shape_of(ty)),
            encoding: note.map(|it| it.encoding.clone()).unwrap_or_default(),
            ..Details::default()
        };
        let tensor = if let Some(constant) = def.and_then(Op::constant) {
            // The type of a constant may say less than its value does.
            let ty = &ty.with_shape(constant.shape());
            details.buffer = self.writer.buffer(constant);
            let key = (details.buffer, ty.clone());
            match scope.constants.get(&key) {
                Some(&tensor) => tensor,
                None => {
                    let known = self.constant_names.get(&key).cloned();
                    let name = known.unwrap_or_else(|| name(self));
                    let tensor = self.declare(scope, &name, ty, details);
                    if self.body.block_count() > 1 {
                        self.constant_names.insert(key.clone(), name);
                    }
                    *scope.constants.entry(key).or_insert(tensor)
                }
            }
        } else {
            details.is_variable =
                note.is_some_and(|it| it.is_variable) || self.states.contains(&value);
            if let Some(variable) = def.and_then(Op::view::<tfl::Variable>) {
                (details.is_variable, details.encoding) =
                    (true, variable.encoding.unwrap_or_default());
            }
            if let Some(encoded) = def.and_then(Op::view::<tfl::EncodedConst>) {
                let bytes = self.def(encoded.bytes).and_then(Op::constant);
                details.buffer = bytes.map_or(0, |it| self.writer.buffer(it));
                details.encoding = encoded.encoding.unwrap_or_default();
                details.parameters =
                    encoded.parameters.iter().map(|&it| self.tensor_of(scope, it, wish)).collect();
            }
            if let Some(strings) = def.and_then(|op| strings::of_constant(self.body, op)) {
                details.buffer = self.writer.buffer_of_strings(&strings);
            }
            let name = name(self);
            self.declare(scope, &name, ty, details)
        };
        *scope.values.entry(value).or_insert(tensor)
    }

    /// A new tensor that can hold what `value` does.
    pub(super) fn copy_of(&mut self, scope: &mut Scope, value: Value, name: &str) -> i32 {
        let note = self.notes.get(&value);
        let encoding = note.map(|it| it.encoding.clone()).unwrap_or_default();
        let details = Details {
            shape: note.and_then(|it| it.shape_of(&self.body[value])),
            encoding,
            ..Details::default()
        };
        self.declare(scope, name, &self.body[value], details)
    }

    /// A new variable, for a state that the text gives as zeros.
    pub(super) fn variable(&mut self, scope: &mut Scope, ty: &Type, wish: Cow<'a, str>) -> i32 {
        let name = self.names.unique(wish);
        self.declare(scope, &name, ty, Details { is_variable: true, ..Details::default() })
    }

    pub(super) fn declare(
        &mut self,
        scope: &mut Scope,
        name: &str,
        ty: &Type,
        details: Details<'_>,
    ) -> i32 {
        let Details { buffer, is_variable, shape, encoding, parameters } = details;
        let (builder, values) = (&mut self.writer.builder, self.writer.values);
        let sizes = |dynamic| -> SmallVec<[i32; 8]> {
            let sizes = ty.shape().unwrap_or_default().iter();
            sizes.map(|&size| if size == DYNAMIC { dynamic } else { size as i32 }).collect()
        };
        let others = schema::ENCODING.iter().filter(|it| it.1 != QUANTIZATION_KEY);
        let mut fields = builder.dictionary(others, &encoding, &parameters, values);
        fields.push((tensor::SHAPE, builder.vector(shape.unwrap_or(&sizes(1)))));
        fields.push((tensor::NAME, builder.string(name)));
        if ty.shape().is_some_and(|it| it.contains(&DYNAMIC)) {
            fields.push((tensor::SHAPE_SIGNATURE, builder.vector(&sizes(-1))));
        }

        let given =
            encoding.get(QUANTIZATION_KEY).and_then(Attr::as_dict).cloned().unwrap_or_default();
        let mut scaling = builder.dictionary(schema::QUANTIZATION, &given, &parameters, values);
        if let Some(ty) = ty.quantization()
            && let Some((scales, zero_points)) =
                value_of(&ty.scales, values).zip(value_of(&ty.zero_points, values))
        {
            let scales: Vec<f32> = scales.to_floats().into_iter().map(|it| it as f32).collect();
            let zero_points: Vec<i64> =
                zero_points.to_ints().into_iter().map(|it| it as i64).collect();
            scaling.push((quantization::SCALE, builder.vector(&scales)));
            scaling.push((quantization::ZERO_POINT, builder.vector(&zero_points)));
            let axis = ty.axis.filter(|&axis| axis > 0 && scales.len() > 1);
            scaling.extend(axis.map(|axis| (quantization::DIMENSION, Field::Int(axis as i32))));
        }
        if !scaling.is_empty() {
            fields.push((tensor::QUANTIZATION, builder.table(scaling).into()));
        }

        fields.extend((buffer != 0).then_some((tensor::BUFFER, Field::Int(buffer))));
        let bytes = [
            (tensor::TYPE, ty.element().and_then(Element::code).unwrap_or(0)),
            (tensor::IS_VARIABLE, is_variable.into()),
            (tensor::HAS_RANK, ty.shape().is_some().into()),
        ];
        fields
            .extend(bytes.into_iter().filter(|it| it.1 != 0).map(|(at, it)| (at, Field::Byte(it))));
        scope.tables.push(builder.table(fields));
        scope.tables.len() as i32 - 1
    }
}
