//! A lowered file: the bodies, and beside them all that may change while they stay equal.

use std::{cell::LazyCell, sync::Arc};

use reknit_syntax::{SourceError, TextRange};
use reknit_tensor::{DType, Dims, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::SmolStr;

use crate::{
    Attr, Attrs, Body, Constant, LocationId, Locations, Source, Symbol, Type, stablehlo,
    tf_saved_model,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Module {
    pub name: Option<SmolStr>,
    pub attrs: Attrs,
    pub spelling: crate::mhlo::Spelling,
    /// In the order of the text.
    pub functions: Vec<Function>,
    pub locations: Locations,
    /// Of syntax, lowering and verification, in the order of the text.
    pub errors: Vec<SourceError>,
    pub warnings: Vec<SourceError>,
    /// The places of those errors that spoil no function.
    pub(crate) tolerated: FxHashSet<TextRange>,
    by_symbol: FxHashMap<Symbol, usize>,
    /// The functions that users call.
    exported: FxHashSet<Symbol>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Function {
    pub symbol: Symbol,
    pub header: Header,
    /// `None` for a declaration, and for a function with an error in it.
    pub body: Option<Arc<Body>>,
    /// What each slot of the body holds.
    pub slots: Vec<SlotData>,
    /// The names by which a checkpoint binds slots, by their index. In text, each is a `dense_resource`.
    pub resources: FxHashMap<u32, SmolStr>,
    /// Where each op of the body is.
    pub ops: Vec<OpSource>,
    /// Where the function's name is.
    pub range: TextRange,
}

/// All that is said of a function before its body.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    pub name: SmolStr,
    /// As written: `public`, `private`, or nothing, which is public.
    pub visibility: Option<SmolStr>,
    pub arguments: Vec<(Type, Attrs)>,
    pub results: Vec<(Type, Attrs)>,
    pub attrs: Attrs,
    pub inner_module: Option<Arc<InnerModule>>,
    /// Whether it is that of a `tfr.func`, which defines an op and is no part of a model.
    pub is_definition: bool,
}

/// A module within the module. It only groups functions, whose names must differ from all others.
#[derive(Debug, PartialEq, Eq)]
pub struct InnerModule {
    /// The position of its first function, which tells it from its siblings.
    pub(crate) first: usize,
    pub(crate) name: Option<SmolStr>,
    pub attrs: Attrs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OpSource {
    /// The op's name in the skeleton.
    pub range: TextRange,
    pub location: LocationId,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SlotData {
    /// Values that were written out in the skeleton.
    Inline(Tensor),
    /// The bytes of a payload, after the first `skip`.
    Payload { index: usize, skip: usize, dtype: DType, shape: Dims },
    /// An entry of the checkpoint's catalog.
    Bound { index: usize, dtype: DType, shape: Dims },
    /// A weight that was left out of the text.
    Elided,
}

impl Module {
    /// A module of verified functions that came from no text.
    pub fn new(functions: Vec<Function>, locations: Locations) -> Module {
        let mut module = Module { locations, ..Module::default() };
        module.set_functions(functions);
        module
    }

    pub(crate) fn set_functions(&mut self, functions: Vec<Function>) {
        self.by_symbol = functions.iter().map(|it| it.symbol.clone()).zip(0..).collect();
        self.functions = functions;
        self.exported = self.find_exported();
    }

    fn find_exported(&self) -> FxHashSet<Symbol> {
        let initializers: FxHashSet<SmolStr> = self.initializers().into_iter().collect();
        let of_custom_calls = LazyCell::new(|| {
            let mut callees = FxHashSet::default();
            for body in self.functions.iter().filter_map(|it| it.body.as_deref()) {
                let mut references = body.symbols();
                references.retain(|(op, _)| body[*op].kind == stablehlo::CustomCall::KIND);
                callees.extend(references.into_iter().map(|(_, callee)| callee));
            }
            callees
        });
        let is_exported = |function: &&Function| {
            let Function { header, symbol, .. } = function;
            let is_on_scalars = header.arguments.iter().all(|(ty, _)| ty.shape() == Some(&[]));
            let is_helper = header.is_definition
                || initializers.contains(&header.name)
                || is_on_scalars && of_custom_calls.contains(symbol);
            header.is_public() && !is_helper
        };
        self.functions.iter().filter(is_exported).map(|it| it.symbol.clone()).collect()
    }

    /// The names of all that may run before the first inference: the functions that `tfl.call_once`
    /// or a SavedModel names for that, and its global tensors.
    pub fn initializers(&self) -> Vec<SmolStr> {
        let bodies = self.functions.iter().filter_map(|it| it.body.as_deref());
        let of_session: FxHashSet<Symbol> = self.session_initializers().into_iter().collect();
        let implied = |it: &&Function| it.is_declaration() || of_session.contains(&it.symbol);
        let implied = self.functions.iter().filter(implied).map(|it| it.header.name.clone());
        bodies.flat_map(Body::called_once).chain(implied).collect()
    }

    /// The functions that a SavedModel runs when it is loaded, in order.
    pub fn session_initializers(&self) -> Vec<Symbol> {
        let bodies = self.functions.iter().filter_map(|it| it.body.as_deref());
        let ops = bodies.filter_map(|it| tf_saved_model::declaration(it)?.view());
        ops.flat_map(|it: tf_saved_model::SessionInitializer| it.initializers).collect()
    }

    /// The errors that keep passes from running. The others only keep the model from being run.
    pub fn fatal_errors(&self) -> impl Iterator<Item = &SourceError> {
        self.errors.iter().filter(|error| !self.tolerated.contains(&error.range))
    }

    /// The name of the `dense_resource` that `constant` is.
    pub fn resource_name(&self, constant: &Constant) -> Option<&SmolStr> {
        let Source::Slot(slot) = constant.source() else { return None };
        self.function(&slot.owner)?.resources.get(&slot.index)
    }

    /// Whether users call `function`. JAX leaves those that custom calls take public too.
    pub fn exports(&self, function: &Function) -> bool {
        self.exported.contains(&function.symbol)
    }

    pub fn function(&self, symbol: &Symbol) -> Option<&Function> {
        self.by_symbol.get(symbol).map(|&index| &self.functions[index])
    }
}

impl Function {
    /// Whether it stands for an op of the module, such as a global tensor.
    pub fn is_declaration(&self) -> bool {
        self.body.as_deref().and_then(tf_saved_model::declaration).is_some()
    }
}

impl Header {
    /// The header of a function that a pass makes. Its types are those of its body.
    pub fn private(name: impl Into<SmolStr>) -> Header {
        Header { name: name.into(), visibility: Some("private".into()), ..Header::default() }
    }

    pub fn is_public(&self) -> bool {
        self.visibility.as_deref().is_none_or(|visibility| visibility == "public")
    }

    /// Whether the function's symbol is its name. That of any other is made of its content.
    pub(crate) fn is_known_by_name(&self) -> bool {
        self.is_public() || self.is_definition
    }

    /// The name of the op that it is written as.
    pub fn keyword(&self) -> &'static str {
        if self.is_definition { "tfr.func" } else { "func.func" }
    }

    /// The same with the types that `body` has, which a pass may have changed.
    pub fn retyped(self, body: &Body) -> Header {
        if self.is_definition {
            return self;
        }
        let retyped = |old: Vec<(Type, Attrs)>, values| {
            let attrs =
                old.into_iter().map(|(_, attrs)| attrs).chain(std::iter::repeat(Attrs::default()));
            body.types(values).into_iter().zip(attrs).collect()
        };
        Header {
            arguments: retyped(self.arguments, body.arguments(Body::ENTRY)),
            results: retyped(self.results, body.results(Body::ENTRY)),
            ..self
        }
    }

    /// Drops the arguments at these positions, which are in order, and their names.
    pub(crate) fn remove_arguments(&mut self, positions: &[usize]) {
        const NAMES: &str = "tf.entry_function";
        fn others<T>(all: impl IntoIterator<Item = T>, positions: &[usize]) -> Vec<T> {
            let all = all.into_iter().enumerate();
            all.filter(|(at, _)| positions.binary_search(at).is_err()).map(|it| it.1).collect()
        }
        self.arguments = others(std::mem::take(&mut self.arguments), positions);
        if let Some(names) = self.attrs.get(NAMES).and_then(Attr::as_dict)
            && let Some(inputs) = names.get("inputs").and_then(Attr::as_str)
        {
            let inputs = Attr::Str(others(inputs.split(','), positions).join(",").into());
            self.attrs = self.attrs.with(NAMES, Attr::Dict(names.with("inputs", inputs)));
        }
    }

    pub fn argument_types(&self) -> Vec<Type> {
        self.arguments.iter().map(|(ty, _)| ty.clone()).collect()
    }

    pub fn result_types(&self) -> Vec<Type> {
        self.results.iter().map(|(ty, _)| ty.clone()).collect()
    }
}
