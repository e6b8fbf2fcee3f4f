//! From the syntax tree to a verified [`Module`].
//!
//! An error spoils only its own op and the ops that use its results, which fail silently, so one
//! run reports every independent fault.
//!
//! Few ops are really read. Most are made of a [`template`] that an op with the same text left, or after
//! an edit are copied from the last module, as [`reuse`] tells.

mod attrs;
mod bind;
mod cursor;
mod dense;
mod function;
mod link;
mod locations;
mod op;
mod reuse;
mod scope;
mod template;
#[cfg(test)]
mod tests;
mod types;

pub(crate) use self::cursor::unquote_bytes;
use reknit_syntax::{Node, Parse, Skeleton, SourceError, SyntaxKind, TextRange, Token};
use rustc_hash::FxHashMap;

pub(crate) use self::{cursor::Cursor, op::OpReader};
pub use self::{dense::is_weight, reuse::Lowered};
use self::{
    reuse::{Earlier, Notes},
    scope::Scope,
    template::Templates,
};
use crate::{Catalog, Module, Type};

/// Why an op could not be lowered; nothing if the cause has been reported.
#[derive(Debug)]
pub(crate) struct Failure(Option<SourceError>);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) fn fail<T>(range: TextRange, message: impl Into<String>) -> Result<T> {
    Err(Failure(Some(SourceError::new(range, message))))
}

pub fn lower(skeleton: &Skeleton, parse: &Parse) -> Module {
    Lowerer::new(skeleton).file(parse).0
}

/// Reads a type that stands alone, as in the string of a custom call.
pub fn parse_type(text: &str) -> Option<Type> {
    let skeleton = Skeleton::default();
    let mut cursor = Cursor::of_text(text, 0.into());
    let ty = Lowerer::new(&skeleton).ty(&mut cursor).ok()?;
    cursor.finish().ok().map(|()| ty)
}

/// Aliases that each use another twice spell out to a size that nothing could print or hash.
const MAX_ALIAS_USES: usize = 10_000;

/// A type or an attribute, and how many uses of aliases it takes to spell it out.
type Counted<T> = (T, usize);

pub(crate) struct Lowerer<'a> {
    skeleton: &'a Skeleton,
    syntax_errors: Vec<TextRange>,
    module: Module,
    functions: Vec<link::Unlinked>,
    /// The tokens of each type and attribute alias, which are read anew in each function.
    aliases: FxHashMap<&'a str, Cursor<'a>>,
    lacks_locations: bool,
    /// The hex string of each resource.
    resources: FxHashMap<String, Token<'a>>,
    catalog: Option<&'a Catalog>,
    /// The number of weights so far that the catalog lacks, or has in another shape.
    misfits: usize,
    /// The notes of the constant op that is being read, until its resource takes them.
    pub(crate) deferred: crate::Deferred,
    /// A model has many types, but few that differ.
    types: FxHashMap<&'a str, Counted<Type>>,
    /// Of aliases so far, as if none of them were read from a cache.
    alias_uses: usize,
    depth: usize,
    scope: Scope<'a>,
    templates: Templates,
    earlier: Option<Earlier<'a>>,
    notes: Notes,
}

