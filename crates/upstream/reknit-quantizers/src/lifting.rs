//! Lifts *spots*, the runs of ops that are quantized as one, into functions of their own.

use std::collections::VecDeque;

use reknit_ir::{Attr, Attrs, Body, Header, OpId, SmolStr, Symbol, Traits, Type, Values};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, FunctionDraft, MemberId, ModuleEditor, Options, Outlined, RuleName};
use rustc_hash::{FxHashMap, FxHashSet};

/// A layer, with its bias and its activation → a call of a new function that holds them.
pub(crate) const LIFT: RuleName = RuleName("lift_spot");

/// A call is marked as one to quantize.
pub(crate) const MARK: RuleName = RuleName("mark_quantizable");

/// The attributes of a lifted function, and of one for a `tf.XlaCallModule`.
pub(crate) const COMPOSITE: &str = "tf_quant.composite_function";
pub(crate) const FROM_XLA: &str = "_from_xla_call_module";

const TRAIT: &str = "_tfl_quant_trait";
const QUANTIZABLE: &str = "fully_quantizable";

pub(crate) fn is_lifted(header: &Header) -> bool {
    [COMPOSITE, FROM_XLA].iter().any(|it| header.attrs.get(it).is_some())
}

pub(crate) fn is_quantizable(call: &Op) -> bool {
    call.attrs.get(TRAIT).and_then(Attr::as_str) == Some(QUANTIZABLE)
}

/// What a quantizer says of its spots.
pub(crate) struct Lifter {
    /// The spot that ends in an op.
    pub(crate) find: fn(&Editor<'_>, &Options, OpId) -> Option<Spot>,
    /// The call of a function of this name, with a result of this type.
    pub(crate) call: fn(Values, Symbol, &str, &Type) -> Op,
    pub(crate) function_attrs: &'static [&'static str],
}

pub(crate) struct Spot {
    /// Such as `conv_with_bias`.
    name: String,
    arguments: Values,
    /// Each after those that it uses. The last gives the result.
    ops: Vec<OpId>,
    /// Other attributes for the copy of one op.
    pub(crate) relabelled: Option<(OpId, Attrs)>,
    /// Why its call is not to be quantized.
    pub(crate) objection: Option<String>,
}

impl Spot {
    /// The ops between `arguments` and `root`, unless other ops need what is computed on the way.
    pub(crate) fn new(
        editor: &Editor<'_>,
        name: String,
        arguments: Values,
        root: OpId,
    ) -> Option<Spot> {
        let (body, uses) = (editor.body(), editor.uses());
        // Breadth first and then reversed, which is upstream's order.
        let (mut ops, mut pending) = (Vec::new(), VecDeque::from([root]));
        while let Some(op) = pending.pop_front() {
            ops.push(op);
            for operand in body[op].operands.iter().filter(|it| !arguments.contains(it)) {
                pending.push_back(uses.def(*operand)?);
            }
        }
        ops.reverse();
        let mut seen = FxHashSet::default();
        ops.retain(|&op| seen.insert(op));
        let is_cheap = |op: &Op| op.kind.is(Traits::CONSTANT) || op.kind.is(Traits::REPEATS);
        let inner = ops.iter().filter(|&&it| it != root).map(|&it| &body[it]);
        let mut users = inner.filter(|it| !is_cheap(it)).flat_map(|it| uses.users(it.results[0]));
        let is_closed = users.all(|it| seen.contains(it));
        is_closed.then_some(Spot { name, arguments, ops, relabelled: None, objection: None })
    }

    fn root(&self) -> OpId {
        self.ops[self.ops.len() - 1]
    }

    fn function(&self, body: &Body, header: Header) -> Option<Outlined> {
        let (mut function, mut copier) = FunctionDraft::taking(body, &self.arguments, self.root());
        for &op in &self.ops {
            let copy = function.copy(&mut copier, op)?;
            // A layer that takes one value twice still gets two arguments, each with its own scale.
            if self.arguments.starts_with(&body[op].operands) {
                let arguments = function.arguments()[..body[op].operands.len()].to_vec();
                function.body().operands_mut(copy).copy_from_slice(&arguments);
            }
            if let Some((_, attrs)) = self.relabelled.as_ref().filter(|it| it.0 == op) {
                function.body().set_attrs(copy, attrs.clone());
            }
        }
        let values = Values::from_elem(copier.get(body[self.root()].results[0])?, 1);
        Some(function.finish(header, values))
    }

