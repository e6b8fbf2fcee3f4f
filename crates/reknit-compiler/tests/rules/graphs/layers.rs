//! Steps with weights or windows: dense layers, products, convolutions, pools and resizes.

use reknit_ir::DYNAMIC;
use reknit_tensor::{DType, shape};

use super::{
    graph::{Value, array, listed},
    grower::{Grower, Step},
    reductions::{combiner, neutral, softmax},
};

pub(super) const STEPS: &[(Step, usize)] = &[
    (dense, 12),
    (builtin_dense, 3),
    (product, 4),
    (convolution, 20),
    (pool, 5),
    (builtin_image_op, 8),
    (builtin_product, 2),
    (annotate, 6),
];

/// Adds a bias, or multiplies by a scale, along one axis.
fn per_channel(grower: &mut Grower, x: Value, axis: usize) -> Value {
    (0..grower.between(0, 2)).fold(x, |x, _| {
        let weights = grower.weights(&[x.shape[axis]], x.dtype);
        let weights = grower.broadcast(&weights, &[axis], &x.shape);
        let name = grower.choose(&["add", "add", "multiply", "subtract"]);
        grower.hlo(name, &[&x, &weights])
    })
}

/// A `dot_general` whose first `batch` axes are those of a batch.
pub(super) fn dot(
    grower: &mut Grower,
    [a, b]: [&Value; 2],
    batch: usize,
    summed: [usize; 2],
) -> Value {
    let free = |x: &Value, summed: usize| -> Vec<usize> {
        (batch..x.rank()).filter(|&axis| axis != summed).map(|axis| x.shape[axis]).collect()
    };
    let shape = [a.shape[..batch].to_vec(), free(a, summed[0]), free(b, summed[1])].concat();
    let (batch, [left, right]) = (listed(0..batch), summed);
    let attribute = format!(
        "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{batch}], \
         rhs_batching_dimensions = [{batch}], lhs_contracting_dimensions = [{left}], \
         rhs_contracting_dimensions = [{right}]>"
    );
    grower.op("stablehlo.dot_general", &[a, b], &attribute, &shape, a.dtype)
}

fn dense(grower: &mut Grower, x: &Value) -> Option<Value> {
    let axis = if grower.one_in(4) { grower.static_axis(x)? } else { x.rank().checked_sub(1)? };
    let (depth, width) = (x.shape[axis], grower.choose(&[1, 2, 3, 4, 5, 8, 32]));
    let is_typed = x.dtype == DType::F32 || x.dtype == DType::I32 && x.is_static();
    if depth > 64 || !is_typed {
        return None;
    }
    let summed = grower.below(2);
    let weights =
        grower.filter(&if summed == 0 { [depth, width] } else { [width, depth] }, x.dtype);
    if grower.one_in(8) {
        return Some(dot(grower, [&weights, x], 0, [summed, axis]));
    }
    let y = dot(grower, [x, &weights], 0, [axis, summed]);
    Some(per_channel(grower, y, x.rank() - 1))
}

fn builtin_dense(grower: &mut Grower, x: &Value) -> Option<Value> {
    let (&depth, leading) = x.shape.split_last().filter(|_| x.dtype == DType::F32)?;
    if depth > 64 {
        return None;
    }
    let (width, keeps_dims) = (grower.between(1, 8), grower.one_in(2));
    let (weights, bias) =
        (grower.filter(&[width, depth], x.dtype), grower.weights(&[width], x.dtype));
    let shape =
        if keeps_dims { [leading, &[width]].concat() } else { vec![shape::count(leading), width] };
    if !keeps_dims && !x.is_static() && x.rank() != 2 {
        return None;
    }
    let attributes = format!(
        "{}, keep_num_dims = {keeps_dims}, weights_format = \"DEFAULT\"",
        grower.activation()
    );
    Some(grower.op("tfl.fully_connected", &[x, &weights, &bias], &attributes, &shape, x.dtype))
}

/// A product of two computed tensors, and at times the rest of an attention.
fn product(grower: &mut Grower, x: &Value) -> Option<Value> {
    let batch = x.rank().checked_sub(2).filter(|_| x.dtype == DType::F32)?;
    let (other, summed) = (grower.partner(x), batch + grower.below(2));
    let scores = dot(grower, [x, &other], batch, [summed; 2]);
    if grower.one_in(2) {
        return Some(scores);
    }
    let scaled = grower.with_number("multiply", &scores, 0.25);
    let (shares, values) = (softmax(grower, &scaled)?, grower.partner(x));
    Some(dot(grower, [&shares, &values], batch, [batch + 1, 2 * batch + 1 - summed]))
}

/// A window along one axis.
#[derive(Clone, Copy)]
struct Window {
    size: usize,
    stride: usize,
    dilation: usize,
    padding: [usize; 2],
}

