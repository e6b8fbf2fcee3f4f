//! How a checkpoint gets into the compiler, and whether it is one of the model.
//!
//! Lowering reports each weight that the checkpoint lacks, at its line. What the checkpoint holds
//! beyond the model has no line, and is reported here.

use std::sync::Arc;

use reknit_db::Saved;
use reknit_ir::{Catalog, CatalogEntry};
use reknit_tensor::Digest;
use rustc_hash::FxHashMap;

use crate::{Compiler, Diagnostic};

/// Weights by name, for a model that was exported without them.
pub struct Checkpoint {
    /// Its name in messages.
    pub file: String,
    pub arrays: Vec<(String, Saved)>,
    pub scope: CheckpointScope,
    /// Whether it may lack weights of the model, and hold tensors of another.
    pub is_partial: bool,
}

/// The models that a checkpoint is meant for. It is an error if one of them takes nothing of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CheckpointScope {
    /// The model that it was given with.
    ThisModel,
    /// Every MLIR file of a folder. A `.tflite` file there is an output, and has no names to bind.
    #[default]
    Folder,
    /// One or both of two models, so that the caller has to ask [`Compiler::takes_checkpoint`].
    EitherModel,
}

impl Compiler {
    /// Takes the weights that the text names. New values under the same names run no pass.
    pub fn bind(&mut self, checkpoint: Option<Checkpoint>) {
        let (mut catalog, mut weights) = (None, Vec::new());
        if let Some(Checkpoint { file, mut arrays, scope, is_partial }) = checkpoint {
            self.checkpoint_scope = scope;
            arrays.sort_by(|a, b| a.0.cmp(&b.0));
            catalog = Some(Arc::new(Catalog::new(file, is_partial, catalog_entries(&arrays))));
            // With the name in the digest, weights that are equal for now stay apart in the graph.
            let weight =
                |(name, saved): (String, Saved)| (Digest::of(&(name, saved.digest)), saved.read);
            weights = arrays.into_iter().map(weight).collect();
        }
        self.db.set_checkpoint(catalog, weights);
    }

    /// Whether any weight of the model comes from the checkpoint.
    pub fn takes_checkpoint(&self) -> bool {
        let catalog = self.db.catalog();
        catalog.is_some_and(|catalog| !catalog.taken_by(self.module()).is_empty())
    }

    /// Fails if the checkpoint is of another model, and else gives the warnings about it.
    pub(crate) fn check_checkpoint(&self) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
        let Some(catalog) = self.db.catalog() else { return Ok(Vec::new()) };
        if !self.takes_checkpoint() {
            return self.check_unused(catalog).map(|()| Vec::new());
        }
        if catalog.is_partial {
            return Ok(Vec::new());
        }
        let (file, surplus) = (&catalog.file, catalog.surplus(self.module()));
        if !surplus.unexpected.is_empty() {
            return Err(vec![Diagnostic::error(format!(
                "{file} holds tensors that the model does not have: {}; export the graph of the \
                 model that was saved, or leave them out with `--partial-weights`",
                first_names(&surplus.unexpected)
            ))]);
        }
        if surplus.doubtful.is_empty() {
            return Ok(Vec::new());
        }
        let message = format!(
            "{file} holds tensors that the graph does not use: {}; a graph from `reknit.export` \
             tells whether its model had them",
            first_names(&surplus.doubtful)
        );
        Ok(vec![Diagnostic::warning(message)])
    }

    /// A checkpoint that gives nothing would leave the old weights in without a word.
    fn check_unused(&self, catalog: &Catalog) -> Result<(), Vec<Diagnostic>> {
        let source = match self.checkpoint_scope {
            CheckpointScope::EitherModel => return Ok(()),
            CheckpointScope::Folder if self.is_flatbuffer() => return Ok(()),
            CheckpointScope::Folder => "; the key `weights` in reknit.toml names that file",
            CheckpointScope::ThisModel => "",
        };
        let example = catalog.entries().first().map(|it| format!(", such as `{}`", it.name));
        Err(vec![Diagnostic::error(format!(
            "no `dense_resource` and no argument of the model has a name that {} holds{}{source}",
            catalog.file,
            example.unwrap_or_default()
        ))])
    }
}

fn catalog_entries(arrays: &[(String, Saved)]) -> Vec<CatalogEntry> {
    // The names of a tied weight share the way to their bytes.
    let mut first_with_bytes = FxHashMap::default();
    let entry = |(index, (name, saved)): (usize, &(String, Saved))| CatalogEntry {
        name: name.into(),
        dtype: saved.dtype,
        shape: saved.shape.clone(),
        storage: *first_with_bytes.entry(Arc::as_ptr(&saved.read).addr()).or_insert(index),
    };
    arrays.iter().enumerate().map(entry).collect()
}

/// The first few of `names`, and the number of the others.
fn first_names(names: &[&str]) -> String {
    const SHOWN: usize = 4;
    let (shown, others) = names.split_at(names.len().min(SHOWN));
    let shown = format!("`{}`", shown.join("`, `"));
    if others.is_empty() { shown } else { format!("{shown} and {} more", others.len()) }
}
