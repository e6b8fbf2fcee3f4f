//! The names of the tensors of one function, no two of which may be equal.

use std::{borrow::Cow, fmt::Write};

use rustc_hash::{FxBuildHasher, FxHashMap};

/// All the ops of a layer ask for its name, and get `name`, `name_1`, `name_2` and so on. Only the
/// count is stored, and not each of those.
pub(super) struct Names<'a> {
    /// For each name that was asked for, the last number that was put after it.
    numbers: FxHashMap<Cow<'a, str>, usize>,
}

impl<'a> Names<'a> {
    pub(super) fn with_capacity(capacity: usize) -> Names<'a> {
        Names { numbers: FxHashMap::with_capacity_and_hasher(capacity, FxBuildHasher) }
    }

    /// Keeps a name from being given. All are reserved before the first is given.
    pub(super) fn reserve(&mut self, name: &'a str) {
        self.numbers.insert(name.into(), 0);
    }

    /// `name`, with a number after it if it is taken.
    pub(super) fn unique(&mut self, mut name: Cow<'a, str>) -> Cow<'a, str> {
        if !self.numbers.contains_key(&name) {
            let is_taken = self.was_numbered(&name);
            self.numbers.insert(name.clone(), 0);
            if !is_taken {
                return name;
            }
        }
        while let Some(number) = self.numbers.get_mut(&name) {
            *number += 1;
            let mut numbered = String::with_capacity(name.len() + 8);
            numbered.push_str(&name);
            write!(numbered, "_{number}").expect("a string takes any text");
            name = numbered.into();
        }
        name
    }

    /// Whether `name` was given as another name with a number.
    fn was_numbered(&self, name: &str) -> bool {
        let stem = name.trim_end_matches(|it: char| it.is_ascii_digit());
        let digits = &name[stem.len()..];
        let (Some(stem), Ok(number)) = (stem.strip_suffix('_'), digits.parse::<usize>()) else {
            return false;
        };
        !digits.starts_with('0') && self.numbers.get(stem).is_some_and(|&last| number <= last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_taken_gets_a_number() {
        let mut names = Names::with_capacity(0);
        names.reserve("b_1");
        let wishes = ["a", "a", "a_1", "a_2", "a", "a_01", "a_0", "b", "b", "b", "a_1_1"];
        let given = wishes.map(|wish| names.unique(wish.into())).join(" ");
        assert_eq!(given, "a a_1 a_1_1 a_2 a_2_1 a_01 a_0 b b_1_1 b_2 a_1_1_1");
    }
}
