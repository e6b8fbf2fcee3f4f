//! A file's description, metadata and trailer as attributes of its module.
//!
//! They are how a model keeps its labels and its notes on inputs while it is MLIR text. The first two
//! are spelt as in LiteRT's converter.

use reknit_ir::{Attr, Attrs, SmolStr};
use reknit_tensor::{Bytes, Error, Result, ensure};

use crate::{Envelope, trailer::Trailer};

const DESCRIPTION: &str = "tfl.description";
const NAMED: &str = "tfl.metadata";
/// The entries of the schema's older list, which have no names.
const UNNAMED: &str = "reknit.metadata_buffers";
const TRAILER: &str = "reknit.trailer";

/// The description of a file whose input had none.
pub(crate) const OWN_DESCRIPTION: &str = "reknit";
/// The entry that follows from the versions of the ops, which text does not hold.
const LEAST_RUNTIME: &str = "min_runtime_version";

/// Metadata that refers to tensors or ops by their indices, which a build changes.
const INDEXED: &[&str] = &[
    "OfflineMemoryAllocation",
    "COMPRESSION_METADATA",
    "model_control_dependencies",
    "debug_metadata",
];

/// Fails if the entry of this name would be wrong after a build.
pub(crate) fn refuse_indexed(name: &str) -> Result<()> {
    ensure!(
        !INDEXED.contains(&name),
        "its metadata `{name}` refers to tensors or ops by their numbers, which would change: \
         add it after the build"
    );
    Ok(())
}

impl Envelope {
    /// The attributes with which the module of this file is printed.
    pub fn to_module_attrs(&self) -> Attrs {
        let (mut named, mut unnamed) = (Vec::<(SmolStr, Attr)>::new(), Vec::new());
        for (name, bytes) in &self.metadata {
            match name {
                None => unnamed.push(Attr::string(bytes)),
                Some(name) if name == LEAST_RUNTIME => {}
                Some(name) => {
                    // Of two entries with one name, the interpreter keeps the last.
                    named.retain(|(earlier, _)| earlier != name);
                    named.push((name.clone(), Attr::string(bytes)));
                }
            }
        }
        let mut attrs = Attrs::default();
        if let Some(description) = &self.description
            && !["", OWN_DESCRIPTION].contains(&description.as_str())
        {
            attrs = attrs.with(DESCRIPTION, Attr::Str(description.clone()));
        }
        if !named.is_empty() {
            attrs = attrs.with(NAMED, Attr::Dict(named.into_iter().collect()));
        }
        if !unnamed.is_empty() {
            attrs = attrs.with(UNNAMED, Attr::Array(unnamed.into()));
        }
        if let Some(trailer) = &self.trailer {
            attrs = attrs.with(TRAILER, Attr::string(&trailer.moved_to(0)));
        }
        attrs
    }

    /// The envelope of a model from text, whose module has these attributes.
    pub fn from_module_attrs(attrs: &Attrs) -> Result<Envelope> {
        let misfit = |key: &str, kind: &str| Error(format!("its `{key}` is not {kind}"));
        let bytes_of = |attr: &Attr| attr.as_bytes().map(Bytes::copy_from_slice);
        let mut envelope = Envelope::default();
        if let Some(description) = attrs.get(DESCRIPTION) {
            let text = description.as_str().ok_or_else(|| misfit(DESCRIPTION, "text"))?;
            envelope.description = Some(text.into());
        }
        if let Some(named) = attrs.get(NAMED) {
            let fault = || misfit(NAMED, "a dictionary of strings");
            for (name, value) in named.as_dict().ok_or_else(fault)?.iter() {
                refuse_indexed(name)?;
                if name != LEAST_RUNTIME {
                    envelope
                        .metadata
                        .push((Some(name.clone()), bytes_of(value).ok_or_else(fault)?));
                }
            }
        }
        if let Some(unnamed) = attrs.get(UNNAMED) {
            let fault = || misfit(UNNAMED, "a list of strings");
            for value in unnamed.as_array().ok_or_else(fault)? {
                envelope.metadata.push((None, bytes_of(value).ok_or_else(fault)?));
            }
        }
        if let Some(trailer) = attrs.get(TRAILER) {
            let bytes = bytes_of(trailer).ok_or_else(|| misfit(TRAILER, "a string"))?;
            envelope.trailer = Trailer::find(&bytes, 0)?;
        }
        Ok(envelope)
    }
}
