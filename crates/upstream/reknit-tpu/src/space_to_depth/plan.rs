//! Finds all that a function does with some images, and works out the same on blocks.

use reknit_ir::{Body, OpId, Value, tf};
use reknit_rewrite::Editor;
use reknit_tensor::WindowAxis;

/// With a larger batch or more channels, a TPU has little padding to save.
const MAX_BATCH_AND_CHANNELS: usize = 8;
/// TensorFlow's own limit, which keeps the sums here from overflowing.
const MAX_SIZE: usize = i32::MAX as usize;

/// The zeros before and after the rows, and the columns.
pub(super) type Padding = [[usize; 2]; 2];

pub(super) struct Plan {
    pub(super) images: Value,
    pub(super) block: usize,
    /// That of the images as blocks.
    pub(super) shape: [usize; 4],
    pub(super) casts: Vec<OpId>,
    pub(super) pads: Vec<OpId>,
    /// In the order of the text.
    pub(super) sites: Vec<Site>,
}

/// A convolution of the images, or the gradient of its filter.
pub(super) struct Site {
    pub(super) op: OpId,
    pub(super) filter: [usize; 4],
    /// What makes the filter start and end at the edges of blocks.
    pub(super) filter_padding: Padding,
    /// In blocks.
    pub(super) padding: Padding,
}

/// The ops that get the images, directly or through casts and pads.
#[derive(Default)]
struct Users {
    casts: Vec<OpId>,
    pads: Vec<OpId>,
    /// With the padding on the way to each.
    windows: Vec<(OpId, Padding)>,
    others: Vec<OpId>,
}

impl Plan {
    /// The first strided convolution of `images`, and a plan or the reason why there is none.
    pub(super) fn of(editor: &Editor<'_>, images: Value) -> Option<(OpId, Result<Plan, String>)> {
        let (body, users) = (editor.body(), Users::of(editor, images));
        let strided = |&(op, _): &(OpId, Padding)| {
            let stride = body[op].view::<tf::Conv2d>()?.strides.0.into_iter().max()?;
            (stride > 1).then_some((op, stride as usize))
        };
        let (convolution, block) = users.windows.iter().find_map(strided)?;
        Some((convolution, plan(body, images, block, users)))
    }
}

impl Users {
    fn of(editor: &Editor<'_>, images: Value) -> Users {
        let (body, mut users) = (editor.body(), Users::default());
        let mut pending = vec![(images, Padding::default())];
        while let Some((value, padding)) = pending.pop() {
            for (id, at) in editor.operand_uses(value) {
                let op = &body[id];
                if at == 0 && [tf::Conv2d::KIND, tf::Conv2dBackpropFilter::KIND].contains(&op.kind)
                {
                    users.windows.push((id, padding));
                } else if op.kind == tf::Cast::KIND {
                    users.casts.push(id);
                    pending.push((op.results[0], padding));
                } else if let Some(more) = spatial_padding(editor, id).filter(|_| at == 0) {
                    users.pads.push(id);
                    pending.push((
                        op.results[0],
                        [0, 1].map(|axis| [0, 1].map(|it| padding[axis][it] + more[axis][it])),
                    ));
                } else {
                    users.others.push(id);
                }
            }
        }
        let order = body.walk(Body::ENTRY);
        users.windows.sort_by_cached_key(|window| order.iter().position(|&it| it == window.0));
        users
    }
}

fn spatial_padding(editor: &Editor<'_>, op: OpId) -> Option<Padding> {
    let pad: tf::Pad = editor.body()[op].view()?;
    let edges = editor.constant(pad.padding)?.to_ints()?;
    let edges = edges.into_iter().map(|it| usize::try_from(it).ok().filter(|&it| it <= MAX_SIZE));
    match edges.collect::<Option<Vec<_>>>()?[..] {
        [0, 0, top, bottom, left, right, 0, 0] => Some([[top, bottom], [left, right]]),
        _ => None,
    }
}

fn four_sizes(body: &Body, value: Value) -> Option<[usize; 4]> {
    let sizes: [usize; 4] = body[value].static_shape()?.try_into().ok()?;
    sizes.iter().all(|it| (1..=MAX_SIZE).contains(it)).then_some(sizes)
}

fn plan(body: &Body, images: Value, block: usize, users: Users) -> Result<Plan, String> {
    let Users { casts, pads, windows, others } = users;
    if let Some(&other) = others.first() {
        return Err(format!("a `{}` needs the images as they are", body[other].kind));
    }
    let shape @ [batch, height, width, channels] =
        four_sizes(body, images).ok_or("the shape of the images is not known")?;
    let site = |(op, padding)| site(body, op, shape, padding, block);
    let sites = windows.into_iter().map(site).collect::<Result<_, _>>()?;
    if batch.max(channels) > MAX_BATCH_AND_CHANNELS {
        return Err(format!("the batch or the channels are more than {MAX_BATCH_AND_CHANNELS}"));
    }
    if !height.is_multiple_of(block) || !width.is_multiple_of(block) {
        return Err(format!("the images do not divide into blocks of {block}"));
    }
    let shape = [batch, height / block, width / block, channels.saturating_mul(block * block)];
    Ok(Plan { images, block, shape, casts, pads, sites })
}

fn site(
    body: &Body,
    id: OpId,
    images: [usize; 4],
    given: Padding,
    block: usize,
) -> Result<Site, String> {
    let op = &body[id];
    let filter = if op.kind == tf::Conv2d::KIND { op.operands[1] } else { op.results[0] };
    let filter = four_sizes(body, filter).ok_or("the shape of the filter is not known")?;
    let mut padded = images;
    (0..2).for_each(|axis| padded[axis + 1] += given[axis][0] + given[axis][1]);
    let window = tf::Window::of(op, &padded, Some(&filter)).map_err(|it| it.0)?;
    if !window.is_channels_last() || filter[2] != images[3] {
        return Err("the channels are not last, or are in groups".to_owned());
    }
    if window.axes.iter().any(|it| it.stride != block || it.dilation != 1) {
        return Err("the strides differ, or the filter is dilated".to_owned());
    }
    let along = |axis: usize| on_blocks(&window.axes[axis], images[axis + 1], given[axis]);
    let (Some(rows), Some(columns)) = (along(0), along(1)) else {
        return Err("the filter is larger than the images".to_owned());
    };
    Ok(Site { op: id, filter, filter_padding: [rows.0, columns.0], padding: [rows.1, columns.1] })
}

/// The padding of the filter, and that of the blocks, for `size` pixels that are `given` zeros.
fn on_blocks(
    window: &WindowAxis,
    size: usize,
    given: [usize; 2],
) -> Option<([usize; 2], [usize; 2])> {
    let (block, low) = (window.stride, given[0] + window.padding.low as usize);
    let positions = window.positions(size + given[0] + given[1]).filter(|&it| it > 0)?;
    let shift = low.next_multiple_of(block) - low;
    let (before, span) = (low.div_ceil(block), (shift + window.size).div_ceil(block));
    let after = (positions - 1 + span).saturating_sub(before + size / block);
    Some(([shift, span * block - shift - window.size], [before, after]))
}
