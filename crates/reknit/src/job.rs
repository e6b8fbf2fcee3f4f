//! A model, from its file to its output. `build` does it once, `watch` and `serve` often.

use camino::{Utf8Path, Utf8PathBuf};
use reknit_chat::Chat;
use reknit_compiler::{Build, Diagnostic, Format, Observer, Outdated, Output};

use crate::{
    cli::BuildArgs,
    model::{Lifetime, Model},
    output::{self, Rewriter},
    progress::Progress,
    report::cannot,
    timings,
};

pub(crate) struct Job {
    pub(crate) model: Model,
    pub(crate) output: Rewriter,
    recipe: Option<Utf8PathBuf>,
    chat: Option<Chat>,
}

impl Job {
    /// Fills in the defaults, or tells what is wrong with the command line.
    pub(crate) fn new(args: BuildArgs, lifetime: Lifetime) -> Result<Job, String> {
        if args.timings {
            timings::start();
        }
        let mut model = args.options.try_model(&args.input)?;
        model.lifetime = lifetime;
        let output = match (&model.path, args.output) {
            (None, _) if lifetime == Lifetime::Watched => Err("standard input cannot be watched"),
            (None, _) if lifetime == Lifetime::Served => Err("the model must be a file"),
            (None, None) => Err("`-o <OUT>` is required when the model comes from standard input"),
            (_, Some(output)) if output == "-" => Err("the output must be a file"),
            (_, Some(output)) => Ok(output),
            (Some(input), None) => Some(input.with_extension("tflite"))
                .filter(|output| !output::is_same_file(input, output))
                .ok_or("`-o <OUT>` is required, as the output would overwrite the input"),
        }?;
        if args.write_recipe.as_ref().is_some_and(|it| output::is_same_file(it, &output)) {
            return Err("the recipe would overwrite the output".to_owned());
        }
        let chat = args.chat.as_deref().map(read_chat).transpose()?;
        if chat.is_none() && has_extension(&output, "litertlm") {
            return Err("a .litertlm file needs a tokenizer too: write it with `reknit.convert_llm` in Python".to_owned());
        }
        let job = Job { model, output: Rewriter::new(output), recipe: args.write_recipe, chat };
        job.spare_inputs()?;
        Ok(job)
    }

    fn spare_inputs(&self) -> Result<(), String> {
        self.model.spare_inputs(self.recipe.iter().chain([&self.output.path]))
    }

    /// Builds, and replaces the output. The result has an output only if that is in place.
    pub(crate) fn build(&mut self, progress: &Progress<'_>) -> Result<Build, Outdated> {
        let mut build = self.model.build(self.format(), progress)?;
        if let (Some(chat), Some(Output::Tflite { head, file })) = (&self.chat, &mut build.output) {
            *head = chat.head(file.size()).into();
        }
        // The model may have named an output as a file of its weights, and so may a newer `reknit.toml`.
        if let Err(message) = self.spare_inputs() {
            build.output = None;
            build.diagnostics.push(Diagnostic::error(message));
        }
        let write =
            |output| tracing::info_span!("write").in_scope(|| self.output.write(output, progress));
        let written = build.output.as_ref().map(write);
        if progress.is_outdated() && !matches!(written, Some(Ok(_))) {
            return Err(Outdated);
        }
        if let Some(Err(error)) = &written {
            build.output = None;
            build.diagnostics.push(cannot("write", &self.output.path, error));
        }
        if let Some((path, _)) = self.recipe.as_ref().zip(build.output.as_ref()) {
            let text = build.quantized.clone().unwrap_or_default().recipe.to_text();
            if let Err(error) = output::replace(path, |file| file.write_all(text.as_bytes())) {
                build.output = None;
                build.diagnostics.push(cannot("write", path, &error));
            }
        }
        Ok(build)
    }

    fn format(&self) -> Format {
        if has_extension(&self.output.path, "mlir") { Format::Mlir } else { Format::Tflite }
    }
}

fn has_extension(path: &Utf8Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

fn read_chat(path: &Utf8Path) -> Result<Chat, String> {
    let chat = std::fs::read(path).and_then(|it| Ok(serde_json::from_slice(&it)?));
    chat.map_err(|error| cannot("read", path, &error).message)
}
