//! TFR, which defines an op of TensorFlow as a composition of others.
//!
//! A `tfr.func` is held as a function whose header [says so](crate::Header::is_definition).

mod definition;
mod types;

use reknit_tensor::{Result, ensure};

pub(crate) use self::{definition::check_header, types::spelling};
pub use self::{
    definition::{Definition, Library, Parameter, function_name, op_name},
    types::{ATTR, LIST, Sort, TENSOR, are_alike, keys},
};
use crate::{
    Attr, Symbol, Traits, Type, arith,
    forms::{self, tfr as form},
    shape,
    table::ops,
    verify::Checked,
};

ops! {
    /// Calls a definition, or stands for the op of TensorFlow of that name.
    Call = "tfr.call"(*arguments) { callee: Symbol } .has_effects().any_results().form(forms::CALL)
        .verify(|op| sorts(op, &[ANY], &[TENSORS]));
    /// Ends a definition.
    Return = "tfr.return"(*values) .terminator().form(forms::LIST);
    /// A tensor as a `!tfr.tensor`, or the other way.
    Cast = "tfr.cast"(input) .verify(|op| sorts(op, &[ANY_TENSOR], &[ANY_TENSOR]));
    /// An attribute as a value.
    Constant = "tfr.constant"() { value: Attr } .is(Traits::CONSTANT).form(form::CONSTANT)
        .verify(|op| sorts(op, &[], &[AN_ATTR]));
    /// A number or a list of them as a tensor.
    ConstantTensor = "tfr.constant_tensor"(value) .verify(constant_tensor);
    /// Whether two attributes are the same.
    Equal = "tfr.equal"(x, y) .form(form::QUERY).verify(|op| sorts(op, &[AN_ATTR], &[A_BOOL]));
    /// The shape of a tensor.
    GetShape = "tfr.get_shape"(input) .form(form::QUERY).verify(|op| sorts(op, &[A_TENSOR], &[A_SHAPE]));
    /// The type of a tensor's elements.
    GetElementType = "tfr.get_element_type"(input) .form(form::QUERY).verify(|op| sorts(op, &[A_TENSOR], &[AN_ATTR]));

    /// A list of tensors, or of attributes.
    BuildList = "tfr.build_list"(*items) .verify(build_list);
    /// One tensor of a list.
    GetElement = "tfr.get_element"(list, index) .form(form::ELEMENT)
        .verify(|op| sorts(op, &[A_LIST, AN_INDEX], &[A_TENSOR]));
    /// The number of tensors in a list.
    GetLength = "tfr.get_length"(list) .form(form::QUERY).verify(|op| sorts(op, &[A_LIST], &[AN_INDEX]));

    /// The stored values of quantized tensors.
    QuantRawData = "tfr.quant_raw_data"(input) .form(form::APPLIED).verify(|op| sorts(op, &[TENSORS], &[TENSORS]));
    /// The scales and the zero points of a quantized tensor.
    QuantQParam = "tfr.quant_qparam"(input) .gives(&["scale", "zp"]).form(form::APPLIED)
        .verify(|op| sorts(op, &[A_TENSOR], &[A_TENSOR]));
    /// The least and the greatest signed byte that an activation lets through.
    QuantActRange = "tfr.quant_act_range"(act, scale, zp) .gives(&["min", "max"]).form(form::APPLIED)
        .verify(|op| sorts(op, &[AN_ATTR, A_NUMBER], &[A_TENSOR]));
    /// The product of an input's and a filter's scales, over that of the result.
    QuantScaleFactor = "tfr.quant_scale_factor"(out_scale, in_scales) .form(form::APPLIED)
        .verify(|op| sorts(op, &[A_NUMBER, A_LIST], &[A_TENSOR]));
    /// `round(input · scale) + zp`, in 32 bits.
    QuantRescale = "tfr.quant_rescale"(input, scale, zp) .form(form::APPLIED)
        .verify(|op| sorts(op, &[A_TENSOR, A_TENSOR, A_NUMBER], &[A_TENSOR]));
}

/// Some types, in words and as a test.
type Allowed = (&'static str, fn(&Type) -> bool);

const ANY: Allowed = ("a type of TFR or an attribute", |ty| Sort::of(ty) != Sort::Builtin);
const TENSORS: Allowed = ("a tfr.tensor or a tfr.tensor_list", |ty| Sort::of(ty).holds_tensors());
const ANY_TENSOR: Allowed =
    ("a tensor or a tfr.tensor", |ty| matches!(Sort::of(ty), Sort::Builtin | Sort::Tensor));
const A_TENSOR: Allowed = ("a tfr.tensor", |ty| Sort::of(ty) == Sort::Tensor);
const A_LIST: Allowed = ("a tfr.tensor_list", |ty| Sort::of(ty) == Sort::List);
const A_VALUE: Allowed = ("an attribute or a number", |ty| Sort::of(ty) == Sort::Attribute);
const AN_ATTR: Allowed = ("a tfr.attr", |ty| *ty == ATTR);
const A_NUMBER: Allowed = ("a number", |ty| matches!(ty, Type::Scalar(_)) && ty.dtype().is_some());
const AN_INDEX: Allowed = ("an index", |ty| *ty == arith::INDEX);
const A_BOOL: Allowed = ("an i1", |ty| *ty == arith::BOOL);
const A_SHAPE: Allowed = ("a shape", |ty| *ty == shape::SHAPE);

/// The last entry of each list also stands for all further values.
fn sorts(op: &Checked<'_>, operands: &[Allowed], results: &[Allowed]) -> Result<()> {
    let sides = [("operand", &op.op.operands, operands), ("result", &op.op.results, results)];
    for (side, values, allowed) in sides {
        let allowed = allowed.iter().chain(allowed.last().into_iter().cycle());
        for (at, (&value, (words, admits))) in values.iter().zip(allowed).enumerate() {
            let ty = &op.body[value];
            ensure!(admits(ty), "{side} #{at} must be {words}, but got '{ty}'");
        }
    }
    Ok(())
}

fn build_list(op: &Checked<'_>) -> Result<()> {
    match *op.result() == ATTR {
        true => sorts(op, &[A_VALUE], &[]),
        false => sorts(op, &[A_TENSOR], &[A_LIST]),
    }
}

fn constant_tensor(op: &Checked<'_>) -> Result<()> {
    sorts(op, &[A_VALUE], &[ANY_TENSOR])?;
    let (input, output) = (op.ty(0), op.result());
    if Sort::of(output) == Sort::Tensor {
        return Ok(());
    }
    let rank = output.static_shape().map(<[_]>::len);
    ensure!(rank.is_some(), "output type should be static and ranked.");
    if rank == Some(0) {
        ensure!(
            input.element() == output.element(),
            "input and output should have the same scalar types."
        );
        return Ok(());
    }
    let [input, output] = [input, output].map(crate::spelt);
    ensure!(input.starts_with("vector<"), "input can not be converted to an output tensor.");
    ensure!(
        input.replacen("vector", "tensor", 1) == output,
        "input and output should have same shape and element type."
    );
    Ok(())
}
