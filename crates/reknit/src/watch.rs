use std::process::ExitCode;

use reknit_db::{Diagnostic, Severity};

use crate::{
    job::{Job, describe},
    saves::{Change, Saves},
};

/// Builds now and after every save. It returns only if it cannot start.
pub(crate) fn run(mut job: Job) -> ExitCode {
    let input = job.reporter.input.clone();
    // Watching starts first, so that no save can fall between it and the first build.
    let mut saves = match Saves::watch(&job.options.input.clone().unwrap_or_default()) {
        Ok(saves) => saves,
        Err(error) => {
            job.reporter.diagnostic(&Diagnostic::error(format!(
                "cannot watch {input}: {}",
                describe(&error)
            )));
            return ExitCode::FAILURE;
        }
    };
    let is_outdated = saves.is_outdated();
    loop {
        _ = job.run(&is_outdated);
        if let Change::Removed = saves.next() {
            let gone = Diagnostic::error(format!("{input} is gone; waiting for it to come back"));
            job.reporter.diagnostic(&Diagnostic { severity: Severity::Warning, ..gone });
            while let Change::Removed = saves.next() {}
        }
    }
}
