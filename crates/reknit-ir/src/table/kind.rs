//! The identity of an op, and the way from a name to its row.

use std::{
    hash::{Hash, Hasher},
    sync::{LazyLock, Mutex},
};

use rustc_hash::FxHashMap;

use crate::{OpInfo, Traits, aten, dialects, mhlo, onnx};

/// Which op something is: a pointer to its row.
#[derive(Clone, Copy)]
pub struct OpKind(pub(crate) &'static OpInfo);

type Registry = FxHashMap<&'static str, OpKind>;

impl OpKind {
    /// Every op in the tables.
    pub fn all() -> impl Iterator<Item = OpKind> {
        dialects::all()
    }

    /// The op of this name, if the tables have one.
    pub fn known(name: &str) -> Option<OpKind> {
        static KNOWN: LazyLock<Registry> = LazyLock::new(|| {
            let in_mhlo = |kind| Some((&*String::from(mhlo::name(kind)?).leak(), kind));
            OpKind::all().map(|it| (it.name, it)).chain(OpKind::all().filter_map(in_mhlo)).collect()
        });
        KNOWN.get(name).copied()
    }

    /// An op outside the tables gets a row that lasts as long as the process. It says nothing, unless
    /// the op is one of PyTorch's or of ONNX's.
    pub fn named(name: &str) -> OpKind {
        static UNKNOWN: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
        OpKind::known(name).unwrap_or_else(|| {
            let mut unknown = UNKNOWN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            unknown.get(name).copied().unwrap_or_else(|| {
                let name = &*name.to_owned().leak();
                let row = match name {
                    _ if name.starts_with(aten::PREFIX) => aten::OPEN_ROW,
                    _ if name.starts_with(onnx::PREFIX) => onnx::OPEN_ROW,
                    _ => OpInfo::UNKNOWN,
                };
                let kind = OpKind(Box::leak(Box::new(OpInfo { name, ..row })));
                unknown.insert(name, kind);
                kind
            })
        })
    }

    pub fn is(self, traits: Traits) -> bool {
        self.traits.contains(traits)
    }

    pub fn dialect(self) -> &'static str {
        self.0.name.split('.').next().unwrap_or_default()
    }

    pub fn has_attr(self, name: &str) -> bool {
        self.attrs.iter().any(|attr| attr.name == name)
    }
}

impl std::ops::Deref for OpKind {
    type Target = OpInfo;

    fn deref(&self) -> &OpInfo {
        self.0
    }
}

impl PartialEq for OpKind {
    fn eq(&self, other: &OpKind) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for OpKind {}

impl Hash for OpKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl std::fmt::Display for OpKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl std::fmt::Debug for OpKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
