//! What a pass is, what it may ask, and what it gives.
//!
//! A pass is a pure function of one body and of the answers that it gets from its [`Env`]. That is
//! what lets its [`Outcome`] be reused: a pass that learnt anything in another way would go stale.

use std::sync::Arc;

use reknit_ir::{Body, Constant, DefUse, Header, Op, OpId, OpKind, SmolStr, Symbol};
use reknit_tensor::{DType, Dims, Tensor};

use crate::{
    AtSeams, Directions, Editor, Lineage, ModuleEditor, Options, PassOption, Rule, RuleName,
    driver, scope::Scope,
};

/// A yes-or-no question about every element of a constant. A new weight seldom changes the
/// answer, and then re-runs no pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Property {
    Finite,
    NonZero,
    /// Within the range of an `i32`.
    FitsI32,
    /// From −8 to 7.
    FitsI4,
    /// Greater than −128.
    AboveI8Min,
    AboveMinusInfinity,
    /// Within the range of an `f16`, or no finite number at all.
    FitsF16,
}

impl Property {
    pub fn holds(self, tensor: &Tensor) -> bool {
        match self {
            Property::Finite => tensor.all(f64::is_finite),
            Property::AboveMinusInfinity => tensor.all(|value| value != f64::NEG_INFINITY),
            Property::NonZero => tensor.all(|value| value != 0.0),
            Property::FitsI32 => tensor.all(|value| value.abs() <= i32::MAX.into()),
            Property::FitsI4 => tensor.all(|value| (-8.0..=7.0).contains(&value)),
            Property::FitsF16 => {
                let limit = DType::F16.greatest_finite();
                tensor.all(|value| value.abs() <= limit || !value.is_finite())
            }
            Property::AboveI8Min => tensor.all(|value| value > i8::MIN.into()),
        }
    }
}

/// What a run of a pass must leave undone.
#[derive(Debug, Clone, Copy)]
pub struct Limits<'a> {
    pub disabled: &'a [RuleName],
    /// The pass stops after so many steps, which lets a search find the one that went wrong.
    pub max_steps: usize,
}

/// All that a pass can learn beyond the body that it is given.
pub trait Env {
    /// The options of this run of the pass.
    fn options(&self) -> &Options;

    /// How to quantize this function, for the passes of post-training quantization.
    fn directions(&self) -> Option<&Directions>;

    fn limits(&self) -> Limits<'_>;

    fn holds(&self, constant: &Constant, property: Property) -> bool;

    /// The values of a constant. The pass then runs again whenever one of them changes.
    fn value(&self, constant: &Constant) -> Option<Tensor>;

    /// Whether the constant was written as a `dense_resource`.
    fn is_resource(&self, constant: &Constant) -> bool;

    /// Whether only the user calls this function, so that its arguments are the model's inputs.
    fn is_entry(&self) -> bool;

    /// The function's header, as it was written or outlined.
    fn header(&self) -> Option<&reknit_ir::Header>;

    /// The positions of the arguments whose shapes the user has fixed, each with its shape.
    fn input_shapes(&self) -> Vec<(usize, Dims)>;

    /// The attributes of the module that holds the function.
    fn module_attrs(&self) -> &reknit_ir::Attrs;

    /// Whether the model was read from a `.tflite` file that has such an op on such types. Some
    /// kernel then takes it, whether or not the op table knows of that.
    fn has_proven_kernel(&self, body: &Body, op: &Op) -> bool;

    /// The body of a callee: after this same pass, or before it if that is one on the whole module.
    fn callee(&self, symbol: &Symbol) -> Option<Arc<Body>>;

    /// The `tfr.func` of this name: in the text, or else in the user's file of definitions.
    fn definition(&self, name: &str) -> Option<Arc<reknit_ir::tfr::Definition>>;

    /// What the text calls a function. The pass then runs again whenever that is renamed.
    fn name(&self, symbol: &Symbol) -> SmolStr;

    /// The name in the location of an op of the pass's input. That depends on the whole file.
    fn op_name(&self, op: OpId) -> Option<SmolStr>;

