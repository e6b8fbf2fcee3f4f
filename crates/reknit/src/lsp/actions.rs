//! Code actions, and the commands behind them. The server carries them out, so every editor has them.

use std::{collections::BTreeSet, fs, io, time::Duration};

use camino::{Utf8Path, Utf8PathBuf};
use gen_lsp_types::{
    Code, CodeAction, CodeActionKind, CodeActionParams, Command, ExecuteCommandParams,
    ShowDocumentParams, ShowDocumentRequest, TextDocumentPositionParams, Uri,
};
use reknit_compiler::Observer;
use reknit_compiler::PrintedStage;
use serde_json::{Value, json};

use super::{
    Server,
    places::{Key, uri_of},
    requests::{Answer, Unanswered},
};
use crate::{config, report::describe};

const DISABLE_RULE: &str = "reknit.disableRule";
const SHOW_STAGE: &str = "reknit.showStage";
const SHOW_PIPELINE: &str = "reknit.showPipeline";
pub(super) const COMMANDS: [&str; 3] = [DISABLE_RULE, SHOW_STAGE, SHOW_PIPELINE];

fn command(title: String, name: &str, arguments: Vec<Value>) -> Command {
    Command { title, tooltip: None, command: name.to_owned(), arguments: Some(arguments) }
}

impl Server {
    pub(super) fn code_actions(
        &self,
        params: CodeActionParams,
        observer: &dyn Observer,
    ) -> Answer<Vec<CodeAction>> {
        let CodeActionParams { text_document, range, context, .. } = params;
        let (mut actions, mut seen) = (Vec::new(), BTreeSet::new());
        for diagnostic in context.diagnostics {
            let Some(Code::String(rule)) = diagnostic.code.clone() else { continue };
            let model = diagnostic.data.as_ref().and_then(|it| it["model"].as_str());
            let model = model.map_or_else(|| text_document.uri.clone(), Uri::from);
            let is_ours = diagnostic.source.as_deref().is_none_or(|it| it == "reknit");
            // Only a build reads `reknit.toml`.
            let is_built =
                self.models.get(&Key::new(&model)).is_some_and(|it| it.document.schedule.is_none());
            if is_ours && is_built && self.model_path(&model).is_some() && seen.insert(rule.clone())
            {
                let title = format!("Disable the rule {rule} in {}", config::FILE_NAME);
                let command = command(title, DISABLE_RULE, vec![json!(model), json!(rule)]);
                actions.push((CodeActionKind::QuickFix, command, Some(vec![diagnostic])));
            }
        }
        if self.open_model(&text_document.uri).is_ok_and(|it| it.document.schedule.is_some()) {
            let (title, arguments) =
                ("Show the result of the pipeline", vec![json!(text_document.uri), Value::Null]);
            actions.push((
                CodeActionKind::Empty,
                command(title.into(), SHOW_PIPELINE, arguments),
                None,
            ));
        }
        let at = TextDocumentPositionParams { text_document, position: range.start };
        if let Ok((ruler, offset)) = self.cursor(&at)
            && let Some(function) = ruler.document.function_at(offset)
            && ruler.position(function.range.start()).line == range.start.line
        {
            actions.extend(
                self.stages(at, observer)?.into_iter().map(|it| (CodeActionKind::Empty, it, None)),
            );
        }
        let action = |(kind, command, diagnostics): (_, Command, _)| CodeAction {
            title: command.title.clone(),
            kind: Some(kind),
            command: Some(command),
            diagnostics,
            ..CodeAction::default()
        };
        let is_wanted = |kind| context.only.as_ref().is_none_or(|only| only.contains(kind));
        Ok(actions.iter().filter(|it| is_wanted(&it.0)).cloned().map(action).collect())
    }

