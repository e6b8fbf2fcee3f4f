//! Resolves calls, and gives each private function an identity that does not depend on its name.

use std::sync::Arc;

use reknit_syntax::{SourceError, TextRange};
use reknit_tensor::{DType, Digest};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use crate::{
    Body, Function, Header, Module, Op, OpId, OpSource, Slot, SlotData, Symbol, Type,
    are_compatible, print::type_list, tf,
};

/// Stands for a function that has no symbol yet.
const UNLINKED: Symbol = Symbol::Named(SmolStr::new_inline(""));
/// Each level of calls is a level of recursion, here and in the queries.
const MAX_CALL_DEPTH: usize = 100;
/// Nested calls can make a function exponentially larger than its text.
const MAX_INLINED_OPS: usize = 4_000_000;

pub(super) struct Unlinked {
    pub(super) header: Header,
    pub(super) range: TextRange,
    pub(super) body: Option<Body>,
    /// The name under which it owns its slots so far.
    pub(super) owner: SmolStr,
    pub(super) slots: Vec<SlotData>,
    pub(super) resources: FxHashMap<u32, SmolStr>,
    pub(super) ops: Vec<OpSource>,
}

/// `is_whole` is false after a syntax error, which may have swallowed any function.
pub(super) fn link(module: &mut Module, functions: Vec<Unlinked>, is_whole: bool) {
    let mut linker = Linker {
        states: vec![State::New; functions.len()],
        symbols: vec![UNLINKED; functions.len()],
        referrers: vec![Vec::new(); functions.len()],
        by_name: FxHashMap::default(),
        occurrences: FxHashMap::default(),
        reports_missing: is_whole && module.fatal_errors().next().is_none(),
        errors: &mut module.errors,
        functions,
    };
    for (index, Unlinked { header, range, .. }) in linker.functions.iter().enumerate() {
        if linker.by_name.insert(header.name.clone(), index).is_some() {
            linker
                .errors
                .push(SourceError::new(*range, format!("`@{}` is defined twice", header.name)));
        }
    }
    let (public, private): (Vec<_>, Vec<_>) =
        (0..linker.functions.len()).partition(|&it| linker.is_named(it));
    for index in public.into_iter().chain(private) {
        linker.visit(index, &UNLINKED, 0);
    }
    let Linker { functions, symbols, referrers, by_name, .. } = linker;
    let mut linked = Vec::with_capacity(functions.len());
    for (index, function) in functions.into_iter().enumerate() {
        let Unlinked { header, range, mut body, owner, slots, resources, ops } = function;
        let symbol = &symbols[index];
        if let Some(body) = &mut body {
            rename(body, &referrers[index], |name| Some(symbols[*by_name.get(name)?].clone()));
            if !slots.is_empty() && *symbol != Symbol::Named(owner) {
                body.move_slots(|slot| Some(Slot { owner: symbol.clone(), ..*slot }));
            }
        }
        linked.push(Function {
            symbol: symbol.clone(),
            header,
            body: body.map(Arc::new),
            slots,
            resources,
            ops,
            range,
        });
    }
    module.set_functions(linked);
}

fn rename(body: &mut Body, referrers: &[OpId], new: impl Fn(&str) -> Option<Symbol>) {
    for &op in referrers {
        let attrs = body[op].attrs.with_symbols(|symbol| match symbol {
            Symbol::Named(name) => new(name),
            _ => None,
        });
        body.set_attrs(op, attrs);
    }
}

/// Checks that `op` hands `callee` what it takes, and expects what it gives.
fn check_call(body: &Body, op: &Op, callee: &Header) -> Result<(), String> {
    let wanted = [callee.argument_types(), callee.result_types()];
    let check = |given: [Vec<Type>; 2], fits: fn(&Type, &Type) -> bool| {
        let all_fit = |(given, wanted): (&Vec<Type>, &Vec<Type>)| {
            given.len() == wanted.len() && given.iter().zip(wanted).all(|(a, b)| fits(a, b))
        };
        if given.iter().zip(&wanted).all(all_fit) {
            return Ok(());
        }
        let [given, wanted] =
            [&given, &wanted].map(|[from, to]| format!("{} -> {}", type_list(from), type_list(to)));
        Err(format!("`@{}` has the type `{wanted}`, but is called as `{given}`", callee.name))
    };
    if op.kind.dialect() != "tf" && op.callee().is_some() {
        return check([body.types(&op.operands), body.types(&op.results)], Type::eq);
    }
    let symbol = Symbol::Named(callee.name.clone());
    tf::invocations(op).into_iter().filter(|it| it.callee == symbol).try_for_each(|it| {
        let condition = || vec![wanted[1].first().cloned().unwrap_or(Type::unranked(DType::Bool))];
        let results = it.results.map_or_else(condition, |it| body.types(it));
        check([body.types(it.arguments), results], |a, b| {
            are_compatible(a, b) && a.dtype().zip(b.dtype()).is_none_or(|(a, b)| a == b)
        })
    })
}

#[derive(Clone, Copy)]
enum State {
    New,
    Open,
    /// `content` covers the body and all its callees.
    Done {
        content: Digest,
        extent: Extent,
    },
}

