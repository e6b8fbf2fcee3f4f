use std::time::Instant;

use camino::Utf8Path;
use reknit_compiler::{Arrays, Call, CheckpointScope};
use reknit_tensor::Tensor;

use super::Outcome;
use crate::{
    cli::{MessageFormat, RunArgs, refuse},
    config::Choices,
    model::Model,
    npz, output,
    report::{Reporter, cannot, human},
};

pub(crate) fn run(args: RunArgs) -> Outcome {
    let choices = Choices::of_checkpoint(args.checkpoint).meant_for(CheckpointScope::ThisModel);
    let choices = choices.with_channels_last(args.channels_last);
    let model = Model::new(&args.input, choices, MessageFormat::Human);
    let spared = model.spare_inputs([&args.output]);
    let spared = spared.and(output::spare(std::slice::from_ref(&args.inputs), &args.output));
    spared.unwrap_or_else(|message| refuse("run", &message));
    let Model { compiler, reporter, .. } = model.loaded()?;
    let inputs = read_inputs(&args.inputs, &reporter)?;
    let start = Instant::now();
    let call = Call { entry: args.entry.as_deref(), inputs: Some(&inputs) };
    let outputs = reporter.or_report(compiler.run(call))?;
    let time = start.elapsed();
    let are_strings = reporter.or_report(compiler.string_outputs(call))?;
    let written = output::replace(&args.output, |file| npz::write(file, &outputs, &are_strings));
    reporter.or_report(written.map_err(|error| vec![cannot("write", &args.output, &error)]))?;
    let described =
        |(name, it): &(String, Tensor)| format!("  {name}: {}{:?}\n", it.dtype(), it.shape());
    let status =
        human::success("evaluated", &format!("{} in {}", reporter.input, human::duration(time)));
    _ = reporter.send(&(status + &outputs.iter().map(described).collect::<String>()));
    Ok(())
}

pub(super) fn read_inputs(path: &Utf8Path, reporter: &Reporter) -> Outcome<Arrays> {
    reporter
        .or_report(npz::read_with_strings(path).map_err(|error| vec![cannot("read", path, &error)]))
}
