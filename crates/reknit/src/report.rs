//! Tells the user, or their program, what a build did.

pub(crate) mod human;
mod json;

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    time::Duration,
};

use reknit_db::{Build, Diagnostic};

use crate::cli::{MessageFormat, Options};

pub(crate) struct Reporter {
    /// The input's name in messages.
    pub(crate) input: String,
    output: PathBuf,
    format: MessageFormat,
    is_watching: bool,
}

impl Reporter {
    pub(crate) fn new(options: &Options) -> Reporter {
        Reporter {
            input: options
                .input
                .as_ref()
                .map_or("<stdin>".to_owned(), |path| path.display().to_string()),
            output: options.output.clone(),
            format: options.message_format,
            is_watching: options.is_watching,
        }
    }

    pub(crate) fn shows_progress(&self) -> bool {
        self.format == MessageFormat::Human && io::stderr().is_terminal()
    }

    pub(crate) fn built(&self, build: &Build, time: Duration) {
        self.send(match self.format {
            MessageFormat::Human => human::built(self, build, time),
            MessageFormat::Json => {
                let diagnostics =
                    build.diagnostics.iter().map(|it| json::diagnostic(&self.input, it));
                diagnostics.chain([json::built(build, time)]).collect()
            }
        });
    }

    /// Reports something that belongs to no build.
    pub(crate) fn diagnostic(&self, diagnostic: &Diagnostic) {
        self.send(match self.format {
            MessageFormat::Human => human::diagnostic(&self.input, diagnostic),
            MessageFormat::Json => json::diagnostic(&self.input, diagnostic),
        });
    }

    fn send(&self, text: String) {
        let sent = match self.format {
            MessageFormat::Human => anstream::stderr().write_all(text.as_bytes()),
            MessageFormat::Json => {
                io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
            }
        };
        // With its reader gone, a watcher would run on for nobody.
        if sent.is_err() && self.is_watching {
            std::process::exit(1);
        }
    }
}
