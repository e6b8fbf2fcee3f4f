//! StableHLO, in which PyTorch and JAX export their models.

mod attrs;
mod checks;
pub(crate) mod shapes;

use reknit_tensor::{BinaryFn, Comparison, ConvDims, Dims, DotDims, GatherDims, UnaryFn};
use smol_str::SmolStr;

pub(crate) use self::attrs::{conv_layout, enum_attr, enum_case, layout_text};
pub use self::{
    attrs::{FftType, ScatterDims},
    shapes::reducer,
};
use crate::{
    Attr, Attrs, Computes, OpInfo, Symbol, Traits,
    forms::{self, stablehlo as custom},
    infer::{self, ShapeFunction},
    table::ops,
    verify,
};

impl OpInfo {
    const fn verified_shapes(self, function: ShapeFunction) -> OpInfo {
        self.is(Traits::VERIFIES_SHAPES).shapes(function)
    }

    const fn hlo_elementwise(self) -> OpInfo {
        self.is(Traits::ELEMENTWISE).form(forms::SAME).verify(verify::same_types)
    }

    const fn hlo_unary(self, function: UnaryFn) -> OpInfo {
        self.hlo_elementwise().computes(Computes::Unary(function))
    }

    const fn hlo_binary(self, function: BinaryFn) -> OpInfo {
        self.hlo_elementwise().computes(Computes::Binary(function))
    }
}

