//! The costs by which TensorFlow's runtime decides whether an op is worth a thread of its own.
//! The unit is about one element read.

use reknit_ir::{Body, DYNAMIC, Element, Op, Type, Value};
use reknit_rewrite::{Action, Editor, Env, Pass};

pub(crate) static PASS: Pass = Pass {
    name: "tfrt-test-cost-analysis",
    summary: "Remarks on each op what TensorFlow's runtime takes it to cost.",
    action: Action::Custom(remark_on_ops),
    folds: false,
    ..Pass::PLAIN
};

/// To find a key in a table costs as much as to read so many elements.
const LOOKUP: u64 = 8;
/// And so many times that, if the key is a string.
const STRING_KEY: u64 = 16;

pub struct StreamCosts<'a> {
    body: &'a Body,
    /// Stands in for all that is not known.
    largest_argument: u64,
}

impl<'a> StreamCosts<'a> {
    pub fn new(body: &'a Body) -> StreamCosts<'a> {
        let sizes = body.arguments(Body::ENTRY).iter().filter_map(|&it| ranked_size(&body[it]));
        StreamCosts { body, largest_argument: sizes.max().unwrap_or(1) }
    }

    pub fn of(&self, op: &Op) -> u64 {
        let size = |&value: &Value| ranked_size(&self.body[value]).unwrap_or(self.largest_argument);
        let output = op.results.first().map_or(1, size);
        let is_string = |&value: &Value| matches!(self.body[value].element(), Some(Element::Opaque(it)) if it == "!tf_type.string");
        match op.kind.name {
            _ if op.kind.dialect() != "tf" => self.largest_argument,
            "tf.Shape" | "tf.StridedSlice" | "tf.Reshape" | "tf.ExpandDims" => 1,
            // They read only a few rows of a large table.
            "tf.GatherV2" | "tf.SparseSegmentSum" => output,
            "tf.LookupTableFindV2" if op.operands.get(1).is_some_and(is_string) => {
                output.saturating_mul(LOOKUP * STRING_KEY)
            }
            "tf.LookupTableFindV2" => output.saturating_mul(LOOKUP),
            _ => op.operands.iter().map(size).fold(1, u64::saturating_add),
        }
    }
}

/// A size that is not known is mostly the batch, and counts as one.
fn ranked_size(ty: &Type) -> Option<u64> {
    let known = ty.shape()?.iter().filter(|&&it| it != DYNAMIC && it != 0);
    Some(known.fold(1, |count, &it| count.saturating_mul(it as u64)))
}

fn remark_on_ops(editor: &mut Editor<'_>, _: &dyn Env) {
    let (body, costs) = (editor.body(), StreamCosts::new(editor.body()));
    let costs: Vec<_> = body.ops(Body::ENTRY).map(|op| (op, costs.of(&body[op]))).collect();
    costs.into_iter().for_each(|(op, cost)| editor.remark(Some(op), format!("Cost: {cost}")));
}
