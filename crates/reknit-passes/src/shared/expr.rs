//! Formulas in builtin ops, written with Rust's operators. Shapes may be dynamic.
//!
//! No method of an [`Expr`] fails. One whose operands do not fit it spoils the rule's draft, so that
//! the rule is blocked with that reason.

mod indexing;
pub mod loops;
mod math;
mod movement;
mod size;

use reknit_ir::{DYNAMIC, Element, IntoOp, OpKind, Type};
use reknit_rewrite::Miss;
use reknit_tensor::{Comparison, Tensor};

pub use self::size::Size;
pub(crate) use self::size::saturated;
use crate::prelude::*;

/// A tensor of plain numbers or truth values.
#[derive(Clone, Copy)]
pub struct Expr<'a> {
    cx: &'a Cx<'a>,
    pub value: Value,
}

/// A tensor, or a number that takes the element type of the tensor beside it.
pub trait Operand {
    fn beside(self, other: Expr<'_>) -> Value;
}

impl Operand for Value {
    fn beside(self, _: Expr<'_>) -> Value {
        self
    }
}

impl Operand for Expr<'_> {
    fn beside(self, _: Expr<'_>) -> Value {
        self.value
    }
}

impl Operand for f64 {
    fn beside(self, other: Expr<'_>) -> Value {
        other.cx.build_constant(Tensor::splat(other.dtype(), &[], self))
    }
}

/// An integer that the element type cannot hold wraps around.
impl Operand for i64 {
    fn beside(self, other: Expr<'_>) -> Value {
        other.cx.build_constant(Tensor::from_ints(other.dtype(), &[], vec![self.into()]))
    }
}

macro_rules! unary {
    ($($name:ident = $op:ident,)*) => {$(
        pub fn $name(self) -> Expr<'a> {
            self.apply(tfl::$op::KIND, &[self.value], self.dtype())
        }
    )*};
}

macro_rules! binary {
    ($($name:ident = $op:ident $(-> $dtype:ident)?,)*) => {$(
        pub fn $name(self, other: impl Operand) -> Expr<'a> {
            let dtype = [$(DType::$dtype,)? self.dtype()][0];
            self.apply(tfl::$op::KIND, &[self.value, other.beside(self)], dtype)
        }
    )*};
}

impl<'a> Expr<'a> {
    pub fn new(cx: &'a Cx<'a>, value: Value) -> Expr<'a> {
        Expr { cx, value }
    }

    /// Blocks the rule if `value` is quantized, or of a type such as a complex one.
    pub fn plain(cx: &'a Cx<'a>, value: Value) -> Attempt<Expr<'a>> {
        require!(cx.dtype(value).is_ok(), "its elements are not plain numbers");
        Ok(Expr { cx, value })
    }

    pub fn cx(self) -> &'a Cx<'a> {
        self.cx
    }

    pub fn dtype(self) -> DType {
        self.cx.ty(self.value).storage().unwrap_or(DType::F32)
    }

    /// Unlike [`Expr::dtype`], this may be quantized, or no number at all.
    fn element(self) -> Element {
        self.cx.ty(self.value).element().cloned().unwrap_or(DType::F32.into())
    }

    /// `operand` as a tensor, in this one's element type if it is a number.
    pub fn with(self, operand: impl Operand) -> Expr<'a> {
        Expr { value: operand.beside(self), ..self }
    }

    /// The value that a builder gave, or else this one in a spoilt draft.
    pub fn checked(self, built: Attempt<Value>) -> Expr<'a> {
        match built {
            Ok(value) => return self.with(value),
            Err(Miss::Blocked(reason)) => self.cx.spoil(reason),
            Err(Miss::NoMatch) => self.cx.spoil("its operands do not fit together".to_owned()),
        }
        self
    }

    /// The result of `op`, which has this tensor's element type and the shape that its row infers.
    pub fn infer(self, op: impl IntoOp) -> Expr<'a> {
        self.inferred(op.into_op(), self.element())
    }

    /// The result of `op`, which has elements of `dtype` and the shape that its row infers.
    pub fn infer_as(self, op: impl IntoOp, dtype: DType) -> Expr<'a> {
        self.inferred(op.into_op(), dtype.into())
    }

    fn inferred(self, op: Op, element: Element) -> Expr<'a> {
        let cx = self.cx;
        let known = |value| cx.constant(value).ok()?.literal().cloned();
        self.checked(match reknit_ir::infer_shapes(&op, &|value| cx.ty(value), &known) {
            Ok(shapes) if !shapes.is_empty() => Ok(cx.build(op, Type::tensor(&shapes[0], element))),
            Ok(_) => Err(blocked!("the rank of the result is not known")),
            Err(misfit) => Err(misfit.into()),
        })
    }

    /// An elementwise op, whose operands broadcast.
    fn apply(self, kind: OpKind, operands: &[Value], dtype: DType) -> Expr<'a> {
        let mut op = Op::plain(kind, operands.iter().copied());
        if kind.has_attr(Activation::ATTR) {
            op = op.with_attr(Activation::ATTR, Activation::None);
        }
        self.with(self.cx.build(op, joint_type(self.cx, operands).with_element(dtype)))
    }

    unary! {
        abs = Abs, cos = Cos, exp = Exp, floor = Floor, log = Log, round = Round, sign = Sign,
        sin = Sin, sqrt = Sqrt, square = Square, tanh = Tanh,
    }

    binary! {
        max = Maximum, min = Minimum, pow = Pow, floor_mod = FloorMod, floor_div = FloorDiv,
        xor = BitwiseXor, shift_right = RightShift, atan2 = Atan2,
        eq = Equal -> Bool, ne = NotEqual -> Bool, lt = Less -> Bool, le = LessEqual -> Bool,
        gt = Greater -> Bool, ge = GreaterEqual -> Bool,
    }

    pub fn compare(self, comparison: Comparison, other: impl Operand) -> Expr<'a> {
        match comparison {
            Comparison::Eq => self.eq(other),
            Comparison::Ne => self.ne(other),
            Comparison::Lt => self.lt(other),
            Comparison::Le => self.le(other),
            Comparison::Gt => self.gt(other),
            Comparison::Ge => self.ge(other),
        }
    }

    pub fn cast(self, dtype: DType) -> Expr<'a> {
        self.with(self.cx.cast(self.value, dtype))
    }

    /// The same bytes in another type. A narrower one adds a last axis, and a wider one takes it.
    pub fn bitcast(self, dtype: DType) -> Expr<'a> {
        let (mut ty, from) = (self.cx.ty(self.value).with_element(dtype), self.dtype().size());
        if let Some(shape) = ty.shape().filter(|_| from != dtype.size()) {
            ty = match from / dtype.size() {
                0 => ty.with_shape(&shape[..shape.len() - 1]),
                parts => ty.with_shape(&concat(&[shape, &[parts]])),
            };
        }
        self.with(self.cx.build(tfl::Bitcast { input: self.value }, ty))
    }

    /// `yes` where this is true, and `no` elsewhere.
    pub fn select(self, yes: Expr<'a>, no: impl Operand) -> Expr<'a> {
        let operands = [self.value, yes.value, no.beside(yes)];
        let op = Op::plain(tfl::SelectV2::KIND, operands);

        self.with(self.cx.build(op, joint_type(self.cx, &operands).with_element(yes.element())))
    }

    /// The entries of a table at these indices.
    pub fn look_up(self, dtype: DType, table: impl Iterator<Item = i128>) -> Expr<'a> {
        let table: Vec<i128> = table.collect();
        let params = self.cx.build_constant(Tensor::from_ints(dtype, &[table.len()], table));
        let gather = tfl::Gather { params, indices: self.value, axis: 0, batch_dims: 0 };
        self.with(self.cx.build(gather.into_op(), self.cx.ty(self.value).with_element(dtype)))
    }

    /// The polynomial with these coefficients, from the highest power down.
    pub fn polynomial(self, coefficients: &[f64]) -> Expr<'a> {
        coefficients[1..].iter().fold(self.with(coefficients[0]), |sum, &next| self * sum + next)
    }
}

