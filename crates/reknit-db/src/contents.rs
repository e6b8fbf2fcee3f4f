//! What a model holds, as far as that decides which passes it needs.

use reknit_ir::{Body, OpId, Value, port, tf};
use reknit_tensor::DType;
use rustc_hash::FxHashSet;

use crate::{Database, Db, source::module};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Contents {
    pub has_aten: bool,
    pub has_onnx: bool,
    pub has_tensorflow: bool,
    /// Whether only a formula tells what some op of TensorFlow computes, as for a gradient or a table.
    pub has_tensorflow_formulas: bool,
    pub has_complex: bool,
    /// Whether some `f64` is no constant. PyTorch's exports write many scalars in that type.
    pub has_doubles: bool,
    /// Whether it is a language model.
    pub is_decoder: bool,
    /// Whether the user has defined ops of their own. The model does not tell this, nor the next.
    pub has_definitions: bool,
    /// Whether an input or an output is to have its channels last.
    pub moves_channels: bool,
}

impl Database {
    pub fn contents(&self) -> Contents {
        *contents(self)
    }
}

#[salsa::tracked]
fn contents(db: &dyn Db) -> Contents {
    let functions = &module(db).functions;
    let bodies = || functions.iter().filter_map(|function| function.body.as_deref());
    let ops = bodies().flat_map(|body| (0..body.op_count()).map(|id| &body[OpId::new(id)]));
    let kinds: FxHashSet<_> = ops.map(|op| op.kind).collect();
    let has_any = |dialects: &[&str]| kinds.iter().any(|kind| dialects.contains(&kind.dialect()));
    // A model of builtin ops alone is written with the types that it has, and the other frontends convert theirs.
    let converts_types = has_any(&["stablehlo", "chlo", "tf"]);
    Contents {
        has_aten: has_any(&["aten"]),
        has_onnx: has_any(&["onnx"]),
        has_tensorflow: has_any(&["tf", "tf_executor"]),
        has_tensorflow_formulas: kinds.iter().copied().any(tf::is_expanded),
        has_complex: converts_types && bodies().any(has_complex),
        has_doubles: converts_types && bodies().any(computes_doubles),
        is_decoder: functions.iter().any(|it| it.header.attrs.get(port::DECODER).is_some()),
        ..Contents::default()
    }
}

fn values(body: &Body) -> impl Iterator<Item = Value> {
    (0..body.value_count()).map(Value::new)
}

fn has_complex(body: &Body) -> bool {
    values(body).any(|value| body[value].complex_part().is_some())
}

fn computes_doubles(body: &Body) -> bool {
    let doubles = values(body).filter(|&value| body[value].dtype() == Some(DType::F64)).count();
    let constants = (0..body.op_count()).filter_map(|id| body[OpId::new(id)].constant());
    doubles > 0 && doubles > constants.filter(|constant| constant.dtype() == DType::F64).count()
}
