//! The user's definitions of further ops, as compositions of those that there are.

use std::sync::Arc;

use reknit_ir::tfr::Library;
use reknit_syntax::SourceError;

use crate::{Compiler, Diagnostic};

/// A file of TFR's definitions, each of which is known to call only what there is.
pub struct Definitions(Arc<Library>);

impl Definitions {
    /// `file` is its name in messages.
    pub fn parse(file: &str, text: &str) -> Result<Definitions, Vec<Diagnostic>> {
        let placed =
            |it: SourceError| Diagnostic::error(it.message).in_file(file, text, it.range.into());
        let library = reknit_tfr::read_library(file, text);
        library.map(|it| Definitions(it.into())).map_err(|it| it.into_iter().map(placed).collect())
    }
}

impl Compiler {
    /// Takes the user's definitions. A new one runs passes only on the functions that use it.
    pub fn define(&mut self, definitions: Option<Definitions>) {
        self.db.set_library(definitions.map(|Definitions(library)| library));
    }
}
