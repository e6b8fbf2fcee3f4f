//! Small random changes to a case, of the kinds that tend to break a rule's assumptions.

use reknit_ir::{
    Attr, Attrs, Body, Computes, Constant, Header, IntoOp, Op, OpId, OpKind, Resolver, SmolStr,
    Symbol, Traits, Type, Value, func, interfaces::Reduction, print_module, tfl::Activation,
};
use reknit_tensor::{Dims, Tensor};

use crate::{numbers::Random, program::Program, shorthand};

/// The text with one change, which may well make it invalid.
pub(crate) fn mutate(text: &str, random: &mut Random) -> Option<String> {
    // A composite means what its name says, and a change would make that name a lie.
    if text.contains("aten.gelu") || text.contains("odml.embedding") {
        return None;
    }
    // Shapes and indices in constants would not follow a new size.
    if random.below(8) == 0 && !text.contains("i32>") && !text.contains("i64>") {
        return Some(resized(text, random));
    }
    let program = Program::parse(text.as_bytes()).ok()?;
    let functions = program.module.functions.iter();
    let mut functions: Vec<(Header, Body)> = functions
        .map(|it| Some((it.header.clone(), Body::clone(it.body.as_ref()?))))
        .collect::<Option<_>>()?;
    let mut public: Vec<_> =
        functions.iter_mut().filter(|(header, _)| header.is_public()).collect();
    let at = random.below(public.len());
    let (header, body) = public.get_mut(at)?;
    let ops: Vec<OpId> = body
        .ops(Body::ENTRY)
        .filter(|&op| body[op].results.len() == 1 && !body[op].operands.is_empty())
        .collect();
    let id = *random.choose(&ops)?;
    if random.below(6) == 0 {
        expose(header, body, id)?;
    } else {
        let changes =
            [swap_operands, share_operand, change_constant, change_attr, negate_axes, take_sibling];
        let old = body[id].clone();
        let new = random.choose(&changes)?(&mut Site { body, id, random }, &old)?;
        replace(body, id, Op { results: old.results, regions: old.regions, ..new });
    }
    let functions = functions.iter().map(|(header, body)| (header, Some(body)));
    Some(print_module(None, &Attrs::default(), functions, &program))
}

impl Resolver for Program {
    fn name(&self, symbol: &Symbol) -> SmolStr {
        self.module.function(symbol).unwrap().header.name.clone()
    }

    fn value(&self, constant: &Constant) -> Option<Tensor> {
        reknit_eval::Env::constant(self, constant).ok()
    }
}

fn replace(body: &mut Body, old: OpId, new: Op) {
    let new = body.add_op(new);
    body.link(new, Body::ENTRY, Some(old));
    body.unlink(old);
}

/// Gives an op's result a second use, as an output.
fn expose(header: &mut Header, body: &mut Body, id: OpId) -> Option<()> {
    let (value, end) = (body[id].results[0], body.terminator(Body::ENTRY)?);
    header.results.push((body[value].clone(), Attrs::default()));
    let values = body[end].operands.iter().copied().chain([value]).collect();
    replace(body, end, func::Return { values }.into_op());
    Some(())
}

/// Makes one size another, everywhere, so that dimensions become equal or broadcast.
fn resized(text: &str, random: &mut Random) -> String {
    let [from, to] = [2 + random.below(4), 1 + random.below(4)].map(|size| size.to_string());
    let resize = |part: &str| {
        let (sizes, rest) =
            part.split_at(part.find(|it: char| !it.is_ascii_digit() && it != 'x').unwrap_or(0));
        sizes
            .split('x')
            .map(|size| if size == from { &to } else { size })
            .collect::<Vec<_>>()
            .join("x")
            + rest
    };
    let text = text.split("tensor<").map(resize).collect::<Vec<_>>().join("tensor<");
    let mut parts = text.split("dense<\"0x");
    let first = parts.next().unwrap_or_default().to_owned();
    let unfilled =
        parts.filter_map(|part| Some(format!("dense<random>{}", part.split_once("\">")?.1)));
    shorthand::expand(&(first + &unfilled.collect::<String>()))
}

struct Site<'a> {
    body: &'a mut Body,
    id: OpId,
    random: &'a mut Random,
}

impl Site<'_> {
    fn constant_of(&self, value: Value) -> Option<Constant> {
        let mut ops = self.body.ops(Body::ENTRY).map(|op| &self.body[op]);
        ops.find(|op| op.results.first() == Some(&value))?.constant().cloned()
    }

    fn add_constant(&mut self, tensor: Tensor) -> Value {
        let result = self.body.add_value(Type::tensor(tensor.shape(), tensor.dtype()));
        let op = func::Constant { value: Attr::Elements(tensor.into()) }.into_op();
        let op = self.body.add_op(Op { results: [result][..].into(), ..op });
        self.body.link(op, Body::ENTRY, Some(self.id));
        result
    }
}

