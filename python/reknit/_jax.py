from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from reknit._graph import Constant, Graph, bytes_of


def lower(function: Callable[..., Any], inputs: Sequence[Any], params: Any) -> Graph:
    """With `params`, the function is called as `function(params, *inputs)`."""
    leaves = jax.tree.leaves_with_path(params)
    weights = [(jax.tree_util.keystr(path, simple=True, separator="."), it) for path, it in leaves]
    return lower_with(function, inputs if params is None else [params, *inputs], weights)


def lower_with(
    function: Callable[..., Any], arguments: Sequence[Any], weights: Sequence[tuple[str, Any]]
) -> Graph:
    """The weights are the first leaves of the arguments."""
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    constants = {
        at: Constant(bytes_of(np.asarray(jax.numpy.asarray(value))), name or "params")
        for at, (name, value) in enumerate(weights)
    }
    return Graph(lowered.as_text(debug_info=True), constants)
