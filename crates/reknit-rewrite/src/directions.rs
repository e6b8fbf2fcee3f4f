//! How each op of a function is to be quantized. That hangs on calibration, which no pass can do.

use std::{collections::BTreeMap, sync::Arc};

use reknit_ir::{Constant, Element, OpId, Value};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Directions {
    /// The directive of each op, by its id in the pass's input.
    pub ops: Vec<Directive>,
    /// The new element type of each of the function's arguments, and of each of its results.
    pub arguments: Vec<Option<Element>>,
    pub results: Vec<Option<Element>>,
    /// An op that keeps the model from being all integers as was asked, and why.
    pub fault: Option<(OpId, String)>,
    /// The ops that were to compute in 8 bits and are better off wider, each with the reason.
    pub widened: Vec<(OpId, String)>,
    pub tunings: Tunings,
}

/// By the constant whose weights are to be rounded so.
pub type Tunings = BTreeMap<Value, Arc<Tuning>>;

/// How to round the weights of the layers that take some inputs, for the least error on the samples.
/// A filter counts as a matrix with a row for each channel of its result.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Tuning {
    /// The order and the shares of a [`reknit_tensor::Feedback`]. Without them, each weight is rounded
    /// to its nearest step.
    pub feedback: Option<[Constant; 2]>,
    /// For each column, how much its errors count.
    pub importance: Constant,
    /// For a dense layer that rounds its input as it runs, with weights of 8 bits and of 4.
    pub balance: Balance,
    pub balance_in_blocks: Balance,
}

impl Tuning {
    /// The same with each of its constants replaced.
    pub fn map(&self, mut f: impl FnMut(&Constant) -> Constant) -> Tuning {
        let [balance, balance_in_blocks] =
            [&self.balance, &self.balance_in_blocks].map(|it| Balance {
                shift: it.shift.as_ref().map(&mut f),
                stretch: it.stretch.as_ref().map(&mut f),
            });
        let feedback = self.feedback.as_ref().map(|it| it.each_ref().map(&mut f));
        Tuning { feedback, importance: f(&self.importance), balance, balance_in_blocks }
    }
}

/// `x · w` is computed as `((x − shift) / stretch) · (w · stretch) + shift · w`. That takes the outliers out
/// of an input in which a few columns are always far greater than the rest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Balance {
    pub shift: Option<Constant>,
    pub stretch: Option<Constant>,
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
    /// A loop carries its values in the types of its results.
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
