use std::{path::Path, time::Instant};

use reknit_db::{Arrays, Call, Diagnostic};
use reknit_tensor::Tensor;

use super::Outcome;
use crate::{
    cli::{MessageFormat, RunArgs, refuse},
    config::Choices,
    model::Model,
    npz, output,
    report::{Reporter, describe, human},
};

pub(crate) fn run(args: RunArgs) -> Outcome {
    if [&args.input, &args.inputs].iter().any(|input| output::is_same_file(input, &args.output)) {
        refuse("run", "the output would overwrite an input");
    }
    let Model { compiler, reporter, .. } =
        Model::new(&args.input, Choices::default(), MessageFormat::Human).loaded()?;
    let inputs = read_inputs(&args.inputs, &reporter)?;
    let start = Instant::now();
    let outputs = reporter
        .or_report(compiler.run(Call { entry: args.entry.as_deref(), inputs: Some(&inputs) }))?;
    let time = start.elapsed();
    let written = output::replace(&args.output, |file| npz::write(file, &outputs));
    let cannot_write = |error| {
        vec![Diagnostic::error(format!(
            "cannot write {}: {}",
            args.output.display(),
            describe(&error)
        ))]
    };
    reporter.or_report(written.map_err(cannot_write))?;
    let described =
        |(name, it): &(String, Tensor)| format!("  {name}: {}{:?}\n", it.dtype(), it.shape());
    let status =
        human::success("evaluated", &format!("{} in {}", reporter.input, human::duration(time)));
    _ = reporter.send(&(status + &outputs.iter().map(described).collect::<String>()));
    Ok(())
}

pub(super) fn read_inputs(path: &Path, reporter: &Reporter) -> Outcome<Arrays> {
    let cannot_read = |error| {
        vec![Diagnostic::error(format!("cannot read {}: {}", path.display(), describe(&error)))]
    };
    reporter.or_report(npz::read(path).map_err(cannot_read))
}
