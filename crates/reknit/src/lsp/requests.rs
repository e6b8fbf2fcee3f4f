//! The client's requests, each a thin layer over `reknit-ide`.

use std::{collections::HashMap, fs::File};

use gen_lsp_types::*;
use lsp_server::{ErrorCode, ResponseError};
use reknit_compiler::{Frame, Observer, Outdated, read_text};
use reknit_ide::{CompletionKind, Destination, Highlight, TextRange, TextSize};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Server, actions,
    models::Model,
    places::{Key, Ruler, line_range, uri_of},
};
use crate::progress::Progress;

/// The protocol's name for each role of a token.
const TOKEN_TYPES: &[(Highlight, &str)] = &[
    (Highlight::Op, "method"),
    (Highlight::Keyword, "keyword"),
    (Highlight::Function, "function"),
    (Highlight::Argument, "parameter"),
    (Highlight::Value, "variable"),
    (Highlight::Type, "type"),
    (Highlight::Key, "property"),
    (Highlight::Attribute, "macro"),
    (Highlight::Number, "number"),
    (Highlight::String, "string"),
    (Highlight::Location, "decorator"),
    (Highlight::Comment, "comment"),
];

pub(super) fn capabilities(encoding: &str) -> Value {
    let token_types: Vec<_> = TOKEN_TYPES.iter().map(|(_, name)| name).collect();
    json!({
        "positionEncoding": encoding,
        "textDocumentSync": {"openClose": true, "change": TextDocumentSyncKind::Incremental},
        "hoverProvider": true,
        "definitionProvider": true,
        "referencesProvider": true,
        "documentHighlightProvider": true,
        "renameProvider": {"prepareProvider": true},
        "documentSymbolProvider": true,
        "workspaceSymbolProvider": true,
        "completionProvider": {"triggerCharacters": [".", "%", "@", "{"]},
        "inlayHintProvider": true,
        "foldingRangeProvider": true,
        "semanticTokensProvider": {
            "legend": {"tokenTypes": token_types, "tokenModifiers": []},
            "full": true,
            "range": true,
        },
        "codeActionProvider": true,
        "executeCommandProvider": {"commands": actions::COMMANDS},
        "workspace": {"workspaceFolders": {"supported": true, "changeNotifications": true}},
    })
}

/// Why a request has no answer.
pub(super) enum Unanswered {
    /// There is nothing there, which the protocol spells `null`.
    Nothing,
    Outdated,
    Failed(String),
}

pub(super) type Answer<T> = Result<T, Unanswered>;

impl From<Outdated> for Unanswered {
    fn from(_: Outdated) -> Unanswered {
        Unanswered::Outdated
    }
}

pub(super) fn refusal(code: ErrorCode, message: impl Into<String>) -> ResponseError {
    ResponseError { code: code as i32, message: message.into(), data: None }
}

/// Reads the parameters for `handler`, and writes its result.
fn typed<P: DeserializeOwned, R: Serialize>(
    params: Value,
    handler: impl FnOnce(P) -> Answer<R>,
) -> Result<Answer<Value>, serde_json::Error> {
    Ok(handler(serde_json::from_value(params)?).map(|result| json!(result)))
}

