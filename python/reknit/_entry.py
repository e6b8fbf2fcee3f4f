from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from reknit._signature import Dynamic

DEFAULT_KEY = "serving_default"


@dataclass(frozen=True, eq=False)
class Entry:
    """One signature of a file: a model, and the options that belong to it."""

    model: Any
    """A PyTorch module, method or `ExportedProgram`, a JAX function, a Keras model, or a
    TensorFlow function."""
    example_inputs: Any = None
    """A tuple of its arguments, or the only one. They fix its shapes and types."""
    _: KW_ONLY
    example_kwargs: Mapping[str, Any] | None = None
    """Its keyword arguments."""
    params: Any = None
    """The tree of a JAX function's weights. It is called as `model(params, *example_inputs)`."""
    dynamic: Dynamic | None = None
    """From an input's name to its dynamic axes, as in `{"ids": {0: "batch"}}`."""
    channels_last: Sequence[str] = ()
    """The inputs and outputs that get their channels on the last axis, and not the second."""
    calibration: Iterable[Any] | None = None
    """Samples for quantization, each like `example_inputs`."""
