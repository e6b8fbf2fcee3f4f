//! A function as a list of statements in MLIR, which can be cut down and printed.

use std::fmt;

use reknit_ir::{DYNAMIC, Type};
use reknit_tensor::{DType, Tensor, shape};

use crate::numbers::Random;

/// A tensor of the graph. Every dynamic size is the size of the batch.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Value {
    pub(super) id: usize,
    pub(super) shape: Vec<usize>,
    pub(super) dtype: DType,
}

impl Value {
    pub(super) fn ty(&self) -> Type {
        Type::tensor(&self.shape, self.dtype)
    }

    pub(super) fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(super) fn is_static(&self) -> bool {
        !self.shape.contains(&DYNAMIC)
    }

    pub(super) fn is_float(&self) -> bool {
        self.dtype.is_float()
    }
}

/// All names have one length, so that none is a part of another.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%v{:04}", self.id)
    }
}

/// The number of elements at run time.
pub(super) fn count_with_batch(shape: &[usize]) -> usize {
    let sizes: Vec<_> = shape.iter().map(|&size| if size == DYNAMIC { 3 } else { size }).collect();
    shape::count(&sizes)
}

/// One op with all of its regions, or a pair that quantizes and dequantizes.
#[derive(Debug, Clone)]
pub(super) struct Statement {
    pub(super) results: Vec<Value>,
    /// Its lines, from the names of its results on.
    pub(super) text: String,
}

impl Statement {
    pub(super) fn uses(&self, value: &Value) -> bool {
        self.text.contains(&value.to_string())
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  {}", self.text)
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Graph {
    pub(super) arguments: Vec<Value>,
    pub(super) statements: Vec<Statement>,
    pub(super) outputs: Vec<Value>,
}

impl Graph {
    /// Seeded inputs. Those of an argument stay the same when others come and go.
    pub(super) fn inputs(&self, seed: u64) -> Vec<Tensor> {
        let input = |argument: &Value| {
            let mut random = Random::scrambled(seed.wrapping_mul(10_007) + argument.id as u64);
            let bound = if argument.is_float() { 2.0 } else { 5.0 };
            random.tensor(&argument.ty(), (-bound, bound))
        };
        self.arguments.iter().map(input).collect()
    }

    /// The same graph without the statements and arguments that no output needs.
    pub(super) fn pruned(mut self) -> Graph {
        let mut needed = listed(&self.outputs);
        let mut kept = Vec::new();
        for statement in self.statements.into_iter().rev() {
            if statement.results.iter().any(|it| needed.contains(&it.to_string())) {
                needed += &statement.text;
                kept.push(statement);
            }
        }
        kept.reverse();
        self.statements = kept;
        self.arguments.retain(|it| needed.contains(&it.to_string()));
        self
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let results = types(&self.outputs);
        writeln!(f, "func.func @main({}) -> ({results}) {{", declared(&self.arguments))?;
        self.statements.iter().try_for_each(|it| write!(f, "{it}"))?;
        writeln!(f, "  return {} : {results}\n}}", listed(&self.outputs))
    }
}

pub(super) fn listed(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(", ")
}

pub(super) fn types<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    listed(values.into_iter().map(Value::ty))
}

/// `values` as the arguments of a function or a block.
pub(super) fn declared(values: &[Value]) -> String {
    listed(values.iter().map(|it| format!("{it}: {}", it.ty())))
}

/// An attribute that lists sizes or axes.
pub(super) fn array(name: &str, items: &[impl fmt::Display]) -> String {
    if items.is_empty() {
        return format!("{name} = array<i64>");
    }
    format!("{name} = array<i64: {}>", listed(items))
}
