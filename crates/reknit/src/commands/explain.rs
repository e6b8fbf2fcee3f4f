mod script;

use std::cmp::Reverse;

use anstyle::Style;
use camino::{Utf8Path, Utf8PathBuf};
use reknit_compiler::{
    Diagnostic, Explanation, Format, Frame, LayerError, LeastRuntime, Output, OutputOp, Remark,
    Severity, SlowOp, Subject, Survey,
};
use reknit_ide::wording::{self, grouped, times};
use serde_json::json;

use super::{Failed, Outcome};
use crate::{
    cli::{ExplainArgs, MessageFormat, refuse},
    output,
    progress::Progress,
    report::{self, cannot, human, json},
};

const HEADING: Style = Style::new().bold();
/// A summary fits on one screen.
const MAX_BLOCKED: usize = 6;
const MAX_ERRORS: usize = 8;
const MAX_OPS: usize = 20;

pub(crate) fn run(args: ExplainArgs) -> Outcome {
    let (input, line) = split_line(&args.input);
    let is_script = args.script.is_script(&input, &args.options, "explain");
    let subject = match (line, args.source.as_deref().map(Utf8Path::new).map(split_line)) {
        (None, None) => None,
        (Some(line), None) if is_script => Some((input.file_name().map(str::to_owned), line)),
        (Some(line), None) => Some((None, line)),
        (None, Some((file, Some(line)))) => Some((Some(file.to_string()), line)),
        (None, Some((_, None))) => refuse("explain", "`--source` takes `FILE:LINE`"),
        (Some(_), Some(_)) => refuse("explain", "give a line of the model or `--source`, not both"),
    };
    let page = args.html.map(|page| page_path(page, &input, subject.is_some()));
    let model = args.options.model(&input, "explain");
    model.spare_inputs(&page).unwrap_or_else(|message| refuse("explain", &message));
    let model = if is_script {
        script::model(model.reporter, args.script, args.call)?
    } else {
        model.loaded()?
    };
    let reporter = &model.reporter;
    let progress = Progress::new(reporter.shows_progress(), &|| false);
    let survey = model.compiler.survey_whole(&progress);
    drop(progress);
    let survey = reporter.or_report(survey)?;
    let explanation = survey.explain(match &subject {
        None => Subject::Model,
        Some((None, line)) => Subject::Line(*line as usize),
        Some((Some(file), line)) => Subject::Source(file, *line),
    });
    let place =
        subject.map(|(file, line)| format!("{}:{line}", file.as_ref().unwrap_or(&reporter.input)));
    if let Some(place) = place.as_ref().filter(|_| explanation.written.is_empty()) {
        reporter.diagnostics(&[Diagnostic::error(format!("no op of the model is at {place}"))]);
        return Err(Failed);
    }
    // Only a summary needs the size, and with it the weights.
    let build = place.is_none().then(|| model.compiler.build(Format::Tflite, &()).ok()).flatten();
    let output = build.as_ref().and_then(|build| build.output.as_ref());
    let totals = Totals {
        bytes: output.map(Output::size),
        least_runtime: output.and_then(Output::least_runtime),
        peak_memory: survey.peak_memory(),
    };
    let lines =
        if model.compiler.is_text() && !is_script { Lines::OfText } else { Lines::OfProgram };
    report::print(&match (reporter.format, place) {
        (MessageFormat::Json, _) => events(&reporter.input, &explanation, totals, &survey),
        (MessageFormat::Human, Some(place)) => story(&place, &explanation, lines),
        (MessageFormat::Human, None) => {
            summary(&reporter.input, &explanation, totals, &survey, lines)
        }
    })?;
    let mut diagnostics = build.map(|build| build.diagnostics).unwrap_or_default();
    if let Some(path) = page {
        let notes: Vec<_> = survey
            .quantized
            .iter()
            .map(wording::quantized)
            .chain(totals.least_runtime.map(least_runtime))
            .chain(diagnostics.iter().map(note))
            .collect();
        let page = reknit_report::page(
            camino::Utf8Path::new(&reporter.input).file_name().unwrap_or(&reporter.input),
            &headline(&explanation, totals),
            &notes,
            &survey.graph(),
        );
        match output::replace(&path, |file| file.write_all(page.as_bytes())) {
            Err(error) => diagnostics.push(cannot("write", &path, &error)),
            Ok(_) if reporter.format == MessageFormat::Json => {}
            Ok(_) => _ = reporter.send(&human::success("wrote", path.as_str())),
        }
    }
    reporter.diagnostics(&diagnostics);
    if diagnostics.iter().any(|it| it.severity == Severity::Error) { Err(Failed) } else { Ok(()) }
}

