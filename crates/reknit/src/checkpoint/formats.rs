//! One file of a checkpoint: a `.safetensors` or an `.npz`.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
};

use camino::Utf8Path;
use rayon::prelude::*;
use reknit_compiler::{Arrays, read_range, refuse_stand_in};
use reknit_tensor::{DType, Tensor};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use crate::npz::{self, seekable_size};

/// The longest header that the format's own reader takes.
const MAX_HEADER: u64 = 100_000_000;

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
        return read(path);
    }
    npz::read(path)
}

/// It leaves out what is not an array of real numbers.
pub(super) fn read(path: &Utf8Path) -> io::Result<Arrays> {
    let Format::Safetensors { file, header, start } = open(path)? else {
        return npz::read_numbers(path);
    };
    let array = |(name, info, dtype): (String, &TensorInfo, DType)| {
        let fault = |cause: String| io::Error::other(format!("in `{name}`: {cause}"));
        let (from, to) = info.data_offsets;
        let bytes = read_range(&file, start + from as u64..start + to as u64)?;
        let tensor = Tensor::from_bytes(dtype, &info.shape, bytes).map_err(|it| fault(it.0))?;
        Ok((name, tensor))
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
