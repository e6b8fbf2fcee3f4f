//! The arguments of an op, by PyTorch's names.
//!
//! A file leaves out the arguments that have their default, so a lowering gives each default again.
//! It must read or [ignore](Call::ignore) every argument that the op has. Otherwise the op is refused,
//! since an argument that nobody looked at might change the result.
//!
//! All floats are computed as `f32`, and rounded to their declared type after each op.

use std::{cell::RefCell, rc::Rc};

use reknit_ir::{Attr, Attrs, DYNAMIC, SmolStr, Type, aten};
use reknit_layers::arithmetic::working_type;
use reknit_tensor::Tensor;

use super::prelude::*;

/// Arguments that change no value, or only the types of the results, which the graph declares anyway.
const HARMLESS: &[&str] = &[
    aten::COMPLEX_RESULTS,
    "copy",
    "cudnn_enable",
    "cudnn_enabled",
    "dtype",
    "non_blocking",
    "out_int32",
    "pin_memory",
    "requires_grad",
];

#[derive(Clone)]
pub(super) struct Call<'a> {
    pub(super) cx: &'a Cx<'a>,
    name: SmolStr,
    arguments: Attrs,
    operands: Vec<Value>,
    /// The declared types of the results.
    pub(super) results: Vec<Type>,
    /// The values that the results replace.
    replaced: Vec<Value>,
    /// The names of the arguments that were looked at, by this call or by one that was made of it.
    read: Rc<RefCell<Vec<SmolStr>>>,
}

