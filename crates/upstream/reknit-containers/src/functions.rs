//! What both passes do with functions: find where to start, and specialize callees.

use std::hash::Hash;

use reknit_ir::{BlockId, Body, Op, OpId, Symbol, Type, Value, func, tf};
use reknit_rewrite::{Editor, MemberId, ModuleEditor};
use rustc_hash::{FxHashMap, FxHashSet};

/// Why the pass cannot go on, at an op that was in its input.
pub(crate) struct Fault(pub(crate) MemberId, pub(crate) OpId, pub(crate) String);

/// Runs `decompose` on the functions that no other invokes. After a fault all is as it was.
pub(crate) fn from_roots<'a>(
    module: &mut ModuleEditor<'a>,
    decompose: impl FnOnce(&mut ModuleEditor<'a>, Vec<MemberId>) -> Result<(), Fault>,
) {
    let mut invoked = FxHashSet::default();
    for body in module.ids().into_iter().map(|id| module[id].body()) {
        invoked.extend(body.walk(Body::ENTRY).into_iter().flat_map(|op| callees(&body[op])));
    }
    let roots = module.ids().into_iter().filter(|&id| !invoked.contains(&module[id].symbol));
    let mut attempt = module.clone();
    match decompose(&mut attempt, roots.collect()) {
        Ok(()) => *module = attempt,
        Err(Fault(member, op, message)) => {
            let original = module.find(&attempt.original_symbol(member)).unwrap_or(member);
            module[original].editor.fail(op, message);
        }
    }
}

/// The functions that get the op's [`inputs`]. A loop's condition comes first.
pub(crate) fn callees(op: &Op) -> Vec<Symbol> {
    let invoked = tf::invocations(op).into_iter().map(|it| it.callee);
    invoked.chain(op.view::<func::Call>().map(|it| it.callee)).collect()
}

/// The operands that an op hands to its functions or regions.
pub(crate) fn inputs(op: &Op) -> &[Value] {
    let selectors = [tf::If::KIND, tf::Case::KIND, tf::IfRegion::KIND, tf::CaseRegion::KIND];
    &op.operands[usize::from(selectors.contains(&op.kind))..]
}

pub(crate) fn is_loop(op: &Op) -> bool {
    [tf::While::KIND, tf::WhileRegion::KIND].contains(&op.kind)
}

pub(crate) fn has_flow_regions(op: &Op) -> bool {
    [tf::IfRegion::KIND, tf::CaseRegion::KIND, tf::WhileRegion::KIND].contains(&op.kind)
}

pub(crate) fn is_identity(op: &Op) -> bool {
    let kinds =
        [tf::Identity::KIND, tf::IdentityN::KIND, tf::StopGradient::KIND, tf::Snapshot::KIND];
    kinds.contains(&op.kind) && op.operands.len() == op.results.len()
}

pub(crate) fn add_argument(editor: &mut Editor<'_>, block: BlockId, ty: Type) -> Value {
    let argument = Value::new(editor.body().value_count());
    editor.edit(|body| {
        let argument = body.add_value(ty);
        body.arguments_mut(block).push(argument);
    });
    argument
}

/// Puts an op like `old` in its place, with more operands, and results of these types.
pub(crate) fn widen(
    editor: &mut Editor<'_>,
    old: OpId,
    more: &[Value],
    results: Vec<Type>,
    renamed: &FxHashMap<Symbol, Symbol>,
) -> OpId {
    let mut op = editor.body()[old].clone();
    op.operands.extend_from_slice(more);
    op.attrs = op.attrs.with_symbols(|it| renamed.get(it).cloned());
    editor.replace_op_as(old, op, results)
}

/// A version of each callee for each `Key`, which tells the containers among its arguments.
pub(crate) struct Versions<Key, Outcome> {
    /// Ends the name of a copy.
    suffix: &'static str,
    done: FxHashMap<(Symbol, Key), (Symbol, Outcome)>,
    taken: FxHashSet<MemberId>,
}

impl<Key: Clone + Eq + Hash, Outcome: Clone> Versions<Key, Outcome> {
    pub(crate) fn new(suffix: &'static str) -> Self {
        Versions { suffix, done: FxHashMap::default(), taken: FxHashSet::default() }
    }

    pub(crate) fn get(&self, callee: &Symbol, key: &Key) -> Option<(Symbol, Outcome)> {
        self.done.get(&(callee.clone(), key.clone())).cloned()
    }

    /// The function to edit for a new version: the callee itself the first time, and else a copy.
    /// A public one that is simply called keeps its signature, for those who call it from outside.
    pub(crate) fn open(
        &mut self,
        module: &mut ModuleEditor<'_>,
        (callee, op): (MemberId, &Op),
        takes_containers: bool,
    ) -> MemberId {
        let (header, body) = (&module[callee].header, module[callee].body());
        let gives_handles = body.results(Body::ENTRY).iter().any(|&it| body[it].handle().is_some());
        let is_exposed = op.callee().is_some() && header.is_public();
        if is_exposed && (takes_containers || gives_handles) || !self.taken.insert(callee) {
            return module.copy(callee, format!("{}_{}", header.name, self.suffix));
        }
        callee
    }

    /// Upstream takes a called function that it has changed to be no entry.
    pub(crate) fn close(
        &mut self,
        module: &mut ModuleEditor<'_>,
        (callee, op): (&Symbol, &Op),
        (version, key): (MemberId, Key),
        outcome: Outcome,
    ) -> (Symbol, Outcome) {
        if op.callee().is_some() && module[version].editor.has_changed() {
            module[version].header.visibility = Some("private".into());
        }
        let done = (module[version].symbol.clone(), outcome);
        self.done.insert((callee.clone(), key), done.clone());
        done
    }
}
