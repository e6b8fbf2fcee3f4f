//! The kernels of recurrent layers. Each gives its results, and then its new states.

use reknit_tensor::BinaryFn::{Add, Div, Max, Min, Mul, Sub};

use super::{
    layout::{split, stack, unstack},
    *,
};

kernels! { KERNELS -> Vec<Tensor> {
    BasicLstm => |op, call| basic_lstm(&op, call),
    Lstm => |op, call| lstm(call, true, [op.cell_clip, op.proj_clip]),
    UnidirectionalSequenceLstm => |op, call| lstm(call, op.time_major, [op.cell_clip, op.proj_clip]),
    BidirectionalSequenceLstm => |op, call| {
        let [forward, backward] = Sequence::both(call, op.time_major, op.aux_input, op.fw_aux_input_to_forget_weights);
        let layer = |weights, states, aux| LstmLayer {
            call, weights, states, aux: Some(aux), norms: None, clips: [op.cell_clip, op.proj_clip],
        };
        joined(call, op.merge_outputs, [layer(1, 35, 40).run(forward)?, layer(18, 37, 44).run(backward)?])
    },
    Rnn => |_, call| rnn(call, Sequence::forward(call, true), 1, None),
    UnidirectionalSequenceRnn => |op, call| rnn(call, Sequence::forward(call, op.time_major), 1, None),
    BidirectionalSequenceRnn => |op, call| {
        let [forward, backward] = Sequence::both(call, op.time_major, op.aux_input, op.fw_aux_weights);
        joined(call, op.merge_outputs, [rnn(call, forward, 1, Some(10))?, rnn(call, backward, 5, Some(11))?])
    },
    Svdf => |op, call| svdf(&op, call),
}}

/// LiteRT adds this to the variance in an LSTM's layer normalization.
const EPSILON: f64 = 1e-8;

/// The operand at a position, unless it is left out. Old files give an empty tensor for that.
fn optional<'a>(call: &'a Call<'_>, at: usize) -> Option<&'a Tensor> {
    call.operands[at].as_ref().filter(|it| it.count() > 0)
}

fn required<'a>(call: &'a Call<'_>, at: usize) -> Result<&'a Tensor> {
    optional(call, at).ok_or_else(|| Error(format!("it lacks `{}`", call.op.kind.operands[at])))
}

/// Applies `f` with `other`, if that is there.
fn with(tensor: Tensor, f: BinaryFn, other: Option<&Tensor>) -> Result<Tensor> {
    other.map_or(Ok(tensor.clone()), |other| tensor.binary(f, other))
}

/// What one direction of a layer reads. An input of rank 2 is a single step.
#[derive(Clone, Copy)]
struct Sequence<'a> {
    input: &'a Tensor,
    aux: Option<&'a Tensor>,
    is_time_major: bool,
    is_reversed: bool,
}

impl<'a> Sequence<'a> {
    fn forward(call: &'a Call<'_>, is_time_major: bool) -> Sequence<'a> {
        Sequence { input: &call[call.op.operands[0]], aux: None, is_time_major, is_reversed: false }
    }

    /// An auxiliary input that has no weights of its own is the input of the backward direction.
    fn both(
        call: &'a Call<'_>,
        is_time_major: bool,
        aux: Value,
        weights: Value,
    ) -> [Sequence<'a>; 2] {
        let [aux, weights] = [aux, weights].map(|it| call.get(it).filter(|it| it.count() > 0));
        let forward = Sequence { aux: weights.and(aux), ..Sequence::forward(call, is_time_major) };
        let input = aux.filter(|_| weights.is_none()).unwrap_or(forward.input);
        [forward, Sequence { input, is_reversed: true, ..forward }]
    }

    fn time_axis(&self) -> Option<usize> {
        (self.input.rank() == 3).then_some(usize::from(!self.is_time_major))
    }

    /// For each step, what the inputs give through the weights at these positions.
    fn through(&self, call: &Call<'_>, weights: usize, aux: Option<usize>) -> Result<Vec<Tensor>> {
        let aux = self.aux.zip(aux.and_then(|at| optional(call, at)));
        let aux = aux.map(|(input, weights)| dense(input, weights)).transpose()?;
        let all = with(dense(self.input, required(call, weights)?)?, Add, aux.as_ref())?;
        self.time_axis().map_or(Ok(vec![all.clone()]), |axis| unstack(&all, axis))
    }

    /// Calls `step` with each time in turn, and puts what it gives in the order of the input.
    fn scan(&self, step: impl FnMut(usize) -> Result<Tensor>) -> Result<Tensor> {
        let mut times: Vec<_> =
            (0..self.time_axis().map_or(1, |it| self.input.shape()[it])).collect();
        if self.is_reversed {
            times.reverse();
        }
        let mut outputs = times.into_iter().map(step).collect::<Result<Vec<_>>>()?;
        if self.is_reversed {
            outputs.reverse();
        }
        self.time_axis().map_or_else(|| Ok(outputs[0].clone()), |axis| stack(&outputs, axis))
    }

    /// The state at a position, with a row for each sequence of the batch.
    fn state(&self, call: &Call<'_>, at: usize) -> Result<Tensor> {
        ensure!(matches!(self.input.rank(), 2 | 3), "the input must have rank 2 or 3");
        let batch = self.input.shape()[usize::from(self.time_axis() == Some(0))];
        required(call, at)?.reshape_like(&[batch, shape::DYNAMIC])
    }
}

