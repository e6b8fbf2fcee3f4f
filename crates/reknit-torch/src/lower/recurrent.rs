//! Recurrent layers over whole sequences, and their single steps.

use reknit_ir::Attr;
use reknit_layers::recurrent::{Cell, CellKind, Dense, MAX_UNROLLED_STEPS, State};
use reknit_rewrite::{Action, Pass, Replacement};

use super::{AtenOp, prelude::*};

pub static UNROLL_RECURRENCES: Pass = Pass {
    name: "unroll-recurrences",
    summary: "Has PyTorch's recurrent layers converted step by step, and not as loops.",
    action: Action::Rules(&[rules![unroll_recurrence]]),
    ..Pass::PLAIN
};

/// The argument, which is not one of PyTorch's, by which an op asks for no loop.
const UNROLLED: &str = "unrolled";

lowerings! {
    "lstm" => |call| layers(call, CellKind::PLAIN_LSTM)?,
    "gru" => |call| layers(call, CellKind::Gru)?,
    "rnn_tanh" => |call| layers(call, CellKind::Plain(UnaryFn::Tanh))?,
    "rnn_relu" => |call| layers(call, CellKind::Plain(UnaryFn::Relu))?,
    "lstm_cell" => |call| step(call, CellKind::PLAIN_LSTM)?,
    "gru_cell" => |call| step(call, CellKind::Gru)?,
    "rnn_tanh_cell" => |call| step(call, CellKind::Plain(UnaryFn::Tanh))?,
    "rnn_relu_cell" => |call| step(call, CellKind::Plain(UnaryFn::Relu))?,
}

/// A recurrent layer over a short sequence → the same, marked to be converted without a loop.
fn unroll_recurrence(cx: &Cx<'_>, op: Match<AtenOp>) -> Rewrite {
    guard!(["aten.lstm", "aten.gru", "aten.rnn_tanh", "aten.rnn_relu"].contains(&op.kind.name));
    guard!(op.attrs.get(UNROLLED).is_none());
    let call = Call::new(cx, op.kind.name, &op)?;
    let length = call.input()?.size(usize::from(call.flag("batch_first")?)).known();
    require!(
        length.is_some_and(|length| length <= MAX_UNROLLED_STEPS),
        "its sequence may have more than {MAX_UNROLLED_STEPS} steps"
    );
    let marked = Op {
        attrs: op.attrs.clone().with(UNROLLED, Attr::Bool(true)),
        ..op.with_operands(op.operands.clone())
    };
    Ok(Replacement(cx.build_all(marked, call.results)))
}

fn first_state<'a>(call: &Call<'a>, kind: CellKind<'a>) -> Attempt<State<'a>> {
    let state: State<'a> = call.get("hx")?;
    let parts = if matches!(kind, CellKind::Lstm { .. }) { 2 } else { 1 };
    require!(state.len() == parts, "its state does not have {parts} parts");
    Ok(state)
}

fn step<'a>(call: &Call<'a>, kind: CellKind<'a>) -> Attempt<State<'a>> {
    let of_input = Dense { weight: call.tensor("w_ih")?, bias: call.optional("b_ih")? };
    let of_state = Dense { weight: call.tensor("w_hh")?, bias: call.optional("b_hh")? };
    Ok(Cell { kind, of_input, of_state, lengths: None }
        .step(call.input()?, &first_state(call, kind)?))
}

/// The output of the last layer, and then each part of the last state of every layer and direction.
fn layers<'a>(call: &Call<'a>, kind: CellKind<'a>) -> Attempt<Vec<Expr<'a>>> {
    require!(!call.has("batch_sizes"), "it takes a packed sequence; pass the padded one");
    let (layers, dropout) = (call.get::<usize>("num_layers")?, call.get::<f64>("dropout")?);
    require!(
        !call.flag("train")? || dropout == 0.0 || layers == 1,
        "it drops values at random, as in training; call `model.eval()` before the export"
    );
    let directions = if call.flag("bidirectional")? { 2 } else { 1 };
    let (cells, first) = (cells(call, kind, layers * directions)?, first_state(call, kind)?);
    let run = if call.flag(UNROLLED)? { Cell::run_unrolled } else { Cell::run };
    let time_axis = usize::from(call.flag("batch_first")?);
    let (mut x, mut last_states) = (call.input()?.move_axis(time_axis, 0), Vec::new());
    for layer in cells.chunks(directions) {
        let mut outputs = Vec::new();
        for (direction, cell) in layer.iter().enumerate() {
            let state: State<'a> = first.iter().map(|part| part.at(0, last_states.len())).collect();
            let (output, state) = run(*cell, x, &state, direction == 1)?;
            outputs.push(output);
            last_states.push(state);
        }
        x = Expr::concat(&outputs, 2);
    }
    let stacked = |part: usize| {
        Expr::stack(&last_states.iter().map(|state| state[part]).collect::<Vec<_>>(), 0)
    };
    Ok([x.move_axis(0, time_axis)].into_iter().chain((0..first.len()).map(stacked)).collect())
}

/// For each of `count` cells, `params` lists two weights, then any two biases, then any projection.
fn cells<'a>(call: &Call<'a>, kind: CellKind<'a>, count: usize) -> Attempt<Vec<Cell<'a>>> {
    let (weights, has_biases) = (call.get::<Vec<Expr<'a>>>("params")?, call.flag("has_biases")?);
    let plain = if has_biases { 4 } else { 2 };
    let is_projected = matches!(kind, CellKind::Lstm { .. }) && weights.len() > plain * count;
    let each = plain + usize::from(is_projected);
    require!(count > 0 && weights.len() == each * count, "its weights do not match its layers");
    let cell = |own: &[Expr<'a>]| {
        let [of_input, of_state] =
            [0, 1].map(|at| Dense { weight: own[at], bias: own[..plain].get(at + 2).copied() });
        let kind = match own.get(plain) {
            Some(&weight) => {
                CellKind::Lstm { projection: Some(Dense { weight, bias: None }), peepholes: None }
            }
            None => kind,
        };
        Cell { kind, of_input, of_state, lengths: None }
    };
    Ok(weights.chunks(each).map(cell).collect())
}