#[derive(Clone, Copy)]
struct Extent {
    /// The longest chain of calls.
    height: usize,
    /// With all calls inlined.
    ops: usize,
}

impl Extent {
    fn calling(self, callee: Extent) -> Result<Extent, Option<String>> {
        let (height, ops) = (self.height.max(callee.height + 1), self.ops + callee.ops);
        let excess =
            || format!("with its calls inlined, this function has more than {MAX_INLINED_OPS} ops");
        if ops <= MAX_INLINED_OPS { Ok(Extent { height, ops }) } else { Err(Some(excess())) }
    }
}

struct Linker<'m> {
    functions: Vec<Unlinked>,
    states: Vec<State>,
    symbols: Vec<Symbol>,
    /// The ops of each visited function that name another.
    referrers: Vec<Vec<OpId>>,
    by_name: FxHashMap<SmolStr, usize>,
    /// Functions with the same code hold different weights, so they are told apart by a count.
    /// Each entry counts its own, so that an edit under one entry renames nothing under another.
    occurrences: FxHashMap<(Symbol, Digest), u32>,
    reports_missing: bool,
    errors: &'m mut Vec<SourceError>,
}

impl Linker<'_> {
    fn is_named(&self, index: usize) -> bool {
        let Unlinked { header, body, .. } = &self.functions[index];
        header.is_known_by_name() || body.is_none()
    }

    fn visit(&mut self, index: usize, entry: &Symbol, depth: usize) {
        let State::New = self.states[index] else { return };
        self.states[index] = State::Open;
        let named =
            self.is_named(index).then(|| Symbol::Named(self.functions[index].header.name.clone()));
        let entry = named.as_ref().unwrap_or(entry);
        let mut extent = Extent { height: 0, ops: self.functions[index].ops.len() };
        let references = self.functions[index].body.as_ref().map_or(Vec::new(), Body::symbols);
        self.referrers[index] = references.iter().map(|&(op, _)| op).collect();
        self.referrers[index].dedup();
        for (op, symbol) in references {
            let Symbol::Named(name) = symbol else { continue };
            // The entry function of such an op may still lie in its serialized module.
            let is_serialized = |body: &Body| body[op].kind == tf::XlaCallModule::KIND;
            if self.functions[index].body.as_ref().is_some_and(is_serialized)
                && !self.by_name.contains_key(&name)
            {
                continue;
            }
            match self
                .visit_callee(index, op, &name, entry, depth)
                .and_then(|it| extent.calling(it))
            {
                Ok(grown) => extent = grown,
                Err(message) => {
                    let function = &mut self.functions[index];
                    self.errors.extend(
                        message.map(|it| SourceError::new(function.ops[op.index()].range, it)),
                    );
                    // Its callers are not to blame.
                    (function.body, extent.ops) = (None, 0);
                }
            }
        }
        let content = named.as_ref().map_or_else(|| self.content(index), Digest::of);
        self.states[index] = State::Done { content, extent };
        let occurrence = self.occurrences.entry((entry.clone(), content)).or_default();
        *occurrence += 1;
        self.symbols[index] = named
            .clone()
            .unwrap_or_else(|| Symbol::Private(Digest::of(&(entry, content, occurrence))));
    }

    /// Checks one reference to a function, and gives that function's extent.
    fn visit_callee(
        &mut self,
        caller: usize,
        op: OpId,
        name: &str,
        entry: &Symbol,
        depth: usize,
    ) -> Result<Extent, Option<String>> {
        let Some(&callee) = self.by_name.get(name) else {
            // A call of TFR may stand for an op, and nothing is known of the names in other ops.
            let kind = self.functions[caller].body.as_ref().map(|body| body[op].kind);
            if kind.is_some_and(|it| !it.is_known || it.dialect() == "tfr") {
                return Ok(Extent { height: 0, ops: 0 });
            }
            return Err(self.reports_missing.then(|| format!("`@{name}` is not defined")));
        };
        if let Some(body) = &self.functions[caller].body {
            check_call(body, &body[op], &self.functions[callee].header).map_err(Some)?;
        }
        if depth < MAX_CALL_DEPTH {
            self.visit(callee, entry, depth + 1);
        }
        match self.states[callee] {
            State::Done { extent, .. } if extent.height < MAX_CALL_DEPTH => Ok(extent),
            State::Open => Err(Some(format!("`@{name}` calls itself, which LiteRT cannot run"))),
            _ => Err(Some(format!("calls nest more than {MAX_CALL_DEPTH} deep"))),
        }
    }

    fn content(&self, index: usize) -> Digest {
        let Some(body) = &self.functions[index].body else { return Digest::of(&Body::default()) };
        if self.referrers[index].is_empty() {
            return Digest::of(body);
        }
        let mut body = body.clone();
        rename(&mut body, &self.referrers[index], |name| {
            match self.states[*self.by_name.get(name)?] {
                State::Done { content, .. } => Some(Symbol::Private(content)),
                _ => None,
            }
        });
        Digest::of(&body)
    }
}
