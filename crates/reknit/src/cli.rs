use std::path::{Path, PathBuf};

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, error::ErrorKind};
use reknit_db::Format;

const EXAMPLES: &str = "\
Examples:
  reknit build model.mlir                  Writes model.tflite
  reknit build model.mlir -o final.mlir    Shows the ops that it would hold
  reknit watch model.mlir                  Builds again at every export";

/// Compiles MLIR from PyTorch and JAX to .tflite, incrementally.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Compile a model
    Build(BuildArgs),
    /// Compile a model, and again whenever it changes
    Watch(BuildArgs),
    /// Run single passes, and print the IR
    #[command(disable_help_flag = true, override_usage = "reknit opt [PASS]... [IN]")]
    Opt {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        words: Vec<String>,
    },
}

#[derive(Args)]
pub(crate) struct BuildArgs {
    /// The model, as MLIR text; `-` for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,

    /// Where to write it: a .tflite file, or a .mlir file for the final IR [default: IN as .tflite]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// Human messages go to standard error, and JSON lines to standard output
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    message_format: MessageFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum MessageFormat {
    Human,
    Json,
}

pub(crate) struct Options {
    /// None for standard input.
    pub(crate) input: Option<PathBuf>,
    pub(crate) output: PathBuf,
    pub(crate) format: Format,
    pub(crate) message_format: MessageFormat,
    pub(crate) is_watching: bool,
}

impl BuildArgs {
    /// Fills in the defaults, or exits as for any other wrong command line.
    pub(crate) fn checked(self, command: &str) -> Options {
        let refuse = |message: &str| -> ! { refuse(command, message) };
        let input = Some(self.input).filter(|input| input != Path::new("-"));
        let is_watching = command == "watch";
        let output = match (&input, self.output) {
            (None, _) if is_watching => refuse("standard input cannot be watched"),
            (None, None) => {
                refuse("`-o <OUT>` is required when the model comes from standard input")
            }
            (_, Some(output)) if output == Path::new("-") => refuse("the output must be a file"),
            (Some(input), Some(output)) if is_same_file(input, &output) => {
                refuse("the output would overwrite the input")
            }
            (_, Some(output)) => output,
            (Some(input), None) => match input.with_extension("tflite") {
                output if is_same_file(input, &output) => {
                    refuse("`-o <OUT>` is required, as the output would overwrite the input")
                }
                output => output,
            },
        };
        let is_text =
            output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mlir"));
        let format = if is_text { Format::Mlir } else { Format::Tflite };
        Options { input, output, format, message_format: self.message_format, is_watching }
    }
}

/// Exits as for any other wrong command line.
pub(crate) fn refuse(command: &str, message: &str) -> ! {
    let mut cli = Cli::command();
    cli.build();
    let mut usage = cli.find_subcommand(command).cloned().unwrap_or(cli);
    usage.error(ErrorKind::ArgumentConflict, message).exit()
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
