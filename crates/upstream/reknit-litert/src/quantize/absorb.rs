//! The passes in which ops take in the annotations around them, and become integer or hybrid ops.
//! Unlike `build`'s, they trust the annotations to suit the kernels.

use reknit_ir::{Attr, Body, IntoOp, OpId, Type};
use reknit_passes::{optimize::quantize_casts::CANCEL, prelude::*};
use reknit_rewrite::{Action, Editor, Env, Options, Pass, PassOption, RuleName};

use super::{
    MODE,
    audit::{self, Audit},
    custom_setting, is_listed,
    kernels::{self, CASTS, VOLATILE},
    list,
    marks::{self, dynamic_source},
};
use crate::propagation::{Absorption, Format, Grid, Sharing, is_float, is_quantized};

pub(crate) static QUANTIZE: Pass = Pass {
    name: "tfl-quantize",
    summary: "Makes integer or hybrid ops of those that are annotated, and quantizes constants.",
    action: Action::Sequence(&[
        Action::Rules(&[CANCEL]),
        Action::Phases(
            |editor, env| absorb_all(editor, env, is_strict(env.options())),
            &[
                &[CANCEL, rules![restore_constant, requantize_if_strict]],
                &[rules![store_quantized]],
            ],
        ),
    ]),
    options: &[
        &DYNAMIC,
        &WEIGHT_ONLY,
        &CUSTOM_WEIGHT_ONLY,
        &BLOCKED_OPS,
        &BLOCKED_NAMES,
        &MODE,
        &LEGACY,
        &audit::VERIFIES,
        &audit::WHOLE_MODEL,
        &audit::TOLERANCE,
        &audit::LOGS,
    ],
    steps: &[ABSORB],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static FUSE_QDQ: Pass = Pass {
    name: "tfl-fuse-qdq",
    summary: "Makes integer or hybrid ops of just those that are annotated as such.",
    action: Action::Sequence(&[
        Action::Rules(&[CANCEL]),
        Action::Phases(
            |editor, env| absorb_all(editor, env, true),
            &[&[CANCEL, rules![requantize_directly, skip_rounding]], &[rules![store_quantized]]],
        ),
    ]),
    steps: &[ABSORB],
    is_lossy: true,
    ..Pass::PLAIN
};

static DYNAMIC: PassOption = PassOption::flag(
    "enable-dynamic-range-quantization",
    "Lets ops on floats take quantized weights.",
);
static WEIGHT_ONLY: PassOption = PassOption::flag(
    "enable-weight-only-quantization",
    "Dequantizes those weights before their ops.",
);
static CUSTOM_WEIGHT_ONLY: PassOption =
    list("enable-custom-op-weight-only", "The same for each custom op: `A=true,B=false`.");
static BLOCKED_OPS: PassOption = list("ops-blocklist", "The kinds of op that stay in floats.");
static BLOCKED_NAMES: PassOption =
    list("locs-blocklist", "The names, in their locations, of ops that stay in floats.");
static LEGACY: PassOption = PassOption::flag(
    "legacy-quantize",
    "Changes nothing: constants are always rounded in one way.",
);

/// `quantize(op(dequantize(q)…))` → `op(q…)`, and `op(x, dequantize(weights))` → `op(x, weights)`.
pub(super) const ABSORB: RuleName = RuleName("absorb_annotations");

fn is_strict(options: &Options) -> bool {
    options.text(&MODE) == "Strict"
}

fn absorb_all(editor: &mut Editor<'_>, env: &dyn Env, is_strict: bool) {
    let (options, mut audit) = (env.options(), Audit::new(env.options()));
    for id in editor.body().walk(Body::ENTRY) {
        if !editor.is_live(id) || !editor.allows(ABSORB) {
            continue;
        }
        let op = &editor.body()[id].clone();
        let is_blocked = is_listed(options, &BLOCKED_OPS, op.kind.name)
            || !options.text(&BLOCKED_NAMES).is_empty()
                && env.op_name(id).is_some_and(|it| is_listed(options, &BLOCKED_NAMES, &it));
        if let Some(whole) = in_integers(editor, op).filter(|_| !is_blocked) {
            editor.begin(ABSORB, [id].into_iter().chain(whole.quantizes.clone()));
            let reference = audit.keep_floats(editor, id);
            whole.apply(editor, id);
            audit.compare(editor, id, reference);
        } else if let Some(operands) = match is_strict {
            true => marked_hybrid(editor, op),
            false => hybrid(editor, options, op, is_blocked),
        } {
            editor.begin(ABSORB, [id]);
            Absorption { operands, results: Vec::new(), quantizes: Vec::new() }.apply(editor, id);
        } else {
            audit.pass_by(editor, id);
        }
    }
    if is_strict {
        marks::erase_unused(editor);
    }
}

/// For an op whose floats are all annotated. An unused result takes the scale of an operand.
fn in_integers(editor: &Editor<'_>, op: &Op) -> Option<Absorption> {
    let body = editor.body();
    let demands = kernels::demands(body, op, Format::signed(8))?;
    let operand =
        |&it: &Value| if is_float(&body[it]) { CASTS.source(editor, it) } else { Some(it) };
    let operands: Vec<Value> = op.operands.iter().map(operand).collect::<Option<_>>()?;
    let (mut results, mut quantizes) = (Vec::new(), Vec::new());
    for &result in
        op.results.iter().filter(|&&it| is_float(&body[it]) && !kernels::gives_floats(op))
    {
        let ty = if op.results.len() > 1 && editor.uses().users(result).is_empty() {
            operands.iter().find_map(|&it| Grid::of(&body[it]))?.on(&body[result])?
        } else {
            let quantize = CASTS.sole_quantize(editor, result)?;
            quantizes.push(quantize);
            body[body[quantize].results[0]].clone()
        };
        results.push((result, ty));
    }
    let types = operands.iter().map(|&it| &body[it]).chain(results.iter().map(|it| &it.1));
    let steps: Vec<_> = types.filter_map(Grid::of).map(|it| (it.scales, it.zero_points)).collect();
    // A kernel that only moves stored values would give them another meaning.
    let is_sound = demands.sharing != Sharing::Always || steps.windows(2).all(|it| it[0] == it[1]);
    (is_sound && *operands != *op.operands).then_some(Absorption { operands, results, quantizes })
}

/// The operands of `op` with its weights quantized, if its kernel and the options allow that.
fn hybrid(editor: &Editor<'_>, options: &Options, op: &Op, is_blocked: bool) -> Option<Vec<Value>> {
    let is_custom = custom_setting(options, &CUSTOM_WEIGHT_ONLY, op) == Some("false");
    let is_asked = options.flag(&DYNAMIC) && !options.flag(&WEIGHT_ONLY) && !is_blocked;
    let is_hybrid = [tfl::TransposeConv::KIND, tfl::EmbeddingLookup::KIND].contains(&op.kind)
        || is_asked && op.kind != tfl::Gather::KIND;
    let weights = if is_custom {
        (0..op.operands.len()).collect()
    } else {
        kernels::weight_operands(op.kind)
    };
    let mut operands = op.operands.to_vec();
    for at in weights.into_iter().filter(|_| is_hybrid) {
        operands[at] = CASTS.source(editor, operands[at]).unwrap_or(operands[at]);
    }
    (*operands != *op.operands).then_some(operands)
}

/// The operands of a hybrid op whose input is marked to be quantized at run time, or which has none.
fn marked_hybrid(editor: &mut Editor<'_>, op: &Op) -> Option<Vec<Value>> {
    let weights = kernels::weight_operands(op.kind);
    let (mut operands, mut is_marked) =
        (op.operands.to_vec(), op.kind == tfl::EmbeddingLookup::KIND);
    for &at in &weights {
        operands[at] = CASTS.source(editor, operands[at]).unwrap_or(operands[at]);
    }
    (*operands != *op.operands).then_some(())?;
    for operand in &mut operands {
        if let Some(source) = dynamic_source(editor, *operand) {
            (*operand, is_marked) = (source, true);
        }
    }
    is_marked.then_some(operands)
}

/// `dequantize(quantize(constant))` → the constant, as no op has taken it in.
fn restore_constant(cx: &Cx<'_>, op: Match<tfl::Dequantize>) -> Rewrite {
    let constant = cx.def::<tfl::Quantize>(op.input)?.input;
    guard!(!is_strict(cx.options()) && cx.is_plain_constant(constant));
    let takes_weights = |&user: &OpId| {
        let user = &cx.body()[user];
        let mut weights = kernels::weight_operands(user.kind).into_iter();
        user.kind == tfl::Custom::KIND || weights.any(|at| user.operands[at] == op.result)
    };
    require!(
        !cx.options().flag(&DYNAMIC) || !cx.users(op.result).iter().any(takes_weights),
        "weights are stored quantized"
    );
    replace(cx.pseudo_const(constant)?)
}

/// `quantize(dequantize(q))` → `quantize(q)`.
fn requantize_directly(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    let input = cx.def::<tfl::Dequantize>(op.input)?.input;
    let has_one_scale = |ty: &Type| Grid::of(ty).is_some_and(|it| it.axis.is_none());
    guard!(is_quantized(&cx.ty(input)));
    require!(
        has_one_scale(&cx.ty(input)) && has_one_scale(&cx.ty(op.result)),
        "the kernel requantizes with one scale only"
    );
    replace(cx.build(cx.body()[op.id].with_operand(0, input), cx.ty(op.result)))
}

/// `quantize(dequantize(q))` → `quantize(q)`, if annotations are taken strictly.
fn requantize_if_strict(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    guard!(is_strict(cx.options()));
    requantize_directly(cx, op)
}

/// `quantize(quantize(x))` → `quantize(x)`.
pub(super) fn skip_rounding(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    let input = cx.def::<tfl::Quantize>(op.input)?.input;
    cx.require_one_user(op.input)?;
    replace(cx.build(cx.body()[op.id].with_operand(0, input), cx.ty(op.result)))
}

/// `quantize(constant)` → a quantized constant, in any width and with the op's mark.
fn store_quantized(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    guard!(cx.is_float(op.input));
    let (real, qtype) = (cx.tensor(op.input)?, cx.ty(op.result));
    let stored = Grid::of(&qtype).and_then(|it| it.quantize(&real));
    let stored = stored.ok_or_else(|| blocked!("no constant can have the type `{qtype}`"))?;
    let mut constant =
        tfl::QConst { qtype: qtype.clone(), value: Attr::Elements(stored.into()) }.into_op();
    if let Some(mark) = cx.body()[op.id].attrs.get(VOLATILE) {
        constant.attrs = constant.attrs.with(VOLATILE, mark.clone());
    }
    replace(cx.build(constant, qtype))
}
