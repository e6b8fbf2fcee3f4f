//! What `watch` shows: whether each output is fresh or stale, since when, and what an edit did to it.

use std::{
    cmp::Ordering,
    collections::BTreeMap,
    io::{self, IsTerminal},
    time::Duration,
};

use anstyle::Style;
use camino::{Utf8Path, Utf8PathBuf};
use reknit_compiler::{Build, Diagnostic, Quantized, Work};
use reknit_ide::wording::{self, counted, percent};

use super::{
    Reporter, Stage,
    human::{self, BAD, printable},
    json,
};
use crate::cli::MessageFormat;

const CLEAR_SCREEN: &str = "\x1b[2J\x1b[H";
const QUIET: Style = Style::new().dimmed();

pub(crate) struct Screen {
    pub(crate) reporter: Reporter,
    /// What each output has held since its last good build.
    outputs: BTreeMap<Utf8PathBuf, Version>,
    /// The error of quantization before the last build, for one that is measured later.
    earlier_error: Option<f64>,
}

struct Version {
    time_of_day: String,
    ops: usize,
    bytes: u64,
    error: Option<f64>,
    is_stale: bool,
}

impl Screen {
    pub(crate) fn new(reporter: Reporter) -> Screen {
        Screen { reporter, outputs: BTreeMap::new(), earlier_error: None }
    }

    /// Shows the build of a watched file. On a terminal, that takes the place of the last one.
    pub(crate) fn rebuilt(&mut self, build: &Build, output: &Utf8Path, time: Duration) {
        let diagnostics = self.reporter.render(&build.diagnostics);
        let status = self.status(build, output, time, &[]);
        match self.heading() {
            Some(heading) => self.send(&format!("{heading}{status}\n{diagnostics}")),
            None => self.send(&(diagnostics + &status)),
        }
    }

    /// Shows the error of a build that did not wait for it.
    pub(crate) fn measured(&mut self, quantized: &Quantized, output: &Utf8Path) {
        self.outputs.get_mut(output).into_iter().for_each(|it| it.error = quantized.error);
        let warnings = self.reporter.render(&quantized.warnings);
        self.send(&match self.reporter.format {
            MessageFormat::Human => {
                let change = error_change(self.earlier_error, quantized.error);
                let change = change.map_or(String::new(), |it| format!("; {it}"));
                let line = wording::output_error(quantized).map(|it| format!("  {it}{change}\n"));
                line.unwrap_or_default() + &warnings
            }
            MessageFormat::Json => warnings + &json::measured(quantized),
        });
    }

    /// Shows that a script starts, since these files have changed. All its outputs are now stale.
    pub(crate) fn running(&mut self, changed: &[String]) {
        self.outputs.values_mut().for_each(|it| it.is_stale = true);
        if self.reporter.format == MessageFormat::Human {
            let cause = match changed {
                [] => String::new(),
                [file] => format!(", as {file} has changed"),
                [file, more @ ..] => format!(", as {file} and {} more have changed", more.len()),
            };
            let line = format!("running {} at {}{cause}", self.reporter.input, time_of_day());
            let heading = self.heading().unwrap_or_default();
            self.send(&format!("{heading}{QUIET}{}{QUIET:#}\n", printable(&line)));
        }
    }

    /// Shows one call of `reknit.convert`, below what the script has printed.
    pub(crate) fn converted(
        &mut self,
        build: &Build,
        output: &Utf8Path,
        time: Duration,
        stages: &[Stage],
    ) {
        let status = self.status(build, output, time, stages);
        self.send(&(self.reporter.render(&build.diagnostics) + &status));
    }

    /// Shows the errors of a script itself.
    pub(crate) fn failed(&self, errors: Vec<Diagnostic>, time: Duration) {
        let diagnostics = self.reporter.render(&errors);
        let status = match self.reporter.format {
            MessageFormat::Human => human::failure(&errors, &format!(" at {}", time_of_day())),
            MessageFormat::Json => json::built(&Build::failed(errors), None, time, &[]),
        };
        self.send(&(diagnostics + &status));
        self.left_stale(|_| true);
    }

