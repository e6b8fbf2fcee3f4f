//! Evaluates an entry, as it is after any number of passes.

use std::{cell::RefCell, sync::Arc};

use reknit_db::{Database, Db, Planner, Stage, body};
use reknit_eval::Session;
use reknit_ir::{Body, Constant, DYNAMIC, Function, Header, Symbol, Type, Value};
use reknit_tensor::{DType, Digest, Dims, Error, Result, Tensor, ensure, shape};
use reknit_tflite::Signature;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Compiler, Diagnostic, verify::noise::Jitter};

/// Tensors by name, in order.
pub type Arrays = Vec<(String, Tensor)>;

/// What to evaluate.
#[derive(Debug, Default, Clone, Copy)]
pub struct Call<'a> {
    /// The key of a signature; by default, the first.
    pub entry: Option<&'a str>,
    /// By default, seeded random values.
    pub inputs: Option<&'a Arrays>,
}

impl Compiler {
    /// Evaluates the model as it was written. The outputs are named `output_N`.
    pub fn run(&self, call: Call<'_>) -> std::result::Result<Arrays, Vec<Diagnostic>> {
        let (function, signature) = self.entries_for(call)?.remove(0);
        let outputs = arguments(&self.fixed_header(function), &signature, call.inputs).and_then(
            |arguments| {
                Evaluator::new(&self.db, self.reading().stage(&self.db, &function.symbol))
                    .run(arguments)
            },
        );
        let outputs = outputs.map_err(|error| vec![Diagnostic::error(error)])?;
        Ok(outputs.into_iter().enumerate().map(|(at, it)| (format!("output_{at}"), it)).collect())
    }

    /// Which outputs of [`Compiler::run`] are strings, whose bytes lie along the last axis.
    pub fn string_outputs(
        &self,
        call: Call<'_>,
    ) -> std::result::Result<Vec<bool>, Vec<Diagnostic>> {
        let types = self.entries_for(call)?[0].0.header.result_types();
        Ok(types.iter().map(reknit_ir::strings::is_string).collect())
    }

    /// The entry that `call` names or gives inputs for, or else all. There is at least one.
    pub(crate) fn entries_for(
        &self,
        call: Call<'_>,
    ) -> std::result::Result<Vec<(&Function, Signature)>, Vec<Diagnostic>> {
        let functions = self.entry_functions()?;
        let signatures =
            functions.iter().map(|it| Signature::new(&it.header, functions.len() == 1));
        let mut entries: Vec<_> = functions.iter().copied().zip(signatures).collect();
        if let Some(key) = call.entry {
            let keys = listed(entries.iter().map(|(_, signature)| &signature.key));
            entries.retain(|(_, signature)| signature.key == key);
            if entries.is_empty() {
                return Err(vec![Diagnostic::error(format!(
                    "the model has no entry `{key}`, but {keys}"
                ))]);
            }
        }
        entries.truncate(if call.inputs.is_some() { 1 } else { usize::MAX });
        Ok(entries)
    }
}

pub(crate) fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

/// The arguments of a function, from `inputs` or else from a fixed seed.
pub(crate) fn arguments(
    header: &Header,
    signature: &Signature,
    inputs: Option<&Arrays>,
) -> Result<Vec<Tensor>> {
    let types = header.arguments.iter().map(|(ty, _)| reknit_eval::outer_type(ty));
    let Some(inputs) = inputs else {
        return types.enumerate().map(|(at, ty)| seeded(&ty, at)).collect();
    };
    let argument = |(ty, (name, tensor)): (Type, &(String, Tensor))| {
        fitted(tensor, &ty).map_err(|error| Error(format!("the input `{name}` {error}")))
    };
    types.zip(given_inputs(inputs, signature)?).map(argument).collect()
}

