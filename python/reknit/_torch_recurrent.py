"""Lets PyTorch trace a recurrent layer over a sequence of any length.

The graph holds such a layer as one op. But to learn the shapes of its results, PyTorch runs every
step of the example, which is slow, fixes the length, and gives an LSTM's last state an extra axis.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

RECURRENCES = [getattr(torch.ops.aten, it).input for it in ("lstm", "gru", "rnn_tanh", "rnn_relu")]


def empty_results(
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
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    originals = [op.py_kernels[key] for op in RECURRENCES]
    for op in RECURRENCES:
        op.py_kernels[key] = empty_results
        op._dispatch_cache.clear()
    try:
        yield
    finally:
        for op, original in zip(RECURRENCES, originals, strict=True):
            op.py_kernels[key] = original
            op._dispatch_cache.clear()
