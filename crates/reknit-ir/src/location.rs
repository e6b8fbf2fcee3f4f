//! The `loc(…)` of ops: where in the user's own program each came from.

use smol_str::SmolStr;

use crate::quoted;

/// Aliases can share parts without bound, or even form a cycle.
const MAX_PARTS: usize = 1000;

/// Gives what is to be printed in the place of a location's text.
pub type Aliaser<'a> = &'a mut dyn FnMut(String) -> String;

/// An index into [`Locations`]. The default is the unknown location.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LocationId(u32);

impl LocationId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Location {
    Unknown,
    /// A line, and a column in it.
    File(Frame, u32),
    Named(SmolStr, LocationId),
    /// The callee, and the caller.
    Call([LocationId; 2]),
    Fused(Box<[LocationId]>),
}

/// A line of the user's program.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub file: SmolStr,
    pub line: u32,
}

/// The names of the folders into which packages are installed.
pub const LIBRARY_FOLDERS: &[&str] = &["site-packages", "dist-packages", "node_modules"];

impl Frame {
    /// The lines of a traceback of Python's, each of which is like `File "net.py", line 7, in forward`.
    pub fn of_traceback(text: &str) -> Vec<Frame> {
        let frame = |line: &str| {
            let (file, rest) =
                line.trim_start().strip_prefix("File \"")?.rsplit_once("\", line ")?;
            Some(Frame { file: file.into(), line: rest.split(',').next()?.parse().ok()? })
        };
        text.lines().filter_map(frame).collect()
    }

    /// Those of `frames` that lie in no installed package, or all of them if every one does.
    pub fn own(frames: &[Frame]) -> impl Iterator<Item = &Frame> {
        let is_own =
            |frame: &Frame| !frame.file.split(['/', '\\']).any(|it| LIBRARY_FOLDERS.contains(&it));
        let has_own = frames.iter().any(is_own);
        frames.iter().filter(move |frame| !has_own || is_own(frame))
    }
}

impl std::fmt::Display for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Locations(Vec<Location>);

impl Default for Locations {
    fn default() -> Locations {
        Locations(vec![Location::Unknown])
    }
}

impl Locations {
    pub(crate) fn add(&mut self, location: Location) -> LocationId {
        self.0.push(location);
        LocationId(self.0.len() as u32 - 1)
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    /// The first `count` of them, which must not refer to the others.
    pub(crate) fn first(&self, count: usize) -> Locations {
        Locations(self.0[..count].to_vec())
    }

    pub fn add_name(&mut self, name: SmolStr) -> LocationId {
        self.add(Location::Named(name, LocationId::default()))
    }

    /// The location of an op in a layer that has these names, best first, and that was reached
    /// through these lines, outermost first.
    pub fn add_layer(&mut self, names: Vec<SmolStr>, frames: Vec<Frame>) -> LocationId {
        let mut location = LocationId::default();
        for (depth, frame) in frames.into_iter().enumerate() {
            let line = self.add(Location::File(frame, 0));
            location = if depth == 0 { line } else { self.add(Location::Call([line, location])) };
        }
        names.into_iter().rev().fold(location, |inner, name| self.add(Location::Named(name, inner)))
    }

    pub(crate) fn set(&mut self, id: LocationId, location: Location) {
        self.0[id.index()] = location;
    }

    /// The user's lines, innermost first.
    pub fn frames(&self, id: LocationId) -> impl Iterator<Item = &Frame> {
        self.parts(id).filter_map(|location| match location {
            Location::File(frame, _) => Some(frame),
            _ => None,
        })
    }

    /// Each file that any location names, once.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let mut seen = rustc_hash::FxHashSet::default();
        self.0.iter().filter_map(move |location| match location {
            Location::File(Frame { file, .. }, _) => seen.insert(file).then_some(file.as_str()),
            _ => None,
        })
    }

    /// The first name that says something, which frameworks take from the layer.
    pub fn name(&self, id: LocationId) -> Option<&str> {
        self.parts(id).find_map(|location| match location {
            // TensorFlow's convention puts the op's type first, and ends it with a colon.
            Location::Named(name, _) if !name.ends_with(':') => {
                Some(name.trim_end_matches(';')).filter(|name| !name.is_empty())
            }
            _ => None,
        })
    }

    /// The name that spells out the class of each of PyTorch's modules, such as `Net/Linear_head`. It ends
    /// with a semicolon, as litert-torch writes it.
    pub fn class_path(&self, id: LocationId) -> Option<&str> {
        self.parts(id).find_map(|location| match location {
            Location::Named(name, _) => name.strip_suffix(';'),
            _ => None,
        })
    }

    /// What stands within `loc(…)`, unless the op had none. `alias` may give a shorter text for a
    /// call stack, which many ops have in common.
    pub fn spell(&self, id: LocationId, alias: Aliaser<'_>) -> Option<String> {
        (id != LocationId::default()).then(|| self.spell_within(id, alias, &mut { MAX_PARTS }))
    }

    fn spell_within(&self, id: LocationId, alias: Aliaser<'_>, budget: &mut usize) -> String {
        *budget = budget.saturating_sub(1);
        let location = if *budget == 0 { &Location::Unknown } else { &self.0[id.index()] };
        let mut spell = |part: &LocationId| self.spell_within(*part, alias, budget);
        match location {
            Location::Unknown => "unknown".to_owned(),
            Location::File(Frame { file, line }, column) => {
                format!("{}:{line}:{column}", quoted(file))
            }
            Location::Named(name, inner) if *inner == LocationId::default() => quoted(name),
            Location::Named(name, inner) => format!("{}({})", quoted(name), spell(inner)),
            Location::Call([callee, caller]) => {
                let stack = format!("callsite({} at {})", spell(callee), spell(caller));
                alias(stack)
            }
            Location::Fused(parts) => match &parts[..] {
                [part] => spell(part),
                _ => format!("fused[{}]", parts.iter().map(spell).collect::<Vec<_>>().join(", ")),
            },
        }
    }

    fn parts(&self, id: LocationId) -> impl Iterator<Item = &Location> {
        let mut pending = smallvec::SmallVec::<[LocationId; 8]>::from_elem(id, 1);
        let parts = std::iter::from_fn(move || {
            let location = &self.0[pending.pop()?.index()];
            match location {
                Location::Unknown | Location::File(..) => {}
                Location::Named(_, inner) => pending.push(*inner),
                Location::Call(parts) => pending.extend(parts.iter().rev().copied()),
                Location::Fused(parts) => pending.extend(parts.iter().rev().copied()),
            }
            Some(location)
        });
        parts.take(MAX_PARTS)
    }
}
