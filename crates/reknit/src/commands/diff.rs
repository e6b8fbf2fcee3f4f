use std::process::ExitCode;

use anstyle::AnsiColor;
use camino::Utf8Path;
use reknit_compiler::{Change, CheckpointScope, Diagnostic, Difference, Settings};

use super::{Failed, Outcome};
use crate::{
    cli::{DiffArgs, MessageFormat},
    config::Choices,
    model::Model,
    report::{self, human},
};

/// Exits as any other `diff` does: with 1 if there is a difference, and with 2 after an error.
pub(crate) fn run(args: DiffArgs) -> ExitCode {
    match print_differences(args) {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::from(1),
        Err(Failed) => ExitCode::from(2),
    }
}

/// Gives their number.
fn print_differences(args: DiffArgs) -> Outcome<usize> {
    let choices =
        Choices::of_checkpoint(args.checkpoint.clone()).meant_for(CheckpointScope::EitherModel);
    let load = |path: &Utf8Path| {
        let mut model = Model::new(path, choices.clone(), MessageFormat::Human).loaded()?;
        if model.compiler.is_flatbuffer() {
            model.compiler.settings =
                Settings { custom_passes: Some(Vec::new()), ..Settings::default() };
        }
        Ok(model)
    };
    let models = [load(&args.old)?, load(&args.new)?];
    let [old, new] =
        models.each_ref().map(|model| model.reporter.or_report(model.compiler.snapshot()));
    let differences = old?.diff(&new?);
    let is_checkpoint_taken = models.iter().any(|model| model.compiler.takes_checkpoint());
    if let Some(weights) = args.checkpoint.weights.filter(|_| !is_checkpoint_taken) {
        let message = format!("neither model has a name that {weights} holds");
        return models[0].reporter.or_report(Err(vec![Diagnostic::error(message)]));
    }
    let mut text = String::new();
    for differences in differences.chunk_by(|a, b| a.entry == b.entry) {
        text += &format!("{}\n", human::printable(&differences[0].entry));
        text.extend(differences.iter().map(lines));
    }
    let count = |change| differences.iter().filter(|it| it.change == change).count();
    text += &match [Change::Removed, Change::Added, Change::Changed].map(count) {
        [0, 0, 0] => "the models have the same ops, weights and quantization\n".to_owned(),
        [removed, added, changed] => {
            format!("{removed} removed, {added} added, {changed} changed\n")
        }
    };
    report::print(&text)?;
    Ok(differences.len())
}

fn lines(difference: &Difference) -> String {
    let (sign, color) = match difference.change {
        Change::Removed => ('-', AnsiColor::Red),
        Change::Added => ('+', AnsiColor::Green),
        Change::Changed => ('~', AnsiColor::Yellow),
    };
    let style = color.on_default();
    let details =
        difference.details.iter().map(|detail| format!("      {}\n", human::printable(detail)));
    format!("{style}{sign} {}{style:#}\n", human::printable(&difference.subject))
        + &details.collect::<String>()
}
