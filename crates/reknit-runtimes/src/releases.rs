//! Which release of the runtime first took each version of each op.
//!
//! Releases have TensorFlow Lite's numbers, which LiteRT's runtime continues.

use std::{fmt, str::FromStr};

use reknit_ir::OpKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release([u32; 3]);

impl Release {
    /// The first release that takes this version of a builtin op, if that is known.
    pub fn first_with(op: OpKind, version: i32) -> Option<Release> {
        let mut releases = releases_by_version(op.name.strip_prefix("tfl.")?)?.split(' ');
        let release = releases.nth(usize::try_from(version).ok()?.checked_sub(1)?)?;
        Some(release.parse().expect("the table holds only numbers of releases"))
    }
}

impl FromStr for Release {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Release, Self::Err> {
        let mut numbers = [0; 3];
        for (number, part) in numbers.iter_mut().zip(text.split('.')) {
            *number = part.parse()?;
        }
        Ok(Release(numbers))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Release([major, minor, patch]) = self;
        write!(f, "{major}.{minor}.{patch}")
    }
}

/// The release that brought version 1 of the op, then the one that brought version 2, and so on.
fn releases_by_version(name: &str) -> Option<&'static str> {
    Some(match name {
        "abs" => "1.13 2.4 2.5 2.6 2.12",
        "add" => "1.5 1.14 2.4 2.6 2.13 2.23",
        "add_n" | "ceil" | "elu" | "matrix_diag" | "matrix_set_diag" | "rank"
        | "reverse_sequence" | "round" | "unique" => "1.14",
        "arg_max" | "arg_min" => "1.9 1.14 2.9",
        "assign_variable" | "broadcast_args" | "conv_3d_transpose" | "read_variable"
        | "reduce_all" | "var_handle" => "2.6",
        "atan2"
        | "relu_0_to_1"
        | "unsorted_segment_max"
        | "unsorted_segment_prod"
        | "unsorted_segment_sum" => "2.10",
        "average_pool_2d" | "max_pool_2d" | "rnn" => "1.5 1.14 2.3",
        "basic_lstm" | "lstm" => "1.7 1.10 1.14 2.3",
        "batch_matmul" => "2.3 2.3 2.4 2.5",
        "batch_to_space_nd" | "space_to_batch_nd" => "1.6 1.14 2.3 2.12",
        "bidirectional_sequence_lstm" => "1.14 1.14 1.14",
        "bidirectional_sequence_rnn" | "logistic" | "tanh" | "unidirectional_sequence_rnn" => {
            "1.14 1.14 2.3"
        }
        "bitcast" | "bitwise_xor" | "right_shift" => "2.13",
        "broadcast_to" => "2.5 2.5 2.5 2.23",
        "bucketize" | "multinomial" | "random_standard_normal" | "random_uniform" => "2.8",
        "call_once" | "complex_abs" | "conv_3d" | "hashtable" | "hashtable_find"
        | "hashtable_import" | "hashtable_size" | "imag" | "real" | "rfft2d" => "2.5",
        "cast" => "1.5 2.7 2.8 2.9 2.12 2.15 2.17 2.21 2.23",
        "concatenation" => "1.5 1.14 2.3 2.14 2.21 2.23 2.23",
        "conv_2d" => "1.5 1.14 1.14 2.3 2.4 2.9 2.11 2.15",
        "cos" => "1.14 2.23",
        "cumsum" => "2.4",
        "densify" | "segment_sum" => "2.2",
        "depth_to_space" => "2.1 2.5",
        "depthwise_conv_2d" => "1.5 1.12 1.14 2.2 2.3 2.3 2.11",
        "dequantize" => "1.13.1 1.14 1.15 2.2 2.7 2.18 2.21 2.22 2.23",
        "dilate" | "reduce_window" | "stablehlo_rng_bit_generator" | "stablehlo_scatter" => "2.15",
        "div" => "1.6 2.3",
        "dynamic_update_slice" => "2.9 2.17 2.19 2.20 2.21 2.22",
        "embedding_lookup" => "1.13 1.14 1.14 2.18 2.21",
        "embedding_lookup_sparse"
        | "hashtable_lookup"
        | "l2_pool_2d"
        | "local_response_normalization"
        | "lsh_projection"
        | "relu_n1_to_1"
        | "reshape"
        | "skip_gram" => "1.5",
        "equal" => "1.14 1.14 2.3 2.13 2.21",
        "exp" => "1.7 2.12",
        "expand_dims" | "pow" | "shape" => "1.10",
        "fake_quant" => "1.5 1.10",
        "fill" => "1.13 2.3 2.5 2.12 2.23",
        "floor" | "neg" => "1.9",
        "floor_div" | "greater_equal" | "less" => "1.14 1.14 2.13",
        "floor_mod" => "1.13 2.13",
        "fully_connected" => "1.5 1.10 1.14 1.14 2.0 2.1 2.3 2.3 2.3 2.11 2.15 2.17 2.18 2.21",
        "gather" => "1.6 1.14 1.15 2.4 2.5 2.13 2.15 2.23",
        "gather_nd" => "1.14 2.3 2.5 2.13 2.16 2.23",
        "gelu" => "2.9 2.9 2.23",
        "greater" | "less_equal" | "log_softmax" => "1.14 1.14",
        "hard_swish" | "if" | "while" => "1.15",
        "l2_normalization" | "space_to_depth" => "1.5 1.14",
        "leaky_relu" => "1.13.1 2.3",
        "log" => "1.14 2.15",
        "logical_and" | "logical_not" | "logical_or" | "one_hot" | "reduce_any" => "1.11",
        "maximum" | "minimum" => "1.14 1.14 2.3 2.3",
        "mean" => "1.6 1.14 2.4",
        "mirror_pad" => "1.13.1 2.3 2.12",
        "mul" => "1.5 1.14 1.15 2.3 2.6 2.11 2.13 2.23",
        "non_max_suppression_v4" | "non_max_suppression_v5" | "scatter_nd" => "2.1",
        "not_equal" => "1.14 1.14 2.3 2.21",
        "pack" => "1.11 1.14 2.3 2.13 2.23",
        "pad" => "1.5 1.14 2.4 2.6 2.20 2.23",
        "padv2" => "1.9 1.14 2.4 2.6 2.20 2.23",
        "prelu" => "1.8",
        "quantize" => "1.14 1.15 2.7 2.21 2.21 2.21",
        "range" => "1.13 2.14",
        "reduce_max" | "reduce_min" => "1.11 1.14 2.5",
        "reduce_prod" => "1.11 2.6",
        "relu" => "1.5 2.1 2.5",
        "relu6" => "1.5 1.14 2.5",
        "resize_bilinear" => "1.7 1.14 2.2 2.5",
        "resize_nearest_neighbor" => "1.13.1 1.14 2.3 2.4",
        "reverse_v2" => "1.14 2.2 2.5 2.23",
        "rsqrt" => "1.10 2.5 2.15",
        "select" => "1.14 1.14 2.12 2.12",
        "select_v2" => "2.2 2.12",
        "sign" => "2.11 2.12",
        "sin" => "1.9 2.23",
        "slice" => "1.14 1.14 1.14 2.4 2.5 2.14 2.21 2.23",
        "softmax" => "1.5 1.14 2.3 2.23",
        "sparse_to_dense" => "1.9 1.14 1.15",
        "split" => "1.5 1.14 1.14 2.3 2.23",
        "split_v" => "1.13.1 2.3 2.23",
        "sqrt" => "1.10 2.21",
        "square" | "zeros_like" => "1.12",
        "squared_difference" => "1.13.1 2.5",
        "squeeze" => "1.6 2.5",
        "stablehlo_add"
        | "stablehlo_gather"
        | "stablehlo_maximum"
        | "stablehlo_minimum"
        | "stablehlo_multiply"
        | "stablehlo_pad"
        | "stablehlo_reduce_window" => "2.16",
        "stablehlo_and" | "stablehlo_composite" | "stablehlo_shift_left" => "2.17",
        "strided_slice" => "1.6 1.14 2.1 2.2 2.5 2.6 2.14 2.14",
        "sub" => "1.6 1.14 2.3 2.4 2.4",
        "sum" => "1.10 1.15",
        "svdf" => "1.5 1.14 2.2 2.3",
        "tile" => "1.10.1 2.2 2.8",
        "topk_v2" => "1.7 1.14 2.13",
        "transpose" => "1.6 1.14 1.15 2.3 2.4 2.12 2.14.4 2.22 2.23",
        "transpose_conv" => "1.9 2.2 2.3 2.13 2.15",
        "unidirectional_sequence_lstm" => "1.13.1 1.14 2.3 2.12",
        "unpack" => "1.11 1.14 2.2 2.3 2.22 2.23",
        "unsorted_segment_min" => "2.11",
        "where" => "1.14 2.8",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use reknit_ir::tfl;

    use super::*;

    #[test]
    fn releases_are_ordered_by_their_numbers() {
        let dense = |version| Release::first_with(tfl::FullyConnected::KIND, version);
        assert_eq!(dense(12).unwrap().to_string(), "2.17.0");
        assert!(dense(9) < dense(10), "2.3 came before 2.11");
        assert_eq!([dense(0), dense(99)], [None, None]);
    }
}
