use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anstyle::{AnsiColor, Style};
use reknit_db::{Build, Diagnostic, Place, Severity, Work};

use super::Reporter;

/// More errors than this scroll the first ones away; the JSON messages have them all.
const MAX_SHOWN: usize = 100;
const MAX_FRAMES: usize = 4;
const CLEAR_SCREEN: &str = "\x1b[2J\x1b[H";
const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const QUIET: Style = Style::new().dimmed();

pub(super) fn built(reporter: &Reporter, build: &Build, time: Duration) -> String {
    let (input, output) =
        (printable(&reporter.input), printable(&reporter.output.display().to_string()));
    let mut diagnostics: String = build
        .diagnostics
        .iter()
        .take(MAX_SHOWN)
        .map(|it| diagnostic(&reporter.input, it) + "\n")
        .collect();
    if let Some(hidden @ 1..) = build.diagnostics.len().checked_sub(MAX_SHOWN) {
        diagnostics += &format!("… and {hidden} more; `--message-format json` lists them all\n\n");
    }
    let status = match &build.output {
        Some(built) => {
            let (ops, size) = (counted(built.ops(), "op", "ops"), size(built.size()));
            format!("{GOOD}built{GOOD:#} {output} in {}: {ops}, {size}\n", duration(time))
        }
        None => {
            let errors =
                build.diagnostics.iter().filter(|it| it.severity == Severity::Error).count();
            let kept = if reporter.output.is_file() {
                format!("; {output} is unchanged")
            } else {
                String::new()
            };
            format!("{BAD}failed{BAD:#} with {}{kept}\n", counted(errors, "error", "errors"))
        }
    };
    if !reporter.is_watching {
        return diagnostics + &status;
    }
    let reuse = if build.output.is_some() {
        format!("{QUIET}{}{QUIET:#}\n", work(&build.work))
    } else {
        String::new()
    };
    match io::stderr().is_terminal() {
        true => format!(
            "{CLEAR_SCREEN}{QUIET}watching {input}{QUIET:#}\n\n{status}{reuse}\n{diagnostics}"
        ),
        false => diagnostics + &status + &reuse,
    }
}

fn work(work: &Work) -> String {
    let (passes, reused) = (counted(work.passes_run.len(), "pass", "passes"), work.passes_reused);
    format!(
        "  ran {passes} and reused {reused}; evaluated {}",
        counted(work.constants_evaluated, "constant", "constants")
    )
}

pub(crate) fn diagnostic(file: &str, diagnostic: &Diagnostic) -> String {
    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let file = printable(file);
    let mut group = Group::with_title(level.primary_title(printable(&diagnostic.message)));
    if let Some(Place { position, excerpt }) = &diagnostic.place {
        let snippet = Snippet::source(&excerpt.text).path(&file).line_start(position.line);
        let highlight = AnnotationKind::Primary.span(excerpt.highlight.clone());
        group = group.element(snippet.annotation(highlight));
    }
    let calls = diagnostic
        .calls
        .iter()
        .map(|call| format!("called at {file}:{}:{}", call.line, call.column));
    let frames = diagnostic
        .origin
        .iter()
        .take(MAX_FRAMES)
        .map(|frame| format!("from {}:{}", printable(&frame.file), frame.line));
    let rule = diagnostic.rule.iter().map(|rule| format!("the rule `{rule}` was blocked"));
    let notes = frames.chain(calls).chain(rule).map(|note| Level::NOTE.message(note));
    let text = Renderer::styled().render(&[group.elements(notes)]) + "\n";
    let Some(Place { position, excerpt }) = &diagnostic.place else { return text };
    // The renderer takes the column from the excerpt, which may start in the middle of its line.
    let place = |column: u64| format!("{file}:{}:{column}\n", position.line);
    let in_excerpt = excerpt.text[..excerpt.highlight.start].chars().count() as u64 + 1;
    text.replacen(&place(in_excerpt), &place(position.column), 1)
}

/// Text from a user's file, without the control characters that a terminal would obey.
fn printable(text: &str) -> String {
    const MAX_LENGTH: usize = 1000;
    let shown = text
        .chars()
        .take(MAX_LENGTH)
        .map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c });
    shown.chain(text.chars().nth(MAX_LENGTH).map(|_| '…')).collect()
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} bytes"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.2} GB", bytes as f64 / 1e9),
    }
}

fn duration(time: Duration) -> String {
    match time.as_millis() {
        0..10 => format!("{:.1} ms", time.as_secs_f64() * 1e3),
        millis @ 10..1000 => format!("{millis} ms"),
        _ => format!("{:.2} s", time.as_secs_f64()),
    }
}
