from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import keras

from reknit._errors import ExportError
from reknit._graph import Graph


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

    def predict(values: list[Any], inputs: Any) -> Any:
        split = len(model.trainable_variables)
        return model.stateless_call(values[:split], values[split:], inputs, training=False)[0]

    frontend = import_module(f"reknit._{backend}")
    graph: Graph = frontend.lower_with(predict, [[it for _, it in weights], structure], weights)
    return graph
