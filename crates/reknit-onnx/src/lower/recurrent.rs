//! Recurrent layers over whole sequences.

use reknit_layers::recurrent::{Cell, CellKind, Dense, MAX_UNROLLED_STEPS, State};
use reknit_rewrite::PassOption;

use super::prelude::*;

pub static KEEP_LOOPS: PassOption = PassOption {
    name: "keep-loops",
    default: "false",
    summary: "Converts recurrent layers as loops, even over short sequences.",
};

lowerings! {
    "RNN" | "GRU" | "LSTM" | "com.microsoft.DynamicQuantizeLSTM" => |node| layer(node)?,
}

/// The outputs at all steps, and then each part of the last state.
fn layer<'a>(node: &Node<'a>) -> Attempt<Vec<Expr<'a>>> {
    node.ignore(&["hidden_size"]);
    let directions =
        [("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = node.choice("direction", &directions)?;
    // With `layout`, the batch is the first axis of every tensor.
    let is_batch_first = node.flag("layout")?;
    let in_order = |x: Expr<'a>| if is_batch_first { x.swap_axes(0, 1) } else { x };
    let x = in_order(node.input_of_rank(0, 3..=3)?);
    let units = weights(node, 2, 0)?.size(1);
    let is_short = x.size(0).known().is_some_and(|steps| steps <= MAX_UNROLLED_STEPS);
    let run = if is_short && !node.cx.options().flag(&KEEP_LOOPS) {
        Cell::run_unrolled
    } else {
        Cell::run
    };

    let state_operands: &[usize] = if kind_of(node) == "LSTM" { &[5, 6] } else { &[5] };
    let (mut outputs, mut last_states) = (Vec::new(), vec![Vec::new(); state_operands.len()]);
    for (direction, &is_backward) in directions.iter().enumerate() {
        let first = |&at: &usize| {
            let given = node.optional_input(at)?.map(|state| in_order(state).at(0, direction));
            Ok(given.unwrap_or_else(|| x.with(0.0).broadcast_to([x.size(1), units])))
        };
        let first: State<'a> = state_operands.iter().map(first).collect::<Attempt<_>>()?;
        let cell = cell(node, direction, x.size(0))?;
        let (output, mut last) = run(cell, x, &first, is_backward)?;
        // As in ONNX Runtime, an empty sequence leaves no state.
        if let Some(lengths) = cell.lengths {
            last.iter_mut().for_each(|part| *part = lengths.gt(0).unsqueeze(1).select(*part, 0.0));
        }
        outputs.push(output);
        last_states.iter_mut().zip(last).for_each(|(parts, part)| parts.push(part));
    }
    let outputs = Expr::stack(&outputs, 1);
    let outputs = if is_batch_first { outputs.move_axis(2, 0) } else { outputs };
    Ok([outputs]
        .into_iter()
        .chain(last_states.iter().map(|parts| in_order(Expr::stack(parts, 0))))
        .collect())
}

fn cell<'a>(node: &Node<'a>, direction: usize, steps: Size<'a>) -> Attempt<Cell<'a>> {
    let own = |at: usize| Attempt::Ok(node.optional_input(at)?.map(|all| all.at(0, direction)));
    let functions = node.or::<Vec<SmolStr>>("activations", Vec::new())?;
    let has_functions = |usual: &[&str]| {
        functions
            .iter()
            .zip(usual.iter().cycle())
            .all(|(own, usual)| own.eq_ignore_ascii_case(usual))
    };
    // For each gate in the order that a cell has them, its place in ONNX's.
    let (kind, gates): (_, &[usize]) = match kind_of(node) {
        "LSTM" if has_functions(&["Sigmoid", "Tanh", "Tanh"]) && !node.flag("input_forget")? => {
            let peepholes = own(7)?.map(|all| [0, 2, 1].map(|gate| gate_rows(all, gate, 3)));
            (CellKind::Lstm { projection: None, peepholes }, &[0, 2, 3, 1])
        }
        "GRU" if has_functions(&["Sigmoid", "Tanh"]) => {
            let resets_last = node.flag("linear_before_reset")?;
            (if resets_last { CellKind::Gru } else { CellKind::GruResettingFirst }, &[1, 0, 2])
        }
        "RNN" if has_functions(&["Tanh"]) => (CellKind::Plain(UnaryFn::Tanh), &[0]),
        "RNN" if has_functions(&["Relu"]) => (CellKind::Plain(UnaryFn::Relu), &[0]),
        "RNN" if has_functions(&["Sigmoid"]) => (CellKind::Plain(UnaryFn::Logistic), &[0]),
        _ => return Err(blocked!("reknit converts it only with the usual gates and activations")),
    };
    let reordered = |rows: Expr<'a>| {
        Expr::concat(
            &gates.iter().map(|&gate| gate_rows(rows, gate, gates.len())).collect::<Vec<_>>(),
            0,
        )
    };
    let dense = |at: usize, half: usize| {
        let bias = own(3)?.map(|both| reordered(gate_rows(both, half, 2)));
        Attempt::Ok(Dense { weight: reordered(weights(node, at, direction)?), bias })
    };
    let is_whole = |lengths: &Expr<'a>| node.cx.holds(lengths.eq(steps).value, Property::NonZero);
    let lengths = node.optional_input(4)?.filter(|lengths| !is_whole(lengths));
    Ok(Cell { kind, of_input: dense(1, 0)?, of_state: dense(2, 1)?, lengths })
}

fn kind_of(node: &Node<'_>) -> &'static str {
    node.name().trim_start_matches("com.microsoft.DynamicQuantize")
}

/// The `[outputs, inputs]` weights of one direction: of the input if `at` is 1, and of the state if it is 2.
/// Quantized ones are transposed, and are computed on as floats.
fn weights<'a>(node: &Node<'a>, at: usize, direction: usize) -> Attempt<Expr<'a>> {
    let stored = node.input_of_rank(at, 3..=3)?.at(0, direction);
    if kind_of(node) == node.name() {
        return Ok(stored);
    }
    let [scales, zero_points] = [6, 7].map(|first| node.input_of_rank(first + 2 * at, 1..=2));
    let centered = stored.cast(DType::F32) - zero_points?.at(0, direction).cast(DType::F32);
    Ok((centered * scales?.at(0, direction)).transposed())
}

/// One of so many equal parts of `rows`.
fn gate_rows(rows: Expr<'_>, gate: usize, gates: usize) -> Expr<'_> {
    let units = rows.size(0).floor_div(gates);
    rows.narrow(0, units * gate, units)
}
