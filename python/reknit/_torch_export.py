"""Traces a module with `torch.export`, which is slow, but takes dynamic sizes and control flow."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from itertools import takewhile
from traceback import StackSummary
from typing import Any
from unittest.mock import patch
from warnings import catch_warnings, filterwarnings

import torch
from torch.fx.experimental.proxy_tensor import _ModuleStackTracer

from reknit._signature import Inputs
from reknit._torch_recorder import FOREIGN_FILES
from reknit._torch_recurrent import recurrences_by_shape


def export(module: Any, inputs: Inputs, examples: Sequence[Any]) -> Any:
    shapes = torch.export.ShapesCollection()
    for example, axes in zip(examples, inputs.axes, strict=True):
        if axes:
            shapes[example] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    args, kwargs = inputs.call_with(examples)
    # PyTorch logs the traceback of each op that fails on its shapes, and then raises it too.
    quiet = patch.object(logging.getLogger("torch._subclasses.fake_tensor"), "disabled", True)
    with quiet, _recording_every_line(), recurrences_by_shape(), catch_warnings():
        # PyTorch's own recurrent layers do this. The check finds a state that is kept that way.
        filterwarnings("ignore", r"The tensor attributes? \S*_flat_weights")
        return torch.export.export(module, args, kwargs, dynamic_shapes=shapes or None)


@contextlib.contextmanager
def _recording_every_line() -> Iterator[None]:
    """By itself, PyTorch notes only the lines of methods that are named `forward`."""

    def frames_of_the_model(_tracer: Any, stack: StackSummary) -> StackSummary:
        inner = list(takewhile(lambda frame: frame.filename != __file__, reversed(stack)))
        own = [it for it in inner if not it.filename.startswith(FOREIGN_FILES)]
        return StackSummary.from_list(own[::-1])

    _ModuleStackTracer._filter_traceback_frames = frames_of_the_model
    try:
        yield
    finally:
        del _ModuleStackTracer._filter_traceback_frames
