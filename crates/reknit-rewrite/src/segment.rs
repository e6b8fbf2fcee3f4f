//! A long function is compiled in segments, so that an edit costs only the passes on the ops near it.
//!
//! ```text
//! body ─cut→ segments ─passes→ … ─passes→ compiled segments ─splice→ body ─mend→ body
//! ```
//!
//! A segment is a run of consecutive ops. Its *template* is a function of its own, whose weights are
//! parameters, so that equal layers have equal templates. [`boundaries`] chooses where to cut, [`cut`]
//! makes the templates, and [`splice`] joins them again. Each step here is a pure function: the
//! database memoizes them.

mod boundaries;
mod cut;
mod dataflow;
mod splice;

use std::{borrow::Cow, sync::Arc};

use reknit_ir::{Body, Constant, DefUse, OpId, Value};

pub use self::{
    boundaries::SegmentSize,
    cut::cut,
    splice::{splice, splice_lineages},
};
use crate::{AtSeams, Editor, Env, Outcome, Pass, scope::Scope};

/// Some consecutive ops of a function.
#[derive(Debug)]
pub struct Segment {
    /// The ops as a function, with a copy of each constant that they use. It returns the values that
    /// later segments use, and then the weights that others use too, so that those count as shared.
    pub template: Body,
    /// The constant for each parameter of the template.
    pub weights: Vec<Constant>,
    pub wiring: Wiring,
}

/// How a template lies in its function.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wiring {
    /// The function's value for each argument of the template.
    inputs: Vec<Value>,
    /// The function's values for the first results of the template.
    outputs: Vec<Value>,
    /// The function's op for each op of the template.
    pub originals: Vec<OpId>,
}

/// Runs one pass on a template. `unsettled` are the ops that the passes before it left so.
pub fn run_pass(
    pass: &Pass,
    at_seams: AtSeams,
    (body, uses): (&Arc<Body>, &DefUse),
    unsettled: &[OpId],
    env: &dyn Env,
) -> Outcome {
    let scope = Scope::Segment { at_seams, unsettled: unsettled.iter().copied().collect() };
    pass.run_in(scope, body, uses, env)
}

/// The ops of a compiled template that are to be looked at again once it is spliced: those at which a
/// rule has looked beyond it, and those that take its arguments or give its results.
pub fn seam_ops(last: &Outcome) -> Vec<OpId> {
    let (body, uses) = (&last.body, DefUse::new(&last.body));
    let first = body.arguments(Body::ENTRY).iter().flat_map(|&it| uses.users(it)).copied();
    let last_ones = body.results(Body::ENTRY).iter().filter_map(|&it| uses.def(it));
    let mut ops: Vec<OpId> = first.chain(last_ones).chain(last.unsettled.iter().copied()).collect();
    ops.retain(|&op| Some(op) != body.terminator(Body::ENTRY) && body[op].constant().is_none());
    ops.sort_unstable();
    ops.dedup();
    ops
}

/// Runs `passes` on the ops at the seams of a spliced body, and on whatever they change.
pub fn mend(body: Body, seam_ops: &[OpId], passes: &[(&Pass, &dyn Env)]) -> Outcome {
    let uses = DefUse::new(&body);
    let mut editor = Editor::of(Cow::Owned(body), Cow::Owned(uses), passes[0].1.limits());
    let unsettled = seam_ops.iter().copied().collect();
    editor.scope = Scope::Seams { unsettled, changed: Vec::new() };
    for &(pass, env) in passes {
        editor.limits = env.limits();
        pass.action.run(&mut editor, pass, env);
    }
    let mut blocked = std::mem::take(&mut editor.lineage.blocked);
    blocked.retain(|it| editor.is_live(it.op));
    editor.lineage.blocked = blocked;
    editor.finish(None)
}
