//! The file of `--calibration`, and the arguments that it holds for an entry.

use reknit_ir::{Header, Type, port};
use reknit_quantize::Evidence;
use reknit_tensor::{Digest, Dims, Error, Result, Tensor, ensure, shape};
use reknit_tflite::Signature;
use rustc_hash::FxHashSet;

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
#[derive(Clone)]
pub(super) struct Bound {
    /// All the arguments of each sample.
    pub(super) arguments: Vec<Vec<Tensor>>,
    pub(super) evidence: Evidence,
    pub(super) digest: Digest,
}

impl Bound {
    /// No weight is rounded by such a sample, so that the error on it is that on new inputs.
    pub(super) fn is_held_out(&self, at: usize) -> bool {
        self.evidence == Evidence::Typical && at.is_multiple_of(4)
    }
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
        let evidence = match header.attrs.get(port::STAND_IN) {
            Some(_) => Evidence::StandIn,
            None => Evidence::Typical,
        };
        Ok(Bound {
            arguments,
            evidence,
            digest: Digest::of(&(
                evidence,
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
        let given = given_inputs(arrays, signature)
            .or_else(|error| unnamed(arrays, header).ok_or(error))?;
        let mut inputs: Vec<(&String, Vec<Tensor>)> = Vec::new();
        for ((ty, _), (name, array)) in header.arguments.iter().zip(given) {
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

/// The arrays for the inputs, where no names tell them: those that `numpy.savez` numbers in order, or else
/// the only one that has the shape and the kind of each input.
fn unnamed<'a>(arrays: &'a Arrays, header: &Header) -> Option<Vec<&'a (String, Tensor)>> {
    let types = header.argument_types();
    // Those of another entry have its key before their names.
    let arrays = Vec::from_iter(arrays.iter().filter(|(name, _)| !name.contains('/')));
    let fits = |ty: &Type, array: &Tensor| {
        sample_shape(array, ty).is_some()
            && ty.storage().is_some_and(|it| it.is_float() == array.dtype().is_float())
    };
    let in_order = |(at, ty)| {
        arrays.iter().copied().find(|(name, array)| *name == format!("arr_{at}") && fits(ty, array))
    };
    let by_shape = |ty| {
        let mut fitting = arrays.iter().copied().filter(|(_, array)| fits(ty, array));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    // A lone array is meant for a lone input, and if it does not fit, the error had better say so.
    if let (&[only], [_]) = (&arrays[..], &types[..]) {
        return Some(vec![only]);
    }
    let found: Vec<_> = (types.iter().enumerate().map(in_order).collect::<Option<_>>())
        .or_else(|| types.iter().map(by_shape).collect())?;
    let names: FxHashSet<&String> = found.iter().map(|(name, _)| name).collect();
    (names.len() == found.len()).then_some(found)
}

/// The shape of each sample in `array`, which holds whole values of `ty` along one more axis, or else the
/// items of many batches along its first.
fn sample_shape(array: &Tensor, ty: &Type) -> Option<Dims> {
    let (&count, each) = array.shape().split_first()?;
    let Some(declared) = ty.shape().filter(|it| !shape::admits(it, each)) else {
        return Some(each.into());
    };
    let lone = shape::concat(&[&[1], array.shape()]);
    if shape::admits(declared, &lone) {
        return Some(lone);
    }
    let batch = declared.first().map(|&size| if size == shape::DYNAMIC { 1 } else { size })?;
    let sizes = shape::concat(&[&[batch], each]);
    Some(sizes)
        .filter(|it| shape::admits(declared, it) && (count == 0 || (1..=count).contains(&batch)))
}

fn split(array: &Tensor, ty: &Type) -> Result<Vec<Tensor>> {
    let Some(each) = &sample_shape(array, ty) else {
        let given = Type::tensor(array.shape(), array.dtype());
        return Err(Error(format!(
            "is a `{given}`, but must hold values of `{ty}`, as `numpy.stack` or `numpy.concatenate` joins them"
        )));
    };
    // The items that do not fill a last batch are left out.
    let count = array.count().checked_div(shape::count(each)).unwrap_or(0);
    ensure!(count > 0, "has no samples");
    let array = array.expanded();
    let size = shape::count(each) * array.dtype().size();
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
