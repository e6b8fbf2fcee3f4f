//! The `loc(…)` of ops: where in the user's own program each came from.

use smol_str::SmolStr;

/// An index into [`Locations`]. The default is the unknown location.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LocationId(u32);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Location {
    Unknown,
    File(Frame),
    Named(SmolStr, LocationId),
    /// The parts of a call site, callee first, or of a fused location.
    Group(Box<[LocationId]>),
}

/// A line of the user's program.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub file: SmolStr,
    pub line: u32,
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

    pub(crate) fn set(&mut self, id: LocationId, location: Location) {
        self.0[id.0 as usize] = location;
    }

    /// The user's lines, innermost first.
    pub fn frames(&self, id: LocationId) -> impl Iterator<Item = &Frame> {
        self.parts(id).filter_map(|location| match location {
            Location::File(frame) => Some(frame),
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

    fn parts(&self, id: LocationId) -> impl Iterator<Item = &Location> {
        // Aliases can share parts without bound, or even form a cycle.
        const MAX_PARTS: usize = 1000;
        let mut pending = smallvec::SmallVec::<[LocationId; 8]>::from_elem(id, 1);
        let parts = std::iter::from_fn(move || {
            let location = &self.0[pending.pop()?.0 as usize];
            match location {
                Location::Unknown | Location::File(_) => {}
                Location::Named(_, inner) => pending.push(*inner),
                Location::Group(parts) => pending.extend(parts.iter().rev().copied()),
            }
            Some(location)
        });
        parts.take(MAX_PARTS)
    }
}
