//! The parts of PyTorch's JSON that reknit reads. `torch/_export/serde/schema.py` is the authority.

use reknit_ir::{DYNAMIC, Type};
use reknit_tensor::{DType, Dims, Error, Result, ensure};
use rustc_hash::FxHashMap;
use serde::{Deserialize, de::IgnoredAny};

#[derive(Deserialize)]
pub(super) struct Versioned {
    pub(super) schema_version: Version,
}

#[derive(Deserialize)]
pub(super) struct Version {
    pub(super) major: u32,
}

#[derive(Deserialize)]
pub(super) struct ExportedProgram {
    pub(super) graph_module: GraphModule,
    pub(super) schema_version: Version,
}

#[derive(Deserialize)]
pub(super) struct GraphModule {
    pub(super) graph: Graph,
    pub(super) signature: GraphSignature,
    pub(super) module_call_graph: Vec<ModuleCall>,
    #[serde(default)]
    pub(super) treespec_namedtuple_fields: FxHashMap<String, NamedTuple>,
}

#[derive(Deserialize)]
pub(super) struct NamedTuple {
    pub(super) field_names: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct ModuleCall {
    pub(super) fqn: String,
    pub(super) signature: Option<CallSignature>,
}

#[derive(Deserialize)]
pub(super) struct CallSignature {
    /// The structure of the results, as JSON of its own.
    pub(super) out_spec: String,
    pub(super) forward_arg_names: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct GraphSignature {
    pub(super) input_specs: Vec<InputSpec>,
    pub(super) output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum InputSpec {
    UserInput(IgnoredAny),
    Parameter {
        parameter_name: String,
    },
    Buffer {
        buffer_name: String,
        persistent: bool,
    },
    TensorConstant {
        tensor_constant_name: String,
    },
    /// A number or a string, which the graph has baked in.
    ConstantInput(IgnoredAny),
    CustomObj(IgnoredAny),
    Token(IgnoredAny),
}

impl InputSpec {
    /// The name of the weight that the input is, and whether `state_dict()` holds it.
    pub(super) fn weight(&self) -> Option<(&str, bool)> {
        match self {
            InputSpec::Parameter { parameter_name } => Some((parameter_name, true)),
            InputSpec::Buffer { buffer_name, persistent } => Some((buffer_name, *persistent)),
            InputSpec::TensorConstant { tensor_constant_name } => {
                Some((tensor_constant_name, false))
            }
            _ => None,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OutputSpec {
    UserOutput(IgnoredAny),
    LossOutput(IgnoredAny),
    GradientToParameter(IgnoredAny),
    GradientToUserInput(IgnoredAny),
    BufferMutation { buffer_name: String },
    ParameterMutation { parameter_name: String },
    UserInputMutation(IgnoredAny),
    Token(IgnoredAny),
}

#[derive(Deserialize)]
pub(super) struct Graph {
    pub(super) inputs: Vec<Argument>,
    pub(super) outputs: Vec<Argument>,
    pub(super) nodes: Vec<Node>,
    pub(super) tensor_values: FxHashMap<String, TensorMeta>,
    pub(super) sym_int_values: FxHashMap<String, SymInt>,
}

#[derive(Deserialize)]
pub(super) struct Node {
    pub(super) target: String,
    pub(super) inputs: Vec<NamedArgument>,
    pub(super) outputs: Vec<Argument>,
    pub(super) metadata: Metadata,
}

impl Node {
    pub(super) fn argument(&self, name: &str) -> Option<&Argument> {
        self.inputs.iter().find(|input| input.name == name).map(|input| &input.arg)
    }

    pub(super) fn is_true(&self, name: &str) -> bool {
        matches!(self.argument(name), Some(Argument::Bool(true)))
    }
}

#[derive(Deserialize, Clone, Default, PartialEq, Eq, Hash)]
#[serde(default)]
pub(super) struct Metadata {
    pub(super) stack_trace: String,
    pub(super) nn_module_stack: String,
}

#[derive(Deserialize)]
pub(super) struct NamedArgument {
    pub(super) name: String,
    pub(super) arg: Argument,
}

/// A value of an argument. The items of PyTorch's lists of sizes and of optional tensors have the same
/// tags, so they are arguments too.
#[derive(Deserialize)]
pub(super) enum Argument {
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_tensor")]
    Tensor(Named),
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Named>),
    /// A number that is known only at run time.
    #[serde(rename = "as_name")]
    Symbol(String),
    #[serde(rename = "as_sym_int")]
    SymInt(Box<Argument>),
    #[serde(rename = "as_sym_float")]
    SymFloat(Box<Argument>),
    #[serde(rename = "as_sym_bool")]
    SymBool(Box<Argument>),
    #[serde(rename = "as_optional_tensor")]
    Optional(Box<Argument>),
    #[serde(
        rename = "as_optional_tensors",
        alias = "as_sym_ints",
        alias = "as_sym_floats",
        alias = "as_sym_bools"
    )]
    List(Vec<Argument>),
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_ints")]
    Ints(Vec<i64>),
    #[serde(rename = "as_float")]
    Float(Float),
    #[serde(rename = "as_floats")]
    Floats(Vec<Float>),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_bools")]
    Bools(Vec<bool>),
    #[serde(rename = "as_string")]
    String(String),
    #[serde(rename = "as_complex")]
    Complex { real: Float, imag: Float },
    #[serde(rename = "as_scalar_type")]
    ScalarType(ScalarType),
    #[serde(rename = "as_graph")]
    Graph { graph: Box<Graph> },
    /// Where and how a tensor lies in memory, which changes no value.
    #[serde(rename = "as_device", alias = "as_layout", alias = "as_memory_format")]
    Placement(IgnoredAny),
    /// What no op that reknit lowers takes.
    #[serde(
        rename = "as_custom_obj",
        alias = "as_operator",
        alias = "as_strings",
        alias = "as_nested_tensors",
        alias = "as_int_lists",
        alias = "as_float_lists",
        alias = "as_string_to_argument"
    )]
    Foreign(IgnoredAny),
}

impl Argument {
    /// The name of the value of the graph that it is.
    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Argument::Tensor(Named { name }) | Argument::Symbol(name) => Some(name),
            Argument::SymInt(inner)
            | Argument::SymFloat(inner)
            | Argument::SymBool(inner)
            | Argument::Optional(inner) => inner.name(),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

/// JSON has no infinity, so PyTorch writes `"Infinity"` and `"NaN"`.
#[derive(Deserialize, Clone, Copy)]
#[serde(try_from = "serde_json::Value")]
pub(super) struct Float(pub(super) f64);

impl TryFrom<serde_json::Value> for Float {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> std::result::Result<Float, Self::Error> {
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        number.map(Float).ok_or("expected a float")
    }
}

#[derive(Deserialize, Clone, Copy, PartialEq, Eq)]
pub(super) struct ScalarType(u32);

impl ScalarType {
    pub(super) fn is_complex(self) -> bool {
        (9..=11).contains(&self.0)
    }

