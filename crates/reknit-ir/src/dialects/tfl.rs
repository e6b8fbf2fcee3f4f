//! The builtin ops of LiteRT.
//!
//! `.builtin(code, options)` and the numbers after `=>` are those of the flatbuffer schema.
//! `.takes(…)` lists the element types that the kernel runs, each with the op version that
//! introduced it. An op without it is written only if it came from a `.tflite` file.
//!
//! `.demands(…)` and `.verify(…)` say what is valid, and `.typed(…)` what `-tfl-runtime-verify` lets
//! pass.

mod binary;
mod carried;
mod checks;
mod control;
mod indexing;
mod layers;
mod movement;
mod recurrent;
mod reductions;
pub(crate) mod shapes;
mod sources;
mod unary;
mod weights;

use reknit_tensor::{BinaryFn, Comparison, UnaryFn};
use smol_str::SmolStr;

use self::checks::*;
pub use self::{
    binary::*,
    carried::*,
    checks::{reshaped, split_sizes},
    control::*,
    indexing::*,
    layers::*,
    movement::*,
    recurrent::*,
    reductions::*,
    shapes::{StridedBox, Window2d},
    sources::*,
    unary::*,
    weights::*,
};
use crate::{
    Attr, Blob, Computes, Field, Hints, OpInfo, OpKind, Traits, Type, Types,
    codec::string_enum,
    forms, infer,
    table::ops,
    verify::{self, Demand, Demand::*, OUT},
    wire::{Floats, Int32s},
};

string_enum! {
    /// A function that an op applies to its own result.
    Activation {
        None = 0 "NONE",
        Relu = 1 "RELU",
        ReluN1To1 = 2 "RELU_N1_TO_1",
        Relu6 = 3 "RELU6",
        Tanh = 4 "TANH",
        SignBit = 5 "SIGN_BIT",
    }
}

string_enum! {
    /// How a window treats the edges.
    Padding {
        Same = 0 "SAME",
        Valid = 1 "VALID",
    }
}

string_enum! {
    /// The order of a dense layer's weights in memory.
    WeightsFormat {
        Default = 0 "DEFAULT",
        Shuffled4x16Int8 = 1 "SHUFFLED4x16INT8",
    }
}

string_enum! {
    /// Whether a mirror image leaves out the edge, or repeats it.
    Mirror in "#tfl<mirror_pad_attr" {
        Reflect = 0 "REFLECT",
        Symmetric = 1 "SYMMETRIC",
    }
}

string_enum! {
    /// Which of its two LSTM kernels LiteRT runs.
    LstmKernel in "#tfl<lstm_kernel_type_attr" {
        Full = 0 "FULL",
        Basic = 1 "BASIC",
    }
}

string_enum! {
    /// How a sparse lookup combines its rows.
    Combiner {
        Sum = 0 "SUM",
        Mean = 1 "MEAN",
        SqrtN = 2 "SQRTN",
    }
}

string_enum! {
    /// Whether a hash is given as indices or as bits.
    Projection {
        Sparse = 1 "SPARSE",
        Dense = 2 "DENSE",
    }
}

pub(crate) static TABLES: &[&[OpKind]] = &[
    unary::TABLE,
    binary::TABLE,
    reductions::TABLE,
    layers::TABLE,
    movement::TABLE,
    indexing::TABLE,
    sources::TABLE,
    recurrent::TABLE,
    control::TABLE,
    carried::TABLE,
];

impl Activation {
    pub const ATTR: &str = "fused_activation_function";

    /// `SignBit` has none, as no kernel applies it: an op with it is neither run nor written.
    pub fn function(self) -> Option<UnaryFn> {
        match self {
            Activation::None | Activation::SignBit => None,
            Activation::Relu => Some(UnaryFn::Relu),
            Activation::ReluN1To1 => Some(UnaryFn::ReluN1To1),
            Activation::Relu6 => Some(UnaryFn::Relu6),
            Activation::Tanh => Some(UnaryFn::Tanh),
        }
    }
}

/// The builtin op that computes this function.
pub fn computing(computes: Computes) -> Option<OpKind> {
    TABLES.iter().copied().flatten().copied().find(|kind| kind.computes == Some(computes))
}

const F32: Types = Types::F32;
const BOOL: Types = Types::BOOL;
const I16: Types = Types::I16;
const I32: Types = Types::I32;
const I64: Types = Types::I64;
const U32: Types = Types::U32;
const QI8: Types = Types::QI8;
const QU8: Types = Types::QU8;
const QI16: Types = Types::QI16;
const WIDE: Types = F32.and(I32).and(I64);
/// Kernels that only move elements do not mind whether they are quantized.
const ANY_U8: Types = QU8.and(Types::U8);
const ANY_I8: Types = QI8.and(Types::I8);
const ANY_I16: Types = QI16.and(I16);
const ANY: Types = WIDE.and(BOOL).and(U32).and(ANY_U8).and(ANY_I8).and(ANY_I16).and(Types::F16);
const STRING: Types = Types::STRING;
const COMPLEX: Types = Types::COMPLEX;
const F64: Types = Types::F64;

