//! The verifiers of ops with weights.

use reknit_tensor::shape::count;

use super::*;

pub(crate) const PROJECTION: Demand = Holds(
    "either projection weight must be specified or both projection weight and projection bias must not be specified",
    |op| is_given(op, 16) || !is_given(op, 17),
);
pub(crate) const PEEPHOLES: Demand =
    Holds("the optional peephole weights should all be specified or none", |op| {
        is_given(op, 10) == is_given(op, 11) && (is_given(op, 10) || !is_given(op, 9))
    });
pub(crate) const INPUT_GATE: Demand =
    Holds("the cifg inputs should all be specified or none", |op| {
        [5, 12].into_iter().all(|at| is_given(op, at) == is_given(op, 1))
    });
pub(crate) const SIZE_PAIR: Demand =
    Holds("operand 1's dimension 0 is dynamic or equals 2", |op| agree(op.size(1, 0), Some(2)));
pub(crate) const BOXES: Demand =
    Holds("boxes should have dim[1] == 4", |op| op.size(0, 1) == Some(4));
pub(crate) const MATRICES: Demand =
    Runs("lhs and rhs of this op must have rank between [2, 5]", |op| {
        [0, 1].into_iter().filter_map(|at| op.rank(at)).all(|rank| rank <= 5)
    });
pub(crate) const PRODUCT: Demand =
    Runs("x and output must have same element type or they are int8 and int32", |op| {
        op.are_alike(0, OUT) || tag(op.ty(0)) == "i8" && tag(op.ty(OUT)) == "i32"
    });

fn is_given(op: &Checked<'_>, at: usize) -> bool {
    *op.ty(at) != Type::None
}

pub(crate) fn fully_connected(op: &Checked<'_>) -> Result<()> {
    let (input, filter, output) = (op.ty(0), op.ty(1), op.result());
    ensure!(op.rank(1).is_none_or(|rank| rank == 2), "expect 2d filter, got '{filter}'");
    let (Some(inputs), Some(&[units @ (1..), depth @ (1..)])) =
        (input.static_shape().map(count), filter.static_shape())
    else {
        return Ok(());
    };
    ensure!(
        inputs % depth == 0,
        "expect 'input' num_elements % {depth} == 0, got input type '{input}'"
    );
    let Some(outputs) = output.static_shape().map(count) else { return Ok(()) };
    ensure!(outputs % units == 0, "expect 'output' num_elements % {units} == 0, got '{output}'");
    ensure!(
        inputs / depth == outputs / units,
        "num_input_elements / z_in != num_output_elements / z_out"
    );
    Ok(())
}

pub(crate) fn batch_matmul(op: &Checked<'_>) -> Result<()> {
    let BatchMatmul { adj_x, adj_y, .. } = op.view()?;
    let (Some(x), Some(y)) = (op.ty(0).shape(), op.ty(1).shape()) else { return Ok(()) };
    let batch = broadcast_sizes(&x[..x.len() - 2], &y[..y.len() - 2]).ok_or_else(|| {
        let (x, y) = (op.ty(0), op.ty(1));
        fault(format!(
            "found incompatible broadcast batch dimensions for lhs shape '{x}' and rhs shape '{y}'"
        ))
    })?;
    let (Some(rank), wanted) = (op.rank(OUT), batch.len() + 2) else { return Ok(()) };
    ensure!(rank == wanted, "found invalid output rank, expected {wanted} but got {rank}");
    for (name, wanted, size) in [
        ("row", op.size(0, x.len() - 2 + usize::from(adj_x)), op.size(OUT, rank - 2)),
        ("col", op.size(1, y.len() - 1 - usize::from(adj_y)), op.size(OUT, rank - 1)),
    ] {
        let Some((wanted, size)) = wanted.zip(size) else { continue };
        ensure!(
            size == wanted,
            "found invalid output dimension on {name}, expected {wanted} but got {size}"
        );
    }
    Ok(())
}

pub(crate) fn transpose_conv(op: &Checked<'_>) -> Result<()> {
    at_least(op, "stride_h", 1)?;
    at_least(op, "stride_w", 1)?;
    let output = op.result();
    if let Some((wanted, rank)) = op.size(0, 0).zip(op.rank(OUT)) {
        ensure!(rank == wanted, "expect output type has rank = {wanted}, got output type {output}");
    }
    let Some(sizes) = op.ints(0) else { return Ok(()) };
    let sizes: Dims = sizes.into_iter().map(|it| it.try_into().unwrap_or(DYNAMIC)).collect();
    let wanted = output.with_shape(&sizes);
    ensure!(are_compatible(output, &wanted), "expect output type {wanted}, got {output}");
    Ok(())
}

pub(crate) const CONV_3D: &[Demand] = &[
    Ranked(&[0, 1], 5),
    Holds("dim 4 of operand 0 equals to dim 3 of operand 1", |op| {
        agree(op.size(0, 4), op.size(1, 3))
    }),
    Keeps(0),
    Like(2, "bias and output"),
    Holds(BIAS, |op| agree(op.ty(2).static_shape().map(count), op.size(1, 4))),
];

pub(crate) const CONV_3D_TRANSPOSE: &[Demand] = &[
    Ranked(&[0], 1),
    Ranked(&[1, 2], 5),
    Holds("operand 0 has num of elements equals to  5", |op| agree(op.size(0, 0), Some(5))),
    Holds("dim 4 of operand 2 equals to dim 4 of operand 1", |op| {
        agree(op.size(2, 4), op.size(1, 4))
    }),
    Keeps(2),
    Like(3, "bias and output"),
    // LiteRT's kernel wants one for each output, along axis 3, so this is no demand of `build`.
    Runs(BIAS, |op| agree(op.ty(3).static_shape().map(count), op.size(1, 4))),
];

const BIAS: &str = "bias must has num of elements equals to 4th dim of filter";

pub(crate) fn lstm(op: &Checked<'_>) -> Result<()> {
    let [Some(input), Some(weights), Some(recurrent)] =
        [0, 4, 8].map(|at| op.ty(at).static_shape())
    else {
        return Ok(());
    };
    let cells = weights.first().copied().unwrap_or(0);
    ensure!(
        weights.len() == 2
            && recurrent.len() == 2
            && input.last() == weights.last()
            && recurrent[0] == cells,
        "inputs don't match with the dimensions."
    );
    ensure!(
        (20..24).filter_map(|at| op.ty(at).static_shape()).all(|shape| shape == [cells]),
        "coefficient inputs have more than 2 dimensions or don't match the dimension with input operand `input_to_output_weights`."
    );
    Ok(())
}
