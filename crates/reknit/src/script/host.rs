//! The Python process that keeps the libraries imported, and the run that it has forked.

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use camino::{Utf8Path, Utf8PathBuf};

use super::message::Message;
use crate::cli::ScriptArgs;

/// `-c` puts the working folder on the path, where a file of the user's could hide a library.
const PROGRAM: &str =
    "import sys; sys.path[:] = filter(None, sys.path); __import__('reknit._host')._host.main()";
const DEFAULT_PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
/// A host that takes longer than this over an import hangs in it.
const PATIENCE: Duration = Duration::from_secs(60);

/// The Python of the virtual environment that `program` is installed in, which need not be active.
fn python_beside(program: &Path) -> Option<Utf8PathBuf> {
    let folder = Utf8Path::from_path(program)?.parent()?;
    let is_environment = folder.with_file_name("pyvenv.cfg").is_file();
    is_environment.then(|| folder.join(DEFAULT_PYTHON))
}

/// How a host is started.
pub(super) struct Launch {
    pub(super) python: Utf8PathBuf,
    pub(super) working_folder: Utf8PathBuf,
    own_folder: PathBuf,
    /// The script and its arguments.
    arguments: Vec<String>,
}

impl Launch {
    pub(super) fn new(
        script: &Utf8Path,
        args: ScriptArgs,
        own_folder: &Path,
    ) -> io::Result<Launch> {
        let python = args.python.or_else(|| python_beside(&std::env::current_exe().ok()?));
        let python = python.unwrap_or(DEFAULT_PYTHON.into());
        // This process follows the script from folder to folder.
        let is_on_path = python.parent() == Some("".into());
        Ok(Launch {
            python: if is_on_path { python } else { camino::absolute_utf8(python)? },
            working_folder: camino::absolute_utf8(".")?,
            own_folder: own_folder.to_owned(),
            arguments: [script.to_string()].into_iter().chain(args.arguments).collect(),
        })
    }
}

pub(super) struct Host {
    process: Child,
    messages: Receiver<Message>,
    run: Option<Run>,
    /// Whether it may have imported libraries.
    pub(super) is_warm: bool,
    is_gone: bool,
}

#[derive(Clone, Copy)]
struct Run {
    /// It leads a group of processes.
    process: u32,
    /// Whether it is the host itself, which could not fork.
    is_last: bool,
}

impl Host {
    pub(super) fn spawn(launch: &Launch, is_warm: bool) -> io::Result<Host> {
        let mut command = Command::new(&launch.python);
        command.args(["-c", PROGRAM]).arg(&launch.own_folder).args(&launch.arguments);
        command.current_dir(&launch.working_folder).env("REKNIT_BINARY", env::current_exe()?);
        // Ctrl-C ends only this process. The host sees its pipe close, and cleans up.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(process.stdout.take().expect("it is piped")).split(b'\n');
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            // A run that was killed may have left half a line.
            let whole = lines.map_while(Result::ok).flat_map(|it| serde_json::from_slice(&it));
            whole.for_each(|message| _ = sender.send(message));
        });
        Ok(Host { process, messages, run: None, is_warm, is_gone: false })
    }

    pub(super) fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub(super) fn order_run(&mut self) {
        self.send("{\"event\": \"run\"}\n");
    }

    /// If the host has gone, [`Host::receive`] will tell.
    pub(super) fn send(&mut self, line: &str) {
        _ = self.process.stdin.as_mut().expect("it is piped").write_all(line.as_bytes());
    }

    /// None if nothing comes in time.
    pub(super) fn receive(&mut self, patience: Duration) -> Option<Message> {
        let message = match self.messages.recv_timeout(patience) {
            Ok(message) => message,
            Err(RecvTimeoutError::Disconnected) => {
                self.is_gone = true;
                Message::Gone { status: self.process.wait().map_or(1, number) }
            }
            Err(RecvTimeoutError::Timeout) => return None,
        };
        match message {
            Message::Started { process, is_last } => self.run = Some(Run { process, is_last }),
            Message::Ended { .. } => (self.run, self.is_warm) = (None, true),
            _ => {}
        }
        Some(message)
    }

    /// Tells whether the host is left for another run.
    pub(super) fn kill_run(&mut self) -> bool {
        self.run.iter().for_each(|run| kill_group(run.process));
        !self.is_gone && !self.run.is_some_and(|run| run.is_last)
    }

    /// Waits until the last run is over, and tells whether the host is ready for the next.
    pub(super) fn await_rest(&mut self) -> bool {
        let start = Instant::now();
        while self.is_running() && !self.is_gone && start.elapsed() < PATIENCE {
            self.receive(PATIENCE);
        }
        !self.is_running() && !self.is_gone
    }
}

impl Drop for Host {
    /// It is killed before its pipe closes, which it would take for the end of `watch`.
    fn drop(&mut self) {
        while !self.is_gone && self.receive(Duration::ZERO).is_some() {}
        self.kill_run();
        if !self.is_gone {
            kill_group(self.process.id());
            _ = self.process.kill();
            _ = self.process.wait();
        }
    }
}

/// As Python counts: a signal is negative.
fn number(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return -signal;
    }
    status.code().unwrap_or(1)
}

#[cfg(unix)]
fn kill_group(leader: u32) {
    use rustix::process::{Pid, Signal, kill_process_group};
    if let Some(leader) = Pid::from_raw(leader as i32) {
        _ = kill_process_group(leader, Signal::KILL);
    }
}

/// There, a run is always the host itself.
#[cfg(not(unix))]
fn kill_group(_: u32) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_in_a_virtual_environment_takes_its_python() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("bin/reknit");
        assert_eq!(python_beside(&program), None);
        std::fs::write(folder.path().join("pyvenv.cfg"), "").unwrap();
        assert_eq!(python_beside(&program).unwrap(), program.with_file_name(DEFAULT_PYTHON));
    }
}
