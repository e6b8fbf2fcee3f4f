//! Gives the named weights of a module that a frontend has read their values from a checkpoint.
//! Text is bound while it is lowered, since it may hold no values of its own.

use std::sync::Arc;

use reknit_syntax::SourceError;
use rustc_hash::FxHashMap;

use crate::{
    Attr, Body, Catalog, Constant, Function, Module, SlotData, Source, catalog::MAX_MISFITS,
    resource::converted,
};

impl Module {
    pub fn bound_to(&self, catalog: &Catalog) -> Module {
        let mut module = self.clone();
        for function in &mut module.functions {
            bind(function, catalog, &mut module.errors);
        }
        module
    }
}

fn bind(function: &mut Function, catalog: &Catalog, errors: &mut Vec<SourceError>) {
    let Some(body) = &mut function.body else { return };
    let mut replacements = FxHashMap::default();
    for id in body.walk(Body::ENTRY) {
        let Some(weight) = body[id].constant() else { continue };
        let Source::Slot(slot) = weight.source() else { continue };
        let Some(name) = function.resources.get(&slot.index) else { continue };
        let (dtype, shape) = (weight.dtype(), weight.shape());
        let message = match catalog.find(name) {
            Some(index) if catalog.fits(index, dtype, shape) => {
                let stored = catalog.entries()[index].dtype;
                function.slots[slot.index as usize] =
                    SlotData::Bound { index, dtype: stored, shape: shape.into() };
                let new = Constant::new(stored, shape, Source::Slot(slot.clone()));
                replacements.insert(weight.clone(), converted(new, dtype));
                continue;
            }
            None if catalog.is_partial => continue,
            _ if errors.len() >= MAX_MISFITS => continue,
            Some(index) => catalog.misfit(index, name, &weight.ty()),
            None => catalog.lacks(name, "; `--partial-weights` keeps the data in the model's file"),
        };
        errors.push(SourceError::new(function.ops[id.index()].range, message));
    }
    Arc::make_mut(body).map_attrs(|attr| match attr {
        Attr::Elements(weight) => replacements.get(weight).cloned().map(Attr::Elements),
        _ => None,
    });
}
