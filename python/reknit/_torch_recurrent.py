"""Lets PyTorch trace a recurrent layer over a sequence of any length.

The graph holds such a layer as one op. But to learn the shapes of its results, PyTorch runs every
step of the example, which is slow, fixes the length, and gives an LSTM's last state an extra axis.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


def _empty_results(
    sequence: Any,
    state: Any,
    _weights: Any,
    _has_biases: bool,
    _layers: int,
    _dropout: float,
    _is_training: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
) -> tuple[Any, ...]:
    parts = [state] if isinstance(state, torch.Tensor) else state
    features = parts[0].shape[-1] * (2 if is_bidirectional else 1)
    # The steps lie one after another in memory, which decides whether a later `reshape` copies.
    time_axis = int(is_batch_first)
    output = sequence.new_empty(*sequence.transpose(0, time_axis).shape[:2], features)
    return output.transpose(0, time_axis), *(part.new_empty(part.shape) for part in parts)


@contextlib.contextmanager
def recurrences_by_shape() -> Iterator[None]:
    aten, key = torch.ops.aten, torch._C.DispatchKey.CompositeImplicitAutograd
    ops = [it.input for it in (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu)]
    originals = [op.py_kernels[key] for op in ops]
    for op in ops:
        op.py_kernels[key] = _empty_results
        op._dispatch_cache.clear()
    try:
        yield
    finally:
        for op, original in zip(ops, originals, strict=True):
            op.py_kernels[key] = original
            op._dispatch_cache.clear()
