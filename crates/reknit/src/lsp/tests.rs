//! What the real binary cannot be made to do: panic, or stand still within a pass.

use std::{sync::Barrier, thread, time::Duration};

use lsp_server::{Notification, Request};
use reknit_rewrite::{Action, Pass};

use super::*;

const URI: &str = "file:///nowhere/model.mlir";
const MODEL: &str = "func.func @main(%x: tensor<f32>) -> tensor<f32> {
%0 = tfl.add %x, %x {fused_activation_function = \"NONE\"} : tensor<f32>
return %0 : tensor<f32> }";

struct Client(Connection);

impl Client {
    fn start(configure: Configure) -> Client {
        let (client, server) = Connection::memory();
        thread::spawn(move || serve(server, configure));
        let client = Client(client);
        client.request(0, "initialize", json!({}));
        client.receive();
        let document = json!({"uri": URI, "languageId": "mlir", "version": 1, "text": MODEL});
        client.notify("textDocument/didOpen", json!({"textDocument": document}));
        client
    }

    fn notify(&self, method: &str, params: Value) {
        self.0.sender.send(Notification::new(method.into(), params).into()).unwrap();
    }

    fn request(&self, id: i32, method: &str, params: Value) {
        self.0.sender.send(Request::new(id.into(), method.into(), params).into()).unwrap();
    }

    fn hover(&self, id: i32, character: u32) {
        let at =
            json!({"textDocument": {"uri": URI}, "position": {"line": 1, "character": character}});
        self.request(id, "textDocument/hover", at);
    }

    fn receive(&self) -> Value {
        json!(self.0.receiver.recv_timeout(Duration::from_secs(60)).unwrap())
    }
}

#[test]
fn outlives_a_panic_in_a_query() {
    static PANICS: Pass =
        Pass { action: Action::Custom(|_, _| panic!("on purpose")), ..Pass::PLAIN };
    let client = Client::start(|_| Settings {
        custom_passes: Some(vec![(&PANICS, Default::default())]),
        ..Settings::default()
    });
    assert_eq!(
        client.receive()["params"]["diagnostics"][0]["message"],
        Diagnostic::own_fault().message
    );
    client.hover(1, 7);
    assert_eq!(client.receive()["error"]["code"], ErrorCode::InternalError as i32);
    client.hover(2, 1);
    assert_eq!(client.receive()["result"]["contents"]["value"], "`%0: tensor<f32>`");
}

#[test]
fn drops_a_request_that_is_cancelled_while_it_waits() {
    static MEETING: Barrier = Barrier::new(2);
    static WAITS: Pass =
        Pass { action: Action::Custom(|_, _| _ = (MEETING.wait(), MEETING.wait())), ..Pass::PLAIN };
    let client = Client::start(|_| Settings {
        custom_passes: Some(vec![(&WAITS, Default::default())]),
        ..Settings::default()
    });
    MEETING.wait();
    client.hover(1, 7);
    client.notify("$/cancelRequest", json!({"id": 1}));
    client.hover(2, 7);
    // Once the last message has been taken, the one before it is in the inbox.
    while !client.0.sender.is_empty() {
        thread::yield_now();
    }
    MEETING.wait();
    assert_eq!(client.receive()["error"]["code"], ErrorCode::RequestCanceled as i32);
    assert!(client.receive()["result"].is_object());
}
