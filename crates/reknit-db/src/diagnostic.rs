//! What a build has to say, as plain data.

use reknit_ir::{Frame, Module, OpSource};
use reknit_syntax::{Excerpt, Position, Skeleton, TextRange};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The rule that is the cause: by being blocked, or by being wrong.
    pub rule: Option<String>,
    pub place: Option<Place>,
    /// The calls through which the op was inlined, innermost first.
    pub calls: Vec<Position>,
    /// The lines of the user's program, innermost first.
    pub origin: Vec<Frame>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub position: Position,
    pub excerpt: Excerpt,
}

/// A rule that fired at an op, or that was still blocked there when its pass ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remark {
    pub pass: &'static str,
    pub rule: String,
    /// Why it did not fire; none if it did.
    pub blocked: Option<String>,
    /// Of the op, or of the outermost call that it was inlined through.
    pub position: Position,
    pub origin: Vec<Frame>,
}

impl Diagnostic {
    /// An error about the input as a whole.
    pub fn error(message: impl Into<String>) -> Diagnostic {
        let (calls, origin) = (Vec::new(), Vec::new());
        Diagnostic {
            severity: Severity::Error,
            message: message.into(),
            rule: None,
            place: None,
            calls,
            origin,
        }
    }

    pub(crate) fn at(self, skeleton: &Skeleton, range: TextRange) -> Diagnostic {
        if let Some(line) = skeleton.listed(range.start()) {
            return Diagnostic { message: format!("{} ({line})", self.message), ..self };
        }
        let place =
            Place { position: skeleton.position(range.start()), excerpt: skeleton.excerpt(range) };
        Diagnostic { place: Some(place), ..self }
    }

    /// Places it at an op and the calls that led there.
    pub(crate) fn at_op(
        self,
        skeleton: &Skeleton,
        module: &Module,
        sources: &[OpSource],
    ) -> Diagnostic {
        let Some((op, calls)) = sources.split_first() else { return self };
        let origin = origin(module, sources);
        let calls = calls.iter().map(|call| skeleton.position(call.range.start())).collect();
        Diagnostic { calls, origin, ..self.at(skeleton, op.range) }
    }
}

/// The lines of the user's program behind an op and the calls that led there, each once.
pub(crate) fn origin(module: &Module, sources: &[OpSource]) -> Vec<Frame> {
    let mut origin: Vec<Frame> = Vec::new();
    for frame in sources.iter().flat_map(|source| module.locations.frames(source.location)) {
        if !origin.contains(frame) {
            origin.push(frame.clone());
        }
    }
    origin
}
