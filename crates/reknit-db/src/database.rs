use std::sync::{Arc, Mutex, MutexGuard};

use salsa::{Database as _, DatabaseKeyIndex, Event, EventKind, plumbing::FromId};

use crate::{queries::Stage, store::Store};

#[salsa::db]
pub(crate) trait Db: salsa::Database {
    /// Reading it is no dependency, and need not be: it is addressed by content.
    fn store(&self) -> &Store;
}

#[salsa::db]
pub(crate) struct Database {
    storage: salsa::Storage<Database>,
    store: Store,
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
        Database {
            storage: salsa::Storage::new(Some(Box::new(on_event))),
            store: Store::default(),
            executed,
        }
    }
}

impl Database {
    pub(crate) fn forget_executed(&self) {
        lock(&self.executed).clear();
    }

    /// The passes that have run since [`Database::forget_executed`].
    pub(crate) fn passes_run(&self) -> Vec<PassRun> {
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

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
