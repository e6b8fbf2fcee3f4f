//! What the runtimes other than LiteRT's own kernels cannot run, and why.

mod gpu;
mod micro;

use std::{fmt, str::FromStr};

use reknit_ir::{Attr, Body, DefUse, Op, OpKind, Type, Value};
use reknit_tensor::{Result, ensure};

use crate::{is_operator, is_tensor, write::unsealed};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Cpu,
    Gpu,
    Micro,
}

/// Why a target cannot run an op.
#[derive(Debug)]
pub struct Gap {
    pub op: OpKind,
    pub reason: String,
    /// Whether the cause lies elsewhere, and reaches most ops of the model alike.
    pub is_pervasive: bool,
}

impl Target {
    pub const NAMES: [&str; 3] = ["cpu", "gpu", "micro"];

    /// What keeps the target from running an op that LiteRT's own kernels take.
    pub fn gap(self, body: &Body, uses: &DefUse, op: &Op) -> Option<Gap> {
        let check = match self {
            _ if !is_operator(op) => return None,
            Target::Cpu => return None,
            Target::Gpu => gpu::check,
            Target::Micro => micro::check,
        };
        let node = Node { body, uses, op: &unsealed(op) };
        let is_dynamic = node.types().any(|ty| ty.static_shape().is_none());
        let (reason, is_pervasive) = match check(&node) {
            Err(error) => (error.0, false),
            Ok(()) if is_dynamic => ("it takes no dynamic sizes".to_owned(), true),
            Ok(()) => return None,
        };
        Some(Gap { op: node.op.kind, reason, is_pervasive })
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Target, String> {
        let at = Target::NAMES.iter().position(|it| *it == name);
        let at = at.ok_or_else(|| format!("there is no target `{name}`"))?;
        Ok([Target::Cpu, Target::Gpu, Target::Micro][at])
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Target::Cpu => "LiteRT",
            Target::Gpu => "the GPU delegate",
            Target::Micro => "LiteRT Micro",
        })
    }
}

/// An op in its graph.
struct Node<'a> {
    body: &'a Body,
    uses: &'a DefUse,
    op: &'a Op,
}

impl Node<'_> {
    fn name(&self) -> &'static str {
        self.op.kind.name.trim_start_matches("tfl.")
    }

    fn types(&self) -> impl Iterator<Item = &Type> {
        let values = self.op.operands.iter().chain(&self.op.results);
        values.map(|&it| &self.body[it]).filter(|ty| **ty != Type::None)
    }

    fn operand(&self, at: usize) -> &Type {
        self.op.operands.get(at).map_or(&Type::None, |&it| &self.body[it])
    }

    fn result(&self) -> &Type {
        self.op.results.first().map_or(&Type::None, |&it| &self.body[it])
    }

    fn rank(&self) -> usize {
        self.types().map(rank).max().unwrap_or(0)
    }

    fn int(&self, name: &str) -> i64 {
        self.op.attrs.get(name).and_then(Attr::to_int).unwrap_or(0)
    }

    /// Whether the file holds `value`, perhaps in a narrower type.
    fn is_stored(&self, value: Value) -> bool {
        self.uses.def(value).map(|id| &self.body[id]).is_some_and(|def| match def.kind.name {
            "tfl.dequantize" | "tfl.densify" => self.is_stored(def.operands[0]),
            _ => is_tensor(def),
        })
    }

    /// Checks that those of these operands that the op has are constants.
    fn check_stored(&self, operands: &[usize]) -> Result<()> {
        for &at in operands {
            let is_stored = self.op.operands.get(at).is_none_or(|&it| self.is_stored(it));
            ensure!(is_stored, "its `{}` must be a constant", self.op.kind.operands[at]);
        }
        Ok(())
    }
}

fn rank(ty: &Type) -> usize {
    ty.shape().map_or(0, <[_]>::len)
}

/// The element type without its scales, so that it reads the same for every layer.
fn element(ty: &Type) -> String {
    match (ty.quantization(), ty.element()) {
        (Some(quantized), _) => format!("quantized `{}`", quantized.storage),
        (None, element) => format!("`{}`", element.cloned().map_or(Type::None, Type::Scalar)),
    }
}
