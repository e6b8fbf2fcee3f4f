//! The composites that the GPU accelerator has kernels for.
//!
//! It reads a composite's name and a few attributes, and never its decomposition. Exporters put
//! more than that under these names: a causal mask, a cap on the scores, a further scale. So this
//! file says what each kernel computes, and a composite is kept only if its decomposition agrees.

use std::ops::Range;

use reknit_ir::{Attr, Attrs};
use reknit_tensor::{DType, Dims, shape};

const RMS_NORM: &str = "odml.rms_norm";
const GROUP_NORM: &str = "odml.group_norm";
const ATTENTION: &str = "odml.scaled_dot_product_attention";

/// A kernel of the accelerator, with the attributes that it reads.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum GpuComposite {
    /// Of `x` and a scale, along the last axis.
    RmsNorm { epsilon: f64 },
    /// Of `x`, a scale and a bias, along the last axis.
    LayerNorm { epsilon: f64 },
    /// The same along all axes but the first, for each group of channels.
    GroupNorm { epsilon: f64, groups: usize },
    /// Of queries, keys and values `[batch, length, heads, depth]`, and perhaps a mask to add.
    Attention { scale: f64 },
}

impl GpuComposite {
    pub fn has_name(name: &str) -> bool {
        [RMS_NORM, GROUP_NORM, ATTENTION].contains(&name)
    }

    /// The kernels that a composite with operands of these shapes may stand for.
    pub fn candidates(name: &str, attrs: &Attrs, shapes: &[Dims]) -> Vec<GpuComposite> {
        let float = |key: &str| match attrs.get(key)? {
            Attr::Float(value, _) => Some(value.0),
            _ => None,
        };
        let is_norm = |operands: usize| match shapes.split_first() {
            Some((x, vectors)) if shapes.len() == operands && (2..=4).contains(&x.len()) => {
                vectors.iter().all(|vector| vector[..] == x[x.len() - 1..])
            }
            _ => false,
        };
        match (name, float("epsilon"), float("scale")) {
            (RMS_NORM, Some(epsilon), _) if is_norm(2) => vec![GpuComposite::RmsNorm { epsilon }],
            (GROUP_NORM, Some(epsilon), _) if is_norm(3) => {
                let groups = attrs.get("num_groups").and_then(Attr::to_int);
                let groups = groups.and_then(|groups| usize::try_from(groups).ok());
                let groups =
                    groups.filter(|&groups| groups > 0 && shapes[1][0].is_multiple_of(groups));
                let by_groups = groups.map(|groups| GpuComposite::GroupNorm { epsilon, groups });
                [GpuComposite::LayerNorm { epsilon }].into_iter().chain(by_groups).collect()
            }
            (ATTENTION, _, Some(scale)) if is_attention(shapes) => {
                vec![GpuComposite::Attention { scale }]
            }
            _ => Vec::new(),
        }
    }

    /// The attributes that make the accelerator pick this kernel, for a first operand of this rank.
    pub fn attributes(self, rank: usize) -> Attrs {
        let float = |value: f64| Attr::Float(reknit_ir::Float(value), DType::F32);
        let int = |value: usize| Attr::Int(value as i64, DType::I64);
        let none = Attrs::default();
        match self {
            GpuComposite::Attention { scale } => none.with("scale", float(scale)),
            GpuComposite::RmsNorm { epsilon } => none.with("epsilon", float(epsilon)),
            GpuComposite::LayerNorm { epsilon } => {
                none.with("epsilon", float(epsilon)).with("num_groups", int(1))
            }
            GpuComposite::GroupNorm { epsilon, groups } => {
                // Every release tells the two norms apart by whether these axes are given.
                let list = |item: usize| Attr::Array([int(item)].into());
                let axes = none.with("TENSOR_DATA", list(rank - 1)).with("TENSOR_SHAPE", list(1));
                let attrs = none.with("epsilon", float(epsilon)).with("num_groups", int(groups));
                attrs.with("_TENSOR_V1_reduction_axes", Attr::Dict(axes))
            }
        }
    }

    /// What the kernel gives at one position of its result, which has the first operand's shape.
    pub fn element(self, shapes: &[Dims], operands: &[Vec<f64>], position: usize) -> f64 {
        let (x, channels) = (&operands[0], shapes[0][shapes[0].len() - 1]);
        let channel = position % channels;
        let row = position - channel..position - channel + channels;
        let normalized = |values: &[f64], epsilon: f64| {
            let center = mean(values.iter().copied());
            let variance = mean(values.iter().map(|value| (value - center).powi(2)));
            let standard = (x[position] - center) / (variance + epsilon).sqrt();
            standard * operands[1][channel] + operands[2][channel]
        };
        match self {
            GpuComposite::RmsNorm { epsilon } => {
                let power = mean(x[row].iter().map(|value| value * value));
                x[position] / (power + epsilon).sqrt() * operands[1][channel]
            }
            GpuComposite::LayerNorm { epsilon } => normalized(&x[row], epsilon),
            GpuComposite::GroupNorm { epsilon, groups } => {
                let (image, width) = (shape::count(&shapes[0][1..]), channels / groups);
                let start = position - position % image;
                let is_in_group = |at: &usize| at % channels / width == channel / width;
                let group: Vec<f64> =
                    (start..start + image).filter(is_in_group).map(|at| x[at]).collect();
                normalized(&group, epsilon)
            }
            GpuComposite::Attention { scale } => attend(scale, shapes, operands, row, channel),
        }
    }
}

/// The kernel is right only for one sequence, and one mask for all heads.
fn is_attention(shapes: &[Dims]) -> bool {
    let [queries, keys, values, masks @ ..] = shapes else { return false };
    let (&[1, length, heads, depth], &[1, context, key_heads, key_depth]) =
        (&queries[..], &keys[..])
    else {
        return false;
    };
    let are_heads_shared = key_heads > 0 && heads.is_multiple_of(key_heads);
    keys == values
        && depth == key_depth
        && are_heads_shared
        && masks.len() <= 1
        && masks.iter().all(|mask| mask[..] == [1, 1, length, context])
}

/// One `channel` of what the query in `row` of the first operand attends to.
fn attend(
    scale: f64,
    shapes: &[Dims],
    operands: &[Vec<f64>],
    row: Range<usize>,
    channel: usize,
) -> f64 {
    let (heads, depth, context, key_heads) =
        (shapes[0][2], shapes[0][3], shapes[1][1], shapes[1][2]);
    let (step, head) = (row.start / depth / heads, row.start / depth % heads);
    let start_of = |key: usize| (key * key_heads + head / (heads / key_heads)) * depth;
    let score = |key: usize| {
        let pairs = operands[0][row.clone()].iter().zip(&operands[1][start_of(key)..]);
        let mask = operands.get(3).map_or(0.0, |mask| mask[step * context + key]);
        scale * pairs.map(|(query, key)| query * key).sum::<f64>() + mask
    };
    let scores: Vec<f64> = (0..context).map(score).collect();
    let peak = scores.iter().copied().fold(f64::MIN, f64::max);
    let weight = |key: usize| (scores[key] - peak).exp();
    let total: f64 = (0..context).map(weight).sum();
    (0..context).map(|key| weight(key) / total * operands[2][start_of(key) + channel]).sum()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}
