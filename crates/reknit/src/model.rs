//! A model's file, the compiler that holds it, and the channel for what is said about it.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use reknit_db::{Compiler, Diagnostic, Settings};

use crate::{
    cli::MessageFormat,
    commands::Outcome,
    progress::Progress,
    report::{Reporter, describe},
};

pub(crate) struct Model {
    /// None for standard input.
    pub(crate) path: Option<PathBuf>,
    pub(crate) compiler: Compiler,
    pub(crate) reporter: Reporter,
}

impl Model {
    pub(crate) fn new(input: &Path, settings: Settings, format: MessageFormat) -> Model {
        let path = Some(input.to_owned()).filter(|path| path != Path::new("-"));
        let name = path.as_ref().map_or("<stdin>".to_owned(), |path| path.display().to_string());
        Model {
            path,
            compiler: Compiler::new(settings),
            reporter: Reporter { input: name, format },
        }
    }

    /// Reads the file, for a command that does so only once.
    pub(crate) fn loaded(mut self) -> Outcome<Model> {
        let outcome = self.load(&Progress::new(self.reporter.shows_progress(), &|| false));
        self.reporter.or_report(outcome.map_err(|error| vec![*error]))?;
        Ok(self)
    }

    pub(crate) fn load(&mut self, progress: &Progress<'_>) -> Result<(), Box<Diagnostic>> {
        let outcome = match &self.path {
            None => self.compiler.load(progress.tracking("reading", 0, io::stdin().lock())),
            Some(path) => File::open(path).and_then(|file| {
                self.compiler.load(progress.tracking("reading", file.metadata()?.len(), file))
            }),
        };
        let message = |error| format!("cannot read {}: {}", self.reporter.input, describe(&error));
        outcome.map_err(|error| Box::new(Diagnostic::error(message(error))))
    }
}
