//! Following a build from outside, and calling it off.

/// What a build is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Reading,
    Passes,
    Constants,
    Calibration,
    /// Of the way in which weights are rounded.
    Tuning,
    /// Of a quantized model.
    Error,
}

/// Follows a build from outside, and may call it off.
pub trait Observer: Sync {
    fn enter(&self, _phase: Phase, _steps: u64) {}

    fn advance(&self, _steps: u64) {}

    /// Whether the result is no longer wanted.
    fn is_outdated(&self) -> bool {
        false
    }
}

impl Observer for () {}

/// The build was called off. What it had finished is kept for the next one.
#[derive(Debug)]
pub struct Outdated;

impl Outdated {
    pub fn check(observer: &dyn Observer) -> Result<(), Outdated> {
        if observer.is_outdated() { Err(Outdated) } else { Ok(()) }
    }
}
