//! One model, from its file to its output and its messages. `build` runs it once, `watch` often.

use std::{fs::File, io, time::Instant};

use reknit_db::{Build, Compiler, Diagnostic, Observer, Outdated, Work};

use crate::{cli::Options, output, progress::Progress, report::Reporter};

pub(crate) struct Job {
    pub(crate) options: Options,
    pub(crate) reporter: Reporter,
    compiler: Compiler,
}

impl Job {
    pub(crate) fn new(options: Options) -> Job {
        Job { reporter: Reporter::new(&options), options, compiler: Compiler::default() }
    }

    /// Builds, reports, and tells whether the output was replaced. An outdated run says nothing.
    pub(crate) fn run(
        &mut self,
        is_outdated: &(dyn Fn() -> bool + Sync),
    ) -> Result<bool, Outdated> {
        let start = Instant::now();
        let progress = Progress::new(self.reporter.shows_progress(), is_outdated);
        let mut build = match self.load(&progress) {
            Ok(()) => self.compiler.build(self.options.format, &progress)?,
            Err(error) => {
                let error = Diagnostic::error(format!(
                    "cannot read {}: {}",
                    self.reporter.input,
                    describe(&error)
                ));
                Build { output: None, diagnostics: vec![error], work: Work::default() }
            }
        };
        let written =
            build.output.as_ref().map(|it| output::replace(&self.options.output, it, &progress));
        if progress.is_outdated() && !matches!(written, Some(Ok(_))) {
            return Err(Outdated);
        }
        if let Some(Err(error)) = &written {
            build.output = None;
            let message =
                format!("cannot write {}: {}", self.options.output.display(), describe(error));
            build.diagnostics.push(Diagnostic::error(message));
        }
        drop(progress);
        self.reporter.built(&build, start.elapsed());
        Ok(build.output.is_some())
    }

    fn load(&mut self, progress: &Progress<'_>) -> io::Result<()> {
        match &self.options.input {
            None => self.compiler.load(progress.tracking("reading", 0, io::stdin().lock())),
            Some(path) => {
                let file = File::open(path)?;
                self.compiler.load(progress.tracking("reading", file.metadata()?.len(), file))
            }
        }
    }
}

/// An I/O error without its number.
pub(crate) fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    let sentence = text.split(" (os error").next().unwrap_or(&text);
    let mut letters = sentence.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}