/// The outputs of two directions, side by side or apart, and then the states of both.
fn joined(
    call: &Call<'_>,
    merges: bool,
    [forward, backward]: [Vec<Tensor>; 2],
) -> Result<Vec<Tensor>> {
    let mut outputs = vec![forward[0].clone(), backward[0].clone()];
    if merges {
        outputs[0] = Tensor::concat(&outputs, outputs[0].rank() - 1)?;
        outputs.truncate(call.op.results.len());
    }
    Ok([&outputs, &forward[1..], &backward[1..]].concat())
}

/// The weights, the recurrent weights, the bias and the state are the operands from `first` on.
fn rnn(
    call: &Call<'_>,
    sequence: Sequence<'_>,
    first: usize,
    aux: Option<usize>,
) -> Result<Vec<Tensor>> {
    let (mut hidden, driven) =
        (sequence.state(call, first + 3)?, sequence.through(call, first, aux)?);
    let output = sequence.scan(|time| {
        let sum = dense(&hidden, required(call, first + 1)?)?.binary(Add, &driven[time])?;
        hidden = call.activated(with(sum, Add, optional(call, first + 2))?)?;
        Ok(hidden.clone())
    })?;
    Ok(vec![output, hidden.reshape(required(call, first + 3)?.shape())?])
}

fn lstm(call: &Call<'_>, is_time_major: bool, clips: [f32; 2]) -> Result<Vec<Tensor>> {
    let layer = LstmLayer { call, weights: 1, states: 18, aux: None, norms: Some(20), clips };
    layer.run(Sequence::forward(call, is_time_major))
}

/// One direction of an LSTM, by the position at which each group of its operands starts.
struct LstmLayer<'a> {
    call: &'a Call<'a>,
    /// Four weights, four recurrent ones, three peepholes, four biases, a projection and its bias.
    weights: usize,
    states: usize,
    aux: Option<usize>,
    norms: Option<usize>,
    /// The limits of the cell and of the projection; zero for none.
    clips: [f32; 2],
}

const INPUT: usize = 0;
const FORGET: usize = 1;
const CELL: usize = 2;
const OUTPUT: usize = 3;

