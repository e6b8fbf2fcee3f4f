//! Regions that run at the same time, and send each other tensors.
//!
//! They take turns, each until it must wait. It then starts anew in its next turn, and a journal gives
//! it the results of the ops that it has run already, so that none has its effect twice.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
};

use reknit_ir::{Op, SmolStr};
use reknit_tensor::{Error, Result, Tensor, ensure};
use rustc_hash::FxHashMap;

use crate::{fault, frame::Frame};

/// Each turn goes through all earlier ones, so there cannot be as many as a loop has iterations.
const MAX_TURNS: usize = 2_000;

#[derive(Default)]
pub(crate) struct Tasks {
    /// That of the region whose turn it is.
    journal: RefCell<Option<Journal>>,
    in_transit: RefCell<FxHashMap<SmolStr, VecDeque<Vec<Tensor>>>>,
    sent: Cell<usize>,
    is_waiting: Cell<bool>,
}

#[derive(Default)]
struct Journal {
    /// The results of each op that has started. One that has not ended is followed by those within it.
    entries: Vec<Option<Vec<Tensor>>>,
    next: usize,
}

impl Tasks {
    /// Calls `run`, unless an earlier turn has done so to its end.
    pub(crate) fn once(&self, run: impl FnOnce() -> Result<Vec<Tensor>>) -> Result<Vec<Tensor>> {
        let mut place = 0;
        if let Some(journal) = &mut *self.journal.borrow_mut() {
            (place, journal.next) = (journal.next, journal.next + 1);
            match journal.entries.get(place) {
                Some(Some(results)) => return Ok(results.clone()),
                Some(None) => {}
                None => journal.entries.push(None),
            }
        }
        let results = run()?;
        if let Some(journal) = &mut *self.journal.borrow_mut() {
            journal.entries.truncate(place);
            journal.entries.push(Some(results.clone()));
            journal.next = place + 1;
        }
        Ok(results)
    }

    /// Gives the results of an op that sends, which are none.
    pub(crate) fn send(&self, key: SmolStr, tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.once(|| {
            if !tensors.is_empty() {
                self.in_transit.borrow_mut().entry(key).or_default().push_back(tensors);
                self.sent.set(self.sent.get() + 1);
            }
            Ok(Vec::new())
        })
    }

    pub(crate) fn receive(&self, key: &str, count: usize) -> Result<Vec<Tensor>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let tensors = self.in_transit.borrow_mut().get_mut(key).and_then(VecDeque::pop_front);
        self.is_waiting.set(tensors.is_none());
        let tensors = tensors.ok_or_else(|| Error(format!("nothing is sent as `{key}`")))?;
        ensure!(tensors.len() == count, "{} tensors are sent as `{key}`", tensors.len());
        Ok(tensors)
    }
}

pub(crate) fn in_parallel(frame: &mut Frame<'_>, op: &Op, _: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let tasks = &frame.state.tasks;
    let mut journals: Vec<Journal> = op.regions.iter().map(|_| Journal::default()).collect();
    for _ in 0..MAX_TURNS {
        let (sent, mut given) = (tasks.sent.get(), Vec::new());
        for (&region, journal) in op.regions.iter().zip(&mut journals) {
            let outer = tasks.journal.replace(Some(Journal { next: 0, ..std::mem::take(journal) }));
            let results = frame.run(region, Vec::new());
            *journal = tasks.journal.replace(outer).unwrap_or_default();
            given.push(if tasks.is_waiting.take() { results } else { Ok(results?) });
        }
        if given.iter().all(Result::is_ok) || tasks.sent.get() == sent {
            let given = given.into_iter().collect::<Result<Vec<_>>>()?;
            let is_delivered = tasks.in_transit.borrow().values().all(VecDeque::is_empty);
            ensure!(is_delivered, "a tensor is sent that nothing receives");
            return Ok(given.concat());
        }
    }
    Err(fault("its regions wait for each other too often"))
}
