//! A tensor of a checkpoint. A large one stays in its file, and is read when it is needed.

use std::{ops::Range, sync::Arc};

use reknit_tensor::{Bytes, DType, Digest, Dims, Result, Tensor, shape};

/// Gives a part of a tensor's bytes, or fails if the file is no longer as it was.
pub type ReadBytes = Arc<dyn Fn(Range<usize>) -> Result<Bytes> + Send + Sync>;

#[derive(Clone)]
pub struct Saved {
    pub dtype: DType,
    pub shape: Dims,
    /// Of its bytes.
    pub digest: Digest,
    pub read: ReadBytes,
}

impl Saved {
    pub fn tensor(&self) -> Result<Tensor> {
        let bytes = (self.read)(0..shape::count(&self.shape) * self.dtype.size())?;
        Tensor::from_bytes(self.dtype, &self.shape, bytes)
    }
}

impl From<Tensor> for Saved {
    fn from(tensor: Tensor) -> Saved {
        let bytes = tensor.expanded().stored_bytes().clone();
        Saved {
            dtype: tensor.dtype(),
            shape: tensor.shape().into(),
            digest: Digest::of_bytes(&bytes),
            read: Arc::new(move |range| Ok(bytes.slice(range))),
        }
    }
}

impl PartialEq for Saved {
    fn eq(&self, other: &Saved) -> bool {
        (self.dtype, &self.shape, self.digest) == (other.dtype, &other.shape, other.digest)
    }
}
