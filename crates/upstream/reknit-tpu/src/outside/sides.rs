//! Which ops and values of a cluster belong to the host, and whether they can be taken out.

use reknit_ir::{Body, HandleKind, OpId, Type, Types, Value};
use rustc_hash::FxHashSet;

use super::{MAP_MARK, MARK, control};
use crate::{
    fault::{Result, demand},
    scope::{defined_by, with_nested},
};

/// A value that is on neither side comes from outside the cluster, and both can use it.
pub(super) struct Sides {
    /// With those that are still to be moved there.
    host_ops: FxHashSet<OpId>,
    host_values: FxHashSet<Value>,
    device_values: FxHashSet<Value>,
    /// The host's values of which the device can no longer get a copy.
    departed: FxHashSet<Value>,
    /// Whether the host's ops are mapped over the cores.
    pub(super) maps: bool,
}

/// Whether XLA can hold a value of this type, so that it can pass between the sides.
pub(super) fn can_cross(ty: &Type) -> bool {
    !ty.is_handle(HandleKind::Resource) && !Types::STRING.holds(ty)
}

/// Whether some shape in `ty` is not known.
pub(super) fn is_dynamic(ty: &Type) -> bool {
    let is_open = |subtypes: &[Type]| subtypes.is_empty() || subtypes.iter().any(is_dynamic);
    matches!(ty, Type::Tensor(_))
        && (ty.static_shape().is_none() || ty.handle().is_some_and(|it| is_open(&it.subtypes)))
}

fn is_marked(body: &Body, op: OpId) -> bool {
    body[op].attrs.get(MARK).is_some()
}

fn first_marked_within(body: &Body, op: OpId) -> Option<OpId> {
    with_nested(body, &[op]).into_iter().find(|&it| it != op && is_marked(body, it))
}

pub(super) fn check_nesting(body: &Body) -> Result<()> {
    for op in body.walk(Body::ENTRY).into_iter().filter(|&it| is_marked(body, it)) {
        let inner = first_marked_within(body, op);
        demand!(
            inner.is_none(),
            body,
            inner.unwrap_or(op),
            "has the attribute {MARK}, and also has an ancestor marked for outside compilation"
        );
    }
    Ok(())
}

impl Sides {
    pub(super) fn of(body: &Body, cluster: OpId) -> Result<Sides> {
        let ops = body.walk(body[cluster].regions[0]);
        let marked: Vec<OpId> = ops.iter().copied().filter(|&it| is_marked(body, it)).collect();
        let host_ops: FxHashSet<OpId> = with_nested(body, &marked).into_iter().collect();
        let values = |on_host: bool| {
            let ops = ops.iter().filter(|it| host_ops.contains(it) == on_host);
            ops.flat_map(|&op| defined_by(body, &body[op])).collect()
        };
        let (host_values, device_values) = (values(true), values(false));
        let maps = check_mapping(body, cluster, &marked)?;
        let sides =
            Sides { host_ops, host_values, device_values, departed: FxHashSet::default(), maps };
        sides.check(body, cluster, &ops).map(|()| sides)
    }

    fn check(&self, body: &Body, cluster: OpId, ops: &[OpId]) -> Result<()> {
        let region = body[cluster].regions[0];
        for &value in body.results(region) {
            demand!(
                can_cross(&body[value]) || self.is_host_value(value) && !self.maps,
                body,
                cluster,
                "has a result with a non-XLA type: `{}`",
                body[value]
            );
        }
        for &op in ops.iter().filter(|&&it| Some(it) != body.terminator(region)) {
            let (strangers, side) = match self.is_host_op(op) {
                true => (&self.device_values, "device"),
                false => (&self.host_values, "host"),
            };
            for value in &body[op].operands {
                let ty = &body[*value];
                demand!(
                    can_cross(ty) || !strangers.contains(value),
                    body,
                    op,
                    "uses a `{ty}` from the {side}, which XLA cannot transfer"
                );
            }
            demand!(
                control::can_mirror(&body[op]) || first_marked_within(body, op).is_none(),
                body,
                op,
                "holds ops that are marked for outside compilation, which only \
                 `tf.IfRegion`, `tf.CaseRegion` and `tf.WhileRegion` may"
            );
        }
        Ok(())
    }

    pub(super) fn has_host(&self) -> bool {
        !self.host_ops.is_empty()
    }

    pub(super) fn is_host_op(&self, op: OpId) -> bool {
        self.host_ops.contains(&op)
    }

    pub(super) fn is_host_value(&self, value: Value) -> bool {
        self.host_values.contains(&value)
    }

    pub(super) fn is_device_value(&self, value: Value) -> bool {
        self.device_values.contains(&value)
    }

    pub(super) fn has_departed(&self, value: Value) -> bool {
        self.departed.contains(&value)
    }

    /// Takes note of ops that are on the host now.
    pub(super) fn settle(&mut self, body: &Body, ops: &[OpId]) {
        for op in with_nested(body, ops) {
            self.host_ops.insert(op);
            self.host_values.extend(&body[op].results);
            self.departed.extend(&body[op].results);
        }
    }

    pub(super) fn add_device_values(&mut self, values: &[Value]) {
        self.device_values.extend(values);
    }
}

/// Tells whether the marked ops are mapped over the cores. Either all of them are, or none.
fn check_mapping(body: &Body, cluster: OpId, marked: &[OpId]) -> Result<bool> {
    let is_mapped = |op: OpId| body[op].attrs.get(MAP_MARK).is_some();
    let maps = marked.first().is_some_and(|&it| is_mapped(it));
    for &op in marked {
        demand!(
            is_mapped(op) == maps,
            body,
            op,
            "Cannot mix map_outside_compilation with ordinary outside_compilation in the same graph."
        );
        demand!(
            !maps || body.block_of(op) == Some(body[cluster].regions[0]),
            body,
            op,
            "map_outside_compilation inside control flow is not implemented."
        );
    }
    Ok(maps)
}
