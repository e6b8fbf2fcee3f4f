//! An array becomes a local variable that holds its buffer, and each of its gradients another.

mod ops;

use std::collections::BTreeMap;

use reknit_ir::{BlockId, Body, HandleKind, Op, OpId, SmolStr, Symbol, Type, Value, tf};
use reknit_rewrite::{Action, MemberId, ModuleEditor, Pass, RuleName};
use rustc_hash::FxHashMap;

use crate::{
    ahead::Lookahead,
    functions::{self, Fault, Versions},
};

/// An op on a tensor array → reads and writes of a variable that holds its items as rows.
const STEP: RuleName = RuleName("decompose_array");

pub(crate) static PASS: Pass = Pass {
    name: "tf-tensor-array-ops-decomposition",
    summary: "Turns each tensor array into a local variable.",
    action: Action::Module(decompose),
    steps: &[STEP],
    folds: false,
    ..Pass::PLAIN
};

/// What goes with a variable.
#[derive(Clone, Default)]
struct Array {
    /// Whether a write adds to what is there, as for a gradient.
    accumulates: bool,
    /// Their variables, by source.
    gradients: BTreeMap<SmolStr, Value>,
    /// The block that made it; none if a caller did.
    home: Option<BlockId>,
}

/// The arrays of one function, and the ops around the one that is being replaced.
#[derive(Default)]
struct Scope {
    arrays: FxHashMap<Value, Array>,
    /// The outermost comes first.
    path: Vec<OpId>,
}

/// An array among a function's arguments. Its gradients become arguments after all others.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Parameter {
    at: usize,
    ty: Type,
    accumulates: bool,
    sources: Vec<SmolStr>,
}

/// The type of each result of a function, and the argument that it is, if that is an array.
type Results = Vec<(Type, Option<usize>)>;

struct Decomposer<'m, 'a> {
    module: &'m mut ModuleEditor<'a>,
    ahead: Lookahead<'a>,
    /// The body of a loop also hands the gradients on, which the flag tells.
    versions: Versions<(Vec<Parameter>, bool), Results>,
}

fn decompose(module: &mut ModuleEditor<'_>) {
    functions::from_roots(module, |module, roots| {
        let (ahead, versions) = (Lookahead::new(module), Versions::new("tensorarray_decomposed"));
        let mut decomposer = Decomposer { module, ahead, versions };
        roots.into_iter().try_for_each(|root| decomposer.root(root))
    });
}

impl Decomposer<'_, '_> {
    fn root(&mut self, root: MemberId) -> Result<(), Fault> {
        self.ops(root, Body::ENTRY, &mut Scope::default(), false)
    }

    fn ops(
        &mut self,
        member: MemberId,
        block: BlockId,
        scope: &mut Scope,
        may_give_arrays: bool,
    ) -> Result<(), Fault> {
        for id in self.module[member].body().ops(block).collect::<Vec<_>>() {
            let body = self.module[member].body();
            let (op, fault) = (body[id].clone(), |message| Fault(member, id, message));
            let takes_array = op.operands.iter().any(|it| scope.arrays.contains_key(it));
            scope.path.push(id);
            if !functions::callees(&op).is_empty() {
                self.carry(member, id, scope)?;
            } else if !op.regions.is_empty() {
                let uses_arrays = |&it: &OpId| tf::is_array_op(body[it].kind);
                if takes_array || self.module[member].editor.nested_ops(id).iter().any(uses_arrays)
                {
                    check_no_handles(body, &op).map_err(fault)?;
                }
                op.regions.iter().try_for_each(|&it| self.ops(member, it, scope, false))?;
            } else if (takes_array || tf::is_array_op(op.kind))
                && !(may_give_arrays && body.terminator(block) == Some(id))
            {
                let editor = &mut self.module[member].editor;
                let item = self.ahead.item_type(editor, &op);
                ops::replace(editor, id, item, scope).map_err(fault)?;
            }
            scope.path.pop();
        }
        Ok(())
    }

    /// Makes a function take its arrays as variables.
    fn function(
        &mut self,
        member: MemberId,
        (parameters, is_round): &(Vec<Parameter>, bool),
    ) -> Result<Results, Fault> {
        let (editor, mut scope) = (&mut self.module[member].editor, Scope::default());
        let written = editor.body().arguments(Body::ENTRY).len();
        for Parameter { at, ty, accumulates, sources } in parameters {
            let variable = editor.body().arguments(Body::ENTRY)[*at];
            editor.retype(variable, ty.clone());
            let mut array = Array { accumulates: *accumulates, ..Array::default() };
            for source in sources {
                let gradient = functions::add_argument(editor, Body::ENTRY, ty.clone());
                scope.arrays.insert(gradient, Array { accumulates: true, ..Array::default() });
                array.gradients.insert(source.clone(), gradient);
            }
            scope.arrays.insert(variable, array);
        }
        self.ops(member, Body::ENTRY, &mut scope, true)?;
        let editor = &mut self.module[member].editor;
        let gradients = editor.body().arguments(Body::ENTRY)[written..].to_vec();
        if let Some(end) =
            editor.body().terminator(Body::ENTRY).filter(|_| *is_round && !gradients.is_empty())
        {
            editor.begin(STEP, [end]);
            functions::widen(editor, end, &gradients, Vec::new(), &FxHashMap::default());
        }
        let (body, arguments) = (editor.body(), editor.body().arguments(Body::ENTRY));
        let result = |value: &Value| {
            let argument = arguments.iter().position(|it| it == value);
            (body[*value].clone(), argument.filter(|_| scope.arrays.contains_key(value)))
        };
        Ok(body.results(Body::ENTRY).iter().map(result).collect())
    }

