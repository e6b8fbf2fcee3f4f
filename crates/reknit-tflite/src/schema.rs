//! The numbers of LiteRT's flatbuffer schema, but for those of ops, which are in the op table.

use reknit_ir::WireType;
use reknit_tensor::DType;

pub(crate) const IDENTIFIER: &str = "TFL3";
pub(crate) const VERSION: i64 = 3;
/// In a list of tensors, an operand that is left out.
pub(crate) const ABSENT: i32 = -1;

/// Declares the index of each field. `FIELDS` is the number of those that the schema has.
macro_rules! tables {
    ($($table:ident { $($field:ident = $index:literal),* $(,)? })*) => {$(
        pub(crate) mod $table {
            $(pub(crate) const $field: u16 = $index;)*
        }
    )*};
}

tables! {
    model {
        VERSION = 0, OPERATOR_CODES = 1, SUBGRAPHS = 2, DESCRIPTION = 3, BUFFERS = 4,
        METADATA_BUFFERS = 5, METADATA = 6, SIGNATURES = 7, FIELDS = 10,
    }
    subgraph { TENSORS = 0, INPUTS = 1, OUTPUTS = 2, OPERATORS = 3, NAME = 4, FIELDS = 6 }
    tensor {
        SHAPE = 0, TYPE = 1, BUFFER = 2, NAME = 3, QUANTIZATION = 4, IS_VARIABLE = 5, SPARSITY = 6,
        SHAPE_SIGNATURE = 7, HAS_RANK = 8, EXTERNAL_BUFFER = 10, FIELDS = 11,
    }
    quantization { SCALE = 2, ZERO_POINT = 3, DETAILS = 5, DIMENSION = 6 }
    operator {
        CODE_INDEX = 0, INPUTS = 1, OUTPUTS = 2, OPTIONS_TYPE = 3, OPTIONS = 4, CUSTOM_OPTIONS = 5,
        CUSTOM_FORMAT = 6, MUTATES = 7, INTERMEDIATES = 8, CUSTOM_OFFSET = 9, CUSTOM_SIZE = 10,
        OPTIONS_2_TYPE = 11, OPTIONS_2 = 12, FIELDS = 14,
    }
    operator_code { SHORT_CODE = 0, CUSTOM_CODE = 1, VERSION = 2, CODE = 3 }
    buffer { DATA = 0, OFFSET = 1, SIZE = 2 }
    metadata { NAME = 0, BUFFER = 1 }
    signature { INPUTS = 0, OUTPUTS = 1, KEY = 2, SUBGRAPH = 4 }
    tensor_map { NAME = 0, TENSOR = 1 }
    reshape_options { NEW_SHAPE = 0 }
    call_once_options { SUBGRAPH = 0 }
}

/// The tag of the options in which an old reshape has its shape.
pub(crate) const RESHAPE_OPTIONS: i64 = 17;

/// The fields of an operator that hold the tag and the table of its options.
pub(crate) fn options_fields(builtin: reknit_ir::Builtin) -> (u16, u16) {
    match builtin.is_second {
        true => (operator::OPTIONS_2_TYPE, operator::OPTIONS_2),
        false => (operator::OPTIONS_TYPE, operator::OPTIONS),
    }
}

/// The name of a builtin code that has no row.
pub(crate) fn unsupported_op(code: i32) -> String {
    const FIRST_STABLEHLO: i32 = 162;
    const STABLEHLO: &str = "LOGISTIC ADD DIVIDE MULTIPLY MAXIMUM RESHAPE CLAMP CONCATENATE \
        BROADCAST_IN_DIM CONVOLUTION SLICE CUSTOM_CALL REDUCE ABS AND COSINE EXPONENTIAL FLOOR LOG \
        MINIMUM NEGATE OR POWER REMAINDER RSQRT SELECT SUBTRACT TANH SCATTER COMPARE CONVERT \
        DYNAMIC_SLICE DYNAMIC_UPDATE_SLICE PAD IOTA DOT_GENERAL REDUCE_WINDOW SORT WHILE GATHER \
        TRANSPOSE";
    let stablehlo = || STABLEHLO.split(' ').zip(FIRST_STABLEHLO..).find(|it| it.1 == code);
    match code {
        29 => "`CONCAT_EMBEDDINGS`".to_owned(),
        31 => "`CALL`".to_owned(),
        51 => "`DELEGATE`".to_owned(),
        208 => "`STABLEHLO_CBRT`".to_owned(),
        209 => "`STABLEHLO_CASE`".to_owned(),
        _ if let Some((name, _)) = stablehlo() => format!("`STABLEHLO_{name}`"),
        _ => format!("number {code}"),
    }
}

/// The fields of a table that passes through as a dictionary: the index, key and kind of each.
pub(crate) type Layout = &'static [(u16, &'static str, Part)];

pub(crate) enum Part {
    Plain(WireType),
    /// The index of a tensor. In the dictionary, it is that of a parameter of the constant.
    Tensor,
    Table(Layout),
    Tables(Layout),
    /// One of these tables, by the tag with this key, which counts from 1.
    Union(&'static str, &'static [Layout]),
}

const BYTE: Part = Part::Plain(WireType::Scalar(DType::U8));
const INT: Part = Part::Plain(WireType::Scalar(DType::I32));

const fn list(dtype: DType) -> Part {
    Part::Plain(WireType::List(dtype))
}

/// What a tensor has beyond its shape, its elements and its data.
pub(crate) const ENCODING: Layout = &[
    (tensor::QUANTIZATION, QUANTIZATION_KEY, Part::Table(QUANTIZATION)),
    (tensor::SPARSITY, "sparsity", Part::Table(SPARSITY)),
    (
        9,
        "variant_tensors",
        Part::Tables(&[(0, "shape", list(DType::I32)), (1, "type", BYTE), (2, "has_rank", BYTE)]),
    ),
];

pub(crate) const QUANTIZATION_KEY: &str = "quantization";

pub(crate) const QUANTIZATION: Layout = &[
    (0, "min", list(DType::F32)),
    (1, "max", list(DType::F32)),
    (quantization::SCALE, "scale", list(DType::F32)),
    (quantization::ZERO_POINT, "zero_point", list(DType::I64)),
    (4, "details_type", BYTE),
    (
        quantization::DETAILS,
        "details",
        Part::Union("details_type", &[&[(0, "custom", list(DType::U8))], BLOCKS, BLOCKS]),
    ),
    (quantization::DIMENSION, "dimension", INT),
];

/// Quantization by blocks, and along several axes.
const BLOCKS: Layout = &[
    (0, "scales", Part::Tensor),
    (1, "zero_points", Part::Tensor),
    (2, "block_size", INT),
    (3, "dimensions", list(DType::I32)),
];

const SPARSITY: Layout = &[
    (0, "traversal_order", list(DType::I32)),
    (1, "block_map", list(DType::I32)),
    (2, "dimensions", Part::Tables(SPARSE_DIMENSION)),
];

const SPARSE_DIMENSION: Layout = &[
    (0, "format", BYTE),
    (1, "dense_size", INT),
    (2, "segments_type", BYTE),
    (3, "segments", Part::Union("segments_type", INDICES)),
    (4, "indices_type", BYTE),
    (5, "indices", Part::Union("indices_type", INDICES)),
];

const INDICES: &[Layout] = &[
    &[(0, "values", list(DType::I32))],
    &[(0, "values", list(DType::U16))],
    &[(0, "values", list(DType::U8))],
];
