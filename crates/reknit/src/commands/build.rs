use std::time::Instant;

use super::{Failed, Outcome};
use crate::{
    cli::{BuildArgs, refuse},
    job::Job,
    model::Lifetime,
    progress::Progress,
    timings,
};

pub(crate) fn run(args: BuildArgs) -> Outcome {
    let start = Instant::now();
    let mut job = Job::new(args, Lifetime::Once).unwrap_or_else(|it| refuse("build", &it));
    let progress = Progress::new(job.model.reporter.shows_progress(), &|| false);
    let build = job.build(&progress).map_err(|_| Failed)?;
    drop(progress);
    job.model.reporter.built(&build, &job.output.path, start.elapsed());
    job.model.reporter.timings(&timings::take());
    let outcome = if build.output.is_some() { Ok(()) } else { Err(Failed) };
    // The system frees the memory far faster than the destructors would.
    std::mem::forget((job, build));
    outcome
}
