//! StableHLO's structured attributes, as the kernels' own types.

use std::sync::Arc;

use reknit_tensor::{Comparison, ConvDims, DType, Dims, DotDims, GatherDims, shape};
use smol_str::{SmolStr, format_smolstr};

use crate::{
    Attr, AttrCodec, Record,
    codec::{codec, string_enum},
};

/// `#stablehlo<kind CASE>`.
pub(crate) fn enum_attr(kind: &str, case: &str) -> Attr {
    Attr::Opaque(format_smolstr!("#stablehlo<{kind} {case}>"))
}

/// The `CASE` of such an attribute.
pub(crate) fn enum_case(attr: &Attr) -> Option<&str> {
    let Attr::Opaque(text) = attr else { return None };
    text.strip_suffix('>')?.split_whitespace().nth(1)
}

string_enum! {
    /// Which way a Fourier transform goes, and whether its signal is real.
    FftType in "#stablehlo<fft_type" {
        Fft = 0 "FFT",
        Ifft = 1 "IFFT",
        Rfft = 2 "RFFT",
        Irfft = 3 "IRFFT",
    }
}

const COMPARISONS: [(&str, Comparison); 6] = [
    ("EQ", Comparison::Eq),
    ("NE", Comparison::Ne),
    ("LT", Comparison::Lt),
    ("LE", Comparison::Le),
    ("GT", Comparison::Gt),
    ("GE", Comparison::Ge),
];

codec!(
    Comparison,
    "one of EQ NE LT LE GT GE",
    |attr| {
        let Attr::Opaque(text) = attr else { return None };
        let case = text.strip_suffix('>')?.split_once("<comparison_direction ")?.1;
        COMPARISONS.iter().find(|(name, _)| *name == case).map(|&(_, comparison)| comparison)
    },
    |comparison| enum_attr("comparison_direction", COMPARISONS[comparison as usize].0),
);

/// A record of lists, without the empty ones.
fn record(name: &'static str, lists: &[(&'static str, &[usize])]) -> Record {
    let list = |dims: &[usize]| {
        Attr::Array(dims.iter().map(|&it| Attr::Int(it as i64, DType::I64)).collect())
    };
    let fields = lists.iter().filter(|(_, dims)| !dims.is_empty());
    let fields = fields.map(|(key, dims)| (SmolStr::new_static(key), list(dims))).collect();
    Record { name: SmolStr::new_static(name), fields }
}

fn field<T: AttrCodec + Default>(attr: &Attr, name: &str) -> Option<T> {
    let Attr::Record(record) = attr else { return None };
    record.get(name).map_or(Some(T::default()), T::decode)
}

codec!(
    DotDims,
    "a `#stablehlo.dot<…>`",
    |attr| Some(DotDims {
        lhs_batch: field(attr, "lhs_batching_dimensions")?,
        rhs_batch: field(attr, "rhs_batching_dimensions")?,
        lhs_contracting: field(attr, "lhs_contracting_dimensions")?,
        rhs_contracting: field(attr, "rhs_contracting_dimensions")?,
    }),
    |dims| Attr::Record(Arc::new(record(
        "stablehlo.dot",
        &[
            ("lhs_batching_dimensions", &dims.lhs_batch),
            ("rhs_batching_dimensions", &dims.rhs_batch),
            ("lhs_contracting_dimensions", &dims.lhs_contracting),
            ("rhs_contracting_dimensions", &dims.rhs_contracting),
        ]
    ))),
);

/// The dimension numbers of a scatter, as those of the gather that reads what it writes.
#[derive(Debug, Clone)]
pub struct ScatterDims(pub GatherDims);

const GATHER_FIELDS: [&str; 5] = [
    "offset_dims",
    "collapsed_slice_dims",
    "operand_batching_dims",
    "start_indices_batching_dims",
    "start_index_map",
];
const SCATTER_FIELDS: [&str; 5] = [
    "update_window_dims",
    "inserted_window_dims",
    "input_batching_dims",
    "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
];

fn decode_indexing(attr: &Attr, names: [&str; 5]) -> Option<GatherDims> {
    Some(GatherDims {
        offset_dims: field(attr, names[0])?,
        collapsed_slice_dims: field(attr, names[1])?,
        operand_batching_dims: field(attr, names[2])?,
        start_indices_batching_dims: field(attr, names[3])?,
        start_index_map: field(attr, names[4])?,
        index_vector_dim: field(attr, "index_vector_dim")?,
    })
}

