//! A model's file, the compiler that holds it, and the channel for what is said about it.

use std::io;

use camino::{Utf8Path, Utf8PathBuf};
use reknit_compiler::{Build, Compiler, Diagnostic, Format, Outdated};

use crate::{
    checkpoint::CheckpointFiles,
    cli::MessageFormat,
    commands::Outcome,
    config::{self, Choices, Config},
    output,
    progress::Progress,
    report::{Reporter, describe},
    shelf::Shelf,
};

/// What follows a build.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    /// Nothing, so no stage need be kept.
    Once,
    /// A build at each save. The output is written before the error of quantization is measured.
    Watched,
    /// A build at each call from Python, which waits for that error.
    Served,
}

pub(crate) struct Model {
    /// None for standard input.
    pub(crate) path: Option<Utf8PathBuf>,
    /// Those of the command line.
    choices: Choices,
    pub(crate) lifetime: Lifetime,
    pub(crate) compiler: Compiler,
    shelf: Shelf,
    pub(crate) reporter: Reporter,
}

impl Model {
    pub(crate) fn new(input: &Utf8Path, choices: Choices, format: MessageFormat) -> Model {
        let path = Some(input.to_owned()).filter(|path| path != "-");
        let name = path.as_ref().map_or("<stdin>".to_owned(), |path| path.to_string());
        Model {
            path,
            choices,
            lifetime: Lifetime::Once,
            compiler: Compiler::default(),
            shelf: Shelf::default(),
            reporter: Reporter { input: name, format },
        }
    }

    /// Reads the file, for a command that does so only once.
    pub(crate) fn loaded(mut self) -> Outcome<Model> {
        let outcome = self.load(&Progress::new(self.reporter.shows_progress(), &|| false));
        self.reporter.or_report(outcome)?;
        Ok(self)
    }

    /// Reads the file anew, and compiles it.
    pub(crate) fn build(
        &mut self,
        format: Format,
        progress: &Progress<'_>,
    ) -> Result<Build, Outdated> {
        match self.load(progress) {
            Ok(()) if self.lifetime == Lifetime::Once => self.compiler.build_last(format, progress),
            Ok(()) => self.compiler.build(format, progress),
            Err(diagnostics) => Ok(Build::failed(diagnostics)),
        }
    }

    /// Every file that a build would read now, the model first.
    pub(crate) fn files(&self) -> Vec<Utf8PathBuf> {
        let own = self.path.iter().flat_map(|path| [path.clone(), config::path_beside(path)]);
        let external =
            self.compiler.external_files().iter().filter_map(|it| Utf8Path::from_path(it));
        let own = own.chain(external.map(Utf8Path::to_owned));
        own.chain(self.config().map(|config| config.files()).unwrap_or_default()).collect()
    }

    /// Fails if one of `outputs` is a file that a build would read now.
    pub(crate) fn spare_inputs<'a>(
        &self,
        outputs: impl IntoIterator<Item = &'a Utf8PathBuf>,
    ) -> Result<(), String> {
        let mut inputs = self.files();
        if self.path.is_none() {
            inputs.push(output::STANDARD_INPUT.into());
        }
        outputs.into_iter().try_for_each(|output| output::spare(&inputs, output))
    }

    /// The checkpoint that a build would read now.
    pub(crate) fn checkpoint(&self) -> Option<CheckpointFiles> {
        self.config().ok()?.checkpoint()
    }

    fn config(&self) -> Result<Config, Vec<Diagnostic>> {
        let mut config = self.path.as_deref().map_or(Ok(Config::default()), Config::beside)?;
        self.choices
            .apply(&mut config, Utf8Path::new(""))
            .map_err(|it| vec![Diagnostic::error(it)])?;
        Ok(config)
    }

    fn load(&mut self, progress: &Progress<'_>) -> Result<(), Vec<Diagnostic>> {
        self.config()?.apply(&mut self.compiler, &mut self.shelf)?;
        // A last build frees each weight as soon as it is done with it.
        if self.lifetime == Lifetime::Once {
            self.shelf = Shelf::default();
        }
        self.compiler.settings.quantization.defers_error = self.lifetime == Lifetime::Watched;
        let outcome = match &self.path {
            None => self.compiler.load(io::stdin().lock()),
            Some(path) if path.is_dir() => Err(io::Error::other(folder_instead(path))),
            Some(path) => self.compiler.load_file(path.as_std_path(), progress),
        };
        let message = |error| format!("cannot read {}: {}", self.reporter.input, describe(&error));
        outcome.map_err(|error| vec![Diagnostic::error(message(error))])
    }
}

fn folder_instead(path: &Utf8Path) -> &'static str {
    match path.join("saved_model.pb").exists() {
        true => "it is a SavedModel; load it, and write it as MLIR with `reknit.export` in Python",
        false => "it is a folder, and not a model's file",
    }
}
