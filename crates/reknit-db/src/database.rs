//! The database itself, with what lies beside salsa: the store, and the log of what really ran.

use std::sync::{Arc, Mutex, MutexGuard};

use salsa::{Database as _, DatabaseKeyIndex, Event, EventKind, plumbing::FromId};

use crate::{Directed, Stage, Store, source::Inputs};

#[salsa::db]
pub trait Db: salsa::Database {
    /// Reading it is no dependency, and need not be: it is addressed by content.
    fn store(&self) -> &Store;

    /// Each different way in which the model was to be quantized in this revision.
    fn decisions(&self) -> MutexGuard<'_, Vec<Directed>>;
}

#[salsa::db]
pub struct Database {
    storage: salsa::Storage<Database>,
    store: Store,
    decisions: Mutex<Vec<Directed>>,
    /// The queries that salsa says it executed.
    executed: Arc<Mutex<Vec<DatabaseKeyIndex>>>,
}

/// One pass that really ran on one function.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PassRun {
    pub function: String,
    pub pass: &'static str,
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::db]
impl Db for Database {
    fn store(&self) -> &Store {
        &self.store
    }

    fn decisions(&self) -> MutexGuard<'_, Vec<Directed>> {
        lock(&self.decisions)
    }
}

impl Default for Database {
    fn default() -> Database {
        let executed = Arc::<Mutex<Vec<_>>>::default();
        let log = executed.clone();
        let on_event = move |event: Event| {
            if let EventKind::WillExecute { database_key } = event.kind {
                lock(&log).push(database_key);
            }
        };
        let db = Database {
            storage: salsa::Storage::new(Some(Box::new(on_event))),
            store: Store::default(),
            decisions: Mutex::default(),
            executed,
        };
        Inputs::create(&db);
        db
    }
}

impl Database {
    /// The index of `directed` among [`Db::decisions`], to which it is added if it is new.
    pub fn decide(&self, directed: Directed) -> usize {
        let mut decisions = self.decisions();
        decisions.iter().position(|known| *known == directed).unwrap_or_else(|| {
            decisions.push(directed);
            decisions.len() - 1
        })
    }

    /// Frees the indices of [`Db::decisions`] for other directions, which takes a new revision.
    pub(crate) fn begin_revision(&mut self) {
        self.forget_executed();
        if !self.decisions().is_empty() {
            self.synthetic_write(salsa::Durability::LOW);
            self.decisions().clear();
        }
    }

    pub fn forget_executed(&self) {
        lock(&self.executed).clear();
    }

    /// The passes that have run since [`Database::forget_executed`].
    pub fn passes_run(&self) -> Vec<PassRun> {
        let executed = lock(&self.executed).clone();
        let is_pass = |key: &DatabaseKeyIndex| {
            self.ingredient_debug_name(key.ingredient_index()) == "run_pass"
        };
        let describe = |stage: Stage<'_>| PassRun {
            function: stage.function_name(self).into(),
            pass: stage.pass(self).name,
        };
        executed
            .into_iter()
            .filter(is_pass)
            .map(|key| describe(Stage::from_id(key.key_index())))
            .collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
