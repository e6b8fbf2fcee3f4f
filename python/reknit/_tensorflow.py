from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from reknit._errors import ExportError
from reknit._graph import Constant, Graph, bytes_of

# The standard pipeline would fold fake quantization into the weights, and lose their scales.
_PIPELINE = (
    "func.func(tf-executor-island-coarsening,tf-executor-to-functional-conversion),"
    "tf-shape-inference"
)


def lower(model: Any, inputs: Sequence[Any]) -> Graph:
    """The variables that the function reads become constants without names."""
    function = model if callable(model) else model.signatures["serving_default"]
    positional, keywords = getattr(function, "structured_input_signature", None) or ((), {})
    if positional or len(keywords) < 2:
        return lower_with(function, inputs, [])
    if not isinstance(inputs[0], Mapping):
        raise ExportError(f"the signature takes a dictionary of `{'`, `'.join(sorted(keywords))}`")
    return lower_with(lambda named: function(**named), inputs, [])


def lower_with(
    function: Callable[..., Any], arguments: Sequence[Any], weights: Sequence[tuple[str, Any]]
) -> Graph:
    """The weights are the first leaves of the arguments."""
    names = [f"weight_{at}" for at in range(len(weights))]
    leaves = tf.nest.flatten(arguments)
    names += [f"input_{at}" for at in range(len(leaves) - len(weights))]
    specs = [
        tf.TensorSpec(it.shape, it.dtype, name) for it, name in zip(leaves, names, strict=True)
    ]

    def flat(*leaves: Any) -> Any:
        return function(*tf.nest.pack_sequence_as(arguments, leaves))

    traced = tf.function(flat, autograph=False).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    text = tf.mlir.experimental.convert_function(frozen, _PIPELINE, show_debug_info=True)
    constants = {
        at: Constant(bytes_of(np.asarray(value)), name) for at, (name, value) in enumerate(weights)
    }
    # TensorFlow's names for the outputs are those of its last ops.
    return Graph(text.replace("tf.entry_function", "tf._entry_function", 1), constants)