impl<'a> Call<'a> {
    pub(super) fn new(cx: &'a Cx<'a>, name: &str, op: &Op) -> Attempt<Call<'a>> {
        let is_plain = |&value: &Value| cx.dtype(value).is_ok() && cx.rank(value).is_ok();
        require!(
            op.operands.iter().chain(&op.results).all(is_plain),
            "it takes only ranked tensors of plain numbers"
        );
        Ok(Call {
            cx,
            name: name.into(),
            arguments: op.attrs.clone(),
            operands: op.operands.to_vec(),
            results: op.results.iter().map(|&result| cx.ty(result)).collect(),
            replaced: op.results.to_vec(),
            read: Rc::default(),
        })
    }

    /// The op's name, such as `conv2d` or `torchvision.nms`.
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.arguments.get(name).is_some()
    }

    /// An argument as it is in the op.
    pub(super) fn raw(&self, name: &str) -> Option<&Attr> {
        self.ignore(&[name]);
        self.arguments.get(name)
    }

    /// Notes that the result is right whatever these arguments are.
    pub(super) fn ignore(&self, names: &[&str]) {
        self.read.borrow_mut().extend(names.iter().map(SmolStr::new));
    }

    pub(super) fn optional<T: Argument<'a>>(&self, name: &str) -> Attempt<Option<T>> {
        let Some(attr) = self.raw(name) else { return Ok(None) };
        let decoded = T::decode(self, attr)
            .ok_or_else(|| blocked!("reknit needs {} for its `{name}`", T::EXPECTED));
        decoded.map(Some)
    }

    pub(super) fn get<T: Argument<'a>>(&self, name: &str) -> Attempt<T> {
        self.optional(name)?.ok_or_else(|| blocked!("it lacks `{name}`"))
    }

    pub(super) fn or<T: Argument<'a>>(&self, name: &str, default: T) -> Attempt<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// A boolean argument that is false by default.
    pub(super) fn flag(&self, name: &str) -> Attempt<bool> {
        self.or(name, false)
    }

    /// The first of `names` that the op has. Overloads and aliases name the same argument differently.
    pub(super) fn named<'n>(&self, names: &[&'n str]) -> &'n str {
        names.iter().copied().find(|name| self.has(name)).unwrap_or(names[0])
    }

    /// A tensor, or a number as a tensor without axes.
    pub(super) fn tensor(&self, name: &str) -> Attempt<Expr<'a>> {
        self.get(name)
    }

    /// The element type of a tensor argument, before it is widened or narrowed for computing.
    pub(super) fn declared_type(&self, name: &str) -> Attempt<DType> {
        let operand =
            self.raw(name).and_then(aten::referenced_operand).and_then(|at| self.operands.get(at));
        self.cx.dtype(*operand.ok_or_else(|| blocked!("its `{name}` is no tensor"))?)
    }

    /// The name of the op's first argument.
    pub(super) fn input_name(&self) -> &'static str {
        self.named(&["self", "input", "a", "A", "x"])
    }

    pub(super) fn input(&self) -> Attempt<Expr<'a>> {
        self.tensor(self.input_name())
    }

    /// An argument in the type of the result, to which PyTorch promotes the operands of most ops.
    pub(super) fn promoted(&self, name: &str) -> Attempt<Expr<'a>> {
        Ok(self.tensor(name)?.cast(self.dtype()))
    }

    pub(super) fn promoted_input(&self) -> Attempt<Expr<'a>> {
        self.promoted(self.input_name())
    }

    /// [`Call::promoted`], for a number that has a default.
    pub(super) fn promoted_or(&self, name: &str, default: f64) -> Attempt<Expr<'a>> {
        if self.has(name) { self.promoted(name) } else { Ok(self.scalar(default)) }
    }

    /// A number in the type of the result.
    pub(super) fn scalar(&self, number: f64) -> Expr<'a> {
        Expr::scalar(self.cx, self.dtype(), number)
    }

    /// The type in which the first result is computed.
    pub(super) fn dtype(&self) -> DType {
        working_type(self.results[0].dtype().expect("a call has plain results"))
    }

    /// The declared sizes of the first result, of which any may be dynamic.
    pub(super) fn result_sizes(&self) -> Dims {
        self.results[0].shape().expect("a call has ranked results").into()
    }

    /// An axis of a tensor of `rank`. One without axes counts as having one.
    pub(super) fn axis(&self, name: &str, default: Option<i64>, rank: usize) -> Attempt<usize> {
        let written = default.map_or_else(|| self.get(name), |default| self.or(name, default))?;
        shape::axis(written, rank.max(1)).ok_or_else(|| blocked!("its `{name}` is out of range"))
    }

    /// Distinct axes of a tensor of `rank`, in their order. A tensor without axes gives none.
    pub(super) fn axes(&self, name: &str, rank: usize) -> Attempt<Option<Dims>> {
        let Some(written) = self.optional::<Vec<i64>>(name)? else { return Ok(None) };
        let axes = written.iter().filter(|_| rank > 0).map(|&axis| shape::axis(axis, rank));
        let axes = axes.collect::<Option<Dims>>().filter(|axes| shape::are_axes(axes, rank));
        axes.map(Some).ok_or_else(|| blocked!("its `{name}` are no distinct axes"))
    }

    /// The same call with `tensor` as the argument of this name.
    pub(super) fn with_tensor(&self, name: &str, tensor: Expr<'a>) -> Call<'a> {
        let mut call = self.with_argument(name, aten::operand_reference(self.operands.len()));
        call.operands.push(tensor.value);
        call
    }

    /// The same call with a list of tensors as the argument of this name.
    pub(super) fn with_tensors(&self, name: &str, tensors: &[Expr<'a>]) -> Call<'a> {
        let references = (self.operands.len()..).map(aten::operand_reference).take(tensors.len());
        let mut call = self.with_argument(name, Attr::Array(references.collect()));
        call.operands.extend(tensors.iter().map(|tensor| tensor.value));
        call
    }

    pub(super) fn without(&self, name: &str) -> Call<'a> {
        Call { arguments: self.arguments.without(name), ..self.clone() }
    }

    pub(super) fn with_argument(&self, name: &str, value: Attr) -> Call<'a> {
        let others = self.arguments.iter().filter(|(other, _)| other != name).cloned();
        Call { arguments: others.chain([(name.into(), value)]).collect(), ..self.clone() }
    }

    /// A call of the op of this name on the same arguments.
    pub(super) fn renamed(&self, name: &str) -> Call<'a> {
        Call { name: name.into(), ..self.clone() }
    }

    /// The results of the op, by its table.
    pub(super) fn lower(&self) -> Attempt<Vec<Expr<'a>>> {
        super::lowering(&self.name)?(self)
    }

    /// The ops that read the first result.
    pub(super) fn users(&self) -> impl Iterator<Item = &'a Op> {
        let cx = self.cx;
        cx.users(self.replaced[0]).iter().map(|&user| &cx.body()[user])
    }

    /// Whether the model uses any result but the first.
    pub(super) fn uses_later_results(&self) -> bool {
        self.replaced[1..].iter().any(|&result| !self.cx.users(result).is_empty())
    }

    /// The results of an op whose later ones serve only training: `first`, and zeros that nothing reads.
    pub(super) fn with_unused_results(&self, first: Expr<'a>) -> Attempt<Vec<Expr<'a>>> {
        require!(!self.uses_later_results(), "reknit converts only its first result");
        let zeros = |ty: &Type| {
            let sizes = ty.shape().expect("a call has ranked results").iter();
            first.with(0).broadcast_to(sizes.map(|&size| if size == DYNAMIC { 1 } else { size }))
        };
        Ok([first].into_iter().chain(self.results[1..].iter().map(zeros)).collect())
    }

    pub(super) fn has_complex_numbers(&self) -> bool {
        fn is_complex(attr: &Attr) -> bool {
            attr.as_dict().is_some()
                || attr.as_array().is_some_and(|items| items.iter().any(is_complex))
        }
        self.has(aten::COMPLEX_RESULTS) || self.arguments.iter().any(|(_, attr)| is_complex(attr))
    }

    pub(super) fn require_all_read(&self) -> Attempt<()> {
        for (name, _) in self.arguments.iter() {
            let is_read = HARMLESS.contains(&name.as_str()) || self.read.borrow().contains(name);
            require!(is_read, "reknit has no conversion for its argument `{name}`");
        }
        Ok(())
    }
}

