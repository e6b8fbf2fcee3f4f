//! Recurrent layers. All but the basic LSTM update their state operands in place.

use super::*;

ops! {
    /// One step of an LSTM whose weights are joined in one matrix.
    BasicLstm = "tfl.basic_lstm"(data_input, prev_activ_input, weights_input, biases_input, prev_state_input) {
        fused_activation_function: Activation = Activation::Tanh => 0,
        cell_clip: f32 = 0.0 => 1,
        proj_clip: f32 = 0.0 => 2,
        kernel_type: LstmKernel = LstmKernel::Basic => 3,
    } .gives(&["activ_output", "state_output", "concat_temp", "activ_temp"]).builtin(16, 14).takes(FLOAT)
        .typed("T, T, T, f32 qi32, f32 qi16 -> _; f32 qui8");
    /// One step of an LSTM.
    Lstm = "tfl.lstm"(
        input,
        input_to_input_weights, input_to_forget_weights, input_to_cell_weights, input_to_output_weights,
        recurrent_to_input_weights, recurrent_to_forget_weights, recurrent_to_cell_weights, recurrent_to_output_weights,
        cell_to_input_weights, cell_to_forget_weights, cell_to_output_weights,
        input_gate_bias, forget_gate_bias, cell_bias, output_gate_bias,
        projection_weights, projection_bias,
        input_activation_state, input_cell_state,
        input_layer_norm_coefficients, forget_layer_norm_coefficients,
        cell_layer_norm_coefficients, output_layer_norm_coefficients,
    ) {
        fused_activation_function: Activation => 0,
        cell_clip: f32 = 0.0 => 1,
        proj_clip: f32 = 0.0 => 2,
        kernel_type: LstmKernel = LstmKernel::Full => 3,
        asymmetric_quantize_inputs: Option<bool> => 4,
        input_to_input_intermediate: Option<Type>,
        input_to_forget_intermediate: Option<Type>,
        input_to_cell_intermediate: Option<Type>,
        input_to_output_intermediate: Option<Type>,
        effective_hidden_scale_intermediate: Option<Type>,
    } .has_effects().regions(1).builtin(16, 14).updates(&[18, 19]).takes(FLOAT)
        .typed("f32 qi8 qi16, _, T, T, T, _, T, T, T, _, _, _, _, U, U, U, _ -> _; f32 qi8; f32 qi32")
        .demands(&[PEEPHOLES, PROJECTION, INPUT_GATE, Keeps(0), Ranked(&[2, 3, 5, 6, 7, 16], 2), Ranked(&[9, 10, 11, 13, 14, 15, 17], 1)])
        .verify(checks::lstm).shapes(shapes::recurrence);
    /// An LSTM over a sequence.
    UnidirectionalSequenceLstm = "tfl.unidirectional_sequence_lstm"(
        input,
        input_to_input_weights, input_to_forget_weights, input_to_cell_weights, input_to_output_weights,
        recurrent_to_input_weights, recurrent_to_forget_weights, recurrent_to_cell_weights, recurrent_to_output_weights,
        cell_to_input_weights, cell_to_forget_weights, cell_to_output_weights,
        input_gate_bias, forget_gate_bias, cell_bias, output_gate_bias,
        projection_weights, projection_bias,
        input_activation_state, input_cell_state,
        input_layer_norm_coefficients, forget_layer_norm_coefficients,
        cell_layer_norm_coefficients, output_layer_norm_coefficients,
    ) {
        fused_activation_function: Activation => 0,
        cell_clip: f32 = 0.0 => 1,
        proj_clip: f32 = 0.0 => 2,
        time_major: bool => 3,
        asymmetric_quantize_inputs: Option<bool> => 4,
        diagonal_recurrent_tensors: Option<bool> => 5,
        input_to_input_intermediate: Option<Type>,
        input_to_forget_intermediate: Option<Type>,
        input_to_cell_intermediate: Option<Type>,
        input_to_output_intermediate: Option<Type>,
        effective_hidden_scale_intermediate: Option<Type>,
    } .has_effects().builtin(44, 71).updates(&[18, 19]).takes(&[(F32.and(QI8), 1), (QI16, 5)])
        .typed("f32, _, T, T, T, _, T, T, T, _, _, _, _, f32, f32, f32, _ -> T; f32 qi8")
        .demands(&[PEEPHOLES, PROJECTION, INPUT_GATE, Keeps(0), MinRank(0, 2), Ranked(&[2, 3, 6, 7, 16], 2), Ranked(&[9, 10, 11, 13, 14, 15, 17], 1)])
        .shapes(shapes::recurrence);
    /// Two LSTMs over a sequence, one in each direction.
    BidirectionalSequenceLstm = "tfl.bidirectional_sequence_lstm"(
        input,
        fw_input_to_input_weights, fw_input_to_forget_weights, fw_input_to_cell_weights, fw_input_to_output_weights,
        fw_recurrent_to_input_weights, fw_recurrent_to_forget_weights, fw_recurrent_to_cell_weights, fw_recurrent_to_output_weights,
        fw_cell_to_input_weights, fw_cell_to_forget_weights, fw_cell_to_output_weights,
        fw_input_gate_bias, fw_forget_gate_bias, fw_cell_bias, fw_output_gate_bias,
        fw_projection_weights, fw_projection_bias,
        bw_input_to_input_weights, bw_input_to_forget_weights, bw_input_to_cell_weights, bw_input_to_output_weights,
        bw_recurrent_to_input_weights, bw_recurrent_to_forget_weights, bw_recurrent_to_cell_weights, bw_recurrent_to_output_weights,
        bw_cell_to_input_weights, bw_cell_to_forget_weights, bw_cell_to_output_weights,
        bw_input_gate_bias, bw_forget_gate_bias, bw_cell_bias, bw_output_gate_bias,
        bw_projection_weights, bw_projection_bias,
        fw_input_activation_state, fw_input_cell_state, bw_input_activation_state, bw_input_cell_state,
        aux_input,
        fw_aux_input_to_input_weights, fw_aux_input_to_forget_weights,
        fw_aux_input_to_cell_weights, fw_aux_input_to_output_weights,
        bw_aux_input_to_input_weights, bw_aux_input_to_forget_weights,
        bw_aux_input_to_cell_weights, bw_aux_input_to_output_weights,
    ) {
        fused_activation_function: Activation => 0,
        cell_clip: f32 = 0.0 => 1,
        proj_clip: f32 = 0.0 => 2,
        merge_outputs: bool => 3,
        time_major: bool => 4 or 1,
        asymmetric_quantize_inputs: Option<bool> => 5,
    } .has_effects().gives(&["fw_output", "bw_output"]).builtin(52, 69).updates(&[35, 36, 37, 38]).takes(FLOAT)
        .typed("T, _, T, T, T, _, T, T, T, _, _, _, _, f32, f32, f32, _, _, _, T, T, T, _, T, T, T, _, _, _, _, f32, f32, f32, _ -> _; f32 i8");
    /// One step of a plain recurrent layer.
    Rnn = "tfl.rnn"(input, input_to_input_weights, recurrent_to_input_weights, input_gate_bias, hidden_state) {
        fused_activation_function: Activation => 0,
        asymmetric_quantize_inputs: Option<bool> => 1,
    } .has_effects().builtin(24, 7).updates(&[4]).takes(FLOAT).shapes(shapes::recurrence);
    /// A plain recurrent layer over a sequence.
    UnidirectionalSequenceRnn = "tfl.unidirectional_sequence_rnn"(
        input, input_to_input_weights, recurrent_to_input_weights, input_gate_bias, hidden_state
    ) {
        time_major: bool => 0,
        fused_activation_function: Activation => 1,
        asymmetric_quantize_inputs: Option<bool> => 2,
    } .has_effects().builtin(35, 31).updates(&[4]).takes(FLOAT)
        .typed("f32, T, T, f32, _ -> f32; f32 qi8").demands(&[Keeps(0), Ranked(&[4], 2)]).shapes(shapes::recurrence);
    /// Two plain recurrent layers over a sequence, one in each direction.
    BidirectionalSequenceRnn = "tfl.bidirectional_sequence_rnn"(
        input,
        fw_weights, fw_recurrent_weights, fw_bias, fw_hidden_state,
        bw_weights, bw_recurrent_weights, bw_bias, bw_hidden_state,
        aux_input, fw_aux_weights, bw_aux_weights,
    ) {
        time_major: bool => 0,
        fused_activation_function: Activation => 1,
        merge_outputs: bool => 2,
        asymmetric_quantize_inputs: Option<bool> => 3,
    } .has_effects().any_results().builtin(46, 70).updates(&[4, 8]).takes(FLOAT);
    /// A dense layer over the last few inputs, factored into features and time.
    Svdf = "tfl.svdf"(input, feature_weights, time_weights, input_gate_bias, activation_state) {
        rank: i32 => 0,
        fused_activation_function: Activation => 1,
        asymmetric_quantize_inputs: Option<bool> => 2,
    } .has_effects().builtin(27, 6).updates(&[4]).takes(&[(F32, 1), (QI8, 3)])
        .typed("T, f32 qi8 qui8, f32 qi16, _ -> T; f32 qi8")
        .demands(&[Same(0, OUT, "the input and result tensor elemental types must be same")]);
}
