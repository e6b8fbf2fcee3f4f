//! Makes a function take blocks in the place of images.

use reknit_ir::{Op, Type, Value, tf};
use reknit_rewrite::{Builder, Editor, TfBuilder};
use reknit_tensor::{DType, shape};
use rustc_hash::FxHashMap;

use super::plan::{Padding, Plan, Site};

/// Between `[row, y, column, x, in, out]` and `[row, column, y, x, in, out]`, either way. There, `y`
/// and `x` are places in a block.
const REGROUPING: [usize; 6] = [0, 2, 1, 3, 4, 5];

/// Gives the new type of the argument.
pub(super) fn rewrite(editor: &mut Editor<'_>, plan: &Plan) -> Type {
    let mut unused = Vec::new();
    for &pad in &plan.pads {
        let operands = editor.body()[pad].operands.clone();
        editor.replace(pad, &operands[..1]);
        unused.push(operands[1]);
    }
    let casts: Vec<Value> = plan.casts.iter().map(|&op| editor.body()[op].results[0]).collect();
    for value in casts.into_iter().chain([plan.images]) {
        editor.retype(value, editor.body()[value].with_shape(&plan.shape));
    }

    let mut padded = FxHashMap::default();
    for site in &plan.sites {
        let old = editor.body()[site.op].clone();
        let (key, ty) = (
            (editor.body().block_of(site.op), old.operands[0], site.padding),
            editor.body()[old.results[0]].clone(),
        );
        let place = &editor.before(site.op);
        let blocks = *padded
            .entry(key)
            .or_insert_with(|| pad(place, old.operands[0], plan.shape, 1, site.padding));
        let new = unstrided(&old);
        let result = if old.kind == tf::Conv2d::KIND {
            let filter = filter_of_blocks(place, old.operands[1], site, plan.block);
            place.build(new.with_operands([blocks, filter]), ty)
        } else {
            let shape = Shapes::of(site, plan.block).of_blocks;
            let sizes = place.tf_sizes(DType::I32, &[4], &shape);
            let gradient = place
                .build(new.with_operands([blocks, sizes, old.operands[2]]), ty.with_shape(&shape));
            filter_of_pixels(place, gradient, site, plan.block)
        };
        editor.replace(site.op, &[result]);
        unused.push(old.operands[1]);
    }
    for value in unused {
        editor.uses().def(value).into_iter().for_each(|op| _ = editor.erase_if_dead(op));
    }
    editor.body()[plan.images].clone()
}

fn unstrided(old: &Op) -> Op {
    let new = old
        .with_attr("strides", tf::List(vec![1; 4]))
        .with_attr("padding", reknit_ir::SmolStr::from("VALID"));
    new.with_attr("explicit_paddings", tf::List::default())
}

/// The shapes that a filter goes through.
struct Shapes {
    padded: [usize; 4],
    split: [usize; 6],
    of_blocks: [usize; 4],
}

impl Shapes {
    fn of(site: &Site, block: usize) -> Shapes {
        let padded @ [height, width, inputs, outputs] =
            padded_shape(site.filter, 0, site.filter_padding);
        let (rows, columns) = (height / block, width / block);
        let of_blocks = [rows, columns, inputs.saturating_mul(block * block), outputs];
        Shapes { padded, split: [rows, block, columns, block, inputs, outputs], of_blocks }
    }
}

fn filter_of_blocks(place: &impl Builder, filter: Value, site: &Site, block: usize) -> Value {
    let Shapes { split, of_blocks, .. } = Shapes::of(site, block);
    let padded = pad(place, filter, site.filter, 0, site.filter_padding);
    regroup(place, padded, &split, &of_blocks)
}

fn filter_of_pixels(place: &impl Builder, filter: Value, site: &Site, block: usize) -> Value {
    let Shapes { padded, split, .. } = Shapes::of(site, block);
    let input = regroup(place, filter, &shape::pick(&split, &REGROUPING), &padded);
    let [[top, _], [left, _]] = site.filter_padding;
    let size = place.tf_sizes(DType::I32, &[4], &site.filter);
    let begin = place.tf_sizes(DType::I64, &[4], &[top, left, 0, 0]);
    place.build(tf::Slice { input, begin, size }, place.ty(input).with_shape(&site.filter))
}

fn regroup(place: &impl Builder, filter: Value, split: &[usize], result: &[usize]) -> Value {
    let input = reshape(place, filter, split);
    let perm = place.tf_sizes(DType::I32, &[6], &REGROUPING);
    let ty = place.ty(input).with_shape(&shape::pick(split, &REGROUPING));
    let regrouped = place.build(tf::Transpose { input, perm }, ty);
    reshape(place, regrouped, result)
}

fn reshape(place: &impl Builder, input: Value, sizes: &[usize]) -> Value {
    let shape = place.tf_sizes(DType::I64, &[sizes.len()], sizes);
    place.build(tf::Reshape { input, shape }, place.ty(input).with_shape(sizes))
}

/// Pads the axis `first`, and the next.
fn pad(place: &impl Builder, input: Value, shape: [usize; 4], first: usize, by: Padding) -> Value {
    if by == Padding::default() {
        return input;
    }
    let mut edges = [[0; 2]; 4];
    edges[first..first + 2].copy_from_slice(&by);
    let padding = place.tf_sizes(DType::I64, &[4, 2], edges.as_flattened());
    place.build(
        tf::Pad { input, padding },
        place.ty(input).with_shape(&padded_shape(shape, first, by)),
    )
}

fn padded_shape(mut shape: [usize; 4], first: usize, by: Padding) -> [usize; 4] {
    (0..2).for_each(|axis| shape[first + axis] += by[axis][0] + by[axis][1]);
    shape
}
