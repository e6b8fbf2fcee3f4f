//! The shapes of an op's results, from the shapes of its operands and the few values that are known.
//!
//! No op has a function for this alone. Its row's verifier already works the shape out in order to
//! check it, and where it does not, the op's kernel is run on zeros.

mod partial;

use reknit_ir::{
    Body, Copier, IntoOp, Op, OpKind, Traits, Type, Value, func, inferred_shape, stablehlo, tf, tfl,
};
use reknit_tensor::{DType, Dims, Tensor, shape};

pub use self::partial::partial_shapes;

/// No kernel is run on a tensor of more elements.
const MAX_PROBED: usize = 1 << 28;

/// The names that rows give to integer operands which are data, and say nothing of a shape.
#[rustfmt::skip]
const DATA: &[&str] = &[
    "input", "operand", "x", "y", "lhs", "rhs", "params", "value", "lookup", "update", "updates",
    "on_value", "off_value", "constant_values", "padding_value", "seq_lengths", "index", "bias",
];

/// Ops whose shapes depend on the values of any operand.
const DATA_DEPENDENT: &[OpKind] = &[
    tfl::Where::KIND,
    tfl::Unique::KIND,
    tfl::Range::KIND,
    tfl::Sealed::KIND,
    tf::NonMaxSuppressionV3::KIND,
    tf::NonMaxSuppressionV4::KIND,
    tf::NonMaxSuppressionV5::KIND,
];

/// The values that are known before the model runs.
pub type Known<'a> = &'a dyn Fn(Value) -> Option<Tensor>;

/// The static shape of each result of `op`, whose operands and regions are in `body`.
pub fn result_shapes(body: &Body, op: &Op, known: Known<'_>) -> Option<Vec<Dims>> {
    let present = op.operands.iter().filter(|&&it| body[it] != Type::None);
    let operands: Vec<&[usize]> =
        present.map(|&it| body[it].static_shape()).collect::<Option<_>>()?;
    let twin = tf::checked_twin(body, op);
    let op = twin.as_ref().unwrap_or(op);
    let all = |shape: Dims| Some(vec![shape; op.results.len()]);
    match op.kind {
        kind if kind == stablehlo::OptimizationBarrier::KIND => {
            Some(operands.into_iter().map(Dims::from).collect())
        }
        kind if kind == stablehlo::Sort::KIND => all(Dims::from(*operands.first()?)),
        // Its condition may pick whole rows.
        kind if kind == tfl::Select::KIND => all(Dims::from(*operands.last()?)),
        kind if kind.is(Traits::ELEMENTWISE) => {
            all(operands.iter().try_fold(Dims::new(), |all, one| shape::broadcast(&all, one))?)
        }
        // The results of a reduction are all alike.
        _ if (op.results.len() == 1
            || !op.regions.is_empty() && op.kind != stablehlo::Scatter::KIND)
            && let Some(shape) = inferred_shape(body, op) =>
        {
            all(shape)
        }
        _ => Some(run_on_zeros(body, op, known)?.iter().map(|it| it.shape().into()).collect()),
    }
}

/// Whether the shapes of the results are the same whatever operand `at` holds.
fn is_data(body: &Body, op: &Op, at: usize) -> bool {
    let is_index = |name: &str| name.ends_with("indices") && op.kind != tfl::BatchToSpaceNd::KIND;
    let is_named = |name: &&str| {
        DATA.contains(name) || is_index(name) && op.kind != stablehlo::RealDynamicSlice::KIND
    };
    let is_real = body[op.operands[at]].dtype().is_none_or(DType::is_float);
    !DATA_DEPENDENT.contains(&op.kind) && (is_real || op.kind.operands.get(at).is_none_or(is_named))
}

/// The results of `op`, if zeros can stand for the operands that are not known. Quantized tensors
/// count as floats.
pub fn run_on_zeros(body: &Body, op: &Op, known: Known<'_>) -> Option<Vec<Tensor>> {
    if !op.is_pure() || op.callee().is_some() || tf::is_list_op(op.kind) {
        return None;
    }
    let plain = |value: Value| match body[value].quantization() {
        Some(_) => body[value].with_element(DType::F32),
        None => body[value].clone(),
    };
    let (mut alone, mut arguments) = (Body::default(), Vec::new());
    for (at, &operand) in op.operands.iter().enumerate().filter(|it| body[*it.1] != Type::None) {
        let zeros = || {
            let shape = body[operand].static_shape().filter(|it| shape::count(it) <= MAX_PROBED)?;
            let zeros = Tensor::splat(plain(operand).dtype()?, shape, 0.0);
            is_data(body, op, at).then_some(zeros)
        };
        arguments.push(known(operand).or_else(zeros)?);
    }
    let block = alone.add_block(arguments.iter().map(|it| Type::tensor(it.shape(), it.dtype())));
    let mut given = alone.arguments(block).to_vec().into_iter();
    let operands = op.operands.iter().map(|&it| match body[it] {
        Type::None => Some(alone.add_value(Type::None)),
        _ => given.next(),
    });
    let mut copy = op.with_operands(operands.collect::<Option<Vec<_>>>()?);
    let mut copier = Copier::new(body);
    copy.regions =
        op.regions.iter().map(|&it| copier.copy_block(it, &mut alone)).collect::<Option<_>>()?;
    let id = alone.append(block, copy, op.results.iter().map(|&it| plain(it)));
    alone.append(block, func::Return { values: alone[id].results.clone() }.into_op(), []);
    reknit_eval::run(&alone, arguments, &reknit_eval::Literals).ok()
}
