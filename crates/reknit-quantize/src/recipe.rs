//! The file of `--recipe`: a precision for the ops with some layer name or kind.

use std::ops::Range;

use reknit_ir::OpKind;
use reknit_rewrite::suggestion;
use toml_edit::{ArrayOfTables, Document, DocumentMut, Item, Table, TableLike, value};
use wildmatch::WildMatch;

use crate::Precision;

/// Of the format. A file without one has the first.
const VERSION: i64 = 1;

/// Some bytes of the file, and what is wrong there.
pub type Fault = (Range<usize>, String);

#[derive(Debug, Clone, Default)]
pub struct Recipe {
    /// For the ops that no choice is about.
    pub default: Option<Precision>,
    /// The last that is about an op counts.
    pub choices: Vec<Choice>,
}

#[derive(Debug, Clone)]
pub struct Choice {
    pub name: Option<WildMatch>,
    pub op: Option<OpKind>,
    pub precision: Precision,
    /// Of its pattern, in the file.
    pub span: Range<usize>,
}

impl Choice {
    pub fn for_layer(name: &str, precision: Precision) -> Choice {
        Choice { name: Some(WildMatch::new(name)), op: None, precision, span: 0..0 }
    }

    /// `layer` holds each name that the op's layer has.
    pub fn is_about(&self, layer: &[String], kind: OpKind) -> bool {
        let is_named = |pattern: &WildMatch| layer.iter().any(|name| pattern.matches(name));
        self.op.is_none_or(|it| it == kind) && self.name.as_ref().is_none_or(is_named)
    }

    fn read(table: &dyn TableLike, span: Range<usize>) -> Result<Choice, Fault> {
        check_keys(table, &["name", "op", "precision"])?;
        let (name, op) = (text(table, "name")?, text(table, "op")?);
        let lacks = |what| (span.clone(), format!("this choice needs {what}"));
        Ok(Choice {
            span: name
                .as_ref()
                .or(op.as_ref())
                .ok_or_else(|| lacks("a `name` or an `op`"))?
                .1
                .clone(),
            name: name.map(|(pattern, _)| WildMatch::new(pattern)),
            op: op.map(op_kind).transpose()?,
            precision: precision(text(table, "precision")?.ok_or_else(|| lacks("a `precision`"))?)?,
        })
    }
}

impl Recipe {
    pub fn parse(file: &str) -> Result<Recipe, Vec<Fault>> {
        let document = Document::parse(file)
            .map_err(|it| vec![(it.span().unwrap_or_default(), it.message().to_owned())])?;
        let root = document.as_table();
        let read_head = || {
            if let Some(version) = root.get("version").filter(|it| it.as_integer() != Some(VERSION))
            {
                return Err((
                    span_of(version),
                    format!("this reknit reads only recipes of version {VERSION}"),
                ));
            }
            check_keys(root, &["version", "default", "layers"])?;
            Ok((text(root, "default")?.map(precision).transpose()?, tables(root.get("layers"))?))
        };
        let (default, tables) = read_head().map_err(|fault| vec![fault])?;
        let choices: Vec<_> =
            tables.into_iter().map(|(table, span)| Choice::read(table, span)).collect();
        let faults: Vec<_> = choices.iter().filter_map(|it| it.clone().err()).collect();
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(Recipe { default, choices: choices.into_iter().flatten().collect() })
    }

    pub fn precision_of(&self, layer: &[String], kind: OpKind) -> Option<Precision> {
        self.choices.iter().rfind(|it| it.is_about(layer, kind)).map(|it| it.precision)
    }

    pub fn to_text(&self) -> String {
        let mut document = DocumentMut::new();
        document["version"] = value(VERSION);
        self.default.into_iter().for_each(|it| document["default"] = value(it.name()));
        let table = |choice: &Choice| {
            let name = choice.name.as_ref().map(|it| ("name", it.pattern()));
            let op = choice.op.map(|it| ("op", it.name.trim_start_matches("tfl.").to_owned()));
            let entries = name
                .into_iter()
                .chain(op)
                .chain([("precision", choice.precision.name().to_owned())]);
            entries.collect::<Table>()
        };
        document["layers"] = self.choices.iter().map(table).collect::<ArrayOfTables>().into();
        document.to_string()
    }
}

type Spanned<T> = (T, Range<usize>);

fn span_of(item: &Item) -> Range<usize> {
    item.span().unwrap_or_default()
}

