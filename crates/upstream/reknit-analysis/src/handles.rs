//! What one op tells of the resource handles that it gives.

use reknit_ir::{Body, Op, SmolStr, Value, tf};

/// A resource, or a set of them that cannot be told apart.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    /// It may be any other.
    Unknown,
    /// That of the function's argument at this position.
    Argument(usize),
    /// A container, and a name in it.
    Variable([SmolStr; 2]),
    /// A new one, which this value is the first handle of.
    Fresh(Value),
    /// Any of those that a family of ops finds by name.
    OfFamily(usize),
}

/// The name for which TensorFlow makes a new variable each time.
const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

const MAKERS: &[&str] = &["tf.StackV2", "tf.TensorArrayV3", "tf.MlirLocalVarOp"];

const FAMILIES: &[&[&str]] = &[
    &["tf.IteratorV2", "tf.OneShotIterator", "tf.Iterator", "tf.MultiDeviceIterator"],
    &[
        "tf.HashTableV2",
        "tf.MutableHashTableV2",
        "tf.MutableHashTableOfTensorsV2",
        "tf.MutableDenseHashTableV2",
    ],
    &["tf.SummaryWriter"],
    &["tf.DummySeedGenerator"],
    &["tf.DummyMemoryCache"],
];

/// The resource behind a result that does not come from the op's operands or regions.
pub(crate) fn resource_of(op: &Op, result: Value) -> Resource {
    let name = op.kind.name;
    if let Some(tf::VarHandleOp { container, shared_name }) = op.view() {
        match shared_name.unwrap_or_default() {
            name if name == ANONYMOUS => Resource::Fresh(result),
            name => Resource::Variable([container.unwrap_or_default(), name]),
        }
    } else if MAKERS.contains(&name) || name.starts_with("tf.Anonymous") {
        Resource::Fresh(result)
    } else {
        let family = FAMILIES.iter().position(|it| it.contains(&name));
        family.map_or(Resource::Unknown, Resource::OfFamily)
    }
}

/// Each value that the op hands on as it is, with a value that it becomes. None if the op is not
/// of a kind that only hands values on.
pub(crate) fn flows(body: &Body, op: &Op) -> Option<Vec<(Value, Value)>> {
    let mut flows = Vec::new();
    let mut pair = |from: &[Value], to: &[Value]| {
        flows.extend(from.iter().copied().zip(to.iter().copied()));
    };
    match op.kind.name {
        // Without a known terminator, nothing tells what a region gives.
        _ if op.regions.iter().any(|&region| body.terminator(region).is_none()) => return None,
        "tf.Identity" | "tf.IdentityN" => pair(&op.operands, &op.results),
        "tf.TPUReplicatedInput" => op.operands.chunks(1).for_each(|it| pair(it, &op.results)),
        "tf.WhileRegion" => {
            let carriers = op.regions.iter().map(|&region| body.arguments(region));
            for carrier in carriers.chain([&op.results[..]]) {
                pair(&op.operands, carrier);
                pair(body.results(op.regions[1]), carrier);
            }
        }
        "tf.IfRegion" | "tf.CaseRegion" | "tf_device.launch" | "tf_device.cluster"
        | "tf_executor.island" | "tf_executor.graph" => {
            op.regions.iter().for_each(|&region| pair(body.results(region), &op.results));
        }
        _ => return None,
    }
    Some(flows)
}
