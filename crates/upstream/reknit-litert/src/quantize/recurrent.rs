//! The integer kernels of recurrent layers, which give each operand a width of its own.

use reknit_ir::{Attr, Body, Element, OpId, Type};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env};
use reknit_tensor::Tensor;

use super::kernels::CASTS;
use crate::propagation::{Bias, Format, Grid, after, floats, statistics, symmetric, with_zero};

const OUTPUT_STATE: usize = 18;
const CELL_STATE: usize = 19;
const PROJECTION: usize = 16;
const NORMS: usize = 20;
const GATES: [&str; 4] = [
    "input_to_input_intermediate",
    "input_to_forget_intermediate",
    "input_to_cell_intermediate",
    "input_to_output_intermediate",
];
const HIDDEN: &str = "effective_hidden_scale_intermediate";

/// The sum over time takes the other 6 of an SVDF's 16 bits.
const TIME_WEIGHTS_PEAK: i64 = 512;

fn is_lstm(op: &Op) -> bool {
    op.kind == tfl::Lstm::KIND || op.kind == tfl::UnidirectionalSequenceLstm::KIND
}

fn is_normalized(body: &Body, lstm: &Op) -> bool {
    body[lstm.operands[NORMS + 1]] != Type::None
}

fn intermediate<'a>(op: &'a Op, name: &str) -> Option<&'a Type> {
    match op.attrs.get(name)? {
        Attr::Type(ty) => Some(ty),
        _ => None,
    }
}

pub(super) fn biases(body: &Body, op: &Op) -> Vec<Bias> {
    if op.kind == tfl::Svdf::KIND {
        return vec![Bias { operand: 3, factors: vec![2, 4], factor: 1.0 }];
    }
    if !is_lstm(op) {
        return Vec::new();
    }
    let gate = |gate: usize| match is_normalized(body, op) {
        true => Bias { operand: 12 + gate, factors: vec![NORMS + gate], factor: 1.0 / 1024.0 },
        false => Bias { operand: 12 + gate, factors: vec![0, 1 + gate], factor: 1.0 },
    };
    let projection =
        |hidden: Grid| Bias { operand: 17, factors: vec![PROJECTION], factor: hidden.scales[0] };
    (0..4).map(gate).chain(intermediate(op, HIDDEN).and_then(Grid::of).map(projection)).collect()
}

/// Annotates the weights, states and intermediates of each recurrent layer.
pub(super) fn annotate(editor: &mut Editor<'_>, env: &dyn Env, activations: Format) {
    let format =
        |bits| Format { has_f32_scales: activations.has_f32_scales, ..Format::signed(bits) };
    let (bytes, words) = (format(8).narrow(), format(16).narrow());
    let around_zero = |range| words.spanning([symmetric(range)], None);
    let in_bytes = |range| format(8).spanning([with_zero(range)], None);
    for id in editor.body().walk(Body::ENTRY).into_iter().rev() {
        let mut layer = Layer { editor, env, id };
        if layer.op().kind == tfl::Svdf::KIND {
            layer.weights(1, |it| Grid::of_weights(it, None, true, bytes));
            layer.weights(2, |it| {
                let peak = it.to_floats().into_iter().fold(0.0, |peak, it| it.abs().max(peak));
                let grid = words.grid(peak / TIME_WEIGHTS_PEAK as f64, 0);
                Some(Grid { range: (-TIME_WEIGHTS_PEAK, TIME_WEIGHTS_PEAK), ..grid })
            });
            layer.state(0, in_bytes);
            layer.state(4, around_zero);
        } else if is_lstm(layer.op()) {
            layer.join_output_ranges();
            for at in (1..=8).chain([PROJECTION]) {
                layer.weights(at, |it| Grid::of_weights(it, None, true, bytes));
            }
            for at in (9..=11).chain(NORMS..NORMS + 4) {
                layer.weights(at, |it| Grid::of_weights(it, None, true, words));
            }
            match activations.bits {
                16 => layer.state(0, around_zero),
                _ => layer.state(0, in_bytes),
            };
            // The kernel scales the cell by shifting it.
            layer.state(CELL_STATE, |range| {
                format(16).grid(symmetric(range).1.log2().ceil().max(-15.0).exp2() / 32768.0, 0)
            });
            if is_normalized(layer.editor.body(), layer.op()) {
                GATES.into_iter().for_each(|name| _ = layer.intermediate(name, around_zero));
            }
            let hidden = Format { is_signed: activations.is_signed, ..format(8) };
            layer.intermediate(HIDDEN, |range| hidden.spanning([range], None));
        }
    }
}

struct Layer<'l, 'e> {
    editor: &'l mut Editor<'e>,
    env: &'l dyn Env,
    id: OpId,
}

impl Layer<'_, '_> {
    fn op(&self) -> &Op {
        &self.editor.body()[self.id]
    }

    fn weights(&mut self, at: usize, grid: impl Fn(&Tensor) -> Option<Grid>) -> Option<Value> {
        let value = self.op().operands[at];
        let (grid, anchor) =
            (grid(&floats(self.editor, self.env, value)?)?, after(self.editor, value)?);
        CASTS.round(self.editor, statistics::ANNOTATE, (value, &grid), anchor, &[(self.id, at)])
    }

    fn state(&mut self, at: usize, grid: impl Fn((f64, f64)) -> Grid) -> Option<()> {
        let stats = statistics::before(self.editor, self.op().operands[at])?;
        let grid = grid(statistics::range(self.editor, self.env, stats)?);
        statistics::replace(self.editor, CASTS, stats, &grid);
        Some(())
    }

    /// Turns a `!quant.calibrated<f32<min:max>>` into a quantized type.
    fn intermediate(
        &mut self,
        name: &'static str,
        grid: impl Fn((f64, f64)) -> Grid,
    ) -> Option<()> {
        let ty = intermediate(self.op(), name)?;
        let Element::Opaque(text) = ty.element()? else { return None };
        let (expressed, ends) = text.strip_prefix("!quant.calibrated<")?.split_once('<')?;
        let (min, max) = ends.trim_end_matches('>').split_once(':')?;
        let range = (min.trim().parse().ok()?, max.trim().parse().ok()?);
        let ty = grid(range).on(&ty.with_element(DType::from_name(expressed.trim())?))?;
        self.editor.try_begin(statistics::ANNOTATE, [self.id]).then_some(())?;
        self.editor.set_attrs(self.id, self.op().attrs.with(name, Attr::Type(ty)));
        Some(())
    }

    /// The output is the next step's state, so both get the range that holds either.
    fn join_output_ranges(&mut self) -> Option<()> {
        let state = statistics::before(self.editor, self.op().operands[OUTPUT_STATE])?;
        let output = statistics::behind(self.editor, self.op().results[0])?;
        let [a, b] = [state, output].map(|it| statistics::range(self.editor, self.env, it));
        let (a, b) = a.zip(b).filter(|(a, b)| a != b)?;
        self.editor.try_begin(statistics::ANNOTATE, [state, output]).then_some(())?;
        let ends = Tensor::from_floats(DType::F32, &[2], vec![a.0.min(b.0), a.1.max(b.1)]);
        let attrs = reknit_ir::Attrs::default().with("layerStats", Attr::Elements(ends.into()));
        [state, output].into_iter().for_each(|it| self.editor.set_attrs(it, attrs.clone()));
        Some(())
    }
}
