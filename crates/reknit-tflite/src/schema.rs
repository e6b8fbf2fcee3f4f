//! The numbers of LiteRT's flatbuffer schema, but for those of ops, which are in the op table.

use reknit_tensor::DType;

pub(crate) const IDENTIFIER: &str = "TFL3";
pub(crate) const VERSION: u32 = 3;

/// The offset in a vtable of the field with this index.
pub(crate) const fn field(index: u16) -> u16 {
    4 + 2 * index
}

macro_rules! tables {
    ($($table:ident { $($field:ident = $index:literal),* })*) => {$(
        pub(crate) mod $table {
            $(pub(crate) const $field: u16 = super::field($index);)*
        }
    )*};
}

tables! {
    model { VERSION = 0, OPERATOR_CODES = 1, SUBGRAPHS = 2, DESCRIPTION = 3, BUFFERS = 4, SIGNATURES = 7 }
    subgraph { TENSORS = 0, INPUTS = 1, OUTPUTS = 2, OPERATORS = 3, NAME = 4 }
    tensor { SHAPE = 0, TYPE = 1, BUFFER = 2, NAME = 3, QUANTIZATION = 4, HAS_RANK = 8 }
    quantization { SCALE = 2, ZERO_POINT = 3, DIMENSION = 6 }
    operator { CODE_INDEX = 0, INPUTS = 1, OUTPUTS = 2, OPTIONS_TYPE = 3, OPTIONS = 4 }
    operator_code { SHORT_CODE = 0, VERSION = 2, CODE = 3 }
    buffer { DATA = 0, OFFSET = 1, SIZE = 2 }
    signature { INPUTS = 0, OUTPUTS = 1, KEY = 2, SUBGRAPH = 4 }
    tensor_map { NAME = 0, TENSOR = 1 }
}

/// The schema's `TensorType`. There is none for `i4` here, as its data would need packing.
pub(crate) fn tensor_type(dtype: DType) -> Option<u8> {
    Some(match dtype {
        DType::F32 => 0,
        DType::F16 => 1,
        DType::I32 => 2,
        DType::U8 => 3,
        DType::I64 => 4,
        DType::Bool => 6,
        DType::I16 => 7,
        DType::I8 => 9,
        DType::F64 => 10,
        DType::U64 => 12,
        DType::U32 => 15,
        DType::U16 => 16,
        DType::BF16 => 18,
        DType::I4 => return None,
    })
}
