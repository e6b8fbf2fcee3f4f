//! The passes of `opt` in the place of a build's: those that the user names, or else those of the
//! file's `// RUN:` line. That line is only read, and nothing in it is run.

use std::{fs, path::PathBuf, time::Duration};

use gen_lsp_types::Uri;
use reknit_db::{Printed, Printing, Severity};
use reknit_ide::{Document, Level, Note, TextRange, TextSize};
use serde_json::{Value, json};

use super::{Server, models::Task, places::Key};
use crate::commands::opt::Args;

/// Longer constants are weights, whose digits would bury the ops.
const MAX_SHOWN: usize = 100;

#[derive(Default)]
pub(super) struct Pipeline {
    /// The arguments of `opt` that the user gave.
    chosen: Option<Vec<String>>,
    printing: Printing,
    /// What is wrong with the `RUN` line.
    pub(super) fault: Option<Note<TextRange>>,
    /// The file that shows the result, which follows each edit.
    shown: Option<PathBuf>,
}

impl Pipeline {
    /// Gives `document` the passes that count now.
    pub(super) fn follow(&mut self, document: &mut Document) {
        let chosen = self.chosen.clone().map(|words| (TextRange::default(), words));
        let named = chosen.or_else(|| run_line(document.compiler().skeleton().text()));
        (document.schedule, self.fault) = match named.map(|(place, it)| (place, Args::parse(it))) {
            Some((_, Ok(Args { schedule, printing, .. }))) => {
                let elide_above = printing.elide_above.or(Some(MAX_SHOWN));
                self.printing = Printing { elide_above, ..printing };
                (Some(schedule), None)
            }
            Some((place, Err(message))) => {
                let level = Level::Warning;
                (
                    Some(Vec::new()),
                    Some(Note { level, rule: None, message, place, ops: Vec::new() }),
                )
            }
            None => (None, None),
        };
    }

    fn result(&self, document: &Document) -> Result<String, String> {
        let none = "name some passes, or give the file a line such as `// RUN: reknit opt -cse %s`";
        let schedule = document.schedule.as_ref().ok_or(none)?;
        self.fault.as_ref().map_or(Ok(()), |it| Err(it.message.clone()))?;
        let Printed { text, diagnostics, .. } =
            document.compiler().opt(schedule, self.printing, "");
        let error = diagnostics.into_iter().find(|it| it.severity == Severity::Error);
        text.ok_or_else(|| error.map(|it| it.message).unwrap_or_default())
    }

    /// After an error, the last good result stays.
    pub(super) fn refresh(&self, document: &Document) {
        if let Some(path) = &self.shown
            && let Ok(text) = self.result(document)
        {
            _ = fs::write(path, text);
        }
    }
}

impl Server {
    /// No `arguments` keep the passes as they are, and empty ones go back to the file's own.
    pub(super) fn show_pipeline(
        &mut self,
        (uri, arguments): (Uri, Option<String>),
    ) -> Result<Value, String> {
        let key = Key::new(&uri);
        let model = self.models.get_mut(&key).filter(|it| it.version.is_some());
        let model = model.ok_or_else(|| format!("{uri} is not open"))?;
        if let Some(arguments) = &arguments {
            let words = shlex::split(arguments).ok_or("a quote is not closed")?;
            if let Some(word) = Args::parse(words.clone())?.input {
                return Err(format!("`{word}` is no pass, for a pass starts with a dash"));
            }
            model.pipeline.chosen = Some(words).filter(|it| !it.is_empty());
            model.schedule(Task::FindErrors, Duration::ZERO);
        }
        model.pipeline.follow(&mut model.document);
        if arguments.is_some() && model.document.schedule.is_none() {
            return Ok(Value::Null);
        }
        let text = model.pipeline.result(&model.document)?;
        // Two models may have one name, and each needs a file of its own.
        let name = key.path().and_then(|it| it.file_stem()).unwrap_or("model".as_ref());
        let number = self.requests_sent + 1;
        let shown = self.show(&name.to_string_lossy(), &format!("{number}.opt"), &text)?;
        self.models.entry(key).and_modify(|model| model.pipeline.shown = shown);
        Ok(json!(text))
    }
}

/// The place of the first `RUN` line among the opening comments that starts with some `opt` tool,
/// and that tool's arguments.
fn run_line(text: &str) -> Option<(TextRange, Vec<String>)> {
    let (mut command, mut end) = (String::new(), 0);
    let is_comment = |line: &&str| line.trim().is_empty() || line.trim().starts_with("//");
    for line in text.split_inclusive('\n').take_while(is_comment) {
        let place = TextRange::at(TextSize::new(end), TextSize::of(line.trim_end()));
        end += line.len() as u32;
        let Some(part) = line.trim().trim_start_matches(['/', ' ']).strip_prefix("RUN:") else {
            continue;
        };
        command += part.trim_end_matches('\\');
        if part.ends_with('\\') {
            continue;
        }
        let words = shlex::split(&std::mem::take(&mut command)).unwrap_or_default().into_iter();
        let mut words = words.skip_while(|it| it == "not" || it.ends_with("reknit"));
        if words.next().is_some_and(|tool| tool.split(['-', '/']).any(|it| it == "opt")) {
            let ends = |it: &String| it.starts_with(['|', '>', '&', ';']) || it.starts_with("2>");
            return Some((
                place,
                words.take_while(|it| !ends(it)).filter(|it| it != "<").collect(),
            ));
        }
    }
    None
}
