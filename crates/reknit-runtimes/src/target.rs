//! What `--target` names, and the ops that fall short of it.

use std::{fmt, str::FromStr};

use reknit_ir::OpKind;

use crate::{Misreading, Node, Runtime};

/// Where the user wants all of the model to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Target {
    Cpu,
    Gpu,
    Micro,
}

/// An op that the target declines, or that some runtime misreads.
#[derive(Debug)]
pub struct Gap {
    pub op: OpKind,
    pub runtime: Runtime,
    pub is_misread: bool,
    pub reason: String,
    /// Whether the cause lies elsewhere, and reaches most ops of the model alike.
    pub is_pervasive: bool,
}

impl Target {
    pub const NAMES: [&str; 3] = ["cpu", "gpu", "micro"];

    pub fn runtime(self) -> Runtime {
        match self {
            Target::Cpu => Runtime::Builtin,
            Target::Gpu => Runtime::Gpu,
            Target::Micro => Runtime::Micro,
        }
    }

    /// What a user who builds for this target must be told of an op that the built-in kernels take.
    pub fn gap(self, node: &Node<'_>) -> Option<Gap> {
        let op = node.op.kind;
        if let Some(Misreading { runtime, reason }) = node.misreading() {
            let reason = reason.to_owned();
            return Some(Gap { op, runtime, is_misread: true, reason, is_pervasive: false });
        }
        if self == Target::Cpu {
            return None;
        }
        let runtime = self.runtime();
        let is_dynamic = node.types().any(|ty| ty.static_shape().is_none());
        let (reason, is_pervasive) = match runtime.takes(node) {
            Err(error) => (error.0, false),
            Ok(()) if is_dynamic => ("it takes no dynamic sizes".to_owned(), true),
            Ok(()) => return None,
        };
        Some(Gap { op, runtime, is_misread: false, reason, is_pervasive })
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.is_misread { "would misread" } else { "cannot run" };
        write!(f, "{} {verb} `{}`: {}", self.runtime, self.op, self.reason)
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(name: &str) -> Result<Target, String> {
        let at = Target::NAMES.iter().position(|it| *it == name);
        let at = at.ok_or_else(|| format!("there is no target `{name}`"))?;
        Ok([Target::Cpu, Target::Gpu, Target::Micro][at])
    }
}
