from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import keras
import numpy as np

from reknit._errors import ExportError
from reknit._graph import Graph

_STATEFUL = (
    "which would be the same again at each call: take it as an input and return its new value,"
    " or print a SavedModel with `tf.mlir.experimental.convert_saved_model_v1`"
)


def lower(model: Any, inputs: Sequence[Any], *, names_weights: bool) -> Graph:
    backend = keras.backend.backend()
    if backend not in ("tensorflow", "jax"):
        raise ExportError(f"Keras must run on tensorflow or jax, not {backend}: set KERAS_BACKEND")
    structure = inputs[0] if len(inputs) == 1 else list(inputs)
    if not model.built:
        model(structure)
    variables = [*model.trainable_variables, *model.non_trainable_variables]
    weights = [(it.path, keras.ops.convert_to_numpy(it)) for it in variables]
    shared = [name for name, count in Counter(it.path for it in variables).items() if count > 1]
    if shared and names_weights:
        raise ExportError(f"several weights are named `{shared[0]}`: give their layers own names")

    split = len(model.trainable_variables)
    values = [it for _, it in weights]
    updated = model.stateless_call(values[:split], values[split:], structure, training=False)[1]
    for (name, old), new in zip(weights[split:], updated, strict=True):
        if "seed_generator" not in name and old.tobytes() != np.asarray(new).tobytes():
            raise ExportError(f"a call changes `{name}`, {_STATEFUL}")
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False):
            raise ExportError(f"`{layer.name}` has a state, {_STATEFUL}")

    def predict(values: list[Any], inputs: Any) -> Any:
        return model.stateless_call(values[:split], values[split:], inputs, training=False)[0]

    frontend = import_module(f"reknit._{backend}")
    graph: Graph = frontend.lower_with(predict, [values, structure], weights)
    return graph