impl Server {
    pub(super) fn answer(&mut self, request: lsp_server::Request) -> Result<Value, ResponseError> {
        let (lsp_server::Request { id, method, params }, inbox) = (request, self.inbox.clone());
        let cancelled = || refusal(ErrorCode::RequestCanceled, "the request was cancelled");
        if self.is_shut_down {
            return Err(refusal(ErrorCode::InvalidRequest, "the server is shut down"));
        } else if inbox.holds_cancellation(&id) {
            return Err(cancelled());
        }
        // Editors ask for these unbidden, and ask again after an edit.
        let is_unbidden = matches!(&*method, "textDocument/inlayHint" | "textDocument/codeAction");
        let is_outdated = || inbox.holds_cancellation(&id) || is_unbidden && inbox.holds_edit();
        let observer = &Progress::new(false, &is_outdated);
        let answer = match &*method {
            "shutdown" => {
                (self.is_shut_down, self.stage_folder) = (true, None);
                self.models.clear();
                return Ok(Value::Null);
            }
            "textDocument/hover" => typed(params, |it| self.hover(it, observer)),
            "textDocument/definition" => typed(params, |it| self.definition(it)),
            "textDocument/references" => typed(params, |it| self.references(it)),
            "textDocument/documentHighlight" => typed(params, |it| self.mentions(it)),
            "textDocument/prepareRename" => typed(params, |it| self.prepare_rename(it)),
            "textDocument/rename" => typed(params, |it| self.rename(it)),
            "textDocument/documentSymbol" => typed(params, |it| self.symbols(it)),
            "workspace/symbol" => typed(params, |it| self.workspace_symbols(it)),
            "textDocument/completion" => typed(params, |it| self.completions(it)),
            "textDocument/inlayHint" => typed(params, |it| self.hints(it, observer)),
            "textDocument/foldingRange" => typed(params, |it| self.folds(it)),
            "textDocument/semanticTokens/full" => {
                typed(params, |it: SemanticTokensParams| self.tokens(&it.text_document, None))
            }
            "textDocument/semanticTokens/range" => {
                typed(params, |it: SemanticTokensRangeParams| {
                    self.tokens(&it.text_document, Some(it.range))
                })
            }
            "textDocument/codeAction" => typed(params, |it| self.code_actions(it, observer)),
            "workspace/executeCommand" => typed(params, |it| self.execute(it)),
            "reknit/stages" => typed(params, |it| self.stages(it, observer)),
            _ => {
                return Err(refusal(
                    ErrorCode::MethodNotFound,
                    format!("there is no request `{method}`"),
                ));
            }
        };
        match answer.map_err(|error| refusal(ErrorCode::InvalidParams, error.to_string()))? {
            Ok(result) => Ok(result),
            Err(Unanswered::Nothing) => Ok(Value::Null),
            Err(Unanswered::Outdated) if inbox.holds_cancellation(&id) => Err(cancelled()),
            Err(Unanswered::Outdated) => {
                Err(refusal(ErrorCode::ContentModified, "the text has changed"))
            }
            Err(Unanswered::Failed(message)) => Err(refusal(ErrorCode::RequestFailed, message)),
        }
    }

    fn model(&self, uri: &Uri) -> Answer<&Model> {
        let model = self.models.get(&Key::new(uri)).filter(|it| it.version.is_some());
        model.ok_or(Unanswered::Nothing)
    }

