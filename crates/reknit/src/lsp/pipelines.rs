//! The passes of `opt` in the place of a build's: those that the user names, or else those of the
//! file's `// RUN:` line. That line is only read, and nothing in it is run.

use std::{fs, io, slice, time::Duration};

use camino::Utf8PathBuf;
use gen_lsp_types::Uri;
use reknit_compiler::{Printed, Printing, Settings, Severity};
use reknit_ide::{Document, Level, Note, TextRange, TextSize};
use serde_json::{Value, json};

use super::{Server, models::Task, places::Key};
use crate::commands::opt::{self, Args};

/// Longer constants are weights, whose digits would bury the ops.
const MAX_SHOWN: usize = 100;

#[derive(Default)]
pub(super) struct Pipeline {
    /// The arguments of `opt` that the user gave.
    chosen: Option<Vec<String>>,
    args: Args,
    /// The modules of a file that is split. Each has empty lines in the place of those before it.
    parts: Vec<Document>,
    /// What is wrong with the `RUN` line.
    pub(super) fault: Option<Note<TextRange>>,
    /// The file that shows the result, which follows each edit.
    shown: Option<Utf8PathBuf>,
}

impl Pipeline {
    /// Gives `document` the passes that count now, and takes its parts anew.
    pub(super) fn follow(&mut self, document: &mut Document) {
        let own = run_line(document.compiler().skeleton().text());
        let has_parts = own.iter().flat_map(|it| &it.1).any(|it| it.ends_with("split-input-file"));
        let named = self.chosen.clone().map(|words| (TextRange::default(), words)).or(own);
        let parsed = named.map(|(place, words)| Args::parse(words).map_err(|it| (place, it)));
        let is_named = parsed.is_some();
        (self.args, self.fault) = match parsed.transpose() {
            Ok(args) => (args.unwrap_or_default(), None),
            Err((place, message)) => {
                let (level, ops) = (Level::Warning, Vec::new());
                (Args::default(), Some(Note { level, rule: None, message, place, ops }))
            }
        };
        document.schedule = is_named.then(|| self.args.schedule.clone());
        let is_split = has_parts || self.args.splits_input;
        if !is_split || self.split(document).is_err() {
            self.parts.clear();
        }
    }

    fn split(&mut self, whole: &Document) -> io::Result<()> {
        let (chunks, mut end) = (opt::chunks(whole.compiler().skeleton().text()), 0);
        self.parts.resize_with(chunks.len(), || Document::new(Settings::default()));
        for (part, chunk) in self.parts.iter_mut().zip(chunks) {
            part.schedule.clone_from(&whole.schedule);
            part.compiler_mut().load_part(whole.compiler(), end..end + chunk.len())?;
            end += chunk.len();
        }
        Ok(())
    }

    /// The parts of `whole`, or else itself.
    pub(super) fn modules<'a>(&'a self, whole: &'a Document) -> &'a [Document] {
        if self.parts.is_empty() { slice::from_ref(whole) } else { &self.parts }
    }

    /// Of several modules, one that fails gives its error as a comment.
    fn result(&self, document: &Document) -> Result<String, String> {
        let none = "name some passes, or give the file a line such as `// RUN: reknit opt -cse %s`";
        document.schedule.as_ref().ok_or(none)?;
        self.fault.as_ref().map_or(Ok(()), |it| Err(it.message.clone()))?;
        if let [module] = self.modules(document) {
            return self.printed(module);
        }
        let comment = |error: String| error.lines().map(|it| format!("// error: {it}\n")).collect();
        let texts = self.parts.iter().map(|it| self.printed(it).unwrap_or_else(comment));
        Ok(texts.collect::<Vec<_>>().join(&format!("\n{}\n\n", opt::SPLIT)))
    }

    fn printed(&self, module: &Document) -> Result<String, String> {
        let Args { schedule, printing, verifies_diagnostics, .. } = &self.args;
        let elide_above = printing.elide_above.or(Some(MAX_SHOWN));
        let Printed { text, remains, diagnostics } =
            module.compiler().opt(schedule, Printing { elide_above, ..*printing }, "");
        let error = diagnostics.into_iter().find(|it| it.severity == Severity::Error);
        // A test of errors also checks what the pass has left.
        let text = text.or(remains.filter(|_| *verifies_diagnostics));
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
        let name = key.path().and_then(|it| it.file_stem()).unwrap_or("model");
        let number = self.requests_sent + 1;
        let shown = self.show(name, &format!("{number}.opt"), &text)?;
        self.models.entry(key).and_modify(|model| model.pipeline.shown = shown);
        Ok(json!(text))
    }
}

/// The place of the first `RUN` line among the opening comments that starts with some `opt` tool,
/// and that tool's arguments.
fn run_line(text: &str) -> Option<(TextRange, Vec<String>)> {
    let (mut command, mut end) = (String::new(), 0);
    let is_comment = |line: &&str| line.trim().is_empty() || line.trim().starts_with("//");
    for line in reknit_syntax::lines(text).take_while(is_comment) {
        let place = TextRange::at(TextSize::new(end), TextSize::of(line.trim_end()));
        end += line.len() as u32;
        let Some(part) = line.trim().trim_start_matches(['/', ' ']).strip_prefix("RUN:") else {
            continue;
        };
        command += part.trim_end_matches('\\');
        if part.ends_with('\\') {
            continue;
        }
        // A pipe within quotes leaves those open, and ends nothing.
        let command = std::mem::take(&mut command) + "|";
        let words = command.match_indices('|').find_map(|(at, _)| shlex::split(&command[..at]));
        let words = words.unwrap_or_default().into_iter();
        let mut words = words.skip_while(|it| it == "not" || it.ends_with("reknit"));
        if words.next().is_some_and(|tool| tool.split(['-', '/']).any(|it| it == "opt")) {
            let ends = |it: &String| it.starts_with(['>', '&', ';']) || it.starts_with("2>");
            return Some((
                place,
                words.take_while(|it| !ends(it)).filter(|it| it != "<").collect(),
            ));
        }
    }
    None
}
