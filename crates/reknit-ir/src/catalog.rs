//! What a checkpoint holds, without its values: all that lowering needs to bind a weight by name.

use reknit_tensor::{DType, Dims};
use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::SmolStr;

use crate::{Attr, Module, SlotData, Type};

/// With the wrong checkpoint every name is missing, and a few of them tell all.
pub(crate) const MAX_MISFITS: usize = 10;

/// The attribute of a module that lists the tensors that the model had and its graph does not use.
pub const UNUSED_WEIGHTS: &str = "reknit.unused_weights";

#[derive(Debug, PartialEq, Eq)]
pub struct Catalog {
    /// The checkpoint's name in messages.
    pub file: String,
    /// Whether it may lack weights of the model, and hold tensors of another.
    pub is_partial: bool,
    entries: Vec<CatalogEntry>,
    by_name: FxHashMap<SmolStr, usize>,
    /// None where several names have the same path.
    by_path: FxHashMap<String, Option<usize>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct CatalogEntry {
    pub name: SmolStr,
    pub dtype: DType,
    pub shape: Dims,
    /// The index of the first entry that is this very tensor: its own, unless it is a tied weight.
    pub storage: usize,
}

/// The names in a checkpoint that a graph neither takes nor is known to do without.
#[derive(Debug, Default)]
pub struct Surplus<'a> {
    /// Those that show the checkpoint to be of another model.
    pub unexpected: Vec<&'a str>,
    /// Those that the model may well have had, since its graph does not tell.
    pub doubtful: Vec<&'a str>,
}

/// The steps of `a.b`, `a/b` or `a['b']`, as each framework spells them.
pub(crate) fn steps(name: &str) -> impl Iterator<Item = &str> {
    name.split(['.', '/', '[', ']', '\'']).filter(|step| !step.is_empty())
}

fn path(name: &str) -> String {
    steps(name).collect::<Vec<_>>().join(".")
}

/// The path of the layer that holds a weight. It is empty for a weight at the top.
fn layer(name: &str) -> String {
    path(name).rsplit_once('.').map_or(String::new(), |(layer, _)| layer.to_owned())
}

/// What the weights of repeated layers have in common, as `dense/kernel` and `dense_1/kernel` do.
fn unnumbered(name: &str) -> String {
    path(name).replace(|letter: char| letter.is_ascii_digit() || letter == '_', "")
}

fn lead(words: &str, list: String) -> String {
    if list.is_empty() { list } else { words.to_owned() + &list }
}

impl Catalog {
    pub fn new(file: String, is_partial: bool, entries: Vec<CatalogEntry>) -> Catalog {
        let mut by_path = FxHashMap::default();
        for (index, entry) in entries.iter().enumerate() {
            by_path.entry(path(&entry.name)).and_modify(|it| *it = None).or_insert(Some(index));
        }
        let by_name = entries.iter().map(|it| it.name.clone()).zip(0..).collect();
        Catalog { file, is_partial, entries, by_name, by_path }
    }

    pub fn entries(&self) -> &[CatalogEntry] {
        &self.entries
    }

    /// The entries that `module` was lowered with, each as often as it is used.
    pub fn taken_by(&self, module: &Module) -> Vec<&CatalogEntry> {
        let slots = module.functions.iter().flat_map(|function| &function.slots);
        let entry = |slot: &SlotData| match slot {
            SlotData::Bound { index, .. } => Some(&self.entries[*index]),
            _ => None,
        };
        slots.filter_map(entry).collect()
    }

    /// What is left over after `module` was lowered with this catalog.
    ///
    /// A graph that lists its unused weights expects no others. For any other graph, only a further
    /// layer, or a further weight of a layer, is plainly not the model's.
    pub fn surplus(&self, module: &Module) -> Surplus<'_> {
        let taken = self.taken_by(module);
        let mut expected: FxHashSet<usize> = taken.iter().map(|entry| entry.storage).collect();
        let unused = module.attrs.get(UNUSED_WEIGHTS);
        if let Some(Attr::Array(names)) = unused {
            let found = names.iter().filter_map(|name| self.find(name.as_str()?));
            expected.extend(found.map(|index| self.entries[index].storage));
        }
        let left_over = self.entries.iter().filter(|entry| !expected.contains(&entry.storage));
        let mut names: Vec<&str> = left_over.map(|entry| entry.name.as_str()).collect();
        if unused.is_some() || names.is_empty() {
            return Surplus { unexpected: names, doubtful: Vec::new() };
        }
        // Every batch norm of PyTorch has this counter, and no inference reads it.
        names.retain(|name| steps(name).last() != Some("num_batches_tracked"));
        let kinds: FxHashSet<_> = taken.iter().map(|entry| unnumbered(&entry.name)).collect();
        let mut layers: FxHashSet<_> = taken.iter().map(|entry| layer(&entry.name)).collect();
        layers.remove("");
        // An adapter that was not merged lies below its layer, as `fc.lora_A.weight` does.
        let adapts_a_layer = |name: &str| {
            path(name).split_once(".lora").is_some_and(|(layer, _)| layers.contains(layer))
        };
        let (unexpected, doubtful) = names.into_iter().partition(|name| {
            kinds.contains(&unnumbered(name))
                || layers.contains(&layer(name))
                || adapts_a_layer(name)
        });
        Surplus { unexpected, doubtful }
    }

    /// The entry of this name, or else the only one of the same path.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied().or_else(|| *self.by_path.get(&path(name))?)
    }

    /// Whether the entry at `index` can be a weight of this type. Floats of any width can.
    pub(crate) fn fits(&self, index: usize, dtype: DType, shape: &[usize]) -> bool {
        let entry = &self.entries[index];
        let converts = entry.dtype == dtype || entry.dtype.is_float() && dtype.is_float();
        converts && *entry.shape == *shape
    }

    /// The message for an entry that does not fit the weight of this name.
    pub(crate) fn misfit(&self, index: usize, name: &str, needed: &Type) -> String {
        let entry = &self.entries[index];
        let suits = |it: &CatalogEntry| Some(&*it.shape) == needed.shape() && it.name != entry.name;
        format!(
            "`{name}` is a `{}` in {}, but the model needs a `{needed}`{}",
            Type::tensor(&entry.shape, entry.dtype),
            self.file,
            lead("; the nearest names of that shape are ", self.near(name, suits))
        )
    }

    /// The message for a weight that the checkpoint lacks, which ends in `way_out`.
    pub(crate) fn lacks(&self, name: &str, way_out: &str) -> String {
        let near = lead("; the nearest names are ", self.near(name, |_| true));
        format!("{} has no `{name}`{near}{way_out}", self.file)
    }

    /// The names most like `name` among the entries that `suits`, as the end of a message.
    pub(crate) fn near(&self, name: &str, suits: impl Fn(&CatalogEntry) -> bool) -> String {
        const SHOWN: usize = 3;
        let score = |it: &CatalogEntry| strsim::normalized_levenshtein(name, &it.name);
        let mut near: Vec<_> =
            self.entries.iter().filter(|it| suits(it)).map(|it| (score(it), it)).collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        let names: Vec<_> = near.iter().take(SHOWN).map(|(_, it)| it.name.as_str()).collect();
        if names.is_empty() { String::new() } else { format!("`{}`", names.join("`, `")) }
    }
}