    /// The type of the elements, or of the two parts of a complex one.
    pub(super) fn dtype(self) -> Result<DType> {
        Ok(match self.0 {
            1 => DType::U8,
            2 => DType::I8,
            3 => DType::I16,
            4 => DType::I32,
            5 => DType::I64,
            6 | 9 => DType::F16,
            7 | 10 => DType::F32,
            8 | 11 => DType::F64,
            12 => DType::Bool,
            13 => DType::BF16,
            28 => DType::U16,
            34 => DType::U32,
            35 => DType::U64,
            29..=33 => return Err(Error("LiteRT has no 8-bit floats".to_owned())),
            other => {
                return Err(Error(format!("reknit does not know PyTorch's element type {other}")));
            }
        })
    }
}

#[derive(Deserialize, PartialEq, Eq)]
pub(super) enum SymInt {
    #[serde(rename = "as_int")]
    Static(i64),
    #[serde(rename = "as_expr")]
    Symbolic { expr_str: String, hint: Option<Hint> },
}

/// The value that a symbol had in the example.
#[derive(Deserialize, PartialEq, Eq)]
pub(super) struct Hint {
    as_int: Option<i64>,
}

impl SymInt {
    /// Its value in the example. One that comes from the data has none.
    pub(super) fn example(&self) -> Option<usize> {
        match self {
            SymInt::Static(size) => (*size).try_into().ok(),
            SymInt::Symbolic { hint, .. } => hint.as_ref()?.as_int?.try_into().ok(),
        }
    }

    /// Sizes have 32 bits in LiteRT. A number from the data, whose symbol PyTorch names `u0`, may need more.
    pub(super) fn dtype(&self) -> DType {
        match self {
            SymInt::Symbolic { expr_str, .. } if !expr_str.contains("Symbol('u") => DType::I32,
            _ => DType::I64,
        }
    }
}

#[derive(Deserialize, PartialEq, Eq)]
pub(super) struct TensorMeta {
    pub(super) dtype: ScalarType,
    pub(super) sizes: Vec<SymInt>,
    pub(super) strides: Vec<SymInt>,
    pub(super) storage_offset: SymInt,
    layout: u32,
}

impl TensorMeta {
    /// The type of the tensor, which has one more axis if it is complex.
    pub(super) fn ty(&self) -> Result<Type> {
        const STRIDED: u32 = 7;
        const MAX_RANK: usize = 64;
        ensure!(self.layout == STRIDED, "LiteRT has no sparse tensors of PyTorch's kinds");
        ensure!(self.sizes.len() == self.strides.len(), "a tensor lacks a stride");
        ensure!(self.sizes.len() <= MAX_RANK, "a tensor has more than {MAX_RANK} axes");
        let size = |size: &SymInt| match *size {
            SymInt::Static(size @ 0..=0x7FFF_FFFF) => Ok(size as usize),
            SymInt::Static(size) => Err(Error(format!("LiteRT has no axis of {size} elements"))),
            SymInt::Symbolic { .. } => Ok(DYNAMIC),
        };
        let mut shape = self.sizes.iter().map(size).collect::<Result<Dims>>()?;
        if self.dtype.is_complex() {
            shape.push(2);
        }
        Ok(Type::tensor(&shape, self.dtype.dtype()?))
    }
}

#[derive(Deserialize)]
pub(super) struct PayloadConfig {
    pub(super) config: FxHashMap<String, PayloadMeta>,
}

#[derive(Deserialize, PartialEq, Eq)]
pub(super) struct PayloadMeta {
    pub(super) path_name: String,
    pub(super) use_pickle: bool,
    /// Our own mark for a weight that was traced without its values, which a checkpoint has to give.
    #[serde(default)]
    pub(super) is_absent: bool,
    pub(super) tensor_meta: Option<TensorMeta>,
}