impl Window {
    const NONE: Window = Window { size: 1, stride: 1, dilation: 1, padding: [0, 0] };

    fn random(grower: &mut Grower) -> Window {
        let size = grower.between(1, 3);
        let padding = match grower.below(3) {
            0 => [0, 0],
            1 => [(size - 1) / 2, size / 2],
            _ => [grower.below(size), grower.below(size)],
        };
        let (stride, dilation) = (grower.choose(&[1, 1, 2]), grower.choose(&[1, 1, 1, 1, 2]));
        Window { size, stride, dilation, padding }
    }

    /// In how many places it fits along an axis of this length.
    fn positions(self, length: usize) -> Option<usize> {
        let padded = length.checked_add(self.padding[0] + self.padding[1])?;
        let slack = padded.checked_sub((self.size - 1) * self.dilation + 1)?;
        (length != DYNAMIC).then_some(slack / self.stride + 1)
    }
}

fn each(windows: &[Window], field: fn(&Window) -> usize) -> Vec<usize> {
    windows.iter().map(field).collect()
}

fn padding(windows: &[Window]) -> String {
    let pairs = listed(windows.iter().map(|it| format!("{:?}", it.padding)));
    format!("padding = dense<[{pairs}]> : tensor<{}x2xi64>", windows.len())
}

/// In one to three dimensions, with the channels last as in JAX or first as in PyTorch.
fn convolution(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype != DType::F32 || !(3..=5).contains(&x.rank()) || x.rank() != 4 && !grower.one_in(3) {
        return None;
    }
    let (spatial, are_channels_first) = (x.rank() - 2, grower.one_in(2));
    let (channel_axis, first_spatial) = if are_channels_first { (1, 2) } else { (x.rank() - 1, 1) };
    let channels = Some(x.shape[channel_axis]).filter(|&it| it <= 16)?;
    let groups = grower.choose(&[1, 1, 1, channels, 2]);
    if !channels.is_multiple_of(groups) {
        return None;
    }
    let windows: Vec<Window> = (0..spatial).map(|_| Window::random(grower)).collect();
    let spread = if grower.one_in(6) { 2 } else { 1 };
    let mut shape = x.shape.clone();
    shape[channel_axis] = groups * grower.between(1, if groups == 1 { 5 } else { 2 });
    for (size, window) in shape[first_spatial..].iter_mut().zip(&windows) {
        *size = window.positions((*size - 1).checked_mul(spread)?.checked_add(1)?)?;
    }
    let (sizes, axes) = (each(&windows, |it| it.size), listed(0..spatial));
    let (inputs, outputs) = (channels / groups, shape[channel_axis]);
    let (filter, layout) = if are_channels_first {
        (
            [&[outputs, inputs], &sizes[..]].concat(),
            format!("[b, f, {axes}]x[o, i, {axes}]->[b, f, {axes}]"),
        )
    } else {
        (
            [&sizes[..], &[inputs, outputs]].concat(),
            format!("[b, {axes}, f]x[{axes}, i, o]->[b, {axes}, f]"),
        )
    };
    let filter = grower.filter(&filter, x.dtype);
    let attributes = [
        format!("dimension_numbers = #stablehlo.conv<{layout}>"),
        format!("feature_group_count = {groups} : i64, batch_group_count = 1 : i64"),
        array("window_strides", &each(&windows, |it| it.stride)),
        array("rhs_dilation", &each(&windows, |it| it.dilation)),
        array("lhs_dilation", &vec![spread; spatial]),
        padding(&windows),
    ];
    let y = grower.op("stablehlo.convolution", &[x, &filter], &listed(attributes), &shape, x.dtype);
    Some(per_channel(grower, y, channel_axis))
}

fn pool(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype != DType::F32 || !(3..=5).contains(&x.rank()) {
        return None;
    }
    let (mut windows, mut shape) = (vec![Window::NONE; x.rank()], x.shape.clone());
    let first = grower.between(1, 2);
    for axis in first..first + x.rank() - 2 {
        windows[axis] = Window::random(grower);
        shape[axis] = windows[axis].positions(shape[axis])?;
        // A window that holds only padding would give infinity.
        if windows[axis].dilation > 1 && windows[axis].padding != [0, 0] {
            return None;
        }
    }
    let (function, sizes) =
        (grower.choose(&["add", "maximum", "maximum", "minimum"]), each(&windows, |it| it.size));
    let attributes = [
        array("window_dimensions", &sizes),
        array("window_strides", &each(&windows, |it| it.stride)),
        array("window_dilations", &each(&windows, |it| it.dilation)),
        padding(&windows),
    ];
    let (start, result) = (neutral(grower, function, x.dtype), grower.new_value(&shape, x.dtype));
    let rest = format!("({}) {{{}}}", combiner(grower, function, x.dtype), listed(attributes));
    let y = grower
        .op_with_results("stablehlo.reduce_window", &[x, &start], &rest, vec![result])
        .pop()?;
    if function == "add" && !grower.one_in(3) {
        return Some(grower.with_number("divide", &y, shape::count(&sizes) as f64));
    }
    Some(y)
}

