use std::time::Duration;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anstyle::{AnsiColor, Style};
use camino::Utf8Path;
use reknit_compiler::{Build, Diagnostic, Frame, Output, Place, Quantized, Severity};
use reknit_ide::wording::{self, counted, size};

/// More errors than this scroll the first ones away; the JSON messages have them all.
const MAX_SHOWN: usize = 100;
const MAX_FRAMES: usize = 4;
const MAX_LINES: usize = 10;
const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(super) const BAD: Style = AnsiColor::Red.on_default().bold();

/// The outcome of a build, without its diagnostics.
pub(super) fn built(output: &Utf8Path, build: &Build, time: Duration) -> String {
    let status = match &build.output {
        Some(it) => success("built", &format!("{output} {}", totals(it, &build.diagnostics, time))),
        None if output.is_file() => {
            failure(&build.diagnostics, &format!("; {output} is unchanged"))
        }
        None => failure(&build.diagnostics, ""),
    };
    status + &build.quantized.as_ref().map(quantized).unwrap_or_default()
}

/// `in 12 ms: 37 ops, 46.8 MB`.
pub(crate) fn totals(output: &Output, warnings: &[Diagnostic], time: Duration) -> String {
    let (ops, size) = (counted(output.ops(), "op", "ops"), size(output.size()));
    let warnings = match warnings.len() {
        0 => String::new(),
        count => format!(", {}", counted(count, "warning", "warnings")),
    };
    format!("in {}: {ops}, {size}{warnings}", duration(time))
}

/// A line on what was quantized, and at what cost.
pub(crate) fn quantized(quantized: &Quantized) -> String {
    let lines = [wording::quantized(quantized)].into_iter().chain(wording::widened(quantized));
    lines.map(|line| format!("  {}\n", printable(&line))).collect()
}

pub(crate) fn success(verb: &str, rest: &str) -> String {
    format!("{GOOD}{verb}{GOOD:#} {}\n", printable(rest))
}

pub(crate) fn failure(diagnostics: &[Diagnostic], rest: &str) -> String {
    let errors = diagnostics.iter().filter(|it| it.severity == Severity::Error).count();
    format!("{BAD}failed{BAD:#} with {}{}\n", counted(errors, "error", "errors"), printable(rest))
}

pub(super) fn diagnostics(file: &str, diagnostics: &[Diagnostic]) -> String {
    let shown = diagnostics.iter().take(MAX_SHOWN).map(|it| diagnostic(file, it) + "\n");
    let hidden = diagnostics.len().checked_sub(MAX_SHOWN).filter(|&hidden| hidden > 0);
    let more =
        hidden.map(|it| format!("… and {it} more; `--message-format json` lists them all\n\n"));
    shown.chain(more).collect()
}

pub(crate) fn diagnostic(file: &str, diagnostic: &Diagnostic) -> String {
    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Remark => Level::NOTE.with_name("remark"),
    };
    let file = printable(diagnostic.file.as_deref().unwrap_or(file));
    // An error of Python may have several lines.
    let mut lines = diagnostic.message.lines().filter(|it| !it.trim().is_empty()).map(printable);
    let mut group = Group::with_title(level.primary_title(lines.next().unwrap_or_default()));
    if let Some(Place { position, excerpt, .. }) = &diagnostic.place {
        let snippet = Snippet::source(&excerpt.text).path(&file).line_start(position.line);
        let highlight = AnnotationKind::Primary.span(excerpt.highlight.clone());
        group = group.element(snippet.annotation(highlight));
    }
    let calls = diagnostic
        .calls
        .iter()
        .map(|call| format!("called at {file}:{}:{}", call.position.line, call.position.column));
    let is_shown = |frame: &Frame| {
        let line = diagnostic.place.as_ref().map(|place| place.position.line);
        line == Some(frame.line as usize) && Utf8Path::new(&frame.file).ends_with(&file)
    };
    let frames = Frame::own(&diagnostic.origin).filter(|it| !is_shown(it)).take(MAX_FRAMES);
    let frames = frames.map(|frame| format!("from {}", printable(&frame.to_string())));
    let rule = diagnostic.rule.iter().map(|rule| format!("the rule is `{rule}`"));
    let notes = lines.take(MAX_LINES).chain(frames).chain(calls).chain(rule);
    let notes = notes.map(|note| Level::NOTE.message(note));
    let text = Renderer::styled().render(&[group.elements(notes)]) + "\n";
    let Some(Place { position, excerpt, .. }) = &diagnostic.place else { return text };
    // The renderer takes the column from the excerpt, which may start in the middle of its line.
    let place = |column: u64| format!("{file}:{}:{column}\n", position.line);
    let in_excerpt = excerpt.text[..excerpt.highlight.start].chars().count() as u64 + 1;
    text.replacen(&place(in_excerpt), &place(position.column), 1)
}

/// Text from a user's file, without the control characters that a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    const MAX_LENGTH: usize = 1000;
    let shown = text
        .chars()
        .take(MAX_LENGTH)
        .map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c });
    shown.chain(text.chars().nth(MAX_LENGTH).map(|_| '…')).collect()
}

pub(crate) fn duration(time: Duration) -> String {
    match time.as_millis() {
        0..10 => format!("{:.1} ms", time.as_secs_f64() * 1e3),
        millis @ 10..1000 => format!("{millis} ms"),
        _ => format!("{:.2} s", time.as_secs_f64()),
    }
}