fn tables(layers: Option<&Item>) -> Result<Vec<Spanned<&dyn TableLike>>, Fault> {
    let Some(layers) = layers else { return Ok(Vec::new()) };
    let items = (0..).map_while(|at| layers.get(at));
    let tables: Option<Vec<_>> = items.map(|it| Some((it.as_table_like()?, span_of(it)))).collect();
    let tables = tables.filter(|_| layers.is_array() || layers.is_array_of_tables());
    tables.ok_or_else(|| (span_of(layers), "each choice must start with `[[layers]]`".to_owned()))
}

fn check_keys(table: &dyn TableLike, known: &[&str]) -> Result<(), Fault> {
    let Some((key, _)) = table.iter().find(|(key, _)| !known.contains(key)) else { return Ok(()) };
    let span = table.key(key).and_then(|key| key.span()).unwrap_or_default();
    Err((span, format!("there is no key `{key}`{}", among(key, known))))
}

fn text<'a>(table: &'a dyn TableLike, key: &str) -> Result<Option<Spanned<&'a str>>, Fault> {
    let read = |item: &'a Item| match item.as_str() {
        Some(text) => Ok((text, span_of(item))),
        None => Err((span_of(item), format!("`{key}` must be a string"))),
    };
    table.get(key).map(read).transpose()
}

fn precision((name, span): Spanned<&str>) -> Result<Precision, Fault> {
    let known = Precision::ALL.map(Precision::name);
    Precision::named(name)
        .ok_or_else(|| (span, format!("there is no precision `{name}`{}", among(name, &known))))
}

/// It may be spelt as in MLIR or as in LiteRT's schema: `tfl.conv_2d`, `conv_2d`, `CONV_2D`.
fn op_kind((name, span): Spanned<&str>) -> Result<OpKind, Fault> {
    let short = name.trim_start_matches("tfl.").to_lowercase();
    OpKind::known(&format!("tfl.{short}")).ok_or_else(|| {
        let builtins = OpKind::all().filter_map(|kind| kind.name.strip_prefix("tfl."));
        (span, format!("LiteRT has no op `{name}`{}", suggestion(&short, builtins)))
    })
}

/// The nearest of a few names, or else all of them.
fn among(name: &str, known: &[&str]) -> String {
    let hint = suggestion(name, known.iter().copied());
    if hint.is_empty() { format!(", but `{}`", known.join("`, `")) } else { hint }
}

#[cfg(test)]
mod tests {
    use reknit_ir::tfl;

    use super::*;

    /// As users have stored it, so it must never change.
    const FIRST_VERSION: &str = r#"version = 1
default = "int8"

[[layers]]
name = "*/attention/*"
precision = "int16x8"

[[layers]]
name = "block_?/*"
op = "softmax"
precision = "float"
"#;

    #[test]
    fn reads_and_writes_the_first_version() {
        let recipe = Recipe::parse(FIRST_VERSION).unwrap();
        assert_eq!(recipe.to_text(), FIRST_VERSION);
        assert_eq!(recipe.default, Some(Precision::Int8));
        let of = |layer: &str, kind| recipe.precision_of(&[layer.to_owned()], kind);
        assert_eq!(of("block_1/attention/x", tfl::Softmax::KIND), Some(Precision::Float));
        assert_eq!(of("block_1/attention/x", tfl::Add::KIND), Some(Precision::Int16x8));
        assert_eq!(of("head", tfl::Softmax::KIND), None);
    }

    #[test]
    fn faults_name_their_place_and_cause() {
        for (file, place, message) in [
            ("version = 2", "2", "this reknit reads only recipes of version 1"),
            ("[[layer]]", "layer", "there is no key `layer`; did you mean `layers`?"),
            ("layers = 1", "1", "each choice must start with `[[layers]]`"),
            ("default = 'int9'", "'int9'", "there is no precision `int9`; did you mean `int4`?"),
            ("layers = [{name = 'a'}]", "{name = 'a'}", "this choice needs a `precision`"),
            (
                "[[layers]]\nop = 'CONV2D'",
                "'CONV2D'",
                "LiteRT has no op `CONV2D`; did you mean `conv_2d`?",
            ),
        ] {
            let (span, said) = Recipe::parse(file).unwrap_err().remove(0);
            assert_eq!((&file[span], &*said), (place, message));
        }
    }
}
