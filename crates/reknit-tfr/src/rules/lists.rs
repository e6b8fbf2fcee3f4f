//! Lists of attributes, and of tensors.

use reknit_ir::{Attr, arith, func, tfr};
use reknit_passes::prelude::*;

use super::tensors::keyed;
use crate::facts::Facts;

pub(super) const RULES: &[Rule] = rules![fold_attribute_list, fold_list_element, fold_list_length];

/// A `tfr.build_list` of constants → a constant.
fn fold_attribute_list(cx: &Cx<'_>, list: Match<tfr::BuildList>) -> Rewrite {
    guard!(cx.ty(list.result) == tfr::ATTR);
    // TensorFlow's lists hold no `index`.
    let item = |&value: &Value| match cx.attr(value)? {
        attr @ Attr::Opaque(_) if let Some(it) = arith::integer(attr) => {
            Some(Attr::Int(it, DType::I64))
        }
        attr => Some(attr.clone()),
    };
    let items = list.items.iter().map(item).collect::<Option<_>>().ok_or(NoMatch)?;
    replace(cx.build(tfr::Constant { value: Attr::Array(items) }, tfr::ATTR))
}

/// `get_element(build_list(…, x, …), i)` → `x`.
fn fold_list_element(cx: &Cx<'_>, op: Match<tfr::GetElement>) -> Rewrite {
    let (items, index) = cx.items(op.list).zip(cx.integer(op.index)).ok_or(NoMatch)?;
    let item = usize::try_from(index).ok().and_then(|it| items.get(it));
    let &item = item.ok_or_else(|| blocked!("a list of {} has no element {index}", items.len()))?;
    replace(keyed(cx, item, op.result))
}

/// `get_length(build_list(…))` → a constant.
fn fold_list_length(cx: &Cx<'_>, op: Match<tfr::GetLength>) -> Rewrite {
    let length = cx.items(op.list).ok_or(NoMatch)?.len() as i64;
    let value = arith::integer_attr(length, &arith::INDEX).ok_or(NoMatch)?;
    replace(cx.build(func::Constant { value }, arith::INDEX))
}