    pub(super) fn open_model(&self, uri: &Uri) -> Answer<Ruler<'_>> {
        self.model(uri).map(|it| self.ruler(it))
    }

    /// In a file that is split, names mean what they do in the part at the cursor.
    pub(super) fn cursor(&self, at: &TextDocumentPositionParams) -> Answer<(Ruler<'_>, TextSize)> {
        let modules = self.model(&at.text_document.uri)?.modules();
        let rulers = modules.iter().map(|document| Ruler { document, encoding: self.encoding });
        let ruler =
            rulers.reduce(|it, next| if at.position.line < it.end().line { it } else { next });
        let ruler = ruler.ok_or(Unanswered::Nothing)?;
        Ok((ruler, ruler.offset(at.position)))
    }

    fn hover(&self, at: TextDocumentPositionParams, observer: &dyn Observer) -> Answer<Hover> {
        let (range, value) = match self.cursor(&at) {
            Ok((ruler, offset)) => {
                let (range, text) =
                    ruler.document.hover(offset, observer)?.ok_or(Unanswered::Nothing)?;
                (Some(ruler.range(range)), text)
            }
            Err(_) => (None, self.hover_on_program(&at, observer)?),
        };
        let contents = Contents::MarkupContent(MarkupContent { kind: MarkupKind::Markdown, value });
        Ok(Hover { contents, range })
    }

    fn hover_on_program(
        &self,
        at: &TextDocumentPositionParams,
        observer: &dyn Observer,
    ) -> Answer<String> {
        let (program, line) = (Key::new(&at.text_document.uri), at.position.line.saturating_add(1));
        let program = program.path().ok_or(Unanswered::Nothing)?;
        if let Some(text) = self.hover_of_watches(program, line) {
            return Ok(text);
        }
        for (key, model) in &self.models {
            let is_program =
                |file: &&str| self.workspace.locate(file, key.path()).as_deref() == Some(program);
            for file in model.document.compiler().module().locations.files().filter(is_program) {
                if let Some(text) =
                    model.document.hover_on_program(&Frame { file: file.into(), line }, observer)?
                {
                    return Ok(text);
                }
            }
        }
        Err(Unanswered::Nothing)
    }

    fn definition(&self, at: TextDocumentPositionParams) -> Answer<Vec<Location>> {
        let ((ruler, offset), uri) = (self.cursor(&at)?, at.text_document.uri.clone());
        let in_program = |Frame { file, line }: &Frame| {
            let path = self.workspace.locate(file, Key::new(&uri).path())?;
            let text = File::open(&path).and_then(read_text).ok()?;
            let range = line_range(&text, *line as usize, self.encoding);
            Some(Location { uri: uri_of(&path), range })
        };
        let location = ruler.document.definition(offset).and_then(|it| match it {
            Destination::Here(range) => {
                Some(Location { uri: uri.clone(), range: ruler.range(range) })
            }
            Destination::Program(frames) => frames.iter().find_map(in_program),
        });
        Ok(vec![location.ok_or(Unanswered::Nothing)?])
    }

    fn references(&self, params: ReferenceParams) -> Answer<Vec<Location>> {
        let at = params.text_document_position_params;
        let (ruler, offset) = self.cursor(&at)?;
        let mentions = ruler.document.references(offset).into_iter();
        let wanted = mentions
            .filter(|(_, is_definition)| !is_definition || params.context.include_declaration);
        Ok(wanted
            .map(|(it, _)| Location { uri: at.text_document.uri.clone(), range: ruler.range(it) })
            .collect())
    }

    fn mentions(&self, at: TextDocumentPositionParams) -> Answer<Vec<DocumentHighlight>> {
        let (ruler, offset) = self.cursor(&at)?;
        let highlight = |(range, is_definition)| DocumentHighlight {
            range: ruler.range(range),
            kind: Some(if is_definition {
                DocumentHighlightKind::Write
            } else {
                DocumentHighlightKind::Read
            }),
        };
        Ok(ruler.document.references(offset).into_iter().map(highlight).collect())
    }

    fn prepare_rename(&self, at: TextDocumentPositionParams) -> Answer<Range> {
        let (ruler, offset) = self.cursor(&at)?;
        Ok(ruler.range(ruler.document.renamable(offset).ok_or(Unanswered::Nothing)?))
    }

    fn rename(&self, params: RenameParams) -> Answer<WorkspaceEdit> {
        let at = params.text_document_position_params;
        let (ruler, offset) = self.cursor(&at)?;
        let (ranges, name) =
            ruler.document.rename(offset, &params.new_name).map_err(Unanswered::Failed)?;
        let edits = ranges
            .into_iter()
            .map(|it| TextEdit { range: ruler.range(it), new_text: name.to_owned() });
        let changes = HashMap::from([(at.text_document.uri, edits.collect())]);
        Ok(WorkspaceEdit { changes: Some(changes), ..WorkspaceEdit::default() })
    }

    fn symbols(&self, params: DocumentSymbolParams) -> Answer<Vec<Value>> {
        let ruler = self.open_model(&params.text_document.uri)?;
        let symbol = |it: reknit_ide::Item| {
            json!({
                "name": it.name,
                "detail": it.signature,
                "kind": SymbolKind::Function,
                "range": ruler.range(it.range),
                "selectionRange": ruler.range(it.name_range),
            })
        };
        Ok(ruler.document.functions().into_iter().map(symbol).collect())
    }

    fn workspace_symbols(&self, params: WorkspaceSymbolParams) -> Answer<Vec<Value>> {
        let query = params.query.trim_start_matches('@').to_lowercase();
        let symbols = self.models.values().flat_map(|model| {
            let functions = model.document.functions().into_iter();
            functions.filter(|it| it.name.to_lowercase().contains(&query)).map(|it| {
                let location = Location {
                    uri: model.uri.clone(),
                    range: self.ruler(model).range(it.name_range),
                };
                json!({"name": it.name, "kind": SymbolKind::Function, "location": location})
            })
        });
        Ok(symbols.collect())
    }

    fn completions(&self, at: TextDocumentPositionParams) -> Answer<CompletionList> {
        let (ruler, offset) = self.cursor(&at)?;
        let (range, completions) = ruler.document.completions(offset);
        // Only the names that start as typed are listed, and only the nearest of those.
        let is_incomplete = completions.iter().any(|it| it.kind == CompletionKind::Name);
        let item = |(rank, it): (usize, reknit_ide::Completion)| CompletionItem {
            kind: Some(match it.kind {
                CompletionKind::Op => CompletionItemKind::Function,
                CompletionKind::Attribute => CompletionItemKind::Property,
                CompletionKind::Name => CompletionItemKind::Variable,
            }),
            detail: Some(it.detail),
            sort_text: is_incomplete.then(|| format!("{rank:04}")),
            text_edit: Some(
                TextEdit { range: ruler.range(range), new_text: it.text.clone() }.into(),
            ),
            label: it.text,
            ..CompletionItem::default()
        };
        let items = completions.into_iter().enumerate().map(item).collect();
        Ok(CompletionList { is_incomplete, items, ..CompletionList::default() })
    }

    fn hints(&self, params: InlayHintParams, observer: &dyn Observer) -> Answer<Vec<Value>> {
        let ruler = self.open_model(&params.text_document.uri)?;
        let hints = ruler.document.hints(ruler.text_range(params.range), observer)?.into_iter();
        Ok(hints.map(|(at, label)| json!({"position": ruler.position(at), "label": label, "paddingLeft": true})).collect())
    }

    fn folds(&self, params: FoldingRangeParams) -> Answer<Vec<FoldingRange>> {
        let ruler = self.open_model(&params.text_document.uri)?;
        let lines = ruler.document.folds().into_iter().map(|it| ruler.range(it));
        Ok(lines
            .map(|it| FoldingRange {
                start_line: it.start.line,
                end_line: it.end.line,
                ..FoldingRange::default()
            })
            .collect())
    }

    fn tokens(
        &self,
        document: &TextDocumentIdentifier,
        range: Option<Range>,
    ) -> Answer<SemanticTokens> {
        let ruler = self.open_model(&document.uri)?;
        let range = range.map_or(TextRange::up_to(u32::MAX.into()), |it| ruler.text_range(it));
        let mut last = Position::default();
        let token = |(range, role)| {
            let Range { start, end } = ruler.range(range);
            let previous = std::mem::replace(&mut last, start);
            SemanticToken {
                delta_line: start.line - previous.line,
                delta_start: start.character
                    - if start.line == previous.line { previous.character } else { 0 },
                length: end.character - start.character,
                token_type: TOKEN_TYPES.iter().position(|it| it.0 == role).unwrap_or_default()
                    as u32,
                token_modifiers_bitset: 0,
            }
        };
        let data = ruler.document.highlights(range).into_iter().map(token).collect();
        Ok(SemanticTokens { result_id: None, data })
    }
}
