//! The operands and attributes of an op.
//!
//! A file leaves out the attributes that have their default, so a lowering gives each default again. It
//! must read or [ignore](Node::ignore) every operand and attribute that the op has. Otherwise the op is
//! refused, since one that nobody looked at might change the result.
//!
//! All floats are computed as `f32`. Only a `Cast` and the model's outputs round to another type.

use std::cell::{Cell, RefCell};

use reknit_ir::{Attr, DYNAMIC, onnx};
use reknit_layers::arithmetic::working_type;
use reknit_tensor::Tensor;
use rustc_hash::FxHashMap;

use super::{prelude::*, sizes};

/// Attributes that only tell in which precision to compute.
const HARMLESS: &[&str] = &[onnx::OPSET, "stash_type", "softmax_precision", "saturate"];

pub(super) struct Node<'a> {
    pub(super) cx: &'a Cx<'a>,
    pub(super) op: Op,
    /// If it lies in a graph that is being copied: the copy of each value that its own graphs may use.
    pub(super) copies: FxHashMap<Value, Value>,
    read_attributes: RefCell<Vec<SmolStr>>,
    /// A bit for each of the first operands.
    read_operands: Cell<u64>,
}

impl<'a> Node<'a> {
    pub(super) fn new(cx: &'a Cx<'a>, op: Op, copies: FxHashMap<Value, Value>) -> Node<'a> {
        Node { cx, op, copies, read_attributes: RefCell::default(), read_operands: Cell::new(0) }
    }

    pub(super) fn name(&self) -> &'static str {
        super::name_of(&self.op)
    }

    pub(super) fn opset(&self) -> i64 {
        self.op.attrs.get(onnx::OPSET).and_then(Attr::to_int).unwrap_or(i64::MAX)
    }

    /// Whether the model uses the result at this position.
    pub(super) fn is_used(&self, at: usize) -> bool {
        self.op.results.get(at).is_some_and(|&result| !self.cx.users(result).is_empty())
    }

    /// An operand of any type, unless it is left out.
    pub(super) fn operand(&self, at: usize) -> Option<Value> {
        self.read_operands.set(self.read_operands.get() | 1 << at.min(63));
        self.op.operands.get(at).copied().filter(|&value| !self.cx.is_absent(value))
    }

    /// An operand in its own element type.
    pub(super) fn stored(&self, at: usize) -> Attempt<Expr<'a>> {
        let value = self.operand(at).ok_or_else(|| blocked!("it lacks its input #{at}"))?;
        require!(!self.cx.ty(value).is_pending(), "{}", super::sequences::LIMITS);
        let tensor = Expr::plain(self.cx, value)?;
        require!(
            self.cx.rank(value).is_ok(),
            "the model does not tell the shape of its input; give one with `--input-shape`"
        );
        Ok(tensor)
    }

    pub(super) fn input(&self, at: usize) -> Attempt<Expr<'a>> {
        self.stored(at).map(widened)
    }

    pub(super) fn optional_input(&self, at: usize) -> Attempt<Option<Expr<'a>>> {
        self.operand(at).map(|_| self.input(at)).transpose()
    }

    /// An operand with at least so many axes.
    pub(super) fn input_of_rank(
        &self,
        at: usize,
        ranks: impl std::ops::RangeBounds<usize>,
    ) -> Attempt<Expr<'a>> {
        let input = self.input(at)?;
        require!(
            ranks.contains(&input.rank()),
            "its input #{at} cannot have {} axes",
            input.rank()
        );
        Ok(input)
    }

    /// The first operand, which must be floats.
    pub(super) fn floats(&self) -> Attempt<Expr<'a>> {
        let x = self.input(0)?;
        require!(x.dtype().is_float(), "it takes floats, and not `{}`", x.dtype());
        Ok(x)
    }

    /// An operand of one element, without its axes.
    pub(super) fn scalar(&self, at: usize) -> Attempt<Expr<'a>> {
        scalar(self.input(at)?)
    }

    pub(super) fn optional_scalar(&self, at: usize) -> Attempt<Option<Expr<'a>>> {
        self.optional_input(at)?.map(scalar).transpose()
    }

    /// An operand that is a count, of which any beyond 32 bits stands for no limit.
    pub(super) fn limit(&self, at: usize) -> Attempt<Option<Size<'a>>> {
        Ok(self
            .optional_scalar(at)?
            .map(|limit| Size::of_element(limit.min(i64::from(i32::MAX))).max(0)))
    }

    /// The operands from `first` on.
    pub(super) fn inputs_from(&self, first: usize) -> Attempt<Vec<Expr<'a>>> {
        (first..self.op.operands.len()).map(|at| self.input(at)).collect()
    }

    /// The elements of an operand that is a short list of integers, any of which may be dynamic.
    pub(super) fn sizes(&self, at: usize) -> Attempt<Vec<Size<'a>>> {
        sizes::of_list(self.input(at)?)
    }

    /// The one element of an operand of integers.
    pub(super) fn size(&self, at: usize) -> Attempt<Size<'a>> {
        let [size] = self.sizes(at)?[..] else {
            return Err(blocked!("its input #{at} is not one number"));
        };
        Ok(size)
    }

    /// The values of an operand that must be known before the model runs.
    pub(super) fn constant(&self, at: usize) -> Attempt<Tensor> {
        let input = self.input(at)?;
        require!(count(&input.sizes()) <= sizes::MAX_ENTRIES, "its input #{at} is no short list");
        self.cx.tensor(input.value).map_err(|_| {
            blocked!(
                "its input #{at} is not known before the model runs; `--input-shape` may make it so"
            )
        })
    }

    /// A list that older operator sets have as the attribute `name`, and newer ones as an operand.
    pub(super) fn list(&self, name: &str, at: usize) -> Attempt<Option<Vec<i64>>> {
        if self.operand(at).is_none() {
            return self.optional(name);
        }
        Ok(Some(self.constant(at)?.to_ints().into_iter().map(|it| it as i64).collect()))
    }

    /// [`Node::list`], for one whose elements may be dynamic.
    pub(super) fn size_list(&self, name: &str, at: usize) -> Attempt<Option<Vec<Size<'a>>>> {
        if self.operand(at).is_some() {
            return self.sizes(at).map(Some);
        }
        Ok(self.optional::<Vec<i64>>(name)?.map(|list| list.into_iter().map(Size::from).collect()))
    }

    /// The distinct axes in [`Node::list`] `axes`, of a tensor of `rank`.
    pub(super) fn axes(&self, at: usize, rank: usize) -> Attempt<Option<Dims>> {
        let Some(written) = self.list("axes", at)? else { return Ok(None) };
        let axes: Option<Dims> = written.iter().map(|&axis| shape::axis(axis, rank)).collect();
        let axes = axes.filter(|axes| shape::are_axes(axes, rank));
        axes.map(Some).ok_or_else(|| blocked!("{written:?} are no distinct axes of {rank}"))
    }

    /// The attribute `axis`, of a tensor of `rank`.
    pub(super) fn axis(&self, default: i64, rank: usize) -> Attempt<usize> {
        axis(self.or("axis", default)?, rank)
    }

    /// Notes that the result is right whatever these attributes are.
    pub(super) fn ignore(&self, names: &[&str]) {
        self.read_attributes.borrow_mut().extend(names.iter().map(SmolStr::new));
    }

    pub(super) fn optional<T: Attribute>(&self, name: &str) -> Attempt<Option<T>> {
        let Some(attr) = self.op.attrs.get(name) else { return Ok(None) };
        self.ignore(&[name]);
        T::decode(attr).map(Some).ok_or_else(|| blocked!("its `{name}` is not valid"))
    }

    pub(super) fn get<T: Attribute>(&self, name: &str) -> Attempt<T> {
        self.optional(name)?.ok_or_else(|| blocked!("it lacks `{name}`"))
    }

    pub(super) fn or<T: Attribute>(&self, name: &str, default: T) -> Attempt<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// An attribute that is false by default.
    pub(super) fn flag(&self, name: &str) -> Attempt<bool> {
        self.or(name, false)
    }

    /// An attribute that counts something, and so is at least one.
    pub(super) fn positive(&self, name: &str, default: Option<usize>) -> Attempt<usize> {
        let number = default.map_or_else(|| self.get(name), |default| self.or(name, default))?;
        require!(number > 0, "its `{name}` is zero");
        Ok(number)
    }

    /// What `choices` has for the text of an attribute. The first is the default.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Attempt<T> {
        let text = self.or(name, SmolStr::new(choices[0].0))?;
        let chosen =
            choices.iter().find(|(choice, _)| *choice == text).map(|&(_, meaning)| meaning);
        chosen.ok_or_else(|| blocked!("reknit has no conversion for its `{name}` of {text:?}"))
    }

    pub(super) fn require_all_read(&self) -> Attempt<()> {
        for (name, _) in self.op.attrs.iter() {
            let is_read =
                HARMLESS.contains(&name.as_str()) || self.read_attributes.borrow().contains(name);
            require!(
                is_read || name != onnx::HAS_NIBBLES,
                "reknit has no conversion for it on integers of 4 bits"
            );
            require!(
                is_read,
                "reknit has no conversion for its attribute `{}`",
                name.escape_debug()
            );
        }
        for (at, &operand) in self.op.operands.iter().enumerate() {
            let is_read = self.read_operands.get() >> at.min(63) & 1 == 1;
            require!(
                is_read || self.cx.is_absent(operand),
                "reknit has no conversion for its input #{at}"
            );
        }
        Ok(())
    }
}

