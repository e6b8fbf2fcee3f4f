//! What a build has to say, as plain data.

use std::ops::Range;

use reknit_db::Provenance;
use reknit_ir::{Frame, Module, OpId, OpSource, Symbol};
use reknit_rewrite::RuleName;
use reknit_syntax::{Excerpt, Position, Skeleton, TextRange};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
    /// What an analysis found.
    Remark,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Remark => "remark",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The rule that is the cause: by being blocked, or by being wrong.
    pub rule: Option<String>,
    /// The file that it is about, if that is not the model.
    pub file: Option<String>,
    pub place: Option<Place>,
    /// The calls through which the op was inlined, innermost first.
    pub calls: Vec<Place>,
    /// The lines of the user's program, innermost first.
    pub origin: Vec<Frame>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub position: Position,
    /// In the skeleton.
    pub range: TextRange,
    pub excerpt: Excerpt,
}

impl Place {
    fn new(skeleton: &Skeleton, range: TextRange) -> Place {
        let position = skeleton.position(range.start());
        Place { position, range, excerpt: skeleton.excerpt(range) }
    }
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
    /// Of the op and then those calls, in the skeleton.
    pub ranges: Vec<TextRange>,
    pub origin: Vec<Frame>,
}

impl Diagnostic {
    pub fn warning(message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(message) }
    }

    /// An error about the input as a whole.
    pub fn error(message: impl Into<String>) -> Diagnostic {
        let (calls, origin) = (Vec::new(), Vec::new());
        Diagnostic {
            severity: Severity::Error,
            message: message.into(),
            rule: None,
            file: None,
            place: None,
            calls,
            origin,
        }
    }

    /// What is said after a panic.
    pub fn own_fault() -> Diagnostic {
        Diagnostic::error("reknit failed on this input, which is a fault in reknit")
    }

    /// Places it at some bytes of another file than the model.
    pub fn in_file(self, name: &str, text: &str, bytes: Range<usize>) -> Diagnostic {
        let [start, end] = [bytes.start, bytes.end].map(|it| text.floor_char_boundary(it) as u32);
        let placed = self.at(
            &Skeleton::new(text.to_owned(), Vec::new()),
            TextRange::new(start.into(), end.into()),
        );
        Diagnostic { file: Some(name.to_owned()), ..placed }
    }

    pub(crate) fn at(self, skeleton: &Skeleton, range: TextRange) -> Diagnostic {
        if let Some(line) = skeleton.listed(range.start()) {
            return Diagnostic { message: format!("{} ({line})", self.message), ..self };
        }
        Diagnostic { place: Some(Place::new(skeleton, range)), ..self }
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
        let calls = calls.iter().map(|call| Place::new(skeleton, call.range)).collect();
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

impl Remark {
    /// Every rule that fired or stayed blocked on the way to some stages, pass by pass.
    pub(crate) fn all(provenance: &Provenance<'_>, listing: &Skeleton) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for (symbol, passes_done, lineage) in provenance.lineages() {
            let fired = lineage.steps.iter().map(|step| (step.ops[0], step.rule, None));
            let blocked =
                lineage.blocked.iter().map(|it| (it.op, it.rule, Some(it.reason.clone())));
            remarks.extend(fired.chain(blocked).filter_map(|(op, rule, reason)| {
                Remark::new(provenance, listing, (symbol, passes_done, op), rule, reason)
            }));
        }
        remarks
    }

    /// A remark on an op of a function, by its id while the last of so many passes ran.
    pub(crate) fn new(
        provenance: &Provenance<'_>,
        listing: &Skeleton,
        (symbol, passes_done, op): (&Symbol, usize, OpId),
        rule: RuleName,
        blocked: Option<String>,
    ) -> Option<Remark> {
        let sources = provenance.sources(symbol, passes_done, op);
        Some(Remark {
            pass: provenance.pass(passes_done).name,
            rule: rule.to_string(),
            blocked,
            position: listing.position(sources.last()?.range.start()),
            ranges: sources.iter().map(|source| source.range).collect(),
            origin: origin(provenance.module, &sources),
        })
    }
}
