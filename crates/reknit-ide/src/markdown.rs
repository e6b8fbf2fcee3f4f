//! Markdown in which the model's own text stays text.

/// Longer lines are cut: a hover is no place for a list of a thousand scales.
const MAX_LINE: usize = 200;

fn shortened(text: &str) -> String {
    let letters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    letters.take(MAX_LINE).chain(text.chars().nth(MAX_LINE).map(|_| '…')).collect()
}

/// A span of code, between more backticks than it holds in a row.
pub(crate) fn code(text: &str) -> String {
    let text = shortened(text);
    match text.split(|c| c != '`').map(str::len).max().unwrap_or(0) {
        0 => format!("`{text}`"),
        longest => format!("{0} {text} {0}", "`".repeat(longest + 1)),
    }
}

/// A sentence of ours that may quote the model.
pub(crate) fn plain(text: &str) -> String {
    let escaped = |c: char| "\\`*_[]<>&!#|~:@$".contains(c).then_some('\\').into_iter().chain([c]);
    shortened(text).chars().flat_map(escaped).collect()
}
