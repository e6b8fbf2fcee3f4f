//! The weights of a program. An entry of the archive is a whole storage, of which a weight is a part
//! with strides and an offset. Tied weights are the same part of the same storage.

use reknit_ir::{SmolStr, Type};
use reknit_tensor::{Bytes, Dims, Error, Result, Tensor, ensure, shape};
use rustc_hash::FxHashMap;

use super::{
    archive::{Archive, Entry},
    schema::{GraphSignature, PayloadConfig, PayloadMeta, SymInt, TensorMeta},
};

pub(super) struct Weights {
    /// In the order of `state_dict()`.
    all: Vec<Weight>,
    /// From each name to the first weight that is the same tensor.
    by_name: FxHashMap<SmolStr, usize>,
}

pub(super) struct Weight {
    pub(super) name: SmolStr,
    /// Whether `state_dict()` holds it, so that a checkpoint can give it.
    pub(super) is_saved: bool,
    /// The path of its storage in the archive.
    path: String,
    meta: PayloadMeta,
}

impl Weights {
    pub(super) fn read(
        archive: &Archive,
        program: &str,
        signature: &GraphSignature,
    ) -> Result<Weights> {
        let mut stored = FxHashMap::default();
        for kind in ["weights", "constants"] {
            ensure!(
                !archive.has(&format!("data/{kind}/{program}.pt")),
                "its weights are pickled, and reknit runs no pickle; save it again with a newer PyTorch"
            );
            let PayloadConfig { config } =
                archive.json(&format!("data/{kind}/{program}_{kind}_config.json"))?;
            stored.extend(config.into_iter().map(|(name, meta)| (name, (kind, meta))));
        }
        let mut weights = Weights { all: Vec::new(), by_name: FxHashMap::default() };
        let mut by_path = FxHashMap::<String, Vec<usize>>::default();
        for (name, is_saved) in signature.input_specs.iter().filter_map(|spec| spec.weight()) {
            let Some((kind, meta)) = stored.remove(name) else { continue };
            let path = format!("data/{kind}/{}", meta.path_name);
            let (sharers, index) = (by_path.entry(path.clone()).or_default(), weights.all.len());
            let tied = sharers.iter().copied().find(|&other| weights.all[other].meta == meta);
            sharers.push(index);
            weights.by_name.insert(name.into(), tied.unwrap_or(index));
            weights.all.push(Weight { name: name.into(), is_saved, path, meta });
        }
        Ok(weights)
    }

    /// The weight of this name. For a tied one it is the first, which is the one that checkpoints hold.
    pub(super) fn get(&self, name: &str) -> Result<&Weight> {
        let index = self.by_name.get(name);
        Ok(&self.all[*index.ok_or_else(|| Error(format!("it lacks the weight `{name}`")))?])
    }

    /// Gives some weights other names. [`Weights::get`] still takes those in the graph.
    pub(super) fn rename(&mut self, names: &FxHashMap<String, String>) {
        for weight in &mut self.all {
            if let Some(name) = names.get(weight.name.as_str()) {
                weight.name = name.into();
            }
        }
    }

    /// The weight whose own name this is.
    pub(super) fn named(&self, name: &str) -> Option<&Weight> {
        self.all.iter().find(|weight| weight.name == name)
    }

    pub(super) fn saved_names(&self) -> impl Iterator<Item = &SmolStr> {
        self.all.iter().filter(|weight| weight.is_saved).map(|weight| &weight.name)
    }
}

impl Weight {
    /// Its type, if the archive has nothing else of it.
    pub(super) fn absent_type(&self) -> Option<Type> {
        self.meta.tensor_meta.as_ref().filter(|_| self.meta.is_absent)?.ty().ok()
    }

    /// Its values, and the entry that they are from.
    pub(super) fn load<'a>(&self, archive: &'a Archive) -> Result<(Tensor, &'a Entry)> {
        let name = &self.name;
        let (Some(meta), false) = (&self.meta.tensor_meta, self.meta.use_pickle) else {
            return Err(Error(format!(
                "the weight `{name}` is pickled, as PyTorch stores a subclass of `Tensor`, and reknit runs no pickle; export the model with plain tensors"
            )));
        };
        let entry = archive.entry(&self.path)?;
        let tensor = extract(meta, &entry.bytes);
        Ok((
            tensor.map_err(|error| Error(format!("the weight `{name}` is damaged: {error}")))?,
            entry,
        ))
    }
}

/// The part of `storage` that `meta` describes. It is copied only if it is not contiguous.
fn extract(meta: &TensorMeta, storage: &Bytes) -> Result<Tensor> {
    /// A broadcast weight is written out, so a few bytes of a file could ask for any memory.
    const MAX_COPIED: usize = 1 << 32;
    let ty = meta.ty()?;
    let (dtype, shape) =
        ty.dtype().zip(ty.static_shape()).ok_or(Error("it has no static shape".to_owned()))?;
    let number = |it: &SymInt| it.example().ok_or(Error("a stride is negative".to_owned()));
    let strides = meta.strides.iter().map(number).collect::<Result<Dims>>()?;
    let (sizes, offset) = (&shape[..strides.len()], number(&meta.storage_offset)?);
    let width = dtype.size() * shape::count(&shape[strides.len()..]);
    let bytes = shape::count(sizes).saturating_mul(width);
    if bytes == 0 {
        return Tensor::from_bytes(dtype, shape, Bytes::new());
    }
    let reach = |(&size, &stride): (&usize, &usize)| (size - 1).saturating_mul(stride);
    let last = sizes.iter().zip(&strides).map(reach).fold(offset, usize::saturating_add);
    ensure!(last < storage.len() / width, "it reaches past the end of its data");
    ensure!(bytes <= storage.len().max(MAX_COPIED), "it repeats its data to more than 4 GiB");
    let is_in_order =
        |((&size, stride), dense): ((&usize, &usize), usize)| size == 1 || *stride == dense;
    if sizes.iter().zip(&strides).zip(shape::strides(sizes)).all(is_in_order) {
        return Tensor::from_bytes(dtype, shape, storage.slice(offset * width..(last + 1) * width));
    }
    let mut copy = Vec::with_capacity(bytes);
    shape::for_each_index(sizes, |index| {
        let at = offset + index.iter().zip(&strides).map(|(at, stride)| at * stride).sum::<usize>();
        copy.extend_from_slice(&storage[at * width..][..width]);
    });
    Tensor::from_bytes(dtype, shape, copy.into())
}