impl LstmLayer<'_> {
    fn run(&self, sequence: Sequence<'_>) -> Result<Vec<Tensor>> {
        let call = self.call;
        let mut hidden = sequence.state(call, self.states)?;
        let mut cell = sequence.state(call, self.states + 1)?;
        let is_coupled = optional(call, self.weights + INPUT).is_none();
        let driven = |gate: usize| match gate {
            INPUT if is_coupled => Ok(Vec::new()),
            _ => sequence.through(call, self.weights + gate, self.aux.map(|at| at + gate)),
        };
        let driven = (INPUT..=OUTPUT).map(driven).collect::<Result<Vec<_>>>()?;
        let output = sequence.scan(|time| {
            let gate =
                |gate: usize, cell: &Tensor| self.gate(gate, &driven[gate][time], &hidden, cell);
            let forget = gate(FORGET, &cell)?;
            let input = match is_coupled {
                true => scalar(&forget, 1.0).binary(Sub, &forget)?,
                false => gate(INPUT, &cell)?,
            };
            let new =
                cell.binary(Mul, &forget)?.binary(Add, &input.binary(Mul, &gate(CELL, &cell)?)?)?;
            cell = self.rounded(clipped(new, self.clips[0])?, self.states + 1)?;
            let output = gate(OUTPUT, &cell)?.binary(Mul, &call.activated(cell.clone())?)?;
            hidden = self.rounded(self.projected(output)?, self.states)?;
            Ok(hidden.clone())
        })?;
        let stored = |state: Tensor, at: usize| state.reshape(required(call, at)?.shape());
        Ok(vec![output, stored(hidden, self.states)?, stored(cell, self.states + 1)?])
    }

    fn gate(&self, gate: usize, driven: &Tensor, hidden: &Tensor, cell: &Tensor) -> Result<Tensor> {
        let operand = |offset: usize| optional(self.call, self.weights + offset);
        let recurrent = required(self.call, self.weights + 4 + gate)?;
        // A vector is the diagonal of the weights.
        let fed_back = if recurrent.rank() == 1 {
            hidden.binary(Mul, recurrent)
        } else {
            dense(hidden, recurrent)
        };
        let peephole = operand(8 + gate.min(CELL)).filter(|_| gate != CELL);
        let peeped = peephole.map(|it| cell.binary(Mul, it)).transpose()?;
        let mut sum = with(driven.binary(Add, &fed_back?)?, Add, peeped.as_ref())?;
        if let Some(scale) = self.norms.and_then(|at| optional(self.call, at + gate)) {
            let centred = sum.binary(Sub, &sum.mean(&[1])?)?;
            let variance = centred.unary(UnaryFn::Square)?.mean(&[1])?;
            let deviation = variance.binary(Add, &scalar(&sum, EPSILON))?.unary(UnaryFn::Sqrt)?;
            sum = centred.binary(Div, &deviation)?.binary(Mul, scale)?;
        }
        let sum = with(sum, Add, operand(11 + gate))?;
        if gate == CELL { self.call.activated(sum) } else { sum.unary(UnaryFn::Logistic) }
    }

    fn projected(&self, output: Tensor) -> Result<Tensor> {
        let Some(weights) = optional(self.call, self.weights + 15) else { return Ok(output) };
        let bias = optional(self.call, self.weights + 16);
        clipped(with(dense(&output, weights)?, Add, bias)?, self.clips[1])
    }

    /// A quantized state is rounded at every step.
    fn rounded(&self, state: Tensor, at: usize) -> Result<Tensor> {
        match self.call.affine(&self.call.body[self.call.op.operands[at]])? {
            Some(affine) => affine.dequantize(&affine.quantize(&state)?),
            None => Ok(state),
        }
    }
}

fn clipped(tensor: Tensor, limit: f32) -> Result<Tensor> {
    let [low, high] = [-limit, limit].map(|it| (limit > 0.0).then(|| scalar(&tensor, it.into())));
    with(with(tensor, Max, low.as_ref())?, Min, high.as_ref())
}

fn basic_lstm(op: &BasicLstm, call: &Call<'_>) -> Result<Vec<Tensor>> {
    let (input, last) = (&call[op.data_input], axis(-1, call[op.data_input].rank())?);
    let both = Tensor::concat(&[input.clone(), call[op.prev_activ_input].clone()], last)?;
    let sums = dense(&both, &call[op.weights_input])?.binary(Add, &call[op.biases_input])?;
    let gates = split(&sums, last, &[sums.shape()[last] / 4; 4])?;
    let gated =
        |gate: usize, value: &Tensor| gates[gate].unary(UnaryFn::Logistic)?.binary(Mul, value);
    let kept = gated(2, &call[op.prev_state_input])?;
    let cell = gated(0, &gates[1].unary(UnaryFn::Tanh)?)?.binary(Add, &kept)?;
    Ok(vec![gated(3, &cell.unary(UnaryFn::Tanh)?)?, cell, both, sums])
}

/// For each filter, the state holds the last few features, the oldest first.
fn svdf(op: &Svdf, call: &Call<'_>) -> Result<Vec<Tensor>> {
    let ([batch, _], [filters, memory]) =
        (sizes_of(&call[op.input])?, sizes_of(&call[op.time_weights])?);
    let (state, rank) = (&call[op.activation_state], positive(op.rank)?);
    let newest =
        dense(&call[op.input], &call[op.feature_weights])?.reshape(&[batch, filters, 1])?;
    let all = Tensor::concat(&[state.reshape(&[batch, filters, memory])?, newest], 2)?;
    let kept = all.slice(&[0, 0, 1], &[batch, filters, memory], &[1; 3])?;
    let terms = kept.binary(Mul, &call[op.time_weights])?.reshape(&[
        batch,
        filters / rank,
        rank * memory,
    ])?;
    let sums = terms.reduce(Add, &scalar(&terms, 0.0), &[2])?;
    Ok(vec![call.activated(biased(call, sums, op.input_gate_bias)?)?, kept.reshape(state.shape())?])
}
