//! One file of a checkpoint: a `.safetensors` or an `.npz`.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    ops::Range,
    sync::Arc,
    time::SystemTime,
};

use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;
use reknit_compiler::{Arrays, Saved, read_range, refuse_stand_in};
use reknit_tensor::{Bytes, DType, Digest, Error, Tensor};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use crate::{
    npz::{self, seekable_size},
    report::describe,
};

/// The longest header that the format's own reader takes.
const MAX_HEADER: u64 = 100_000_000;
/// A tensor of more bytes stays in its file, and is hashed in parts of this size.
const MAX_HELD: u64 = 4 << 20;

enum Format {
    Npz,
    /// The data of the tensors begins at `start`.
    Safetensors {
        file: File,
        header: Metadata,
        start: u64,
    },
}

/// Whether a file of a checkpoint is there, and as long as its header says.
pub(crate) fn is_whole(path: &Utf8Path) -> bool {
    path.is_file() && open(path).is_ok()
}

fn open(path: &Utf8Path) -> io::Result<Format> {
    let cut_short = || io::Error::other("it is cut short, or still being written");
    let mut file = File::open(path)?;
    let (size, mut head) = (seekable_size(&file)?, [0; 9]);
    file.read_exact(&mut head).map_err(|_| cut_short())?;
    let [length @ .., first] = head;
    let length = u64::from_le_bytes(length);
    match (length <= MAX_HEADER, first) {
        (true, b'{') => {}
        _ if head.starts_with(b"PK") => return Ok(Format::Npz),
        _ => {
            refuse_stand_in(head.chain(file))?;
            return Err(io::Error::other("it is neither a .safetensors nor an .npz file"));
        }
    }
    let start = 8 + length;
    if size < start {
        return Err(cut_short());
    }
    let header: Metadata = serde_json::from_slice(&read_range(&file, 8..start)?)
        .map_err(|error| io::Error::other(format!("its header is damaged: {error}")))?;
    if size - start < header.data_len() as u64 {
        return Err(cut_short());
    }
    Ok(Format::Safetensors { file, header, start })
}

/// Reads samples, beside which a file may hold names, labels and the like.
pub(crate) fn read_samples(path: &Utf8Path) -> io::Result<Arrays> {
    read_arrays(path)
        .or_else(|error| npz::read_numbers(path).ok().filter(|it| !it.is_empty()).ok_or(error))
}

/// Reads inputs or results. Whatever is no `.safetensors` file is held to be an `.npz`.
pub(crate) fn read_arrays(path: &Utf8Path) -> io::Result<Arrays> {
    if path.is_file() && matches!(open(path), Ok(Format::Safetensors { .. })) {
        let array = |(name, saved): (String, Saved)| Ok((name, saved.tensor()?));
        let arrays = read(path)?.into_iter().map(array).collect::<Result<_, Error>>();
        return arrays.map_err(|error| io::Error::other(error.0));
    }
    npz::read(path)
}

/// It leaves out what is not an array of real numbers.
pub(super) fn read(path: &Utf8Path) -> io::Result<Vec<(String, Saved)>> {
    let Format::Safetensors { file, header, start } = open(path)? else {
        return Ok(npz::read_numbers(path)?
            .into_par_iter()
            .map(|(name, it)| (name, it.into()))
            .collect());
    };
    let file = Arc::new(Unchanged::new(file, path)?);
    let array = |(name, info, dtype): (String, &TensorInfo, DType)| {
        let range = start + info.data_offsets.0 as u64..start + info.data_offsets.1 as u64;
        if range.end - range.start > MAX_HELD {
            return Ok((name, file.clone().tensor(range, dtype, &info.shape)?));
        }
        let tensor = Tensor::from_bytes(dtype, &info.shape, read_range(&file.file, range)?);
        let tensor = tensor.map_err(|it| io::Error::other(format!("in `{name}`: {it}")))?;
        Ok((name, tensor.into()))
    };
    let typed = |(name, info): (String, _)| Some((name, info, dtype(info)?));
    let listed = header.tensors().into_par_iter().filter_map(typed);
    let mut arrays: BTreeMap<_, _> = listed.map(array).collect::<io::Result<_>>()?;
    // Of tied weights one is saved, and the notes lead from the other names to it.
    for (alias, name) in header.metadata().iter().flatten() {
        if let Some(tensor) = arrays.get(name).cloned() {
            arrays.entry(alias.clone()).or_insert(tensor);
        }
    }
    Ok(arrays.into_iter().collect())
}

/// A file that is read bit by bit, and must not be written over meanwhile. It may be replaced.
struct Unchanged {
    file: File,
    path: Utf8PathBuf,
    modified: SystemTime,
}

impl Unchanged {
    fn new(file: File, path: &Utf8Path) -> io::Result<Unchanged> {
        Ok(Unchanged { modified: file.metadata()?.modified()?, file, path: path.to_owned() })
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let bytes = read_range(&self.file, range);
        if self.file.metadata()?.modified()? != self.modified {
            return Err(io::Error::other("it was saved anew while it was being read"));
        }
        bytes
    }

    fn tensor(
        self: Arc<Self>,
        range: Range<u64>,
        dtype: DType,
        shape: &[usize],
    ) -> io::Result<Saved> {
        let part =
            |from: u64| Ok(Digest::of_bytes(&self.read(from..range.end.min(from + MAX_HELD))?));
        let starts = Vec::from_iter(range.clone().step_by(MAX_HELD as usize));
        let digest = Digest::of(&starts.into_par_iter().map(part).collect::<io::Result<Vec<_>>>()?);
        let read = move |part: Range<usize>| {
            let bytes = self.read(range.start + part.start as u64..range.start + part.end as u64);
            bytes.map_err(|error| Error(format!("cannot read {}: {}", self.path, describe(&error))))
        };
        Ok(Saved { dtype, shape: shape.into(), digest, read: Arc::new(read) })
    }
}

fn dtype(info: &TensorInfo) -> Option<DType> {
    Some(match info.dtype {
        Dtype::BOOL => DType::Bool,
        Dtype::I8 => DType::I8,
        Dtype::I16 => DType::I16,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::U8 => DType::U8,
        Dtype::U16 => DType::U16,
        Dtype::U32 => DType::U32,
        Dtype::U64 => DType::U64,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use std::{fs, time::Duration};

    use super::*;

    #[test]
    fn a_large_tensor_outlasts_a_new_file_but_not_a_write_into_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let path = &Utf8PathBuf::try_from(folder.path().join("weights")).unwrap();
        let size = MAX_HELD as usize + 1;
        let save = |last: u8| {
            let header =
                format!(r#"{{"w":{{"dtype":"U8","shape":[{size}],"data_offsets":[0,{size}]}}}}"#);
            let length = (header.len() as u64).to_le_bytes();
            fs::write(path, [&length, header.as_bytes(), &vec![0; size - 1], &[last]].concat())
                .unwrap();
            read(path).unwrap().remove(0).1
        };
        let old = save(1);
        fs::remove_file(path).unwrap();
        let new = save(2);
        assert!(old != new);
        assert_eq!([&old, &new].map(|it| (it.read)(size - 1..size).unwrap()[0]), [1, 2]);

        let file = File::options().write(true).open(path).unwrap();
        file.set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
        assert!(new.tensor().unwrap_err().0.ends_with("it was saved anew while it was being read"));
    }
}
