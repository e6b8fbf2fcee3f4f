//! Upstream's lowering of lists, which retypes the functions that they are handed to. It knows no
//! shapes, so its ops work them out at run time.

mod expand;

use reknit_ir::{BlockId, Body, HandleKind, OpId, Symbol, Traits, Type, tf};
use reknit_passes::{prelude::*, shapes};
use reknit_rewrite::{MemberId, ModuleEditor, PassOption, RuleName};
use rustc_hash::FxHashMap;

/// An op on a tensor list → TensorFlow's ops on the tensor whose rows are the items.
pub(crate) const LOWER: RuleName = RuleName("lower_list_op");

pub(crate) static OPTIONS: &[&PassOption] = &[&PASS_THROUGH, &SINGLE_BATCH, &UPDATE_SLICE];

static PASS_THROUGH: PassOption = PassOption::flag(
    "allow-tensorlist-pass-through",
    "Leaves the module as it is if some list cannot be lowered, which is else an error.",
);
static SINGLE_BATCH: PassOption = PassOption {
    name: "default-to-single-batch",
    default: "true",
    summary: "Takes the first size of a list's items for 1 if it is not known.",
};
static UPDATE_SLICE: PassOption = PassOption::flag(
    "enable-dynamic-update-slice",
    "Writes an item with `XlaDynamicUpdateSlice`, and not with slices around it.",
);

/// The op that cannot be lowered, and why.
type Fault = (MemberId, OpId, &'static str);

pub(crate) fn run(module: &mut ModuleEditor<'_>) {
    let mut lowering = Lowering { module: module.clone(), done: FxHashMap::default() };
    // A function that takes lists is lowered for the op that hands them to it.
    let takes_lists = |&id: &MemberId| {
        let body = module[id].body();
        body.arguments(Body::ENTRY).iter().any(|&it| is_list(&body[it]))
    };
    let mut ids = module.ids();
    ids.sort_by_key(takes_lists);
    let outcome = ids.into_iter().try_for_each(|id| match lowering.done.contains_key(&id) {
        true => Ok(()),
        false => {
            lowering.function(id, module[id].body().types(module[id].body().arguments(Body::ENTRY)))
        }
    });
    match outcome {
        Ok(()) => *module = lowering.module,
        Err(_) if module.options.flag(&PASS_THROUGH) => {}
        Err((member, op, why)) => {
            let Some(member) = module.find(&lowering.module.original_symbol(member)) else {
                return;
            };
            let message = format!("'{}' op {why}", module[member].body()[op].kind);
            module[member].editor.fail(op, message);
        }
    }
}

fn is_list(ty: &Type) -> bool {
    ty.is_handle(HandleKind::Variant)
}

struct Lowering<'a> {
    module: ModuleEditor<'a>,
    /// The types of the arguments for which each function was lowered.
    done: FxHashMap<MemberId, Vec<Type>>,
}

