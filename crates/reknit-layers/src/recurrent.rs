//! Recurrent layers, as loops.
//!
//! LiteRT's own ops for sequences keep their state from one inference to the next, and neither take a
//! first state nor give the last, so they compute another function.

use reknit_ir::Type;

use crate::{prelude::*, products::linear};

/// The longest sequence that is worth [unrolling](Cell::run_unrolled). A step takes a dozen ops, each of
/// which a GPU compiles when it loads the model.
pub const MAX_UNROLLED_STEPS: i64 = 256;

/// `x · weightᵀ + bias`.
#[derive(Clone, Copy)]
pub struct Dense<'a> {
    pub weight: Expr<'a>,
    pub bias: Option<Expr<'a>>,
}

impl<'a> Dense<'a> {
    fn apply(self, x: Expr<'a>) -> Expr<'a> {
        linear(x, self.weight, self.bias)
    }

    /// The layer that gives some of the `units` outputs each of this one's gates.
    fn of_gates(self, first: usize, count: usize, units: Size<'a>) -> Dense<'a> {
        let rows = |it: Expr<'a>| it.narrow(0, units * first, units * count);
        Dense { weight: rows(self.weight), bias: self.bias.map(rows) }
    }
}

#[derive(Clone, Copy)]
pub enum CellKind<'a> {
    /// One dense layer, and this function of it.
    Plain(UnaryFn),
    /// The gates are reset, update and new. The reset gate scales the state's product with its bias.
    Gru,
    /// The same gates, of which the reset gate scales the state before its product.
    GruResettingFirst,
    /// The gates are input, forget, cell and output. The state is the output, and then the memory.
    Lstm {
        projection: Option<Dense<'a>>,
        /// The factors by which the input, forget and output gates see the memory.
        peepholes: Option<[Expr<'a>; 3]>,
    },
}

impl CellKind<'_> {
    pub const PLAIN_LSTM: Self = CellKind::Lstm { projection: None, peepholes: None };
}

/// One direction of one layer. The rows of its weights are those of each gate in turn.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub kind: CellKind<'a>,
    pub of_input: Dense<'a>,
    pub of_state: Dense<'a>,
    /// The `i32` length of each sequence, if they differ. Past it, the state stays and the output is zero.
    pub lengths: Option<Expr<'a>>,
}

/// Tensors of `[batch, units]`, of which the first is also the cell's output.
pub type State<'a> = Vec<Expr<'a>>;

