//! The choices of how to compile a model, as flags and in the `reknit.toml` beside it.
//!
//! The file is read by the parser of the flags, so each flag of [`Choices`] is also a key.

mod checkpoint;
mod quantization;

use std::{fs::File, io, ops::Range};

use camino::{Utf8Path, Utf8PathBuf};
use clap::{
    Args, Command, FromArgMatches,
    builder::{PossibleValuesParser, TypedValueParser},
};
use reknit_compiler::{
    Checkpoint, CheckpointScope, Compiler, Definitions, Diagnostic, Expected, InputShape,
    RecipeFile, Samples, Settings, Target, TfOps, read_text, suggestion,
};
use toml_edit::{Array, Document, DocumentMut, Item, Value};

pub(crate) use self::checkpoint::CheckpointChoices;
use self::quantization::QuantizationChoices;
use crate::{
    checkpoint::{CheckpointFiles, read_arrays, read_samples},
    cli::utf8_path,
    output,
    report::{describe, unreadable},
    shelf::Shelf,
};

pub(crate) const FILE_NAME: &str = "reknit.toml";

#[derive(Args, Clone, Default, PartialEq)]
pub(crate) struct Choices {
    /// Keep a rule from firing, by the name that `explain` prints; may be repeated
    #[arg(long, value_name = "NAME")]
    disable_rule: Vec<String>,

    #[command(flatten)]
    checkpoint: CheckpointChoices,

    /// Fix the dynamic sizes of an input, as in `input_0=1x224x224x3`; may be repeated
    #[arg(long, value_name = "NAME=SIZES")]
    input_shape: Vec<InputShape>,

    /// Give this input or output its channels on the last axis, not the second; may be repeated
    #[arg(long, value_name = "NAME")]
    channels_last: Vec<String>,

    /// Fail unless the float model gives this file's `outputs/NAME` for its `inputs/NAME`; may be repeated
    #[arg(long, value_name = "F.npz", value_parser = utf8_path())]
    expect: Vec<Utf8PathBuf>,

    /// Prefer the ops that this runtime takes, and warn of each that it does not [default: cpu]
    #[arg(long, value_parser = PossibleValuesParser::new(Target::NAMES).try_map(|it| it.parse::<Target>()))]
    target: Option<Target>,

    /// What to do with an op of TensorFlow that has no builtin op [default: refuse]
    #[arg(long, value_name = "HOW", value_parser = PossibleValuesParser::new(["refuse", "custom", "select"]).map(tf_ops))]
    tf_ops: Option<TfOps>,

    /// Compose ops that reknit lacks of others, as the `tfr.func`s in this file say
    #[arg(long, value_name = "F.mlir", value_parser = utf8_path())]
    definitions: Option<Utf8PathBuf>,

    /// Store the filters of a pruned model without their zeros
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    sparsify: Option<bool>,

    #[command(flatten)]
    quantization: QuantizationChoices,
}

fn tf_ops(name: String) -> TfOps {
    match name.as_str() {
        "custom" => TfOps::Custom,
        "select" => TfOps::Select,
        _ => TfOps::Refuse,
    }
}

impl Choices {
    pub(crate) fn of_checkpoint(checkpoint: CheckpointChoices) -> Choices {
        Choices { checkpoint, ..Choices::default() }
    }

    pub(crate) fn with_channels_last(self, channels_last: Vec<String>) -> Choices {
        Choices { channels_last, ..self }
    }

    /// These choices as given on a command line, where a checkpoint is meant for `scope`.
    pub(crate) fn meant_for(mut self, scope: CheckpointScope) -> Choices {
        self.checkpoint.scope = scope;
        self
    }