    /// A command for each pass of a build that changed the function at the cursor.
    pub(super) fn stages(
        &self,
        at: TextDocumentPositionParams,
        observer: &dyn Observer,
    ) -> Answer<Vec<Command>> {
        let (ruler, offset) = self.cursor(&at)?;
        let function = ruler.document.function_at(offset).ok_or(Unanswered::Nothing)?;
        let is_built = ruler.document.schedule.is_none();
        let survey = if is_built { ruler.document.compiler().survey(observer)? } else { None };
        let name = function.header.name.as_str();
        let show = |(done, pass): (usize, &str)| {
            let arguments = vec![json!(at.text_document.uri), json!(name), json!(done)];
            command(format!("Show @{name} after {pass} (pass {done})"), SHOW_STAGE, arguments)
        };
        Ok(survey.iter().flat_map(|it| it.stages(function)).map(show).collect())
    }

    pub(super) fn execute(&mut self, params: ExecuteCommandParams) -> Answer<Value> {
        let arguments = Value::from(params.arguments.unwrap_or_default());
        let wrong = |error| {
            Unanswered::Failed(format!("wrong arguments for `{}`: {error}", params.command))
        };
        match &*params.command {
            DISABLE_RULE => self.disable_rule(serde_json::from_value(arguments).map_err(wrong)?),
            SHOW_STAGE => self.show_stage(serde_json::from_value(arguments).map_err(wrong)?),
            SHOW_PIPELINE => self.show_pipeline(serde_json::from_value(arguments).map_err(wrong)?),
            other => Err(format!("there is no command `{other}`")),
        }
        .map_err(Unanswered::Failed)
    }

    fn model_path(&self, uri: &Uri) -> Option<&Utf8Path> {
        self.models.get_key_value(&Key::new(uri))?.0.path()
    }

    fn disable_rule(&mut self, (uri, rule): (Uri, String)) -> Result<Value, String> {
        let model = self.model_path(&uri).ok_or_else(|| format!("{uri} is not a saved model"))?;
        config::disable_rule(model, &rule)?;
        self.file_changed(&config::path_beside(model), Duration::ZERO);
        Ok(Value::Null)
    }

    /// Gives the text too, for a client that cannot be asked to open a file.
    fn show_stage(&mut self, (uri, name, done): (Uri, String, usize)) -> Result<Value, String> {
        let compiler =
            self.open_model(&uri).map_err(|_| format!("{uri} is not open"))?.document.compiler();
        let function = compiler.module().functions.iter().find(|it| it.header.name == name);
        let function = function.ok_or_else(|| format!("there is no function `@{name}`"))?;
        let stage = compiler.print_stage(function, done);
        let PrintedStage { title, text } =
            stage.ok_or_else(|| format!("`@{name}` has an error, or no body"))?;
        self.show(&name, &title, &text)?;
        Ok(json!(text))
    }

    /// Asks the client to open a temporary file with this text, if it can be asked.
    pub(super) fn show(
        &mut self,
        name: &str,
        detail: &str,
        text: &str,
    ) -> Result<Option<Utf8PathBuf>, String> {
        if !self.is_able("/window/showDocument/support") {
            return Ok(None);
        }
        let is_plain = |it: &char| it.is_ascii_alphanumeric() || *it == '_';
        let stem: String = name.chars().filter(is_plain).take(60).collect();
        let path = self.save_stage(&format!("{stem}.{detail}.mlir"), text);
        let path =
            path.map_err(|error| format!("cannot write a temporary file: {}", describe(&error)))?;
        self.ask::<ShowDocumentRequest>(ShowDocumentParams {
            uri: uri_of(&path),
            external: None,
            take_focus: Some(true),
            selection: None,
        });
        Ok(Some(path))
    }

    fn save_stage(&mut self, name: &str, text: &str) -> io::Result<Utf8PathBuf> {
        let folder = match self.stage_folder.take() {
            Some(folder) => folder,
            None => tempfile::Builder::new().prefix(".reknit-stages-").tempdir()?,
        };
        let path = self.stage_folder.insert(folder).path().join(name);
        let path = Utf8PathBuf::try_from(path).map_err(|error| error.into_io_error())?;
        fs::write(&path, text).map(|()| path)
    }

    pub(super) fn is_stage_file(&self, path: &Utf8Path) -> bool {
        self.stage_folder.as_ref().is_some_and(|folder| path.starts_with(folder.path()))
    }
}