/// For an op that does not look at its elements.
const ALL: &[(Types, u8)] = &[(Types::ALL, 1)];
const FLOAT: &[(Types, u8)] = &[(F32, 1)];
const FLOAT_OR_QUANTIZED: &[(Types, u8)] = &[(F32.and(QU8), 1), (QI8, 2), (QI16, 3)];
const NUMBERS: &[(Types, u8)] = &[(WIDE.and(QU8), 1), (QI8, 2), (QI16, 3)];
const MOVED_NUMBERS: &[(Types, u8)] = &[(WIDE.and(ANY_U8), 1), (ANY_I8, 2), (ANY_I16, 3)];
const PICKED: &[(Types, u8)] = &[(WIDE.and(ANY_U8), 1), (ANY_I8, 2)];
/// Comparisons take any 8-bit tensor for a quantized one, and abort if it has no scale.
const EXTREMES: &[(Types, u8)] = &[(WIDE.and(ANY_U8), 1), (ANY_I8, 2), (QI16, 4)];
const ORDERED: &[(Types, u8)] = &[(WIDE.and(QU8), 1), (QI8, 2)];
const EQUATABLE: &[(Types, u8)] = &[(WIDE.and(QU8).and(BOOL), 1), (QI8, 2)];
const EQUATABLE_OR_STRING: &[(Types, u8)] = &[EQUATABLE[0], EQUATABLE[1], (STRING, 3)];
const BITS: &[(Types, u8)] =
    &[(Types::I8.and(Types::U8).and(I16).and(Types::U16).and(I32).and(U32), 1)];
const RANKED: &[(Types, u8)] = &[(F32.and(I32).and(ANY_U8), 1), (ANY_I8, 2), (BOOL, 3)];
const BLOCKED: &[(Types, u8)] = &[(WIDE.and(ANY_U8), 1), (ANY_I8, 2), (ANY_I16, 4)];
const DIAGONAL: &[(Types, u8)] = &[(WIDE.and(Types::U8).and(Types::I8).and(I16), 1)];
const SEGMENTS: &[(Types, u8)] = &[(F32.and(I32), 1)];
const HANDLE: &[(Types, u8)] = &[(Types::RESOURCE, 1)];
const KEYS: &[(Types, u8)] = &[(I64.and(STRING), 1)];

const POWER_OF_TWO: Hints = &[("pot_scale_int16", Field::of::<bool>(1).or(1))];
const CONV_BIAS: Hints = &[("quantized_bias_type", Field::of::<Type>(6))];
const TRANSPOSE_CONV_BIAS: Hints = &[("quantized_bias_type", Field::of::<Type>(4))];
const DENSE_BIAS: Hints =
    &[("quantized_bias_type", Field::of::<Type>(4)), ("quant_spec", Field::of::<Blob>(5))];
const OLD_SIZES: Hints = &[("new_height", Field::of::<i32>(0)), ("new_width", Field::of::<i32>(1))];
const VALIDATES: Hints = &[("validate_indices", Field::of::<bool>(0))];

impl OpInfo {
    const fn unary(self, function: UnaryFn) -> OpInfo {
        self.is(Traits::ELEMENTWISE)
            .computes(Computes::Unary(function))
            .verify(checks::same_shape)
            .fits(verify::same_types)
    }

    const fn broadcasts(self, max_rank: usize) -> OpInfo {
        self.is(Traits::ELEMENTWISE.and(Traits::BROADCASTS))
            .max_rank(max_rank)
            .verify(checks::broadcastable)
    }

    const fn binary(self, function: BinaryFn, max_rank: usize) -> OpInfo {
        self.broadcasts(max_rank)
            .computes(Computes::Binary(function))
            .fits(verify::one_element_type)
    }

    const fn compares(self, comparison: Comparison) -> OpInfo {
        self.broadcasts(4).computes(Computes::Compare(comparison))
    }

    const fn reduces(self, function: BinaryFn) -> OpInfo {
        self.computes(Computes::Reduce(function)).shapes(shapes::reduction)
    }

    const fn activates(self) -> OpInfo {
        self.is(Traits::ACTIVATES)
    }

    const fn short_form(self) -> OpInfo {
        self.form(forms::TFL)
    }
}
