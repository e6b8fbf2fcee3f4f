//! Integers of 4 bits. In memory each has a byte. In files two share one, with the first in its low half.

use crate::{Bytes, DType, Result, Tensor, ensure};

/// A byte for each of the first `count` integers in `packed`.
pub fn unpack_nibbles(packed: &[u8], count: usize, is_signed: bool) -> Bytes {
    let of_high_half =
        |byte: u8| if is_signed { (byte.cast_signed() >> 4).cast_unsigned() } else { byte >> 4 };
    packed.iter().flat_map(|&byte| [byte << 4, byte]).take(count).map(of_high_half).collect()
}

impl Tensor {
    /// The bytes of a tensor of 4 bits, as a file holds them.
    pub fn packed_bytes(&self) -> Bytes {
        let whole = self.expanded();
        let (pairs, odd) = whole.stored_bytes().as_chunks();
        let pairs = pairs.iter().map(|&[low, high]| high << 4 | low & 0xF);
        pairs.chain(odd.iter().map(|low| low & 0xF)).collect()
    }

    /// A matrix of 4 bits as one of its [packed bytes](Tensor::packed_bytes).
    pub fn packed(&self) -> Result<Tensor> {
        ensure!(
            self.dtype() == DType::I4 && self.rank() == 2 && self.shape()[1].is_multiple_of(2),
            "the rows do not fall into bytes"
        );
        Tensor::from_bytes(DType::U8, &[self.shape()[0], self.shape()[1] / 2], self.packed_bytes())
    }
}