fn encode_indexing(name: &'static str, dims: &GatherDims, names: [&'static str; 5]) -> Attr {
    let lists: [&[usize]; 5] = [
        &dims.offset_dims,
        &dims.collapsed_slice_dims,
        &dims.operand_batching_dims,
        &dims.start_indices_batching_dims,
        &dims.start_index_map,
    ];
    let mut record = record(name, &names.into_iter().zip(lists).collect::<Vec<_>>());
    let vector_dim = Attr::Int(dims.index_vector_dim as i64, DType::I64);
    record.fields.push(("index_vector_dim".into(), vector_dim));
    Attr::Record(Arc::new(record))
}

codec!(
    GatherDims,
    "a `#stablehlo.gather<…>`",
    |attr| decode_indexing(attr, GATHER_FIELDS),
    |dims| encode_indexing("stablehlo.gather", &dims, GATHER_FIELDS),
);

codec!(
    ScatterDims,
    "a `#stablehlo.scatter<…>`",
    |attr| decode_indexing(attr, SCATTER_FIELDS).map(ScatterDims),
    |dims| encode_indexing("stablehlo.scatter", &dims.0, SCATTER_FIELDS),
);

/// The attribute for a layout such as `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`.
pub(crate) fn conv_layout(layout: &str) -> Attr {
    Attr::Opaque(format_smolstr!("#stablehlo.conv<{layout}>"))
}

/// The positions in `b, 0, 1, f` of the first label, the spatial axes and the last label.
fn parse_layout(labels: &str, [first, last]: [&str; 2]) -> Option<Dims> {
    let labels: Vec<&str> = labels.split(',').map(str::trim).collect();
    let rank = |label: &&str| match *label {
        label if label == first => Some(0),
        label if label == last => Some(labels.len() - 1),
        label => label.parse::<usize>().ok()?.checked_add(1).filter(|&at| at + 1 < labels.len()),
    };
    let ranks: Dims = labels.iter().map(rank).collect::<Option<_>>()?;
    (labels.len() >= 2 && shape::is_permutation(&ranks, labels.len()))
        .then(|| shape::invert(&ranks))
}

/// The same from `raw input_batch_dimension = 0, input_spatial_dimensions = [1, 2], …`.
fn parse_raw_layout(text: &str, tensor: &str, [first, last]: [&str; 2]) -> Option<Dims> {
    let numbers = |key: String| {
        let starts = text.match_indices(&key).map(|(at, _)| at);
        let start = starts.into_iter().find(|&at| !text[..at].ends_with('_'))?;
        let value = text[start + key.len()..].split(|c: char| c.is_alphabetic()).next()?;
        let numbers = value.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
        Some(numbers.collect::<Dims>())
    };
    let end = |name| numbers(format!("{tensor}_{name}_dimension")).unwrap_or(Dims::from_elem(0, 1));
    let spatial = numbers(format!("{tensor}_spatial_dimensions")).unwrap_or_default();
    let axes = shape::concat(&[&end(first), &spatial, &end(last)]);
    (axes.len() >= 2 && shape::is_permutation(&axes, axes.len())).then_some(axes)
}

fn print_layout(axes: &[usize], [first, last]: [&str; 2]) -> String {
    let label = |rank: usize| match rank {
        0 => first.to_owned(),
        _ if rank + 1 == axes.len() => last.to_owned(),
        _ => (rank - 1).to_string(),
    };
    format!("[{}]", shape::invert(axes).into_iter().map(label).collect::<Vec<_>>().join(", "))
}

codec!(
    ConvDims,
    "a layout such as `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`",
    |attr| {
        let Attr::Opaque(text) = attr else { return None };
        let mut lists = text.split(['[', ']']).skip(1).step_by(2);
        let mut layout = |tensor, labels, ends| match text.contains("_dimension") {
            true => parse_raw_layout(text, tensor, ends),
            false => parse_layout(lists.next()?, labels),
        };
        let dims = ConvDims {
            input: layout("input", ["b", "f"], ["batch", "feature"])?,
            kernel: layout("kernel", ["o", "i"], ["output_feature", "input_feature"])?,
            output: layout("output", ["b", "f"], ["batch", "feature"])?,
        };
        ([dims.kernel.len(), dims.output.len()] == [dims.input.len(); 2]).then_some(dims)
    },
    |dims| conv_layout(&layout_text(&dims)),
);

pub(crate) fn layout_text(dims: &ConvDims) -> String {
    format!(
        "{}x{}->{}",
        print_layout(&dims.input, ["b", "f"]),
        print_layout(&dims.kernel, ["o", "i"]),
        print_layout(&dims.output, ["b", "f"]),
    )
}
