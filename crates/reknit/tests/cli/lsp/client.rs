//! An editor, as far as the server can tell.

use std::{
    collections::HashMap,
    io::BufReader,
    path::PathBuf,
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use lsp_server::{Message, Notification, Request};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use crate::project::Project;

pub(super) struct Client {
    server: Child,
    root: PathBuf,
    incoming: Receiver<Value>,
    /// What has come, and was not yet asked for.
    unread: Vec<Value>,
    versions: HashMap<String, i64>,
    requests: i32,
}

pub(super) fn position(line: usize, character: usize) -> Value {
    json!({"line": line, "character": character})
}

pub(super) fn range(line: usize, start: usize, end: usize) -> Value {
    json!({"start": position(line, start), "end": position(line, end)})
}

impl Client {
    pub(super) fn start(project: &Project, mut params: Value) -> Client {
        let mut server =
            project.command("lsp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, (sender, incoming)) =
            (BufReader::new(server.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || {
            while let Ok(Some(message)) = Message::read(&mut output) {
                _ = sender.send(json!(message));
            }
        });
        let mut client = Client {
            server,
            root: project.path(""),
            incoming,
            unread: Vec::new(),
            versions: HashMap::new(),
            requests: 0,
        };
        params["rootUri"] = client.uri("").into();
        client.request("initialize", params);
        client.notify("initialized", json!({}));
        client
    }

    pub(super) fn uri(&self, name: &str) -> String {
        const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.');
        format!("file://{}", utf8_percent_encode(self.root.join(name).to_str().unwrap(), ESCAPED))
    }

    fn send(&mut self, message: impl Into<Message>) {
        message.into().write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.send(Notification::new(method.into(), params));
    }

    /// Gives the whole response.
    pub(super) fn request(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        let id = self.requests;
        self.send(Request::new(id.into(), method.into(), params));
        self.take(|it| it["id"] == id && it["method"].is_null())
    }

    /// The result of a request about a place.
    pub(super) fn at(
        &mut self,
        method: &str,
        name: &str,
        position: Value,
        mut params: Value,
    ) -> Value {
        params["textDocument"] = json!({"uri": self.uri(name)});
        params["position"] = position;
        let mut response = self.request(method, params);
        assert_eq!(response["error"], Value::Null);
        response["result"].take()
    }

    pub(super) fn open(&mut self, name: &str, text: &str) {
        self.versions.insert(name.to_owned(), 1);
        let document =
            json!({"uri": self.uri(name), "languageId": "mlir", "version": 1, "text": text});
        self.notify("textDocument/didOpen", json!({"textDocument": document}));
    }

    pub(super) fn edit(&mut self, name: &str, range: Value, text: &str) {
        *self.versions.get_mut(name).unwrap() += 1;
        let document = json!({"uri": self.uri(name), "version": self.versions[name]});
        let changes = json!([{"range": range, "text": text}]);
        self.notify(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": changes}),
        );
    }

    /// The first message of which `is_wanted` holds.
    pub(super) fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(at);
            }
            match self.incoming.recv_timeout(Duration::from_secs(30)) {
                Ok(message) => self.unread.push(message),
                Err(error) => panic!("{error}, with these unread: {:#}", json!(self.unread)),
            }
        }
    }

    fn is_about(&self, name: &str) -> impl Fn(&Value) -> bool + use<> {
        let uri = format!("file://{}", self.root.join(name).display());
        move |it| {
            it["params"]["uri"]
                .as_str()
                .is_some_and(|it| percent_decode_str(it).decode_utf8_lossy() == uri)
        }
    }

    /// The next that are published for the current version of a file.
    pub(super) fn diagnostics(&mut self, name: &str) -> Vec<Value> {
        let (is_about, version) = (self.is_about(name), self.versions.get(name).copied());
        let message = self.take(|it| is_about(it) && it["params"]["version"].as_i64() == version);
        message["params"]["diagnostics"].as_array().unwrap().clone()
    }

    /// Reads the diagnostics of a file, of any version, until they are as wanted.
    pub(super) fn wait_for(&mut self, name: &str, is_wanted: impl Fn(&[Value]) -> bool) {
        while !is_wanted(
            self.take(self.is_about(name))["params"]["diagnostics"].as_array().unwrap(),
        ) {}
    }

    pub(super) fn was_never_told_of(&self, name: &str) -> bool {
        !self.unread.iter().any(self.is_about(name))
    }

    /// Shuts the server down, and gives its exit status.
    pub(super) fn finish(&mut self) -> Option<i32> {
        self.request("shutdown", Value::Null);
        self.notify("exit", Value::Null);
        self.server.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}