/// A type that an argument can be read as.
pub(super) trait Argument<'a>: Sized {
    /// What the argument must be, to finish "reknit needs …".
    const EXPECTED: &'static str;

    fn decode(call: &Call<'a>, attr: &Attr) -> Option<Self>;
}

impl<'a> Argument<'a> for Expr<'a> {
    const EXPECTED: &'static str = "real numbers";

    fn decode(call: &Call<'a>, attr: &Attr) -> Option<Self> {
        let cx = call.cx;
        Some(match *attr {
            Attr::Bool(truth) => Expr::scalar(cx, DType::Bool, truth.into()),
            Attr::Int(number, _) => {
                Expr::constant(cx, Tensor::from_ints(DType::I64, &[], vec![number.into()]))
            }
            Attr::Float(number, _) => Expr::scalar(cx, DType::F32, number.0),
            _ => {
                let operand = Expr::new(cx, *call.operands.get(aten::referenced_operand(attr)?)?);
                operand.cast(working_type(operand.dtype()))
            }
        })
    }
}

impl<'a> Argument<'a> for Size<'a> {
    const EXPECTED: &'static str = "a size";

    fn decode(call: &Call<'a>, attr: &Attr) -> Option<Self> {
        match attr.to_int() {
            Some(size) => Some(Size::Static(size)),
            None => Expr::decode(call, attr).map(Size::of_element),
        }
    }
}

impl<'a> Argument<'a> for i64 {
    const EXPECTED: &'static str = "a static integer";

    fn decode(call: &Call<'a>, attr: &Attr) -> Option<Self> {
        Size::decode(call, attr)?.known()
    }
}

impl<'a> Argument<'a> for usize {
    const EXPECTED: &'static str = "a static size";

    fn decode(call: &Call<'a>, attr: &Attr) -> Option<Self> {
        let size = i32::try_from(i64::decode(call, attr)?).ok()?;
        size.try_into().ok()
    }
}

impl<'a> Argument<'a> for f64 {
    const EXPECTED: &'static str = "a static number";

    fn decode(call: &Call<'a>, attr: &Attr) -> Option<Self> {
        match attr {
            Attr::Float(number, _) => Some(number.0),
            _ => call.cx.splat(Expr::decode(call, attr)?.value).ok(),
        }
    }
}

impl<'a> Argument<'a> for bool {
    const EXPECTED: &'static str = "a static truth value";

    fn decode(_: &Call<'a>, attr: &Attr) -> Option<Self> {
        Some(attr.to_int()? != 0)
    }
}

impl<'a> Argument<'a> for SmolStr {
    const EXPECTED: &'static str = "a string";

    fn decode(_: &Call<'a>, attr: &Attr) -> Option<Self> {
        attr.as_str().map(SmolStr::new)
    }
}

/// An item of a list that may be `None`.
impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn decode(call: &Call<'a>, attr: &Attr) -> Option<Self> {
        if *attr == Attr::Unit { Some(None) } else { T::decode(call, attr).map(Some) }
    }
}

/// A list, or one item where an overload takes no list.
impl<'a, T: Argument<'a>> Argument<'a> for Vec<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn decode(call: &Call<'a>, attr: &Attr) -> Option<Self> {
        let items = attr.as_array().unwrap_or(std::slice::from_ref(attr));
        items.iter().map(|item| T::decode(call, item)).collect()
    }
}
