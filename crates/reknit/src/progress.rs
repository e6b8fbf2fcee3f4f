//! A progress bar for long builds, and the points at which a build can be called off.

use std::{
    io,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use reknit_compiler::{Observer, Phase};

/// A build that is done sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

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

    pub(crate) fn begin(&self, activity: &'static str, steps: u64) {
        if let Some(bar) = &self.bar {
            bar.set_position(0);
            bar.set_length(steps);
            bar.set_message(activity);
        }
    }

    /// Advances, and fails if the work is no longer wanted.
    pub(crate) fn count(&self, bytes: usize) -> io::Result<()> {
        self.advance(bytes as u64);
        if self.is_outdated() { Err(io::Error::other("a newer save came")) } else { Ok(()) }
    }
}

impl Observer for Progress<'_> {
    fn enter(&self, phase: Phase, steps: u64) {
        let activity = match phase {
            Phase::Reading => "reading",
            Phase::Passes => "running passes",
            Phase::Calibration => "calibrating",
            Phase::Tuning => "tuning weights",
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
