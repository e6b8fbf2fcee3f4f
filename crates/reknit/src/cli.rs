use std::num::NonZeroUsize;

use camino::{Utf8Path, Utf8PathBuf};
use clap::{
    Args, CommandFactory, Parser, Subcommand, ValueEnum,
    builder::{PathBufValueParser, TypedValueParser},
    error::ErrorKind,
};
use reknit_compiler::CheckpointScope;

use crate::{
    commands::opt,
    config::{CheckpointChoices, Choices, Config},
    model::Model,
};

const EXAMPLES: &str = "\
Examples:
  reknit watch convert.py                  Runs the script again at every save
  reknit build model.pt2                   Writes model.tflite
  reknit build model.mlir -o final.mlir    Shows the ops that it would hold
  reknit build model.mlir --quantize int8 --calibration samples.npz --max-error 0.03
  reknit watch model.mlir                  Builds again at every export
  reknit explain model.mlir:120            Tells what became of that line
  reknit verify model.mlir                 Checks that no pass changes the results";

/// Compiles PyTorch, JAX and Keras models to .tflite, incrementally.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Compile a model
    #[command(
        after_help = "Examples:\n  reknit build model.mlir\n  reknit build model.tflite -o small.tflite --quantize dynamic"
    )]
    Build(BuildArgs),
    /// Compile a model or run a Python script, and again whenever it changes
    #[command(
        after_help = "Examples:\n  reknit watch convert.py\n  reknit watch convert.py --python .venv/bin/python -- --width 64\n  reknit watch model.mlir\n  reknit watch graph.mlir --weights checkpoint.safetensors"
    )]
    Watch(WatchArgs),
    /// Give the errors and warnings of a build, and write nothing
    #[command(after_help = "Example:\n  reknit check model.mlir --target gpu")]
    Check(CheckArgs),
    /// Tell what became of a model or of one line, and which rules were blocked
    #[command(
        after_help = "Examples:\n  reknit explain model.mlir:120\n  reknit explain model.mlir --source net.py:85\n  reknit explain convert.py --html"
    )]
    Explain(ExplainArgs),
    /// Evaluate a model
    #[command(after_help = "Example:\n  reknit run model.mlir --inputs inputs.npz -o outputs.npz")]
    Run(RunArgs),
    /// Evaluate a model before and after each pass, and name any rule that changes its results
    #[command(after_help = "Example:\n  reknit verify model.mlir --inputs inputs.npz")]
    Verify(VerifyArgs),
    /// Compare the ops, weights and quantization of two models
    #[command(after_help = "Example:\n  reknit diff old.tflite new.tflite")]
    Diff(DiffArgs),
    /// Join what frameworks wrote into one MLIR text, for the Python package
    #[command(hide = true)]
    Link {
        #[arg(value_parser = utf8_path())]
        plan: Utf8PathBuf,
    },
    /// Compile what the Python package asks for, and keep the work between its calls
    #[command(hide = true)]
    Serve,
    /// Be a language server, on standard input and output
    Lsp {
        /// Changes nothing; some editors pass it to every server
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Print a script that completes reknit's commands and flags in a shell
    #[command(
        after_help = "Example:\n  reknit completions bash > ~/.local/share/bash-completion/completions/reknit"
    )]
    Completions { shell: clap_complete::Shell },
    /// Run single passes, and print the IR
    #[command(disable_help_flag = true, override_usage = "reknit opt [PASS]... [IN]", override_help = opt::help())]
    Opt {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        words: Vec<String>,
    },
}

#[derive(Args)]
pub(crate) struct BuildArgs {
    /// The model. `build` also takes `-` for standard input, and `watch` a Python script
    #[arg(value_name = "IN", value_parser = utf8_path())]
    pub(crate) input: Utf8PathBuf,

    /// Where to write it: a .tflite file, or a .mlir file for the final IR [default: IN as .tflite]
    #[arg(short, long, value_name = "OUT", value_parser = utf8_path())]
    pub(crate) output: Option<Utf8PathBuf>,

    /// Write the precision of each layer, as --max-error found it, to a file for --recipe
    #[arg(long, value_name = "F.toml", help_heading = "Quantization", value_parser = utf8_path())]
    pub(crate) write_recipe: Option<Utf8PathBuf>,

    /// What `reknit.convert_llm` has for a .litertlm file beside the model, as JSON
    #[arg(long, hide = true, value_parser = utf8_path())]
    pub(crate) chat: Option<Utf8PathBuf>,

    /// Tell how long each stage and each pass took
    #[arg(long)]
    pub(crate) timings: bool,

    #[command(flatten)]
    pub(crate) options: Options,
}

#[derive(Args)]
pub(crate) struct WatchArgs {
    #[command(flatten)]
    pub(crate) build: BuildArgs,

    #[command(flatten)]
    pub(crate) script: ScriptArgs,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "For a Python script")]
pub(crate) struct ScriptArgs {
    /// The Python that has the framework and reknit [default: that of reknit's virtual environment, or else the first on the path]
    #[arg(long, value_name = "EXE", value_parser = utf8_path())]
    pub(crate) python: Option<Utf8PathBuf>,

    /// The script's own arguments, after `--`
    #[arg(value_name = "ARG")]
    pub(crate) arguments: Vec<String>,
}