    /// The symbol of the `index`-th function that this run outlines.
    fn outlined(&self, index: u32) -> Symbol;
}

/// A transformation of one function, or of all together.
pub struct Pass {
    /// Upstream's name, wherever it has a pass for the same job.
    pub name: &'static str,
    pub summary: &'static str,
    pub action: Action,
    pub options: &'static [&'static PassOption],
    /// Whether the private functions that nothing refers to afterwards leave the module.
    pub drops_unused_functions: bool,
    /// Whether it may change the results by more than the rounding of floats.
    pub is_lossy: bool,
    /// Whether ops on constants are folded before any rule is tried on them.
    pub folds: bool,
    /// Whether what rules build stays as it is, as in MLIR's dialect conversions: nothing folds,
    /// and constants neither move, merge nor go when they are unused.
    pub is_verbatim: bool,
    pub legality: Legality,
    /// The dialects of which it is to leave no op.
    pub converts: &'static [&'static str],
    /// The names of the steps that a custom action takes.
    pub steps: &'static [RuleName],
}

/// What a pass asks of ops beyond what its rules do, as MLIR's `ConversionTarget`. By it two passes
/// can share rules, and yet differ in which ops they convert.
#[derive(Clone, Copy)]
pub struct Legality {
    /// Whether an op stays as it is, so that none of the pass's rules is tried on it.
    pub keeps: fn(&Body, &Op, &Options) -> bool,
    /// Refuses a valid op that a rule would build, if the rule asks by [`crate::Cx::check_legality`].
    pub check: fn(&Body, &Op, &Options) -> reknit_tensor::Result<()>,
}

impl Legality {
    /// Rules may replace any op, by any whose shapes and types fit together.
    pub const USUAL: Legality =
        Legality { keeps: |_, _, _| false, check: |body, op, _| reknit_ir::check_fit(body, op) };
}

