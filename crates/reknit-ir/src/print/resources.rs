//! Constants that came as a `dense_resource` go out as one, with their data after the module.

use std::{
    fmt::{self, Write},
    hash::BuildHasher,
};

use reknit_tensor::{Digest, Tensor};
use rustc_hash::FxBuildHasher;
use smol_str::{SmolStr, format_smolstr};

use super::{Printer, quoted};
use crate::{Attr, Constant, Deferred, Op, OpId, Source, func};

/// The data starts with its alignment, 64.
const HEADER: &str = "0x40000000";

impl Printer<'_> {
    /// A constant op as it is printed, if its value is a resource.
    pub(super) fn with_resource(&mut self, op: &Op) -> Option<Op> {
        let constant = op.constant()?;
        let is_shown = self.printing.elide_above.is_none_or(|limit| constant.count() <= limit);
        let is_kept =
            self.printing.folded_resources || !matches!(constant.source(), Source::Recipe(_));
        if !(is_shown && is_kept && self.comes_from_resource(constant)) {
            return None;
        }
        let (stored, deferred) = Deferred::of(constant);
        let takes_notes = op.kind == func::Constant::KIND && !self.printing.generic;
        let source = self.resolver.resource_name(stored).zip(self.resolver.value(stored));
        let mut op = op.clone();
        let (name, data) = match source {
            // Folding a splat costs nothing, so nothing is put off.
            Some((name, data)) if deferred.is_empty() || takes_notes && !data.is_splat() => {
                deferred.note_on(&mut op);
                (name, data)
            }
            _ => {
                let data = self.resolver.value(constant)?;
                (folded_name(constant, &data)?, data)
            }
        };
        let is_bare = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_$.".contains(c));
        let name = if is_bare { name } else { quoted(&name).into() };
        let value = format_smolstr!("dense_resource<{name}> : {}", constant.ty());
        self.resources.entry(name).or_insert(data);
        op.attrs = op.attrs.with("value", Attr::Opaque(value));
        Some(op)
    }

    fn comes_from_resource(&self, constant: &Constant) -> bool {
        match constant.source() {
            Source::Recipe(recipe) => recipe.operands.iter().any(|it| self.comes_from_resource(it)),
            _ => self.resolver.resource_name(constant).is_some(),
        }
    }

    pub(super) fn resource_data(&mut self) -> fmt::Result {
        if self.resources.is_empty() {
            return Ok(());
        }
        self.write_str("\n{-#\n  dialect_resources: {\n    builtin: {")?;
        for (at, (name, data)) in std::mem::take(&mut self.resources).into_iter().enumerate() {
            let digits = const_hex::encode_upper(data.expanded().stored_bytes());
            let comma = if at == 0 { "" } else { "," };
            write!(self, "{comma}\n      {name}: \"{HEADER}{digits}\"")?;
        }
        self.write_str("\n    }\n  }\n#-}\n")
    }
}

/// The last op of the fold, a hash that keeps it apart from other resources, and its type.
fn folded_name(constant: &Constant, data: &Tensor) -> Option<SmolStr> {
    let Source::Recipe(recipe) = constant.source() else { return None };
    let (_, op) = recipe.body[OpId::new(0)].kind.name.split_once('.')?;
    let hash = FxBuildHasher.hash_one(Digest::of(data));
    Some(format_smolstr!("{op}_{hash:016x}_{}", data.dtype()))
}
