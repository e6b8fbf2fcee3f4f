//! The protocol buffers that TensorFlow's ops hold in attributes, or that its kernels are given.
//!
//! A message has only the fields that reknit uses, as a reader skips all others. Axes and counts
//! are read as `u32`, which is coded like the signed types that TensorFlow declares.

pub use prost::{Message, decode_length_delimiter};

/// One node of a graph.
#[derive(Message)]
pub struct NodeDef {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub op: String,
    #[prost(string, repeated, tag = 3)]
    pub inputs: Vec<String>,
    /// A map, as the list of its entries, so that they keep their order.
    #[prost(message, repeated, tag = 5)]
    pub attrs: Vec<AttrEntry>,
}

#[derive(Message)]
pub struct AttrEntry {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(message, required, tag = 2)]
    pub value: AttrValue,
}

/// The value of an attribute, which has one item in one field. It also serves as its own `list`,
/// which has the same fields with any number of items.
#[derive(Message)]
pub struct AttrValue {
    #[prost(message, optional, boxed, tag = 1)]
    pub list: Option<Box<AttrValue>>,
    #[prost(bytes = "vec", repeated, tag = 2)]
    pub strings: Vec<Vec<u8>>,
    #[prost(int64, repeated, packed = false, tag = 3)]
    pub ints: Vec<i64>,
    #[prost(float, repeated, packed = false, tag = 4)]
    pub floats: Vec<f32>,
    #[prost(bool, repeated, packed = false, tag = 5)]
    pub bools: Vec<bool>,
    #[prost(int32, repeated, packed = false, tag = 6)]
    pub data_types: Vec<i32>,
    #[prost(message, repeated, tag = 7)]
    pub shapes: Vec<TensorShape>,
}

#[derive(Message)]
pub struct TensorShape {
    #[prost(message, repeated, tag = 2)]
    pub axes: Vec<Axis>,
    #[prost(bool, tag = 3)]
    pub unknown_rank: bool,
}

#[derive(Message)]
pub struct Axis {
    /// A dynamic size is −1.
    #[prost(int64, optional, tag = 1)]
    pub size: Option<i64>,
}

/// A tensor, with its bytes in `content`, or else with all its numbers or just one in a list.
#[derive(Message)]
pub struct Tensor {
    #[prost(message, required, tag = 2)]
    pub shape: TensorShape,
    #[prost(bytes = "vec", tag = 4)]
    pub content: Vec<u8>,
    #[prost(float, repeated, tag = 5)]
    pub floats: Vec<f32>,
    #[prost(double, repeated, tag = 6)]
    pub doubles: Vec<f64>,
    #[prost(int64, repeated, tag = 7)]
    pub ints: Vec<i64>,
    #[prost(int64, repeated, tag = 10)]
    pub int64s: Vec<i64>,
    #[prost(int64, repeated, tag = 11)]
    pub bools: Vec<i64>,
}

/// An element of a variant tensor, such as a list.
#[derive(Message)]
pub struct VariantTensorData {
    #[prost(string, tag = 1)]
    pub type_name: String,
    #[prost(bytes = "vec", tag = 2)]
    pub metadata: Vec<u8>,
    #[prost(message, repeated, tag = 3)]
    pub tensors: Vec<Tensor>,
}

/// The layouts of an `XlaConvV2`.
#[derive(Message)]
pub struct XlaConvolutionDimensions {
    #[prost(uint32, tag = 3)]
    pub kernel_input_feature: u32,
    #[prost(uint32, tag = 4)]
    pub kernel_output_feature: u32,
    #[prost(uint32, repeated, tag = 6)]
    pub kernel_spatial: Vec<u32>,
    #[prost(uint32, tag = 7)]
    pub input_batch: u32,
    #[prost(uint32, tag = 8)]
    pub input_feature: u32,
    #[prost(uint32, tag = 9)]
    pub output_batch: u32,
    #[prost(uint32, tag = 10)]
    pub output_feature: u32,
    #[prost(uint32, repeated, tag = 11)]
    pub input_spatial: Vec<u32>,
    #[prost(uint32, repeated, tag = 12)]
    pub output_spatial: Vec<u32>,
}

/// The layouts of a `UniformQuantizedConvolutionHybrid`, whose batch axes are left at zero.
#[derive(Message)]
pub struct QuantizedConvolutionDimensions {
    #[prost(uint32, tag = 2)]
    pub input_feature: u32,
    #[prost(uint32, repeated, tag = 3)]
    pub input_spatial: Vec<u32>,
    #[prost(uint32, tag = 4)]
    pub kernel_input_feature: u32,
    #[prost(uint32, tag = 5)]
    pub kernel_output_feature: u32,
    #[prost(uint32, repeated, tag = 6)]
    pub kernel_spatial: Vec<u32>,
    #[prost(uint32, tag = 8)]
    pub output_feature: u32,
    #[prost(uint32, repeated, tag = 9)]
    pub output_spatial: Vec<u32>,
}

#[derive(Message)]
pub struct XlaGatherDimensions {
    #[prost(uint32, repeated, tag = 1)]
    pub offset_dims: Vec<u32>,
    #[prost(uint32, repeated, tag = 2)]
    pub collapsed_slice_dims: Vec<u32>,
    #[prost(uint32, repeated, tag = 3)]
    pub start_index_map: Vec<u32>,
    #[prost(uint32, tag = 4)]
    pub index_vector_dim: u32,
    #[prost(uint32, repeated, tag = 5)]
    pub operand_batching_dims: Vec<u32>,
    #[prost(uint32, repeated, tag = 6)]
    pub start_indices_batching_dims: Vec<u32>,
}

/// Where the TPUs of a system lie in their mesh.
#[derive(Message)]
pub struct Topology {
    #[prost(uint32, repeated, tag = 1)]
    pub mesh_shape: Vec<u32>,
    #[prost(uint32, tag = 3)]
    pub devices_per_task: u32,
    /// The place of each device of each task in turn.
    #[prost(uint32, repeated, tag = 4)]
    pub device_coordinates: Vec<u32>,
}
