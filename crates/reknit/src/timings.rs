//! `--timings`: adds up the time in each of the compiler's `tracing` spans.
//!
//! A pass asks for the stages before it, so spans nest. Each is charged only the time in which it was
//! the innermost, and so the rows add up.

use std::{
    cell::RefCell,
    sync::{LazyLock, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use tracing::{
    Event, Metadata, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id, Record},
};

/// All the runs of one stage or pass.
#[derive(Clone)]
pub(crate) struct Timing {
    pub(crate) name: String,
    pub(crate) runs: usize,
    pub(crate) time: Duration,
}

/// A span's id is one more than the position of its row, in the order of first use.
static ROWS: LazyLock<Mutex<Vec<Timing>>> = LazyLock::new(Mutex::default);

thread_local! {
    /// The spans that this thread is in, and when the time of the innermost was last charged.
    static OPEN: RefCell<(Vec<Id>, Instant)> = RefCell::new((Vec::new(), Instant::now()));
}

pub(crate) fn start() {
    tracing::subscriber::set_global_default(Stopwatch).expect("a process has one command");
}

/// The stages and passes that ran since the last call.
pub(crate) fn take() -> Vec<Timing> {
    let mut taken = Vec::new();
    for row in rows().iter_mut().filter(|row| row.runs > 0) {
        taken.push(row.clone());
        (row.runs, row.time) = (0, Duration::ZERO);
    }
    taken
}

fn rows() -> MutexGuard<'static, Vec<Timing>> {
    ROWS.lock().expect("nothing panics while it holds the rows")
}

/// Charges the innermost span up to now, and then changes which spans are open.
fn switch(change: impl FnOnce(&mut Vec<Id>)) {
    OPEN.with_borrow_mut(|(open, since)| {
        if let Some(innermost) = open.last() {
            rows()[innermost.into_u64() as usize - 1].time += since.elapsed();
        }
        *since = Instant::now();
        change(open);
    });
}

struct Stopwatch;

/// A span's own name, unless it has a field with a better one, as that of a pass has.
struct Name(String);

impl Visit for Name {
    fn record_str(&mut self, _: &Field, value: &str) {
        self.0 = value.to_owned();
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}

impl Subscriber for Stopwatch {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span() && metadata.target().starts_with("reknit")
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let mut name = Name(span.metadata().name().to_owned());
        span.record(&mut name);
        let (Name(name), mut rows) = (name, rows());
        let at = rows.iter().position(|row| row.name == name).unwrap_or_else(|| {
            rows.push(Timing { name, runs: 0, time: Duration::ZERO });
            rows.len() - 1
        });
        rows[at].runs += 1;
        Id::from_u64(at as u64 + 1)
    }

    fn enter(&self, span: &Id) {
        switch(|open| open.push(span.clone()));
    }

    fn exit(&self, _: &Id) {
        switch(|open| _ = open.pop());
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {}
}
