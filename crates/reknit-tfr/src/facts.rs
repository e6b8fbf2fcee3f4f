//! What is known of a value before the model runs, and the constants that say so.

use reknit_ir::{
    Attr, Body, Float, IntoOp, Op, Traits, Type, Value, Values, arith, func, shape,
    tfr::{self, Sort},
};
use reknit_rewrite::{Cx, Editor};
use reknit_tensor::{DType, Dims, Tensor};

/// A body with the op behind each value, as both rules and steps have one.
pub(crate) trait Facts {
    fn code(&self) -> &Body;

    fn definer(&self, value: Value) -> Option<&Op>;

    fn attr(&self, value: Value) -> Option<&Attr> {
        self.definer(value).filter(|it| it.kind.is(Traits::CONSTANT))?.attrs.get("value")
    }

    fn integer(&self, value: Value) -> Option<i64> {
        arith::integer(self.attr(value)?)
    }

    fn float(&self, value: Value) -> Option<f64> {
        let Attr::Float(Float(number), _) = self.attr(value)? else { return None };
        Some(*number)
    }

    /// The ordinary tensor that a `!tfr.tensor` was cast from.
    fn tensor_behind(&self, value: Value) -> Option<Value> {
        let input = |value| Some(self.definer(value)?.view::<tfr::Cast>()?.input);
        std::iter::successors(input(value), |&it| input(it))
            .find(|&it| Sort::of(&self.code()[it]) == Sort::Builtin)
    }

    fn items(&self, list: Value) -> Option<Values> {
        Some(self.definer(list)?.view::<tfr::BuildList>()?.items)
    }

    /// The sizes in a shape, of which some may be dynamic.
    fn sizes_in(&self, value: Value) -> Option<Dims> {
        let op = self.definer(value)?;
        match op.view::<tfr::GetShape>() {
            Some(query) => self.code()[self.tensor_behind(query.input)?].shape().map(Dims::from),
            None => Some(op.view::<shape::ConstShape>()?.shape.0),
        }
    }
}

impl Facts for Cx<'_> {
    fn code(&self) -> &Body {
        self.body()
    }

    fn definer(&self, value: Value) -> Option<&Op> {
        Some(&self.body()[self.def::<Op>(value).ok()?.id])
    }
}

impl Facts for Editor<'_> {
    fn code(&self) -> &Body {
        self.body()
    }

    fn definer(&self, value: Value) -> Option<&Op> {
        Some(&self.body()[self.uses().def(value)?])
    }
}

pub(crate) fn float_attr(value: f64, dtype: DType) -> Attr {
    Attr::Float(Float(if dtype == DType::F64 { value } else { (value as f32).into() }), dtype)
}

fn is_number(ty: &Type) -> bool {
    ty.dtype().is_some() || *ty == arith::INDEX
}

/// `attr` as a value of the type `ty`, if that can hold it.
pub(crate) fn converted(attr: &Attr, ty: &Type) -> Option<Attr> {
    match (attr, ty.dtype().filter(|it| it.is_float())) {
        _ if !is_number(ty) => Some(attr.clone()),
        (Attr::Float(Float(value), _), Some(dtype)) => Some(float_attr(*value, dtype)),
        (_, Some(dtype)) => Some(float_attr(arith::integer(attr)? as f64, dtype)),
        (_, None) => {
            let value = arith::integer(attr)?;
            arith::integer_attr(value, ty).filter(|it| arith::integer(it) == Some(value))
        }
    }
}

/// The op that gives `value`, and its type: `ty` for a number, and else `!tfr.attr`.
pub(crate) fn constant_op(value: Attr, ty: &Type) -> (Op, Type) {
    match is_number(ty) {
        true => (func::Constant { value }.into_op(), ty.clone()),
        false => (tfr::Constant { value }.into_op(), tfr::ATTR),
    }
}

/// A number, or nested lists of numbers of one type, as a tensor.
pub(crate) fn to_elements(attr: &Attr) -> Option<reknit_ir::Constant> {
    match attr {
        Attr::Elements(constant) => Some(constant.clone()),
        _ => to_tensor(attr).map(Into::into),
    }
}

fn to_tensor(attr: &Attr) -> Option<Tensor> {
    let integer = |dtype, value: i64| Tensor::from_ints(dtype, &[], vec![value.into()]);
    Some(match attr {
        Attr::Bool(value) => integer(DType::Bool, (*value).into()),
        Attr::Int(value, dtype) => integer(*dtype, *value),
        Attr::Float(Float(value), dtype) => Tensor::splat(*dtype, &[], *value),
        Attr::Ints(values, dtype) => {
            Tensor::from_ints(*dtype, &[values.len()], values.iter().map(|&it| it.into()).collect())
        }
        Attr::Array(items) => {
            let rows: Vec<Tensor> = items.iter().map(to_tensor).collect::<Option<_>>()?;
            let (dtype, shape) = rows.first().map(|it| (it.dtype(), it.shape()))?;
            let row = |it: &Tensor| {
                let is_alike = (it.dtype(), it.shape()) == (dtype, shape);
                is_alike.then(|| it.reshape(&[&[1], shape].concat()).ok())?
            };
            Tensor::concat(&rows.iter().map(row).collect::<Option<Vec<_>>>()?, 0).ok()?
        }
        _ => integer(DType::I64, arith::integer(attr)?),
    })
}
