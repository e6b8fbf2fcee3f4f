mod script;

use std::{
    env, io,
    time::{Instant, SystemTime},
};

use reknit_compiler::Diagnostic;

use super::Outcome;
use crate::{
    cli::{WatchArgs, refuse},
    job::Job,
    model::{Lifetime, Model},
    progress::Progress,
    report::{Screen, describe},
    saves::{Change, Saves},
    timings,
};

/// Builds now and after every save. It returns only if it cannot start.
pub(crate) fn run(args: WatchArgs) -> Outcome {
    if args.script.is_script(&args.build.input, &args.build.options, "watch") {
        return script::run(args);
    }
    let mut job = Job::new(args.build, Lifetime::Watched).unwrap_or_else(|it| refuse("watch", &it));
    let mut screen = Screen::new(job.model.reporter.clone());
    let input = job.model.reporter.input.clone();
    // Each file is watched before it is read, so that no save can fall between the two.
    let saves = Saves::watch(&job.model.files(), job.model.checkpoint().as_ref());
    let mut saves = job.model.reporter.or_report(saves.map_err(|it| cannot_watch(&input, &it)))?;
    let is_outdated = saves.is_outdated();
    let folder = env::current_dir();
    let mut is_known_to_be_gone = false;
    rebuild_and_follow(&mut job, &mut screen, &mut saves, &is_outdated);
    loop {
        let change = saves.next();
        // Saves go by the path, and so must reads, if the working folder itself was replaced.
        _ = folder.as_ref().map(env::set_current_dir);
        let message = match change {
            Change::Saved => {
                is_known_to_be_gone = false;
                saves.switch_to(&job.model.files(), job.model.checkpoint().as_ref());
                if !saves.awaits_shards() {
                    rebuild_and_follow(&mut job, &mut screen, &mut saves, &is_outdated);
                }
                continue;
            }
            Change::SavedBesideWriter => {
                saves.wait_only_for(&job.model.files());
                continue;
            }
            Change::Removed if is_known_to_be_gone => continue,
            Change::Removed => {
                is_known_to_be_gone = true;
                format!("{input} is gone; waiting for it to come back")
            }
            Change::Stalled(stall) => stall.to_string(),
        };
        job.model.reporter.diagnostics(&[Diagnostic::warning(message)]);
    }
}

fn cannot_watch(input: &str, error: &io::Error) -> Vec<Diagnostic> {
    vec![Diagnostic::error(format!("cannot watch {input}: {}", describe(error)))]
}

/// Only a build tells which files a model keeps its weights in. One that it comes to name was read before
/// it was watched, so it is read again if it has changed since the build began.
fn rebuild_and_follow(
    job: &mut Job,
    screen: &mut Screen,
    saves: &mut Saves,
    is_outdated: &(dyn Fn() -> bool + Sync),
) {
    let (watched, start) = (job.model.compiler.external_files().to_vec(), SystemTime::now());
    rebuild(job, screen, is_outdated);
    let files = job.model.compiler.external_files();
    if files == watched {
        return;
    }
    saves.switch_to(&job.model.files(), job.model.checkpoint().as_ref());
    let mut times = files.iter().flat_map(|file| file.metadata()?.modified());
    if times.any(|time| time >= start) {
        rebuild(job, screen, is_outdated);
    }
}

/// An outdated build says nothing.
fn rebuild(job: &mut Job, screen: &mut Screen, is_outdated: &(dyn Fn() -> bool + Sync)) {
    let start = Instant::now();
    let progress = |model: &Model| Progress::new(model.reporter.shows_progress(), is_outdated);
    let Ok(build) = job.build(&progress(&job.model)) else { return };
    screen.rebuilt(&build, &job.output.path, start.elapsed());
    screen.reporter.timings(&timings::take());
    if build.quantized.is_some_and(|it| it.samples > 0 && it.error.is_none()) {
        let outcome = job.model.compiler.measure(&progress(&job.model));
        if let Ok(quantized) = screen.reporter.or_report(outcome) {
            screen.measured(&quantized, &job.output.path);
        }
    }
    job.model.compiler.prepare();
    job.output.prepare(&Progress::new(false, is_outdated));
}