/// Integers stay in place, since LiteRT refuses to divide by a zero.
fn swap_operands(site: &mut Site<'_>, op: &Op) -> Option<Op> {
    site.body[*op.operands.last()?].dtype().filter(|it| it.is_float())?;
    let at = site
        .random
        .below(op.operands.len().checked_sub(1).filter(|_| op.kind.is(Traits::ELEMENTWISE))?);
    Some(op.with_operand(at, *op.operands.get(at + 1)?).with_operand(at + 1, op.operands[at]))
}

/// Replaces a float operand by any earlier value of its type.
fn share_operand(site: &mut Site<'_>, op: &Op) -> Option<Op> {
    let (at, body) = (site.random.below(op.operands.len()), &*site.body);
    let ty =
        Some(&body[op.operands[at]]).filter(|ty| ty.dtype().is_some_and(|it| it.is_float()))?;
    let earlier =
        body.ops(Body::ENTRY).take_while(|&it| it != site.id).flat_map(|it| &body[it].results);
    let alike: Vec<Value> =
        earlier.chain(body.arguments(Body::ENTRY)).copied().filter(|&it| body[it] == *ty).collect();
    Some(op.with_operand(at, *site.random.choose(&alike)?))
}

/// Gives a float constant other values, and if the op broadcasts, another shape.
fn change_constant(site: &mut Site<'_>, op: &Op) -> Option<Op> {
    let at = site.random.below(op.operands.len());
    let old = site.constant_of(op.operands[at]).filter(|it| it.dtype().is_float())?;
    let mut shape = Dims::from(old.shape());
    if op.kind.is(Traits::BROADCASTS) {
        let full = site.body[op.results[0]].static_shape()?;
        let kept = &full[site.random.below(full.len() + 1)..];
        shape = kept.iter().map(|&size| if site.random.below(2) == 0 { 1 } else { size }).collect();
    }
    let tensor = match site.random.choose(&[
        Some(0.0),
        Some(1.0),
        Some(-1.0),
        Some(2.0),
        Some(6.0),
        None,
        None,
        None,
    ])? {
        Some(value) => Tensor::splat(old.dtype(), &shape, *value),
        None => site.random.tensor(&Type::tensor(&shape, old.dtype()), (-2.0, 2.0)),
    };
    Some(op.with_operand(at, site.add_constant(tensor)))
}

/// Changes the fused activation, or flips a flag such as `adj_x`.
fn change_attr(site: &mut Site<'_>, op: &Op) -> Option<Op> {
    let name = site.random.choose(op.kind.attrs)?.name;
    match op.attrs.get(name) {
        // That flag would change the result's type too.
        Some(Attr::Bool(flag)) if !name.starts_with("keep_") => Some(op.with_attr(name, !flag)),
        _ if op.kind.has_attr(Activation::ATTR) => {
            let activations =
                [Activation::None, Activation::Relu, Activation::Relu6, Activation::ReluN1To1];
            Some(op.with_attr(Activation::ATTR, *site.random.choose(&activations)?))
        }
        _ => None,
    }
}

/// Counts the axes of a reduction or a concatenation from the end.
fn negate_axes(site: &mut Site<'_>, op: &Op) -> Option<Op> {
    let rank = site.body[op.operands[0]].shape()?.len() as i64;
    let from_end = |axis: i64| if axis < 0 { axis } else { axis - rank };
    let Some(reduction) = op.view::<Reduction>() else {
        let axis =
            op.attrs.get("axis").filter(|_| op.kind == reknit_ir::tfl::Concatenation::KIND)?;
        return Some(op.with_attr("axis", from_end(axis.to_int()?) as i32));
    };
    let old = site.constant_of(reduction.axes())?;
    let axes = old.to_ints()?.into_iter().map(|axis| from_end(axis).into()).collect();
    Some(op.with_operand(1, site.add_constant(Tensor::from_ints(old.dtype(), old.shape(), axes))))
}

/// Makes a float op another of its family: a difference of a sum, a minimum of a maximum.
fn take_sibling(site: &mut Site<'_>, op: &Op) -> Option<Op> {
    // Another function may give a NaN, and what that quantizes to is unspecified.
    let mut values = (0..site.body.value_count()).map(Value::new);
    if values.any(|value| site.body[value].quantization().is_some()) {
        return None;
    }
    let family = |kind: OpKind| {
        let computes: Computes = kind.computes?;
        Some((
            kind.dialect(),
            std::mem::discriminant(&computes),
            kind.attrs.iter().map(|it| it.name).collect::<Vec<_>>(),
        ))
    };
    let own = family(op.kind)
        .filter(|_| site.body[op.operands[0]].dtype().is_some_and(|it| it.is_float()))?;
    let siblings: Vec<OpKind> =
        OpKind::all().filter(|&kind| family(kind).as_ref() == Some(&own)).collect();
    Some(Op { kind: *site.random.choose(&siblings)?, ..op.clone() })
}
