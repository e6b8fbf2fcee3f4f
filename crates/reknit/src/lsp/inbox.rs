//! What waits to be handled. Long work looks ahead in it, to see if it is still wanted.

use std::{
    collections::VecDeque,
    sync::{
        Mutex, MutexGuard,
        mpsc::{self, Receiver, Sender},
    },
    time::{Duration, Instant},
};

use camino::Utf8PathBuf;
use lsp_server::{Connection, Message, RequestId};

pub(super) enum Event {
    Message(Message),
    /// A file or folder changed, and is likely to be whole after this long.
    File(Utf8PathBuf, Duration),
    Disconnected,
}

pub(super) struct Inbox {
    sender: Sender<Event>,
    queue: Mutex<Queue>,
}

struct Queue {
    receiver: Receiver<Event>,
    /// Those that have been looked at.
    waiting: VecDeque<Event>,
}

impl Inbox {
    pub(super) fn new(connection: &Connection) -> Inbox {
        let (sender, receiver) = mpsc::channel();
        let (messages, forward) = (connection.receiver.clone(), sender.clone());
        std::thread::spawn(move || {
            let mut events = messages.into_iter().map(Event::Message).chain([Event::Disconnected]);
            events.try_for_each(|event| forward.send(event).ok())
        });
        Inbox { sender, queue: Mutex::new(Queue { receiver, waiting: VecDeque::new() }) }
    }

    pub(super) fn sender(&self) -> Sender<Event> {
        self.sender.clone()
    }

    /// None if nothing has come by the deadline.
    pub(super) fn next(&self, deadline: Option<Instant>) -> Option<Event> {
        let mut queue = self.queue();
        queue.waiting.pop_front().or_else(|| match deadline {
            Some(it) => {
                queue.receiver.recv_timeout(it.saturating_duration_since(Instant::now())).ok()
            }
            None => queue.receiver.recv().ok(),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue().waiting.is_empty()
    }

    pub(super) fn holds_edit(&self) -> bool {
        self.holds(|it| it.method == "textDocument/didChange")
    }

    pub(super) fn holds_cancellation(&self, id: &RequestId) -> bool {
        self.holds(|it| {
            it.method == "$/cancelRequest"
                && serde_json::from_value::<RequestId>(it.params["id"].clone())
                    .is_ok_and(|it| it == *id)
        })
    }

    fn holds(&self, is_wanted: impl Fn(&lsp_server::Notification) -> bool) -> bool {
        let is_wanted = |event: &Event| matches!(event, Event::Message(Message::Notification(it)) if is_wanted(it));
        self.queue().waiting.iter().any(is_wanted)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        let mut queue = self.queue.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let Queue { receiver, waiting } = &mut *queue;
        waiting.extend(receiver.try_iter());
        queue
    }
}
