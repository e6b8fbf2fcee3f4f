//! The quantized form of a lifted function, in ops that know no quantized types. After the operands
//! of the lifted one it takes a scale and a zero point for each that is quantized, and for the result.

use reknit_ir::{Body, Header, OpId, OpKind, Type, Values};
use reknit_litert::propagation::{Format, Grid};
use reknit_passes::prelude::*;
use reknit_rewrite::Outlined;
use reknit_tensor::Tensor;

use super::{
    hybrid,
    library::{DEQUANTIZE, Library, MEASURE, QUANTIZE},
    scales::by_channel,
};
use crate::{draft::Draft, layer::Layer};

/// What a layer does with an input of floats and a quantized filter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FloatInput {
    DequantizeFilter,
    /// On the range that it has in each run.
    Quantize,
    /// It becomes a `UniformQuantized…Hybrid` op.
    Mix,
}

/// The stored type of a value that crosses the call, and its grid if it is quantized.
pub(super) type Port = (Type, Option<Grid>);

pub(super) struct Signature {
    pub(super) operands: Vec<Port>,
    pub(super) result: Port,
}

impl Signature {
    /// The further arguments.
    pub(super) fn parameters(&self) -> impl Iterator<Item = Tensor> {
        self.operands
            .iter()
            .chain([&self.result])
            .filter_map(|it| it.1.as_ref())
            .flat_map(parameters)
    }
}

/// The scales and the zero points of a grid.
pub(super) fn parameters(grid: &Grid) -> [Tensor; 2] {
    let shape: Dims = grid.axis.map(|_| grid.scales.len()).into_iter().collect();
    let zero_points = grid.zero_points.iter().map(|&it| it.into()).collect();
    [
        Tensor::from_floats(DType::F32, &shape, grid.scales.clone()),
        Tensor::from_ints(DType::I32, &shape, zero_points),
    ]
}

/// Checks that the library can round to `grid`.
pub(super) fn require_bytes(grid: &Grid) -> Attempt<()> {
    let is_byte = grid.range == Format::signed(8).grid(1.0, 0).range && grid.bits == 8;
    require!(is_byte && grid.axis.is_none(), "an activation must have all of `i8`, and one scale");
    Ok(())
}

/// A quantized value in the function.
#[derive(Clone, Copy)]
struct Stored {
    integers: Value,
    scale: Value,
    zero_point: Value,
}

struct Writer<'a> {
    draft: Draft<'a>,
    library: &'a Library,
    /// The quantized arguments, by the values of the lifted function that they stand for.
    quantized: Vec<(Value, Stored, &'a Grid)>,
}

pub(super) fn quantized(
    layer: &Layer,
    signature: &Signature,
    (library, float_input): (&Library, FloatInput),
    header: Header,
    call: OpId,
) -> Attempt<Outlined> {
    let lifted = &*layer.function;
    let &[returned] = lifted.results(Body::ENTRY) else {
        return Err(blocked!("its function must have one result"));
    };
    let further = signature.parameters().map(|it| Type::tensor(it.shape(), it.dtype()));
    let types = signature.operands.iter().map(|it| it.0.clone()).chain(further).collect();
    let draft = Draft::new(lifted, types, call)?;
    let arguments = draft.function.arguments();
    let mut pairs = arguments[signature.operands.len()..].chunks_exact(2);
    let mut writer = Writer { draft, library, quantized: Vec::new() };
    for (at, (_, grid)) in signature.operands.iter().enumerate() {
        if let Some(grid) = grid
            && let Some(&[scale, zero_point]) = pairs.next()
        {
            let stored = Stored { integers: arguments[at], scale, zero_point };
            writer.quantized.push((lifted.arguments(Body::ENTRY)[at], stored, grid));
        }
    }
    for (id, op) in writer.draft.lifted_ops() {
        if id == layer.id
            && let Some(result) = writer.layer(op, layer.input.is_some(), float_input)?
        {
            writer.draft.bind(op.results[0], result);
        } else {
            let operands =
                op.operands.iter().map(|&it| writer.floats(it)).collect::<Attempt<_>>()?;
            writer.draft.copy(&unlabelled(op), operands);
        }
    }
    let mut result = writer.floats(returned)?;
    if let (Some(grid), Some(&[scale, zero_point])) = (&signature.result.1, pairs.next()) {
        require_bytes(grid)?;
        let rounding = library.call(QUANTIZE, &[result, scale, zero_point])?;
        result = writer.draft.function.build(rounding, signature.result.0.clone());
    }
    Ok(writer.draft.finish(header, Values::from_elem(result, 1)))
}

fn unlabelled(op: &Op) -> Op {
    Op { attrs: op.attrs.without("attr_map"), ..op.clone() }
}

impl<'a> Writer<'a> {
    fn stored(&self, old: Value) -> Option<(Stored, &'a Grid)> {
        self.quantized.iter().find(|it| it.0 == old).map(|it| (it.1, it.2))
    }

    /// The floats that stand for a value of the lifted function.
    fn floats(&self, old: Value) -> Attempt<Value> {
        let Some((stored, grid)) = self.stored(old) else { return Ok(self.draft.get(old)) };
        let stored = self.broadcasting(stored, grid)?;
        self.dequantize(stored)
    }

    fn dequantize(&self, stored: Stored) -> Attempt<Value> {
        let Stored { integers, scale, zero_point } = stored;
        let ty = self.draft.function.ty(integers);
        if ty.dtype() == Some(DType::I8) {
            let call = self.library.call(DEQUANTIZE, &[integers, scale, zero_point])?;
            return Ok(self.draft.function.build(call, ty.with_element(DType::F32)));
        }
        let steps = self.centred(stored, DType::F32);
        Ok(self.apply(tf::Mul::KIND, steps, scale))
    }

