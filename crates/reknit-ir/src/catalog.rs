//! What a checkpoint holds, without its values: all that lowering needs to bind a weight by name.

use reknit_tensor::{DType, Dims};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

#[derive(Debug, PartialEq, Eq)]
pub struct Catalog {
    /// The checkpoint's name in messages.
    pub file: String,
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
}

/// The steps of `a.b`, `a/b` or `a['b']`, as each framework spells them.
pub(crate) fn steps(name: &str) -> impl Iterator<Item = &str> {
    name.split(['.', '/', '[', ']', '\'']).filter(|step| !step.is_empty())
}

fn path(name: &str) -> String {
    steps(name).collect::<Vec<_>>().join(".")
}

impl Catalog {
    pub fn new(file: String, entries: Vec<CatalogEntry>) -> Catalog {
        let mut by_path = FxHashMap::default();
        for (index, entry) in entries.iter().enumerate() {
            by_path.entry(path(&entry.name)).and_modify(|it| *it = None).or_insert(Some(index));
        }
        let by_name = entries.iter().map(|it| it.name.clone()).zip(0..).collect();
        Catalog { file, entries, by_name, by_path }
    }

    pub fn entries(&self) -> &[CatalogEntry] {
        &self.entries
    }

    /// The entry of this name, or else the only one of the same path.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied().or_else(|| *self.by_path.get(&path(name))?)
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
