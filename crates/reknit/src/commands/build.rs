//! A model, from its file to its output and its messages. `build` does it once, `watch` often.

use std::time::Instant;

use camino::Utf8PathBuf;
use reknit_compiler::{Diagnostic, Format, Observer, Outdated};

use super::{Failed, Outcome};
use crate::{
    cli::{BuildArgs, refuse},
    model::Model,
    output::{self, Rewriter},
    progress::Progress,
    report::cannot,
    timings,
};

pub(crate) fn run(args: BuildArgs) -> Outcome {
    let mut job = Job::new(args, false);
    let is_built = job.run(&|| false).is_ok_and(|is_built| is_built);
    // The system frees the memory far faster than the destructors would.
    std::mem::forget(job);
    if is_built { Ok(()) } else { Err(Failed) }
}

pub(crate) struct Job {
    pub(crate) model: Model,
    output: Rewriter,
    recipe: Option<Utf8PathBuf>,
}

impl Job {
    /// Fills in the defaults, or exits as for any other wrong command line.
    pub(crate) fn new(args: BuildArgs, is_watching: bool) -> Job {
        let command = if is_watching { "watch" } else { "build" };
        if args.timings {
            timings::start();
        }
        let mut model = args.options.model(&args.input, command);
        model.is_watched = is_watching;
        let output = match (&model.path, args.output) {
            (None, _) if is_watching => Err("standard input cannot be watched"),
            (None, None) => Err("`-o <OUT>` is required when the model comes from standard input"),
            (_, Some(output)) if output == "-" => Err("the output must be a file"),
            (_, Some(output)) => Ok(output),
            (Some(input), None) => Some(input.with_extension("tflite"))
                .filter(|output| !output::is_same_file(input, output))
                .ok_or("`-o <OUT>` is required, as the output would overwrite the input"),
        };
        let output = output.unwrap_or_else(|message| refuse(command, message));
        if args.write_recipe.as_ref().is_some_and(|it| output::is_same_file(it, &output)) {
            refuse(command, "the recipe would overwrite the output");
        }
        let job = Job { model, output: Rewriter::new(output), recipe: args.write_recipe };
        job.spare_inputs().unwrap_or_else(|message| refuse(command, &message));
        job
    }

    fn spare_inputs(&self) -> Result<(), String> {
        self.model.spare_inputs(self.recipe.iter().chain([&self.output.path]))
    }

    /// Builds, reports, and tells whether the output was replaced. An outdated run says nothing.
    pub(crate) fn run(
        &mut self,
        is_outdated: &(dyn Fn() -> bool + Sync),
    ) -> Result<bool, Outdated> {
        let start = Instant::now();
        let progress = Progress::new(self.model.reporter.shows_progress(), is_outdated);
        let mut build = self.model.build(self.format(), &progress)?;
        // A `reknit.toml` may since have come to name an output as an input.
        if self.model.is_watched
            && let Err(message) = self.spare_inputs()
        {
            build.output = None;
            build.diagnostics.push(Diagnostic::error(message));
        }
        let write =
            |output| tracing::info_span!("write").in_scope(|| self.output.write(output, &progress));
        let written = build.output.as_ref().map(write);
        if progress.is_outdated() && !matches!(written, Some(Ok(_))) {
            return Err(Outdated);
        }
        if let Some(Err(error)) = &written {
            build.output = None;
            build.diagnostics.push(cannot("write", &self.output.path, error));
        }
        if let Some((path, _)) = self.recipe.as_ref().zip(build.output.as_ref()) {
            let text = build.quantized.clone().unwrap_or_default().recipe.to_text();
            if let Err(error) = output::replace(path, |file| file.write_all(text.as_bytes())) {
                build.output = None;
                build.diagnostics.push(cannot("write", path, &error));
            }
        }
        drop(progress);
        let sent = self.model.reporter.built(
            &build,
            &self.output.path,
            start.elapsed(),
            self.model.is_watched,
        );
        self.model.reporter.timings(&timings::take());
        // With its reader gone, a watcher would run on for nobody.
        if sent.is_err() && self.model.is_watched {
            std::process::exit(1);
        }
        if build.quantized.is_some_and(|it| it.samples > 0 && it.error.is_none()) {
            self.measure(is_outdated);
        }
        if self.model.is_watched {
            self.output.prepare(&Progress::new(false, is_outdated));
        }
        Ok(build.output.is_some())
    }

    fn measure(&mut self, is_outdated: &(dyn Fn() -> bool + Sync)) {
        let Model { compiler, reporter, .. } = &mut self.model;
        let outcome = compiler.measure(&Progress::new(reporter.shows_progress(), is_outdated));
        reporter.or_report(outcome).into_iter().for_each(|quantized| reporter.measured(&quantized));
    }

    fn format(&self) -> Format {
        let is_text =
            self.output.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("mlir"));
        if is_text { Format::Mlir } else { Format::Tflite }
    }
}
