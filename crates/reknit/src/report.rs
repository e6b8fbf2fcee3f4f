//! Tells the user, or their program, what happened.

pub(crate) mod human;
pub(crate) mod json;
mod screen;

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use camino::Utf8Path;
use reknit_compiler::{Build, Diagnostic};

pub(crate) use self::screen::Screen;
use crate::timings::Timing;
use crate::{
    cli::MessageFormat,
    commands::{Failed, Outcome},
};

/// A part of what a script did on the way to an output, and its seconds.
pub(crate) type Stage = (String, f64);

#[derive(Clone)]
pub(crate) struct Reporter {
    /// The input's name in messages.
    pub(crate) input: String,
    pub(crate) format: MessageFormat,
}

impl Reporter {
    pub(crate) fn shows_progress(&self) -> bool {
        self.format == MessageFormat::Human && io::stderr().is_terminal()
    }

    pub(crate) fn built(&self, build: &Build, output: &Utf8Path, time: Duration) {
        let status = match self.format {
            MessageFormat::Human => human::built(output, build, time),
            MessageFormat::Json => json::built(build, Some(output), time, &[]),
        };
        _ = self.send(&(self.render(&build.diagnostics) + &status));
    }

    /// Reports where the time of a build went. There are no rows unless `--timings` was given.
    pub(crate) fn timings(&self, rows: &[Timing]) {
        let line = |Timing { name, runs, time }: &Timing| match self.format {
            MessageFormat::Human => {
                let times = if *runs > 1 { format!(" ({runs} times)") } else { String::new() };
                format!("  {:>9.2} ms  {name}{times}\n", time.as_secs_f64() * 1e3)
            }
            MessageFormat::Json => {
                let ms = time.as_secs_f64() * 1e3;
                format!(
                    "{}\n",
                    serde_json::json!({"event": "timing", "name": name, "runs": runs, "ms": ms})
                )
            }
        };
        _ = self.send(&rows.iter().map(line).collect::<String>());
    }

    /// Reports what belongs to no build.
    pub(crate) fn diagnostics(&self, diagnostics: &[Diagnostic]) {
        _ = self.send(&self.render(diagnostics));
    }

    pub(crate) fn or_report<T>(&self, outcome: Result<T, Vec<Diagnostic>>) -> Outcome<T> {
        outcome.map_err(|diagnostics| {
            self.diagnostics(&diagnostics);
            Failed
        })
    }

    fn render(&self, diagnostics: &[Diagnostic]) -> String {
        match self.format {
            MessageFormat::Human => human::diagnostics(&self.input, diagnostics),
            MessageFormat::Json => json::diagnostics(&self.input, diagnostics),
        }
    }

    /// JSON messages are a command's result, so the process fails at once if one is lost. A reader that has
    /// seen enough is no fault.
    pub(crate) fn send(&self, text: &str) -> io::Result<()> {
        if self.format == MessageFormat::Human {
            // The stream would strip the styles in several writes, between which a script's output could come.
            if anstream::AutoStream::choice(&io::stderr()) == anstream::ColorChoice::Never {
                let plain = anstream::adapter::strip_str(text).to_string();
                return io::stderr().write_all(plain.as_bytes());
            }
            return anstream::stderr().write_all(text.as_bytes());
        }
        match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                report_lost_output(&error);
                std::process::exit(1)
            }
            outcome => outcome,
        }
    }
}

fn report_lost_output(error: &io::Error) {
    let said = human::diagnostics("", &[cannot("write", "the output".as_ref(), error)]);
    _ = anstream::stderr().write_all(said.as_bytes());
}

/// Prints a command's result. A reader that has seen enough, as `head` does, is no fault.
pub(crate) fn print(text: &str) -> Outcome {
    let mut stdout = anstream::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            report_lost_output(&error);
            Err(Failed)
        }
        _ => Ok(()),
    }
}

pub(crate) fn cannot(verb: &str, path: &Utf8Path, error: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot {verb} {path}: {}", describe(error)))
}

/// The same for an input other than the model.
pub(crate) fn unreadable(path: &Utf8Path, error: &io::Error) -> Vec<Diagnostic> {
    vec![Diagnostic { file: Some(path.to_string()), ..cannot("read", path, error) }]
}

/// An I/O error without its number.
pub(crate) fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    let sentence = text.split(" (os error").next().unwrap_or(&text);
    let mut letters = sentence.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}
