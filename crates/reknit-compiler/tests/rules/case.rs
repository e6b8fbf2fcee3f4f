//! Reads the cases of `fixtures/rules`, and their directives.

use std::{path::Path, sync::LazyLock};

use reknit_compiler::Precision;
use reknit_rewrite::PassList;
use reknit_tensor::DType;

use crate::{Result, fixtures, rule_names, shorthand, workspace};

const SEPARATOR: &str = "// -----\n";

pub(crate) struct Case {
    /// Its file and line, and its first comment.
    pub(crate) name: String,
    /// Plain MLIR, in which every line has the number that it has in the file.
    pub(crate) text: String,
    /// What runs in the place of `build`'s passes.
    pub(crate) passes: Option<PassList>,
    /// A precision, and the type of the inputs and outputs if they are to be integers.
    pub(crate) quantization: Option<(Precision, Option<DType>)>,
    /// The text of a file for `--definitions`.
    pub(crate) definitions: Option<String>,
    /// The function that tells the right results, for a source that cannot be evaluated.
    pub(crate) reference: Option<String>,
    pub(crate) runners: Runners,
    pub(crate) expectations: Vec<Expectation>,
    /// Part of the message with which the build must be refused.
    pub(crate) error: Option<String>,
    /// The least and the greatest input.
    pub(crate) inputs: (f64, f64),
    /// How far a float may be off, if not by the usual share of its output's range.
    pub(crate) tolerance: Option<f64>,
}

/// What has kernels for the ops of a case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runners {
    Both,
    Evaluator,
    Neither,
}

pub(crate) enum Expectation {
    Fires(String),
    /// A rule, and part of its reason.
    Blocked(String, String),
    Quiet(String),
    Ops(String),
    /// Pieces of the final IR, in order.
    Prints(Vec<String>),
    Lacks(String),
}

impl Case {
    pub(crate) fn all() -> &'static [Case] {
        static ALL: LazyLock<Vec<Case>> = LazyLock::new(|| {
            fixtures("rules").iter().flat_map(|path| Case::in_file(path)).collect()
        });
        &ALL
    }

    fn in_file(path: &Path) -> Vec<Case> {
        let file = std::fs::read_to_string(path).unwrap().replace('\r', "");
        let mut parts = file.split(SEPARATOR);
        let mut before = parts.next().unwrap().to_owned();
        let read = |part: &str| {
            before.push('\n');
            let (file, line) = (path.file_name().unwrap().display(), before.lines().count() + 1);
            let title = part.lines().next().unwrap_or_default().trim_start_matches("// ");
            let mut case =
                Case::new(format!("fixtures/rules/{file}:{line}: {title}"), &before, part);
            before.push_str(&"\n".repeat(part.lines().count()));
            let comments = part.lines().filter_map(|line| line.trim().strip_prefix("// "));
            // Prose starts with a capital, so a misspelt directive is not taken for it.
            let directives = comments
                .filter_map(|comment| comment.split_once(':'))
                .filter(|(key, _)| key.bytes().all(|it| it.is_ascii_lowercase()));
            for (key, value) in directives {
                case.direct(key, value.trim()).unwrap_or_else(|it| panic!("{}: {it}", case.name));
            }
            assert!(case.error.is_some() || !case.expectations.is_empty(), "{}", case.name);
            case
        };
        parts.map(read).collect()
    }

    pub(crate) fn new(name: String, prelude: &str, text: &str) -> Case {
        Case {
            name,
            text: shorthand::expand(&format!("{prelude}{text}")),
            passes: None,
            quantization: None,
            definitions: None,
            reference: None,
            runners: Runners::Both,
            expectations: Vec::new(),
            error: None,
            inputs: (-4.0, 4.0),
            tolerance: None,
        }
    }

    /// It stays the same when the cases before it change.
    pub(crate) fn title(&self) -> &str {
        self.name.split_once(": ").map_or("", |it| it.1)
    }

    /// The stem of its file's name, and its title.
    pub(crate) fn test_name(&self) -> String {
        let (file, _) = self.name.split_once(".mlir:").unwrap();
        format!("{}::{}", file.trim_start_matches("fixtures/rules/"), self.title())
    }

    fn direct(&mut self, key: &str, value: &str) -> Result<()> {
        let rule = |name: &str| {
            rule_names().get(name).cloned().ok_or(format!("no rule is named `{name}`"))
        };
        let number = |text: &str| text.parse().map_err(|_| format!("`{text}` is not a number"));
        let pair = |between| value.split_once(between).ok_or(format!("expected `{between}`"));
        match key {
            "fires" | "quiet" => {
                let expect = if key == "fires" { Expectation::Fires } else { Expectation::Quiet };
                for name in value.split_whitespace() {
                    self.expectations.push(expect(rule(name)?));
                }
            }
            "blocked" => {
                let (name, reason) = pair(": ")?;
                self.expectations.push(Expectation::Blocked(rule(name)?, reason.to_owned()));
            }
            "passes" => {
                self.passes.get_or_insert_default().extend(reknit_opt::parse_pipeline(value)?)
            }
            "runs" if value == "in the evaluator" => self.runners = Runners::Evaluator,
            "runs" if value == "nowhere" => self.runners = Runners::Neither,
            "quantize" => {
                let (mode, io) = value.split_once(' ').unwrap_or((value, ""));
                let precision =
                    Precision::named(mode).ok_or(format!("there is no mode `{mode}`"))?;
                self.quantization = Some((precision, DType::from_name(&io.replace("nt", ""))));
            }
            "definitions" => {
                let path = workspace().join("fixtures/definitions").join(value);
                self.definitions =
                    Some(std::fs::read_to_string(path).map_err(|it| it.to_string())?);
            }
            "equals" => self.reference = Some(value.trim_start_matches('@').to_owned()),
            "ops" => self.expectations.push(Expectation::Ops(value.to_owned())),
            "prints" => {
                let pieces = value.split(" … ").map(str::to_owned).collect();
                self.expectations.push(Expectation::Prints(pieces));
            }
            "lacks" => self.expectations.push(Expectation::Lacks(value.to_owned())),
            "error" => self.error = Some(value.to_owned()),
            "inputs" => self.inputs = (number(pair(" to ")?.0)?, number(pair(" to ")?.1)?),
            "tolerance" => self.tolerance = Some(number(value)?),
            _ => return Err(format!("there is no directive `{key}`")),
        }
        Ok(())
    }
}
