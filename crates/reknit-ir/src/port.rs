//! What the Python package says of an input or an output, and how a header holds it.

use smol_str::SmolStr;

use crate::{Attr, Attrs, Header};

/// Marks an argument or a result that is to have its channels on the last axis.
pub const CHANNELS_LAST: &str = "reknit.channels_last";

/// Marks the entries of a language model. Of a token that its mask hides wholly, no result is ever read.
pub const DECODER: &str = "reknit.decoder";

/// Marks the entry of a language model that is run on the samples in place of all others, and is not written.
/// For each token of a text, it gives the log-probability of the next one, and the likeliest next one.
pub const PROBE: &str = "reknit.probe";

/// Lists a name for each axis of an argument. Axes with the same name, unless it is empty, have the same size.
pub const SIZE_NAMES: &str = "reknit.size_names";

/// Marks a probe whose samples only stand in for the user's texts. They tell which channels of the model are
/// great on any text, and nothing finer.
pub const STAND_IN: &str = "reknit.stand_in";

pub fn is_probe(header: &Header) -> bool {
    header.attrs.get(PROBE).is_some()
}

/// The attributes of an argument or a result with this name in the signature.
pub fn attrs(name: &str, has_channels_last: bool) -> Attrs {
    let path = Attr::Array([Attr::Str(name.into())].into());
    let attrs = Attrs::default().with("tf_saved_model.index_path", path);
    if has_channels_last { attrs.with(CHANNELS_LAST, Attr::Unit) } else { attrs }
}

/// The name of the function for the signature with this key.
pub fn function_name(key: &str) -> SmolStr {
    SmolStr::new(if key == "serving_default" { "main" } else { key })
}

/// Makes `key` that of the function's signature, whatever other functions there are.
pub fn set_key(header: &mut Header, key: &str) {
    let keys = Attr::Array([Attr::Str(key.into())].into());
    header.attrs = header.attrs.with("tf_saved_model.exported_names", keys);
}