/// A builtin convolution, pool or resize.
fn builtin_image_op(grower: &mut Grower, x: &Value) -> Option<Value> {
    let &[batch, height, width, channels] = &x.shape[..] else { return None };
    if x.dtype != DType::F32 || [height, width].contains(&DYNAMIC) || channels > 16 {
        return None;
    }
    if grower.one_in(4) {
        let [height, width] = [(); 2].map(|()| grower.between(1, 7));
        let size = grower.integers(&[height as i64, width as i64], &[2]);
        let name = grower.choose(&["tfl.resize_bilinear", "tfl.resize_nearest_neighbor"]);
        let (aligns, centres) = grower.choose(&[(false, false), (true, false), (false, true)]);
        let attributes = format!("align_corners = {aligns}, half_pixel_centers = {centres}");
        return Some(grower.op(
            name,
            &[x, &size],
            &attributes,
            &[batch, height, width, channels],
            x.dtype,
        ));
    }
    let is_same = grower.one_in(2);
    let [down, across] =
        [(); 2].map(|()| Window { dilation: 1, padding: [0, 0], ..Window::random(grower) });
    let positions = |window: Window, length: usize| {
        if is_same { Some(length.div_ceil(window.stride)) } else { window.positions(length) }
    };
    let mut shape = [batch, positions(down, height)?, positions(across, width)?, channels];
    let common = format!(
        "padding = \"{}\", stride_h = {} : i32, stride_w = {} : i32, {}",
        if is_same { "SAME" } else { "VALID" },
        down.stride,
        across.stride,
        grower.activation(),
    );
    if grower.one_in(2) {
        let name = grower.choose(&["tfl.max_pool_2d", "tfl.average_pool_2d"]);
        let attributes = format!(
            "{common}, filter_height = {} : i32, filter_width = {} : i32",
            down.size, across.size
        );
        return Some(grower.op(name, &[x], &attributes, &shape, x.dtype));
    }
    let mut attributes =
        format!("{common}, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32");
    let (name, filter) = if grower.one_in(2) {
        shape[3] = grower.between(1, 5);
        ("tfl.conv_2d", [shape[3], down.size, across.size, channels])
    } else {
        let multiplier = grower.between(1, 2);
        shape[3] *= multiplier;
        attributes += &format!(", depth_multiplier = {multiplier} : i32");
        ("tfl.depthwise_conv_2d", [1, down.size, across.size, shape[3]])
    };
    let (filter, bias) = (grower.filter(&filter, x.dtype), grower.weights(&shape[3..], x.dtype));
    Some(grower.op(name, &[x, &filter, &bias], &attributes, &shape, x.dtype))
}

/// A product with weights or a computed tensor, whose batch may broadcast.
fn builtin_product(grower: &mut Grower, x: &Value) -> Option<Value> {
    let batch = x.rank().checked_sub(2).filter(|_| x.dtype == DType::F32)?;
    let (adj_x, adj_y, width) = (grower.one_in(3), grower.one_in(3), grower.between(1, 5));
    let turned = |[a, b]: [usize; 2], is_turned| if is_turned { [b, a] } else { [a, b] };
    let [rows, depth] = turned([x.shape[batch], x.shape[batch + 1]], adj_x);
    if depth > 64 {
        return None;
    }
    let repeated = |&size: &usize| if size == DYNAMIC || grower.one_in(3) { 1 } else { size };
    let mut sizes: Vec<usize> = x.shape[..batch].iter().map(repeated).collect();
    sizes.drain(..grower.between(0, batch));
    sizes.extend(turned([depth, width], adj_y));
    let other = if grower.one_in(2) {
        grower.filter(&sizes, x.dtype)
    } else {
        grower.partner(&Value { shape: sizes, ..x.clone() })
    };
    let shape = [&x.shape[..batch], &[rows, width]].concat();
    let attributes = format!("adj_x = {adj_x}, adj_y = {adj_y}");
    Some(grower.op("tfl.batch_matmul", &[x, &other], &attributes, &shape, x.dtype))
}

/// A few steps as quantization-aware training leaves them, which then fuse into integer ops.
fn annotate(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype != DType::F32 || grower.annotates {
        return None;
    }
    grower.annotates = true;
    let mut y = grower.annotated(x);
    for _ in 0..grower.between(1, 3) {
        let real = grower.step(&y);
        y = grower.annotated(&real);
    }
    grower.annotates = false;
    Some(y)
}
