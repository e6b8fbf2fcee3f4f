import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from reknit._entry import Entry
from reknit._signature import Inputs, Path, as_arguments, names_of, parameters_of, step_of
from reknit._traced import Graph, State, Traced, Weight

# A constant of more elements than this goes to the compiler as bytes, and not in the text.
_MAX_CONSTANT_IN_TEXT = 100


def flatten(tree: Any) -> tuple[list[tuple[Path, Any]], Callable[[Sequence[Any]], Any]]:
    leaves, structure = jax.tree.flatten_with_path(tree)
    return [(tuple(map(step_of, path)), leaf) for path, leaf in leaves], structure.unflatten


def trace(entry: Entry) -> Traced:
    """With `params`, the function is called as `function(params, *inputs)`."""
    function, has_params = entry.model, entry.params is not None
    # As under `jax.jit`, a number among the positional arguments is an input.
    args = jax.tree.map(_as_input, as_arguments(entry.example_inputs))
    inputs = Inputs(
        flatten, _parameters(function, has_params), args, entry.example_kwargs or {}, entry.dynamic
    )
    leaves, unflatten = flatten(entry.params)
    weights = [_weight(leaf, ".".join(map(str, path)) or "params") for path, leaf in leaves]
    paths: list[Path] = []

    def flat(values: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
        args, kwargs = inputs.call_with(arrays)
        outputs, _ = flatten(function(*[unflatten(values)][:has_params], *args, **kwargs))
        paths[:] = [path for path, _ in outputs]
        return [leaf for _, leaf in outputs]

    # The names of layers start with that of the function.
    named = function.func if isinstance(function, functools.partial) else function
    flat.__name__ = getattr(named, "__name__", "<unknown>")
    text, captured = lower(flat, weights, inputs)
    graph = Graph(text, [*weights, *[None] * len(inputs.names), *captured], [None] * len(paths))

    def calls(arrays: Sequence[Any], _count: int) -> list[list[Any]]:
        return [run(flat, [it.value for it in weights], arrays)]

    return Traced(graph, inputs, names_of(paths, "output"), weights, calls)


def _parameters(function: Any, has_params: bool) -> list[str]:
    """The `apply` of a Flax module hands all arguments but the first on to the module itself."""
    module = getattr(function, "__self__", None)
    if has_params and callable(module) and function.__name__ == "apply":
        return parameters_of(module.__call__)
    return parameters_of(function)[has_params:]


def _as_input(leaf: Any) -> Any:
    return jax.numpy.asarray(leaf) if isinstance(leaf, int | float) else leaf


def _weight(leaf: Any, name: str | None = None) -> Weight:
    return Weight(leaf, np.asarray(jax.numpy.asarray(leaf)), name)


def lower(
    flat: Callable[..., list[Any]], weights: Sequence[Weight], inputs: Inputs
) -> tuple[str, list[Weight | State]]:
    """The text of `flat(weights, inputs)`, whose last arguments are what it captures."""
    specs, values = _specs(inputs), [it.value for it in weights]
    closed = jax.make_jaxpr(flat)(values, specs)
    large = [at for at, it in enumerate(closed.consts) if _is_large(it)]

    def opened(values: list[Any], arrays: list[Any], captured: list[Any]) -> Any:
        given = dict(zip(large, captured, strict=True))
        constants = [given.get(at, it) for at, it in enumerate(closed.consts)]
        return jax.core.eval_jaxpr(closed.jaxpr, constants, *values, *arrays)

    opened.__name__ = flat.__name__
    captured = [_weight(closed.consts[at]) for at in large]
    function, arguments = jax.jit(opened, keep_unused=True), [it.value for it in captured]
    if any(jax.export.is_symbolic_dim(size) for spec in specs for size in spec.shape):
        # Only an export works the symbolic sizes out of the inputs. A lowering takes them as more.
        exported = jax.export.export(function, platforms=["cpu"])(values, specs, arguments)
        return exported.mlir_module(), list(captured)
    lowered = function.trace(values, specs, arguments).lower(lowering_platforms=("cpu",))
    return lowered.as_text(debug_info=True), list(captured)


def _is_large(constant: Any) -> bool:
    is_real = any(jax.dtypes.issubdtype(constant.dtype, it) for it in (np.floating, np.integer))
    return bool(is_real and constant.dtype.itemsize > 1 and constant.size > _MAX_CONSTANT_IN_TEXT)


def _specs(inputs: Inputs) -> list[Any]:
    labels = list(dict.fromkeys(label for axes in inputs.axes for label in axes.values()))
    # A label need not be an identifier, as JAX's names of sizes must.
    spelt = [it if it.isidentifier() else f"size_{at}" for at, it in enumerate(labels)]
    symbols = dict(zip(labels, jax.export.symbolic_shape(",".join(spelt)), strict=True))

    def spec(example: Any, axes: dict[int, str]) -> Any:
        shape = [symbols[axes[at]] if at in axes else it for at, it in enumerate(example.shape)]
        dtype = jax.dtypes.canonicalize_dtype(example.dtype, allow_extended_dtype=True)
        return jax.ShapeDtypeStruct(shape, dtype, weak_type=getattr(example, "weak_type", False))

    return [spec(*it) for it in zip(inputs.examples, inputs.axes, strict=True)]


def run(flat: Callable[..., list[Any]], weights: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    # An accelerator would round the products to fewer bits.
    with jax.default_matmul_precision("highest"):
        values = [jax.numpy.asarray(it) for it in weights]
        outputs = flat(values, [jax.numpy.array(it) for it in arrays])
        return [np.asarray(jax.numpy.asarray(it)) for it in outputs]
