import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import keras
import numpy as np
from keras.src.utils.naming import to_snake_case

from reknit._entry import Entry
from reknit._errors import ExportError
from reknit._signature import Inputs, Path, as_arguments, names_of, parameters_of
from reknit._traced import Graph, State, Traced, Weight


def trace(entry: Entry) -> Traced:
    backend_name = keras.backend.backend()
    if backend_name not in ("tensorflow", "jax"):
        raise ExportError(
            f"Keras must run on tensorflow or jax, not {backend_name}: set KERAS_BACKEND"
        )
    backend, model = import_module(f"reknit._{backend_name}"), entry.model
    args, kwargs = as_arguments(entry.example_inputs), dict(entry.example_kwargs or {})
    parameters = [it for it in parameters_of(model.call) if it not in ("training", "mask")]
    # A model with one parameter takes several inputs as a list.
    is_list = len(args) > max(len(parameters), 1)
    if not model.built:
        with keras.StatelessScope():
            model(*([list(args)] if is_list else args), **kwargs)
    graph_of_layers = getattr(model, "_functional", model)
    if isinstance(graph_of_layers, keras.Function):
        args = tuple(args[0]) if len(args) == 1 and isinstance(args[0], tuple | list) else args
        is_list = len(args) > 1
        input_names, output_names = map(_names, (graph_of_layers.inputs, graph_of_layers.outputs))
    else:
        input_names, output_names = [] if is_list else list(parameters), []
    inputs = Inputs(backend.flatten, input_names, args, kwargs, entry.dynamic)
    variables, saved = _variables(model), {id(it) for it in model.weights}
    weights = [
        Weight(it, np.asarray(it.numpy()), it.path if id(it) in saved else None) for it in variables
    ]
    paths: list[Path] = []
    changed: list[int] = []

    def predict(values: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
        """The outputs, and then the new value of each variable that the call changes."""
        args, kwargs = inputs.call_with(arrays)
        if "training" in parameters_of(model.call):
            kwargs = {"training": False} | kwargs
        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            before = [scope.get_current_value(it) for it in variables]
            result = model.call(*([list(args)] if is_list else args), **kwargs)
        after = [scope.get_current_value(it) for it in variables]
        outputs = [it for it in backend.flatten(result)[0] if it[1] is not None]
        paths[:] = [path for path, _ in outputs]
        changed[:] = [at for at, it in enumerate(after) if it is not before[at]]
        return [leaf for _, leaf in outputs] + [after[at] for at in changed]

    text, captured = backend.lower(predict, weights, inputs)
    arguments = [State(it) if at in changed else it for at, it in enumerate(weights)]
    graph = Graph(
        text,
        [*arguments, *[None] * len(inputs.names), *captured],
        [*[None] * len(paths), *(State(weights[at]) for at in changed)],
    )
    for at, name in enumerate(output_names):
        if name and not any(isinstance(step, str) for step in paths[at]):
            paths[at] = (name,)
    names = names_of(paths, "output")

    def calls(arrays: Sequence[Any], times: int) -> list[list[Any]]:
        values, outputs = [it.value for it in weights], []
        for _ in range(times if changed else 1):
            results = backend.run(predict, values, arrays)
            outputs.append(results[: len(paths)])
            for at, value in zip(changed, results[len(paths) :], strict=True):
                values[at] = value
        return outputs

    return Traced(graph, inputs, names, weights, calls)


def _variables(model: Any) -> list[Any]:
    """Keras does not count the states of recurrent layers among a model's variables."""
    layers = [it for it in model._flatten_layers() if getattr(it, "stateful", False)]
    states = keras.tree.flatten([getattr(layer, "states", None) for layer in layers])
    variables = [*model.trainable_variables, *model.non_trainable_variables, *states]
    return list({id(it): it for it in variables if isinstance(it, keras.Variable)}.values())


def _names(tensors: Sequence[Any]) -> list[str | None]:
    """Those of the layers that give these tensors. One that Keras made up changes with each run."""
    layers = [it._keras_history.operation for it in tensors]
    made_up = [rf"{to_snake_case(type(it).__name__)}(_\d+)?" for it in layers]
    return [
        None if re.fullmatch(pattern, layer.name) else layer.name
        for layer, pattern in zip(layers, made_up, strict=True)
    ]
