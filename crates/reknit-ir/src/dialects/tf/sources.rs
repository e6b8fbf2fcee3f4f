//! Ops that make a tensor out of nothing but sizes and scalars, and those that make none.

use super::*;

ops! {
    /// A constant.
    Const = "tf.Const"() { value: Attr } .is(Traits::CONSTANT).gives(&["cst"]).fits(verify::constant)
        .is(Traits::CONVERTED_IN_PLACE);
    /// The sizes of a tensor.
    Shape = "tf.Shape"(input) .like(tfl::Shape::KIND);
    /// The sizes of each of some tensors.
    ShapeN = "tf.ShapeN"(*inputs) .any_results().shapes(shapes::shape_n);
    /// The number of a tensor's dimensions.
    Rank = "tf.Rank"(input) .like(tfl::Rank::KIND);
    /// The number of a tensor's elements.
    Size = "tf.Size"(input) .shapes(infer::scalar);
    /// The shape to which two shapes broadcast.
    BroadcastArgs = "tf.BroadcastArgs"(s0, s1) .like(tfl::BroadcastArgs::KIND);
    /// A tensor that holds one value everywhere.
    Fill = "tf.Fill"(dims, input) .like(tfl::Fill::KIND);
    /// Zeros in the shape of a tensor.
    ZerosLike = "tf.ZerosLike"(input) .like(tfl::ZerosLike::KIND);
    /// The numbers from `start` up to `limit`, in steps of `delta`.
    Range = "tf.Range"(start, limit, delta) .like(tfl::Range::KIND);
    /// Random numbers in `[0, 1)`.
    RandomUniform = "tf.RandomUniform"(shape) { seed: i64 = 0, seed2: i64 = 0 } .like(tfl::RandomUniform::KIND);
    /// Random numbers with mean 0 and variance 1.
    RandomStandardNormal = "tf.RandomStandardNormal"(shape) { seed: i64 = 0, seed2: i64 = 0 }
        .like(tfl::RandomStandardNormal::KIND);
    /// Draws classes at random, by their logits.
    Multinomial = "tf.Multinomial"(logits, num_samples) { seed: i64 = 0, seed2: i64 = 0 } .like(tfl::Multinomial::KIND);

    /// Prints tensors into a string, mostly for an `Assert`.
    StringFormat = "tf.StringFormat"(*inputs) { placeholder: Carried, strtemplate: Carried, summarize: Carried } .shapes(infer::scalar);
    /// Fails unless a condition holds.
    Assert = "tf.Assert"(condition, *data) { summarize: Carried } .has_effects().results(0);
    /// Does nothing.
    NoOp = "tf.NoOp"() .results(0);
}
