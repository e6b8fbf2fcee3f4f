//! Carries the sizes of the inputs through a function, until it reads as a static export does.
//!
//! Shapes and the small tensors of sizes depend on each other, so one walk finds both.

mod fixed;

use reknit_ir::{
    Attr, BlockId, Body, Constant, DYNAMIC, IntoOp, OpId, Traits, Type, are_compatible, check_fit,
    func, infer_shapes, tf, verify_op,
};
use reknit_rewrite::{Action, Editor, Env, Pass, RuleName, evaluate_op};
use reknit_tensor::Tensor;
use rustc_hash::FxHashMap;

use crate::{cleanup::identities, prelude::*};

pub static REFINE_SHAPES: Pass = Pass {
    name: "refine-shapes",
    summary: "Makes every size static that follows from those of the inputs.",
    action: Action::Both(run, &[identities::RULES, fixed::RULES]),
    steps: &[FIX],
    ..Pass::PLAIN
};

/// An op that reads or takes sizes at run time → a constant, or its static form.
pub const FIX: RuleName = RuleName("fix_sizes");

const BRANCHES: [reknit_ir::OpKind; 5] =
    [hlo::If::KIND, hlo::Case::KIND, tfl::If::KIND, tf::IfRegion::KIND, tf::CaseRegion::KIND];

/// Longer tensors are data, and not lists of sizes.
const MAX_KNOWN: usize = 100;

/// Infers the types, and replaces the ops whose results follow from those.
pub fn run(editor: &mut Editor<'_>, env: &dyn Env) {
    let fixed = match infer_types(editor, env) {
        Ok(fixed) => fixed,
        Err((op, message)) => return editor.fail(op, message),
    };
    // From the last, so that no new op uses a value that has been replaced.
    for (id, op) in fixed.into_iter().rev() {
        editor.try_replace_op(FIX, id, op);
    }
}

/// Makes the types as exact as they can be. Gives what could now take the place of each dynamic op.
pub fn infer_types(editor: &mut Editor<'_>, env: &dyn Env) -> Result<Vec<(OpId, Op)>, Fault> {
    let mut walk = Walk {
        env,
        body: editor.body().clone(),
        known: FxHashMap::default(),
        sums: FxHashMap::default(),
        fixed: Vec::new(),
    };
    for (at, shape) in env.input_shapes() {
        let input = walk.body.arguments(Body::ENTRY)[at];
        walk.body.set_type(input, walk.body[input].with_shape(&shape));
    }
    walk.block(Body::ENTRY)?;
    for value in (0..walk.body.value_count()).map(Value::new) {
        if editor.body()[value] != walk.body[value] {
            editor.retype(value, walk.body[value].clone());
        }
    }
    Ok(walk.fixed)
}

/// `ty` with what `sizes` add to it, unless they contradict it.
pub fn refined(ty: &Type, sizes: &[usize]) -> Type {
    if !are_compatible(ty, &ty.with_shape(sizes)) {
        return ty.clone();
    }
    let sizes = sizes.iter().zip(ty.shape().unwrap_or(sizes));
    ty.with_shape(
        &sizes.map(|(&new, &old)| if new == DYNAMIC { old } else { new }).collect::<Dims>(),
    )
}

/// `a` with only the sizes that `b` has too.
pub fn common_type(a: &Type, b: &Type) -> Type {
    match (common(a.shape().map(Dims::from), b.shape().map(Dims::from)), a) {
        (Some(sizes), _) => a.with_shape(&sizes),
        (None, Type::Tensor(tensor)) => Type::unranked(tensor.element.clone()),
        (None, _) => a.clone(),
    }
}

/// The op that cannot take its operands, and why.
type Fault = (OpId, String);

#[derive(Clone)]
struct Walk<'a> {
    env: &'a dyn Env,
    /// With the types that have been found so far.
    body: Body,
    known: FxHashMap<Value, Constant>,
    /// The operands of each sum, which may tell a length where neither end is known.
    sums: FxHashMap<Value, Binary>,
    /// What is to take the place of each dynamic op.
    fixed: Vec<(OpId, Op)>,
}