    /// Names those of these outputs that the last run did not make.
    pub(crate) fn left_stale(&self, is_among: impl Fn(&Utf8Path) -> bool) {
        if self.reporter.format == MessageFormat::Human {
            let stale = self.outputs.iter().filter(|(path, it)| it.is_stale && is_among(path));
            self.send(&stale.map(|(path, version)| staleness(path, version)).collect::<String>());
        }
    }

    /// Forgets the outputs that a script no longer makes.
    pub(crate) fn retain(&mut self, is_made: impl Fn(&Utf8Path) -> bool) {
        self.outputs.retain(|path, _| is_made(path));
    }

    fn heading(&self) -> Option<String> {
        let input = printable(&self.reporter.input);
        let is_terminal =
            self.reporter.format == MessageFormat::Human && io::stderr().is_terminal();
        is_terminal.then(|| format!("{CLEAR_SCREEN}{QUIET}watching {input}{QUIET:#}\n\n"))
    }

    fn status(
        &mut self,
        build: &Build,
        path: &Utf8Path,
        time: Duration,
        stages: &[Stage],
    ) -> String {
        if self.reporter.format == MessageFormat::Json {
            return json::built(build, Some(path), time, stages);
        }
        let status = human::built(path, build, time);
        let Some(output) = &build.output else {
            let last = self.outputs.get(path).map(|version| staleness(path, version));
            return status + &last.unwrap_or_default();
        };
        let version = Version {
            time_of_day: time_of_day(),
            ops: output.ops(),
            bytes: output.size(),
            error: build.quantized.as_ref().and_then(|it| it.error),
            is_stale: false,
        };
        let last = self.outputs.get(path);
        self.earlier_error = last.and_then(|it| it.error);
        let change = last.map_or(String::new(), |last| format!(": {}", change(last, &version)));
        let fresh = format!("  fresh at {}{change}\n", version.time_of_day);
        self.outputs.insert(path.to_owned(), version);
        format!("{status}{fresh}{QUIET}{}{}{QUIET:#}\n", where_time_went(stages), work(&build.work))
    }

    /// With its reader gone, a watcher would run on for nobody.
    fn send(&self, text: &str) {
        if self.reporter.send(text).is_err() {
            std::process::exit(1);
        }
    }
}

fn time_of_day() -> String {
    jiff::Zoned::now().strftime("%H:%M:%S").to_string()
}

fn staleness(path: &Utf8Path, Version { time_of_day, .. }: &Version) -> String {
    format!("  {} is {BAD}stale{BAD:#}: it was built at {time_of_day}\n", printable(path.as_str()))
}

/// `1 op more, 120 bytes larger`.
fn change(old: &Version, new: &Version) -> String {
    let ops = match new.ops.cmp(&old.ops) {
        Ordering::Greater => format!("{} more", counted(new.ops - old.ops, "op", "ops")),
        Ordering::Less => format!("{} fewer", counted(old.ops - new.ops, "op", "ops")),
        Ordering::Equal => "as many ops".to_owned(),
    };
    let size = match new.bytes.cmp(&old.bytes) {
        Ordering::Greater => format!("{} larger", wording::size(new.bytes - old.bytes)),
        Ordering::Less => format!("{} smaller", wording::size(old.bytes - new.bytes)),
        Ordering::Equal => "the same size".to_owned(),
    };
    let parts: Vec<_> = [ops, size].into_iter().chain(error_change(old.error, new.error)).collect();
    parts.join(", ")
}

fn error_change(old: Option<f64>, new: Option<f64>) -> Option<String> {
    let (old, new) = (percent(old?), percent(new?));
    Some(if old == new { "the same error".to_owned() } else { format!("the error was {old}") })
}

fn where_time_went(stages: &[Stage]) -> String {
    let stage = |(name, seconds): &Stage| {
        format!("{} {}", printable(name), human::duration(Duration::from_secs_f64(*seconds)))
    };
    let stages: Vec<_> = stages.iter().map(stage).collect();
    if stages.is_empty() { String::new() } else { format!("  {}\n", stages.join(", ")) }
}

fn work(work: &Work) -> String {
    let (passes, reused) = (counted(work.passes_run.len(), "pass", "passes"), work.passes_reused);
    let constants = counted(work.constants_evaluated, "constant", "constants");
    let visited = format!("{} of {}", work.ops_visited(), counted(work.ops_to_visit, "op", "ops"));
    format!("  ran {passes} and reused {reused}; visited {visited}; evaluated {constants}")
}
