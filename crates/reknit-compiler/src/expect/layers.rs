//! Finds the first layer whose result in the framework is none of its results here.
//!
//! Fusion leaves no value for many a layer, so the search runs on the earliest stage that can be evaluated.

use std::cell::RefCell;

use reknit_db::{Provenance, Stage, body};
use reknit_ir::{Body, OpSource, Value};
use reknit_tensor::Tensor;

use super::{Trial, distance::worst};
use crate::{Arrays, Diagnostic, diagnostic::origin};

/// One call of a layer in the framework.
struct Layer {
    name: String,
    result: Tensor,
    /// Where the last op under its name came from, once one has run.
    last_op: Option<Vec<OpSource>>,
    is_matched: bool,
}

impl Layer {
    /// Whether `name` is this layer's, or that of a layer within it.
    fn holds(&self, name: &str) -> bool {
        let rest = name.strip_prefix(&self.name);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '/']))
    }

    /// Whether `actual` is its result. In another layout, only the sorted values can be compared.
    fn gives(&self, actual: &Tensor, tolerance: f64) -> bool {
        if actual.count() != self.result.count() {
            return false;
        }
        let mut values = [actual, &self.result].map(Tensor::to_floats);
        if actual.shape() != self.result.shape() {
            values.iter_mut().for_each(|list| list.sort_by(f64::total_cmp));
        }
        worst(&values[0], &values[1]).1 <= tolerance
    }
}

/// The layers in the order in which they ended, from arrays that are named `N/NAME`.
fn in_order(arrays: &Arrays) -> Vec<Layer> {
    let numbered = |(name, result): &(String, Tensor)| {
        let (number, name) = name.split_once('/')?;
        let layer = Layer {
            name: name.to_owned(),
            result: result.clone(),
            last_op: None,
            is_matched: false,
        };
        Some((number.parse::<usize>().ok()?, layer))
    };
    let mut layers: Vec<_> = arrays.iter().filter_map(numbered).collect();
    layers.sort_by_key(|&(number, _)| number);
    layers.into_iter().map(|(_, layer)| layer).collect()
}

impl<'a> Trial<'a> {
    pub(super) fn first_differing_layer(&self, arrays: Arrays) -> Option<Diagnostic> {
        if arrays.is_empty() {
            return None;
        }
        let (db, last) = (&self.compiler.db, self.entry.stage);
        let provenance = Provenance::new(db, &[last])?;
        let passes = self.compiler.reading().length(db)..=last.passes_done(db);
        let mut stages = passes.map(|passes_done| last.at(db, last.symbol(db), passes_done));
        let layers =
            stages.find_map(|stage| self.matched(&provenance, stage, in_order(&arrays)))?;
        let (name, sources) = layers
            .into_iter()
            .filter(|layer| !layer.is_matched)
            .find_map(|layer| Some((layer.name, layer.last_op?)))?;
        Some(Diagnostic {
            origin: origin(provenance.module, &sources),
            ..Diagnostic::error(format!("the first layer that differs is `{name}`"))
        })
    }

    /// Runs `stage`, and notes for each layer whether one of its ops gave its result.
    fn matched(
        &self,
        provenance: &Provenance<'a>,
        stage: Stage<'a>,
        layers: Vec<Layer>,
    ) -> Option<Vec<Layer>> {
        let db = &self.compiler.db;
        let (entry, layers) = (body(db, stage).as_deref()?, RefCell::new(layers));
        let uses = reknit_ir::DefUse::new(entry);
        let observer = |body: &Body, value: Value, actual: &Tensor| {
            let op = std::ptr::eq(body, entry).then(|| uses.def(value)).flatten();
            let Some(op) = op.filter(|&op| body[op].constant().is_none()) else { return };
            let sources = provenance.sources_of_output(stage.symbol(db), stage.passes_done(db), op);
            let Some(name) = provenance.layer_name(&sources) else { return };
            for layer in layers.borrow_mut().iter_mut() {
                if !layer.is_matched && layer.holds(name) {
                    layer.is_matched = layer.gives(actual, self.tolerance(actual));
                    layer.last_op = Some(sources.clone());
                }
            }
        };
        self.run(self.evaluator(stage).observed_by(&observer)).ok()?;
        Some(layers.into_inner())
    }
}
