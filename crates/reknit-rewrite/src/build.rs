//! The one way to build ops, wherever they go.
//!
//! A [`Builder`] is a place for new ops: the draft of a rule ([`Cx`](crate::Cx)), a place in a body
//! that is being edited ([`Cursor`]), or the end of a new function ([`FunctionDraft`]). A place only
//! tells of its values and takes ops. All else is written once, on the trait, so that a helper that
//! takes an `&impl Builder` serves rules and passes alike. The methods that build common `tfl` ops
//! infer the result's type, and leave out what does nothing.

mod cursor;
mod function;
mod tensorflow;

use reknit_ir::{
    Attr, Computes, Constant, IntoOp, Op, OpKind, QuantType, Type, Value, Values, func,
    interfaces::Binary,
    tfl::{self, Activation},
};
use reknit_tensor::{
    BinaryFn, DType, Dims, Edge, Tensor, UnaryFn,
    shape::{self, pick},
};

pub use self::{cursor::Cursor, function::FunctionDraft, tensorflow::TfBuilder};
use crate::{Attempt, Miss, blocked, cx::constant_op, require};

fn builtin(computes: Computes) -> Attempt<OpKind> {
    tfl::computing(computes).ok_or_else(|| blocked!("LiteRT has no op that computes this function"))
}

/// `ty` in another shape, in which its quantized axis has moved to where `moved` says.
fn rearranged(
    ty: &Type,
    shape: &[usize],
    moved: impl FnOnce(usize) -> Option<usize>,
) -> Attempt<Type> {
    let Some((old, Some(axis))) = ty.quantization().map(|it| (it, it.axis)) else {
        return Ok(ty.with_shape(shape));
    };
    let axis = moved(axis)
        .ok_or_else(|| blocked!("the axis with a scale for each index would not stay whole"))?;
    Ok(Type::tensor(shape, QuantType { axis: Some(axis), ..old.clone() }))
}

pub trait Builder {
    fn ty(&self, value: Value) -> Type;

    /// The constant that `value` is; for a quantized one, its stored values.
    fn constant(&self, value: Value) -> Attempt<Constant>;

    /// Builds an op with results of these types.
    fn build_all(&self, op: impl IntoOp, types: impl IntoIterator<Item = Type>) -> Values;

    /// See [`crate::Pass::is_verbatim`].
    fn is_verbatim(&self) -> bool {
        false
    }

    /// The shape of `value`, in which sizes may be dynamic.
    fn sizes(&self, value: Value) -> Attempt<Dims> {
        let ty = self.ty(value);
        ty.shape().map(Dims::from).ok_or_else(|| blocked!("the rank of `{ty}` is not known"))
    }

    /// The element type, which is not a quantized one.
    fn dtype(&self, value: Value) -> Attempt<DType> {
        self.ty(value).dtype().ok_or(Miss::NoMatch)
    }

    fn shape(&self, value: Value) -> Attempt<Dims> {
        let ty = self.ty(value);
        ty.static_shape()
            .map(Dims::from)
            .ok_or_else(|| blocked!("the shape of `{ty}` is not static"))
    }

    /// The one number that every element of `value` is.
    fn splat(&self, value: Value) -> Attempt<f64> {
        let number = self.constant(value)?.splat_value().ok_or(Miss::NoMatch)?;
        self.dtype(value).map(|_| number)
    }

    /// Builds an op with one result.
    fn build(&self, op: impl IntoOp, ty: Type) -> Value {
        self.build_all(op, [ty])[0]
    }

    /// Builds an op with one result and no attributes.
    fn build_plain(&self, kind: OpKind, operands: &[Value], ty: Type) -> Value {
        self.build(Op::plain(kind, operands.iter().copied()), ty)
    }

    /// Builds an op without results, which a rule cannot do.
    fn build_effect(&self, op: impl IntoOp) {
        self.build_all(op, []);
    }

    fn build_constant(&self, constant: impl Into<Constant>) -> Value {
        let constant = constant.into();
        let ty = constant.ty();
        self.build(constant_op(func::Constant::KIND, constant, &ty), ty)
    }

    /// A constant of integers of this type and shape.
    fn integers(
        &self,
        dtype: DType,
        shape: &[usize],
        values: impl IntoIterator<Item = i64>,
    ) -> Value {
        let values = values.into_iter().map(i128::from).collect();
        self.build_constant(Tensor::from_ints(dtype, shape, values))
    }

