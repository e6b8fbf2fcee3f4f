//! Windows with any function, element type and rank, as functions of shifted slices.

use reknit_ir::{BlockId, DYNAMIC, Values};
use reknit_rewrite::Replacement;
use reknit_tensor::{GatherDims, WindowAxis};

use super::{
    known,
    pooling::sliding_axes,
    region::{self, each},
    scatter::Scattering,
};
use crate::{
    prelude::*,
    shared::{
        dynamic,
        expr::{Expr, Size},
        slices::{self, Cut},
    },
};

pub(super) const RULES: &[Rule] = rules![reduce_window_by_doubling, expand_select_and_scatter];

/// A window of more elements would take too many ops, at a few for each.
const MAX_TAPS: usize = 1024;

/// Any other `reduce_window` → its function on shifted slices, which cover twice as much each time.
fn reduce_window_by_doubling(cx: &Cx<'_>, op: Match<hlo::ReduceWindow>) -> Rewrite {
    let (inputs, inits) = op.operands.split_at(op.operands.len() / 2);
    let (window, region) = (op.window()?, cx.body()[op.id].regions[0]);
    let (sizes, positions) = (cx.sizes(inputs[0])?, cx.sizes(op.result)?);
    let sliding = sliding_axes(&window);
    require!(!pick(&sizes, &sliding).contains(&DYNAMIC), "its window slides along a dynamic axis");
    if positions.contains(&0) {
        return Ok(Replacement(each(inits, |init| cx.broadcast_to(init, &cx.shape(op.result)?))?));
    }
    let edges: Vec<Edge> = window.iter().map(|axis| axis.padding).collect();
    let padded =
        inputs.iter().zip(inits).map(|(&input, &init)| dynamic::pad(cx, input, &edges, Some(init)));
    let mut totals = padded.collect::<Attempt<Values>>()?;
    for axis in sliding {
        totals = slide(cx, region, totals, axis, window[axis], positions[axis])?;
    }
    if region::function(cx, op.id).is_ok_and(|it| known::is_neutral(cx, it, inits[0])) {
        return Ok(Replacement(totals));
    }
    Ok(Replacement(region::start_with(cx, region, inits, &totals)?))
}

/// Folds each window along one axis. `runs` holds the folds of `span` taps from each element on,
/// and a window is one such run for each bit of its size.
fn slide(
    cx: &Cx<'_>,
    region: BlockId,
    mut runs: Values,
    axis: usize,
    WindowAxis { size, stride, dilation, .. }: WindowAxis,
    positions: usize,
) -> Attempt<Values> {
    let part = |values: &[Value], cut| each(values, |it| slices::cut_along(cx, it, axis, cut));
    let (mut span, mut total) = (1, None::<Values>);
    loop {
        if size & span != 0 {
            let next = part(&runs, Cut { start: size % span * dilation, size: positions, stride })?;
            total =
                Some(total.map_or(Ok(next.clone()), |it| region::combine(cx, region, &it, &next))?);
        }
        if size / 2 < span {
            return total.ok_or(NoMatch);
        }
        let length = cx.sizes(runs[0])?[axis] - span * dilation;
        let [near, far] =
            [0, span * dilation].map(|start| part(&runs, Cut { start, ..Cut::whole(length) }));
        (runs, span) = (region::combine(cx, region, &near?, &far?)?, span * 2);
    }
}

/// For each element of `window` in turn, the cuts that take it from every position.
pub(super) fn taps(window: &[WindowAxis], positions: &[usize]) -> Attempt<Vec<Vec<Cut>>> {
    let (sizes, mut all): (Dims, _) = (window.iter().map(|axis| axis.size).collect(), Vec::new());
    require!(count(&sizes) <= MAX_TAPS, "its window has more than {MAX_TAPS} elements");
    shape::for_each_index(&sizes, |tap| {
        let cut = |at: usize| Cut {
            start: tap[at] * window[at].dilation,
            size: positions[at],
            stride: window[at].stride,
        };
        all.push((0..window.len()).map(cut).collect());
    });
    Ok(all)
}

/// `select_and_scatter` → a search of each window, and a `scatter` at the indices that it finds.
fn expand_select_and_scatter(cx: &Cx<'_>, op: Match<hlo::SelectAndScatter>) -> Rewrite {
    let (shape, positions) = (cx.sizes(op.operand)?, cx.sizes(op.source)?);
    let (window, regions) = (op.window(shape.len())?, &cx.body()[op.id].regions);
    let edges: Vec<Edge> = window.iter().map(|axis| axis.padding).collect();
    require!(
        !pick(&shape, &sliding_axes(&window)).contains(&DYNAMIC),
        "its window slides along a dynamic axis"
    );
    let sizes = Expr::new(cx, op.operand).shape();
    // Padding has the index −1, and is never selected.
    let indices = Expr::iota(cx, Size::product(&sizes)).reshape(sizes.clone()).value;
    let indices = dynamic::pad(cx, indices, &edges, Some(cx.i32s(&[], [-1])))?;
    let values = dynamic::pad(cx, op.operand, &edges, None)?;
    let mut best: Option<[Expr<'_>; 2]> = None;
    for cuts in taps(&window, &positions)? {
        let [value, index] =
            [values, indices].map(|it| slices::cut(cx, it, &cuts).map(|it| Expr::new(cx, it)));
        let (value, index) = (value?, index?);
        best = Some(match best {
            None => [value, index],
            Some([old_value, old_index]) => {
                let prefers = region::apply(cx, regions[0], &[old_value.value, value.value])?;
                let stays = index.lt(0) | old_index.ge(0) & *prefers.first().ok_or(NoMatch)?;
                [stays.select(old_value, value), stays.select(old_index, index)]
            }
        });
    }
    let flat = |value| dynamic::reshape(cx, value, &[count(&positions)]);
    let scattering = Scattering {
        inputs: &[Expr::new(cx, op.init_value).broadcast_to([Size::product(&sizes)]).value],
        indices: flat(best.ok_or(NoMatch)?[1].value)?,
        updates: &[flat(op.source)?],
        dims: &GatherDims {
            collapsed_slice_dims: dims![0],
            start_index_map: dims![0],
            index_vector_dim: 1,
            ..GatherDims::default()
        },
        region: regions[1],
        are_unique: false,
    };
    replace(Expr::new(cx, scattering.build(cx)?[0]).reshape(sizes).value)
}