/// Passes in order, each with its options.
pub type PassList = Vec<(&'static Pass, Options)>;

/// What a pass does.
pub enum Action {
    /// Applies the rules until none fires, folding constants and dropping dead ops on the way.
    Rules(&'static [&'static [Rule]]),
    /// A function that edits the body as it likes.
    Custom(fn(&mut Editor<'_>, &dyn Env)),
    /// Runs each of these actions in turn.
    Sequence(&'static [Action]),
    /// A custom action, for what rules cannot express, and then rules.
    Both(fn(&mut Editor<'_>, &dyn Env), &'static [&'static [Rule]]),
    /// A custom action, and then each set of rules until none of it fires.
    Phases(fn(&mut Editor<'_>, &dyn Env), &'static [&'static [&'static [Rule]]]),
    /// An action on all functions at once. It runs again after any edit to any of them, so it is for
    /// what must look at callers, or change callees or headers.
    Module(fn(&mut ModuleEditor<'_>)),
    /// Ends some passes that may run on segments, and runs them again where those meet: see
    /// [`crate::segment`]. It has nothing to do in a function that was not cut.
    Mend(AtSeams),
}

/// What one run of a pass made of one function.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    /// The new body, which is the input's own `Arc` if nothing changed.
    pub body: Arc<Body>,
    pub lineage: Lineage,
    /// In a segment: the ops of `body` at which a rule has looked beyond it, in this pass or before.
    pub unsettled: Vec<OpId>,
    pub outlined: Vec<Outlined>,
    /// The new header, if the pass changed more of it than the types.
    pub header: Option<Header>,
    /// Whether the function leaves the module.
    pub is_removed: bool,
    /// What kept the pass from finishing, and at which op, if at any. The body is valid all the same.
    pub error: Option<(Option<OpId>, String)>,
}

impl Outcome {
    /// That of a pass which has only changed ops.
    pub fn new(body: Arc<Body>, lineage: Lineage) -> Outcome {
        let (unsettled, outlined) = (Vec::new(), Vec::new());
        Outcome { body, lineage, unsettled, outlined, header: None, is_removed: false, error: None }
    }
}

/// A function that a pass made out of some ops.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outlined {
    /// The name is only a proposal, as another function may have it. The types are those of `body`.
    pub header: Header,
    pub body: Arc<Body>,
    /// The op that each op of `body` was copied from.
    pub originals: Vec<OpId>,
}

impl Action {
    pub(crate) fn run(&self, editor: &mut Editor<'_>, pass: &Pass, env: &dyn Env) {
        if let Action::Sequence(actions) = self {
            return actions.iter().for_each(|action| action.run(editor, pass, env));
        }
        if let Action::Custom(run) | Action::Both(run, _) | Action::Phases(run, _) = self {
            run(editor, env);
        }
        if !self.phases().is_empty() {
            driver::run(editor, pass, &self.phases(), env);
        }
    }

    fn phases(&self) -> Vec<&'static [&'static [Rule]]> {
        match *self {
            Action::Rules(lists) | Action::Both(_, lists) => vec![lists],
            Action::Phases(_, phases) => phases.to_vec(),
            Action::Sequence(actions) => actions.iter().flat_map(Action::phases).collect(),
            _ => Vec::new(),
        }
    }
}

impl Pass {
    /// The defaults of a pass's fields: `Pass { name, summary, action, ..Pass::PLAIN }`.
    pub const PLAIN: Pass = Pass {
        name: "",
        summary: "",
        action: Action::Custom(|_, _| {}),
        options: &[],
        drops_unused_functions: false,
        is_lossy: false,
        folds: true,
        is_verbatim: false,
        legality: Legality::USUAL,
        converts: &[],
        steps: &[],
    };

    pub fn is_on_module(&self) -> bool {
        matches!(self.action, Action::Module(_))
    }

    /// What rules do at the seams, if this is a pass that mends them.
    pub fn mends(&self) -> Option<AtSeams> {
        if let Action::Mend(at_seams) = self.action { Some(at_seams) } else { None }
    }

    /// Runs the pass on one function. A pass on the whole module does nothing here:
    /// see [`ModuleEditor::run`].
    pub fn run(&self, body: &Arc<Body>, uses: &DefUse, env: &dyn Env) -> Outcome {
        self.run_in(Scope::Function, body, uses, env)
    }

    pub(crate) fn run_in(
        &self,
        scope: Scope,
        body: &Arc<Body>,
        uses: &DefUse,
        env: &dyn Env,
    ) -> Outcome {
        let mut editor = Editor::new(body, uses, env.limits());
        editor.scope = scope;
        self.action.run(&mut editor, self, env);
        let outcome = editor.finish(Some(body));
        debug_assert!(
            Arc::ptr_eq(body, &outcome.body)
                || first_misfit(&outcome.body).is_none()
                || first_misfit(body).is_some(),
            "`{}` made an op that cannot run: {:?}",
            self.name,
            first_misfit(&outcome.body)
        );
        outcome
    }

    /// The names of all rules and steps that can fire in the pass.
    pub fn rule_names(&self) -> impl Iterator<Item = RuleName> + use<> {
        self.folding()
            .iter()
            .chain(self.rules())
            .map(|rule| rule.name)
            .chain(self.steps.iter().copied())
    }

    pub(crate) fn folding(&self) -> &'static [Rule] {
        if self.folds && !self.action.phases().is_empty() { driver::FOLD } else { &[] }
    }

    pub fn rules(&self) -> impl Iterator<Item = &'static Rule> + use<> {
        self.action.phases().concat().into_iter().flatten()
    }
}

/// The first op of `body` that cannot be run, and why.
fn first_misfit(body: &Body) -> Option<(OpKind, reknit_tensor::Error)> {
    let mut ops = body.walk(Body::ENTRY).into_iter().map(|op| &body[op]);
    ops.find_map(|op| Some((op.kind, reknit_ir::check_fit(body, op).err()?)))
}

impl PartialEq for Pass {
    fn eq(&self, other: &Pass) -> bool {
        self.name == other.name
    }
}

impl Eq for Pass {}

impl std::hash::Hash for Pass {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl std::fmt::Debug for Pass {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
