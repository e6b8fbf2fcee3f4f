//! The values on which a kernel goes wrong, though it computes all others rightly.
//!
//! No type tells whether an op will meet them, so export cannot warn of these. Rules guard the op
//! unless they can show that the values never reach it.

use crate::{Node, builtin, gpu, xnnpack};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hazard {
    /// A zero in the divisor fails the whole run.
    ZeroDivisor,
    /// The least integer over −1 kills the process.
    QuotientOverflow,
    /// A negative exponent fails the whole run.
    NegativeExponent,
    /// Zero gives a NaN in the place of infinity.
    ZeroRadicand,
    /// A finite operand beyond 10²⁶ gives a NaN.
    HugeOperand,
    /// A value that is 2³¹ steps from zero may wrap around to the other end of the range.
    WrappingSteps,
    /// An infinite result becomes the largest float.
    Saturation,
    /// A row that starts with −∞ becomes NaN.
    LeadingMinusInfinity,
}

impl Node<'_> {
    /// Whether some runtime has this hazard for the op.
    pub fn has_hazard(&self, hazard: Hazard) -> bool {
        [builtin::hazards, xnnpack::hazards, gpu::accelerator::hazards]
            .iter()
            .any(|hazards| hazards(self).contains(&hazard))
    }
}
