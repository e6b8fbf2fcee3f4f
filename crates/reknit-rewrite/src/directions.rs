//! How each op of a function is to be quantized. That hangs on calibration, which no pass can do.

use reknit_ir::{Element, OpId};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Directions {
    /// The directive of each op, by its id in the pass's input.
    pub ops: Vec<Directive>,
    /// The new element type of each of the function's arguments, and of each of its results.
    pub arguments: Vec<Option<Element>>,
    pub results: Vec<Option<Element>>,
    /// An op that keeps the model from being all integers as was asked, and why.
    pub fault: Option<(OpId, String)>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Directive {
    #[default]
    Keep,
    /// The op was to compute in integers, and for this reason cannot.
    Refused(String),
    /// The op's constants shrink, and its activations stay floats.
    Weights(WeightForm),
    /// The op computes in integers. A layer's filter and bias, and what is no float, have no type here.
    Integer { operands: Vec<Option<Element>>, results: Vec<Option<Element>> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum WeightForm {
    /// 16-bit floats.
    Half,
    /// 8 bits, which become floats again before they are used.
    Int8,
    /// 8 bits for filters and tables alone, for a runtime that has no 16-bit floats.
    Int8Filters,
    /// 8 bits, to which the kernel also rounds its input as it runs.
    Dynamic,
    /// 4 bits with a scale for each block. The kernel rounds its input to 8 bits as it runs.
    Blocks,
}
