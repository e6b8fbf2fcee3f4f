use reknit_compiler::{Call, Check};
use serde_json::json;

use super::{Failed, Outcome, run::read_inputs};
use crate::{
    cli::{MessageFormat, VerifyArgs},
    report::human,
};

pub(crate) fn run(args: VerifyArgs) -> Outcome {
    let model = args.options.model(&args.input, "verify").loaded()?;
    let reporter = &model.reporter;
    let inputs = args.inputs.map(|path| read_inputs(&path, reporter)).transpose()?;
    let report = model
        .compiler
        .verify(Call { entry: args.entry.as_deref(), inputs: inputs.as_ref() }, args.tolerance);
    let is_ok = report.diagnostics.iter().all(|it| it.severity != reknit_compiler::Severity::Error);
    if reporter.format == MessageFormat::Json {
        reporter.diagnostics(&report.diagnostics);
        let check = |it: &Check| json!({"entry": it.entry, "pass": it.pass, "error": it.error, "quantizes": it.quantizes});
        let passes: Vec<_> = report.checks.iter().map(check).collect();
        _ = reporter
            .send(&format!("{}\n", json!({"event": "verified", "ok": is_ok, "passes": passes})));
    } else {
        _ = reporter.send(&table(&report.checks));
        reporter.diagnostics(&report.diagnostics);
        let inputs = if inputs.is_some() { "the given inputs" } else { "seeded inputs" };
        _ = reporter.send(&match is_ok {
            true => human::success("verified", &format!("{} on {inputs}", reporter.input)),
            false => human::failure(&report.diagnostics, ""),
        });
    }
    if is_ok { Ok(()) } else { Err(Failed) }
}

fn table(checks: &[Check]) -> String {
    let mut text = String::new();
    let width = checks.iter().map(|it| it.pass.len() + 2).fold(34, usize::max);
    for checks in checks.chunk_by(|a, b| a.entry == b.entry) {
        text += &format!(
            "{:<width$}  change, as a share of the output's range\n",
            human::printable(&checks[0].entry)
        );
        for Check { pass, error, quantizes, .. } in checks {
            let error = if *error == 0.0 { "none".to_owned() } else { format!("{error:.1e}") };
            text += &format!(
                "  {pass:<width$}{error}{}\n",
                if *quantizes { "  (quantizes)" } else { "" }
            );
        }
        text += "\n";
    }
    text
}
