use std::hash::{Hash, Hasher};

use twox_hash::XxHash3_128;

/// A 128-bit hash that stands in for the content: equal digests are taken as equal contents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(u128);

impl Digest {
    pub fn of_bytes(bytes: &[u8]) -> Digest {
        Digest(XxHash3_128::oneshot(bytes))
    }

    /// A number in `[0, 1)` that is as good as random.
    pub fn fraction(self) -> f64 {
        (self.0 >> 75) as f64 / (1u64 << 53) as f64
    }

    /// The digest of everything that `value` feeds to a hasher.
    pub fn of(value: &impl Hash) -> Digest {
        let mut transcript = Transcript(Vec::with_capacity(256));
        value.hash(&mut transcript);
        Digest::of_bytes(&transcript.0)
    }
}

impl std::fmt::Debug for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Collects the bytes first: one long xxh3 call is far faster than many short ones.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        /// To copy a weight would take longer than to hash it.
        const LONG: usize = 1 << 10;
        if bytes.len() > LONG {
            self.0.extend_from_slice(&Digest::of_bytes(bytes).0.to_le_bytes());
        } else {
            self.0.extend_from_slice(bytes);
        }
    }

    fn finish(&self) -> u64 {
        Digest::of_bytes(&self.0).0 as u64
    }
}