/// `x` in the type in which it is computed.
pub(super) fn widened(x: Expr<'_>) -> Expr<'_> {
    x.cast(working_type(x.dtype()))
}

pub(super) fn scalar(x: Expr<'_>) -> Attempt<Expr<'_>> {
    let is_single = x.sizes().iter().all(|&size| size == 1 || size == DYNAMIC);
    require!(is_single, "it takes one number where it has a `{}`", x.cx().ty(x.value));
    Ok(x.reshape([0; 0]))
}

/// An axis that counts from the end if it is negative.
pub(super) fn axis(written: i64, rank: usize) -> Attempt<usize> {
    shape::axis(written, rank)
        .ok_or_else(|| blocked!("a tensor of {rank} axes has no axis {written}"))
}

/// A type that an attribute can be read as.
pub(super) trait Attribute: Sized {
    fn decode(attr: &Attr) -> Option<Self>;
}

impl Attribute for i64 {
    fn decode(attr: &Attr) -> Option<i64> {
        attr.to_int()
    }
}

impl Attribute for usize {
    fn decode(attr: &Attr) -> Option<usize> {
        i32::try_from(attr.to_int()?).ok()?.try_into().ok()
    }
}

impl Attribute for bool {
    fn decode(attr: &Attr) -> Option<bool> {
        Some(*attr == Attr::Unit || attr.to_int()? != 0)
    }
}

impl Attribute for f64 {
    fn decode(attr: &Attr) -> Option<f64> {
        if let Attr::Float(number, _) = attr { Some(number.0) } else { None }
    }
}

impl Attribute for SmolStr {
    fn decode(attr: &Attr) -> Option<SmolStr> {
        attr.as_str().map(SmolStr::new)
    }
}

impl Attribute for DType {
    fn decode(attr: &Attr) -> Option<DType> {
        crate::read::element_type(attr.to_int()?).ok()
    }
}

impl Attribute for Tensor {
    fn decode(attr: &Attr) -> Option<Tensor> {
        if let Attr::Elements(constant) = attr { constant.literal().cloned() } else { None }
    }
}

impl<T: Attribute> Attribute for Vec<T> {
    fn decode(attr: &Attr) -> Option<Vec<T>> {
        match attr {
            Attr::Ints(numbers, dtype) => {
                numbers.iter().map(|&it| T::decode(&Attr::Int(it, *dtype))).collect()
            }
            _ => attr.as_array()?.iter().map(T::decode).collect(),
        }
    }
}
