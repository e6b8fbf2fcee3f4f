//! The names by which a program calls an entry.

use reknit_ir::{Attr, Attrs, Header, Type};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Signature {
    pub key: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

impl Signature {
    /// `is_lone` says whether the function is the model's only entry.
    pub fn new(header: &Header, is_lone: bool) -> Signature {
        let exported = header.attrs.get("tf_saved_model.exported_names").and_then(Attr::as_array);
        let key = exported.and_then(|names| names.first()?.as_str());
        Signature {
            key: key.unwrap_or(if is_lone { "serving_default" } else { &header.name }).to_owned(),
            inputs: names(header, &header.arguments, "input"),
            outputs: names(header, &header.results, "output"),
        }
    }
}

/// The best names that tell all of `values` apart.
fn names(header: &Header, values: &[(Type, Attrs)], role: &str) -> Vec<String> {
    let from_paths = || values.iter().map(|(_, attrs)| index_path(attrs)).collect();
    let from_entry = || {
        let list = header.attrs.get("tf.entry_function")?.as_dict()?.get(&format!("{role}s"))?;
        Some(list.as_str()?.split(',').map(|name| name.trim().to_owned()).collect())
    };
    let are_distinct = |names: &Vec<String>| {
        let distinct: rustc_hash::FxHashSet<_> =
            names.iter().filter(|name| !name.is_empty()).collect();
        distinct.len() == values.len() && names.len() == values.len()
    };
    let given = [from_paths(), from_entry()].into_iter().flatten().find(are_distinct);
    given.unwrap_or_else(|| (0..values.len()).map(|index| format!("{role}_{index}")).collect())
}

fn index_path(attrs: &Attrs) -> Option<String> {
    let part =
        |part: &Attr| part.as_str().map(str::to_owned).or_else(|| Some(part.to_int()?.to_string()));
    let parts: Vec<String> = attrs
        .get("tf_saved_model.index_path")?
        .as_array()?
        .iter()
        .map(part)
        .collect::<Option<_>>()?;
    Some(parts.join("."))
}
