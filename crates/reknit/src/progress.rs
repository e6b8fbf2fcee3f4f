//! A progress bar for long builds, and the points at which a build can be called off.

use std::{
    io::{self, Read, Write},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use reknit_db::{Observer, Phase};

/// A build that is done sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);
/// A long read or write is cut into pieces of this size, so that it can be followed and called off.
const PIECE: usize = 8 << 20;

pub(crate) struct Progress<'a> {
    bar: Option<ProgressBar>,
    start: Instant,
    is_outdated: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Progress<'a> {
    pub(crate) fn new(is_shown: bool, is_outdated: &'a (dyn Fn() -> bool + Sync)) -> Progress<'a> {
        let bar = is_shown.then(|| {
            let style =
                ProgressStyle::with_template("{msg:>18.cyan.bold} [{bar:30}] {percent:>3}%");
            ProgressBar::hidden()
                .with_style(style.unwrap_or(ProgressStyle::default_bar()).progress_chars("=> "))
        });
        Progress { bar, start: Instant::now(), is_outdated }
    }

    fn begin(&self, activity: &'static str, steps: u64) {
        if let Some(bar) = &self.bar {
            bar.set_position(0);
            bar.set_length(steps);
            bar.set_message(activity);
        }
    }

    /// Starts an activity whose progress is the bytes that go through `stream`.
    pub(crate) fn tracking<S>(
        &self,
        activity: &'static str,
        bytes: u64,
        stream: S,
    ) -> Tracked<'_, S> {
        self.begin(activity, bytes);
        Tracked { progress: self, stream, bytes }
    }
}

impl Observer for Progress<'_> {
    fn enter(&self, phase: Phase, steps: u64) {
        let activity = match phase {
            Phase::Passes => "running passes",
            Phase::Calibration => "calibrating",
            Phase::Error => "measuring error",
            Phase::Constants => "folding constants",
        };
        self.begin(activity, steps);
    }

    fn advance(&self, steps: u64) {
        let Some(bar) = &self.bar else { return };
        if bar.is_hidden() && self.start.elapsed() > PATIENCE {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(steps);
    }

    fn is_outdated(&self) -> bool {
        (self.is_outdated)()
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

pub(crate) struct Tracked<'a, S> {
    progress: &'a Progress<'a>,
    stream: S,
    bytes: u64,
}

impl<S> Tracked<'_, S> {
    fn counted(&self, bytes: usize) -> io::Result<usize> {
        self.progress.advance(bytes as u64);
        if self.progress.is_outdated() {
            Err(io::Error::other("a newer save came"))
        } else {
            Ok(bytes)
        }
    }
}

impl<S: Read> Read for Tracked<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.stream.read(buffer)?;
        self.counted(bytes)
    }

    /// A buffer that grew by doubling would touch twice the memory.
    fn read_to_end(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let start = buffer.len();
        buffer.try_reserve(self.bytes as usize)?;
        while let bytes @ 1.. = self.stream.by_ref().take(PIECE as u64).read_to_end(buffer)? {
            self.counted(bytes)?;
        }
        Ok(buffer.len() - start)
    }
}

impl<S: Write> Write for Tracked<'_, S> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let bytes = self.stream.write(&buffer[..buffer.len().min(PIECE)])?;
        self.counted(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