    /// With its parameters in a shape that broadcasts to its integers.
    fn broadcasting(&self, stored: Stored, grid: &Grid) -> Attempt<Stored> {
        let Some(axis) = grid.axis else { return Ok(stored) };
        let ty = self.draft.function.ty(stored.integers);
        let sizes = ty.static_shape().and_then(|it| it.get(axis..));
        let Some(&[size @ (1..), ref after @ ..]) = sizes else {
            return Err(blocked!("a value with a scale for each channel must have a static shape"));
        };
        // The channels of a depthwise filter run over two axes.
        let outer = Some(grid.scales.len() / size).filter(|&it| it > 1);
        let shape: Dims = outer.into_iter().chain([size]).chain(after.iter().map(|_| 1)).collect();
        require!(count(&shape) == grid.scales.len(), "the scales do not fit their axis");
        let [scale, zero_point] = [stored.scale, stored.zero_point]
            .map(|it| self.draft.function.tf_reshape_if_needed(it, &shape));
        Ok(Stored { scale, zero_point, ..stored })
    }

    /// The result of a layer that takes its filter as it is stored, or none if it should not.
    fn layer(
        &mut self,
        op: &Op,
        is_product: bool,
        float_input: FloatInput,
    ) -> Attempt<Option<Value>> {
        let Some((filter, grid)) = self.stored(op.operands[usize::from(is_product)]) else {
            require!(float_input != FloatInput::Mix, "its layer does not take the filter as it is");
            return Ok(None);
        };
        let ty = self.draft.lifted[op.results[0]].clone();
        if float_input == FloatInput::Mix {
            let operands =
                [self.floats(op.operands[0])?, filter.integers, filter.scale, filter.zero_point];
            let op = hybrid::layer(self.draft.function.body(), op, operands, grid.axis)?;
            return Ok(Some(self.draft.function.build(op, ty)));
        }
        if !is_product {
            return self.look_up(op, filter, grid);
        }
        // The products of each channel of the result must have one scale.
        let sizes = self
            .draft
            .function
            .ty(filter.integers)
            .static_shape()
            .and_then(|it| by_channel(op, it));
        let is_by_channel = sizes.is_some_and(|it| {
            grid.axis == Some(it.len() - 1) && it.last() == Some(&grid.scales.len())
        });
        if grid.bits != 8 || grid.axis.is_some() && !is_by_channel {
            return Ok(None);
        }
        let input = match self.stored(op.operands[0]) {
            Some((input, Grid { bits: 8, axis: None, .. })) => input,
            None if float_input == FloatInput::Quantize => self.measured(op.operands[0])?,
            _ => return Ok(None),
        };
        // TensorFlow has these two only for floats, which hold the small integers exactly.
        let lacks_integers = [tf::DepthwiseConv2dNative::KIND, tf::Conv3d::KIND].contains(&op.kind);
        let dtype = if lacks_integers { DType::F32 } else { DType::I32 };
        let operands = [input, self.broadcasting(filter, grid)?].map(|it| self.centred(it, dtype));
        let sums = self
            .draft
            .function
            .build(unlabelled(op).with_operands(operands), ty.with_element(dtype));
        let (steps, scale) = (
            self.draft.function.tf_cast(sums, DType::F32),
            self.apply(tf::Mul::KIND, filter.scale, input.scale),
        );
        Ok(Some(self.apply(tf::Mul::KIND, steps, scale)))
    }

    /// Dequantizes only the rows that are taken.
    fn look_up(&self, op: &Op, table: Stored, grid: &Grid) -> Attempt<Option<Value>> {
        let Some(dtype) =
            self.draft.function.ty(table.integers).dtype().filter(|_| grid.axis.is_none())
        else {
            return Ok(None);
        };
        let indices = op.operands[1..].iter().map(|&it| self.draft.get(it));
        let lookup = unlabelled(op).with_operands([table.integers].into_iter().chain(indices));
        let integers =
            self.draft.function.build(lookup, self.draft.lifted[op.results[0]].with_element(dtype));
        self.dequantize(Stored { integers, ..table }).map(Some)
    }

    /// Quantizes a value on its own range.
    fn measured(&self, old: Value) -> Attempt<Stored> {
        let x = self.draft.get(old);
        let scalars = [DType::F32, DType::I32].map(|it| Type::tensor(&[], it));
        let measures = self.draft.function.build_all(self.library.call(MEASURE, &[x])?, scalars);
        let (scale, zero_point) = (measures[0], measures[1]);
        let rounding = self.library.call(QUANTIZE, &[x, scale, zero_point])?;
        let integers =
            self.draft.function.build(rounding, self.draft.function.ty(x).with_element(DType::I8));
        Ok(Stored { integers, scale, zero_point })
    }

    /// `integers − zero_point`.
    fn centred(&self, stored: Stored, dtype: DType) -> Value {
        let wide = self.draft.function.tf_cast(stored.integers, DType::I32);
        let steps = self.apply(tf::Sub::KIND, wide, stored.zero_point);
        self.draft.function.tf_cast(steps, dtype)
    }

    /// For a `y` that broadcasts to `x`.
    fn apply(&self, kind: OpKind, x: Value, y: Value) -> Value {
        self.draft.function.build_plain(kind, &[x, y], self.draft.function.ty(x))
    }
}
