//! Runs a user's Python script, and tells what it does.
//!
//! The script runs in a [`Host`], whose other half is `reknit._host` in the Python package.

mod host;
mod message;
mod sources;

use std::{fs, io, time::Duration};

use camino::{Utf8Path, Utf8PathBuf};
use reknit_compiler::Diagnostic;
use tempfile::TempDir;

use self::{
    host::{Host, Launch},
    message::Message,
};
pub(crate) use self::{
    message::{Conversion, placed},
    sources::Sources,
};
use crate::{
    cli::ScriptArgs,
    report::{cannot, describe},
    served::Request,
};

/// How often the sources are looked at while the script says nothing.
const TICK: Duration = Duration::from_millis(20);

pub(crate) struct Script {
    /// As the user gave it.
    name: Utf8PathBuf,
    pub(crate) sources: Sources,
    /// Declared before the folder, since it must end before that is removed.
    host: Option<Host>,
    launch: Launch,
    /// Holds the journal of the imports, and the files that are handed to the compiler.
    folder: TempDir,
}

pub(crate) enum Step {
    /// It waits for [`Script::answer`].
    Compile(Request),
    Converted(Conversion),
    /// It is still at work.
    Quiet,
    /// It has ended, with those of its errors that no conversion has had.
    Finished(Vec<Diagnostic>),
    /// Python did not get as far as the script.
    Unstarted(Diagnostic),
    /// A newer save has come, and it was killed.
    Outdated,
}

impl Script {
    pub(crate) fn new(name: &Utf8Path, args: ScriptArgs) -> Result<Script, Vec<Diagnostic>> {
        let unreadable = |error| vec![cannot("read", name, &error)];
        fs::read(name).map_err(unreadable)?;
        let path = camino::absolute_utf8(name).map_err(unreadable)?;
        let prepare = || {
            let folder = tempfile::Builder::new().prefix("reknit-watch-").tempdir()?;
            io::Result::Ok((Launch::new(name, args, folder.path())?, folder))
        };
        let (launch, folder) = prepare().map_err(|error| vec![cannot("run", name, &error)])?;
        let sources = Sources::new(path, folder.path());
        Ok(Script { name: name.to_owned(), sources, host: None, launch, folder })
    }

    /// Where the script starts, and where the paths in messages start from.
    pub(crate) fn working_folder(&self) -> &Utf8Path {
        &self.launch.working_folder
    }

    /// Starts a run. [`Script::next`] then tells its steps.
    pub(crate) fn start(&mut self) {
        if self.host.as_mut().is_some_and(|host| !host.await_rest()) {
            self.forget_imports();
        }
        let scratch = self.folder.path().join("scratch");
        _ = fs::remove_dir_all(&scratch);
        _ = fs::create_dir_all(&scratch);
        self.sources.restart();
        self.host.iter_mut().for_each(Host::order_run);
    }

    pub(crate) fn next(&mut self) -> Step {
        loop {
            let host = match &mut self.host {
                Some(host) => host,
                None => match Host::spawn(&self.launch, false) {
                    Ok(host) => {
                        let host = self.host.insert(host);
                        host.order_run();
                        host
                    }
                    Err(error) => return self.unstarted(&describe(&error)),
                },
            };
            if host.is_running() && self.sources.is_outdated() {
                self.stop();
                return Step::Outdated;
            }
            // A run tells of its own write before it, so silence after a change means another's.
            let has_new_data = host.is_running() && self.sources.has_new_data();
            match host.receive(TICK) {
                None if has_new_data => {
                    self.stop();
                    return Step::Outdated;
                }
                None => return Step::Quiet,
                Some(Message::Started { .. }) => {}
                Some(Message::Read { path, kind, stamp }) => self.sources.note(path, kind, stamp),
                Some(Message::Wrote { path }) => self.sources.note_written(path),
                Some(Message::Compile(request)) => return Step::Compile(request),
                Some(Message::Converted(conversion)) => return Step::Converted(conversion),
                Some(Message::Finished { diagnostics }) => {
                    self.stop();
                    return Step::Finished(placed(diagnostics, &self.name, self.working_folder()));
                }
                Some(Message::Ended { status }) => return self.crashed(status),
                Some(Message::Gone { status }) if host.is_running() => return self.crashed(status),
                Some(Message::Gone { .. }) if !host.is_warm => {
                    self.forget_imports();
                    return self.unstarted("it has no `reknit` of this version");
                }
                Some(Message::Outgrown | Message::Gone { .. }) => {
                    self.forget_imports();
                    self.start();
                }
            }
        }
    }

    pub(crate) fn answer(&mut self, line: &str) {
        self.host.iter_mut().for_each(|host| host.send(line));
    }

    /// Kills the run and all that it has started, if there is any left.
    pub(crate) fn stop(&mut self) {
        self.sources.finish();
        if self.host.as_mut().is_some_and(|host| !host.kill_run()) {
            self.host = None;
            self.host = Host::spawn(&self.launch, true).ok();
        }
    }

    fn crashed(&mut self, status: i32) -> Step {
        self.stop();
        let how = match status {
            ..0 => format!("was killed by signal {}", -status),
            _ => format!("exited at once, with the status {status}"),
        };
        Step::Finished(vec![Diagnostic::error(format!("Python {how}"))])
    }

    fn unstarted(&self, cause: &str) -> Step {
        let (name, python) = (&self.name, &self.launch.python);
        Step::Unstarted(Diagnostic::error(format!(
            "cannot run {name} with `{python}`: {cause}; name another Python with `--python`"
        )))
    }

    /// Ends the host, and has the next one start cold.
    fn forget_imports(&mut self) {
        self.host = None;
        _ = fs::remove_file(self.folder.path().join("imports"));
    }
}
