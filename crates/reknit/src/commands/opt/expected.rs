//! `-verify-diagnostics`: comments such as `// expected-error @+1 {{text}}`.

use std::sync::LazyLock;

use regex_lite::Regex;
use reknit_compiler::{Diagnostic, Severity};

static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"expected-(error|warning|remark|note)(-re)?\s*(?:@([+-]\d+|above|below))?\s*\{\{(.*)\}\}";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The diagnostics that `text` does not expect, and an error for each one that it expects in vain.
pub(super) fn mismatches(
    text: &str,
    lines_before: usize,
    found: Vec<Diagnostic>,
) -> Vec<Diagnostic> {
    let comments: Vec<_> = text.lines().map(|line| COMMENT.captures(line)).collect();
    let (mut is_expected, mut missing) = (vec![false; found.len()], Vec::new());
    for (at, comment) in comments.iter().enumerate() {
        let Some(comment) = comment else { continue };
        let (kind, message) = (&comment[1], &comment[4]);
        let is_code = |&line: &usize| comments[line].is_none();
        let target = match comment.get(3).map(|it| it.as_str()) {
            None => Some(at),
            Some("above") => (0..at).rfind(is_code),
            Some("below") => (at..comments.len()).find(is_code),
            Some(offset) => offset.parse().ok().and_then(|offset| at.checked_add_signed(offset)),
        };
        let line = target.map(|target| lines_before + target + 1);
        let pattern = pattern(message, comment.get(2).is_some());
        let mut is_met = false;
        for (diagnostic, is_expected) in found.iter().zip(&mut is_expected) {
            if diagnostic.severity.name() == kind
                && diagnostic.place.as_ref().map(|place| place.position.line) == line
                && pattern.as_ref().is_some_and(|pattern| pattern.is_match(&diagnostic.message))
            {
                (is_met, *is_expected) = (true, true);
            }
        }
        if !is_met {
            let fault = if pattern.is_some() { "was not produced" } else { "is no valid pattern" };
            let line = lines_before + at + 1;
            let message = format!("line {line}: expected {kind} \"{message}\" {fault}");
            missing.push(Diagnostic::error(message));
        }
    }
    let unexpected = found.into_iter().zip(is_expected).filter(|(_, is_expected)| !is_expected);
    let unexpected = unexpected.map(|(it, _)| Diagnostic {
        message: format!("unexpected {}: {}", it.severity.name(), it.message),
        severity: Severity::Error,
        ..it
    });
    unexpected.chain(missing).collect()
}

/// Matches `message` literally, but for its `{{…}}` parts if it has patterns.
fn pattern(message: &str, has_patterns: bool) -> Option<Regex> {
    let (mut pattern, mut rest) = (String::new(), message);
    while let Some((literal, after)) = rest.split_once("{{").filter(|_| has_patterns) {
        let (inner, after) = after.split_once("}}")?;
        pattern += &format!("{}(?:{inner})", regex_lite::escape(literal));
        rest = after;
    }
    Regex::new(&(pattern + &regex_lite::escape(rest))).ok()
}
