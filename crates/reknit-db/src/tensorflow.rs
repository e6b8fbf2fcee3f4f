//! The passes for TensorFlow's ops, which are in the pipeline only while the model has some, and the
//! user's definitions of further ops.

use std::sync::Arc;

use reknit_ir::tfr::Library;
use reknit_passes::{
    BUILD, TENSORFLOW,
    import::tensorflow::flow::{KEEP_AS_CUSTOM, KEEP_AS_SELECT},
};
use reknit_rewrite::Pass;
use reknit_syntax::{Skeleton, SourceError};
use reknit_tfr::APPLY_DEFINITIONS;
use salsa::Setter;

use crate::{Compiler, Diagnostic, Settings};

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

/// What becomes of an op of TensorFlow that no builtin op stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TfOps {
    Refuse,
    Custom,
    Select,
}

impl Settings {
    pub fn write_tf_ops(&mut self, choice: TfOps) {
        if let Some(at) =
            self.passes.iter().position(|it| [&KEEP_AS_CUSTOM, &KEEP_AS_SELECT].contains(it))
        {
            self.passes.remove(at);
            self.options.truncate(at);
        }
        match choice {
            TfOps::Refuse => {}
            TfOps::Custom => self.passes.push(&KEEP_AS_CUSTOM),
            TfOps::Select => self.passes.push(&KEEP_AS_SELECT),
        }
    }

    /// Adds those passes or takes them out, as this text needs.
    pub(crate) fn suit(&mut self, skeleton: &Skeleton, has_definitions: bool) {
        self.keep_before(BUILD[0], &[&APPLY_DEFINITIONS], has_definitions);
        let is_needed = has_definitions || has_tensorflow_ops(skeleton.text());
        TENSORFLOW.iter().for_each(|&(group, next)| self.keep_before(next, group, is_needed));
    }

    fn keep_before(&mut self, next: &'static Pass, group: &[&'static Pass], is_needed: bool) {
        let with_next = [group, &[next]].concat();
        let found = self.passes.windows(with_next.len()).position(|it| it == with_next);
        let (replaced, passes) = match (found, self.passes.iter().position(|&it| it == next)) {
            (Some(at), _) if !is_needed => (at..at + group.len(), &[][..]),
            (None, Some(at)) if is_needed => (at..at, group),
            _ => return,
        };
        self.passes.splice(replaced.clone(), passes.iter().copied());
        if replaced.start < self.options.len() {
            let replaced = replaced.start..replaced.end.min(self.options.len());
            self.options.splice(replaced, passes.iter().map(|_| Default::default()));
        }
    }
}

impl Compiler {
    /// Takes new settings for the model that is loaded.
    pub fn configure(&mut self, mut settings: Settings) {
        settings.suit(self.skeleton(), self.file.library(&self.db).is_some());
        self.settings = settings;
    }

    /// Takes the user's definitions. A new one runs passes only on the functions that use it.
    pub fn define(&mut self, definitions: Option<Definitions>) {
        let library = definitions.map(|it| it.0);
        if *self.file.library(&self.db) != library {
            self.file.set_library(&mut self.db).to(library);
            self.configure(self.settings.clone());
        }
    }
}

/// Goes by the text, so that a load need not wait for the parser. An op's name is quoted and
/// starts with a capital, unlike an attribute such as `tf.entry_function`.
fn has_tensorflow_ops(text: &str) -> bool {
    let is_op = |(at, prefix): (usize, &str)| {
        text[at + prefix.len()..].starts_with(|c: char| c.is_ascii_uppercase())
    };
    text.contains("\"tf.") && text.match_indices("\"tf.").any(is_op)
        || text.contains("tf_executor.")
}
