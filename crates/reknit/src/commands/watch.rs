use reknit_db::{Diagnostic, Severity};

use super::{Outcome, build::Job};
use crate::{
    cli::BuildArgs,
    config,
    report::describe,
    saves::{Change, Saves},
};

/// Builds now and after every save. It returns only if it cannot start.
pub(crate) fn run(args: BuildArgs) -> Outcome {
    // Watching starts first, so that no save can fall between it and the first build.
    let saves = Saves::watch(&[args.input.clone(), config::path_beside(&args.input)]);
    let mut job = Job::new(args, true);
    let input = job.model.reporter.input.clone();
    let cannot_watch =
        |error| vec![Diagnostic::error(format!("cannot watch {input}: {}", describe(&error)))];
    let mut saves = job.model.reporter.or_report(saves.map_err(cannot_watch))?;
    let is_outdated = saves.is_outdated();
    loop {
        _ = job.run(&is_outdated);
        if let Change::Removed = saves.next() {
            let gone = Diagnostic::error(format!("{input} is gone; waiting for it to come back"));
            job.model.reporter.diagnostics(&[Diagnostic { severity: Severity::Warning, ..gone }]);
            while let Change::Removed = saves.next() {}
        }
    }
}