    /// What was chosen here wins over what `config` had, or adds to it if it may be repeated.
    /// Paths start from `folder`.
    pub(crate) fn apply(&self, config: &mut Config, folder: &Utf8Path) -> Result<(), String> {
        self.quantization.apply(config, folder);
        self.checkpoint.apply(config, folder);
        config.definitions =
            self.definitions.as_ref().map(|it| folder.join(it)).or(config.definitions.take());
        config.expected.extend(self.expect.iter().map(|path| folder.join(path)));
        let settings = &mut config.settings;
        settings.channels_last.extend(self.channels_last.iter().cloned());
        settings.sparsifies = self.sparsify.unwrap_or(settings.sparsifies);
        self.input_shape.iter().for_each(|shape| settings.fix_input_shape(shape.clone()));
        settings.target = self.target.unwrap_or(settings.target);
        settings.tf_ops = self.tf_ops.unwrap_or(settings.tf_ops);
        self.disable_rule.iter().try_for_each(|name| settings.disable_rule(name))
    }
}

/// All the choices for a model, with the files that they name still unread.
#[derive(Default)]
pub(crate) struct Config {
    settings: Settings,
    samples: Option<Utf8PathBuf>,
    expected: Vec<Utf8PathBuf>,
    recipe: Option<Utf8PathBuf>,
    definitions: Option<Utf8PathBuf>,
    weights: Option<Utf8PathBuf>,
    checkpoint_scope: CheckpointScope,
    has_partial_weights: bool,
}

pub(crate) fn path_beside(model: &Utf8Path) -> Utf8PathBuf {
    model.with_file_name(FILE_NAME)
}

impl Config {
    /// What the file beside `model` asks for, or the defaults if there is none.
    pub(crate) fn beside(model: &Utf8Path) -> Result<Config, Vec<Diagnostic>> {
        let path = path_beside(model);
        let (name, folder) = (path.to_string(), path.parent().unwrap_or(&path));
        let text = read(&path).map_err(|error| unreadable(&path, &error))?;
        let error = |(span, message): Fault| Diagnostic::error(message).in_file(&name, &text, span);
        let document = Document::parse(&*text)
            .map_err(|it| vec![error((it.span().unwrap_or_default(), it.message().to_owned()))])?;
        let mut config = Config::default();
        let faults = document.iter().filter_map(|(key, item)| {
            let span = document.key(key).and_then(|key| key.span()).unwrap_or_default();
            apply_key(key, span, item, &mut |choices| choices.apply(&mut config, folder)).err()
        });
        let errors: Vec<_> = faults.map(error).collect();
        if errors.is_empty() { Ok(config) } else { Err(errors) }
    }

    pub(crate) fn checkpoint(&self) -> Option<CheckpointFiles> {
        self.weights.as_deref().map(CheckpointFiles::at)
    }

    /// The files that [`Config::apply`] reads.
    pub(crate) fn files(&self) -> Vec<Utf8PathBuf> {
        let weights = self.checkpoint().into_iter().flat_map(|checkpoint| checkpoint.paths());
        self.samples
            .iter()
            .chain(&self.expected)
            .chain(&self.recipe)
            .chain(&self.definitions)
            .cloned()
            .chain(weights)
            .collect()
    }

    /// Reads the files that it names, and hands all to `compiler`; or else nothing.
    pub(crate) fn apply(
        self,
        compiler: &mut Compiler,
        shelf: &mut Shelf,
    ) -> Result<(), Vec<Diagnostic>> {
        let (scope, is_partial) = (self.checkpoint_scope, self.has_partial_weights);
        let checkpoint = self.checkpoint();
        let Config { mut settings, samples, expected, recipe, definitions, .. } = self;
        let text = |path: &Utf8Path| {
            File::open(path).and_then(read_text).map_err(|it| unreadable(path, &it))
        };
        if let Some(path) = recipe {
            settings.quantization.recipe =
                Some(RecipeFile::parse(path.to_string(), text(&path)?)?.into());
        }
        let definitions =
            definitions.map(|it| Definitions::parse(it.as_str(), &text(&it)?)).transpose()?;
        if let Some(path) = samples {
            let arrays =
                shelf.get(&path, read_samples).map_err(|error| unreadable(&path, &error))?;
            settings.quantization.samples = Some(Samples::new(path.to_string(), arrays).into());
        }
        for path in expected {
            let arrays =
                shelf.get(&path, read_arrays).map_err(|error| unreadable(&path, &error))?;
            settings.expected.push(Expected { file: path.to_string(), arrays }.into());
        }
        let read_checkpoint = |files: CheckpointFiles| {
            let file = files.main.to_string();
            files.read(shelf).map(|arrays| Checkpoint { file, arrays, scope, is_partial })
        };
        compiler.bind(checkpoint.map(read_checkpoint).transpose()?);
        shelf.age();
        compiler.define(definitions);
        compiler.settings = settings;
        Ok(())
    }
}

