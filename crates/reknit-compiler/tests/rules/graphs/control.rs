//! Steps that are loops and branches. Their regions use the values around them too.

use reknit_tensor::DType;

use super::{
    elementwise::condition,
    graph::{Value, listed},
    grower::{Grower, Step},
};

pub(super) const STEPS: &[(Step, usize)] = &[(repeat, 2), (branch, 2)];

/// What a region gives for a result like `x`: mostly what a step makes of `x`, and else `x` itself,
/// another value or a constant.
fn region_result(grower: &mut Grower, x: &Value) -> Value {
    match grower.below(7) {
        0 => x.clone(),
        1 => grower.partner(x),
        2 if x.is_static() => grower.stored(&x.shape, x.dtype),
        _ => {
            let y = grower.step(x);
            grower.fitted(&y, x)
        }
    }
}

/// A loop of up to three rounds that carries two values, and may swap them.
fn repeat(grower: &mut Grower, x: &Value) -> Option<Value> {
    if grower.depth > 1 {
        return None;
    }
    let starts = [grower.scalar(0.0, DType::I32), x.clone(), grower.partner(x)];
    let like_starts =
        |grower: &mut Grower| starts.clone().map(|it| grower.new_value(&it.shape, it.dtype));
    let (tested, carried, rounds) =
        (like_starts(grower), like_starts(grower), grower.between(0, 3));
    let test = grower.region(&tested, |grower| {
        let limit = grower.scalar(rounds as f64, DType::I32);
        vec![grower.compare("LT", &tested[0], &limit)]
    });
    let body = grower.region(&carried, |grower| {
        let next = grower.with_number("add", &carried[0], 1.0);
        let (first, second) =
            (region_result(grower, &carried[1]), region_result(grower, &carried[2]));
        if grower.one_in(3) { vec![next, second, first] } else { vec![next, first, second] }
    });
    let (results, regions) = (like_starts(grower).to_vec(), format!("({test}, {body})"));
    let results = grower.op_with_results("stablehlo.while", &starts.each_ref(), &regions, results);
    Some(grower.choose(&results[1..]))
}

/// An `if`, or a `case` whose index may be out of range.
fn branch(grower: &mut Grower, x: &Value) -> Option<Value> {
    if grower.depth > 1 {
        return None;
    }
    let index = grower.argument(&[], DType::I32);
    let (name, selector, branches) = if grower.one_in(2) {
        ("stablehlo.if", condition(grower, &index), 2)
    } else {
        ("stablehlo.case", index, grower.between(2, 3))
    };
    let count = grower.between(1, 2);
    let fill = |grower: &mut Grower| (0..count).map(|_| region_result(grower, x)).collect();
    let regions = format!("({})", listed((0..branches).map(|_| grower.region(&[], fill))));
    let results = (0..count).map(|_| grower.new_value(&x.shape, x.dtype)).collect();
    grower.op_with_results(name, &[&selector], &regions, results).pop()
}