/// The array for each input, by its name in the signature or as `input_N`.
pub(crate) fn given_inputs<'a>(
    arrays: &'a Arrays,
    signature: &Signature,
) -> Result<Vec<&'a (String, Tensor)>> {
    let by_name: FxHashMap<&str, _> = arrays.iter().rev().map(|it| (it.0.as_str(), it)).collect();
    let find = |name: &String| by_name.get(name.as_str()).copied();
    let numbered = |at: usize| find(&format!("input_{at}"));
    // Keras names inputs from `input_1` on, so one name alone does not tell which is meant.
    let is_numbered = !signature.inputs.iter().all(|name| find(name).is_some())
        && (0..signature.inputs.len()).all(|at| numbered(at).is_some());
    let given = |(at, name): (usize, &String)| {
        find(name).filter(|_| !is_numbered).or_else(|| numbered(at)).ok_or_else(|| {
            let names = listed(arrays.iter().map(|(name, _)| name));
            Error(format!("the inputs lack `{name}`; they have {names}"))
        })
    };
    signature.inputs.iter().enumerate().map(given).collect()
}

/// `tensor` in the element type of `ty`. NumPy's defaults are wider than most models' types.
pub(crate) fn fitted(tensor: &Tensor, ty: &Type) -> Result<Tensor> {
    let given = Type::tensor(tensor.shape(), tensor.dtype());
    let fits = |declared: &[usize]| shape::admits(declared, tensor.shape());
    let dtype = ty
        .storage()
        .filter(|it| it.is_float() == tensor.dtype().is_float() && ty.shape().is_none_or(fits));
    let dtype =
        dtype.ok_or_else(|| Error(format!("is a `{given}`, but the model takes a `{ty}`")))?;
    let (low, high) = dtype.range();
    ensure!(
        dtype.is_float() || tensor.all(|it| (low..=high).contains(&it)),
        "has values that `{dtype}` cannot hold"
    );
    Ok(tensor.cast(dtype))
}

/// Floats in `[−1, 1)`, and any quantized value. Integers are mostly indices or masks: 0 or 1.
fn seeded(ty: &Type, seed: usize) -> Result<Tensor> {
    const MAX_COUNT: usize = 1 << 28;
    let shape: Option<Dims> = ty
        .shape()
        .map(|it| it.iter().map(|&size| if size == DYNAMIC { 1 } else { size }).collect());
    let known = shape.zip(ty.storage()).filter(|(shape, _)| shape::count(shape) <= MAX_COUNT);
    let (shape, dtype) = known
        .ok_or_else(|| Error(format!("reknit cannot make up a `{ty}`: give it with `--inputs`")))?;
    let (low, high) = match ty.quantization() {
        Some(quantization) => (quantization.range.0 as f64, quantization.range.1 as f64 + 1.0),
        None if dtype.is_float() => (-1.0, 1.0),
        None => (0.0, 2.0),
    };
    let draw = |at: usize| {
        let value = low
            + (high - low)
                * Digest::of_bytes(&(at as u128 | (seed as u128) << 64).to_le_bytes()).fraction();
        if dtype.is_float() { value } else { value.floor() }
    };
    Ok(Tensor::from_floats(DType::F64, &shape, (0..shape::count(&shape)).map(draw).collect())
        .cast(dtype))
}

/// Is shown each value that an evaluation computes.
type ValueObserver<'a> = &'a dyn Fn(&Body, Value, &Tensor);

/// Runs a function with all its callees at one stage.
pub(crate) struct Evaluator<'db> {
    db: &'db Database,
    entry: Stage<'db>,
    /// A function that is taken from elsewhere.
    exception: Option<(Symbol, Arc<Body>)>,
    jitter: Option<Jitter>,
    observer: Option<ValueObserver<'db>>,
    planner: RefCell<Planner<'db>>,
    used: RefCell<FxHashSet<Digest>>,
}

