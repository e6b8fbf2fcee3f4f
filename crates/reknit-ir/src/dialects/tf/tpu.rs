//! The borders of what runs on a TPU: between its replicas and the graph, and between it and its host.
//!
//! The two ends of a transfer name the same *key*, and the one that receives waits for the other.

use super::*;

ops! {
    /// Says how the ops with its `_replication_info` are replicated.
    TpuReplicateMetadata = "tf.TPUReplicateMetadata"() {
        num_replicas: usize,
        num_cores_per_replica: Carried,
        topology: Carried,
        use_tpu: Carried,
        device_assignment: Carried,
        computation_shape: Carried,
        host_compute_core: Carried,
        padding_map: Carried,
        step_marker_location: Carried,
        allow_soft_placement: Carried,
        use_spmd_for_xla_partitioning: Carried,
        tpu_compile_options_proto: Carried,
    } .has_effects().results(0);
    /// How the compilation of some replicated ops went.
    TpuCompilationResult = "tf.TPUCompilationResult"() .has_effects();
    /// Gives each replica its own operand, or all of them the one that is packed.
    TpuReplicatedInput = "tf.TPUReplicatedInput"(*inputs) {
        is_mirrored_variable: Carried,
        index: Carried,
        is_packed: Option<bool>,
    };
    /// The value that each replica has.
    TpuReplicatedOutput = "tf.TPUReplicatedOutput"(input) .any_results();

    /// On a device: sends its operands to the host, and gives what that sends back.
    XlaHostComputeMlir = "tf._XlaHostComputeMlir"(*inputs) {
        send_key: SmolStr,
        recv_key: SmolStr,
        host_mlir_module: SmolStr = SmolStr::default(),
        manual_sharding: Option<bool>,
    } .has_effects().any_results();
    /// On a device: sends a tensor to the host.
    XlaSendToHost = "tf.XlaSendToHost"(input) { key: SmolStr } .has_effects().results(0);
    /// On a host: receives tensors from the device that an attribute names.
    XlaRecvAtHost = "tf._XlaRecvAtHost"(program) { key: SmolStr, device_ordinal: i64, device_type: Option<SmolStr> }
        .has_effects().any_results();
    /// The same from the device that an operand names.
    XlaRecvAtHostV2 = "tf._XlaRecvAtHostV2"(program, device_ordinal) { key: SmolStr, device_type: Option<SmolStr> }
        .has_effects().any_results();
    /// On a host: sends tensors to the device that an attribute names. Its last operand names the program.
    XlaSendFromHost = "tf._XlaSendFromHost"(*inputs) { key: SmolStr, device_ordinal: i64, device_type: Option<SmolStr> }
        .has_effects().results(0);
    /// The same to the device that one more operand names.
    XlaSendFromHostV2 = "tf._XlaSendFromHostV2"(*inputs) { key: SmolStr, device_type: Option<SmolStr> }
        .has_effects().results(0);
    /// Stands for the name of a program that is still to be compiled.
    PlaceholderProgramKey = "tf._XlaCompileMlirPlaceholderProgramKey"() .gives(&["program"]).has_effects();
    /// Stands for the number that a core of this replica has on its host.
    DeviceOrdinalPlaceholder = "tf._TPUDeviceOrdinalPlaceholder"() { logical_core: i64 } .has_effects();

    /// The part of a tensor that this core holds.
    XlaSpmdFullToShardShape = "tf.XlaSpmdFullToShardShape"(input) {
        manual_sharding: SmolStr,
        dim: i64 = -1,
        unspecified_dims: List = List::default(),
    };
    /// The tensor of which each core holds a part.
    XlaSpmdShardToFullShape = "tf.XlaSpmdShardToFullShape"(input) {
        manual_sharding: SmolStr,
        full_shape: PartialShape,
        dim: i64 = -1,
        unspecified_dims: List = List::default(),
    };
}
