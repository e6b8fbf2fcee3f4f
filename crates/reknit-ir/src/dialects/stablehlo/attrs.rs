//! StableHLO's structured attributes, as the kernels' own types.

use std::sync::Arc;

use reknit_tensor::{Comparison, ConvDims, DType, Dims, DotDims, GatherDims, shape};
use smol_str::{SmolStr, format_smolstr};

use crate::{Attr, AttrCodec, Record, codec::codec};

/// `#stablehlo<kind CASE>`.
pub(crate) fn enum_attr(kind: &str, case: &str) -> Attr {
    Attr::Opaque(format_smolstr!("#stablehlo<{kind} {case}>"))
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

codec!(
    GatherDims,
    "a `#stablehlo.gather<…>`",
    |attr| Some(GatherDims {
        offset_dims: field(attr, "offset_dims")?,
        collapsed_slice_dims: field(attr, "collapsed_slice_dims")?,
        operand_batching_dims: field(attr, "operand_batching_dims")?,
        start_indices_batching_dims: field(attr, "start_indices_batching_dims")?,
        start_index_map: field(attr, "start_index_map")?,
        index_vector_dim: field(attr, "index_vector_dim")?,
    }),
    |dims| {
        let mut record = record(
            "stablehlo.gather",
            &[
                ("offset_dims", &dims.offset_dims),
                ("collapsed_slice_dims", &dims.collapsed_slice_dims),
                ("operand_batching_dims", &dims.operand_batching_dims),
                ("start_indices_batching_dims", &dims.start_indices_batching_dims),
                ("start_index_map", &dims.start_index_map),
            ],
        );
        let vector_dim = Attr::Int(dims.index_vector_dim as i64, DType::I64);
        record.fields.push(("index_vector_dim".into(), vector_dim));
        Attr::Record(Arc::new(record))
    },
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
        let dims = ConvDims {
            input: parse_layout(lists.next()?, ["b", "f"])?,
            kernel: parse_layout(lists.next()?, ["o", "i"])?,
            output: parse_layout(lists.next()?, ["b", "f"])?,
        };
        ([dims.kernel.len(), dims.output.len()] == [dims.input.len(); 2]).then_some(dims)
    },
    |dims| conv_layout(&format!(
        "{}x{}->{}",
        print_layout(&dims.input, ["b", "f"]),
        print_layout(&dims.kernel, ["o", "i"]),
        print_layout(&dims.output, ["b", "f"]),
    )),
);

impl super::Scatter {
    /// Its dimension numbers, as those of the gather that reads what it writes.
    pub fn dimensions(&self) -> Option<GatherDims> {
        let attr = &self.scatter_dimension_numbers;
        Some(GatherDims {
            offset_dims: field(attr, "update_window_dims")?,
            collapsed_slice_dims: field(attr, "inserted_window_dims")?,
            operand_batching_dims: field(attr, "input_batching_dims")?,
            start_indices_batching_dims: field(attr, "scatter_indices_batching_dims")?,
            start_index_map: field(attr, "scatter_dims_to_operand_dims")?,
            index_vector_dim: field(attr, "index_vector_dim")?,
        })
    }
}
