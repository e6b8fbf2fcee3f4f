//! The options of passes: what a pass declares, and what a pipeline sets.

use reknit_ir::{Op, SmolStr, Type};

/// An option that a pass takes, as in `-pass="name=value"`.
#[derive(Debug)]
pub struct PassOption {
    pub name: &'static str,
    /// What `build` uses. If it is a truth value or an integer, every value must be one.
    pub default: &'static str,
    pub summary: &'static str,
}

impl PassOption {
    /// An option that is off unless it is named.
    pub const fn flag(name: &'static str, summary: &'static str) -> PassOption {
        PassOption { name, default: "false", summary }
    }
}

/// Tells whether an op on constants, whose result has this type, may fold.
pub type FoldFilter = fn(&Op, &Type) -> bool;

/// The options that are set for one run of a pass.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[allow(unpredictable_function_pointer_comparisons, reason = "at worst, a pass runs again")]
pub struct Options {
    values: Vec<(&'static str, SmolStr)>,
    fold_filter: Option<FoldFilter>,
}

impl Options {
    pub const DEFAULTS: &Options = &Options { values: Vec::new(), fold_filter: None };

    /// The defaults, but the pass folds only what `filter` accepts, or a rule insists on.
    pub fn folding_only(filter: FoldFilter) -> Options {
        Options { values: Vec::new(), fold_filter: Some(filter) }
    }

    pub(crate) fn may_fold(&self, op: &Op, ty: &Type) -> bool {
        self.fold_filter.is_none_or(|filter| filter(op, ty))
    }

    /// Sets an option, or tells what its value must be.
    pub fn set(&mut self, option: &PassOption, value: Option<&str>) -> Result<(), &'static str> {
        let value = match (option.default, value) {
            ("true" | "false", None | Some("true" | "True" | "TRUE" | "1")) => "true",
            ("true" | "false", Some("false" | "False" | "FALSE" | "0")) => "false",
            ("true" | "false", _) => return Err("`true` or `false`"),
            (default, value) if default.parse::<i64>().is_ok() => {
                value.filter(|it| it.parse::<i64>().is_ok()).ok_or("an integer")?
            }
            (_, value) => value.unwrap_or(""),
        };
        self.values.push((option.name, value.into()));
        Ok(())
    }

    pub fn text(&self, option: &PassOption) -> &str {
        let last = self.values.iter().rfind(|(name, _)| *name == option.name);
        last.map_or(option.default, |(_, value)| value)
    }

    pub fn flag(&self, option: &PassOption) -> bool {
        self.text(option) == "true"
    }

    pub fn int(&self, option: &PassOption) -> i64 {
        self.text(option).parse().expect("`set` takes only integers for this option")
    }
}

/// "; did you mean …?", if one of `known` is near `name`.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let scored = known.map(|it| (strsim::normalized_damerau_levenshtein(name, it), it));
    match scored.max_by(|(a, _), (b, _)| a.total_cmp(b)) {
        Some((0.6.., nearest)) => format!("; did you mean `{nearest}`?"),
        _ => String::new(),
    }
}
