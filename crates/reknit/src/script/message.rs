//! What a host and its runs say, one JSON object a line.

use std::fs::File;

use camino::{Utf8Path, Utf8PathBuf};
use reknit_compiler::{Diagnostic, Frame, read_text};
use serde::Deserialize;

use super::sources::{Stamp, Use};
use crate::{report::Stage, served::Request};

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Message {
    Started {
        process: u32,
        is_last: bool,
    },
    Read {
        path: Utf8PathBuf,
        #[serde(rename = "use")]
        kind: Use,
        stamp: Stamp,
    },
    /// The run is about to write this file.
    Wrote {
        path: Utf8PathBuf,
    },
    Compile(Request),
    Converted(Conversion),
    /// The script has come to its end, or has raised an error.
    Finished {
        diagnostics: Vec<Said>,
    },
    /// The libraries are not imported as the script would now import them.
    Outgrown,
    /// The process of the run has ended.
    Ended {
        status: i32,
    },
    /// The host has ended.
    #[serde(skip)]
    Gone {
        status: i32,
    },
}

/// The end of a call of `reknit.convert`.
#[derive(Deserialize)]
pub(crate) struct Conversion {
    pub(crate) output: Utf8PathBuf,
    pub(crate) stages: Vec<Stage>,
    pub(crate) diagnostics: Vec<Said>,
}

/// A diagnostic, as the Python package has it.
#[derive(Deserialize)]
pub(crate) struct Said {
    severity: String,
    message: String,
    rule: Option<String>,
    file: Utf8PathBuf,
    line: usize,
    column: usize,
    origin: Vec<SaidFrame>,
}

#[derive(Deserialize)]
struct SaidFrame {
    file: String,
    line: u32,
}

/// Gives each its line's text. Files within `folder` are named from there, and the rest is of `script`.
pub(crate) fn placed(all: Vec<Said>, script: &Utf8Path, folder: &Utf8Path) -> Vec<Diagnostic> {
    let place = |Said { severity, message, rule, file, line, column, origin }: Said| {
        let plain = if severity == "error" {
            Diagnostic::error(message)
        } else {
            Diagnostic::warning(message)
        };
        let origin = origin.into_iter().map(|it| Frame { file: it.file.into(), line: it.line });
        let plain = Diagnostic { rule, origin: origin.collect(), ..plain };
        if !file.is_file() {
            return Diagnostic { file: Some(script.to_string()), ..plain };
        }
        let name = file.strip_prefix(folder).unwrap_or(&file).as_str();
        let text = File::open(&file).and_then(read_text).unwrap_or_default();
        let start: usize =
            text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let Some(whole) = text[start..].lines().next().filter(|it| !it.contains('\0')) else {
            return Diagnostic { file: Some(name.to_owned()), ..plain };
        };
        let from_column = whole.char_indices().nth(column.saturating_sub(1));
        let marked = from_column.map_or("", |(at, _)| &whole[at..]).trim_start();
        let end = start + whole.len();
        plain.in_file(name, &text, end - marked.len()..end)
    };
    all.into_iter().map(place).collect()
}
