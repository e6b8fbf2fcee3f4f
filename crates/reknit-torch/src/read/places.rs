//! Where each node is in the user's program: its layer, and its lines.

use reknit_ir::{Frame, LocationId, Locations, SmolStr};
use rustc_hash::FxHashMap;

use super::schema::Metadata;

#[derive(Default)]
pub(super) struct Places {
    /// Many nodes come from the same line of the same layer.
    known: FxHashMap<Metadata, LocationId>,
}

impl Places {
    /// The location of a node. One that lies in no layer goes by its own name.
    pub(super) fn locate(
        &mut self,
        locations: &mut Locations,
        metadata: &Metadata,
        node: &str,
    ) -> LocationId {
        if let Some(&known) = self.known.get(metadata) {
            return known;
        }
        let modules: Vec<_> = metadata.nn_module_stack.split(';').filter_map(module).collect();
        let path = modules.last().map_or("", |module| module.path);
        let names =
            vec![if path.is_empty() { node.into() } else { path.into() }, class_path(&modules)];
        let location = locations.add_layer(names, Frame::of_traceback(&metadata.stack_trace));
        if !path.is_empty() {
            self.known.insert(metadata.clone(), location);
        }
        location
    }
}

/// A module whose `forward` was running.
struct Module<'a> {
    /// As in `state_dict()`. That of the model itself is empty.
    path: &'a str,
    class: &'a str,
}

/// Reads `key,path,class`.
fn module(text: &str) -> Option<Module<'_>> {
    let (rest, class) = text.rsplit_once(',')?;
    Some(Module { path: rest.rsplit_once(',')?.1, class })
}

/// The layer's name as litert-torch spells it, such as `Sequential/Conv2d_0`, which recipes may use too.
fn class_path(modules: &[Module<'_>]) -> SmolStr {
    let level = |Module { path, class }: &Module<'_>| match path.rsplit('.').next() {
        Some(last) if !last.is_empty() => format!("{class}_{last}"),
        _ => (*class).to_owned(),
    };
    (modules.iter().map(level).collect::<Vec<_>>().join("/") + ";").into()
}
