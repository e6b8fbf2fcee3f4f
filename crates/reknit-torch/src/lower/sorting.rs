//! Ops that order elements, pick them by rank, or search among them.

use reknit_ir::{Attr, SmolStr};
use reknit_layers::{gather, reductions::Extreme, sorting};

use super::{
    prelude::*,
    reductions::{with_axis, with_axis_or_flat, without_added_axis},
};

lowerings! {
    "sort" => |call| sort(call)?,
    "argsort" => |call| sort(call)?[1],
    "msort" => |call| sort(&call.with_argument("dim", Attr::Int(0, DType::I64)))?[0],
    "topk" => |call| {
        call.ignore(&["sorted"]);
        let (x, axis) = with_axis(call, without_open_ties(call)?, Some(-1))?;
        let first = first_extreme(call.or("largest", true)?);
        sorting::top_k(x, axis, call.get("k")?, first).map(|it| without_added_axis(call, it))
    },
    "kthvalue" => |call| {
        let (x, axis) = with_axis(call, without_open_ties(call)?, Some(-1))?;
        picked(call, of_rank(x, axis, call.get::<Size<'_>>("k")? - 1), axis)?
    },
    "median" => |call| {
        let (x, axis) = with_axis_or_flat(call, call.input()?)?;
        picked(call, of_rank(x, axis, (x.size(axis) - 1).floor_div(2)), axis)?
    },
    "nanmedian" => |call| {
        let (x, axis) = with_axis_or_flat(call, call.input()?)?;
        let (sorted, numbers) = sorting::ascending_numbers(x, axis);
        let middle = (numbers - 1).max(0).floor_div(2);
        picked(call, sorted.map(|it| gather::elements(it, axis, middle)), axis)?
    },
    "mode" => |call| {
        let (x, axis) = with_axis(call, call.input()?, Some(-1))?;
        // Up to here PyTorch's sort keeps equal elements in order.
        const MAX_STABLE: usize = 16;
        require!(
            !call.uses_later_results() || x.sizes()[axis] <= MAX_STABLE,
            "PyTorch gives an arbitrary index among more than {MAX_STABLE} elements; use only the values"
        );
        picked(call, sorting::mode(x, axis)?, axis)?
    },
    "quantile" | "nanquantile" => |call| quantile(call)?,
    "_unique" | "_unique2" => |call| distinct(call, sorting::unique)?,
    "unique_consecutive" => |call| distinct(call, sorting::runs)?,

    "searchsorted" => |call| search(call, "sorted_sequence")?,
    "bucketize" => |call| search(call, "boundaries")?,
    "isin" => |call| {
        call.ignore(&["assume_unique"]);
        let elements = call.tensor(call.named(&["elements", "element"]))?;
        let tests = call.tensor(call.named(&["test_elements", "test_element"]))?;
        let [elements, tests] = comparable(elements, tests);
        let matches = elements.unsqueeze(elements.rank()).eq(tests.flattened());
        let is_in = Extreme::Greatest.value(matches, &[elements.rank()], false);
        if call.flag("invert")? { !is_in } else { is_in }
    },
}

/// The input of an op that picks any one of equal elements. Among floats those are rare.
fn without_open_ties<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let x = call.input()?;
    require!(
        x.dtype().is_float() || x.rank() == 0 || !call.uses_later_results(),
        "PyTorch gives an arbitrary index among equal integers; take the indices from `sort(stable=True)`"
    );
    Ok(x)
}

fn first_extreme(is_descending: bool) -> Extreme {
    if is_descending { Extreme::Greatest } else { Extreme::Least }
}

fn sort<'a>(call: &Call<'a>) -> Attempt<[Expr<'a>; 2]> {
    call.ignore(&["stable"]);
    let (x, axis) = with_axis(call, call.input()?, Some(-1))?;
    let first = first_extreme(call.flag("descending")?);
    Ok(sorting::top_k(x, axis, x.size(axis), first).map(|it| without_added_axis(call, it)))
}

