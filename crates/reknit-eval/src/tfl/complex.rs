//! Complex numbers. Each is held as the bits of its two floats, which is enough to move it.

use std::f64::consts::TAU;

use reknit_ir::{Body, Traits, Type, tf};

use super::{
    layout::{bitcast, stack, unstack},
    *,
};

pub(crate) const STORAGE: DType = DType::U64;

kernels! {
    Real => |op, call| Ok(parts(&call[op.input])?.swap_remove(0)),
    Imag => |op, call| Ok(parts(&call[op.input])?.swap_remove(1)),
    ComplexAbs => |op, call| {
        let (input, squares) = (&call[op.input], unpack(&call[op.input])?.cast(DType::F64).unary(UnaryFn::Square)?);
        let sum = squares.reduce(BinaryFn::Add, &scalar(&squares, 0.0), &[input.rank()])?;
        Ok(sum.unary(UnaryFn::Sqrt)?.cast(DType::F32))
    },
    Rfft2d => |op, call| rfft2d(&call[op.input], &sizes(call, op.fft_length)?),
}

pub(crate) fn is_complex(ty: &Type) -> bool {
    ty.complex_part() == Some(DType::F32)
}

/// Refuses an op that would take the bits of a complex number for an integer.
pub(crate) fn check(call: &Call<'_>) -> Result<()> {
    #[rustfmt::skip]
    const ARRANGING: &[OpKind] = &[
        Bitcast::KIND, Concatenation::KIND, ExpandDims::KIND, Pack::KIND, Pad::KIND, Rank::KIND,
        Shape::KIND, Squeeze::KIND, Tile::KIND,
    ];
    let (kind, mut values) = (call.op.kind, call.op.operands.iter().chain(&call.op.results));
    ensure!(
        !values.any(|&it| is_complex(&call.body[it]))
            || kind.is(Traits::MOVES)
            || ARRANGING.contains(&kind)
            || [tf::ConcatV2::KIND, tf::Identity::KIND, tf::Rfft::KIND].contains(&kind)
            || KERNELS.iter().any(|it| it.0 == kind),
        "there is no kernel for it on complex numbers"
    );
    Ok(())
}

/// From pairs of floats along the last axis.
pub(crate) fn pack(pairs: &Tensor) -> Result<Tensor> {
    bitcast(&pairs.cast(DType::F32), STORAGE)
}

pub(crate) fn unpack(numbers: &Tensor) -> Result<Tensor> {
    ensure!(numbers.dtype() == STORAGE, "expected complex numbers");
    bitcast(numbers, DType::F32)
}

/// Applies `f` to the tensors of those `values` that are complex.
pub(crate) fn convert(
    body: &Body,
    values: &[Value],
    mut tensors: Vec<Tensor>,
    f: fn(&Tensor) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    for (tensor, _) in tensors.iter_mut().zip(values).filter(|(_, it)| is_complex(&body[**it])) {
        *tensor = f(tensor)?;
    }
    Ok(tensors)
}

fn parts(numbers: &Tensor) -> Result<Vec<Tensor>> {
    unstack(&unpack(numbers)?, numbers.rank())
}

/// The transform as two products with matrices. The input is cut or padded to the lengths.
pub(crate) fn rfft2d(input: &Tensor, lengths: &[usize]) -> Result<Tensor> {
    let (&[.., rows, columns], &[height, width]) = (input.shape(), lengths) else {
        return Err(fault("it needs matrices, and two lengths"));
    };
    // The cosines and the sines of `[frequency, place]`.
    let waves = |frequencies: usize, places: usize, length: usize| {
        [libm::cos, libm::sin].map(|wave| {
            let at = |index: usize| match (index / places, index % places) {
                (_, place) if place >= length => 0.0,
                (frequency, place) => {
                    wave(-TAU * (frequency * place % length) as f64 / length as f64)
                }
            };
            let values = (0..frequencies * places).map(at).collect();
            Tensor::from_floats(DType::F64, &[frequencies, places], values)
        })
    };
    let mut swap: Dims = (0..input.rank()).collect();
    swap.swap(input.rank() - 2, input.rank() - 1);
    let along = |input: &Tensor, wave: &Tensor| dense(input, wave)?.transpose(&swap);

    let ([cos, sin], input) = (waves(width / 2 + 1, columns, width), input.cast(DType::F64));
    let (real, imaginary) = (along(&input, &cos)?, along(&input, &sin)?);
    let [cos, sin] = waves(height, rows, height);
    let parts = [
        along(&real, &cos)?.binary(BinaryFn::Sub, &along(&imaginary, &sin)?)?,
        along(&real, &sin)?.binary(BinaryFn::Add, &along(&imaginary, &cos)?)?,
    ];
    pack(&stack(&parts, input.rank())?)
}