fn read(path: &Utf8Path) -> io::Result<String> {
    match File::open(path).and_then(read_text) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(String::new())
        }
        outcome => outcome,
    }
}

/// A place in the file, and what is wrong there.
type Fault = (Range<usize>, String);

fn apply_key(
    key: &str,
    span: Range<usize>,
    item: &Item,
    apply: &mut dyn FnMut(Choices) -> Result<(), String>,
) -> Result<(), Fault> {
    let parser = Choices::augment_args(Command::new(FILE_NAME).no_binary_name(true));
    let flag = key.replace('_', "-");
    let Some(arg) = parser.get_arguments().find(|arg| arg.get_long() == Some(&flag)) else {
        let keys = || parser.get_arguments().filter_map(|arg| arg.get_long());
        let hint = Some(suggestion(&flag, keys())).filter(|hint| !hint.is_empty());
        let all = || format!("; the keys are `{}`", keys().collect::<Vec<_>>().join("`, `"));
        return Err((span, format!("there is no key `{key}`{}", hint.unwrap_or_else(all))));
    };
    let values: Vec<&Value> = match item.as_value() {
        Some(Value::Array(list)) if matches!(arg.get_action(), clap::ArgAction::Append) => {
            list.iter().collect()
        }
        Some(value) => vec![value],
        None => return Err((span, format!("`{key}` takes a value, not a table"))),
    };
    values.into_iter().try_for_each(|value| {
        let at = |message| (value.span().unwrap_or(span.clone()), message);
        let text = match value {
            Value::String(it) => it.value().clone(),
            Value::Integer(it) => it.value().to_string(),
            Value::Float(it) => it.value().to_string(),
            Value::Boolean(it) => it.value().to_string(),
            _ => return Err(at(format!("`{key}` takes no {} here", value.type_name()))),
        };
        let matches = parser.clone().try_get_matches_from([format!("--{flag}={text}")]);
        let choices = matches.and_then(|it| Choices::from_arg_matches(&it));
        let choices = choices
            .map_err(|error| at(format!("`{key}` cannot be `{text}`{}", why(arg, &error))))?;
        apply(choices).map_err(at)
    })
}

fn why(arg: &clap::Arg, error: &clap::Error) -> String {
    let possible = arg.get_possible_values();
    let possible: Vec<_> = possible.iter().map(|value| value.get_name()).collect();
    match std::error::Error::source(error) {
        Some(cause) => format!(": {cause}"),
        None if possible.is_empty() => String::new(),
        None => format!(", but `{}`", possible.join("` or `")),
    }
}

/// Adds `rule` to the file beside `model`, and keeps all else in it as it was written.
pub(crate) fn disable_rule(model: &Utf8Path, rule: &str) -> Result<(), String> {
    Settings::default().disable_rule(rule)?;
    let path = path_beside(model);
    let cannot = |cause: String| format!("cannot change {path}: {cause}");
    let text = read(&path).map_err(|error| cannot(describe(&error)))?;
    let mut document = text.parse::<DocumentMut>().map_err(|it| cannot(it.message().to_owned()))?;
    let key = if document.contains_key("disable_rule") { "disable_rule" } else { "disable-rule" };
    let rules = document.entry(key).or_insert(Array::new().into());
    if let Some(only) = rules.as_str() {
        *rules = Array::from_iter([only]).into();
    }
    let rules = rules.as_array_mut().ok_or_else(|| cannot(format!("`{key}` is not a list")))?;
    if rules.iter().all(|it| it.as_str() != Some(rule)) {
        rules.push(rule);
    }
    let written = output::replace(&path, |file| write!(file, "{document}"));
    written.map_err(|error| cannot(describe(&error)))
}
