// The signatures of TensorFlow's dataflow ops, which definitions may call without declaring them.
// As in TensorFlow's registry: the inputs, and then the attributes that do not follow from those.

// Arithmetic
tfr.func @tf__abs_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__acos_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__acosh_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__add_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__add_n_(!tfr.tensor_list<[N, T]>) -> !tfr.tensor<T> attributes {N, T}
tfr.func @tf__add_v2_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__asin_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__asinh_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__atan_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__atan2_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__atanh_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__bessel_i1e_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__bitcast_(!tfr.tensor<T>, !tfr.attr {tfr.name = "type"}) -> !tfr.tensor<type> attributes {T, type}
tfr.func @tf__bitwise_and_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__bitwise_or_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__bitwise_xor_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__bucketize_(!tfr.tensor<T>, !tfr.attr {tfr.name = "boundaries"}) -> !tfr.tensor<i32_> attributes {T, i32_}
tfr.func @tf__cast_(!tfr.tensor<SrcT>, !tfr.attr {tfr.name = "DstT"}, i1 {tfr.name = "Truncate", tfr.default = false}) -> !tfr.tensor<DstT> attributes {SrcT, DstT}
tfr.func @tf__ceil_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__clip_by_value_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__complex_abs_(!tfr.tensor<T>, !tfr.attr {tfr.name = "Tout", tfr.default = f32}) -> !tfr.tensor<Tout> attributes {T, Tout}
tfr.func @tf__cos_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__cosh_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__digamma_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__div_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__div_no_nan_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__elu_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__equal_(!tfr.tensor<T>, !tfr.tensor<T>, i1 {tfr.name = "incompatible_shape_error", tfr.default = true}) -> !tfr.tensor<i1_> attributes {T, i1_}
tfr.func @tf__erf_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__erfc_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__erfinv_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__exp_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__expm1_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__floor_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__floor_div_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__floor_mod_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__greater_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<i1_> attributes {T, i1_}
tfr.func @tf__greater_equal_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<i1_> attributes {T, i1_}
tfr.func @tf__imag_(!tfr.tensor<T>, !tfr.attr {tfr.name = "Tout", tfr.default = f32}) -> !tfr.tensor<Tout> attributes {T, Tout}
tfr.func @tf__inv_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__invert_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__is_finite_(!tfr.tensor<T>) -> !tfr.tensor<i1_> attributes {T, i1_}
tfr.func @tf__is_inf_(!tfr.tensor<T>) -> !tfr.tensor<i1_> attributes {T, i1_}
tfr.func @tf__is_nan_(!tfr.tensor<T>) -> !tfr.tensor<i1_> attributes {T, i1_}
tfr.func @tf__leaky_relu_(!tfr.tensor<T>, f32 {tfr.name = "alpha", tfr.default = 0.2 : f32}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__less_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<i1_> attributes {T, i1_}
tfr.func @tf__less_equal_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<i1_> attributes {T, i1_}
tfr.func @tf__lgamma_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__log_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__log1p_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__logical_and_(!tfr.tensor<i1_>, !tfr.tensor<i1_>) -> !tfr.tensor<i1_> attributes {i1_}
tfr.func @tf__logical_not_(!tfr.tensor<i1_>) -> !tfr.tensor<i1_> attributes {i1_}
tfr.func @tf__logical_or_(!tfr.tensor<i1_>, !tfr.tensor<i1_>) -> !tfr.tensor<i1_> attributes {i1_}
tfr.func @tf__maximum_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__minimum_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__mod_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__mul_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__mul_no_nan_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__neg_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__not_equal_(!tfr.tensor<T>, !tfr.tensor<T>, i1 {tfr.name = "incompatible_shape_error", tfr.default = true}) -> !tfr.tensor<i1_> attributes {T, i1_}
tfr.func @tf__ones_like_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__pow_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__real_(!tfr.tensor<T>, !tfr.attr {tfr.name = "Tout", tfr.default = f32}) -> !tfr.tensor<Tout> attributes {T, Tout}
tfr.func @tf__real_div_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__reciprocal_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__relu_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__relu6_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__relu_grad_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__right_shift_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__rint_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__round_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__rsqrt_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__rsqrt_grad_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__select_(!tfr.tensor<i1_>, !tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {i1_, T}
tfr.func @tf__select_v2_(!tfr.tensor<i1_>, !tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {i1_, T}
tfr.func @tf__selu_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__sigmoid_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__sigmoid_grad_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__sign_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__sin_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__sinh_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__softplus_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__softsign_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__sqrt_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__sqrt_grad_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__square_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__squared_difference_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__sub_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__tan_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__tanh_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__tanh_grad_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__truncate_div_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__truncate_mod_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__xdivy_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__xlog1py_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__xlogy_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}

// Indexing
tfr.func @tf__gather_(!tfr.tensor<Tparams>, !tfr.tensor<Tindices>, i1 {tfr.name = "validate_indices", tfr.default = true}) -> !tfr.tensor<Tparams> attributes {Tparams, Tindices}
tfr.func @tf__gather_nd_(!tfr.tensor<Tparams>, !tfr.tensor<Tindices>, !tfr.attr {tfr.name = "bad_indices_policy", tfr.default = ""}) -> !tfr.tensor<Tparams> attributes {Tparams, Tindices}
tfr.func @tf__gather_v2_(!tfr.tensor<Tparams>, !tfr.tensor<Tindices>, !tfr.tensor<Taxis>, i64 {tfr.name = "batch_dims", tfr.default = 0}) -> !tfr.tensor<Tparams> attributes {Tparams, Tindices, Taxis}
tfr.func @tf__matrix_band_part_(!tfr.tensor<T>, !tfr.tensor<Tindex>, !tfr.tensor<Tindex>) -> !tfr.tensor<T> attributes {T, Tindex}
tfr.func @tf__matrix_diag_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__matrix_diag_v2_(!tfr.tensor<T>, !tfr.tensor<i32_>, !tfr.tensor<i32_>, !tfr.tensor<i32_>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T, i32_}
tfr.func @tf__matrix_diag_v3_(!tfr.tensor<T>, !tfr.tensor<i32_>, !tfr.tensor<i32_>, !tfr.tensor<i32_>, !tfr.tensor<T>, !tfr.attr {tfr.name = "align", tfr.default = "RIGHT_LEFT"}) -> !tfr.tensor<T> attributes {T, i32_}
tfr.func @tf__matrix_set_diag_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__matrix_set_diag_v2_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<i32_>) -> !tfr.tensor<T> attributes {T, i32_}
tfr.func @tf__matrix_set_diag_v3_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<i32_>, !tfr.attr {tfr.name = "align", tfr.default = "RIGHT_LEFT"}) -> !tfr.tensor<T> attributes {T, i32_}
tfr.func @tf__one_hot_(!tfr.tensor<TI>, !tfr.tensor<i32_>, !tfr.tensor<T>, !tfr.tensor<T>, i64 {tfr.name = "axis", tfr.default = -1}) -> !tfr.tensor<T> attributes {TI, i32_, T}
tfr.func @tf__scatter_nd_(!tfr.tensor<Tindices>, !tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.attr {tfr.name = "bad_indices_policy", tfr.default = ""}) -> !tfr.tensor<T> attributes {Tindices, T}
tfr.func @tf__sparse_to_dense_(!tfr.tensor<Tindices>, !tfr.tensor<Tindices>, !tfr.tensor<T>, !tfr.tensor<T>, i1 {tfr.name = "validate_indices", tfr.default = true}) -> !tfr.tensor<T> attributes {Tindices, T}
tfr.func @tf__tensor_scatter_add_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<T>, !tfr.attr {tfr.name = "bad_indices_policy", tfr.default = ""}) -> !tfr.tensor<T> attributes {T, Tindices}
tfr.func @tf__tensor_scatter_max_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<T>, !tfr.attr {tfr.name = "bad_indices_policy", tfr.default = ""}) -> !tfr.tensor<T> attributes {T, Tindices}
tfr.func @tf__tensor_scatter_min_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<T>, !tfr.attr {tfr.name = "bad_indices_policy", tfr.default = ""}) -> !tfr.tensor<T> attributes {T, Tindices}
tfr.func @tf__tensor_scatter_sub_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<T>, !tfr.attr {tfr.name = "bad_indices_policy", tfr.default = ""}) -> !tfr.tensor<T> attributes {T, Tindices}
tfr.func @tf__tensor_scatter_update_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<T>, !tfr.attr {tfr.name = "bad_indices_policy", tfr.default = ""}) -> !tfr.tensor<T> attributes {T, Tindices}
tfr.func @tf__where_(!tfr.tensor<T>) -> !tfr.tensor<i64_> attributes {T, i64_}
tfr.func @tf__xla_dynamic_update_slice_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<Tindices>) -> !tfr.tensor<T> attributes {T, Tindices}
tfr.func @tf__xla_gather_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<Tindices>, !tfr.attr {tfr.name = "dimension_numbers"}, i1 {tfr.name = "indices_are_sorted"}) -> !tfr.tensor<T> attributes {T, Tindices}