    /// An `i32` constant of this shape.
    fn i32s(&self, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Value {
        self.integers(DType::I32, shape, values)
    }

    /// A list of sizes or axes, as an operand.
    fn dims(&self, dims: &[usize]) -> Value {
        self.dims_as(DType::I32, dims)
    }

    /// A list of sizes or axes of this type.
    fn dims_as(&self, dtype: DType, dims: &[usize]) -> Value {
        self.integers(dtype, &[dims.len()], dims.iter().map(|&it| it as i64))
    }

    /// Sizes for a kernel that also takes them in 64 bits, as LiteRT's converter writes them.
    fn extents(&self, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Value {
        self.integers(if self.is_verbatim() { DType::I64 } else { DType::I32 }, shape, values)
    }

    /// A scalar of the element type of `like`.
    fn scalar(&self, like: Value, value: f64) -> Attempt<Value> {
        Ok(self.build_constant(Tensor::splat(self.dtype(like)?, &[], value)))
    }

    /// The constant `value` as a `tfl.pseudo_const`. Tools that read the output of LiteRT's
    /// converter expect that spelling from some of its rewrites.
    fn pseudo_const(&self, value: Value) -> Attempt<Value> {
        Ok(self.build(tfl::Const { value: Attr::Elements(self.constant(value)?) }, self.ty(value)))
    }

    /// Stands for an operand that is left out.
    fn absent(&self) -> Value {
        self.build(tfl::NoValue { value: Attr::Unit }, Type::None)
    }

    fn cast(&self, input: Value, dtype: DType) -> Value {
        let ty = self.ty(input);
        if ty.dtype() == Some(dtype) {
            input
        } else {
            self.build(tfl::Cast { input }, ty.with_element(dtype))
        }
    }

    fn quantize(&self, input: Value, qtype: Type) -> Value {
        self.build(tfl::Quantize { input, qtype: qtype.clone() }, qtype)
    }

    /// `input` with the scale and zero point of `like`, for the kernels that pick among stored
    /// values and never look at a scale.
    fn requantize(&self, input: Value, like: Value) -> Value {
        let (ty, wanted) = (self.ty(input), self.ty(like));
        match (ty.quantization(), wanted.quantization()) {
            (Some(old), Some(new)) if old != new && old.axis.or(new.axis).is_none() => {
                self.quantize(input, ty.with_element(new.clone()))
            }
            _ => input,
        }
    }

    /// The numbers that `input` stands for, quantized or not, as a plain `dtype`.
    fn real_values(&self, input: Value, dtype: DType) -> Value {
        let ty = self.ty(input);
        let dequantized =
            |it: &QuantType| self.build(tfl::Dequantize { input }, ty.with_element(it.expressed));
        self.cast(ty.quantization().map_or(input, dequantized), dtype)
    }

    fn unary(&self, function: UnaryFn, x: Value) -> Attempt<Value> {
        let op = match function {
            UnaryFn::Gelu | UnaryFn::GeluTanh => {
                tfl::Gelu { x, approximate: function == UnaryFn::GeluTanh }.into_op()
            }
            _ => Op::plain(builtin(Computes::Unary(function))?, [x]),
        };
        Ok(self.build(op, self.ty(x)))
    }

    fn binary(&self, function: BinaryFn, lhs: Value, rhs: Value) -> Attempt<Value> {
        let kind = builtin(Computes::Binary(function))?;
        let ty = self.ty(lhs).with_shape(&self.broadcast_shape(&[lhs, rhs])?);
        Ok(self.build(Binary { kind, function, lhs, rhs, activation: Activation::None }, ty))
    }

    /// The shape to which all of `values` broadcast.
    fn broadcast_shape(&self, values: &[Value]) -> Attempt<Dims> {
        values.iter().try_fold(Dims::new(), |all, &value| {
            shape::broadcast(&all, &self.shape(value)?)
                .ok_or_else(|| blocked!("the shapes do not broadcast"))
        })
    }

    /// A reduction of this kind, such as `tfl.sum` or `tfl.mean`.
    fn reduce(
        &self,
        kind: OpKind,
        input: Value,
        axes: &[usize],
        keep_dims: bool,
    ) -> Attempt<Value> {
        if axes.is_empty() {
            return Ok(input);
        }
        let ty = self.ty(input).with_shape(&shape::reduced(&self.sizes(input)?, axes, keep_dims));
        let op = Op::plain(kind, [input, self.dims(axes)]);
        Ok(self.build(op.with_attr("keep_dims", keep_dims), ty))
    }

    fn reshape(&self, input: Value, shape: &[usize]) -> Attempt<Value> {
        let old = self.shape(input)?;
        if *old == *shape {
            return Ok(input);
        }
        require!(
            shape.iter().all(|&size| i32::try_from(size).is_ok()),
            "a dimension would not fit in 32 bits"
        );
        let ty = rearranged(&self.ty(input), shape, |axis| {
            let groups = shape::reshape_groups(&old, shape)?;
            let (from, to) = groups.into_iter().find(|(from, _)| from.contains(&axis))?;
            (from.len() == 1 && to.len() == 1).then_some(to.start)
        })?;
        Ok(self.build(tfl::Reshape { input, shape: self.dims(shape) }, ty))
    }

    /// Axis `i` of the result is axis `permutation[i]` of `input`.
    fn transpose(&self, input: Value, permutation: &[usize]) -> Attempt<Value> {
        if shape::is_identity(permutation) {
            return Ok(input);
        }
        let shape = self.ty(input).shape().map(|shape| pick(shape, permutation));
        let shape = shape.ok_or_else(|| blocked!("the rank is not known"))?;
        let ty = rearranged(&self.ty(input), &shape, |axis| {
            permutation.iter().position(|&it| it == axis)
        })?;
        Ok(self.build(tfl::Transpose { input, perm: self.dims(permutation) }, ty))
    }

    fn broadcast_to(&self, input: Value, shape: &[usize]) -> Attempt<Value> {
        if shape::count(&self.shape(input)?) == shape::count(shape) && shape::count(shape) > 0 {
            return self.reshape(input, shape);
        }
        let ty = rearranged(&self.ty(input), shape, |_| None)?;
        let shape = self.extents(&[shape.len()], shape.iter().map(|&it| it as i64));
        Ok(self.build(tfl::BroadcastTo { input, shape }, ty))
    }

    /// A dynamic size stands for the rest of its axis.
    fn slice(&self, input: Value, starts: &[usize], sizes: &[usize]) -> Attempt<Value> {
        if *self.sizes(input)? == *sizes && starts.iter().all(|&start| start == 0) {
            return Ok(input);
        }
        let ty = rearranged(&self.ty(input), sizes, |_| None)?;
        Ok(self.build(tfl::Slice { input, begin: self.dims(starts), size: self.dims(sizes) }, ty))
    }

    /// LiteRT's kernel reverses only neighbouring axes, so this goes one by one.
    fn reverse(&self, input: Value, axes: &[usize]) -> Value {
        let reverse = |input, &axis| {
            self.build(tfl::ReverseV2 { input, axis: self.dims(&[axis]) }, self.ty(input))
        };
        axes.iter().fold(input, reverse)
    }

    /// Pads as StableHLO does, with the scalar `fill` or else with zeros.
    fn pad(&self, mut input: Value, edges: &[Edge], fill: Option<Value>) -> Attempt<Value> {
        for (axis, edge) in edges.iter().enumerate().filter(|(_, edge)| edge.interior > 0) {
            input = self.spread(input, axis, edge.interior, fill)?;
        }
        let old = self.sizes(input)?;
        let grown: Vec<Edge> = edges
            .iter()
            .map(|it| Edge { low: it.low.max(0), high: it.high.max(0), interior: 0 })
            .collect();
        let size = |edges: &[Edge]| -> Attempt<Dims> {
            let sizes = edges.iter().zip(&old).map(|(&edge, &size)| match size {
                shape::DYNAMIC => (edge.high >= 0).then_some(size),
                _ => Edge { interior: 0, ..edge }.padded(size),
            });
            sizes
                .collect::<Option<_>>()
                .ok_or_else(|| blocked!("the padding crops more than there is"))
        };
        if grown.iter().any(|&edge| edge != Edge::default()) {
            let padding =
                self.extents(&[old.len(), 2], grown.iter().flat_map(|edge| [edge.low, edge.high]));
            let ty = rearranged(&self.ty(input), &size(&grown)?, |_| None)?;
            input = match fill.filter(|&fill| self.splat(fill).ok() != Some(0.0)) {
                Some(constant_values) => {
                    self.build(tfl::PadV2 { input, padding, constant_values }, ty)
                }
                None => self.build(tfl::Pad { input, padding }, ty),
            };
        }
        let cropped: Dims =
            edges.iter().map(|edge| edge.low.min(0).unsigned_abs() as usize).collect();
        self.slice(input, &cropped, &size(edges)?)
    }

    /// Puts `gap` fill elements between neighbours along `axis`, by padding a new axis after it.
    fn spread(&self, input: Value, axis: usize, gap: usize, fill: Option<Value>) -> Attempt<Value> {
        let mut shape = self.shape(input)?;
        let size = shape[axis];
        if size <= 1 {
            return Ok(input);
        }
        require!(
            i32::try_from(size.saturating_mul(gap + 1)).is_ok(),
            "a dimension would not fit in 32 bits"
        );
        let split = [shape::count(&shape[..=axis]), 1, shape::count(&shape[axis + 1..])];
        let edges =
            [Edge::default(), Edge { high: gap as i64, ..Edge::default() }, Edge::default()];
        let padded = self.pad(self.reshape(input, &split)?, &edges, fill)?;
        shape[axis] = size * (gap + 1);
        let joined = self.reshape(padded, &shape)?;
        shape[axis] -= gap;
        self.slice(joined, &Dims::from_elem(0, shape.len()), &shape)
    }
}
