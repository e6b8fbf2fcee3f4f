//! All that can be said of the lines of a user's program, at once, for an editor that has no model.

use std::{collections::BTreeSet, ops::RangeInclusive};

use camino::Utf8PathBuf;
use reknit_compiler::{Compiler, Observer, Outdated, Survey};
use serde::{Deserialize, Serialize};

use crate::{Level, Note, Remarks, SourceLine, Verbosity, hover, notes};

#[derive(Debug, Serialize, Deserialize)]
pub struct ProgramNote {
    pub path: Utf8PathBuf,
    pub line: u32,
    pub level: Level,
    pub rule: Option<String>,
    pub message: String,
    /// The choices of remarks under which it is shown.
    pub shown_for: RangeInclusive<Remarks>,
}

/// The notes for each choice of remarks. `locate` finds a file of a `loc`, if it is the user's own.
pub fn program_notes(
    compiler: &Compiler,
    survey: &Survey<'_>,
    locate: &dyn Fn(&str) -> Option<Utf8PathBuf>,
    observer: &dyn Observer,
) -> Result<Vec<ProgramNote>, Outdated> {
    let mut all = Vec::new();
    for remarks in [Remarks::Fusions, Remarks::All] {
        let verbosity = Verbosity { remarks, ..Verbosity::default() };
        let findings = notes::of_build(compiler, survey, verbosity, observer)?;
        for Note { level, rule, message, place, .. } in
            notes::in_program(&findings, Some(survey), verbosity, locate)
        {
            let least = match level {
                _ if remarks == Remarks::All => Remarks::All,
                Level::Fired => Remarks::Fusions,
                Level::Blocked => Remarks::Blocked,
                _ => Remarks::None,
            };
            let (SourceLine { path, frame }, shown_for) = (place, least..=remarks);
            all.push(ProgramNote { path, line: frame.line, level, rule, message, shown_for });
        }
    }
    Ok(all)
}

/// Markdown about each line of the user's own that an op came from.
pub fn program_hovers(
    compiler: &Compiler,
    survey: &Survey<'_>,
    locate: &dyn Fn(&str) -> Option<Utf8PathBuf>,
    observer: &dyn Observer,
) -> Result<Vec<(Utf8PathBuf, u32, String)>, Outdated> {
    let module = compiler.module();
    let ops = module.functions.iter().flat_map(|function| &function.ops);
    let frames: BTreeSet<_> = ops.flat_map(|op| module.locations.frames(op.location)).collect();
    let mut hovers = Vec::new();
    for (path, frame) in frames.into_iter().filter_map(|it| Some((locate(&it.file)?, it))) {
        Outdated::check(observer)?;
        hovers.extend(hover::about_line(survey, frame).map(|text| (path, frame.line, text)));
    }
    Ok(hovers)
}