impl Lowering<'_> {
    fn function(&mut self, member: MemberId, arguments: Vec<Type>) -> Result<(), Fault> {
        let original = self.module[member].body().clone();
        self.retype(member, original.arguments(Body::ENTRY), &arguments);
        self.done.insert(member, arguments);
        self.block(member, &original, Body::ENTRY)
    }

    /// Gives those of `values` that are lists the types beside them.
    fn retype(&mut self, member: MemberId, values: &[Value], types: &[Type]) {
        let editor = &mut self.module[member].editor;
        for (&value, ty) in values.iter().zip(types) {
            if is_list(&editor.body()[value]) && !is_list(ty) {
                editor.retype(value, ty.clone());
            }
        }
    }

    /// `original` is the body as it was, which tells where the lists were.
    fn block(&mut self, member: MemberId, original: &Body, block: BlockId) -> Result<(), Fault> {
        for id in original.ops(block) {
            let (body, op) = (self.module[member].body(), self.module[member].body()[id].clone());
            let is_lowered =
                |(&old, &new): (&Value, &Value)| is_list(&original[old]) && !is_list(&body[new]);
            let takes_lowered = original[id].operands.iter().zip(&op.operands).any(is_lowered);
            if !op.regions.is_empty() {
                self.regions(member, original, &op)?;
            } else if !tf::invocations(&op).is_empty() {
                self.call(member, id, &op)?;
            } else if takes_lowered && !op.kind.is(Traits::TERMINATOR)
                || expand::makes_list(body, &op)
            {
                expand::run(&mut self.module, member, id).map_err(|why| (member, id, why))?;
            } else if tf::is_list_op(op.kind) {
                return Err((member, id, "takes a list that does not start in this module"));
            }
        }
        Ok(())
    }

    fn regions(&mut self, member: MemberId, original: &Body, op: &Op) -> Result<(), Fault> {
        let is_loop = op.kind == tf::WhileRegion::KIND || op.kind == tfl::While::KIND;
        let mut given: Vec<Type> =
            self.module[member].body().types(&op.operands).iter().map(unranked).collect();
        for &region in &op.regions {
            self.retype(member, original.arguments(region), &given);
            self.block(member, original, region)?;
        }
        if !is_loop {
            let body = self.module[member].body();
            given = common(op.regions.iter().map(|&it| body.types(body.results(it))));
        }
        self.retype(member, &op.results, &given);
        Ok(())
    }

    fn call(&mut self, member: MemberId, id: OpId, op: &Op) -> Result<(), Fault> {
        let body = self.module[member].body();
        let (invocations, was) = (tf::invocations(op), body.types(&op.results));
        let mut handed = body.types(invocations[0].arguments);
        if let Some(step) =
            op.view::<tf::While>().and_then(|it| self.module[member].env.callee(&it.body))
        {
            let varying = handed.iter_mut().enumerate().filter(|it| !keeps_shape(&step, it.0));
            varying.for_each(|(_, ty)| *ty = unranked(ty));
        }
        let (mut renamed, mut given) = (FxHashMap::default(), Vec::new());
        for invocation in invocations {
            let Some(callee) = self.specialized(member, &invocation.callee, &handed)? else {
                continue;
            };
            let body = self.module[callee].body();
            given.extend(invocation.results.map(|_| body.types(body.results(Body::ENTRY))));
            renamed.insert(invocation.callee, self.module[callee].symbol.clone());
        }
        let given = if op.kind == tf::While::KIND { handed } else { common(given.into_iter()) };
        self.retype(member, &op.results, &given);
        let editor = &mut self.module[member].editor;
        if editor.body().types(&op.results) != was || renamed.iter().any(|(old, new)| old != new) {
            // `T` lists the element types, which are not those any more.
            let attrs = op.attrs.without("T").with_symbols(|it| renamed.get(it).cloned());
            editor.try_replace_op(LOWER, id, Op { attrs, ..op.clone() });
        }
        Ok(())
    }

    /// The function lowered for these arguments: itself, or a copy if others have come first.
    fn specialized(
        &mut self,
        caller: MemberId,
        symbol: &Symbol,
        handed: &[Type],
    ) -> Result<Option<MemberId>, Fault> {
        let Some((mut callee, written)) =
            self.module.find(symbol).zip(self.module[caller].env.callee(symbol))
        else {
            return Ok(None);
        };
        let declared = written.types(written.arguments(Body::ENTRY)).into_iter().zip(handed);
        let pick = |(own, handed): (Type, &Type)| {
            if is_list(&own) && !is_list(handed) { handed.clone() } else { own }
        };
        let arguments: Vec<Type> = declared.map(pick).collect();
        let is_it = |(id, types): &(&MemberId, &Vec<Type>)| {
            **types == arguments && self.module.original_symbol(**id) == *symbol
        };
        if let Some((&known, _)) = self.done.iter().find(is_it) {
            return Ok(Some(known));
        }
        if self.done.contains_key(&callee) {
            callee = self.module.copy(callee, self.module[callee].header.name.clone());
        }
        self.function(callee, arguments).map(|()| Some(callee))
    }
}

fn unranked(ty: &Type) -> Type {
    ty.element().map_or(Type::None, |it| Type::unranked(it.clone()))
}

/// What the results of all branches have in common.
fn common(branches: impl Iterator<Item = Vec<Type>>) -> Vec<Type> {
    let merge = |a: Vec<Type>, b: Vec<Type>| {
        a.iter().zip(&b).map(|(a, b)| shapes::common_type(a, b)).collect()
    };
    branches.reduce(merge).unwrap_or_default()
}

/// Whether the body of a loop gives back the list that it takes at `at`, with at most other items.
fn keeps_shape(step: &Body, at: usize) -> bool {
    let uses = reknit_ir::DefUse::new(step);
    let earlier = |&value: &Value| {
        let op = &step[uses.def(value)?];
        op.operands
            .first()
            .copied()
            .filter(|_| op.kind == tf::TensorListSetItem::KIND || op.kind.name == "tf.Identity")
    };
    let first = std::iter::successors(step.results(Body::ENTRY).get(at).copied(), earlier).last();
    first.as_ref() == step.arguments(Body::ENTRY).get(at)
}