impl Walk<'_> {
    fn value(&self, value: Value) -> Option<Tensor> {
        let constant = self.known.get(&value)?;
        constant.literal().cloned().or_else(|| self.env.value(constant))
    }

    fn block(&mut self, block: BlockId) -> Result<(), Fault> {
        for id in self.body.ops(block).collect::<Vec<_>>() {
            let op = self.body[id].clone();
            match op.kind {
                kind if [hlo::While::KIND, tfl::While::KIND, tf::WhileRegion::KIND]
                    .contains(&kind) =>
                {
                    self.repeat(&op)?
                }
                kind if kind.dialect() == "tf_executor" && !op.regions.is_empty() => {
                    self.branch(&op)?
                }
                kind if BRANCHES.contains(&kind) => {
                    self.branch(&op)?;
                }
                _ => self.step(id, op).map_err(|why| (id, why))?,
            }
        }
        Ok(())
    }

    /// Adds `sizes` to what the type of `value` says, unless they contradict it.
    fn learn(&mut self, value: Value, sizes: &[usize]) {
        self.body.set_type(value, refined(&self.body[value], sizes));
    }

    fn step(&mut self, id: OpId, op: Op) -> Result<(), String> {
        if let Some(constant) = op.constant() {
            self.learn(op.results[0], constant.shape());
            if constant.count() <= MAX_KNOWN && self.body[op.results[0]].dtype().is_some() {
                self.known.insert(op.results[0], constant.clone());
            }
            return Ok(());
        }
        if let Some(message) = fixed::failed_assertion(&op, &|it| self.value(it)) {
            return Err(format!("the model rules these sizes out: {message}"));
        }
        let fixed = fixed::static_form(&self.body, &op, &|it| self.value(it));
        let current = Op { results: op.results.clone(), ..fixed.clone().unwrap_or(op.clone()) };
        if op.results.iter().any(|&it| self.body[it].static_shape().is_none()) {
            // A static form may tell more than the op, as a `slice` does, or less, as a `reshape`.
            let called = fixed::called_op(&op, &|it| self.value(it));
            for form in [&op].into_iter().chain(&fixed).chain(&called) {
                // Operands that do not fit are reported below.
                let shapes = infer_shapes(form, &|it| self.body[it].clone(), &|it| self.value(it));
                for (&result, sizes) in op.results.iter().zip(shapes.into_iter().flatten()) {
                    self.learn(result, &sizes);
                }
            }
            if let Some(sizes) = self.window(&op) {
                self.learn(op.results[0], &sizes);
            }
        }
        verify_op(&self.body, &current)
            .and_then(|()| check_fit(&self.body, &current))
            .map_err(|error| format!("`{}` does not take these sizes: {error}", op.kind))?;

        if op.kind == tf::ShapeN::KIND {
            self.measure_each(&op);
        }
        if let Some(sum) = op.view::<Binary>().filter(|it| it.function == BinaryFn::Add) {
            self.sums.insert(op.results[0], sum);
        }
        let mut replacement = fixed;
        if let Some(constant) = self.evaluate(&current) {
            self.known.insert(op.results[0], constant.clone());
            // Folding does not reach an op that measures a tensor, nor one on what a loop carries.
            if !constant.dtype().is_float() {
                replacement = Some(func::Constant { value: Attr::Elements(constant) }.into_op());
            }
        }
        self.fixed.extend(replacement.map(|it| (id, it)));
        Ok(())
    }

    /// Notes the static ones among the shapes that a `ShapeN` gives.
    fn measure_each(&mut self, op: &Op) {
        for (&input, &result) in op.operands.iter().zip(&op.results) {
            let sizes =
                self.body[input].static_shape().filter(|_| self.body[input].handle().is_none());
            if let Some((sizes, dtype)) = sizes.zip(self.body[result].dtype()) {
                let values = sizes.iter().map(|&size| size as i128).collect();
                self.known.insert(result, Tensor::from_ints(dtype, &[sizes.len()], values).into());
            }
        }
    }

    /// The shape of `x[i : i + n]`, which StableHLO requires to lie within `x`.
    fn window(&self, op: &Op) -> Option<Dims> {
        let slice: hlo::RealDynamicSlice = op.view()?;
        let mut addends = self.sums.get(&slice.limit_indices)?.orders();
        let lengths = self.value(addends.find(|it| it.0 == slice.start_indices)?.1)?;
        self.value(slice.strides).filter(|it| it.all(|stride| stride == 1.0))?;
        lengths.to_ints().into_iter().map(|it| it.try_into().ok()).collect()
    }

    /// The one small result of `op`, if its operands or their shapes tell it.
    fn evaluate(&self, op: &Op) -> Option<Constant> {
        let &[result] = &op.results[..] else { return None };
        let (dtype, shape) = self.body[result].dtype().zip(self.body[result].static_shape())?;
        if let Some(sizes) = fixed::measured(&self.body, op) {
            let sizes: Vec<_> = sizes.into_iter().map(|it| it as i128).collect();
            return (sizes.len() == count(shape))
                .then(|| Tensor::from_ints(dtype, shape, sizes).into());
        }
        // Weights are left to folding, which does not look at them.
        let is_known =
            |it| self.known.get(it).is_some_and(|it| !dtype.is_float() || it.literal().is_some());
        let is_cheap = count(shape) <= MAX_KNOWN && !op.kind.is(Traits::CONSTANT);
        if !is_cheap || tf::is_list_op(op.kind) || !op.operands.iter().all(is_known) {
            return None;
        }
        let operands = op.operands.iter().map(|&it| self.value(it)).collect::<Option<_>>()?;
        evaluate_op(&self.body, op, operands).map(Constant::from)
    }

    /// A result has the sizes on which all branches agree.
    fn branch(&mut self, op: &Op) -> Result<(), Fault> {
        op.regions.iter().try_for_each(|&region| self.block(region))?;
        for (at, &result) in op.results.iter().enumerate() {
            let sizes = |&region: &BlockId| {
                self.body[*self.body.results(region).get(at)?].shape().map(Dims::from)
            };
            if let Some(sizes) = op.regions.iter().map(sizes).reduce(common).flatten() {
                self.learn(result, &sizes);
            }
        }
        Ok(())
    }

    /// Assumes that each turn of a loop keeps what is known at its start, and tries again with
    /// less until that holds.
    fn repeat(&mut self, op: &Op) -> Result<(), Fault> {
        let facts = |walk: &Walk<'_>, value: &Value| {
            (walk.body[*value].shape().map(Dims::from), walk.known.get(value).cloned())
        };
        let mut assumed: Vec<_> = op.operands.iter().map(|it| facts(self, it)).collect();
        loop {
            let mut attempt = self.clone();
            let carriers = op.regions.iter().map(|&it| self.body.arguments(it));
            for values in carriers.chain([&op.results[..]]) {
                for (&value, (sizes, constant)) in values.iter().zip(&assumed) {
                    sizes.iter().for_each(|sizes| attempt.learn(value, sizes));
                    attempt.known.extend(constant.clone().map(|it| (value, it)));
                }
            }
            op.regions.iter().try_for_each(|&region| attempt.block(region))?;
            let mut kept = assumed.clone();
            for (old, value) in kept.iter_mut().zip(attempt.body.results(op.regions[1])) {
                let (sizes, constant) = facts(&attempt, value);
                *old =
                    (common(old.0.take(), sizes), constant.filter(|it| old.1.as_ref() == Some(it)));
            }
            if kept == assumed {
                *self = attempt;
                return Ok(());
            }
            assumed = kept;
        }
    }
}

/// What two shapes have in common, which is nothing if a rank is unknown or they differ in it.
fn common(a: Option<Dims>, b: Option<Dims>) -> Option<Dims> {
    let (a, b) = a.zip(b).filter(|(a, b)| a.len() == b.len())?;
    Some(a.into_iter().zip(b).map(|(a, b)| if a == b { a } else { DYNAMIC }).collect())
}
