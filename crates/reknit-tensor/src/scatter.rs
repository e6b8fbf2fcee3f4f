//! Writing rows at indices that are themselves data.

use crate::{
    BinaryFn, Result, Tensor, ensure,
    lane::{Lane, with_lane},
    scalar::Arithmetic,
};

impl Tensor {
    /// Reads `self` and `updates` as rows of `length` elements, and puts each update in its target
    /// row, if it has one: combined by `f` with what is there, or else in its place.
    pub fn scatter_rows(
        &self,
        f: Option<BinaryFn>,
        updates: &Tensor,
        targets: &[Option<usize>],
        length: usize,
    ) -> Result<Tensor> {
        let dtype = self.dtype();
        f.map_or(Ok(()), |f| f.check(dtype))?;
        ensure!(dtype == updates.dtype(), "cannot mix {dtype} and {}", updates.dtype());
        ensure!(
            targets.len().checked_mul(length) == Some(updates.count()),
            "there must be one row of {length} elements for each index"
        );
        if length == 0 {
            return Ok(self.clone());
        }
        let rows = self.count() / length;
        ensure!(targets.iter().flatten().all(|&row| row < rows), "an index is out of range");
        let updates = updates.expanded();
        with_lane!(dtype, L => {
            let mut values = L::load(&self.expanded()).into_owned();
            for (update, target) in L::load(&updates).chunks(length).zip(targets) {
                let Some(row) = target else { continue };
                for (old, &new) in values[row * length..].iter_mut().zip(update) {
                    *old = f.map_or(new, |f| L::apply(f, *old, new));
                }
            }
            Ok(L::store(dtype, self.shape(), values))
        })
    }
}
