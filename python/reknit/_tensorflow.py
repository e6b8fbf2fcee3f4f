import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.util import nest

from reknit._entry import DEFAULT_KEY, Entry
from reknit._errors import ExportError
from reknit._signature import Inputs, Path, as_arguments, listed, names_of, parameters_of
from reknit._traced import Graph, State, Traced, Weight

# The standard pipeline would fold fake quantization into the weights, and lose their scales.
_PIPELINE = (
    "func.func(tf-executor-island-coarsening,tf-executor-to-functional-conversion),"
    "tf-shape-inference"
)


def flatten(tree: Any) -> tuple[list[tuple[Path, Any]], Callable[[Sequence[Any]], Any]]:
    return nest.flatten_with_tuple_paths(tree), functools.partial(tf.nest.pack_sequence_as, tree)


def entries(entry: Entry) -> dict[str, Entry]:
    """One for each signature of a SavedModel. The options are for all that take the same inputs
    as the default one."""
    functions = dict(getattr(entry.model, "signatures", {}))
    has_example = entry.example_inputs is not None or entry.example_kwargs is not None
    if not functions or (has_example and callable(entry.model) and not _fits(entry, functions)):
        functions[DEFAULT_KEY] = entry.model
    first = DEFAULT_KEY if DEFAULT_KEY in functions else next(iter(functions))
    specs = {key: getattr(it, "structured_input_signature", None) for key, it in functions.items()}
    if entry.calibration is not None:
        entry = replace(entry, calibration=list(entry.calibration))
    return {
        key: replace(entry, model=functions[key])
        if specs[key] == specs[first]
        else Entry(functions[key])
        for key in sorted(functions, key=lambda key: key != first)
    }


def _fits(entry: Entry, functions: Mapping[str, Any]) -> bool:
    """Whether the example can be given to the default signature, which takes only keywords."""
    return DEFAULT_KEY in functions and _keywords(functions[DEFAULT_KEY], entry) is not None


def _keywords(function: Any, entry: Entry) -> dict[str, Any] | None:
    specs, args = function.structured_input_signature[1], as_arguments(entry.example_inputs)
    given = dict(entry.example_kwargs or {})
    if len(args) == 1 and isinstance(args[0], Mapping):
        given |= args[0]
    elif len(args) == 1 and len(specs) == 1:
        given |= dict.fromkeys(specs, args[0])
    elif args:
        return None
    return {**specs, **given} if set(given) <= set(specs) else None


def _example(entry: Entry) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """A concrete function knows its own arguments, so it needs no example."""
    args, kwargs = as_arguments(entry.example_inputs), entry.example_kwargs or {}
    specs = getattr(entry.model, "structured_input_signature", None)
    if specs is None:
        return args or getattr(entry.model, "input_signature", None) or (), kwargs
    if specs[0]:
        return (args, kwargs) if args or kwargs else specs
    keywords = _keywords(entry.model, entry)
    if keywords is None:
        raise ExportError(f"the signature takes a dictionary of {listed(sorted(specs[1]))}")
    return (), keywords


def trace(entry: Entry) -> Traced:
    """The variables that the function uses have no names."""
    function = entry.model
    inputs = Inputs(flatten, parameters_of(function), *_example(entry), entry.dynamic)
    paths: list[Path] = []

    def flat(_: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
        args, kwargs = inputs.call_with(arrays)
        outputs = [it for it in flatten(function(*args, **kwargs))[0] if it[1] is not None]
        paths[:] = [path for path, _ in outputs]
        return [leaf for _, leaf in outputs]

    text, captured = lower(flat, [], inputs)
    graph = Graph(text, [*[None] * len(inputs.names), *captured], [None] * len(paths))
    variables = [it.first for it in captured if isinstance(it, State)]

    def calls(arrays: Sequence[Any], count: int) -> list[list[Any]]:
        try:
            return [run(flat, [], arrays) for _ in range(count)]
        finally:
            for it in variables:
                tf.raw_ops.AssignVariableOp(resource=it.owner, value=it.value)

    return Traced(graph, inputs, names_of(paths, "output"), [], calls)


def lower(
    flat: Callable[..., list[Any]], weights: Sequence[Weight], inputs: Inputs
) -> tuple[str, list[Weight | State]]:
    """The text of `flat(weights, inputs)`, whose last arguments are what it captures."""

    def spec(example: Any, dynamic_axes: Mapping[int, str], name: str) -> Any:
        shape = [None if at in dynamic_axes else it for at, it in enumerate(example.shape)]
        return tf.TensorSpec(shape, example.dtype, name)

    def typed(values: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
        outputs = flat(values, arrays)
        _note_variable_types(tf.compat.v1.get_default_graph())
        return outputs

    traced = tf.function(typed, autograph=False).get_concrete_function(
        [spec(it.value, {}, f"weight_{at}") for at, it in enumerate(weights)],
        [spec(it, inputs.axes[at], f"input_{at}") for at, it in enumerate(inputs.examples)],
    )
    variables = {id(it.handle): it for it in traced.variables}
    captured = [_captured(it, variables) for it in traced.captured_inputs]
    return tf.mlir.experimental.convert_function(traced, _PIPELINE, show_debug_info=True), captured


def _note_variable_types(graph: Any) -> None:
    """Without the types of the variables, TensorFlow would infer no shape that depends on one."""
    variables = {id(it.handle): it for it in graph._watched_variables}
    for handle, argument in graph.captures:
        if (variable := variables.get(id(handle))) is not None:
            argument.op._set_type_list_attr("_handle_dtypes", [variable.dtype])
            argument.op._set_shape_list_attr("_handle_shapes", [variable.shape])


def _captured(tensor: Any, variables: Mapping[int, Any]) -> Weight | State:
    """The compiler finds out which variables are ever written, and makes constants of the rest."""
    if tensor.dtype != tf.resource:
        return Weight(tensor, np.asarray(tensor))
    if id(tensor) not in variables:
        raise ExportError("the model uses a table or another resource that is no variable")
    return State(Weight(tensor, np.asarray(variables[id(tensor)].numpy())))


def run(flat: Callable[..., list[Any]], weights: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    # An accelerator would round the products to fewer bits.
    with tf.device("CPU"):
        values = [tf.convert_to_tensor(it) for it in weights]
        return [np.asarray(it) for it in flat(values, list(map(tf.convert_to_tensor, arrays)))]
