//! Ops that read or write elements at indices that are themselves tensors.

use super::*;

ops! {
    /// Takes the slices along one axis at the given indices.
    Gather = "tfl.gather"(params, indices) { axis: i32 => 0, batch_dims: i32 = 0 => 1 }
        .is(Traits::MOVES).builtin(36, 23).takes(&[(WIDE.and(ANY_U8).and(STRING), 1), (ANY_I8, 2), (BOOL, 3), (ANY_I16, 4)])
        .typed("T, i16 i32 i64 -> T; f32 f8E4M3FN f8E5M2 i1 i4 i8 i16 i32 i64 string ui8 qi8 qui8 qi16")
        .demands(&[Reaches(0, 1), Like(0, "params and output")]).verify(checks::gather).shapes(shapes::gather);
    /// Takes slices of the leading axes at the index vectors in the last axis of `indices`.
    GatherNd = "tfl.gather_nd"(params, indices) .is(Traits::MOVES)
        .builtin(107, 83).takes(&[(WIDE.and(ANY_U8).and(ANY_I8), 1), (STRING, 2), (ANY_I16, 3), (BOOL, 5)])
        .typed("T, i16 i32 i64 -> T; f32 f8E4M3FN f8E5M2 i1 i8 i16 i64 i32 ui8 qi8 string")
        .demands(&[Like(0, "params and output")]).shapes(shapes::gather_nd);
    /// Takes the rows of a table at the given indices.
    EmbeddingLookup = "tfl.embedding_lookup"(lookup, value) .builtin(7, 0).typed_by(1)
        .takes(&[(F32.and(QI8), 1), (Types::I4, 4)])
        .typed("i32, f32 i8 ui8 qi8 qui8 qi4 qi2 -> f32 i8 ui8").demands(&[Ranked(&[0], 1), MinRank(1, 2)])
        .shapes(shapes::embedding_lookup);
    /// Combines the rows of a table at sparse indices, with weights.
    EmbeddingLookupSparse = "tfl.embedding_lookup_sparse"(ids, indices, dense_shape, weights, value) { combiner: Combiner => 0 }
        .builtin(33, 20).typed_by(4).takes(FLOAT);
    /// Takes the rows of a table by their sorted keys; also tells which were found.
    HashtableLookup = "tfl.hashtable_lookup"(lookup, keys, values) .results(2).builtin(10, 0).typed_by(2)
        .takes(&[(ANY.and(STRING), 1)]);
    /// Adds slices into zeros, at the index vectors in the last axis of `indices`.
    ScatterNd = "tfl.scatter_nd"(indices, updates, shape) .builtin(122, 97).typed_by(1)
        .takes(&[(WIDE.and(BOOL).and(Types::U8).and(Types::I8), 1)])
        .typed("i32, T, 1D _ -> T; f32 i8 i64 i32 ui8 i1")
        .demands(&[MinRank(0, 1), MinRank(1, 1), Like(1, "updates and output")]).verify(checks::scatter_nd)
        .shapes(infer::listed_in::<2>);
    /// Puts values at indices, and a default everywhere else.
    SparseToDense = "tfl.sparse_to_dense"(sparse_indices, output_shape, sparse_values, default_value)
        .builtin(68, 50).typed_by(2)
        .hints(VALIDATES).max_rank(4).takes(&[(F32.and(I32), 1), (I64, 2), (ANY_I8.and(ANY_U8), 3)])
        .typed("i32/64, i32/64, T -> T; i32 i64 i8 qi8 ui8 qui8 quint8 f32")
        .demands(&[Like(2, "sparse_values and dense"), Like(3, "default_value and dense"), MaxRank(0, 2), MaxRank(1, 1), MaxRank(2, 1),
            Runs("an index has at most 4 entries", |op| op.size(0, 1) <= Some(4))]).shapes(infer::listed_in::<1>);
    /// Overwrites a box of a tensor, which is first moved to lie within it.
    DynamicUpdateSlice = "tfl.dynamic_update_slice"(operand, update, start_indices) .builtin(151, 117)
        .takes(&[(WIDE.and(BOOL).and(ANY_I8), 1), (Types::F16, 3), (ANY_I16, 4)])
        .typed("T, T, i32/64 -> T; i1 i4 qi4 qi8 i8 i16 i32 i64 f32 f16 bf16").demands(&[Keeps(0)]).shapes(infer::like::<0>);
    /// One value at each index along a new axis, and another everywhere else.
    OneHot = "tfl.one_hot"(indices, depth, on_value, off_value) { axis: i32 => 0 } .builtin(85, 61).typed_by(2)
        .takes(&[(WIDE.and(BOOL).and(Types::I8).and(Types::U8), 1)])
        .typed("i32 i64, i32, T -> T; f32 i32 i64 i1 i8 ui8").shapes(shapes::one_hot).is(Traits::EXPANDS);
    /// The indices of the elements that are not zero.
    Where = "tfl.where"(condition) .builtin(109, 85)
        .takes(&[(BOOL, 1), (WIDE.and(Types::I8).and(Types::U8).and(U32), 2)]).typed("i1 f32 i32/64 i8 ui8 ui32 -> i64")
        .shapes(shapes::nonzero_indices);
    /// Matrices with the given diagonals, and zeros elsewhere.
    MatrixDiag = "tfl.matrix_diag"(diagonal) .builtin(113, 88).takes(DIAGONAL)
        .typed("T -> T; f32 i8 i16 i32 i64 ui8 qui8 qi8 quint8")
        .demands(&[Reaches(0, 1), Same(0, OUT, "operand and result must have the same element type")])
        .shapes(shapes::matrix_diag);
    /// Replaces the diagonals of matrices.
    MatrixSetDiag = "tfl.matrix_set_diag"(input, diagonal) .builtin(115, 90).takes(DIAGONAL)
        .typed("T -> T; f32 i8 i16 i32 i64 ui8 qi8 qi16 qui8 quint8")
        .demands(&[Reaches(0, 2), Same(0, OUT, "input and result must have the same element type")])
        .shapes(infer::like::<0>);
    /// Hashes a tensor, so that near ones get the same bits.
    LshProjection = "tfl.lsh_projection"(hash, input, *weight) { projection_type: Projection => 0 } .builtin(15, 4)
        .takes(FLOAT);
    /// The runs of words in a sentence, with gaps.
    SkipGram = "tfl.skip_gram"(input) { ngram_size: i32 => 0, max_skip_size: i32 => 1, include_all_ngrams: bool => 2 }
        .builtin(30, 18).takes(&[(STRING, 1)]);
}