/// A tensor type of the shape to which `values` broadcast.
pub fn joint_type(cx: &Cx<'_>, values: &[Value]) -> Type {
    let joint = |a: Type, b: Type| match (a.shape(), b.shape()) {
        (Some(x), Some(y)) => {
            let rank = x.len().max(y.len());
            let pairs = shape::with_rank(x, rank).into_iter().zip(shape::with_rank(y, rank));
            let size = |(x, y)| if x == 1 || x == DYNAMIC && y != 1 { y } else { x };
            a.with_shape(&pairs.map(size).collect::<Dims>())
        }
        (Some(_), None) => b,
        _ => a,
    };
    values.iter().map(|&it| cx.ty(it)).reduce(joint).unwrap_or(Type::None)
}

macro_rules! operators {
    ($($operator:ident::$method:ident = $op:ident,)*) => {$(
        impl<'a, T: Operand> std::ops::$operator<T> for Expr<'a> {
            type Output = Expr<'a>;

            fn $method(self, other: T) -> Expr<'a> {
                self.apply(tfl::$op::KIND, &[self.value, other.beside(self)], self.dtype())
            }
        }

        impl<'a> std::ops::$operator<Expr<'a>> for f64 {
            type Output = Expr<'a>;

            fn $method(self, other: Expr<'a>) -> Expr<'a> {
                other.with(self).$method(other)
            }
        }
    )*};
}

operators! {
    Add::add = Add, Sub::sub = Sub, Mul::mul = Mul, Div::div = Div,
    BitAnd::bitand = LogicalAnd, BitOr::bitor = LogicalOr,
}

impl<'a> std::ops::Neg for Expr<'a> {
    type Output = Expr<'a>;

    fn neg(self) -> Expr<'a> {
        self.apply(tfl::Neg::KIND, &[self.value], self.dtype())
    }
}

impl<'a> std::ops::Not for Expr<'a> {
    type Output = Expr<'a>;

    fn not(self) -> Expr<'a> {
        self.apply(tfl::LogicalNot::KIND, &[self.value], DType::Bool)
    }
}

/// The remainder with the sign of the dividend, from the one with the sign of the divisor.
pub(crate) fn remainder<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    let floored = a.floor_mod(b);
    (floored.ne(0) & a.lt(0).ne(b.lt(0))).select(floored - b, floored)
}
