import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from reknit._errors import Error, ExportError
from reknit._files import StrPath, replacing
from reknit._graph import Graph


def export(
    model: Any,
    example_inputs: Any,
    path: StrPath,
    *,
    params: Any = None,
    weights: bool | StrPath = True,
) -> None:
    """Writes a model as MLIR, with the source line of each op.

    Args:
        model: A PyTorch module, a JAX function, a Keras model, or a TensorFlow function or module.
        example_inputs: A tuple of its arguments, or the only one. They fix its shapes and types.
        path: The `.mlir` file, which is replaced all at once.
        params: For a JAX function, the tree of its weights. It is called as
            `model(params, *example_inputs)`.
        weights: True keeps the weights in the file. False leaves them out, for `--weights` to
            bind by the framework's own names. A path leaves them out, and saves them there as
            `.safetensors`.

    Raises:
        ExportError: The framework cannot trace the model, or is not installed.
    """
    if not isinstance(weights, bool) and Path(weights).resolve() == Path(path).resolve():
        raise ExportError("the graph would overwrite the weights: give each a path of its own")
    inputs = example_inputs if isinstance(example_inputs, tuple | list) else (example_inputs,)
    graph = _lower(model, inputs, params, names_weights=weights is not True)
    if weights is not True and not any(it.name for it in graph.constants.values()):
        raise ExportError(
            "the model has no named weights to leave out; a JAX function takes them as `params`"
        )
    if not isinstance(weights, bool):
        with replacing(weights) as file:
            graph.write_checkpoint(file)
    with replacing(path) as file:
        graph.write(file, with_weights=weights is True)


def _lower(model: Any, inputs: Sequence[Any], params: Any, *, names_weights: bool) -> Graph:
    framework = framework_of(model)
    if params is not None and framework != "jax":
        raise ExportError("`params` is for JAX functions; other models hold their weights")
    options = {"jax": {"params": params}, "keras": {"names_weights": names_weights}}
    try:
        frontend = import_module(f"reknit._{framework}")
        graph: Graph = frontend.lower(model, inputs, **options.get(framework, {}))
    except Error:
        raise
    except ModuleNotFoundError as error:
        extra = framework.replace("tensorflow", "keras")
        raise ExportError(f"`{error.name}` is missing: pip install 'reknit[{extra}]'") from error
    except Exception as error:
        raise ExportError(f"{framework} cannot export the model: {error}") from error
    return graph


def framework_of(model: Any) -> str:
    packages = {it.__module__.partition(".")[0] for it in type(model).__mro__}
    # A Keras model is also a module of its backend.
    for framework in ("keras", "torch", "tensorflow"):
        if framework in packages:
            return framework
    if callable(model) and "jax" in sys.modules:
        return "jax"
    raise ExportError(
        "expected a PyTorch module, a JAX function, a Keras model or a `tf.function`,"
        f" not `{type(model).__name__}`"
    )
