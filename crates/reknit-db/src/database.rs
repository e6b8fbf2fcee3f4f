//! The database itself, with what lies beside salsa: the store, and the log of what really ran.

use std::sync::{Arc, Mutex, MutexGuard};

use salsa::{Database as _, DatabaseKeyIndex, Event, EventKind, plumbing::FromId};

use crate::{
    Directed, Stage, Store, run_pass,
    source::Inputs,
    template::{Variant, run_template},
};

#[salsa::db]
pub trait Db: salsa::Database {
    /// Reading it is no dependency, and need not be: it is addressed by content.
    fn store(&self) -> &Store;

    /// Each different way in which the model was to be quantized in this revision.
    fn decisions(&self) -> MutexGuard<'_, Vec<Directed>>;
}

/// A clone shares all memos, and is for another thread.
#[salsa::db]
#[derive(Clone)]
pub struct Database {
    storage: salsa::Storage<Database>,
    store: Arc<Store>,
    decisions: Arc<Mutex<Vec<Directed>>>,
    /// The queries that salsa says it executed.
    executed: Arc<Mutex<Vec<DatabaseKeyIndex>>>,
}

/// One pass that really ran on one function, or on one segment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PassRun {
    /// Empty for a segment, which any number of functions may have.
    pub function: String,
    pub pass: &'static str,
    /// On how many ops it tried a rule, or took a step.
    pub ops_visited: usize,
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
            store: Arc::default(),
            decisions: Arc::default(),
            executed,
        };
        Inputs::create(&db);
        db
    }
}

impl Database {
    /// The store, for what computes a constant after the build has ended.
    pub fn shared_store(&self) -> Arc<Store> {
        self.store.clone()
    }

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

    /// Frees the memos that this revision has replaced. The next one would otherwise start with that.
    pub fn free_old_memos(&mut self) {
        self.trigger_lru_eviction();
    }

    pub fn forget_executed(&self) {
        lock(&self.executed).clear();
    }

    /// The passes that have run since [`Database::forget_executed`].
    pub fn passes_run(&self) -> Vec<PassRun> {
        let executed = lock(&self.executed).clone();
        let mut runs = Vec::new();
        for key in executed {
            match &*self.ingredient_debug_name(key.ingredient_index()) {
                "run_pass" => runs.extend(self.run_on_function(Stage::from_id(key.key_index()))),
                "run_template" => {
                    runs.extend(self.runs_on_segment(Variant::from_id(key.key_index())))
                }
                _ => {}
            }
        }
        runs
    }

    /// None if the stage was only put together from what had run on its segments.
    fn run_on_function(&self, stage: Stage<'_>) -> Option<PassRun> {
        if stage.lies_in_segments(self) {
            return None;
        }
        Some(PassRun {
            function: stage.function_name(self).into(),
            pass: stage.pass(self).name,
            ops_visited: run_pass(self, stage).as_ref().map_or(0, |it| it.lineage.ops_visited),
        })
    }

    fn runs_on_segment<'db>(&'db self, variant: Variant<'db>) -> impl Iterator<Item = PassRun> {
        let steps = variant.template(self).group(self).segment_steps(self);
        steps.iter().zip(&run_template(self, variant).outcomes).map(|(step, outcome)| PassRun {
            function: String::new(),
            pass: step.pass.name,
            ops_visited: outcome.lineage.ops_visited,
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
