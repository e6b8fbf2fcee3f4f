//! The builds that `reknit.convert` asks for, of `reknit serve` or of the `watch` that runs its script.
//!
//! This is no part of the stable interface: the package and the binary are always of one version.

use std::{env, time::Duration};

use camino::Utf8PathBuf;
use clap::Parser;
use reknit_compiler::{Build, Compiler, Format, Outdated};
use serde::Deserialize;
use serde_json::json;

use crate::{
    cli::{Cli, Command},
    job::Job,
    model::Lifetime,
    progress::Progress,
    report::{describe, json},
};

#[derive(Deserialize)]
pub(crate) struct Request {
    /// Where its paths start from.
    folder: Utf8PathBuf,
    /// The arguments of `reknit build`.
    words: Vec<String>,
    /// If not, the model is only checked.
    pub(crate) writes: bool,
}

impl Request {
    /// Moves to its folder, and reads its arguments.
    pub(crate) fn job(&self) -> Result<Job, String> {
        env::set_current_dir(&self.folder)
            .map_err(|error| format!("cannot enter {}: {}", self.folder, describe(&error)))?;
        let words = ["reknit", "build"].into_iter().chain(self.words.iter().map(String::as_str));
        match Cli::try_parse_from(words).map(|cli| cli.command) {
            Ok(Command::Build(args)) => Job::new(args, Lifetime::Served),
            Ok(_) => unreachable!("the command is `build`"),
            Err(error) => {
                let text = error.to_string();
                let cause = text.split("\n\n").next().unwrap_or(&text);
                Err(cause.trim_start_matches("error: ").to_owned())
            }
        }
    }
}

/// Builds one job after another, each with all that the earlier ones have worked out.
#[derive(Default)]
pub(crate) struct Server {
    last: Option<Job>,
}

impl Server {
    pub(crate) fn build(
        &mut self,
        mut job: Job,
        writes: bool,
        progress: &Progress<'_>,
    ) -> Result<Build, Outdated> {
        if let Some(last) = self.last.take() {
            job.model.compiler = last.model.compiler;
            if last.output.path == job.output.path {
                job.output = last.output;
            }
        }
        let job = self.last.insert(job);
        if writes { job.build(progress) } else { job.model.build(Format::Tflite, progress) }
    }

    pub(crate) fn compiler(&self) -> Option<&Compiler> {
        self.last.as_ref().map(|job| &job.model.compiler)
    }

    /// Gets ready for the next write, unless `progress` calls that off.
    pub(crate) fn prepare(&mut self, progress: &Progress<'_>) {
        self.last.iter_mut().for_each(|job| job.output.prepare(progress));
    }

    /// The line that answers the last request: the JSON messages of its build.
    pub(crate) fn answer(&self, build: &Build) -> String {
        let job = self.last.as_ref().expect("a build has a job");
        let diagnostics = json::diagnostics(&job.model.reporter.input, &build.diagnostics);
        answer(
            &(diagnostics + &json::built(build, Some(&job.output.path), Duration::ZERO, &[])),
            "",
        )
    }
}

/// The line that answers a request whose arguments are wrong.
pub(crate) fn refusal(message: &str) -> String {
    answer("", message)
}

fn answer(messages: &str, refusal: &str) -> String {
    format!("{}\n", json!({"event": "compiled", "messages": messages, "refusal": refusal}))
}
