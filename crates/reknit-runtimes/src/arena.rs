//! LiteRT's arena planner, which lets an op write its result over an operand.
//!
//! A reshape shares its operand's memory, and an op such as `add` may overwrite its operand's. Before
//! it lets an op do so, the planner counts the readers of that operand, and those of the tensor that
//! first held the memory. It overlooks the tensors in between, and so overwrites one that is read later.
//!
//! A delegate may take any op of such a chain, which then starts anew after it, and may change the
//! order of the rest. So this model asks only whether some part of the chain would go wrong.

use reknit_ir::{Op, OpKind, Traits, Value, tfl};
use reknit_tensor::shape;

use crate::Node;

/// The planner lets no op overwrite so few bytes.
const SCALAR_BYTES: usize = 4;

/// The operands whose memory the op's result may take, and whether it then changes their values.
fn shareable(op: &Op) -> (&[Value], bool) {
    const ALIASING: [OpKind; 4] =
        [tfl::Reshape::KIND, tfl::Squeeze::KIND, tfl::ExpandDims::KIND, tfl::Bitcast::KIND];
    const OVER_EITHER: [OpKind; 4] =
        [tfl::Add::KIND, tfl::Sub::KIND, tfl::Mul::KIND, tfl::Div::KIND];
    const OVER_FIRST: [OpKind; 2] = [tfl::Softmax::KIND, tfl::DynamicUpdateSlice::KIND];
    match op.kind {
        kind if ALIASING.contains(&kind) => (&op.operands[..1], false),
        kind if OVER_EITHER.contains(&kind) => (&op.operands[..], true),
        kind if OVER_FIRST.contains(&kind) => (&op.operands[..1], true),
        _ => (&[], false),
    }
}

impl Node<'_> {
    /// The position of an operand that the op may overwrite while another op has yet to read it.
    pub fn overwritten_operand(&self) -> Option<usize> {
        if !self.is_well_formed {
            return None;
        }
        let (operands, overwrites) = shareable(&self.op);
        if !overwrites {
            return None;
        }
        operands.iter().position(|&operand| {
            self.may_overwrite(&self.op, operand) && self.has_overlooked_reader(operand)
        })
    }

    /// The op that gives `value` in the subgraph of this op, unless that is an input or a constant.
    fn producer(&self, value: Value) -> Option<&Op> {
        let (id, own) = (self.uses.def(value)?, self.uses.def(self.op.results[0])?);
        let is_computed = self.body.block_of(id) == self.body.block_of(own);
        Some(&self.body[id]).filter(|op| is_computed && !tfl::is_tensor(op))
    }

    fn is_output(&self, value: Value) -> bool {
        self.uses.users(value).iter().any(|&user| self.body[user].kind.is(Traits::TERMINATOR))
    }

    fn has_one_reader(&self, value: Value) -> bool {
        self.uses.users(value).len() == 1
    }

    /// Whether the planner, going by `operand` alone, would let `op` write its result there.
    fn may_overwrite(&self, op: &Op, operand: Value) -> bool {
        let bytes = |value: Value| {
            let ty = &self.body[value];
            Some(shape::count(ty.static_shape()?) * ty.storage()?.size())
        };
        let sizes = bytes(operand).zip(bytes(op.results[0]));
        sizes.is_none_or(|(from, to)| from == to && from > SCALAR_BYTES)
            && self.has_one_reader(operand)
            && self.producer(operand).is_some()
            && !self.is_output(op.results[0])
    }

    /// Whether `value` is an alias of a tensor with other readers, which is not the first in its
    /// memory. The nearest op that overwrites is the one to blame, so the search ends there.
    fn has_overlooked_reader(&self, mut value: Value) -> bool {
        let mut is_read_elsewhere = false;
        while let Some(op) = self.producer(value).filter(|_| !self.is_output(value)) {
            is_read_elsewhere |= !self.has_one_reader(value);
            match shareable(op) {
                (operands, true) => {
                    return is_read_elsewhere
                        && operands.iter().any(|&it| self.may_overwrite(op, it));
                }
                (&[source], false) => {
                    if is_read_elsewhere && self.has_one_reader(source) {
                        return self.producer(source).is_some();
                    }
                    value = source;
                }
                _ => break,
            }
        }
        false
    }
}

pub(crate) fn misreads(node: &Node<'_>) -> Option<&'static str> {
    node.overwritten_operand()
        .map(|_| "it may write the result over a tensor that another op has yet to read")
}
