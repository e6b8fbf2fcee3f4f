//! The host's ends of the transfers.

use reknit_ir::{Attr, Element, IntoOp, Op, SmolStr, Type, Value, tf};
use reknit_rewrite::{Builder, Editor, TfBuilder};
use reknit_tensor::DType;

use super::hosts::{Ordinal, Placement};

/// The transfers of one cluster.
pub(super) struct Channels {
    program: Value,
    core: Core,
    device_type: Option<SmolStr>,
    count: usize,
}

/// How the host's ops name the core that they talk to.
#[derive(Clone, Copy)]
enum Core {
    Attribute(i64),
    Operand(Value),
}

impl Channels {
    /// Adds the ops that name the program and its core.
    pub(super) fn open(start: &impl Builder, placement: &Placement) -> Channels {
        let names = Type::tensor(&[3], Element::Opaque("!tf_type.string".into()));
        let program = start.build(tf::PlaceholderProgramKey {}, names);
        let core = match placement.ordinal {
            Ordinal::Known(ordinal) => Core::Attribute(ordinal),
            Ordinal::FirstOfReplica => Core::Operand(start.tf_sizes(DType::I64, &[], &[0])),
            Ordinal::OfReplica => {
                let placeholder = tf::DeviceOrdinalPlaceholder { logical_core: 0 };
                Core::Operand(start.build(placeholder, Type::tensor(&[], DType::I64)))
            }
        };
        Channels { program, core, device_type: placement.device_type.clone(), count: 0 }
    }

    /// Erases those ops again if nothing is transferred.
    pub(super) fn close(self, editor: &mut Editor<'_>) {
        let ordinal = if let Core::Operand(value) = self.core { Some(value) } else { None };
        for value in ordinal.into_iter().chain([self.program]) {
            if let Some(op) = editor.uses().def(value).filter(|_| self.count == 0) {
                editor.erase(op);
            }
        }
    }

    /// A number for the keys of a new transfer.
    pub(super) fn next(&mut self) -> usize {
        self.count += 1;
        self.count - 1
    }

    pub(super) fn receive(&self, key: SmolStr) -> Op {
        let (program, device_type) = (self.program, self.device_type.clone());
        transfer(match self.core {
            Core::Attribute(device_ordinal) => {
                tf::XlaRecvAtHost { program, key, device_ordinal, device_type }.into_op()
            }
            Core::Operand(device_ordinal) => {
                tf::XlaRecvAtHostV2 { program, key, device_ordinal, device_type }.into_op()
            }
        })
    }

    pub(super) fn send(&self, key: SmolStr, values: &[Value]) -> Op {
        let (inputs, device_type) =
            (values.iter().copied().chain([self.program]), self.device_type.clone());
        transfer(match self.core {
            Core::Attribute(device_ordinal) => {
                let inputs = inputs.collect();
                tf::XlaSendFromHost { inputs, key, device_ordinal, device_type }.into_op()
            }
            Core::Operand(ordinal) => {
                let inputs = inputs.chain([ordinal]).collect();
                tf::XlaSendFromHostV2 { inputs, key, device_type }.into_op()
            }
        })
    }
}

fn transfer(op: Op) -> Op {
    op.with_attr("_xla_has_host_transfer", Attr::Bool(true))
}
