//! What an editor shows of a model, as plain data. Nothing here knows of the protocol.
//!
//! Places are offsets into the skeleton. Names, outlines and completions come from the syntax tree
//! alone, so they also work in a function that has an error, as one that is being typed always does.

mod analyses;
mod completion;
mod highlight;
mod hints;
mod hover;
mod markdown;
mod names;
mod navigation;
mod notes;
mod ops;
mod outline;
mod program;
pub mod wording;

use std::{cell::OnceCell, io, ops::Range};

use reknit_compiler::{Compiler, PassList, Settings};
use reknit_syntax::SyntaxNode;
pub use reknit_syntax::{Encoding, Point, TextRange, TextSize};

use crate::names::Names;
pub use crate::{
    completion::{Completion, CompletionKind},
    highlight::Highlight,
    navigation::Destination,
    notes::{Level, Note, Notes, Remarks, SourceLine, Verbosity},
    outline::Item,
    program::{ProgramNote, program_hovers, program_notes},
};

/// A model's text, and all that is known of it.
pub struct Document {
    compiler: Compiler,
    /// The passes of `opt` that the notes are about, in the place of those of a build.
    pub schedule: Option<PassList>,
    /// Made when it is first asked for: errors and remarks do without it.
    syntax: OnceCell<SyntaxNode>,
    names: OnceCell<Names>,
}

impl Document {
    pub fn new(settings: Settings) -> Document {
        let compiler = Compiler::new(settings);
        Document { compiler, schedule: None, syntax: OnceCell::new(), names: OnceCell::new() }
    }

    pub fn compiler(&self) -> &Compiler {
        &self.compiler
    }

    /// To load a new text, or to change the settings.
    pub fn compiler_mut(&mut self) -> &mut Compiler {
        self.syntax.take();
        self.names.take();
        &mut self.compiler
    }

    /// Puts `text` in the place of `range`, or else of the whole text.
    pub fn edit(
        &mut self,
        range: Option<Range<Point>>,
        encoding: Encoding,
        text: &str,
    ) -> io::Result<()> {
        match range {
            Some(range) => self.compiler_mut().edit(range, encoding, text),
            None => self.compiler_mut().load_text(text),
        }
    }

    fn text(&self) -> &str {
        self.compiler.skeleton().text()
    }

    fn syntax(&self) -> SyntaxNode {
        self.syntax.get_or_init(|| self.compiler.syntax().syntax(self.text())).clone()
    }

    fn names(&self) -> &Names {
        self.names.get_or_init(|| Names::new(&self.syntax(), self.text()))
    }
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
