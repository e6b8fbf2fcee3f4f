//! Where each op is: its line in the listing, and its layer and lines in the user's program.

use std::fmt::Write;

use reknit_ir::{Frame, LocationId, Locations, OpSource, SmolStr};
use reknit_syntax::{TextRange, TextSize};
use rustc_hash::FxHashMap;

use super::schema::Metadata;

#[derive(Default)]
pub(super) struct Places {
    listing: String,
    locations: Locations,
    /// Many nodes come from the same line of the same layer.
    known: FxHashMap<Metadata, LocationId>,
}

impl Places {
    /// Adds the line `name = subject detail` to the listing, and gives the range of `subject` in it.
    pub(super) fn list(&mut self, name: &str, subject: &str, detail: &str) -> TextRange {
        _ = write!(self.listing, "{} = ", name.escape_debug());
        let start = TextSize::of(&self.listing);
        _ = write!(self.listing, "{}", subject.escape_debug());
        let range = TextRange::new(start, TextSize::of(&self.listing));
        _ = writeln!(self.listing, "{}", detail.escape_debug());
        range
    }

    /// The place of what has a name and no line, such as a weight.
    pub(super) fn of_named(&mut self, name: &str, subject: &str) -> OpSource {
        OpSource {
            range: self.list(name, subject, ""),
            location: self.locations.add_name(name.into()),
        }
    }

    /// The location of a node. One that lies in no layer goes by its own name.
    pub(super) fn locate(&mut self, metadata: &Metadata, node: &str) -> LocationId {
        if let Some(&known) = self.known.get(metadata) {
            return known;
        }
        let modules: Vec<_> = metadata.nn_module_stack.split(';').filter_map(module).collect();
        let path = modules.last().map_or("", |module| module.path);
        let names =
            vec![if path.is_empty() { node.into() } else { path.into() }, class_path(&modules)];
        let frames = metadata.stack_trace.lines().filter_map(frame).collect();
        let location = self.locations.add_layer(names, frames);
        if !path.is_empty() {
            self.known.insert(metadata.clone(), location);
        }
        location
    }

    pub(super) fn finish(self) -> (String, Locations) {
        (self.listing, self.locations)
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

/// Reads `File "net.py", line 7, in forward`.
fn frame(line: &str) -> Option<Frame> {
    let (file, rest) = line.trim_start().strip_prefix("File \"")?.rsplit_once("\", line ")?;
    Some(Frame { file: file.into(), line: rest.split(',').next()?.parse().ok()? })
}
