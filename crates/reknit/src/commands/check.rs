use std::time::Instant;

use reknit_compiler::{Format, Output};
use serde_json::json;

use super::{Failed, Outcome};
use crate::{
    cli::{CheckArgs, MessageFormat},
    progress::Progress,
    report::{self, human},
};

/// A build that writes nothing, so that it cannot fail to say what a real one would.
pub(crate) fn run(args: CheckArgs) -> Outcome {
    let (start, mut model) = (Instant::now(), args.options.model(&args.input, "check"));
    let progress = Progress::new(model.reporter.shows_progress(), &|| false);
    let build = model.build(Format::Tflite, &progress).map_err(|_| Failed)?;
    drop(progress);
    let reporter = &model.reporter;
    reporter.diagnostics(&build.diagnostics);
    _ = reporter.send(&match (reporter.format, &build.output) {
        (MessageFormat::Json, output) => {
            let (ops, bytes) = output.as_ref().map_or((0, 0), |it| (it.ops(), Output::size(it)));
            format!(
                "{}\n",
                json!({"event": "checked", "ok": output.is_some(), "ops": ops, "bytes": bytes, "quantization": build.quantized.as_ref().map(report::json::quantized)})
            )
        }
        (MessageFormat::Human, Some(output)) => {
            let totals = human::totals(output, &build.diagnostics, start.elapsed());
            human::success("checked", &format!("{} {totals}", reporter.input)) + &build.quantized.as_ref().map(human::quantized).unwrap_or_default()
        }
        (MessageFormat::Human, None) => human::failure(&build.diagnostics, ""),
    });
    build.output.map(drop).ok_or(Failed)
}