// Layers
tfr.func @tf__avg_pool_(!tfr.tensor<T>, !tfr.attr {tfr.name = "ksize"}, !tfr.attr {tfr.name = "strides"}, !tfr.attr {tfr.name = "padding"}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__avg_pool3_d_(!tfr.tensor<T>, !tfr.attr {tfr.name = "ksize"}, !tfr.attr {tfr.name = "strides"}, !tfr.attr {tfr.name = "padding"}, !tfr.attr {tfr.name = "data_format", tfr.default = "NDHWC"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__batch_mat_mul_(!tfr.tensor<T>, !tfr.tensor<T>, i1 {tfr.name = "adj_x", tfr.default = false}, i1 {tfr.name = "adj_y", tfr.default = false}, i1 {tfr.name = "grad_x", tfr.default = false}, i1 {tfr.name = "grad_y", tfr.default = false}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__batch_mat_mul_v2_(!tfr.tensor<T>, !tfr.tensor<T>, i1 {tfr.name = "adj_x", tfr.default = false}, i1 {tfr.name = "adj_y", tfr.default = false}, i1 {tfr.name = "grad_x", tfr.default = false}, i1 {tfr.name = "grad_y", tfr.default = false}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__batch_mat_mul_v3_(!tfr.tensor<Ta>, !tfr.tensor<Tb>, !tfr.attr {tfr.name = "Tout"}, i1 {tfr.name = "adj_x", tfr.default = false}, i1 {tfr.name = "adj_y", tfr.default = false}, i1 {tfr.name = "grad_x", tfr.default = false}, i1 {tfr.name = "grad_y", tfr.default = false}) -> !tfr.tensor<Tout> attributes {Ta, Tb, Tout}
tfr.func @tf__batch_norm_with_global_normalization_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, f32 {tfr.name = "variance_epsilon"}, i1 {tfr.name = "scale_after_normalization"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__bias_add_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__bias_add_v1_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__conv2_d_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.attr {tfr.name = "strides"}, i1 {tfr.name = "use_cudnn_on_gpu", tfr.default = true}, !tfr.attr {tfr.name = "padding"}, !tfr.attr {tfr.name = "explicit_paddings", tfr.default = []}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}, !tfr.attr {tfr.name = "dilations", tfr.default = [1, 1, 1, 1]}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__conv2_d_backprop_input_(!tfr.tensor<i32_>, !tfr.tensor<T>, !tfr.tensor<T>, !tfr.attr {tfr.name = "strides"}, i1 {tfr.name = "use_cudnn_on_gpu", tfr.default = true}, !tfr.attr {tfr.name = "padding"}, !tfr.attr {tfr.name = "explicit_paddings", tfr.default = []}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}, !tfr.attr {tfr.name = "dilations", tfr.default = [1, 1, 1, 1]}) -> !tfr.tensor<T> attributes {i32_, T}
tfr.func @tf__conv3_d_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.attr {tfr.name = "strides"}, !tfr.attr {tfr.name = "padding"}, !tfr.attr {tfr.name = "data_format", tfr.default = "NDHWC"}, !tfr.attr {tfr.name = "dilations", tfr.default = [1, 1, 1, 1, 1]}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__conv3_d_backprop_input_v2_(!tfr.tensor<Tshape>, !tfr.tensor<T>, !tfr.tensor<T>, !tfr.attr {tfr.name = "strides"}, !tfr.attr {tfr.name = "padding"}, !tfr.attr {tfr.name = "data_format", tfr.default = "NDHWC"}, !tfr.attr {tfr.name = "dilations", tfr.default = [1, 1, 1, 1, 1]}) -> !tfr.tensor<T> attributes {Tshape, T}
tfr.func @tf__depthwise_conv2d_native_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.attr {tfr.name = "strides"}, !tfr.attr {tfr.name = "padding"}, !tfr.attr {tfr.name = "explicit_paddings", tfr.default = []}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}, !tfr.attr {tfr.name = "dilations", tfr.default = [1, 1, 1, 1]}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__einsum_(!tfr.tensor_list<[N, T]>, !tfr.attr {tfr.name = "equation"}) -> !tfr.tensor<T> attributes {N, T}
tfr.func @tf__fake_quant_with_min_max_args_(!tfr.tensor<f32_>, f32 {tfr.name = "min", tfr.default = -6.0 : f32}, f32 {tfr.name = "max", tfr.default = 6.0 : f32}, i64 {tfr.name = "num_bits", tfr.default = 8}, i1 {tfr.name = "narrow_range", tfr.default = false}) -> !tfr.tensor<f32_> attributes {f32_}
tfr.func @tf__fake_quant_with_min_max_vars_(!tfr.tensor<f32_>, !tfr.tensor<f32_>, !tfr.tensor<f32_>, i64 {tfr.name = "num_bits", tfr.default = 8}, i1 {tfr.name = "narrow_range", tfr.default = false}) -> !tfr.tensor<f32_> attributes {f32_}
tfr.func @tf__fake_quant_with_min_max_vars_per_channel_(!tfr.tensor<f32_>, !tfr.tensor<f32_>, !tfr.tensor<f32_>, i64 {tfr.name = "num_bits", tfr.default = 8}, i1 {tfr.name = "narrow_range", tfr.default = false}) -> !tfr.tensor<f32_> attributes {f32_}
tfr.func @tf__fused_batch_norm_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, f32 {tfr.name = "epsilon", tfr.default = 0.0001 : f32}, f32 {tfr.name = "exponential_avg_factor", tfr.default = 1.0 : f32}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}, i1 {tfr.name = "is_training", tfr.default = true}) -> (!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>) attributes {T}
tfr.func @tf__fused_batch_norm_v2_(!tfr.tensor<T>, !tfr.tensor<U>, !tfr.tensor<U>, !tfr.tensor<U>, !tfr.tensor<U>, f32 {tfr.name = "epsilon", tfr.default = 0.0001 : f32}, f32 {tfr.name = "exponential_avg_factor", tfr.default = 1.0 : f32}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}, i1 {tfr.name = "is_training", tfr.default = true}) -> (!tfr.tensor<T>, !tfr.tensor<U>, !tfr.tensor<U>, !tfr.tensor<U>, !tfr.tensor<U>) attributes {T, U}
tfr.func @tf__fused_batch_norm_v3_(!tfr.tensor<T>, !tfr.tensor<U>, !tfr.tensor<U>, !tfr.tensor<U>, !tfr.tensor<U>, f32 {tfr.name = "epsilon", tfr.default = 0.0001 : f32}, f32 {tfr.name = "exponential_avg_factor", tfr.default = 1.0 : f32}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}, i1 {tfr.name = "is_training", tfr.default = true}) -> (!tfr.tensor<T>, !tfr.tensor<U>, !tfr.tensor<U>, !tfr.tensor<U>, !tfr.tensor<U>, !tfr.tensor<U>) attributes {T, U}
tfr.func @tf__l_r_n_(!tfr.tensor<T>, i64 {tfr.name = "depth_radius", tfr.default = 5}, f32 {tfr.name = "bias", tfr.default = 1.0 : f32}, f32 {tfr.name = "alpha", tfr.default = 1.0 : f32}, f32 {tfr.name = "beta", tfr.default = 0.5 : f32}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__log_softmax_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__mat_mul_(!tfr.tensor<T>, !tfr.tensor<T>, i1 {tfr.name = "transpose_a", tfr.default = false}, i1 {tfr.name = "transpose_b", tfr.default = false}, i1 {tfr.name = "grad_a", tfr.default = false}, i1 {tfr.name = "grad_b", tfr.default = false}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__max_pool_(!tfr.tensor<T>, !tfr.attr {tfr.name = "ksize"}, !tfr.attr {tfr.name = "strides"}, !tfr.attr {tfr.name = "padding"}, !tfr.attr {tfr.name = "explicit_paddings", tfr.default = []}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__max_pool3_d_(!tfr.tensor<T>, !tfr.attr {tfr.name = "ksize"}, !tfr.attr {tfr.name = "strides"}, !tfr.attr {tfr.name = "padding"}, !tfr.attr {tfr.name = "data_format", tfr.default = "NDHWC"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__quantize_and_dequantize_v2_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, i1 {tfr.name = "signed_input", tfr.default = true}, i64 {tfr.name = "num_bits", tfr.default = 8}, i1 {tfr.name = "range_given", tfr.default = false}, !tfr.attr {tfr.name = "round_mode", tfr.default = "HALF_TO_EVEN"}, i1 {tfr.name = "narrow_range", tfr.default = false}, i64 {tfr.name = "axis", tfr.default = -1}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__quantize_and_dequantize_v4_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, i1 {tfr.name = "signed_input", tfr.default = true}, i64 {tfr.name = "num_bits", tfr.default = 8}, i1 {tfr.name = "range_given", tfr.default = false}, !tfr.attr {tfr.name = "round_mode", tfr.default = "HALF_TO_EVEN"}, i1 {tfr.name = "narrow_range", tfr.default = false}, i64 {tfr.name = "axis", tfr.default = -1}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__resize_bilinear_(!tfr.tensor<T>, !tfr.tensor<i32_>, i1 {tfr.name = "align_corners", tfr.default = false}, i1 {tfr.name = "half_pixel_centers", tfr.default = false}) -> !tfr.tensor<f32_> attributes {T, i32_, f32_}
tfr.func @tf__resize_nearest_neighbor_(!tfr.tensor<T>, !tfr.tensor<i32_>, i1 {tfr.name = "align_corners", tfr.default = false}, i1 {tfr.name = "half_pixel_centers", tfr.default = false}) -> !tfr.tensor<T> attributes {T, i32_}
tfr.func @tf__softmax_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__xla_conv_v2_(!tfr.tensor<LhsT>, !tfr.tensor<RhsT>, !tfr.tensor<Tindices>, !tfr.tensor<Tindices>, !tfr.tensor<Tindices>, !tfr.tensor<Tindices>, !tfr.tensor<Tindices>, !tfr.attr {tfr.name = "dimension_numbers"}, !tfr.attr {tfr.name = "precision_config"}, !tfr.attr {tfr.name = "preferred_element_type"}, i64 {tfr.name = "batch_group_count", tfr.default = 1}) -> !tfr.tensor<preferred_element_type> attributes {LhsT, RhsT, Tindices, preferred_element_type}

// Movement
tfr.func @tf__batch_to_space_n_d_(!tfr.tensor<T>, !tfr.tensor<Tblock_shape>, !tfr.tensor<Tcrops>) -> !tfr.tensor<T> attributes {T, Tblock_shape, Tcrops}
tfr.func @tf__broadcast_to_(!tfr.tensor<T>, !tfr.tensor<Tidx>) -> !tfr.tensor<T> attributes {T, Tidx}
tfr.func @tf__check_numerics_(!tfr.tensor<T>, !tfr.attr {tfr.name = "message"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__concat_(!tfr.tensor<i32_>, !tfr.tensor_list<[N, T]>) -> !tfr.tensor<T> attributes {i32_, N, T}
tfr.func @tf__concat_v2_(!tfr.tensor_list<[N, T]>, !tfr.tensor<Tidx>) -> !tfr.tensor<T> attributes {N, T, Tidx}
tfr.func @tf__depth_to_space_(!tfr.tensor<T>, i64 {tfr.name = "block_size"}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__ensure_shape_(!tfr.tensor<T>, !tfr.attr {tfr.name = "shape"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__expand_dims_(!tfr.tensor<T>, !tfr.tensor<Tdim>) -> !tfr.tensor<T> attributes {T, Tdim}
tfr.func @tf__identity_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__identity_n_(!tfr.tensor_list<T>) -> !tfr.tensor_list<T> attributes {T}
tfr.func @tf__mirror_pad_(!tfr.tensor<T>, !tfr.tensor<Tpaddings>, !tfr.attr {tfr.name = "mode"}) -> !tfr.tensor<T> attributes {T, Tpaddings}
tfr.func @tf__pack_(!tfr.tensor_list<[N, T]>, i64 {tfr.name = "axis", tfr.default = 0}) -> !tfr.tensor<T> attributes {N, T}
tfr.func @tf__pad_(!tfr.tensor<T>, !tfr.tensor<Tpaddings>) -> !tfr.tensor<T> attributes {T, Tpaddings}
tfr.func @tf__pad_v2_(!tfr.tensor<T>, !tfr.tensor<Tpaddings>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T, Tpaddings}
tfr.func @tf__placeholder_with_default_(!tfr.tensor<dtype>, !tfr.attr {tfr.name = "shape"}) -> !tfr.tensor<dtype> attributes {dtype}
tfr.func @tf__prevent_gradient_(!tfr.tensor<T>, !tfr.attr {tfr.name = "message", tfr.default = ""}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__reshape_(!tfr.tensor<T>, !tfr.tensor<Tshape>) -> !tfr.tensor<T> attributes {T, Tshape}
tfr.func @tf__reverse_sequence_(!tfr.tensor<T>, !tfr.tensor<Tlen>, i64 {tfr.name = "seq_dim"}, i64 {tfr.name = "batch_dim", tfr.default = 0}) -> !tfr.tensor<T> attributes {T, Tlen}
tfr.func @tf__reverse_v2_(!tfr.tensor<T>, !tfr.tensor<Tidx>) -> !tfr.tensor<T> attributes {T, Tidx}
tfr.func @tf__roll_(!tfr.tensor<T>, !tfr.tensor<Tshift>, !tfr.tensor<Taxis>) -> !tfr.tensor<T> attributes {T, Tshift, Taxis}
tfr.func @tf__slice_(!tfr.tensor<T>, !tfr.tensor<Index>, !tfr.tensor<Index>) -> !tfr.tensor<T> attributes {T, Index}
tfr.func @tf__snapshot_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__space_to_batch_n_d_(!tfr.tensor<T>, !tfr.tensor<Tblock_shape>, !tfr.tensor<Tpaddings>) -> !tfr.tensor<T> attributes {T, Tblock_shape, Tpaddings}
tfr.func @tf__space_to_depth_(!tfr.tensor<T>, i64 {tfr.name = "block_size"}, !tfr.attr {tfr.name = "data_format", tfr.default = "NHWC"}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__split_(!tfr.tensor<i32_>, !tfr.tensor<T>, i64 {tfr.name = "num_split"}) -> !tfr.tensor_list<[num_split, T]> attributes {i32_, T, num_split}
tfr.func @tf__split_v_(!tfr.tensor<T>, !tfr.tensor<Tlen>, !tfr.tensor<i32_>, i64 {tfr.name = "num_split"}) -> !tfr.tensor_list<[num_split, T]> attributes {T, Tlen, i32_, num_split}
tfr.func @tf__squeeze_(!tfr.tensor<T>, !tfr.attr {tfr.name = "squeeze_dims", tfr.default = []}) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__stop_gradient_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__strided_slice_(!tfr.tensor<T>, !tfr.tensor<Index>, !tfr.tensor<Index>, !tfr.tensor<Index>, i64 {tfr.name = "begin_mask", tfr.default = 0}, i64 {tfr.name = "end_mask", tfr.default = 0}, i64 {tfr.name = "ellipsis_mask", tfr.default = 0}, i64 {tfr.name = "new_axis_mask", tfr.default = 0}, i64 {tfr.name = "shrink_axis_mask", tfr.default = 0}) -> !tfr.tensor<T> attributes {T, Index}
tfr.func @tf__tile_(!tfr.tensor<T>, !tfr.tensor<Tmultiples>) -> !tfr.tensor<T> attributes {T, Tmultiples}
tfr.func @tf__transpose_(!tfr.tensor<T>, !tfr.tensor<Tperm>) -> !tfr.tensor<T> attributes {T, Tperm}
tfr.func @tf__unpack_(!tfr.tensor<T>, i64 {tfr.name = "num"}, i64 {tfr.name = "axis", tfr.default = 0}) -> !tfr.tensor_list<[num, T]> attributes {T, num}
tfr.func @tf__xla_sharding_(!tfr.tensor<T>, !tfr.attr {tfr.name = "sharding", tfr.default = ""}, !tfr.attr {tfr.name = "unspecified_dims", tfr.default = []}) -> !tfr.tensor<T> attributes {T}

// Reductions
tfr.func @tf__all_(!tfr.tensor<i1_>, !tfr.tensor<Tidx>, i1 {tfr.name = "keep_dims", tfr.default = false}) -> !tfr.tensor<i1_> attributes {i1_, Tidx}
tfr.func @tf__any_(!tfr.tensor<i1_>, !tfr.tensor<Tidx>, i1 {tfr.name = "keep_dims", tfr.default = false}) -> !tfr.tensor<i1_> attributes {i1_, Tidx}
tfr.func @tf__approx_top_k_(!tfr.tensor<T>, i64 {tfr.name = "k"}, i64 {tfr.name = "reduction_dimension", tfr.default = -1}, f32 {tfr.name = "recall_target", tfr.default = 0.95 : f32}, i1 {tfr.name = "is_max_k", tfr.default = true}, i64 {tfr.name = "reduction_input_size_override", tfr.default = -1}, i1 {tfr.name = "aggregate_to_topk", tfr.default = true}) -> (!tfr.tensor<T>, !tfr.tensor<i32_>) attributes {T, i32_}
tfr.func @tf__arg_max_(!tfr.tensor<T>, !tfr.tensor<Tidx>, !tfr.attr {tfr.name = "output_type", tfr.default = i64}) -> !tfr.tensor<output_type> attributes {T, Tidx, output_type}
tfr.func @tf__arg_min_(!tfr.tensor<T>, !tfr.tensor<Tidx>, !tfr.attr {tfr.name = "output_type", tfr.default = i64}) -> !tfr.tensor<output_type> attributes {T, Tidx, output_type}
tfr.func @tf__cumsum_(!tfr.tensor<T>, !tfr.tensor<Tidx>, i1 {tfr.name = "exclusive", tfr.default = false}, i1 {tfr.name = "reverse", tfr.default = false}) -> !tfr.tensor<T> attributes {T, Tidx}
tfr.func @tf__max_(!tfr.tensor<T>, !tfr.tensor<Tidx>, i1 {tfr.name = "keep_dims", tfr.default = false}) -> !tfr.tensor<T> attributes {T, Tidx}
tfr.func @tf__mean_(!tfr.tensor<T>, !tfr.tensor<Tidx>, i1 {tfr.name = "keep_dims", tfr.default = false}) -> !tfr.tensor<T> attributes {T, Tidx}
tfr.func @tf__min_(!tfr.tensor<T>, !tfr.tensor<Tidx>, i1 {tfr.name = "keep_dims", tfr.default = false}) -> !tfr.tensor<T> attributes {T, Tidx}
tfr.func @tf__non_max_suppression_v3_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<i32_>, !tfr.tensor<T_threshold>, !tfr.tensor<T_threshold>) -> !tfr.tensor<i32_> attributes {T, i32_, T_threshold}
tfr.func @tf__non_max_suppression_v4_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<i32_>, !tfr.tensor<T_threshold>, !tfr.tensor<T_threshold>, i1 {tfr.name = "pad_to_max_output_size", tfr.default = false}) -> (!tfr.tensor<i32_>, !tfr.tensor<i32_>) attributes {T, i32_, T_threshold}
tfr.func @tf__non_max_suppression_v5_(!tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<i32_>, !tfr.tensor<T>, !tfr.tensor<T>, !tfr.tensor<T>, i1 {tfr.name = "pad_to_max_output_size", tfr.default = false}) -> (!tfr.tensor<i32_>, !tfr.tensor<T>, !tfr.tensor<i32_>) attributes {T, i32_}
tfr.func @tf__prod_(!tfr.tensor<T>, !tfr.tensor<Tidx>, i1 {tfr.name = "keep_dims", tfr.default = false}) -> !tfr.tensor<T> attributes {T, Tidx}
tfr.func @tf__segment_sum_(!tfr.tensor<T>, !tfr.tensor<Tindices>) -> !tfr.tensor<T> attributes {T, Tindices}
tfr.func @tf__sum_(!tfr.tensor<T>, !tfr.tensor<Tidx>, i1 {tfr.name = "keep_dims", tfr.default = false}) -> !tfr.tensor<T> attributes {T, Tidx}
tfr.func @tf__top_k_v2_(!tfr.tensor<T>, !tfr.tensor<Tk>, i1 {tfr.name = "sorted", tfr.default = true}, !tfr.attr {tfr.name = "index_type", tfr.default = i32}) -> (!tfr.tensor<T>, !tfr.tensor<index_type>) attributes {T, Tk, index_type}
tfr.func @tf__unique_(!tfr.tensor<T>, !tfr.attr {tfr.name = "out_idx", tfr.default = i32}) -> (!tfr.tensor<T>, !tfr.tensor<out_idx>) attributes {T, out_idx}
tfr.func @tf__unsorted_segment_max_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<Tnumsegments>) -> !tfr.tensor<T> attributes {T, Tindices, Tnumsegments}
tfr.func @tf__unsorted_segment_min_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<Tnumsegments>) -> !tfr.tensor<T> attributes {T, Tindices, Tnumsegments}
tfr.func @tf__unsorted_segment_prod_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<Tnumsegments>) -> !tfr.tensor<T> attributes {T, Tindices, Tnumsegments}
tfr.func @tf__unsorted_segment_sum_(!tfr.tensor<T>, !tfr.tensor<Tindices>, !tfr.tensor<Tnumsegments>) -> !tfr.tensor<T> attributes {T, Tindices, Tnumsegments}

// Sources
tfr.func @tf__broadcast_args_(!tfr.tensor<T>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__fill_(!tfr.tensor<index_type>, !tfr.tensor<T>) -> !tfr.tensor<T> attributes {index_type, T}
tfr.func @tf__multinomial_(!tfr.tensor<T>, !tfr.tensor<i32_>, i64 {tfr.name = "seed", tfr.default = 0}, i64 {tfr.name = "seed2", tfr.default = 0}, !tfr.attr {tfr.name = "output_dtype", tfr.default = i64}) -> !tfr.tensor<output_dtype> attributes {T, i32_, output_dtype}
tfr.func @tf__random_standard_normal_(!tfr.tensor<T>, i64 {tfr.name = "seed", tfr.default = 0}, i64 {tfr.name = "seed2", tfr.default = 0}, !tfr.attr {tfr.name = "dtype"}) -> !tfr.tensor<dtype> attributes {T, dtype}
tfr.func @tf__random_uniform_(!tfr.tensor<T>, i64 {tfr.name = "seed", tfr.default = 0}, i64 {tfr.name = "seed2", tfr.default = 0}, !tfr.attr {tfr.name = "dtype"}) -> !tfr.tensor<dtype> attributes {T, dtype}
tfr.func @tf__range_(!tfr.tensor<Tidx>, !tfr.tensor<Tidx>, !tfr.tensor<Tidx>) -> !tfr.tensor<Tidx> attributes {Tidx}
tfr.func @tf__rank_(!tfr.tensor<T>) -> !tfr.tensor<i32_> attributes {T, i32_}
tfr.func @tf__shape_(!tfr.tensor<T>, !tfr.attr {tfr.name = "out_type", tfr.default = i32}) -> !tfr.tensor<out_type> attributes {T, out_type}
tfr.func @tf__shape_n_(!tfr.tensor_list<[N, T]>, !tfr.attr {tfr.name = "out_type", tfr.default = i32}) -> !tfr.tensor_list<[N, out_type]> attributes {N, T, out_type}
tfr.func @tf__size_(!tfr.tensor<T>, !tfr.attr {tfr.name = "out_type", tfr.default = i32}) -> !tfr.tensor<out_type> attributes {T, out_type}
tfr.func @tf__zeros_like_(!tfr.tensor<T>) -> !tfr.tensor<T> attributes {T}
tfr.func @tf__const_(!tfr.attr {tfr.name = "value", tfr.type = "tensor"}, !tfr.attr {tfr.name = "dtype"}) -> !tfr.tensor<dtype> attributes {dtype}