impl<'a> Lowerer<'a> {
    fn new(skeleton: &'a Skeleton) -> Lowerer<'a> {
        Lowerer {
            skeleton,
            syntax_errors: Vec::new(),
            module: Module::default(),
            functions: Vec::new(),
            aliases: FxHashMap::default(),
            lacks_locations: false,
            resources: FxHashMap::default(),
            catalog: None,
            misfits: 0,
            deferred: crate::Deferred::default(),
            types: FxHashMap::default(),
            alias_uses: 0,
            depth: 0,
            scope: Scope::default(),
            templates: Templates::default(),
            earlier: None,
            notes: Notes::default(),
        }
    }

    fn file(mut self, parse: &'a Parse) -> (Module, Notes) {
        self.syntax_errors = parse.errors.iter().map(|error| error.range).collect();
        self.syntax_errors.sort_by_key(|range| range.start());
        let root = parse.root(self.skeleton.text());
        self.notes.ops.reserve(root.descendants() / 2);
        self.definitions(root);
        for item in root.children().filter(|item| item.kind() == SyntaxKind::Op) {
            self.item(item, 0);
        }
        let Lowerer { mut module, functions, notes, .. } = self;
        link::link(&mut module, functions, parse.errors.is_empty());
        module.errors.extend(parse.errors.iter().cloned());
        module.errors.sort_by_key(|error| error.range.start());
        module.errors.dedup();
        (module, notes)
    }

    /// Reads aliases and resources, which may come after their uses.
    fn definitions(&mut self, root: Node<'a>) {
        let mut locations = Vec::new();
        for item in root.children() {
            match (item.kind(), item.tokens().kinds()) {
                (SyntaxKind::Alias, [_, _, SyntaxKind::Location, ..]) => locations.push(item),
                (SyntaxKind::Alias, _) => {
                    let mut cursor = Cursor::of_node(item);
                    let (Some(name), _) = (cursor.next(), cursor.next()) else { continue };
                    self.aliases.insert(name.text, cursor);
                }
                (SyntaxKind::Metadata, _) => self.resources(Cursor::of_node(item)),
                _ => continue,
            }
            self.notes.definitions.push(item.range());
        }
        self.earlier.take_if(|earlier| !earlier.has_definitions(&self.notes.definitions));
        match &self.earlier {
            Some(earlier) => {
                (self.notes.location_aliases, self.module.locations) = earlier.locations()
            }
            None => self.location_aliases(&locations),
        }
    }

    /// Records a failure, unless a syntax error within `range` explains it.
    fn report<T>(&mut self, range: TextRange, outcome: Result<T>) -> Option<T> {
        let failure = match outcome {
            Ok(value) => return Some(value),
            Err(Failure(error)) => error,
        };
        self.scope.is_broken = true;
        if !self.has_syntax_error(range) {
            self.module.errors.extend(failure);
        }
        None
    }

    /// Records an error that keeps the model from running, but leaves its IR whole.
    fn tolerate(&mut self, range: TextRange, message: impl Into<String>) {
        self.module.errors.push(SourceError::new(range, message));
        self.module.tolerated.insert(range);
    }

    fn has_syntax_error(&self, range: TextRange) -> bool {
        let first = self.syntax_errors.partition_point(|error| error.start() < range.start());
        self.syntax_errors.get(first).is_some_and(|error| error.start() < range.end())
    }

    /// Runs `read` one level deeper. Aliases and compound tokens nest beyond the parser's sight.
    fn nested<T>(&mut self, at: TextRange, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= reknit_syntax::MAX_NESTING {
            return fail(at, "this is nested too deeply, or defined by itself");
        }
        self.depth += 1;
        let outcome = read(self);
        self.depth -= 1;
        outcome
    }

    /// Runs `read` for a value that is to be cached.
    fn counted<T>(
        &mut self,
        at: TextRange,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Counted<T>> {
        let before = self.alias_uses;
        let value = read(self)?;
        match self.alias_uses - before {
            uses @ ..=MAX_ALIAS_USES => Ok((value, uses)),
            _ => fail(at, format!("spelt out, this uses aliases more than {MAX_ALIAS_USES} times")),
        }
    }

    /// Reads the whole definition of the alias `name`.
    fn alias<T>(
        &mut self,
        name: Token<'a>,
        read: impl FnOnce(&mut Self, &mut Cursor<'a>) -> Result<T>,
    ) -> Result<T> {
        let Some(mut cursor) = self.aliases.get(name.text).cloned() else {
            return fail(name.range(), format!("the alias `{}` is not defined", name.text));
        };
        self.alias_uses += 1;
        let value = self.nested(name.range(), |this| read(this, &mut cursor))?;
        cursor.finish().map(|()| value)
    }
}