#[derive(Clone, Copy)]
struct Totals {
    /// Of the output, if there can be one.
    bytes: Option<u64>,
    least_runtime: Option<LeastRuntime>,
    peak_memory: u64,
}

/// Which lines a place is told by.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lines {
    OfText,
    /// A binary file has none that users could look at, but may name those of their program.
    OfProgram,
}

fn page_path(given: Option<Utf8PathBuf>, input: &Utf8Path, is_of_a_line: bool) -> Utf8PathBuf {
    match given.unwrap_or_else(|| input.with_extension("html")) {
        _ if is_of_a_line => refuse("explain", "`--html` shows the whole model, not a line"),
        path if path.file_stem() == Some("-") => refuse("explain", "`--html` needs a file"),
        path => path,
    }
}

fn note(diagnostic: &Diagnostic) -> String {
    let line = diagnostic.place.iter().map(|it| format!("Line {}: ", it.position.line));
    line.chain([diagnostic.message.clone()]).collect()
}

/// Splits `FILE:LINE`, unless that is itself the name of a file.
fn split_line(path: &Utf8Path) -> (Utf8PathBuf, Option<u32>) {
    let split = path.as_str().rsplit_once(':').filter(|_| !path.exists());
    match split.and_then(|(file, line)| Some((file, line.parse().ok()?))) {
        Some((file, line)) => (file.into(), Some(line)),
        None => (path.to_owned(), None),
    }
}

fn ops(explanation: &Explanation) -> impl Iterator<Item = &OutputOp> {
    explanation.became.iter().filter(|op| !op.is_constant)
}

fn multiply_adds(explanation: &Explanation) -> u64 {
    ops(explanation).fold(0, |total, op| total.saturating_add(op.multiply_adds))
}

fn headline(explanation: &Explanation, Totals { bytes, peak_memory, .. }: Totals) -> String {
    format!(
        "{} → {}, {}, {} multiply-adds, {} of activations at the peak",
        explanation.written.len(),
        wording::counted(ops(explanation).count(), "op", "ops"),
        bytes.map_or("cannot be converted".to_owned(), wording::size),
        wording::magnitude(multiply_adds(explanation)).trim_end(),
        wording::size(peak_memory),
    )
}

fn least_runtime(LeastRuntime { release, op, version }: LeastRuntime) -> String {
    let form = version.map_or("a form".to_owned(), |version| format!("version {version}"));
    format!("needs runtime {release} or later, for {form} of `{op}`")
}

fn summary(
    input: &str,
    explanation: &Explanation,
    totals: Totals,
    survey: &Survey<'_>,
    lines: Lines,
) -> String {
    let headline = headline(explanation, totals);
    let mut text = format!("{HEADING}{}{HEADING:#}: {headline}\n", human::printable(input));
    text.extend(totals.least_runtime.map(|it| format!("  {}\n", least_runtime(it))));
    text.extend(survey.quantized.iter().map(human::quantized));
    text +=
        &section("before", [by_count(explanation.written.iter().map(|(kind, _)| kind.as_str()))]);
    text += &section("after", [by_count(ops(explanation).map(|op| op.kind))]);
    let mut blocked = grouped(&explanation.blocked, |it| (&it.rule, &it.blocked));
    blocked.sort_by_key(|&(_, count)| Reverse(count));
    text += &section(
        "most often blocked",
        blocked.iter().take(MAX_BLOCKED).map(|it| blocked_line(it, lines)),
    );
    let errors = survey.layer_errors();
    text += &section(
        "most error of their own, through quantization",
        errors.iter().take(MAX_ERRORS).map(error_line),
    );
    let widened = survey.quantized.iter().flat_map(|it| &it.widened);
    let widened =
        widened.map(|it| human::printable(&format!("{} in {}: {}", it.kind, it.layer, it.reason)));
    text += &section("wider than 8 bits", at_most(MAX_ERRORS, widened.collect()));
    let slow = survey.slow_ops();
    let slow =
        grouped(&slow, |it| (it.kind, &it.place.message, Frame::own(&it.place.origin).next()));
    text += &section(
        "outside the fast path, the slowest first",
        at_most(MAX_ERRORS, slow.iter().map(slow_line).collect()),
    );
    let has_program = explanation.fired.iter().any(|remark| !remark.origin.is_empty());
    let line = match lines {
        Lines::OfText => ":LINE",
        Lines::OfProgram if has_program => " --source FILE:LINE",
        Lines::OfProgram => return text,
    };
    text + &format!("\nFor one line: reknit explain {}{line}\n", human::printable(input))
}

