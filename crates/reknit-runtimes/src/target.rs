//! What `--target` names, and the ops that fall short of it.

use std::{fmt, str::FromStr};

use reknit_ir::OpKind;

use crate::{Misreading, Node, Runtime};

/// Where the user wants all of the model to run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Target {
    #[default]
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

    /// The runtimes that should take every op, beyond the built-in kernels.
    fn runtimes(self) -> &'static [Runtime] {
        match self {
            Target::Cpu => &[],
            Target::Gpu => &[Runtime::Gpu, Runtime::OlderGpu],
            Target::Micro => &[Runtime::Micro],
        }
    }

    /// Whether an app may pick this runtime for the file. A microcontroller has no GPU.
    pub fn may_run_on(self, runtime: Runtime) -> bool {
        self != Target::Micro || ![Runtime::Gpu, Runtime::OlderGpu].contains(&runtime)
    }

    /// What a user who builds for this target must be told of an op that the built-in kernels take.
    /// `loads` tells whether a runtime would load the model at all, and is asked only if it matters.
    pub fn gap(self, node: &Node<'_>, loads: impl Fn(Runtime) -> bool) -> Option<Gap> {
        let op = node.op.kind;
        let runtimes = Runtime::ALL.into_iter().filter(|&runtime| self.may_run_on(runtime));
        let mut misreadings = runtimes.filter_map(|runtime| runtime.misreads(node));
        let matters = |it: &Misreading| self.runtimes().contains(&it.runtime) || loads(it.runtime);
        if let Some(Misreading { runtime, reason }) = misreadings.find(matters) {
            let reason = reason.to_owned();
            return Some(Gap { op, runtime, is_misread: true, reason, is_pervasive: false });
        }
        self.runtimes().iter().find_map(|&runtime| {
            let is_dynamic = node.types().any(|ty| ty.static_shape().is_none());
            let (reason, is_pervasive) = match runtime.takes(node) {
                Err(error) => (error.0, false),
                Ok(()) if is_dynamic => ("it takes no dynamic sizes".to_owned(), true),
                Ok(()) => return None,
            };
            Some(Gap { op, runtime, is_misread: false, reason, is_pervasive })
        })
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
