//! The options of passes: what a pass declares, and what a pipeline sets.

use reknit_ir::SmolStr;

/// An option that a pass takes, as in `-pass="name=value"`.
#[derive(Debug)]
pub struct PassOption {
    pub name: &'static str,
    /// What `build` uses. If it is a truth value or an integer, every value must be one.
    pub default: &'static str,
    pub summary: &'static str,
}

impl PassOption {
    /// One that is off unless it is named.
    pub const fn flag(name: &'static str, summary: &'static str) -> PassOption {
        PassOption { name, default: "false", summary }
    }
}

/// The options that are set for one run of a pass.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Options(Vec<(&'static str, SmolStr)>);

impl Options {
    pub const DEFAULTS: &Options = &Options(Vec::new());

    /// Sets an option, or tells what its value must be.
    pub fn set(&mut self, option: &PassOption, value: Option<&str>) -> Result<(), &'static str> {
        let value = match (option.default, value) {
            ("true" | "false", None | Some("true" | "True" | "TRUE" | "1")) => "true",
            ("true" | "false", Some("false" | "False" | "FALSE" | "0")) => "false",
            ("true" | "false", _) => return Err("`true` or `false`"),
            (default, value) if default.parse::<i64>().is_ok() => {
                value.filter(|it| it.parse::<i64>().is_ok()).ok_or("an integer")?
            }
            (_, value) => value.unwrap_or_default(),
        };
        self.0.push((option.name, value.into()));
        Ok(())
    }

    pub fn text(&self, option: &PassOption) -> &str {
        let last = self.0.iter().rfind(|(name, _)| *name == option.name);
        last.map_or(option.default, |(_, value)| value)
    }

    pub fn flag(&self, option: &PassOption) -> bool {
        self.text(option) == "true"
    }

    pub fn int(&self, option: &PassOption) -> i64 {
        self.text(option).parse().unwrap_or_default()
    }
}

/// "; did you mean …?", if one of `known` is near `name`.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let scored = known.map(|it| (strsim::normalized_damerau_levenshtein(name, it), it));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((0.6.., nearest)) => format!("; did you mean `{nearest}`?"),
        _ => String::new(),
    }
}
