"""litert-torch's layers mark the bounds of a composite with an op that returns its argument."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def without_marks() -> AbstractContextManager[Any]:
    """Leaves the marks out of a trace. A mode slows each op, so there is none unless they exist."""
    return _SkipMarks() if hasattr(torch.ops.litert_torch, "mark_tensor") else nullcontext()


class _SkipMarks(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        mark = torch.ops.litert_torch.mark_tensor
        if function is mark or function is mark.default:
            return args[0] if args else kwargs["x"]
        return function(*args, **(kwargs or {}))
