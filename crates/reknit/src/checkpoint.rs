//! The weights of `--weights`: a `.safetensors` file, the index of several, or an `.npz`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use reknit_db::{Arrays, Checkpoint, Diagnostic, read_range};
use reknit_tensor::{DType, Tensor};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use crate::{npz, report::unreadable};

/// That of the format's own reader.
const MAX_HEADER: u64 = 100_000_000;

/// A folder stands for the checkpoint that Hugging Face's libraries save in it.
fn resolved(path: &Path) -> PathBuf {
    let names = ["model.safetensors", "model.safetensors.index.json"].map(|it| path.join(it));
    match path.is_dir() {
        true => names.iter().find(|it| it.exists()).unwrap_or(&names[0]).clone(),
        false => path.to_owned(),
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
    let path = resolved(path);
    let shards = has_extension(&path, "json").then(|| shards(&path).ok()).flatten();
    [path].into_iter().chain(shards.into_iter().flatten()).collect()
}

pub(crate) fn read(path: &Path) -> Result<Checkpoint, Vec<Diagnostic>> {
    let path = resolved(path);
    let files = match has_extension(&path, "json") {
        true => shards(&path).map_err(|error| unreadable(&path, &error))?,
        false => vec![path.clone()],
    };
    let mut arrays = BTreeMap::new();
    for file in &files {
        arrays.extend(read_file(file).map_err(|error| unreadable(file, &error))?);
    }
    Ok(Checkpoint { file: path.display().to_string(), arrays: arrays.into_iter().collect() })
}

fn shards(index: &Path) -> io::Result<Vec<PathBuf>> {
    let bytes = fs::read(index)?;
    let json: serde_json::Value =
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))?;
    let map = json["weight_map"].as_object();
    let names: Option<BTreeSet<_>> = map.and_then(|it| it.values().map(|it| it.as_str()).collect());
    let names = names.ok_or_else(|| io::Error::other("it has no `weight_map` of file names"))?;
    Ok(names.into_iter().map(|name| index.with_file_name(name)).collect())
}

fn read_file(path: &Path) -> io::Result<Arrays> {
    let cut_short = || io::Error::other("it is cut short, or still being written");
    let mut file = File::open(path)?;
    let (size, mut head) = (file.metadata()?.len(), [0; 9]);
    file.read_exact(&mut head).map_err(|_| cut_short())?;
    let [length @ .., first] = head;
    let length = u64::from_le_bytes(length);
    match (length <= MAX_HEADER, first) {
        (true, b'{') => {}
        _ if head.starts_with(b"PK") => return npz::read(path),
        _ => return Err(io::Error::other("it is neither a .safetensors nor an .npz file")),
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
    let array = |(name, info): (String, &TensorInfo)| {
        let fault = |cause: String| io::Error::other(format!("in `{name}`: {cause}"));
        let dtype = dtype(info.dtype)
            .ok_or_else(|| fault(format!("reknit cannot read the type {:?}", info.dtype)))?;
        let (from, to) = info.data_offsets;
        let bytes = read_range(&file, start + from as u64..start + to as u64)?;
        let tensor = Tensor::from_bytes(dtype, &info.shape, bytes).map_err(|it| fault(it.0))?;
        Ok((name, tensor))
    };
    let mut arrays: BTreeMap<_, _> =
        header.tensors().into_par_iter().map(array).collect::<io::Result<_>>()?;
    // Of tied weights one is saved, and the notes lead from the other names to it.
    for (alias, name) in header.metadata().iter().flatten() {
        if let Some(tensor) = arrays.get(name).cloned() {
            arrays.entry(alias.clone()).or_insert(tensor);
        }
    }
    Ok(arrays.into_iter().collect())
}

fn dtype(stored: Dtype) -> Option<DType> {
    Some(match stored {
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
