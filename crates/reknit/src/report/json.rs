//! One JSON object a line. Fields may be added, but none may go or change its meaning.

use std::time::Duration;

use camino::Utf8Path;
use reknit_compiler::{Build, Diagnostic, Frame, LayerError, Output, Quantized, Remark, SlowOp};
use serde_json::{Value, json};

use super::Stage;

pub(crate) fn diagnostics(file: &str, diagnostics: &[Diagnostic]) -> String {
    diagnostics.iter().map(|it| diagnostic(file, it)).collect()
}

fn diagnostic(file: &str, diagnostic: &Diagnostic) -> String {
    let position = diagnostic.place.as_ref().map(|place| place.position);
    let event = json!({
        "event": "diagnostic",
        "severity": diagnostic.severity.name(),
        "message": diagnostic.message,
        "rule": diagnostic.rule,
        "file": diagnostic.file.as_deref().unwrap_or(file),
        "line": position.map_or(1, |at| at.line),
        "column": position.map_or(1, |at| at.column),
        "origin": origin(&diagnostic.origin),
    });
    format!("{event}\n")
}

pub(crate) fn remark(file: &str, remark: &Remark) -> String {
    let event = json!({
        "event": "diagnostic",
        "severity": "remark",
        "message": remark.blocked.as_deref().unwrap_or("the rule fired"),
        "rule": remark.rule,
        "file": file,
        "line": remark.position.line,
        "column": remark.position.column,
        "origin": origin(&remark.origin),
        "pass": remark.pass,
        "fired": remark.blocked.is_none(),
    });
    format!("{event}\n")
}

fn origin(frames: &[Frame]) -> Value {
    frames.iter().map(|frame| json!({"file": frame.file.as_str(), "line": frame.line})).collect()
}

pub(crate) fn built(
    Build { output, work, quantized: report, .. }: &Build,
    path: Option<&Utf8Path>,
    time: Duration,
    stages: &[Stage],
) -> String {
    let mut event = json!({
        "event": "built",
        "ok": output.is_some(),
        "seconds": time.as_micros() as f64 / 1e6,
        "passes_run": work.passes_run.len(),
        "passes_reused": work.passes_reused,
        "ops_visited": work.ops_visited(),
        "ops_to_visit": work.ops_to_visit,
        "constants_evaluated": work.constants_evaluated,
        "ops": output.as_ref().map_or(0, Output::ops),
        "bytes": output.as_ref().map_or(0, Output::size),
        "output": path,
    });
    if !stages.is_empty() {
        event["stages"] = stages.iter().map(|(name, seconds)| (name.as_str(), *seconds)).collect();
    }
    if let Some(report) = report {
        event["quantization"] = quantized(report);
    }
    format!("{event}\n")
}

pub(crate) fn quantized(
    Quantized { ops, widened, drift, error, samples, ranges_computed, .. }: &Quantized,
) -> Value {
    let ops: Value = ops.iter().map(|(precision, &count)| (precision.name(), count)).collect();
    let widened =
        widened.iter().map(|it| json!({"layer": it.layer, "op": it.kind, "reason": it.reason}));
    let widened: Value = widened.collect();
    let mut all = json!({"ops": ops, "error": error, "samples": samples, "ranges_computed": ranges_computed, "widened": widened});
    if let Some(drift) = drift {
        all["drift"] =
            json!({"mean": drift.mean, "agreement": drift.agreement, "tokens": drift.tokens});
    }
    all
}

pub(super) fn measured(report: &Quantized) -> String {
    format!("{}\n", json!({"event": "measured", "error": report.error, "samples": report.samples}))
}

pub(crate) fn layer_error(LayerError { layer, kind, error, place }: &LayerError) -> Value {
    let line = place.place.as_ref().map(|it| it.position.line);
    json!({"layer": layer, "op": kind, "error": error, "line": line, "origin": origin(&place.origin)})
}

pub(crate) fn slow_op(SlowOp { kind, share, place, .. }: &SlowOp) -> Value {
    let (line, origin) = (place.place.as_ref().map(|it| it.position.line), origin(&place.origin));
    json!({"op": kind, "reason": place.message, "share": share, "line": line, "origin": origin})
}