impl<'a> Cell<'a> {
    /// The state after `x`, which is `[batch, features]`.
    pub fn step(self, x: Expr<'a>, state: &[Expr<'a>]) -> State<'a> {
        self.advance(self.of_input.apply(x), state)
    }

    /// The output at each step of `[time, batch, features]`, and the state after the step taken last.
    pub fn run(
        self,
        x: Expr<'a>,
        state: &[Expr<'a>],
        is_backward: bool,
    ) -> Attempt<(Expr<'a>, State<'a>)> {
        if x.size(0).known() == Some(1) {
            return self.run_unrolled(x, state, is_backward);
        }
        // The inputs of all steps take one product, before the loop.
        let (inputs, length) = (self.of_input.apply(x), x.size(0));
        let outputs = x.with(0.0).broadcast_to([length, x.size(1), state[0].size(1)]);
        let last = (length - 1).scalar(x.cx(), DType::I32);
        let mut results =
            loops::repeat_counted(length, &[&[outputs], state].concat(), |turn, carried| {
                let time = if is_backward { last - turn } else { turn };
                let (output, state) = self.advance_at(time, inputs.take(0, time), &carried[1..]);
                let outputs = outputs.infer(tfl::DynamicUpdateSlice {
                    operand: carried[0].value,
                    update: output.unsqueeze(0).value,
                    start_indices: (time * x.cx().dims(&[1, 0, 0])).value,
                });
                [vec![outputs], state].concat()
            })?;
        Ok((results.remove(0), results))
    }

    /// [`Cell::run`] with ops for each step, for a runtime without loops.
    pub fn run_unrolled(
        self,
        x: Expr<'a>,
        state: &[Expr<'a>],
        is_backward: bool,
    ) -> Attempt<(Expr<'a>, State<'a>)> {
        let (length, batch) = (x.size(0).require_static()? as usize, x.size(1));
        require!(length > 0, "its sequence is empty");
        let inputs = self.of_input.apply(x.flatten(0..2));
        let (mut state, mut outputs) = (state.to_vec(), vec![x; length]);
        for turn in 0..length {
            let time = if is_backward { length - 1 - turn } else { turn };
            let (input, now) = (inputs.narrow(0, batch * time, batch), Size::from(time));
            (outputs[time], state) = self.advance_at(now.scalar(x.cx(), DType::I32), input, &state);
        }
        Ok((Expr::concat(&outputs, 0).regroup(0..1, [length.into(), batch]), state))
    }

    /// The output at the step `time`, and the state after it.
    fn advance_at(
        self,
        time: Expr<'a>,
        input: Expr<'a>,
        old: &[Expr<'a>],
    ) -> (Expr<'a>, State<'a>) {
        let new = self.advance(input, old);
        let Some(lengths) = self.lengths else { return (new[0], new) };
        let is_within = time.lt(lengths).unsqueeze(1);
        let kept = new.iter().zip(old).map(|(&new, &old)| is_within.select(new, old));
        (is_within.select(new[0], 0.0), kept.collect())
    }

    /// The next state, from the product of an input with its weights.
    fn advance(self, input: Expr<'a>, state: &[Expr<'a>]) -> State<'a> {
        let (recurrent, sigmoid) =
            (self.of_state.apply(state[0]), |x: Expr<'a>| x.map(UnaryFn::Logistic));
        match self.kind {
            CellKind::Plain(function) => vec![(input + recurrent).map(function)],
            CellKind::Gru => {
                let (input, recurrent) = (gates::<3>(input), gates::<3>(recurrent));
                let [reset, update] = [0, 1].map(|gate| sigmoid(input[gate] + recurrent[gate]));
                let new = (input[2] + reset * recurrent[2]).tanh();
                vec![new + update * (state[0] - new)]
            }
            CellKind::GruResettingFirst => {
                let (input, units) = (gates::<3>(input), state[0].size(1));
                let recurrent = gates::<2>(self.of_state.of_gates(0, 2, units).apply(state[0]));
                let [reset, update] = [0, 1].map(|gate| sigmoid(input[gate] + recurrent[gate]));
                let new =
                    (input[2] + self.of_state.of_gates(2, 1, units).apply(reset * state[0])).tanh();
                vec![new + update * (state[0] - new)]
            }
            CellKind::Lstm { projection, peepholes } => {
                let [admit, keep, new, emit] = gates(input + recurrent);
                let open = |gate: Expr<'a>, at: usize, memory: Expr<'a>| {
                    sigmoid(peepholes.map_or(gate, |factors| gate + memory * factors[at]))
                };
                let memory =
                    open(keep, 1, state[1]) * state[1] + open(admit, 0, state[1]) * new.tanh();
                let output = open(emit, 2, memory) * memory.tanh();
                vec![projection.map_or(output, |layer| layer.apply(output)), memory]
            }
        }
    }
}

/// The `N` equal parts of each row.
fn gates<const N: usize>(x: Expr<'_>) -> [Expr<'_>; N] {
    let cx = x.cx();
    let part = Type::tensor(&[x.size(0), x.size(1).floor_div(N)].map(Size::declared), x.dtype());
    let split = tfl::Split { split_dim: cx.i32s(&[], [1]), value: x.value, num_splits: N as i32 };
    let parts = cx.build_all(split, vec![part; N]);
    std::array::from_fn(|at| x.with(parts[at]))
}