/// The element that has `rank` others before it, and its index. Both keep the axis.
fn of_rank<'a>(x: Expr<'a>, axis: usize, rank: Size<'a>) -> [Expr<'a>; 2] {
    sorting::top_k(x, axis, rank + 1, Extreme::Least).map(|it| it.narrow(axis, rank, 1))
}

/// The results of an op that picks one element along `axis`, and may also give its index.
fn picked<'a>(call: &Call<'a>, results: [Expr<'a>; 2], axis: usize) -> Attempt<Vec<Expr<'a>>> {
    let dropped: &[usize] = if call.flag("keepdim")? { &[] } else { &[axis] };
    let given = results.into_iter().take(call.results.len());
    Ok(given.map(|result| without_added_axis(call, result.squeeze(dropped))).collect())
}

fn quantile<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (input, fractions) = (call.input()?, call.promoted("q")?);
    let (x, axis) = with_axis_or_flat(call, input)?;
    let (sorted, numbers) = if call.name() == "nanquantile" {
        let ([sorted, _], numbers) = sorting::ascending_numbers(x, axis);
        (sorted, numbers.cast(x.dtype()))
    } else {
        (sorting::ascending(x, axis)[0], x.with(x.size(axis)))
    };
    let ranks = fractions.flattened().along(axis, x.rank()) * (numbers - 1.0).max(0.0);
    let at = |ranks: Expr<'a>| gather::elements(sorted, axis, ranks.with_rank(x.rank()));
    let (below, above) = (at(ranks.floor()), at(ranks.map(UnaryFn::Ceil)));
    let quantiles = match call.or("interpolation", SmolStr::new("linear"))?.as_str() {
        "linear" => below + (above - below) * (ranks - ranks.floor()),
        "midpoint" => below + (above - below) * 0.5,
        "lower" => below,
        "higher" => above,
        "nearest" => at(ranks.round()),
        other => return Err(blocked!("reknit has no interpolation `{other}`")),
    };
    let keeps_dims = call.flag("keepdim")?;
    let mut shape = fractions.shape();
    for other in 0..input.rank() {
        if call.has("dim") && other != axis {
            shape.push(input.size(other));
        } else if keeps_dims {
            shape.push(Size::Static(1));
        }
    }
    Ok(quantiles.move_axis(axis, 0).reshape(shape))
}

/// The distinct elements, the index of each element among them, and their counts.
fn distinct<'a>(call: &Call<'a>, find: fn(Expr<'a>) -> [Expr<'a>; 3]) -> Attempt<Vec<Expr<'a>>> {
    call.ignore(&["sorted"]);
    let x = call.input()?;
    if x.rank() == 1 {
        call.ignore(&["dim"]);
    }
    let [values, indices, counts] = find(x.flattened());
    let mut results = vec![values];
    let optional = [("return_inverse", indices.reshape(x.shape())), ("return_counts", counts)];
    for ((flag, result), ty) in optional.into_iter().zip(&call.results[1..]) {
        let is_left_empty = !call.flag(flag)? && ty.shape() == Some(&[0]);
        results.push(if is_left_empty { Expr::iota(call.cx, 0) } else { result });
    }
    Ok(results)
}

/// Both tensors in a type that holds the elements of either.
fn comparable<'a>(a: Expr<'a>, b: Expr<'a>) -> [Expr<'a>; 2] {
    if a.dtype() == b.dtype() {
        return [a, b];
    }
    let has_floats = a.dtype().is_float() || b.dtype().is_float();
    [a, b].map(|it| it.cast(if has_floats { DType::F32 } else { DType::I64 }))
}

fn search<'a>(call: &Call<'a>, sequence: &str) -> Attempt<Expr<'a>> {
    let [mut sorted, values] = comparable(call.tensor(sequence)?.with_rank(1), call.input()?);
    if let Some(order) = call.optional("sorter")? {
        sorted = gather::elements(sorted, sorted.rank() - 1, order);
    }
    let side = call.optional::<SmolStr>("side")?;
    let is_right = call.flag("right")? || side.is_some_and(|side| side == "right");
    Ok(sorting::search(sorted, values, if is_right { Expr::le } else { Expr::lt }))
}