fn story(place: &str, explanation: &Explanation, lines: Lines) -> String {
    let written = by_count(explanation.written.iter().map(|(kind, _)| kind.as_str()));
    let mut text = format!("{HEADING}{}{HEADING:#}\n  {written}\n", human::printable(place));
    let described = |(op, count): (&OutputOp, usize)| {
        let ty = human::printable(&op.ty);
        format!("{}{} -> {ty}{}", times(count), wording::op_name(op), wording::own_error(op))
    };
    let mut became: Vec<_> =
        wording::distinct(&explanation.became).into_iter().map(described).collect();
    if became.is_empty() {
        became.push(wording::NOTHING.to_owned());
    }
    text += &section("became", at_most(MAX_OPS, became));
    let passes = explanation.fired.chunk_by(|a, b| a.pass == b.pass).map(|remarks| {
        let rules =
            grouped(remarks, |it| &it.rule).into_iter().map(|(it, count)| times(count) + &it.rule);
        format!("{:<34}{}", remarks[0].pass, rules.collect::<Vec<_>>().join(", "))
    });
    text += &section("by the rules", passes);
    text + &section(
        "nearly fired",
        grouped(&explanation.blocked, |it| (&it.rule, &it.blocked))
            .iter()
            .map(|it| blocked_line(it, lines)),
    )
}

fn events(input: &str, explanation: &Explanation, totals: Totals, survey: &Survey<'_>) -> String {
    let remarks =
        explanation.fired.iter().chain(&explanation.blocked).map(|it| json::remark(input, it));
    let op = |op: &OutputOp| json!({"op": op.kind, "activation": op.activation, "type": op.ty});
    let event = json!({
        "event": "explained",
        "ops_before": explanation.written.len(),
        "became": ops(explanation).map(op).collect::<Vec<_>>(),
        "multiply_adds": multiply_adds(explanation),
        "bytes": totals.bytes,
        "min_runtime_version": totals.least_runtime.map(|it| it.release.to_string()),
        "peak_memory": totals.peak_memory,
        "quantization": survey.quantized.as_ref().map(json::quantized),
        "slow_ops": survey.slow_ops().iter().map(json::slow_op).collect::<Vec<_>>(),
        "layer_errors": survey.layer_errors().iter().map(json::layer_error).collect::<Vec<_>>(),
    });
    remarks.chain([format!("{event}\n")]).collect()
}

fn at_most(most: usize, mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > most {
        let more = format!("… and {} more", lines.len() - most);
        lines.splice(most.., [more]);
    }
    lines
}

fn error_line(LayerError { layer, kind, error, place }: &LayerError) -> String {
    human::printable(&format!(
        "{:>6}  {kind} in {layer}{}",
        wording::percent(*error),
        places(place)
    ))
}

fn slow_line(&(op, count): &(&SlowOp, usize)) -> String {
    human::printable(&format!(
        "{}{}: {}{}",
        times(count),
        op.kind,
        op.place.message,
        places(&op.place)
    ))
}

/// ` (line 7, net.py:12)`, or as much of that as is known.
fn places(place: &Diagnostic) -> String {
    let line = place.place.iter().map(|it| format!("line {}", it.position.line));
    let places: Vec<_> =
        line.chain(Frame::own(&place.origin).next().map(Frame::to_string)).collect();
    if places.is_empty() { String::new() } else { format!(" ({})", places.join(", ")) }
}

fn blocked_line(&(remark, count): &(&Remark, usize), lines: Lines) -> String {
    let reason = human::printable(remark.blocked.as_deref().unwrap_or_default());
    let first = if count > 1 { "first at" } else { "at" };
    let place = match Frame::own(&remark.origin).next() {
        Some(frame) if lines == Lines::OfProgram => human::printable(&frame.to_string()),
        _ => format!("line {}", remark.position.line),
    };
    format!("{}{}: {reason} ({first} {place})", times(count), remark.rule)
}

fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines: String = lines
        .into_iter()
        .filter(|line| !line.is_empty())
        .map(|line| format!("  {line}\n"))
        .collect();
    if lines.is_empty() { lines } else { format!("\n{HEADING}{heading}{HEADING:#}\n{lines}") }
}

/// `3 add, 1 tanh`, from the most frequent down, in lines of a screen's width.
fn by_count<'a>(kinds: impl Iterator<Item = &'a str>) -> String {
    const WIDTH: usize = 96;
    let mut counts = grouped(kinds, |kind| *kind);
    counts.sort_by_key(|&(kind, count)| (Reverse(count), kind));
    let mut text = String::new();
    for (kind, count) in counts {
        let item =
            format!("{count} {}", human::printable(kind.split_once('.').map_or(kind, |it| it.1)));
        let used = text.len() - text.rfind('\n').unwrap_or(0);
        text += if used == 0 {
            ""
        } else if used + item.len() > WIDTH {
            ",\n  "
        } else {
            ", "
        };
        text += &item;
    }
    text
}
