//! The inputs of the database, and the seam through which every frontend sets them.
//!
//! Setting an input dirties its readers even if the value is the same, so each is compared first.
//! They are apart so that a new weight, say, does not make the text be parsed again.

use std::sync::Arc;

use reknit_ir::{Catalog, Module, tfr::Library};
use reknit_syntax::{Parse, Payload, Skeleton};
use reknit_tensor::Digest;
use reknit_tflite::Envelope;
use salsa::Setter;

use crate::{Database, Db};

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
}

impl Inputs {
    pub(crate) fn create(db: &Database) {
        Inputs::new(db, Arc::default(), Program::Text, None, Vec::new(), None, Vec::new(), None);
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

    /// Takes a checkpoint: its names, and a payload for each.
    pub fn set_checkpoint(&mut self, catalog: Option<Arc<Catalog>>, payloads: Vec<Payload>) {
        let (inputs, digests) = (Inputs::get(self), digests_of(&payloads));
        self.store().set_bound(payloads);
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
        parse(self)
    }

    pub fn module(&self) -> &Module {
        module(self)
    }

    /// The dialects of all the module's ops.
    pub fn dialects(&self) -> &[&'static str] {
        dialects(self)
    }
}

fn digests_of(payloads: &[Payload]) -> Vec<Digest> {
    payloads.iter().map(|payload| payload.digest).collect()
}

#[salsa::tracked(no_eq)]
fn parse(db: &dyn Db) -> Parse {
    let _span = tracing::info_span!("parse").entered();
    reknit_syntax::parse(Inputs::get(db).listing(db).text())
}

/// The module with the weights of the checkpoint, if there is one.
#[salsa::tracked(no_eq)]
fn bound_module(db: &dyn Db) -> Arc<Module> {
    let inputs = Inputs::get(db);
    match (inputs.program(db), inputs.catalog(db).as_deref()) {
        (Program::Text, catalog) => {
            let _span = tracing::info_span!("lower").entered();
            Arc::new(reknit_ir::lower_with(inputs.listing(db), parse(db), catalog))
        }
        (Program::Read(module), Some(catalog)) => Arc::new(module.bound_to(catalog)),
        (Program::Read(module), None) => module.clone(),
    }
}

pub(crate) fn module(db: &dyn Db) -> &Module {
    bound_module(db)
}

#[salsa::tracked]
fn dialects(db: &dyn Db) -> Vec<&'static str> {
    let mut dialects = Vec::new();
    for body in module(db).functions.iter().filter_map(|function| function.body.as_deref()) {
        for id in body.walk(reknit_ir::Body::ENTRY) {
            let dialect = body[id].kind.dialect();
            if !dialects.contains(&dialect) {
                dialects.push(dialect);
            }
        }
    }
    dialects
}
