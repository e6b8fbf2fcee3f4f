//! The inputs of the database, and the seam through which every frontend sets them.
//!
//! Setting an input dirties its readers even if the value is the same, so each is compared first.
//! They are apart so that a new weight, say, does not make the text be parsed again.

use std::sync::{Arc, Mutex, PoisonError};

use reknit_ir::{Catalog, Lowered, Module, tfr::Library};
use reknit_syntax::{Parse, Payload, Skeleton};
use reknit_tensor::Digest;
use reknit_tflite::Envelope;
use salsa::Setter;

use crate::{Database, Db, ReadBytes};

/// What a frontend makes of a model's file.
pub struct Source {
    /// The text that diagnostics point into: MLIR without its weights, or else a line for each op.
    pub listing: Skeleton,
    pub program: Program,
    /// The bytes of the weights, to which the slots of the functions refer by position.
    pub payloads: Vec<Payload>,
    /// What a `.tflite` file holds beside its functions, and which the output is to keep.
    pub envelope: Option<Arc<Envelope>>,
}

/// Where the module comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Program {
    /// The listing is MLIR. Queries parse and lower it, since an editor needs its tree too.
    Text,
    /// The frontend has read it, with its locations, and with ranges that lie in the listing.
    Read(Arc<Module>),
}

#[salsa::input(singleton)]
pub(crate) struct Inputs {
    listing: Arc<Skeleton>,
    program: Program,
    pub(crate) envelope: Option<Arc<Envelope>>,
    /// The bytes are in the store.
    pub(crate) payloads: Vec<Digest>,
    /// The names in the checkpoint, if there is one, and the digest of each.
    catalog: Option<Arc<Catalog>>,
    pub(crate) bound: Vec<Digest>,
    /// What the user's file of definitions holds, if there is one.
    pub(crate) library: Option<Arc<Library>>,
    /// The last text that had no error. It saves work on the next one and changes no result, so the field
    /// is never set, and no query depends on what is in it.
    last_sound_text: Mutex<Option<Arc<Lowered>>>,
    /// Never set: see [`let_interned_expire`].
    expiry: (),
}

/// Salsa keeps an interned value for good, with its memos, if the query that made it had read no input.
/// A query that would do so calls this first.
pub(crate) fn let_interned_expire(db: &dyn Db) {
    Inputs::get(db).expiry(db);
}

impl Inputs {
    pub(crate) fn create(db: &Database) {
        let (listing, last_sound_text) = (Arc::default(), Mutex::default());
        Inputs::new(
            db,
            listing,
            Program::Text,
            None,
            Vec::new(),
            None,
            Vec::new(),
            None,
            last_sound_text,
            (),
        );
    }
}

impl Database {
    pub fn set_source(&mut self, Source { listing, program, payloads, envelope }: Source) {
        self.begin_revision();
        let (inputs, digests) = (Inputs::get(self), digests_of(&payloads));
        self.store().set_payloads(payloads);
        if *self.listing() != listing {
            inputs.set_listing(self).to(Arc::new(listing));
        }
        if *inputs.program(self) != program {
            inputs.set_program(self).to(program);
        }
        if *inputs.envelope(self) != envelope {
            inputs.set_envelope(self).to(envelope);
        }
        if *inputs.payloads(self) != digests {
            inputs.set_payloads(self).to(digests);
        }
    }

    /// Takes a checkpoint: its names, and for each a digest and the way to its bytes.
    pub fn set_checkpoint(
        &mut self,
        catalog: Option<Arc<Catalog>>,
        weights: Vec<(Digest, ReadBytes)>,
    ) {
        let (inputs, digests) = (Inputs::get(self), Vec::from_iter(weights.iter().map(|it| it.0)));
        self.store().set_bound(weights);
        if *inputs.catalog(self) != catalog {
            inputs.set_catalog(self).to(catalog);
        }
        if *inputs.bound(self) != digests {
            inputs.set_bound(self).to(digests);
        }
    }

    pub fn set_library(&mut self, library: Option<Arc<Library>>) {
        let inputs = Inputs::get(self);
        if *inputs.library(self) != library {
            inputs.set_library(self).to(library);
        }
    }

    pub fn listing(&self) -> &Skeleton {
        Inputs::get(self).listing(self)
    }

    /// Whether the listing is the model's own text.
    pub fn is_text(&self) -> bool {
        *Inputs::get(self).program(self) == Program::Text
    }

    pub fn envelope(&self) -> Option<&Envelope> {
        Inputs::get(self).envelope(self).as_deref()
    }

    pub fn catalog(&self) -> Option<&Catalog> {
        Inputs::get(self).catalog(self).as_deref()
    }

    pub fn has_library(&self) -> bool {
        Inputs::get(self).library(self).is_some()
    }

    /// The payloads of the source that are still in memory.
    pub fn payloads(&self) -> Vec<Payload> {
        let payload = |&digest| Some(Payload { digest, bytes: self.store().payload(digest)? });
        Inputs::get(self).payloads(self).iter().filter_map(payload).collect()
    }

    pub fn syntax(&self) -> &Parse {
        &lowered(self).parse
    }

    pub fn module(&self) -> &Module {
        module(self)
    }
}

fn digests_of(payloads: &[Payload]) -> Vec<Digest> {
    payloads.iter().map(|payload| payload.digest).collect()
}

/// The listing as MLIR, with the weights of the checkpoint, if there is one.
#[salsa::tracked(no_eq)]
fn lowered(db: &dyn Db) -> Arc<Lowered> {
    let inputs = Inputs::get(db);
    let mut last = inputs.last_sound_text(db).lock().unwrap_or_else(PoisonError::into_inner);
    let (listing, catalog) = (inputs.listing(db).clone(), inputs.catalog(db).clone());
    let lowered = Arc::new(Lowered::new(listing, catalog, last.as_deref()));
    if lowered.is_reusable() {
        *last = Some(lowered.clone());
    }
    lowered
}

/// The module with the weights of the checkpoint, if there is one.
#[salsa::tracked(no_eq)]
fn bound_module(db: &dyn Db) -> Arc<Module> {
    let inputs = Inputs::get(db);
    match inputs.program(db) {
        Program::Text => lowered(db).module.clone(),
        Program::Read(module) => match inputs.catalog(db) {
            Some(catalog) => Arc::new(module.bound_to(catalog)),
            None => module.clone(),
        },
    }
}

pub(crate) fn module(db: &dyn Db) -> &Module {
    bound_module(db)
}
