//! A TPU pads the channels of a convolution to a large number, which wastes most of it on images.
//!
//! A convolution with the stride `b` equals one with the stride 1 on blocks of `b × b` pixels, each
//! of which has `b²` times the channels. The host forms those blocks.

mod device;
mod plan;

use reknit_ir::{Body, OpId, Type, Value, tf, tf_device};
use reknit_rewrite::{Builder, Editor, MemberId, ModuleEditor, RuleName};

use self::plan::Plan;

/// `conv(x, w, stride b)` → `conv(space_to_depth(x), w′, stride 1)`, and so for the gradient of `w`.
pub(crate) const DEEPEN: RuleName = RuleName("move_space_to_depth");

pub(crate) fn run(module: &mut ModuleEditor<'_>) {
    for function in module.ids() {
        let calls = module.references(function);
        let is_cluster = |&(id, op): &(MemberId, OpId)| {
            module[id].body()[op].kind == tf_device::ClusterFunc::KIND
        };
        if !calls.iter().any(is_cluster) {
            continue;
        }
        let is_shared = module[function].header.is_public()
            || !calls.iter().all(|it| is_cluster(it) && it.0 != function);
        for at in 0..module[function].body().arguments(Body::ENTRY).len() {
            let editor = &mut module[function].editor;
            let Some((convolution, plan)) =
                Plan::of(editor, editor.body().arguments(Body::ENTRY)[at])
            else {
                continue;
            };
            match plan {
                Err(reason) => editor.block(DEEPEN, convolution, reason),
                Ok(_) if is_shared => {
                    editor.block(
                        DEEPEN,
                        convolution,
                        "not only clusters call its function".to_owned(),
                    );
                }
                Ok(plan) if calls.iter().all(|it| module[it.0].editor.allows(DEEPEN)) => {
                    if module[function].editor.try_begin(DEEPEN, [convolution]) {
                        let ty = device::rewrite(&mut module[function].editor, &plan);
                        for &(caller, call) in &calls {
                            form_blocks(&mut module[caller].editor, (call, at), plan.block, &ty);
                        }
                    }
                }
                Ok(_) => {}
            }
        }
    }
}

/// Changes an operand of a cluster into blocks, as soon as the host has it.
fn form_blocks(editor: &mut Editor<'_>, (call, at): (OpId, usize), block: usize, ty: &Type) {
    editor.begin(DEEPEN, [call]);
    let images = editor.body()[call].operands[at];
    let mut uses = vec![(call, at)];
    if editor.uses().users(images).len() == 1
        && let Some(operands) = replicated_operands(editor.body(), images)
    {
        editor.retype(images, ty.clone());
        uses = operands;
    }
    for (user, at) in uses {
        let input = editor.body()[user].operands[at];
        let next = editor.uses().def(input).and_then(|op| editor.body().next(op));
        let op =
            tf::SpaceToDepth { input, block_size: block as i64, data_format: Some("NHWC".into()) };
        let blocks = editor.before(next.unwrap_or(user)).build(op, ty.clone());
        editor.set_operand(user, at, blocks);
    }
}

/// If `value` is an argument of a `tf_device.replicate`, the operands behind it.
fn replicated_operands(body: &Body, value: Value) -> Option<Vec<(OpId, usize)>> {
    body.walk(Body::ENTRY).into_iter().find_map(|op| {
        let replicate: tf_device::Replicate = body[op].view()?;
        let at = body.arguments(body[op].regions[0]).iter().position(|&it| it == value)?;
        Some(replicate.operands_of(at).map(|at| (op, at)).collect())
    })
}