    fn replace(self, editor: &mut Editor<'_>, mut call: Op, ty: Type) {
        let root = self.root();
        editor.begin(LIFT, self.ops.iter().rev().copied());
        let objection = match self.objection {
            None if !editor.allows(MARK) => Some("it is disabled".to_owned()),
            objection => objection,
        };
        if objection.is_none() {
            call = call.with_attr(TRAIT, SmolStr::new_static(QUANTIZABLE));
        }
        let call = editor.replace_op_as(root, call, vec![ty]);
        for op in self.ops.into_iter().rev() {
            editor.erase_if_dead(op);
        }
        match objection {
            Some(reason) => editor.block(MARK, call, reason),
            None => editor.begin(MARK, [call]),
        }
    }
}

impl Lifter {
    /// Goes through the functions by name, so that the new names do not depend on their order.
    pub(crate) fn run(&self, module: &mut ModuleEditor<'_>) {
        let (mut names, mut members) = (Names::new(module, 1), module.ids());
        members.retain(|&it| !is_lifted(&module[it].header));
        members.sort_by_key(|&it| module[it].header.name.clone());
        for member in members {
            self.lift_all(module, member, &mut names);
        }
    }

    fn lift_all(&self, module: &mut ModuleEditor<'_>, member: MemberId, names: &mut Names) {
        let editor = &module[member].editor;
        // From the end, so that an activation claims its layer first.
        let (mut spots, mut claimed) = (Vec::new(), FxHashSet::default());
        for op in editor.body().walk(Body::ENTRY).into_iter().rev() {
            if editor.allows(LIFT)
                && !claimed.contains(&op)
                && let Some(spot) = (self.find)(editor, module.options, op)
            {
                claimed.extend(spot.ops.iter().copied());
                spots.push((names.fresh(&format!("composite_{}_fn", spot.name)), spot));
            }
        }
        let attrs: Attrs = self.function_attrs.iter().map(|&it| (it.into(), Attr::Unit)).collect();
        let mut lifted = Vec::new();
        for (name, spot) in spots.into_iter().rev() {
            let header = Header { attrs: attrs.clone(), ..Header::private(name.clone()) };
            if let Some(function) = spot.function(module[member].body(), header) {
                lifted.push((module.outline(member, function), name, spot));
            }
        }
        // From the end again, as a spot may take the result of one before it.
        let editor = &mut module[member].editor;
        for (symbol, name, spot) in lifted.into_iter().rev() {
            let ty = editor.body()[editor.body()[spot.root()].results[0]].clone();
            if editor.allows(LIFT) {
                let call = (self.call)(spot.arguments.clone(), symbol, &name, &ty);
                spot.replace(editor, call, ty);
            }
        }
    }
}

/// Numbers new functions, so that no two of a module have the same name.
pub(crate) struct Names {
    taken: FxHashSet<SmolStr>,
    first: usize,
    next: FxHashMap<String, usize>,
}

impl Names {
    pub(crate) fn new(module: &ModuleEditor<'_>, first: usize) -> Names {
        let taken = module.ids().into_iter().map(|it| module[it].header.name.clone()).collect();
        Names { taken, first, next: FxHashMap::default() }
    }

    pub(crate) fn fresh(&mut self, stem: &str) -> SmolStr {
        let next = self.next.entry(stem.to_owned()).or_insert(self.first);
        loop {
            let name = SmolStr::from(format!("{stem}_{next}"));
            *next += 1;
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

/// Such as `conv_with_bias_and_relu`.
pub(crate) fn spot_name<'a>(layer: &str, parts: impl IntoIterator<Item = &'a str>) -> String {
    match parts.into_iter().collect::<Vec<_>>().join("_and_") {
        parts if parts.is_empty() => layer.to_owned(),
        parts => format!("{layer}_with_{parts}"),
    }
}

/// The name of the quantized form of a lifted function.
pub(crate) fn quantized_name(lifted: &str) -> String {
    format!("quantized_{}", lifted.strip_prefix("composite_").unwrap_or(lifted))
}

/// The op that gives `value`.
pub(crate) fn producer<'e>(editor: &'e Editor<'_>, value: Value) -> Option<&'e Op> {
    Some(&editor.body()[editor.uses().def(value)?])
}
