//! Ops that make a tensor out of nothing but sizes and scalars.

use super::*;

ops! {
    /// A constant.
    Const = "tfl.pseudo_const"() { value: Attr } .is(Traits::CONSTANT).verify(verify::constant);
    /// A quantized constant, by its stored values.
    QConst = "tfl.pseudo_qconst"() { qtype: Type, value: Attr } .is(Traits::CONSTANT).is(Traits::STAYS_WITH_USERS);
    /// Stands for an operand that is left out.
    NoValue = "tfl.no_value"() { value: Attr = Attr::Unit } .is(Traits::CONSTANT);
    /// A constant that is stored without its zeros.
    SparseConst = "tfl.pseudo_sparse_const"() { value: Attr, s_param: Attr, compressed_data: Attr };
    /// A quantized constant that is stored without its zeros.
    SparseQConst = "tfl.pseudo_sparse_qconst"() { qtype: Type, value: Attr, s_param: Attr, compressed_data: Attr };
    /// A constant whose bytes lie outside the model's text.
    ExternalConst = "tfl.external_const"() { buffer_index: Option<i32>, external_buffer: Option<Attr> };
    /// Fills in the zeros of a sparse constant.
    Densify = "tfl.densify"(input) .builtin(124, 99).takes(&[(F32.and(Types::F16).and(ANY_I8), 1)])
        .typed("T -> T; f32 i8").demands(&[Keeps(0)]).shapes(infer::like::<0>);

    /// The sizes of a tensor.
    Shape = "tfl.shape"(input) .builtin(77, 55).typed_result(0).takes(ALL).typed("_ -> i32 i64").shapes(shapes::shape_of);
    /// The number of a tensor's dimensions.
    Rank = "tfl.rank"(input) .builtin(110, 86).takes(ALL).shapes(infer::scalar);
    /// The shape to which two shapes broadcast.
    BroadcastArgs = "tfl.broadcast_args"(s0, s1) .builtin(145, 0).takes(&[(I32.and(I64), 1)])
        .typed("i32/64 -> i32/64")
        .demands(&[Ranked(&[0, 1], 1), Same(0, 1, "BroadcastArgs op operands have same element type"), Keeps(0)])
        .shapes(shapes::broadcast_args);
    /// A tensor that holds one value everywhere.
    Fill = "tfl.fill"(dims, input) .builtin(94, 68).typed_by(1)
        .takes(&[(WIDE, 1), (BOOL.and(STRING), 2), (ANY_I8.and(ANY_I16), 3), (Types::F16, 4)])
        .typed("i32/64, T -> T; f32 f16 f8E4M3FN f8E5M2 i32 i64 i1 qi8 qi16 string")
        .demands(&[Like(1, "input and result")]).shapes(infer::listed_in::<0>);
    /// Zeros in the shape of a tensor.
    ZerosLike = "tfl.zeros_like"(input) .is(Traits::ELEMENTWISE).builtin(93, 67).takes(&[(WIDE, 1)])
        .typed("T -> T; i64 i32 f32").verify(checks::same_type);
    /// The numbers from `start` up to `limit`, in steps of `delta`.
    Range = "tfl.range"(start, limit, delta) .builtin(96, 73).takes(&[(F32.and(I32), 1), (I64, 2)])
        .typed("T -> T; i32 f32 i64")
        .demands(&[Ranked(&[0, 1, 2], 0), Holds("operands and output must have same element type", |op| (0..3).all(|at| op.are_alike(at, OUT)))])
        .shapes(shapes::range);

    /// Random numbers in `[0, 1)`.
    RandomUniform = "tfl.random_uniform"(shape) { seed: i64 = 0 => 0, seed2: i64 = 0 => 1 }
        .has_effects().builtin(148, 114).takes(&[(I32, 1)]).typed("i32 -> f32").shapes(infer::listed_in::<0>);
    /// Random numbers with mean 0 and variance 1.
    RandomStandardNormal = "tfl.random_standard_normal"(shape) { seed: i64 = 0 => 0, seed2: i64 = 0 => 1 }
        .has_effects().builtin(146, 114).takes(&[(I32, 1)]).typed("i32 -> f32").shapes(infer::listed_in::<0>);
    /// Draws classes at random, by their logits.
    Multinomial = "tfl.multinomial"(logits, num_samples) { seed: i64 = 0 => 0, seed2: i64 = 0 => 1 }
        .has_effects().builtin(149, 114).takes(FLOAT).typed("f32, i32 -> i32 i64");
}
