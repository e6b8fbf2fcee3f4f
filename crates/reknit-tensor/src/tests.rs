use crate::*;

fn floats(shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_floats(DType::F32, shape, values.to_vec())
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_ints(DType::F32, shape, (0..shape::count(shape) as i128).collect())
}

#[test]
fn transpose_moves_every_element_across_tile_edges() {
    let shape = [3, 37, 2, 41];
    for permutation in [[3, 2, 1, 0], [0, 3, 1, 2], [1, 0, 2, 3], [2, 0, 3, 1]] {
        let transposed = counting(&shape).transpose(&permutation).unwrap();
        let strides = shape::pick(&shape::strides(&shape), &permutation);
        let mut expected = Vec::new();
        shape::for_each_index(transposed.shape(), |index| {
            expected.push(index.iter().zip(&strides).map(|(i, s)| (i * s) as f64).sum::<f64>());
        });
        assert_eq!(transposed.to_floats(), expected);
    }
}

#[test]
fn binary_broadcasts_both_ways_and_keeps_splats() {
    let sum = counting(&[2, 1]).binary(BinaryFn::Add, &floats(&[3], &[10., 20., 30.])).unwrap();
    assert_eq!(sum, floats(&[2, 3], &[10., 20., 30., 11., 21., 31.]));
    let huge = Tensor::splat(DType::F32, &[1 << 40], 3.0);
    assert_eq!(huge.binary(BinaryFn::Mul, &huge).unwrap().splat_value(), Some(9.0));
    assert!(counting(&[2]).binary(BinaryFn::Add, &counting(&[3])).is_err());
}

#[test]
fn integers_wrap_and_truncate() {
    let ints = |values: &[i128]| Tensor::from_ints(DType::I8, &[2], values.to_vec());
    assert_eq!(ints(&[127, -7]).binary(BinaryFn::Add, &ints(&[1, 1])), Ok(ints(&[-128, -6])));
    assert_eq!(ints(&[7, -7]).binary(BinaryFn::Div, &ints(&[0, 2])), Ok(ints(&[-1, -3])));
    assert_eq!(floats(&[2], &[-1.9, 0.5]).cast(DType::I8), ints(&[-1, 0]));
    assert_eq!(floats(&[2], &[0.5, 0.0]).cast(DType::Bool).to_ints(), [1, 0]);
}

#[test]
fn slice_reverse_and_pad() {
    let row = counting(&[5]);
    assert_eq!(row.slice(&[1], &[2], &[3]).unwrap().to_floats(), [1., 4.]);
    assert!(row.slice(&[2], &[2], &[3]).is_err());
    assert_eq!(counting(&[2, 2]).reverse(&[1]).unwrap().to_floats(), [1., 0., 3., 2.]);
    let edge = Edge { low: -1, high: 1, interior: 1 };
    let padded = counting(&[3]).pad(&floats(&[], &[9.]), &[edge]).unwrap();
    assert_eq!(padded.to_floats(), [9., 1., 9., 2., 9.]);
}

#[test]
fn gather_clamps_its_indices() {
    let dims = GatherDims {
        offset_dims: dims![1],
        collapsed_slice_dims: dims![0],
        start_index_map: dims![0],
        index_vector_dim: 1,
        ..GatherDims::default()
    };
    let indices = Tensor::from_ints(DType::I32, &[3], vec![-4, 1, 9]);
    let rows = counting(&[3, 2]).gather(&indices, &dims, &[1, 2]).unwrap();
    assert_eq!(rows, floats(&[3, 2], &[0., 1., 2., 3., 4., 5.]));
}

#[test]
fn grouped_convolution_keeps_groups_apart() {
    let kernel = floats(&[2, 2, 1], &[1., 1., 10., 100.]);
    let window = WindowAxis { size: 2, ..WindowAxis::UNIT };
    let result = counting(&[1, 3, 2])
        .convolve(&kernel, &ConvDims::channels_last(&[0, 1, 2]), &[window])
        .unwrap();
    assert_eq!(result, floats(&[1, 2, 2], &[2., 310., 6., 530.]));
}

#[test]
fn quantize_rounds_away_from_zero_and_saturates() {
    let affine = Affine {
        storage: DType::I8,
        range: (-127, 127),
        axis: Some(0),
        scales: floats(&[2], &[1.0, 0.5]),
        zero_points: floats(&[2], &[0.0, 1.0]),
    };
    let stored = affine.quantize(&floats(&[2, 2], &[-2.5, -300., 0.25, 1.0])).unwrap();
    assert_eq!(stored.to_ints(), [-3, -127, 2, 3]);
    assert_eq!(affine.dequantize(&stored).unwrap().to_floats(), [-3., -127., 0.5, 1.0]);
}

#[test]
fn an_operand_follows_a_reshape_only_by_whole_groups() {
    let follow = |operand: &[usize]| shape::reshape_operand(operand, &[1, 5, 2, 3], &[5, 6]);
    assert_eq!(follow(&[2, 3]), Some(dims![1, 6]));
    assert_eq!(follow(&[5, 1, 1]), Some(dims![5, 1]));
    assert_eq!(follow(&[3]), None);
}

