//! Branches, and the copying of the graphs that an op holds.
//!
//! The ops in a branch use only values from around it, so they are lowered where they stand.

mod loops;

use reknit_ir::{BlockId, DYNAMIC, IntoOp, Type, Values};

use reknit_passes::shapes::common_type;
use rustc_hash::FxHashMap;

use super::{name_of, node, prelude::*, sequences};

lowerings! {
    "If" => |node| branch(node)?,
    "Loop" => |node| loops::repeat(node)?,
    "Scan" => |node| loops::scan(node)?,
}

fn graph(node: &Node<'_>, name: &str) -> Attempt<BlockId> {
    node.op.regions.get(node.get::<usize>(name)?).copied().ok_or(NoMatch)
}

/// Lowers a copy of a graph of `node` on these arguments, and gives its results.
pub(super) fn call<'a>(
    node: &Node<'a>,
    name: &str,
    arguments: &[Expr<'a>],
) -> Attempt<Vec<Expr<'a>>> {
    let arguments: Values = arguments.iter().map(|argument| argument.value).collect();
    let results = copy_block(node.cx, graph(node, name)?, &arguments, node.copies.clone())?;
    results.into_iter().map(|result| Expr::plain(node.cx, result).map(node::widened)).collect()
}

/// Lowers the ops of ONNX in `block`, and copies those that have been lowered already.
fn copy_block(
    cx: &Cx<'_>,
    block: BlockId,
    arguments: &[Value],
    mut copies: FxHashMap<Value, Value>,
) -> Attempt<Values> {
    let body = cx.body();
    require!(
        body.arguments(block).len() == arguments.len(),
        "its graph does not take what it is given"
    );
    copies.extend(body.arguments(block).iter().copied().zip(arguments.iter().copied()));
    let copied = |copies: &FxHashMap<Value, Value>, values: &[Value]| -> Values {
        values.iter().map(|value| *copies.get(value).unwrap_or(value)).collect()
    };
    for id in body.ops(block).filter(|&id| Some(id) != body.terminator(block)) {
        let (original, name) = (&body[id], name_of(&body[id]));
        let mut op = Op { operands: copied(&copies, &original.operands), ..original.clone() };
        let results = if name.is_empty() || sequences::MAKERS.contains(&name) {
            for region in &mut op.regions {
                let (inner, types) = (*region, body.types(body.arguments(*region)));
                *region = cx.build_region(&types, |arguments| {
                    copy_block(cx, inner, arguments, copies.clone())
                })?;
            }
            cx.build_all(op, body.types(&original.results))
        } else {
            let visible = if op.regions.is_empty() { FxHashMap::default() } else { copies.clone() };
            super::lower(Node::new(cx, op, visible)).map_err(|miss| match miss {
                reknit_rewrite::Miss::Blocked(why) => {
                    blocked!("for the `{name}` in its graph, {why}")
                }
                NoMatch => NoMatch,
            })?
        };
        copies.extend(original.results.iter().copied().zip(results));
    }
    Ok(copied(&copies, body.results(block)))
}

/// The type that admits both `a` and `b`.
fn joint_type(a: Expr<'_>, b: Expr<'_>) -> Attempt<Type> {
    let [a, b] = [a, b].map(|it| it.cx().ty(it.value));
    let joint = common_type(&a, &b);
    require!(
        joint.shape().is_some() && a.dtype() == b.dtype(),
        "a value may be a `{a}` or a `{b}`; if that depends on sizes, fix those with `--input-shape`"
    );
    Ok(joint)
}

fn branch<'a>(node: &Node<'a>) -> Attempt<Vec<Expr<'a>>> {
    const GRAPHS: [&str; 2] = ["then_branch", "else_branch"];
    let (cx, body, test) = (node.cx, node.cx.body(), node.scalar(0)?);
    let mut regions = [graph(node, GRAPHS[0])?, graph(node, GRAPHS[1])?];
    if let Ok(&[truth]) = cx.ints(test.value).as_deref() {
        return call(node, GRAPHS[usize::from(truth == 0)], &[]);
    }
    let [yes, no] = [call(node, GRAPHS[0], &[])?, call(node, GRAPHS[1], &[])?];
    require!(!yes.is_empty() && yes.len() == no.len(), "its branches differ in their results");
    let types: Vec<Type> =
        yes.iter().zip(&no).map(|(&a, &b)| joint_type(a, b)).collect::<Attempt<_>>()?;
    let is_dynamic =
        |value: &Value| cx.ty(*value).shape().is_some_and(|sizes| sizes.contains(&DYNAMIC));
    let captures =
        body.captures(&node.op).into_iter().map(|it| (it, *node.copies.get(&it).unwrap_or(&it)));
    let dynamic: FxHashMap<Value, Value> = captures.filter(|(_, copy)| is_dynamic(copy)).collect();
    let mut dynamic = Vec::from_iter(dynamic);
    dynamic.sort();
    for ((region, name), is_taken) in regions.iter_mut().zip(GRAPHS).zip([test, !test]) {
        // A branch that is ready as it stands is kept, so that its ops keep their names.
        let is_lowered =
            body.walk(*region).iter().all(|&id| body[id].view::<super::OnnxOp>().is_none());
        if is_lowered
            && node.copies.is_empty()
            && dynamic.is_empty()
            && body.types(body.results(*region)) == types
        {
            continue;
        }
        *region = cx.build_region(&[], |_| {
            let mut copies = node.copies.clone();
            copies.extend(
                dynamic
                    .iter()
                    .map(|&(value, copy)| (value, sized_if(is_taken, test.with(copy)).value)),
            );
            let results = call(&Node::new(cx, node.op.clone(), copies), name, &[])?;
            Ok(results
                .into_iter()
                .zip(&types)
                .map(|(result, ty)| result.retyped(ty).value)
                .collect())
        })?;
    }
    let op = Op { regions: regions.into(), ..tfl::If { cond: test.value }.into_op() };
    Ok(cx.build_all(op, types).into_iter().map(|result| test.with(result)).collect())
}

/// `x`, with a shape that LiteRT learns only once the branch runs. It would else prepare both branches for
/// the sizes at hand, and fail if those do not fit the one that is not taken.
fn sized_if<'a>(is_taken: Expr<'a>, x: Expr<'a>) -> Expr<'a> {
    let axis = x.sizes().iter().position(|&size| size == DYNAMIC).expect("it has a dynamic size");
    let length = is_taken.select(x.size(axis).scalar(x.cx(), DType::I32), 0);
    x.narrow(axis, 0, Size::of_element(length))
}
