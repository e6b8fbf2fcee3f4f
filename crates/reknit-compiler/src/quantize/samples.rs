//! The file of `--calibration`, and the arguments that it holds for an entry.

use reknit_ir::{Header, Type};
use reknit_tensor::{Digest, Error, Result, Tensor, ensure, shape};
use reknit_tflite::Signature;

use crate::{
    Arrays, Diagnostic,
    compiler::Stop,
    run::{fitted, given_inputs},
};

#[derive(Debug)]
pub struct Samples {
    name: String,
    arrays: Arrays,
    digest: Digest,
}

/// The samples for one entry.
pub(super) struct Bound {
    /// All the arguments of each sample.
    pub(super) arguments: Vec<Vec<Tensor>>,
    pub(super) digest: Digest,
}

impl Samples {
    /// `arrays` has the values of each input, one after the other along a first axis.
    pub fn new(name: String, arrays: Arrays) -> Samples {
        Samples { name, digest: Digest::of(&arrays), arrays }
    }

    pub(super) fn for_entry(
        &self,
        header: &Header,
        is_lone: bool,
    ) -> std::result::Result<Bound, Stop> {
        let signature = Signature::new(header, is_lone);
        let arguments = self.arguments(header, &signature).map_err(|error| {
            let entry = if is_lone { String::new() } else { format!(" `{}`", signature.key) };
            Diagnostic::error(format!("cannot calibrate{entry} on {}: {error}", self.name))
        })?;
        Ok(Bound {
            arguments,
            digest: Digest::of(&(
                self.digest,
                signature.key,
                signature.inputs,
                header.argument_types(),
            )),
        })
    }

    fn arguments(&self, header: &Header, signature: &Signature) -> Result<Vec<Vec<Tensor>>> {
        let prefix = format!("{}/", signature.key);
        let own = |(name, array): &(String, Tensor)| {
            Some((name.strip_prefix(&prefix)?.to_owned(), array.clone()))
        };
        let own: Arrays = self.arrays.iter().filter_map(own).collect();
        let arrays = if own.is_empty() { &self.arrays } else { &own };
        let mut inputs: Vec<(&String, Vec<Tensor>)> = Vec::new();
        for ((ty, _), (name, array)) in
            header.arguments.iter().zip(given_inputs(arrays, signature)?)
        {
            let values = split(array, ty).map_err(|error| Error(format!("`{name}` {error}")))?;
            if let Some((first, others)) = inputs.first() {
                ensure!(
                    others.len() == values.len(),
                    "`{first}` has {} samples, but `{name}` has {}",
                    others.len(),
                    values.len()
                );
            }
            inputs.push((name, values));
        }
        let count = inputs.first().map_or(1, |(_, values)| values.len());
        Ok((0..count)
            .map(|at| inputs.iter().map(|(_, values)| values[at].clone()).collect())
            .collect())
    }
}

fn split(array: &Tensor, ty: &Type) -> Result<Vec<Tensor>> {
    let fits = |sizes: &[usize]| ty.shape().is_none_or(|declared| shape::admits(declared, sizes));
    let Some((&count, each)) = array.shape().split_first().filter(|(_, each)| fits(each)) else {
        let given = Type::tensor(array.shape(), array.dtype());
        return Err(Error(format!(
            "is a `{given}`, but must hold whole values of `{ty}` along one more axis, as `numpy.stack` gives them"
        )));
    };
    ensure!(count > 0 && array.count() > 0, "has no samples");
    let array = array.expanded();
    let size = array.stored_bytes().len() / count;
    let sample = |at: usize| {
        let sample = Tensor::from_bytes(
            array.dtype(),
            each,
            array.stored_bytes().slice(at * size..(at + 1) * size),
        )?;
        let sample =
            fitted(&sample, ty).map_err(|error| Error(format!("has a sample that {error}")))?;
        ensure!(sample.all(|it| !it.is_nan()), "has a NaN in sample {at}");
        ensure!(sample.all(f64::is_finite), "has an infinity in sample {at}");
        Ok(sample)
    };
    (0..count).map(sample).collect()
}