    fn version(
        &mut self,
        callee: &Symbol,
        op: &Op,
        key: (Vec<Parameter>, bool),
    ) -> Result<Option<(Symbol, Results)>, Fault> {
        let (None, Some(original)) = (self.versions.get(callee, &key), self.module.find(callee))
        else {
            return Ok(self.versions.get(callee, &key));
        };
        let version = self.versions.open(self.module, (original, op), !key.0.is_empty());
        let results = self.function(version, &key)?;
        Ok(Some(self.versions.close(self.module, (callee, op), (version, key), results)))
    }

    /// Takes the arrays through a loop, a branch or a call, with the gradients that are used there.
    fn carry(&mut self, member: MemberId, id: OpId, scope: &mut Scope) -> Result<(), Fault> {
        let (op, fault) =
            (self.module[member].body()[id].clone(), |message| Fault(member, id, message));
        let (callees, mut inputs) = (functions::callees(&op), functions::inputs(&op).to_vec());
        let (mut parameters, mut gradients) = (Vec::new(), Vec::new());
        for (at, variable) in inputs.iter().enumerate() {
            let Some(&Array { accumulates, .. }) = scope.arrays.get(variable) else { continue };
            let (sources, editor) =
                (self.ahead.sources(&callees, at), &mut self.module[member].editor);
            for source in &sources {
                gradients.push(ops::gradient(editor, *variable, source, scope).map_err(fault)?);
            }
            parameters.push(Parameter {
                at,
                ty: editor.body()[*variable].clone(),
                accumulates,
                sources,
            });
        }
        let (mut renamed, mut outcomes) = (FxHashMap::default(), Vec::new());
        for (at, callee) in callees.into_iter().enumerate() {
            let is_round = functions::is_loop(&op) && at == 1;
            match self.version(
                &callee,
                &op,
                (parameters.clone(), is_round && !gradients.is_empty()),
            )? {
                Some((version, results)) => {
                    renamed.extend((version != callee).then_some((callee, version)));
                    outcomes.extend((is_round || !functions::is_loop(&op)).then_some(results));
                }
                None if parameters.is_empty() => {}
                None => {
                    return Err(fault("a tensor array goes to a function without a body".into()));
                }
            }
        }
        let editor = &mut self.module[member].editor;
        let mut types = editor.body().types(&op.results);
        types.extend(
            editor.body().types(&gradients).into_iter().filter(|_| functions::is_loop(&op)),
        );
        let mut handed_on = Vec::new();
        for (at, ty) in
            types.iter_mut().enumerate().filter(|it| it.1.is_handle(HandleKind::Resource))
        {
            let mut given = outcomes.iter().map(|it| &it[at]);
            let Some(first) = given.next() else { continue };
            handed_on.extend(
                first.1.filter(|_| given.clone().all(|it| it == first)).map(|from| (at, from)),
            );
            let is_agreed = given.all(|it| it.0 == first.0);
            *ty = if is_agreed {
                first.0.clone()
            } else {
                ty.with_element(HandleKind::Resource.holding(Vec::new()))
            };
        }
        if functions::is_loop(&op)
            && !parameters.iter().all(|it| handed_on.contains(&(it.at, it.at)))
        {
            return Err(fault(
                "the body of a loop must give back each tensor array in its place".into(),
            ));
        } else if parameters.is_empty()
            && renamed.is_empty()
            && types == editor.body().types(&op.results)
        {
            return Ok(());
        }
        editor.begin(STEP, [id]);
        let new = functions::widen(editor, id, &gradients, types, &renamed);
        inputs.extend(gradients);
        for (at, from) in handed_on {
            editor.replace_uses(editor.body()[new].results[at], inputs[from]);
        }
        Ok(())
    }
}

/// A region can use an array from outside, so none needs to go through its op.
fn check_no_handles(body: &Body, op: &Op) -> Result<(), String> {
    for (role, values) in [("operand", &op.operands), ("result", &op.results)] {
        if let Some(at) = values.iter().position(|&it| body[it].is_handle(HandleKind::Resource)) {
            return Err(format!(
                "found unexpected type '{}' of {role} #{at}, resource type {role}s are expected to \
                 have been canonicalized away for region based control flow ops",
                body[values[at]]
            ));
        }
    }
    Ok(())
}
