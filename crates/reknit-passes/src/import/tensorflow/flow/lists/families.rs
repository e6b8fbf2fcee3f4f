//! Which values hold the same list at different times, and what is known of its items.

use reknit_ir::{Body, DYNAMIC, HandleKind, OpView, TensorType, Type, tf};
use reknit_rewrite::Editor;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{ListRead, ListWrite, NewList};
use crate::{prelude::*, shapes};

pub(super) struct Family {
    pub(super) values: Vec<Value>,
    /// It has a rank.
    pub(super) item: Type,
}

/// The families that can be tensors, in the order of the ops that start them.
pub(super) fn stackable(editor: &Editor<'_>) -> Vec<Family> {
    let body = editor.body();
    let is_list = |value: &Value| body[*value].is_handle(HandleKind::Variant);
    let (mut neighbours, mut starts) = (FxHashMap::<Value, Vec<Value>>::default(), Vec::new());
    for op in body.walk(Body::ENTRY).into_iter().map(|id| &body[id]) {
        starts.extend(op.results.first().filter(|it| NewList::accepts(op.kind) && is_list(it)));
        for at in (0..op.results.len()).filter(|&at| is_list(&op.results[at])) {
            for other in sources(body, op, at) {
                neighbours.entry(op.results[at]).or_default().push(other);
                neighbours.entry(other).or_default().push(op.results[at]);
            }
        }
    }
    let mut seen = FxHashSet::default();
    let family = |start: Value| {
        let (mut pending, mut values) = (vec![start], Vec::new());
        while let Some(value) = pending.pop() {
            if seen.insert(value) {
                values.push(value);
                pending.extend(neighbours.get(&value).into_iter().flatten());
            }
        }
        values.iter().all(|it| is_list(it) && is_contained(editor, *it)).then_some(())?;
        Some(Family { item: item_type(editor, &values)?, values })
    };
    starts.into_iter().filter_map(family).collect()
}

fn hands_on(op: &Op) -> bool {
    [tfl::While::KIND, tfl::If::KIND, hlo::Case::KIND].contains(&op.kind)
}

/// The other values that hold the same list as the `at`-th result of `op`.
fn sources(body: &Body, op: &Op, at: usize) -> Vec<Value> {
    let nth = |values: &[Value]| values.get(at).copied();
    match op.kind {
        kind if kind == tfl::While::KIND => {
            let [tested, carried] = [0, 1].map(|region| body.arguments(op.regions[region]));
            [&op.operands, tested, carried, body.results(op.regions[1])]
                .into_iter()
                .filter_map(nth)
                .collect()
        }
        _ if hands_on(op) => op.regions.iter().filter_map(|&it| nth(body.results(it))).collect(),
        kind if ListWrite::accepts(kind) && at == 0 => vec![op.operands[0]],
        _ => Vec::new(),
    }
}

/// Whether only ops that the rules replace, loops and branches give and take `list`.
fn is_contained(editor: &Editor<'_>, list: Value) -> bool {
    let body = editor.body();
    let is_given = match editor.uses().def(list).map(|it| &body[it]) {
        Some(op) => {
            hands_on(op)
                || op.results[0] == list
                    && (NewList::accepts(op.kind) || ListWrite::accepts(op.kind))
        }
        None => !body.arguments(Body::ENTRY).contains(&list),
    };
    let takes_it = |op: &Op| {
        let is_access = ListRead::accepts(op.kind) || ListWrite::accepts(op.kind);
        let is_yield = op.kind == tfl::Yield::KIND;
        hands_on(op) || is_yield || is_access && !op.operands[1..].contains(&list)
    };
    is_given && editor.uses().users(list).iter().all(|&it| takes_it(&body[it]))
}

/// What the ops on a family of values say of its items.
#[derive(Default)]
struct Evidence {
    /// What holds for all items, or TensorFlow would stop.
    declared: Vec<Type>,
    written: Vec<Type>,
    /// Whether items are read apart, or joined in a way that lets them differ in shape.
    may_differ: bool,
    is_changed: bool,
}

fn item_type(editor: &Editor<'_>, values: &[Value]) -> Option<Type> {
    let (body, mut evidence) = (editor.body(), Evidence::default());
    for &value in values {
        let made = editor.uses().def(value).filter(|&it| NewList::accepts(body[it].kind));
        evidence.declared.extend(body[value].subtype().filter(|_| made.is_some()).cloned());
        made.iter()
            .chain(editor.uses().users(value))
            .for_each(|&op| evidence.add(editor, &body[op]));
    }
    let Evidence { declared, written, may_differ, is_changed } = evidence;
    let subtypes = values.iter().filter_map(|&it| body[it].subtype());
    let of_numbers = |ty: &Type| ty.dtype().or(ty.complex_part()).and(ty.element().cloned());
    let element = declared.iter().chain(&written).chain(subtypes).find_map(of_numbers)?;
    let common = written.iter().cloned().reduce(|a, b| shapes::common_type(&a, &b));
    let ranked = written.iter().find_map(Type::shape).map(|it| vec![DYNAMIC; it.len()]);
    let sizes = declared.iter().chain(&common).filter_map(Type::shape).chain(ranked.as_deref());
    let item =
        sizes.fold(Type::unranked(element.clone()), |item, sizes| shapes::refined(&item, sizes));
    let fits = |it: &Type| {
        reknit_ir::are_compatible(it, &item) && of_numbers(it).is_none_or(|it| it == element)
    };
    // Stacking checks that all items have one shape. Nothing else does.
    let is_uniform = item.static_shape().is_some() || !(may_differ && is_changed);
    (item.shape().is_some() && is_uniform && declared.iter().chain(&written).all(fits))
        .then_some(item)
}

impl Evidence {
    fn add(&mut self, editor: &Editor<'_>, op: &Op) {
        let body = editor.body();
        let row_of = |value: Value| {
            let shape = body[value].shape().and_then(|it| it.get(1..)).map(Dims::from);
            Some(Type::Tensor(TensorType { shape, element: body[value].element()?.clone() }.into()))
        };
        let named = |name| Some(op.operands[op.kind.operands.iter().position(|it| *it == name)?]);
        if !tf::is_list_op(op.kind) {
            return;
        }
        let told = named("element_shape")
            .and_then(|it| editor.constant(it))
            .filter(|it| it.shape().len() == 1);
        let sizes = told.and_then(|it| it.to_ints()).map(|it| -> Dims {
            it.into_iter()
                .map(|it| {
                    i32::try_from(it).ok().and_then(|it| it.try_into().ok()).unwrap_or(DYNAMIC)
                })
                .collect()
        });
        // Its elements say nothing, so that it only adds sizes.
        let shaped = sizes.map(|it| Type::tensor(&it, HandleKind::Variant.holding(Vec::new())));
        match op.kind {
            kind if kind == tf::TensorListFromTensor::KIND => {
                self.written.extend(row_of(op.operands[0]))
            }
            kind if kind == tf::TensorListStack::KIND => {
                self.declared.extend(row_of(op.results[0]))
            }
            kind if kind == tf::TensorListLength::KIND || NewList::accepts(kind) => {}
            _ if let Some(item) = named("item").or(named("tensor")) => {
                self.written.push(body[item].clone());
                self.is_changed = true;
            }
            kind => self.may_differ |= kind != tf::TensorListResize::KIND,
        }
        // The `element_shape` of any other op holds only for the items that it reads.
        if NewList::accepts(op.kind) || op.kind == tf::TensorListStack::KIND {
            self.declared.extend(shaped);
        }
    }
}
