/// The type of a tensor's elements. `Bool` and `I4` take a byte each in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DType {
    Bool,
    I4,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

use DType::*;

impl DType {
    pub const ALL: [DType; 14] =
        [Bool, I4, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];

    /// As MLIR spells it.
    pub fn name(self) -> &'static str {
        match self {
            Bool => "i1",
            I4 => "i4",
            I8 => "i8",
            I16 => "i16",
            I32 => "i32",
            I64 => "i64",
            U8 => "ui8",
            U16 => "ui16",
            U32 => "ui32",
            U64 => "ui64",
            F16 => "f16",
            BF16 => "bf16",
            F32 => "f32",
            F64 => "f64",
        }
    }

    pub fn from_name(name: &str) -> Option<DType> {
        DType::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    pub fn bits(self) -> u32 {
        match self {
            Bool => 1,
            I4 => 4,
            I8 | U8 => 8,
            I16 | U16 | F16 | BF16 => 16,
            I32 | U32 | F32 => 32,
            I64 | U64 | F64 => 64,
        }
    }

    /// Bytes per element in memory.
    pub fn size(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64)
    }

    pub fn is_signed_int(self) -> bool {
        matches!(self, I4 | I8 | I16 | I32 | I64)
    }

    /// The least and the greatest value of an integer type.
    pub fn int_range(self) -> (i128, i128) {
        let count = 1i128 << self.bits();
        if self.is_signed_int() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    /// The least and the greatest value, infinite for floats.
    pub fn range(self) -> (f64, f64) {
        let (low, high) = self.int_range();
        if self.is_float() { (f64::NEG_INFINITY, f64::INFINITY) } else { (low as f64, high as f64) }
    }

    /// The greatest value that is not infinite.
    pub fn greatest_finite(self) -> f64 {
        match self {
            DType::F16 => half::f16::MAX.into(),
            DType::BF16 => half::bf16::MAX.into(),
            DType::F32 => f32::MAX.into(),
            _ => self.range().1.min(f64::MAX),
        }
    }
}

impl std::fmt::Display for DType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
