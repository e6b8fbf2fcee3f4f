//! Takes the model to explain from a Python script.

use std::{env, num::NonZeroUsize};

use camino::Utf8Path;
use reknit_compiler::Diagnostic;
use reknit_ide::wording::counted;

use crate::{
    cli::ScriptArgs,
    commands::{Failed, Outcome},
    model::Model,
    progress::Progress,
    report::Reporter,
    script::{Script, Step, placed},
    served::{self, Server},
};

/// Runs the script up to this `call` of `reknit.convert`, and gives its model. No call writes a file.
pub(super) fn model(reporter: Reporter, args: ScriptArgs, call: NonZeroUsize) -> Outcome<Model> {
    let name = Utf8Path::new(&reporter.input);
    let mut script = reporter.or_report(Script::new(name, args))?;
    let (mut server, mut calls_ended, mut said) = (Server::default(), 0, Vec::new());
    script.start();
    let errors = loop {
        match script.next() {
            Step::Compile(request) => match request.job() {
                Ok(mut job) if request.writes && calls_ended + 1 == call.get() => {
                    job.model.reporter = reporter.clone();
                    let model = job.model.loaded();
                    _ = env::set_current_dir(script.working_folder());
                    return model;
                }
                Ok(job) => {
                    let build = server.build(job, false, &Progress::new(false, &|| false));
                    script.answer(&server.answer(&build.map_err(|_| Failed)?));
                }
                Err(message) => script.answer(&served::refusal(&message)),
            },
            Step::Converted(conversion) => {
                said = placed(conversion.diagnostics, name, script.working_folder());
                calls_ended += 1;
                if calls_ended == call.get() {
                    break said;
                }
            }
            Step::Quiet => {}
            Step::Finished(errors) if errors.is_empty() => {
                let calls = counted(calls_ended, "call", "calls");
                let message = format!("the script has ended after {calls} of `reknit.convert`");
                break [said, vec![Diagnostic::error(message)]].concat();
            }
            Step::Finished(errors) => break errors,
            Step::Unstarted(error) => break vec![error],
            Step::Outdated => break vec![Diagnostic::error("the script was changed while it ran")],
        }
    };
    reporter.or_report(Err(errors))
}
