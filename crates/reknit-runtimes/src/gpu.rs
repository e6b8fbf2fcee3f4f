//! LiteRT's two ways onto the GPU: today's accelerator, and the older delegate that it grew from.
//!
//! Both hold every tensor as a batch of images, whatever its rank, and most of what they misread
//! comes from that. This file has the limits that they share. The tests hold the accelerator's part
//! to the real one; the older delegate's part follows its source.

pub(crate) mod accelerator;
pub(crate) mod composite;
pub(crate) mod delegate;
mod flaws;

use reknit_ir::{Type, Types, tfl};
use reknit_tensor::{Result, ensure, shape};

pub(crate) use self::flaws::repelling_version;
use crate::node::{Node, element, rank};

const MAX_RANK: usize = 4;
/// Both compute a quantized model in floats.
const REALS: Types =
    Types::F32.and(Types::F16).and(Types::QI8).and(Types::QU8).and(Types::QI4).and(Types::QI32);
/// They take quantized values of 16 bits wherever they take plain ones.
const NUMBERS: Types =
    REALS.and(Types::QI16).and(Types::I8).and(Types::U8).and(Types::I16).and(Types::I32);
const ANY: Types = NUMBERS.and(Types::BOOL);

/// What a runtime asks of every use of one op.
struct Row {
    /// The types of its tensors, but for lists of sizes and axes.
    types: Types,
    /// The operands that must be constants.
    stored: &'static [usize],
}

/// The batch, height, width and channels of a tensor with these sizes.
fn as_image(sizes: &[usize]) -> [usize; 4] {
    match *sizes {
        [batch] => [batch, 1, 1, 1],
        [batch, channels] => [batch, 1, 1, channels],
        [batch, width, channels] => [batch, 1, width, channels],
        [batch, height, width, channels] => [batch, height, width, channels],
        _ => [1; 4],
    }
}

/// Checks the op against its row, the newest version that the runtime takes, and the shared limits.
fn check(node: &Node<'_>, row: Option<Row>, max_version: Option<u8>) -> Result<()> {
    let op = &*node.op;
    let Some(Row { types, stored }) = row else { return decline("it has no such op") };
    ensure!(node.is_well_formed, "reknit does not know this form of it");
    if node.rank() > MAX_RANK {
        // Nothing but a rule puts a leading axis of one element before four others.
        let mut shapes = node.types().filter_map(Type::shape).filter(|it| it.len() > MAX_RANK);
        if shapes.all(|sizes| sizes[0] == 1) && op.kind != tfl::Reshape::KIND {
            return decline(
                "it would misread this form, so it gets a fifth axis, which it declines",
            );
        }
        return decline("it takes at most 4 dimensions");
    }
    let is_empty = |ty: &Type| ty.shape().is_some_and(|sizes| sizes.contains(&0));
    ensure!(node.name() == "reshape" || !node.types().any(is_empty), "it takes no empty tensor");
    node.check_stored(stored)?;
    // Lists of sizes and axes are read once, and never reach the GPU.
    let is_list = |at: usize| stored.contains(&at) && Types::I32.holds(node.operand(at));
    let operands = (0..op.operands.len()).filter(|&at| !is_list(at)).map(|at| node.operand(at));
    for ty in operands.chain([node.result()]).filter(|ty| **ty != Type::None) {
        ensure!(types.holds(ty), "it does not take {} there", element(ty));
    }
    ensure!(
        op.operands.iter().any(|&it| !node.is_stored(it)) || node.is_stored(op.results[0]),
        "all its operands are constants"
    );
    if let Some(reason) = shared_limit(node) {
        return decline(reason);
    }
    let version = node.version();
    if max_version.is_some_and(|max| version > max) {
        if let Some(flaw) = node.gpu_flaw().filter(|_| repelling_version(node).is_some()) {
            return decline(&format!("{flaw}, so the op gets a version that it declines"));
        }
        return decline(&format!("it does not take version {version} of this op"));
    }
    Ok(())
}

fn decline(reason: &str) -> Result<()> {
    Err(reknit_tensor::Error(reason.to_owned()))
}

fn shared_limit(node: &Node<'_>) -> Option<&'static str> {
    let (op, input) = (&*node.op, node.operand(0));
    let is_computed = |at: usize| !node.is_stored(op.operands[at]);
    let is_branch = |at: usize| {
        let is_number = rank(node.operand(at)) <= 1 && shape::count(node.sizes(at)) == 1;
        node.operand(at).shape() == node.result().shape() || is_number && !is_computed(at)
    };
    let changes_axes = || {
        let masks = ["ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
        masks.iter().any(|mask| node.int(mask) != 0)
    };
    Some(match node.name() {
        "add_n" if op.operands.len() != 2 => "it adds only two tensors",
        "batch_matmul" | "conv_2d" | "fully_connected" if !is_computed(0) => {
            "its first operand must not be a constant"
        }
        "conv_2d" | "depthwise_conv_2d" | "fully_connected" if (0..3).all(is_computed) => {
            "its weights or its bias must be constant"
        }
        "gather" if rank(node.operand(1)) != 1 || node.int("batch_dims") != 0 => {
            "it takes only one vector of indices"
        }
        "lstm" if op.activation() != tfl::Activation::Tanh => "its activation must be `tanh`",
        "mirror_pad" | "pad" | "padv2" | "strided_slice" if rank(input) < 3 => {
            "it takes only 3 or 4 dimensions there"
        }
        "mirror_pad" if op.view::<tfl::MirrorPad>()?.mode != tfl::Mirror::Reflect => {
            "it has only the mode `REFLECT`"
        }
        "select" | "select_v2" if !is_branch(1) || !is_branch(2) => {
            "it broadcasts only branches that are constant scalars"
        }
        "softmax" if op.view::<tfl::Softmax>()?.beta != 1.0 => "its `beta` must be 1",
        "strided_slice" if changes_axes() => "it takes no mask that changes the axes",
        "strided_slice" if node.constant(3)?.to_ints()?.iter().any(|&step| step < 0) => {
            "it takes no negative stride"
        }
        "strided_slice"
            if node
                .constant(2)?
                .to_ints()?
                .iter()
                .zip(node.sizes(0))
                .any(|(&end, &size)| end > size as i64)
                && node.int("end_mask") == 0 =>
        {
            "it takes no end beyond the axis"
        }
        "transpose" if rank(input) < 2 => "it takes only 2 to 4 dimensions there",
        _ => return None,
    })
}
