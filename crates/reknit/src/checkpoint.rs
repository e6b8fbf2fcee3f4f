//! The weights of `--weights`: a `.safetensors` file, the index of several, or an `.npz`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use reknit_db::{Arrays, Checkpoint, Diagnostic, read_range, read_text, refuse_stand_in};
use reknit_tensor::{DType, Tensor};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use crate::{
    npz::{self, seekable_size},
    report::unreadable,
};

/// That of the format's own reader.
const MAX_HEADER: u64 = 100_000_000;

/// A folder stands for the checkpoint that Hugging Face's libraries save in it, under either name.
fn resolved(path: &Path) -> Vec<PathBuf> {
    let names = ["model.safetensors", "model.safetensors.index.json"].map(|it| path.join(it));
    match names.iter().find(|it| it.exists()) {
        Some(name) => vec![name.clone()],
        None if path.is_dir() => names.into(),
        None => vec![path.to_owned()],
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

pub(crate) fn is_safetensors(path: &Path) -> bool {
    has_extension(path, "safetensors")
}

/// Every file that [`read`] would open now.
pub(crate) fn files(path: &Path) -> Vec<PathBuf> {
    let paths = resolved(path);
    let shards = has_extension(&paths[0], "json").then(|| shards(&paths[0]).ok()).flatten();
    paths.into_iter().chain(shards.into_iter().flatten()).collect()
}

/// It leaves out what is not an array of real numbers.
pub(crate) fn read(path: &Path, is_required: bool) -> Result<Checkpoint, Vec<Diagnostic>> {
    let path = resolved(path).remove(0);
    let files = match has_extension(&path, "json") {
        true => shards(&path).map_err(|error| unreadable(&path, &error))?,
        false => vec![path.clone()],
    };
    let mut arrays = BTreeMap::new();
    for file in &files {
        arrays.extend(read_file(file).map_err(|error| unreadable(file, &error))?);
    }
    Ok(Checkpoint {
        file: path.display().to_string(),
        arrays: arrays.into_iter().collect(),
        is_required,
    })
}

fn shards(index: &Path) -> io::Result<Vec<PathBuf>> {
    let json: serde_json::Value = serde_json::from_str(&read_text(File::open(index)?)?)?;
    let map = json["weight_map"].as_object();
    let names: Option<BTreeSet<_>> = map.and_then(|it| it.values().map(|it| it.as_str()).collect());
    let names = names.ok_or_else(|| io::Error::other("it has no `weight_map` of file names"))?;
    Ok(names.into_iter().map(|name| index.with_file_name(name)).collect())
}

fn read_file(path: &Path) -> io::Result<Arrays> {
    let cut_short = || io::Error::other("it is cut short, or still being written");
    let mut file = File::open(path)?;
    let (size, mut head) = (seekable_size(&file)?, [0; 9]);
    file.read_exact(&mut head).map_err(|_| cut_short())?;
    let [length @ .., first] = head;
    let length = u64::from_le_bytes(length);
    match (length <= MAX_HEADER, first) {
        (true, b'{') => {}
        _ if head.starts_with(b"PK") => return npz::read_numbers(path),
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
