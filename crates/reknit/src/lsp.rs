//! The language server: the protocol, at the rim of `reknit-ide`.
//!
//! One thread does all the work, the most urgent first: edits, the errors in them, requests, and
//! last the passes. Long work looks at the inbox as it goes and gives way, and what it had finished
//! stays in the database.

mod actions;
mod inbox;
mod models;
mod pipelines;
mod places;
mod publish;
mod requests;
mod sync;
mod watches;
mod workspace;

use std::{
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    time::Instant,
};

use camino::Utf8PathBuf;
use gen_lsp_types::{MessageType, Notification, ShowMessageNotification, ShowMessageParams};
use lsp_server::{Connection, ErrorCode, Message};
use reknit_compiler::{Diagnostic, Settings};
use reknit_ide::{Encoding, Verbosity};
use serde_json::{Value, json};

use self::{
    inbox::{Event, Inbox},
    models::Model,
    places::Key,
    watches::Watch,
    workspace::Workspace,
};
use crate::commands::{Failed, Outcome};

/// Has the last word on each model's settings.
type Configure = fn(Settings) -> Settings;

pub(crate) fn run() -> Outcome {
    let (connection, _threads) = Connection::stdio();
    // The threads are not joined: after an error, one would wait for input for ever.
    serve(connection, std::convert::identity).map_err(|error| {
        eprintln!("reknit lsp: {error}");
        Failed
    })
}

struct Server {
    connection: Connection,
    inbox: Arc<Inbox>,
    configure: Configure,
    /// What the client said that it can do.
    abilities: Value,
    encoding: Encoding,
    verbosity: Verbosity,
    workspace: Workspace,
    models: BTreeMap<Key, Model>,
    /// By the file of its findings.
    watches: BTreeMap<Utf8PathBuf, Watch>,
    /// The URI and version of each open file that is not a model.
    other_files: BTreeMap<Key, (gen_lsp_types::Uri, i32)>,
    /// Holds the functions that were shown after a pass.
    stage_folder: Option<tempfile::TempDir>,
    requests_sent: i32,
    is_shut_down: bool,
}

fn serve(connection: Connection, configure: Configure) -> Result<(), String> {
    let (id, params) = connection.initialize_start().map_err(|error| error.to_string())?;
    let offered =
        params.pointer("/capabilities/general/positionEncodings").and_then(Value::as_array);
    let is_utf8 = offered.is_some_and(|it| it.contains(&json!("utf-8")));
    let result = json!({
        "capabilities": requests::capabilities(if is_utf8 { "utf-8" } else { "utf-16" }),
        "serverInfo": {"name": "reknit", "version": env!("CARGO_PKG_VERSION")},
    });
    _ = connection.sender.send(lsp_server::Response::new_ok(id, result).into());

    let inbox = Arc::new(Inbox::new(&connection));
    let mut server = Server {
        connection,
        configure,
        abilities: params["capabilities"].clone(),
        encoding: if is_utf8 { Encoding::Utf8 } else { Encoding::Utf16 },
        verbosity: Verbosity::default(),
        workspace: Workspace::new(inbox.sender()),
        inbox,
        models: BTreeMap::new(),
        watches: BTreeMap::new(),
        other_files: BTreeMap::new(),
        stage_folder: None,
        requests_sent: 0,
        is_shut_down: false,
    };
    server.take_settings(&params["initializationOptions"]);
    roots(&params).into_iter().for_each(|root| server.add_root(root));
    server.main_loop()
}

fn roots(params: &Value) -> Vec<Utf8PathBuf> {
    let folders = params["workspaceFolders"].as_array().into_iter().flatten().map(|it| &it["uri"]);
    let uris = folders.chain([&params["rootUri"]]).filter_map(Value::as_str);
    uris.filter_map(places::path_of).collect()
}

impl Server {
    fn main_loop(&mut self) -> Result<(), String> {
        loop {
            let due = self.models.values().filter_map(Model::due).min();
            match self.inbox.next(due) {
                Some(Event::Message(Message::Notification(it))) if it.method == "exit" => break,
                Some(Event::Disconnected) => break,
                Some(event) => self.handle(event),
                None => self.work_ahead(Instant::now()),
            }
        }
        if self.is_shut_down { Ok(()) } else { Err("the editor left without a shutdown".into()) }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Message(Message::Request(request)) => {
                self.publish_errors();
                let id = request.id.clone();
                let result = self.shielded(|server| server.answer(request)).unwrap_or_else(|| {
                    Err(requests::refusal(
                        ErrorCode::InternalError,
                        Diagnostic::own_fault().message,
                    ))
                });
                self.send(lsp_server::Response { id, response_result: result });
            }
            Event::Message(Message::Notification(notification)) => {
                if let Some(Err(error)) = self.shielded(|server| server.note(notification)) {
                    self.warn(error);
                }
            }
            Event::File(path, delay) => self.file_changed(&path, delay),
            Event::Message(Message::Response(_)) | Event::Disconnected => {}
        }
    }

    /// None after a panic. salsa drops the query that was running, and keeps the others.
    fn shielded<T>(&mut self, work: impl FnOnce(&mut Server) -> T) -> Option<T> {
        panic::catch_unwind(AssertUnwindSafe(|| work(self))).ok()
    }

    fn is_able(&self, pointer: &str) -> bool {
        self.abilities.pointer(pointer) == Some(&Value::Bool(true))
    }

    /// If the client has gone, the inbox will tell.
    fn send(&self, message: impl Into<Message>) {
        _ = self.connection.sender.send(message.into());
    }

    fn notify<N: Notification>(&self, params: N::Params) {
        self.send(lsp_server::Notification::new(N::METHOD.into(), params));
    }

    /// Nothing that the server asks needs an answer.
    fn ask<R: gen_lsp_types::Request>(&mut self, params: R::Params) {
        self.requests_sent += 1;
        self.send(lsp_server::Request::new(self.requests_sent.into(), R::METHOD.into(), params));
    }

    fn warn(&self, message: String) {
        self.notify::<ShowMessageNotification>(ShowMessageParams {
            kind: MessageType::Warning,
            message,
        });
    }
}

#[cfg(test)]
mod tests;