#[test]
fn dot_reads_every_layout() {
    let small = |shape: &[usize]| {
        let values = (0..shape::count(shape) as i128).map(|it| it * 7 % 11 - 5).collect();
        Tensor::from_ints(DType::I32, shape, values)
    };
    // Large enough to be cut into tasks.
    let (a, b) = (small(&[2, 150, 240]), small(&[2, 240, 240]));
    for (a_order, b_order) in
        [([0, 1, 2], [0, 2, 1]), ([0, 2, 1], [0, 1, 2]), ([2, 1, 0], [1, 0, 2])]
    {
        let [a_at, b_at] = [a_order, b_order].map(|order| shape::invert(&order));
        let dims = DotDims {
            lhs_batch: dims![a_at[0]],
            rhs_batch: dims![b_at[0]],
            lhs_contracting: dims![a_at[2]],
            rhs_contracting: dims![b_at[1]],
        };
        let [x, y] = [a.transpose(&a_order).unwrap(), b.transpose(&b_order).unwrap()];
        let product = x.cast(DType::F32).dot(&y.cast(DType::F32), &dims).unwrap().to_ints();
        let (a, b) = (a.to_ints(), b.to_ints());
        for at in (0..product.len()).step_by(997) {
            let (row, batch) = (at / 240, at / (150 * 240));
            let terms = (0..240).map(|i| a[row * 240 + i] * b[(batch * 240 + i) * 240 + at % 240]);
            assert_eq!(product[at], terms.sum::<i128>());
        }
    }
}

#[test]
fn a_small_product_survives_cancellation_and_infinity() {
    let dims =
        DotDims { lhs_contracting: dims![0], rhs_contracting: dims![0], ..DotDims::default() };
    let sum = |terms: [f64; 3]| {
        floats(&[3], &terms).dot(&floats(&[3], &[1.0]), &dims).unwrap().splat_value()
    };
    assert_eq!(sum([3e20, 0.5, -3e20]), Some(0.5));
    assert_eq!(sum([1.0, f64::INFINITY, 1.0]), Some(f64::INFINITY));
}

#[test]
fn vectorized_functions_are_the_library_s_to_the_last_bit_but_one() {
    use UnaryFn::*;
    let special = [f64::NEG_INFINITY, f64::INFINITY, f64::NAN, 0.0, -0.0];
    let evenly = (-4000..4000).map(|at| f64::from(at) * 0.0271);
    let of_every_size = (-1000..850).map(|at| (-1.11f64).powi(at));
    let values: Vec<f64> = evenly.chain(of_every_size).chain(special).collect();
    let x = Tensor::from_floats(DType::F32, &[values.len()], values);
    for f in [Exp, Logistic, Tanh, Erf, Erfc, Gelu, GeluTanh] {
        let expected = x.cast(DType::F64).unary(f).unwrap().to_floats();
        for (actual, expected) in x.unary(f).unwrap().to_floats().into_iter().zip(expected) {
            let (a, b) = (actual as f32, expected as f32);
            assert!(
                a.to_bits().abs_diff(b.to_bits()) <= 1 || a.is_nan() && b.is_nan(),
                "{f:?} {a} {b}"
            );
        }
    }
}

#[test]
fn a_transpose_is_right_at_the_edges_of_tiles() {
    for [batch, rows, columns] in [[2, 3, 5], [3, 41, 17], [1, 259, 263]] {
        let count = (batch * rows * columns) as i128;
        let x = Tensor::from_ints(DType::I32, &[batch, rows, columns], (0..count).collect());
        for order in [[0, 2, 1], [2, 0, 1], [2, 1, 0]] {
            let (y, strides) =
                (x.transpose(&order).unwrap(), shape::pick(&shape::strides(x.shape()), &order));
            let mut values = y.to_ints().into_iter();
            shape::for_each_index(y.shape(), |index| {
                let source: usize = index.iter().zip(&strides).map(|(at, by)| at * by).sum();
                assert_eq!(values.next(), Some(source as i128));
            });
        }
    }
}

#[test]
fn the_errors_of_a_filter_cancel_within_each_window() {
    let filter = Tensor::from_floats(
        DType::F32,
        &[1, 2, 2, 2],
        vec![0.4, 1.0, 0.45, -2.4, 0.3, -0.3, 127.0, 0.1],
    );
    let stored = filter.rounded_as_filter(&Tensor::splat(DType::F32, &[1], 1.0), 0).unwrap();
    assert_eq!(stored.to_ints(), [0, 1, 1, -3, 0, 0, 127, 0]);
}

#[test]
fn a_part_of_misaligned_bytes_is_read_in_any_direction() {
    let padded = [&[0][..], counting(&[4, 3]).stored_bytes()].concat();
    let bytes = bytes::Bytes::from(padded).slice(1..);
    let table = Tensor::from_bytes(DType::F32, &[4, 3], bytes).unwrap();
    assert_eq!(table.slice(&[1, 1], &[2, 2], &[2, 1]).unwrap().to_ints(), [4, 5, 10, 11]);
    assert_eq!(table.slice(&[2, 0], &[2, 2], &[-1, 2]).unwrap().to_ints(), [6, 8, 3, 5]);
}
