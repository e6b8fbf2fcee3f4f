use std::env;

use reknit_compiler::{Diagnostic, Severity};

use super::{Outcome, build::Job};
use crate::{
    cli::BuildArgs,
    report::describe,
    saves::{Change, Saves},
};

/// Builds now and after every save. It returns only if it cannot start.
pub(crate) fn run(args: BuildArgs) -> Outcome {
    let mut job = Job::new(args, true);
    let input = job.model.reporter.input.clone();
    let cannot_watch =
        |error| vec![Diagnostic::error(format!("cannot watch {input}: {}", describe(&error)))];
    // Each file is watched before it is read, so that no save can fall between the two.
    let saves = Saves::watch(&job.model.files(), job.model.checkpoint().as_ref());
    let mut saves = job.model.reporter.or_report(saves.map_err(cannot_watch))?;
    let is_outdated = saves.is_outdated();
    let folder = env::current_dir();
    let mut is_known_to_be_gone = false;
    _ = job.run(&is_outdated);
    loop {
        let change = saves.next();
        // Saves go by the path, and so must reads, if the working folder itself was replaced.
        _ = folder.as_ref().map(env::set_current_dir);
        let message = match change {
            Change::Saved => {
                is_known_to_be_gone = false;
                saves.switch_to(&job.model.files(), job.model.checkpoint().as_ref());
                if !saves.awaits_shards() {
                    _ = job.run(&is_outdated);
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
            Change::StillOpen(file) => {
                format!("waiting for the writer of {file} to close it")
            }
            Change::ShardsBehind(shards) => {
                let names: Vec<_> = shards.iter().filter_map(|shard| shard.file_name()).collect();
                format!(
                    "waiting for the rest of the checkpoint: {}; `touch` a shard that is to stay as it is",
                    names.join(", ")
                )
            }
        };
        let warning = Diagnostic { severity: Severity::Warning, ..Diagnostic::error(message) };
        job.model.reporter.diagnostics(&[warning]);
    }
}