impl<'db> Evaluator<'db> {
    pub(crate) fn new(db: &'db Database, entry: Stage<'db>) -> Evaluator<'db> {
        let planner = RefCell::new(Planner::new(db));
        Evaluator {
            db,
            entry,
            exception: None,
            jitter: None,
            observer: None,
            planner,
            used: RefCell::default(),
        }
    }

    pub(crate) fn except(self, symbol: &Symbol, body: Arc<Body>) -> Evaluator<'db> {
        Evaluator { exception: Some((symbol.clone(), body)), ..self }
    }

    pub(crate) fn with_jitter(self, jitter: Jitter) -> Evaluator<'db> {
        Evaluator { jitter: Some(jitter), ..self }
    }

    pub(crate) fn observed_by(self, observer: ValueObserver<'db>) -> Evaluator<'db> {
        Evaluator { observer: Some(observer), ..self }
    }

    /// Runs the first inference.
    pub(crate) fn run(self, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.run_in(&mut Session::default(), arguments)
    }

    /// Runs an inference from the state that earlier ones have left in `session`.
    pub(crate) fn run_in(
        self,
        session: &mut Session,
        arguments: Vec<Tensor>,
    ) -> Result<Vec<Tensor>> {
        let symbol = self.entry.symbol(self.db);
        let entry = reknit_eval::Env::function(&self, symbol).expect("an entry has a body");
        let written = self.db.module().function(symbol).expect("an entry is in the source");
        let written = written.header.result_types();
        // Where a pass has made the inputs and outputs integers, they are still given as floats.
        let enter = |(&value, tensor): (&Value, Tensor)| {
            let tensor = reknit_eval::Env::observe(&self, &entry, value, tensor);
            let affine =
                reknit_eval::affine(&entry[value], &self)?.filter(|_| tensor.dtype().is_float());
            affine.map_or(Ok(tensor.clone()), |it| it.quantize(&tensor))
        };
        let leave = |((&value, tensor), written): ((&Value, Tensor), &Type)| {
            let affine = reknit_eval::affine(&entry[value], &self)?
                .filter(|_| written.quantization().is_none());
            affine.map_or(Ok(tensor.clone()), |it| it.dequantize(&tensor))
        };
        let arguments =
            entry.arguments(Body::ENTRY).iter().zip(arguments).map(enter).collect::<Result<_>>();
        let results = arguments.and_then(|it| session.run(&entry, it, &self)).and_then(|results| {
            entry.results(Body::ENTRY).iter().zip(results).zip(&written).map(leave).collect()
        });
        // The next stage needs mostly the same constants, and none of those before.
        self.db.store().sweep(&self.used.borrow());
        results.map_err(|error| Error(format!("cannot evaluate {error}")))
    }
}

impl reknit_eval::Env for Evaluator<'_> {
    fn constant(&self, constant: &Constant) -> Result<Tensor> {
        if let Some(tensor) = constant.literal() {
            return Ok(tensor.clone());
        }
        let plan = self
            .planner
            .borrow_mut()
            .plan(constant)
            .ok_or_else(|| Error("a weight is missing".to_owned()))?;
        self.used.borrow_mut().insert(plan.digest());
        self.db.store().get(&plan)
    }

    fn observe(&self, body: &Body, value: Value, result: Tensor) -> Tensor {
        if let Some(observer) = self.observer {
            observer(body, value, &result);
        }
        match &self.jitter {
            Some(jitter) => jitter.apply(result),
            None => result,
        }
    }

    fn session_initializers(&self) -> Vec<Symbol> {
        self.db.module().session_initializers()
    }

    fn function(&self, symbol: &Symbol) -> Option<Arc<Body>> {
        // `call_once` goes by the name, even of a private function.
        let functions = &self.db.module().functions;
        let is_named = |name: &_| matches!(symbol, Symbol::Named(wanted) if wanted == name);
        let named = functions.iter().find(|function| is_named(&function.header.name));
        let symbol = named.map_or(symbol, |function| &function.symbol);
        match &self.exception {
            Some((other, body)) if other == symbol => Some(body.clone()),
            _ => body(self.db, self.entry.at(self.db, symbol, self.entry.passes_done(self.db)))
                .clone(),
        }
    }
}