impl ScriptArgs {
    /// Whether `input` is a script. It exits if the other arguments do not go with that.
    pub(crate) fn is_script(&self, input: &Utf8Path, options: &Options, command: &str) -> bool {
        let is_script = input.extension().is_some_and(|it| it.eq_ignore_ascii_case("py"));
        if is_script && options.choices != Choices::default() {
            refuse(command, OPTIONS_OF_A_SCRIPT);
        } else if !is_script && *self != ScriptArgs::default() {
            refuse(command, "`--python` and further arguments are only for a Python script");
        }
        is_script
    }
}

pub(crate) const OPTIONS_OF_A_SCRIPT: &str =
    "a script names its output and its options in its call of `reknit.convert`";

#[derive(Args)]
pub(crate) struct CheckArgs {
    /// The model; `-` for standard input
    #[arg(value_name = "IN", value_parser = utf8_path())]
    pub(crate) input: Utf8PathBuf,

    #[command(flatten)]
    pub(crate) options: Options,
}

#[derive(Args)]
pub(crate) struct ExplainArgs {
    /// The model or a Python script that converts it, and perhaps a line of that
    #[arg(value_name = "IN[:LINE]", value_parser = utf8_path())]
    pub(crate) input: Utf8PathBuf,

    /// A line of the program that the model was exported from, such as net.py:85
    #[arg(long, value_name = "FILE:LINE")]
    pub(crate) source: Option<String>,

    /// Also write a page with the output's graph, to open in a browser [default: IN as .html]
    #[arg(long, value_name = "PAGE", conflicts_with = "source", value_parser = utf8_path())]
    pub(crate) html: Option<Option<Utf8PathBuf>>,

    /// Which of a script's calls of reknit.convert to explain
    #[arg(long, value_name = "N", default_value = "1")]
    pub(crate) call: NonZeroUsize,

    #[command(flatten)]
    pub(crate) options: Options,

    #[command(flatten)]
    pub(crate) script: ScriptArgs,
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// The model; `-` for standard input
    #[arg(value_name = "IN", value_parser = utf8_path())]
    pub(crate) input: Utf8PathBuf,

    /// The inputs, under the signature's names or as input_0, input_1, …
    #[arg(long, value_name = "F.npz", value_parser = utf8_path())]
    pub(crate) inputs: Utf8PathBuf,

    /// Where to write output_0, output_1, …
    #[arg(short, long, value_name = "F.npz", value_parser = utf8_path())]
    pub(crate) output: Utf8PathBuf,

    /// The signature to evaluate [default: the first]
    #[arg(long, value_name = "KEY")]
    pub(crate) entry: Option<String>,

    /// Give this input or output its channels on the last axis, not the second; may be repeated
    #[arg(long, value_name = "NAME")]
    pub(crate) channels_last: Vec<String>,

    #[command(flatten)]
    pub(crate) checkpoint: CheckpointChoices,
}

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// The model; `-` for standard input
    #[arg(value_name = "IN", value_parser = utf8_path())]
    pub(crate) input: Utf8PathBuf,

    /// The inputs [default: seeded random values]
    #[arg(long, value_name = "F.npz", value_parser = utf8_path())]
    pub(crate) inputs: Option<Utf8PathBuf>,

    /// The signature to check [default: the first with --inputs, else all]
    #[arg(long, value_name = "KEY")]
    pub(crate) entry: Option<String>,

    /// How much a pass that quantizes may change an output, as a share of its range
    /// [default: 0.05 for the model's own quantization, and any for --quantize]
    #[arg(long, value_name = "R", value_parser = share)]
    pub(crate) tolerance: Option<f64>,

    #[command(flatten)]
    pub(crate) options: Options,
}

#[derive(Args)]
pub(crate) struct DiffArgs {
    /// A model. A .tflite file is taken as it is; any other is compiled first
    #[arg(value_name = "A", value_parser = utf8_path())]
    pub(crate) old: Utf8PathBuf,

    /// The model to compare it with
    #[arg(value_name = "B", value_parser = utf8_path())]
    pub(crate) new: Utf8PathBuf,

    #[command(flatten)]
    pub(crate) checkpoint: CheckpointChoices,
}

/// What all commands that compile a model take.
#[derive(Args)]
pub(crate) struct Options {
    /// Human messages go to standard error, and JSON lines to standard output
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    pub(crate) message_format: MessageFormat,

    #[command(flatten)]
    choices: Choices,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum MessageFormat {
    Human,
    Json,
}

impl Options {
    pub(crate) fn model(&self, input: &Utf8Path, command: &str) -> Model {
        self.try_model(input).unwrap_or_else(|message| refuse(command, &message))
    }

    pub(crate) fn try_model(&self, input: &Utf8Path) -> Result<Model, String> {
        self.choices.apply(&mut Config::default(), Utf8Path::new(""))?;
        let choices = self.choices.clone().meant_for(CheckpointScope::ThisModel);
        Ok(Model::new(input, choices, self.message_format))
    }
}

/// Parses a path on the command line. Messages and JSON name files as text, so it must be UTF-8.
pub(crate) fn utf8_path() -> impl TypedValueParser<Value = Utf8PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        Utf8PathBuf::from_path_buf(path).or(Err("the path is not UTF-8; rename it"))
    })
}

pub(crate) fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| *share >= 0.0).ok_or("expected a number such as 0.05")
}

pub(crate) fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "reknit", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// Exits as for any other wrong command line.
pub(crate) fn refuse(command: &str, message: &str) -> ! {
    let mut cli = Cli::command();
    cli.build();
    let mut usage = cli.find_subcommand(command).cloned().unwrap_or(cli);
    usage.error(ErrorKind::ArgumentConflict, message).exit()
}
