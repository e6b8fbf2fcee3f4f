//! The parts of a file. A large weight may be computed only when its turn comes to be written.

use std::{fmt, sync::Arc};

use reknit_tensor::{Bytes, DType, Digest, Result, Tensor};

#[derive(Debug, Clone)]
pub enum Piece {
    Ready(Bytes),
    Deferred(Deferred),
}

/// A weight that has yet to be computed.
#[derive(Clone)]
pub struct Deferred {
    /// Weights with equal digests are equal.
    digest: Digest,
    size: usize,
    compute: Arc<dyn Fn() -> Result<Tensor> + Send + Sync>,
}

impl Piece {
    pub fn size(&self) -> u64 {
        match self {
            Piece::Ready(bytes) => bytes.len() as u64,
            Piece::Deferred(weight) => weight.size(),
        }
    }

    pub fn deferred(&self) -> Option<&Deferred> {
        match self {
            Piece::Ready(_) => None,
            Piece::Deferred(weight) => Some(weight),
        }
    }
}

impl PartialEq for Piece {
    fn eq(&self, other: &Piece) -> bool {
        match (self, other) {
            (Piece::Ready(a), Piece::Ready(b)) => std::ptr::eq(&a[..], &b[..]) || a == b,
            (Piece::Deferred(a), Piece::Deferred(b)) => a.digest == b.digest,
            _ => false,
        }
    }
}

impl Deferred {
    /// `compute` gives so many elements of this type.
    pub fn new(
        digest: Digest,
        (count, dtype): (usize, DType),
        compute: impl Fn() -> Result<Tensor> + Send + Sync + 'static,
    ) -> Deferred {
        Deferred { digest, size: size_in_file(dtype, count), compute: Arc::new(compute) }
    }

    pub(super) fn digest(&self) -> Digest {
        self.digest
    }

    pub fn size(&self) -> u64 {
        self.size as u64
    }

    pub fn bytes(&self) -> Result<Bytes> {
        let bytes = stored(&(self.compute)()?);
        assert_eq!(bytes.len(), self.size, "a weight has the size of its type");
        Ok(bytes)
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} deferred bytes", self.size)
    }
}

/// What a buffer of the file holds. A splat is expanded only as it is written.
#[derive(Debug)]
pub(super) enum Content {
    Tensor(Tensor),
    Deferred(Deferred),
}

impl Content {
    pub(super) fn size(&self) -> u64 {
        match self {
            Content::Tensor(tensor) => size_in_file(tensor.dtype(), tensor.count()) as u64,
            Content::Deferred(weight) => weight.size(),
        }
    }

    pub(super) fn piece(&self) -> Piece {
        match self {
            Content::Tensor(tensor) => Piece::Ready(stored(tensor)),
            Content::Deferred(weight) => Piece::Deferred(weight.clone()),
        }
    }
}

/// The bytes that so many elements take. Those of four bits lie two to a byte.
pub(crate) fn size_in_file(dtype: DType, count: usize) -> usize {
    if dtype == DType::I4 { count.div_ceil(2) } else { count * dtype.size() }
}

fn stored(tensor: &Tensor) -> Bytes {
    match tensor.dtype() {
        DType::I4 => tensor.packed_bytes(),
        _ => tensor.expanded().stored_bytes().clone(),
    }
}
