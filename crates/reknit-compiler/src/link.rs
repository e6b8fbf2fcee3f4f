//! Makes one MLIR text of the graphs that frameworks wrote, for the Python package.
//!
//! A framework gives a function whose arguments mix inputs, weights and state, and have no useful
//! names. The package knows which is which, and says so in a [`Part`]. Linking makes constants and
//! variables of them, names the rest, and joins several parts as the signatures of one module.

mod entry;

use std::collections::BTreeSet;

use reknit_ir::{
    Aliaser, Attr, Attrs, Body, Constant, Function, Header, Module, OpId, Printing, Resolver,
    SmolStr, Symbol, Type, UNUSED_WEIGHTS, port, quoted,
};
use reknit_tensor::{Error, Result, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::entry::{EntryPlan, Role};
use crate::{Arrays, Compiler, Diagnostic};

/// One file that a framework wrote.
pub struct Part {
    /// It has loaded that file.
    pub compiler: Compiler,
    /// What to make of its one entry. None for a file whose entries are complete, such as a `.pt2`.
    pub entry: Option<EntryPlan>,
}

/// What becomes of the weights.
pub struct Linking {
    /// The values that go into the text. Any other weight of a plan is left out, under its name.
    pub inline: Arrays,
    /// All the names that a checkpoint of the model holds. A part's own weights of these names are left out.
    pub checkpoint: Vec<String>,
}

pub struct Linked {
    pub text: String,
    /// The names that a checkpoint has to give.
    pub left_out: BTreeSet<String>,
}

/// A function of the new module.
struct Member<'a> {
    header: Header,
    body: Option<Body>,
    /// What it was made from. An op that it had there keeps its id.
    origin: Option<(&'a Module, &'a Function)>,
}

struct Linker<'a> {
    inline: FxHashMap<&'a str, &'a Tensor>,
    checkpoint: FxHashSet<&'a str>,
    left_out: BTreeSet<String>,
    /// The name of each variable's global tensor, by the name of its first value.
    globals: FxHashMap<String, SmolStr>,
    names: FxHashSet<SmolStr>,
    members: Vec<Member<'a>>,
}

pub fn link(parts: &[Part], linking: &Linking) -> std::result::Result<Linked, Vec<Diagnostic>> {
    let mut linker = Linker {
        inline: linking.inline.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect(),
        checkpoint: linking.checkpoint.iter().map(String::as_str).collect(),
        left_out: BTreeSet::new(),
        globals: FxHashMap::default(),
        names: FxHashSet::default(),
        members: Vec::new(),
    };
    let mut attrs = FxHashMap::default();
    for part in parts {
        let errors = part.compiler.source_errors();
        if !errors.is_empty() {
            return Err(errors);
        }
        linker.add(part).map_err(|error| vec![Diagnostic::error(error)])?;
        attrs.extend(part.compiler.module().attrs.iter().cloned());
    }
    let Linker { left_out, members, .. } = linker;
    let mut attrs = attrs.into_iter().collect::<Attrs>().without(UNUSED_WEIGHTS);
    if !left_out.is_empty() {
        let unused = linking.checkpoint.iter().filter(|name| !left_out.contains(*name));
        let unused = unused.map(|name| Attr::Str(name.into())).collect();
        attrs = attrs.with(UNUSED_WEIGHTS, Attr::Array(unused));
    }
    let functions = members.iter().map(|member| (&member.header, member.body.as_ref()));
    let text = reknit_ir::print_module(None, &attrs, functions, &Origins(&members));
    Ok(Linked { text, left_out })
}

impl<'a> Linker<'a> {
    fn add(&mut self, Part { compiler, entry: plan }: &'a Part) -> Result<()> {
        let module = compiler.module();
        let entry = module.functions.iter().find(|function| module.exports(function));
        let entry =
            entry.ok_or_else(|| Error("the framework wrote no public function".to_owned()))?;
        let mut names = FxHashMap::default();
        for function in &module.functions {
            let plan = plan.as_ref().filter(|_| function.symbol == entry.symbol);
            let wish = plan.map_or(function.header.name.clone(), |it| port::function_name(&it.key));
            names.insert(&function.symbol, self.unique(&wish));
        }
        for function in &module.functions {
            let mut member = Member {
                header: Header { name: names[&function.symbol].clone(), ..function.header.clone() },
                body: function.body.as_deref().cloned(),
                origin: Some((module, function)),
            };
            if let Some(body) = &mut member.body {
                self.detach(body, compiler, &names)?;
                if let Some(plan) = plan.as_ref().filter(|_| function.symbol == entry.symbol) {
                    self.complete(plan, &mut member.header, body)?;
                }
            }
            self.members.push(member);
        }
        Ok(())
    }

    /// `wish`, with a number after it if another function has that name.
    fn unique(&mut self, wish: &str) -> SmolStr {
        let numbered = (1..).map(|number| SmolStr::from(format!("{wish}_{number}")));
        let mut names = [SmolStr::new(wish)].into_iter().chain(numbered);
        names.find(|name| self.names.insert(name.clone())).expect("numbers never end")
    }

    /// Leaves nothing in `body` that has a meaning only in its own module: no symbol, and no slot.
    fn detach(
        &mut self,
        body: &mut Body,
        compiler: &Compiler,
        names: &FxHashMap<&Symbol, SmolStr>,
    ) -> Result<()> {
        let mut lost = None;
        body.map_attrs(|attr| match attr {
            Attr::Symbol(symbol) => Some(Attr::Symbol(Symbol::Named(names.get(symbol)?.clone()))),
            Attr::Elements(constant) if constant.literal().is_none() => {
                let name = compiler.module().resource_name(constant);
                if let Some(name) = name.filter(|name| self.checkpoint.contains(name.as_str())) {
                    return Some(self.resource(name, &constant.ty()));
                }
                let values = compiler.values(constant);
                if values.is_none() {
                    lost = Some(constant.ty());
                }
                values.map(|values| Attr::Elements(Constant::from(values.compacted())))
            }
            _ => None,
        });
        lost.map_or(Ok(()), |ty| Err(Error(format!("a `{ty}` of the model has no values"))))
    }

    /// A weight that is left out.
    fn resource(&mut self, name: &str, ty: &Type) -> Attr {
        self.left_out.insert(name.to_owned());
        Attr::Opaque(format!("dense_resource<{}> : {ty}", quoted(name)).into())
    }
}

/// Gives each op the location that the framework gave it.
struct Origins<'a>(&'a [Member<'a>]);

impl Resolver for Origins<'_> {
    fn printing(&self) -> Printing {
        Printing { locations: true, ..Printing::default() }
    }

    fn location(&self, function: usize, op: Option<OpId>, alias: Aliaser<'_>) -> Option<String> {
        let (module, function) = self.0[function].origin?;
        module.locations.spell(function.ops.get(op?.index())?.location, alias)
    }
}
