use std::env;

use reknit_db::{Diagnostic, Severity};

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
    let saves = Saves::watch(&job.model.files());
    let mut saves = job.model.reporter.or_report(saves.map_err(cannot_watch))?;
    let is_outdated = saves.is_outdated();
    let folder = env::current_dir();
    loop {
        _ = job.run(&is_outdated);
        if let Change::Removed = saves.next() {
            let gone = Diagnostic::error(format!("{input} is gone; waiting for it to come back"));
            job.model.reporter.diagnostics(&[Diagnostic { severity: Severity::Warning, ..gone }]);
            while let Change::Removed = saves.next() {}
        }
        // Saves go by the path, and so must reads, if the working folder itself was replaced.
        _ = folder.as_ref().map(env::set_current_dir);
        saves.switch_to(&job.model.files());
    }
}
