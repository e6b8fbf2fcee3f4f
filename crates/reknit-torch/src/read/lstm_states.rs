//! Mends the shapes that PyTorch records for the last state of an LSTM.
//!
//! For a batch of more than one, its tracer gives that state as `[layers, 1, batch, units]`, although
//! the op gives `[layers, batch, units]`, and what is computed from the state inherits the extra axis.
//! Which results have it is guessed here. That is safe: a lowering works out its own shapes from those
//! of its operands, and its op is refused if they are not the recorded ones.

use rustc_hash::FxHashSet;

use super::schema::{Argument, Graph, SymInt};

/// The place of the extra axis, counted from the end.
const EXTRA_AXIS: usize = 3;

pub(super) fn drop_extra_axis(graph: &mut Graph) {
    let mut mended: FxHashSet<&str> = FxHashSet::default();
    for node in &graph.nodes {
        let is_lstm = node.target == "torch.ops.aten.lstm.input";
        let mut operands = node.inputs.iter().flat_map(|input| tensor_names(&input.arg));
        let names_its_shape = ["size", "shape"].iter().any(|name| node.argument(name).is_some());
        if !is_lstm && (names_its_shape || !operands.any(|name| mended.contains(name))) {
            continue;
        }
        for name in node.outputs.iter().flat_map(tensor_names) {
            let Some(meta) = graph.tensor_values.get_mut(name) else { continue };
            let rank = meta.sizes.len();
            if rank >= EXTRA_AXIS + usize::from(is_lstm)
                && rank == meta.strides.len()
                && meta.sizes[rank - EXTRA_AXIS] == SymInt::Static(1)
            {
                meta.sizes.remove(rank - EXTRA_AXIS);
                meta.strides.remove(rank - EXTRA_AXIS);
                mended.insert(name);
            }
        }
    }
}

fn tensor_names(argument: &Argument) -> Vec<&str> {
    match argument {
        Argument::Tensor(tensor) => vec![&tensor.name],
        Argument::Tensors(tensors) => tensors.iter().map(|tensor| tensor.name.as_str()).collect(),
        _ => Vec::new(),
    }
}