ops! {
    /// A constant.
    Constant = "stablehlo.constant"() { value: Attr }
        .is(Traits::CONSTANT).form(forms::CONSTANT).verify(verify::constant);
    /// Counts up along one axis.
    Iota = "stablehlo.iota"() { iota_dimension: usize }
        .form(forms::same(&[("dim", "iota_dimension")])).verify(checks::iota);
    /// Counts up along one axis, in the shape that its operand gives.
    DynamicIota = "stablehlo.dynamic_iota"(output_shape) { iota_dimension: usize }
        .form(forms::functional(&[("dim", "iota_dimension")])).verify(checks::iota).shapes(infer::listed_in::<0>);

    /// `|x|`.
    Abs = "stablehlo.abs"(operand) .hlo_unary(UnaryFn::Abs).verify(verify::same_shapes);
    /// The cube root.
    Cbrt = "stablehlo.cbrt"(operand) .hlo_unary(UnaryFn::Cbrt);
    /// Rounds up.
    Ceil = "stablehlo.ceil"(operand) .hlo_unary(UnaryFn::Ceil);
    /// The cosine.
    Cosine = "stablehlo.cosine"(operand) .hlo_unary(UnaryFn::Cos);
    /// `eˣ`.
    Exponential = "stablehlo.exponential"(operand) .hlo_unary(UnaryFn::Exp);
    /// `eˣ − 1`.
    ExponentialMinusOne = "stablehlo.exponential_minus_one"(operand) .hlo_unary(UnaryFn::Expm1);
    /// Rounds down.
    Floor = "stablehlo.floor"(operand) .hlo_unary(UnaryFn::Floor);
    /// The natural logarithm.
    Log = "stablehlo.log"(operand) .hlo_unary(UnaryFn::Log);
    /// `log(1 + x)`.
    LogPlusOne = "stablehlo.log_plus_one"(operand) .hlo_unary(UnaryFn::Log1p);
    /// `1 / (1 + e⁻ˣ)`.
    Logistic = "stablehlo.logistic"(operand) .hlo_unary(UnaryFn::Logistic);
    /// `−x`.
    Negate = "stablehlo.negate"(operand) .hlo_unary(UnaryFn::Neg);
    /// Inverts every bit.
    Not = "stablehlo.not"(operand) .hlo_unary(UnaryFn::Not);
    /// Rounds to the nearest integer, and halves away from zero.
    RoundNearestAfz = "stablehlo.round_nearest_afz"(operand) .hlo_unary(UnaryFn::RoundAway);
    /// Rounds to the nearest integer, and halves to the even one.
    RoundNearestEven = "stablehlo.round_nearest_even"(operand) .hlo_unary(UnaryFn::RoundEven);
    /// `1 / √x`.
    Rsqrt = "stablehlo.rsqrt"(operand) .hlo_unary(UnaryFn::Rsqrt);
    /// −1, 0 or 1.
    Sign = "stablehlo.sign"(operand) .hlo_unary(UnaryFn::Sign);
    /// The sine.
    Sine = "stablehlo.sine"(operand) .hlo_unary(UnaryFn::Sin);
    /// `√x`.
    Sqrt = "stablehlo.sqrt"(operand) .hlo_unary(UnaryFn::Sqrt);
    /// The tangent.
    Tan = "stablehlo.tan"(operand) .hlo_unary(UnaryFn::Tan);
    /// The hyperbolic tangent.
    Tanh = "stablehlo.tanh"(operand) .hlo_unary(UnaryFn::Tanh);
    /// Whether a float is neither infinite nor a NaN.
    IsFinite = "stablehlo.is_finite"(x) .hlo_elementwise().form(forms::functional(&[])).verify(verify::same_shapes);
    /// The number of bits that are set.
    Popcnt = "stablehlo.popcnt"(operand) .hlo_elementwise();
    /// The number of zeros above the highest bit that is set.
    CountLeadingZeros = "stablehlo.count_leading_zeros"(operand) .hlo_elementwise();
    /// The real part.
    Real = "stablehlo.real"(operand) .hlo_elementwise().verify(verify::same_shapes);
    /// The imaginary part.
    Imag = "stablehlo.imag"(operand) .hlo_elementwise().verify(verify::same_shapes);
    /// Rounds to a float with fewer bits, and back.
    ReducePrecision = "stablehlo.reduce_precision"(operand) { exponent_bits: i32, mantissa_bits: i32 }
        .hlo_elementwise().form(custom::REDUCE_PRECISION);
    /// Reads the same bits as another element type. Between widths, the last axis comes or goes.
    BitcastConvert = "stablehlo.bitcast_convert"(operand)
        .is(Traits::RETYPES).form(forms::functional(&[])).verified_shapes(infer::bitcast);
    /// Converts to another element type.
    Convert = "stablehlo.convert"(operand) .is(Traits::RETYPES).hlo_elementwise().verify(verify::same_shapes);
    /// Quantizes floats.
    UniformQuantize = "stablehlo.uniform_quantize"(operand) .hlo_elementwise().verify(verify::same_shapes);
    /// Gives the floats that quantized values stand for.
    UniformDequantize = "stablehlo.uniform_dequantize"(operand) .hlo_elementwise().verify(verify::same_shapes);

    /// `a + b`.
    Add = "stablehlo.add"(lhs, rhs) .hlo_binary(BinaryFn::Add);
    /// Bitwise and.
    And = "stablehlo.and"(lhs, rhs) .hlo_binary(BinaryFn::And);
    /// The angle of the point `(b, a)`.
    Atan2 = "stablehlo.atan2"(lhs, rhs) .hlo_binary(BinaryFn::Atan2);
    /// `a / b`.
    Divide = "stablehlo.divide"(lhs, rhs) .hlo_binary(BinaryFn::Div);
    /// The greater of two.
    Maximum = "stablehlo.maximum"(lhs, rhs) .hlo_binary(BinaryFn::Max);
    /// The lesser of two.
    Minimum = "stablehlo.minimum"(lhs, rhs) .hlo_binary(BinaryFn::Min);
    /// `a · b`.
    Multiply = "stablehlo.multiply"(lhs, rhs) .hlo_binary(BinaryFn::Mul);
    /// Bitwise or.
    Or = "stablehlo.or"(lhs, rhs) .hlo_binary(BinaryFn::Or);
    /// `aᵇ`.
    Power = "stablehlo.power"(lhs, rhs) .hlo_binary(BinaryFn::Pow);
    /// The remainder, with the sign of the dividend.
    Remainder = "stablehlo.remainder"(lhs, rhs) .hlo_binary(BinaryFn::Rem);
    /// `a − b`.
    Subtract = "stablehlo.subtract"(lhs, rhs) .hlo_binary(BinaryFn::Sub);
    /// Bitwise exclusive or.
    Xor = "stablehlo.xor"(lhs, rhs) .hlo_binary(BinaryFn::Xor);
    /// Shifts bits to the left. All are lost if the count is negative, or the width or more.
    ShiftLeft = "stablehlo.shift_left"(lhs, rhs) .hlo_elementwise();
    /// Shifts bits to the right, and repeats the highest one.
    ShiftRightArithmetic = "stablehlo.shift_right_arithmetic"(lhs, rhs) .hlo_elementwise();
    /// Shifts bits to the right, and fills in zeros.
    ShiftRightLogical = "stablehlo.shift_right_logical"(lhs, rhs) .hlo_elementwise();
    /// `a + b·i`.
    Complex = "stablehlo.complex"(lhs, rhs) .hlo_elementwise().form(forms::RESULT).verify(verify::same_shapes);
    /// Compares two tensors.
    Compare = "stablehlo.compare"(lhs, rhs) { comparison_direction: Comparison, compare_type: Option<Attr> }
        .is(Traits::ELEMENTWISE).form(custom::COMPARE).verify(checks::compare);
    /// Takes each element from one of two tensors.
    Select = "stablehlo.select"(pred, on_true, on_false) .form(forms::SELECT)
        .verify(checks::select).verified_shapes(shapes::select);
    /// Keeps each element between two bounds.
    Clamp = "stablehlo.clamp"(min, operand, max) .form(forms::SAME)
        .verify(verify::one_element_type).verified_shapes(infer::broadcast);

    /// Repeats a tensor along new axes, and along axes of size one.
    BroadcastInDim = "stablehlo.broadcast_in_dim"(operand) { broadcast_dimensions: Dims }
        .is(Traits::MOVES.and(Traits::REPEATS)).form(forms::functional(&[("dims", "broadcast_dimensions")]))
        .verify(checks::broadcast_in_dim);
    /// Repeats a tensor along new first axes.
    Broadcast = "stablehlo.broadcast"(operand) { broadcast_sizes: Dims }
        .is(Traits::MOVES.and(Traits::REPEATS)).form(forms::functional(&[("sizes", "broadcast_sizes")]))
        .verify(verify::keeps_elements).verified_shapes(shapes::broadcast_leading);
    /// The same elements in another shape.
    Reshape = "stablehlo.reshape"(operand) .is(Traits::RETYPES).is(Traits::MOVES).form(forms::functional(&[]))
        .verify(verify::reshape);
    /// Permutes the axes.
    Transpose = "stablehlo.transpose"(operand) { permutation: Dims }
        .is(Traits::MOVES).form(forms::functional(&[("dims", "permutation")]))
        .verify(verify::keeps_elements).verified_shapes(shapes::transpose);
    /// Reverses some axes.
    Reverse = "stablehlo.reverse"(operand) { dimensions: Dims }
        .is(Traits::MOVES).form(forms::same(&[("dims", "dimensions")])).verify(checks::reverse).shapes(infer::like::<0>);
    /// A strided box of a tensor.
    Slice = "stablehlo.slice"(operand) { start_indices: Dims, limit_indices: Dims, strides: Dims }
        .is(Traits::MOVES).form(custom::SLICE).verify(verify::keeps_elements).verified_shapes(shapes::slice);
    /// A box of a tensor that starts where its operands say.
    DynamicSlice = "stablehlo.dynamic_slice"(operand, *start_indices) { slice_sizes: Dims }
        .form(forms::functional(&[("sizes", "slice_sizes")]))
        .verify(checks::dynamic_slice).verified_shapes(shapes::dynamic_slice);
    /// Overwrites a box of a tensor.
    DynamicUpdateSlice = "stablehlo.dynamic_update_slice"(operand, update, *start_indices)
        .form(forms::functional(&[])).verify(checks::dynamic_update_slice).verified_shapes(infer::like::<0>);
    /// Joins tensors along one axis.
    Concatenate = "stablehlo.concatenate"(*inputs) { dimension: usize }
        .form(forms::functional(&[("dim", "dimension")])).verify(verify::one_element_type).verified_shapes(shapes::concatenate);
    /// Pads or crops the edges, and spreads the elements out.
    Pad = "stablehlo.pad"(operand, padding_value)
        { edge_padding_low: Vec<i64>, edge_padding_high: Vec<i64>, interior_padding: Dims }
        .form(forms::functional(&[
            ("low", "edge_padding_low"), ("high", "edge_padding_high"), ("interior", "interior_padding")
        ]))
        .verify(verify::one_element_type).verified_shapes(shapes::pad);
    /// Takes a slice at each of many indices.
    Gather = "stablehlo.gather"(operand, start_indices)
        { dimension_numbers: GatherDims, slice_sizes: Dims, indices_are_sorted: Option<bool> }
        .verify(checks::gather).verified_shapes(shapes::gather);
    /// Combines updates into a tensor at many indices.
    Scatter = "stablehlo.scatter"(*operands) {
        scatter_dimension_numbers: ScatterDims, indices_are_sorted: Option<bool>, unique_indices: Option<bool>
    } .any_results().regions(1).verify(checks::scatter).verified_shapes(shapes::scatter);
    /// Takes slices along one axis, for each index of some leading ones.
    TorchIndexSelect = "stablehlo.torch_index_select"(operand, index) { dim: i64, batch_dims: i64 };
    /// Sorts along one axis.
    Sort = "stablehlo.sort"(*inputs) { dimension: i64 = -1, is_stable: Option<bool> }
        .any_results().regions(1).verify(checks::sort).shapes(infer::like_operands);
    /// Applies its region to each element.
    Map = "stablehlo.map"(*inputs) { dimensions: Dims } .regions(1).verify(verify::same_shapes).shapes(infer::like::<0>);

    /// The size of one axis.
    GetDimensionSize = "stablehlo.get_dimension_size"(operand) { dimension: usize }
        .form(forms::functional(&[("dim", "dimension")])).verify(checks::dimension).shapes(infer::scalar);
    /// Says how much of a bounded axis is in use.
    SetDimensionSize = "stablehlo.set_dimension_size"(operand, size) { dimension: usize }
        .form(forms::functional(&[("dim", "dimension")])).verify(checks::dimension);
    /// A `broadcast_in_dim` to the shape that an operand gives.
    DynamicBroadcastInDim = "stablehlo.dynamic_broadcast_in_dim"(operand, output_dimensions) {
        broadcast_dimensions: Dims,
        known_expanding_dimensions: Option<Dims>,
        known_nonexpanding_dimensions: Option<Dims>,
    } .form(forms::functional(&[("dims", "broadcast_dimensions")])).verify(checks::dynamic_broadcast_in_dim)
        .shapes(infer::listed_in::<1>);
    /// A `reshape` to the shape that an operand gives.
    DynamicReshape = "stablehlo.dynamic_reshape"(operand, output_shape)
        .form(forms::functional(&[])).verify(verify::reshape).shapes(infer::listed_in::<1>);
    /// A `slice` whose bounds and strides are operands.
    RealDynamicSlice = "stablehlo.real_dynamic_slice"(operand, start_indices, limit_indices, strides)
        .form(forms::functional(&[])).verify(checks::keeps_rank);
    /// A `pad` whose amounts are operands.
    DynamicPad = "stablehlo.dynamic_pad"
        (operand, padding_value, edge_padding_low, edge_padding_high, interior_padding)
        .form(forms::functional(&[])).verify(checks::keeps_rank);
    /// A `gather` whose slice sizes are an operand.
    DynamicGather = "stablehlo.dynamic_gather"(operand, start_indices, slice_sizes)
        { dimension_numbers: GatherDims, indices_are_sorted: Option<bool> };
    /// A `convolution` whose padding is an operand.
    DynamicConv = "stablehlo.dynamic_conv"(lhs, rhs, padding) {
        dimension_numbers: ConvDims,
        window_strides: Option<Dims>,
        lhs_dilation: Option<Dims>,
        rhs_dilation: Option<Dims>,
        window_reversal: Option<Attr>,
        feature_group_count: usize,
        batch_group_count: usize,
        precision_config: Option<Attr>,
    };

    /// A matrix product, over any axes.
    DotGeneral = "stablehlo.dot_general"(lhs, rhs) { dot_dimension_numbers: DotDims, precision_config: Option<Attr> }
        .form(custom::DOT_GENERAL).verified_shapes(shapes::dot_general);
    /// The product of two vectors or matrices.
    Dot = "stablehlo.dot"(lhs, rhs) { precision_config: Option<Attr> }
        .form(forms::functional(&[("precision", "precision_config")])).verified_shapes(shapes::dot);
    /// A product in Einstein's notation.
    Einsum = "stablehlo.einsum"(lhs, rhs) { einsum_config: SmolStr }
        .form(forms::functional(&[("config", "einsum_config")]));
    /// The triangular factor of a positive definite matrix.
    Cholesky = "stablehlo.cholesky"(a) { lower: Option<bool> }
        .form(forms::same(&[("lower", "lower")])).verify(verify::same_types).shapes(infer::like::<0>);
    /// Solves a triangular system of equations.
    TriangularSolve = "stablehlo.triangular_solve"(a, b)
        { left_side: bool, lower: bool, unit_diagonal: bool, transpose_a: Attr };
    /// A Fourier transform of the last axes.
    Fft = "stablehlo.fft"(operand) { fft_type: FftType, fft_length: Dims }
        .form(forms::functional(&[("type", "fft_type"), ("length", "fft_length")])).verify(checks::fft);
    /// A convolution, in any layout and rank.
    Convolution = "stablehlo.convolution"(lhs, rhs) {
        dimension_numbers: ConvDims,
        window_strides: Option<Dims>,
        padding: Option<crate::Constant>,
        lhs_dilation: Option<Dims>,
        rhs_dilation: Option<Dims>,
        window_reversal: Option<Attr>,
        feature_group_count: usize,
        batch_group_count: usize,
        precision_config: Option<Attr>,
    } .form(custom::CONVOLUTION).verified_shapes(shapes::convolution);
    /// Folds some axes with a function. The operands are the inputs, then their initial values.
    Reduce = "stablehlo.reduce"(*operands) { dimensions: Dims }
        .any_results().regions(1).form(custom::REDUCE).verify(checks::reduction).verified_shapes(shapes::reduce);
    /// Folds each position of a sliding window with a function.
    ReduceWindow = "stablehlo.reduce_window"(*operands) {
        window_dimensions: Dims,
        window_strides: Option<Dims>,
        base_dilations: Option<Dims>,
        window_dilations: Option<Dims>,
        padding: Option<crate::Constant>,
    } .any_results().regions(1).verify(checks::reduction).verified_shapes(shapes::reduce_window);
    /// Adds each element of `source` to the element that its window selects: a pool's gradient.
    SelectAndScatter = "stablehlo.select_and_scatter"(operand, source, init_value) {
        window_dimensions: Option<Dims>, window_strides: Option<Dims>, padding: Option<crate::Constant>
    } .regions(2).verify(verify::one_element_type).verified_shapes(shapes::select_and_scatter);
    /// Normalizes by a given mean and variance, then scales and shifts.
    BatchNormInference = "stablehlo.batch_norm_inference"(operand, scale, offset, mean, variance)
        { epsilon: f32, feature_index: usize } .verify(verify::one_element_type).verified_shapes(shapes::batch_norm);
    /// Normalizes by the operand's own mean and variance, which it also gives.
    BatchNormTraining = "stablehlo.batch_norm_training"(operand, scale, offset)
        { epsilon: f32, feature_index: usize } .results(3).verify(verify::one_element_type).verified_shapes(shapes::batch_norm);
    /// The gradients of `batch_norm_training`.
    BatchNormGrad = "stablehlo.batch_norm_grad"(operand, scale, mean, variance, grad_output)
        { epsilon: f32, feature_index: usize } .results(3);

    /// Random numbers, from a generator whose state is hidden.
    Rng = "stablehlo.rng"(a, b, shape) { rng_distribution: Attr }
        .has_effects().form(forms::functional(&[("distribution", "rng_distribution")]));
    /// The next state of a generator, and random bits.
    RngBitGenerator = "stablehlo.rng_bit_generator"(initial_state) { rng_algorithm: Attr }
        .results(2).form(forms::functional(&[("algorithm", "rng_algorithm")]));

    /// Bundles values.
    Tuple = "stablehlo.tuple"(*values) .form(forms::RESULT);
    /// One value of a tuple.
    GetTupleElement = "stablehlo.get_tuple_element"(operand) { index: i32 } .form(custom::GET_TUPLE_ELEMENT);
    /// Gives its operands back, and keeps other compilers from moving ops across it.
    OptimizationBarrier = "stablehlo.optimization_barrier"(*values)
        .any_results().form(forms::LIST).verify(checks::barrier).shapes(infer::like_operands);
    /// An operation that only its target knows.
    CustomCall = "stablehlo.custom_call"(*inputs) {
        call_target_name: SmolStr,
        backend_config: Option<Attr>,
        has_side_effect: Option<bool>,
        api_version: Option<Attr>,
        called_computations: Option<Attr>,
    } .any_results().form(custom::CUSTOM_CALL).shapes(shapes::custom_call);
    /// A named operation, with a function that computes it from simpler ops.
    Composite = "stablehlo.composite"(*inputs) {
        name: SmolStr, composite_attributes: Option<Attrs>, decomposition: Symbol, version: Option<i32>
    } .any_results().form(custom::COMPOSITE);
    /// Runs its second region while its first gives true.
    While = "stablehlo.while"(*values) .any_results().regions(2).form(custom::WHILE);
    /// Runs its first region if its operand is true, and else its second.
    If = "stablehlo.if"(pred) .any_results().regions(2);
    /// Runs the region with this index, or else the last.
    Case = "stablehlo.case"(index) .any_results().any_regions();
    /// Ends a region.
    Return = "stablehlo.return"(*values) .terminator().form(forms::LIST);
}
