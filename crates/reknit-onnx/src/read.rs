//! From an `.onnx` file to a module with one function.
//!
//! The reader works out no types: it leaves those of all results pending, for the lowering to find.
//! It inlines the model's functions, since the types in one depend on its caller.

mod graph;
mod order;
mod places;
mod proto;
mod tensor;

use prost::Message;
use reknit_ir::{Attr, DYNAMIC, Function, Module, Type, port};
use reknit_syntax::{Ingested, SourceError};
use reknit_tensor::{Bytes, DType, Dims, Error, Result, ensure};

use self::graph::{GraphReader, Scope};
pub use self::tensor::ReadExternal;
pub(crate) use self::tensor::element_type;

/// The newest operator set whose changes reknit knows.
const NEWEST_OPSET: i64 = 29;
/// No op of LiteRT takes nearly as many axes.
pub(crate) const MAX_RANK: usize = 32;

/// Whether a file that starts so is a protocol buffer with the first fields of a model. That of a
/// SavedModel has a lower version.
pub fn is_model(head: &[u8]) -> bool {
    matches!(head, [8, 3..=127, 0x12 | 0x1A | 0x22 | 0x28 | 0x32 | 0x3A | 0x42, ..])
}

/// The skeleton is a listing with a line for each op, in which the module has its ranges.
pub fn read(bytes: Bytes, read_external: ReadExternal<'_>) -> Result<(Ingested, Module)> {
    let model = proto::Model::decode(bytes).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.rsplit(": ").next().unwrap_or(&cause);
        Error(format!("it is a damaged or cut-off ONNX model ({cause})"))
    })?;
    let graph = model.graph.as_ref().ok_or(Error("it is an ONNX model without a graph".into()))?;
    ensure!(!graph.outputs.is_empty(), "its graph has no outputs");
    let mut reader = GraphReader::new(&model.functions, read_external);
    let mut scope = Scope::new(&model.opsets);
    let opset = scope.opset("").ok_or(Error("it names no version of ONNX's ops".into()))?;

    // Older files list each weight among the inputs too.
    reader.initializers(&mut scope, graph)?;
    let inputs: Vec<_> = graph.inputs.iter().filter(|it| !scope.has(&it.name)).collect();
    for input in &inputs {
        let ty = declared_type(input)
            .map_err(|why| Error(format!("its input `{}` {why}", input.name.escape_debug())))?;
        scope.define(&input.name, reader.function.add_argument(ty));
    }
    reader.nodes(&mut scope, &graph.nodes)?;
    let results = graph.outputs.iter().map(|output| reader.output(&scope, output));
    let results = results.collect::<Result<_>>()?;

    let input_names: Vec<_> = inputs.iter().map(|it| it.name.clone()).collect();
    let output_names: Vec<_> = graph.outputs.iter().map(|it| it.name.clone()).collect();
    let mut function = reader.function.finish(results, &input_names, &output_names);
    describe_ports(&mut function, &inputs, &graph.outputs);
    let range = function.range;
    let (listing, mut module) = reader.listing.finish(vec![function]);
    if opset > NEWEST_OPSET {
        let message = format!(
            "the model has ONNX's operator set {opset}, and reknit reads its ops as those of {NEWEST_OPSET}"
        );
        module.warnings.push(SourceError::new(range, message));
    }
    Ok((listing, module))
}

/// The sizes that a file declares for its outputs are often those of the example that it was exported on.
/// So they are only shown, and the lowering finds its own.
fn describe_ports(function: &mut Function, inputs: &[&proto::Port], outputs: &[proto::Port]) {
    for ((ty, _), output) in function.header.results.iter_mut().zip(outputs) {
        *ty = declared_type(output).unwrap_or(Type::unranked(DType::F32));
    }
    for ((_, attrs), input) in function.header.arguments.iter_mut().zip(inputs) {
        let axes =
            tensor_type(input).and_then(|it| it.shape.as_ref()).map_or(&[][..], |it| &it.axes);
        if axes.iter().any(|axis| !axis.name.is_empty()) {
            let names = axes.iter().map(|axis| Attr::Str(axis.name.as_str().into()));
            *attrs = attrs.with(port::SIZE_NAMES, Attr::Array(names.collect()));
        }
    }
}

/// An optional tensor is one that the caller always gives.
fn tensor_type(port: &proto::Port) -> Option<&proto::TensorType> {
    let ty = port.ty.as_ref()?;
    ty.optional.as_ref().and_then(|it| it.ty.as_ref()).unwrap_or(ty).tensor.as_ref()
}

/// The error finishes a sentence that starts with the port.
fn declared_type(port: &proto::Port) -> std::result::Result<Type, String> {
    let tensor = tensor_type(port).ok_or("is no tensor, and LiteRT has no sequences or maps")?;
    let dtype = element_type(tensor.element.into())?;
    let Some(shape) = &tensor.shape else { return Ok(Type::unranked(dtype)) };
    if shape.axes.len() > MAX_RANK || shape.axes.iter().any(|it| it.size > i32::MAX.into()) {
        return Err("is larger than any tensor of LiteRT".to_owned());
    }
    let size = |axis: &proto::Axis| if axis.size > 0 { axis.size as usize } else { DYNAMIC };
    Ok(Type::tensor(&shape.axes.iter().map(size).collect::<Dims>(), dtype))
}
