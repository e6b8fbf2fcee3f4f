//! Aliases and costs, in words.

use reknit_analysis::{Analyzer, StreamCosts, device_cost::Device};
use reknit_ir::{
    Body, Function, HandleKind, OpId, Symbol, Traits, Value,
    cost::{self, Operations},
};
use reknit_syntax::{SyntaxKind, SyntaxToken};

use crate::{
    Document,
    hover::list,
    markdown::code,
    ops::{is_function, op_around, tokens},
    wording::counted,
};

impl Document {
    /// The argument that a name in a function's signature, or in a block's label, stands for.
    pub(crate) fn argument(&self, name: &SyntaxToken) -> Option<(&Function, Value)> {
        let op = op_around(name)?;
        let (function, block) = if is_function(&op) {
            (self.function_of(&op)?, Body::ENTRY)
        } else {
            let (function, id) = self.lowered(&op)?;
            let mut regions = op.children().filter(|it| it.kind() == SyntaxKind::Region);
            let at = regions.position(|it| it.text_range().contains_range(name.text_range()))?;
            (function, *function.body.as_ref()?[id].regions.get(at)?)
        };
        let names = tokens(&name.parent()?).filter(|it| it.kind() == SyntaxKind::ValueName);
        let names: Vec<_> = names.collect();
        let arguments = function.body.as_ref()?.arguments(block);
        // An argument that is bound to a global tensor has become an op.
        let at = names.iter().position(|it| it == name).filter(|_| names.len() == arguments.len());
        Some((function, arguments[at?]))
    }

    pub(crate) fn aliases(&self, function: &Function, handle: Value) -> Option<String> {
        let body =
            function.body.as_deref().filter(|it| it[handle].is_handle(HandleKind::Resource))?;
        let callee = |symbol: &Symbol| self.compiler.module().function(symbol)?.body.clone();
        let aliases = Analyzer::new(&callee).aliases(body, Some(&function.header));
        if aliases.is_unknown(handle) {
            return Some("**May alias** any resource".to_owned());
        }
        let others = aliases.of(handle);
        let is_other = |it: &Value| *it != handle && others.contains(it);
        let arguments = body.arguments(Body::ENTRY).iter().zip(0..).filter(|it| is_other(it.0));
        let arguments = arguments.map(|(_, at)| format!("the function's argument {at}"));
        let ops = body.walk(Body::ENTRY).into_iter().filter(|&op| {
            let within = body[op].regions.iter().flat_map(|&region| body.arguments(region));
            within.chain(&body[op].results).any(is_other)
        });
        let ops = ops.map(|op| {
            let line =
                self.compiler.skeleton().position(function.ops[op.index()].range.start()).line;
            format!("{} on line {line}", code(body[op].kind.name))
        });
        let none = || "**Aliases** no other handle in this function".to_owned();
        Some(list("May alias", arguments.chain(ops).collect()).unwrap_or_else(none))
    }
}

/// What each model that knows the op takes it to cost.
pub(crate) fn costs(function: &Function, body: &Body, id: OpId) -> Option<String> {
    let op = Some(&body[id])
        .filter(|it| !it.kind.is(Traits::CONSTANT) && !it.kind.is(Traits::TERMINATOR))?;
    let mut costs = Vec::new();
    if let Operations::Known(count) = cost::operations(body, op) {
        costs.push(counted(count as usize, "operation", "operations"));
    }
    if op.kind.dialect() == "tf" {
        costs.push(format!("{} in TensorFlow's runtime", StreamCosts::new(body).of(op)));
    }
    if let Some(device) = Device::of(&op.attrs.flattened()).or(Device::of(&function.header.attrs)) {
        costs.push(format!("{} on the {}", device.cost(body, op) as f32, device.name));
    }
    list("Cost", costs)
}
